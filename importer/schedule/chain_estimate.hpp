// Estimates a chain's RAM and time from its timetable alone. Planning it would be exact, but is too
// slow to do for every candidate.
#pragma once

#include "cost/block_prices.hpp"
#include "schedule/survey.hpp"
#include "schedule/timetable.hpp"

namespace etch::importer {

// Where a chain lies in the baseline plan, which runs layer by layer.
struct Stretch {
  std::vector<const Buffer*> held;  // buffers that are live when the chain starts
  int end_step;
};

// The arena's peak size during the chain.
std::int64_t chain_bytes(const Survey& survey, const Timetable& members, const Stretch& stretch,
                         const Settings& settings);
// The cycles that the chain takes beyond running the same layers one at a time.
double added_cycles(const Survey& survey, const Timetable& members, const BlockPrices& prices);

}  // namespace etch::importer
