// The back end that hand-written code gets: the best one that this compiler and its flags allow.
#pragma once

#include "etch/simd/portable.hpp"

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/arm_dsp.hpp")
#include "etch/simd/arm_dsp.hpp"
#endif
#if __has_include("etch/simd/desktop.hpp")
#include "etch/simd/desktop.hpp"
#endif
#if __has_include("etch/simd/helium.hpp")
#include "etch/simd/helium.hpp"
#endif
#if __has_include("etch/simd/hvx.hpp")
#include "etch/simd/hvx.hpp"
#endif
#if __has_include("etch/simd/rv32.hpp")
#include "etch/simd/rv32.hpp"
#endif
#if __has_include("etch/simd/rvv.hpp")
#include "etch/simd/rvv.hpp"
#endif
#if __has_include("etch/simd/thumb1.hpp")
#include "etch/simd/thumb1.hpp"
#endif

namespace etch::ETCH_BUILD::simd {

#if defined(ETCH_HAS_DESKTOP_INTEGERS) && defined(ETCH_HAS_XSIMD)
using native = desktop<xsimd_backend<>>;
#elif defined(ETCH_HAS_DESKTOP_INTEGERS)
using native = desktop<portable>;
#elif defined(ETCH_HAS_HELIUM)
using native = helium;
#elif defined(ETCH_HAS_ARM_DSP) && __has_include("etch/simd/arm_dsp.hpp")
using native = arm_dsp;
#elif defined(ETCH_HAS_ARM_DSP)
using native = helium;  // its fallback is all that this folder has for the DSP extension
#elif defined(ETCH_HAS_HVX)
using native = hvx;
#elif defined(ETCH_HAS_RVV)
using native = rvv;
#elif defined(ETCH_HAS_RV32)
using native = rv32;
#elif defined(ETCH_HAS_THUMB1)
using native = thumb1;
#else
using native = portable;
#endif

}  // namespace etch::ETCH_BUILD::simd
