// Elementary functions of floats, written once for scalars and vectors, without libm and without
// branches between lanes. The coefficients are weighted minimax fits on the intervals named.
// Doubles use libm.
#pragma once

#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::simd {

// Coefficients run from the constant term upward.
template <class V, class... Rest>
ETCH_INLINE V polynomial([[maybe_unused]] V x, float first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return V(first);
  } else {
    return fma(polynomial(x, rest...), x, V(first));
  }
}

template <class V>
ETCH_INLINE V clamp(V x, float low, float high) {
  return at_most(at_least(x, V(low)), V(high));
}

template <class V, class = void>
inline constexpr bool has_range_test = false;
template <class V>
inline constexpr bool has_range_test<V, decltype(void(&V::is_surely_within))> = true;

// True only if no lane's magnitude is past `bound`. It lets a function skip its clamps, on a core
// where they cost more than this test and a branch. Elsewhere it is always false.
template <class V>
ETCH_INLINE bool is_surely_within([[maybe_unused]] V x, [[maybe_unused]] float bound) {
  if constexpr (has_range_test<V>) return __builtin_expect(V::is_surely_within(x, bound), 1);
  return false;
}

template <class V, class = void>
inline constexpr bool has_quick_reciprocal = false;
template <class V>
inline constexpr bool has_quick_reciprocal<V, decltype(void(&V::reciprocal_from_one))> = true;

// a / b, where b is at least 1, or NaN. A vector that cannot divide takes a reciprocal instead.
template <class V>
ETCH_INLINE V quotient_from_one(V a, V b) {
  if constexpr (has_quick_reciprocal<V>) {
    return a * V::reciprocal_from_one(b);
  } else {
    return quotient(a, b);
  }
}

// The nearest whole number, for magnitudes below 2^22. It is cheaper than `nearest` on most cores.
template <class V>
ETCH_INLINE V rounded(V x) {
  return as_written(as_written(x + V(0x1.8p23F)) - V(0x1.8p23F));
}

namespace detail {

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
inline constexpr float ln2_high = 0x1.62e4p-1F;
inline constexpr float ln2_low = 0x1.7f7d1cp-20F;
inline constexpr float log2_e = 1.44269504F;

// Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
inline constexpr float exponent_shifter = 0x1.8p23F + 127;

// e^(x - n ln 2) - 1, where the difference is within ln 2 / 2 of zero.
template <class V>
ETCH_INLINE V reduced_expm1(V x, V n) {
  const V r = fma(n, V(-ln2_low), fma(n, V(-ln2_high), x));
  const V tail =
      polynomial(r, 0.49999994F, 0.166665211F, 0.041668389F, 0.0083687352F, 0.00138145604F);
  return fma(tail, r * r, r);
}

// Two factors reach both the denormals and the last binade.
template <class V>
ETCH_INLINE V times_power_of_two(V x, V n) {
  const V shifter(exponent_shifter);
  const V half = fma(n, V(0.5F), shifter);
  return as_written(as_written(x) * low_bits_to_exponent(half)) *
         low_bits_to_exponent(as_written(n - as_written(half - shifter)) + shifter);
}

// e^x 2^Power, without overflow on the way.
template <int Power, class V>
ETCH_INLINE V scaled_exp(V x) {
  x = clamp(x, -104.0F, 90.0F);
  const V n = rounded(x * V(log2_e));
  return times_power_of_two(reduced_expm1(x, n) + V(1.0F), Power == 0 ? n : n + V(float{Power}));
}

// A positive finite number as 2^exponent (1 + fraction), with the fraction in [-0.293, 0.415].
template <class V>
struct near_one {
  V exponent;
  V fraction;
};

template <class V>
ETCH_INLINE near_one<V> around_one(V x) {
  const auto denormal = x < V(0x1p-126F);
  const V normal = select(denormal, x * V(0x1p24F), x);
  const V mantissa = significand(normal);
  const auto halve = mantissa > V(1.41421356F);
  return {exponent_field(normal) - select(denormal, V(151.0F), V(127.0F)) +
              select(halve, V(1.0F), V(0.0F)),
          as_written(select(halve, mantissa * V(0.5F), mantissa) - V(1.0F))};
}

}  // namespace detail

template <class V>
ETCH_INLINE V exp(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_exp(x);
  } else {
    return detail::scaled_exp<0>(x);
  }
}

