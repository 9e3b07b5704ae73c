// etch inspect: what a model costs, and every tensor's type and shape.
#include <algorithm>
#include <cmath>

#include "cli/chains.hpp"
#include "cli/footprint.hpp"
#include "cli/json.hpp"
#include "cli/page.hpp"
#include "load/load.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t costliest_shown = 5;

// An estimate is rounded to two significant digits. There is none where the rates are not cycles.
std::optional<std::int64_t> rough_cycles(const Compilation& compilation, const CallCosts& costs) {
  if (costs.cycles.is_measured) return std::llround(costs.cycles.value);
  if (!compilation.interface->settings.target.has_cycle_timings) return std::nullopt;
  const double cycles = std::max(costs.cycles.value, 1.0);
  const double unit = std::pow(10.0, std::max(std::floor(std::log10(cycles)) - 1, 0.0));
  return std::llround(std::round(cycles / unit) * unit);
}

Json costs_json(const Compilation& compilation, const CallCosts& costs) {
  Json fields = Json::object();
  if (const auto cycles = rough_cycles(compilation, costs)) fields["rough_cycles"] = *cycles;
  if (costs.code.value == 0) return fields;
  fields["estimated_stack_bytes"] = costs.stack.value;
  fields["estimated_code_bytes"] = costs.code.value;
  Json& measured = fields["measured"] = Json::array();
  if (costs.stack.is_measured) measured.push_back("stack");
  if (costs.code.is_measured) measured.push_back("code");
  if (costs.cycles.is_measured) measured.push_back("cycles");
  if (!costs.why_estimated.empty()) fields["why_estimated"] = costs.why_estimated;
  return fields;
}

Json tensor_json(const TensorRecord& tensor) {
  Json shape = Json::array();
  Json bounds = Json::array();
  for (const Extent& extent : tensor.type.shape) {
    shape.push_back(extent.is_constant() ? Json(extent.constant()) : Json(extent.text()));
    bounds.push_back(extent.bound());
  }
  Json entry{{"name", tensor.name},
             {"dtype", name_of(tensor.type.type)},
             {"shape", shape},
             {"constant", tensor.is_constant}};
  if (!tensor.type.is_static()) entry["bounds"] = bounds;
  if (tensor.origin != nullptr) entry["node"] = tensor.origin->name;
  return entry;
}

void print_json_report(const Compilation& compilation, const CallCosts& costs,
                       const std::vector<TensorRecord>& tensors, const std::string& fault) {
  Json report;
  if (compilation.interface) {
    const Footprint footprint(compilation);
    report = {{"ram_bytes", compilation.ram_bytes()},
              {"arena_bytes", compilation.plan.arena_bytes},
              {"state_bytes", compilation.plan.state_bytes},
              {"weight_bytes", footprint.flash_bytes},
              {"multiply_accumulates", footprint.multiply_accumulates},
              {"inputs", ports_json(compilation.imported.graph.inputs)},
              {"outputs", ports_json(compilation.imported.graph.outputs)},
              {"peak", Json::array()},
              {"layers", Json::array()}};
    report.update(costs_json(compilation, costs));
    for (const Occupant& each : footprint.peak()) {
      report["peak"].push_back(
          {{"name", each.name}, {"type", each.type}, {"place", each.place}, {"bytes", each.bytes}});
    }
    for (const LayerSummary& layer : footprint.layers) {
      Json& entry = report["layers"].emplace_back(to_json(layer));
      if (report.contains("rough_cycles"))
        entry["rough_cycles"] = std::llround(costs.step_cycles[layer.step]);
    }
    for (const Region& region : compilation.plan.regions)
      report["regions"][region.memory.name] = region.bytes;
    report["chains"] = Json::array();
    for (const ChainSummary& chain :
         summarise_chains(compilation.imported.graph, compilation.plan)) {
      report["chains"].push_back({{"layers", chain.layers},
                                  {"ring_bytes", chain.ring_bytes},
                                  {"spared_bytes", chain.spared_bytes},
                                  {"weight_bytes", chain.weight_bytes}});
    }
    if (const auto& stream = compilation.imported.graph.stream)
      report.update({{"chunk", stream->chunk},
                     {"delay", stream->delay},
                     {"flush_calls", stream->flush_calls}});
  }
  for (const StreamedLayer& layer : compilation.streamed_layers) {
    report["streamed_layers"].push_back({{"node", layer.node},
                                         {"look_ahead", layer.look_ahead},
                                         {"state_bytes", layer.state_bytes}});
  }
  if (!fault.empty()) report["error"] = fault;
  report["tensors"] = Json::array();
  for (const TensorRecord& tensor : tensors) report["tensors"].push_back(tensor_json(tensor));
  print_json(report);
}

