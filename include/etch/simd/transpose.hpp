// Copies a matrix with any strides into rows, and transposes it in registers where its columns are
// contiguous. Conversion between planar and channels-last data goes through here.
#pragma once

#include <utility>

#include "etch/core/dims.hpp"
#include "etch/simd/lanes.hpp"

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/desktop_squares.hpp")
#include "etch/simd/desktop_squares.hpp"
#endif

namespace etch::ETCH_BUILD::simd {

namespace detail {

// Lane i of the result is lane Pattern::source(i) of `a` and `b` laid end to end.
template <class Pattern, class V, int... Lane>
ETCH_INLINE V shuffled(V a, V b, std::integer_sequence<int, Lane...> /*all*/) {
  return shuffle<Pattern::source(Lane)...>(a, b);
}

template <class Pattern, class V>
ETCH_INLINE V shuffled(V a, V b) {
  return shuffled<Pattern>(a, b, std::make_integer_sequence<int, lanes<V>>{});
}

// Alternates the low or the high halves of each group of four lanes, as every instruction set can.
template <int Lanes, int High>
struct zip_pattern {
  static constexpr int source(int lane) {
    return lane / 4 * 4 + High * 2 + lane % 4 / 2 + lane % 2 * Lanes;
  }
};

// Alternates the even or the odd blocks of Width lanes.
template <int Lanes, int Width, int Odd>
struct block_pattern {
  static constexpr int source(int lane) {
    return (lane & ~Width) + Odd * Width + ((lane & Width) != 0 ? Lanes : 0);
  }
};

template <int Distance, class V>
ETCH_INLINE void transpose_square(V (&rows)[lanes<V>]) {
  constexpr int size = lanes<V>;
  ETCH_UNROLL
  for (int row = 0; row < size; ++row) {
    if ((row & Distance) != 0) continue;
    const V a = rows[row];
    const V b = rows[row + Distance];
    using low =
        std::conditional_t<(Distance < 4), zip_pattern<size, 0>, block_pattern<size, Distance, 0>>;
    using high =
        std::conditional_t<(Distance < 4), zip_pattern<size, 1>, block_pattern<size, Distance, 1>>;
    rows[row] = shuffled<low>(a, b);
    rows[row + Distance] = shuffled<high>(a, b);
  }
  constexpr int next = Distance == 2 ? 1 : Distance == 1 ? 4 : Distance * 2;
  if constexpr (next < size) transpose_square<next>(rows);
}

// Brings into vector Output of a transposed matrix of Height by Width the lanes that vector Input
// holds. Those of the inputs before it are already in place.
template <int Lanes, int Height, int Width, int Output, int Input>
struct merge_pattern {
  static constexpr int source(int lane) {
    const int position = Output * Lanes + lane;
    const int origin = position % Height * Width + position / Height;
    if (origin / Lanes == Input) return Lanes + origin % Lanes;
    return Input == 1 ? origin % Lanes : lane;
  }
};

template <int Height, int Width, int Output, int Input, class V, int Count>
ETCH_INLINE V merged(const V (&inputs)[Count]) {
  if constexpr (Input == 0) {
    return inputs[0];
  } else {
    return shuffled<merge_pattern<lanes<V>, Height, Width, Output, Input>>(
        merged<Height, Width, Output, Input - 1>(inputs), inputs[Input]);
  }
}

// Transposes a matrix of Height by Width, one of which is a vector's length.
template <class V, int Height, int Width, int... Index>
ETCH_INLINE void transpose_narrow(float* to, index_t to_step, const float* from, index_t from_step,
                                  std::integer_sequence<int, Index...> /*vectors*/) {
  const V inputs[] = {load<V>(from + Index * from_step)...};
  (store(to + Index * to_step, merged<Height, Width, Index, sizeof...(Index) - 1>(inputs)), ...);
}

// The last block overlaps the one before it, which a copy can afford.
template <class V, class Body>
ETCH_INLINE void for_each_block(index_t length, Body body) {
  for (index_t next = 0; next < length; next += lanes<V>) body(min_of(next, length - lanes<V>));
}

// Takes a matrix with Few rows or Few columns whose narrow side has no gaps.
template <class V, int Few>
ETCH_INLINE bool transpose_few(float* to, index_t to_stride, const float* from,
                               index_t column_stride, index_t rows, index_t columns) {
  constexpr std::make_integer_sequence<int, Few> vectors;
  if (columns == Few && to_stride == Few && rows >= lanes<V>) {
    for_each_block<V>(rows, [&](index_t row) ETCH_LAMBDA {
      transpose_narrow<V, Few, lanes<V>>(to + row * Few, lanes<V>, from + row, column_stride,
                                         vectors);
    });
    return true;
  }
  if (rows == Few && column_stride == Few && columns >= lanes<V>) {
    for_each_block<V>(columns, [&](index_t column) ETCH_LAMBDA {
      transpose_narrow<V, lanes<V>, Few>(to + column, to_stride, from + column * Few, lanes<V>,
                                         vectors);
    });
    return true;
  }
  return false;
}

template <class V>
ETCH_INLINE bool transpose_in_registers(float* to, index_t to_stride, const float* from,
                                        index_t column_stride, index_t rows, index_t columns) {
  if (rows < lanes<V> || columns < lanes<V>) {
    const bool is_done = transpose_few<V, 2>(to, to_stride, from, column_stride, rows, columns) ||
                         transpose_few<V, 3>(to, to_stride, from, column_stride, rows, columns) ||
                         transpose_few<V, 4>(to, to_stride, from, column_stride, rows, columns);
    using half = fitted<V, lanes<V> / 2>;
    if constexpr (!std::is_same_v<half, V>) {
      if (!is_done)
        return transpose_in_registers<half>(to, to_stride, from, column_stride, rows, columns);
    }
    return is_done;
  }
  for_each_block<V>(columns, [&](index_t column) ETCH_LAMBDA {
    for_each_block<V>(rows, [&](index_t row) ETCH_LAMBDA {
      V square[lanes<V>];
      ETCH_UNROLL
      for (int line = 0; line < lanes<V>; ++line) {
        square[line] = load<V>(from + (column + line) * column_stride + row);
      }
      transpose_square<2>(square);
      ETCH_UNROLL
      for (int line = 0; line < lanes<V>; ++line) {
        store(to + (row + line) * to_stride + column, square[line]);
      }
    });
  });
  return true;
}

template <int First>
struct every_other_pattern {
  static constexpr int source(int lane) { return 2 * lane + First; }
};

template <int Lanes, int Half>
struct interleave_pattern {
  static constexpr int source(int lane) { return (Half * Lanes + lane) / 2 + lane % 2 * Lanes; }
};

template <int Lanes>
struct reverse_pattern {
  static constexpr int source(int lane) { return Lanes - 1 - lane; }
};

}  // namespace detail

// The even or the odd lanes of `a` and `b` laid end to end.
template <int First, class V>
ETCH_INLINE V every_other(V a, V b) {
  if constexpr (is_vector<V>) return detail::shuffled<detail::every_other_pattern<First>>(a, b);
  return First == 0 ? a : b;
}

// The first or the second half of the lanes of `a` and `b` taken in turns.
template <int Half, class V>
ETCH_INLINE V interleaved(V a, V b) {
  if constexpr (is_vector<V>)
    return detail::shuffled<detail::interleave_pattern<lanes<V>, Half>>(a, b);
  return Half == 0 ? a : b;
}

template <class V>
ETCH_INLINE V reversed(V a) {
  if constexpr (is_vector<V>) return detail::shuffled<detail::reverse_pattern<lanes<V>>>(a, a);
  return a;
}

// Sets to[row * to_stride + column] to from[row * row_stride + column * column_stride]. V is the
// back end's vector for T, and the two matrices do not overlap.
template <class V, class T>
ETCH_NOINLINE void copy_matrix(T* to, index_t to_stride, const T* from, index_t row_stride,
                               index_t column_stride, index_t rows, index_t columns) {
  if constexpr (is_vector<V>) {
    if (row_stride == 1 &&
        detail::transpose_in_registers<V>(to, to_stride, from, column_stride, rows, columns)) {
      return;
    }
    // Half of the channels, as after a shuffle, or the pixels of a stride of 2.
    if (has_shuffle<V> && column_stride == 2 && columns >= lanes<V>) {
      for (index_t row = 0; row < rows; ++row, to += to_stride, from += row_stride) {
        detail::for_each_block<V>(columns, [&](index_t at) ETCH_LAMBDA {
          store(to + at,
                load_every_other<V>(from + 2 * at, std::make_integer_sequence<int, lanes<V>>{}));
        });
      }
      return;
    }
  }
#if defined(ETCH_HAS_DESKTOP_INTEGERS)
  if constexpr (sizeof(T) <= 2) {
    if (row_stride == 1)
      transpose_small_elements(to, to_stride, from, column_stride, rows, columns);
  }
#endif
  const bool down = columns < 8 && rows > columns;  // the longer loop goes inside
  const index_t to_step = down ? to_stride : 1;
  const index_t from_step = down ? row_stride : column_stride;
  const index_t length = down ? rows : columns;
  for (index_t line = 0; line < (down ? columns : rows); ++line) {
    T* const target = to + line * (down ? 1 : to_stride);
    const T* const source = from + line * (down ? column_stride : row_stride);
    ETCH_UNROLL_BY_FOUR
    for (index_t at = 0; at < length; ++at) target[at * to_step] = source[at * from_step];
  }
}

}  // namespace etch::ETCH_BUILD::simd
