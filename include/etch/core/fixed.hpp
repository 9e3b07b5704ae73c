// Fixed-point numbers from -1 up to 1: q7, q15 and q31. Their arithmetic saturates, and a product
// rounds to nearest, with halves upward. These are the scalar forms, which every vector matches.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "etch/core/barriers.hpp"

namespace etch {

namespace ETCH_BUILD::detail {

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

// The whole product. A Cortex-M0 has no instruction for it, and the compiler's routine multiplies
// 64 bits by 64. Rounds adds 2^31, for a caller that wants the upper word.
template <bool Rounds = false>
ETCH_INLINE constexpr std::int64_t long_product(std::int32_t a, std::int32_t b) {
#if defined(__thumb__) && !defined(__thumb2__)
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
#else
  return std::int64_t{a} * b + (Rounds ? std::int64_t{1} << 31 : 0);
#endif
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

// real * 2^fraction, with halves rounded to even, saturated. NaN gives 0.
template <class T, class Real>
ETCH_INLINE constexpr T nearest_fixed(Real real) {
  using limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<Real>) {
    return real == Real{0} ? T{0} : real > Real{0} ? limits::max() : limits::min();
  } else {
    if (!(hidden_from_clang(real) > -1)) return hidden_from_clang(real) < 0 ? limits::min() : T{0};
    if (real >= 1) return limits::max();
    const Real scaled = hidden_from_clang(real * -static_cast<Real>(limits::min()));
    const auto whole = truncated<std::int32_t>(scaled);
    const Real rest = scaled - hidden_from_clang(static_cast<Real>(whole));
    const Real size = rest < 0 ? -rest : rest;
    const bool moves = size > Real{0.5} || (size == Real{0.5} && whole % 2 != 0);
    return static_cast<T>(whole + (!moves || whole == limits::max() ? 0 : rest < 0 ? -1 : 1));
  }
}

}  // namespace ETCH_BUILD::detail

namespace common {

template <class Stored>
struct fixed {
  using stored_type = Stored;
  static constexpr int fraction_bits = 8 * sizeof(Stored) - 1;

  Stored bits;

  fixed() = default;
  template <class Real, std::enable_if_t<std::is_arithmetic_v<Real>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE constexpr fixed(Real real)
      : bits(detail::nearest_fixed<Stored>(real)) {}
  template <class Real, std::enable_if_t<std::is_floating_point_v<Real>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE constexpr explicit operator Real() const {
    return detail::hidden_from_clang(static_cast<Real>(bits)) *
           (Real{-1} / static_cast<Real>(std::numeric_limits<Stored>::min()));
  }

  // Saturates a number of steps.
  template <class Steps>
  ETCH_PER_BUILD ETCH_INLINE static constexpr fixed from_bits(Steps steps) {
    fixed result{};
    result.bits = detail::saturated<Stored>(wide<Steps>{steps});
    return result;
  }

  ETCH_PER_BUILD ETCH_INLINE friend constexpr fixed operator+(fixed a, fixed b) {
    return from_bits(wide<>{a.bits} + b.bits);
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr fixed operator-(fixed a, fixed b) {
    return from_bits(wide<>{a.bits} - b.bits);
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr fixed operator-(fixed a) { return fixed{} - a; }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr fixed operator*(fixed a, fixed b) {
    return from_bits(
        detail::shifted_to_nearest(detail::exact_product(a.bits, b.bits), fraction_bits));
  }
  // Rounds halves away from zero. 0 / 0 is 0, and anything else over 0 saturates.
  ETCH_PER_BUILD ETCH_INLINE friend constexpr fixed operator/(fixed a, fixed b) {
    if (b.bits == 0) return fixed(a.bits);
    const wide<> half = (b.bits < 0 ? -wide<>{b.bits} : wide<>{b.bits}) / 2;
    return from_bits((a.bits * (wide<>{1} << fraction_bits) + (a.bits < 0 ? -half : half)) /
                     b.bits);
  }

  ETCH_PER_BUILD ETCH_INLINE friend constexpr bool operator==(fixed a, fixed b) {
    return a.bits == b.bits;
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr bool operator!=(fixed a, fixed b) {
    return a.bits != b.bits;
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr bool operator<(fixed a, fixed b) {
    return a.bits < b.bits;
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr bool operator>(fixed a, fixed b) {
    return a.bits > b.bits;
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr bool operator<=(fixed a, fixed b) {
    return a.bits <= b.bits;
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr bool operator>=(fixed a, fixed b) {
    return a.bits >= b.bits;
  }

 private:
  // Holds any Steps, or else the product of two Stored.
  template <class Steps = detail::product_type<Stored>>
  using wide = std::conditional_t<sizeof(Steps) <= 4, std::int32_t, std::int64_t>;
};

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

// An exact sum of products of fixed-point numbers. Those of q31 take 63 bits each, so their upper
// and lower words are summed apart.
template <class T>
struct exact_sum {
  std::int64_t low = std::int64_t{1} << (T::fraction_bits - 1);  // starts at the half that rounds
  std::int64_t high = 0;

  ETCH_INLINE constexpr void add(T a, T b) { add(exact_product(a.bits, b.bits)); }
  ETCH_INLINE constexpr void add(std::int64_t product) {
    if constexpr (sizeof(T) == 4) {
      low += static_cast<std::uint32_t>(product);
      high += product >> 32;
    } else {
      low += product;
    }
  }
  // With at most Terms products, the result before it saturates may fit in a word.
  template <index_t Terms = std::numeric_limits<index_t>::max()>
  [[nodiscard]] ETCH_INLINE constexpr T rounded() const {
    const std::int64_t steps = 2 * high + (low >> T::fraction_bits);
    if constexpr (sizeof(T) < 4 && Terms < 65536)
      return T::from_bits(static_cast<std::int32_t>(steps));
    return T::from_bits(steps);
  }
};

}  // namespace detail
}  // namespace ETCH_BUILD
}  // namespace etch
