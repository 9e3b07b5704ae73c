// The float GEMM under both matmul and convolution. It cuts the product into blocks for the cache,
// those into *strips* of a few rows, and those into the register tiles of the microkernel in
// tile.hpp. Where it can, it applies the epilogue to sums that are still in registers.
#pragma once

#include "etch/expr/function.hpp"
#include "etch/kernels/tile.hpp"

namespace etch::ETCH_BUILD::kernels {

// How much scratch a layer is given. It works with `least`, and is fastest with `ample`.
enum class room { least, ample, ample_with_caches };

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
  ETCH_INLINE row_walker(const row_grid<T>& grid, index_t first) : grid_(grid) {
    if (grid_.width == 1) grid_.step = grid_.line_step;
    if (grid_.line_step == grid_.width * grid_.step) grid_.width = one_line;
    column_ = first;
    if (first >= grid_.width) {
      line_ = first / grid_.width * grid_.line_step;
      column_ = first % grid_.width;
    }
  }

  // The next `count` rows. Spare entries repeat the last, so that a whole tile can be summed.
  template <int Rows>
  ETCH_INLINE void take(const T* (&rows)[Rows], index_t count) {
    if (count == Rows && column_ + Rows < grid_.width) {
      rows[0] = grid_.start + (line_ + column_ * grid_.step);
      ETCH_UNROLL
      for (int row = 1; row < Rows; ++row) rows[row] = rows[row - 1] + grid_.step;
      column_ += Rows;
      return;
    }
    const T* last = nullptr;
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      if (row < count) {
        last = grid_.start + (line_ + column_ * grid_.step);
        if (++column_ == grid_.width) {
          column_ = 0;
          line_ += grid_.line_step;
        }
      }
      rows[row] = last;
    }
  }

 private:
  static constexpr index_t one_line = std::numeric_limits<index_t>::max();

  row_grid<T> grid_;
  index_t line_ = 0;
  index_t column_ = 0;
};

template <class T>
struct product {
  row_grid<T> left;
  depth_runs runs;
  right_panels<T> right;
  index_t rows;
  index_t column_begin;
  index_t column_end;
  index_t result_row;     // where row 0 goes
  index_t result_column;  // where column 0 goes
};

// The columns that are summed into a buffer before an epilogue takes them.
template <class V>
inline constexpr index_t buffered_columns = simd::lanes<V> >= 8 ? 128 : 8 * simd::lanes<V>;

// Sums some columns of a strip into a buffer, in tiles that narrow toward the end. Edges and long
// epilogues go this way, so that all epilogues share one copy of each tile.
template <class V, class Form, int Panel, int Vectors, int Rows, class T>
ETCH_NOINLINE void sum_strip_to(T* buffer, const T* const (&rows)[Rows], const product<T>& job,
                                index_t column, index_t end, lookahead& later) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t too_few = Vectors > 1 ? width / 2 : 0;
  for (; end - column > too_few && column + width <= job.right.readable_columns;
       column += width, buffer += width) {
    V sums[Rows][Vectors];
    sum_tile<V, Form, Panel>(sums, rows, job.runs, job.right, column, later);
    store_tile(buffer, buffered_columns<V>, sums);
  }
  if constexpr (Vectors > 1) {
    if (column < end)
      sum_strip_to<V, Form, Panel, Vectors / 2>(buffer, rows, job, column, end, later);
  }
}

// Some rows and columns of a product.
struct product_block {
  index_t top;
  index_t bottom;
  index_t begin;
  index_t end;
};

template <class V, class Form, int Panel, int Rows, int Vectors, class T>
ETCH_NOINLINE void sum_through_buffer(const product<T>& job, const product_block& block,
                                      lookahead& later, const any_epilogue<T>& epilogue) {
  constexpr index_t width = buffered_columns<V>;
  row_walker<T> walker(job.left, block.top);
  for (index_t row = block.top; row < block.bottom; row += Rows) {
    const T* rows[Rows];
    const index_t count = min_of(Rows, block.bottom - row);
    walker.take(rows, count);
    for (index_t column = block.begin; column < block.end; column += width) {
      const index_t end = min_of(column + width, block.end);
      alignas(V) T buffer[Rows * width];
      sum_strip_to<V, Form, Panel, Vectors>(buffer, rows, job, column, end, later);
      epilogue.drain(buffer, width,
                     {job.result_row + row, count, 1, job.result_column + column, end - column});
    }
  }
}

