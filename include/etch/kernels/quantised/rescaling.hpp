// Arithmetic in 32-bit fixed point. A value is moved to the top of its word and multiplied, of
// which the high word is kept. That is in steps of the result, with a fraction, and rounds once.
#pragma once

#include "etch/kernels/quantised/requantisation.hpp"
#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::quantised {

template <class T>
inline constexpr range range_of{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

// From a number of steps with `bits` of fraction to a stored value. Halves go to even.
struct rounding {
  std::int32_t bits, zero;

  // With fewer bits, the errors of the terms could add up to a step.
  [[nodiscard]] constexpr bool is_fine() const { return bits >= 5; }
  template <class W, class T, class Count>
  ETCH_INLINE void store(T* to, W steps, Count count) const {
    const W nudged = steps + W::splat((1 << (bits - 1)) - 1) + ((steps >> bits) & W::splat(1));
    ((nudged >> bits) + W::splat(zero)).store_saturated(to, count);
  }
};

// (stored - zero) * unit, where the unit is as large a power of two as the word allows.
struct centring {
  std::int32_t unit, offset;

  template <class W>
  [[nodiscard]] ETCH_INLINE W operator()(W stored) const {
    return stored * W::splat(unit) + W::splat(offset);
  }
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// Calls `body(W{}, at, count)` along a row, with the back end's vectors of int32 if it is
// contiguous.
template <class Integers, bool IsContiguous = true, class Body>
ETCH_INLINE void along_row(index_t length, Body body) {
  using scalar = typename Integers::scalar;
  simd::along_row<std::conditional_t<IsContiguous, typename Integers::vector, scalar>, scalar>(
      length, body);
}

// Combines the vectors and the scalars that `along_row` gives. Sum is int32 if that holds it.
template <class Integers, class Sum>
class row_sum {
  using W = typename Integers::vector;
  static constexpr bool is_long = sizeof(Sum) > 4 && W::lanes > 1;

 public:
  template <class Terms, class Count>
  ETCH_INLINE void add(Terms terms, [[maybe_unused]] Count count) {
    if constexpr (Terms::lanes == 1) {
      rest_ += terms.lane[0];
    } else if constexpr (is_long) {
      lanes_.add(simd::keep_first(terms, count, W(0)));
    } else {
      lanes_ = lanes_ + simd::keep_first(terms, count, W(0));
    }
  }
  [[nodiscard]] ETCH_INLINE Sum total() const {
    if constexpr (is_long) {
      return rest_ + lanes_.total();
    } else if constexpr (W::lanes > 1) {
      return rest_ + simd::fold(lanes_, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
    } else {
      return rest_;
    }
  }

 private:
  ETCH_INLINE static auto zeros() {
    if constexpr (is_long) {
      return simd::long_sum<typename Integers::lanes>{};
    } else {
      return W::splat(0);
    }
  }

  decltype(zeros()) lanes_ = zeros();
  Sum rest_ = 0;
};

// Everything below runs at import or at compile time.

constexpr double magnitude(double value) { return value < 0 ? -value : value; }

constexpr quantised::centring centring_for(std::int32_t zero, index_t element_bytes) {
  const std::int32_t unit = element_bytes == 1 ? 1 << 23 : 1 << 15;
  return {unit, -zero * unit};
}

// For results that are sums of high(value, multiplier), where each value counts 1 / `unit` and the
// magnitudes of the real factors add up to `width`.
struct multipliers {
  double unit;
  std::int32_t bits;  // of the results' fraction

  constexpr multipliers(double value_unit, double width)
      : unit(value_unit), bits(int8::fraction_bits(width / unit, 0.499, 28)) {}
  [[nodiscard]] constexpr std::int32_t operator()(double factor) const {
    const double exact = factor / unit * int8::power_of_two(bits + 32);
    return magnitude(exact) < 0x1p31 - 1 ? static_cast<std::int32_t>(int8::nearest_integer(exact))
                                         : 0;  // `bits` is then not fine
  }
};

}  // namespace etch::ETCH_BUILD::kernels::fixed
