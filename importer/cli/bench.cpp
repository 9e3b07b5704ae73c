// etch bench: time on the host, executed instructions and estimated cycles on an emulated core,
// and measured cycles on a board.
#include <algorithm>

#include "cli/footprint.hpp"
#include "cli/json.hpp"
#include "emit/weights.hpp"
#include "load/load.hpp"
#include "runner/execute.hpp"

namespace etch::importer {

namespace {

void check_has_cycles(const Options& options) {
  const bool has_time = !options.clock || options.tools.board;
  if (has_time && options.tools.wait_states == 0) return;
  if (!find_compiler(options.settings, options.tools).timings.empty()) return;
  throw UsageError(fmt::format(
      "--clock and --wait-states need an estimate of cycles, which there is none of for {}; "
      "the Cortex-M cores have one",
      options.settings.target.name));
}

// The measurements of a model on one core: from a program built here, from a board, or both.
struct Measurements {
  std::optional<Execution> program;
  std::optional<Execution> board;
  std::optional<double> clock;

  // The cost of the whole call or of one step, in each available unit.
  [[nodiscard]] Json costs(std::optional<std::size_t> step = {}) const {
    const auto cost = [&](const Execution& each) {
      return step ? each.step_costs[*step] : each.cost;
    };
    Json units = Json::object();
    if (board) units["measured_cycles"] = cost(*board);
    if (program)
      units[program->counts_instructions ? "instructions" : "nanoseconds"] = cost(*program);
    if (program && program->cycles)
      units["cycles"] = step ? program->cycles->steps[*step] : program->cycles->call;
    if (const char* cycles = board ? "measured_cycles" : "cycles"; clock && units.contains(cycles))
      units["microseconds"] = units[cycles].get<double>() / *clock;
    return units;
  }
};

Execution measure_on_board(const Interface& model, std::vector<Inputs> calls,
                           const ToolOptions& tools) {
  // A first call fills the caches.
  if (calls.size() == 1 && !model.has_state()) calls.push_back(calls.front());
  Execution board = execute(model, calls, tools);
  if (board.cost == 0) {
    refuse(
        "the board's cycle counter does not count: enable it before the probe is called, as with "
        "DEMCR.TRCENA and DWT_CTRL.CYCCNTENA on a Cortex-M");
  }
  if (board.stack_may_be_more) {
    note(
        "the call used all of the stack that was watched, and may have used more: build the "
        "firmware with a larger NAME_PROBE_STACK_BYTES");
  }
  return board;
}

Measurements measure(const Compilation& compilation, const Options& options) {
  const Interface& model = *compilation.interface;
  const std::vector<Inputs> calls = calls_to_measure(compilation.imported);
  if (!options.tools.board) return {execute(model, calls, options.tools), {}, options.clock};
  Measurements found{{}, measure_on_board(model, calls, options.tools), options.clock};
  ToolOptions emulated = options.tools;
  emulated.board = nullptr;
  // Still report the board's figures if there is no cross compiler or QEMU for an estimate.
  try {
    if (find_compiler(options.settings, emulated).counts_instructions)
      found.program = execute(model, calls, emulated);
  } catch (const Refusal& obstacle) {
    note(fmt::format("there is no estimate beside the measurement: {}", obstacle.what()));
  }
  return found;
}

std::string text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? fmt::format("{:.1f}", value.get<double>())
                                 : grouped(value.get<std::int64_t>());
}

// The figures for one core, as --json prints them.
Json report_on(const Options& options) {
  source::Model model = load_model(options.model);
  const Request request = request_with_files(options, model);
  Compilation compilation;
  compilation.run(std::move(model), request, options);
  const Graph& graph = compilation.imported.graph;
  const Measurements found = measure(compilation, options);
  const bool is_emulated = found.program && found.program->counts_instructions;
  if (is_emulated) {
    const std::int64_t code = found.program->flash_bytes - weight_bytes(graph);
    check_budgets(compilation, options, {found.program->stack_bytes, true}, {code, true});
    if (!found.program->why_no_cycles.empty())
      note("there is no estimate of cycles: " + found.program->why_no_cycles);
  }

  const simd::description& described = *options.settings.target.backend;
  const std::string_view backend = described.uses_xsimd ? "xsimd" : described.name;
  Json report{{"target", options.settings.target.name}, {"backend", backend}};
  report.update(found.costs());
  report["ram_bytes"] = compilation.ram_bytes();
  if (graph.stream) report.update({{"chunk", graph.stream->chunk}, {"delay", graph.stream->delay}});
  if (found.board || is_emulated)
    report["stack_bytes"] = (found.board ? found.board : found.program)->stack_bytes;
  if (is_emulated) report["flash_bytes"] = found.program->flash_bytes;
  report["layers"] = Json::array();
  for (const LayerSummary& layer : summarise_layers(graph, compilation.plan))
    report["layers"].emplace_back(to_json(layer)).update(found.costs(layer.step));
  return report;
}

// The units of time, and then the keys in `more`, that at least one report has.
std::vector<std::string> columns_of(const Json& reports, std::vector<std::string> more = {}) {
  more.insert(more.begin(),
              {"measured_cycles", "instructions", "nanoseconds", "cycles", "microseconds"});
  std::erase_if(more, [&](const std::string& key) {
    return std::ranges::none_of(reports, [&](const Json& each) { return each.contains(key); });
  });
  return more;
}

void print_layers(const Json& report) {
  const std::vector<std::string> units = columns_of(Json::array({report}));
  for (const std::string& unit : units) fmt::print("{:>15} ", unit);
  fmt::print("{:>15}  {:<16} {:<28} {:<28} {}\n", "MACs", "Layer", "Operation", "Result", "Node");
  for (const Json& layer : report["layers"]) {
    const auto field = [&](const std::string& key) { return printable(text_of(layer[key])); };
    for (const std::string& unit : units) fmt::print("{:>15} ", field(unit));
    fmt::print("{:>15}  {:<16} {:<28} {:<28} {}\n", field("multiply_accumulates"), field("name"),
               field("operation"), field("result"), field("node"));
  }
  fmt::print("\n");
  for (const auto& [key, value] : report.items()) {
    if (key != "layers") fmt::print("{:<15} {}\n", key, text_of(value));
  }
}

void print_cores(const Json& reports) {
  const std::vector<std::string> columns =
      columns_of(reports, {"ram_bytes", "stack_bytes", "flash_bytes"});
  fmt::print("{:<12}", "target");
  for (const std::string& key : columns) fmt::print(" {:>14}", key);
  for (const Json& report : reports) {
    fmt::print("\n{:<12}", text_of(report["target"]));
    for (const std::string& key : columns)
      fmt::print(" {:>14}", text_of(report.value(key, Json("-"))));
  }
  fmt::print("\n");
}

}  // namespace

int bench_command(const Options& given) {
  Options options = given;
  options.emit.probes = true;
  // When cores are compared, one with no cycle estimate just leaves a gap in the table.
  if (given.targets.size() == 1) check_has_cycles(options);
  Json reports = Json::array();
  for (const Target& target : given.targets) {
    options.settings.target = target;
    try {
      reports.push_back(report_on(options));
    } catch (const Refusal& refusal) {
      if (given.targets.size() == 1) throw;
      refuse("for {}: {}", target.name, refusal.what());
    }
  }
  if (options.json) {
    print_json(reports.size() == 1 ? reports[0] : reports);
    return 0;
  }
  reports.size() == 1 ? print_layers(reports[0]) : print_cores(reports);
  if (std::ranges::any_of(reports, [](const Json& each) { return each.contains("cycles"); })) {
    fmt::print("\n{} are estimated from the core's published timings, not measured on silicon.\n",
               options.tools.board ? "`measured_cycles` and the stack are the board's.\n`cycles`"
                                   : "Cycles");
  }
  return 0;
}

}  // namespace etch::importer
