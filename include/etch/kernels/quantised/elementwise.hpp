// Add, Mul, lookup tables and Softmax on bytes: their integer constants, and work on one row.
#pragma once

#include <array>

#include "etch/core/status.hpp"
#include "etch/kernels/quantised/bytes.hpp"
#include "etch/kernels/quantised/rescaling.hpp"
#include "etch/simd/math.hpp"

namespace etch::ETCH_BUILD::quantised {

// requantise(a * left + b * right + offset)
struct addition {
  std::int32_t left, right, offset, multiplier;
  output_stage stage;

  template <class W>
  [[nodiscard]] ETCH_INLINE W sums(W a, W b) const {
    return a * W::splat(left) + (b * W::splat(right) + W::splat(offset));
  }
};

// requantise((a + left) * (b + right))
struct multiplication {
  std::int32_t left, right, multiplier;
  output_stage stage;

  template <class W>
  [[nodiscard]] ETCH_INLINE W sums(W a, W b) const {
    return (a + W::splat(left)) * (b + W::splat(right));
  }
};

// How many times the result's scale the two operands' scales may be together. Beyond it, their
// factors would be too coarse.
inline constexpr double widest_addition = 4096;

// A negative scale subtracts.
constexpr addition addition_for(scaling a, scaling b, scaling output, range limits = {}) {
  using namespace kernels::int8;
  const double left = double{a.scale} / output.scale;
  const double right = double{b.scale} / output.scale;
  const double width = (left < 0 ? -left : left) + (right < 0 ? -right : right);
  if (!(width <= widest_addition)) fault(status::invalid_value);
  // Operands within 255 of their zero points leave the sum within 32 bits.
  const std::int32_t bits = fraction_bits(width, power_of_two(23), 30);
  const auto whole_left = static_cast<std::int32_t>(nearest_integer(left * power_of_two(bits)));
  const auto whole_right = static_cast<std::int32_t>(nearest_integer(right * power_of_two(bits)));
  return {whole_left,
          whole_right,
          -a.zero * whole_left - b.zero * whole_right,
          static_cast<std::int32_t>(std::int64_t{1} << (32 - bits)),
          {output.zero, limits, 32, often_ties(whole_left | whole_right, bits)}};
}

constexpr multiplication multiplication_for(scaling a, scaling b, scaling output,
                                            range limits = {}) {
  using namespace kernels::int8;
  const double factor = double{a.scale} * b.scale / output.scale;
  const std::int32_t bits = bits_for(factor);
  const std::int32_t multiplier = multiplier_for(factor, bits);
  return {-a.zero,
          -b.zero,
          multiplier,
          {output.zero, limits, bits, bits < 32 || often_ties(multiplier, bits)}};
}

// ONNX's QuantizeLinear of one value.
constexpr std::int8_t nearest_byte(float value, scaling to) {
  const float steps = simd::nearest(simd::quotient(value, to.scale));
  return convert<std::int8_t>(steps + static_cast<float>(to.zero));
}

// The table, from the lowest byte up, of any function of one float.
template <class Function>
constexpr std::array<std::int8_t, table_size> table_for(scaling input, scaling output,
                                                        Function function) {
  std::array<std::int8_t, table_size> table{};
  std::int32_t byte = simd::lowest_byte;
  for (std::int8_t& entry : table) {
    entry = nearest_byte(function(convert<float>(byte++ - input.zero) * input.scale), output);
  }
  return table;
}

// Softmax's constants: e^-(distance below the peak) in units of 2^-30 for every distance, then the
// output's steps per unit in units of 2^-16, then its zero point.
inline constexpr index_t softmax_table_size = table_size + 2;
inline constexpr float finest_softmax = 1.0F / 32767;

inline std::array<std::int32_t, softmax_table_size> softmax_for(scaling input, scaling output) {
  if (!(input.scale > 0 && output.scale >= finest_softmax)) fault(status::invalid_value);
  std::array<std::int32_t, softmax_table_size> parameters{};
  for (std::size_t distance = 0; distance < table_size; ++distance) {
    const float power = simd::exp(-convert<float>(distance) * input.scale);
    parameters[distance] = convert<std::int32_t>(power * 0x1p30F);
  }
  parameters[table_size] = convert<std::int32_t>(0x1p16 / output.scale + 0.5);
  parameters[table_size + 1] = output.zero;
  return parameters;
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

// For a stage that rounds halves up and has the full range. If IsRegular, strides are 1, or 0 for
// an operand that is stretched.
template <class Integers, bool IsRegular, bool StretchedA, bool StretchedB, class Operation>
ETCH_INLINE void combine_row(std::int8_t* to, index_t stride, byte_row a, byte_row b,
                             index_t length, const Operation& operation) {
  const std::int32_t first_a = *a.data;
  const std::int32_t first_b = *b.data;
  const auto combined = [&](auto lanes, index_t at, auto load) ETCH_LAMBDA {
    using W = decltype(lanes);
    const W left = StretchedA ? W::splat(first_a) : load(a.data + at * a.stride, a.end);
    const W right = StretchedB ? W::splat(first_b) : load(b.data + at * b.stride, b.end);
    return W::scale(operation.sums(left, right), W::splat(operation.multiplier),
                    operation.stage.zero);
  };
  using Long = typename Integers::long_int32s;
  if constexpr (IsRegular && Long::lanes > 4) {
    const auto step = [&](index_t at, int count) ETCH_LAMBDA {
      combined(Long{}, at, [&](const std::int8_t* from, const std::int8_t* end) ETCH_LAMBDA {
        return widen<Long>(from, count, end);
      }).narrow(to + at, count);
    };
    index_t at = 0;
    for (; at + Long::lanes <= length; at += Long::lanes) step(at, Long::lanes);
    if (at < length) step(at, static_cast<int>(length - at));
  } else {
    fixed::along_row_in_groups<Integers, 2, IsRegular>(
        length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
          combined(lanes, at, [&](const std::int8_t* from, const std::int8_t* /*end*/) ETCH_LAMBDA {
            return decltype(lanes)::load(from, count);
          }).store_saturated(to + at * stride, count);
        });
  }
}

// The same for any stage. The sums of a Mul are small, so they can make up for a multiplier that
// has fewer than 32 bits of fraction. That of an Add always has 32.
template <class Integers, bool IsRegular, bool StretchedA, bool StretchedB, class Operation>
ETCH_NOINLINE void combine_row_generally(std::int8_t* to, index_t stride, byte_row a, byte_row b,
                                         index_t length, const Operation& given) {
  // A local copy, so that the compiler knows that stores cannot change it.
  const Operation operation = given;  // NOLINT(performance-unnecessary-copy-initialization)
  const output_stage& stage = operation.stage;
  const std::int32_t first_a = *a.data;
  const std::int32_t first_b = *b.data;
  fixed::along_row<Integers, IsRegular>(
      length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        using W = decltype(lanes);
        const W left = StretchedA ? W::splat(first_a) : W::load(a.data + at * a.stride, count);
        const W right = StretchedB ? W::splat(first_b) : W::load(b.data + at * b.stride, count);
        const W sums = operation.sums(left, right) * W::splat(1 << (32 - stage.bits));
        const W multiplier = W::splat(operation.multiplier);
        W result = W::scale(sums, multiplier, 0);
        if constexpr (W::lanes == 1) {
          // The product's low word is the lowest integer exactly if a half has been rounded up.
          if ((sums * multiplier).lane[0] == INT32_MIN && stage.to_even)
            result = result & W::splat(-2);
        } else if (stage.to_even) {
          // The product's low word is the lowest integer exactly if a half has been rounded up. So
          // is the result's lowest bit, moved to the top, if it is odd. With both, the result goes
          // down.
          const W both = W::max(sums * multiplier, result * W::splat(INT32_MIN));
          result = result + (both - W::max(both, W::splat(INT32_MIN + 1)));
        }
        const W raised = W::max(result + W::splat(stage.zero), W::splat(stage.limits.low));
        W::min(raised, W::splat(stage.limits.high)).store(to + at * stride, count);
      });
}

// A plain Add of contiguous rows, on a back end that has its own.
template <class Integers, class Addition>
ETCH_INLINE void add_row(std::int8_t* to, byte_row a, byte_row b, index_t length,
                         const Addition& terms) {
  const index_t whole = length - length % Integers::add_step;
  if (whole > 0)
    Integers::template add_bytes<quantised::addition>(to, a.data, b.data, whole, terms);
  if (whole == length) return;
  combine_row<Integers, false, false, false>(to + whole, 1, {a.data + whole, 1, a.end},
                                             {b.data + whole, 1, b.end}, length - whole, terms);
}

}  // namespace etch::ETCH_BUILD::kernels::int8
