// Depth-first execution, also known as layer fusion with line buffers. A chain is a run of layers
// that advance through their rows together, so that only a few rows of each intermediate tensor
// exist at a time.
//
//  row      one position along the axis that is being split, usually an image's height
//  member   a node of the chain
//  block    the rows that a member computes at once
//  tick     one iteration of the chain's loop; a member computes a block every so many ticks
//  stage    consecutive members that run on the same ticks
//  ring     the line buffer that holds a member's latest rows for its readers
#pragma once

#include "schedule/timetable.hpp"

namespace etch::importer {

struct Chain {
  int end;  // the index of the node after the chain; non-members in its range run before it
  Timetable members;
  std::vector<dims> orders;  // of each member's axes in memory
};

// Puts a loop over ticks in place of each chain's members.
void build_chains(Graph& graph, const std::vector<Chain>& chains);

}  // namespace etch::importer
