// Builds the loop that Loop and Scan are lowered to. An iteration is also called a round.
#pragma once

#include "lower/onnx_node.hpp"

namespace etch::importer {

// The most iterations of a loop with no bound of its own, which fits a 32-bit counter. Any more are
// an error.
inline constexpr std::int64_t most_rounds = (std::int64_t{1} << 31) - 2;

struct Repetition {
  // the trip count, not negative; empty if only a condition ends the loop
  std::optional<Extent> trips;
  Extent starts = 1;      // the first condition, 0 or 1
  std::int64_t most = 0;  // more iterations than this are an error
  Values initial;
};

struct Round {
  Values results;      // the loop-carried values, then the scan outputs
  Extent goes_on = 1;  // the next condition, 0 or 1
};

// `repeat` returns the final loop-carried values, and then the scan outputs with the iterations as
// a new first axis. It may call `body` several times, until the carried shapes reach a fixed point.
using LoopBody = std::function<Round(const Extent& iteration, const Values& carried)>;
Values repeat(OnnxNode& node, const Repetition& loop, const LoopBody& body);

}  // namespace etch::importer
