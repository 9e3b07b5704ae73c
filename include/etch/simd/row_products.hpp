// The microkernel for int16 inputs and weights of 8, 4 or 2 bits, stored with one row for each
// filter. It serves int16 layers, weight-only quantised layers, integer recurrent layers and
// products of two activations.
//
// A call takes one or two *parts* of inputs, such as two pixels, which share the loads of the
// weights. A back end supplies a *tile* for each Bits, Depth and Parts:
//   lanes, lane_bits   one load of weights fills `lanes` lanes of that width. Each lane holds
//                      several weights, or *fields*, and one field of every lane is unpacked at a
//                      time. So the inputs are stored in the order (loads, fields, parts, lanes)
//   rows               how many filters it takes at once
//   sum<Count>(sums, pitch, weights, inputs)   see `portable_row_tile`
#pragma once

#include "etch/core/dims.hpp"
#include "etch/simd/int_vector.hpp"

namespace etch::ETCH_BUILD::simd {

// Rows are padded to a multiple of this many bytes, and both operands are aligned to 4.
inline constexpr index_t row_step = 8;
// No tile has more rows. It may write sums for all of them, so there has to be room for that.
inline constexpr index_t most_tile_rows = 16;

// Value `at` of a run of weights, as stored: 8 bits are signed, and fewer are not.
template <int Bits>
ETCH_INLINE constexpr std::int32_t field_at(const std::int8_t* weights, index_t at) {
  if constexpr (Bits == 8) {
    return weights[at];
  } else {
    const auto bit = static_cast<std::size_t>(at) * Bits;
    return (static_cast<std::uint8_t>(weights[bit / 8]) >> (bit % 8)) & ((1 << Bits) - 1);
  }
}

// The rows of weights that are left. A tile that is taller reads the first one again.
struct weight_rows {
  const std::int8_t* first;
  index_t stride;
  index_t count;

  ETCH_INLINE const std::int8_t* operator[](index_t row) const {
    return row == 0 || row >= count ? first : first + row * stride;
  }
};

template <int Bits, index_t Depth, int Parts>
struct portable_row_tile {
  static constexpr index_t lanes = Bits == 8 ? Depth : row_step;
  static constexpr index_t lane_bits = 8;
  static constexpr int rows = 4 / Parts;

  // Sets sums[part * pitch + row] from the first Count weights of each row.
  template <index_t Count>
  ETCH_INLINE static void sum(std::int32_t* sums, index_t pitch, const weight_rows& weights,
                              const std::int16_t* inputs) {
    constexpr index_t fields = 8 / Bits;
    std::int32_t totals[Parts][rows] = {};
    const std::int8_t* from[rows];
    ETCH_UNROLL
    for (int row = 0; row < rows; ++row) from[row] = weights[row];
    for (index_t first = 0; first < Count / fields; first += row_step) {
      const std::int16_t* const step = inputs + (Bits == 8 ? first : first * fields * Parts);
      _Pragma("GCC unroll 8") for (index_t lane = 0; lane < row_step; ++lane) {
        ETCH_UNROLL
        for (index_t each = 0; each < fields * rows * Parts; ++each) {
          const index_t field = each / (rows * Parts);
          const index_t row = each / Parts % rows;
          totals[each % Parts][row] += field_at<Bits>(from[row] + first + lane, field) *
                                       step[(field * Parts + each % Parts) * lanes + lane];
        }
      }
    }
    ETCH_UNROLL
    for (int each = 0; each < rows * Parts; ++each)
      sums[each / rows * pitch + each % rows] = totals[each / rows][each % rows];
  }
};

// For any back end with vectors. Each field of each part lies in one piece, so a vector may have
// any length. Lanes::pair_sum takes the products of vectors of int16, into sums of 32 bits.
template <class Lanes, int Sums, int Bits, index_t Depth, int Parts>
struct vector_row_tile {
  static constexpr index_t lanes = Depth * Bits / 8;
  static constexpr index_t lane_bits = 8;
  static constexpr int rows = Sums / Parts;

  template <index_t Count>
  ETCH_INLINE static void sum(std::int32_t* sums, index_t pitch, const weight_rows& weights,
                              const std::int16_t* inputs) {
    using V = int_vector<std::int16_t, Lanes>;
    constexpr index_t bytes = Count * Bits / 8;
    typename Lanes::pair_sum totals[Sums];
    const std::int8_t* from[rows];
    ETCH_UNROLL
    for (int row = 0; row < rows; ++row) from[row] = weights[row];
    // Otherwise compilers load all the inputs ahead of the loop over the rows, and spill them.
    if constexpr (bytes > V::lanes) inputs = opaque(inputs);
    const auto add = [&](index_t at, auto count) ETCH_LAMBDA {
      ETCH_UNROLL
      for (int field = 0; field < 8 / Bits; ++field) {
        V parts[Parts];
        ETCH_UNROLL
        for (int part = 0; part < Parts; ++part)
          parts[part] = V::load(inputs + (field * Parts + part) * lanes + at, count);
        ETCH_UNROLL
        for (int row = 0; row < rows; ++row) {
          V own = V::load(from[row] + at, count);
          if constexpr (Bits < 8) own = (own >> field * Bits) & V(std::int16_t{(1 << Bits) - 1});
          ETCH_UNROLL
          for (int part = 0; part < Parts; ++part)
            totals[part * rows + row].add(own.raw, parts[part].raw);
        }
      }
    };
    constexpr index_t in_whole = bytes / V::lanes * V::lanes;
    _Pragma("GCC unroll 8") for (index_t at = 0; at < in_whole; at += V::lanes) add(at, whole{});
    if constexpr (in_whole < bytes) add(in_whole, int{bytes - in_whole});
    store(sums, pitch, totals);
  }

