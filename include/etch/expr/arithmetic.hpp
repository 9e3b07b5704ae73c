// Arithmetic under ONNX's dtype rules. No operand causes undefined behaviour: integers wrap, and
// the cases that C++ leaves open have the results given here.
#pragma once

#include "etch/core/fixed.hpp"
#include "etch/expr/function.hpp"
#include "etch/simd/power.hpp"

namespace etch::ETCH_BUILD::fn {

struct add : additive<on_reals_and_complex> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) + simd::wrapping(b));
    } else {
      return simd::as_written(a + b);
    }
  }
};

struct subtract : additive<on_reals_and_complex> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) - simd::wrapping(b));
    } else {
      return simd::as_written(a - b);
    }
  }
};

struct multiply : multiplicative<on_reals_and_complex> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) * simd::wrapping(b));
    } else if constexpr (is_complex<V> && simd::has_quick_parts<real_of<V>>) {
      return {simd::fma(-a.im, b.im, a.re * b.re), simd::fma(a.im, b.re, a.re * b.im)};
    } else {
      return simd::as_written(a * b);
    }
  }
};

struct negate : additive<on_reals_and_complex> {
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
struct divide : exact_literals<on_reals_and_complex> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      if (b == 0) return 0;
      if (std::is_signed_v<V> && b == static_cast<V>(-1)) return negate::apply(a);
      return static_cast<V>(a / b);
    } else if constexpr (simd::is_int_vector<V>) {
      // No back end has an instruction for it. The last step of a mean gets here.
      simd::element_of<V> above[V::lanes] = {};
      simd::element_of<V> below[V::lanes] = {};
      a.store(above);
      b.store(below);
      for (int lane = 0; lane < V::lanes; ++lane) above[lane] = apply(above[lane], below[lane]);
      return V::load(above);
    } else if constexpr (is_complex<V> && is_fixed<real_of<V>>) {
      const complex<double> exact = apply(convert<complex<double>>(a), convert<complex<double>>(b));
      return convert<V>(exact);
    } else if constexpr (is_complex<V>) {
      // Scaled first, so that the squares neither overflow nor vanish.
      using Real = real_of<V>;
      const Real size = simd::at_least(simd::abs(b.re), simd::abs(b.im));
      const V unit{simd::quotient(b.re, size), -simd::quotient(b.im, size)};
      const Real norm = b.re * unit.re - b.im * unit.im;
      const V product = a * unit;
      return {simd::quotient(product.re, norm), simd::quotient(product.im, norm)};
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

struct square : multiplicative<on_reals_and_complex> {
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

struct abs : additive<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return a > 0 || std::is_unsigned_v<V> ? a : negate::apply(a);
    } else {
      return simd::abs(a);
    }
  }
};

struct sign : general<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return a == 0 ? a : static_cast<V>(a > 0 ? 1 : -1);
    } else if constexpr (!is_float<simd::element_of<V>>) {
      using T = simd::element_of<V>;
      return simd::select(a == V(T{}), a, simd::select(a > V(T{}), V(T{1}), V(static_cast<T>(-1))));
    } else {
      return simd::select(detail::hidden_from_clang(simd::abs(a)) > V(0.0F),
                          simd::copysign(V(1.0F), a), a);
    }
  }
};

struct on_ordered : exact_literals<on_numbers> {
  template <class T>
  static constexpr bool accepts = !is_complex<T>;
  template <class T, class... Rest>
  static constexpr lane_work integer_work =
      std::is_same_v<T, bool> ? lane_work::scalar : lane_work::additive;
};

// A NaN in either operand of max or min is the result.
struct max : on_ordered {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (simd::is_int_vector<V>) {
      return simd::at_least(a, b);
    } else {
      if constexpr (simd::branches_on_nan<V>) {
        if (!__builtin_is_constant_evaluated())
          return __builtin_expect(__builtin_isunordered(a, b), 0) ? a + b
                 : __builtin_isless(a, b)                         ? b
                                                                  : a;
      }
      return simd::select(simd::is_nan(b), b, simd::at_least(a, b));
    }
  }
};

struct min : on_ordered {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (simd::is_int_vector<V>) {
      return simd::at_most(a, b);
    } else {
      if constexpr (simd::branches_on_nan<V>) {
        if (!__builtin_is_constant_evaluated())
          return __builtin_expect(__builtin_isunordered(a, b), 0) ? a + b
                 : __builtin_isgreater(a, b)                      ? b
                                                                  : a;
      }
      return simd::select(simd::is_nan(b), b, simd::at_most(a, b));
    }
  }
};

// Where the limits cross, the upper one wins.
struct clip : exact_literals<additive<on_reals>> {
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
  static constexpr bool accepts = is_complex<To> || !is_complex<T>;
  template <class T>
  using result = To;
  template <class... T>
  static constexpr bool vectorised =
      std::is_same_v<simd::lane_type<To>, float> && (std::is_same_v<T, float> && ...);
  template <class T>
  static constexpr lane_work integer_work =
      is_fixed<T> == is_fixed<To> ? lane_work::general : lane_work::scalar;

  template <class V>
  ETCH_INLINE static constexpr auto apply(V a) {
    if constexpr (simd::is_int_vector<V>) {
      return a.template to<To>();
    } else if constexpr (simd::is_vector<V>) {
      return a;  // any result that is float16 is rounded afterward
    } else {
      return convert<To>(a);
    }
  }
};

// Between a fixed-point type and the integer that it is stored as.
template <class To>
struct same_bits : additive<on_reals> {
  template <class T>
  using result = To;

  template <class V>
  ETCH_INLINE static constexpr auto apply(V a) {
    if constexpr (simd::is_int_vector<V>) {
      return typename V::template with<To>(a.raw);
    } else if constexpr (is_fixed<To>) {
      return To::from_bits(a);
    } else {
      return a.bits;
    }
  }
};

}  // namespace etch::ETCH_BUILD::fn
