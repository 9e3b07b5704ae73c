// Keeps Clang from rewriting comparisons of floats in ways that forget NaN.
//
// For Helium it turns `0 > x` into the condition "less", which holds for NaN, also in scalar loops
// that it vectorises. For Hexagon it turns `a > b ? a : b` into a maximum that drops NaN, and
// `a < b || a > b` into `a != b`. It does none of these to a value whose origin it cannot see.
#pragma once

#include <type_traits>

#include "etch/core/config.hpp"

namespace etch {

// The same value. Other compilers and cores pay nothing, and nor do integers.
template <class T>
ETCH_INLINE constexpr T nan_safe(T value) {
#if defined(__clang__) && \
    (defined(__hexagon__) || (defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)))
  if (__builtin_is_constant_evaluated()) return value;
  if constexpr (std::is_same_v<T, bool>) {
    [&value]() ETCH_LAMBDA { __asm__("" : "+r"(value)); }();
#if defined(__hexagon__)
  } else if constexpr (std::is_floating_point_v<T>) {
    [&value]() ETCH_LAMBDA { __asm__("" : "+r"(value)); }();
#else
  } else if constexpr (std::is_same_v<T, float>) {
    [&value]() ETCH_LAMBDA { __asm__("" : "+t"(value)); }();
#endif
  }
#endif
  return value;
}

}  // namespace etch
