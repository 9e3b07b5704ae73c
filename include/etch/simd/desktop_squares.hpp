// Transposes squares of bytes, and of 16-bit elements, in the registers of SSE2 and NEON.
#pragma once

#include "etch/simd/desktop_steps.hpp"

#if defined(ETCH_HAS_DESKTOP_INTEGERS)

namespace etch::ETCH_BUILD::simd {

template <class T>
struct small_square {
  static constexpr int side = 16 / sizeof(T);
#if defined(__SSE2__)
  using line = __m128i;
  ETCH_INLINE static void zip(line a, line b, line& low, line& high) {
    low = sizeof(T) == 1 ? _mm_unpacklo_epi8(a, b) : _mm_unpacklo_epi16(a, b);
    high = sizeof(T) == 1 ? _mm_unpackhi_epi8(a, b) : _mm_unpackhi_epi16(a, b);
  }
#else
  using line = uint8x16_t;
  ETCH_INLINE static void zip(line a, line b, line& low, line& high) {
    low = sizeof(T) == 1 ? vzip1q_u8(a, b) : line(vzip1q_u16(uint16x8_t(a), uint16x8_t(b)));
    high = sizeof(T) == 1 ? vzip2q_u8(a, b) : line(vzip2q_u16(uint16x8_t(a), uint16x8_t(b)));
  }
#endif

  // Reads `columns` whole lines and writes `rows` whole lines, in rising order.
  ETCH_INLINE static void transpose(T* to, index_t to_stride, const T* from, index_t from_stride,
                                    index_t rows, index_t columns) {
    line lines[side];
    ETCH_UNROLL
    for (int at = 0; at < side; ++at)
      __builtin_memcpy(&lines[at], from + min_of(at, columns - 1) * from_stride, sizeof(line));
    ETCH_UNROLL
    for (int round = 0; round < (sizeof(T) == 1 ? 4 : 3); ++round) {
      line zipped[side];
      ETCH_UNROLL
      for (int at = 0; at < side / 2; ++at)
        zip(lines[at], lines[at + side / 2], zipped[2 * at], zipped[2 * at + 1]);
      ETCH_UNROLL
      for (int at = 0; at < side; ++at) lines[at] = zipped[at];
    }
    ETCH_UNROLL
    for (int at = 0; at < side; ++at) {
      if (at < rows)
        __builtin_memcpy(static_cast<void*>(to + at * to_stride), &lines[at], sizeof(line));
    }
  }
};

// Transposes as much of a `copy_matrix` with a row stride of 1 as fits whole squares, and updates
// the arguments to describe what is left.
template <class T>
ETCH_INLINE void transpose_small_elements(T*& to, index_t to_stride, const T*& from,
                                          index_t column_stride, index_t& rows, index_t& columns) {
  using square = small_square<T>;
  constexpr index_t side = square::side;
  if (rows >= side && columns >= side) {
    for (index_t left = 0; left < columns; left += side) {
      for (index_t top = 0; top < rows; top += side) {
        const index_t row = min_of(top, rows - side);
        const index_t column = min_of(left, columns - side);
        square::transpose(to + row * to_stride + column, to_stride,
                          from + column * column_stride + row, column_stride, side, side);
      }
    }
    rows = 0;
  } else if (columns > 1 && columns < side && to_stride == columns) {
    // Each line runs on into the next rows, which are written afterward.
    for (; (rows - side) * columns >= side; rows -= side, from += side, to += side * to_stride)
      square::transpose(to, to_stride, from, column_stride, side, columns);
  } else if (rows > 1 && rows < side && column_stride == rows) {
    for (; (columns - side) * rows >= side; columns -= side, to += side, from += side * rows)
      square::transpose(to, to_stride, from, column_stride, rows, side);
  }
}

}  // namespace etch::ETCH_BUILD::simd

#endif
