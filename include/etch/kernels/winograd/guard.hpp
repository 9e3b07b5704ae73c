// Guards the accuracy of Winograd convolution. Its transforms mix all the inputs of a tile, so each
// output takes on the rounding error of the largest, and any infinity or NaN. This finds the
// outputs for which that would show, and computes them directly. A window is "loud" or "quiet" by
// its energy: the sum of its squared inputs, each times the gain of its channel.
#pragma once

#include "etch/kernels/winograd/tiles.hpp"

namespace etch::ETCH_BUILD::kernels {

// A window with this share of its tile's energy is still right to about 1e-4 of its own size.
inline constexpr float quietest_share = 0x1p-17F;

// A tile's outputs, one bit each, row by row.
using output_set = std::uint32_t;

// Lane by lane.
template <class V, class Pixels>
ETCH_INLINE V energy_of(const Pixels& pixels, index_t row, index_t column, const float* gains,
                        index_t channels) {
  V sum(0.0F);
  simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
    const V value = pixels.template read<V>(row, column, channel, count);
    sum = simd::fma(value * simd::load<V>(gains + channel), value, sum);
  });
  return sum;
}

template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_NOINLINE output_set quiet_windows(const tile_pixels<Down, Across, Contiguous>& pixels,
                                       const float* gains, index_t channels, float least) {
  V across[Down][Wide];  // of each row of each window
  for (int row = 0; row < Down; ++row) {
    V energies[Across];
    ETCH_UNROLL
    for (int column = 0; column < Across; ++column) energies[column] = V(0.0F);
    simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
      const V gain = simd::load<V>(gains + channel);
      ETCH_UNROLL
      for (int column = 0; column < Across; ++column) {
        const V value = pixels.template read<V>(row, column, channel, count);
        energies[column] = simd::fma(value * gain, value, energies[column]);
      }
    });
    ETCH_UNROLL
    for (int left = 0; left < Wide; ++left) {
      V sum = energies[left];
      ETCH_UNROLL
      for (int tap = 1; tap <= Across - Wide; ++tap) sum = sum + energies[left + tap];
      across[row][left] = sum;
    }
  }
  output_set quiet = 0;
  for (int top = 0; top < High; ++top) {
    ETCH_UNROLL
    for (int left = 0; left < Wide; ++left) {
      V sum = across[top][left];
      ETCH_UNROLL
      for (int tap = 1; tap <= Down - High; ++tap) sum = sum + across[top + tap][left];
      if (!simd::any<V>(sum >= V(least))) quiet |= only(top * Wide + left);
    }
  }
  return quiet;
}

// Of the first `lines` by `width` outputs of a tile with this `energy`, those not to be trusted.
template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_INLINE output_set doubtful_outputs(const tile_pixels<Down, Across, Contiguous>& pixels,
                                        const float* gains, index_t channels, V energy,
                                        index_t lines, index_t width) {
  static_assert(High * Wide <= 32);
  const float total = simd::fold(energy, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
  if (!(total <= std::numeric_limits<float>::max())) return ~output_set{0};
  // It is enough for one lane to hold that share.
  const float least = total * quietest_share;
  // Each window holds one of these few pixels, and a part of its channels is nearly always enough.
  constexpr int taps[] = {Down - High + 1, Across - Wide + 1};
  const index_t sampled = min_of(channels, 32);
  bool loud = true;
  ETCH_UNROLL
  for (int bottom = taps[0]; bottom < High + taps[0]; bottom += taps[0]) {
    ETCH_UNROLL
    for (int right = taps[1]; right < Wide + taps[1]; right += taps[1]) {
      const index_t row = max_of(min_of(bottom, lines) - 1, 0);
      const index_t column = max_of(min_of(right, width) - 1, 0);
      loud &= simd::any<V>(energy_of<V>(pixels, row, column, gains, sampled) >= V(least));
    }
  }
  return loud ? 0 : quiet_windows<V, High, Wide>(pixels, gains, channels, least);
}

// Replaces the `doubtful` outputs in `buffer`, for `columns` filters from `first` on.
template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_NOINLINE void recompute(float* buffer, output_set doubtful,
                             const tile_pixels<Down, Across, Contiguous>& pixels,
                             const float* weights, const winograd_sizes& sizes, index_t first,
                             index_t columns) {
  constexpr int taps_across = Across - Wide + 1;
  constexpr int taps = (Down - High + 1) * taps_across;
  const index_t depth = taps * sizes.channels;
  const float* const panels = weights + sizes.transformed_size() + first * depth;
  for (int output = 0; output < High * Wide; ++output) {
    if (!contains(doubtful, output)) continue;
    float* const sums = buffer + output * winograd_columns;
    __builtin_memset(sums, 0, winograd_columns * sizeof(float));
    for (int tap = 0; tap < taps; ++tap) {
      const int row = output / Wide + tap / taps_across;
      const int column = output % Wide + tap % taps_across;
      simd::for_each_vector<V>(sizes.channels, [&](index_t channel, auto count) ETCH_LAMBDA {
        // Quiet windows are mostly zeros.
        const V inputs = pixels.template read<V>(row, column, channel, count);
        if (!simd::any<V>(inputs != V(0.0F))) return;
        float values[simd::lanes<V>];
        simd::store(values, inputs);
        for (index_t at = 0; at < columns; at += simd::lanes<V>) {
          const index_t k = at / wide_panel * depth + tap * sizes.channels + channel;
          const float* const filters = panels + k * wide_panel + at % wide_panel;
          V sum = simd::load<V>(sums + at);
          for (int lane = 0; lane < simd::lane_count<V>(count); ++lane)
            sum = simd::fma(V(values[lane]), simd::load<V>(filters + lane * wide_panel), sum);
          simd::store(sums + at, sum);
        }
      });
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
