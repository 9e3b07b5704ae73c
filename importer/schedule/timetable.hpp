// The timetable of a chain or a stream: when each member computes which rows, and how large its
// ring has to be. It is plain integer arithmetic, with no graph edits, so a search can try many.
// See chain.hpp for the terms.
#pragma once

#include <algorithm>

#include "schedule/row_rule.hpp"

namespace etch::importer {

// Block k of a member is its rows from k * rows - lag on, and is computed at tick offset + k *
// period. Rows outside the tensor are computed like any others, but never used. A stream is an
// endless chain, in which each call computes the next `blocks` blocks.
struct Member {
  int node;  // its index in the graph
  const RowRule* rule;
  std::int64_t height;       // its result's rows, or their bound
  std::vector<int> sources;  // for each input, the member that makes it, or -1
  bool is_static = true;     // its height is a constant
  bool is_exit = false;      // its whole result is needed after the chain

  std::int64_t rows = 1;
  std::int64_t lag = 0;
  std::int64_t blocks = 1;  // in one call
  std::int64_t period = 1;
  std::int64_t offset = 0;
  int stage = 0;               // members of one stage run together, and pass blocks as plain values
  std::int64_t ring = 0;       // the rows in its ring; 0 if it needs none
  bool is_read_later = false;  // a later call of the stream reads its ring

  // The last of its sources, or -1.
  [[nodiscard]] int source() const { return sources.empty() ? -1 : std::ranges::max(sources); }
};

// The input rows that a member reads for its block 0, and how far they move with each block.
struct Reading {
  std::int64_t first;
  std::int64_t count;
  std::int64_t advance;

  explicit Reading(const Member& reader);
  // Whether they are always within the source's current block, so that no ring is needed.
  [[nodiscard]] bool is_within_block(const Member& reader, const Member& source) const;
  // Whether they never wrap around the end of the source's ring.
  [[nodiscard]] bool never_wraps(const Member& source) const;
};

using Timetable = std::vector<Member>;

// Solves the rate equations, as in synchronous dataflow: the smallest whole number of ticks per
// row, for each member, that agrees with every stride. All inputs from the caller have the same
// rate. Empty if there is no solution, or its numbers are too large.
std::optional<Integers> ticks_per_row(std::span<const Member> members);

// These two fill in the timetable. They schedule each block as late as its readers allow, which
// keeps the rings small. They return false if the members' rates conflict, or there are too many
// rows.

// Window layers get blocks of `rows` rows, and other members follow their sources.
bool pace_chain(Timetable& members, std::int64_t rows);
// The members' lags must be set. Each computes its `rows_per_call` in up to `parts` equal blocks.
bool pace_stream(Timetable& members, const Integers& rows_per_call, std::int64_t parts);

}  // namespace etch::importer
