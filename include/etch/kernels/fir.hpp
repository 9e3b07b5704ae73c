// The sums of a FIR filter. Interleaved channels are one long signal whose taps lie Channels apart,
// so vectors are full whatever the number of channels.
//
// Unaligned loads would limit the speed. But the vector that one output needs for a tap is the one
// that the output a *period* later needs for the tap a period on, so a tile shares its loads. Every
// output takes its taps in the same order, wherever in a block it falls.
#pragma once

#include "etch/core/dims.hpp"
#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::kernels {

template <class V, class T, index_t Taps, index_t Channels, int MostRows>
struct fir_kernel {
  // `from` is the first new element. It has the earlier samples before it, and a vector to spare
  // after the last.
  ETCH_NOINLINE static void run(T* to, const T* from, index_t elements, const T* taps) {
    const index_t done = tiles<MostRows>(to, from, 0, elements, taps);
    simd::for_each_vector<V>(elements - done, [&](index_t at, auto count) ETCH_LAMBDA {
      tile<1>(to + done + at, from + done + at, taps, count);
    });
  }

 private:
  static constexpr index_t lanes = simd::lanes<V>;
  // The fewest samples that are a whole number of vectors, and their elements.
  static constexpr index_t period = lanes / min_of(Channels & -Channels, lanes);
  static constexpr index_t span = period * Channels;
  static constexpr int most_shared = 4;

  template <int Rows>
  ETCH_INLINE static index_t tiles(T* to, const T* from, index_t done, index_t elements,
                                   const T* taps) {
    for (; done + Rows * span <= elements; done += Rows * span) {
      for (index_t at = done; at < done + span; at += lanes)
        tile<Rows>(to + at, from + at, taps, simd::whole{});
    }
    if constexpr (Rows > 2) return tiles<Rows / 2>(to, from, done, elements, taps);
    return done;
  }

  template <int Rows, class Count>
  ETCH_INLINE static void tile(T* to, const T* from, const T* taps, Count count) {
    V sums[Rows];
    ETCH_UNROLL
    for (V& sum : sums) sum = V(T{});
    constexpr index_t grouped = Taps - Taps % (most_shared * period);
    constexpr index_t periodic = Taps - Taps % period;
    for (index_t first = 0; first != grouped; first += most_shared * period) {
      add_taps<most_shared>(sums, from, taps, first, first + period);
    }
    if constexpr (periodic > grouped) {
      add_taps<(periodic - grouped) / period>(sums, from, taps, grouped, grouped + period);
    }
    add_taps<1>(sums, from, taps, periodic, Taps);
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) simd::store(to + row * span, sums[row], count);
  }

  // Adds each tap from `begin` to `end`, with those that follow it at whole periods.
  template <int Shared, int Rows>
  ETCH_INLINE static void add_taps(V (&sums)[Rows], const T* from, const T* taps, index_t begin,
                                   index_t end) {
    for (index_t tap = begin; tap < end; ++tap) {
      V weights[Shared];
      ETCH_UNROLL
      for (int later = 0; later < Shared; ++later) weights[later] = V(taps[tap + later * period]);
      ETCH_UNROLL
      for (int place = 1 - Shared; place < Rows; ++place) {
        const V input = simd::load<V>(from - tap * Channels + place * span);
        ETCH_UNROLL
        for (int later = 0; later < Shared; ++later) {
          const int row = place + later;
          if (row >= 0 && row < Rows) sums[row] = simd::fma(input, weights[later], sums[row]);
        }
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels
