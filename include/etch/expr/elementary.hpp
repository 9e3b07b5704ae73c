// Exponentials, logarithms, powers and the trigonometric and hyperbolic functions.
#pragma once

#include "etch/expr/arithmetic.hpp"

namespace etch::fn {

struct exp : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::exp(a);
  }
};

struct expm1 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::expm1(a);
  }
};

struct log : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::log(a);
  }
};

struct log1p : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::log1p(a);
  }
};

struct tanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::tanh(a);
  }
};

struct erf : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::erf(a);
  }
};

struct sin : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_sin(static_cast<double>(a)));
  }
};

struct cos : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_cos(static_cast<double>(a)));
  }
};

struct tan : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_tan(static_cast<double>(a)));
  }
};

struct asin : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_asin(static_cast<double>(a)));
  }
};

struct acos : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_acos(static_cast<double>(a)));
  }
};

struct atan : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_atan(static_cast<double>(a)));
  }
};

struct sinh : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_sinh(static_cast<double>(a)));
  }
};

struct cosh : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_cosh(static_cast<double>(a)));
  }
};

struct asinh : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_asinh(static_cast<double>(a)));
  }
};

struct acosh : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_acosh(static_cast<double>(a)));
  }
};

struct atanh : scalar_only<elementary> {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return static_cast<V>(__builtin_atanh(static_cast<double>(a)));
  }
};

// Integer powers wrap. A negative one truncates toward zero, so it is 0 unless the base is 1 or -1.
struct pow : scalar_only<on_numbers> {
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
      return static_cast<V>(
          __builtin_pow(static_cast<double>(base), static_cast<double>(exponent)));
    }
  }
};

}  // namespace etch::fn
