// From an exact integer sum to a byte, with one rounding.
//
// A real factor is held as a multiplier of 2^-32, so that the usual case is one rounding
// multiplication on every core and no shift. The multiplier's own error moves a sum of 2^24 by
// 1/512 of a step. That instruction rounds halves up and holds factors below 1/2 only. Larger
// factors, and factors with so few bits that halves are common, take a 64-bit
// product, and round halves to even as ONNX does.
#pragma once

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::quantised {

// real = (stored - zero) * scale
struct scaling {
  float scale = 1;
  std::int32_t zero = 0;
};

// The stored values that a layer may give. A fused ReLU raises `low` to the zero point.
struct range {
  std::int32_t low = simd::lowest_byte;
  std::int32_t high = simd::highest_byte;

  [[nodiscard]] constexpr bool is_full() const {
    return low == simd::lowest_byte && high == simd::highest_byte;
  }
  [[nodiscard]] constexpr std::int32_t clamp(std::int64_t value) const {
    return static_cast<std::int32_t>(value < low ? low : value > high ? high : value);
  }
};

template <class T>
inline constexpr range range_of{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

// What the multipliers of one layer share.
struct output_stage {
  std::int32_t zero = 0;
  range limits;
  std::int32_t bits = 32;  // a multiplier counts units of 2^-bits
  bool to_even = false;
  etch::detail::by_members copied = {};
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

using constant::power_of_two;
using quantised::output_stage;

constexpr std::int64_t shift_to_even(std::int64_t value, int bits) {
  return (value + ((std::int64_t{1} << (bits - 1)) - 1) + ((value >> bits) & 1)) >> bits;
}

constexpr std::int32_t requantise(std::int32_t sum, std::int32_t multiplier,
                                  const output_stage& stage) {
  if (!stage.to_even) {
    return stage.limits.clamp(simd::plain_arithmetic::scale(sum, multiplier, stage.zero));
  }
  return stage.limits.clamp(shift_to_even(std::int64_t{sum} * multiplier, stage.bits) + stage.zero);
}

// Few layers round halves to even, so the others do not each carry this code.
ETCH_NOINLINE inline void requantise_each(std::int32_t* sums, const std::int32_t* multipliers,
                                          int count, const output_stage stage) {
  for (int at = 0; at < count; ++at) sums[at] = requantise(sums[at], multipliers[at], stage);
}

// The same for a vector. `Plain` promises a stage that rounds halves up and has the full range.
template <bool Plain, class W>
ETCH_INLINE W requantise(W sums, W multipliers, const output_stage& stage) {
  if constexpr (Plain) {
    return W::scale(sums, multipliers, stage.zero);
  } else if (stage.to_even) {
    std::int32_t each[W::lanes];
    std::int32_t factors[W::lanes];
    sums.store(each);
    multipliers.store(factors);
    requantise_each(each, factors, W::lanes, stage);
    return W::load(each);
  } else {
    const W scaled = W::scale(sums, multipliers, stage.zero);
    return W::min(W::max(scaled, W::splat(stage.limits.low)), W::splat(stage.limits.high));
  }
}

// Everything below runs at import or at compile time.

// Halves go to the even neighbour.
constexpr std::int64_t nearest_integer(double value) {
  const auto whole = static_cast<std::int64_t>(value);
  const double rest = value - static_cast<double>(whole);
  const double distance = rest < 0 ? -rest : rest;
  const bool leaves = distance > 0.5 || (distance == 0.5 && whole % 2 != 0);
  return whole + (!leaves ? 0 : rest < 0 ? -1 : 1);
}

// The most fraction bits, up to `most`, that leave `factor` below `limit`.
constexpr std::int32_t fraction_bits(double factor, double limit, std::int32_t most) {
  std::int32_t bits = most;
  while (bits > 1 && factor * power_of_two(bits) >= limit) --bits;
  return bits;
}

// From this factor up, every sum but 0 saturates.
inline constexpr double saturating_factor = 256;

constexpr double capped(double factor) {
  return factor < saturating_factor ? factor : saturating_factor;
}
constexpr std::int32_t bits_for(double factor) {
  return fraction_bits(capped(factor), power_of_two(31) - 1, 32);
}
constexpr std::int32_t multiplier_for(double factor, std::int32_t bits) {
  return static_cast<std::int32_t>(nearest_integer(capped(factor) * power_of_two(bits)));
}

// Whether one product in 32 or more ends in exactly a half.
constexpr bool often_ties(std::int64_t multiplier, int bits) {
  const std::int64_t one = std::int64_t{1} << bits;
  return multiplier % one != 0 && multiplier * 32 % one == 0;
}

}  // namespace etch::ETCH_BUILD::kernels::int8
