// Linear and cubic Resize over two axes in integers. Input rows are blended into one line, which
// keeps its fraction, and the line's pixels into results, so there is one rounding.
#pragma once

#include "etch/expr/context.hpp"
#include "etch/kernels/quantised/rescaling.hpp"

namespace etch::ETCH_BUILD::quantised {

struct resizing {
  centring input;
  std::int32_t multiplier;  // what a weight of 1 along the width is
  rounding result;

  // The real weights of one output have magnitudes that add up to no more than this.
  static constexpr double heaviest = 1.99;

  [[nodiscard]] static constexpr std::int32_t row_weight(double real) {
    return static_cast<std::int32_t>(kernels::int8::nearest_integer(real * 0x1p30));
  }
  [[nodiscard]] constexpr std::int32_t column_weight(double real) const {
    return static_cast<std::int32_t>(kernels::int8::nearest_integer(real * multiplier));
  }
};

// For an input of T. `result.is_fine()` says whether the scales allow it.
template <class T>
constexpr resizing resizing_for(scaling input, scaling output) {
  const centring centred = kernels::fixed::centring_for(input.zero, sizeof(T));
  const double factor = double{input.scale} / output.scale;
  const kernels::fixed::multipliers of(centred.unit / 4.0, factor * resizing::heaviest);
  return {centred, of(factor), {of.bits, output.zero}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// For each output along an axis, the positions of its Count taps and their weights.
template <index_t Count>
struct taps {
  const std::int32_t* positions;
  const std::int32_t* weights;
  index_t outputs;
};

// Calls `finish(at, sum, count)` with the weighted sums of runs that start `step` times a position
// in.
template <class Integers, index_t Count, class T, class Read, class Finish>
ETCH_INLINE void blend(const T* from, index_t step, const taps<Count>& along, index_t output,
                       index_t length, Read read, Finish finish) {
  const T* runs[Count];
  std::int32_t weights[Count];
  ETCH_UNROLL
  for (index_t tap = 0; tap < Count; ++tap) {
    runs[tap] = from + along.positions[output * Count + tap] * step;
    weights[tap] = along.weights[output * Count + tap];
  }
  along_row<Integers>(length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
    using W = decltype(lanes);
    W sum = W::high(read(W::load(runs[0] + at, count)), W::splat(weights[0]));
    ETCH_UNROLL
    for (index_t tap = 1; tap < Count; ++tap)
      sum = sum + W::high(read(W::load(runs[tap] + at, count)), W::splat(weights[tap]));
    finish(at, sum, count);
  });
}

// One row-major image of (rows, width, channels). `line` has room for one of its rows.
template <class Integers, class T, class Input, index_t RowTaps, index_t ColumnTaps, class Channels>
ETCH_NOINLINE void resize_image(T* to, const Input* image, index_t width, Channels channels,
                                const taps<RowTaps> down, const taps<ColumnTaps> across,
                                const quantised::resizing terms, std::int32_t* line) {
  for (index_t y = 0; y < down.outputs; ++y) {
    blend<Integers>(image, width * channels, down, y, width * channels, terms.input,
                    [&](index_t at, auto sum, auto count)
                        ETCH_LAMBDA { sum.store(line + at, count); });
    for (index_t x = 0; x < across.outputs; ++x, to += channels) {
      blend<Integers>(
          line, channels, across, x, channels, [](auto blended) ETCH_LAMBDA { return blended; },
          [&](index_t at, auto sum, auto count)
              ETCH_LAMBDA { terms.result.store(to + at, sum, count); });
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels::fixed
