// The int8 GEMM microkernels for x86 and 64-bit Arm. All read panels of 16 filters, in which four
// consecutive weights of each filter lie together, and all are exact.
//
// A kind of tile has:
//   input, prepared, prepare   the form in which it reads its rows, and a copy of so many into it
//   raises                     whether that adds 128 to each
//   vectors                    the most vectors of columns beside six rows
//   sum                        the tile
#pragma once

#include "etch/simd/desktop_steps.hpp"

#if defined(ETCH_HAS_DESKTOP_INTEGERS)

namespace etch::ETCH_BUILD::simd {

// From a tile's weights to those of depth `k` and of its column `column`.
template <index_t Depth>
ETCH_INLINE constexpr index_t quad_offset(index_t k, index_t column) {
  return column / 16 * 16 * Depth + k * 16 + column % 16 * 4;
}

template <class Vector>
ETCH_INLINE Vector vector_at(const void* bytes) {
  Vector all;
  __builtin_memcpy(&all, bytes, sizeof all);
  return all;
}

// With no instruction for bytes, they are widened to int16: x86's `pmaddubsw` would saturate. A
// filter then has two lanes, which are added at the end. The sums are opaque, or GCC would regroup
// the additions and spill.
template <class Steps>
struct pair_tiles {
  using vector = typename Steps::vector;
  using input = std::int16_t;
  static constexpr index_t lanes = sizeof(vector) / sizeof(std::int32_t);
  static constexpr index_t prepared = 2 * lanes;
  static constexpr bool raises = false;
  static constexpr int vectors = Steps::registers / 16;

  ETCH_INLINE static void prepare(input* to, const std::int8_t* from) {
    const vector wide = Steps::halves(from);
    __builtin_memcpy(to, &wide, sizeof wide);
  }

  template <index_t Depth, int Rows, int Vectors>
  ETCH_INLINE static void sum(vector (&sums)[Rows][Vectors], const vector (&biases)[Vectors],
                              const input* inputs, const std::int8_t* weights) {
    // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent size from an alias
    typedef std::int64_t quads __attribute__((vector_size(sizeof(vector))));
    vector parts[Rows][2 * Vectors];
    ETCH_UNROLL
    for (int at = 0; at < Rows * 2 * Vectors; ++at) parts[at % Rows][at / Rows] = vector{};
    // GCC 15 spills the sums at the end of each round, so there are few.
    ETCH_UNROLL
    for (index_t k = 0; k < Depth; k += 4) {
      vector factors[2 * Vectors];
      ETCH_UNROLL
      for (int at = 0; at < 2 * Vectors; ++at)
        factors[at] = Steps::halves(weights + quad_offset<Depth>(k, at * lanes / 2));
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const auto four = vector(quads{} + vector_at<std::int64_t>(inputs + row * Depth + k));
        ETCH_UNROLL
        for (int at = 0; at < 2 * Vectors; ++at)
          parts[row][at] =
              etch::detail::opaque(Steps::add_pairs(parts[row][at], four, factors[at]));
      }
    }
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      ETCH_UNROLL
      for (int at = 0; at < Vectors; ++at)
        sums[row][at] = biases[at] + Steps::fold(parts[row][2 * at], parts[row][2 * at + 1]);
    }
  }
};

// For VNNI's `vpdpbusd`, whose inputs are unsigned, and for Arm's `sdot`.
template <class Steps>
struct quad_tiles {
  using vector = typename Steps::vector;
  using input = std::int8_t;
  static constexpr index_t lanes = sizeof(vector) / sizeof(std::int32_t);
  static constexpr index_t prepared = 32;
  static constexpr bool raises = Steps::quads == quad_inputs::unsigned_bytes;
  static constexpr int vectors = Steps::registers / 8;

  ETCH_INLINE static void prepare(input* to, const std::int8_t* from) {
    using bytes = std::uint8_t __attribute__((vector_size(32)));
    bytes all;
    __builtin_memcpy(&all, from, sizeof all);
    if constexpr (raises) all ^= 0x80;
    __builtin_memcpy(to, &all, sizeof all);
  }

  template <index_t Depth, int Rows, int Vectors>
  ETCH_INLINE static void sum(vector (&sums)[Rows][Vectors], const vector (&biases)[Vectors],
                              const input* inputs, const std::int8_t* weights) {
    ETCH_UNROLL
    for (int at = 0; at < Rows * Vectors; ++at) sums[at % Rows][at / Rows] = biases[at / Rows];
    for (index_t k = 0; k < Depth; k += 4)
      add_four<Depth>(sums, weights, k,
                      [&](int row) ETCH_LAMBDA { return four_at(inputs + row * Depth + k); });
  }

