// Reductions over any axes, or over all when none is named. Reduced axes stay, with extent 1.
#pragma once

#include "etch/expr/extreme.hpp"
#include "etch/expr/operators.hpp"
#include "etch/expr/reinterpret.hpp"
#include "etch/expr/short_lines.hpp"
#include "etch/expr/whole_row.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class F, bool Mean, class Program>
struct reduction_pass {
  using T = typename Program::value_type;
  static constexpr bool is_light = true;
  index_t length;  // of a line

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    const auto input = [](const auto& step)
                           ETCH_LAMBDA { return step.template read<Program, 1>(); };
    line.template finish<T>(finished(line.template reduce<F>(V(identity_of<F, T>()), input)));
  }

  // Walking down one column at a time would use a fraction of each cache line. This takes a few
  // rows at a time, from left to right, and keeps the running results on the stack.
  static constexpr bool streams_rows = Program::cost < fn::costly;

  template <class V, class Modes, int Outer, int Slots, int Rank>
  ETCH_INLINE void stream(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start) const {
    constexpr index_t most_columns = 1024;
    constexpr index_t most_rows = 8;
    constexpr int group = simd::is_vector<V> ? 4 : 8;
    constexpr index_t lanes = simd::lanes<V>;
    const index_t* const across = nest.byte_stride[Outer - 1];
    const index_t* const down = nest.byte_stride[Rank - 1];
    for (index_t left = 0; left < nest.extent[Outer - 1]; left += most_columns) {
      const index_t columns = min_of(most_columns, nest.extent[Outer - 1] - left);
      // The running results, and for a long sum the two levels above them.
      alignas(V) T levels[needs_cascade<F, V> ? 3 : 1][most_columns];
      T* const results = levels[0];
      const bool is_long = needs_cascade<F, V> && length > cascade_block;
      for (int level = 0; level < (is_long ? 3 : 1); ++level) {
        for (index_t column = 0; column < columns; column += lanes)
          simd::store(levels[level] + column, V(identity_of<F, T>()));
      }
      const auto move_up = [&](int from, int to) ETCH_LAMBDA {
        if constexpr (needs_cascade<F, V>) {
          for (index_t column = 0; column < columns; ++column)
            levels[to][column] += std::exchange(levels[from][column], T{0});
        }
      };
      cascade_count counted;
      nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
        for (index_t top = 0; top < nest.extent[Rank - 1]; top += most_rows) {
          const index_t rows = min_of(most_rows, nest.extent[Rank - 1] - top);
          const addresses<Slots> corner = at.advanced(down, top);
          index_t done = 0;
          for (; done + group * lanes <= columns; done += group * lanes) {
            add_rows<V, Modes, group>(results + done, corner, across, down, rows, left + done,
                                      simd::whole{});
          }
          simd::for_each_vector<V>(columns - done, [&](index_t column, auto count) ETCH_LAMBDA {
            add_rows<V, Modes, 1>(results + done + column, corner, across, down, rows,
                                  left + done + column, count);
          });
          if (!is_long || !counted.fills_block(rows)) continue;
          move_up(0, 1);
          if (counted.fills_group()) move_up(1, 2);
        }
      });
      if (is_long) {
        move_up(1, 0);
        move_up(2, 0);
      }
      simd::for_each_vector<V>(columns, [&](index_t column, auto count) ETCH_LAMBDA {
        line_step<V, Modes, Slots, decltype(count)>{start, across, left + column, count}
            .template write<T>(finished(simd::load<V>(results + column)));
      });
    }
  }

 private:
  template <class V>
  [[nodiscard]] ETCH_INLINE V finished(V result) const {
    if constexpr (Mean) result = fn::divide::apply(result, V(static_cast<T>(length)));
    return result;
  }

  template <class V, class Modes, int Vectors, int Slots, class Count>
  ETCH_INLINE static void add_rows(T* results, const addresses<Slots>& corner,
                                   const index_t* across, const index_t* down, index_t rows,
                                   index_t column, Count count) {
    constexpr index_t lanes = simd::lanes<V>;
    // Rows join in index order, as in NumPy and ONNX Runtime. A variance taken as a difference of
    // such sums is ill-conditioned, and agrees with theirs only if it rounds as they do.
    V sums[Vectors];
    ETCH_UNROLL
    for (int part = 0; part < Vectors; ++part) sums[part] = simd::load<V>(results + part * lanes);
    for (index_t row = 0; row < rows; ++row) {
      const cursor<Program, 1, Modes> source(corner.advanced(down, row).of, across);
      ETCH_UNROLL
      for (int part = 0; part < Vectors; ++part) {
        sums[part] = F::apply(sums[part], read<V>(source, column + part * lanes, count));
      }
    }
    ETCH_UNROLL
    for (int part = 0; part < Vectors; ++part) simd::store(results + part * lanes, sums[part]);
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
    using few = short_lines<typename Context::backend, Axes, Destination, Source>;
    using one = whole_row<typename Context::backend, Axes, Destination, Source>;
    if constexpr (one::applies) {
      one::template reduce<F, Mean>(context, destination, source);
    } else if constexpr (few::applies) {
      few::template reduce<F, Mean>(context, destination, source);
    } else {
      const reduction_pass<F, Mean, typename Source::program> pass{line_length<Axes>(source)};
      lines<Axes, Destination, Source>::template run<value_type>(context, pass, destination,
                                                                 source);
    }
  }
};

