// Sizes past which a model is refused at once. docs/command.md lists them for users.
#pragma once

#include <cstdint>

namespace etch::importer::limits {

inline constexpr std::int64_t elements = (std::int64_t{1} << 31) - 1;  // in one tensor
inline constexpr std::int64_t nodes = 250'000;    // once functions are expanded and loops unrolled
inline constexpr int nesting = 32;                // of subgraphs and function calls
inline constexpr std::int64_t list_items = 4096;  // in a sequence, or parts of a split

// Settling the shapes that a loop carries lowers its body again.
constexpr std::int64_t repeated_nodes(std::int64_t model_nodes) { return 8'192 + 8 * model_nodes; }

// The elements of all the constants that the importer works out itself. Folding stops at the first
// figure, and leaves the work to the running model. What has to be a constant may go on to the
// second.
inline constexpr std::int64_t unstored_elements = std::int64_t{1} << 24;
constexpr std::int64_t folded_elements(std::int64_t stored) {
  return 2 * unstored_elements + 16 * stored;
}
constexpr std::int64_t made_elements(std::int64_t stored) { return 2 * folded_elements(stored); }

inline constexpr std::int64_t memories = 16;  // regions of RAM, or sections of flash

// The steps that one call of a stream takes.
inline constexpr std::int64_t chunk = 1 << 20;
// A stream is compiled to be right for every length up to this, and to go on in the same way.
inline constexpr std::int64_t proved_length = 1 << 24;

}  // namespace etch::importer::limits
