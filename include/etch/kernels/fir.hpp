// The inner loops of a floating-point FIR filter. Interleaved channels are treated as one long
// signal whose taps lie Channels apart, so vectors are full whatever the number of channels.
//
// Unaligned loads would limit the speed, so a tile of outputs shares them. A *period* is the fewest
// samples that make a whole number of vectors: 4 for one channel in vectors of 4. The inputs that
// output n needs for tap k are those that output n + period needs for tap k + period. Every output
// adds its taps in the same order, wherever in a block it falls.
#pragma once

#include "etch/core/dims.hpp"
#include "etch/simd/portable.hpp"
#include "etch/simd/scalar_fpu.hpp"

namespace etch::ETCH_BUILD::kernels {

// A multiply-add that always rounds the same way. Left to itself, GCC fuses a sum of scalars in one
// loop and not in another.
template <class V>
ETCH_INLINE V repeatable_fma(V a, V b, V c) {
  if constexpr (simd::has_slow_fma && std::is_same_v<V, float>) return simd::add_unfused(c, a * b);
#if defined(__FP_FAST_FMAF)
  if constexpr (std::is_same_v<V, float>) return simd::as_written(__builtin_fmaf(a, b, c));
#endif
#if defined(__FP_FAST_FMA)
  if constexpr (std::is_same_v<V, double>) return simd::as_written(__builtin_fma(a, b, c));
#endif
  return simd::fma(a, b, c);
}

// Moves elements to a lower address, or to another block. The addresses are hidden so that no
// compiler calls memmove, which in a small C library goes byte by byte.
template <class V, class T>
ETCH_INLINE void move_back(T* to, const T* from, index_t elements) {
  constexpr index_t lanes = simd::lanes<V>;
  constexpr index_t block = 4 * lanes;
  ETCH_NO_UNROLL
  for (; elements >= block; elements -= block, to += block) {
    V held[4];
    ETCH_UNROLL
    for (V& each : held) {
      each = simd::load<V>(from);
      from = simd::opaque(from + lanes);
    }
    ETCH_UNROLL
    for (int at = 0; at < 4; ++at) simd::store(to + at * lanes, held[at]);
  }
  simd::along_row<V, T>(elements % block, [&](auto kind, index_t at, auto count) ETCH_LAMBDA {
    simd::store(to + at, simd::load<decltype(kind)>(simd::opaque(from + at), count), count);
  });
}

template <class Backend, class T, index_t Taps, index_t Channels>
struct fir_kernel {
  using V = simd::vector_of<Backend, T>;

  // `from` is the first new element. It has the earlier samples before it, and a vector to spare
  // after the last.
  ETCH_NOINLINE static void run(T* to, const T* from, index_t elements, const T* taps) {
    index_t done = 0;
    if constexpr (Backend::has_caches && !simd::is_vector<V>) {
      for (; done + plain_tile <= elements; done += plain_tile)
        run_plain(to + done, from + done, taps);
    }
    done = tiles<most_rows>(to, from, done, elements, taps);
    simd::for_each_vector<V>(elements - done, [&](index_t at, auto count) ETCH_LAMBDA {
      tile<1>(to + done + at, from + done + at, taps, count);
    });
  }

 private:
  static constexpr index_t lanes = simd::lanes<V>;
  // The fewest samples that are a whole number of vectors, and their elements.
  static constexpr index_t period = lanes / min_of(Channels & -Channels, lanes);
  static constexpr index_t span = period * Channels;
  // Helium has only eight vector registers.
  static constexpr int most_rows = simd::is_vector<V> && !Backend::has_caches ? 4 : 8;
  static constexpr int most_shared = Backend::has_caches || simd::is_vector<V> ? 4 : 8;
  static constexpr index_t plain_tile = 64;

  // For a core with vectors that the back end does not use for T, but the compiler can.
  ETCH_INLINE static void run_plain(T* to, const T* from, const T* taps) {
    T sums[plain_tile] = {};
    for (index_t tap = 0; tap < Taps; ++tap) {
      const T* const inputs = from - tap * Channels;
      for (int at = 0; at < plain_tile; ++at)
        sums[at] = repeatable_fma(inputs[at], taps[tap], sums[at]);
    }
    __builtin_memcpy(to, sums, sizeof sums);
  }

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
      for (int place = Rows - 1; place > -Shared; --place) {
        const V input = simd::load<V>(from - tap * Channels + place * span);
        ETCH_UNROLL
        for (int later = 0; later < Shared; ++later) {
          const int row = place + later;
          if (row >= 0 && row < Rows) sums[row] = repeatable_fma(input, weights[later], sums[row]);
        }
        detail::keep_loads_here();
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels
