// The coordinates of the elements that are not zero.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class T>
ETCH_NOINLINE index_t count_nonzero(const T* elements, index_t length) {
  index_t count = 0;
  for (index_t at = 0; at < length; ++at) count += convert<bool>(elements[at]) ? 1 : 0;
  return count;
}

// Writes one row of `count` coordinates for each axis.
template <class T>
ETCH_NOINLINE void list_nonzero(std::int64_t* to, index_t count, const T* elements,
                                const dims& extents) {
  dims position;
  for (index_t found = 0; found < count;) {
    if (convert<bool>(*elements++)) {
      for (int axis = 0; axis < extents.rank; ++axis) to[axis * count + found] = position[axis];
      ++found;
    }
    for (int axis = extents.rank - 1; axis >= 0 && ++position[axis] == extents[axis]; --axis)
      position[axis] = 0;
  }
}

}  // namespace detail

// Sets `count`, and fills the front of `coordinates` with a dense (rank, count) matrix. NaN is not
// zero.
template <class Coordinates, class Input>
[[nodiscard]] ETCH_INLINE status nonzero(Coordinates&& coordinates, index_t& count,
                                         const Input& input) {
  const auto from = detail::dense_input(input);
  const auto to = detail::dense_output(coordinates);
  if (detail::overlaps(to, from)) return status::invalid_value;
  const index_t found = detail::count_nonzero(from.data, element_count(from.extents));
  if (found * rank_of<Input> > element_count(to.extents)) return status::size_past_bound;
  detail::list_nonzero(to.data, found, from.data, from.extents);
  count = found;
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
