#include "runner/execute.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "etch/core/status.hpp"
#include "runner/build.hpp"
#include "runner/harness/protocol.hpp"
#include "runner/process.hpp"

namespace etch::importer {

namespace {

std::string request_for(const Interface& model, const Inputs& inputs, protocol::command command,
                        std::int64_t missing_steps) {
  const auto number = [](std::int64_t value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  std::map<const Symbol*, std::int64_t> sizes;
  std::string data;
  for (const Port& port : model.graph.inputs) {
    const Constant& input = inputs.at(port.name);
    for (int axis = 0; axis < port.value->rank(); ++axis) {
      for (const Symbol* symbol : port.value->shape[axis].symbols())
        sizes[symbol] = input.shape()[axis];
    }
    const auto elements = input.elements<char>();
    data += number(std::ssize(elements)).append(elements.data(), elements.size());
  }
  std::string request =
      number(static_cast<std::int64_t>(missing_steps > 0 ? protocol::command::flush : command));
  if (missing_steps > 0) request += number(missing_steps);
  for (const auto& symbol : model.graph.given_sizes) request += number(sizes[symbol.get()]);
  return request + data;
}

class Response {
 public:
  explicit Response(std::string bytes) : bytes_(std::move(bytes)) {}

  std::string_view take(std::int64_t count) {
    if (count > std::ssize(bytes_) - next_)
      refuse("the model's program stopped before it had written its results");
    return std::string_view(bytes_).substr(std::exchange(next_, next_ + count), count);
  }
  std::int64_t number() {
    std::int64_t value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string bytes_;
  std::int64_t next_ = 0;
};

// `which` tells the call from the others, if there are any.
Outputs read_outputs(Response& response, const Interface& model, const std::string& which) {
  const auto code = static_cast<status>(response.number());
  const std::string_view where = response.take(response.number());
  if (code != status::ok)
    refuse("the model returned an error{}: {}: {}", which, describe(code), where);
  std::vector<Integers> shapes;
  for (const Port& port : model.graph.outputs) {
    Integers& shape = shapes.emplace_back();
    for (const Extent& extent : port.value->shape)
      shape.push_back(port.value->is_static() ? extent.constant() : response.number());
  }
  Outputs outputs;
  for (const Port& port : model.graph.outputs) {
    Constant& output = outputs.emplace_back(port.value->type, shapes[outputs.size()]);
    response.take(port.value->bytes()).copy(output.writable<char>().data(), output.bytes().size());
  }
  return outputs;
}

void read_costs(Response& response, const Interface& model, Execution& result) {
  result.cost = response.number();
  result.stack_bytes = response.number();
  std::int64_t all_steps = 0;
  for (std::size_t step = 0; step < model.plan.steps.size(); ++step)
    all_steps += result.step_costs.emplace_back(response.number());
  // A board's counter wraps in a long call, but is read often enough when the steps are timed.
  if (result.counts_instructions && all_steps > result.cost + result.cost / 8)
    result.cost = all_steps;
}

}  // namespace

Execution execute(const Interface& model, std::span<const Inputs> calls, const ToolOptions& options,
                  std::optional<std::int64_t> length) {
  const Toolchain tools = find_toolchain(model.settings, options);
  const TemporaryFolder folder;
  const fs::path program = build_program(model, tools, folder);
  const bool measures = model.options.probes && !calls.empty();
  std::string requests;
  for (const Inputs& call : calls) {
    const bool measured = measures && &call == &calls.back();
    const std::int64_t chunk = length ? model.graph.stream->chunk : 0;
    const std::int64_t missing =
        std::min((&call - calls.data() + 1) * chunk - length.value_or(0), chunk);
    requests += request_for(
        model, call, measured ? protocol::command::measure : protocol::command::call, missing);
  }
  write_file(folder.path() / "request.bin", std::move(requests));
  write_file(folder.path() / "response.bin", {});

  Execution result;
  result.counts_instructions = tools.counts_instructions;
  std::optional<Image> image;
  if (measures && tools.counts_instructions)
    result.flash_bytes = image.emplace(program).flash_bytes();
  if (image && !tools.timings.empty()) result.why_no_cycles = obstacle_to_tracing(tools, *image);
  const bool traces = image && !tools.timings.empty() && result.why_no_cycles.empty();
  std::vector<std::string> command = tools.emulator;
  command.push_back(program.string());
  if (traces || tools.forgives_misalignment) {
    std::ranges::move(traces ? prepare_trace(*image, options.wait_states, folder)
                             : prepare_alignment_check(tools, folder),
                      std::back_inserter(command));
  }
  const Progress progress("running the model");
  const Finished finished = run_process(command, folder);
  if (!finished.succeeded)
    refuse("the model's program failed ({})\n{}", finished.how, finished.output);

  Response response(read_file(folder.path() / "response.bin"));
  for (std::size_t index = 1; index <= calls.size(); ++index) {
    result.calls.push_back(read_outputs(
        response, model,
        calls.size() > 1 ? fmt::format(" in call {} of {}", index, calls.size()) : ""));
  }
  if (measures) read_costs(response, model, result);
  if (traces) result.cycles = estimate_cycles(program, *image, tools, options.wait_states, folder);
  return result;
}

}  // namespace etch::importer
