// RISC-V without vectors, as in the ESP32-C3: many registers, but no multiply-accumulate and no
// addressing that steps a pointer.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

struct rv32_packing {
  static constexpr byte_tile tile{"rv32_packing", 4, 1, 2, 4, 4, 0, true};
  static constexpr microkernel_cost cost{2.3F, 15};
};
using rv32_microkernels = microkernel_table<rv32_packing>;
inline constexpr description rv32_description{"rv32", "rv32", 4,
                                              16,     false,  rv32_microkernels::list};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__riscv_mul) && __riscv_xlen == 32 && !defined(__riscv_32e)
#define ETCH_HAS_RV32 1  // NOLINT(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd {

struct rv32_integers : portable_integers {
  using microkernels = rv32_microkernels;
  using packing = rv32_packing;

  // Up to four rows by four filters, with two products from each multiplication: 68 instructions
  // for 32. A word holds the inputs of two rows, as first + second * 2^16. Each half has room for
  // the sum of two products, and an offset keeps both halves unsigned. The upper halves are summed
  // apart, and the sum of the whole words then tells that of the lower ones.
  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    constexpr index_t depth = Product::padded_depth;
    constexpr index_t pairs = ceil_div(Product::max_rows, 2);
    auto* const inputs = static_cast<word*>(static_cast<void*>(job.widened));
    const std::int8_t* const patches = job.patches;
    ETCH_UNROLL_BY_FOUR
    for (index_t k = 0; k < depth; ++k) {
      ETCH_UNROLL
      for (index_t pair = 0; pair < pairs; ++pair) {
        const std::int8_t* const own = patches + 2 * pair * Product::patch_stride + k;
        const bool has_second = 2 * pair + 1 < Product::max_rows;
        inputs[k * pairs + pair] =
            word(own[0]) + (has_second ? word(own[Product::patch_stride]) << 16U : 0);
      }
    }
    for (index_t column = 0; column < Product::filters; column += 4) {
      tile<pairs> sums;
      sums.template add<depth>(inputs, job.weights + column * depth);
      // The offsets have added this to each sum.
      const W start = job.template bias<W>(column) -
                      W::splat(static_cast<std::int32_t>(word(depth / 2) * offset));
      auto write = job.template writer<W>(column);
      ETCH_UNROLL
      for (index_t pair = 0; pair < pairs; ++pair) {
        write(2 * pair, start + W::from([&](int at) ETCH_LAMBDA {
                          return sums.whole[pair][at] - (sums.upper[pair][at] << 16U);
                        }));
        write(2 * pair + 1, start + W::load(sums.upper[pair]));
      }
    }
  }

 private:
  using word __attribute__((may_alias)) = std::uint32_t;
  using W = int32_array<4>;
  // Two products add up to at least -32512, and at most 32768.
  static constexpr std::uint32_t offset = 0x7FFF;

  template <index_t Pairs>
  struct tile {
    std::uint32_t whole[Pairs][4] = {};
    std::uint32_t upper[Pairs][4] = {};

    // In assembly, because compilers regroup the sums and start later steps early, and then spill.
    template <index_t Depth>
    ETCH_INLINE void add(const word* inputs, const std::int8_t* weights) {
      const std::uint32_t offsets = opaque(offset * 0x10001U);
      _Pragma("GCC unroll 4") for (index_t k = 0; k < Depth; k += 2) {
        std::uint32_t x[2 * Pairs];
        ETCH_UNROLL
        for (index_t at = 0; at < 2 * Pairs; ++at) x[at] = inputs[k * Pairs + at];
        ETCH_UNROLL
        for (int filter = 0; filter < 4; ++filter) {
          const auto first = static_cast<std::uint32_t>(weights[4 * k + filter]);
          const auto second = static_cast<std::uint32_t>(weights[4 * k + 4 + filter]);
          ETCH_UNROLL
          for (index_t pair = 0; pair < Pairs; ++pair) {
            std::uint32_t both;
            std::uint32_t spare;
            asm volatile(
                "mul %2, %4, %5\n mul %3, %6, %7\n add %2, %2, %8\n add %2, %2, %3\n"
                "add %0, %0, %2\n srli %2, %2, 16\n add %1, %1, %2"
                : "+r"(whole[pair][filter]), "+r"(upper[pair][filter]), "=&r"(both), "=&r"(spare)
                : "r"(x[pair]), "r"(first), "r"(x[Pairs + pair]), "r"(second), "r"(offsets)
                : "memory");
          }
        }
      }
    }
  };
};

struct rv32 : portable {
  static constexpr const char* name = "rv32";
  using integers = rv32_integers;
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct rv32 : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
