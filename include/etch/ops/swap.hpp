// Swapping views. Copying a view shares its elements and assigning to one writes them, so the usual
// swap, by one copy and two assignments, would leave both with the second's elements.
#pragma once

#include <utility>

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class T>
inline constexpr bool is_view = false;
template <class T, class Shape, class Order>
inline constexpr bool is_view<basic_view<T, Shape, Order>> = true;
template <class Source, class Map>
inline constexpr bool is_view<remapped<Source, Map>> = true;

template <class T>
ETCH_NOINLINE void swap_strided(const strided<T>& a, const strided<T>& b) {
  if (element_count(a.extents) == 0) return;
  if (a.extents.rank == 0) return std::swap(*a.data, *b.data);
  const int last = a.extents.rank - 1;
  const dims outer = row_major_order::of(last);
  dims position{last};
  do {
    T* left = a.data;
    T* right = b.data;
    for (const index_t axis : outer) {
      left += position[axis] * a.strides[axis];
      right += position[axis] * b.strides[axis];
    }
    for (index_t at = 0; at < a.extents[last]; ++at)
      std::swap(left[at * a.strides[last]], right[at * b.strides[last]]);
  } while (advance(position, a.extents, outer));
}

template <class A, class B>
ETCH_INLINE void swap_elements(A& a, B& b) {
  static_assert(
      node_of<A&>::writable && node_of<B&>::writable && std::is_same_v<dtype_of<A>, dtype_of<B>>,
      "etch: swap takes views that can be written to, of one element type");
  require_shapes(same_extents, a, b);
  swap_strided(strided_span_of<dtype_of<A>>(a), strided_span_of<dtype_of<B>>(b));
}

}  // namespace detail

// Exchanges the elements of two views of one shape, or of a view and a tensor.
template <
    class A, class B,
    std::enable_if_t<detail::is_view<std::decay_t<A>> || detail::is_view<std::decay_t<B>>, int> = 0>
ETCH_INLINE void swap(A&& a, B&& b) {
  detail::swap_elements(a, b);
}

// For two variables of one type, only these are a better match than the standard library's swap.
template <class T, class Shape, class Order>
ETCH_INLINE void swap(basic_view<T, Shape, Order>& a, basic_view<T, Shape, Order>& b) {
  detail::swap_elements(a, b);
}
template <class Source, class Map>
ETCH_INLINE void swap(detail::remapped<Source, Map>& a, detail::remapped<Source, Map>& b) {
  detail::swap_elements(a, b);
}

}  // namespace etch::ETCH_BUILD

// A call that is spelt `std::swap` looks nowhere else, and would silently lose elements.
namespace std {
using etch::swap;  // NOLINT(bugprone-std-namespace-modification,misc-unused-using-decls)
}
