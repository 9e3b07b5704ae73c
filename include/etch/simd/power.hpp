// pow and fmod for scalars and vectors, without libm, as in math.hpp. Both need more than a float's
// precision on the way. They get it by splitting factors into halves whose products are exact, with
// or without a fused multiply-add.
#pragma once

#include "etch/simd/math.hpp"

namespace etch::ETCH_BUILD::simd {

// The first 12 bits of the significand. The product of two such numbers is exact.
template <class V>
ETCH_INLINE V high_half(V value) {
  float values[lanes<V>];
  store(values, value);
  for (float& each : values) each = bit_cast<float>(bit_cast<std::uint32_t>(each) & 0xFFFFF000U);
  return load<V>(values);
}

namespace detail {

// A number that is the sum of two floats.
template <class V>
struct split_float {
  V high;
  V low;
};

// The logarithm of a positive finite number, to about 30 bits. The high part has 12.
template <class V>
ETCH_INLINE split_float<V> precise_log(V x) {
  const auto [n, f] = around_one(x);
  // log(1 + f) is 2 atanh(s), with s = f / (2 + f).
  const V divisor = V(2.0F) + f;
  const V inverse = quotient(V(1.0F), divisor);
  const V s_high = high_half(f * inverse);
  const V divisor_high = high_half(divisor);
  const V divisor_low = f - as_written(divisor_high - V(2.0F));
  const V s_low = fma(-s_high, divisor_low, fma(-s_high, divisor_high, f)) * inverse;
  const V s = s_high + s_low;
  const V tail = polynomial(s * s, 0.666666627F, 0.400009722F, 0.284987688F, 0.242798775F);

  const V first = n * V(ln2_high);
  const V second = s_high + s_high;
  const V third = fma(tail, s * s * s, fma(n, V(ln2_low), s_low + s_low));
  const V high = high_half(first + second + third);
  return {high, as_written(as_written(as_written(first - high) + second) + third)};
}

// Rounds only once, in effect, so that a power that a float can hold comes out exactly.
template <class V>
ETCH_INLINE V precise_exp(V high, V low) {
  const V n = rounded((high + low) * V(log2_e));
  const V r_high = fma(n, V(-ln2_high), high);
  const V r_low = fma(n, V(-ln2_low), low);
  const V r = r_high + r_low;
  const V tail = polynomial(r, 0.5F, 0.166666657F, 0.041666463F, 0.00833357126F, 0.00139351015F,
                            0.000197395973F);
  const V leading = as_written(V(1.0F) + r_high);
  const V lost = as_written(as_written(V(1.0F) - leading) + r_high);
  return times_power_of_two(leading + fma(tail, r * r, lost + r_low), n);
}

// Long division, for any magnitudes.
ETCH_NOINLINE inline float remainder_by_digits(float dividend, float divisor) {
  if (!(dividend < positive_infinity() && divisor > 0)) return not_a_number();
  if (dividend < divisor) return dividend;
  const auto exponent_of = [](float value) {
    return at_least(bit_cast<std::uint32_t>(value) >> 23U, std::uint32_t{1});
  };
  const auto digits_of = [&](float value) {
    return bit_cast<std::uint32_t>(value) - ((exponent_of(value) - 1) << 23U);
  };
  const std::uint32_t modulus = digits_of(divisor);
  std::uint32_t rest = digits_of(dividend) % modulus;
  for (std::uint32_t left = exponent_of(dividend) - exponent_of(divisor); left > 0;) {
    const std::uint32_t step = at_most(left, std::uint32_t{8});
    rest = (rest << step) % modulus;
    left -= step;
  }
  return as_written(convert<float>(rest) * 0x1p-23F) * bit_cast<float>(exponent_of(divisor) << 23U);
}

}  // namespace detail

template <class V>
ETCH_INLINE V pow(V x, V y) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_pow(x, y);
  } else {
    const V a = abs(x);
    const detail::split_float<V> logarithm = detail::precise_log(a);
    const V of_extreme = select(a == V(0.0F), V(-positive_infinity()), a);
    const V estimate = y * select((a > V(0.0F)) && (a < V(positive_infinity())),
                                  logarithm.high + logarithm.low, of_extreme);
    const auto in_range = abs(estimate) < V(110.0F);
    const V y_high = high_half(y);
    const V magnitude = detail::precise_exp(
        select(in_range, y_high * logarithm.high, clamp(estimate, -110.0F, 110.0F)),
        select(in_range, fma(y - y_high, logarithm.high, y * logarithm.low), V(0.0F)));

    const V half = y * V(0.5F);
    const auto integral = nearest(y) == y;
    const V sign = select(integral && (nearest(half) != half) && (abs(y) >= V(1.0F)),
                          copysign(V(1.0F), x), V(1.0F));
    const auto is_one = (y == V(0.0F)) || (x == V(1.0F)) || ((a == V(1.0F)) && integral);
    const auto is_complex = !integral && (x < V(0.0F)) && (a < V(positive_infinity()));
    return select(is_complex, V(not_a_number()), select(is_one, V(1.0F), magnitude) * sign);
  }
}

// Exact, as C's is.
template <class V>
ETCH_INLINE V fmod(V x, V y) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_fmod(x, y);
  } else {
    const V a = abs(x);
    const V b = abs(y);
    const V ratio = quotient(a, b);
    if (any<V>(!((ratio < V(2048.0F)) && (a < V(0x1p127F)) && (b < V(positive_infinity()))))) {
      float parts[2][lanes<V>];
      store(parts[0], a);
      store(parts[1], b);
      for (int lane = 0; lane < lanes<V>; ++lane) {
        parts[0][lane] = detail::remainder_by_digits(parts[0][lane], parts[1][lane]);
      }
      return copysign(load<V>(parts[0]), x);
    }
    // The quotient may have been rounded up to a whole number, and is then one too many.
    const V closest = rounded(ratio);
    const V times = select(closest > ratio, closest - V(1.0F), closest);
    const V b_high = high_half(b);
    const V rest = fma(-times, as_written(b - b_high), fma(-times, b_high, a));
    return copysign(select(rest < V(0.0F), rest + b, rest), x);
  }
}

}  // namespace etch::ETCH_BUILD::simd
