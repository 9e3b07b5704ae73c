// The int8 matrix product: rows of gathered patches by packed filters, finished in registers.
#pragma once

#include <type_traits>

#include "etch/kernels/quantised/bytes.hpp"
#include "etch/kernels/quantised/filter_bank.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

template <form Kind>
using output_of = std::conditional_t<Kind == form::sums, std::int32_t, std::int8_t>;

// Where a kernel puts its sums: rows are pixels and columns are filters.
template <form Kind, index_t ParameterStride, index_t RowStride, index_t ColumnStride>
struct requantiser {
  static constexpr form kind = Kind;
  static constexpr bool is_plain = Kind == form::plain;
  static constexpr bool rounds_plainly = is_plain || Kind == form::limited;
  static constexpr index_t parameter_stride = ParameterStride;
  static constexpr index_t row_stride = RowStride;
  static constexpr index_t column_stride = ColumnStride;

  output_of<Kind>* output;
  const std::int32_t* header;
  const std::int32_t* parameters;  // those of the first column

  [[nodiscard]] ETCH_INLINE std::int32_t zero() const { return header[header::output_zero]; }
  [[nodiscard]] ETCH_INLINE bool asymmetric() const {
    return !rounds_plainly && header[header::asymmetric] != 0;
  }
  [[nodiscard]] ETCH_INLINE quantised::range limits() const {
    return {header[header::low], header[header::high]};
  }
  [[nodiscard]] ETCH_INLINE bool rounds_to_even() const {
    return !rounds_plainly && header[header::to_even] != 0;
  }
  template <class W>
  [[nodiscard]] ETCH_INLINE W bias(index_t column) const {
    return W::load(parameters + column);
  }
  template <class W>
  [[nodiscard]] ETCH_INLINE W raised_bias(index_t column) const {
    return W::load(parameters + column + common_arrays(Kind) * ParameterStride);
  }

  // The constants of one vector of columns, held for every row.
  template <class W>
  struct columns {
    output_of<Kind>* output;
    const std::int32_t* weight_zeros;
    W multipliers;
    output_stage stage;
    int count;

    // What the weights' zero points add, given the sums of the inputs that met them.
    [[nodiscard]] ETCH_INLINE W correction(W input_sums) const {
      return input_sums * W::load(weight_zeros);
    }
    // `sums` include the bias.
    [[nodiscard]] ETCH_INLINE W finished(W sums) const {
      if constexpr (Kind == form::sums) return sums;
      return requantise<Kind == form::plain>(sums, multipliers, stage);
    }
    ETCH_INLINE void write(index_t row, W sums) const {
      put(output + row * RowStride, ColumnStride, finished(sums), count);
    }
  };

  template <class W>
  [[nodiscard]] ETCH_INLINE columns<W> at(index_t column, index_t column_count) const {
    return {output + column * ColumnStride,
            parameters + column + (Kind == form::plain ? 0 : 2 * ParameterStride),
            W::load(parameters + column + ParameterStride),
            {zero(), limits(), header[header::bits], rounds_to_even()},
            lanes_in_use<W>(column, column_count)};
  }
};

// One call of a product. The type holds every loop count, and layers that agree share the code.
// There are at most MaxRows rows, and exactly that many unless Ragged. Fewer is then the only other
// count, or 0 if there may be any. With Widened the caller fills `widened` instead of `patches`.
template <class Packing, index_t Depth, index_t Filters, index_t PatchStride, index_t MaxRows,
          bool Ragged, class Requantiser, index_t Fewer = 0, bool Widened = false>
struct product {
  using packing = Packing;
  static constexpr simd::byte_tile tile = Packing::tile;
  static constexpr index_t depth = Depth;
  static constexpr index_t padded_depth = round_up(Depth, tile.depth_step);
  static constexpr index_t filters = Filters;
  static constexpr index_t patch_stride = PatchStride;
  static constexpr index_t max_rows = MaxRows;
  static constexpr bool is_widened = Widened;
  static constexpr bool may_have_rows(index_t count) {
    return count == MaxRows || (Ragged && (Fewer == 0 || count == Fewer));
  }

