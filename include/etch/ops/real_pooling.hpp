// Pooling of what is not quantised, and maxima of int16: it chooses between vectors along the
// channels and, for planar floats, vectors along the image's rows.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/planar/pooling.hpp"
#include "etch/ops/pool.hpp"

namespace etch::ETCH_BUILD {

namespace kernels {

template <pooling Kind, class V, class T, bool LongWindow>
struct real_combiner {
  using vector = V;
  using function = std::conditional_t<Kind == pooling::max, fn::max, fn::add>;
  static constexpr pooling kind = Kind;
  static constexpr int lanes = simd::lanes<V>;
  static constexpr bool cascades = LongWindow && detail::needs_cascade<function, V>;
  static constexpr index_t block = detail::cascade_block;

  ETCH_INLINE static V identity() { return V(detail::identity_of<function, T>()); }
  template <class Count>
  ETCH_INLINE static V add(V total, const T* from, index_t stride, Count count) {
    return function::apply(total, simd::gather<V>(from, stride, count));
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE static void put(const Writer& writer, index_t channel, V total, Count count,
                              index_t /*inside*/, [[maybe_unused]] index_t divisor) {
    if constexpr (Kind == pooling::average || Kind == pooling::average_with_padding) {
      // A reciprocal may cost the last bit, but Helium and HVX cannot divide vectors.
      if constexpr (std::is_same_v<T, float>) {
        total = total * V(1 / static_cast<T>(divisor));
      } else {
        total = fn::divide::apply(total, V(static_cast<T>(divisor)));
      }
    }
    writer.put(channel, total, count);
  }
};

}  // namespace kernels

namespace detail {

template <kernels::pooling Kind, class Input, const kernels::window_geometry& Largest>
struct real_pooling {
  using T = dtype_of<Input>;
  template <class Backend>
  static constexpr bool takes_last_axis =
      Backend::has_caches && simd::is_vector<simd::vector_of<Backend, T>> &&
      !contains(Input::layouts[0].dynamic, rank_of<Input> - 1) &&
      kernels::pools_along_lines(kernels::laid_flat(Largest));

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const T* image,
                              const kernels::window_geometry& geometry, const Epilogue& epilogue,
                              const no_parameters& /*parameters*/) {
    using lanes = typename integers_of<Context>::lanes;
    constexpr index_t channels = shape_of<Input>::extents[1];
    constexpr index_t together = has_contiguous_channels<Input> ? channels : 0;
    if constexpr (is_along_last_axis<Epilogue>) {
      using V = typename Context::backend::floats;
      kernels::line_pooling<Kind, V, Largest>::run(context, image, kernels::laid_flat(geometry),
                                                   kernels::erased<V, float>(epilogue));
    } else if constexpr (Kind == kernels::pooling::max &&
                         kernels::int8::has_lane_maxima<lanes, T>(together)) {
      pool_with<Input, Largest, 2>(context, kernels::int8::lane_maxima<lanes, T>{}, image, geometry,
                                   epilogue);
    } else {
      using V = simd::fitted<simd::vector_of<typename Context::backend, T>, channels>;
      using combiner = kernels::real_combiner<Kind, V, T, (Largest.taps() > cascade_block)>;
      pool_with<Input, Largest, 4>(context, combiner{}, image, geometry, epilogue);
    }
  }
};

}  // namespace detail

}  // namespace etch::ETCH_BUILD
