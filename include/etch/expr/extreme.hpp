// Finds the largest or the smallest element of a contiguous row, for `argmax` and its kin.
#pragma once

#include "etch/expr/logic.hpp"

namespace etch::ETCH_BUILD::detail {

struct smaller {
  template <class V>
  ETCH_INLINE V operator()(V a, V b) const {
    return simd::at_most(a, b);
  }
};

// Whether `next` may take the place of `best`, as the first or Last extreme. This one comparison
// also holds if either is NaN.
template <class Better, bool Last, class T>
ETCH_INLINE bool may_replace(T next, T best) {
  // Fast maths tells the compiler that there is no NaN.
  if (ETCH_FAST_MATH != 0 && simd::is_nan(next)) return true;
  if constexpr (Last) return !Better::apply(best, next);
  return std::is_same_v<Better, fn::greater> ? !fn::less_equal::apply(next, best)
                                             : !fn::greater_equal::apply(next, best);
}

// The position of the first or last element that none is Better than, in a row of at least one. It
// is -1 if a NaN may be there, which is rare and left to the caller.
template <class Better, bool Last, class V, class T>
ETCH_NOINLINE index_t find_extreme(const T* row, index_t length) {
  T best = row[0];
  index_t found = 0;
  index_t done = 0;
  if constexpr (simd::is_vector<V>) {
    // Vectors find the best of each block, and then only the winning block is searched.
    constexpr index_t block = max_of(32, V::lanes);
    constexpr bool is_negated = is_float<T> && std::is_same_v<Better, fn::less>;
    constexpr std::conditional_t<is_negated || std::is_same_v<Better, fn::greater>, simd::larger,
                                 smaller>
        pick{};
    [[maybe_unused]] V sums(T{});  // is NaN once any element is
    for (; done <= length - block; done += block) {
      V own(T{});
      ETCH_UNROLL
      for (index_t at = 0; at < block; at += V::lanes) {
        const V next = is_negated ? -V::load(row + done + at) : V::load(row + done + at);
        own = at == 0 ? next : pick(own, next);
        if constexpr (is_float<T>) sums = sums + next;
      }
      T peak = simd::fold(own, pick);
      if constexpr (is_negated) peak = -peak;
      if (!may_replace<Better, Last>(peak, best)) continue;
      best = peak;
      found = done;
    }
    if constexpr (is_float<T>) {
      // A vector unit may have taken denormals for zero.
      if (done > 0 && (best == 0 || simd::any<V>(simd::is_nan(sums)))) return -1;
    }
    if (done > 0) {
      if (Last) found += block - V::lanes;
      while (!simd::any<V>(V::load(row + found) == V(best))) found += Last ? -V::lanes : V::lanes;
      if (Last) found += V::lanes - 1;
      while (row[found] != best) found += Last ? -1 : 1;
    }
  }
  if (simd::is_nan(best)) return -1;
  ETCH_UNROLL_BY_FOUR
  for (const T* next = row + done; next != row + length; ++next) {
    if (__builtin_expect(!may_replace<Better, Last>(*next, best), 1)) continue;
    if (simd::is_nan(*next)) return -1;
    best = *next;
    found = next - row;
  }
  return found;
}

}  // namespace etch::ETCH_BUILD::detail
