// Winograd's transforms mix all the inputs of a tile, so each output takes on the rounding error of
// the loudest, and any infinity or NaN. This finds the outputs for which that would show, and
// computes them directly. Loudness is measured as energy: a sum of squares.
#pragma once

#include "etch/kernels/winograd/tiles.hpp"

namespace etch::kernels {

// A window with this share of its tile's energy is still right to about 1e-4 of its own size.
inline constexpr float quietest_share = 0x1p-16F;

// A tile's outputs, one bit each, row by row.
using output_set = std::uint32_t;

template <class V>
ETCH_INLINE float sum_of_lanes(V values) {
  return simd::fold(values, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
}

template <class V, class Pixels>
ETCH_INLINE float energy_of(const Pixels& pixels, index_t row, index_t column, index_t channels) {
  V sum(0.0F);
  simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
    const V value = pixels.template read<V>(row, column, channel, count);
    sum = simd::fma(value, value, sum);
  });
  return sum_of_lanes(sum);
}

template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_NOINLINE output_set quiet_windows(const tile_pixels<Down, Across, Contiguous>& pixels,
                                       index_t channels, float least) {
  float energies[Down][Across];
  for (int at = 0; at < Down * Across; ++at)
    energies[at / Across][at % Across] = energy_of<V>(pixels, at / Across, at % Across, channels);
  output_set quiet = 0;
  for (int output = 0; output < High * Wide; ++output) {
    float energy = 0;
    for (int row = 0; row <= Down - High; ++row) {
      for (int column = 0; column <= Across - Wide; ++column)
        energy += energies[output / Wide + row][output % Wide + column];
    }
    if (energy < least) quiet |= only(output);
  }
  return quiet;
}

// Of the first `lines` by `width` outputs of a tile with this `energy`, those not to be trusted.
template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_INLINE output_set doubtful_outputs(const tile_pixels<Down, Across, Contiguous>& pixels,
                                        index_t channels, float energy, index_t lines,
                                        index_t width) {
  static_assert(High * Wide <= 32);
  if (!(energy <= std::numeric_limits<float>::max())) return ~output_set{0};
  const float least = energy * quietest_share;
  // Each window holds one of these few pixels, and a part of its channels is nearly always enough.
  constexpr int taps[] = {Down - High + 1, Across - Wide + 1};
  const index_t sampled = min_of(channels, 32);
  for (index_t top = 0; top < lines; top += taps[0]) {
    for (index_t left = 0; left < width; left += taps[1]) {
      const index_t row = min_of(top + taps[0], lines) - 1;
      const index_t column = min_of(left + taps[1], width) - 1;
      if (energy_of<V>(pixels, row, column, sampled) < least)
        return quiet_windows<V, High, Wide>(pixels, channels, least);
    }
  }
  return 0;
}

// Replaces the `doubtful` outputs in `buffer`, for `columns` filters from `first` on.
template <class V, int Wide, class Pixels>
ETCH_NOINLINE void recompute(float* buffer, output_set doubtful, const Pixels& pixels,
                             const float* weights, const winograd_sizes& sizes, index_t first,
                             index_t columns) {
  const index_t depth = sizes.taps[0] * sizes.taps[1] * sizes.channels;
  const float* const panels = weights + sizes.transformed_size() + first * depth;
  for (index_t output = 0; output < sizes.outputs(0) * Wide; ++output) {
    if (!contains(doubtful, output)) continue;
    float* const sums = buffer + output * winograd_columns;
    __builtin_memset(sums, 0, winograd_columns * sizeof(float));
    for (index_t tap = 0, k = 0; k < depth; ++tap) {
      const index_t row = output / Wide + tap / sizes.taps[1];
      const index_t column = output % Wide + tap % sizes.taps[1];
      for (index_t channel = 0; channel < sizes.channels; ++channel, ++k) {
        // Quiet windows are mostly zeros.
        const auto value = pixels.template read<float>(row, column, channel);
        for (index_t at = 0; value != 0 && at < columns; at += simd::lanes<V>) {
          const float* const filters =
              panels + (at / wide_panel * depth + k) * wide_panel + at % wide_panel;
          simd::store(sums + at,
                      simd::fma(V(value), simd::load<V>(filters), simd::load<V>(sums + at)));
        }
      }
    }
  }
}

}  // namespace etch::kernels
