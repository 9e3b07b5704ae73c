// Gives each integer layer its constants in the order in which the target's kernels read them.
#include <algorithm>

#include "graph/packing.hpp"
#include "rewrite/quantised/integer_layer.hpp"

namespace etch::importer {

namespace {

Value* with_packed(Builder& b, const Node& node, const IntegerLayer& layer,
                   std::pair<Constant, Constant> packed, const Packing& packing) {
  Value* values = b.constant(std::move(packed.first));
  Value* parameters = b.constant(std::move(packed.second));
  values->name = layer.name;
  values->packing = std::make_shared<Packing>(packing);
  parameters->name = layer.name + " parameters";
  return b.add_node(layer.conv, {node.inputs[0], values, parameters}, *node.output());
}

// Other weights will have other limits and, if any of these has one, other zero points.
quantised::form form_for_any_weights(const Graph& graph) {
  const bool has_zero_points = std::ranges::any_of(graph.nodes, [](const Node& node) {
    return is_integer_conv(node) &&
           std::ranges::any_of(node.inputs[1]->quantisation->zero_points, std::identity{});
  });
  return has_zero_points ? quantised::form::general : quantised::form::limited;
}

}  // namespace

void pack_integer_layers(Graph& graph, const Settings& settings) {
  const quantised::form for_any_weights = form_for_any_weights(graph);
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (!is_integer_conv(node)) return nullptr;
    const IntegerLayer layer = IntegerLayer::of(node);
    Builder b(graph, node);
    if (layer.stored == DType::int16) {
      return with_packed(b, node, layer, layer.pack_for_int16().value(),
                         {layer.weights.shape(), Packing::ForInt16{layer.conv.groups}});
    }
    const simd::description& backend = *settings.target.backend;
    const bool has_one_row = node.output()->count() == layer.filter_count();
    const simd::byte_tile& tile = has_one_row ? backend.bytes_for_one_row : backend.bytes;
    b.require_room(kernels::int8::bank_of(tile, quantised::form::general, layer.conv.groups,
                                          to_dims(layer.weights.shape()))
                       .value_count());
    const quantised::form kind =
        std::max(layer.pack().outcome.simplest,
                 node.inputs[1]->varies ? for_any_weights : quantised::form::plain);
    IntegerLayer::Packed packed = layer.pack(tile, kind);
    return with_packed(b, node, layer, {std::move(packed.values), std::move(packed.parameters)},
                       {layer.weights.shape(), packed.bank});
  });
}

}  // namespace etch::importer
