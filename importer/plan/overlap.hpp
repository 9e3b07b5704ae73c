// Checks that a step which runs in place is correct. This belongs to the plan's verifier, so it
// works from addresses and strides, independently of how the planner decided.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

// Whether the step has read each byte of `buffer` for the last time before its result overwrites
// it.
bool overlap_is_harmless(const Plan& plan, const Step& step, int buffer);

}  // namespace etch::importer
