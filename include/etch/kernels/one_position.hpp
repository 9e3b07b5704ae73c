// GEMV with packed float weights, for a layer with one output position: a dense layer, or one step
// of a stream. No input is used twice, so a line buffer and a GEMM would be all overhead.
#pragma once

#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/tile.hpp"

namespace etch::ETCH_BUILD::kernels {

constexpr bool has_one_position(const window_geometry& geometry) {
  const auto is_trivial = [&](int along) {
    return geometry.input[along] == 1 && geometry.axis[along].size == 1 &&
           geometry.axis[along].before == 0;
  };
  return geometry.lines() * geometry.output[2] == 1 && is_trivial(0) && is_trivial(2);
}

// `taps` has each tap's channels, or null for padding.
template <class V, int Panel, int Vectors, index_t Channels, index_t Taps, class T>
ETCH_NOINLINE void sum_one_position(T* results, const T* const* taps, const T* weights) {
  constexpr int panels = Vectors * simd::lanes<V> / Panel;
  V sums[1][Vectors];
  clear_tile(sums);
  for (index_t tap = 0; tap < Taps; ++tap) {
    if (taps[tap] == nullptr) continue;
    const T* right[panels];
    ETCH_UNROLL
    for (int panel = 0; panel < panels; ++panel)
      right[panel] = simd::opaque(weights + (panel * Taps + tap) * Channels * Panel);
    add_vector_product<Channels, Panel>(
        sums, taps[tap], right, [](int vector) ETCH_LAMBDA { return vector * simd::lanes<V>; });
  }
  store_tile(results, 0, sums);
}

template <class Backend, int Panel, index_t Channels, index_t Taps, index_t Filters, class T,
          class Epilogue>
ETCH_INLINE void multiply_one_position(const T* const (&taps)[Taps], const T* weights,
                                       const Epilogue& epilogue) {
  using grouped = simd::row_vector_of<Backend, T>;
  using V = std::conditional_t<Panel % simd::lanes<grouped> == 0, grouped, T>;
  constexpr index_t lanes = simd::lanes<V>;
  constexpr index_t columns = round_up(Filters, Panel);
  // Each load of an input should serve at least four vectors, or two panels if they fit.
  constexpr index_t widest = 4 * lanes > 2 * Panel    ? 4 * lanes
                             : 2 * Panel <= 8 * lanes ? 2 * Panel
                                                      : Panel;
  constexpr index_t tile = min_of(widest / Panel * Panel, columns);
  constexpr index_t in_tiles = columns / tile * tile;
  constexpr index_t held = min_of(columns, round_up(32, tile));
  using summed = simd::vector_of<tiling_for<Backend, T, Panel>, T>;
  const any_epilogue<T> finish =
      erased<epilogue_vector<Backend, summed, Epilogue>, T, Filters>(epilogue);
  for (index_t first = 0; first < Filters; first += held) {
    alignas(V) T results[held];
    const index_t count = min_of(held, Filters - first);
    for (index_t at = 0; at < count; at += tile) {
      const T* const own = weights + (first + at) * Taps * Channels;
      if (in_tiles == columns || first + at < in_tiles) {
        sum_one_position<V, Panel, tile / lanes, Channels, Taps>(results + at, taps, own);
      } else if constexpr (in_tiles < columns) {
        sum_one_position<V, Panel, (columns - in_tiles) / lanes, Channels, Taps>(results + at, taps,
                                                                                 own);
      }
    }
    finish.drain(results, held, {0, 1, 1, first, count});
  }
}

template <class Backend, int Panel, index_t Channels, index_t Taps, index_t Filters, class T,
          class Epilogue>
ETCH_INLINE void convolve_one_position(const T* image, const window_geometry& geometry,
                                       const T* weights, const Epilogue& epilogue) {
  const T* taps[Taps];
  for (index_t tap = 0; tap < Taps; ++tap) {
    const rules::window_axis& down = geometry.axis[1];
    taps[tap] = input_row(image, geometry, 0, tap * down.dilation - down.before);
  }
  multiply_one_position<Backend, Panel, Channels, Taps, Filters>(taps, weights, epilogue);
}

}  // namespace etch::ETCH_BUILD::kernels
