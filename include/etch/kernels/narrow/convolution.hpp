// A convolution or dense layer with weight-only quantisation, which runs a GEMV for each pixel.
#pragma once

#include "etch/kernels/im2col/driver.hpp"
#include "etch/kernels/narrow/product.hpp"

namespace etch::ETCH_BUILD::kernels::narrow {

// Out of line, so that layers of one depth share it.
template <class Backend, class Format, index_t Depth>
ETCH_NOINLINE void multiply_patch(float* results, const float* patch,
                                  const rows_of<Format, Depth>& weights, index_t filters,
                                  void* scratch) {
  using product = multiplier<Backend, Format, Depth>;
  product(patch, static_cast<typename product::memory*>(scratch))
      .multiply(results, weights, filters);
}

// The patch of a pointwise layer whose channels are contiguous is the pixel itself.
struct pixel_in_place {
  const float*& patch;

  ETCH_INLINE void take_pixels(const pixel_run<float>& run, index_t /*count*/,
                               index_t /*fewer*/) const {
    patch = run.first;
  }
};

// Form is a `layer_form<convolution_plan>`.
template <class Backend, class Format, const auto& Form, class... Part>
ETCH_INLINE void convolve(block_epilogue<float> output, const float* image,
                          const rows_of<Format, Form.padded_depth>& weights, unsigned char* scratch,
                          Part... known_late) {
  using integers = typename Backend::integers;
  static constexpr std::int32_t padding = 0;
  constexpr index_t filters = Form.filters / Form.groups;
  const layer_part<Form> part{known_late...};
  const im2col<integers, float, Form> driver(part, image, scratch, &padding);
  const result_sink<Form, float> sink{output, scratch_piece<float, Form.results_offset()>(scratch)};
  float* const copy = scratch_piece<float, Form.patch_offset()>(scratch);
  const float* patch = copy;
  const auto multiply = [&](index_t place, index_t /*count*/) ETCH_LAMBDA {
    sink.take(place, 1, [&](float* results) ETCH_LAMBDA {
      for (index_t group = 0; group < Form.groups; ++group) {
        multiply_patch<Backend, Format, Form.padded_depth>(
            results + group * filters, patch + group * Form.padded_depth,
            weights.from(group * filters), filters,
            scratch_piece<void, Form.fixed_point_offset()>(scratch));
      }
    });
  };
  if constexpr (Form.reads_directly()) {
    driver.for_each_block(pixel_in_place{patch}, multiply);
  } else {
    driver.for_each_block(copied_patches<integers, float, Form>{copy}, multiply);
  }
}

// Dequantises all the weights, into the panels that `kernels::pack_filters` would make.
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
