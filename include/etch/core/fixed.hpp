// Fixed-point numbers from -1 up to 1: q7, q15 and q31. Their arithmetic saturates, and a product
// rounds to nearest, with halves upward. These are the scalar forms, which every vector matches.
#pragma once

#include "etch/core/fixed_traits.hpp"

namespace etch {

namespace ETCH_BUILD::detail {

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

  // The number with this integer representation, saturated if that does not fit.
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

namespace ETCH_BUILD::detail {

// An exact sum of products of fixed-point numbers. A product of two q31 takes 63 bits, so the upper
// and lower words of such products have separate accumulators.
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
  // The sum, rounded and saturated. A small limit on the number of Terms allows 32-bit saturation,
  // which is cheaper.
  template <index_t Terms = std::numeric_limits<index_t>::max()>
  [[nodiscard]] ETCH_INLINE constexpr T rounded() const {
    const std::int64_t steps = 2 * high + (low >> T::fraction_bits);
    if constexpr (sizeof(T) < 4 && Terms < 65536)
      return T::from_bits(static_cast<std::int32_t>(steps));
    return T::from_bits(steps);
  }
};

}  // namespace ETCH_BUILD::detail
}  // namespace etch
