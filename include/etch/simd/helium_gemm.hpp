// Helium's float GEMM microkernel, for three rows by eight columns.
//
// A multiply-add holds its pipeline for two cycles, and one load or addition can start in the
// second. Compilers put the loads together instead, which takes 15 cycles a step where this
// takes 12.
#pragma once

#include "etch/simd/float_microkernel.hpp"
#include "etch/simd/helium_floats.hpp"

// Without optimisation, GCC cannot find registers for all the operands.
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2) && defined(__OPTIMIZE__)

namespace etch::ETCH_BUILD::simd {

template <>
struct float_microkernel<helium_floats> {
  static constexpr bool takes(int rows, int vectors, int panel) {
    return rows == 3 && vectors == 2 && panel % 8 == 0;
  }

  // Clang would put the sum off, and spill its operands.
  ETCH_INLINE static void finish_here(helium_floats& sum) { asm volatile("" : "+w"(sum.raw)); }

  // Each step starts the loads of the next, so the
  // last one stands outside the loop.
  template <index_t KnownStride>
  ETCH_INLINE static void add_run(helium_floats (&sums)[3][2], const float* const (&rows)[3],
                                  index_t offset, index_t step, const float*& weights,
                                  index_t depth_stride, index_t length) {
    if (length <= 0) return;
    index_t a;
    index_t b;
    index_t c = length - 1;
    float32x4_t low;
    float32x4_t high;
    asm volatile(
        R"(
      .macro etch_next_weights
        .if %c[known]
          vldrw.32 %q[low], [%[weights], #%c[known]]!
        .else
          add %[weights], %[weights], %[stride], lsl #2
          vldrw.32 %q[low], [%[weights]]
        .endif
      .endm
      ldr %[a], [%[row0], %[offset], lsl #2]
      ldr %[b], [%[row1], %[offset], lsl #2]
      vldrw.32 %q[low], [%[weights]]
      wls lr, %[c], 2f
    1:
      vfma.f32 %q[s00], %q[low], %[a]
      ldr %[c], [%[row2], %[offset], lsl #2]
      vfma.f32 %q[s10], %q[low], %[b]
      vldrw.32 %q[high], [%[weights], #16]
      vfma.f32 %q[s20], %q[low], %[c]
      add %[offset], %[offset], %[step]
      vfma.f32 %q[s01], %q[high], %[a]
      ldr %[a], [%[row0], %[offset], lsl #2]
      vfma.f32 %q[s11], %q[high], %[b]
      ldr %[b], [%[row1], %[offset], lsl #2]
      vfma.f32 %q[s21], %q[high], %[c]
      etch_next_weights
      le lr, 1b
    2:
      vfma.f32 %q[s00], %q[low], %[a]
      ldr %[c], [%[row2], %[offset], lsl #2]
      vfma.f32 %q[s10], %q[low], %[b]
      vldrw.32 %q[high], [%[weights], #16]
      vfma.f32 %q[s20], %q[low], %[c]
      vfma.f32 %q[s01], %q[high], %[a]
      vfma.f32 %q[s11], %q[high], %[b]
      vfma.f32 %q[s21], %q[high], %[c]
      .purgem etch_next_weights
    )"
        : [s00] "+w"(sums[0][0].raw), [s01] "+w"(sums[0][1].raw), [s10] "+w"(sums[1][0].raw),
          [s11] "+w"(sums[1][1].raw), [s20] "+w"(sums[2][0].raw), [s21] "+w"(sums[2][1].raw),
          [low] "=&w"(low), [high] "=&w"(high), [a] "=&r"(a), [b] "=&r"(b), [c] "+&r"(c),
          [offset] "+&r"(offset), [weights] "+&r"(weights)
        : [row0] "r"(rows[0]), [row1] "r"(rows[1]), [row2] "r"(rows[2]), [step] "r"(step),
          [stride] "r"(KnownStride != 0 ? step : depth_stride), [known] "n"(4 * KnownStride)
        : "lr", "memory");
    weights += KnownStride;
  }
};

}  // namespace etch::ETCH_BUILD::simd
#endif
