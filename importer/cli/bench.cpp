// etch bench: time on the host, executed instructions and estimated cycles on an emulated core.
#include <random>

#include "cli/footprint.hpp"
#include "cli/json.hpp"
#include "cli/sequences.hpp"
#include "emit/weights.hpp"
#include "load/load.hpp"
#include "runner/execute.hpp"

namespace etch::importer {

namespace {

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

// The last is measured. A stream's come after its warm-up, and go round its files if they are
// short.
std::vector<Inputs> calls_for(const Imported& model) {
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

void check_has_cycles(const Options& options) {
  if (!options.clock && options.tools.wait_states == 0) return;
  if (!find_compiler(options.settings, options.tools).timings.empty()) return;
  throw UsageError(fmt::format(
      "--clock and --wait-states need an estimate of cycles, which there is none of for {}; "
      "cortex-m0, cortex-m4 and cortex-m55 have one",
      options.settings.target.name));
}

// What a call or a layer costs, in each unit that there is.
Json costs(const Options& options, const Execution& execution, std::optional<std::size_t> step) {
  Json units{{execution.counts_instructions ? "instructions" : "nanoseconds",
              step ? execution.step_costs[*step] : execution.cost}};
  if (!execution.cycles) return units;
  const std::int64_t cycles = step ? execution.cycles->steps[*step] : execution.cycles->call;
  units["cycles"] = cycles;
  if (options.clock) units["microseconds"] = static_cast<double>(cycles) / *options.clock;
  return units;
}

std::string text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? fmt::format("{:.1f}", value.get<double>())
                                 : grouped(value.get<std::int64_t>());
}

}  // namespace

int bench_command(const Options& given) {
  Options options = given;
  options.emit.probes = true;
  check_has_cycles(options);
  source::Model model = load_model(options.model);
  const Request request = request_with_files(options, model);
  Compilation compilation;
  compilation.run(std::move(model), request, options);
  const std::optional<Stream>& stream = compilation.imported.graph.stream;
  const std::vector<Inputs> calls = calls_for(compilation.imported);
  const Execution execution = execute(*compilation.interface, calls, options.tools);
  if (execution.counts_instructions) {
    check_budgets(compilation, options,
                  Estimates{execution.stack_bytes,
                            execution.flash_bytes - weight_bytes(compilation.imported.graph)});
  }

  if (!execution.why_no_cycles.empty())
    note("there is no estimate of cycles: " + execution.why_no_cycles);

  const simd::description& described = *options.settings.target.backend;
  const std::string_view backend = described.has_caches ? "xsimd" : described.name;
  const Json totals = costs(options, execution, std::nullopt);
  Json report{{"target", options.settings.target.name}, {"backend", backend}};
  report.update(totals);
  report["ram_bytes"] = compilation.ram_bytes();
  if (stream) report.update({{"chunk", stream->chunk}, {"delay", stream->delay}});
  if (execution.counts_instructions) {
    report["stack_bytes"] = execution.stack_bytes;
    report["flash_bytes"] = execution.flash_bytes;
  }
  const std::vector<LayerSummary> layers =
      summarise_layers(compilation.imported.graph, compilation.plan);
  if (options.json) {
    report["layers"] = Json::array();
    for (const LayerSummary& layer : layers)
      report["layers"].emplace_back(to_json(layer)).update(costs(options, execution, layer.step));
    print_json(report);
    return 0;
  }
  for (const auto& [unit, total] : totals.items()) fmt::print("{:>14} ", unit);
  fmt::print("{:>15}  {:<16} {:<28} {:<28} {}\n", "MACs", "Layer", "Operation", "Result", "Node");
  for (const LayerSummary& layer : layers) {
    for (const Json& cost : costs(options, execution, layer.step))
      fmt::print("{:>14} ", text_of(cost));
    fmt::print("{:>15}  {:<16} {:<28} {:<28} {}\n", grouped(layer.multiply_accumulates), layer.name,
               layer.operation, printable(layer.result), printable(layer.node));
  }
  fmt::print("\n");
  for (const auto& [key, value] : report.items()) fmt::print("{:<13} {}\n", key, text_of(value));
  if (execution.cycles)
    fmt::print(
        "\nCycles are estimated from the core's published timings, not measured on silicon.\n");
  return 0;
}

}  // namespace etch::importer
