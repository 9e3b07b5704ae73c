// Normalisation over any axes; over the last when none is named.
#pragma once

#include "etch/expr/assign.hpp"
#include "etch/ops/softmax.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The variance is taken about the mean in a second pass: one pass cancels when the mean is large.
template <bool Centre, class Input, class Scale, class Bias>
struct norm_pass {
  using T = typename Input::value_type;
  static constexpr bool is_light = Scale::all_vectorised && Bias::all_vectorised;
  T count;
  T epsilon;

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    const auto input = [](const auto& step) ETCH_LAMBDA { return step.template read<Input, 1>(); };
    V mean(T{0});
    if constexpr (Centre) mean = line.template reduce<fn::add>(mean, input) / V(count);
    const V squares = line.template reduce<fn::add>(V(T{0}), [&](const auto& step) ETCH_LAMBDA {
      return fn::square::apply(input(step) - mean);
    });
    const V inverse = V(T{1}) / simd::sqrt(squares / V(count) + V(epsilon));
    line.each([&](const auto& step) ETCH_LAMBDA {
      step.template write<T>(
          simd::fma((input(step) - mean) * inverse, step.template read<Scale, 1 + Input::slots>(),
                    step.template read<Bias, 1 + Input::slots + Scale::slots>()));
    });
  }
};

template <bool Centre, axis_set Axes, class Source, class Scale, class Bias>
struct norm_operator : shape_keeping_operator<Source, Scale, Bias, scalar<dtype_of<Source>>> {
  using T = dtype_of<Source>;

  static status check(const Source& source, const Scale& scale, const Bias& bias,
                      const scalar<T>& /*epsilon*/) {
    const auto agrees = [&](const auto& factor) {
      using declared = shape_of<decltype(factor)>;
      if constexpr (declared::is_static && shape_of<Source>::is_static) return true;
      return sizes_match(extents_of(source), extents_of(factor),
                         matching_axes<shape_of<Source>, declared>);
    };
    return require(agrees(scale) && agrees(bias));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Scale& scale, const Bias& bias,
                                  const scalar<T>& epsilon) {
    const norm_pass<Centre, typename Source::program, typename Scale::program,
                    typename Bias::program>
        pass{static_cast<T>(line_length<Axes>(source)), epsilon.value};
    lines<Axes, Destination, Source, Scale, Bias>::template run<T>(context, pass, destination,
                                                                   source, scale, bias);
  }
};

template <bool Centre, axis_set Axes>
struct over_axes {
  template <class Source, class Scale, class Bias>
  using operator_for = norm_operator<Centre, Axes, Source, Scale, Bias>;
};

template <class Kind, class Input, class Scale, class Bias>
ETCH_INLINE auto make_norm(Input&& input, Scale&& scale, Bias&& bias,
                           computed_as<dtype_of<Input>> epsilon) {
  using T = dtype_of<Input>;
  using wide = computed_as<T>;
  using scale_shape = shape_of<described<Scale>>;
  using bias_shape = shape_of<described<Bias>>;
  if constexpr (!keeps_dtype_rules<fn::sqrt, T, Input, Scale, Bias>()) {
    return ill_formed{};
  } else if constexpr (!rules::stretches_to(scale_shape::extents, shape_of<Input>::extents) ||
                       !rules::stretches_to(bias_shape::extents, shape_of<Input>::extents)) {
    cannot_broadcast<shape_of<Input>, scale_shape, bias_shape>();
    return ill_formed{};
  } else {
    auto source = cast<wide>(static_cast<Input&&>(input));
    auto factor = cast<wide>(typed_node<T>(static_cast<Scale&&>(scale)));
    auto offset = cast<wide>(typed_node<T>(static_cast<Bias&&>(bias)));
    using chosen =
        typename Kind::template operator_for<decltype(source), decltype(factor), decltype(offset)>;
    return cast<T>(
        computed<chosen, decltype(source), decltype(factor), decltype(offset), scalar<wide>>(
            source, factor, offset, scalar<wide>(epsilon)));
  }
}

// The named axes, or the last.
template <bool Centre, class Input, index_t... Axes>
using over_named = over_axes<Centre, (sizeof...(Axes) == 0 ? only(rank_of<Input>) >> 1U
                                                           : named_or_all<Input, Axes...>)>;

}  // namespace detail

// (input - mean) / sqrt(variance + epsilon) * scale + bias. Scale and bias broadcast to the input.
template <index_t... Axes, class Input, class Scale = int, class Bias = int,
          detail::if_operands<Input> = 0>
ETCH_INLINE auto layer_norm(Input&& input, Scale&& scale = 1, Bias&& bias = 0,
                            computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  if constexpr (detail::has_axes<Input, Axes...>()) {
    return detail::make_norm<detail::over_named<true, Input, Axes...>>(
        static_cast<Input&&>(input), static_cast<Scale&&>(scale), static_cast<Bias&&>(bias),
        epsilon);
  } else {
    return detail::ill_formed{};
  }
}

// input / sqrt(mean(input^2) + epsilon) * scale.
template <index_t... Axes, class Input, class Scale = int, detail::if_operands<Input> = 0>
ETCH_INLINE auto rms_norm(Input&& input, Scale&& scale = 1,
                          computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  if constexpr (detail::has_axes<Input, Axes...>()) {
    return detail::make_norm<detail::over_named<false, Input, Axes...>>(
        static_cast<Input&&>(input), static_cast<Scale&&>(scale), 0, epsilon);
  } else {
    return detail::ill_formed{};
  }
}

}  // namespace etch::ETCH_BUILD
