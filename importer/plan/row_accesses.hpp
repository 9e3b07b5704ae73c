// Simulates a chain tick by tick, and reports which rows of which buffers its steps access. The
// liveness analysis and the plan's verifier both use this.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

// An access to one row, or to a whole buffer if the step does not use it row by row.
struct RowAccess {
  int buffer;
  bool writes;
  std::int64_t first_byte;  // the row lies within these bytes of the buffer
  std::int64_t end_byte;
  std::int64_t position = 0;   // the row's number; a ring holds it in slot `position % ring_rows`
  std::int64_t ring_rows = 0;  // 0 unless it is a row of a ring
};

// `begin` is the step that opens the chain. Bounded extents are taken at their maximum. A step's
// writes are reported before its reads, which is the worst case for overlaps.
void simulate_chain(const Plan& plan, int begin,
                    const std::function<void(const RowAccess&)>& visit);

}  // namespace etch::importer
