// Value range analysis for integer tensors, from the constants, casts and masks that produce them.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

inline bool fits_int64(DType type) { return is_integral(type) && type != DType::uint64; }

// Bounds on every element of `value`, whose type must satisfy `fits_int64`.
Interval range_of(const Value* value, int depth = 0);

}  // namespace etch::importer
