// Splitting a tensor along an axis, which Split and SplitToSequence share.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

// Consecutive slices of these lengths, which have to make up the axis.
Values split_into(Builder& builder, Value* x, int axis, const Shape& lengths);

}  // namespace etch::importer
