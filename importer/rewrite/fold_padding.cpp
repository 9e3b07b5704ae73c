// Zero padding in front of a convolution becomes the convolution's own, which costs no copy.
#include "graph/quantised.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

bool is_filled(const Value* value, double zero) {
  return made_by<Expand>(value) != nullptr && number_in(value->producer->inputs[0]) == zero;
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

// Puts `window`, which is a part of `conv`, around the image inside the borders.
template <class Kind>
Value* with_own_padding(Graph& graph, Node& node, const Kind& conv, rules::window& window,
                        double zero) {
  if (window.rank == 0 || window.padding != rules::auto_pad::none) return nullptr;
  Values inputs = node.inputs;
  while (Value* inside = without_border(inputs[0], zero, window)) inputs[0] = inside;
  if (inputs[0] == node.inputs[0] || inputs[0]->shape[1] != node.inputs[0]->shape[1])
    return nullptr;
  return Builder(graph, node).add_node(conv, inputs, *node.output());
}

}  // namespace

void fold_padding(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (node.as<Conv>() != nullptr) {
      Conv conv = *node.as<Conv>();
      return with_own_padding(graph, node, conv, conv.window, 0);
    }
    if (node.as<IntegerConv>() == nullptr) return nullptr;
    IntegerConv conv = *node.as<IntegerConv>();
    return with_own_padding(graph, node, conv, conv.layer.window, conv.layer.input_zero);
  });
}

}  // namespace etch::importer
