// On the FPU of a Cortex-M4 or M33 a fused multiply-add takes three cycles. A multiplication and an
// addition take one each, as long as the very next instruction does not need the result.
#pragma once

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD::simd {

// An M7 is of the M4's architecture, and is told from it by its later FPU.
#if defined(__ARM_FP) && !defined(__ARM_FEATURE_MVE) &&                       \
    ((defined(__ARM_ARCH_7EM__) && !defined(__ARM_FEATURE_NUMERIC_MAXMIN)) || \
     defined(__ARM_ARCH_8M_MAIN__))
inline constexpr bool has_slow_fma = true;

template <class Float>
ETCH_INLINE Float add_unfused(Float sum, Float product) {
  Float result;
  asm("vadd.f32 %0, %1, %2" : "=t"(result) : "t"(sum), "t"(product));
  return result;
}

// The loads lie together, so that all but the first take one cycle.
template <int Line>
ETCH_INLINE void add_line_apart(float (&sums)[4][4], const float* const (&rows)[4],
                                const float* weights) {
  float x[4];
  float w[4];
  asm volatile(
      "vldr %0, [%8, #%c13]\n vldr %1, [%9, #%c13]\n vldr %2, [%10, #%c13]\n"
      "vldr %3, [%11, #%c13]\n vldr %4, [%12, #(4 * %c13)]\n vldr %5, [%12, #(4 * %c13 + 4)]\n"
      "vldr %6, [%12, #(4 * %c13 + 8)]\n vldr %7, [%12, #(4 * %c13 + 12)]"
      : "=t"(x[0]), "=t"(x[1]), "=t"(x[2]), "=t"(x[3]), "=t"(w[0]), "=t"(w[1]), "=t"(w[2]),
        "=t"(w[3])
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(weights), "n"(4 * Line)
      : "memory");
  ETCH_UNROLL
  for (int row = 0; row < 4; ++row) {
    float first;
    float second;
    asm volatile(
        "vmul.f32 %4, %6, %7\n vmul.f32 %5, %6, %8\n vadd.f32 %0, %0, %4\n vadd.f32 %1, %1, %5\n"
        "vmul.f32 %4, %6, %9\n vmul.f32 %5, %6, %10\n vadd.f32 %2, %2, %4\n vadd.f32 %3, %3, %5"
        : "+t"(sums[row][0]), "+t"(sums[row][1]), "+t"(sums[row][2]), "+t"(sums[row][3]),
          "=&t"(first), "=&t"(second)
        : "t"(x[row]), "t"(w[0]), "t"(w[1]), "t"(w[2]), "t"(w[3]));
  }
}

// Adds the products of `length` elements of four rows, from `start` on, with as many lines of four
// weights, and leaves `weights` past those.
ETCH_INLINE void add_run_apart(float (&sums)[4][4], const float* const (&rows)[4], index_t start,
                               const float*& weights, index_t length) {
  const float* at[4] = {rows[0] + start, rows[1] + start, rows[2] + start, rows[3] + start};
  const float* const end = weights + 4 * length;
  const auto advance = [&](index_t lines) ETCH_LAMBDA {
    ETCH_UNROLL
    for (const float*& row : at) row += lines;
    weights += 4 * lines;
  };
  if (length % 2 != 0) {
    add_line_apart<0>(sums, at, weights);
    advance(1);
  }
  while (weights != end) {
    add_line_apart<0>(sums, at, weights);
    add_line_apart<1>(sums, at, weights);
    advance(2);
  }
}
#else
inline constexpr bool has_slow_fma = false;
template <class Float>
Float add_unfused(Float sum, Float product) = delete;
template <class T>
void add_run_apart(T (&sums)[4][4], const T* const (&rows)[4], index_t start, const T*& weights,
                   index_t length) = delete;
#endif

}  // namespace etch::ETCH_BUILD::simd
