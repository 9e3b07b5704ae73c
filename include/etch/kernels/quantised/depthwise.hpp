// One line of output of an int8 depthwise layer, from the rows of the line buffer.
#pragma once

#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/quantised/product.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// What a back end's own 3 by 3 kernel is compiled for, in bytes. Layers that agree share its code.
template <index_t Size, index_t Width, index_t Channels, index_t Stride, index_t PixelStep,
          index_t ChannelStep, index_t ParameterStride>
struct depthwise_sizes {
  static constexpr index_t size = Size;  // of a row of the line buffer
  static constexpr index_t width = Width;
  static constexpr index_t channels = Channels;
  static constexpr index_t stride = Stride;
  static constexpr index_t pixel_step = PixelStep;  // these two in the result
  static constexpr index_t channel_step = ChannelStep;
  static constexpr index_t parameter_stride = ParameterStride;
};

template <class Result, class... Arguments>
Result result_of(Result (*function)(Arguments...));

// Form is a `layer_form<convolution_plan>`, and Stage its `requantiser`.
template <class Integers, const auto& Form, class Stage>
class depthwise_line {
  static constexpr filter_bank bank = Form.bank;
  static constexpr rules::window_axis across = Form.across();
  static constexpr index_t row_taps = Form.row_taps();
  static constexpr index_t channels = Form.geometry.channels;
  static constexpr index_t panel = bank.tile.lanes;

  using W = decltype(result_of(Integers::multiply_add));
  using sizes = depthwise_sizes<buffer_row_size(Form.geometry), Form.geometry.output[2], channels,
                                across.stride, Stage::row_stride, Stage::column_stride,
                                bank.parameter_stride()>;
  static constexpr bool is_plain_3x3 = Stage::rounds_plainly && !Form.is_bounded && row_taps == 3 &&
                                       across.size == 3 && across.dilation == 1;
  // With few channels, one vector takes several pixels. The packing repeats the constants for that.
  // Unless their results are then in their order, they are picked out of a buffer.
  static constexpr bool is_dense =
      across.stride == 1 && Stage::row_stride == channels && Stage::column_stride == 1;
  static constexpr index_t pixels_in_vector =
      is_dense || W::lanes >= 16 ? (max_of(W::lanes / channels, 1) - 1) / across.stride + 1 : 1;

 public:
  template <class Width>
  ETCH_INLINE static void make(const Stage& to, const std::int8_t* const* rows,
                               [[maybe_unused]] const std::int8_t* line_buffer,
                               const std::int8_t* values, [[maybe_unused]] Width width) {
    if constexpr (is_plain_3x3 && Form.buffered_rows() == 3 && pixels_in_vector == 1 &&
                  Integers::template slides<sizes>) {
      Integers::template slide_3x3<sizes>(to, line_buffer, values,
                                          (rows[0] - line_buffer) / sizes::size);
    } else {
      by_vectors(to, rows, values, width);
    }
  }

 private:
  template <class Width>
  ETCH_NOINLINE static void by_vectors(const Stage to, const std::int8_t* const* buffered,
                                       const std::int8_t* values, const Width width) {
    const std::int8_t* rows[row_taps];
    for (index_t tap = 0; tap < row_taps; ++tap) rows[tap] = buffered[tap];
    // A small window's weights are widened once for the row; a large one's would fill the stack.
    constexpr bool holds_weights =
        bank.taps <= 25 && Form.line_width() > 1 && !std::is_pointer_v<typename Integers::factor>;
    for (index_t first = 0; first < channels; first += W::lanes) {
      const index_t lane = first % panel;
      const std::int8_t* const weights = values + (first - lane) * bank.taps + lane;
      typename Integers::factor held[holds_weights ? bank.taps : 1];
      if constexpr (holds_weights) {
        ETCH_UNROLL
        for (index_t tap = 0; tap < bank.taps; ++tap)
          held[tap] = Integers::factor_at(weights + tap * panel);
      }
      auto columns = to.template at<W>(first, channels);
      W bias = to.template bias<W>(first);
      for (index_t x = 0; x < width; x += pixels_in_vector) {
        W sums = bias;
        const index_t offset = x * across.stride * channels + first;
        for_each_tap(rows, offset, [&](index_t tap, const std::int8_t* inputs) ETCH_LAMBDA {
          if constexpr (holds_weights) {
            sums = Integers::multiply_add(sums, inputs, held[tap]);
          } else {
            sums = Integers::multiply_add(sums, inputs, Integers::factor_at(weights + tap * panel));
          }
        });
        if (to.asymmetric()) {
          W total = W::splat(0);
          for_each_tap(rows, offset, [&](index_t /*tap*/, const std::int8_t* inputs) ETCH_LAMBDA {
            total = total + W::widen(inputs);
          });
          sums = sums + columns.correction(total);
        }
        if constexpr (pixels_in_vector == 1) {
          columns.write(x, sums);
        } else {
          write_pixels(to, columns, x, width, sums);
        }
      }
    }
  }

  template <class Columns, class Width>
  ETCH_INLINE static void write_pixels(const Stage& to, Columns columns, index_t x, Width width,
                                       W sums) {
    constexpr bool is_whole =
        !std::is_same_v<Width, index_t> && sizes::width % pixels_in_vector == 0;
    const index_t pixels = is_whole ? pixels_in_vector : min_of(pixels_in_vector, width - x);
    if constexpr (is_dense) {
      columns.count = static_cast<int>(pixels * channels);
      columns.write(x, sums);
    } else {
      output_of<bank.kind> all[W::lanes];
      put(all, 1, columns.finished(sums), W::lanes);
      ETCH_UNROLL_BY_FOUR
      for (index_t pixel = 0; pixel < pixels; ++pixel) {
        auto* const own = to.output + (x + pixel) * Stage::row_stride;
        const auto* const from = all + pixel * across.stride * channels;
        if constexpr (Stage::column_stride == 1 && sizeof *own == 1) {
          copy<Integers>(own, from, channels);
        } else {
          for (index_t channel = 0; channel < channels; ++channel)
            own[channel * Stage::column_stride] = from[channel];
        }
      }
    }
  }

  template <class Body>
  ETCH_INLINE static void for_each_tap(const std::int8_t* const* rows, index_t offset, Body body) {
    const auto along = [&](index_t y) ETCH_LAMBDA {
      const std::int8_t* const first = detail::opaque(rows[y] + offset);
      ETCH_UNROLL
      for (index_t x = 0; x < across.size; ++x)
        body(y * across.size + x, first + x * across.dilation * channels);
    };
    if constexpr (bank.taps <= 25) {
      ETCH_UNROLL
      for (index_t y = 0; y < row_taps; ++y) along(y);
    } else {
      for (index_t y = 0; y < row_taps; ++y) along(y);
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
