// Several scalars or vectors of int32 that are worked on as one. Each step is taken for all of them
// before the next begins. An in-order core then seldom waits for a result, a Cortex-M4 overlaps the
// loads, and the loop is counted less often.
#pragma once

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::simd {

// It has the members of `int32_array` that element-wise work needs, and is only used whole.
template <class W, int Parts>
struct int32_group {
  using G = int32_group;
  static constexpr int lanes = Parts * W::lanes;

  W part[Parts];

  template <class Each>
  ETCH_INLINE static G from(Each each) {
    return from(each, std::make_integer_sequence<int, Parts>{});
  }
  ETCH_INLINE static G splat(std::int32_t value) {
    return from([one = W::splat(value)](int /*at*/) ETCH_LAMBDA { return one; });
  }
  template <class T>
  ETCH_INLINE static G load(const T* values, whole /*count*/ = {}) {
    return together(from([&](int at) ETCH_LAMBDA { return W::load(values + at * W::lanes); }));
  }
  template <class T>
  ETCH_INLINE static G gather(const T* table, G index) {
    return together(from([&](int at) ETCH_LAMBDA { return W::gather(table, index.part[at]); }));
  }
  template <class T>
  ETCH_INLINE void store(T* to, whole /*count*/ = {}) const {
    ETCH_UNROLL
    for (int at = 0; at < Parts; ++at) part[at].store(to + at * W::lanes);
  }
  template <class T>
  ETCH_INLINE void store_saturated(T* to, whole /*count*/ = {}) const {
    ETCH_UNROLL
    for (int at = 0; at < Parts; ++at) part[at].store_saturated(to + at * W::lanes);
  }

  // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_EACH_PART(result) from([&](int at) ETCH_LAMBDA { return result; })
  ETCH_INLINE friend G operator+(G a, G b) { return ETCH_EACH_PART(a.part[at] + b.part[at]); }
  ETCH_INLINE friend G operator-(G a, G b) { return ETCH_EACH_PART(a.part[at] - b.part[at]); }
  ETCH_INLINE friend G operator*(G a, G b) { return ETCH_EACH_PART(a.part[at] * b.part[at]); }
  ETCH_INLINE friend G operator&(G a, G b) { return ETCH_EACH_PART(a.part[at] & b.part[at]); }
  ETCH_INLINE friend G operator>>(G a, int bits) { return ETCH_EACH_PART(a.part[at] >> bits); }
  ETCH_INLINE static G max(G a, G b) { return ETCH_EACH_PART(W::max(a.part[at], b.part[at])); }
  ETCH_INLINE static G min(G a, G b) { return ETCH_EACH_PART(W::min(a.part[at], b.part[at])); }
  ETCH_INLINE static G high(G a, G b) { return ETCH_EACH_PART(W::high(a.part[at], b.part[at])); }
  ETCH_INLINE static G scale(G sums, G multipliers, std::int32_t zero) {
    return ETCH_EACH_PART(W::scale(sums.part[at], multipliers.part[at], zero));
  }
  ETCH_INLINE static G affine(G a, std::int32_t factor, std::int32_t offset) {
    return ETCH_EACH_PART(W::affine(a.part[at], factor, offset));
  }
  ETCH_INLINE static G add_high(G sum, G a, G b) {
    return ETCH_EACH_PART(W::add_high(sum.part[at], a.part[at], b.part[at]));
  }
  ETCH_INLINE static G shift_to_even(G value, int bits, std::int32_t zero) {
    return ETCH_EACH_PART(W::shift_to_even(value.part[at], bits, zero));
  }
#undef ETCH_EACH_PART
  // NOLINTEND(cppcoreguidelines-macro-usage)

 private:
  // No part is used before all are loaded, so the compiler leaves the loads side by side.
  ETCH_INLINE static G together(G all) {
    static_assert(Parts >= 2 && Parts <= 4);
    if constexpr (W::lanes == 1) {
#define ETCH_PART(at) "+r"(all.part[at].lane[0])  // NOLINT(cppcoreguidelines-macro-usage)
      if constexpr (Parts == 2) asm("" : ETCH_PART(0), ETCH_PART(1));
      if constexpr (Parts == 3) asm("" : ETCH_PART(0), ETCH_PART(1), ETCH_PART(2));
      if constexpr (Parts == 4) asm("" : ETCH_PART(0), ETCH_PART(1), ETCH_PART(2), ETCH_PART(3));
#undef ETCH_PART
    }
    return all;
  }
  template <class Each, int... Part>
  ETCH_INLINE static G from(Each each, std::integer_sequence<int, Part...> /*all*/) {
    return {{each(Part)...}};
  }
};

// A group of so many scalars, or of two vectors.
template <class W, int Scalars>
using group_of =
    std::conditional_t<W::lanes * Scalars == 1, W, int32_group<W, (W::lanes > 1 ? 2 : Scalars)>>;

}  // namespace etch::ETCH_BUILD::simd
