// Views of the same memory as another element type: integers as fixed-point numbers, and a last
// axis of 2 as complex numbers. They cost nothing, and are writable when their operand is.
#pragma once

#include "etch/expr/arithmetic.hpp"
#include "etch/expr/computed.hpp"
#include "etch/expr/map.hpp"
#include "etch/expr/storage_order.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// How extents and strides change from elements of From to those of To.
template <class From, class To>
struct regrouping {
  static constexpr bool joins = is_complex<To> && !is_complex<From>;
  static constexpr bool splits = is_complex<From> && !is_complex<To>;

  static constexpr dims extents(dims all) {
    if (joins) all[--all.rank] = 0;
    if (splits) all.push_back(2);
    return all;
  }
  static constexpr dims strides(dims all) {
    for (int axis = 0; axis < all.rank; ++axis)
      all[axis] = all[axis] * (splits ? 2 : 1) / (joins ? 2 : 1);
    if (joins) all[--all.rank] = 0;
    if (splits) all.push_back(1);
    return all;
  }
};

template <class Shape, class From, class To>
inline constexpr dims regrouped_extents = regrouping<From, To>::extents(Shape::extents);

// Source is in memory.
template <class Source, class To>
struct reinterpreted : node<reinterpreted<Source, To>> {
  using change = regrouping<dtype_of<Source>, To>;
  using value_type = To;
  using shape_type = shape_from<regrouped_extents<shape_of<Source>, dtype_of<Source>, To>>;
  using program = load<To>;
  static constexpr bool dynamic = Source::dynamic;
  static constexpr bool writable = Source::writable;
  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }
  static constexpr slot_layouts<1> layouts =
      single_slot<To>({change::strides(Source::layouts[0].strides), Source::layouts[0].dynamic,
                       Source::layouts[0].packed});

  Source source;

  ETCH_INLINE explicit reinterpreted(const Source& operand) : source(operand) {}
  reinterpreted(const reinterpreted&) = default;

  reinterpreted& operator=(const reinterpreted& values) {
    checked_assign(*this, values);
    return *this;
  }
  template <class Values, std::enable_if_t<is_operand<Values>, int> = 0>
  ETCH_INLINE reinterpreted& operator=(const Values& values) {
    checked_assign(*this, values);
    return *this;
  }

  [[nodiscard]] dims extents() const { return change::extents(extents_of(source)); }
  [[nodiscard]] ETCH_INLINE status check() const { return source.check(); }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return source.reads(range);
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& context, Slot* slots) const {
    source.template bind<no_slot>(context, slots);
    if constexpr (Slot::dynamic) slots->strides = change::strides(slots->strides);
  }
};

template <class Operand, class = void>
inline constexpr bool is_row_major_view = false;
template <class Operand>
inline constexpr bool
    is_row_major_view<Operand, std::void_t<typename std::decay_t<Operand>::order_type>> =
        std::is_same_v<typename std::decay_t<Operand>::order_type, row_major_order> &&
        (std::is_lvalue_reference_v<Operand> || !std::decay_t<Operand>::owns_elements);

// A tensor or a view gives a plain view, which has `data()`.
template <class To, class Operand>
ETCH_INLINE auto reinterpret(Operand&& operand) {
  using result = reinterpreted<node_of<Operand>, To>;
  if constexpr (is_row_major_view<Operand>) {
    constexpr bool is_const = std::is_const_v<std::remove_pointer_t<decltype(operand.data())>>;
    return view_over<shape_of<result>>(
        reinterpret_cast<std::conditional_t<is_const, const To, To>*>(operand.data()),
        result::change::extents(operand.extents()));
  } else {
    return result(as_node(static_cast<Operand&&>(operand)));
  }
}

// Whether the pairs along the last axis are contiguous, and every other stride is a whole number of
// pairs.
template <class Node>
constexpr bool holds_pairs() {
  if constexpr (is_in_memory<Node>) {
    const layout& where = Node::layouts[0];
    const int last = rank_of<Node> - 1;
    bool is_even = where.dynamic == 0 || is_row_major<Node>;
    for (int axis = 0; axis < last; ++axis) is_even = is_even && where.strides[axis] % 2 == 0;
    return is_even && where.strides[last] == 1;
  }
  return false;
}

template <class To, class Operand>
ETCH_INLINE auto with_same_bits(Operand&& operand) {
  if constexpr (is_in_memory<node_of<Operand>>) {
    return reinterpret<To>(static_cast<Operand&&>(operand));
  } else {
    return make_map<fn::same_bits<To>>(static_cast<Operand&&>(operand));
  }
}

template <class Shape, class Element>
constexpr void cannot_pair() {
  static_assert(never<Shape>,
                "etch: as_complex takes floats, doubles or fixed-point numbers whose last axis is "
                "2; use as_fixed on integers first");
}
template <class Element>
constexpr void cannot_be_fixed() {
  static_assert(never<Element>,
                "etch: as_fixed takes int8, int16 or int32; cast<q15>() converts floats");
}

}  // namespace detail

// int8, int16 or int32 as q7, q15 or q31.
template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto as_fixed(Operand&& operand) {
  using T = dtype_of<Operand>;
  if constexpr (is_integer<T> && std::is_signed_v<T> && sizeof(T) <= 4) {
    return detail::with_same_bits<detail::fixed_like<T>>(static_cast<Operand&&>(operand));
  } else {
    if constexpr (!detail::any_ill_formed<Operand>) detail::cannot_be_fixed<T>();
    return detail::ill_formed{};
  }
}

// The reverse.
template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto as_integers(Operand&& operand) {
  static_assert(is_fixed<dtype_of<Operand>>, "etch: as_integers takes q7, q15 or q31");
  return detail::with_same_bits<detail::stored_as<dtype_of<Operand>>>(
      static_cast<Operand&&>(operand));
}

// A last axis of 2 as real and imaginary parts. Parts that do not lie together are copied first.
template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto as_complex(Operand&& operand) {
  using T = dtype_of<Operand>;
  constexpr dims extents = shape_of<Operand>::extents;
  if constexpr (extents.rank == 0 || extents[max_of(extents.rank - 1, 0)] != 2 ||
                !is_element<complex<T>>) {
    if constexpr (!detail::any_ill_formed<Operand>) detail::cannot_pair<shape_of<Operand>, T>();
    return detail::ill_formed{};
  } else if constexpr (detail::holds_pairs<detail::node_of<Operand>>()) {
    return detail::reinterpret<complex<T>>(static_cast<Operand&&>(operand));
  } else {
    return detail::reinterpret<complex<T>>(
        detail::copied(detail::as_node(static_cast<Operand&&>(operand))));
  }
}

// The reverse.
template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto as_real(Operand&& operand) {
  static_assert(is_complex<dtype_of<Operand>>, "etch: as_real takes complex elements");
  using T = real_of<dtype_of<Operand>>;
  if constexpr (detail::is_in_memory<detail::node_of<Operand>>) {
    return detail::reinterpret<T>(static_cast<Operand&&>(operand));
  } else {
    return detail::reinterpret<T>(detail::in_memory(static_cast<Operand&&>(operand)));
  }
}

}  // namespace etch::ETCH_BUILD
