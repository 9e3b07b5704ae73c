// The scratch of an int8 convolution, as plain numbers that the templates and the importer share.
#pragma once

#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/quantised/filter_bank.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

constexpr bool suits_winograd(const window_geometry& geometry) {
  const auto is_plain = [](const rules::window_axis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return geometry.axis[0].size == 1 && is_plain(geometry.axis[1]) && is_plain(geometry.axis[2]);
}

struct convolution_plan : im2col_plan {
  filter_bank bank;

  constexpr convolution_plan(const window_geometry& largest, const filter_bank& filter_bank,
                             bool bounded, bool with_epilogue)
      : im2col_plan{request_of(filter_bank), largest, bounded, with_epilogue}, bank(filter_bank) {}

  // A single vector that is already in the form of a patch is read where it lies.
  [[nodiscard]] constexpr bool reads_directly() const {
    return is_pointwise() && !is_bounded && plane_pixels() == 1 && geometry.channel_stride == 1 &&
           depth() == padded_depth && !bank.tile.widens;
  }
  // Windows that lie in runs of whole words are widened from there, with no copy as bytes. A back
  // end that cannot do so gathers its patches into the room for the widened ones.
  [[nodiscard]] constexpr bool widens_directly() const {
    const bool sums_patches = bank.kind == form::general || bank.kind == form::sums;
    const bool takes_words = bank.tile.widens && bank.tile.interleaves;
    if (!takes_words || groups > 1 || sums_patches || !gathers_patches()) return false;
    if (is_pointwise()) return !is_bounded && geometry.channel_stride == 1;
    return bank.channels * (across().dilation == 1 ? across().size : 1) % 4 == 0;
  }
  // Whether a back end could skip the patches: each window's rows are contiguous, lines are of a
  // known and useful length, and no sum of a patch is needed.
  [[nodiscard]] constexpr bool may_read_windows() const {
    return gathers_patches() && !is_pointwise() && !is_bounded && segment() == 0 && groups == 1 &&
           across().dilation == 1 && line_width() >= 4 && bank.kind <= form::limited &&
           bank.stored == encoding::bytes;
  }
  // Nibbles are expanded to bytes a slab of filters at a time, for the back end's microkernel. A
  // slab is whole panels and vectors, starts on a word, and takes about a kilobyte if it can.
  [[nodiscard]] constexpr index_t slab_filters() const {
    const index_t least = max_of(bank.tile.panel, bank.tile.lanes);
    const index_t unit = least * padded_depth % 8 == 0 ? least : 8;
    return min_of(max_of(1024 / padded_depth / unit, 1) * unit, bank.group_filters());
  }
  [[nodiscard]] constexpr index_t slab_bytes(index_t count) const {
    return round_up(round_up(count, bank.tile.panel) * padded_depth, 8);
  }

  // Where each piece of a worker's scratch starts, after the line buffer, and the size of them all.
  [[nodiscard]] constexpr index_t patches_offset() const {
    return scratch_for<std::int8_t>(line_buffer_count());
  }
  [[nodiscard]] constexpr index_t widened_offset() const {
    const bool copies = !reads_directly() && !widens_directly();
    return patches_offset() + scratch_for<std::int8_t>(copies ? patch_count() : 0);
  }
  [[nodiscard]] constexpr index_t slab_offset() const {
    return widened_offset() + scratch_for<std::int16_t>(widened_count());
  }
  [[nodiscard]] constexpr index_t results_offset() const {
    const bool expands = bank.stored == encoding::nibbles;
    return slab_offset() + scratch_for<std::int8_t>(expands ? slab_bytes(slab_filters()) : 0);
  }
  [[nodiscard]] constexpr index_t scratch(int workers) const {
    const index_t result_bytes = buffered_results() * (bank.kind == form::sums ? 4 : 1);
    return (results_offset() + scratch_for<std::int8_t>(result_bytes)) * workers;
  }

  [[nodiscard]] constexpr bool works_in_place() const {
    return bank.kind != form::sums && may_overwrite_input();
  }

 private:
  static constexpr im2col_request request_of(const filter_bank& bank) {
    im2col_request request{bank.groups, bank.filters, bank.padded_depth(),
                           bank.depthwise() ? 0 : bank.tile.rows, bank.tile.slack};
    if (bank.stored == encoding::winograd) {
      // The last square of an odd width reads a pixel past its row, and drops what that gives.
      request = {1, bank.filters, bank.padded_depth(), 0, round_up(bank.channels, 4) + 4, 2};
    }
    return request;
  }

  [[nodiscard]] constexpr index_t widened_count() const {
    if (bank.stored == encoding::winograd) return 2 * 16 * padded_depth;  // two squares
    if (!gathers_patches() || !bank.tile.widens) return 0;
    // A block is cut into tiles of two rows, or of six, and the last may overhang.
    const index_t tile = block_rows() > 6 ? 6 : 2;
    return round_up(block_rows(), tile) * padded_depth + slack;
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
