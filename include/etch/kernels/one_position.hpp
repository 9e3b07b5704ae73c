// A float layer with packed weights and one output position, as a dense layer or a stream has. No
// input is used twice, so a line buffer and tiles would be all overhead.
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
  constexpr index_t run = Channels % 8 == 0 ? 8 : 4;
  constexpr int in_panel = Panel / simd::lanes<V>;
  constexpr int panels = Vectors / in_panel;
  V sums[1][Vectors];
  ETCH_UNROLL
  for (V& sum : sums[0]) sum = V(T{});
  for (index_t tap = 0; tap < Taps; ++tap) {
    if (taps[tap] == nullptr) continue;
    // Panels lie too far apart for a load's offset, so each has a pointer of its own.
    const T* right[panels];
    ETCH_UNROLL
    for (int panel = 0; panel < panels; ++panel)
      right[panel] = simd::opaque(weights + (panel * Taps + tap) * Channels * Panel);
    simd::for_each_piece<Channels, run>([&](index_t first, auto count) ETCH_LAMBDA {
      ETCH_UNROLL
      for (index_t at = 0; at < decltype(count)::value; ++at) {
        V loaded[Vectors];
        ETCH_UNROLL
        for (int vector = 0; vector < Vectors; ++vector)
          loaded[vector] = simd::load<V>(right[vector / in_panel] + at * Panel +
                                         vector % in_panel * simd::lanes<V>);
        const V input(taps[tap][first + at]);
        ETCH_UNROLL
        for (int vector = 0; vector < Vectors; ++vector)
          sums[0][vector] = simd::fma(input, loaded[vector], sums[0][vector]);
      }
      ETCH_UNROLL
      for (const T*& each : right) each = simd::opaque(each + count * Panel);
    });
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
  constexpr index_t tile = 2 * Panel <= 8 * lanes && columns % (2 * Panel) == 0 ? 2 * Panel : Panel;
  constexpr index_t held = min_of(columns, round_up(32, tile));
  const any_epilogue<T> finish =
      erased<simd::vector_of<tiling_for<Backend, T, Panel>, T>, T>(epilogue);
  for (index_t first = 0; first < Filters; first += held) {
    alignas(V) T results[held];
    const index_t count = min_of(held, Filters - first);
    for (index_t at = 0; at < count; at += tile) {
      sum_one_position<V, Panel, tile / lanes, Channels, Taps>(
          results + at, taps, weights + (first + at) * Taps * Channels);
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
