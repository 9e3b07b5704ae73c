// GEMV, a matrix times a vector, and the dot products that it is made of. No element of the matrix
// is used twice, so it is read in place, in either layout, with no packing and no scratch.
#pragma once

#include "etch/expr/short_lines.hpp"
#include "etch/kernels/small_product.hpp"
#include "etch/simd/float_microkernel.hpp"
#include "etch/simd/long_dot.hpp"
#include "etch/simd/scalar_fpu.hpp"

namespace etch::ETCH_BUILD::kernels {

// Rows of a matrix, or a vector.
template <class T>
struct strided_rows {
  const T* data;
  index_t step;            // along a row
  index_t row_stride = 0;  // from one to the next
};

// A running dot product of floats or integers. It takes vectors and, at the end of a row, scalars.
template <class T, class V>
struct running_dot {
  V lanes = V(T{});
  T rest{};

  template <class W>
  ETCH_INLINE void add(W a, W b) {
    if constexpr (std::is_same_v<W, V>) {
      lanes = simd::fma(a, b, lanes);
      if constexpr (simd::has_slow_fma) simd::float_microkernel<V>::finish_here(lanes);
    } else {
      rest = simd::fma(a, b, rest);
    }
  }
  // `depth` is the number of products, and Deepest its bound.
  template <index_t Deepest>
  [[nodiscard]] ETCH_INLINE T result(index_t depth) const {
    const T total =
        simd::fold(lanes, [](auto a, auto b) ETCH_LAMBDA { return fn::add::apply(a, b); });
    return simd::has_quick_parts<V> || depth % simd::lanes<V> == 0 ? total
                                                                   : fn::add::apply(total, rest);
  }
};

// The same in fixed point, where it is exact.
template <class Stored, class V>
struct running_dot<common::fixed<Stored>, V> {
  using T = common::fixed<Stored>;
  detail::exact_sum<T> sum;

  ETCH_INLINE void add(T a, T b) { sum.add(a, b); }
  template <index_t Deepest>
  [[nodiscard]] ETCH_INLINE T result(index_t /*depth*/) const {
    return sum.template rounded<Deepest>();
  }
};
template <class Lanes>
struct running_dot<q15, simd::int_vector<q15, Lanes>> {
  simd::long_dot<Lanes> lanes{0x4000};  // starts at the half that rounds
  detail::exact_sum<q15> rest{0, 0};

  ETCH_INLINE void add(q15 a, q15 b) { rest.add(a, b); }
  ETCH_INLINE void add(simd::int_vector<q15, Lanes> a, simd::int_vector<q15, Lanes> b) {
    lanes.add(a.raw, b.raw);
  }
  template <index_t Deepest>
  [[nodiscard]] ETCH_INLINE q15 result(index_t /*depth*/) const {
    detail::exact_sum<q15> all = rest;
    all.add(lanes.total());
    return all.rounded<Deepest>();
  }
};

// For at most 65,536 products of q15, on a core that has no instruction to add one to 64 bits. The
// sum of their upper halves is exact, and so the sum that wraps tells that of their lower halves.
struct running_halves {
  std::uint32_t wrapped = 0;
  std::int32_t upper = 0;