// For a block that is one narrow tile wide. Several strips fill the buffer before it is drained,
// since a costly epilogue on only a few vectors would be bound by its latency.
template <class V, class Form, int Panel, int Rows, int Vectors, class T>
ETCH_NOINLINE void sum_narrow_through_buffer(const product<T>& whole, const product_block& block,
                                             lookahead& later, const any_epilogue<T>& epilogue) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t tallest = 2 * buffered_columns<V> / width * Rows;
  const product<T> job = whole;
  row_walker<T> walker(job.left, block.top);
  for (index_t top = block.top; top < block.bottom; top += tallest) {
    const index_t count = min_of(tallest, block.bottom - top);
    alignas(V) T buffer[tallest * width];
    for (index_t row = 0; row < count; row += Rows) {
      const T* rows[Rows];
      walker.take(rows, Rows);
      V sums[Rows][Vectors];
      sum_tile<V, Form, Panel>(sums, rows, job.runs, job.right, block.begin, later);
      store_tile(buffer + row * width, width, sums);
    }
    epilogue.drain(
        buffer, width,
        {job.result_row + top, count, 1, job.result_column + block.begin, block.end - block.begin});
  }
}

// The block is a whole number of tiles, whose last vector has Last columns. The epilogue is worked
// in Finished, which may group a row's scalar sums.
template <class V, class Form, int Panel, int Rows, int Vectors, int Last, class T, class Epilogue,
          class Finished = V>
ETCH_NOINLINE void sum_in_registers(const product<T>& whole, const product_block& part,
                                    lookahead& later, const void* erased_epilogue) {
  // Local copies, so that the compiler knows that stores cannot change them.
  const product<T> job = whole;
  const product_block block = part;
  const Epilogue epilogue = *static_cast<const Epilogue*>(erased_epilogue);
  lookahead ahead = later;
  row_walker<T> walker(job.left, block.top);
  for (index_t top = block.top; top < block.bottom; top += Rows) {
    const T* rows[Rows];
    walker.take(rows, Rows);
    for (index_t column = block.begin; column < block.end; column += Vectors * simd::lanes<V>) {
      V sums[Rows][Vectors];
      sum_tile<V, Form, Panel>(sums, rows, job.runs, job.right, column, ahead);
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const auto writer = epilogue.row(job.result_row + top + row);
        if constexpr (!std::is_same_v<Finished, V> && Vectors == simd::lanes<Finished>) {
          writer.put(job.result_column + column,
                     Finished::from([&](int at) ETCH_LAMBDA { return sums[row][at]; }));
          continue;
        }
        ETCH_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          const index_t first = job.result_column + column + vector * simd::lanes<V>;
          if constexpr (Last < simd::lanes<V>) {
            if (vector == Vectors - 1) {
              writer.put(first, sums[row][vector], Last);
              break;
            }
          }
          writer.put(first, sums[row][vector]);
        }
      }
    }
  }
  later = ahead;
}

// For a convolution with one or two filters, which would leave a tile mostly empty. Here vectors
// lie along the depth instead, and each result is a dot product.
template <class V, int Panel, int Rows, class T, class Epilogue>
ETCH_NOINLINE void sum_along_depth(const product<T>& whole, const product_block& part,
                                   lookahead& /*later*/, const void* erased_epilogue) {
  // Local copies, so that the compiler knows that stores cannot change them.
  const product<T> job = whole;
  const product_block block = part;
  const Epilogue epilogue = *static_cast<const Epilogue*>(erased_epilogue);
  row_walker<T> walker(job.left, block.top);
  for (index_t top = block.top; top < block.bottom; top += Rows) {
    const T* rows[Rows];
    walker.take(rows, Rows);
    for (index_t column = block.begin; column < block.end; ++column) {
      V sums[1][Rows];
      T rest[1][Rows];
      clear_tile(sums);
      clear_tile(rest);
      const T* right = job.right.data + column;
      run_position run;
      do {
        simd::along_row<V, T>(job.runs.length, [&](auto kind, index_t at, auto count) ETCH_LAMBDA {
          using W = decltype(kind);
          const W weights = simd::gather<W>(right + at * Panel, Panel, count);
          ETCH_UNROLL
          for (int row = 0; row < Rows; ++row) {
            const W inputs = simd::load<W>(rows[row] + run.start + at, count);
            if constexpr (std::is_same_v<W, V>) {
              sums[0][row] = simd::fma(inputs, weights, sums[0][row]);
            } else {
              rest[0][row] = simd::fma(inputs, weights, rest[0][row]);
            }
          }
        });
        right += job.runs.length * Panel;
      } while (run.advance(job.runs));
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        T total = simd::fold(sums[0][row], [](auto a, auto b) ETCH_LAMBDA { return a + b; });
        if constexpr (!simd::has_quick_parts<V>) total += rest[0][row];
        epilogue.row(job.result_row + top + row).put(job.result_column + column, total);
      }
    }
  }
}

