#include "rewrite/rewrite.hpp"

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
      {"remove_dead_nodes", everywhere<remove_dead_nodes>},
      {"fold_padding", everywhere<fold_padding>},
      {"sum_dynamic_products", everywhere<sum_dynamic_products>},
      {"cancel_sign_flips", everywhere<cancel_sign_flips>},
      {"fuse_integer_recurrences", everywhere<fuse_integer_recurrences>},
      {"fuse_integer_layers", everywhere<fuse_integer_layers>},
      {"note_float_layers", everywhere<note_float_layers>},
      {"fold_padding", everywhere<fold_padding>},
      {"keep_weights_narrow", keep_weights_narrow},
      {"fold_dequantised_constants", everywhere<fold_dequantised_constants>},
      {"drop_dead_channels", everywhere<drop_dead_channels>},
  };
  return all;
}

std::span<const Rewrite> late_rewrites() {
  static constexpr Rewrite all[] = {
      {"shrink_states", everywhere<shrink_states>},
      {"pack_integer_layers", pack_integer_layers},
      {"scale_channels", scale_channels},
      {"fold_scaling", everywhere<fold_scaling>},
      {"fuse_layer_norm", everywhere<fuse_layer_norm>},
      {"fuse_activations", everywhere<fuse_activations>},
      {"fuse_quantising", for_library<fuse_quantising>},
      {"compose_functions", everywhere<compose_functions>},
      {"use_winograd", use_winograd},
      {"shuffle_planes", for_library<shuffle_planes>},
      {"pack_weights", for_library<pack_weights>},
      {"transpose_at_ends", for_library<transpose_at_ends>},
      {"keep_broadcasts_small", everywhere<keep_broadcasts_small>},
      {"remove_dead_nodes", everywhere<remove_dead_nodes>},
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

bool spends_ram_on_speed(const Graph& graph, const Settings& settings) {
  return settings.target.backend->has_caches && !settings.max_ram && settings.memories.empty() &&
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
  if (!value->constant || value->constant->count() != 1) return std::nullopt;
  return value->constant->doubles().front();
}

}  // namespace etch::importer