void print_ports(std::string_view kind, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    fmt::print("{:<7} {:<28} {}", kind, printable(port.value->text()), printable(port.name));
    if (port.scale)
      fmt::print(", scale {}, zero point {}", port.scale->scale, port.scale->zero_point);
    fmt::print("\n");
  }
}

void print_layers(std::string_view title, std::span<const LayerSummary> layers,
                  std::int64_t all_multiply_accumulates) {
  fmt::print("\n{}\n{:>15} {:>6} {:>12}  {:<16} {:<28} {:<28} {}\n", title, "MACs", "Share",
             "Constants", "Layer", "Operation", "Result", "Node");
  for (const LayerSummary& layer : layers) {
    const double share = static_cast<double>(layer.multiply_accumulates) /
                         static_cast<double>(std::max<std::int64_t>(all_multiply_accumulates, 1));
    fmt::print("{:>15} {:>5.1f}% {:>12}  {:<16} {:<28} {:<28} {}\n",
               grouped(layer.multiply_accumulates), 100 * share, grouped(layer.weight_bytes),
               layer.name, layer.operation, printable(layer.result), printable(layer.node));
  }
}

void print_totals(const Compilation& compilation, const Footprint& footprint,
                  const CallCosts& costs) {
  const auto print_margined = [](std::string_view what, Figure<std::int64_t> bytes) {
    if (bytes.value == 0) return;
    fmt::print("  and the {:<11} {:>15} bytes or fewer, {}\n", what, grouped(bytes.value),
               bytes.is_measured ? "measured, with a margin" : "by estimate");
  };
  fmt::print("RAM                   {:>15} bytes, of which the arena is {}\n",
             grouped(compilation.ram_bytes()), grouped(compilation.plan.arena_bytes));
  for (const Region& region : compilation.plan.regions)
    fmt::print("  in {:<16} {:>15} bytes of {}\n", region.memory.name, grouped(region.bytes),
               grouped(region.memory.bytes));
  print_margined("stack", costs.stack);
  fmt::print("Flash                 {:>15} bytes of constants\n", grouped(footprint.flash_bytes));
  print_margined("code", costs.code);
  fmt::print("Multiply-accumulates  {:>15}\n", grouped(footprint.multiply_accumulates));
  if (const auto cycles = rough_cycles(compilation, costs)) {
    fmt::print("Cycles, roughly       {:>15} {}\n", grouped(*cycles),
               costs.cycles.is_measured ? "from a run in the emulator" : "by estimate");
  }
  if (!costs.why_estimated.empty())
    fmt::print("Not all is measured: {}\n", printable(costs.why_estimated));
}

