// Convolution as a matrix product whose left rows are the windows, read where they lie.
#pragma once

#include "etch/kernels/band.hpp"

namespace etch::kernels {

// Taps that lie end to end in memory become one run, which matters most with few channels.
template <class T>
constexpr depth_runs runs_of(const window_block<T>& block, const window_geometry& geometry,
                             index_t group_channels) {
  depth_runs runs;
  runs.length = group_channels;
  bool joining = true;
  for (int axis = 2; axis >= 0; --axis) {
    const index_t taps = geometry.axis[axis].size;
    joining = joining && (taps == 1 || block.tap_stride[axis] == runs.length);
    if (joining) {
      runs.length *= taps;
    } else {
      runs.count[axis] = taps;
      runs.stride[axis] = block.tap_stride[axis];
    }
  }
  return runs;
}

template <int Panel, class Context, class T, class Sink>
ETCH_NOINLINE void convolve(const Context& context, const T* input, const window_geometry& geometry,
                            const T* weights, const filter_matrices& filters, const Sink& sink) {
  constexpr index_t column_share = 128;  // a whole number of every back end's widest tile
  const worker_bands<T> bands(context);
  const index_t pixels = geometry.lines() * geometry.output[2];
  const index_t depth = filters.depth();
  const bool by_columns = filters.columns > pixels && filters.columns % (2 * column_share) == 0;
  const float work =
      static_cast<float>(pixels) * static_cast<float>(filters.count * depth * filters.columns);
  const index_t units = by_columns ? filters.columns / column_share : geometry.lines();

  context.split(units, work, [&](int worker, index_t begin, index_t end) {
    for_each_block(input, geometry, by_columns ? 0 : begin, by_columns ? geometry.lines() : end,
                   bands.of(worker), bands.capacity, [&](const window_block<T>& block) {
                     product<T> job{
                         block.pixels,
                         runs_of(block, geometry, filters.channels),
                         {weights, Panel, depth * Panel, round_up(filters.columns, Panel)},
                         block.pixel_count,
                         by_columns ? begin * column_share : 0,
                         by_columns ? end * column_share : filters.columns,
                         block.first_pixel,
                         0};
                     for (index_t group = 0; group < filters.count; ++group) {
                       multiply<typename Context::backend, Panel>(job, sink);
                       job.left.start += filters.channels;
                       job.right.data += packed_count(depth, filters.columns, Panel);
                       job.sink_column += filters.columns;
                     }
                   });
  });
}

}  // namespace etch::kernels
