// Add, Mul, PRelu and interpolated lookup tables, whose operands and results may be int8 or int16.
// They broadcast. `terms` are their requantisation parameters.
#pragma once

#include "etch/kernels/quantised/wide_elementwise.hpp"
#include "etch/ops/quantised/elementwise.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class T, class A, class B>
struct wide_combined_rows : row_defaults {
  using value_type = T;
  template <class Integers>
  static constexpr index_t step(index_t /*length*/) {
    return Integers::vector::lanes > 1 ? Integers::vector::lanes : scalar_step;
  }

  template <class Integers, class Modes, class Terms, class EachRow>
  ETCH_INLINE static void run(const Terms& terms, EachRow each_row) {
    constexpr bool regular =
        Modes::of[0] == access::contiguous && is_regular(Modes::of[1]) && is_regular(Modes::of[2]);
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const A> a(row(1));
      const element_row<const B> b(row(2));
      const element_row<T> results(to);
      kernels::fixed::along_row_in_groups<Integers, 2, regular>(
          length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
            using W = decltype(lanes);
            terms.result.store(&results[at],
                               terms.steps(a.template load<W, Modes::of[1]>(at, count),
                                           b.template load<W, Modes::of[2]>(at, count)),
                               count);
          });
    });
  }
};

template <class T>
struct interpolated_rows : row_defaults {
  using value_type = T;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<std::int16_t> table, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const std::int16_t> from(row(1));
      const element_row<T> results(to);
      kernels::fixed::along_row_unrolled<kernels::fixed::for_gathering<Integers>,
                                         is_contiguous<Modes>>(
          length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
            using W = decltype(lanes);
            const W found = quantised::wide::interpolated(table.entries, W::load(&from[at], count));
            if constexpr (sizeof(T) == 1) {
              quantised::rounding{8, 0}.store(&results[at], found, count);
            } else {
              found.store(&results[at], count);
            }
          });
    });
  }
};

template <class T, class Terms, class A, class B>
ETCH_INLINE auto combine_wide(const Terms& terms, A&& a, B&& b) {
  static_assert(is_stored<T> && is_stored<dtype_of<A>>, "etch: this operator takes int8 or int16");
  if (!terms.result.is_fine()) fault(status::invalid_value);
  return by_rows<wide_combined_rows<T, dtype_of<A>, dtype_of<B>>, -1>(terms, static_cast<A&&>(a),
                                                                      static_cast<B&&>(b));
}

}  // namespace detail

namespace quantised::wide {

template <class T = std::int16_t, class A, class B>
ETCH_INLINE auto add(A&& a, B&& b, const addition& terms) {
  static_assert(detail::is_stored<dtype_of<B>>, "etch: this operator takes int8 or int16");
  return detail::combine_wide<T>(terms, static_cast<A&&>(a), static_cast<B&&>(b));
}

template <class T = std::int16_t, class A, class B>
ETCH_INLINE auto multiply(A&& a, B&& b, const multiplication& terms) {
  static_assert(detail::is_stored<dtype_of<B>>, "etch: this operator takes int8 or int16");
  return detail::combine_wide<T>(terms, static_cast<A&&>(a), static_cast<B&&>(b));
}

// PRelu. `slopes` are what `terms.slope` gives.
template <class T = std::int16_t, class Operand, class Slopes>
ETCH_INLINE auto leaky_relu(Operand&& operand, Slopes&& slopes, const rectification& terms) {
  static_assert(std::is_same_v<dtype_of<Slopes>, std::int32_t>, "etch: the slopes are int32");
  return detail::combine_wide<T>(terms, static_cast<Operand&&>(operand),
                                 static_cast<Slopes&&>(slopes));
}

// Any function of an int16. `table` is what `tabulate` wrote. For a result of int8, it counts
// 256ths of a step.
template <class T = std::int16_t, class Operand>
ETCH_INLINE auto interpolate(Operand&& operand, const std::int16_t* table) {
  static_assert(std::is_same_v<dtype_of<Operand>, std::int16_t>, "etch: interpolate takes int16");
  return detail::by_rows<detail::interpolated_rows<T>, -1>(
      detail::table_pointer<std::int16_t>{table}, static_cast<Operand&&>(operand));
}

}  // namespace quantised::wide
}  // namespace etch::ETCH_BUILD