template <class Operand, index_t... Axes>
inline constexpr axis_set named_or_all =
    sizeof...(Axes) == 0 ? all_axes(rank_of<Operand>)
                         : rules::as_set(dims_of<Axes...>, rank_of<Operand>);

template <class F, bool Mean, axis_set Axes, class Operand>
ETCH_INLINE auto reduce_over(Operand&& operand);

// Fixed-point terms are added exactly, as integers, and the result is saturated or rounded once.
template <bool Mean, axis_set Axes, class Operand>
ETCH_INLINE auto sum_exactly(Operand&& operand) {
  using T = dtype_of<Operand>;
  using stored = stored_as<T>;
  constexpr index_t most = count_along(shape_of<Operand>::extents, Axes);
  using sum = std::conditional_t<sizeof(T) < 4 && most <= (1 << 14), std::int32_t, std::int64_t>;
  constexpr sum lowest = std::numeric_limits<stored>::min();
  const auto terms = cast<sum>(as_integers(static_cast<Operand&&>(operand)));
  if constexpr (Mean) {
    // Twice the height above the lowest value, and one more: the quotient of those rounds down, and
    // so its half rounds to nearest.
    const auto raised = terms * 2 + (1 - 2 * lowest);
    using node = std::remove_const_t<decltype(raised)>;
    return as_fixed(
        cast<stored>((computed<reduction<fn::add, true, Axes, node>, node>(raised) >> 1) + lowest));
  } else {
    const auto total = reduce_over<fn::add, false, Axes>(terms);
    return as_fixed(cast<stored>(make_map<fn::clip>(total, lowest, -lowest - 1)));
  }
}

template <class F, bool Mean, axis_set Axes, class Operand>
ETCH_INLINE auto reduce_over(Operand&& operand) {
  using T = dtype_of<Operand>;
  using wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
  if constexpr (!keeps_dtype_rules<F, T, Operand>()) {
    return ill_formed{};
  } else if constexpr (is_fixed<real_of<T>> && std::is_same_v<F, fn::multiply>) {
    // Its result would depend on the order of the factors, and so on the core.
    not_defined_for<F, T>();
    return ill_formed{};
  } else if constexpr (is_complex<T> && std::is_same_v<F, fn::add>) {
    return as_complex(reduce_over<F, Mean, Axes>(as_real(static_cast<Operand&&>(operand))));
  } else if constexpr (is_fixed<T> && std::is_same_v<F, fn::add>) {
    return sum_exactly<Mean, Axes>(static_cast<Operand&&>(operand));
  } else if constexpr (is_half<T> || (Mean && is_integer<T> && sizeof(T) < sizeof(wide))) {
    using accumulator = std::conditional_t<is_half<T>, float, wide>;
    return cast<T>(reduce_over<F, Mean, Axes>(cast<accumulator>(static_cast<Operand&&>(operand))));
  } else {
    using source = node_of<Operand>;
    return computed<reduction<F, Mean, Axes, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  }
}

template <class F, bool Mean, index_t... Axes, class Operand>
ETCH_INLINE auto reduce(Operand&& operand) {
  if constexpr (has_axes<Operand, Axes...>()) {
    return reduce_over<F, Mean, named_or_all<Operand, Axes...>>(static_cast<Operand&&>(operand));
  } else {
    return ill_formed{};
  }
}

// The position, counted in row-major order over Axes, of the first or last extreme. A NaN is the
// extreme wherever there is one.
template <class Better, bool Last, axis_set Axes, class Source>
struct arg_reduction : reducing_operator<Axes, Source> {
  using value_type = std::int64_t;

