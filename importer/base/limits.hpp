// Sizes past which a model is refused at once. docs/command.md lists them for users.
#pragma once

#include <cstdint>

namespace etch::importer::limits {

inline constexpr std::int64_t elements = (std::int64_t{1} << 31) - 1;  // in one tensor
inline constexpr std::int64_t nodes = 1'000'000;  // once functions are expanded
inline constexpr int nesting = 32;                // of subgraphs and function calls
// Larger results are computed at run time rather than folded.
inline constexpr std::int64_t folded_bytes = std::int64_t{1} << 28;
inline constexpr std::int64_t all_folded_bytes = std::int64_t{1} << 30;  // beyond the model's own

}  // namespace etch::importer::limits
