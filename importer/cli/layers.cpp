// Summarises the steps of a plan that write something, which reports call layers.
#include "cli/layers.hpp"

#include "graph/quantised.hpp"

namespace etch::importer {

namespace {

std::string float_reason(const Graph& graph, const Step& step) {
  for (const Node* node : step.nodes) {
    for (const Origin* origin : node->origins) {
      const auto noted = graph.through_float.find(origin);
      if (noted != graph.through_float.end() && computes_in_float(*node)) return noted->second;
    }
  }
  return {};
}

}  // namespace

std::vector<LayerSummary> summarise_layers(const Graph& graph, const Plan& plan) {
  std::vector<LayerSummary> layers;
  const Integers live = plan.live_bytes();
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.writes.empty()) continue;
    const Value* result = step.result();
    const Origin* leading = step.leading_origin();
    LayerSummary layer{index,
                       step.name,
                       leading != nullptr ? leading->name : result->name,
                       step.operations(),
                       {},
                       result->name,
                       result->text(),
                       0,
                       0};
    for (const Origin* origin : step.origins()) layer.nodes.push_back(origin->name);
    for (const Node* node : step.nodes) {
      layer.multiply_accumulates += node->operation->multiply_accumulates(*node) * step.repeats;
      for (const Value* input : node->inputs) {
        if (const Value* owner = plan.owner(input); owner->constant)
          layer.weight_bytes += owner->bytes();
      }
    }
    layer.float_reason = float_reason(graph, step);
    layer.live_bytes = live[index];
    layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace etch::importer
