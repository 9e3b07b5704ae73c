// A view of a rectangular block of a node, for operators such as concat and pad that write their
// result piece by piece.
#pragma once

#include "etch/expr/views.hpp"

namespace etch::ETCH_BUILD::detail {

ETCH_NOINLINE inline index_t offset_of_box(const dims& corner, const dims& extents,
                                           const dims& strides) {
  index_t offset = 0;
  for (int axis = 0; axis < corner.rank; ++axis) offset += corner[axis] * strides[axis];
  return element_count(extents) == 0 ? 0 : offset;
}

// The caller has made sure that the block lies inside.
template <class To>
struct box_map : resizing_map<To> {
  static constexpr bool has_offset = true;

  dims corner;

  [[nodiscard]] index_t offset(const dims& strides) const {
    return offset_of_box(corner, this->extents(corner), strides);
  }
  static constexpr layout apply(layout from, const dims& source, const dims& to) {
    if (to == source && bounded_count(to) == 0) return from;
    for (int axis = 0; axis < to.rank; ++axis) from = rules::sliced_layout(from, axis, to[axis], 1);
    return from;
  }
};

template <class To, class Node>
ETCH_INLINE auto box(const Node& source, const dims& corner, const dims& extents) {
  return remapped<Node, box_map<To>>(source, {resizing_map<To>(extents), corner});
}

// The scratch that it takes to evaluate Source into a block of its own shape.
template <class Source>
constexpr index_t scratch_to_place(int workers) {
  using block = stored<basic_view<dtype_of<Source>, shape_of<Source>, row_major_order>>;
  return scratch_to_evaluate<block, Source>(workers);
}

}  // namespace etch::ETCH_BUILD::detail
