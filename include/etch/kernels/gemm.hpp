// The register-tiled matrix product under both matmul and convolution.
//
// The left operand is never packed: a tile holds one pointer per row and broadcasts from it, so a
// convolution reads its windows where they lie. A tile sums the whole depth, and its sums go
// through the sink's epilogue straight from the registers.
#pragma once

#include "etch/expr/function.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/simd/portable.hpp"

namespace etch::kernels {

// The elements of one left row, in depth order: three nested loops of runs.
struct depth_runs {
  index_t count[3] = {1, 1, 1};
  index_t stride[3] = {0, 0, 0};
  index_t length = 0;
  index_t step = 1;

  [[nodiscard]] constexpr index_t depth() const { return count[0] * count[1] * count[2] * length; }
};

// Where the left rows start: `width` of them `step` apart, then on by `line_step` to the next line.
template <class T>
struct row_grid {
  const T* start;
  index_t width;
  index_t step;
  index_t line_step;
};

template <class T>
class row_walker {
 public:
  ETCH_INLINE row_walker(const row_grid<T>& grid, index_t first)
      : grid_(grid), line_(first / grid.width * grid.line_step), column_(first % grid.width) {}

  // The next `count` rows. Spare entries repeat the last, so that a whole tile can be summed.
  template <int Rows>
  ETCH_INLINE void take(const T* (&rows)[Rows], index_t count) {
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      if (row > 0 && row >= count) {
        rows[row] = rows[row - 1];
        continue;
      }
      rows[row] = grid_.start + (line_ + column_ * grid_.step);
      if (++column_ == grid_.width) {
        column_ = 0;
        line_ += grid_.line_step;
      }
    }
  }

 private:
  row_grid<T> grid_;
  index_t line_;
  index_t column_;
};

template <class T>
struct right_panels {
  const T* data;
  index_t depth_stride;
  index_t panel_stride;
  index_t readable_columns;
};

template <class T>
struct product {
  row_grid<T> left;
  depth_runs runs;
  right_panels<T> right;
  index_t rows;
  index_t column_begin;
  index_t column_end;
  index_t sink_row;     // where row 0 goes
  index_t sink_column;  // where column 0 goes
};

// The back end whose vectors fit in a panel.
template <class Backend, class T, int Panel>
using tiling_for = std::conditional_t<simd::is_vector<simd::vector_of<Backend, T>> &&
                                          Panel % simd::lanes<simd::vector_of<Backend, T>> == 0,
                                      Backend, simd::portable>;

template <class V, int Rows, int Vectors, int Panel, class T>
ETCH_INLINE void sum_tile(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                          const product<T>& job, index_t column) {
  constexpr int lanes = simd::lanes<V>;
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = V(T{});
  }
  const depth_runs& runs = job.runs;
  const index_t panel_stride = job.right.panel_stride;
  const index_t depth_stride = job.right.depth_stride;
  const index_t step = runs.step;
  const T* const right = job.right.data + column / Panel * panel_stride + column % Panel;
  index_t depth_offset = 0;
  const auto sum_run = [&](index_t offset) ETCH_LAMBDA {
    for (index_t left = runs.length; left > 0;
         --left, offset += step, depth_offset += depth_stride) {
      V weights[Vectors];
      ETCH_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        weights[vector] = simd::load<V>(right + depth_offset + vector * lanes % Panel +
                                        vector * lanes / Panel * panel_stride);
      }
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const V input(rows[row][offset]);
        ETCH_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          sums[row][vector] = simd::fma(input, weights[vector], sums[row][vector]);
        }
      }
    }
  };
  index_t plane = 0;
  index_t line = 0;
  index_t run = 0;
  while (plane < runs.count[0]) {
    sum_run(plane * runs.stride[0] + line * runs.stride[1] + run * runs.stride[2]);
    if (++run < runs.count[2]) continue;
    run = 0;
    if (++line < runs.count[1]) continue;
    line = 0;
    ++plane;
  }
}

// Edge tiles and long epilogues pass through memory, so that all sinks share one copy of the tile.
template <class V, int Rows, int Vectors, int Panel, class T>
ETCH_NOINLINE void sum_tile_to(T* buffer, const T* const (&rows)[Rows], const product<T>& job,
                               index_t column) {
  V sums[Rows][Vectors];
  sum_tile<V, Rows, Vectors, Panel>(sums, rows, job, column);
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      simd::store(buffer + (row * Vectors + vector) * simd::lanes<V>, sums[row][vector]);
    }
  }
}

