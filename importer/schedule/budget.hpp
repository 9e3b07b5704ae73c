// The trade-off between time and RAM that scheduling makes, and whether a plan fits the user's
// limits.
#pragma once

#include "plan/cost.hpp"

namespace etch::importer {

// The default schedule may be slower than the fastest by `time_allowance`, and uses chains only if
// they save at least `least_saving` of the RAM. Both are fractions.
inline constexpr double time_allowance = 0.05;
inline constexpr double least_saving = 0.1;

inline bool has_ram_budget(const Settings& settings) {
  return settings.max_ram || !settings.memories.empty();
}

struct Fit {
  std::int64_t ram = 0;
  std::int64_t arena = 0;
  std::int64_t spare = 0;  // bytes left under --max-ram; negative if it is exceeded
  bool fits = true;
};

inline Fit fit_of(const Plan& plan, const Settings& settings) {
  const std::int64_t spare = settings.max_ram ? *settings.max_ram - plan.ram_bytes() -
                                                    estimates_for(plan, settings).stack_bytes
                                              : 0;
  return {plan.ram_bytes(), plan.arena_bytes, spare, plan.fits_regions() && spare >= 0};
}

}  // namespace etch::importer