  ETCH_INLINE void add(q15 a, q15 b) {
    const std::int32_t product = a.bits * b.bits;
    wrapped += static_cast<std::uint32_t>(product);
    upper += product >> 16;
  }
  template <index_t Deepest>
  [[nodiscard]] ETCH_INLINE q15 result(index_t /*depth*/) const {
    const std::uint32_t lower = wrapped - (static_cast<std::uint32_t>(upper) << 16U);
    return q15::from_bits(2 * std::int64_t{upper} + (((lower >> 14U) + 1) >> 1U));
  }
};
template <class T, class V, index_t Deepest>
using dot_sum =
    std::conditional_t<std::is_same_v<V, q15> && Deepest <= 65536 && !simd::has_long_multiply_add,
                       running_halves, running_dot<T, V>>;

// Adds the dot products of Rows rows with a vector. Steps are 1 unless V is a scalar.
template <int Rows, class V, class Sum, class T, class Depth>
ETCH_INLINE void add_dots(Sum* sums, strided_rows<T> matrix, strided_rows<T> x, Depth depth) {
  const auto step = [&](auto kind, index_t k, auto used) ETCH_LAMBDA {
    using W = decltype(kind);
    const W factor = simd::load<W>(x.data + k * x.step, used);
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row)
      sums[row].add(simd::load<W>(matrix.data + row * matrix.row_stride + k * matrix.step, used),
                    factor);
    detail::keep_loads_here();
  };
  constexpr index_t lanes = simd::lanes<V>;
  constexpr index_t block = lanes * (spares_code || Rows > 4           ? 1
                                     : Rows > 1 && !simd::is_vector<V> ? 2
                                                                       : 4);
  ETCH_NO_UNROLL
  for (index_t left = depth / block; left > 0; --left) {
    ETCH_UNROLL
    for (index_t k = 0; k < block; k += lanes) step(V{}, k, simd::whole{});
    // Clang would otherwise keep a pointer for each row, and an index besides.
    matrix.data = simd::opaque(matrix.data + block * matrix.step);
    x.data = simd::opaque(x.data + block * x.step);
  }
  simd::along_row<V, T>(depth % block, step);
}

// The vector in which dot products of T are taken, if both operands are contiguous.
template <class Backend, class T, class Lanes = typename Backend::integers::lanes>
using dot_vector =
    std::conditional_t<std::is_same_v<T, q15> && Lanes::takes(simd::lane_work::multiplicative, 2),
                       simd::int_vector<q15, Lanes>, simd::row_vector_of<Backend, T>>;

// Calls `take(row, result)` for some rows from `first` on. If TakesVectors, and V has shuffles, the
// results may instead come together, as `take(first, results)` or `take(first, results, count)`.
template <class V, index_t Deepest, bool TakesVectors = false, class T, class Depth, class Take,
          int... Row>
ETCH_INLINE void tile_of_dots(strided_rows<T> matrix, index_t first, strided_rows<T> x, Depth depth,
                              Take take, std::integer_sequence<int, Row...> /*rows*/) {
  constexpr int rows = sizeof...(Row);
  constexpr int lanes = simd::lanes<V>;
  // The sums are listed one by one, since GCC keeps an array that a loop constructs in memory.
  dot_sum<T, V, Deepest> sums[] = {(static_cast<void>(Row), dot_sum<T, V, Deepest>{})...};
  add_dots<rows, V>(sums, matrix, x, depth);
  if constexpr (TakesVectors && simd::has_shuffle<V> && rows > 2) {
    V parts[lanes];
    ETCH_UNROLL
    for (int row = 0; row < lanes; ++row) parts[row] = row < rows ? sums[row].lanes : V(T{});
    const V totals =
        detail::reduce_packed<fn::add>(parts, std::make_integer_sequence<int, lanes>{});
    if constexpr (rows == lanes) {
      take(first, totals);
    } else {
      take(first, totals, rows);
    }
  } else {
    (take(first + Row, sums[Row].template result<Deepest>(depth)), ...);
  }
}

// For each row, calls `take(row, result)` with its dot product with `x`, which does not depend on
// the row's place. Tallest and Deepest are the bounds of `rows` and `depth`.
template <class Backend, bool IsContiguous, index_t Tallest, index_t Deepest, class T, class Depth,
          class Take>
