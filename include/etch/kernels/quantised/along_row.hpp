// The loops of integer layers along one row, in vectors of int32, and the rounding that ends them.
#pragma once

#include "etch/kernels/quantised/requantisation.hpp"
#include "etch/simd/int32_group.hpp"

namespace etch::ETCH_BUILD::quantised {

// From a number of steps with `bits` of fraction to a stored value. Halves go to even.
struct rounding {
  std::int32_t bits, zero;

  // With fewer bits, the errors of the terms could add up to a step.
  [[nodiscard]] constexpr bool is_fine() const { return bits >= 5; }
  template <class W, class T, class Count>
  ETCH_INLINE void store(T* to, W steps, Count count) const {
    W::shift_to_even(steps, bits, zero).store_saturated(to, count);
  }
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// Calls `body(W{}, at, count)` along a row, with the back end's vectors of int32 if it is
// contiguous.
template <class Integers, bool IsContiguous = true, class Body>
ETCH_INLINE void along_row(index_t length, Body body) {
  using scalar = typename Integers::scalar;
  simd::along_row<std::conditional_t<IsContiguous, typename Integers::vector, scalar>, scalar>(
      length, body);
}

// The same, but most of the row goes in groups of `Scalars` scalars, or of vectors. A body that
// needs many registers asks for few. The Cortex-M0 has none to spare, and gains nothing.
template <class Integers, int Scalars, bool IsContiguous = true, class Body>
ETCH_INLINE void along_row_in_groups(index_t length, Body body) {
  using G = simd::group_of<typename Integers::vector, Scalars>;
  index_t done = 0;
  if constexpr (IsContiguous && !spares_code && !is_thumb1) {
    constexpr index_t block = max_of((Scalars > 1 ? 8 : 4) / G::lanes, 1) * G::lanes;
    for (index_t trips = length / block; trips > 0; --trips, done += block) {
      ETCH_UNROLL
      for (index_t at = 0; at < block; at += G::lanes) body(G{}, done + at, simd::whole{});
    }
    for (index_t trips = length % block / G::lanes; trips > 0; --trips, done += G::lanes)
      body(G{}, done, simd::whole{});
    length %= G::lanes;
  }
  along_row<Integers, IsContiguous>(length, [&](auto lanes, index_t at, auto count)
                                                ETCH_LAMBDA { body(lanes, done + at, count); });
}

// A back end without its vectors, for work that they would not speed up.
template <class Integers>
struct scalars_of {
  using lanes = simd::no_lanes;
  using scalar = typename Integers::scalar;
  using vector = scalar;
};
// The back end for work that is mostly reading a table.
template <class Integers>
using for_gathering =
    std::conditional_t<Integers::lanes::has_quick_gather, Integers, scalars_of<Integers>>;

// Combines the vectors and the scalars that `along_row` gives. Sum is int32 if that holds it.
template <class Integers, class Sum>
class row_sum {
  using W = typename Integers::vector;
  static constexpr bool is_long = sizeof(Sum) > 4 && W::lanes > 1;

 public:
  template <class Terms, class Count>
  ETCH_INLINE void add(Terms terms, [[maybe_unused]] Count count) {
    if constexpr (Terms::lanes == 1) {
      rest_ += terms.lane[0];
    } else if constexpr (is_long) {
      lanes_.add(simd::keep_first(terms, count, W(0)));
    } else {
      lanes_ = lanes_ + simd::keep_first(terms, count, W(0));
    }
  }
  template <class Part, int Parts>
  ETCH_INLINE void add(simd::int32_group<Part, Parts> terms, simd::whole all) {
    ETCH_UNROLL
    for (const Part& part : terms.part) add(part, all);
  }
  [[nodiscard]] ETCH_INLINE Sum total() const {
    if constexpr (is_long) {
      return rest_ + lanes_.total();
    } else if constexpr (W::lanes > 1) {
      return rest_ + simd::fold(lanes_, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
    } else {
      return rest_;
    }
  }

 private:
  ETCH_INLINE static auto zeros() {
    if constexpr (is_long) {
      return simd::long_sum<typename Integers::lanes>{};
    } else {
      return W::splat(0);
    }
  }

  decltype(zeros()) lanes_ = zeros();
  Sum rest_ = 0;
};

// The largest of `length` bytes. InVectors promises a stride of 1.
template <class Integers, bool InVectors>
ETCH_INLINE std::int32_t peak_of(const std::int8_t* from, index_t stride, index_t length) {
  using lanes = typename Integers::lanes;
  std::int32_t peak = simd::lowest_byte;
  index_t done = 0;
  if constexpr (InVectors && lanes::takes(simd::lane_work::additive, 1)) {
    using V = simd::int_vector<std::int8_t, lanes>;
    const V lowest(std::int8_t{simd::lowest_byte});
    V peaks = lowest;
    ETCH_UNROLL_BY_FOUR
    for (; done + V::lanes <= length; done += V::lanes) peaks = V::max(peaks, V::load(from + done));
    if constexpr (V::has_quick_parts) {
      const auto rest = static_cast<int>(length - done);
      if (rest > 0) peaks = V::max(peaks, V::keep_first(V::load(from + done, rest), rest, lowest));
      done = length;
    }
    peak = lanes::largest_byte(peaks.raw);
  }
  ETCH_UNROLL_BY_FOUR
  for (; done < length; ++done) peak = simd::at_least<std::int32_t>(peak, from[done * stride]);
  return peak;
}

// The sum of `length` values that lie together.
template <class Integers, class T>
ETCH_INLINE std::int32_t total_of(const T* from, index_t length) {
  std::int32_t total = 0;
  if constexpr (Integers::vector::lanes == 1 && sizeof(T) == 1) {
    for (; length >= 16; length -= 16, from += 16) total += Integers::template sum_of<16>(from);
  }
  row_sum<Integers, std::int32_t> rest;
  along_row_in_groups<Integers, 1>(length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
    rest.add(decltype(lanes)::load(from + at, count), simd::whole{});
  });
  return total + rest.total();
}

}  // namespace etch::ETCH_BUILD::kernels::fixed
