// Zero padding in front of a convolution becomes the convolution's own, which costs no copy.
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

bool is_zeros(const Value* value) {
  return made_by<Expand>(value) != nullptr && number_in(value->producer->inputs[0]) == 0.0;
}

// What `image` is without its zero border along one spatial axis, which is added to `window`.
Value* without_border(const Value* image, rules::window& window) {
  const Concat* concat = made_by<Concat>(image);
  if (concat == nullptr || concat->axis < 2) return nullptr;
  rules::window_axis along = window.axis[concat->axis - 2];
  Value* inside = nullptr;
  for (Value* part : image->producer->inputs) {
    if (const Extent& extent = part->shape[concat->axis]; is_zeros(part) && extent.is_constant()) {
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
    if (node.as<Conv>() == nullptr || node.as<Conv>()->window.padding != rules::auto_pad::none)
      return nullptr;
    Conv conv = *node.as<Conv>();
    Value* image = node.inputs[0];
    while (Value* inside = without_border(image, conv.window)) image = inside;
    if (image == node.inputs[0] || image->shape[1] != node.inputs[0]->shape[1]) return nullptr;
    return Builder(graph, node).add_node(conv, {image, node.inputs[1]}, *node.output());
  });
}

}  // namespace etch::importer
