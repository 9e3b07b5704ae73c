// Conversions for the storage-only types (8- and 4-bit floats, and sub-byte integers), and the
// dequantising of weights that are to stay quantised in flash.
#pragma once

#include "ops/quantisation.hpp"

namespace etch::importer {

// As `Builder::cast`, but a number past a small float's range becomes infinite or NaN.
Value* cast_unsaturated(Builder& b, Value* x, DType type);
// To float8e8m0. `mode` is up, down or nearest.
Value* cast_to_power(Builder& b, Value* x, std::string_view mode, bool saturates);

// The rest of QuantizeLinear, once `steps` has been divided by the scale.
Value* steps_as_storage(Builder& b, Value* steps, Value* zero, DType type, bool saturates);

// Dequantises a constant of up to 8 bits, without folding it, so that rewrites can keep it
// quantised. Null unless it and its scales and zero points are constant. Their shapes must already
// be checked. `bits` is the real width of its values.
Value* dequantise_weights(Builder& b, Value* stored, const StatedQuantisation& by, int bits);

}  // namespace etch::importer
