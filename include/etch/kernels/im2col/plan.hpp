// The im2col driver's decisions as plain numbers: how many rows it buffers, how many pixels it
// gathers at once, and whether the output may overwrite the input. The templates and the importer
// both read these. Each kind of layer adds the layout of its own scratch.
#pragma once

#include "etch/core/layout.hpp"
#include "etch/expr/context.hpp"
#include "etch/kernels/line_buffer.hpp"

namespace etch::ETCH_BUILD::kernels {

// Whether a layer can store to a result of this layout with no epilogue's help. It is compiled for
// the result's strides or, if it is bounded, for those of the channels and of the last axis.
constexpr bool writes_directly(const layout& result, bool is_bounded) {
  const int rank = result.strides.rank;
  const axis_set compiled = is_bounded ? only(1) | only(rank == 2 ? 0 : rank - 1) : all_axes(rank);
  return (result.dynamic & compiled) == 0;
}

// What a layer's kernel asks the driver for.
struct im2col_request {
  index_t groups;
  index_t filters;       // in all groups together
  index_t padded_depth;  // the room for one group's part of a patch
  // The pixels whose patches the microkernel takes at once. It is 0 for a kernel that reads the
  // line buffer itself, as a depthwise one does.
  index_t tile_rows;
  index_t slack = 0;          // how many elements a vector may reach past the end of a buffer
  index_t lines_at_once = 1;  // of output, for a kernel that reads the line buffer
};

struct im2col_plan : im2col_request {
  window_geometry geometry;  // with every extent at its bound
  bool is_bounded;           // whether some extent or stride is known only at run time
  bool has_epilogue;         // its results then pass through a buffer

  [[nodiscard]] constexpr bool gathers_patches() const { return tile_rows > 0; }
  // A pointwise layer's patches are the input's own pixels, so it needs no line buffer.
  [[nodiscard]] constexpr bool is_pointwise() const {
    const auto is_plain = [](const rules::window_axis& axis) {
      return axis.stride == 1 && axis.before + axis.after == 0;
    };
    return geometry.taps() == 1 && gathers_patches() && geometry.ring_rows == 0 &&
           is_plain(geometry.axis[0]) && is_plain(geometry.axis[1]) && is_plain(geometry.axis[2]);
  }
  [[nodiscard]] constexpr index_t plane_pixels() const {
    return geometry.output[1] * geometry.output[2];
  }

  // A signal in one dimension is stood on end, so each of its lines is a single pixel. With few
  // channels the work of starting a line would outweigh the rest. So this many lines at a time are
  // laid side by side, as one row of the line buffer. It is 0 for other layers.
  [[nodiscard]] constexpr index_t segment() const {
    constexpr index_t most_elements = 384;
    const rules::window_axis& along = geometry.axis[1];
    const index_t unit = max_of(tile_rows, 4);
    const index_t fitting =
        most_elements / max_of(geometry.channels * along.stride, 1) / unit * unit;
    const bool suits = geometry.stood_on_end && !is_pointwise() && geometry.output[1] >= 4 &&
                       along.span() <= fitting * along.stride;
    return suits ? min_of(fitting, geometry.output[1]) : 0;
  }
  // The window's axis along a row of the line buffer, and the most pixels that such a row makes.
  [[nodiscard]] constexpr rules::window_axis across() const {
    return geometry.axis[segment() > 0 ? 1 : 2];
  }
  [[nodiscard]] constexpr index_t line_width() const {
    return segment() > 0 ? segment() : geometry.output[2];
  }

  // Whether the line buffer is a ring, so that each row is copied once for all the lines that read
  // it. Otherwise it has one row for each tap, and is filled again for each line.
  [[nodiscard]] constexpr bool reuses_rows() const {
    const rules::window_axis& down = geometry.axis[1];
    const bool is_compact = geometry.ring_rows == 0 && down.span() <= geometry.input[1];
    return geometry.output[1] > 1 && geometry.axis[0].size == 1 &&
           (down.dilation == 1 || is_compact);
  }
  // The rows that the kernel reads for one step down.
  [[nodiscard]] constexpr index_t row_taps() const {
    return segment() > 0 ? 1 : geometry.axis[0].size * geometry.axis[1].size + lines_at_once - 1;
  }
  [[nodiscard]] constexpr index_t buffered_rows() const {
    return reuses_rows() ? geometry.covered(1, lines_at_once) : row_taps();
  }
  [[nodiscard]] constexpr index_t line_buffer_count() const {
    if (segment() > 0) return geometry.covered(1, segment()) * geometry.channels + slack;
    return is_pointwise() ? 0 : buffered_rows() * buffer_row_size(geometry) + slack;
  }

