// Reductions over any axes, or over all when none is named. Reduced axes stay, with extent 1.
#pragma once

#include "etch/expr/lines.hpp"
#include "etch/expr/operators.hpp"

namespace etch {

namespace detail {

template <class F, class T>
constexpr T identity_of() {
  using limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<F, fn::max>) {
    return limits::has_infinity ? static_cast<T>(-limits::infinity()) : limits::lowest();
  } else if constexpr (std::is_same_v<F, fn::min>) {
    return limits::has_infinity ? limits::infinity() : limits::max();
  } else {
    return static_cast<T>(std::is_same_v<F, fn::multiply> ? 1 : 0);
  }
}

template <class F, bool Mean, class Program>
struct reduction_sweep {
  using T = typename Program::value_type;
  index_t count;

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    V result = line.template reduce<F>(V(identity_of<F, T>()), [](const auto& step) ETCH_LAMBDA {
      return step.template read<Program, 1>();
    });
    if constexpr (Mean) result = fn::divide::apply(result, V(static_cast<T>(count)));
    line.template finish<T>(result);
  }
};

template <axis_set Axes, class Source>
struct reducing_operator : operator_defaults {
  static constexpr dims declared = rules::reduce(shape_of<Source>::extents, Axes);
  using shape_type = shape_from<declared>;
  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }
  static dims extents(const Source& source) { return rules::reduce(extents_of(source), Axes); }
};

template <class F, bool Mean, axis_set Axes, class Source>
struct reduction : reducing_operator<Axes, Source> {
  using value_type = dtype_of<Source>;

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    const reduction_sweep<F, Mean, typename Source::program> sweep{
        count_along(extents_of(source), Axes)};
    lines<Axes, Destination, Source>::template run<value_type>(context, sweep, destination, source);
  }
};

template <class Operand, index_t... Axes>
inline constexpr axis_set named_or_all =
    sizeof...(Axes) == 0 ? all_axes(rank_of<Operand>)
                         : rules::as_set(dims_of<Axes...>, rank_of<Operand>);

template <class F, bool Mean, index_t... Axes, class Operand>
ETCH_INLINE auto reduce(Operand&& operand) {
  using T = dtype_of<Operand>;
  using wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
  if constexpr (!has_axes<Operand, Axes...>() || !keeps_dtype_rules<F, T, Operand>()) {
    return ill_formed{};
  } else if constexpr (is_half<T> || (Mean && is_integer<T> && sizeof(T) < sizeof(wide))) {
    using accumulator = std::conditional_t<is_half<T>, float, wide>;
    return cast<T>(reduce<F, Mean, Axes...>(cast<accumulator>(static_cast<Operand&&>(operand))));
  } else {
    using source = node_of<Operand>;
    return computed<reduction<F, Mean, named_or_all<Operand, Axes...>, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  }
}

// The position, counted in row-major order over Axes, of the first or last extreme. A NaN is the
// extreme wherever there is one.
template <class Better, bool Last, axis_set Axes, class Source>
struct arg_reduction : reducing_operator<Axes, Source> {
  using value_type = std::int64_t;

  static status check(const Source& source) {
    return require(count_along(extents_of(source), Axes) > 0);
  }

  template <class Destination>
  static constexpr auto plan = plan_loops<Source::program::slots + 1>(
      binding<shape_of<Source>, Destination, Source>::layouts, shape_of<Source>::extents,
      row_major_order::of(rank_of<Source>), Axes);

  template <class Context, class Destination>
  static void compute(Context& context, const Destination& destination, const Source& source) {
    using T = computed_as<dtype_of<Source>>;
    using reader = cursor<typename Source::program, 1, all_broadcast<Source::program::slots + 1>>;
    constexpr int outer = plan<Destination>.outer_rank;
    binding<shape_of<Source>, Destination, Source> bound;
    bound.bind(context, destination, source);
    const auto& nest = bound.template nest<plan<Destination>>(extents_of(source));
    nest.template for_each<0, outer>(bound.start(), [&](const auto& line) {
      T best{};
      value_type found = 0;
      value_type position = 0;
      nest.template for_each<outer, plan<Destination>.rank>(line, [&](const auto& at) {
        const T next = reader(at.of, nullptr).at(0, no_accumulator{});
        const bool ties = next == best || (simd::is_nan(next) && simd::is_nan(best));
        if (position == 0 || (ties ? Last : Better::apply(next, best) || simd::is_nan(next))) {
          best = next;
          found = position;
        }
        ++position;
      });
      *static_cast<dtype_of<Destination>*>(static_cast<void*>(line.of[0])) = found;
    });
  }
};

template <class Better, bool Last, index_t... Axes, class Operand>
ETCH_INLINE auto arg_reduce(Operand&& operand) {
  if constexpr (has_axes<Operand, Axes...>()) {
    using source = node_of<Operand>;
    constexpr axis_set swept = named_or_all<Operand, Axes...>;
    static_assert(count_along(shape_of<Operand>::extents, swept) > 0,
                  "etch: an empty axis has no largest or smallest element");
    return computed<arg_reduction<Better, Last, swept, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ETCH_REDUCTION(name, maker, ...)                                         \
  template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>    \
  ETCH_INLINE auto name(Operand&& operand) {                                     \
    return detail::maker<__VA_ARGS__, Axes...>(static_cast<Operand&&>(operand)); \
  }

ETCH_REDUCTION(sum, reduce, fn::add, false)
ETCH_REDUCTION(mean, reduce, fn::add, true)
ETCH_REDUCTION(product, reduce, fn::multiply, false)
ETCH_REDUCTION(reduce_max, reduce, fn::max, false)
ETCH_REDUCTION(reduce_min, reduce, fn::min, false)
ETCH_REDUCTION(argmax, arg_reduce, fn::greater, false)
ETCH_REDUCTION(argmin, arg_reduce, fn::less, false)
ETCH_REDUCTION(last_argmax, arg_reduce, fn::greater, true)
ETCH_REDUCTION(last_argmin, arg_reduce, fn::less, true)

#undef ETCH_REDUCTION

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto any(Operand&& operand) {
  return reduce_max<Axes...>(cast<bool>(static_cast<Operand&&>(operand)));
}

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto all(Operand&& operand) {
  return reduce_min<Axes...>(cast<bool>(static_cast<Operand&&>(operand)));
}

}  // namespace etch
