// The names and traits of the fixed-point types, and the integer arithmetic that they share with
// quantised layers. fixed.hpp defines the types themselves.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "etch/core/barriers.hpp"

namespace etch {

namespace common {
template <class Stored>
struct fixed;
}  // namespace common

using q7 = common::fixed<std::int8_t>;
using q15 = common::fixed<std::int16_t>;
using q31 = common::fixed<std::int32_t>;

namespace ETCH_BUILD {

template <class T>
inline constexpr bool is_fixed = false;
template <class Stored>
inline constexpr bool is_fixed<common::fixed<Stored>> = true;

namespace detail {

// The integer that an element is stored as, and the element's value as that.
template <class T>
ETCH_INLINE constexpr auto bits_of(T value) {
  if constexpr (is_fixed<T>) {
    return value.bits;
  } else {
    return value;
  }
}
template <class T>
using stored_as = decltype(bits_of(T{}));

// The fixed-point type that is as wide as T.
template <class T>
using fixed_like =
    std::conditional_t<sizeof(T) == 1, q7, std::conditional_t<sizeof(T) == 2, q15, q31>>;

template <class T>
struct exact_sum;

// The signed type of twice the width, and at least 32 bits.
template <class T>
using product_type = std::conditional_t<sizeof(T) < 4, std::int32_t, std::int64_t>;

// The nearest value that a signed integer of so many bits holds.
template <int Bits, class Wide>
ETCH_INLINE constexpr Wide saturated_to(Wide value) {
  constexpr int spare = 8 * static_cast<int>(sizeof(Wide)) - Bits;
  constexpr Wide highest = std::numeric_limits<Wide>::max() >> spare;
#if defined(__ARM_FEATURE_SAT)
  if constexpr (sizeof(Wide) == 4 && Bits < 32) {
    // Clang finds the instruction by itself, and vectorises it. GCC 12 does only outside loops.
#if !defined(__clang__)
    if (!__builtin_is_constant_evaluated())
      return static_cast<Wide>(__builtin_arm_ssat(value, Bits));
#endif
    const Wide raised = value < -highest - 1 ? -highest - 1 : value;
    return raised > highest ? highest : raised;
  }
#endif
  const auto cut =
      static_cast<Wide>(static_cast<std::make_unsigned_t<Wide>>(value) << spare) >> spare;
  return __builtin_expect(value == cut, 1) ? value : (value >> (8 * sizeof(Wide) - 1)) ^ highest;
}

template <class T, class Wide>
ETCH_INLINE constexpr T saturated(Wide value) {
  return static_cast<T>(saturated_to<8 * sizeof(T)>(value));
}

// The 64-bit product. A Cortex-M0 has no instruction for it, and the compiler's routine would
// multiply 64 bits by 64, so there it is made of four 16-bit products. Rounds adds 2^31, for a
// caller that wants the rounded upper word.
template <bool Rounds = false>
ETCH_INLINE constexpr std::int64_t long_product(std::int32_t a, std::int32_t b) {
  if constexpr (!is_thumb1) return std::int64_t{a} * b + (Rounds ? std::int64_t{1} << 31 : 0);
  const std::int32_t a_low = a & 0xFFFF;
  const std::int32_t b_low = b & 0xFFFF;
  const std::uint32_t lowest =
      static_cast<std::uint32_t>(a_low) * static_cast<std::uint32_t>(b_low);
  const std::int32_t first =
      (a >> 16) * b_low + static_cast<std::int32_t>(lowest >> 16U) + (Rounds ? 0x8000 : 0);
  const std::int32_t second = a_low * (b >> 16) + (first & 0xFFFF);
  const std::int32_t high = (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
  const std::uint32_t low = static_cast<std::uint32_t>(second) << 16U | (lowest & 0xFFFFU);
  return static_cast<std::int64_t>(std::uint64_t{static_cast<std::uint32_t>(high)} << 32U | low);
}

template <class T>
ETCH_INLINE constexpr product_type<T> exact_product(T a, T b) {
  if constexpr (sizeof(T) < 4) {
    return std::int32_t{a} * b;
  } else {
    return long_product(a, b);
  }
}

// value / 2^bits, with halves rounded up.
template <class T>
ETCH_INLINE constexpr T shifted_to_nearest(T value, int bits) {
  return (value + (T{1} << bits >> 1)) >> bits;
}

}  // namespace detail
}  // namespace ETCH_BUILD
}  // namespace etch
