// The distinct slices of a tensor along its first axis, in O(n log n) and with no scratch.
#pragma once

#include "etch/ops/ordering.hpp"

namespace etch::ETCH_BUILD {

enum class listed { ascending, as_found };

namespace detail {

// Until it is filled at the end, `repeats` is the working space.
template <class T>
ETCH_NOINLINE index_t unique_slices(std::int64_t* firsts, std::int64_t* inverse,
                                    std::int64_t* repeats, const T* slices, const axis_split& split,
                                    listed order) {
  const auto compare = [&](std::int64_t a, std::int64_t b) {
    for (index_t at = 0; at < split.inner; ++at) {
      const T left = slices[a * split.inner + at];
      const T right = slices[b * split.inner + at];
      if (sorts_before(left, right)) return -1;
      if (sorts_before(right, left)) return 1;
    }
    return 0;
  };
  std::int64_t* const sorted = repeats;
  for (index_t at = 0; at < split.extent; ++at) sorted[at] = at;
  position_heap(sorted, split.extent, [&](std::int64_t a, std::int64_t b) {
    const int sign = compare(a, b);
    return sign < 0 || (sign == 0 && a < b);
  }).sort();

  // `inverse` first points each slice at the earliest one that equals it.
  index_t count = 0;
  for (index_t at = 0; at < split.extent; ++at) {
    if (at == 0 || compare(sorted[at - 1], sorted[at]) != 0) firsts[count++] = sorted[at];
    inverse[sorted[at]] = firsts[count - 1];
  }
  for (index_t at = 0, found = 0; order == listed::as_found && at < split.extent; ++at) {
    if (inverse[at] == at) firsts[found++] = at;
  }

  std::int64_t* const place_of_first = repeats;
  for (index_t place = 0; place < count; ++place) place_of_first[firsts[place]] = place;
  for (index_t at = 0; at < split.extent; ++at) inverse[at] = place_of_first[inverse[at]];
  for (index_t place = 0; place < count; ++place) repeats[place] = 0;
  for (index_t at = 0; at < split.extent; ++at) ++repeats[inverse[at]];
  return count;
}

}  // namespace detail

// Sets `count` to the number of distinct slices. For each, `firsts` gets where it first occurs and
// `repeats` how often; `inverse` gets each slice's place in those lists. All three need room for
// every slice of the input.
template <listed Order = listed::ascending, class Firsts, class Inverse, class Repeats, class Input>
[[nodiscard]] ETCH_INLINE status unique(Firsts&& firsts, Inverse&& inverse, Repeats&& repeats,
                                        index_t& count, const Input& input) {
  const auto from = detail::dense_input(input);
  const detail::axis_split split = detail::split_at(from.extents, 0);
  if (min_of(firsts.size(), min_of(inverse.size(), repeats.size())) < split.extent)
    return status::size_past_bound;
  const auto places = detail::dense_output(firsts);
  const auto lookup = detail::dense_output(inverse);
  const auto tallies = detail::dense_output(repeats);
  if (detail::overlaps(places, lookup, tallies, from) || detail::overlaps(lookup, tallies, from) ||
      detail::overlaps(tallies, from))
    return status::invalid_value;
  count = detail::unique_slices(places.data, lookup.data, tallies.data, from.data, split, Order);
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
