// Convolution and dense layers with weight-only quantisation, whose weights are `narrow::weights`.
#pragma once

#include "etch/kernels/narrow/convolution.hpp"
#include "etch/ops/narrow.hpp"
#include "etch/ops/products/direct.hpp"
#include "etch/ops/products/im2col.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Weights>
struct narrow_layer {
  using value_type = float;

  static constexpr kernels::narrow::convolution_plan plan(const kernels::window_geometry& geometry,
                                                          bool is_bounded, bool /*has_epilogue*/) {
    return {geometry, kernels::matrices_of(Sizes::filters, Sizes::options.groups), Weights::layout,
            is_bounded};
  }

  template <class Backend, const auto& Form, class... Part>
  ETCH_INLINE static void run(kernels::block_epilogue<float> output, const float* image,
                              const Weights& weights, unsigned char* scratch, Part... part) {
    kernels::narrow::convolve<Backend, typename Weights::narrow_format, Form>(
        output, image, weights.rows(), scratch, part...);
  }
};

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::enable_if_t<is_narrow<Weights>>>
    : product_defaults {
  using value_type = float;
  using by_patches = im2col_product<Sizes, Input, narrow_layer<Sizes, Weights>>;
  static constexpr kernels::narrow::convolution_plan plan = by_patches::plan(true);

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return plan.scratch(workers);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const float* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    if constexpr (plan.widens()) {
      using widened = packed_operand<typename Weights::widened>;
      auto* const panels = context.template take<float>(plan.matrices.packed_size(wide_panel));
      kernels::narrow::widen_filters(panels, weights.rows(), plan.matrices);
      conv_product<Sizes, Input, widened>::run(context, image, geometry, widened{{panels}, {}},
                                               epilogue);
    } else {
      by_patches::run(context, image, geometry, weights, epilogue);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
