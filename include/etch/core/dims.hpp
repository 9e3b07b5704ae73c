// `dims`, a list with one number for each axis of a tensor. An *extent* is the length of an axis.
// The shape rules work on these plain values, at compile time and at run time alike.
#pragma once

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD {

// A *bounded* extent: one that is known only at run time, and is at most `bound`. It is encoded as
// a negative number.
constexpr index_t upto(index_t bound) { return -bound - 1; }
constexpr bool is_bounded(index_t extent) { return extent < 0; }
constexpr index_t bound_of(index_t extent) { return is_bounded(extent) ? -extent - 1 : extent; }

// One number per axis: extents, strides, or a list of axes.
struct dims {
  int rank = 0;
  index_t value[max_rank] = {};

  constexpr index_t& operator[](index_t axis) { return value[axis]; }
  constexpr index_t operator[](index_t axis) const { return value[axis]; }
  [[nodiscard]] constexpr const index_t* begin() const { return value; }
  [[nodiscard]] constexpr const index_t* end() const { return value + rank; }
  constexpr void push_back(index_t item) { value[rank++] = item; }

  friend constexpr bool operator==(const dims& a, const dims& b) {
    for (int axis = 0; axis < a.rank && axis < b.rank; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return a.rank == b.rank;
  }
  friend constexpr bool operator!=(const dims& a, const dims& b) { return !(a == b); }
};

// A set of axes, one bit each.
using axis_set = unsigned;
constexpr axis_set only(index_t axis) { return 1U << static_cast<unsigned>(axis); }
constexpr axis_set all_axes(int rank) { return only(rank) - 1; }
constexpr bool contains(axis_set axes, index_t axis) { return (axes & only(axis)) != 0; }

constexpr int bounded_count(const dims& extents) {
  int count = 0;
  for (const index_t extent : extents) count += is_bounded(extent) ? 1 : 0;
  return count;
}

constexpr dims bounds_of(dims extents) {
  for (int axis = 0; axis < extents.rank; ++axis) extents[axis] = bound_of(extents[axis]);
  return extents;
}

// The number of elements, with each bounded extent at its bound.
constexpr index_t element_count(const dims& extents) {
  index_t count = 1;
  for (const index_t extent : extents) count *= bound_of(extent);
  return count;
}

// The integer arithmetic of the rules. The importer overloads these for symbolic extents.
constexpr index_t min_of(index_t a, index_t b) { return a < b ? a : b; }
constexpr index_t max_of(index_t a, index_t b) { return a < b ? b : a; }
constexpr index_t floor_div(index_t a, index_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
template <class Extent>
constexpr Extent ceil_div(const Extent& a, index_t positive) {
  return floor_div(a + (positive - 1), positive);
}
constexpr index_t round_up(index_t a, index_t multiple) { return ceil_div(a, multiple) * multiple; }

namespace constant {
constexpr double power_of_two(int exponent) {
  double power = 1;
  for (; exponent < 0; exponent += 32) power *= 0x1p-32;
  for (; exponent > 62; exponent -= 32) power *= 0x1p32;
  return power * static_cast<double>(1LL << exponent);
}
}  // namespace constant

}  // namespace etch::ETCH_BUILD
