// The product of two int8 matrices that are both computed, through the back end's int8 microkernel.
// The right matrix is packed at run time, as a dense layer's weights are at import. That pays once
// a few rows share it. The microkernel gives exact sums, so the bits are those of matmul.hpp.
//
// With zero points p and q, the sum of (a - p) * (b - q) is that of a * b, less p times the sum of
// b - q, less q times the sum of a. The second term is a column's bias, and the third a row's.
#pragma once

#include "etch/kernels/quantised/matmul.hpp"
#include "etch/kernels/quantised/product.hpp"
#include "etch/simd/copy_rows.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// Where each piece of the scratch starts. The packed matrix comes first.
struct packed_matmul_plan {
  static constexpr index_t fewest_rows = 4;

  filter_bank bank;

  constexpr packed_matmul_plan(const simd::byte_tile& tile, index_t depth, index_t columns)
      : bank{tile, form::sums, 1, columns, depth, 1} {}

  // Whole vectors of sums are stored.
  [[nodiscard]] constexpr index_t sums_pitch() const { return bank.parameter_stride(); }
  // Only biases are stored. The microkernel's other arrays of parameters lie over those, unless it
  // needs a second bias.
  [[nodiscard]] constexpr index_t parameter_stride() const {
    return bank.has_unsigned_biases() ? sums_pitch() : 0;
  }
  [[nodiscard]] constexpr index_t second_bias() const {
    return common_arrays(form::sums) * parameter_stride();
  }
  [[nodiscard]] constexpr index_t block_size() const {
    return bank.tile.rows * bank.padded_depth() + bank.tile.slack;
  }

  [[nodiscard]] constexpr index_t biases() const {
    return scratch_for<std::int8_t>(bank.value_count());
  }
  [[nodiscard]] constexpr index_t patches() const {
    return biases() + scratch_for<std::int32_t>(second_bias() + sums_pitch());
  }
  [[nodiscard]] constexpr index_t widened() const {
    return patches() + scratch_for<std::int8_t>(block_size());
  }
  [[nodiscard]] constexpr index_t sums() const {
    return widened() + scratch_for<std::int16_t>(bank.tile.widens ? block_size() : 0);
  }
  [[nodiscard]] constexpr index_t scratch() const {
    return sums() + scratch_for<std::int32_t>(bank.tile.rows * sums_pitch());
  }
};

// An output stage that only stores the sums, in rows that have room for whole vectors.
template <index_t ParameterStride, index_t Pitch>
struct stored_sums : requantiser<form::sums, ParameterStride, Pitch, 1> {
  using base = requantiser<form::sums, ParameterStride, Pitch, 1>;

  template <class W>
  struct columns : base::template columns<W> {
    ETCH_INLINE void write(index_t row, W sums) const { sums.store(this->output + row * Pitch); }
  };
  template <class W>
  [[nodiscard]] ETCH_INLINE columns<W> at(index_t column, index_t count) const {
    return {base::template at<W>(column, count)};
  }
  static constexpr bool asymmetric() { return false; }
};

// A matrix whose sizes and strides are constants.
template <index_t Rows, index_t Columns, index_t RowStride, index_t ColumnStride>
struct fixed_matrix {
  static constexpr index_t rows = Rows;
  static constexpr index_t columns = Columns;
  static constexpr index_t row_stride = RowStride;
  static constexpr index_t column_stride = ColumnStride;
};

// Left and Right are `fixed_matrix` types. The result is row-major.
template <class Integers, class Left, class Right>
class packed_matmul {
  using packing = typename Integers::packing;
  static constexpr index_t depth = Right::rows;
  static constexpr index_t columns = Right::columns;
  static constexpr packed_matmul_plan plan{packing::tile, depth, columns};
  static constexpr index_t padded_depth = plan.bank.padded_depth();
  static constexpr index_t pitch = plan.sums_pitch();
  static constexpr index_t block = min_of(packing::tile.rows, Left::rows);
  using output_stage = stored_sums<plan.parameter_stride(), pitch>;

