// The order of the rewrites, with the reasons for it, and small helpers for matching patterns.
#include "rewrite/rewrite.hpp"

#include "graph/packing.hpp"
#include "graph/verify.hpp"
#include "rewrite/narrow/narrow.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {
namespace {

// For a rewrite that is the same on every target.
template <void (*Pass)(Graph&)>
void everywhere(Graph& graph, const Settings& /*settings*/) {
  Pass(graph);
}

// For one that prepares weights for the library's float kernels, which C does not have.
template <void (*Pass)(Graph&, const Settings&)>
void for_library(Graph& graph, const Settings& settings) {
  if (settings.language == Language::cpp) Pass(graph, settings);
}

}  // namespace

std::span<const Rewrite> early_rewrites() {
  static constexpr Rewrite all[] = {
      // First, since many patterns ask that a tensor have only one user.
      {"remove_dead_nodes", everywhere<remove_dead_nodes>},
      // In this order, so that nothing stands between the trees and their sum.
      {"tabulate_leaves", everywhere<tabulate_leaves>},
      {"merge_trees", everywhere<merge_trees>},
      {"drop_untaken_choices", everywhere<drop_untaken_choices>},
      {"recognise_cells", everywhere<recognise_cells>},
      // Before the integer layers, so that a Pad between a DequantizeLinear and a Conv is no
      // obstacle.
      {"fold_padding", everywhere<fold_padding>},
      {"sum_dynamic_products", everywhere<sum_dynamic_products>},
      // Before the integer layers, which know only signed types.
      {"cancel_sign_flips", everywhere<cancel_sign_flips>},
      // Before the other integer layers, which would take the product of a cell's inputs for their
      // own.
      {"fuse_integer_recurrences", everywhere<fuse_integer_recurrences>},
      {"choose_on_integers", everywhere<choose_on_integers>},
      {"fuse_integer_layers", everywhere<fuse_integer_layers>},
      // Straight after, while it can still be seen why a layer was left in float.
      {"note_float_layers", everywhere<note_float_layers>},
      // Again, for a Pad that had quantisers of its own, and now moves integers.
      {"fold_padding", everywhere<fold_padding>},
      // Integer layers have taken the quantised weights that they can. Any that are still left
      // after this pass become floats.
      {"keep_weights_narrow", keep_weights_narrow},
      {"fold_dequantised_constants", everywhere<fold_dequantised_constants>},
      // Before a stream is built, whose rings are sized by the channels.
      {"drop_dead_channels", everywhere<drop_dead_channels>},
  };
  return all;
}

// These come after a stream is built, since a layer's best form depends on the rows of its block.
std::span<const Rewrite> late_rewrites() {
  static constexpr Rewrite all[] = {
      // Before any choice of kernel, since a layer that reads a ring cannot be a Winograd one.
      {"shrink_states", everywhere<shrink_states>},
      // After the integer layers, which have their own ways with roots and with slices.
      {"cancel_roots", everywhere<cancel_roots>},
      {"select_early", everywhere<select_early>},
      // Before any weights are packed, since a depthwise layer's lie in another order.
      {"repeat_channels", for_library<repeat_channels>},
      {"pack_integer_layers", pack_integer_layers},
      // These two change float weights, so they come before those are transformed or packed.
      {"scale_channels", scale_channels},
      {"fold_scaling", everywhere<fold_scaling>},
      // These look for single element-wise nodes, which `compose_functions` merges.
      {"fuse_layer_norm", everywhere<fuse_layer_norm>},
      {"fuse_activations", everywhere<fuse_activations>},
      {"fuse_quantising", for_library<fuse_quantising>},
      {"multiply_for_division", everywhere<multiply_for_division>},
      {"repeat_integer_casts", everywhere<repeat_integer_casts>},
      {"compose_functions", everywhere<compose_functions>},
      // These three need plain weights. `pack_weights` then takes whichever they have left.
      {"skip_zero_weights", for_library<skip_zero_weights>},
      {"use_winograd", use_winograd},
      {"shuffle_planes", for_library<shuffle_planes>},
      {"pack_weights", for_library<pack_weights>},
      {"transpose_at_ends", for_library<transpose_at_ends>},
      // After everything that reads a constant's elements, since it drops those of broadcasts.
      {"keep_broadcasts_small", everywhere<keep_broadcasts_small>},
      {"remove_dead_nodes", everywhere<remove_dead_nodes>},
      // Last, since it has to know which nodes will read a state, and when.
      {"read_states_in_place", everywhere<read_states_in_place>},
  };
  return all;
}

void rewrite(Graph& graph, const Settings& settings, std::span<const Rewrite> passes) {
  for (const Rewrite& pass : passes) {
    pass.run(graph, settings);
    if (settings.verifies_passes) verify(graph, pass.name);
  }
}

Value* dense_layer(Builder& b, Value* inputs, Value* filters) {
  const Integers& shape = filters->packing->shape;
  const Shape leading = part_of(inputs->shape, 0, inputs->rank() - 1);
  const Extent rows = product_of(inputs->shape, 0, inputs->rank() - 1);
  Value* sums = b.add_node(Conv({}, 1), {b.reshape(inputs, {rows, shape[1]}), filters},
                           {DType::float32, {rows, shape[0]}});
  return b.reshape(sums, joined({leading, {shape[0]}}));
}

bool spends_ram_on_speed(const Graph& graph, const Settings& settings) {
  return settings.target.backend->has_ample_ram && !settings.max_ram && settings.memories.empty() &&
         settings.by_rows.empty() && settings.schedule != Schedule::smallest && !graph.stream;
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
  return value->fixed() != nullptr ? current_number_in(value) : std::nullopt;
}

std::optional<double> current_number_in(const Value* value) {
  if (!value->constant || value->constant->count() != 1) return std::nullopt;
  return value->constant->doubles().front();
}

}  // namespace etch::importer
