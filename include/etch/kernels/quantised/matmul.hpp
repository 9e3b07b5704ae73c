// The product of two int8 matrices that are both computed. The right one's columns are copied into
// rows, and the left one's rows are centred as int16, two at a time, so that `row_product` serves.
#pragma once

#include "etch/expr/context.hpp"
#include "etch/kernels/quantised/rescaling.hpp"
#include "etch/simd/row_products.hpp"

namespace etch::ETCH_BUILD::quantised {

struct matrix_product {
  std::int32_t left_zero, right_zero, unit, multiplier;
  rounding result;
};

// Sums over a greater depth could pass 32 bits.
inline constexpr index_t deepest_product = 32768;

// For a depth of at most `depth`. `result.is_fine()` says whether the scales allow it.
constexpr matrix_product matrix_product_for(scaling left, scaling right, scaling output,
                                            index_t depth) {
  const double largest_sum = 255.0 * 255 * static_cast<double>(depth);
  std::int32_t unit = 1;
  while (unit < 1 << 16 && 2 * largest_sum * unit < 0x1p31) unit *= 2;
  const double factor = double{left.scale} * right.scale / output.scale;
  const kernels::fixed::multipliers of(unit, factor);
  return {left.zero, right.zero, unit, of(factor),
          rounding{depth <= deepest_product ? of.bits : 0, output.zero}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

struct matrix {
  const std::int8_t* data;
  index_t row_stride;
  index_t column_stride;
};

struct matmul_sizes {
  index_t rows, depth, columns;

  // Of a row of inputs or weights. A long one is whole pieces of 32, as a bounded depth is taken.
  [[nodiscard]] constexpr index_t pitch() const {
    return round_up(max_of(depth, 1), depth > 32 ? 32 : simd::row_step);
  }
  [[nodiscard]] constexpr index_t sums_pitch() const {
    return round_up(columns, simd::most_tile_rows);
  }
  // Scratch holds three rows of inputs, the copied matrix, and the sums of two rows twice over.
  [[nodiscard]] constexpr index_t scratch() const {
    return scratch_for<std::int8_t>((6 + columns) * pitch() + 16 * sums_pitch());
  }
};

ETCH_NOINLINE inline void copy_columns(std::int8_t* to, index_t pitch, const matrix from,
                                       const matmul_sizes sizes) {
  for (index_t column = 0; column < sizes.columns; ++column, to += pitch) {
    const std::int8_t* const own = from.data + column * from.column_stride;
    index_t k = 0;
    for (; from.row_stride == 1 && k + simd::row_step <= sizes.depth; k += simd::row_step)
      __builtin_memcpy(to + k, own + k, simd::row_step);
    ETCH_UNROLL_BY_FOUR
    for (; k < sizes.depth; ++k) to[k] = own[k * from.row_stride];
  }
}

// Gives the sum of the centred values.
template <class Integers, bool IsContiguous>
ETCH_INLINE std::int32_t centre_row(std::int16_t* to, const std::int8_t* from, index_t stride,
                                    index_t length, std::int32_t zero) {
  fixed::row_sum<Integers, std::int32_t> sum;
  fixed::along_row<Integers, IsContiguous>(
      length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        using W = decltype(lanes);
        const W centred = W::load(from + at * stride, count) - W::splat(zero);
        centred.store(to + at, count);
        sum.add(centred, count);
      });
  return sum.total();
}

// One row times a matrix whose rows are contiguous, as an attention's scores times its values.
// Nothing is used twice, so nothing is copied.
template <class Integers>
ETCH_NOINLINE void multiply_row(std::int8_t* result, const matrix left, const matrix right,
                                const matmul_sizes sizes, const quantised::matrix_product terms) {
  std::int32_t row_sum = 0;
  for (index_t k = 0; k < sizes.depth; ++k)
    row_sum += left.data[k * left.column_stride] - terms.left_zero;
  const quantised::centring centred{terms.unit, -row_sum * terms.right_zero * terms.unit};
  using scalar = typename Integers::scalar;
  using V =
      std::conditional_t<Integers::vector::lanes == 1, simd::int32_group<scalar, is_thumb1 ? 2 : 4>,
                         typename Integers::vector>;
  simd::along_row<V, scalar>(sizes.columns, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
    using W = decltype(lanes);
    W sums = W::splat(0);
    const std::int8_t* input = left.data;
    const std::int8_t* row = right.data + at;
    for (index_t k = sizes.depth; k > 0; --k, input += left.column_stride, row += right.row_stride)
      sums = sums + W::load(row, count) * W::splat(*input - terms.left_zero);
    terms.result.store(result + at, W::high(centred(sums), W::splat(terms.multiplier)), count);
  });
}

// The result is row-major. Pitch is that of the greatest depth, which is summed a Piece at a time.
template <class Integers, index_t Pitch, index_t Piece>
ETCH_NOINLINE void multiply_matrices(std::int8_t* result, const matrix left, const matrix right,
                                     const matmul_sizes sizes,
                                     const quantised::matrix_product terms, void* scratch) {
  using product = simd::row_product<Integers, 8, Pitch, 2>;
  const index_t sums_pitch = sizes.sums_pitch();
  auto* const inputs = static_cast<std::int16_t*>(scratch);
  auto* const sums = static_cast<std::int32_t*>(static_cast<void*>(inputs + 3 * Pitch));
  std::int32_t* const more = sums + 2 * sums_pitch;
  auto* const weights = static_cast<std::int8_t*>(static_cast<void*>(more + 2 * sums_pitch));
  copy_columns(weights, Pitch, right, sizes);
  // A single row has no second part, which is summed all the same and must not overflow.
  if (sizes.rows == 1) __builtin_memset(inputs, 0, 2 * Pitch * sizeof *inputs);
  for (index_t y = 0; y < sizes.rows; y += 2) {
    const int parts = y + 1 < sizes.rows ? 2 : 1;
    std::int32_t row_sums[2] = {};
    for (int part = 0; part < parts; ++part) {
      const std::int8_t* const from = left.data + (y + part) * left.row_stride;
      std::int16_t* const row = inputs + (product::keeps_order ? part : 2) * Pitch;
      row_sums[part] = left.column_stride == 1
                           ? centre_row<Integers, true>(row, from, 1, sizes.depth, terms.left_zero)
                           : centre_row<Integers, false>(row, from, left.column_stride, sizes.depth,
                                                         terms.left_zero);
      // These zeros cancel whatever lies in the weights' padding.
      for (index_t k = sizes.depth; k < round_up(max_of(sizes.depth, 1), Piece); ++k) row[k] = 0;
      product::arrange(inputs, part, row);
    }
    product::template multiply<Piece>(sums, sums_pitch, {weights, Pitch, sizes.columns}, inputs);
    for (index_t first = Piece; Piece < Pitch && first < sizes.depth; first += Piece) {
      product::template multiply<Piece>(more, sums_pitch, {weights + first, Pitch, sizes.columns},
                                        inputs + product::position(first));
      for (int part = 0; part < parts; ++part) {
        for (index_t at = part * sums_pitch; at < part * sums_pitch + sizes.columns; ++at)
          sums[at] += more[at];
      }
    }
    for (int part = 0; part < parts; ++part, result += sizes.columns) {
      const quantised::centring centred{terms.unit,
                                        -row_sums[part] * terms.right_zero * terms.unit};
      fixed::along_row<Integers>(sizes.columns, [&](auto lanes, index_t at,
                                                    auto count) ETCH_LAMBDA {
        using W = decltype(lanes);
        const W own = W::load(sums + part * sums_pitch + at, count);
        terms.result.store(result + at, W::high(centred(own), W::splat(terms.multiplier)), count);
      });
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
