// etch inspect: what a model costs, and every tensor's type and shape.
#include <algorithm>

#include "cli/json.hpp"
#include "emit/weights.hpp"
#include "load/load.hpp"

namespace etch::importer {

namespace {

std::int64_t total_multiply_accumulates(const std::vector<LayerSummary>& layers) {
  std::int64_t total = 0;
  for (const LayerSummary& layer : layers) total += layer.multiply_accumulates;
  return total;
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
    const std::vector<LayerSummary> layers = summarise_layers(compilation.plan);
    report = {{"ram_bytes", compilation.ram_bytes()},
              {"arena_bytes", compilation.plan.arena_bytes},
              {"weight_bytes", weight_bytes(compilation.imported.graph)},
              {"multiply_accumulates", total_multiply_accumulates(layers)},
              {"layers", Json::array()}};
    for (const LayerSummary& layer : layers) report["layers"].push_back(to_json(layer));
  } else {
    report["error"] = fault;
  }
  report["tensors"] = Json::array();
  for (const TensorRecord& tensor : tensors) report["tensors"].push_back(tensor_json(tensor));
  print_json(report);
}

void print_costs(const Compilation& compilation) {
  const std::vector<LayerSummary> layers = summarise_layers(compilation.plan);
  fmt::print("RAM                   {:>15} bytes, of which the arena is {}\n",
             grouped(compilation.ram_bytes()), grouped(compilation.plan.arena_bytes));
  fmt::print("Flash                 {:>15} bytes of constants; `etch bench` adds the code\n",
             grouped(weight_bytes(compilation.imported.graph)));
  fmt::print("Multiply-accumulates  {:>15}\n\n", grouped(total_multiply_accumulates(layers)));
  fmt::print("{:>15} {:>12}  {:<28} {:<28} {}\n", "MACs", "Constants", "Layer", "Result", "Node");
  for (const LayerSummary& layer : layers) {
    fmt::print("{:>15} {:>12}  {:<28} {:<28} {}\n", grouped(layer.multiply_accumulates),
               grouped(layer.weight_bytes), layer.operation, printable(layer.result),
               printable(layer.name));
  }
  fmt::print("\n");
  std::string unfused;
  for (const LayerSummary& layer : layers) {
    if (layer.through_float)
      unfused += fmt::format("  {:<28} {}\n", layer.operation, printable(layer.name));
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
  } catch (const Refusal& refusal) {
    fault = refusal.what();
  }
  std::vector<TensorRecord> tensors = compilation.imported.tensors;
  if (!options.tensors.empty() && fault.empty()) {
    std::erase_if(tensors, [&](const TensorRecord& tensor) {
      return std::ranges::count(options.tensors, tensor.name) == 0;
    });
  }
  if (options.json) {
    print_json_report(compilation, tensors, fault);
  } else {
    if (fault.empty() && options.tensors.empty()) print_costs(compilation);
    if (!tensors.empty()) print_tensors(tensors);
  }
  if (!fault.empty()) throw Refusal(fault);
  return 0;
}

}  // namespace etch::importer
