// A line buffer holds the input rows under a convolution's window, padded and with their channels
// innermost. The microkernels then need no code for edges or for other layouts.
#pragma once

#include "etch/core/barriers.hpp"
#include "etch/kernels/window_geometry.hpp"

namespace etch::ETCH_BUILD::kernels {

// The elements of one row.
ETCH_INLINE constexpr index_t buffer_row_size(const window_geometry& geometry) {
  return geometry.covered(2, geometry.output[2]) * geometry.channels;
}

// The rows that one tap passes over in `lines` lines of output.
constexpr index_t rows_per_tap(const window_geometry& geometry, index_t lines) {
  return (lines - 1) * geometry.axis[1].stride + 1;
}

// Where a dilated window leaves out more rows than it reads, each tap has rows of its own.
constexpr bool separates_taps(const window_geometry& geometry, index_t lines) {
  return rows_per_tap(geometry, lines) < geometry.axis[1].dilation;
}

// The rows of one plane that yield `lines` lines of output.
constexpr index_t buffer_rows(const window_geometry& geometry, index_t lines) {
  return separates_taps(geometry, lines) ? geometry.axis[1].size * rows_per_tap(geometry, lines)
                                         : geometry.covered(1, lines);
}

// Null for a row of padding.
template <class T>
ETCH_INLINE const T* input_row(const T* image, const window_geometry& geometry, index_t plane,
                               index_t row) {
  if (plane < 0 || plane >= geometry.input[0] || row < 0 || row >= geometry.input[1])
    return nullptr;
  return image + plane * geometry.stride[0] + geometry.row_offset(row);
}

// For floats, `padding` is 0.
template <class T>
ETCH_INLINE void fill_padding(T* to, std::int32_t padding, index_t count) {
  if constexpr (std::is_same_v<T, std::int16_t>) {
    for (index_t at = 0; at < count; ++at) to[at] = static_cast<T>(padding);
  } else if (sizeof(T) > 2 && count <= 32) {
    // So few are stored before a call of memset would have begun. It is hidden that they are zeros.
    const T zero = detail::opaque(T{});
    for (index_t at = 0; at < count; ++at) to[at] = zero;
  } else if (count > 0) {
    __builtin_memset(to, static_cast<int>(padding), static_cast<std::size_t>(count) * sizeof(T));
  }
}

// The pixels of a buffer's row that lie on the image.
struct buffer_columns {
  index_t before;
  index_t count;
  index_t after;

  ETCH_INLINE constexpr explicit buffer_columns(const window_geometry& geometry)
      : before(min_of(geometry.axis[2].before, geometry.covered(2, geometry.output[2]))),
        count(min_of(geometry.input[2], geometry.covered(2, geometry.output[2]) - before)),
        after(geometry.covered(2, geometry.output[2]) - before - count) {}
};

// Pads both ends of `rows` rows, which `load_row` then leaves alone.
template <class T>
ETCH_INLINE void pad_row_ends(T* buffer, const window_geometry& geometry, index_t rows,
                              std::int32_t padding) {
  const buffer_columns columns(geometry);
  for (index_t row = 0; columns.before + columns.after > 0 && row <= rows; ++row) {
    const index_t ending = row > 0 ? columns.after * geometry.channels : 0;
    fill_padding(buffer + row * buffer_row_size(geometry) - ending, padding,
                 ending + (row < rows ? columns.before * geometry.channels : 0));
  }
}

// `copy(to, from, pixels)` moves pixels from the input's layout to the buffer's.
template <class T, class Copy>
ETCH_INLINE void load_row(T* row, const T* from, const window_geometry& geometry,
                          std::int32_t padding, Copy copy) {
  const buffer_columns columns(geometry);
  T* const to = row + columns.before * geometry.channels;
  if (from == nullptr) return fill_padding(to, padding, columns.count * geometry.channels);
  copy(to, from, columns.count);
}

}  // namespace etch::ETCH_BUILD::kernels
