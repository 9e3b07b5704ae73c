// The tile of row_products.hpp on HVX, for rows so short that one vector holds several.
#pragma once

#include "etch/simd/hvx.hpp"
#include "etch/simd/row_products.hpp"

#if defined(ETCH_HAS_HVX)

namespace etch::ETCH_BUILD::simd {

// Depth is 8, 16 or 32, and weights have 8 bits.
template <index_t Depth, int Parts>
struct hvx_short_row_tile : vector_row_tile<hvx_lanes, 16, 8, Depth, Parts> {
  using base = vector_row_tile<hvx_lanes, 16, 8, Depth, Parts>;
  static constexpr int rows = 16;

  template <index_t Count>
  ETCH_INLINE static void sum(std::int32_t* sums, index_t pitch, const weight_rows& weights,
                              const std::int16_t* inputs) {
    if (Count == Depth && weights.stride == Depth)
      return sum_adjacent(sums, pitch, weights, inputs);
    for (index_t first = 0; first < min_of(rows, weights.count); first += base::rows) {
      base::template sum<Count>(sums + first, pitch,
                                {weights[first], weights.stride, weights.count - first}, inputs);
    }
  }

 private:
  using V = int_vector<std::int16_t, hvx_lanes>;
  static constexpr int vectors = rows * Depth / V::lanes;

  ETCH_INLINE static void sum_adjacent(std::int32_t* sums, index_t pitch,
                                       const weight_rows& weights, const std::int16_t* inputs) {
    V own[vectors];
    ETCH_UNROLL
    for (int at = 0; at < vectors; ++at) {
      // Rows past the last are not read, and their sums mean nothing.
      const index_t left = weights.count * Depth - at * V::lanes;
      own[at] = V::load(weights.first + (left > 0 ? at * V::lanes : 0),
                        static_cast<int>(min_of(max_of(left, 1), V::lanes)));
    }
    hexagon::vector totals[Parts * vectors];
    ETCH_UNROLL
    for (int part = 0; part < Parts; ++part) {
      V repeated = V::load(inputs + part * Depth, int{Depth});
      ETCH_UNROLL
      for (int bytes = 2 * Depth; bytes < hexagon::vector_bytes; bytes *= 2)
        repeated = repeated | V(hvx_lanes::rotated(repeated.raw, bytes));
      ETCH_UNROLL
      for (int at = 0; at < vectors; ++at) {
        hvx_lanes::pair_sum total;
        total.add(own[at].raw, repeated.raw);
        totals[part * vectors + at] = total.lanes;
      }
    }
    // Each level halves the lanes that a sum is spread over, and the vectors that hold them.
    ETCH_UNROLL
    for (int spread = Depth / 2, left = Parts * vectors; spread > 1;
         spread /= 2, left = (left + 1) / 2) {
      ETCH_UNROLL
      for (int at = 0; at < left; at += 2)
        totals[at / 2] = hvx_lanes::add_neighbours(totals[at], totals[min_of(at + 1, left - 1)]);
    }
    ETCH_UNROLL
    for (int part = 0; part < Parts; ++part)
      hvx_lanes::store_lanes<rows>(sums + part * pitch, totals[0], part * rows);
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
