// Complex elements, whose parts are floats or fixed-point numbers. They lie in memory as a last
// axis of 2 does. The evaluator also uses this type for two vectors, of real and of imaginary
// parts.
#pragma once

#include "etch/core/fixed_traits.hpp"

namespace etch {

template <class T>
struct complex {
  T re;
  T im;

  complex() = default;
  ETCH_PER_BUILD ETCH_INLINE constexpr complex(T real, T imaginary) : re(real), im(imaginary) {}
  template <class Real,
            std::enable_if_t<std::is_arithmetic_v<Real> || std::is_same_v<Real, T>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE constexpr complex(Real real) : re(static_cast<T>(real)), im() {}

  ETCH_PER_BUILD ETCH_INLINE friend constexpr complex operator+(complex a, complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr complex operator-(complex a, complex b) {
    return {a.re - b.re, a.im - b.im};
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr complex operator-(complex a) {
    return {-a.re, -a.im};
  }

  // In fixed point each part is exact until it is rounded, once.
  ETCH_PER_BUILD ETCH_INLINE friend constexpr complex operator*(complex a, complex b) {
    if constexpr (is_fixed<T>) {
      detail::exact_sum<T> real;
      real.add(a.re, b.re);
      real.add(-std::int64_t{detail::exact_product(a.im.bits, b.im.bits)});
      detail::exact_sum<T> imaginary;
      imaginary.add(a.re, b.im);
      imaginary.add(a.im, b.re);
      return {real.template rounded<2>(), imaginary.template rounded<2>()};
    } else {
      return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }
  }

  ETCH_PER_BUILD ETCH_INLINE friend constexpr auto operator==(complex a, complex b) {
    return a.re == b.re && a.im == b.im;
  }
  ETCH_PER_BUILD ETCH_INLINE friend constexpr auto operator!=(complex a, complex b) {
    return !(a == b);
  }
};

namespace ETCH_BUILD {

template <class T>
inline constexpr bool is_complex = false;
template <class T>
inline constexpr bool is_complex<complex<T>> = true;

namespace detail {

template <class T>
struct part_of {
  using type = T;
};
template <class T>
struct part_of<complex<T>> {
  using type = T;
};

}  // namespace detail

// The type of a complex number's parts. Any other type is its own.
template <class T>
using real_of = typename detail::part_of<T>::type;

}  // namespace ETCH_BUILD
}  // namespace etch
