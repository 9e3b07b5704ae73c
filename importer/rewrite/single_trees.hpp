// Decision trees that an exporter wrote as an operator each, as skl2onnx does for IsolationForest
// and for bagging.
#pragma once

#include <algorithm>

#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

// Whether the node walks one tree, whose leaves have a value for every target. A tree that a file
// of weights may replace does not count.
inline bool is_single_tree(const Node& node) {
  const Trees* call = node.as<Trees>();
  if (call == nullptr || !call->sums || node.inputs[1]->fixed() == nullptr) return false;
  return node.inputs[1]->fixed()->integers() == Integers{0, 0, node.output()->shape[1].constant()};
}

// Whether the node is a view that leaves the elements in their row-major order.
inline bool only_reshapes(const Node& node) {
  const Rearrange* view = node.as<Rearrange>();
  if (view == nullptr) return node.as<Reshape>() != nullptr;
  Integers axes = to_integers(view->sources);
  std::erase_if(axes, [&](auto axis) { return axis < 0 || node.inputs[0]->shape[axis] == 1; });
  return std::ranges::is_sorted(axes);
}

}  // namespace etch::importer
