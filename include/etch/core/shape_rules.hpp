// ONNX's shape rules. The templates call them at compile time, bounded extents call them at run
// time, and the importer calls them too, so that the three cannot disagree.
#pragma once

#include <cstdint>

#include "etch/core/dims.hpp"

namespace etch::ETCH_BUILD::rules {

// The shape of a result. When `ok` is false the operands break the rule, and `extents` means
// nothing.
struct outcome {
  bool ok = true;
  dims extents;
};

constexpr bool is_axis(index_t axis, int rank) { return axis >= -rank && axis < rank; }
constexpr int from_front(index_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

constexpr bool are_distinct_axes(const dims& axes, int rank) {
  axis_set seen = 0;
  for (const index_t axis : axes) {
    if (!is_axis(axis, rank) || contains(seen, from_front(axis, rank))) return false;
    seen |= only(from_front(axis, rank));
  }
  return true;
}

constexpr axis_set as_set(const dims& axes, int rank) {
  axis_set set = 0;
  for (const index_t axis : axes) set |= is_axis(axis, rank) ? only(from_front(axis, rank)) : 0;
  return set;
}

// Whether two extents can be equal, if only at run time.
constexpr bool may_equal(index_t a, index_t b) {
  if (is_bounded(a) == is_bounded(b)) return is_bounded(a) || a == b;
  return is_bounded(a) ? b <= bound_of(a) : a <= bound_of(b);
}

// The extent at `axis` once `extents` is padded in front with ones up to `rank`.
constexpr index_t aligned(const dims& extents, int rank, int axis) {
  const int own = axis - (rank - extents.rank);
  return own < 0 ? 1 : extents[own];
}

// Multidirectional broadcasting. A bounded extent may turn out to be 1, so it is settled later.
constexpr outcome broadcast(const dims& a, const dims& b) {
  outcome result;
  const int rank = a.rank < b.rank ? b.rank : a.rank;
  for (int axis = 0; axis < rank; ++axis) {
    const index_t left = aligned(a, rank, axis);
    const index_t right = aligned(b, rank, axis);
    if (left == 1 || right == 1) {
      result.extents.push_back(left == 1 ? right : left);
    } else if (is_bounded(left) && is_bounded(right)) {
      result.extents.push_back(upto(max_of(bound_of(left), bound_of(right))));
    } else {
      result.ok = result.ok && (is_bounded(left) || is_bounded(right) || left == right);
      result.extents.push_back(is_bounded(left) ? right : left);
    }
  }
  return result;
}

// Unidirectional broadcasting: whether `from` can be broadcast to the shape `to`.
constexpr bool stretches_to(const dims& from, const dims& to) {
  for (int axis = 0; axis < to.rank; ++axis) {
    const index_t extent = aligned(from, to.rank, axis);
    if (extent != 1 && !may_equal(extent, to[axis])) return false;
  }
  return from.rank <= to.rank;
}

constexpr bool is_permutation(const dims& axes, int rank) {
  return axes.rank == rank && are_distinct_axes(axes, rank);
}

constexpr dims permute(const dims& values, const dims& axes) {
  dims result;
  for (const index_t axis : axes) result.push_back(values[from_front(axis, values.rank)]);
  return result;
}

constexpr dims inverse_permutation(const dims& axes) {
  dims result = axes;
  for (int axis = 0; axis < axes.rank; ++axis) result[from_front(axes[axis], axes.rank)] = axis;
  return result;
}

constexpr bool may_reshape(const dims& from, const dims& to) {
  const auto count = [](const dims& extents) {
    return bounded_count(extents) > 0 ? upto(element_count(extents)) : element_count(extents);
  };
  return may_equal(count(from), count(to));
}

constexpr dims without(const dims& values, axis_set axes) {
  dims result;
  for (int axis = 0; axis < values.rank; ++axis) {
    if (!contains(axes, axis)) result.push_back(values[axis]);
  }
  return result;
}

// Inserts `filler` so that it lands at each of `axes` of the result.
constexpr dims with_inserted(const dims& values, axis_set axes, index_t filler) {
  dims result;
  for (int next = 0; next < values.rank || contains(axes, result.rank);) {
    result.push_back(contains(axes, result.rank) ? filler : values[next++]);
  }
  return result;
}

constexpr axis_set unit_axes(const dims& extents) {
  axis_set axes = 0;
  for (int axis = 0; axis < extents.rank; ++axis) axes |= extents[axis] == 1 ? only(axis) : 0;
  return axes;
}

// Reduced axes stay, with extent 1, as with ONNX's default `keepdims`.
constexpr dims reduce(dims extents, axis_set axes) {
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (contains(axes, axis)) extents[axis] = 1;
  }
  return extents;
}

template <class Extent>
struct slice_range {
  Extent start;
  Extent count;
};

// Slice, once negative positions have had the extent added: clamps them, then counts the steps.
template <class Extent>
constexpr slice_range<Extent> clamp_slice(const Extent& extent, const Extent& start,
                                          const Extent& stop, index_t step) {
  const Extent zero(0);
  if (step > 0) {
    const Extent first = min_of(max_of(start, zero), extent);
    return {first, ceil_div(max_of(min_of(stop, extent) - first, zero), step)};
  }
  const Extent first = min_of(max_of(start, zero), extent - 1);
  return {first, ceil_div(max_of(first - max_of(stop, Extent(-1)), zero), -step)};
}

// Brings a position or a step, which may be INT64_MAX, into a range where nothing overflows.
constexpr index_t saturate(std::int64_t position, index_t bound) {
  const std::int64_t limit = std::int64_t{bound} + 1;
  return static_cast<index_t>(position > limit ? limit : position < -limit ? -limit : position);
}

constexpr slice_range<index_t> slice(index_t extent, std::int64_t start, std::int64_t stop,
                                     std::int64_t step) {
  return clamp_slice<index_t>(extent, saturate(start, extent) + (start < 0 ? extent : 0),
                              saturate(stop, extent) + (stop < 0 ? extent : 0),
                              saturate(step, extent));
}

constexpr outcome concat(const dims& a, const dims& b, int axis) {
  outcome result{a.rank == b.rank, a};
  for (int other = 0; result.ok && other < a.rank; ++other) {
    if (other == axis) {
      const index_t sum = bound_of(a[axis]) + bound_of(b[axis]);
      result.extents[axis] = is_bounded(a[axis]) || is_bounded(b[axis]) ? upto(sum) : sum;
    } else {
      result.ok = may_equal(a[other], b[other]);
      if (!is_bounded(b[other])) result.extents[other] = b[other];
    }
  }
  return result;
}

// MatMul of operands with at least two axes each: the leading axes broadcast.
constexpr outcome matmul(dims a, dims b) {
  const index_t rows = a[a.rank - 2];
  const index_t columns = b[b.rank - 1];
  const bool depths_agree = may_equal(a[a.rank - 1], b[b.rank - 2]);
  a.rank -= 2;
  b.rank -= 2;
  outcome result = broadcast(a, b);
  result.ok = result.ok && depths_agree;
  result.extents.push_back(rows);
  result.extents.push_back(columns);
  return result;
}

}  // namespace etch::ETCH_BUILD::rules
