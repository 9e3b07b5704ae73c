// The back end that hand-written code gets: the best one that this compiler and its flags allow.
#pragma once

#include "etch/simd/portable.hpp"
#include "etch/simd/xsimd.hpp"

namespace etch::simd {

#if defined(ETCH_HAS_XSIMD)
using native = xsimd_backend<>;
#else
using native = portable;
#endif

}  // namespace etch::simd
