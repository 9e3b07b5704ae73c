// Runs each self-test case on the host, and widens its outputs into the ranges that a board may
// give.
#include "cli/known_calls.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.hpp"
#include "cli/calls.hpp"
#include "cli/compare.hpp"
#include "load/load.hpp"
#include "lower/own_states.hpp"

namespace etch::importer {

namespace {

bool computes_in_floats(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [](const Value* each) { return is_floating(each->type); });
  });
}

// Whether each element of a call's output counts. A stream's do not before its delay has passed, or
// after its end.
std::vector<bool> true_elements(const Constant& answer, const Port& port, std::int64_t call,
                                std::optional<std::int64_t> length) {
  const Integers& shape = answer.shape();
  std::vector<bool> counts(checked_count(shape), true);
  if (!length || port.row_axis < 0) return counts;
  const std::int64_t rows = shape[port.row_axis];
  const auto inner = checked_count(Integers(shape.begin() + port.row_axis + 1, shape.end()));
  for (std::int64_t at = 0; at < std::ssize(counts); ++at) {
    const std::int64_t step = call * rows + at / inner % rows - port.delay;
    counts[at] = step >= 0 && step < port.length.at(*length);
  }
  return counts;
}

// The accepted range for an output. Floats differ slightly between cores, so they get a tolerance,
// and a quantised output computed from floats may be one step off. Anything else has to be exact.
KnownCall::Range range_around(const Constant& answer, const std::vector<bool>& counts,
                              const Port& port, const Graph& graph, double tolerance) {
  const bool is_float = is_floating(answer.type()) && !is_storage_type(answer.type());
  const bool is_rounded = port.scale && size_of(answer.type()) <= 2 &&
                          !is_storage_type(answer.type()) && computes_in_floats(graph);
  if (!is_float && !is_rounded) return {answer, answer};
  const std::vector<double> values = answer.doubles();
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    if (std::isnan(values[at]) && counts[at])
      refuse("--self-test: the output {:?} has a NaN for these inputs; choose others", port.name);
  }
  const double typical = typical_magnitude(values);
  const double count = std::exp2(bits_of(answer.type()));
  const double least = name_of(answer.type()).starts_with("uint") ? 0 : -count / 2;
  const auto moved = [&](double direction) {
    std::vector<double> ends = values;
    for (double& end : ends) {
      if (!is_float) end = std::clamp(end + direction, least, least + count - 1);
      if (is_float && std::isfinite(end)) end += direction * tolerance * (std::abs(end) + typical);
      if (end == 0) end = std::copysign(0, direction);
      // Every float lies between the two NaNs whose other bits are all set.
      if (std::isnan(end)) end = std::copysign(std::bit_cast<double>(INT64_MAX), direction);
    }
    return Constant::from(answer.type(), answer.shape(), ends);
  };
  return {moved(-1), moved(1)};
}

}  // namespace

std::vector<std::vector<std::string>> cases_in(const Options& options, const source::Model& model) {
  if (options.files.empty()) return {};
  const Request request = with_own_states(options.request, model);
  const auto inputs =
      std::ranges::count_if(remaining_inputs(model, request), [&](const std::string& name) {
        return !request.states.contains(name) && !request.constants.contains(name);
      });
  std::vector<std::vector<std::string>> cases;
  for (bool is_full = true; const std::string& file : options.files) {
    const bool is_archive = file.ends_with(".npz");
    if (is_full || is_archive) cases.emplace_back();
    cases.back().push_back(file);
    is_full = is_archive || std::ssize(cases.back()) >= inputs;
  }
  return cases;
}

Request request_for_case(Options options, const std::vector<std::string>& files,
                         const source::Model& model) {
  options.files = files;
  Request request = request_with_files(options, model);
  const Calls unstacked(request, model);
  return request;
}

std::vector<KnownCall> known_calls(Options options, const std::vector<std::string>& files,
                                   const Interface& firmware) {
  options.files = files;
  options.emit = {};
  options.settings.target.toolchain = "host";
  source::Model model = load_model(options.model);
  Request request = request_with_files(options, model);
  const Calls calls(request, model);
  Compilation host;
  host.run(std::move(model), request, options);
  refuse_missing_inputs(host.imported);
  if (identity_of(*host.interface).text != identity_of(firmware).text) {
    refuse("--self-test: {} has other shapes than the first input; --max lets a dimension vary",
           files.front());
  }
  const auto [inputs, length] = calls.sequence(host);
  const Execution answers = execute(*host.interface, inputs, {}, length);
  const Graph& graph = host.imported.graph;
  std::vector<KnownCall> known;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    known.push_back({index == 0, missing_steps(graph, index, length), inputs[index], {}});
    for (std::size_t output = 0; output < graph.outputs.size(); ++output) {
      const Constant& answer = answers.calls[index][output];
      const Port& port = graph.outputs[output];
      const auto counts = true_elements(answer, port, static_cast<std::int64_t>(index), length);
      known.back().outputs.push_back(range_around(answer, counts, port, graph, options.tolerance));
    }
  }
  return known;
}

}  // namespace etch::importer
