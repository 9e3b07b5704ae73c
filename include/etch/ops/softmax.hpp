// Softmax and LogSoftmax over any axes; over the last when none is named.
#pragma once

#include "etch/expr/functions.hpp"
#include "etch/expr/reductions.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// A max that ignores NaN, which is cheaper. The subtraction that follows still propagates the NaN.
struct running_peak {
  template <class V>
  ETCH_INLINE static V apply(V peak, V next) {
    return simd::at_least(peak, next);
  }
};

template <bool Logarithm, class Program>
struct softmax_pass {
  using T = typename Program::value_type;

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    const auto input = [](const auto& step)
                           ETCH_LAMBDA { return step.template read<Program, 1>(); };
    const V peak = line.template reduce<running_peak>(V(identity_of<fn::max, T>()), input);
    const V total = line.template reduce<fn::add>(V(T{0}), [&](const auto& step) ETCH_LAMBDA {
      const V power = simd::exp_of_normal_range(input(step) - peak);
      if constexpr (!Logarithm) step.template write<T>(power);
      return power;
    });
    const V scale = Logarithm ? simd::log(total) : V(T{1}) / total;
    line.each([&](const auto& step) ETCH_LAMBDA {
      if constexpr (Logarithm) {
        step.template write<T>(input(step) - peak - scale);
      } else {
        step.template write<T>(step.template read<load<T>, 0>() * scale);
      }
    });
  }
};

// An operator whose result has its first operand's shape, and may overwrite it.
template <class Source, class... Others>
struct shape_keeping_operator : operator_defaults {
  using value_type = dtype_of<Source>;
  using shape_type = shape_of<Source>;
  static constexpr bool works_in_place = true;
  static constexpr index_t scratch(int workers) {
    return (Source::scratch(workers) + ... + Others::scratch(workers));
  }
  static dims extents(const Source& source, const Others&... /*others*/) {
    return extents_of(source);
  }
};

template <bool Logarithm, axis_set Axes, class Source>
struct softmax_operator : shape_keeping_operator<Source> {
  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    lines<Axes, Destination, Source>::template run<dtype_of<Source>>(
        context, softmax_pass<Logarithm, typename Source::program>{}, destination, source);
  }
};

template <bool Logarithm, index_t... Axes, class Operand>
ETCH_INLINE auto make_softmax(Operand&& operand) {
  using T = dtype_of<Operand>;
  if constexpr (sizeof...(Axes) == 0) {
    return make_softmax<Logarithm, -1>(static_cast<Operand&&>(operand));
  } else if constexpr (!has_axes<Operand, Axes...>() || !keeps_dtype_rules<fn::exp, T, Operand>()) {
    return ill_formed{};
  } else if constexpr (is_half<T>) {
    return cast<T>(make_softmax<Logarithm, Axes...>(cast<float>(static_cast<Operand&&>(operand))));
  } else {
    using source = node_of<Operand>;
    return computed<softmax_operator<Logarithm, named_or_all<Operand, Axes...>, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  }
}

}  // namespace detail

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto softmax(Operand&& operand) {
  return detail::make_softmax<false, Axes...>(static_cast<Operand&&>(operand));
}

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto log_softmax(Operand&& operand) {
  return detail::make_softmax<true, Axes...>(static_cast<Operand&&>(operand));
}

}  // namespace etch::ETCH_BUILD
