// Element-wise layers whose operands or results may be int16: their integer constants, and their
// work on one vector.
#pragma once

#include "etch/kernels/quantised/rescaling.hpp"

namespace etch::ETCH_BUILD::quantised::wide {

// A tensor's scaling, and the size of its elements.
struct operand {
  scaling by;
  index_t bytes = 2;

  [[nodiscard]] constexpr centring centred() const {
    return kernels::fixed::centring_for(by.zero, bytes);
  }
};

// In each of these, `result.is_fine()` says whether the scales allow a result within a step.
struct addition {
  centring a, b;
  std::int32_t left, right;
  rounding result;

  template <class W>
  [[nodiscard]] ETCH_INLINE W steps(W x, W y) const {
    return W::add_high(W::high(a(x), W::splat(left)), b(y), W::splat(right));
  }
};

// A negative scale subtracts.
constexpr addition addition_for(operand a, operand b, scaling output) {
  using kernels::fixed::magnitude;
  const double left = double{a.by.scale} / output.scale / a.centred().unit;
  const double right = double{b.by.scale} / output.scale / b.centred().unit;
  const kernels::fixed::multipliers of(1, magnitude(left) + magnitude(right));
  return {a.centred(), b.centred(), of(left), of(right), {of.bits, output.zero}};
}

struct multiplication {
  centring a, b;
  std::int32_t multiplier;
  rounding result;

  template <class W>
  [[nodiscard]] ETCH_INLINE W steps(W x, W y) const {
    return W::high(W::high(a(x), b(y)), W::splat(multiplier));
  }
};

constexpr multiplication multiplication_for(operand a, operand b, scaling output) {
  const double factor = double{a.by.scale} * b.by.scale / output.scale;
  const kernels::fixed::multipliers of(0x1p-32 * a.centred().unit * b.centred().unit, factor);
  return {a.centred(), b.centred(), of(factor), {of.bits, output.zero}};
}

// PRelu. Its second operand is the slopes, as `slope` gives them.
struct rectification {
  static constexpr double steepest = 4;  // no slope is larger in magnitude

  centring a;
  std::int32_t multiplier;
  rounding result;

  template <class W>
  [[nodiscard]] ETCH_INLINE W steps(W x, W slopes) const {
    const W centred = a(x);
    return W::high(W::max(centred, W::splat(0)), W::splat(multiplier)) +
           W::high(W::min(centred, W::splat(0)), slopes);
  }
  [[nodiscard]] constexpr std::int32_t slope(double real) const {
    return static_cast<std::int32_t>(kernels::int8::nearest_integer(real * multiplier));
  }
};

constexpr rectification rectification_for(operand a, scaling output) {
  const double factor = double{a.by.scale} / output.scale;
  const kernels::fixed::multipliers of(a.centred().unit, factor * rectification::steepest);
  return {a.centred(), of(factor), {of.bits, output.zero}};
}

// A function of an int16 is a line through knots. The input's range is cut into segments, each with
// as many even pieces as its bends need. A table has each segment's first knot and its number of
// pieces, and then the knots.
inline constexpr std::int32_t segment_bits = 10;
inline constexpr std::int32_t segment_length = 1 << segment_bits;
inline constexpr std::int32_t segment_count = 65536 / segment_length;

template <class W>
ETCH_INLINE constexpr W between_knots(const std::int16_t* table, W first, W pieces, W offset) {
  const W position = offset * pieces;
  const W knot = first + (position >> segment_bits);
  const W before = W::gather(table, knot);
  const W rise = (W::gather(table + 1, knot) - before) * (position & W::splat(segment_length - 1));
  return before + ((rise + W::splat(segment_length / 2)) >> segment_bits);
}

template <class W>
ETCH_INLINE constexpr W interpolated(const std::int16_t* table, W stored) {
  const W segment = stored >> segment_bits;
  return between_knots(table, W::gather(table + segment_count / 2, segment),
                       W::gather(table + segment_count * 3 / 2, segment),
                       stored & W::splat(segment_length - 1));
}

// Writes the table of `result_of(stored)`, which is asked about -32768 to 32768. It is within a
// step of that for every input. Gives its size, or 0 if it would pass `capacity`.
template <class Function>
constexpr index_t tabulate(std::int16_t* table, index_t capacity, Function result_of) {
  using W = simd::int32_array<1>;
  std::int32_t first = 2 * segment_count;
  for (std::int32_t segment = 0; segment < segment_count; ++segment) {
    const std::int32_t start = segment * segment_length - 32768;
    std::int32_t pieces = 1;
    for (;; pieces *= 2) {
      if (first + pieces >= min_of(capacity, 32767)) return 0;
      for (std::int32_t knot = 0; knot <= pieces; ++knot) {
        table[first + knot] =
            static_cast<std::int16_t>(result_of(start + knot * (segment_length / pieces)));
      }
      // A line that is always a step off would bias the result, so the errors' sum counts too.
      bool is_close = true;
      std::int32_t drift = 0;
      for (std::int32_t offset = 0; is_close && offset < segment_length; ++offset) {
        const std::int32_t error =
            between_knots(table, W::splat(first), W::splat(pieces), W::splat(offset)).lane[0] -
            result_of(start + offset);
        is_close = error >= -1 && error <= 1;
        drift += error;
      }
      if (is_close && 2 * drift <= segment_length && -2 * drift <= segment_length) break;
    }
    table[segment] = static_cast<std::int16_t>(first);
    table[segment_count + segment] = static_cast<std::int16_t>(pieces);
    first += pieces;  // its last knot is the next one's first
  }
  return first + 1;
}

}  // namespace etch::ETCH_BUILD::quantised::wide
