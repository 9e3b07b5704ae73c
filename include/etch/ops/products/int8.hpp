// The product of a convolution whose weights are `quantised::filters`.
#pragma once

#include "etch/kernels/quantised/convolution.hpp"
#include "etch/ops/conv.hpp"
#include "etch/ops/quantised/filters.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights,
                    std::enable_if_t<is_quantised<Weights> && !takes_int16<Weights>>> {
  using value_type = kernels::int8::output_of<Weights::bank.kind>;
  static constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Input, Sizes::window>;

  static constexpr kernels::int8::convolution_plan plan(bool has_epilogue) {
    return {largest, Weights::bank, Input::dynamic, has_epilogue};
  }
  static constexpr index_t scratch(int workers, bool has_epilogue) {
    return plan(has_epilogue).scratch(workers);
  }

  template <class Destination>
  static constexpr bool writes_directly =
      kernels::int8::writes_directly(Destination::layouts[0], Input::dynamic);
  template <class Node>
  static constexpr bool is_channels_last = rules::is_dense(
      Node::layouts[0], shape_of<Node>::extents, channels_last_order::of(rank_of<Node>));
  template <class Destination>
  static constexpr bool works_in_place =
      is_channels_last<Input> && is_channels_last<Destination> && plan(false).works_in_place();

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const std::int8_t* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    // A desktop's compiler makes vectors of any type from loops that are a vector long.
    constexpr bool is_wide = Context::backend::has_caches && Weights::bank.filters % 16 == 0;
    using V = std::conditional_t<Epilogue::gains_from_vectors || is_wide,
                                 typename Context::backend::floats, value_type>;
    const auto erased = kernels::erased<V, value_type>(epilogue);
    each_block<buffered_form<is_split<Context>>>(
        context, image, geometry, weights, 0, [&](const kernels::line_block& lines) ETCH_LAMBDA {
          return kernels::int8::block_epilogue<value_type>{erased,
                                                           lines.first_line * geometry.output[2]};
        });
  }

  template <class Destination, class Context>
  ETCH_INLINE static void write(Context& context, const std::int8_t* image,
                                const kernels::window_geometry& geometry, const Weights& weights,
                                const strided<value_type>& result) {
    constexpr const auto& form = direct_form<Destination, is_split<Context>>;
    const kernels::image_strides steps =
        Destination::dynamic ? kernels::image_strides(result.strides, largest.stood_on_end)
                             : form.result;
    each_block<direct_form<Destination, is_split<Context>>>(
        context, image, geometry, weights, steps.spatial[1],
        [&](const kernels::line_block& lines) ETCH_LAMBDA {
          return result.data + lines.image * steps.batch + lines.plane * steps.spatial[0] +
                 lines.first * steps.spatial[1];
        });
  }

 private:
  template <class Context>
  static constexpr bool is_split = Context::backend::workers > 1;
  template <bool IsSplit>
  static constexpr kernels::int8::convolution_form buffered_form{plan(true), {}, IsSplit};
  template <class Destination, bool IsSplit>
  static constexpr kernels::int8::convolution_form direct_form{
      plan(false), {Destination::layouts[0].strides, largest.stood_on_end}, IsSplit};

  template <const kernels::int8::convolution_form& Form, class Context, class OutputOf>
  ETCH_INLINE static void each_block(const Context& context, const std::int8_t* image,
                                     const kernels::window_geometry& geometry,
                                     const Weights& weights, [[maybe_unused]] index_t row_stride,
                                     OutputOf output_of) {
    using kernel =
        kernels::int8::convolution<integers_of<Context>, typename Weights::packing, Form>;
    const kernels::layer_cuts cuts{Form.bank.filters * Form.bank.depth(), geometry.output[1]};
    kernels::walk(
        context, geometry, cuts,
        [&](const kernels::line_block& lines, const kernels::worker_share& share) ETCH_LAMBDA {
          const auto run_with = [&](auto... part) ETCH_LAMBDA {
            kernel::run(output_of(lines), image + lines.image * geometry.batch_stride,
                        weights.values, weights.parameters, share.scratch, part...);
          };
          if constexpr (Form.is_fixed()) {
            run_with();
          } else if constexpr (!Form.is_bounded) {
            run_with(kernels::int8::rows_block{lines, geometry.axis[1].before, geometry.input[1],
                                               geometry.ring_origin});
          } else {
            run_with(kernels::int8::bounded_block{geometry, lines, row_stride});
          }
        });
  }
};

}  // namespace etch::ETCH_BUILD::detail
