// The im2col driver of int8, int16, weight-only and sparse layers. It turns a convolution into
// small matrix products, in two steps:
//   1. Input rows are copied into a line buffer, padded and with their channels innermost.
//   2. For a block of output pixels, the values under each one's window are copied into a row of
//      their own, a patch. A microkernel multiplies those rows by the filters.
// So microkernels know nothing of padding, layouts or the ends of buffers, and the output may
// overwrite the input. A pointwise layer skips the first step, and a depthwise one the second.
#pragma once

#include "etch/kernels/im2col/block.hpp"
#include "etch/kernels/im2col/patches.hpp"

namespace etch::ETCH_BUILD::kernels {

// `Integers` are a back end's, and supply the copies. Form is a `layer_form`. With Prepares,
// what enters the line buffer goes through their `prepare_row`, as the padding already has.
template <class Integers, class T, const auto& Form, bool Prepares = false>
class im2col {
  static constexpr rules::window_axis deep = Form.geometry.axis[0];
  static constexpr rules::window_axis down = Form.geometry.axis[1];
  static constexpr rules::window_axis across = Form.across();
  static constexpr index_t channels = Form.geometry.channels;
  static constexpr index_t row_taps = Form.row_taps();
  static constexpr index_t buffered_rows = Form.buffered_rows();
  static constexpr index_t block = Form.block_rows();
  static constexpr index_t segment = Form.segment();
  static constexpr int along = Form.is_column() ? 1 : 2;  // the axis that a pointwise run follows
  static constexpr bool joins_lines = Form.joins_lines();
  static constexpr bool has_short_blocks = Form.has_short_blocks();

 public:
  // The line buffer is the start of `scratch`.
  ETCH_INLINE im2col(const layer_part<Form>& part, const T* image, unsigned char* scratch,
                     const std::int32_t* padding)
      : part_(part), image_(image), buffer_(scratch_piece<T, 0>(scratch)), padding_(padding) {}

  // Calls `body(line, rows, width)` for each line of output, or each pair or segment of them, with
  // the rows of the line buffer that its windows cover.
  template <class Body>
  ETCH_INLINE void for_each_line(Body body) const {
    if constexpr (segment > 0) {
      each_segment(body);
    } else {
      each_whole_line(body);
    }
  }

  // Fills `patches` for each block of pixels, and then calls `multiply(place, count)`. See
  // `copied_patches` for what they have to supply.
  template <class Patches, class Multiply>
  ETCH_INLINE void for_each_block(const Patches& patches, Multiply multiply) const {
    if constexpr (Form.is_pointwise()) {
      each_block_of_pixels(patches, multiply);
    } else {
      each_block_of_windows(patches, multiply);
    }
  }

  // In the input of a pointwise layer.
  [[nodiscard]] ETCH_INLINE const T* first_pixel() const {
    const line_block lines = part_.lines();
    return image_ + lines.plane * part_.geometry().stride[0] +
           lines.first * part_.geometry().stride[1];
  }

 private:
  template <class Body>
  ETCH_INLINE void each_whole_line(Body body) const {
    const line_block lines = part_.lines();
    const index_t front = lines.plane * deep.stride - part_.geometry().axis[0].before;
    const index_t first_row = lines.first * down.stride - part_.rows_before();
    const auto take = [&](index_t slot, index_t plane, index_t row) ETCH_LAMBDA {
      load_row(buffer_row(slot), part_.row_of(image_, front + plane, first_row + row),
               part_.geometry(), *padding_, [&](T* to, const T* from, index_t count) ETCH_LAMBDA {
                 const bool is_single = Form.geometry.input[2] == 1 && Form.is_bounded && count > 0;
                 copy_pixels(to, from, is_single ? 1 : count, part_.geometry().stride[2]);
               });
    };
    pad_row_ends(buffer_, part_.geometry(), buffered_rows, *padding_);
    [[maybe_unused]] index_t taken = 0;
    for (index_t y = 0; y < lines.count; y += Form.lines_at_once) {
      const index_t top = y * down.stride;
      const T* rows[row_taps];
      if constexpr (Form.reuses_rows()) {
        for (taken = max_of(taken, top); taken < top + buffered_rows; ++taken)
          take(taken, 0, taken);
        for (index_t tap = 0; tap < row_taps; ++tap)
          rows[tap] = buffer_row(top + tap * down.dilation);
      } else {
        constexpr index_t plane_taps = row_taps / deep.size;
        for (index_t tap = 0; tap < row_taps; ++tap) {
          take(tap, tap / plane_taps * deep.dilation, top + tap % plane_taps * down.dilation);
          rows[tap] = buffer_row(tap);
        }
      }
      body(y, rows, part_.width());
    }
  }

