// What code for a Cortex-M55 runs on when the flags leave Helium out, as Zephyr's do with no FPU:
// the DSP extension, with a GEMM microkernel that reads weights packed for Helium.
#pragma once

#include "etch/simd/arm_dsp_basics.hpp"

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd {

template <class HeliumPacking>
struct helium_fallback_integers : arm_dsp_basic_integers {
  using microkernels = microkernel_table<HeliumPacking>;
  using packing = HeliumPacking;

  // One row by a panel of four filters: 23 instructions for 16 products. A compiler spills the
  // sums of any larger tile.
  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    constexpr index_t run = Product::tile.run;
    static_assert(Product::tile.panel == int32s::lanes);
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      for (index_t row = 0; row < job.rows(); ++row) {
        const std::int8_t* inputs = job.patches + row * Product::patch_stride;
        const std::int8_t* weights = job.weights + column * Product::padded_depth;
        int32s sums = job.template bias<int32s>(column);
        for (index_t left = Product::depth / run; left > 0; --left) {
          sums = plus_run<run, run>(sums, inputs, weights);
          inputs += run;
          weights += run * int32s::lanes;
        }
        sums = plus_run<run, Product::depth % run>(sums, inputs, weights);
        job.template writer<int32s>(column)(row, sums);
      }
    }
  }

 private:
  // Four bytes as two pairs of 16 bits.
  struct pairs {
    word even, odd;
  };

  // Volatile, because the scheduler otherwise starts later loads early and spills them. The
  // operands are plain variables, since GCC would keep a struct that holds one in memory.
  ETCH_INLINE static pairs widened(const std::int8_t* bytes) {
    word even;
    word odd = dsp::load(bytes);
    asm volatile("sxtb16 %0, %1\n sxtb16 %1, %1, ror #8" : "=&r"(even), "+r"(odd) : : "memory");
    return {even, odd};
  }
  ETCH_INLINE static word plus_dot(word sum, pairs x, pairs w) {
    asm volatile("smlad %0, %1, %2, %0\n smlad %0, %3, %4, %0"
                 : "+r"(sum)
                 : "r"(x.even), "r"(w.even), "r"(x.odd), "r"(w.odd));
    return sum;
  }

  // The last word may reach past Count, where the weights are zeros.
  template <index_t Run, index_t Count>
  ETCH_INLINE static int32s plus_run(int32s sums, [[maybe_unused]] const std::int8_t* inputs,
                                     [[maybe_unused]] const std::int8_t* weights) {
    ETCH_UNROLL
    for (index_t k = 0; k < Count; k += 4) {
      pairs x = widened(inputs + k);  // if it were const, GCC would keep it in memory
      ETCH_UNROLL
      for (int filter = 0; filter < int32s::lanes; ++filter)
        sums.lane[filter] = plus_dot(sums.lane[filter], x, widened(weights + filter * Run + k));
    }
    return sums;
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
