// The scratch memory of a step when the output is C. The C loops read their operands in place,
// without im2col or packing, so few steps need any.
#pragma once

#include "graph/custom.hpp"
#include "graph/routines.hpp"

namespace etch::importer {

// A real frame of even length is transformed as half as many complex points.
inline bool takes_samples_in_pairs(const Node& transform) {
  const Extent& length = transform.inputs[1]->shape[0];
  return transform.inputs[0]->shape[2] == 1 && length.is_constant() && length.constant() % 2 == 0;
}

inline std::int64_t scratch_in_c(const Node& node, const Surroundings& around,
                                 const Settings& settings) {
  if (node.as<Fourier>() != nullptr) {
    // The FFT's passes alternate between two arrays of complex points.
    const std::int64_t length = node.inputs[1]->shape[0].bound();
    return (takes_samples_in_pairs(node) ? 2 : 4) * length * size_of(node.output()->type);
  }
  const bool is_as_in_cpp = node.as<Counting>() != nullptr || node.as<Custom>() != nullptr;
  return is_as_in_cpp ? node.operation->scratch_bytes(node, around, settings) : 0;
}

}  // namespace etch::importer