  // Each has room for MaxRows. Rows past `rows()`, and depth past `depth`, hold any bytes.
  const std::int8_t* patches;
  std::int16_t* widened;
  const std::int8_t* weights;
  const std::int32_t* patch_sums;  // only for weights with zero points
  index_t row_count;
  Requantiser output;

  [[nodiscard]] ETCH_INLINE index_t rows() const { return Ragged ? row_count : MaxRows; }
  template <class W>
  [[nodiscard]] ETCH_INLINE W bias(index_t column) const {
    return output.template bias<W>(column);
  }

  // A function of (row, sums with their bias) that finishes one vector of columns. GCC keeps it in
  // registers only if the variable that holds it is not const.
  template <class W>
  [[nodiscard]] ETCH_INLINE auto writer(index_t column) const {
    return [columns = output.template at<W>(column, Filters), used = rows(),
            asymmetric = output.asymmetric(), inputs = patch_sums](index_t row, W sums)
               ETCH_LAMBDA {
                 if (row >= used) return;
                 if (asymmetric) sums = sums + columns.correction(W::splat(inputs[row]));
                 columns.write(row, sums);
               };
  }
};

// Reads every packing, in tiles of two rows by up to four filters.
template <class Product>
ETCH_NOINLINE void multiply_portably(const Product& job) {
  constexpr simd::byte_tile tile = Product::tile;
  constexpr int rows = Product::max_rows % 2 == 0 ? 2 : 1;
  using W = simd::int32_array<static_cast<int>(min_of(tile.panel, 4))>;
  for (index_t column = 0; column < Product::filters; column += W::lanes) {
    const index_t lane = tile.panel > W::lanes ? column % tile.panel : 0;
    const std::int8_t* const panel = job.weights + (column - lane) * Product::padded_depth;
    for (index_t first = 0; first < job.rows(); first += rows) {
      const std::int8_t* const patches = job.patches + first * Product::patch_stride;
      W sums[rows];
      ETCH_UNROLL
      for (W& row : sums) row = job.template bias<W>(column);
      ETCH_UNROLL_SHORT_STEPS(18)
      for (index_t k = 0; k < Product::depth; ++k) {
        const W weights = W::from(
            [&](int at) ETCH_LAMBDA { return Product::tile.weight_in(panel, lane + at, k); });
        ETCH_UNROLL
        for (int row = 0; row < rows; ++row) {
          sums[row] = sums[row] + weights * W::splat(patches[row * Product::patch_stride + k]);
        }
      }
      auto write = job.template writer<W>(column);
      ETCH_UNROLL
      for (int row = 0; row < rows; ++row) write(first + row, sums[row]);
    }
  }
}

// compressed.hpp defines these, for the few layers whose weights take less than a byte each.
template <class Product>
ETCH_NOINLINE auto multiply_sparsely(const Product& job);
template <class Packing>
ETCH_NOINLINE auto expand_nibbles(std::int8_t* bytes, const std::int8_t* nibbles, index_t count);

// `Integers` have a microkernel for the product's packing, or else are the portable ones.
template <class Integers, bool IsSparse = false, class Product>
ETCH_INLINE void multiply(Product job) {
  std::int32_t patch_sums[Product::max_rows];
  if (job.output.asymmetric()) {
    for (index_t row = 0; row < job.rows(); ++row) {
      patch_sums[row] =
          Integers::template sum_of<Product::depth>(job.patches + row * Product::patch_stride);
    }
    job.patch_sums = patch_sums;
  }
  if constexpr (IsSparse) {
    multiply_sparsely(job);
  } else if constexpr (std::is_same_v<Integers, simd::portable_integers>) {
    multiply_portably(job);
  } else {
    Integers::multiply(job);
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
