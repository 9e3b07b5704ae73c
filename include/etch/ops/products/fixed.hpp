// Convolution in q7, q15 or q31, by im2col and dot products. Each sum is exact until it is rounded.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/expr/storage_order.hpp"
#include "etch/kernels/matrix_vector.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/kernels/patch.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::enable_if_t<is_fixed<dtype_of<Weights>>>>
    : product_defaults {
  using value_type = dtype_of<Input>;
  static constexpr index_t groups = Sizes::options.groups;
  static constexpr index_t channels = Sizes::filters[1];  // and filters, of one group
  static constexpr index_t filters = Sizes::filters[0] / groups;
  static constexpr index_t taps = kernels::matrices_of(Sizes::filters, groups).taps;
  static constexpr index_t depth = channels * taps;
  static_assert(is_row_major<Weights>,
                "etch: fixed-point filters have to be row-major; assign them to a tensor");

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return scratch_for<value_type>(depth) * workers;
  }

  template <class Context, class Epilogue>
  ETCH_NOINLINE static void run(Context& context, const value_type* image,
                                const kernels::window_geometry& geometry, const Weights& weights,
                                const Epilogue& epilogue) {
    const value_type* const rows = locate<const value_type>(context, weights).data;
    const index_t width = geometry.output[2];
    kernels::walk(
        context, geometry, {Sizes::filters[0] * depth, 1},
        [&](const kernels::line_block& line, const kernels::worker_share& share) ETCH_LAMBDA {
          auto* const patch = static_cast<value_type*>(static_cast<void*>(share.scratch));
          for (index_t column = 0; column < width; ++column) {
            const auto writer = epilogue.row(line.first_line * width + column);
            for (index_t group = 0; group < groups; ++group) {
              // A channel at a time, which is the order of a filter's own elements.
              for (index_t channel = 0; channel < channels; ++channel) {
                const index_t start = line.image * geometry.batch_stride +
                                      (group * channels + channel) * geometry.channel_stride;
                kernels::gather_patch(patch + channel * taps, image + start, geometry, line,
                                      column);
              }
              const index_t first = group * filters;
              kernels::row_dots<typename Context::backend, true, filters, depth>(
                  {rows + first * depth, 1, depth}, filters,
                  kernels::strided_rows<value_type>{patch, 1},
                  std::integral_constant<index_t, depth>{},
                  [&](index_t filter, value_type result)
                      ETCH_LAMBDA { writer.put(first + filter, result); });
            }
          }
        });
  }
};

}  // namespace etch::ETCH_BUILD::detail
