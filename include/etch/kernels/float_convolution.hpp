// Float convolution as an implicit GEMM: each row of the left matrix is one window of the input,
// read through a pointer, with no im2col copy. Channels-last input with no padding is read in
// place. Any other is first copied, some rows at a time, to a padded line buffer.
#pragma once

#include "etch/kernels/gemm.hpp"
#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/walk.hpp"
#include "etch/simd/transpose.hpp"

namespace etch::ETCH_BUILD::kernels {

constexpr bool needs_line_buffer(const window_geometry& geometry) {
  return geometry.padded || geometry.channel_stride != 1;
}

// The elements of a line buffer that yields `lines` lines of output.
constexpr index_t buffer_size(const window_geometry& geometry, index_t lines) {
  if (!needs_line_buffer(geometry)) return 0;
  return geometry.axis[0].size * buffer_rows(geometry, lines) * buffer_row_size(geometry);
}

// The most lines, up to a plane's, whose buffer has at most `capacity` elements; at least 1.
constexpr index_t lines_within(const window_geometry& geometry, index_t capacity) {
  index_t least = 1;
  for (index_t most = geometry.output[1]; least < most;) {
    const index_t middle = (least + most + 1) / 2;
    if (buffer_size(geometry, middle) <= capacity) {
      least = middle;
    } else {
      most = middle - 1;
    }
  }
  return least;
}

template <class T>
constexpr index_t float_convolution_scratch(const window_geometry& geometry,
                                            const filter_matrices& filters, bool is_packed,
                                            int workers, room given) {
  // A buffer of this size stays in the second-level cache beside a block of weights.
  constexpr index_t cached = 96 * 1024 / index_t{sizeof(T)};
  // Fewer pixels than this in a block would not pay for reading the weights again. Twelve are
  // whole tiles on every small core.
  const index_t pixels = given == room::least ? 1 : given == room::ample ? 12 : 192;
  index_t lines = ceil_div(pixels, max_of(geometry.output[2], 1));
  if (given == room::ample_with_caches)
    lines = max_of(lines, lines_within(geometry, buffer_size(geometry, 1) + cached));
  // Each line of a widely dilated window has rows of its own, which are mostly padding.
  if (separates_taps(geometry, lines)) lines = min_of(lines, lines_within(geometry, 3 * cached));
  lines = max_of(min_of(lines, geometry.output[1]), 1);
  return scratch_for<T>(is_packed ? 0 : filters.packed_size(wide_panel)) +
         scratch_for<T>(filters.depthwise ? 0 : buffer_size(geometry, lines)) * workers;
}

// The windows of a block of lines.
template <class T>
struct window_block {
  row_grid<T> pixels;
  index_t tap_stride[3];
};

// Loads `count` rows of one plane from row `first` on.
template <class V, class T>
ETCH_INLINE void load_rows(T* to, const T* image, const window_geometry& geometry, index_t plane,
                           index_t first, index_t count) {
  const index_t channels = geometry.channels;
  const bool joined = geometry.stood_on_end && geometry.ring_rows == 0;
  const index_t step = geometry.stride[joined ? 1 : 2];
  const auto copy = [&](T* into, const T* from, index_t pixels) ETCH_LAMBDA {
    if (geometry.channel_stride == 1 && (step == channels || pixels == 1)) {
      if constexpr (simd::outruns_memcpy<V>) {
        simd::for_each_vector<V>(pixels * channels, [&](index_t at, auto used) ETCH_LAMBDA {
          simd::store(into + at, simd::load<V>(from + at, used), used);
        });
      } else {
        __builtin_memcpy(into, from, static_cast<std::size_t>(pixels * channels) * sizeof(T));
      }
    } else {
      simd::copy_matrix<V>(into, channels, from, step, geometry.channel_stride, pixels, channels);
    }
  };
  // In a one-dimensional convolution each row is a single pixel, so all the rows are copied at
  // once, and only the two ends need padding.
  if (joined) {
    const index_t skipped = min_of(max_of(-first, 0), count);
    const index_t inside = max_of(min_of(geometry.input[1] - first, count) - skipped, 0);
    fill_padding(to, 0, skipped * channels);
    if (inside > 0) copy(to + skipped * channels, image + (first + skipped) * step, inside);
    return fill_padding(to + (skipped + inside) * channels, 0,
                        (count - skipped - inside) * channels);
  }
  pad_row_ends(to, geometry, count, 0);
  for (index_t row = first; row < first + count; ++row, to += buffer_row_size(geometry))
    load_row(to, input_row(image, geometry, plane, row), geometry, 0, copy);
}

template <class V, class T>
ETCH_NOINLINE window_block<T> windows_of(const T* input, const window_geometry& geometry,
                                         const line_block& lines, T* buffer) {
  const rules::window_axis& deep = geometry.axis[0];
  const rules::window_axis& high = geometry.axis[1];
  const rules::window_axis& wide = geometry.axis[2];
  const index_t front = lines.plane * deep.stride - deep.before;
  const index_t top = lines.first * high.stride - high.before;
  const T* const image = input + lines.image * geometry.batch_stride;
  const auto block = [&](const T* start, index_t plane_step, index_t line_step, index_t tap_rows,
                         index_t pixel_step) {
    return window_block<T>{
        {start, geometry.output[2], pixel_step * wide.stride, line_step * high.stride},
        {plane_step, line_step * tap_rows, pixel_step * wide.dilation}};
  };
  if (!needs_line_buffer(geometry)) {
    return block(image + front * geometry.stride[0] + top * geometry.stride[1],
                 geometry.stride[0] * deep.dilation, geometry.stride[1], high.dilation,
                 geometry.stride[2]);
  }
  const index_t row_size = buffer_row_size(geometry);
  const index_t pieces = separates_taps(geometry, lines.count) ? high.size : 1;
  const index_t rows = buffer_rows(geometry, lines.count) / pieces;
  for (index_t piece = 0; piece < deep.size * pieces; ++piece) {
    load_rows<V>(buffer + piece * rows * row_size, image, geometry,
                 front + piece / pieces * deep.dilation, top + piece % pieces * high.dilation,
                 rows);
  }
  return block(buffer, pieces * rows * row_size, row_size, pieces > 1 ? rows : high.dilation,
               geometry.channels);
}

// Describes a window as contiguous runs of elements. Taps that are adjacent in memory join into one
// run, which matters most with few channels. A run stops growing at the length `unrolled`, for
// which there is unrolled code.
template <class T>
constexpr depth_runs runs_of(const window_block<T>& block, const window_geometry& geometry,
                             index_t group_channels, index_t unrolled) {
  depth_runs runs;
  runs.length = group_channels;
  int loop = 2;
  for (int axis = 2; axis >= 0; --axis) {
    const index_t taps = geometry.axis[axis].size;
    if (taps == 1 ||
        (loop == 2 && block.tap_stride[axis] == runs.length && runs.length != unrolled)) {
      runs.length *= taps;
    } else {
      runs.count[loop] = taps;
      runs.stride[loop--] = block.tap_stride[axis];
    }
  }
  return runs;
}

// Runs this short are unrolled, where their length is known beforehand.
inline constexpr index_t longest_unrolled_run = 15;

// The length of a run when the input is in a line buffer, or dense; 0 if it is not worth unrolling.
constexpr index_t short_run_length(const window_geometry& geometry, index_t groups) {
  const rules::window_axis& across = geometry.axis[2];
  const bool joins = needs_line_buffer(geometry) || geometry.stride[2] == geometry.channels;
  const index_t length = across.size * geometry.channels;
  const bool plain = groups == 1 && across.dilation == 1 && geometry.output[2] > 1 && joins;
  return plain && length <= longest_unrolled_run ? length : 0;
}

template <int Panel, class Form, class Context, class T>
ETCH_NOINLINE void convolve(const Context& context, const T* input, const window_geometry& geometry,
                            const T* weights, const filter_matrices& filters,
                            const product_epilogue<T>& epilogue) {
  const index_t width = geometry.output[2];
  const index_t depth = filters.depth();
  const bool by_columns = Context::backend::workers > 1 &&
                          filters.columns > geometry.lines() * width &&
                          filters.columns % (2 * column_share) == 0;
  const index_t most = lines_within(geometry, scratch_per_worker(context) / index_t{sizeof(T)});
  const layer_cuts cuts{filters.count * depth * filters.columns,
                        ceil_div(geometry.output[1], ceil_div(geometry.output[1], most)),
                        by_columns ? filters.columns / column_share : 1};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share& share) {
    const window_block<T> block = windows_of<simd::vector_of<typename Context::backend, T>>(
        input, geometry, lines, static_cast<T*>(static_cast<void*>(share.scratch)));
    product<T> job{block.pixels,
                   runs_of(block, geometry, filters.channels, Form::length),
                   {weights, Panel, depth * Panel, round_up(filters.columns, Panel)},
                   lines.count * width,
                   share.first_column_share * column_share,
                   by_columns ? share.end_column_share * column_share : filters.columns,
                   lines.first_line * width,
                   0};
    for (index_t group = 0; group < filters.count; ++group) {
      multiply<typename Context::backend, Panel, Form>(job, epilogue);
      job.left.start += filters.channels;
      job.right.data += packed_count(depth, filters.columns, Panel);
      job.result_column += filters.columns;
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
