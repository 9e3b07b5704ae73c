// Float convolution by Winograd's algorithm, for weights of the type `etch::winograd`.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/winograd/convolution.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::void_t<decltype(Weights::points)>>
    : product_defaults {
  using value_type = float;
  static constexpr kernels::winograd_sizes sizes =
      kernels::winograd_sizes_of(Sizes::filters, Weights::points[0], Weights::points[1]);
  static_assert(Sizes::options.groups == 1 && Sizes::window.rank <= 2 && rows_asked<Input> == 0 &&
                    Sizes::window.axis[0].stride * Sizes::window.axis[1].stride == 1,
                "etch: winograd weights need a whole input, one group, strides of 1 and at most "
                "two spatial axes");

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return sizes.scratch(workers);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const float* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    using V = typename kernels::tiling_for<typename Context::backend, float, wide_panel>::floats;
    kernels::convolve_winograd<sizes.points[0], sizes.points[1], sizes.outputs(0), sizes.outputs(1),
                               has_contiguous_channels<Input>>(
        context, image, kernels::laid_flat(geometry), weights.data, sizes,
        kernels::erased<V, float>(epilogue));
  }
};

}  // namespace etch::ETCH_BUILD::detail
