// Estimates of a plan's time, stack and code, made without a compiler. cost/ counts the work of
// each node and has the cores' rates. This file adds what depends on layouts, fusion and loops.
#pragma once

#include "cost/rates.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

// The work of a step in one call of the model. A step in a chain counts once for each block of
// rows. The body of a Loop counts once, since the number of its iterations is unknown.
Work time_work(const Plan& plan, const Step& step, const Settings& settings);
// What is on the stack while the step runs.
Work stack_work(const Plan& plan, const Step& step, const Settings& settings);
// What the code of the whole model is made of.
Work code_work(const Plan& plan, const Settings& settings);

double cycles_of(const Plan& plan, const Step& step, const Settings& settings);
double cycles_of(const Plan& plan, const Settings& settings);

// For a build with -O2. Both are meant to be too high rather than too low.
struct Estimates {
  std::int64_t stack_bytes = 0;
  std::int64_t code_bytes = 0;
};

// Both are 0 on a desktop and on an unknown core, where the budgets count neither.
Estimates estimates_for(const Plan& plan, const Settings& settings);
// An upper bound on the stack of a call, for the generated header. Every target has one.
std::int64_t call_stack_bytes(const Plan& plan, const Settings& settings);

// The extra stack that only unusual input values need, which a measurement therefore misses.
std::int64_t slow_path_stack_bytes(const Plan& plan);
// Whether the size of the step's result, or of an operand, is known only at run time.
bool has_run_time_sizes(const Plan& plan, const Step& step);

}  // namespace etch::importer
