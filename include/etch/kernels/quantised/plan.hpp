// An int8 convolution as plain numbers: its scratch, and whether it can work in place. The
// templates and the importer both read these.
#pragma once

#include "etch/core/layout.hpp"
#include "etch/expr/context.hpp"
#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/quantised/packing.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// Whether a layer can store to a result of this layout with no epilogue's help. It is compiled for
// the result's strides or, if it is bounded, for those of the channels and of the last axis.
constexpr bool writes_directly(const layout& result, bool is_bounded) {
  const int rank = result.strides.rank;
  const axis_set compiled = is_bounded ? only(1) | only(rank == 2 ? 0 : rank - 1) : all_axes(rank);
  return (result.dynamic & compiled) == 0;
}

struct convolution_plan {
  window_geometry geometry;  // with every extent at its bound
  filter_bank bank;
  bool is_bounded;    // whether some extent or stride is known only at run time
  bool has_epilogue;  // its results then pass through a buffer

  [[nodiscard]] constexpr bool is_pointwise() const {
    const auto is_plain = [](const rules::window_axis& axis) {
      return axis.stride == 1 && axis.before + axis.after == 0;
    };
    return bank.taps == 1 && !bank.depthwise() && geometry.ring_rows == 0 &&
           is_plain(geometry.axis[0]) && is_plain(geometry.axis[1]) && is_plain(geometry.axis[2]);
  }
  [[nodiscard]] constexpr index_t plane_pixels() const {
    return geometry.output[1] * geometry.output[2];
  }

  // Whether the line buffer is a ring, so that each row is copied once for all the lines that read
  // it. Otherwise it has one row for each tap, and is filled again for each line.
  [[nodiscard]] constexpr bool reuses_rows() const {
    const rules::window_axis& down = geometry.axis[1];
    const bool is_compact = geometry.ring_rows == 0 && down.span() <= geometry.input[1];
    return geometry.output[1] > 1 && geometry.axis[0].size == 1 &&
           (down.dilation == 1 || is_compact);
  }
  [[nodiscard]] constexpr index_t buffered_rows() const {
    return reuses_rows() ? geometry.axis[1].span() : geometry.axis[0].size * geometry.axis[1].size;
  }
  [[nodiscard]] constexpr index_t line_buffer_bytes() const {
    return is_pointwise() ? 0 : buffered_rows() * buffer_row_size(geometry) + bank.tile.slack;
  }

  // Patches are the input values under the window, gathered for a block of pixels.
  [[nodiscard]] constexpr index_t block_rows() const {
    return max_of(min_of(bank.tile.rows, plane_pixels()), 1);
  }
  [[nodiscard]] constexpr index_t patch_stride() const { return bank.groups * bank.padded_depth(); }
  // A single vector that is already in the form of a patch is read where it lies.
  [[nodiscard]] constexpr bool reads_directly() const {
    return is_pointwise() && !is_bounded && plane_pixels() == 1 && geometry.channel_stride == 1 &&
           bank.depth() == bank.padded_depth() && !bank.tile.widens;
  }
  // Windows that lie in runs of whole words are widened from there. A back end that cannot do so
  // gathers its patches into the room for the widened ones.
  [[nodiscard]] constexpr bool widens_directly() const {
    const bool sums_patches = bank.kind == form::general || bank.kind == form::sums;
    if (!bank.tile.interleaves || bank.groups > 1 || sums_patches) return false;
    if (is_pointwise()) return !is_bounded && geometry.channel_stride == 1;
    return bank.channels * (geometry.axis[2].dilation == 1 ? geometry.axis[2].size : 1) % 4 == 0;
  }
  [[nodiscard]] constexpr index_t patch_bytes() const {
    if (bank.depthwise() || reads_directly() || widens_directly()) return 0;
    return block_rows() * patch_stride() + bank.tile.slack;
  }
  [[nodiscard]] constexpr index_t widened_count() const {
    if (bank.depthwise() || !bank.tile.widens) return 0;
    // A block of more than six rows is cut into tiles, and the last may overhang.
    const index_t rows = block_rows() > 6 ? round_up(block_rows(), 6) : block_rows();
    return rows * bank.padded_depth() + bank.tile.slack;
  }
  // Nibbles are expanded to bytes a slab of filters at a time, for the back end's microkernel. A
  // slab is whole panels and vectors, starts on a word, and takes about a kilobyte if it can.
  [[nodiscard]] constexpr index_t slab_filters() const {
    const index_t least = max_of(bank.tile.panel, bank.tile.lanes);
    const index_t unit = least * bank.padded_depth() % 8 == 0 ? least : 8;
    return min_of(max_of(1024 / bank.padded_depth() / unit, 1) * unit, bank.group_filters());
  }
  [[nodiscard]] constexpr index_t slab_bytes(index_t filters) const {
    return round_up(round_up(filters, bank.tile.panel) * bank.padded_depth(), 8);
  }
  [[nodiscard]] constexpr index_t result_bytes() const {
    const index_t pixels = bank.depthwise() ? geometry.output[2] : block_rows();
    return has_epilogue ? pixels * bank.filters * (bank.kind == form::sums ? 4 : 1) : 0;
  }

  // Where each piece of a worker's scratch starts, and the size of all of them.
  [[nodiscard]] constexpr index_t patches_offset() const {
    return scratch_for<std::int8_t>(line_buffer_bytes());
  }
  [[nodiscard]] constexpr index_t widened_offset() const {
    return patches_offset() + scratch_for<std::int8_t>(patch_bytes());
  }
  [[nodiscard]] constexpr index_t slab_offset() const {
    return widened_offset() + scratch_for<std::int16_t>(widened_count());
  }
  [[nodiscard]] constexpr index_t results_offset() const {
    const bool expands = bank.stored == encoding::nibbles;
    return slab_offset() + scratch_for<std::int8_t>(expands ? slab_bytes(slab_filters()) : 0);
  }
  [[nodiscard]] constexpr index_t scratch(int workers) const {
    return (results_offset() + scratch_for<std::int8_t>(result_bytes())) * workers;
  }

  // Whether one worker's output may start at the input's own address, when both are dense with
  // their channels innermost. Pointwise layers that grow run backward to allow it; the others are
  // safe while no line is written over a row that the line buffer has yet to take.
  [[nodiscard]] constexpr bool works_in_place() const {
    const window_geometry& g = geometry;
    if (bank.kind == form::sums || has_epilogue || is_bounded || g.ring_rows > 0 ||
        g.input[0] * g.output[0] != 1)
      return false;
    const index_t row_in = g.input[2] * g.channels;
    const index_t row_out = g.output[2] * bank.filters;
    if (g.batch > 1 && g.output[1] * row_out > g.input[1] * row_in) return false;
    if (is_pointwise()) return plane_pixels() > 1;
    if (!reuses_rows()) return g.output[1] == 1;
    // Both sides of the rule grow evenly, so the first and the last line that it binds decide.
    const rules::window_axis& down = g.axis[1];
    const index_t first_taken = down.span() - down.before;
    const index_t lines = min_of(g.output[1] - 1, ceil_div(g.input[1] - first_taken, down.stride));
    const auto keeps_behind = [&](index_t line) {
      return (line + 1) * row_out <= (line * down.stride + first_taken) * row_in;
    };
    return lines <= 0 || (keeps_behind(0) && keeps_behind(lines - 1));
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
