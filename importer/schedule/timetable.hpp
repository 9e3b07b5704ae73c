// When each node of a chain or a stream makes which rows, and how many of them have to be kept. It
// is all whole numbers, so that a search can try many.
#pragma once

#include "schedule/row_rule.hpp"

namespace etch::importer {

// A node's block k is its rows from k * rows - lag on, and is made at the tick offset + k * period.
// Rows outside the tensor are made like any others, and nothing depends on them.
struct Member {
  int node;  // its index in the graph
  const RowRule* rule;
  std::int64_t height;       // at its bound
  std::vector<int> sources;  // for each input, the member that makes it, or -1
  bool is_static = true;     // its height is
  bool is_exit = false;      // it is wanted whole afterward

  std::int64_t rows = 1;
  std::int64_t lag = 0;
  std::int64_t period = 1;
  std::int64_t offset = 0;
  int stage = 0;          // members of one stage run together, and pass blocks as plain values
  std::int64_t ring = 0;  // the rows that are kept for other stages and later blocks

  [[nodiscard]] std::int64_t blocks() const { return ceil_div(height + lag, rows); }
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

// Gives windows blocks of `rows` rows, and has each block made as late as its readers allow.
// False if the members' rates of rows do not agree, or there are too many rows.
bool pace_chain(Timetable& members, std::int64_t rows);
void size_rings(Timetable& members);

}  // namespace etch::importer
