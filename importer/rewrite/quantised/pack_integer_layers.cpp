// Packs each integer layer's weights and requantisation parameters for the target's microkernels.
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

// The kernel form that suits any weights file. Retrained weights may need clamping and, if any
// layer here has weight zero points, those too.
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

// The back end's microkernels, from the fastest for this layer on.
std::vector<simd::microkernel> ranked_microkernels(const Node& node, const IntegerLayer& layer,
                                                   const Settings& settings) {
  // The cycles that a byte of code has to save.
  const double price_of_code = settings.saves_flash                     ? 1e9
                               : settings.schedule == Schedule::fastest ? 0
                                                                        : 8;
  const std::int64_t pixels = node.output()->count().bound() / layer.filter_count();
  const auto cycles = [&](const simd::microkernel& kernel) {
    const auto bank = kernels::int8::bank_of(kernel.tile, quantised::form::plain, layer.conv.groups,
                                             to_dims(layer.weights.shape()));
    // A microkernel for several rows takes about as long for one as for two.
    const auto rows = static_cast<double>(kernel.tile.rows > 1 ? round_up(pixels, 2) : pixels);
    return rows * (kernel.cost.per_product * static_cast<double>(bank.value_count()) +
                   kernel.cost.per_result * static_cast<double>(bank.filters)) +
           price_of_code * static_cast<double>(kernel.cost.code_bytes);
  };
  const simd::microkernel_list table = settings.target.backend->microkernels;
  std::vector<simd::microkernel> ranked(table.begin(), table.end());
  // A depthwise layer uses none of them, and only takes the width of its panels from there.
  if (!layer.conv.is_depthwise(node)) std::ranges::stable_sort(ranked, {}, cycles);
  return ranked;
}

IntegerLayer::Packed packed_for_int8(Builder& b, const Node& node, const IntegerLayer& layer,
                                     quantised::form kind, const Settings& settings) {
  const bool has_one_row = node.output()->count() == layer.filter_count();
  const quantised::encoding encoding = encoding_for(node, layer, has_one_row, settings);
  if (encoding == quantised::encoding::sparse)
    return layer.pack(simd::portable_packing::tile, kind, encoding);
  for (const auto& [tile, cost] : ranked_microkernels(node, layer, settings)) {
    // Whether filters can be paired depends on their values.
    if (tile.pairs_filters && node.inputs[1]->varies) continue;
    b.require_room(
        kernels::int8::bank_of(tile, kind, layer.conv.groups, to_dims(layer.weights.shape()))
            .value_count());
    if (auto packed = layer.pack(tile, kind, encoding); packed.outcome.fits) return packed;
  }
  throw std::logic_error("an integer layer fits no packing");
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
    const quantised::form kind =
        std::max(layer.pack().outcome.simplest,
                 node.inputs[1]->varies ? for_any_weights : quantised::form::plain);
    IntegerLayer::Packed packed = packed_for_int8(b, node, layer, kind, settings);
    return with_packed(b, node, layer, {std::move(packed.values), std::move(packed.parameters)},
                       {layer.weights.shape(), packed.bank});
  });
}

}  // namespace etch::importer