// Hands a block of sums to the sink. The buffer is readable up to a whole number of vectors.
template <class V, class T, class Sink>
ETCH_NOINLINE void drain(const Sink& sink, const T* buffer, index_t buffer_stride,
                         index_t first_row, index_t rows, index_t first_column, index_t columns) {
  for (index_t row = 0; row < rows; ++row, buffer += buffer_stride) {
    const auto writer = sink.row(first_row + row);
    simd::for_each_vector<V>(columns, [&](index_t column, auto count) ETCH_LAMBDA {
      writer.put(first_column + column, simd::load<V>(buffer + column), count);
    });
  }
}

template <class V, int Rows, int Vectors, int Panel, class T, class Sink>
ETCH_INLINE void fused_tile(const T* const (&rows)[Rows], const product<T>& job, index_t first_row,
                            index_t column, const Sink& sink) {
  V sums[Rows][Vectors];
  sum_tile<V, Rows, Vectors, Panel>(sums, rows, job, column);
  const Sink local = sink;  // a copy, which the stores below cannot be taken to change
  const index_t first_column = job.sink_column + column;
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const auto writer = local.row(first_row + row);
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      writer.put(first_column + vector * simd::lanes<V>, sums[row][vector]);
    }
  }
}

// One strip of rows across some columns, in tiles that narrow toward the end.
template <class V, int Rows, int Vectors, int Panel, bool Fuse, class T, class Sink>
ETCH_INLINE void sum_strip(const T* const (&rows)[Rows], index_t row_count, index_t first_row,
                           index_t column, index_t end, const product<T>& job, const Sink& sink) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t too_few = Vectors > 1 ? width / 2 : 0;
  for (; end - column > too_few && column + width <= job.right.readable_columns; column += width) {
    if constexpr (Fuse) {
      if (row_count == Rows && column + width <= end) {
        fused_tile<V, Rows, Vectors, Panel>(rows, job, first_row, column, sink);
        continue;
      }
    }
    alignas(V) T buffer[Rows * width];
    sum_tile_to<V, Rows, Vectors, Panel>(buffer, rows, job, column);
    drain<V>(sink, buffer, width, first_row, row_count, job.sink_column + column,
             min_of(width, end - column));
  }
  if constexpr (Vectors > 1) {
    constexpr bool fuse_narrower = Fuse && simd::is_vector<V> && Vectors == 2;
    sum_strip<V, Rows, Vectors / 2, Panel, fuse_narrower>(rows, row_count, first_row, column, end,
                                                          job, sink);
  }
}

// Weights are taken in blocks that stay in the second-level cache while the rows stream past.
inline constexpr index_t weight_block_bytes = 160 * 1024;
inline constexpr index_t row_block = 480;

template <class Backend, int Panel, class T, class Sink>
ETCH_NOINLINE void multiply(const product<T>& job, const Sink& sink) {
  using tiling = tiling_for<Backend, T, Panel>;
  using V = simd::vector_of<tiling, T>;
  constexpr int tall = tiling::tile_rows;
  constexpr int wide = tiling::tile_vectors;
  constexpr index_t unit = max_of(Panel, wide * simd::lanes<V>);
  const index_t column_bytes = max_of(job.runs.depth(), 1) * index_t{sizeof(T)};
  const index_t block = job.rows == 1
                            ? job.column_end
                            : max_of(weight_block_bytes / column_bytes / (2 * unit) * 2, 1) * unit;

  for (index_t top = 0; top < job.rows; top += row_block) {
    const index_t bottom = min_of(top + row_block, job.rows);
    for (index_t begin = job.column_begin; begin < job.column_end; begin += block) {
      const index_t end = min_of(begin + block, job.column_end);
      row_walker<T> walker(job.left, top);
      index_t row = top;
      const auto strip = [&](auto height, auto vectors, auto fuse) ETCH_LAMBDA {
        const T* rows[height];
        const index_t count = min_of(height, bottom - row);
        walker.take(rows, count);
        sum_strip<V, height, vectors, Panel, fuse>(rows, count, job.sink_row + row, begin, end, job,
                                                   sink);
        row += count;
      };
      using std::integral_constant;
      while (bottom - row > tall / 2) {
        strip(integral_constant<int, tall>{}, integral_constant<int, wide>{},
              std::bool_constant<(Sink::cost < fn::costly)>{});
      }
      // Fewer rows leave registers for more columns, which keeps enough sums in flight.
      if (bottom - row > 1) {
        strip(integral_constant<int, tall / 2>{}, integral_constant<int, 4>{}, std::false_type{});
      } else if (bottom - row == 1) {
        strip(integral_constant<int, 1>{}, integral_constant<int, 8>{}, std::false_type{});
      }
    }
  }
}

}  // namespace etch::kernels
