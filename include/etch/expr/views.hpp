// The views that rearrange all of their operand: transpose, reshape, squeeze and unsqueeze.
// slices.hpp has the others.
#pragma once

#include "etch/expr/index_maps.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <index_t... Values>
struct axes {};

template <class Shape, class Axes>
constexpr void not_a_permutation_of() {
  static_assert(never<Shape>, "etch: transpose must name each axis of its operand once");
}
template <class Shape, class Axes>
constexpr void no_such_axis_in() {
  static_assert(never<Shape>, "etch: an axis is out of range for this shape, or is named twice");
}
template <class Shape, class Axes>
constexpr void cannot_squeeze() {
  static_assert(never<Shape>, "etch: only an axis of extent 1 can be squeezed");
}
template <class From, class To>
constexpr void cannot_reshape() {
  static_assert(never<From>, "etch: reshape must keep the number of elements");
}

// Whether Operand is well formed and has these axes; reports the axes if not.
template <class Operand, index_t... Axes>
constexpr bool has_axes() {
  constexpr bool valid = rules::are_distinct_axes(dims_of<Axes...>, rank_of<Operand>);
  if constexpr (!valid && !any_ill_formed<Operand>) {
    no_such_axis_in<shape_of<Operand>, axes<Axes...>>();
  }
  return valid && !any_ill_formed<Operand>;
}

template <int Rank, index_t... Axes>
inline constexpr dims permutation = [] {
  dims result = dims_of<Axes...>;
  result.rank = Rank;
  for (int axis = 0; axis < Rank; ++axis) {
    result[axis] = sizeof...(Axes) == 0 ? Rank - 1 - axis : rules::from_front(result[axis], Rank);
  }
  return result;
}();

template <int Rank, axis_set Dropped>
inline constexpr dims axes_without = rules::without(row_major_order::of(Rank), Dropped);
template <int Rank, axis_set Added>
inline constexpr dims axes_with = rules::with_inserted(row_major_order::of(Rank), Added, -1);

constexpr bool may_squeeze(const dims& extents, axis_set dropped) {
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (contains(dropped, axis) && !rules::may_equal(extents[axis], 1)) return false;
  }
  return true;
}

}  // namespace detail

// With no axes, reverses them.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto transpose(Operand&& operand) {
  constexpr int rank = rank_of<Operand>;
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (sizeof...(Axes) > 0 && !rules::is_permutation(dims_of<Axes...>, rank)) {
    detail::not_a_permutation_of<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    return detail::rearranged<detail::permutation<rank, Axes...>>(static_cast<Operand&&>(operand));
  }
}

// With no axes, drops every axis whose extent is a static 1.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto squeeze(Operand&& operand) {
  constexpr int rank = rank_of<Operand>;
  constexpr axis_set dropped = sizeof...(Axes) == 0 ? rules::unit_axes(shape_of<Operand>::extents)
                                                    : rules::as_set(dims_of<Axes...>, rank);
  if constexpr (!detail::has_axes<Operand, Axes...>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::may_squeeze(shape_of<Operand>::extents, dropped)) {
    detail::cannot_squeeze<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    return detail::rearranged<detail::axes_without<rank, dropped>>(static_cast<Operand&&>(operand));
  }
}

// Axes are positions in the result.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto unsqueeze(Operand&& operand) {
  constexpr int rank = rank_of<Operand> + int{sizeof...(Axes)};
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (rank > max_rank || !rules::are_distinct_axes(dims_of<Axes...>, rank)) {
    detail::no_such_axis_in<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    constexpr axis_set added = rules::as_set(dims_of<Axes...>, rank);
    return detail::rearranged<detail::axes_with<rank_of<Operand>, added>>(
        static_cast<Operand&&>(operand));
  }
}

// Takes one size per bounded extent; a single one may be left out and is then inferred.
template <index_t... Extents, class Operand, class... Sizes, detail::if_operands<Operand> = 0>
ETCH_INLINE auto reshape(Operand&& operand, [[maybe_unused]] Sizes... sizes) {
  using to = shape<Extents...>;
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (!rules::may_reshape(shape_of<Operand>::extents, to::extents)) {
    detail::cannot_reshape<shape_of<Operand>, to>();
    return detail::ill_formed{};
  } else if constexpr (sizeof...(Sizes) == 0 && bounded_count(to::extents) == 1) {
    constexpr index_t others = max_of(element_count(detail::sized<to>(1)), 1);
    const index_t inferred = operand.size() / others;
    return reshape<Extents...>(static_cast<Operand&&>(operand), inferred);
  } else {
    return detail::reshaped<to>(detail::as_node(static_cast<Operand&&>(operand)),
                                detail::sized<to>(sizes...));
  }
}

// Stops for a slice that runs forward to the last element, and backward to the first.
inline constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();
inline constexpr std::int64_t to_front = std::numeric_limits<std::int64_t>::min();

// slices.hpp defines it.
template <index_t Axis, std::int64_t Start, std::int64_t Stop = to_end, std::int64_t Step = 1,
          class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto slice(Operand&& operand);

}  // namespace etch::ETCH_BUILD
