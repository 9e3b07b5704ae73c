// What a compiler will add to a plan's RAM and flash, found without one.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

struct Estimates {
  std::int64_t stack_bytes = 0;
  std::int64_t code_bytes = 0;
};

// For -O2, and on the safe side. Both are 0 on a desktop, whose budgets do not count them.
Estimates estimates_for(const Plan& plan, const Settings& settings);

}  // namespace etch::importer
