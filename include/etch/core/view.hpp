// A tensor over memory that the caller owns.
#pragma once

#include <array>

#include "etch/core/element.hpp"
#include "etch/core/layout.hpp"
#include "etch/core/shape.hpp"
#include "etch/core/shape_rules.hpp"

namespace etch {

namespace ETCH_BUILD::detail {

// What `=` calls; expr/assign.hpp defines it. Here and elsewhere, a function that is declared ahead
// of its header returns `auto`, which makes a call without that header a compile error.
template <bool MayAlias = true, class Destination, class Source>
ETCH_INLINE auto checked_assign(Destination& destination, const Source& source);

template <class T>
inline constexpr bool is_operand = is_expression<T> || is_element<std::decay_t<T>>;

}  // namespace ETCH_BUILD::detail

template <class T, class Shape, class Order>
class basic_view;

namespace common {

// The base of tensors and views: the extents, and indexing of elements that are contiguous in
// Order.
template <class Derived, class T, class Shape, class Order>
class dense : public expression, public extent_storage<Shape> {
 public:
  using value_type = std::remove_cv_t<T>;
  using shape_type = Shape;
  using order_type = Order;

  ETCH_PER_BUILD constexpr dense() = default;
  static_assert(is_element<value_type>,
                "etch: elements are bool, integers, floats, q7, q15, q31 or complex");

  [[nodiscard]] ETCH_PER_BUILD constexpr index_t extent(int axis) const {
    return this->extents()[rules::from_front(axis, Shape::rank)];
  }
  [[nodiscard]] ETCH_PER_BUILD constexpr index_t size() const {
    if constexpr (Shape::is_static) {
      return Shape::capacity;
    } else {
      return element_count(this->extents());
    }
  }

  // One size per bounded extent. Elements stay where they are in memory.
  template <class... Sizes>
  ETCH_PER_BUILD constexpr void resize(Sizes... sizes) {
    if constexpr (detail::takes_sizes<Shape, sizeof...(Sizes)>()) {
      this->store_sizes(static_cast<index_t>(sizes)...);
    }
  }
  ETCH_PER_BUILD constexpr void set_extents(const dims& actual) {
    const status outcome =
        Shape::is_static ? status::ok : detail::check_extents(actual, Shape::extents);
    if (outcome != status::ok) fault(outcome);
    this->store_extents(actual);
  }

  // An element or, with fewer indices than axes, a view of the axes that are left.
  template <class... Indices>
  ETCH_PER_BUILD constexpr decltype(auto) operator()(Indices... indices) {
    return part<sizeof...(Indices)>(static_cast<Derived*>(this)->data() + offset(indices...));
  }
  template <class... Indices>
  ETCH_PER_BUILD constexpr decltype(auto) operator()(Indices... indices) const {
    return part<sizeof...(Indices)>(static_cast<const Derived*>(this)->data() + offset(indices...));
  }

  [[nodiscard]] ETCH_PER_BUILD constexpr auto* begin() {
    return static_cast<Derived*>(this)->data();
  }
  [[nodiscard]] ETCH_PER_BUILD constexpr auto* begin() const {
    return static_cast<const Derived*>(this)->data();
  }
  [[nodiscard]] ETCH_PER_BUILD constexpr auto* end() { return begin() + size(); }
  [[nodiscard]] ETCH_PER_BUILD constexpr auto* end() const { return begin() + size(); }

 private:
  static constexpr dims storage_order = Order::of(Shape::rank);
  static_assert(rules::is_permutation(storage_order, Shape::rank),
                "etch: an order names each axis once");

  template <class... Indices>
  [[nodiscard]] ETCH_PER_BUILD ETCH_INLINE constexpr index_t offset(Indices... indices) const {
    constexpr int given = sizeof...(Indices);
    static_assert(given == Shape::rank ||
                      (given > 0 && given < Shape::rank && std::is_same_v<Order, row_major_order>),
                  "etch: give one index for each axis or, in row-major order, for the first ones");
    const index_t at[max_of(given, Shape::rank) + 1] = {static_cast<index_t>(indices)...};
    const auto& actual = this->extents();
    index_t position = 0;
    ETCH_UNROLL
    for (int level = 0; level < Shape::rank; ++level) {
      position = position * actual[storage_order[level]] + at[storage_order[level]];
    }
    return position;
  }

