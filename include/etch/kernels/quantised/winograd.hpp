// Winograd's F(2x2, 3x3) in integers, which is exact: a square of 2 by 2 results takes 16
// multiplications for each channel, where the direct way takes 36.
//
// The 4 by 4 inputs under a square become 16 sums and differences, and so do a filter's weights, at
// import. Their products are summed over the channels, and sums and differences of those 16 give
// the results. The weights' transform has halves in it, so it is stored doubled along each axis,
// and the results come out four times too large. Both transforms fit in 16 bits.
#pragma once

#include "etch/kernels/quantised/convolution.hpp"
#include "etch/simd/winograd_steps.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

template <class Integers, const auto& Form>
struct winograd_lines {
  // Makes `lines` lines, one or two, from four rows of the line buffer. `transformed` has room for
  // the inputs of two squares.
  template <class Stage>
  ETCH_INLINE static void make(const Stage& to, const std::int8_t* const* rows,
                               const std::int8_t* weights, std::int16_t* transformed,
                               const layer_part<Form>& part, index_t lines) {
    const index_t line_step = part.place_of(1, 0) * (Form.has_epilogue ? Form.filters : 1);
    for (index_t x = 0; x < part.width(); x += 4) {
      const index_t columns = min_of(4, part.width() - x);
      transform_inputs(transformed, rows, x * channels);
      if (columns > 2) transform_inputs(transformed + 2, rows, (x + 2) * channels);
      for (index_t first = 0; first < Form.filters; first += 4) {
        std::int32_t sums[16][2][4];
        steps::template multiply<depth>(sums[0][0], transformed, weights + first * 32 * depth);
        const Stage own{to.output + x * Stage::row_stride + first * Stage::column_stride, to.header,
                        to.parameters + first};
        finish(own, sums[0][0], min_of(4, Form.filters - first), {columns, lines, line_step});
      }
    }
  }

 private:
  static_assert(suits_winograd(Form.geometry) && Form.bank.groups == 1 &&
                    Form.bank.kind <= form::limited,
                "etch: these filters are for a 3 by 3 window with no stride, dilation or groups");

  using steps = simd::winograd_steps<Integers>;
  using pair = typename steps::pair;
  static constexpr index_t channels = Form.geometry.channels;
  static constexpr index_t depth = Form.padded_depth;

  // For each of the 16 positions and each two channels, `to` has a pair from either square.
  ETCH_NOINLINE static void transform_inputs(std::int16_t* to, const std::int8_t* const* rows,
                                             index_t offset) {
    for (index_t first = 0; first < depth; first += 4, to += 8) {
      transform_pair<0>(to, rows, offset + first);
      transform_pair<1>(to + 4, rows, offset + first);
    }
  }

  // For the even or the odd two of four channels.
  template <int Odd>
  ETCH_INLINE static void transform_pair(std::int16_t* to, const std::int8_t* const* rows,
                                         index_t offset) {
    using line = std::array<pair, 4>;
    const auto along = [&](int row) ETCH_LAMBDA {
      const line d = steps::template load_four<Odd, channels>(rows[row] + offset);
      return line{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
    };
    const auto put = [&](index_t row, index_t column, pair value)
                         ETCH_LAMBDA { value.store(to + (4 * row + column) * 2 * depth); };
    line second = along(1);
    line third = along(2);
    ETCH_UNROLL
    for (std::size_t at = 0; at < 4; ++at) {
      put(1, static_cast<index_t>(at), second[at] + third[at]);
      put(2, static_cast<index_t>(at), third[at] - second[at]);
    }
    line outer = along(0);
    ETCH_UNROLL
    for (std::size_t at = 0; at < 4; ++at) put(0, static_cast<index_t>(at), outer[at] - third[at]);
    outer = along(3);
    ETCH_UNROLL
    for (std::size_t at = 0; at < 4; ++at) put(3, static_cast<index_t>(at), second[at] - outer[at]);
  }

  // Which of the two squares' results exist.
  struct extent {
    index_t columns;
    index_t lines;
    index_t line_step;
  };

  template <class Stage>
  ETCH_NOINLINE static void finish(const Stage to, const std::int32_t* sums, index_t filters,
                                   const extent used) {
    using W = typename Integers::scalar;
    constexpr bool is_whole =
        Form.takes_planes() && Form.geometry.output[1] % 2 == 0 && Form.geometry.output[2] % 4 == 0;
    for (index_t filter = 0; filter < filters; ++filter) {
      const W bias = to.template bias<W>(filter);
      auto upper = to.template at<W>(filter, 4);
      auto lower = upper;
      lower.output += used.line_step;
      ETCH_UNROLL
      for (index_t x = 0; x < 4; x += 2) {
        if (!is_whole && x >= used.columns) break;
        const std::int32_t* const own = sums + 2 * x + filter;
        const auto across = [&](index_t row) ETCH_LAMBDA {
          const auto m = [&](index_t at) ETCH_LAMBDA { return W::load(own + 8 * (4 * row + at)); };
          return std::array<W, 2>{m(0) + m(1) + m(2), m(1) - m(2) - m(3)};
        };
        const auto put = [&](const auto& line, W left, W right) ETCH_LAMBDA {
          line.write(x, (left >> 2) + bias);
          if (is_whole || x + 1 < used.columns) line.write(x + 1, (right >> 2) + bias);
        };
        const auto [b0, b1] = across(1);
        const auto [c0, c1] = across(2);
        const auto [a0, a1] = across(0);
        put(upper, a0 + b0 + c0, a1 + b1 + c1);
        if (!is_whole && used.lines < 2) continue;
        const auto [d0, d1] = across(3);
        put(lower, b0 - c0 - d0, b1 - c1 - d1);
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
