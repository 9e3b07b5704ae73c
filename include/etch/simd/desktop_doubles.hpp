// Vectors of doubles for matrix products. Compilers vectorise element-wise work on doubles
// themselves.
#pragma once

#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::simd {

// Batch is xsimd's.
template <class Batch>
struct xsimd_doubles {
  using V = xsimd_doubles;
  using element = double;
  static constexpr int lanes = static_cast<int>(Batch::size);
  static constexpr bool has_quick_parts = false;

  Batch raw;

  xsimd_doubles() = default;
  ETCH_INLINE xsimd_doubles(double value) : raw(value) {}
  ETCH_INLINE xsimd_doubles(Batch value) : raw(value) {}

  ETCH_INLINE static V load(const double* from) { return Batch::load_unaligned(from); }
  ETCH_INLINE void store(double* to) const { raw.store_unaligned(to); }
  ETCH_INLINE static V load(const double* from, int count) {
    V part(0.0);
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane < count) part.raw.data[lane] = from[lane];
    }
    return part;
  }

  ETCH_INLINE friend V operator+(V a, V b) { return Batch(a.raw.data + b.raw.data); }
  ETCH_INLINE friend V operator*(V a, V b) { return Batch(a.raw.data * b.raw.data); }
  ETCH_INLINE static V fma(V a, V b, V c) { return Batch(a.raw.data * b.raw.data + c.raw.data); }

  template <class Combine>
  ETCH_INLINE static double fold(V value, Combine combine) {
    double result = value.raw.data[0];
    ETCH_UNROLL
    for (int lane = 1; lane < lanes; ++lane) result = combine(result, double{value.raw.data[lane]});
    return result;
  }
};

}  // namespace etch::ETCH_BUILD::simd
