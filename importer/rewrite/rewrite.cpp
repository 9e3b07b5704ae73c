#include "rewrite/rewrite.hpp"

#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

void rewrite(Graph& graph, const Settings& settings) {
  remove_dead_nodes(graph);
  fold_padding(graph);
  cancel_sign_flips(graph);
  fuse_integer_layers(graph);
  fold_padding(graph);
  fold_dequantised_constants(graph);
  drop_idle_channels(graph);
  pack_integer_layers(graph, settings);
  fold_scaling(graph);
  fuse_layer_norm(graph);
  fuse_activations(graph);
  compose_functions(graph);
  use_winograd(graph, settings);
  pack_weights(graph, settings);
  keep_broadcasts_small(graph);
  remove_dead_nodes(graph);
}

std::pair<Value*, Value*> split_operands(const Node* node,
                                         const std::function<bool(const Value*)>& matches) {
  if (node != nullptr && matches(node->inputs[1])) return {node->inputs[1], node->inputs[0]};
  if (node != nullptr && matches(node->inputs[0])) return {node->inputs[0], node->inputs[1]};
  return {};
}

bool is_ordinary(const Value* constant, double limit) {
  return with_type(constant->type, [&]<class T>(T) {
    return std::ranges::all_of(constant->constant->elements<T>(), [&](T element) {
      return std::abs(convert<double>(element)) < limit;
    });
  });
}

std::optional<double> number_in(const Value* value) {
  if (!value->constant || value->constant->count() != 1) return std::nullopt;
  return value->constant->doubles().front();
}

}  // namespace etch::importer
