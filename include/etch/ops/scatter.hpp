// The scatters. Each copies `data` to the output, unless that is the same memory, and then combines
// the updates into it, in order, with Combine: `fn::replace` or any function such as `fn::add`.
#pragma once

#include "etch/ops/gather.hpp"

namespace etch::ETCH_BUILD {

namespace fn {

struct replace : on_anything {
  template <class V>
  ETCH_INLINE static constexpr V apply(V /*old*/, V update) {
    return update;
  }
};

}  // namespace fn

namespace detail {

template <class Combine, class T>
ETCH_INLINE void combine_elements(T* to, const T* from, index_t count) {
  if constexpr (std::is_same_v<Combine, fn::replace>) {
    copy_elements(to, from, count);
  } else {
    for (index_t at = 0; at < count; ++at) to[at] = fn::invoke<Combine, T>(to[at], from[at]);
  }
}

// Walk is `index_tuples` or `index_elements`.
template <class Combine, class T, class Walk>
ETCH_NOINLINE status scatter_walk(const dense_span<T>& to, const dense_span<const T>& data,
                                  const dense_span<const T>& updates, const Walk& walk) {
  const index_t block = walk.block();
  if (to.extents != data.extents || element_count(updates.extents) != walk.count() * block)
    return status::size_mismatch;
  if (overlaps_in_part(to, data) || overlaps(to, updates, walk.indices))
    return status::invalid_value;
  if (to.data != data.data) copy_elements(to.data, data.data, element_count(data.extents));
  return walk([&](index_t at, index_t target) {
    combine_elements<Combine>(to.data + target * block, updates.data + at * block, block);
  });
}

}  // namespace detail

template <class Combine = fn::replace, class Output, class Data, class Indices, class Updates>
[[nodiscard]] ETCH_INLINE status scatter_nd(Output&& output, const Data& data,
                                            const Indices& indices, const Updates& updates) {
  const auto from = detail::dense_input(data);
  return detail::scatter_walk<Combine>(
      detail::dense_output(output), from, detail::dense_input(updates),
      detail::index_tuples<dtype_of<Indices>>{from.extents, detail::dense_input(indices), 0});
}

template <index_t Axis, class Combine = fn::replace, class Output, class Data, class Indices,
          class Updates>
[[nodiscard]] ETCH_INLINE status scatter_elements(Output&& output, const Data& data,
                                                  const Indices& indices, const Updates& updates) {
  const auto from = detail::dense_input(data);
  return detail::scatter_walk<Combine>(
      detail::dense_output(output), from, detail::dense_input(updates),
      detail::index_elements<dtype_of<Indices>>{from.extents, detail::dense_input(indices),
                                                rules::from_front(Axis, rank_of<Data>)});
}

}  // namespace etch::ETCH_BUILD
