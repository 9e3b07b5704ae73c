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

// The sum of high(value(tap), weight(tap)) over Count taps.
template <index_t Count, class Value, class Weight>
ETCH_INLINE auto weighted_sum(Value value, Weight weight) {
  using W = decltype(value(0));
  W sum = W::high(value(0), weight(0));
  ETCH_UNROLL
  for (index_t tap = 1; tap < Count; ++tap) sum = W::add_high(sum, value(tap), weight(tap));
  return sum;
}

// The taps of one output, as pointers into elements that lie `step` apart for each position.
template <index_t Count, class T>
struct output_taps {
  const T* runs[Count];
  std::int32_t weights[Count];

  ETCH_INLINE output_taps(const taps<Count>& along, index_t output, const T* first, index_t step) {
    ETCH_UNROLL
    for (index_t tap = 0; tap < Count; ++tap) {
      runs[tap] = first + along.positions[output * Count + tap] * step;
      weights[tap] = along.weights[output * Count + tap];
    }
  }
  // The weighted sum of what `read` gives for each pointer.
  template <class Read>
  [[nodiscard]] ETCH_INLINE auto blend(Read read) const {
    using W = decltype(read(runs[0]));
    return weighted_sum<Count>([&](index_t tap) ETCH_LAMBDA { return read(runs[tap]); },
                               [&](index_t tap) ETCH_LAMBDA { return W::splat(weights[tap]); });
  }
};

// One vector of the line, from the input rows of one output row.
template <class W, index_t Count, class T, class Lanes>
ETCH_INLINE W blend_rows(const output_taps<Count, T>& rows, quantised::centring centred, index_t at,
                         Lanes count) {
  return rows.blend([&](const T* row) ETCH_LAMBDA { return centred(W::load(row + at, count)); });
}

template <class Integers, index_t Count, class T>
ETCH_INLINE void fill_line(std::int32_t* line, const output_taps<Count, T>& rows,
                           quantised::centring centred, index_t length) {
  along_row_in_groups<Integers, (Count > 2 ? 1 : 2)>(
      length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        blend_rows<decltype(lanes)>(rows, centred, at, count).store(line + at, count);
      });
}

// One output row, a pixel at a time, with vectors along its channels. `read(lanes, from, count)`
// gives the values of the line that `from` stands for.
template <class Integers, index_t Channels, int Scalars, class T, class From, index_t Count,
          class Read>
ETCH_INLINE void blend_pixels(T* to, const From* line, const taps<Count>& across,
                              quantised::rounding result, Read read) {
  for (index_t x = 0; x < across.outputs; ++x, to += Channels) {
    const output_taps columns(across, x, line, Channels);
    along_row_in_groups<Integers, Scalars>(
        Channels, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
          const auto sum = columns.blend(
              [&](const From* pixel) ETCH_LAMBDA { return read(lanes, pixel + at, count); });
          result.store(to + at, sum, count);
        });
  }
}

// It is a function of its own so that its loop has all the registers.
template <class Integers, index_t Channels, class T, index_t Count>
ETCH_NOINLINE void blend_line(T* to, const std::int32_t* line, const taps<Count>& across,
                              quantised::rounding result) {
  blend_pixels<Integers, Channels, (Channels <= 3 ? Channels : 2)>(
      to, line, taps<Count>(across), result,
      [](auto lanes, const std::int32_t* from, auto count)
          ETCH_LAMBDA { return decltype(lanes)::load(from, count); });
}

// Where a pixel would leave most of a vector empty, a vector holds several pixels. Each lane then
// has its own places in the line and its own weights. Those are the same in every row, so the image
// is taken in upright strips, and they are worked out once for each strip.
template <class Integers, index_t Width, index_t Channels, index_t Count>
struct strip {
  using place = std::conditional_t<Width * Channels <= 65536, std::uint16_t, std::int32_t>;
  static constexpr index_t lanes = Integers::vector::lanes;
  static constexpr index_t capacity = Integers::lanes::permutes ? lanes : Count > 2 ? 32 : 64;
  // A back end that permutes keeps a strip's part of the line in one vector, if a pixel's taps fit.
  static constexpr index_t widest = Integers::lanes::permutes ? lanes : INT32_MAX;

  index_t length = 0;             // of one row of results
  index_t start = 0;              // of the part of the line that it reads
  index_t reach = 0;              // the length of that part
  place places[Count][capacity];  // from `start`
  std::int32_t weights[Count][capacity];

