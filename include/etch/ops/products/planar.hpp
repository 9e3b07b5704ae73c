// Float convolution with vectors along the pixels, for layers with few filters. Weights choose it
// by being packed in panels of `planar_panel`.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/planar/convolution.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD::detail {

template <index_t... Extents>
inline constexpr bool is_planar<packed_operand<packed<float, planar_panel, Extents...>>> = true;

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::enable_if_t<is_planar<Weights>>>
    : product_defaults {
  using value_type = float;
  static constexpr index_t groups = Sizes::options.groups;
  static constexpr index_t filters = Sizes::filters[0];
  static constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Input, Sizes::window>;
  static constexpr kernels::planar_block block =
      kernels::planar_block_for(kernels::laid_flat(largest), filters);

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return kernels::planar_scratch(largest, kernels::matrices_of(Sizes::filters, groups), workers);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const float* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    constexpr bool along_lines = is_along_last_axis<Epilogue>;
    using V = simd::fitted<typename Context::backend::floats, along_lines ? 0 : filters>;
    constexpr int neighbours =
        kernels::neighbouring_taps(kernels::laid_flat(largest).axis[2], filters / groups,
                                   simd::lanes<typename Context::backend::floats>);
    kernels::convolve_planar<filters / groups, min_of(block.run(), 1024), neighbours, along_lines>(
        context, image, kernels::laid_flat(geometry), block, weights.data, groups,
        kernels::erased<V, float>(epilogue));
  }
};

}  // namespace etch::ETCH_BUILD::detail