 private:
  template <class Sum>
  ETCH_INLINE static void store(std::int32_t* sums, index_t pitch, Sum (&totals)[Sums]) {
    if constexpr (Lanes::adds_neighbours) {
      // Each level halves the lanes that a sum is spread over, and the vectors that hold them.
      ETCH_UNROLL
      for (int spread = Lanes::bytes / 4, left = Sums; spread > 1;
           spread /= 2, left = (left + 1) / 2) {
        ETCH_UNROLL
        for (int at = 0; at < left; at += 2)
          totals[at / 2].lanes =
              Lanes::add_neighbours(totals[at].lanes, totals[min_of(at + 1, left - 1)].lanes);
      }
      ETCH_UNROLL
      for (int part = 0; part < Parts; ++part)
        Lanes::template store_lanes<rows>(sums + part * pitch, totals[0].lanes, part * rows);
    } else {
      ETCH_UNROLL
      for (int each = 0; each < Sums; ++each)
        sums[each / rows * pitch + each % rows] = totals[each].total();
    }
  }
};

// The multiply-accumulate of a depthwise layer, in which each lane has its own input and weight.
template <class W, class Count>
ETCH_INLINE W add_lane_products(W sums, const std::int16_t* inputs, const std::int8_t* weights,
                                Count count) {
  return sums + W::load(inputs, count) * W::load(weights, count);
}

// Whether a tile has a `multiply_all` of its own for rows with this stride.
template <class Tile, index_t Stride, class = void>
inline constexpr bool has_gemv = false;
template <class Tile, index_t Stride>
inline constexpr bool has_gemv<Tile, Stride, std::enable_if_t<Tile::takes_stride(Stride)>> = true;

// Depth is that of a padded row. `Integers` are a back end's.
template <class Integers, int Bits, index_t Depth, int Parts>
struct row_product {
  using tile = typename Integers::template row_tile<Bits, Depth, Parts>;
  static constexpr index_t fields = tile::lane_bits / Bits;
  // The inputs that one load of weights is for, and how far each part is from the one before.
  static constexpr index_t loaded = fields * tile::lanes;
  static constexpr index_t part_step = tile::lanes;
  static constexpr bool keeps_order = fields == 1 && loaded == Depth;

  // The least Count that takes in so many weights of each row.
  static constexpr index_t count_for(index_t used) {
    return has_gemv<tile, Depth * Bits / 8> ? round_up(used, loaded) : Depth;
  }

  // Where the first part of input `k` goes.
  ETCH_INLINE static constexpr index_t position(index_t k) {
    constexpr std::size_t each = fields;
    constexpr std::size_t width = tile::lanes;
    const auto at = static_cast<std::size_t>(k);
    if constexpr (loaded == Depth)
      return static_cast<index_t>(at % each * Parts * width + at / each);
    return static_cast<index_t>((at / (each * width) * each + at % each) * Parts * width +
                                at / each % width);
  }

  // Puts one part of the inputs in its places. With a single part, `from` may be `inputs` itself.
  template <index_t Count = Depth>
  ETCH_INLINE static void arrange(std::int16_t* inputs, int part, const std::int16_t* from) {
    if constexpr (has_gemv<tile, Depth> && !keeps_order) {
      ETCH_UNROLL_BY_FOUR
      for (index_t first = 0; first < Count; first += loaded)
        tile::arrange_four(inputs + first * Parts + part * part_step, from + first);
    } else if constexpr (!keeps_order) {
      for (index_t first = 0; first < Count; first += loaded) {
        std::int16_t values[loaded];
        ETCH_UNROLL
        for (index_t k = 0; k < loaded; ++k) values[k] = from[first + k];
        ETCH_UNROLL
        for (index_t k = 0; k < loaded; ++k)
          inputs[first * Parts + part * part_step + position(k)] = values[k];
      }
    }
  }

  // Sets sums[part * pitch + row] for at least one row. Each sum has to fit in 32 bits, so a deep
  // filter is taken Count weights at a time, with both operands advanced.
  // Stride is that of the rows, or 0 if only `all` knows it.
  template <index_t Count = Depth, index_t Stride = Depth * Bits / 8>
  ETCH_INLINE static void multiply(std::int32_t* sums, index_t pitch, const weight_rows& all,
                                   const std::int16_t* inputs) {
    if constexpr (has_gemv<tile, Stride>) {
      tile::template multiply_all<Count, Stride>(sums, pitch, all, inputs);
    } else {
      by_tiles<Count>(sums, pitch, all, inputs);
    }
  }

 private:
  template <index_t Count>
  ETCH_NOINLINE static void by_tiles(std::int32_t* sums, index_t pitch, const weight_rows all,
                                     const std::int16_t* inputs) {
    static_assert(most_tile_rows % tile::rows == 0);
    // Where the argument is passed in memory, Clang would update it there.
    weight_rows weights{all.first, all.stride, all.count};
    do {
      tile::template sum<Count>(sums, pitch, weights, inputs);
      sums += tile::rows;
      weights.first += tile::rows * weights.stride;
    } while ((weights.count -= tile::rows) > 0);
  }
};

}  // namespace etch::ETCH_BUILD::simd

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/arm_dsp_rows.hpp")
#include "etch/simd/arm_dsp_rows.hpp"
#endif
#if __has_include("etch/simd/helium_rows.hpp")
#include "etch/simd/helium_rows.hpp"
#endif
#if __has_include("etch/simd/hvx_rows.hpp")
#include "etch/simd/hvx_rows.hpp"
#endif
#if __has_include("etch/simd/thumb1_rows.hpp")
#include "etch/simd/thumb1_rows.hpp"
#endif
