// Extents as types, and the storage that the bounded ones need.
#pragma once

#include <type_traits>
#include <utility>

#include "etch/core/dims.hpp"
#include "etch/core/status.hpp"

namespace etch {

template <index_t... Extents>
struct shape {
  static constexpr int rank = sizeof...(Extents);
  static_assert(rank <= max_rank, "etch: a tensor has at most 8 axes");

  static constexpr dims extents{rank, {Extents...}};
  static constexpr bool is_static = (!is_bounded(Extents) && ...);
  static constexpr index_t capacity = (bound_of(Extents) * ... * 1);
};

// A list of axes or numbers that is a template argument.
template <index_t... Values>
inline constexpr dims dims_of{sizeof...(Values), {Values...}};

namespace detail {

template <const dims& Extents, int... Axes>
shape<Extents[Axes]...> shape_from_axes(std::integer_sequence<int, Axes...>);

template <const dims& Extents>
using shape_from =
    decltype(shape_from_axes<Extents>(std::make_integer_sequence<int, Extents.rank>{}));

// `declared` with its bounded extents replaced, in order, by `sizes`.
constexpr dims with_sizes(dims declared, const dims& sizes) {
  int next = 0;
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (is_bounded(declared[axis])) declared[axis] = sizes[next++];
  }
  return declared;
}

constexpr bool fits(const dims& actual, const dims& declared) {
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (actual[axis] < 0 || actual[axis] > bound_of(declared[axis])) return false;
    if (!is_bounded(declared[axis]) && actual[axis] != declared[axis]) return false;
  }
  return true;
}

template <class Shape, bool Static = Shape::is_static>
class extent_storage {
 public:
  [[nodiscard]] static constexpr const dims& extents() { return Shape::extents; }

 protected:
  constexpr void store_extents(const dims& /*actual*/) {}
};

// Stores the distance to each bound, so that a zeroed object is at full size and can live in .bss.
template <class Shape>
class extent_storage<Shape, false> {
 public:
  [[nodiscard]] constexpr dims extents() const {
    dims actual = Shape::extents;
    int next = 0;
    ETCH_UNROLL
    for (int axis = 0; axis < Shape::rank; ++axis) {
      if (is_bounded(actual[axis])) actual[axis] = bound_of(actual[axis]) - unused_[next++];
    }
    return actual;
  }

 protected:
  constexpr void store_extents(const dims& actual) {
    int next = 0;
    ETCH_UNROLL
    for (int axis = 0; axis < Shape::rank; ++axis) {
      const index_t declared = Shape::extents[axis];
      if (is_bounded(declared)) unused_[next++] = bound_of(declared) - actual[axis];
    }
  }

 private:
  index_t unused_[static_cast<unsigned>(bounded_count(Shape::extents))] = {};
};

// The extents of Shape, given one size for each of its bounded extents.
template <class Shape, class... Sizes>
constexpr dims sized(Sizes... sizes) {
  static_assert(sizeof...(Sizes) == bounded_count(Shape::extents),
                "etch: give one size for each upto() extent, in order");
  return with_sizes(Shape::extents, dims{sizeof...(Sizes), {static_cast<index_t>(sizes)...}});
}

}  // namespace detail

// The base of everything that has a shape and an element type.
struct expression {};

template <class T>
inline constexpr bool is_expression = std::is_base_of_v<expression, std::decay_t<T>>;
template <class Expression>
using shape_of = typename std::decay_t<Expression>::shape_type;
template <class Expression>
using dtype_of = typename std::decay_t<Expression>::value_type;
template <class Expression>
inline constexpr int rank_of = shape_of<Expression>::rank;

}  // namespace etch
