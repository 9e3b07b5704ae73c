// MaxPool and AveragePool over one, two or three spatial axes.
#pragma once

#include "etch/kernels/quantised/pooling.hpp"
#include "etch/ops/quantised/operands.hpp"
#include "etch/ops/window.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The Parameters of any pooling but a quantised average, which has a `quantised::averaging_of`.
struct no_parameters {};

// Runs the kernel for the input's kind of geometry, with at most MostVectors vectors at a time.
template <class Input, const kernels::window_geometry& Largest, int MostVectors, class Context,
          class Combiner, class T, class Epilogue>
ETCH_INLINE void pool_with(Context& context, const Combiner& combiner, const T* image,
                           [[maybe_unused]] const kernels::window_geometry& geometry,
                           const Epilogue& epilogue) {
  constexpr index_t channels = has_contiguous_channels<Input> ? shape_of<Input>::extents[1] : 0;
  constexpr int vectors =
      spares_code ? 1 : kernels::pooled_vectors(channels, Combiner::lanes, MostVectors);
  constexpr bool joins = !spares_code && Epilogue::is_plain &&
                         decltype(epilogue.row(0))::contiguous && !kernels::takes_runs<Combiner> &&
                         kernels::joins_pixels(kernels::laid_flat(Largest), Combiner::lanes);
  using joined =
      std::conditional_t<joins, kernels::joined_pooling<integers_of<Context>, Largest>, void>;
  if constexpr (Input::dynamic) {
    kernels::pool<vectors, void>(context, combiner, image, kernels::bounded_geometry{geometry},
                                 epilogue);
  } else if constexpr (rows_asked<Input> > 0) {
    const kernels::ring_geometry<Largest> ring{geometry.ring_origin, geometry.input[1],
                                               geometry.axis[1].before};
    kernels::pool<vectors, joined>(context, combiner, image, ring, epilogue);
  } else {
    kernels::pool<vectors, joined>(context, combiner, image, kernels::fixed_geometry<Largest>{},
                                   epilogue);
  }
}

// Any pooling of int8, and an average of int16.
template <kernels::pooling Kind, class Input, const kernels::window_geometry& Largest>
struct quantised_pooling {
  using T = dtype_of<Input>;
  template <class Backend>
  static constexpr bool takes_last_axis = false;

  template <class Context, class Epilogue, class Parameters>
  ETCH_INLINE static void run(Context& context, const T* image,
                              const kernels::window_geometry& geometry, const Epilogue& epilogue,
                              [[maybe_unused]] const Parameters& parameters) {
    using integers = integers_of<Context>;
    using lanes = typename integers::lanes;
    constexpr int along = Largest.axis[2].size == 1 && Largest.ring_rows == 0 ? 1 : 2;
    constexpr bool takes_runs = !Input::dynamic && Largest.axis[along].size >= 16 &&
                                Largest.stride[along] * Largest.axis[along].dilation == 1;
    constexpr bool is_contiguous = has_contiguous_channels<Input> && !takes_runs;
    constexpr bool has_vectors = integers::vector::lanes > 1;
    if constexpr (Kind == kernels::pooling::max && is_contiguous &&
                  kernels::int8::has_lane_maxima<lanes, T>(shape_of<Input>::extents[1])) {
      pool_with<Input, Largest, (has_vectors ? 4 : 2)>(
          context, kernels::int8::lane_maxima<lanes, T>{}, image, geometry, epilogue);
    } else {
      // Channels that lie apart still share the loops, and the vectors that finish an average.
      constexpr int apart = takes_runs || is_thumb1
                                ? 1
                                : static_cast<int>(min_of(max_of(integers::vector::lanes, 4), 16));
      using together = std::conditional_t<sizeof(T) == 1 || !has_vectors, typename integers::int32s,
                                          typename integers::vector>;
      using W = std::conditional_t<is_contiguous, together,
                                   simd::int32_array<apart, typename integers::scalar::arithmetic>>;
      constexpr index_t taps = Kind == kernels::pooling::max ? 1 : Largest.taps();
      kernels::int8::combiner<Kind, T, integers, W, taps, is_contiguous, takes_runs> combiner{
          image + geometry.reach(), {}};
      if constexpr (Kind != kernels::pooling::max) combiner.parameters = parameters;
      // Four scalars to a vector leave no registers for a second vector.
      constexpr int most = is_contiguous && (has_vectors || W::lanes == 1) ? 4 : 1;
      pool_with<Input, Largest, most>(context, combiner, image, geometry, epilogue);
    }
  }
};

// The same for every other pooling; real_pooling.hpp defines it.
template <kernels::pooling Kind, class Input, const kernels::window_geometry& Largest>
struct real_pooling;