 public:
  ETCH_NOINLINE static void run(std::int8_t* result, const std::int8_t* left,
                                const std::int8_t* right, const quantised::matrix_product& terms,
                                void* scratch) {
    auto* const weights = static_cast<std::int8_t*>(scratch);
    auto* const biases = piece<std::int32_t, plan.biases()>(scratch);
    auto* const patches = piece<std::int8_t, plan.patches()>(scratch);
    auto* const widened = piece<std::int16_t, plan.widened()>(scratch);
    auto* const sums = piece<std::int32_t, plan.sums()>(scratch);
    pack_right(weights, biases, right, terms);
    for (index_t y = 0; y < Left::rows; y += block) {
      const index_t rows = Left::rows % block == 0 ? block : min_of(block, Left::rows - y);
      simd::copy_rows<Integers, 1, depth, padded_depth, Left::row_stride, Left::column_stride>(
          reinterpret_cast<char*>(patches),
          reinterpret_cast<const char*>(left + y * Left::row_stride), rows);
      multiply<Integers>(product<packing, depth, columns, padded_depth, block,
                                 Left::rows % block != 0, output_stage, Left::rows % block>{
          patches, widened, weights, nullptr, rows, {{sums, biases, biases}}});
      finish(result + y * columns, sums, patches, rows, terms);
    }
  }

 private:
  // The layout repeats after so many depths. These are their places in a panel's first filter.
  static constexpr index_t period = max_of(packing::tile.run, 4);
  static constexpr auto places = [] {
    struct {
      index_t of[period];
    } all{};
    for (index_t k = 0; k < period; ++k) all.of[k] = packing::tile.offset_in_panel(0, k);
    return all;
  }();

  template <class T, index_t Offset>
  ETCH_INLINE static T* piece(void* scratch) {
    return static_cast<T*>(static_cast<void*>(static_cast<char*>(scratch) + Offset));
  }

  ETCH_NOINLINE static void pack_right(std::int8_t* weights, std::int32_t* biases,
                                       const std::int8_t* right,
                                       const quantised::matrix_product& terms) {
    constexpr index_t panel = packing::tile.panel;
    constexpr index_t run = packing::tile.run;
    static_assert(!packing::tile.pairs_filters);
    for (index_t column = 0; column < columns; ++column) {
      std::int8_t* to = weights + column / panel * panel * padded_depth + column % panel * run;
      const std::int8_t* from = right + column * Right::column_stride;
      std::int32_t total = 0;
      const auto copy = [&](index_t count, index_t with_padding) ETCH_LAMBDA {
        std::int32_t values[period];
        ETCH_UNROLL
        for (index_t k = 0; k < with_padding; ++k)
          values[k] = k < count ? from[k * Right::row_stride] : 0;
        ETCH_UNROLL
        for (index_t k = 0; k < with_padding; ++k) {
          to[places.of[k]] = static_cast<std::int8_t>(values[k]);
          total += values[k];
        }
      };
      for (index_t trips = depth / period; trips > 0; --trips) {
        copy(period, period);
        to += period * panel;
        from += period * Right::row_stride;
      }
      copy(depth % period, padded_depth - depth / period * period);
      biases[column] = terms.left_zero * (std::int32_t{depth} * terms.right_zero - total);
      if constexpr (plan.second_bias() > 0)
        biases[plan.second_bias() + column] = biases[column] - 128 * total;
    }
  }

  ETCH_NOINLINE static void finish(std::int8_t* to, const std::int32_t* sums,
                                   const std::int8_t* patch, index_t rows,
                                   const quantised::matrix_product& given) {
    // A local copy, so that the compiler knows that stores cannot change it.
    const quantised::matrix_product terms = given;
    for (; rows > 0; --rows, to += columns, sums += pitch, patch += padded_depth) {
      const std::int32_t total = Integers::template sum_of<depth>(patch);
      const quantised::centring centred{terms.unit, -total * terms.right_zero * terms.unit};
      fixed::along_row_in_groups<Integers, 4>(
          columns, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
            using W = decltype(lanes);
            const W steps = W::high(centred(W::load(sums + at, count)), W::splat(terms.multiplier));
            terms.result.store(to + at, steps, count);
          });
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
