// A convolution or dense layer with narrow weights, one pixel at a time.
#pragma once

#include "etch/kernels/narrow/product.hpp"
#include "etch/kernels/patch.hpp"

namespace etch::ETCH_BUILD::kernels::narrow {

// Out of line, so that all layers share it.
template <class = void>
ETCH_NOINLINE void gather_floats(float* to, const float* image, const window_geometry& geometry,
                                 const line_block& line, index_t column, index_t channels) {
  gather_patch(to, image, geometry, line, {0, column}, channels, 0.0F);
}

// Where a worker's scratch is cut.
struct pixel_scratch {
  index_t patch;  // negative if the inputs are read where they lie
  index_t fixed_point;
};

template <class Format, index_t Depth, class Context>
ETCH_NOINLINE void convolve(const Context& context, const float* input,
                            const window_geometry& geometry, const rows_of<Format, Depth>& weights,
                            const filter_matrices& filters, pixel_scratch cuts,
                            const any_epilogue<float>& epilogue) {
  using product = multiplier<typename Context::backend, Format, Depth>;
  const index_t columns = filters.count * filters.columns;
  const index_t width = geometry.output[2];
  walk(context, geometry, {columns * Depth, 1},
       [&](const line_block& line, const worker_share& share) ETCH_LAMBDA {
         const auto at = [&](index_t offset) { return static_cast<void*>(share.scratch + offset); };
         auto* const sums = static_cast<float*>(at(0));
         for (index_t column = 0; column < width; ++column) {
           for (index_t group = 0; group < filters.count; ++group) {
             const float* inputs = input + line.image * geometry.batch_stride +
                                   group * filters.channels * geometry.channel_stride;
             if (cuts.patch >= 0) {
               auto* const patch = static_cast<float*>(at(cuts.patch));
               gather_floats(patch, inputs, geometry, line, column, filters.channels);
               inputs = patch;
             } else {
               inputs += line.plane * geometry.axis[0].stride * geometry.stride[0] +
                         line.first * geometry.axis[1].stride * geometry.stride[1] +
                         column * geometry.axis[2].stride * geometry.stride[2];
             }
             const index_t first = group * filters.columns;
             product(inputs, static_cast<typename product::memory*>(at(cuts.fixed_point)))
                 .multiply(sums + first, weights.from(first), filters.columns);
           }
           epilogue.drain(sums, 0, {line.first_line * width + column, 1, 1, 0, columns});
         }
       });
}

// Widens all the weights, into the panels that `kernels::pack_filters` would make.
template <class Rows>
ETCH_NOINLINE void widen_filters(float* to, const Rows& weights, const filter_matrices& filters) {
  fill_padding(to, 0, filters.packed_size(wide_panel));
  for (index_t group = 0; group < filters.count; ++group) {
    for (index_t column = 0; column < filters.columns; ++column) {
      float* const lane =
          to + (column - column % wide_panel) * filters.depth() + column % wide_panel;
      weights.from(group * filters.columns + column).read([&](index_t k, float weight) ETCH_LAMBDA {
        lane[k * wide_panel] = weight;
      });
    }
    to += packed_count(filters.depth(), filters.columns, wide_panel);
  }
}

}  // namespace etch::ETCH_BUILD::kernels::narrow
