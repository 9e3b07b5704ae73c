// Exponentials, logarithms, powers and the trigonometric and hyperbolic functions.
#pragma once

#include "etch/expr/arithmetic.hpp"
#include "etch/simd/hyperbolic.hpp"
#include "etch/simd/trigonometry.hpp"

namespace etch::ETCH_BUILD::fn {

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

struct log10 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::log10(a);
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

struct sin : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sin(a);
  }
};

struct cos : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::cos(a);
  }
};

struct tan : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::tan(a);
  }
};

struct asin : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::asin(a);
  }
};

struct acos : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::acos(a);
  }
};

struct atan : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::atan(a);
  }
};

struct atan2 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V y, V x) {
    return simd::atan2(y, x);
  }
};

struct sinh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sinh(a);
  }
};

struct cosh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::cosh(a);
  }
};

struct asinh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::asinh(a);
  }
};

struct acosh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::acosh(a);
  }
};

struct atanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::atanh(a);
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
