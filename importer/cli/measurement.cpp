// Builds a model and runs it on made-up inputs, to measure its stack, code size and cycles.
#include "cli/measurement.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.hpp"
#include "cli/compilation.hpp"
#include "cli/sequences.hpp"
#include "emit/weights.hpp"
#include "graph/statements.hpp"
#include "runner/build.hpp"

namespace etch::importer {
namespace {

// A larger model would take minutes to measure, or would not fit the smallest emulated board.
constexpr std::int64_t most_bytes = 3 << 20;
constexpr std::size_t most_steps = 400;
constexpr double most_emulated_cycles = 3e8;
// The harness watches 64K of stack, and would miss whatever is written beyond that.
constexpr std::int64_t most_stack_bytes = 48 << 10;

// Noise at the input's largest size. Wide integers are zeros, since they are often indices.
Constant made_up(const TensorType& type) {
  Constant data(type.type, to_integers(bounds_of(type.declared())));
  std::mt19937 generator;
  with_type(type.type, [&]<class T>(T) {
    for (T& element : data.writable<T>()) {
      const int noise = static_cast<int>(generator() % 2048) - 1024;
      element = is_float<T> ? convert<T>(noise / 1024.0) : convert<T>(sizeof(T) == 1 ? noise : 0);
    }
  });
  return data;
}

// The user's firmware is not quite the program that is measured: it has no probes between the
// layers, calls other entry points, and enters with a stack pointer of another alignment.
Figure<std::int64_t> code_with_margin(std::int64_t flash_bytes, const Interface& model) {
  const std::int64_t code = flash_bytes - weight_bytes(model.graph);
  return {code + code / 32 + 64, true};
}

Figure<std::int64_t> stack_with_margin(std::int64_t bytes, const Interface& model) {
  const std::int64_t least = std::max<std::int64_t>(model.settings.target.backend->alignment, 16);
  return {bytes + bytes / 16 + least + slow_path_stack_bytes(model.plan), true};
}

// A run shows only the path that it takes. This says why another call might take a deeper one, or
// is empty if every call is alike.
std::string why_calls_differ(const Interface& model) {
  bool sizes_vary = !model.graph.given_sizes.empty() || model.settings.max_chunk > 0;
  for (const Step& step : model.plan.steps) {
    const auto* control = step.leader().as<Control>();
    if (control != nullptr &&
        (control->kind == Control::Kind::begin_if || control->kind == Control::Kind::begin_while))
      return "the model has a branch or a loop, so one run does not show every path";
    // The blocks of a chain differ in size too, but every call makes the same ones.
    sizes_vary |= step.repeats == 1 && has_run_time_sizes(model.plan, step);
  }
  return sizes_vary ? "the model has run-time sizes, so one run does not show every path" : "";
}

// Refuses if the model cannot be run here, or if a run would not be worth trusting or waiting for.
void measure_by_running(const Interface& model, const Imported& imported, const ToolOptions& tools,
                        CallCosts& costs) {
  if (const std::string why = why_calls_differ(model); !why.empty()) refuse("{}", why);
  const auto& stream = model.graph.stream;
  const auto calls = static_cast<double>(stream ? stream->warm_up_calls + 1 : 1);
  if (costs.cycles.value * calls > most_emulated_cycles)
    refuse("the model would take long to emulate; `etch bench` does so all the same");
  if (costs.stack.value > most_stack_bytes) refuse("the stack is too deep for the emulator");
  const Execution run = execute(model, calls_to_measure(imported), tools);
  costs.code = code_with_margin(run.flash_bytes, model);
  costs.stack = stack_with_margin(run.stack_bytes, model);
  costs.why_estimated = run.why_no_cycles;
  if (!run.cycles) return;
  costs.cycles = {static_cast<double>(run.cycles->call), true};
  costs.step_cycles.assign(run.cycles->steps.begin(), run.cycles->steps.end());
}

void measure_by_linking(const Interface& model, const ToolOptions& tools, CallCosts& costs) {
  const TemporaryFolder folder;
  const Image image(build_program(model, find_linker(model.settings, tools), folder));
  costs.code = code_with_margin(image.flash_bytes(), model);
}

std::string first_line(std::string_view text) {
  return std::string(text.substr(0, std::min(text.find(":\n"), text.find('\n'))));
}

}  // namespace

CallCosts estimate_costs(const Compilation& compilation) {
  const Settings& settings = compilation.interface->settings;
  const auto [stack, code] = estimates_for(compilation.plan, settings);
  CallCosts costs{{stack}, {code}, {}};
  for (const Step& step : compilation.plan.steps)
    costs.step_cycles.push_back(cycles_of(compilation.plan, step, settings));
  costs.cycles.value = std::reduce(costs.step_cycles.begin(), costs.step_cycles.end());
  return costs;
}

CallCosts measure_costs(const Compilation& compilation, const Options& options) {
  CallCosts costs = estimate_costs(compilation);
  if (options.only_estimates || !options.settings.target.counts_stack_and_code) return costs;
  const Graph& graph = compilation.imported.graph;
  if (weight_bytes(graph) + compilation.ram_bytes() > most_bytes ||
      compilation.plan.steps.size() > most_steps) {
    costs.why_estimated = "the model would take long to build; `etch bench` does so all the same";
    return costs;
  }
  // This is the very program that `bench` builds, so each finds the other's in the cache.
  EmitOptions with_probes;
  with_probes.probes = true;
  const Interface model(graph, compilation.plan, options.settings, with_probes);
  ToolOptions tools = options.tools;
  tools.board = nullptr;
  try {
    measure_by_running(model, compilation.imported, tools, costs);
    return costs;
  } catch (const Refusal& obstacle) {
    costs.why_estimated = first_line(obstacle.what());
  }
  try {
    measure_by_linking(model, tools, costs);
  } catch (const Refusal& obstacle) {
    // The estimates are for the usual compiler and flags, so they cannot stand in for others.
    if (tools.are_chosen()) throw;
    costs.why_estimated = first_line(obstacle.what());
  }
  return costs;
}

// A stream is warmed up first. If its input files are too short for that, they are repeated.
std::vector<Inputs> calls_to_measure(const Imported& model) {
  const Graph& graph = model.graph;
  std::int64_t chunks = 1;
  Inputs inputs = model.samples;
  for (const Port& input : graph.inputs) {
    if (graph.stream && input.row_axis >= 0 && inputs.contains(input.name))
      chunks =
          std::max(chunks, inputs.at(input.name).shape()[input.row_axis] / graph.stream->chunk);
    if (!inputs.contains(input.name)) inputs.emplace(input.name, made_up(*input.value));
  }
  if (!graph.stream) return {inputs};
  std::vector<Inputs> calls;
  while (std::ssize(calls) <= graph.stream->warm_up_calls)
    calls.push_back(chunk_of(graph, inputs, std::ssize(calls) % chunks));
  return calls;
}

}  // namespace etch::importer
