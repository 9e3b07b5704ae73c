// When each node of a chain or a stream makes which rows, and how many of them have to be kept. It
// is all whole numbers, so that a search can try many.
#pragma once

#include <algorithm>

#include "schedule/row_rule.hpp"

namespace etch::importer {

// A node's block k is its rows from k * rows - lag on, and is made at the tick offset + k * period.
// Rows outside the tensor are made like any others, and nothing depends on them.
//
// A stream is a chain with no end, of which each call makes the next `blocks` blocks.
struct Member {
  int node;  // its index in the graph
  const RowRule* rule;
  std::int64_t height;       // at its bound
  std::vector<int> sources;  // for each input, the member that makes it, or -1
  bool is_static = true;     // its height is
  bool is_exit = false;      // it is wanted whole afterward

  std::int64_t rows = 1;
  std::int64_t lag = 0;
  std::int64_t blocks = 1;  // in one call
  std::int64_t period = 1;
  std::int64_t offset = 0;
  int stage = 0;               // members of one stage run together, and pass blocks as plain values
  std::int64_t ring = 0;       // the rows that are kept for other stages and later blocks
  bool is_read_later = false;  // a later call of a stream reads some of them

  // The last of its sources, or -1.
  [[nodiscard]] int source() const { return sources.empty() ? -1 : std::ranges::max(sources); }
};

// The input rows that a member reads for its block 0, and how far they move with each block.
struct Reading {
  std::int64_t first;
  std::int64_t count;
  std::int64_t advance;

  explicit Reading(const Member& reader);
  // Whether they are always within the block that the source makes at the same time.
  [[nodiscard]] bool lies_in_block(const Member& reader, const Member& source) const;
  // Whether they never run past the end of the source's ring.
  [[nodiscard]] bool lies_unbroken(const Member& source) const;
};

using Timetable = std::vector<Member>;

// The least numbers of ticks for a row that agree with every stride. All the inputs that the caller
// delivers take equally many. None if there are no such numbers, or they are too large.
std::optional<Integers> ticks_per_row(std::span<const Member> members);

// Each of these has every block made as late as its readers allow, and sizes the rings. They are
// false if the members' rates of rows do not agree, or there are too many rows.

// Gives windows blocks of `rows` rows.
bool pace_chain(Timetable& members, std::int64_t rows);
// The members have their lags, and each makes `rows_per_call`, in up to `parts` equal blocks.
bool pace_stream(Timetable& members, const Integers& rows_per_call, std::int64_t parts);

}  // namespace etch::importer
