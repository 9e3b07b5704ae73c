// The Cortex-M0, M0+ and M23, whose instruction set is Thumb-1. They have eight registers for
// arithmetic, no long multiplication, and loads that take two cycles.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

struct thumb1_packing {
  static constexpr byte_tile tile{"thumb1_packing", 1, 4, 4, 4, 4, 0, true, true};
  static constexpr microkernel_cost cost{3.2F, 35};
};
struct thumb1_row_packing {
  static constexpr byte_tile tile{"thumb1_row_packing", 4, 1, 1, 1, 4, 0, false};
  static constexpr microkernel_cost cost{4.5F, 50};
};
using thumb1_microkernels = microkernel_table<thumb1_packing, thumb1_row_packing>;
inline constexpr description thumb1_description{"thumb1", "thumb1", 4,
                                                16,       false,    thumb1_microkernels::list};

}  // namespace etch::ETCH_BUILD::simd

#if defined(ETCH_THUMB1) && __ARM_ARCH >= 6 && !defined(__ARM_BIG_ENDIAN)
#define ETCH_HAS_THUMB1 1  // NOLINT(cppcoreguidelines-macro-usage)

#include "etch/simd/thumb1_depthwise.hpp"
#include "etch/simd/thumb1_products.hpp"

namespace etch::ETCH_BUILD::simd {

// thumb1_rows.hpp defines it.
template <index_t Depth, int Parts>
struct thumb1_row_tile;

struct thumb1_integers : portable_integers {
  using microkernels = thumb1_microkernels;
  using packing = thumb1_packing;

  template <int Bits, index_t Depth, int Parts>
  using row_tile = std::conditional_t<Bits == 8, thumb1_row_tile<Depth, Parts>,
                                      portable_row_tile<Bits, Depth, Parts>>;

  using int32s = int32_array<1, thumb::arithmetic>;
  using long_int32s = int32s;
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return {{sums.lane[0] + *inputs * weights}};
  }

  static constexpr bool widens_pieces = true;
  template <class Product, index_t Count>
  ETCH_INLINE static void widen_piece(std::int16_t* widened, index_t row, index_t k,
                                      const std::int8_t* from) {
    thumb::widen<Product::max_rows, Count>(widened + 2 * row + k * Product::max_rows, from);
  }

  template <class Row>
  static constexpr bool slides = Row::stride <= 2;
  template <class Row, class Result>
  ETCH_INLINE static void slide_3x3(const Result& to, const std::int8_t* inputs,
                                    const std::int8_t* weights, index_t top) {
    thumb::slide_3x3<Row>(to, inputs, weights, top);
  }

  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    if constexpr (std::is_same_v<typename Product::packing, thumb1_row_packing>) {
      multiply_one_row(job);
    } else {
      multiply_rows(job);
    }
  }

 private:
  template <class Product>
  ETCH_INLINE static void multiply_rows(const Product& job) {
    constexpr index_t most = Product::max_rows;
    constexpr index_t depth = Product::padded_depth;
    constexpr index_t summed_filters = 8;
    for (index_t row = 0; !Product::is_widened && row < job.rows(); ++row)
      widen_piece<Product, Product::depth>(job.widened, row, 0,
                                           job.patches + row * Product::patch_stride);
    for (index_t first = 0; first < Product::filters; first += summed_filters) {
      const index_t count = min_of(summed_filters, Product::filters - first);
      std::int32_t sums[summed_filters][4];
      const auto sum = [&](auto rows) ETCH_LAMBDA {
        thumb::sum_rows<decltype(rows)::value, most, depth>(
            job.widened, job.weights + first * depth, job.output.parameters + first, sums[0],
            count);
      };
      if (most > 2 && (Product::may_have_rows(1) || Product::may_have_rows(2)) && job.rows() <= 2) {
        sum(std::integral_constant<index_t, min_of(most, 2)>{});
      } else {
        sum(std::integral_constant<index_t, most>{});
      }
      for (index_t at = 0; at < count; ++at) {
        auto write = job.template writer<int32s>(first + at);
        ETCH_UNROLL
        for (index_t row = 0; row < most; ++row) write(row, {{sums[at][row]}});
      }
    }
  }

  template <class Product>
  ETCH_INLINE static void multiply_one_row(const Product& job) {
    using W = int32_array<4, thumb::arithmetic>;
    const std::int32_t total = sum_of<Product::depth>(job.patches);
    for (index_t column = 0; column < Product::filters; column += W::lanes) {
      const W sums = thumb::sum_four_filters<Product::depth>(job.weights + column * Product::depth,
                                                             job.patches, total);
      job.template writer<W>(column)(0, sums + job.template bias<W>(column));
    }
  }
};

struct thumb1 : portable {
  static constexpr const char* name = "thumb1";
  using integers = thumb1_integers;
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct thumb1 : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
