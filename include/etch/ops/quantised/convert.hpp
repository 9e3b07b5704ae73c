// Quantise and dequantise. These are element-wise expressions, and fuse as others do.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/quantised/requantisation.hpp"
#include "etch/ops/quantised/operands.hpp"
#include "etch/simd/scalar_fpu.hpp"

namespace etch::ETCH_BUILD::detail {

template <class T, class Zero>
ETCH_INLINE auto zero_point_node(Zero&& zero) {
  if (!is_held_by<T>(zero)) fault(status::invalid_value);
  return typed_node<T>(static_cast<Zero&&>(zero));
}

// `nearest_stored` of real / scale, which seldom has to divide. The product with the reciprocal is
// within three roundings of the quotient, so it gives the same integer unless it is next to a half.
template <class T>
struct nearest_quotient : fn::elementary {
  template <class>
  using result = T;
  // Wherever a result does not saturate, the product's error is under half of 2^-fraction.
  static constexpr int fraction = sizeof(T) == 1 ? 12 : 5;

  // With an extreme scale, a NaN has every element divided.
  ETCH_INLINE static float reciprocal_of(float scale) {
    return scale > 0x1p-100F && scale < 0x1p100F ? 1.0F / scale : not_a_number();
  }

  ETCH_INLINE static T apply(float real, float scale, float reciprocal, float zero) {
    constexpr std::int32_t low = std::numeric_limits<T>::min();
    constexpr std::int32_t high = std::numeric_limits<T>::max();
    constexpr std::uint32_t one = 1U << fraction;
    // The low bits of this sum are the product in fixed point. `above` is how far the result lies
    // above the lowest one, plus a half.
    const std::uint32_t lowest =
        simd::rounding_offset_bits - (std::uint32_t{fraction} << 23U) +
        static_cast<std::uint32_t>(low - truncated<std::int32_t>(zero)) * one - one / 2;
    const float product = simd::has_slow_fma ? opaque(real * reciprocal) : real * reciprocal;
    const std::uint32_t above =
        bit_cast<std::uint32_t>(product + simd::rounding_offset / one) - lowest;
    if (__builtin_expect(above < (high - low + 1) * one && above % one != 0, 1))
      return static_cast<T>(static_cast<std::int32_t>(above / one) + low);
    return saturated_or_divided(real, scale, reciprocal, zero);
  }
  ETCH_NOINLINE static T saturated_or_divided(float real, float scale, float reciprocal,
                                              float zero) {
    using limits = std::numeric_limits<T>;
    const float stored = hidden_from_clang(real * reciprocal + zero);
    if (stored < float{limits::min()}) return limits::min();
    if (stored > float{limits::max()}) return limits::max();
    return nearest_stored<T>::apply(real / scale, zero);
  }
  template <class V, class Count>
  ETCH_INLINE static void store(T* to, Count count, V real, V scale, [[maybe_unused]] V reciprocal,
                                V zero) {
    if constexpr (simd::divides_singly<V>) {
      V steps = real * reciprocal;
      const V distance = simd::abs(steps - simd::nearest(steps));
      if (simd::any<V>(!(distance < V(0.5F - 0.5F / (1 << fraction))))) steps = real / scale;
      nearest_stored<T>::store(to, count, steps, zero);
    } else {
      nearest_stored<T>::store(to, count, real / scale, zero);
    }
  }
};

template <class T, class... Operands>
struct narrowing_step<call<nearest_quotient<T>, T, Operands...>> {
  using type = nearest_quotient<T>;
};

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
  if constexpr (sizeof(T) <= 2 && std::is_same_v<dtype_of<Operand>, float> && !ETCH_FAST_MATH) {
    using to_nearest = detail::nearest_quotient<T>;
    return detail::make_map<to_nearest>(
        static_cast<Operand&&>(real), detail::typed_node<float>(by.scale),
        detail::typed_node<float>(to_nearest::reciprocal_of(by.scale)),
        cast<float>(detail::zero_point_node<T>(by.zero)));
  } else {
    return quantise<T>(static_cast<Operand&&>(real), by.scale, by.zero);
  }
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
