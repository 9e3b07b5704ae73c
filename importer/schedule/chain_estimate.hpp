// The RAM and the time of a chain, from its timetable alone. Planning it would be exact, but is too
// slow to do for every candidate.
#pragma once

#include "cost/block_prices.hpp"
#include "schedule/survey.hpp"
#include "schedule/timetable.hpp"

namespace etch::importer {

// Where a chain lies in the plain plan.
struct Stretch {
  std::vector<const Buffer*> held;  // in the arena from before the chain starts
  int end_step;
};

// Of the arena, at the fullest.
std::int64_t chain_bytes(const Survey& survey, const Timetable& members, const Stretch& stretch,
                         const Settings& settings);
// Beyond what the same layers take one at a time.
double added_cycles(const Survey& survey, const Timetable& members, const BlockPrices& prices);

}  // namespace etch::importer
