// Exponentials, logarithms, powers and the trigonometric and hyperbolic functions.
#pragma once

#include "etch/expr/arithmetic.hpp"
#include "etch/simd/hyperbolic.hpp"
#include "etch/simd/trigonometry.hpp"

namespace etch::ETCH_BUILD::fn {

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ETCH_ELEMENTARY(name)         \
  struct name : elementary {          \
    template <class V>                \
    ETCH_INLINE static V apply(V a) { \
      return simd::name(a);           \
    }                                 \
  }
ETCH_ELEMENTARY(exp);
ETCH_ELEMENTARY(expm1);
ETCH_ELEMENTARY(log);
ETCH_ELEMENTARY(log10);
ETCH_ELEMENTARY(log1p);
ETCH_ELEMENTARY(tanh);
ETCH_ELEMENTARY(erf);
ETCH_ELEMENTARY(sin);
ETCH_ELEMENTARY(cos);
ETCH_ELEMENTARY(tan);
ETCH_ELEMENTARY(asin);
ETCH_ELEMENTARY(acos);
ETCH_ELEMENTARY(atan);
ETCH_ELEMENTARY(sinh);
ETCH_ELEMENTARY(cosh);
ETCH_ELEMENTARY(asinh);
ETCH_ELEMENTARY(acosh);
ETCH_ELEMENTARY(atanh);
#undef ETCH_ELEMENTARY

// It is exact for a power of two.
struct log2 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    if constexpr (std::is_same_v<V, double>) {
      return __builtin_log2(a);
    } else {
      const V power = simd::log(a) * V(1.44269504F);
      return simd::select(simd::significand(a) == V(1.0F), simd::nearest(power), power);
    }
  }
};

struct atan2 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V y, V x) {
    return simd::atan2(y, x);
  }
};

// Integer powers wrap. A negative one truncates toward zero, so it is 0 unless the base is 1 or -1.
struct pow : exact_literals<on_numbers> {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static V apply(V base, V exponent) {
    if constexpr (is_integer<V>) {
      if (sign::apply(exponent) != 1 && exponent != 0 && abs::apply(base) != 1) return 0;
      V result = 1;
      for (auto bits = simd::wrapping(exponent); bits != 0; bits >>= 1U) {
        if ((bits & 1U) != 0) result = multiply::apply(result, base);
        base = square::apply(base);
      }
      return result;
    } else {
      return simd::pow(base, exponent);
    }
  }
};

}  // namespace etch::ETCH_BUILD::fn
