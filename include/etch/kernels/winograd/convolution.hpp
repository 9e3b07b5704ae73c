// Winograd convolution, which takes fewer multiplications at a stride of 1. Blocks of input tiles
// are transformed, each point of the transform is one GEMM over the channels, and the products are
// transformed back. A dilated convolution is split into interleaved sub-images ("lattices"), on
// each of which it is an undilated one.
#pragma once

#include "etch/kernels/tile.hpp"
#include "etch/kernels/winograd/guard.hpp"

namespace etch::ETCH_BUILD::kernels {

// One row for each tile of a block, at each point.
struct point_matrices {
  float* data;
  index_t row_stride;
  index_t point_stride;
};

// Gives the inputs' energy, lane by lane.
template <class V, int Down, int Across, class Read>
ETCH_INLINE V transform_tile(float* to, index_t point_stride, Read read) {
  V halfway[Down][Across];
  V energy(0.0F);
  for (int column = 0; column < Across; ++column) {
    V inputs[Down];
    ETCH_UNROLL
    for (int row = 0; row < Down; ++row) inputs[row] = read(row, column);
    V own = inputs[0] * inputs[0];
    ETCH_UNROLL
    for (int row = 1; row < Down; ++row) own = simd::fma(inputs[row], inputs[row], own);
    energy = energy + own;
    transform_inputs(inputs, [&](int row, V value) ETCH_LAMBDA { halfway[row][column] = value; });
  }
  for (int row = 0; row < Down; ++row, to += Across * point_stride) {
    transform_inputs(halfway[row], [&](int column, V value) ETCH_LAMBDA {
      simd::store(to + column * point_stride, value);
    });
  }
  return energy;
}

template <class V, int Down, int Across, int High, int Wide, bool Contiguous>
ETCH_NOINLINE void transform_block(const float* input, const window_geometry geometry,
                                   tile_walker tiles, index_t count, const float* zeros,
                                   const float* gains, const point_matrices to,
                                   output_set* doubtful) {
  for (index_t tile = 0; tile < count; ++tile, tiles.advance()) {
    const tile_pixels<Down, Across, Contiguous> pixels(input, geometry, tiles, zeros);
    V energy(0.0F);
    simd::for_each_vector<V>(geometry.channels, [&](index_t channel, auto lanes) ETCH_LAMBDA {
      const V plain = transform_tile<V, Down, Across>(
          to.data + tile * to.row_stride + channel, to.point_stride,
          [&](int row, int column)
              ETCH_LAMBDA { return pixels.template read<V>(row, column, channel, lanes); });
      energy = simd::fma(plain, simd::load<V>(gains + channel), energy);
    });
    doubtful[tile] = doubtful_outputs<V, High, Wide>(pixels, gains, geometry.channels, energy,
                                                     outputs_inside(geometry, tiles, 0, High),
                                                     outputs_inside(geometry, tiles, 1, Wide));
  }
}

// One part of the depth of one point's product, for a tile's width of columns.
struct point_part {
  const float* inputs;
  index_t input_stride;
  right_panels<float> weights;
  index_t column;
  depth_runs runs;
  float* products;
  index_t product_stride;
  bool continues;  // the sums of an earlier part
};

template <class V, int Vectors, int Height>
ETCH_INLINE void multiply_strip(const point_part& part, index_t top, lookahead& later) {
  const float* rows[Height];
  ETCH_UNROLL
  for (int row = 0; row < Height; ++row) rows[row] = part.inputs + (top + row) * part.input_stride;
  V sums[Height][Vectors];
  sum_tile<V, single_run, wide_panel>(sums, rows, part.runs, part.weights, part.column, later);
  float* const to = part.products + top * part.product_stride;
  if (part.continues) {
    ETCH_UNROLL
    for (int at = 0; at < Height * Vectors; ++at) {
      V& sum = sums[at / Vectors][at % Vectors];
      sum = sum +
            simd::load<V>(to + at / Vectors * part.product_stride + at % Vectors * simd::lanes<V>);
    }
  }
  store_tile(to, part.product_stride, sums);
}

// Multiplies the tiles, a strip of rows at a time. Each strip prefetches a share of the next
// weights, which start `ahead` floats on. Unless `length` is the whole depth, those lie in pieces,
// one in each panel.
template <class V, int Vectors>
ETCH_INLINE void multiply_strips(const point_part& part, index_t tiles, index_t depth,
                                 index_t length, index_t ahead) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t panels = ceil_div(width, wide_panel);
  constexpr int tall = winograd_sizes::tile_group;
  const auto bytes = [](index_t floats) {
    return static_cast<std::uintptr_t>(floats) * sizeof(float);
  };
  const index_t strips = ceil_div(tiles, tall);
  const std::uintptr_t next =
      bit_cast<std::uintptr_t>(part.weights.data) + bytes(part.column * depth + ahead);
  lookahead later{next,
                  static_cast<std::uintptr_t>(ceil_div(width * index_t{sizeof(float)}, strips))};
  for (index_t top = 0, rest = tiles; rest > 0; rest = tiles - top) {
    if (length < depth) {
      const index_t turns = max_of(strips / panels, 1);
      const index_t turn = min_of(top / tall, turns * panels - 1);
      later = {next + bytes((turn % panels * depth + turn / panels * length / turns) * wide_panel),
               bytes(wide_panel) / static_cast<std::uintptr_t>(turns)};
    }
    // Seven or eight rows are better as two strips of four than as six and a short one.
    if (rest > 8 || rest == 5 || rest == 6) {
      multiply_strip<V, Vectors, tall>(part, top, later);
      top += tall;
    } else {
      multiply_strip<V, Vectors, 4>(part, top, later);
      top += 4;
    }
  }
}

