// Elementary functions of floats, written once for scalars and vectors, without libm and without
// branches. The coefficients are weighted minimax fits on the intervals named. Doubles use libm.
#pragma once

#include "etch/simd/lanes.hpp"

namespace etch::simd {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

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

}  // namespace detail

template <class V>
ETCH_INLINE V exp(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_exp(x);
  } else {
    const V shifter(detail::exponent_shifter);
    x = clamp(x, -104.0F, 89.0F);
    const V n = fma(x, V(detail::log2_e), shifter) - shifter;
    // 2^n in two factors reaches both the denormals and the last binade.
    const V half = fma(n, V(0.5F), shifter);
    const V first = low_bits_to_exponent(half);
    const V second = low_bits_to_exponent(n - (half - shifter) + shifter);
    return fma(detail::reduced_expm1(x, n), first, first) * second;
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
    x = clamp(x, -88.0F, 89.0F);
    const V shifted = fma(x, V(detail::log2_e), shifter);
    return (detail::reduced_expm1(x, shifted - shifter) + V(1.0F)) * low_bits_to_exponent(shifted);
  }
}

template <class V>
ETCH_INLINE V expm1(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_expm1(x);
  } else {
    return select(abs(x) < V(0.3465F), detail::reduced_expm1(x, V(0.0F)), exp(x) - V(1.0F));
  }
}

template <class V>
ETCH_INLINE V log(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log(x);
  } else {
    const auto denormal = x < V(0x1p-126F);
    const V normal = select(denormal, x * V(0x1p24F), x);
    const V mantissa = significand(normal);
    const auto halve = mantissa > V(1.41421356F);
    const V n = exponent_field(normal) - select(denormal, V(151.0F), V(127.0F)) +
                select(halve, V(1.0F), V(0.0F));
    const V r = select(halve, mantissa * V(0.5F), mantissa) - V(1.0F);  // in [-0.293, 0.415]
    const V tail = polynomial(r, -0.5F, 0.333333313F, -0.250008225F, 0.200012356F, -0.166233018F,
                              0.14201504F, -0.131604999F, 0.127636611F, -0.0763632283F);
    const V finite = fma(n, V(detail::ln2_high), fma(tail, r * r, n * V(detail::ln2_low)) + r);
    const V special = select(x == V(0.0F), V(-infinity), V(not_a_number));
    return select(x > V(0.0F), select(x < V(infinity), finite, x), special);
  }
}

template <class V>
ETCH_INLINE V log1p(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log1p(x);
  } else {
    // The quotient makes up for what rounding 1 + x lost.
    const V sum = x + V(1.0F);
    const V kept = sum - V(1.0F);
    return select(kept == V(0.0F), x, log(sum) * select(kept == x, V(1.0F), x / kept));
  }
}

template <class V>
ETCH_INLINE V sigmoid(V x) {
  return V(1.0F) / (V(1.0F) + exp_of_normal_range(-x));
}

template <class V>
ETCH_INLINE V tanh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_tanh(x);
  } else {
    x = clamp(x, -9.02F, 9.02F);
    const V s = x * x;
    const V above =
        polynomial(s, 1.0F, 0.133797184F, 0.00349403569F, 2.05834967e-05F, 1.33190934e-08F);
    const V below =
        polynomial(s, 1.0F, 0.467130333F, 0.0258710776F, 0.000328309456F, 7.76202853e-07F);
    // The quotient is made to saturate exactly, with or without a fused multiply-add.
    return clamp(x * above / select(s > V(81.0F), V(0.0F), below), -1.0F, 1.0F);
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
    return clamp(x * above / select(s > V(15.3F), V(0.0F), below), -1.0F, 1.0F);
  }
}

}  // namespace etch::simd
