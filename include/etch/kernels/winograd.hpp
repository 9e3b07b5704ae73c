// Convolution with a stride of 1 in fewer multiplications. Blocks of input tiles are transformed,
// each point of the transform is one matrix product over the channels, and the products are
// transformed back. A dilated convolution is a plain one on each of its interleaved lattices.
//
// The weights lie by block of columns, then by point, then in panels. The price is rounding: every
// output of a tile feels the error of the tile's largest input.
#pragma once

#include "etch/expr/context.hpp"
#include "etch/kernels/tile.hpp"
#include "etch/kernels/window_geometry.hpp"
#include "etch/kernels/winograd_transforms.hpp"

namespace etch {

// Filters that `kernels::pack_winograd` has transformed, with this many points down and across.
template <int Down, int Across, index_t... Extents>
struct winograd {
  using value_type = float;
  using shape_type = shape<Extents...>;
  static constexpr int points[2] = {Down, Across};

  const float* data;
};

template <int Down, int Across, index_t... Extents>
inline constexpr bool is_packed<winograd<Down, Across, Extents...>> = true;

namespace kernels {

inline constexpr index_t winograd_columns = 64;

struct winograd_sizes {
  int points[2];
  index_t taps[2];
  index_t channels;
  index_t filters;

  [[nodiscard]] constexpr index_t all_points() const { return index_t{points[0]} * points[1]; }
  [[nodiscard]] constexpr index_t outputs(int axis) const { return points[axis] - taps[axis] + 1; }
  [[nodiscard]] constexpr index_t packed_size() const {
    return all_points() * packed_count(channels, filters, wide_panel);
  }
  [[nodiscard]] constexpr index_t input_row() const { return round_up(channels, wide_panel); }
  [[nodiscard]] constexpr index_t product_row() const {
    return min_of(round_up(filters, wide_panel), winograd_columns);
  }

  // The tiles along one axis of a flat geometry.
  [[nodiscard]] constexpr index_t tiles(const window_geometry& geometry, int axis) const {
    const index_t lattices = geometry.axis[axis + 1].dilation;
    const index_t size = geometry.output[axis + 1];
    return min_of(lattices, size) * ceil_div(ceil_div(size, lattices), outputs(axis));
  }
  [[nodiscard]] constexpr index_t all_tiles(const window_geometry& geometry) const {
    return geometry.batch * tiles(geometry, 0) * tiles(geometry, 1);
  }

  // The floats that one worker needs for a block of tiles, which is a multiple of `tile_group`. The
  // points are a cache line further apart than they need be, or they would share one cache set.
  static constexpr index_t tile_group = 6;
  [[nodiscard]] constexpr index_t workspace(index_t block) const {
    return input_row() + all_points() * (block * (input_row() + product_row()) + 2 * wide_panel);
  }
  [[nodiscard]] constexpr index_t scratch(int workers, index_t block = tile_group) const {
    return scratch_for<float>(workspace(block)) * workers;
  }
};

constexpr winograd_sizes winograd_sizes_of(const dims& filters, int down, int across) {
  return {{down, across},
          {filters.rank == 4 ? filters[2] : 1, filters[filters.rank - 1]},
          filters[1],
          filters[0]};
}

// Transforms row-major filters of (count, channels, window...).
inline void pack_winograd(float* to, const float* from, const winograd_sizes& sizes) {
  constexpr int most = 8;
  double coefficients[2][most][most] = {};
  for (int at = 0; at < 2 * most * most; ++at) {
    const int axis = at / (most * most);
    const int position = at / most % most;
    if (position < sizes.points[axis] && at % most < sizes.taps[axis]) {
      coefficients[axis][position][at % most] = filter_coefficient(
          sizes.points[axis], position, static_cast<int>(sizes.taps[axis]), at % most);
    }
  }
  __builtin_memset(to, 0, static_cast<std::size_t>(sizes.packed_size()) * sizeof(float));
  // In this order, each point's panel is written from start to end.
  for (index_t index = 0; index < packed_count(sizes.channels, sizes.filters, wide_panel);
       ++index) {
    const index_t channel = index / wide_panel % sizes.channels;
    const index_t filter = index / wide_panel / sizes.channels * wide_panel + index % wide_panel;
    if (filter >= sizes.filters) continue;
    const index_t first = filter / winograd_columns * winograd_columns;
    const index_t matrix =
        packed_count(sizes.channels, min_of(sizes.filters - first, winograd_columns), wide_panel);
    float* next = to + first * sizes.channels * (sizes.all_points() - 1) + index;
    const float* const taps =
        from + (filter * sizes.channels + channel) * sizes.taps[0] * sizes.taps[1];
    for (int down = 0; down < sizes.points[0]; ++down) {
      double line[most] = {};
      for (index_t row = 0; row < sizes.taps[0]; ++row) {
        for (index_t tap = 0; tap < sizes.taps[1]; ++tap) {
          line[tap] +=
              coefficients[0][down][row] * static_cast<double>(taps[row * sizes.taps[1] + tap]);
        }
      }
      for (int across = 0; across < sizes.points[1]; ++across) {
        double sum = 0;
        for (index_t tap = 0; tap < sizes.taps[1]; ++tap)
          sum += coefficients[1][across][tap] * line[tap];
        next[(down * sizes.points[1] + across) * matrix] = static_cast<float>(sum);
      }
    }
  }
}

// Steps through the tiles, giving each one's image and first output.
class tile_walker {
 public:
  tile_walker(const window_geometry& geometry, const winograd_sizes& sizes, index_t first) {
    for (int axis = 1; axis >= 0; --axis) {
      count_[axis] = sizes.tiles(geometry, axis);
      lattices_[axis] = min_of(geometry.axis[axis + 1].dilation, geometry.output[axis + 1]);
      leap_[axis] = sizes.outputs(axis) * geometry.axis[axis + 1].dilation;
      index_[axis] = first % count_[axis];
      lattice_[axis] = index_[axis] % lattices_[axis];
      corner_[axis] = index_[axis] / lattices_[axis] * leap_[axis];
      first /= count_[axis];
    }
    image_ = first;
  }

