// Helpers for dynamic quantisation, where the scales of activations are computed at run time.
#pragma once

#include "ops/quantisation.hpp"

namespace etch::importer {

// The scale and the zero point of uint8 that DynamicQuantizeLinear chooses.
StatedQuantisation quantisation_of_range(Builder& b, Value* x);

// The matrix product of two quantised tensors, summed in integers, as floats.
Value* scaled_product(Builder& b, Value* left, const StatedQuantisation& left_by, Value* right,
                      const StatedQuantisation& right_by);

}  // namespace etch::importer
