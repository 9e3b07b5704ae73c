// RISC-V's vector extension 1.0. Vectors have fixed numbers of lanes, which Clang maps to groups of
// registers, so the code is right at every vector length from 128 bits.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

struct rvv_packing {
  static constexpr byte_tile tile{"rvv_packing", 16, 1, 1, 6, 16, 16, false};
  static constexpr microkernel_cost cost{0.25F};
};
using rvv_microkernels = microkernel_table<rvv_packing>;
inline constexpr description rvv_description{
    "rvv", "rvv", 16, 16, false, rvv_microkernels::list, "ETCH_HAS_RVV"};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__riscv_v) && __riscv_v >= 1000000 && defined(__clang__)
#define ETCH_HAS_RVV 1  // NOLINT(cppcoreguidelines-macro-usage)

#include "etch/simd/rvv_floats.hpp"
#include "etch/simd/rvv_lanes.hpp"

namespace etch::ETCH_BUILD::simd {

struct rvv_integers : portable_integers {
  using microkernels = rvv_microkernels;
  using packing = rvv_packing;

  using lanes = rvv_lanes<64>;
  using vector = int_vector<std::int32_t, lanes>;
  // Sums take twice the registers of their terms.
  template <int Bits, index_t Depth, int Parts>
  using row_tile = std::conditional_t<
      Depth * Bits % 256 == 0 || Depth * Bits >= 1024,
      vector_row_tile<lanes, 2, Bits, Depth, Parts>,
      vector_row_tile<rvv_lanes<Depth * Bits % 128 == 0 ? 32 : 16>, 4, Bits, Depth, Parts>>;

  using int32s = vector;
  using long_int32s = int32s;

  using factor = lanes::raw<std::int8_t, std::int32_t>;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) {
    return rvv_load<int32s::lanes>(weights);
  }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return sums + int32s::widen(inputs) * int32s(__builtin_convertvector(weights, lanes::words));
  }

  static constexpr index_t chunk = 16;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    rvv_store<chunk>(to, rvv_load<chunk>(from), chunk);
  }

  // Three rows by sixteen filters: a scalar load and a multiplication for each row and depth. With
  // more rows, Clang spills at 128 bits.
  template <class Product>
  ETCH_NOINLINE static void multiply(const Product job) {
    constexpr index_t rows = Product::max_rows % 3 == 0 ? 3 : Product::max_rows % 2 == 0 ? 2 : 1;
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      const std::int8_t* const panel = job.weights + column * Product::padded_depth;
      for (index_t first = 0; first < job.rows(); first += rows) {
        const std::int8_t* const patches = job.patches + first * Product::patch_stride;
        int32s sums[rows];
        ETCH_UNROLL
        for (int32s& row : sums) row = job.template bias<int32s>(column);
#pragma clang loop unroll_count(8)
        for (index_t k = 0; k < Product::depth; ++k) {
          const int32s weights = int32s::widen(panel + k * int32s::lanes);
          ETCH_UNROLL
          for (index_t row = 0; row < rows; ++row) {
            sums[row] =
                sums[row] + weights * int32s::splat(patches[row * Product::patch_stride + k]);
          }
        }
        auto write = job.template writer<int32s>(column);
        ETCH_UNROLL
        for (index_t row = 0; row < rows; ++row) write(first + row, sums[row]);
      }
    }
  }
};

struct rvv : portable {
  static constexpr const char* name = "rvv";
  using integers = rvv_integers;
  using floats = rvv_floats;
  // At 128 bits the sums take 24 of the 32 registers.
  static constexpr int tile_rows = 6;
  static constexpr int tile_vectors = 2;
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct rvv : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
