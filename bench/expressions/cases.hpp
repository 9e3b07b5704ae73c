// The expressions that are timed. Each contestant computes every one from the same inputs, in a
// file of its own, with all sizes known to the compiler.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace cases {

// Inputs and result are row-major, 64-byte aligned and do not overlap.
using function = void (*)(const float* a, const float* b, const float* c, float* result);
using entries = std::map<std::string, function>;

inline constexpr int rows = 128;
inline constexpr int columns = 256;
inline constexpr int elements = rows * columns;
inline constexpr int channels = 32;
inline constexpr int side = 32;       // of each channel's square
inline constexpr int pixels = 10000;  // of a three-channel image
inline constexpr float epsilon = 1e-5F;

struct contestant {
  std::string name;
  cases::entries entries;
};

// Those of one program, with etch first. The others may leave cases out.
std::vector<contestant> contestants();

entries with_etch();
entries with_loops();
entries with_eigen();
entries with_xtensor();

}  // namespace cases

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define CASE(name)                                                                      \
  all[name] = [](const float* __restrict a, [[maybe_unused]] const float* __restrict b, \
                 [[maybe_unused]] const float* __restrict c, float* __restrict result)
