// The element-wise functions for comparison, logic, selection and bit operations.
#pragma once

#include "etch/expr/arithmetic.hpp"
#include "etch/simd/math.hpp"

namespace etch::ETCH_BUILD::simd {

template <class V>
ETCH_INLINE constexpr auto is_inf(V value) {
  if constexpr (ETCH_FAST_MATH != 0) {
    return has_special_bits<true>(value);
  } else {
    return abs(value) == V(positive_infinity());
  }
}

}  // namespace etch::ETCH_BUILD::simd

namespace etch::ETCH_BUILD::fn {

struct equal : predicate<on_anything> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return a == b;
  }
};

struct not_equal : predicate<on_anything> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return a != b;
  }
};

struct less : predicate<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) < detail::hidden_from_clang(b);
  }
};

struct less_equal : predicate<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) <= detail::hidden_from_clang(b);
  }
};

struct greater : predicate<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) > detail::hidden_from_clang(b);
  }
};

struct greater_equal : predicate<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) >= detail::hidden_from_clang(b);
  }
};

struct is_nan : predicate<on_floats> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a) {
    return simd::is_nan(a);
  }
};

struct is_inf : predicate<on_floats> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a) {
    return simd::is_inf(a);
  }
};

struct logical_and : general<on_bools> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return a && b;
  }
};

struct logical_or : general<on_bools> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return a || b;
  }
};

struct logical_xor : general<on_bools> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return a != b;
  }
};

struct logical_not : general<on_bools> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return !a;
  }
};

struct where : exact_literals<general<on_anything>> {
  static constexpr int conditions = 1;
  template <class Condition, class... T>
  static constexpr bool vectorised = on_anything::vectorised<T...>;
  template <class Mask, class V>
  ETCH_INLINE static constexpr V apply(Mask condition, V yes, V no) {
    return simd::select(condition, yes, no);
  }
};

struct bitwise_and : additive<on_integers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return static_cast<V>(a & b);
  }
};

struct bitwise_or : additive<on_integers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return static_cast<V>(a | b);
  }
};

struct bitwise_xor : additive<on_integers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return static_cast<V>(a ^ b);
  }
};

struct bitwise_not : additive<on_integers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return static_cast<V>(a ^ V(static_cast<simd::element_of<V>>(-1)));
  }
};

// The base of the shifts. A distance that is negative, or the width of the type or more, shifts
// every bit out. For a fixed-point value, the distance has the integer type that the value is
// stored as.
struct on_shifted : exact_literals<general<on_integers>> {
 protected:
  template <class V>
  static constexpr int width = 8 * sizeof(simd::element_of<V>);

  template <class V>
  ETCH_INLINE static constexpr auto shifts_all_out(V distance) {
    using T = simd::element_of<V>;
    return static_cast<V>(distance & V(static_cast<T>(-width<V>))) != V(T{});
  }
  template <class V>
  ETCH_INLINE static constexpr V within_width(V distance) {
    return static_cast<V>(distance & V(simd::element_of<V>{width<V> - 1}));
  }
};

// Signed values keep their sign, and round down.
struct shift_right : on_shifted {
  template <class V, class Distance>
  ETCH_INLINE static constexpr V apply(V a, Distance distance) {
    if constexpr (std::is_same_v<V, Distance> && is_integer<V>) {
      // Only the distances are chosen, which for a whole row can be done once.
      const bool is_far = shifts_all_out(distance);
      return static_cast<V>(a >> (is_far ? width<V> - 1 : within_width(distance)) >>
                            (is_far ? 1 : 0));
    } else if constexpr (std::is_same_v<V, Distance>) {
      return simd::select(shifts_all_out(distance), static_cast<V>(a >> (width<V> - 1) >> 1),
                          static_cast<V>(a >> within_width(distance)));
    } else {
      using integers = same_bits<simd::element_of<Distance>>;
      return same_bits<simd::element_of<V>>::apply(apply(integers::apply(a), distance));
    }
  }
};

// Integers wrap, and fixed-point values saturate.
struct shift_left : on_shifted {
  template <class V, class Distance>
  ETCH_INLINE static constexpr V apply(V a, Distance distance) {
    using T = simd::element_of<Distance>;
    if constexpr (is_integer<V>) {
      return shifts_all_out(distance) ? V{0}
                                      : static_cast<V>(simd::wrapping(a) << within_width(distance));
    } else if constexpr (std::is_same_v<V, Distance>) {
      return simd::select(shifts_all_out(distance), V(T{}), a << within_width(distance));
    } else {
      const Distance bits = same_bits<T>::apply(a);
      const Distance moved = apply(bits, distance);
      const auto limit =
          static_cast<Distance>((bits >> (width<V> - 1)) ^ Distance(std::numeric_limits<T>::max()));
      const auto fits = shift_right::apply(moved, distance) == bits;
      return same_bits<simd::element_of<V>>::apply(simd::select(fits, moved, limit));
    }
  }
};

}  // namespace etch::ETCH_BUILD::fn
