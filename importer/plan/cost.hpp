// What a plan costs in time, stack and code, found without a compiler. cost/ has the work of each
// node and the cores' rates. This adds what depends on layouts, fusion and loops.
#pragma once

#include "cost/rates.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

// Of all the runs of a step in one call. The body of a Loop counts once.
Work time_work(const Plan& plan, const Step& step, const Settings& settings);
// The stack while a step runs.
Work stack_work(const Plan& plan, const Step& step, const Settings& settings);
Work code_work(const Plan& plan, const Settings& settings);

double cycles_of(const Plan& plan, const Step& step, const Settings& settings);
double cycles_of(const Plan& plan, const Settings& settings);

// For -O2, and on the safe side.
struct Estimates {
  std::int64_t stack_bytes = 0;
  std::int64_t code_bytes = 0;
};

// What the budgets count. Both are 0 on a desktop, and where the core is unknown.
Estimates estimates_for(const Plan& plan, const Settings& settings);
// The most stack that a call takes, on any target.
std::int64_t call_stack_bytes(const Plan& plan, const Settings& settings);

}  // namespace etch::importer
