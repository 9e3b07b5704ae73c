// Between real and quantised values. These are element-wise expressions, and fuse as others do.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/quantised/requantisation.hpp"
#include "etch/ops/quantised/operands.hpp"

namespace etch::ETCH_BUILD::detail {

template <class T, class Zero>
ETCH_INLINE auto zero_point_node(Zero&& zero) {
  if (!is_held_by<T>(zero)) fault(status::invalid_value);
  return typed_node<T>(static_cast<Zero&&>(zero));
}

// The bit that tells an unsigned value from the signed one that is half its range lower.
template <class T>
inline constexpr std::make_unsigned_t<T> top_bit = 1U << (8 * sizeof(T) - 1);

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD::quantised {

// ONNX's QuantizeLinear. The scale and the zero point are numbers, or tensors that broadcast.
template <class T = std::int8_t, class Operand, class Scale, class Zero>
ETCH_INLINE auto quantise(Operand&& real, Scale&& scale, Zero&& zero) {
  using Real = dtype_of<Operand>;
  auto steps = static_cast<Operand&&>(real) / static_cast<Scale&&>(scale);
  auto origin = detail::zero_point_node<T>(static_cast<Zero&&>(zero));
  if constexpr (sizeof(T) <= 2 && sizeof(Real) <= sizeof(float)) {
    return detail::make_map<detail::nearest_stored<T>>(cast<float>(steps), cast<float>(origin));
  } else {
    return cast<T>(detail::make_map<fn::round>(steps) + cast<Real>(origin));
  }
}

// ONNX's DequantizeLinear.
template <class Operand, class Scale, class Zero>
ETCH_INLINE auto dequantise(Operand&& stored, Scale&& scale, Zero&& zero) {
  auto origin = cast<float>(detail::zero_point_node<dtype_of<Operand>>(static_cast<Zero&&>(zero)));
  return (cast<float>(static_cast<Operand&&>(stored)) - origin) * static_cast<Scale&&>(scale);
}

template <class T = std::int8_t, class Operand>
ETCH_INLINE auto quantise(Operand&& real, scaling by) {
  return quantise<T>(static_cast<Operand&&>(real), by.scale, by.zero);
}

template <class Operand>
ETCH_INLINE auto dequantise(Operand&& stored, scaling by) {
  return dequantise(static_cast<Operand&&>(stored), by.scale, by.zero);
}

// uint8 as int8 with a zero point that is 128 lower, or uint16 as int16 with one that is 32768
// lower, and back. The real values stay the same.
template <class Operand>
ETCH_INLINE auto to_signed(Operand&& stored) {
  using T = dtype_of<Operand>;
  return cast<std::make_signed_t<T>>(static_cast<Operand&&>(stored) ^ detail::top_bit<T>);
}

template <class Operand>
ETCH_INLINE auto to_unsigned(Operand&& stored) {
  using T = dtype_of<Operand>;
  return cast<std::make_unsigned_t<T>>(static_cast<Operand&&>(stored)) ^ detail::top_bit<T>;
}

}  // namespace etch::ETCH_BUILD::quantised