  [[nodiscard]] index_t image() const { return image_; }
  [[nodiscard]] index_t origin(int axis) const { return corner_[axis] + lattice_[axis]; }

  ETCH_INLINE void advance() {
    for (int axis = 1; axis >= 0; --axis) {
      if (++lattice_[axis] == lattices_[axis]) {
        lattice_[axis] = 0;
        corner_[axis] += leap_[axis];
      }
      if (++index_[axis] < count_[axis]) return;
      index_[axis] = corner_[axis] = 0;
    }
    ++image_;
  }

 private:
  index_t count_[2]{};
  index_t lattices_[2]{};
  index_t leap_[2]{};
  index_t index_[2]{};
  index_t lattice_[2]{};
  index_t corner_[2]{};
  index_t image_ = 0;
};

// One row for each tile of a block, at each point.
struct point_matrices {
  float* data;
  index_t row_stride;
  index_t point_stride;
};

template <class V, int Down, int Across, class Read>
ETCH_INLINE void transform_tile(float* to, index_t point_stride, Read read) {
  V halfway[Down][Across];
  for (int column = 0; column < Across; ++column) {
    V inputs[Down];
    ETCH_UNROLL
    for (int row = 0; row < Down; ++row) inputs[row] = read(row, column);
    transform_inputs(inputs, [&](int row, V value) ETCH_LAMBDA { halfway[row][column] = value; });
  }
  for (int row = 0; row < Down; ++row, to += Across * point_stride) {
    transform_inputs(halfway[row], [&](int column, V value) ETCH_LAMBDA {
      simd::store(to + column * point_stride, value);
    });
  }
}

template <class V, int Down, int Across, bool Contiguous>
ETCH_NOINLINE void transform_block(const float* input, const window_geometry geometry,
                                   tile_walker tiles, index_t count, const float* zeros,
                                   const point_matrices to) {
  for (index_t tile = 0; tile < count; ++tile, tiles.advance()) {
    const float* pixels[Down][Across];
    for (int row = 0; row < Down; ++row) {
      const index_t y = tiles.origin(0) - geometry.axis[1].before + row * geometry.axis[1].dilation;
      const index_t line = tiles.image() * geometry.batch_stride + y * geometry.stride[1];
      const auto width =
          static_cast<std::size_t>(y >= 0 && y < geometry.input[1] ? geometry.input[2] : 0);
      ETCH_UNROLL
      for (int column = 0; column < Across; ++column) {
        const index_t x =
            tiles.origin(1) - geometry.axis[2].before + column * geometry.axis[2].dilation;
        pixels[row][column] =
            static_cast<std::size_t>(x) < width ? input + (line + x * geometry.stride[2]) : zeros;
      }
    }
    simd::for_each_vector<V>(geometry.channels, [&](index_t channel, auto lanes) ETCH_LAMBDA {
      transform_tile<V, Down, Across>(
          to.data + tile * to.row_stride + channel, to.point_stride,
          [&](int row, int column) ETCH_LAMBDA {
            const index_t stride =
                Contiguous || pixels[row][column] == zeros ? 1 : geometry.channel_stride;
            return simd::gather<V>(pixels[row][column] + channel * stride, stride, lanes);
          });
    });
  }
}

// Multiplies each point's matrix by some columns of its weights, in tiles that narrow toward the
// end.
template <class V, int Vectors>
ETCH_NOINLINE void multiply_points(const point_matrices inputs, const float* weights,
                                   const point_matrices products, const winograd_sizes sizes,
                                   index_t tiles, index_t columns, index_t begin) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t tall = winograd_sizes::tile_group;
  const index_t end = begin + (round_up(columns, simd::lanes<V>) - begin) / width * width;
  const index_t matrix = packed_count(sizes.channels, columns, wide_panel);
  depth_runs runs;
  runs.length = sizes.channels;
  lookahead later{0, static_cast<std::uintptr_t>(
                         ceil_div(width * index_t{sizeof(float)}, ceil_div(tiles, tall)))};
  const auto distance =
      static_cast<std::uintptr_t>(max_of(width * sizes.channels, 1024)) * sizeof(float);