ETCH_INLINE void row_dots(strided_rows<T> matrix, index_t rows, strided_rows<T> x, Depth depth,
                          Take take) {
  using V = std::conditional_t<IsContiguous, dot_vector<Backend, T>, T>;
  // An exact sum takes two general registers, and so does a vector of the Arm DSP extension.
  constexpr int tile = static_cast<int>(min_of(Tallest, !is_fixed<T> || simd::lanes<V> > 4 ? 4
                                                        : simd::is_vector<V>               ? 2
                                                                                           : 1));
  const index_t in_tiles = rows - rows % tile;
  index_t first = 0;
  ETCH_NO_UNROLL
  for (; first < in_tiles; first += tile, matrix.data += tile * matrix.row_stride)
    tile_of_dots<V, Deepest>(matrix, first, x, depth, take,
                             std::make_integer_sequence<int, tile>{});
  if constexpr (tile > 1) {
    ETCH_NO_UNROLL
    for (; first < rows; ++first, matrix.data += matrix.row_stride)
      tile_of_dots<V, Deepest>(matrix, first, x, depth, take, std::make_integer_sequence<int, 1>{});
  }
}

// `writer.put` takes the results. The strides are the matrix's along its depth and from output to
// output, and the vector's.
template <class Backend, index_t Outputs, index_t Depth, index_t DepthStride, index_t OutputStride,
          index_t VectorStride, class T, class Epilogue>
ETCH_NOINLINE void multiply_vector(const T* matrix, const T* vector, const Epilogue epilogue) {
  constexpr bool is_along_depth = DepthStride == 1 && VectorStride == 1;
  const auto writer = epilogue.row(0);
  if constexpr (is_fixed<T>) {
    row_dots<Backend, is_along_depth, Outputs, Depth>(
        strided_rows<T>{matrix, DepthStride, OutputStride}, Outputs, {vector, VectorStride},
        std::integral_constant<index_t, Depth>{},
        [&](index_t at, T result) ETCH_LAMBDA { writer.put(at, result); });
  } else if constexpr (OutputStride != 1 || is_along_depth) {
    using V = std::conditional_t<
        is_along_depth && Depth >= 4,
        simd::fitted<simd::sum_vector_of<Backend, T, simd::row_vector_of<Backend, T>>, Depth>, T>;
    simd::for_each_piece<Outputs, max_of(simd::lanes<V>, 4)>([&](index_t first,
                                                                 auto rows) ETCH_LAMBDA {
      tile_of_dots<V, Depth, true>(
          strided_rows<T>{matrix + first * OutputStride, DepthStride, OutputStride}, first,
          {vector, VectorStride}, Depth, [&](auto... result) ETCH_LAMBDA { writer.put(result...); },
          std::make_integer_sequence<int, decltype(rows)::value>{});
    });
  } else {
    small_product<Backend, 1, Depth, Outputs, 1>(vector, 0, VectorStride, matrix, DepthStride,
                                                 epilogue, 0);
  }
}

// One product of fixed-point matrices. A column of the right one is copied to `column` if it has
// gaps.
template <class Backend, bool IsContiguous, index_t Tallest, index_t Deepest, class T, class Depth,
          class Epilogue>
ETCH_INLINE void multiply_fixed(strided_rows<T> left, index_t rows, strided_rows<T> right,
                                index_t first_column, index_t end_column, Depth depth, T* column,
                                const Epilogue& epilogue, index_t first_row) {
  for (index_t at = first_column; at < end_column; ++at) {
    const T* x = right.data + at * right.row_stride;
    if (IsContiguous && right.step != 1) {
      const index_t length = depth;
      ETCH_UNROLL_BY_FOUR
      for (index_t k = 0; k < length; ++k) column[k] = x[k * right.step];
      x = column;
    }
    row_dots<Backend, IsContiguous, Tallest, Deepest>(
        {left.data, IsContiguous ? 1 : left.step, left.row_stride}, rows,
        strided_rows<T>{x, IsContiguous ? 1 : right.step}, depth,
        [&](index_t row, T result) ETCH_LAMBDA { epilogue.row(first_row + row).put(at, result); });
  }
}

}  // namespace etch::ETCH_BUILD::kernels