template <kernels::pooling Kind, class Input, class Parameters, class... Options>
struct pool_operator : operator_defaults {
  static constexpr rules::window window = options_for<Options...>(rank_of<Input>).window;
  static constexpr dims declared =
      slide_over(shape_of<Input>::extents, window, rows_asked<Input>).extents;

  using value_type = dtype_of<Input>;
  using shape_type = shape_from<declared>;
  using order = channels_last_order;
  using kernel =
      std::conditional_t<std::is_same_v<value_type, std::int8_t> ||
                             !std::is_same_v<Parameters, packed_operand<no_parameters>>,
                         quantised_pooling<Kind, Input, geometry_at_bounds<Input, window>>,
                         real_pooling<Kind, Input, geometry_at_bounds<Input, window>>>;
  static constexpr int column_axis = 1;
  template <class Destination, class Backend>
  static constexpr bool takes_last_axis = kernel::template takes_last_axis<Backend>;

  static constexpr index_t scratch(int workers) { return Input::scratch(workers); }
  static dims extents(const Input& input, const Parameters& /*parameters*/) {
    return slide_over(extents_of(input), window, rows_asked<Input>).extents;
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Input& input,
                                  const Parameters& parameters) {
    const auto image = locate<const value_type>(context, input);
    kernel::run(context, image.data, geometry_of<window>(input, image), epilogue, parameters);
  }
};

template <class Input, class... Options>
constexpr void cannot_pool() {
  static_assert(never<Input>,
                "etch: pooling takes input (batch, channels, 1 to 3 spatial axes), a window that "
                "fits in the padded input, and options with one value per spatial axis");
}

template <kernels::pooling Kind, class... Options, class Input, class Parameters = no_parameters>
ETCH_INLINE auto pool(Input&& input, const Parameters& parameters = {}) {
  using T = dtype_of<Input>;
  constexpr bool takes_integers =
      Kind == kernels::pooling::max || !std::is_same_v<Parameters, no_parameters>;
  using domain = std::conditional_t<takes_integers, fn::on_numbers, fn::on_floats>;
  constexpr window_options options = options_for<Options...>(rank_of<Input>);
  constexpr rules::outcome result =
      slide_over(shape_of<Input>::extents, options.window, rows_asked<std::decay_t<Input>>);
  if constexpr (!keeps_dtype_rules<domain, T, Input>()) {
    return ill_formed{};
  } else if constexpr (!options.valid || rank_of<Input> < 3 || !result.ok ||
                       !window_fits(shape_of<Input>::extents, result.extents)) {
    cannot_pool<shape_of<Input>, Options...>();
    return ill_formed{};
  } else if constexpr (is_half<T>) {
    static_assert(rows_asked<std::decay_t<Input>> == 0, "etch: a ring cannot hold halves");
    return cast<T>(pool<Kind, Options...>(cast<float>(static_cast<Input&&>(input))));
  } else {
    auto image = in_memory<channels_last_order>(static_cast<Input&&>(input));
    using held = packed_operand<Parameters>;
    return computed<pool_operator<Kind, decltype(image), held, Options...>, decltype(image), held>(
        image, {parameters, {}});
  }
}

template <class... Options>
constexpr kernels::pooling average_kind(int rank) {
  return options_for<Options...>(rank).count_include_pad ? kernels::pooling::average_with_padding
                                                         : kernels::pooling::average;
}

}  // namespace detail

// Options: window, strides, pads, dilations, ceil_mode, same_upper, same_lower.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto max_pool(Input&& input) {
  return detail::pool<kernels::pooling::max, Options...>(static_cast<Input&&>(input));
}

template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto sum_pool(Input&& input) {
  return detail::pool<kernels::pooling::sum, Options...>(static_cast<Input&&>(input));
}

// Also takes count_include_pad.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto average_pool(Input&& input) {
  constexpr auto kind = detail::average_kind<Options...>(rank_of<Input>);
  return detail::pool<kind, Options...>(static_cast<Input&&>(input));
}

// The average of int8 or int16, with its requantisation parameters.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto average_pool(Input&& input,
                              const quantised::averaging_of<dtype_of<Input>>& parameters) {
  if constexpr (detail::are_quantised<Input>()) {
    constexpr auto kind = detail::average_kind<Options...>(rank_of<Input>);
    if (!parameters.is_fine()) fault(status::invalid_value);
    return detail::pool<kind, Options...>(static_cast<Input&&>(input), parameters);
  } else {
    return detail::ill_formed{};
  }
}

namespace quantised {
using etch::average_pool;
using etch::max_pool;
}  // namespace quantised

}  // namespace etch::ETCH_BUILD