  // The pixels that two segments share move to the front, so the input is read only once.
  template <class Body>
  ETCH_INLINE void each_segment(Body body) const {
    constexpr index_t shared = max_of(down.span() - down.stride, 0);
    const line_block lines = part_.lines();
    const T* const rows[] = {buffer_};
    for (index_t y = 0; y < lines.count; y += segment) {
      const index_t width = min_of(segment, lines.count - y);
      const index_t first = (lines.first + y) * down.stride - part_.rows_before();
      if (y > 0)
        copy_elements<Integers>(buffer_, buffer_ + segment * down.stride * channels,
                                shared * channels);
      for (index_t at = y > 0 ? shared : 0, end = Form.geometry.covered(1, width); at < end;) {
        const index_t row = first + at;
        index_t count = row < 0 ? min_of(end - at, -row) : end - at;
        if (const T* const from = part_.row_of(image_, 0, row)) {
          count = min_of(count, part_.rows_together(row));
          copy_pixels(buffer_ + at * channels, from, count, part_.geometry().stride[1]);
        } else {
          fill_padding(buffer_ + at * channels, *padding_, count * channels);
        }
        at += count;
      }
      body(y, rows, width);
    }
  }

  template <class Patches, class Multiply>
  ETCH_INLINE void each_block_of_pixels(const Patches& patches, Multiply multiply) const {
    const window_geometry& g = part_.geometry();
    const line_block lines = part_.lines();
    const T* const start = first_pixel();
    const T* const end = start + max_of(g.stride[1], 0) * (lines.count - 1) +
                         max_of(g.stride[2], 0) * (part_.width() - 1) + channels;
    const index_t step = g.stride[along];
    const index_t pixels = part_.width() * (joins_lines ? lines.count : 1);
    const index_t blocks = ceil_div(pixels, block);
    for (index_t line = 0; line < (joins_lines ? 1 : lines.count); ++line) {
      for (index_t each = 0; each < blocks; ++each) {
        // A layer that grows runs backward, so that in place it overwrites only what it has read.
        const index_t first = (Form.filters > channels ? blocks - 1 - each : each) * block;
        const index_t count = has_short_blocks ? min_of(block, pixels - first) : block;
        patches.take_pixels(
            pixel_run<T>{start + line * g.stride[1] + first * step, step, g.channel_stride, end},
            count, pixels % block);
        multiply(part_.place_of(line, first), count);
      }
    }
  }

  template <class Patches, class Multiply>
  ETCH_INLINE void each_block_of_windows(const Patches& patches, Multiply multiply) const {
    // Where lines are whole blocks of short patches, each row's place is a constant.
    constexpr bool is_regular = !Form.is_bounded && Form.line_width() % block == 0 &&
                                (segment == 0 || !has_short_blocks) && Form.patch_stride() <= 32;
    [[maybe_unused]] index_t gathered = 0;
    [[maybe_unused]] index_t place = 0;
    for_each_line([&](index_t y, const T* const* rows, auto width) ETCH_LAMBDA {
      if constexpr (is_regular) {
        for (index_t x = 0; x < width; x += block) {
          _Pragma("GCC unroll 8") for (index_t row = 0; row < block; ++row)
              gather_window(patches, row, rows, (x + row) * across.stride * channels);
          multiply(part_.place_of(y, x), block);
        }
      } else {
        const bool is_last = y + (segment > 0 ? width : 1) == part_.lines().count;
        for (index_t x = 0; x < width; ++x) {
          if (gathered == 0) place = part_.place_of(y, x);
          gather_window(patches, gathered, rows, x * across.stride * channels);
          const bool ends_run = x + 1 == width && (!joins_lines || is_last);
          if (++gathered < block && (!has_short_blocks || !ends_run)) continue;
          multiply(place, gathered);
          gathered = 0;
        }
      }
    });
  }

  // A window is copied in pieces that are contiguous in the line buffer, in rising order.
  template <class Patches>
  ETCH_INLINE static void gather_window(const Patches& patches, index_t row, const T* const* rows,
                                        index_t offset) {
    constexpr index_t group_channels = Form.group_channels();
    constexpr index_t pieces = Form.groups == 1 && across.dilation == 1 ? 1 : across.size;
    constexpr index_t piece = group_channels * across.size / pieces;
    for (index_t group = 0; group < Form.groups; ++group) {
      const auto gather = [&](index_t tap) ETCH_LAMBDA {
        for (index_t at = 0; at < pieces; ++at) {
          patches.template take_piece<piece>(
              row, group, (tap * pieces + at) * piece,
              rows[tap] + offset + group * group_channels + at * across.dilation * channels);
        }
      };
      if constexpr (Patches::has_long_code) {
        for (index_t tap = 0; tap < row_taps; ++tap) gather(tap);
      } else {
        ETCH_UNROLL
        for (index_t tap = 0; tap < row_taps; ++tap) gather(tap);
      }
    }
  }

  ETCH_INLINE void copy_pixels(T* to, const T* from, index_t count, index_t pixel_stride) const {
    const pixel_run<T> run{from, pixel_stride, part_.geometry().channel_stride, nullptr};
    if constexpr (Form.is_bounded) {
      copy_any_pixels<Integers>(to, run, count, channels);
    } else {
      copy_pixels_densely<Integers>(to, run, count, channels);
    }
    if constexpr (Prepares) Integers::prepare_row(to, count * channels);
  }

  [[nodiscard]] ETCH_INLINE T* buffer_row(index_t index) const {
    return buffer_ + static_cast<index_t>(static_cast<std::size_t>(index) % buffered_rows) *
                         buffer_row_size(part_.geometry());
  }

  const layer_part<Form>& part_;
  const T* image_;
  T* buffer_;
  const std::int32_t* padding_;
};

}  // namespace etch::ETCH_BUILD::kernels