  // It takes as many pixels as fit, from `first` on.
  ETCH_INLINE strip(const taps<Count>& across, index_t first) {
    index_t lowest = across.positions[first * Count];
    index_t highest = lowest;
    for (index_t x = first; x < across.outputs && length + Channels <= capacity; ++x) {
      ETCH_UNROLL
      for (index_t tap = 0; tap < Count; ++tap) {
        lowest = min_of(lowest, across.positions[x * Count + tap]);
        highest = max_of(highest, across.positions[x * Count + tap]);
      }
      if (x > first && (highest + 1 - lowest) * Channels > widest) break;
      start = lowest * Channels;
      reach = (highest + 1 - lowest) * Channels;
      length += Channels;
    }
    // Whole vectors of the line are quicker, where the image has them.
    reach = min_of(round_up(reach, lanes), Width * Channels - start);
    // The lanes past the end repeat the last pixel's taps, so that they too read within the line.
    for (index_t at = 0; at < round_up(length, lanes); ++at) {
      const index_t x = first + min_of(at, length - 1) / Channels;
      ETCH_UNROLL
      for (index_t tap = 0; tap < Count; ++tap) {
        places[tap][at] = static_cast<place>(across.positions[x * Count + tap] * Channels +
                                             at % Channels - start);
        weights[tap][at] = across.weights[x * Count + tap];
      }
    }
  }
};

template <class Integers, index_t Width, index_t Channels, class T, class Input, index_t RowTaps,
          index_t ColumnTaps>
ETCH_INLINE void resize_by_strips(T* result, const Input* image, const taps<RowTaps> down,
                                  const taps<ColumnTaps> across, const quantised::resizing terms,
                                  std::int32_t* line) {
  using W = typename Integers::vector;
  const index_t pitch = across.outputs * Channels;
  for (index_t done = 0; done < pitch;) {
    const strip<Integers, Width, Channels, ColumnTaps> own(across, done / Channels);
    const index_t length = own.length;
    const index_t reach = own.reach;
    const Input* const corner = image + own.start;
    T* to = result + done;
    done += length;
    if constexpr (Integers::lanes::permutes) {
      if (reach <= W::lanes) {
        W places[ColumnTaps];
        W weights[ColumnTaps];
        ETCH_UNROLL
        for (index_t tap = 0; tap < ColumnTaps; ++tap) {
          places[tap] = W::load(own.places[tap]);
          weights[tap] = W::load(own.weights[tap]);
        }
        for (index_t y = 0; y < down.outputs; ++y, to += pitch) {
          const W part = blend_rows<W>(output_taps(down, y, corner, Width * Channels), terms.input,
                                       0, static_cast<int>(reach));
          const W sum = weighted_sum<ColumnTaps>(
              [&](index_t tap)
                  ETCH_LAMBDA { return W(Integers::lanes::permute(part.raw, places[tap].raw)); },
              [&](index_t tap) ETCH_LAMBDA { return weights[tap]; });
          terms.result.store(to, sum, static_cast<int>(length));
        }
        continue;
      }
    }
    for (index_t y = 0; y < down.outputs; ++y, to += pitch) {
      fill_line<Integers>(line, output_taps(down, y, corner, Width * Channels), terms.input, reach);
      along_row_in_groups<Integers, 2>(length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        using V = decltype(lanes);
        const V sum = weighted_sum<ColumnTaps>(
            [&](index_t tap) ETCH_LAMBDA { return V::gather(line, V::load(own.places[tap] + at)); },
            [&](index_t tap) ETCH_LAMBDA { return V::load(own.weights[tap] + at); });
        terms.result.store(to + at, sum, count);
      });
    }
  }
}

// One row-major image of (rows, Width, Channels). `line` has room for one of its rows. Shrinks says
// that a row of outputs has no more taps than the image has columns.
template <class Integers, index_t Width, index_t Channels, bool Shrinks, class T, class Input,
          index_t RowTaps, index_t ColumnTaps>
ETCH_NOINLINE void resize_image(T* to, const Input* image, const taps<RowTaps> down,
                                const taps<ColumnTaps> across, const quantised::resizing terms,
                                std::int32_t* line) {
  if constexpr (Channels > 0 && 2 * Channels <= Integers::vector::lanes && ColumnTaps <= 4) {
    resize_by_strips<Integers, Width, Channels>(to, image, down, across, terms, line);
  } else {
    for (index_t y = 0; y < down.outputs; ++y, to += across.outputs * Channels) {
      const output_taps rows(down, y, image, Width * Channels);
      if constexpr (Shrinks && RowTaps * ColumnTaps <= 4) {
        // Few columns are needed, and few twice, so each is blended when it is needed.
        blend_pixels<Integers, Channels, 1>(
            to, image, across, terms.result,
            [&](auto lanes, const Input* from, auto count) ETCH_LAMBDA {
              return blend_rows<decltype(lanes)>(rows, terms.input, from - image, count);
            });
      } else {
        fill_line<Integers>(line, rows, terms.input, Width * Channels);
        blend_line<Integers, Channels>(to, line, across, terms.result);
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels::fixed
