// A sliding window's sizes and strides as plain numbers, always over three spatial axes, so that
// one kernel serves every rank, layout and bounded extent.
#pragma once

#include "etch/core/window_rules.hpp"

namespace etch::ETCH_BUILD::kernels {

struct window_geometry {
  index_t batch = 1;
  index_t channels = 1;
  index_t batch_stride = 0;
  index_t channel_stride = 1;
  // Depth, height and width.
  index_t input[3] = {1, 1, 1};
  index_t output[3] = {1, 1, 1};
  index_t stride[3] = {0, 0, 0};
  rules::window_axis axis[3] = {};
  // Unless it is 0, only this many rows of the input are in memory, as a ring that has row 0 at
  // `ring_origin`.
  index_t ring_rows = 0;
  index_t ring_origin = 0;
  bool padded = false;
  bool stood_on_end = false;  // the height is really the width

  [[nodiscard]] constexpr index_t lines() const { return batch * output[0] * output[1]; }
  [[nodiscard]] constexpr index_t taps() const {
    return axis[0].size * axis[1].size * axis[2].size;
  }
  [[nodiscard]] ETCH_INLINE constexpr index_t row_offset(index_t row) const {
    if (ring_rows == 0) return row * stride[1];
    const auto slot =
        static_cast<std::size_t>(row + ring_origin) % static_cast<std::size_t>(ring_rows);
    return static_cast<index_t>(slot) * stride[1];
  }
  // The distance from the input's first element to the end of its last.
  [[nodiscard]] constexpr index_t reach() const {
    return max_of(batch_stride, 0) * (batch - 1) + max_of(channel_stride, 0) * (channels - 1) +
           max_of(stride[0], 0) * (input[0] - 1) +
           max_of(stride[1], 0) * ((ring_rows > 0 ? ring_rows : input[1]) - 1) +
           max_of(stride[2], 0) * (input[2] - 1) + 1;
  }
  // The input positions, padding included, that `count` outputs along one axis cover.
  [[nodiscard]] ETCH_INLINE constexpr index_t covered(int along, index_t count) const {
    return count <= 0 ? 0 : (count - 1) * axis[along].stride + axis[along].span();
  }
};

// Whether the input is a single row of pixels. Kernels cut their work between rows, so such an
// input is treated as a column instead, one pixel wide: it is "stood on end".
constexpr bool is_single_line(const dims& extents, const rules::window& window) {
  const rules::window_axis& first = window.axis[0];
  return window.rank == 1 || (window.rank == 2 && extents[2] == 1 && first.size == 1 &&
                              first.before + first.after == 0);
}

// A tensor's strides, by the axes of a geometry. With no spatial axis, the batch makes the rows.
struct image_strides {
  index_t batch = 0;
  index_t channel = 1;
  index_t spatial[3] = {0, 0, 0};

  constexpr image_strides() = default;
  constexpr image_strides(const dims& strides, bool on_end)
      : batch(strides[0]), channel(strides[1]) {
    if (strides.rank == 2) spatial[1] = batch;
    for (int axis = 2; axis < strides.rank; ++axis)
      spatial[axis + 3 - strides.rank - (on_end ? 1 : 0)] = strides[axis];
  }
};

constexpr window_geometry geometry_of(const dims& extents, const dims& strides,
                                      const rules::window& window, bool on_end) {
  window_geometry result;
  const image_strides steps(strides, on_end);
  result.batch = window.rank == 0 ? 1 : extents[0];
  result.channels = extents[1];
  result.batch_stride = steps.batch;
  result.channel_stride = extents[1] == 1 ? 1 : steps.channel;
  if (window.rank == 0) result.input[1] = result.output[1] = extents[0];
  for (int axis = 0; axis < 3; ++axis) result.stride[axis] = steps.spatial[axis];
  for (int axis = 0; axis < window.rank; ++axis) {
    const int at = axis + 3 - window.rank - (on_end ? 1 : 0);
    result.input[at] = extents[axis + 2];
    result.output[at] = rules::window_count(extents[axis + 2], window, axis);
    result.axis[at] = rules::resolve_padding(extents[axis + 2], window, axis);
    result.padded = result.padded || result.axis[at].before + result.axis[at].after > 0;
  }
  result.stood_on_end = on_end;
  result.padded = result.padded || window.padding != rules::auto_pad::none;
  return result;
}

// With a `row_count`, the layer makes that many rows of output from an input that is a ring.
constexpr window_geometry geometry_of(dims extents, const dims& strides,
                                      const rules::window& window, index_t row_count = 0) {
  if (row_count == 0) return geometry_of(extents, strides, window, is_single_line(extents, window));
  window_geometry result = geometry_of(extents, strides, window, window.rank == 1);
  result.ring_rows = extents[2];
  result.output[1] = row_count;
  result.padded = true;
  return result;
}

// Undoes `stood_on_end`, for the kernels that vectorise along the width and need no line buffer.
// The result is called a *flat* geometry.
constexpr window_geometry laid_flat(const window_geometry& geometry) {
  if (geometry.ring_rows > 0) return geometry;
  window_geometry flat = geometry;
  for (int axis = 0; geometry.stood_on_end && axis < 3; ++axis) {
    const int from = (axis + 2) % 3;
    flat.input[axis] = geometry.input[from];
    flat.output[axis] = geometry.output[from];
    flat.stride[axis] = geometry.stride[from];
    flat.axis[axis] = geometry.axis[from];
  }
  flat.stood_on_end = false;
  return flat;
}

// The taps of one window that fall on the input, along one axis.
struct clipped_taps {
  index_t first;
  index_t position;  // of the first in the input
  index_t count;
  index_t count_with_padding;
};

ETCH_INLINE clipped_taps clip_taps(const window_geometry& geometry, int along, index_t position) {
  const rules::window_axis& axis = geometry.axis[along];
  const index_t start = position * axis.stride - axis.before;
  const auto taps_before = [&](index_t limit) {
    const index_t reach = limit - start;
    return min_of(max_of(axis.dilation == 1 ? reach : ceil_div(reach, axis.dilation), 0),
                  axis.size);
  };
  const index_t first = taps_before(0);
  return {first, start + first * axis.dilation, taps_before(geometry.input[along]) - first,
          taps_before(geometry.input[along] + axis.after)};
}

}  // namespace etch::ETCH_BUILD::kernels
