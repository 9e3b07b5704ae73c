// `shape`, which holds a tensor's extents in its type, and the storage for the run-time sizes of
// bounded extents.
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

namespace ETCH_BUILD {

// A list of axes or numbers that is a template argument.
template <index_t... Values>
inline constexpr dims dims_of{sizeof...(Values), {Values...}};

}  // namespace ETCH_BUILD

namespace ETCH_BUILD::detail {

template <const dims& Extents, int... Axes>
shape<Extents[Axes]...> shape_from_axes(std::integer_sequence<int, Axes...>);

template <const dims& Extents>
using shape_from =
    decltype(shape_from_axes<Extents>(std::make_integer_sequence<int, Extents.rank>{}));

// `declared` with its bounded extents replaced, in order, by `sizes`.
ETCH_NOINLINE constexpr dims with_sizes(dims declared, const dims& sizes) {
  int next = 0;
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (is_bounded(declared[axis])) declared[axis] = sizes[next++];
  }
  return declared;
}

ETCH_INLINE constexpr bool within(index_t size, index_t bound) {
  return size >= 0 && size <= bound;
}

ETCH_NOINLINE constexpr status check_extents(const dims& actual, const dims& declared) {
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (!is_bounded(declared[axis]) && actual[axis] != declared[axis]) return status::size_mismatch;
    if (!within(actual[axis], bound_of(declared[axis]))) return status::size_past_bound;
  }
  return status::ok;
}

constexpr bool fits(const dims& actual, const dims& declared) {
  return check_extents(actual, declared) == status::ok;
}

// The bounds of the bounded extents, in order.
constexpr dims bounded_only(const dims& extents) {
  dims bounds;
  for (const index_t extent : extents) {
    if (is_bounded(extent)) bounds.push_back(bound_of(extent));
  }
  return bounds;
}

template <class Shape, int Count>
constexpr bool takes_sizes() {
  static_assert(Count == bounded_count(Shape::extents),
                "etch: give one size for each upto() extent, in order");
  return Count == bounded_count(Shape::extents);
}

// The extents of Shape, given one size for each of its bounded extents.
template <class Shape, class... Sizes>
constexpr dims sized(Sizes... sizes) {
  takes_sizes<Shape, sizeof...(Sizes)>();
  if constexpr (sizeof...(Sizes) == 0) return Shape::extents;
  return with_sizes(Shape::extents, dims{sizeof...(Sizes), {static_cast<index_t>(sizes)...}});
}

}  // namespace ETCH_BUILD::detail

namespace common {

template <class Shape, bool Static = Shape::is_static>
class extent_storage {
 public:
  [[nodiscard]] ETCH_PER_BUILD static constexpr const dims& extents() { return Shape::extents; }

 protected:
  ETCH_PER_BUILD constexpr void store_extents(const dims& /*actual*/) {}
  ETCH_PER_BUILD constexpr void store_sizes() {}
};

// Stores how far each size is below its bound, so that a zeroed object is at full size and can live
// in .bss. It uses fold expressions rather than loops, which the compiler would have to unroll
// again for each of a model's many shapes.
template <index_t... Extents>
class extent_storage<shape<Extents...>, false> {
 public:
  ETCH_PER_BUILD constexpr extent_storage() = default;
  [[nodiscard]] ETCH_PER_BUILD ETCH_INLINE constexpr dims extents() const {
    int next = 0;
    return {sizeof...(Extents), {(Extents < 0 ? -Extents - 1 - unused_[next++] : Extents)...}};
  }

 protected:
  ETCH_PER_BUILD ETCH_INLINE constexpr void store_extents(const dims& actual) {
    int next = 0;
    int axis = 0;
    (((Extents < 0 ? unused_[next++] = -Extents - 1 - actual.value[axis] : 0), ++axis), ...);
  }

  template <class... Sizes>
  ETCH_PER_BUILD ETCH_INLINE constexpr void store_sizes(Sizes... sizes) {
    int checked = 0;
    if (!(detail::within(sizes, bounds.value[checked++]) && ...)) fault(status::size_past_bound);
    int next = 0;
    ((unused_[next] = bounds.value[next] - sizes, ++next), ...);
  }

 private:
  static constexpr dims bounds = detail::bounded_only(shape<Extents...>::extents);

  index_t unused_[static_cast<unsigned>(bounds.rank)] = {};
};

}  // namespace common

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