// exp for callers that go on to add it to something near 1 or above. Results below 1e-38 are 0 and
// those above 2e38 are infinite, which saves a third of the work.
template <class V>
ETCH_INLINE V exp_of_normal_range(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_exp(x);
  } else {
    const V shifter(detail::exponent_shifter);
    if (!is_surely_within(x, 88.0F)) x = clamp(x, -88.0F, 89.0F);
    const V shifted = fma(x, V(detail::log2_e), shifter);
    return (detail::reduced_expm1(x, as_written(shifted - shifter)) + V(1.0F)) *
           low_bits_to_exponent(shifted);
  }
}

template <class V>
ETCH_INLINE V expm1(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_expm1(x);
  } else {
    const V small = detail::reduced_expm1(x, V(0.0F));
    return copysign(select(abs(x) < V(0.3465F), small, exp(x) - V(1.0F)), x);
  }
}

namespace detail {

// ln(1 + r) - r over the square of r, for a fraction that `around_one` gives.
template <class V>
ETCH_INLINE V log_tail(V r) {
  return polynomial(r, -0.5F, 0.333333313F, -0.250008225F, 0.200012356F, -0.166233018F, 0.14201504F,
                    -0.131604999F, 0.127636611F, -0.0763632283F);
}

// A logarithm of x, from one that is right only where x is positive and finite.
template <class V>
ETCH_INLINE V with_log_limits(V x, V finite) {
  const V special = select(x == V(0.0F), V(-positive_infinity()), V(not_a_number()));
  return select(x > V(0.0F), select(x < V(positive_infinity()), finite, x), special);
}

}  // namespace detail

template <class V>
ETCH_INLINE V log(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log(x);
  } else {
    const auto [n, r] = detail::around_one(x);
    const V rest = fma(detail::log_tail(r), r * r, n * V(detail::ln2_low)) + r;
    return detail::with_log_limits(x, fma(n, V(detail::ln2_high), rest));
  }
}

template <class V>
ETCH_INLINE V log10(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log10(x);
  } else {
    // The logarithm of 2 is in two parts, so that powers of ten give whole numbers.
    const auto [n, r] = detail::around_one(x);
    const V rest = fma(fma(detail::log_tail(r), r * r, r), V(0.434294482F), n * V(4.60503898e-6F));
    return detail::with_log_limits(x, fma(n, V(0x1.344p-2F), rest));
  }
}

template <class V>
ETCH_INLINE V log1p(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log1p(x);
  } else {
    // The quotient makes up for what rounding 1 + x lost.
    const V sum = as_written(x + V(1.0F));
    const V kept = as_written(sum - V(1.0F));
    return select(kept == V(0.0F), x, log(sum) * select(kept == x, V(1.0F), quotient(x, kept)));
  }
}

template <class V>
ETCH_INLINE V sigmoid(V x) {
  return quotient_from_one(V(1.0F), V(1.0F) + exp_of_normal_range(-x));
}

template <class V>
ETCH_INLINE V tanh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_tanh(x);
  } else {
    const bool may_saturate = !is_surely_within(x, 7.0F);
    if (may_saturate) x = clamp(x, -9.02F, 9.02F);
    const V s = x * x;
    const V above =
        polynomial(s, 1.0F, 0.133797184F, 0.00349403569F, 2.05834967e-05F, 1.33190934e-08F);
    V below = polynomial(s, 1.0F, 0.467130333F, 0.0258710776F, 0.000328309456F, 7.76202853e-07F);
    // The quotient is made to saturate exactly, with or without a fused multiply-add.
    if (may_saturate) below = select(s > V(81.0F), V(1.0F), below);
    const V ratio = quotient_from_one(x * above, below);
    return may_saturate ? clamp(ratio, -1.0F, 1.0F) : ratio;
  }
}

template <class V>
ETCH_INLINE V erf(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_erf(x);
  } else {
    x = clamp(x, -3.92F, 3.92F);
    const V s = x * x;
    const V above = polynomial(s, 1.12837911F, 0.190407097F, 0.0527488142F, 0.0037656459F,
                               0.000284883659F, 2.0500861e-06F);
    const V below = polynomial(s, 1.0F, 0.502076626F, 0.114109382F, 0.0149692744F, 0.00116254308F,
                               3.80917518e-05F);
    return clamp(quotient_from_one(x * above, select(s > V(15.3F), V(1.0F), below)), -1.0F, 1.0F);
  }
}

}  // namespace etch::ETCH_BUILD::simd
