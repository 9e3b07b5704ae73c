// The parts of the float GEMM that a back end may replace, for its vector type V.
#pragma once

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD::simd {

template <class V>
struct float_microkernel {
  // Whether it has an `add_run` of its own for such a tile, with the meaning of `kernels::add_run`.
  static constexpr bool takes(int /*rows*/, int /*vectors*/, int /*panel*/) { return false; }
  // Keeps the compiler from moving the work on a sum past later loads, where that would do harm.
  ETCH_INLINE static void finish_here(V& /*sum*/) {}
};

}  // namespace etch::ETCH_BUILD::simd

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/helium_gemm.hpp")
#include "etch/simd/helium_gemm.hpp"
#endif
