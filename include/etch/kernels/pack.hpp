// Weight packing for the float GEMM. The matrix is cut into *panels* of `Panel` columns, and each
// is stored row by row, so that the microkernel reads straight through memory. The last panel is
// padded with zeros. *Depth* is the axis that a dot product sums over, often called K.
#pragma once

#include "etch/core/tensor.hpp"

namespace etch::ETCH_BUILD {

// A panel of 16 floats is a whole number of vectors for SSE, AVX, AVX-512 and NEON alike.
inline constexpr int wide_panel = 16;

// Weights of the given logical shape that have been packed beforehand, by `kernels::pack`.
template <class T, int Panel, index_t... Extents>
struct packed {
  using value_type = T;
  using shape_type = shape<Extents...>;
  static constexpr int panel = Panel;

  const T* data;
};

template <class T, int Panel, index_t... Extents>
inline constexpr bool is_packed<packed<T, Panel, Extents...>> = true;

namespace kernels {

constexpr index_t packed_count(index_t depth, index_t columns, index_t panel) {
  return depth * round_up(columns, panel);
}

// Packs the matrix whose entries are `entry(k, column)`, and returns the end of what it wrote.
template <class T, class Entry>
ETCH_INLINE T* pack(T* to, index_t depth, index_t columns, index_t panel, Entry entry) {
  for (index_t first = 0; first < columns; first += panel) {
    const index_t width = min_of(panel, columns - first);
    for (index_t k = 0; k < depth; ++k, to += panel) {
      for (index_t column = 0; column < width; ++column) to[column] = entry(k, first + column);
      for (index_t column = width; column < panel; ++column) to[column] = T{};
    }
  }
  return to;
}

// A convolution's weights as matrices, one per group, whose depth runs over taps and then channels.
// A depthwise convolution has a single matrix, of taps by channels.
struct filter_matrices {
  index_t count;
  index_t taps;
  index_t channels;
  index_t columns;
  bool depthwise;

  [[nodiscard]] constexpr index_t depth() const { return taps * channels; }
  [[nodiscard]] constexpr index_t packed_size(index_t panel) const {
    return count * packed_count(depth(), columns, panel);
  }
};

constexpr filter_matrices matrices_of(const dims& filters, index_t groups) {
  index_t taps = 1;
  for (int axis = 2; axis < filters.rank; ++axis) taps *= filters[axis];
  if (groups > 1 && filters[0] == groups && filters[1] == 1) return {1, taps, 1, groups, true};
  return {groups, taps, filters[1], filters[0] / groups, false};
}

// Packs filters of (count, channels / groups, window...) that lie in memory with `strides`.
template <class T>
void pack_filters(T* to, const T* from, const dims& filters, const dims& strides, index_t groups,
                  index_t panel) {
  const filter_matrices matrices = matrices_of(filters, groups);
  for (index_t group = 0; group < matrices.count; ++group) {
    index_t cached_k = -1;
    index_t offset = 0;
    to = pack(to, matrices.depth(), matrices.columns, panel, [&](index_t k, index_t column) {
      if (k != cached_k) {
        cached_k = k;
        offset = k % matrices.channels * strides[1];
        index_t tap = k / matrices.channels;
        for (int axis = filters.rank - 1; axis >= 2; tap /= filters[axis--]) {
          offset += tap % filters[axis] * strides[axis];
        }
      }
      return from[offset + (group * matrices.columns + column) * strides[0]];
    });
  }
}

}  // namespace kernels
}  // namespace etch::ETCH_BUILD
