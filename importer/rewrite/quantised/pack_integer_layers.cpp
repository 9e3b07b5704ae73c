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

// Whether sparse filters take at most half of the bytes that dense ones would, and, unless flash is
// what counts, at most a quarter more time.
bool gains_by_sparsity(const IntegerLayer& layer, bool has_one_row, const Settings& settings) {
  // Fewer weights would not pay for the kernel's code.
  constexpr std::int64_t fewest_weights = 1024;
  constexpr double instructions_for_a_weight = 7;
  const auto weights = layer.weights.elements<std::int8_t>();
  if (layer.conv.groups > 1 || std::ssize(weights) < fewest_weights ||
      std::ranges::any_of(layer.zero_points, std::identity{}))
    return false;
  const double density =
      1 - static_cast<double>(std::ranges::count(weights, 0)) / static_cast<double>(weights.size());
  const double dense_bytes = layer.weight_bits != 0 ? 0.5 : 1;
  // With one row, a dense kernel loads each weight for a single product too.
  const double dense_instructions = (has_one_row ? 2 : 1) / settings.target.backend->byte_speed;
  return 2 * density <= dense_bytes / 2 &&
         (settings.saves_flash || density * instructions_for_a_weight <= 1.25 * dense_instructions);
}

quantised::encoding encoding_for(const Node& node, const IntegerLayer& layer, bool has_one_row,
                                 const Settings& settings) {
  using quantised::encoding;
  // A desktop has flash to spend on speed.
  if ((settings.target.backend->widens_weights && !settings.saves_flash) ||
      layer.conv.is_depthwise(node))
    return encoding::bytes;
  if (settings.language == Language::cpp && !node.inputs[1]->varies &&
      gains_by_sparsity(layer, has_one_row, settings))
    return encoding::sparse;
  return layer.weight_bits != 0 ? encoding::nibbles : encoding::bytes;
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
                         {layer.weights.shape(),
                          Packing::ForInt16{layer.conv.groups, size_of(layer.weights.type())}});
    }
    const simd::description& backend = *settings.target.backend;
    const bool has_one_row = node.output()->count() == layer.filter_count();
    const quantised::encoding encoding = encoding_for(node, layer, has_one_row, settings);
    const simd::byte_tile& tile = encoding == quantised::encoding::sparse
                                      ? simd::portable_packing::tile
                                  : has_one_row ? backend.bytes_for_one_row
                                                : backend.bytes;
    b.require_room(kernels::int8::bank_of(tile, quantised::form::general, layer.conv.groups,
                                          to_dims(layer.weights.shape()))
                       .value_count());
    const quantised::form kind =
        std::max(layer.pack().outcome.simplest,
                 node.inputs[1]->varies ? for_any_weights : quantised::form::plain);
    IntegerLayer::Packed packed = layer.pack(tile, kind, encoding);
    return with_packed(b, node, layer, {std::move(packed.values), std::move(packed.parameters)},
                       {layer.weights.shape(), packed.bank});
  });
}

}  // namespace etch::importer
