// Keeps Clang from rewrites of float code that change its results. It makes none of them on a value
// whose origin it cannot see.
//
// - For Helium it turns `0 > x` into the condition "less", which holds for NaN, also in scalar
//   loops that it vectorises. It also merges a conversion between integers and floats with a
//   product by a power of two, and then often encodes the wrong power.
// - For Hexagon it turns `a > b ? a : b` into a maximum that drops NaN, and `a < b || a > b` into
//   `a != b`.
#pragma once

#include <type_traits>

#include "etch/core/config.hpp"

namespace etch {

// The same value. Other compilers and cores pay nothing, and nor do integers.
template <class T>
ETCH_INLINE constexpr T obscured(T value) {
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
