// Arithmetic under ONNX's dtype rules. No operand causes undefined behaviour: integers wrap, and
// the cases that C++ leaves open have the results given here.
#pragma once

#include "etch/expr/function.hpp"
#include "etch/simd/power.hpp"

namespace etch::ETCH_BUILD::fn {

struct add : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) + simd::wrapping(b));
    } else {
      return simd::as_written(a + b);
    }
  }
};

struct subtract : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) - simd::wrapping(b));
    } else {
      return simd::as_written(a - b);
    }
  }
};

struct multiply : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) * simd::wrapping(b));
    } else {
      return simd::as_written(a * b);
    }
  }
};

struct negate : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return subtract::apply(V{0}, a);
    } else {
      return -a;
    }
  }
};

// Integers truncate toward zero; x / 0 is 0, and the lowest value / -1 wraps to itself.
struct divide : exact_literals<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      if (b == 0) return 0;
      if (std::is_signed_v<V> && b == static_cast<V>(-1)) return negate::apply(a);
      return static_cast<V>(a / b);
    } else {
      return simd::quotient(a, b);
    }
  }
};

// Takes the sign of the dividend. For integers, x % 0 is 0.
struct fmod : exact_literals<on_numbers> {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      if (b == 0 || (std::is_signed_v<V> && b == static_cast<V>(-1))) return 0;
      return static_cast<V>(a % b);
    } else {
      return simd::fmod(a, b);
    }
  }
};

// Takes the sign of the divisor.
struct mod : exact_literals<on_numbers> {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    const V rest = fmod::apply(a, b);
    if constexpr (is_integer<V>) {
      return rest != 0 && (rest > 0) != (b > 0) ? add::apply(rest, b) : rest;
    } else {
      const auto opposed = rest * simd::copysign(V(1.0F), b) < V(0.0F);
      return simd::copysign(simd::select(opposed, rest + b, rest), b);
    }
  }
};

struct square : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return multiply::apply(a, a);
  }
};

struct reciprocal : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return simd::quotient(V(1.0F), a);
  }
};

struct sqrt : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sqrt(a);
  }
};

struct abs : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return a > 0 || std::is_unsigned_v<V> ? a : negate::apply(a);
    } else {
      return simd::abs(a);
    }
  }
};

struct sign : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return a == 0 ? a : static_cast<V>(a > 0 ? 1 : -1);
    } else {
      return simd::select(detail::hidden_from_clang(simd::abs(a)) > V(0.0F),
                          simd::copysign(V(1.0F), a), a);
    }
  }
};

// A NaN in either operand of max or min is the result.
struct max : exact_literals<on_anything> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return simd::select(simd::is_nan(b), b, simd::at_least(a, b));
  }
};

struct min : exact_literals<on_anything> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return simd::select(simd::is_nan(b), b, simd::at_most(a, b));
  }
};

// Where the limits cross, the upper one wins.
struct clip : exact_literals<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V low, V high) {
    return simd::at_most(simd::at_least(a, low), high);
  }
};

// Halves go to the even neighbour.
struct round : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return simd::nearest(a);
  }
};

struct floor : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    const V rounded = simd::nearest(a);
    return simd::select(rounded > a, rounded - V(1.0F), rounded);
  }
};

struct ceil : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return -floor::apply(-a);
  }
};

template <class To>
struct cast : on_anything {
  template <class T>
  using result = To;
  template <class... T>
  static constexpr bool vectorised =
      std::is_same_v<simd::lane_type<To>, float> && (std::is_same_v<T, float> && ...);
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a) {
    if constexpr (simd::is_vector<V>) {
      return a;  // any result that is float16 is rounded afterward
    } else {
      return convert<To>(a);
    }
  }
};

}  // namespace etch::ETCH_BUILD::fn
