// Moves bytes between memory and vectors without leaving the buffer that they are in.
#pragma once

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::quantised {
// A lookup table has an entry for each value of a byte.
inline constexpr index_t table_size = 256;
}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

// One operand's part in a row. `end` is where its buffer stops.
struct byte_row {
  const std::int8_t* data;
  index_t stride;
  const std::int8_t* end;
};

// Reads and writes up to a chunk past `count`, so both sides must have slack.
template <class Integers>
ETCH_INLINE void copy_loosely(std::int8_t* to, const std::int8_t* from, index_t count) {
  if constexpr (Integers::chunk == 1) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count));
  } else {
    constexpr index_t stretch = 8 * Integers::chunk;
    const auto move = [&](index_t bytes) ETCH_LAMBDA {
      // GCC 12 would give each address of the unrolled loop a register, and spill them.
      to = detail::opaque(to);
      from = detail::opaque(from);
      ETCH_UNROLL
      for (index_t at = 0; at < bytes; at += Integers::chunk) Integers::move(to + at, from + at);
      to += bytes;
      from += bytes;
    };
    for (index_t trip = count / stretch; trip > 0; --trip) move(stretch);
    move(count % stretch);
  }
}

template <class Integers>
ETCH_INLINE void copy(std::int8_t* to, const std::int8_t* from, index_t count) {
  constexpr index_t chunk = Integers::chunk;
  if (chunk == 1 || count < chunk) {
    // Part of a long vector is quicker than the many single bytes of an unaligned copy.
    if constexpr (chunk > 16) {
      using bytes = simd::int_vector<std::int8_t, typename Integers::lanes>;
      if (count > 2)
        return bytes::load(from, static_cast<int>(count)).store(to, static_cast<int>(count));
    }
    __builtin_memcpy(to, from, static_cast<std::size_t>(count));
  } else {
    copy_loosely<Integers>(to, from, count - count % chunk);
    if (count % chunk != 0) Integers::move(to + count - chunk, from + count - chunk);
  }
}

// How many lanes of the vector that starts at `first` lie within `length`.
template <class W>
ETCH_INLINE constexpr int lanes_in_use(index_t first, index_t length) {
  return static_cast<int>(length % W::lanes == 0 ? W::lanes : min_of(W::lanes, length - first));
}

// `count` bytes of a buffer that stops at `end`. The other lanes hold any byte.
template <class W>
ETCH_INLINE W widen(const std::int8_t* from, int count, const std::int8_t* end) {
  std::int8_t last[W::loaded_bytes];
  if (count < W::loaded_bytes && end - from < W::loaded_bytes) {
    // Takes the bytes as set. A call of memset would have a vector core spill its registers.
    __asm__("" : "=m"(last));
    // The remainder changes nothing, but shows GCC's overflow warning that the count is small.
    __builtin_memcpy(last, from, static_cast<std::size_t>(count) % W::loaded_bytes);
    from = last;
  }
  return W::widen(from);
}

// Stores `count` lanes, `stride` elements apart. Bytes saturate.
template <class W, class T>
ETCH_INLINE void put(T* to, index_t stride, W values, int count) {
  if constexpr (sizeof(T) == 1) {
    if (stride == 1 || W::lanes == 1) return values.narrow(to, count);
    std::int8_t each[W::lanes];
    values.narrow(each, W::lanes);
    for (int at = 0; at < count; ++at) to[at * stride] = each[at];
  } else {
    std::int32_t each[W::lanes];
    values.store(each);
    for (int at = 0; at < count; ++at) to[at * stride] = each[at];
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
