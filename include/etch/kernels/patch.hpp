// im2col for one pixel of a fixed-point convolution, straight from the image. Its filters are not
// packed, so it cannot use the driver in im2col/, whose patches have their channels innermost.
#pragma once

#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/walk.hpp"

namespace etch::ETCH_BUILD::kernels {

// The values of one channel under the window of pixel `column` of `line`. Padding is 0.
template <class T>
ETCH_INLINE void gather_patch(T* to, const T* channel, const window_geometry& g,
                              const line_block& line, index_t column) {
  const rules::window_axis across = g.axis[2];
  const index_t front = line.plane * g.axis[0].stride - g.axis[0].before;
  const index_t top = line.first * g.axis[1].stride - g.axis[1].before;
  const index_t left = column * across.stride - across.before;
  const bool is_inside = left >= 0 && left + across.span() <= g.input[2];
  for (index_t z = 0; z < g.axis[0].size; ++z) {
    for (index_t y = 0; y < g.axis[1].size; ++y, to += across.size) {
      const T* const row =
          input_row(channel, g, front + z * g.axis[0].dilation, top + y * g.axis[1].dilation);
      if (row != nullptr && is_inside && across.dilation * g.stride[2] == 1 && across.size >= 16) {
        __builtin_memcpy(to, row + left * g.stride[2],
                         static_cast<std::size_t>(across.size) * sizeof(T));
        continue;
      }
      for (index_t x = 0, at = left; x < across.size; ++x, at += across.dilation)
        to[x] = row != nullptr && at >= 0 && at < g.input[2] ? row[at * g.stride[2]] : T{};
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
