// The parts of the back ends that a model with no floats does without: `grouped_floats`, which a
// back end's own header only declares, and Helium's conversions.
#pragma once

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/arm_dsp_floats.hpp")
#include "etch/simd/arm_dsp_floats.hpp"
#endif
#if __has_include("etch/simd/helium_conversions.hpp") && defined(__ARM_FEATURE_MVE) && \
                  !defined(__ARM_BIG_ENDIAN)
#include "etch/simd/helium_conversions.hpp"
#endif
