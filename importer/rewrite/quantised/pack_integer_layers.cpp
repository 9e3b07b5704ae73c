// Gives each integer layer its constants in the order in which the target's kernels read them.
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

Value* packed_conv(Builder& b, const Node& node, quantised::packing order) {
  IntegerConv conv = *node.as<IntegerConv>();
  const IntegerLayer& layer = conv.layer;
  // With one row there is nothing to share widened inputs or weights between.
  if (order == quantised::packing::arm_dsp && node.output()->count() == std::ssize(layer.terms))
    order = quantised::packing::arm_dsp_one_row;
  conv.bank = layer.bank(order, layer.pack(conv.bank).outcome.plain);
  b.require_room(conv.bank.value_count());
  IntegerLayer::Packed packed = layer.pack(conv.bank);
  Value* values = b.constant(std::move(packed.values));
  Value* terms = b.constant(std::move(packed.terms));
  values->name = layer.name;
  terms->name = layer.name + "_terms";
  return b.add_node(conv, {node.inputs[0], values, terms}, *node.output());
}

}  // namespace

void pack_integer_layers(Graph& graph, const Settings& settings) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    Builder b(graph, node);
    if (node.as<IntegerConv>() != nullptr) return packed_conv(b, node, settings.target.packing);
    const Pool* pool = node.as<Pool>();
    if (pool == nullptr || pool->kind != Pool::Kind::max || pool->window.rank > 2 ||
        node.output()->type != DType::int8 || !node.inputs[0]->is_static()) {
      return nullptr;
    }
    return b.add_node(IntegerPool(pool->window, std::nullopt, false), node.inputs, *node.output());
  });
}

}  // namespace etch::importer
