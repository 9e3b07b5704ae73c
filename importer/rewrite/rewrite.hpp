// Graph rewrites: passes that keep a model's results and make it cheaper. Each is in the file of
// its name, except for the two in update_states.cpp.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

struct Rewrite {
  std::string_view name;
  void (*run)(Graph&, const Settings&);
};
// The early rewrites recognise layers. The late ones specialise each for its target and its sizes.
std::span<const Rewrite> early_rewrites();
std::span<const Rewrite> late_rewrites();

void rewrite(Graph& graph, const Settings& settings, std::span<const Rewrite> passes);

void remove_dead_nodes(Graph& graph);
void tabulate_leaves(Graph& graph);
void merge_trees(Graph& graph);
void drop_untaken_choices(Graph& graph);
void cancel_roots(Graph& graph);
void select_early(Graph& graph);
void fold_padding(Graph& graph);
void fold_scaling(Graph& graph);
void fuse_layer_norm(Graph& graph);
void fuse_activations(Graph& graph);
void fuse_quantising(Graph& graph, const Settings& settings);
void multiply_for_division(Graph& graph);
void repeat_integer_casts(Graph& graph);
void compose_functions(Graph& graph);
void skip_zero_weights(Graph& graph, const Settings& settings);
void use_winograd(Graph& graph, const Settings& settings);
void pack_weights(Graph& graph, const Settings& settings);
void repeat_channels(Graph& graph, const Settings& settings);
void scale_channels(Graph& graph, const Settings& settings);
void shuffle_planes(Graph& graph, const Settings& settings);
void transpose_at_ends(Graph& graph, const Settings& settings);
void keep_broadcasts_small(Graph& graph);
void recognise_cells(Graph& graph);
void split_states(Graph& graph);
void shrink_states(Graph& graph);
void read_states_in_place(Graph& graph);

// Removes the producer of `value` if it is dead, and so on upstream. `heir`, the node that replaced
// them, inherits their origins, so that reports still name every ONNX node.
void prune(Graph& graph, Value* value, Node* heir = nullptr);
// Calls `improve` on each node in turn. Where it gives a value, that replaces the node's first
// output, and whatever is then unused is removed at once.
void replace_nodes(Graph& graph, const std::function<Value*(Node&)>& improve);

// The product of (..., inputs) with packed filters of (outputs, inputs), as a Conv with no window.
Value* dense_layer(Builder& b, Value* inputs, Value* filters);

// Whether the target has caches, and nothing asks for a small arena or for work by rows.
bool spends_ram_on_speed(const Graph& graph, const Settings& settings);

// Of a commutative node's two inputs, the one that `matches` and then the other; nulls if neither.
std::pair<Value*, Value*> split_operands(const Node* node,
                                         const std::function<bool(const Value*)>& matches);

inline bool is_constant(const Value* value) { return value->constant.has_value(); }
inline bool is_number(const Value* value) { return is_constant(value) && value->count() == 1; }
// Whether a constant is finite, and so far from overflow that arithmetic on it may be regrouped.
bool is_ordinary(const Value* constant, double limit = 1e15);
// The value of a constant with one element, if the generated code may depend on it.
std::optional<double> number_in(const Value* value);
// The same, even if the constant `varies` with a weights file. Use it for a number that ends up in
// the weights, or that training does not change, such as a padding value of 0. If other weights do
// change it, their code differs, and old firmware rejects their file by its fingerprint.
std::optional<double> current_number_in(const Value* value);

}  // namespace etch::importer
