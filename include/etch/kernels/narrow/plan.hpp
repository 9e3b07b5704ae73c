// How a convolution with weight-only quantisation runs, and the scratch that it takes.
#pragma once

#include "etch/kernels/float_convolution.hpp"
#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/narrow/layout.hpp"

namespace etch::ETCH_BUILD::kernels::narrow {

// What is known of a block of inputs once they are in fixed point.
struct block_summary {
  float unit;
  std::int32_t sums[2];
};

// Its results always go to the epilogue.
struct convolution_plan : im2col_plan {
  filter_matrices matrices;
  matrix_layout layout;

  constexpr convolution_plan(const window_geometry& largest, const filter_matrices& of_filters,
                             const matrix_layout& rows, bool bounded)
      : im2col_plan{{of_filters.count, rows.rows, rows.depth, 1}, largest, bounded, true},
        matrices(of_filters),
        layout(rows) {}

  // Whether to dequantise all the weights into scratch and use the float kernels, which pays when
  // few weights are shared by many pixels.
  [[nodiscard]] constexpr bool widens() const {
    const index_t pixels = geometry.lines() * geometry.output[2];
    const bool has_window = geometry.taps() > 1 || geometry.output[2] > 1 || geometry.stood_on_end;
    // The widened weights take at most 8 KiB, or a third as much as the input.
    const index_t most_widened = max_of(2048, pixels * geometry.channels / 3);
    return matrices.depthwise ||
           ((has_window || pixels >= 16) && !layout.has(option::byte_inputs) &&
            matrices.packed_size(wide_panel) <= most_widened);
  }
  // Whether a pixel's inputs are already together, and are read where they lie.
  [[nodiscard]] constexpr bool reads_directly() const {
    return is_pointwise() && geometry.channel_stride == 1;
  }

  // A worker's scratch holds the line buffer, and then these in turn.
  [[nodiscard]] constexpr index_t patch_offset() const {
    return scratch_for<float>(line_buffer_count());
  }
  [[nodiscard]] constexpr index_t results_offset() const {
    return patch_offset() + scratch_for<float>(reads_directly() ? 0 : patch_count());
  }
  [[nodiscard]] constexpr index_t fixed_point_offset() const {
    return results_offset() + scratch_for<float>(buffered_results());
  }
  [[nodiscard]] constexpr index_t fixed_point_bytes() const {
    if (layout.bits == 0) return 0;
    return scratch_for<char>(layout.blocks() *
                             (4 * layout.padded_block() + index_t{sizeof(block_summary)}));
  }

  [[nodiscard]] constexpr index_t scratch(int workers) const {
    if (widens())
      return float_convolution_scratch<float>(geometry, matrices, false, workers, room::ample);
    return (fixed_point_offset() + fixed_point_bytes()) * workers;
  }
};

}  // namespace etch::ETCH_BUILD::kernels::narrow
