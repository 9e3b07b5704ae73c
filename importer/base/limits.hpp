// Sizes past which a model is refused at once. docs/command.md lists them for users.
#pragma once

#include <cstdint>

namespace etch::importer::limits {

inline constexpr std::int64_t elements = (std::int64_t{1} << 31) - 1;  // in one tensor
inline constexpr std::int64_t nodes = 250'000;    // once functions are expanded and loops unrolled
inline constexpr int nesting = 32;                // of subgraphs and function calls
inline constexpr std::int64_t list_items = 4096;  // in a sequence, or parts of a split

// How many nodes may be lowered again. A loop's body is lowered repeatedly, until the shapes of its
// loop-carried values stop changing.
constexpr std::int64_t repeated_nodes(std::int64_t model_nodes) { return 8'192 + 8 * model_nodes; }

// Budgets for the total elements of the constants that the importer computes, given the number that
// the model stores. Past `folded_elements`, constant folding stops and the work is left to run
// time. Values that have to be constants may continue up to `made_elements`.
inline constexpr std::int64_t unstored_elements = std::int64_t{1} << 24;
constexpr std::int64_t folded_elements(std::int64_t stored) {
  return 2 * unstored_elements + 16 * stored;
}
constexpr std::int64_t made_elements(std::int64_t stored) { return 2 * folded_elements(stored); }

inline constexpr std::int64_t memories = 16;  // regions of RAM, or sections of flash

// The time steps in one call of a streaming model.
inline constexpr std::int64_t chunk = 1 << 20;
// The timing of a stream is proved for every length up to this, and is periodic beyond it.
inline constexpr std::int64_t proved_length = 1 << 24;

}  // namespace etch::importer::limits
