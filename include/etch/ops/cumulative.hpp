// Running sums and products.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class Combine, class T>
ETCH_NOINLINE void accumulate_lines(T* to, const T* from, const axis_split& split, bool reversed) {
  if (split.extent == 0) return;
  const index_t step = reversed ? -split.inner : split.inner;
  for (index_t outer = 0; outer < split.outer; ++outer) {
    index_t line = (outer * split.extent + (reversed ? split.extent - 1 : 0)) * split.inner;
    // With few totals, each is kept in a register from the start of its line to the end.
    if (constexpr index_t few = 8; split.inner < few) {
      for (const index_t end = line + split.inner; line < end; ++line) {
        T total = to[line] = from[line];
        for (index_t at = line, left = split.extent - 1; left > 0; --left) {
          at += step;
          to[at] = total = fn::invoke<Combine, T>(total, from[at]);
        }
      }
      continue;
    }
    for (index_t at = line; at < line + split.inner; ++at) to[at] = from[at];
    for (index_t done = 1; done < split.extent; ++done) {
      line += step;
      for (index_t at = line; at < line + split.inner; ++at)
        to[at] = fn::invoke<Combine, T>(to[at - step], from[at]);
    }
  }
}

}  // namespace detail

// Each output is Combine, such as `fn::add`, over the inputs up to and including its own place on
// Axis, or from there on if Reversed. The output has the input's extents, and may be its memory.
template <class Combine, index_t Axis, bool Reversed = false, class Output, class Input>
ETCH_INLINE void cumulative(Output&& output, const Input& input) {
  static_assert(rules::is_axis(Axis, rank_of<Input>), "etch: an axis is out of range");
  detail::require_shapes(detail::same_extents, output, input);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(input);
  if (detail::overlaps_in_part(to, from)) fault(status::invalid_value);
  detail::accumulate_lines<Combine>(
      to.data, from.data, detail::split_at(from.extents, rules::from_front(Axis, rank_of<Input>)),
      Reversed);
}

}  // namespace etch::ETCH_BUILD
