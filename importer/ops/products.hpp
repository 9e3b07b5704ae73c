// Conv and Gemm as building blocks for fused operators. Each reads the node's inputs and attributes
// as the standard operator does. A result for 16-bit floats is left as float.
#pragma once

#include "lower/registry.hpp"

namespace etch::importer {

Value* convolution_of(OnnxNode& node);  // Conv
Value* gemm_of(OnnxNode& node);         // Gemm

}  // namespace etch::importer
