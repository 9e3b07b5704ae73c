// The k largest or smallest elements of each row, or all of them, in order, in O(n log k) and with
// no scratch.
#pragma once

#include "etch/ops/ordering.hpp"

namespace etch::ETCH_BUILD {

enum class extreme { largest, smallest };

namespace detail {

// A float as an integer that `sorts_before` orders in the same way. Comparing those takes one
// instruction, with or without an FPU. Any other type stays as it is.
template <class T>
ETCH_INLINE auto sort_key(T value) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr std::int32_t infinite = 0x7F800000;
    const auto bits = bit_cast<std::int32_t>(value);
    const std::int32_t size = bits & INT32_MAX;
    return size > infinite ? INT32_MAX : bits < 0 ? -size : size;
  } else {
    return value;
  }
}

template <extreme Wanted, class T>
ETCH_NOINLINE void top_of_row(T* values, std::int64_t* indices, index_t k, const T* row,
                              index_t length) {
  const auto key_at = [row](std::int64_t at) { return sort_key(row[static_cast<index_t>(at)]); };
  const auto beats = [](auto a, auto b) {
    return Wanted == extreme::largest ? sorts_before(b, a) : sorts_before(a, b);
  };
  const auto better = [=](std::int64_t a, std::int64_t b) {
    if (static_cast<index_t>(a) < static_cast<index_t>(b)) return !beats(key_at(b), key_at(a));
    return beats(key_at(a), key_at(b));
  };
  for (index_t at = 0; at < k; ++at) indices[at] = at;
  position_heap best(indices, k, better);
  auto worst = key_at(best.top());
  for (index_t at = k; at < length; ++at) {
    if (!beats(key_at(at), worst)) continue;
    best.replace_top(at);
    worst = key_at(best.top());
  }
  best.sort();
  for (index_t at = 0; at < k; ++at) values[at] = row[indices[at]];
}

}  // namespace detail

// Works along the last axis, where the destinations' extent is k. Of equal elements the earlier
// comes first, and a NaN counts as the largest.
template <extreme Wanted = extreme::largest, class Values, class Indices, class Input>
[[nodiscard]] ETCH_INLINE status top_k(Values&& values, Indices&& indices, const Input& input) {
  const auto from = detail::dense_input(input);
  const auto to = detail::dense_output(values);
  const auto positions = detail::dense_output(indices);
  const detail::axis_split rows = detail::split_at(from.extents, rank_of<Input> - 1);
  const detail::axis_split kept = detail::split_at(to.extents, rank_of<Values> - 1);
  if (kept.outer != rows.outer || kept.extent > rows.extent || positions.extents != to.extents)
    return status::size_mismatch;
  if (detail::overlaps(to, from, positions) || detail::overlaps(positions, from))
    return status::invalid_value;
  for (index_t row = 0; row < rows.outer && kept.extent > 0; ++row) {
    detail::top_of_row<Wanted>(to.data + row * kept.extent, positions.data + row * kept.extent,
                               kept.extent, from.data + row * rows.extent, rows.extent);
  }
  return status::ok;
}

// Along the last axis, with the First first. A NaN counts as the largest.
template <extreme First = extreme::smallest, class Output, class Input,
          detail::if_operands<Output, Input> = 0>
ETCH_INLINE void sort(Output&& output, const Input& input) {
  using T = dtype_of<Output>;
  detail::checked_assign(output, input);
  const auto all = detail::dense_output(output);
  const detail::axis_split rows = detail::split_at(all.extents, rank_of<Output> - 1);
  const auto before = [](T a, T b) {
    return First == extreme::smallest ? detail::sorts_before(a, b) : detail::sorts_before(b, a);
  };
  for (index_t row = 0; row < rows.outer; ++row)
    detail::position_heap(all.data + row * rows.extent, rows.extent, before).sort();
}
template <extreme First = extreme::smallest, class Values, detail::if_operands<Values> = 0>
ETCH_INLINE void sort(Values&& values) {
  sort<First>(values, values);
}

}  // namespace etch::ETCH_BUILD
