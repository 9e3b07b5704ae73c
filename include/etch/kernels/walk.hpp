// The loop over a layer's output rows, and their split between worker threads. Direct convolutions
// and poolings on channels-last data share it, whatever their element type. Winograd and planar
// layers have loops of their own.
#pragma once

#include "etch/expr/context.hpp"
#include "etch/kernels/window_geometry.hpp"

namespace etch::ETCH_BUILD::kernels {

// Some lines of output, all in one plane of one image.
struct line_block {
  index_t image;
  index_t plane;
  index_t first;
  index_t count;
  index_t first_line;  // counted through all the planes and images
};

// A worker's part of a layer.
struct worker_share {
  unsigned char* scratch;
  index_t first_column_share;
  index_t end_column_share;
};

// How a layer may be cut up.
struct layer_cuts {
  index_t multiplications_per_pixel;
  index_t tallest;            // the most lines in a block
  index_t column_shares = 1;  // if there are several, workers take these instead of lines
};

// Each worker has an equal part of the scratch that is left.
template <class Context>
ETCH_INLINE index_t scratch_per_worker(const Context& context) {
  return context.scratch_left / Context::backend::workers / scratch_alignment * scratch_alignment;
}

// Calls `compute(block, share)` so that the blocks cover the output.
template <class Context, class Compute>
ETCH_INLINE void walk(const Context& context, const window_geometry& geometry,
                      const layer_cuts& cuts, Compute compute) {
  const index_t height = geometry.output[1];
  const bool by_columns = cuts.column_shares > 1;
  const auto work = [&]() ETCH_LAMBDA {
    if constexpr (Context::backend::workers == 1) return 0.0F;
    return static_cast<float>(geometry.lines() * geometry.output[2]) *
           static_cast<float>(cuts.multiplications_per_pixel);
  };
  context.split(
      by_columns ? cuts.column_shares : geometry.lines(), work(),
      [&](int worker, index_t begin, index_t end) ETCH_LAMBDA {
        const worker_share share{context.scratch + worker * scratch_per_worker(context),
                                 by_columns ? begin : 0, by_columns ? end : 1};
        if (by_columns) {
          begin = 0;
          end = geometry.lines();
        }
        for (index_t plane = begin < end ? begin / height : 0; plane * height < end; ++plane) {
          const index_t last = min_of(end - plane * height, height);
          for (index_t line = max_of(begin - plane * height, 0); line < last;
               line += cuts.tallest) {
            compute(line_block{plane / geometry.output[0], plane % geometry.output[0], line,
                               min_of(cuts.tallest, last - line), plane * height + line},
                    share);
          }
        }
      });
}

}  // namespace etch::ETCH_BUILD::kernels
