// The functions of complex numbers. `apply` takes one, or a pair of vectors.
#pragma once

#include "etch/expr/elementary.hpp"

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

// The whole number nearest to a square root.
template <class Unsigned>
constexpr Unsigned nearest_root(Unsigned square) {
  Unsigned root = 0;
  for (Unsigned digit = Unsigned{1} << (8 * sizeof(Unsigned) - 2); digit != 0; digit >>= 2U) {
    const Unsigned trial = root + digit;
    root >>= 1U;
    if (square < trial) continue;
    square -= trial;
    root += digit;
  }
  return square > root ? root + 1 : root;
}

// What `abs` is of a complex number. In floats its square has to be finite.
struct magnitude : on_complex {
  template <class V>
  ETCH_INLINE static V apply(complex<V> z) {
    if constexpr (is_fixed<V>) {
      using wide = detail::product_type<V>;
      const auto square = [](V part) ETCH_LAMBDA {
        return static_cast<std::make_unsigned_t<wide>>(detail::exact_product(part.bits, part.bits));
      };
      return V::from_bits(static_cast<wide>(nearest_root(square(z.re) + square(z.im))));
    } else {
      return simd::sqrt(norm::apply(z));
    }
  }
};

struct arg : on_complex {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static V apply(complex<V> z) {
    return atan2::apply(z.im, z.re);
  }
};

}  // namespace etch::ETCH_BUILD::fn
