// Plain loops with restrict pointers and constant bounds, in the order that vectorises best.
#include <algorithm>

#include "sizes.hpp"

namespace cases {
namespace {

template <int Channels>
void fir(const float* __restrict a, const float* __restrict b, const float* /*c*/,
         float* __restrict result) {
  constexpr int history = (taps - 1) * Channels;
  constexpr int tile = 64;  // outputs that stay in registers
  static float line[history + block * Channels];
  std::copy_n(a, block * Channels, line + history);
  for (int first = 0; first < block * Channels; first += tile) {
    float sums[tile] = {};
    for (int tap = 0; tap < taps; ++tap) {
#pragma omp simd
      for (int at = 0; at < tile; ++at)
        sums[at] += b[tap] * line[history + first + at - tap * Channels];
    }
    std::copy_n(sums, tile, result + first);
  }
  std::copy_n(line + block * Channels, history, line);
}

template <int Channels>
void biquads(const float* __restrict a, const float* /*b*/, const float* /*c*/,
             float* __restrict result) {
  static float state[4][2][Channels];
  for (int sample = 0; sample < block; ++sample) {
    for (int channel = 0; channel < Channels; ++channel) {
      float x = a[sample * Channels + channel];
      for (int at = 0; at < 4; ++at) {
        const float* const s = sections[at];
        const float y = s[0] * x + state[at][0][channel];
        state[at][0][channel] = s[1] * x + state[at][1][channel] - s[4] * y;
        state[at][1][channel] = s[2] * x - s[5] * y;
        x = y;
      }
      result[sample * Channels + channel] = x;
    }
  }
}

template <int Length>
void row_sums(const float* __restrict a, const float* /*b*/, const float* /*c*/,
              float* __restrict result) {
  for (int line = 0; line < lines; ++line) {
    float sum = a[line * Length];
    for (int at = 1; at < Length; ++at) sum += a[line * Length + at];
    result[line] = sum;
  }
}

}  // namespace

entries with_loops() {
  entries all;
  add_sizes<1, 2, 3, 4, 5, 6, 7, 8>(all, "FIR", [](auto size) { return fir<size>; });
  add_sizes<1, 2, 8>(all, "biquads", [](auto size) { return biquads<size>; });
  add_sizes<2, 3, 4, 8>(all, "sum of rows of", [](auto size) { return row_sums<size>; });
  CASE("sum of 2 rows") {
    for (int line = 0; line < lines; ++line) result[line] = a[line] + a[lines + line];
  };
  CASE("weighted rows of 3") {
    for (int line = 0; line < lines; ++line) {
      result[line] = a[3 * line] * b[0] + a[3 * line + 1] * b[1] + a[3 * line + 2] * b[2];
    }
  };
  return all;
}

}  // namespace cases
