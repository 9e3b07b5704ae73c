// im2col for the layers that go pixel by pixel: int16, weight-only and fixed-point convolutions. A
// *patch* is the inputs under one window, copied together.
#pragma once

#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/walk.hpp"

namespace etch::ETCH_BUILD::kernels {

// An output pixel, within a block of lines.
struct pixel_place {
  index_t line = 0;
  index_t column = 0;

  ETCH_INLINE void advance(index_t width) {
    if (++column < width) return;
    column = 0;
    ++line;
  }
};

template <class T>
ETCH_INLINE void copy_run(T* to, const T* from, index_t stride, index_t count) {
  if (stride == 1 && (count >= 16 || __builtin_constant_p(count))) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count) * sizeof(T));
  } else {
    for (index_t at = 0; at < count; ++at) to[at] = from[at * stride];
  }
}

// The first `channels` of `image`, tap by tap.
template <class T>
ETCH_INLINE void gather_patch(T* to, const T* image, const window_geometry& g,
                              const line_block& lines, pixel_place pixel, index_t channels,
                              T padding) {
  const rules::window_axis across = g.axis[2];
  const index_t front = lines.plane * g.axis[0].stride - g.axis[0].before;
  const index_t top = (lines.first + pixel.line) * g.axis[1].stride - g.axis[1].before;
  const index_t left = pixel.column * across.stride - across.before;
  const bool is_one_run = left >= 0 && left + across.span() <= g.input[2] &&
                          across.dilation * g.stride[2] == channels * g.channel_stride;
  for (index_t z = 0; z < g.axis[0].size; ++z) {
    for (index_t y = 0; y < g.axis[1].size; ++y) {
      const T* const row =
          input_row(image, g, front + z * g.axis[0].dilation, top + y * g.axis[1].dilation);
      if (row != nullptr && is_one_run) {
        copy_run(to, row + left * g.stride[2], g.channel_stride, across.size * channels);
        to += across.size * channels;
        continue;
      }
      for (index_t x = 0; x < across.size; ++x, to += channels) {
        const index_t column = left + x * across.dilation;
        if (row != nullptr && column >= 0 && column < g.input[2]) {
          copy_run(to, row + column * g.stride[2], g.channel_stride, channels);
        } else {
          for (index_t at = 0; at < channels; ++at) to[at] = padding;
        }
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
