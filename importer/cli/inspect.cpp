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

double cycles_of(const Compilation& compilation, const LayerSummary& layer) {
  const Plan& plan = compilation.plan;
  return cycles_of(plan, plan.steps[layer.step], compilation.interface->settings);
}

// To two significant digits; none for a core whose rates are not in cycles.
std::optional<std::int64_t> rough_cycles(const Compilation& compilation) {
  const Settings& settings = compilation.interface->settings;
  if (!settings.target.has_cycle_timings) return std::nullopt;
  const double cycles = std::max(cycles_of(compilation.plan, settings), 1.0);
  const double unit = std::pow(10.0, std::max(std::floor(std::log10(cycles)) - 1, 0.0));
  return std::llround(std::round(cycles / unit) * unit);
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

void print_json_report(const Compilation& compilation, const std::vector<TensorRecord>& tensors,
                       const std::string& fault) {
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
    if (const auto cycles = rough_cycles(compilation)) report["rough_cycles"] = *cycles;
    if (footprint.estimates.code_bytes > 0) {
      report["estimated_stack_bytes"] = footprint.estimates.stack_bytes;
      report["estimated_code_bytes"] = footprint.estimates.code_bytes;
    }
    for (const Occupant& each : footprint.peak()) {
      report["peak"].push_back(
          {{"name", each.name}, {"type", each.type}, {"place", each.place}, {"bytes", each.bytes}});
    }
    for (const LayerSummary& layer : footprint.layers) {
      Json& entry = report["layers"].emplace_back(to_json(layer));
      if (report.contains("rough_cycles"))
        entry["rough_cycles"] = std::llround(cycles_of(compilation, layer));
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

void print_costs(const Compilation& compilation) {
  const Footprint footprint(compilation);
  fmt::print("RAM                   {:>15} bytes, of which the arena is {}\n",
             grouped(compilation.ram_bytes()), grouped(compilation.plan.arena_bytes));
  for (const Region& region : compilation.plan.regions)
    fmt::print("  in {:<16} {:>15} bytes of {}\n", region.memory.name, grouped(region.bytes),
               grouped(region.memory.bytes));
  const auto& [stack, code] = footprint.estimates;
  if (code > 0)
    fmt::print("  and the stack       {:>15} bytes or fewer, by estimate\n", grouped(stack));
  fmt::print("Flash                 {:>15} bytes of constants\n", grouped(footprint.flash_bytes));
  if (code > 0)
    fmt::print("  and the code        {:>15} bytes or fewer, by estimate\n", grouped(code));
  fmt::print("Multiply-accumulates  {:>15}\n", grouped(footprint.multiply_accumulates));
  if (const auto cycles = rough_cycles(compilation))
    fmt::print("Cycles, roughly       {:>15}; `etch bench` is closer\n", grouped(*cycles));

  std::vector<LayerSummary> costliest = footprint.layers;
  std::ranges::stable_sort(costliest, std::greater{}, [&](const LayerSummary& layer) {
    return cycles_of(compilation, layer);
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
    // What a language cannot express is known only to its printer.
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
  if (compilation.interface && !options.html.empty()) write_page(compilation, options);
  if (options.json) {
    print_json_report(compilation, tensors, fault);
  } else {
    if (compilation.interface && options.tensors.empty()) print_costs(compilation);
    if (!tensors.empty()) print_tensors(tensors);
  }
  if (!fault.empty()) throw Refusal(fault);
  return 0;
}

}  // namespace etch::importer
