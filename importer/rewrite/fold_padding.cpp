// Folds zero padding in front of a convolution into the convolution's own pads, which saves a copy.
#include "graph/quantised.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

bool is_filled(const Value* value, double zero) {
  return made_by<Expand>(value) != nullptr && current_number_in(value->producer->inputs[0]) == zero;
}

// What `image` is without its zero border along one spatial axis, which is added to `window`.
Value* without_border(const Value* image, double zero, rules::window& window) {
  const Concat* concat = made_by<Concat>(image);
  if (concat == nullptr || concat->axis < 2) return nullptr;
  rules::window_axis along = window.axis[concat->axis - 2];
  Value* inside = nullptr;
  for (Value* part : image->producer->inputs) {
    if (const Extent& extent = part->shape[concat->axis];
        is_filled(part, zero) && extent.is_constant()) {
      (inside == nullptr ? along.before : along.after) += extent.constant();
    } else if (std::exchange(inside, part) != nullptr) {
      return nullptr;
    }
  }
  if (inside != nullptr) window.axis[concat->axis - 2] = along;
  return inside;
}

}  // namespace

void fold_padding(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (node.as<Conv>() == nullptr) return nullptr;
    Conv conv = *node.as<Conv>();
    if (conv.window.rank == 0 || conv.window.padding != rules::auto_pad::none) return nullptr;
    const Value* image = node.inputs[0];
    const double zero = is_integer_layer(node) ? scaling_of(image).zero : 0;
    Values inputs = node.inputs;
    while (Value* inside = without_border(inputs[0], zero, conv.window)) inputs[0] = inside;
    if (inputs[0] == image || inputs[0]->shape[1] != image->shape[1]) return nullptr;
    Builder b(graph, node);
    if (image->quantisation) inputs[0] = b.typed(inputs[0], image->quantisation);
    return b.add_node(conv, inputs, *node.output());
  });
}

}  // namespace etch::importer
