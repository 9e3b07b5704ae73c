// ONNX's BitCast.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

// Copies the input's bytes to an output of the same shape and element width.
template <class Output, class Input>
ETCH_INLINE void copy_bits(Output&& output, const Input& input) {
  static_assert(sizeof(dtype_of<Output>) == sizeof(dtype_of<Input>),
                "etch: the element types differ in width");
  detail::require_shapes(detail::same_extents, output, input);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(input);
  if (detail::overlaps_in_part(to, from)) fault(status::invalid_value);
  if (detail::untyped(to.data) == detail::untyped(from.data)) return;
  detail::copy_elements(reinterpret_cast<unsigned char*>(to.data),
                        reinterpret_cast<const unsigned char*>(from.data),
                        element_count(from.extents) * index_t{sizeof(dtype_of<Input>)});
}

}  // namespace etch::ETCH_BUILD
