// What a schedule may spend, and whether a plan is within what the user has allowed.
#pragma once

#include "plan/cost.hpp"

namespace etch::importer {

// What the default may spend of the time, and what it has to save of the RAM to be worth more code.
inline constexpr double time_allowance = 0.05;
inline constexpr double least_saving = 0.1;

inline bool has_ram_budget(const Settings& settings) {
  return settings.max_ram || !settings.memories.empty();
}

struct Fit {
  std::int64_t ram = 0;
  std::int64_t arena = 0;
  std::int64_t spare = 0;  // of --max-ram
  bool fits = true;
};

inline Fit fit_of(const Plan& plan, const Settings& settings) {
  const std::int64_t spare = settings.max_ram ? *settings.max_ram - plan.ram_bytes() -
                                                    estimates_for(plan, settings).stack_bytes
                                              : 0;
  return {plan.ram_bytes(), plan.arena_bytes, spare, plan.fits_regions() && spare >= 0};
}

}  // namespace etch::importer