  for (index_t point = 0; point < sizes.all_points() && begin < end; ++point) {
    const right_panels<float> right{weights + point * matrix, wide_panel,
                                    sizes.channels * wide_panel, 0};
    for (index_t column = begin; column < end; column += width) {
      later.address = bit_cast<std::uintptr_t>(right.data + column * sizes.channels) + distance;
      const auto strip = [&](auto height, index_t top) ETCH_LAMBDA {
        const float* rows[height];
        ETCH_UNROLL
        for (int row = 0; row < height; ++row)
          rows[row] = inputs.data + point * inputs.point_stride + (top + row) * inputs.row_stride;
        V sums[height][Vectors];
        sum_tile<V, single_run, wide_panel>(sums, rows, runs, right, column, later);
        store_tile(
            products.data + point * products.point_stride + top * products.row_stride + column,
            products.row_stride, sums);
      };
      // Seven or eight rows are better as two strips of four than as six and a short one.
      for (index_t top = 0, rest = tiles; rest > 0; rest = tiles - top) {
        if (rest > 8 || rest == 5 || rest == 6) {
          strip(std::integral_constant<int, tall>{}, top);
          top += tall;
        } else {
          strip(std::integral_constant<int, 4>{}, top);
          top += 4;
        }
      }
    }
  }
  if constexpr (Vectors > 1) {
    if (end < columns)
      multiply_points<V, Vectors / 2>(inputs, weights, products, sizes, tiles, columns, end);
  }
}

// One tile's outputs, in a buffer with `winograd_columns` for each.
template <class V, int Down, int Across, int High, int Wide>
ETCH_NOINLINE void restore_tile(float* buffer, const float* products, index_t point_stride,
                                index_t columns) {
  for (index_t first = 0; first < columns; first += simd::lanes<V>) {
    V halfway[High][Across];
    for (int column = 0; column < Across; ++column) {
      V values[Down];
      ETCH_UNROLL
      for (int row = 0; row < Down; ++row)
        values[row] = simd::load<V>(products + (row * Across + column) * point_stride + first);
      transform_products<High>(values,
                               [&](int row, V value) ETCH_LAMBDA { halfway[row][column] = value; });
    }
    for (int row = 0; row < High; ++row) {
      transform_products<Wide>(halfway[row], [&](int column, V value) ETCH_LAMBDA {
        simd::store(buffer + (row * Wide + column) * winograd_columns + first, value);
      });
    }
  }
}

template <class V, int Down, int Across, int High, int Wide>
ETCH_INLINE void restore_block(const point_matrices& products, const window_geometry& geometry,
                               tile_walker tiles, index_t count, index_t first_column,
                               index_t columns, const any_sink<float>& sink) {
  const index_t width = geometry.output[2];
  const auto inside = [&](int axis, index_t most) {
    const index_t room = geometry.output[axis + 1] - tiles.origin(axis);
    const index_t dilation = geometry.axis[axis + 1].dilation;
    return room >= most * dilation ? most : max_of(ceil_div(room, dilation), 0);
  };
  for (index_t tile = 0; tile < count; ++tile, tiles.advance()) {
    alignas(V) float buffer[High * Wide * winograd_columns];
    restore_tile<V, Down, Across, High, Wide>(buffer, products.data + tile * products.row_stride,
                                              products.point_stride, columns);
    const index_t corner =
        (tiles.image() * geometry.output[1] + tiles.origin(0)) * width + tiles.origin(1);
    const index_t lines = inside(0, High);
    const index_t pixels = inside(1, Wide);
    for (index_t line = 0; line < lines; ++line) {
      sink.drain(buffer + line * Wide * winograd_columns, winograd_columns,
                 {corner + line * geometry.axis[1].dilation * width, pixels,
                  geometry.axis[2].dilation, first_column, columns});
    }
  }
}

// The geometry is flat, and has no depth.
template <int Down, int Across, int High, int Wide, bool Contiguous, class Context>
ETCH_NOINLINE void convolve_winograd(const Context& context, const float* input,
                                     const window_geometry& geometry, const float* weights,
                                     const winograd_sizes& sizes, const any_sink<float>& sink) {
  using tiling = tiling_for<typename Context::backend, float, wide_panel>;
  using V = typename tiling::floats;
  constexpr int workers = Context::backend::workers;
  constexpr index_t group = winograd_sizes::tile_group;
  const index_t room = context.scratch_left / workers / scratch_alignment * scratch_alignment /
                       index_t{sizeof(float)};
  const index_t most =
      (room - sizes.workspace(0)) / (sizes.workspace(group) - sizes.workspace(0)) * group;
  const index_t tiles = sizes.all_tiles(geometry);
  const index_t column_blocks = ceil_div(sizes.filters, winograd_columns);
  const bool by_columns = tiles < 48 * workers && column_blocks % workers == 0;
  const float work = static_cast<float>(tiles) * static_cast<float>(sizes.packed_size());

  context.split(
      by_columns ? column_blocks : tiles, work, [&](int worker, index_t begin, index_t end) {
        const index_t last = by_columns ? tiles : end;
        index_t first = by_columns ? 0 : begin;
        if (first == last) return;
        const index_t block = round_up(ceil_div(last - first, ceil_div(last - first, most)), group);
        float* const zeros =
            static_cast<float*>(static_cast<void*>(context.scratch)) + worker * room;
        const point_matrices inputs{zeros + sizes.input_row(), sizes.input_row(),
                                    block * sizes.input_row() + wide_panel};
        const point_matrices products{inputs.data + sizes.all_points() * inputs.point_stride,
                                      sizes.product_row(),
                                      block * sizes.product_row() + wide_panel};
        __builtin_memset(zeros, 0, static_cast<std::size_t>(sizes.input_row()) * sizeof(float));

        for (; first < last; first += block) {
          const index_t count = min_of(block, last - first);
          const tile_walker walker(geometry, sizes, first);
          transform_block<V, Down, Across, Contiguous>(input, geometry, walker, count, zeros,
                                                       inputs);
          // A strip may run up to three rows past the last tile, and stale bits there could be
          // slow.
          const auto spare = static_cast<std::size_t>(min_of(block - count, 3) * inputs.row_stride);
          for (index_t point = 0; spare > 0 && point < sizes.all_points(); ++point) {
            __builtin_memset(inputs.data + point * inputs.point_stride + count * inputs.row_stride,
                             0, spare * sizeof(float));
          }
          for (index_t part = by_columns ? begin : 0; part < (by_columns ? end : column_blocks);
               ++part) {
            const index_t column = part * winograd_columns;
            const index_t columns = min_of(winograd_columns, sizes.filters - column);
            multiply_points<V, tiling::tile_vectors>(
                inputs, weights + column * sizes.channels * sizes.all_points(), products, sizes,
                count, columns, 0);
            restore_block<V, Down, Across, High, Wide>(products, geometry, walker, count, column,
                                                       columns, sink);
          }
        }
      });
}

}  // namespace kernels
}  // namespace etch
