// What is known of the integers that a tensor can hold, from the casts and masks that made it.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

inline bool fits_int64(DType type) { return is_integral(type) && type != DType::uint64; }

// The least and the greatest that an element can be. The type is one that `fits_int64`.
Interval range_of(const Value* value, int depth = 0);

}  // namespace etch::importer