// Multiplies each point's matrix by some columns of its weights, in tiles that narrow toward the
// end.
template <class V, int Vectors>
ETCH_NOINLINE void multiply_points(const point_matrices inputs, const float* weights,
                                   const point_matrices products, const winograd_sizes sizes,
                                   index_t tiles, index_t columns, index_t begin) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  const index_t end = begin + (round_up(columns, simd::lanes<V>) - begin) / width * width;
  const index_t depth = sizes.channels;
  const index_t matrix = packed_count(depth, columns, wide_panel);
  // The depth goes in parts whose weights stay in the second-level cache for all the strips.
  const index_t length = ceil_div(depth, max_of(ceil_div(depth, 768), 1));

  for (index_t point = 0; point < sizes.all_points() && begin < end; ++point) {
    for (index_t column = begin; column < end; column += width) {
      for (index_t first = 0; first < depth; first += length) {
        depth_runs runs;
        runs.length = min_of(length, depth - first);
        const point_part part{
            inputs.data + point * inputs.point_stride + first,
            inputs.row_stride,
            {weights + point * matrix + first * wide_panel, wide_panel, depth * wide_panel, 0},
            column,
            runs,
            products.data + point * products.point_stride + column,
            products.row_stride,
            first > 0};
        const index_t ahead = first + length < depth
                                  ? length * wide_panel
                                  : max_of(width * depth, 1024) - first * wide_panel;
        multiply_strips<V, Vectors>(part, tiles, depth, length, ahead);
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

// `mend(tile, walker, buffer)` may replace outputs before they go to the epilogue.
template <class V, int Down, int Across, int High, int Wide, class Mend>
ETCH_INLINE void restore_block(const point_matrices& products, const window_geometry& geometry,
                               tile_walker tiles, index_t count, index_t first_column,
                               index_t columns, const any_epilogue<float>& epilogue, Mend mend) {
  const index_t width = geometry.output[2];
  for (index_t tile = 0; tile < count; ++tile, tiles.advance()) {
    alignas(V) float buffer[High * Wide * winograd_columns];
    restore_tile<V, Down, Across, High, Wide>(buffer, products.data + tile * products.row_stride,
                                              products.point_stride, columns);
    mend(tile, tiles, buffer);
    const index_t corner =
        (tiles.image() * geometry.output[1] + tiles.origin(0)) * width + tiles.origin(1);
    const index_t lines = outputs_inside(geometry, tiles, 0, High);
    const index_t pixels = outputs_inside(geometry, tiles, 1, Wide);
    for (index_t line = 0; line < lines; ++line) {
      epilogue.drain(buffer + line * Wide * winograd_columns, winograd_columns,
                     {corner + line * geometry.axis[1].dilation * width, pixels,
                      geometry.axis[2].dilation, first_column, columns});
    }
  }
}

template <int Down, int Across, int High, int Wide, bool Contiguous, class Context>
ETCH_NOINLINE void convolve_winograd(const Context& context, const float* input,
                                     const window_geometry& geometry, const float* weights,
                                     const winograd_sizes& sizes,
                                     const any_epilogue<float>& epilogue) {
  using tiling = tiling_for<typename Context::backend, float, wide_panel>;
  using V = typename tiling::floats;
  constexpr int workers = Context::backend::workers;
  constexpr index_t group = winograd_sizes::tile_group;
  const index_t room = context.scratch_left / workers / scratch_alignment * scratch_alignment /
                       index_t{sizeof(float)};
  const index_t most =
      min_of((room - sizes.workspace(0)) / (sizes.workspace(group) - sizes.workspace(0)) * group,
             winograd_sizes::largest_block);
  const index_t tiles = sizes.all_tiles(geometry);
  const index_t column_blocks = ceil_div(sizes.filters, winograd_columns);
  const bool by_columns = tiles < 48 * workers && column_blocks % workers == 0;
  const float work = static_cast<float>(tiles) * static_cast<float>(sizes.transformed_size());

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
          output_set doubtful[winograd_sizes::largest_block];
          transform_block<V, Down, Across, High, Wide, Contiguous>(
              input, geometry, walker, count, zeros, weights + sizes.gains_offset(), inputs,
              doubtful);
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
            const auto mend = [&](index_t tile, const tile_walker& at, float* buffer) ETCH_LAMBDA {
              if (doubtful[tile] == 0) return;
              const tile_pixels<Down, Across, Contiguous> pixels(input, geometry, at, zeros);
              recompute<V, High, Wide>(buffer, doubtful[tile], pixels, weights, sizes, column,
                                       columns);
            };
            restore_block<V, Down, Across, High, Wide>(products, geometry, walker, count, column,
                                                       columns, epilogue, mend);
          }
        }
      });
}

}  // namespace etch::ETCH_BUILD::kernels