// A GEMM's epilogue. Beside the type-erased form, it may have two microkernels with the epilogue
// compiled in: the widest tile, and one for the columns that this leaves over.
template <class T>
struct product_epilogue : any_epilogue<T> {
  struct fused_tile {
    void (*sum)(const product<T>&, const product_block&, lookahead&, const void*) = nullptr;
    index_t columns = 0;
  };
  fused_tile fused[2] = {};
};

// Rows and Columns are the most that the product can have. Run is the length of a convolution's
// contiguous runs of inputs.
template <class Backend, int Panel, class Form, index_t Rows, index_t Columns, class T,
          index_t Run = 0, class Epilogue>
ETCH_INLINE product_epilogue<T> epilogue_for(const Epilogue& epilogue) {
  using tiling = tiling_for<Backend, T, Panel>;
  using V = simd::sum_vector_of<tiling, T>;
  constexpr index_t lanes = simd::lanes<V>;
  constexpr int tall = tiling::tile_rows;
  constexpr index_t most = tiling::tile_vectors;
  using finished = std::conditional_t<(Columns >= 4), epilogue_vector<Backend, V, Epilogue>, V>;
  // Only a convolution is sure to have as many columns as it can have.
  product_epilogue<T> result{
      erased<simd::fitted<finished, Columns>, T, (Form::several ? Columns : 1)>(epilogue)};
  // Without caches, stores that are far apart cost no more from a tile than from a buffer.
  constexpr bool is_short =
      Epilogue::cost < fn::costly || (!tiling::has_caches && Epilogue::is_short_but_for_strides);
  using deep = simd::row_vector_of<Backend, T>;
  constexpr bool is_narrow = !tiling::has_caches && is_short && Rows >= tall && Columns > 0;
  if constexpr (is_narrow && simd::is_vector<deep> &&
                (Columns == 1 ? Run >= 3 : Columns == 2 && simd::is_vector<V> && Run >= 24)) {
    result.fused[0] = {sum_along_depth<deep, Panel, tall, T, Epilogue>, Columns};
  } else if constexpr (is_narrow && Columns < most * lanes) {
    constexpr index_t vectors = ceil_div(Columns, lanes);
    result.fused[0] = {sum_in_registers<V, Form, Panel, tall, vectors,
                                        Columns - (vectors - 1) * lanes, T, Epilogue>,
                       Columns};
  } else if constexpr (is_short && Rows >= tall) {
    constexpr index_t wide = Columns / lanes >= most ? most : 0;
    if constexpr (wide > 0) {
      result.fused[0] = {sum_in_registers<V, Form, Panel, tall, wide, lanes, T, Epilogue, finished>,
                         wide * lanes};
    }
    constexpr index_t rest = Columns % (most * lanes);
    // A second tile is worth its flash on a small core only if it takes much of a long product.
    constexpr bool pays = tiling::has_caches
                              ? Columns < 8 * most * lanes
                              : Columns < 3 * most * lanes && Rows >= 256 && !spares_code;
    if constexpr (rest > 0 && pays) {
      using narrow = simd::fitted<V, rest>;
      constexpr index_t vectors = ceil_div(rest, simd::lanes<narrow>);
      constexpr index_t last = rest - (vectors - 1) * simd::lanes<narrow>;
      // A tile that is one vector wide would be bound by the latency of its sums, so it joins the
      // one before it.
      if constexpr (tiling::has_caches && wide == 2 && wide * lanes == Panel &&
                    std::is_same_v<narrow, V> && vectors == 1) {
        result.fused[1] = {sum_in_registers<V, Form, Panel, tall / 2, 3, last, T, Epilogue>,
                           Panel + rest};
      } else {
        result.fused[1] = {sum_in_registers<narrow, Form, Panel, tall, vectors, last, T, Epilogue>,
                           rest};
      }
    }
  } else if constexpr (tiling::has_caches && Rows >= 4 * tall && Columns > 0 &&
                       Columns <= most * lanes) {
    result.fused[1] = {
        [](const product<T>& job, const product_block& block, lookahead& later, const void* own) {
          sum_narrow_through_buffer<V, Form, Panel, tall, ceil_div(Columns, lanes)>(
              job, block, later,
              erased<simd::fitted<V, Columns>, T>(*static_cast<const Epilogue*>(own)));
        },
        Columns};
  }
  return result;
}

