// The forms that some functions of floats take for fixed-point numbers.
#pragma once

#include "etch/expr/elementary.hpp"
#include "etch/simd/fixed_math.hpp"

namespace etch::ETCH_BUILD::fn {

// F has no such form, unless it is specialised below.
template <class F>
struct in_fixed_point : F {};

struct on_fixed : on_numbers {
  static constexpr int cost = costly;
  template <class T>
  static constexpr bool accepts = is_fixed<T>;
};

template <>
struct in_fixed_point<sqrt> : on_fixed {
  template <class T>
  ETCH_INLINE static constexpr T apply(T a) {
    return simd::fixed_sqrt(a);
  }
};

template <>
struct in_fixed_point<log2> : on_fixed {
  template <class T>
  ETCH_INLINE static constexpr T apply(T a) {
    return simd::fixed_log2(a);
  }
};

template <>
struct in_fixed_point<sin> : on_fixed {
  template <class T>
  ETCH_INLINE static constexpr T apply(T a) {
    return simd::fixed_sin(a);
  }
};

template <>
struct in_fixed_point<cos> : on_fixed {
  template <class T>
  ETCH_INLINE static constexpr T apply(T a) {
    constexpr std::uint32_t quarter_turn = 1U << 30U;
    return simd::fixed_sin(a, quarter_turn);
  }
};

template <>
struct in_fixed_point<atan2> : on_fixed {
  template <class T>
  ETCH_INLINE static constexpr T apply(T y, T x) {
    return simd::fixed_atan2(y, x);
  }
};

// The form of F for elements of these types.
template <class F, class... T>
using form_for = std::conditional_t<(is_fixed<T> || ...), in_fixed_point<F>, F>;

}  // namespace etch::ETCH_BUILD::fn
