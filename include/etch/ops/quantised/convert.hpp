// Between real and quantised values. These are element-wise expressions, and fuse as others do.
#pragma once

#include "etch/expr/functions.hpp"
#include "etch/kernels/quantised/requantisation.hpp"
#include "etch/ops/quantised/operands.hpp"

namespace etch::ETCH_BUILD::detail {

template <class T, class Zero>
ETCH_INLINE auto zero_point_node(Zero&& zero) {
  if (!is_held_by<T>(zero)) fault(status::invalid_value);
  return typed_node<T>(static_cast<Zero&&>(zero));
}

// cast<T>(round(steps) + zero) for a T of 8 or 16 bits, with one comparison for a value in range.
template <class T>
struct nearest_stored : fn::elementary {
  template <class>
  using result = T;

  ETCH_INLINE static T apply(float steps, float zero) {
    constexpr std::int32_t low = std::numeric_limits<T>::min();
    constexpr std::int32_t high = std::numeric_limits<T>::max();
    const std::uint32_t lowest = simd::rounding_offset_bits +
                                 static_cast<std::uint32_t>(low - truncated<std::int32_t>(zero));
    const std::uint32_t above =
        bit_cast<std::uint32_t>(as_written(as_written(steps) + simd::rounding_offset)) - lowest;
    if (__builtin_expect(above <= high - low, 1))
      return static_cast<T>(static_cast<std::int32_t>(above) + low);
    return static_cast<T>(simd::is_nan(steps) ? 0 : steps < 0 ? low : high);
  }
  template <class V, class Count>
  ETCH_INLINE static void store(T* to, Count count, V steps, V zero) {
    simd::narrowing<V>::store(to, steps, zero, count);
  }
};

template <class T, class... Operands>
struct narrowing_step<call<nearest_stored<T>, T, Operands...>> {
  using type = nearest_stored<T>;
};

// cast<float> of int8 or int16 in memory, which is read a vector at a time.
struct stored_as_float : fn::on_integers {
  static constexpr int cost = fn::costly;  // so that the expression is worked in vectors
  template <class>
  using result = float;
  template <class>
  static constexpr bool vectorised = true;
};

template <class T, int Slot, class Modes>
struct cursor<call<stored_as_float, float, load<T>>, Slot, Modes> : cursor<load<T>, Slot, Modes> {
  using stored = cursor<load<T>, Slot, Modes>;
  using stored::stored;

  template <class Sum>
  [[nodiscard]] ETCH_INLINE float at(index_t column, Sum sum) const {
    return stored::at(column, sum);
  }
  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE V vector(index_t column, [[maybe_unused]] Count count,
                                     [[maybe_unused]] Sum sum) const {
    if constexpr (stored::mode == access::accumulator && std::is_pointer_v<Sum>) {
      return simd::widening<V>::load(sum + column, 1, count);
    } else if constexpr (stored::mode == access::accumulator || stored::mode == access::broadcast) {
      return V(at(column, sum));
    } else {
      const index_t step = stored::mode == access::contiguous ? 1 : this->stride;
      return simd::widening<V>::load(this->data + column * step, step, count);
    }
  }
  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto lanes(index_t column, Count count, Sum sum) const {
    return to_lanes(vector<V>(column, count, sum));
  }
};

template <class Operand>
ETCH_INLINE auto as_float(Operand&& operand) {
  if constexpr (is_stored<dtype_of<Operand>> && is_in_memory<node_of<Operand>>) {
    return make_map<stored_as_float>(static_cast<Operand&&>(operand));
  } else {
    return cast<float>(static_cast<Operand&&>(operand));
  }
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
    return cast<T>(round(steps) + cast<Real>(origin));
  }
}

// ONNX's DequantizeLinear.
template <class Operand, class Scale, class Zero>
ETCH_INLINE auto dequantise(Operand&& stored, Scale&& scale, Zero&& zero) {
  auto origin = cast<float>(detail::zero_point_node<dtype_of<Operand>>(static_cast<Zero&&>(zero)));
  return (detail::as_float(static_cast<Operand&&>(stored)) - origin) * static_cast<Scale&&>(scale);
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
