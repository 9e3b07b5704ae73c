// Seeded shapes for property tests. They are drawn at compile time, since they are part of types.
#pragma once

#include <utility>

#include "support.hpp"

namespace support {

class dice {
 public:
  constexpr explicit dice(unsigned seed) : state_(seed * 0x9E3779B97F4A7C15U + 1) {}

  constexpr int below(int limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int>((state_ >> 33U) % static_cast<unsigned>(limit));
  }

  // Sizes below, at and above every vector's length, with a few thousand elements in all at most.
  constexpr etch::dims extents(int rank) {
    constexpr etch::index_t sizes[] = {1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 40, 70};
    etch::dims result{rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    for (const etch::index_t axis : permutation(rank)) {
      result[axis] = sizes[below(rank > 4 ? 5 : 14)];
      if (etch::element_count(result) > 3000) result[axis] = 1;
    }
    return result;
  }

  // Extents that broadcast to `full`.
  constexpr etch::dims thinned(const etch::dims& full) {
    etch::dims result;
    for (int axis = below(2) * below(full.rank + 1); axis < full.rank; ++axis) {
      result.push_back(below(3) == 0 ? 1 : full[axis]);
    }
    return result;
  }

  constexpr etch::dims permutation(int rank) {
    etch::dims axes = etch::row_major_order::of(rank);
    for (int axis = 1; axis < rank; ++axis) std::swap(axes[axis], axes[below(axis + 1)]);
    return axes;
  }

  // The same extents in memory, with some of them known only at run time.
  constexpr etch::dims loosened(etch::dims extents) {
    for (int axis = 0; axis < extents.rank; ++axis) {
      if (below(2) == 0) extents[axis] = etch::upto(extents[axis] + below(3));
    }
    return extents;
  }

 private:
  std::uint64_t state_;
};

template <etch::dims Values, template <etch::index_t...> class List, int... Index>
List<Values[Index]...> spell(std::integer_sequence<int, Index...>);

template <template <etch::index_t...> class List, etch::dims Values>
using spelled = decltype(spell<Values, List>(std::make_integer_sequence<int, Values.rank>{}));

template <etch::dims Extents>
using shape = spelled<etch::shape, Extents>;

using element_types = std::tuple<float, std::int8_t, float, double, float, std::int64_t, float,
                                 etch::float16, float, std::uint16_t, float, std::int32_t>;

// Every other case is in floats, which have the most paths.
template <unsigned Seed>
using element_for = std::tuple_element_t<Seed % std::tuple_size_v<element_types>, element_types>;

template <unsigned Count, class Check>
void for_each_seed(Check check) {
  [&]<unsigned... Seed>(std::integer_sequence<unsigned, Seed...>) {
    (check.template operator()<Seed>(), ...);
  }(std::make_integer_sequence<unsigned, Count>{});
}

}  // namespace support
