#include "cli/layers.hpp"

#include "emit/body.hpp"
#include "graph/quantised.hpp"

namespace etch::importer {

namespace {

// The ONNX node that does the work, rather than a conversion around it.
const Origin* leading_origin(const Node& node) {
  return std::ranges::min(node.origins, {}, [](const Origin* origin) {
    const bool converts = origin->op == "QuantizeLinear" || origin->op == "DequantizeLinear";
    return std::pair(converts, origin->position);
  });
}

// `dequantised` holds the buffers that do, and gains the step's result if that is real.
bool computes_on_dequantised(const Step& step, const Value& result, std::set<int>& dequantised) {
  bool reads = std::ranges::any_of(
      step.reads, [&](const Access& read) { return dequantised.contains(read.buffer); });
  bool computes = false;
  for (const Node* node : step.nodes) {
    const bool dequantises = node->as<Dequantise>() != nullptr;
    reads = reads || dequantises;
    computes = computes || !(dequantises || node->as<Quantise>() != nullptr ||
                             node->as<FlipSign>() != nullptr || node->operation->name() == "copy");
  }
  if (reads && is_floating(result.type)) dequantised.insert(step.writes.begin(), step.writes.end());
  return reads && computes;
}

}  // namespace

std::vector<LayerSummary> summarise_layers(const Plan& plan) {
  std::vector<LayerSummary> layers;
  std::set<int> dequantised;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.writes.empty()) continue;
    const Node& root = step.root();
    const Value* result = root.outputs.empty() ? root.inputs[0] : root.output();
    LayerSummary layer{index, result->name, {}, {}, result->name, result->text(), 0, 0};
    for (const Origin* origin : origins_of(step)) layer.nodes.push_back(origin->name);
    for (const Node* node : step.nodes) {
      const bool leads = layer.operation.empty() || node->operation->role() != Role::elementwise;
      if (leads && !node->origins.empty()) layer.name = leading_origin(*node)->name;
      layer.operation += (layer.operation.empty() ? "" : "+") + node->operation->name();
      layer.multiply_accumulates += node->operation->multiply_accumulates(*node);
      for (const Value* input : node->inputs) {
        if (const Value* owner = plan.owner(input); owner->constant)
          layer.weight_bytes += owner->bytes();
      }
    }
    layer.through_float = computes_on_dequantised(step, *result, dequantised);
    layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace etch::importer