template <class Tiling, class Form, int Panel, class T>
ETCH_INLINE void sum_block(const product<T>& job, product_block block, lookahead later,
                           const product_epilogue<T>& epilogue) {
  using V = simd::sum_vector_of<Tiling, T>;
  constexpr int tall = Tiling::tile_rows;
  const auto buffered = [&](const product_block& part) {
    if (part.top == part.bottom || part.begin == part.end) return;
    sum_through_buffer<V, Form, Panel, tall, Tiling::tile_vectors>(job, part, later, epilogue);
  };
  const index_t spare = (block.bottom - block.top) % tall;
  const index_t strips_end = block.bottom - spare;
  index_t covered = block.begin;
  const auto fused = [&](const auto& tile, index_t columns) ETCH_LAMBDA {
    if (columns > 0)
      tile.sum(job, {block.top, strips_end, covered, covered + columns}, later, epilogue.epilogue);
    covered += columns;
  };
  const index_t end = strips_end > block.top ? block.end : covered;
  if constexpr (Tiling::has_caches) {
    // The second tile takes the last columns, if the first can take all the others.
    const auto& [wide, last] = epilogue.fused;
    const index_t others = end - covered - last.columns;
    const bool divides = others >= 0 && others == (others & -wide.columns);
    fused(wide, divides ? others : (end - covered) & -wide.columns);
    fused(last, end - covered == last.columns ? last.columns : 0);
  } else {
    // The first tile's width is a power of two, or else the most that the product can have.
    const auto& [wide, last] = epilogue.fused;
    const index_t all = end - covered;
    if (all >= wide.columns) fused(wide, all == wide.columns ? all : all & -wide.columns);
    if (end - covered == last.columns) fused(last, last.columns);
  }
  buffered({block.top, strips_end, covered, block.end});

  // Fewer rows leave registers for more columns, which keeps enough sums in flight.
  block.top = strips_end;
  if (spare == 1) {
    sum_through_buffer<V, Form, Panel, 1, (tall > 3 ? 8 : 4)>(job, block, later, epilogue);
  } else if (spare > tall / 2) {
    buffered(block);
  } else if constexpr (tall > 3) {
    if (spare > 0) sum_through_buffer<V, Form, Panel, tall / 2, 4>(job, block, later, epilogue);
  }
}

// Weights are taken in blocks that stay in the second-level cache while the rows stream past.
inline constexpr index_t weight_block_bytes = 128 * 1024;
inline constexpr index_t row_block = 480;
// Workers share out columns in these units: a whole number of every back end's widest tile.
inline constexpr index_t column_share = 128;

template <class Backend, int Panel, class Form = single_run, class T>
ETCH_NOINLINE void multiply(const product<T>& job, const product_epilogue<T>& epilogue) {
  using tiling = tiling_for<Backend, T, Panel>;
  constexpr index_t tile_bytes = tiling::tile_vectors * sizeof(simd::sum_vector_of<tiling, T>);
  constexpr index_t unit = max_of(Panel, tile_bytes / index_t{sizeof(T)});
  const index_t column_bytes = job.runs.depth() * index_t{sizeof(T)};
  const index_t columns = job.column_end - job.column_begin;
  const bool one_block =
      !Backend::has_caches || job.rows == 1 || columns * column_bytes <= weight_block_bytes;
  const index_t width =
      one_block ? columns : max_of(weight_block_bytes / column_bytes / (2 * unit) * 2, 1) * unit;

  for (index_t top = 0; top < job.rows; top += row_block) {
    const index_t bottom = min_of(top + row_block, job.rows);
    for (index_t begin = job.column_begin; begin < job.column_end; begin += width) {
      const index_t end = min_of(begin + width, job.column_end);
      lookahead later{bit_cast<std::uintptr_t>(job.right.data), 0};
      if (!one_block && job.right.depth_stride == Panel) {
        const index_t strips = max_of((bottom - top) / tiling::tile_rows, 1);
        later.address += static_cast<std::uintptr_t>(end * column_bytes);
        later.step = static_cast<std::uintptr_t>(ceil_div(tile_bytes, strips));
      }
      sum_block<tiling, Form, Panel>(job, {top, bottom, begin, end}, later, epilogue);
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
