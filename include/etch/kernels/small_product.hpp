// Products of small static matrices, where setting up the general GEMM would take longer than the
// sums. Every size is a constant, and both operands are read in place, with no packing.
#pragma once

#include "etch/core/layout.hpp"
#include "etch/expr/unrolled.hpp"

namespace etch::ETCH_BUILD::kernels {

inline constexpr index_t small_matrix_extent = 32;

template <class V, bool Splits, index_t Rows, index_t Columns, index_t Depth, index_t ColumnStride,
          class T, class Epilogue>
ETCH_INLINE void small_tile(const T* left, index_t row_stride, index_t left_step, const T* right,
                            index_t right_step, const Epilogue& epilogue, index_t first_row,
                            index_t first_column) {
  constexpr int lanes = simd::lanes<V>;
  constexpr int vectors = ceil_div(Columns, lanes);
  const auto each_vector = [](auto body) ETCH_LAMBDA {
    ETCH_UNROLL
    for (int vector = 0; vector < Columns / lanes; ++vector) body(vector, simd::whole{});
    if constexpr (Columns % lanes != 0) body(vectors - 1, int{Columns % lanes});
  };
  // A desktop would wait on the few sums of a single row, so there even and odd depths are summed
  // apart.
  constexpr int chains = Splits && vectors <= 6 && Depth >= 8 && Depth % 2 == 0 ? 2 : 1;
  V sums[Rows * chains][vectors];
  ETCH_UNROLL
  for (int row = 0; row < Rows * chains; ++row) {
    each_vector([&](int vector, auto /*count*/) ETCH_LAMBDA { sums[row][vector] = V(T{}); });
  }
  const auto add = [&](index_t k, int chain) ETCH_LAMBDA {
    V weights[vectors];
    each_vector([&](int vector, auto count) ETCH_LAMBDA {
      weights[vector] = simd::gather<V>(right + k * right_step + vector * lanes * ColumnStride,
                                        ColumnStride, count);
    });
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const V input(left[row * row_stride + k * left_step]);
      each_vector([&](int vector, auto /*count*/) ETCH_LAMBDA {
        sums[row + chain][vector] = simd::fma(input, weights[vector], sums[row + chain][vector]);
      });
    }
  };
  ETCH_UNROLL_BY_FOUR
  for (index_t k = 0; k < Depth; k += chains) {
    add(k, 0);
    if constexpr (chains == 2) add(k + 1, 1);
  }
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const auto writer = epilogue.row(first_row + row);
    each_vector([&](int vector, auto count) ETCH_LAMBDA {
      if constexpr (chains == 2) sums[0][vector] = sums[0][vector] + sums[1][vector];
      writer.put(first_column + vector * lanes, sums[row][vector], count);
    });
  }
}

// ColumnStride is the right operand's.
template <class Backend, index_t Rows, index_t Depth, index_t Columns, index_t ColumnStride,
          class T, class Epilogue>
ETCH_INLINE void small_product(const T* left, index_t row_stride, index_t left_step, const T* right,
                               index_t right_step, const Epilogue& epilogue, index_t first_row) {
  using widest = std::conditional_t<Columns % 4 == 0 && ColumnStride == 1 && !spares_code,
                                    simd::row_vector_of<Backend, T>, simd::vector_of<Backend, T>>;
  using V = simd::fitted<simd::sum_vector_of<Backend, T, widest>, Columns>;
  constexpr index_t sums = simd::accumulators<V>;
  constexpr index_t vectors =
      min_of(ceil_div(Columns, simd::lanes<V>), Rows == 1 ? sums / 4 * 4 : 2);
  simd::for_each_piece<Rows, sums / vectors>([&](index_t top, auto height) ETCH_LAMBDA {
    simd::for_each_piece<Columns, vectors * simd::lanes<V>>(
        [&](index_t first, auto width) ETCH_LAMBDA {
          small_tile<V, Backend::has_caches && Rows == 1 && simd::is_vector<V>,
                     decltype(height)::value, decltype(width)::value, Depth, ColumnStride>(
              left + top * row_stride, row_stride, left_step, right + first * ColumnStride,
              right_step, epilogue, first_row + top, first);
        });
  });
}

// The whole of a product, with no loop left.
template <class V, index_t Rows, index_t Depth, index_t Columns, class T>
ETCH_INLINE auto product_in_registers(const T* left, index_t row_stride, index_t left_step,
                                      const T* right, index_t right_step, index_t column_stride) {
  using matrix = detail::register_matrix<V, Rows, Columns>;
  matrix sums;
  matrix::each_vector([&](int vector, auto count) ETCH_LAMBDA {
    const T* const columns = right + vector * simd::lanes<V> * column_stride;
    V weights[Depth];
    ETCH_UNROLL
    for (int k = 0; k < Depth; ++k)
      weights[k] = matrix::load(columns + k * right_step, column_stride, count);
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      // The next product usually waits for this one, and two short chains end sooner than one.
      constexpr int chains = Depth >= 4 ? 2 : 1;
      V parts[chains];
      ETCH_UNROLL
      for (int k = 0; k < Depth; ++k) {
        const V input(left[row * row_stride + k * left_step]);
        parts[k % chains] =
            k < chains ? input * weights[k] : simd::fma(input, weights[k], parts[k % chains]);
      }
      sums.rows[row][vector] = chains == 1 ? parts[0] : parts[0] + parts[chains - 1];
    }
  });
  return sums;
}

}  // namespace etch::ETCH_BUILD::kernels
