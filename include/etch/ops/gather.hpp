// Gather. Like every operator that can meet a bad value, it writes to a destination and returns a
// status, and it touches no memory outside its tensors whatever the indices are.
#pragma once

#include "etch/ops/dense.hpp"

namespace etch {

namespace detail {

// ONNX's indices may count from the end. Gives -1 for one that is out of range.
template <class Index>
ETCH_INLINE constexpr index_t resolve_index(Index index, index_t extent) {
  const auto wide = static_cast<std::int64_t>(index);
  if (wide < -extent || wide >= extent) return -1;
  return static_cast<index_t>(wide < 0 ? wide + extent : wide);
}

template <class T, class Index>
ETCH_NOINLINE status gather_blocks(T* to, const T* from, const axis_split& split,
                                   const Index* indices, index_t count) {
  for (index_t at = 0; at < count; ++at) {
    if (resolve_index(indices[at], split.extent) < 0) return status::index_out_of_range;
  }
  for (index_t outer = 0; outer < split.outer; ++outer, from += split.extent * split.inner) {
    for (index_t at = 0; at < count; ++at, to += split.inner) {
      copy_elements(to, from + resolve_index(indices[at], split.extent) * split.inner, split.inner);
    }
  }
  return status::ok;
}

}  // namespace detail

template <index_t Axis, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather(Output&& output, const Data& data, const Indices& indices) {
  const auto from = detail::dense_input(data);
  const auto positions = detail::dense_input(indices);
  const auto to = detail::dense_output(output);
  const detail::axis_split split =
      detail::split_at(from.extents, rules::from_front(Axis, rank_of<Data>));
  const index_t count = element_count(positions.extents);
  if (element_count(to.extents) != split.outer * count * split.inner) return status::size_mismatch;
  return detail::gather_blocks(to.data, from.data, split, positions.data, count);
}

}  // namespace etch
