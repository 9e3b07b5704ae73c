// Copies short rows from one layout to another, many to a vector, on a back end that can permute
// bytes. See copy_rows.hpp.
#pragma once

#include "etch/simd/int_vector.hpp"

namespace etch::ETCH_BUILD::simd {

// In bytes. The destination's elements lie together in each row, and no stride is negative.
struct row_copy {
  index_t element_bytes;
  index_t length;  // in elements
  index_t to_pitch;
  index_t from_pitch;
  index_t from_stride;  // from one element to the next

  [[nodiscard]] constexpr index_t to_span(index_t rows) const {
    return (rows - 1) * to_pitch + length * element_bytes;
  }
  [[nodiscard]] constexpr index_t from_span(index_t rows) const {
    return (rows - 1) * from_pitch + (length - 1) * from_stride + element_bytes;
  }
  // How many rows lie within a vector of `bytes` on both sides. It is 0 if not even one does.
  [[nodiscard]] constexpr index_t rows_within(index_t bytes) const {
    if (to_span(1) > bytes || from_span(1) > bytes) return 0;
    return 1 + min_of((bytes - to_span(1)) / max_of(to_pitch, 1),
                      from_pitch > 0 ? (bytes - from_span(1)) / from_pitch : bytes);
  }
  // The copy of a single column.
  [[nodiscard]] constexpr row_copy column() const {
    return {element_bytes, 1, to_pitch, from_pitch, element_bytes};
  }
};

// For each byte of a vector of the destination, the byte of the source that it takes, and its row
// plus one. That is 0 for a byte between rows.
template <int Bytes>
struct alignas(Bytes) row_permutation {
  std::uint8_t source[Bytes] = {};
  std::uint8_t row[Bytes] = {};

  constexpr explicit row_permutation(const row_copy& copy) {
    for (index_t y = 0; y < copy.rows_within(Bytes); ++y) {
      for (index_t at = 0; at < copy.length * copy.element_bytes; ++at) {
        source[y * copy.to_pitch + at] = static_cast<std::uint8_t>(
            y * copy.from_pitch + at / copy.element_bytes * copy.from_stride +
            at % copy.element_bytes);
        row[y * copy.to_pitch + at] = static_cast<std::uint8_t>(y + 1);
      }
    }
  }
};

template <class Lanes, index_t... Sizes>
ETCH_NOINLINE void permute_rows(char* to, const char* from, index_t rows) {
  using V = int_vector<std::uint8_t, Lanes>;
  constexpr row_copy copy{Sizes...};
  constexpr index_t step = copy.rows_within(Lanes::bytes);
  static constexpr row_permutation<Lanes::bytes> permutation(copy);
  const V source = V::load(permutation.source);
  const V row = V::load(permutation.row);
  const auto move = [&](index_t count, V wanted) ETCH_LAMBDA {
    const V values = V::load(reinterpret_cast<const std::uint8_t*>(from),
                             static_cast<int>(row_copy{Sizes...}.from_span(count)));
    Lanes::store_bytes_where(to, Lanes::permute_bytes(values.raw, source.raw), wanted.raw,
                             static_cast<int>(row_copy{Sizes...}.to_span(count)));
  };
  for (; rows > step; rows -= step, to += step * copy.to_pitch, from += step * copy.from_pitch)
    move(step, row);
  move(rows, V::select(row <= V(static_cast<std::uint8_t>(rows)), row, V(std::uint8_t{0})));
}

// The sizes are those of a `row_copy`. If the source's rows are spread too far, as when planes are
// interleaved, it goes column by column.
template <class Lanes, index_t ElementBytes, index_t Length, index_t ToPitch, index_t FromPitch,
          index_t FromStride>
struct permuted_rows {
  static constexpr row_copy sizes{ElementBytes, Length, ToPitch, FromPitch, FromStride};
  // How many elements each way moves at a time.
  static constexpr index_t by_rows = sizes.rows_within(Lanes::bytes) * Length;
  static constexpr index_t by_columns = sizes.column().rows_within(Lanes::bytes);
  static constexpr bool pays =
      max_of(by_rows, by_columns) >= 4 &&
      (by_rows > Length || by_columns > Length || FromStride != ElementBytes);

  ETCH_INLINE static void copy(char* to, const char* from, index_t rows) {
    if constexpr (by_rows >= by_columns) {
      permute_rows<Lanes, ElementBytes, Length, ToPitch, FromPitch, FromStride>(to, from, rows);
    } else {
      for (index_t at = 0; at < Length; ++at) {
        permute_rows<Lanes, ElementBytes, 1, ToPitch, FromPitch, ElementBytes>(
            to + at * ElementBytes, from + at * FromStride, rows);
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::simd
