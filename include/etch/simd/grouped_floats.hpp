// Defines each back end's `grouped_floats`, which its own header only declares, so that a model
// with no floats does without them.
#pragma once

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/arm_dsp_floats.hpp")
#include "etch/simd/arm_dsp_floats.hpp"
#endif
