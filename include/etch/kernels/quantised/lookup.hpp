// Lookup tables of 256 entries, on one row. `entries` is where the entry for 0 is.
#pragma once

#include "etch/kernels/quantised/bytes.hpp"
#include "etch/kernels/quantised/rescaling.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// A table starts at the lowest value of From.
template <class From>
inline constexpr index_t table_origin = std::is_signed_v<From> ? -simd::lowest_byte : 0;

// How many elements a vector of lookups takes.
template <class Integers, class T>
constexpr index_t lookup_step() {
  if (Integers::lanes::looks_up_bytes && sizeof(T) == 1) return Integers::lanes::bytes;
  return fixed::for_gathering<Integers>::vector::lanes;
}

// For any strides. Each element's table is `table_stride` after that of the one before.
template <class T, class From>
ETCH_INLINE void look_up_singly(T* to, index_t to_stride, const From* from, index_t stride,
                                index_t length, const T* entries, index_t table_stride) {
  const auto some = [&](auto count) ETCH_LAMBDA {
    // The barriers keep the loads together, so that they overlap. The stores are volatile
    // because GCC would spend more on packing the bytes into a word than it saves.
    constexpr int size = decltype(count)::value;
    std::int32_t found[size];
    ETCH_UNROLL
    for (int at = 0; at < size; ++at) found[at] = from[at * stride];
    asm volatile("" ::: "memory");
    ETCH_UNROLL
    for (int at = 0; at < size; ++at) {
      const T* const table =
          table_stride == 0 ? entries : detail::opaque(entries + at * table_stride);
      found[at] = table[found[at]];
    }
    asm volatile("" ::: "memory");
    ETCH_UNROLL
    for (int at = 0; at < size; ++at)
      *static_cast<volatile T*>(to + at * to_stride) = static_cast<T>(found[at]);
    to += size * to_stride;
    from += size * stride;
    entries += size * table_stride;
  };
  constexpr int group = is_thumb1 || spares_code ? 4 : 8;
  for (index_t left = length / group; left > 0; --left) some(std::integral_constant<int, group>{});
  if (group > 4 && (length & 4) != 0) some(std::integral_constant<int, 4>{});
  if ((length & 3) == 3 && __builtin_constant_p(length))
    return some(std::integral_constant<int, 3>{});
  if ((length & 2) != 0) some(std::integral_constant<int, 2>{});
  if ((length & 1) != 0) some(std::integral_constant<int, 1>{});
}

template <class From, class V, class T>
ETCH_INLINE V look_up_bytes(V stored, const T* entries) {
  const V index = stored ^ V(std::uint8_t{table_origin<From>});
  return V::instructions::look_up(entries - table_origin<From>, index.raw);
}

// For elements that lie together.
template <class Integers, class T, class From>
ETCH_INLINE void look_up(T* to, const From* from, index_t length, const T* entries) {
  if constexpr (Integers::lanes::looks_up_bytes && sizeof(T) == 1) {
    using V = simd::int_vector<std::uint8_t, typename Integers::lanes>;
    // Two at a time, the second's indices are ready while the first is looked up.
    for (index_t trips = length / (2 * V::lanes); trips > 0; --trips) {
      const V first = V::load(from);
      const V second = V::load(from + V::lanes);
      look_up_bytes<From>(first, entries).store(to);
      look_up_bytes<From>(second, entries).store(to + V::lanes);
      from += 2 * V::lanes;
      to += 2 * V::lanes;
    }
    simd::for_each_vector<V>(length % (2 * V::lanes), [&](index_t at, auto count) ETCH_LAMBDA {
      look_up_bytes<From>(V::load(from + at, count), entries).store(to + at, count);
    });
  } else if constexpr (Integers::lanes::has_quick_gather) {
    fixed::along_row<Integers>(length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
      using W = decltype(lanes);
      W::gather(entries, W::load(from + at, count)).store(to + at, count);
    });
  } else {
    look_up_singly(to, 1, from, 1, length, entries, 0);
  }
}

// The same for long rows, of which all layers share one copy.
template <class Integers, class T, class From>
ETCH_NOINLINE void look_up_long_row(T* to, const From* from, index_t length, const T* entries) {
  look_up<Integers>(to, from, length, entries);
}

// The channel of each element in a run of pixels.
template <index_t Channels, index_t Length>
struct channel_pattern {
  std::uint8_t of[Length] = {};

  constexpr channel_pattern() {
    for (index_t at = 0; at < Length; ++at) of[at] = static_cast<std::uint8_t>(at % Channels);
  }
};

// For up to Longest elements of pixels that lie end to end, where each channel has its own table.
template <class Integers, index_t Channels, index_t Longest, class T, class From>
ETCH_INLINE void look_up_by_channel(T* to, const From* from, index_t length, const T* entries,
                                    index_t table_stride) {
  static constexpr channel_pattern<Channels, Longest> channels;
  if constexpr (Integers::lanes::looks_up_by_halves && sizeof(T) == 1) {
    using V = simd::int_vector<std::uint16_t, typename Integers::lanes>;
    if (table_stride == quantised::table_size) {
      const auto step = [&](index_t at, auto count) ETCH_LAMBDA {
        const V table = V::load(channels.of + at, count) * V(std::uint16_t{quantised::table_size});
        const V index = table + V::load(from + at, count) + V(std::uint16_t{table_origin<From>});
        V(Integers::lanes::look_up(entries - table_origin<From>, index.raw)).store(to + at, count);
      };
      const index_t whole = length / V::lanes;
      for (index_t at = 0; at < whole; ++at) step(at * V::lanes, simd::whole{});
      if (length % V::lanes > 0) step(whole * V::lanes, static_cast<int>(length % V::lanes));
      return;
    }
  }
  if constexpr (Integers::lanes::has_quick_gather) {
    fixed::along_row_in_groups<Integers, 2>(
        length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
          using W = decltype(lanes);
          const W table =
              W::load(channels.of + at, count) * W::splat(static_cast<std::int32_t>(table_stride));
          W::gather(entries, table + W::load(from + at, count)).store(to + at, count);
        });
  } else {
    // A whole vector is looked up in every table, and each lane keeps its own.
    using V = simd::int_vector<std::uint8_t, typename Integers::lanes>;
    simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
      const V channel = V::load(channels.of + at, count);
      const V stored = V::load(from + at, count);
      V found = look_up_bytes<From>(stored, entries);
      for (index_t other = 1; other < Channels; ++other) {
        const V own = look_up_bytes<From>(stored, entries + other * table_stride);
        found = V::select(channel == V(static_cast<std::uint8_t>(other)), own, found);
      }
      found.store(to + at, count);
    });
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