  // Adds the windows of successive pixels, which start `offset` into the `rows` of a line buffer.
  template <index_t Depth, class Window, int Rows, int Vectors>
  ETCH_INLINE static void add_windows(vector (&sums)[Rows][Vectors], const input* const* rows,
                                      index_t offset, const std::int8_t* weights) {
    constexpr index_t piece = Window::piece;
    // The windows overlap. Without `opaque`, GCC would keep what they share for later, and spill.
    for (index_t tap = 0; tap < Window::pieces; ++tap) {
      for (index_t k = 0; k < piece; k += 4) {
        const input* const own = opaque(rows[tap] + offset + k);
        add_four<Depth>(sums, weights + quad_offset<Depth>(tap * piece, 0), k,
                        [&](int row) ETCH_LAMBDA { return four_at(own + row * Window::step); });
      }
    }
  }

 private:
  ETCH_INLINE static vector four_at(const input* inputs) {
    return vector{} + vector_at<std::int32_t>(inputs);
  }

  // `inputs(row)` gives the four from depth `k` on, in every lane.
  template <index_t Depth, int Rows, int Vectors, class Inputs>
  ETCH_INLINE static void add_four(vector (&sums)[Rows][Vectors], const std::int8_t* weights,
                                   index_t k, Inputs inputs) {
    vector factors[Vectors];
    ETCH_UNROLL
    for (int at = 0; at < Vectors; ++at)
      factors[at] = vector_at<vector>(weights + quad_offset<Depth>(k, at * lanes));
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const vector four = inputs(row);
      ETCH_UNROLL
      for (int at = 0; at < Vectors; ++at)
        sums[row][at] = Steps::add_quads(sums[row][at], four, factors[at]);
    }
  }
};

template <class Steps>
struct best_tiles {
  using type =
      std::conditional_t<Steps::quads == quad_inputs::none, pair_tiles<Steps>, quad_tiles<Steps>>;
};

#if defined(__ARM_FEATURE_MATMUL_INT8) && defined(__ARM_FEATURE_DOTPROD)
// i8mm's `smmla` multiplies two rows by two filters, over eight depths. Its sums lie row by row.
struct matrix_tiles : quad_tiles<neon_steps> {
  template <index_t Depth, int Rows, int Vectors>
  ETCH_INLINE static void sum(vector (&sums)[Rows][Vectors], const vector (&biases)[Vectors],
                              const input* inputs, const std::int8_t* weights) {
    if constexpr (Rows % 2 != 0 || Depth < 16) {
      quad_tiles::sum<Depth>(sums, biases, inputs, weights);
    } else {
      // The odd four depths come first, as they leave the sums in the other order.
      constexpr index_t odd = Depth % 8;
      ETCH_UNROLL
      for (int at = 0; at < Rows * Vectors; ++at) {
        vector& own = sums[at % Rows][at / Rows] = biases[at / Rows];
        if constexpr (odd > 0) {
          own = neon_steps::add_quads(
              own, vdupq_n_s32(vector_at<std::int32_t>(inputs + at % Rows * Depth)),
              vector_at<vector>(weights + quad_offset<Depth>(0, at / Rows * lanes)));
        }
      }
      swap_corners(sums);
      for (index_t k = odd; k < Depth; k += 8) add_eight<Depth>(sums, inputs, weights, k);
      swap_corners(sums);
    }
  }

 private:
  // Between two rows of four columns and two squares, either way.
  template <int Rows, int Vectors>
  ETCH_INLINE static void swap_corners(vector (&sums)[Rows][Vectors]) {
    ETCH_UNROLL
    for (int at = 0; at < Rows / 2 * Vectors; ++at) {
      vector& first = sums[at / Vectors * 2][at % Vectors];
      vector& second = sums[at / Vectors * 2 + 1][at % Vectors];
      const vector left = vcombine_s32(vget_low_s32(first), vget_low_s32(second));
      second = vcombine_s32(vget_high_s32(first), vget_high_s32(second));
      first = left;
    }
  }

  template <index_t Depth, int Rows, int Vectors>
  ETCH_INLINE static void add_eight(vector (&squares)[Rows][Vectors], const input* inputs,
                                    const std::int8_t* weights, index_t k) {
    int8x16_t pairs[Rows / 2];
    ETCH_UNROLL
    for (int row = 0; row < Rows; row += 2) {
      const input* const own = inputs + row * Depth + k;
      pairs[row / 2] = vcombine_s8(vld1_s8(own), vld1_s8(own + Depth));
    }
    ETCH_UNROLL
    for (int at = 0; at < Vectors; ++at) {
      const auto nearer = vector_at<vector>(weights + quad_offset<Depth>(k, at * lanes));
      const auto further = vector_at<vector>(weights + quad_offset<Depth>(k + 4, at * lanes));
      const int8x16_t filters[] = {vreinterpretq_s8_s32(vzip1q_s32(nearer, further)),
                                   vreinterpretq_s8_s32(vzip2q_s32(nearer, further))};
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row)
        squares[row][at] = vmmlaq_s32(squares[row][at], pairs[row / 2], filters[row % 2]);
    }
  }
};

template <>
struct best_tiles<neon_steps> {
  using type = matrix_tiles;
};
#endif

template <class Steps>
using byte_tiles = typename best_tiles<Steps>::type;

}  // namespace etch::ETCH_BUILD::simd

#endif
