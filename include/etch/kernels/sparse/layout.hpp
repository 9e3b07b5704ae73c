// How float weights are stored without their zeros, and the scratch that their kernel takes.
//
// The weights are a list of 32-bit words, filter after filter. A filter starts with its number of
// weights. Those follow in pairs: a word with two positions of 16 bits, the first in its low half,
// and then the two floats. A last weight that has no partner takes just its position and itself.
// A position counts through the filter's taps and, within each tap, its channels.
//
//   the filter   0 0 a 0 b c   is stored as   3,  2 | 4 << 16,  a,  b,  5,  c
#pragma once

#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/pack.hpp"

namespace etch::ETCH_BUILD::kernels::sparse {

inline constexpr index_t greatest_depth = 1 << 16;

constexpr index_t most_words(index_t filters, index_t nonzeros) {
  return filters + nonzeros + (nonzeros + filters) / 2;
}

// Packs row-major filters of (count, channels, window...), and returns the number of words.
constexpr index_t pack(std::uint32_t* words, const float* weights, const dims& filters) {
  const filter_matrices matrix = matrices_of(filters, 1);
  index_t used = 0;
  for (index_t filter = 0; filter < matrix.columns; ++filter, weights += matrix.depth()) {
    std::uint32_t& count = words[used++] = 0;
    for (index_t k = 0; k < matrix.depth(); ++k) {
      const auto bits =
          bit_cast<std::uint32_t>(weights[k % matrix.channels * matrix.taps + k / matrix.channels]);
      if (bits << 1 == 0) continue;
      if (count++ % 2 == 0) {
        words[used++] = static_cast<std::uint32_t>(k);
      } else {
        words[used - 2] |= static_cast<std::uint32_t>(k) << 16;
      }
      words[used++] = bits;
    }
  }
  return used;
}

// Four pixels share each load of a weight, unless their inputs would take over 16 KB of scratch.
constexpr int pixels_at_once(index_t pixels, index_t depth) {
  return pixels >= 3 && depth <= 1024 ? 4 : 1;
}

// Its results always go to the epilogue.
struct layer_plan : im2col_plan {
  constexpr layer_plan(const window_geometry& largest, const dims& weights, bool bounded)
      : im2col_plan{{1, weights[0], matrices_of(weights, 1).depth(), 1}, largest, bounded, true} {
    tile_rows = pixels_at_once(plane_pixels(), padded_depth);
  }

  // Whether a lone pixel's inputs are already together, and are read where they lie.
  [[nodiscard]] constexpr bool reads_directly() const {
    return tile_rows == 1 && is_pointwise() && geometry.channel_stride == 1;
  }

  // A worker's scratch holds the line buffer, and then these in turn.
  [[nodiscard]] constexpr index_t results_offset() const {
    return scratch_for<float>(line_buffer_count());
  }
  [[nodiscard]] constexpr index_t patch_offset() const {
    return results_offset() + scratch_for<float>(tile_rows * filters);
  }
  [[nodiscard]] constexpr index_t scratch(int workers) const {
    return (patch_offset() + scratch_for<float>(reads_directly() ? 0 : tile_rows * padded_depth)) *
           workers;
  }
};

}  // namespace etch::ETCH_BUILD::kernels::sparse
