// The trigonometric functions and their inverses, in the manner of math.hpp. Nothing here depends
// on `fma` being fused.
#pragma once

#include "etch/simd/math.hpp"

namespace etch::ETCH_BUILD::simd {

namespace detail {

inline constexpr float half_pi = 0x1.921fb6p0F;
inline constexpr float half_pi_low = -4.371139e-8F;

// Below this, the number of quarter turns has at most 12 bits.
inline constexpr float largest_plain_angle = 6400.0F;

// An angle as a number of quarter turns, which matters modulo 4, and a rest within pi / 4 of zero.
template <class V>
struct reduced_angle {
  V quarters;
  V rest;
};

// Multiplies by just those bits of 2 / pi that do not give whole turns, as Payne and Hanek do.
ETCH_NOINLINE inline reduced_angle<float> reduce_large_angle(float angle) {
  static constexpr std::uint32_t two_over_pi[] = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                                  0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  if (!(angle < positive_infinity())) return {0, not_a_number()};
  const auto bits = bit_cast<std::uint32_t>(angle);
  const std::uint32_t first_bit = (bits >> 23U) - 120;
  const auto times_word = [&](std::uint32_t word) {
    const std::uint32_t* const at = two_over_pi + first_bit / 32 + word;
    const std::uint64_t both = std::uint64_t{at[0]} << 32U | at[1];
    return (both << first_bit % 32 >> 32U) * ((bits & 0x7FFFFFU) | 0x800000U);
  };
  // Quarter turns, with two bits before the point.
  const std::uint64_t turns = (times_word(0) << 32U) + times_word(1) + (times_word(2) >> 32U);
  const auto nearest = static_cast<std::uint32_t>(((turns >> 61U) + 1) >> 1U);
  const auto rest = static_cast<std::int64_t>(turns << 2U);
  return {static_cast<float>(nearest), static_cast<float>(rest) * (half_pi * 0x1p-64F)};
}

// For an angle that is not negative.
template <class V>
ETCH_INLINE reduced_angle<V> reduce_angle(V angle) {
  const V quarters = rounded(angle * V(1 / half_pi));
  // pi / 2 in parts of 12 bits, whose products with the quarters are exact.
  const auto less = [quarters](V from, float part)
                        ETCH_LAMBDA { return fma(quarters, V(-part), from); };
  const V rest =
      less(less(less(less(angle, 0x1.922p0F), -0x1.2aep-18F), -0x1.deap-31F), 0x1.184698p-44F);
  if (!any<V>(angle > V(largest_plain_angle))) return {quarters, rest};

  float parts[3][lanes<V>];
  store(parts[0], angle);
  store(parts[1], quarters);
  store(parts[2], rest);
  for (int lane = 0; lane < lanes<V>; ++lane) {
    if (!(parts[0][lane] > largest_plain_angle)) continue;
    const reduced_angle<float> exact = reduce_large_angle(parts[0][lane]);
    parts[1][lane] = exact.quarters;
    parts[2][lane] = exact.rest;
  }
  return {load<V>(parts[1]), load<V>(parts[2])};
}

template <class V>
ETCH_INLINE V small_sin(V x) {
  const V s = x * x;
  return fma(polynomial(s, -0.166666672F, 0.0083333794F, -0.000198530659F, 2.83253803e-06F), s * x,
             x);
}

template <class V>
ETCH_INLINE V small_cos(V x) {
  return polynomial(x * x, 1.0F, -0.5F, 0.0416666456F, -0.00138873083F, 2.44321054e-05F);
}

template <class V>
ETCH_INLINE V sin_of(V quarters, V rest) {
  const V turn = fma(rounded(fma(quarters, V(0.25F), V(-0.125F))), V(-4.0F), quarters);  // -1 to 2
  const V value = select(abs(turn) == V(1.0F), small_cos(rest), small_sin(rest));
  return select(abs(turn - V(0.5F)) > V(1.0F), -value, value);
}

// asin of `a`, in [0, 1]: as it is below one half, and above that of the half angle from the top.
template <class V>
ETCH_INLINE V folded_asin(V a) {
  const auto high = a > V(0.5F);
  const V s = select(high, fma(a, V(-0.5F), V(0.5F)), a * a);
  const V x = select(high, sqrt(s), a);
  const V tail =
      polynomial(s, 0.166667536F, 0.0749525204F, 0.0454760417F, 0.0241520908F, 0.0422118045F);
  return fma(tail, s * x, x);
}

template <class V>
ETCH_INLINE V half_pi_minus(V x) {
  return V(half_pi) - as_written(x - V(half_pi_low));
}

}  // namespace detail

template <class V>
ETCH_INLINE V sin(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_sin(x);
  } else {
    const auto angle = detail::reduce_angle(abs(x));
    return detail::sin_of(angle.quarters, angle.rest) * copysign(V(1.0F), x);
  }
}

template <class V>
ETCH_INLINE V cos(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_cos(x);
  } else {
    const auto angle = detail::reduce_angle(abs(x));
    return detail::sin_of(angle.quarters + V(1.0F), angle.rest);
  }
}

template <class V>
ETCH_INLINE V tan(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_tan(x);
  } else {
    const auto angle = detail::reduce_angle(abs(x));
    const V halves = angle.quarters * V(0.5F);
    const auto odd = rounded(halves) != halves;
    const V sine = detail::small_sin(angle.rest);
    const V cosine = detail::small_cos(angle.rest);
    return select(odd, -cosine, sine) / select(odd, sine, cosine) * copysign(V(1.0F), x);
  }
}

template <class V>
ETCH_INLINE V asin(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_asin(x);
  } else {
    const V folded = detail::folded_asin(abs(x));
    return copysign(select(abs(x) > V(0.5F), detail::half_pi_minus(folded + folded), folded), x);
  }
}

template <class V>
ETCH_INLINE V acos(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_acos(x);
  } else {
    const V folded = detail::folded_asin(abs(x));
    const V from_top = detail::half_pi_minus(select(x < V(-0.5F), folded, copysign(folded, x)));
    return select(x > V(0.5F), folded, from_top) * select(abs(x) > V(0.5F), V(2.0F), V(1.0F));
  }
}

template <class V>
ETCH_INLINE V atan(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_atan(x);
  } else {
    const auto steep = abs(x) > V(1.0F);
    const V a = select(steep, V(1.0F) / abs(x), abs(x));
    const V s = a * a;
    const V tail = polynomial(s, -0.333331525F, 0.199937686F, -0.142110243F, 0.106658928F,
                              -0.0755199343F, 0.0432094261F, -0.0163665209F, 0.00292035984F);
    const V angle = fma(tail, s * a, a);
    return copysign(select(steep, detail::half_pi_minus(angle), angle), x);
  }
}

template <class V>
ETCH_INLINE V atan2(V y, V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_atan2(y, x);
  } else {
    // Two zeros lie on the axis, and two infinities on the diagonal.
    const V on_diagonal = select(y == V(0.0F), V(0.0F), V(1.0F));
    const V angle = atan(select(abs(y) == abs(x), on_diagonal, quotient(abs(y), abs(x))));
    const V from_behind = V(2 * detail::half_pi) - as_written(angle - V(2 * detail::half_pi_low));
    return copysign(select(copysign(V(1.0F), x) < V(0.0F), from_behind, angle), y);
  }
}

}  // namespace etch::ETCH_BUILD::simd