  template <int Given, class Element>
  [[nodiscard]] ETCH_PER_BUILD ETCH_INLINE constexpr decltype(auto) part(Element* first) const {
    if constexpr (Given >= Shape::rank) {
      return *first;
    } else {
      return last_axes<Given>(first, std::make_integer_sequence<int, Shape::rank - Given>{});
    }
  }
  template <int First, class Element, int... Axis>
  [[nodiscard]] ETCH_PER_BUILD constexpr auto last_axes(
      Element* first, std::integer_sequence<int, Axis...> /*axes*/) const {
    basic_view<Element, shape<Shape::extents[First + Axis]...>, row_major_order> rest(first);
    rest.set_extents({sizeof...(Axis), {this->extents()[First + Axis]...}});
    return rest;
  }
};

}  // namespace common

namespace ETCH_BUILD::detail {

// Whether a view of <T, Shape, Order> may look at Source: the bounds may only widen.
template <class T, class Shape, class Order, class Source, class = void>
inline constexpr bool can_view = false;
template <class T, class Shape, class Order, class Source>
inline constexpr bool can_view<T, Shape, Order, Source, std::void_t<typename Source::order_type>> =
    std::is_convertible_v<decltype(std::declval<Source&>().data()), T*> &&
    std::is_same_v<Order, typename Source::order_type> && Shape::rank == rank_of<Source> &&
    fits(bounds_of(shape_of<Source>::extents), Shape::extents) &&
    (Shape::extents == shape_of<Source>::extents || shape_of<Source>::is_static);

template <class Shape, class Row, std::size_t... Axis>
constexpr bool has_rows(std::index_sequence<Axis...> /*axes*/) {
  return Shape::rank == sizeof...(Axis) + 1 &&
         ((Shape::extents[Axis + 1] == index_t{std::extent_v<Row, Axis>}) && ...);
}

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t Count>
inline constexpr bool is_std_array<std::array<T, Count>> = true;

// Whether the elements outlive the container, as with a std::span and unlike a std::vector.
template <class Container, class = void>
inline constexpr bool borrows_elements = false;
template <class Container>
inline constexpr bool borrows_elements<Container, std::void_t<typename Container::element_type>> =
    std::is_trivially_destructible_v<Container>;

// Whether Container has a run-time number of contiguous T, which outlive the statement.
template <class T, class Container, class = void>
inline constexpr bool lends = false;
template <class T, class Container>
inline constexpr bool lends<T, Container,
                            std::void_t<decltype(std::declval<Container&>().data()),
                                        decltype(std::declval<Container&>().size())>> =
    std::is_convertible_v<decltype(std::declval<Container&>().data()), T*> &&
    !std::is_convertible_v<Container, T*> && !is_expression<Container> &&
    !is_std_array<std::decay_t<Container>> &&
    (std::is_lvalue_reference_v<Container> || borrows_elements<std::decay_t<Container>>);

}  // namespace ETCH_BUILD::detail

// Copying a view shares the elements; assigning to one writes them.
template <class T, class Shape, class Order>
class basic_view : public common::dense<basic_view<T, Shape, Order>, T, Shape, Order> {
 public:
  // With no sizes, each bounded extent is at its bound.
  template <class Pointer, class... Sizes,
            std::enable_if_t<std::is_convertible_v<Pointer, T*> &&
                                 !std::is_array_v<std::remove_reference_t<Pointer>>,
                             int> = 0>
  ETCH_PER_BUILD constexpr explicit basic_view(Pointer&& elements, Sizes... sizes)
      : elements_(elements) {
    if constexpr (sizeof...(Sizes) > 0) this->resize(sizes...);
  }

