// ONNX's BitCast.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

// Copies the input's bytes to an output of the same shape and element width.
template <class Output, class Input>
ETCH_INLINE void copy_bits(Output&& output, const Input& input) {
  static_assert(sizeof(dtype_of<Output>) == sizeof(dtype_of<Input>),
                "etch: the element types differ in width");
  const auto from = detail::dense_input(input);
  detail::copy_elements(reinterpret_cast<unsigned char*>(detail::dense_output(output).data),
                        reinterpret_cast<const unsigned char*>(from.data),
                        element_count(from.extents) * index_t{sizeof(dtype_of<Input>)});
}

}  // namespace etch::ETCH_BUILD
