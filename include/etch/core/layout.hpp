// Layouts: the strides at which a tensor's elements lie in memory, and how each view changes them.
// Like the shape rules, these functions serve the templates, run-time extents and the importer.
#pragma once

#include "etch/core/shape_rules.hpp"

namespace etch {

namespace ETCH_BUILD {

struct layout {
  dims strides;          // in elements, with every bounded extent at its bound; 0 broadcasts
  axis_set dynamic = 0;  // strides that have to be worked out at run time
  bool packed = false;   // no gaps and no repeats, whatever the bounded extents turn out to be

  // As an aggregate, GCC 9 would lose track of it in constant expressions.
  constexpr layout() = default;
  constexpr layout(const dims& steps, axis_set unknown = 0, bool is_packed = false)
      : strides(steps), dynamic(unknown), packed(is_packed) {}
};

}  // namespace ETCH_BUILD

// Storage orders. `of(rank)` lists the axes from the outermost in memory to the innermost.
struct row_major_order {
  ETCH_PER_BUILD static constexpr dims of(int rank) {
    dims axes;
    for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
    return axes;
  }
};

struct channels_last_order {
  ETCH_PER_BUILD static constexpr dims of(int rank) {
    dims axes = row_major_order::of(rank);
    for (int axis = 1; axis < rank; ++axis) axes[axis] = axis + 1 < rank ? axis + 1 : 1;
    return axes;
  }
};

template <index_t... Axes>
struct order {
  ETCH_PER_BUILD static constexpr dims of(int /*rank*/) { return {sizeof...(Axes), {Axes...}}; }
};

namespace ETCH_BUILD::rules {

constexpr layout dense_layout(const dims& extents, const dims& order) {
  layout result{extents, 0, true};
  index_t stride = 1;
  bool dynamic = false;
  for (int position = order.rank - 1; position >= 0; --position) {
    const index_t axis = order[position];
    result.strides[axis] = extents[axis] == 1 ? 0 : stride;
    if (dynamic && extents[axis] != 1) result.dynamic |= only(axis);
    stride *= bound_of(extents[axis]);
    dynamic = dynamic || is_bounded(extents[axis]);
  }
  return result;
}

constexpr layout dense_layout(const dims& extents) {
  return dense_layout(extents, row_major_order::of(extents.rank));
}

// Whether `actual` is provably the dense layout of `extents` in `order`.
constexpr bool is_dense(const layout& actual, const dims& extents, const dims& order) {
  const layout dense = dense_layout(extents, order);
  if (actual.dynamic != dense.dynamic || (dense.dynamic != 0 && !actual.packed)) return false;
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (extents[axis] != 1 && actual.strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

constexpr bool is_dense(const layout& actual, const dims& extents) {
  return is_dense(actual, extents, row_major_order::of(extents.rank));
}

// The axes from the longest stride to the shortest. Broadcast axes, whose stride is 0, come first.
constexpr dims memory_order(const layout& actual) {
  const auto outside = [&](index_t a, index_t b) {
    const index_t left = max_of(actual.strides[a], -actual.strides[a]);
    const index_t right = max_of(actual.strides[b], -actual.strides[b]);
    return right != 0 && (left == 0 || left > right);
  };
  dims axes = row_major_order::of(actual.strides.rank);
  for (int sorted = 1; sorted < axes.rank; ++sorted) {
    for (int at = sorted; at > 0 && outside(axes[at], axes[at - 1]); --at) {
      const index_t moved = axes[at];
      axes[at] = axes[at - 1];
      axes[at - 1] = moved;
    }
  }
  return axes;
}

// The layout whose axis `i` is axis `sources[i]` of `from`, or a new unit axis where that is -1.
constexpr layout rearranged_layout(const layout& from, const dims& sources) {
  layout result{sources, 0, from.packed};
  for (int axis = 0; axis < sources.rank; ++axis) {
    const index_t source = sources[axis];
    result.strides[axis] = source < 0 ? 0 : from.strides[source];
    if (source >= 0 && contains(from.dynamic, source)) result.dynamic |= only(axis);
  }
  return result;
}

constexpr layout sliced_layout(layout from, int axis, index_t count, index_t step) {
  from.strides[axis] = count == 1 ? 0 : from.strides[axis] * step;
  if (count == 1) from.dynamic &= ~only(axis);
  from.packed = false;
  return from;
}

// The layout after broadcasting from `extents` to `to`. On the `contested` axes, a bounded extent
// may turn out to be 1 and so be broadcast, which makes its stride unknown until run time.
constexpr layout stretched_layout(const layout& from, const dims& extents, const dims& to,
                                  axis_set contested) {
  layout result{to, 0, from.packed};
  for (int axis = 0; axis < to.rank; ++axis) {
    const int source = axis - (to.rank - extents.rank);
    const index_t extent = aligned(extents, to.rank, axis);
    const bool uncertain = is_bounded(extent) && contains(contested, axis);
    result.strides[axis] = extent == 1 ? 0 : from.strides[source];
    if (extent != 1 && (uncertain || contains(from.dynamic, source))) result.dynamic |= only(axis);
    if (uncertain || (extent == 1 && to[axis] != 1)) result.packed = false;
  }
  return result;
}

struct reshaped {
  bool is_view = false;  // false: the elements have to be copied first
  layout result;
};

// The layout after a reshape, if no copy is needed. It walks both shapes from the innermost axis,
// and merges source axes only where they are contiguous.
constexpr reshaped reshaped_layout(const layout& from, const dims& extents, const dims& to) {
  if (element_count(extents) == 0 || is_dense(from, extents)) return {true, dense_layout(to)};
  layout result{to, 0, from.packed};
  if (from.dynamic != 0 || bounded_count(extents) + bounded_count(to) > 0) {
    for (int axis = 0; axis < to.rank; ++axis) result.strides[axis] = 0;
    for (const index_t stride : from.strides) {
      if (stride != 0) return {false, result};
    }
    return {from.dynamic == 0, result};
  }
  int source = extents.rank;
  index_t remaining = 1;
  index_t stride = 0;
  for (int axis = to.rank - 1; axis >= 0; --axis) {
    while (remaining % to[axis] != 0 && source > 0) {
      if (extents[--source] == 1) continue;
      if (remaining == 1) stride = from.strides[source];
      if (from.strides[source] != stride * remaining) return {false, result};
      remaining *= extents[source];
    }
    result.strides[axis] = to[axis] == 1 ? 0 : stride;
    stride *= to[axis];
    remaining /= to[axis];
  }
  return {true, result};
}

}  // namespace ETCH_BUILD::rules
}  // namespace etch
