// The functions of complex numbers. `apply` takes one, or a pair of vectors.
#pragma once

#include "etch/expr/fixed_functions.hpp"

namespace etch::ETCH_BUILD::fn {

struct on_complex : on_numbers {
  template <class T>
  static constexpr bool accepts = is_complex<T>;
  template <class T>
  using result = real_of<T>;
};

struct conj : on_complex {
  template <class T>
  using result = T;
  template <class V>
  ETCH_INLINE static constexpr complex<V> apply(complex<V> z) {
    return {z.re, -z.im};
  }
};

struct real : on_complex {
  template <class V>
  ETCH_INLINE static constexpr V apply(complex<V> z) {
    return z.re;
  }
};

struct imag : on_complex {
  template <class V>
  ETCH_INLINE static constexpr V apply(complex<V> z) {
    return z.im;
  }
};

// The square of the magnitude.
struct norm : on_complex {
  template <class V>
  ETCH_INLINE static constexpr V apply(complex<V> z) {
    if constexpr (is_fixed<V>) {
      detail::exact_sum<V> sum;
      sum.add(z.re, z.re);
      sum.add(z.im, z.im);
      return sum.template rounded<2>();
    } else {
      return z.re * z.re + z.im * z.im;
    }
  }
};

// What `abs` is of a complex number. In floats its square has to be finite.
struct magnitude : on_complex {
  template <class V>
  ETCH_INLINE static V apply(complex<V> z) {
    if constexpr (is_fixed<V>) {
      using wide = detail::product_type<V>;
      const auto square = [](V part) ETCH_LAMBDA {
        return static_cast<std::make_unsigned_t<wide>>(detail::exact_product(part.bits, part.bits));
      };
      return V::from_bits(static_cast<wide>(simd::nearest_root(square(z.re) + square(z.im))));
    } else {
      return simd::sqrt(norm::apply(z));
    }
  }
};

struct arg : on_complex {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static V apply(complex<V> z) {
    return form_for<atan2, V>::apply(z.im, z.re);
  }
};

}  // namespace etch::ETCH_BUILD::fn
