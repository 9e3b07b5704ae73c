// Predicts, before layouts are chosen, which tensors will be planar (channels-first, or NCHW).
// Rewrites use this to choose between planar and channels-last kernels.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

// Whether `value` will be planar. A model's input is, and element-wise work keeps the layout of its
// operands. `depth` limits how far back to look.
bool will_be_planar(const Value* value, int depth = 8);
// The Store that writes `value` to a model's output, possibly after element-wise work; or null.
Node* planar_store(const Value* value);
// Whether `value` is copied to a planar layout, possibly after element-wise work.
bool is_copied_to_planes(const Value* value);

}  // namespace etch::importer
