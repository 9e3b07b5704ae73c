// Copies short rows whose sizes are constants, such as into a slice of an image's channels.
#pragma once

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::simd {

// permuted_rows.hpp defines it, for a back end whose lanes permute.
template <class Lanes, index_t ElementBytes, index_t Length, index_t ToPitch, index_t FromPitch,
          index_t FromStride>
struct permuted_rows;

// Copies at least one row of Length elements. The other sizes are in bytes, and none is negative. A
// pitch leads from row to row, and FromStride from one of the source's elements to the next.
template <class Integers, index_t ElementBytes, index_t Length, index_t ToPitch, index_t FromPitch,
          index_t FromStride>
ETCH_INLINE void copy_rows(char* to, const char* from, index_t rows) {
  using lanes = typename Integers::lanes;
  if constexpr (lanes::permutes) {
    using permuted = permuted_rows<lanes, ElementBytes, Length, ToPitch, FromPitch, FromStride>;
    if constexpr (permuted::pays) return permuted::copy(to, from, rows);
  }
  constexpr index_t bytes = Length * ElementBytes;
  constexpr index_t chunk = Integers::chunk;
  for (; rows > 0; --rows, to += ToPitch, from += FromPitch) {
    if constexpr (FromStride != ElementBytes) {
      for (index_t at = 0; at < Length; ++at)
        __builtin_memcpy(to + at * ElementBytes, from + at * FromStride, ElementBytes);
    } else if constexpr (lanes::permutes && bytes > 4 && bytes < chunk) {
      using V = int_vector<std::int8_t, lanes>;
      V::load(reinterpret_cast<const std::int8_t*>(from), int{bytes})
          .store(reinterpret_cast<std::int8_t*>(to), int{bytes});
    } else if constexpr (bytes < chunk) {
      __builtin_memcpy(to, from, bytes);
    } else {
      // The last chunk may overlap the one before it.
      ETCH_UNROLL
      for (index_t at = 0; at < bytes; at += chunk) {
        const index_t start = min_of(at, bytes - chunk);
        Integers::move(reinterpret_cast<std::int8_t*>(to + start),
                       reinterpret_cast<const std::int8_t*>(from + start));
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD::simd