  static status check(const Source& source) { return require(line_length<Axes>(source) > 0); }

  template <class Destination>
  static constexpr auto plan = plan_loops<Source::program::slots + 1>(
      binding<shape_of<Source>, Destination, Source>::layouts, shape_of<Source>::extents,
      row_major_order::of(rank_of<Source>), Axes);

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    using T = computed_as<dtype_of<Source>>;
    using reader = cursor<typename Source::program, 1, all_broadcast<Source::program::slots + 1>>;
    constexpr int outer = plan<Destination>.outer_rank;
    binding<shape_of<Source>, Destination, Source> bound;
    bound.bind(context, destination, source);
    const auto& nest = bound.template nest<plan<Destination>>(extents_of(source));
    constexpr bool is_one_row =
        is_in_memory<Source> && plan<Destination>.rank == outer + 1 &&
        plan<Destination>.mode(1, outer) == access::contiguous && !is_half<dtype_of<Source>> &&
        !std::is_same_v<T, bool> &&
        bound_of(plan<Destination>.extent(shape_of<Source>::extents, outer)) >= 8;
    nest.template for_each<0, outer>(bound.start(), [&](const auto& line) ETCH_LAMBDA {
      if constexpr (is_one_row) {
        using V = line_vector<typename Context::backend, typename Source::program,
                              accesses<access::contiguous>>;
        const index_t quick =
            find_extreme<Better, Last, V>(line.template as<const T>(1), nest.extent[outer]);
        if (quick >= 0) return void(*line.template as<dtype_of<Destination>>(0) = quick);
      }
      T best = reader(line.of, nullptr).at(0, no_accumulator{});
      index_t found = 0;
      index_t position = 0;
      nest.template for_each<outer, plan<Destination>.rank>(line, [&](const auto& at) ETCH_LAMBDA {
        const T next = reader(at.of, nullptr).at(0, no_accumulator{});
        if (may_replace<Better, Last>(next, best) &&
            (!simd::is_nan(best) || (Last && simd::is_nan(next)))) {
          best = next;
          found = position;
        }
        ++position;
      });
      *line.template as<dtype_of<Destination>>(0) = found;
    });
  }
};

template <class Better, bool Last, index_t... Axes, class Operand>
ETCH_INLINE auto arg_reduce(Operand&& operand) {
  if constexpr (has_axes<Operand, Axes...>()) {
    using source = node_of<Operand>;
    constexpr axis_set reduced = named_or_all<Operand, Axes...>;
    static_assert(count_along(shape_of<Operand>::extents, reduced) > 0,
                  "etch: an empty axis has no largest or smallest element");
    return computed<arg_reduction<Better, Last, reduced, source>, source>(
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

// The mean of the squared distances from the mean, as in NumPy.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto variance(Operand&& operand) {
  using T = dtype_of<Operand>;
  const auto values = detail::as_node(static_cast<Operand&&>(operand));
  if constexpr (is_half<T>) {
    return cast<T>(variance<Axes...>(cast<float>(values)));
  } else if constexpr (is_fixed<T>) {
    // A distance can pass 1. Those of q31 lose a bit, and their squares 28, to fit the sum.
    constexpr int dropped = sizeof(T) == 4 ? 1 : 0;
    const auto wide = [](const auto& real) { return cast<std::int64_t>(as_integers(real)); };
    const auto squares =
        detail::make_map<fn::square>((wide(values) - wide(mean<Axes...>(values))) >> dropped);
    const auto steps =
        ((mean<Axes...>(squares >> 28 * dropped) >> (T::fraction_bits - 1 - 30 * dropped)) + 1) >>
        1;
    using stored = detail::stored_as<T>;
    return as_fixed(
        cast<stored>(detail::make_map<fn::min>(steps, std::numeric_limits<stored>::max())));
  } else if constexpr (detail::keeps_dtype_rules<fn::on_floats, T, Operand>()) {
    return mean<Axes...>(detail::make_map<fn::square>(values - mean<Axes...>(values)));
  } else {
    return detail::ill_formed{};
  }
}

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto any(Operand&& operand) {
  return reduce_max<Axes...>(cast<bool>(static_cast<Operand&&>(operand)));
}

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto all(Operand&& operand) {
  return reduce_min<Axes...>(cast<bool>(static_cast<Operand&&>(operand)));
}

}  // namespace etch::ETCH_BUILD
