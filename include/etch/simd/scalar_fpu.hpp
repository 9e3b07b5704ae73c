// Multiply-add for the FPU of a Cortex-M4 or M33, where the fused instruction takes three cycles. A
// multiplication and an addition take one each, as long as the very next instruction does not need
// the result, so these routines keep the two apart.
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

// The assembly below is volatile, so that it runs in the order written. Then loads stay together,
// and all but the first take one cycle.
template <class Float>
ETCH_INLINE Float load_in_order(const Float* from) {
  Float value;
  asm volatile("vldr %0, %1" : "=t"(value) : "Uv"(*from));
  return value;
}

// sums[row][First + column] += x[row] * w[column]. Each product is added after the next has
// started.
template <int First, int Rows, int Width, int Columns>
ETCH_INLINE void add_products_unfused(float (&sums)[Rows][Width], const float (&x)[Rows],
                                      const float (&w)[Columns]) {
  const auto multiply = [&](int at) ETCH_LAMBDA {
    float product;
    asm volatile("vmul.f32 %0, %1, %2"
                 : "=t"(product)
                 : "t"(x[at / Columns]), "t"(w[at % Columns]));
    return product;
  };
  float next = multiply(0);
  ETCH_UNROLL
  for (int at = 0; at < Rows * Columns; ++at) {
    const float product = next;
    if (at + 1 < Rows * Columns) next = multiply(at + 1);
    asm volatile("vadd.f32 %0, %0, %1"
                 : "+t"(sums[at / Columns][First + at % Columns])
                 : "t"(product));
  }
}

// Two floats as a vector, with only what a depthwise tile needs. That is enough to keep each
// product apart from its sum, and leaves registers for a wide tile.
struct float_pair {
  using V = float_pair;
  using element = float;
  static constexpr int lanes = 2;
  static constexpr bool can_gather = true;

  float first, second;

  float_pair() = default;
  ETCH_INLINE float_pair(float value) : first(value), second(value) {}
  ETCH_INLINE float_pair(float a, float b) : first(a), second(b) {}

  ETCH_INLINE static V load(const float* from) { return gather(from, 1); }
  template <class Whole = int>
  ETCH_INLINE static V gather(const float* from, index_t stride, Whole /*count*/ = {}) {
    V both;
    asm volatile("vldr %0, %2\n vldr %1, %3"
                 : "=t"(both.first), "=t"(both.second)
                 : "Uv"(from[0]), "Uv"(from[stride]));
    return both;
  }
  ETCH_INLINE void store(float* to) const {
    to[0] = first;
    to[1] = second;
  }
  ETCH_INLINE static V fma(V a, V b, V sum) {
    float one;
    float other;
    asm volatile(
        "vmul.f32 %2, %4, %6\n vmul.f32 %3, %5, %7\n vadd.f32 %0, %0, %2\n vadd.f32 %1, %1, %3"
        : "+t"(sum.first), "+t"(sum.second), "=&t"(one), "=&t"(other)
        : "t"(a.first), "t"(a.second), "t"(b.first), "t"(b.second));
    return sum;
  }
};
#else
inline constexpr bool has_slow_fma = false;
template <class Float>
Float add_unfused(Float sum, Float product) = delete;
template <class Float>
Float load_in_order(const Float* from) = delete;
template <int First, class Sums, class Inputs, class Weights>
void add_products_unfused(Sums& sums, const Inputs& x, const Weights& w) = delete;
using float_pair = float;
#endif

}  // namespace etch::ETCH_BUILD::simd