void print_costs(const Compilation& compilation, const CallCosts& costs) {
  const Footprint footprint(compilation);
  print_totals(compilation, footprint, costs);
  std::vector<LayerSummary> costliest = footprint.layers;
  std::ranges::stable_sort(costliest, std::greater{}, [&](const LayerSummary& layer) {
    return costs.step_cycles[layer.step];
  });
  costliest.resize(std::min(costliest.size(), costliest_shown));
  if (!costliest.empty())
    print_layers("The layers that cost most", costliest, footprint.multiply_accumulates);
  fmt::print("\nRAM at the peak, in {}{}\n\n", printable(footprint.peak_layer),
             listing(footprint.peak()));
  if (const auto chains = summarise_chains(compilation.imported.graph, compilation.plan);
      !chains.empty()) {
    fmt::print("Chains, which run row by row\n");
    for (const ChainSummary& chain : chains) fmt::print("  {}\n", chain.text());
    fmt::print("\n");
  }
  if (const auto& stream = compilation.imported.graph.stream)
    fmt::print("A call takes {} step(s), and its outputs are {} behind\n\n", stream->chunk,
               stream->delay);
  if (!compilation.streamed_layers.empty()) {
    fmt::print("{:>10} {:>12}  {:<20} {}\n", "Look-ahead", "State", "Operator", "Node");
    for (const StreamedLayer& layer : compilation.streamed_layers)
      fmt::print("{:>10} {:>12}  {:<20} {}\n", layer.look_ahead, grouped(layer.state_bytes),
                 printable(layer.op), printable(layer.node));
    fmt::print("\n");
  }
  print_ports("Input", compilation.imported.graph.inputs);
  print_ports("Output", compilation.imported.graph.outputs);
  print_layers("All layers", footprint.layers, footprint.multiply_accumulates);
  fmt::print("\n");
  std::string unfused;
  for (const LayerSummary& layer : footprint.layers) {
    if (layer.float_reason.empty()) continue;
    unfused += fmt::format("  {:<16} {:<28} {}: {}\n", layer.name, layer.operation,
                           printable(layer.node), layer.float_reason);
  }
  if (!unfused.empty())
    fmt::print("These layers compute in float on dequantised values:\n{}\n", unfused);
}

void print_tensors(const std::vector<TensorRecord>& tensors) {
  fmt::print("{:<32} {:<20} {}\n", "Type and shape", "Made by", "Tensor");
  for (const TensorRecord& tensor : tensors) {
    const std::string maker = tensor.origin != nullptr ? tensor.origin->op
                              : tensor.is_constant     ? "(stored)"
                                                       : "(input)";
    fmt::print("{:<32} {:<20} {}\n", printable(tensor.type.text()), printable(maker),
               printable(tensor.name));
  }
}

}  // namespace

int inspect_command(const Options& options) {
  source::Model model = load_model(options.model);
  Request request = options.request;
  // Asking for a tensor imports only what it needs, so a fault further on does not matter.
  if (!options.tensors.empty()) request.outputs = options.tensors;
  Compilation compilation;
  std::string fault;
  try {
    compilation.run(std::move(model), request, options);
    // Only the printer finds out what its language cannot express, so run it for its errors.
    emit(*compilation.interface);
  } catch (const Refusal& refusal) {
    fault = refusal.what();
  }
  if (!options.graph.empty() && !compilation.graph_text.empty()) {
    fmt::print("{}", printable(compilation.graph_text));
    return 0;
  }
  std::vector<TensorRecord> tensors = compilation.imported.tensors;
  if (!options.tensors.empty() && fault.empty()) {
    std::erase_if(tensors, [&](const TensorRecord& tensor) {
      return std::ranges::count(options.tensors, tensor.name) == 0;
    });
  }
  CallCosts costs;
  if (compilation.interface) {
    const bool is_worth_measuring = fault.empty() && options.tensors.empty();
    costs = is_worth_measuring ? measure_costs(compilation, options) : estimate_costs(compilation);
    if (!options.html.empty()) write_page(compilation, costs, options);
  }
  if (options.json) {
    print_json_report(compilation, costs, tensors, fault);
  } else {
    if (compilation.interface && options.tensors.empty()) print_costs(compilation, costs);
    if (!tensors.empty()) print_tensors(tensors);
  }
  if (!fault.empty()) throw Refusal(fault);
  return 0;
}

}  // namespace etch::importer
