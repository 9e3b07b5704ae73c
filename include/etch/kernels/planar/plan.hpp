// The sizes of a planar convolution, which the templates and the importer both read.
//
// With few filters in a group, vectors along the filters are mostly empty. So a block of the input
// is copied into padded planes, and vectors lie along the pixels. Each channel has one plane for
// each tap in depth and each phase of the strides, so that every tap reads a contiguous run. A run
// goes on from line to line, and what it yields between the lines is dropped.
#pragma once

#include "etch/expr/context.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/kernels/window_geometry.hpp"

namespace etch::ETCH_BUILD {

// Weights that are packed in panels of this width, and so filter by filter, get that convolution.
inline constexpr int planar_panel = 1;

namespace kernels {

// How far the widest tile may reach past a run, in floats.
inline constexpr index_t planar_overhang = 144;

// The planes of a block of output, on a flat geometry.
struct planar_block {
  index_t lines;
  index_t width;
  index_t phases[2] = {};  // down and across
  index_t rows = 0;        // of a plane
  index_t pitch = 0;       // from one of its rows to the next
  index_t plane_size = 0;
  index_t channel_size = 0;

  constexpr planar_block(const window_geometry& geometry, index_t height, index_t length)
      : lines(height), width(length) {
    const rules::window_axis& down = geometry.axis[1];
    const rules::window_axis& across = geometry.axis[2];
    phases[0] = min_of(down.stride, down.span());
    phases[1] = min_of(across.stride, across.span());
    rows = lines + (down.span() - 1) / down.stride;
    pitch = width + (across.span() - 1) / across.stride;
    plane_size = rows * pitch;
    channel_size = spaced(geometry.axis[0].size * phases[0] * phases[1] * plane_size);
  }

  [[nodiscard]] constexpr index_t run() const { return (lines - 1) * pitch + width; }
  [[nodiscard]] constexpr index_t result_size() const { return spaced(run() + planar_overhang); }
  [[nodiscard]] constexpr index_t input_size(index_t channels) const {
    return channels * channel_size + planar_overhang;
  }
  [[nodiscard]] constexpr index_t size(index_t channels, index_t filters) const {
    return input_size(channels) + filters * result_size();
  }

 private:
  // An odd number of cache lines, or a transposition would keep to a few of the cache's sets.
  static constexpr index_t spaced(index_t size) { return round_up(size, 16) | 16; }
};

// The largest block, which stays in the first-level cache if it can.
constexpr planar_block planar_block_for(const window_geometry& geometry, index_t filters) {
  constexpr index_t cached = 8 * 1024;
  constexpr index_t longest_run = 4096;
  const index_t height = max_of(geometry.output[1], 1);
  const index_t length = max_of(geometry.output[2], 1);
  const auto cut = [&](index_t down, index_t across) {
    return planar_block(geometry, ceil_div(height, down), ceil_div(length, across));
  };
  // Smaller blocks than these would copy more rows twice than once.
  const planar_block least(geometry, 1, 1);
  index_t down = 1;
  index_t across = 1;
  for (planar_block block = cut(1, 1);; block = cut(down, across)) {
    if (block.size(geometry.channels, filters) <= cached && block.run() <= longest_run)
      return block;
    if (block.lines > 4 * least.rows - 3 && block.run() > 256) {
      down += ceil_div(down, 4);
    } else if (block.width > max_of(4 * least.pitch, 256)) {
      across += ceil_div(across, 4);
    } else {
      return block;
    }
  }
}

// Each worker has the offset of every weight's input, a block's planes, and its sums.
constexpr index_t planar_scratch(const window_geometry& geometry, const filter_matrices& filters,
                                 int workers) {
  const index_t count = filters.count * filters.columns;
  const planar_block block = planar_block_for(laid_flat(geometry), count);
  return workers * (scratch_for<index_t>(filters.depth()) +
                    scratch_for<float>(block.size(geometry.channels, count)));
}

}  // namespace kernels
}  // namespace etch::ETCH_BUILD
