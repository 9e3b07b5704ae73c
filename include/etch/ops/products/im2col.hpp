// What the products that use the im2col driver share: they choose the form that a layer's kernel is
// compiled for, and call it for each block of lines.
#pragma once

#include "etch/kernels/im2col/block.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD::detail {

// Layer supplies:
//   value_type, the type of the results;
//   plan(geometry, is_bounded, has_epilogue), an `im2col_plan` with `scratch` and `works_in_place`;
//   run<Backend, Form>(output, image, weights, scratch, part...), which is the kernel.
template <class Sizes, class Input, class Layer>
struct im2col_product {
  using value_type = typename Layer::value_type;
  static constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Input, Sizes::window>;

  static constexpr auto plan(bool has_epilogue) {
    return Layer::plan(largest, Input::dynamic, has_epilogue);
  }
  static constexpr index_t scratch(int workers, bool has_epilogue) {
    return plan(has_epilogue).scratch(workers);
  }

  template <class Destination>
  static constexpr bool writes_directly =
      kernels::writes_directly(Destination::layouts[0], Input::dynamic);
  template <class Node>
  static constexpr bool is_channels_last = rules::is_dense(
      Node::layouts[0], shape_of<Node>::extents, channels_last_order::of(rank_of<Node>));
  template <class Destination>
  static constexpr bool works_in_place =
      is_channels_last<Input> && is_channels_last<Destination> && plan(false).works_in_place();

  template <class Context, class T, class Weights, class Epilogue>
  ETCH_INLINE static void run(Context& context, const T* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    // A desktop's compiler makes vectors of any type from loops that are a vector long.
    constexpr bool is_wide = Context::backend::has_caches && Sizes::filters[0] % 16 == 0;
    using V = std::conditional_t<Epilogue::gains_from_vectors || is_wide ||
                                     std::is_floating_point_v<value_type>,
                                 typename Context::backend::floats, value_type>;
    using grouped = kernels::epilogue_vector<typename Context::backend, V, Epilogue>;
    const auto erased = kernels::erased<grouped, value_type>(epilogue);
    each_block<buffered_form<is_split<Context>>>(
        context, image, geometry, weights, 0, [&](const kernels::line_block& lines) ETCH_LAMBDA {
          return kernels::block_epilogue<value_type>{erased, lines.first_line * geometry.output[2]};
        });
  }

  template <class Destination, class Context, class T, class Weights>
  ETCH_INLINE static void write(Context& context, const T* image,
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
  using form_type = kernels::layer_form<decltype(Layer::plan(largest, false, false))>;

  template <class Context>
  static constexpr bool is_split = Context::backend::workers > 1;
  template <bool IsSplit>
  static constexpr form_type buffered_form{plan(true), {}, IsSplit};
  template <class Destination, bool IsSplit>
  static constexpr form_type direct_form{
      plan(false), {Destination::layouts[0].strides, largest.stood_on_end}, IsSplit};

  template <const auto& Form, class Context, class T, class Weights, class OutputOf>
  ETCH_INLINE static void each_block(const Context& context, const T* image,
                                     const kernels::window_geometry& geometry,
                                     const Weights& weights, [[maybe_unused]] index_t row_stride,
                                     OutputOf output_of) {
    constexpr index_t products = Form.filters * Form.depth();
    kernels::walk(context, geometry, {products, geometry.output[1]},
                  [&](const kernels::line_block& lines, const kernels::worker_share& share)
                      ETCH_LAMBDA {
                        // A fixed layer takes no part, which would cost its callers a word of stack
                        // even if empty.
                        const auto run_with = [&](auto... part) ETCH_LAMBDA {
                          Layer::template run<typename Context::backend, Form>(
                              output_of(lines), image + lines.image * geometry.batch_stride,
                              weights, share.scratch, part...);
                        };
                        if constexpr (Form.is_fixed()) {
                          run_with();
                        } else if constexpr (!Form.is_bounded) {
                          run_with(kernels::rows_part{lines, geometry.axis[1].before,
                                                      geometry.input[1], geometry.ring_origin});
                        } else {
                          run_with(kernels::bounded_part{geometry, lines, row_stride});
                        }
                      });
  }
};

}  // namespace etch::ETCH_BUILD::detail
