// Convolution with float weights, packed beforehand or not. It chooses between the depthwise
// kernel, a GEMV for a single output position, and an implicit GEMM.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/depthwise.hpp"
#include "etch/kernels/float_convolution.hpp"
#include "etch/kernels/one_position.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Input, class Weights, class>
struct conv_product : product_defaults {
  using value_type = dtype_of<Input>;
  static constexpr index_t groups = Sizes::options.groups;
  static constexpr kernels::filter_matrices matrices = kernels::matrices_of(Sizes::filters, groups);
  static constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Input, Sizes::window>;

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return kernels::float_convolution_scratch<value_type>(
        largest, matrices, is_packed_operand<Weights>, workers, kernels::room::least);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const value_type* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    if constexpr (is_packed_operand<Weights>) {
      run_packed<Weights::panel>(context, image, geometry, weights.data, epilogue);
    } else {
      const auto loose = locate<const value_type>(context, weights);
      auto* const panels = context.template take<value_type>(matrices.packed_size(wide_panel));
      kernels::pack_filters(panels, loose.data, loose.extents, loose.strides, groups, wide_panel);
      run_packed<wide_panel>(context, image, geometry, panels, epilogue);
    }
  }

 private:
  template <int Panel, class Context, class Epilogue>
  ETCH_INLINE static void run_packed(const Context& context, const value_type* image,
                                     const kernels::window_geometry& geometry,
                                     const value_type* panels, const Epilogue& epilogue) {
    // Variants for particular sizes pay on large cores, and only cost flash elsewhere.
    constexpr bool specialises = Context::backend::has_caches;
    if constexpr (matrices.depthwise) {
      kernels::convolve_depthwise<Panel, groups, geometry_at_bounds<Input, Sizes::window>,
                                  !Input::dynamic, has_contiguous_channels<Input>>(
          context, image, geometry, panels, epilogue);
    } else if constexpr (kernels::has_one_position(largest) && !Input::dynamic && groups == 1 &&
                         has_contiguous_channels<Input> && matrices.channels > 0 &&
                         matrices.taps <= 16 && Context::backend::workers == 1) {
      kernels::convolve_one_position<typename Context::backend, Panel, matrices.channels,
                                     matrices.taps, matrices.columns>(image, geometry, panels,
                                                                      epilogue);
    } else {
      constexpr index_t length =
          specialises && !Input::dynamic ? kernels::short_run_length(largest, groups) : 0;
      using form = std::conditional_t<matrices.taps == 1 && length == 0 && specialises,
                                      kernels::single_run, kernels::several_runs<length>>;
      constexpr index_t pixels = largest.lines() * largest.output[2];
      constexpr rules::window_axis across = largest.axis[largest.stood_on_end ? 1 : 2];
      constexpr index_t run =
          matrices.channels * (groups == 1 && across.dilation == 1 ? across.size : 1);
      const auto sums = kernels::epilogue_for<typename Context::backend, Panel, form, pixels,
                                              matrices.columns, value_type, run>(epilogue);
      kernels::convolve<Panel, typename form::general>(context, image, geometry, panels, matrices,
                                                       sums);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
