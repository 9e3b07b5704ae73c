// MaxPool and AveragePool over one, two or three spatial axes.
#pragma once

#include "etch/kernels/quantised/pooling.hpp"
#include "etch/ops/quantised/operands.hpp"
#include "etch/ops/window.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The Parameters of any pooling but an int8 average, which has a `quantised::averaging`.
struct no_parameters {};

template <kernels::pooling Kind, class Input, const kernels::window_geometry& Largest>
struct int8_pooling {
  template <class Backend>
  static constexpr bool takes_last_axis = false;

  template <class Context, class Epilogue, class Parameters>
  ETCH_INLINE static void run(Context& context, const std::int8_t* image,
                              const kernels::window_geometry& geometry, const Epilogue& epilogue,
                              [[maybe_unused]] const Parameters& parameters) {
    using integers = integers_of<Context>;
    constexpr int along = Largest.axis[2].size == 1 && Largest.ring_rows == 0 ? 1 : 2;
    constexpr bool takes_runs = !Input::dynamic && Largest.axis[along].size >= 16 &&
                                Largest.stride[along] * Largest.axis[along].dilation == 1;
    constexpr bool is_contiguous = has_contiguous_channels<Input> && !takes_runs;
    constexpr index_t channels = is_contiguous ? shape_of<Input>::extents[1] : 0;
    const auto pool_with = [&](const auto& combiner) ETCH_LAMBDA {
      constexpr int lanes = std::decay_t<decltype(combiner)>::lanes;
      // Four scalars to a vector leave no registers for more than two vectors.
      constexpr int vectors =
          spares_code ? 1
                      : kernels::pooled_vectors(channels, lanes,
                                                integers::vector::lanes > 1 || lanes == 1 ? 4 : 2);
      // With constant sizes, an average divides by multiplying.
      if constexpr (Input::dynamic || rows_asked<Input> > 0) {
        kernels::pool<vectors>(context, combiner, image, geometry, epilogue);
      } else {
        kernels::pool<vectors>(context, combiner, image, kernels::fixed_geometry<Largest>{},
                               epilogue);
      }
    };
    using lanes = typename integers::lanes;
    if constexpr (Kind == kernels::pooling::max &&
                  kernels::int8::has_lane_maxima<lanes, std::int8_t>(channels)) {
      pool_with(kernels::int8::lane_maxima<lanes, std::int8_t>{});
    } else {
      // Channels that lie apart still share the loops, and the vectors that finish an average.
      constexpr int apart = takes_runs || is_thumb1
                                ? 1
                                : static_cast<int>(min_of(max_of(integers::vector::lanes, 4), 16));
      using W = std::conditional_t<is_contiguous, typename integers::int32s,
                                   simd::int32_array<apart, typename integers::scalar::arithmetic>>;
      constexpr index_t taps = Kind == kernels::pooling::max ? 1 : Largest.taps();
      kernels::int8::combiner<Kind, integers, W, taps, is_contiguous, takes_runs> bytes{
          image + geometry.reach(), {}};
      if constexpr (Kind != kernels::pooling::max) bytes.parameters = parameters;
      pool_with(bytes);
    }
  }
};

// The same for every other element type; real_pooling.hpp defines it.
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
  using kernel = std::conditional_t<std::is_same_v<value_type, std::int8_t>,
                                    int8_pooling<Kind, Input, geometry_at_bounds<Input, window>>,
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

// The average of int8, with its requantisation parameters.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto average_pool(Input&& input, const quantised::averaging& parameters) {
  if constexpr (detail::are_bytes<Input>()) {
    constexpr auto kind = detail::average_kind<Options...>(rank_of<Input>);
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