  template <class U, std::size_t Count, class... Sizes,
            std::enable_if_t<std::is_convertible_v<U*, T*>, int> = 0>
  ETCH_PER_BUILD constexpr explicit basic_view(U (&elements)[Count], Sizes... sizes)
      : basic_view(long_enough<Count>(elements), sizes...) {}
  // From an array of arrays, which has the view's own rank and, after the first, its extents.
  template <class Row, std::size_t Count, std::enable_if_t<std::is_array_v<Row>, int> = 0>
  ETCH_PER_BUILD explicit basic_view(Row (&rows)[Count])
      : basic_view(long_enough<sizeof rows / sizeof(T)>(
            reinterpret_cast<std::remove_all_extents_t<Row>*>(rows))) {
    static_assert(detail::has_rows<Shape, Row>(std::make_index_sequence<std::rank_v<Row>>{}) &&
                      std::is_same_v<Order, row_major_order>,
                  "etch: the rows of the array are not those of the view");
  }
  template <std::size_t Count, class... Sizes>
  ETCH_PER_BUILD constexpr explicit basic_view(std::array<std::remove_const_t<T>, Count>& elements,
                                               Sizes... sizes)
      : basic_view(long_enough<Count>(elements.data()), sizes...) {}
  template <std::size_t Count, class... Sizes>
  ETCH_PER_BUILD constexpr explicit basic_view(
      const std::array<std::remove_const_t<T>, Count>& elements, Sizes... sizes)
      : basic_view(long_enough<Count>(elements.data()), sizes...) {}
  template <class U, std::size_t Count, class... Sizes>
  basic_view(const std::array<U, Count>&& would_dangle, Sizes... sizes) = delete;

  // From a std::vector, a std::span or the like. With no sizes, the view has to cover it exactly,
  // and a single bounded extent takes the size that does so.
  template <class Container, class... Sizes, std::enable_if_t<detail::lends<T, Container>, int> = 0>
  ETCH_PER_BUILD constexpr explicit basic_view(Container&& elements, Sizes... sizes)
      : basic_view(elements.data(), sizes...) {
    const auto count = static_cast<index_t>(elements.size());
    if constexpr (sizeof...(Sizes) == 0 && bounded_count(Shape::extents) == 1) {
      this->resize(count / max_of(element_count(detail::sized<Shape>(1)), 1));
    }
    if (sizeof...(Sizes) == 0 ? count != this->size() : count < this->size()) {
      fault(status::size_mismatch);
    }
  }

  // From a tensor that outlives the view, or from another view.
  template <class Source,
            std::enable_if_t<detail::can_view<T, Shape, Order, std::remove_reference_t<Source>> &&
                                 (std::is_lvalue_reference_v<Source> ||
                                  !std::decay_t<Source>::owns_elements),
                             int> = 0>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it does what a copy does.
  ETCH_PER_BUILD constexpr basic_view(Source&& source) : elements_(source.data()) {
    this->store_extents(source.extents());
  }

  ETCH_PER_BUILD constexpr basic_view(const basic_view&) = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): any overlap is handled.
  ETCH_PER_BUILD basic_view& operator=(const basic_view& source) {
    detail::checked_assign(*this, source);
    return *this;
  }
  template <class Source, std::enable_if_t<detail::is_operand<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE basic_view& operator=(const Source& source) {
    detail::checked_assign(*this, source);
    return *this;
  }

  [[nodiscard]] ETCH_PER_BUILD constexpr T* data() const { return elements_; }

  static constexpr bool owns_elements = false;

 private:
  template <std::size_t Count>
  ETCH_PER_BUILD static constexpr T* long_enough(T* elements) {
    static_assert(static_cast<index_t>(Count) >= Shape::capacity,
                  "etch: the array has fewer elements than the view");
    return elements;
  }

  T* elements_;
};

template <class T, index_t... Extents>
using view = basic_view<T, shape<Extents...>, row_major_order>;

// Indexed as (batch, channel, spatial...), and stored with the channels innermost.
template <class T, index_t... Extents>
using channels_last = basic_view<T, shape<Extents...>, channels_last_order>;

// Stored in any `order<Axes...>`.
template <class T, class Order, index_t... Extents>
using ordered_view = basic_view<T, shape<Extents...>, Order>;

}  // namespace etch
