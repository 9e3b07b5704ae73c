// Which tensors will lie one channel after another, as far as that is known before the plan.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

// Layouts are chosen later, but an input is planar, and element-wise work follows its operands.
bool lies_planar(const Value* value, int depth = 8);
// The Store that puts `value` in a model's output after any element-wise work, or null.
Node* planar_store(const Value* value);
// Whether `value` is copied into planes after any element-wise work.
bool is_copied_to_planes(const Value* value);

}  // namespace etch::importer