  // A patch is the input values under one window. A block of pixels has one in each row.
  [[nodiscard]] constexpr index_t block_rows() const {
    return max_of(min_of(tile_rows, plane_pixels()), 1);
  }
  [[nodiscard]] constexpr index_t group_channels() const { return geometry.channels / groups; }
  [[nodiscard]] constexpr index_t depth() const { return geometry.taps() * group_channels(); }
  [[nodiscard]] constexpr index_t patch_stride() const { return groups * padded_depth; }
  [[nodiscard]] constexpr index_t patch_count() const {
    return gathers_patches() ? block_rows() * patch_stride() + slack : 0;
  }
  // The results that wait for the epilogue.
  [[nodiscard]] constexpr index_t buffered_results() const {
    const index_t pixels = gathers_patches() ? block_rows() : lines_at_once * line_width();
    return has_epilogue ? pixels * filters : 0;
  }

  // Whether one worker's output may start at the input's own address, when both are dense with
  // their channels innermost and have one type. Pointwise layers that grow run backward to allow
  // it; the others are safe while no line is written over a row that is not buffered yet.
  [[nodiscard]] constexpr bool may_overwrite_input() const {
    const window_geometry& g = geometry;
    if (has_epilogue || is_bounded || g.ring_rows > 0 || g.input[0] * g.output[0] != 1)
      return false;
    const index_t row_in = g.input[2] * g.channels;
    const index_t row_out = g.output[2] * filters;
    if (g.batch > 1 && g.output[1] * row_out > g.input[1] * row_in) return false;
    if (is_pointwise()) return plane_pixels() > 1;
    if (!reuses_rows()) return g.output[1] == 1;
    // Both sides of the rule grow evenly, so the first and the last line that it binds decide. A
    // kernel that makes two lines at once has buffered the rows of the second, so it obeys too.
    const rules::window_axis& down = g.axis[1];
    const index_t first_taken = down.span() - down.before;
    const index_t lines = min_of(g.output[1] - 1, ceil_div(g.input[1] - first_taken, down.stride));
    const auto keeps_behind = [&](index_t line) {
      return (line + 1) * row_out <= (line * down.stride + first_taken) * row_in;
    };
    return lines <= 0 || (keeps_behind(0) && keeps_behind(lines - 1));
  }
};

// A layer's Plan, with the rest of what its code is compiled for.
template <class Plan>
struct layer_form : Plan {
  image_strides result;  // unused with an epilogue
  bool is_split;         // between workers

  // Whether a call always makes a whole plane, and whether nothing else is left to run time either.
  [[nodiscard]] constexpr bool takes_planes() const { return !is_split && !this->is_bounded; }
  [[nodiscard]] constexpr bool is_fixed() const {
    const window_geometry& g = this->geometry;
    return takes_planes() && g.ring_rows == 0 && g.input[0] * g.output[0] == 1;
  }

  // The strides of what the kernel writes: the result, or the epilogue's buffer.
  [[nodiscard]] constexpr index_t pixel_step() const {
    return this->has_epilogue ? this->filters : result.spatial[is_column() ? 1 : 2];
  }
  [[nodiscard]] constexpr index_t channel_step() const {
    return this->has_epilogue ? 1 : result.channel;
  }

  [[nodiscard]] constexpr bool is_column() const { return this->geometry.output[2] == 1; }
  // Whether a block of pixels may run on from the end of one line into the next.
  [[nodiscard]] constexpr bool joins_lines() const {
    return (this->has_epilogue || has_no_gaps(result.spatial)) &&
           (!this->is_pointwise() || has_no_gaps(this->geometry.stride));
  }
  // How many pixels the last block of a run has if it is short; 0 if it is whole, or not known.
  [[nodiscard]] constexpr index_t short_block() const {
    const window_geometry& g = this->geometry;
    const index_t run = g.output[2] * (joins_lines() ? g.output[1] : 1);
    return takes_planes() ? run % this->block_rows() : 0;
  }
  [[nodiscard]] constexpr bool has_short_blocks() const {
    return !takes_planes() || short_block() != 0;
  }

 private:
  [[nodiscard]] constexpr bool has_no_gaps(const index_t (&strides)[3]) const {
    const window_geometry& g = this->geometry;
    if (this->is_bounded) return is_column() && (g.stood_on_end || g.stride[2] == 0);
    return is_column() || g.output[1] == 1 || strides[1] == g.output[2] * strides[2];
  }
};

}  // namespace etch::ETCH_BUILD::kernels
