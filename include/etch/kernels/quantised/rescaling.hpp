// Arithmetic in 32-bit fixed point. A value is moved to the top of its word and multiplied, of
// which the high word is kept. That is in steps of the result, with a fraction, and rounds once.
#pragma once

#include "etch/kernels/quantised/along_row.hpp"

namespace etch::ETCH_BUILD::quantised {

// (stored - zero) * unit, where the unit is as large a power of two as the word allows.
struct centring {
  std::int32_t unit, offset;

  template <class W>
  [[nodiscard]] ETCH_INLINE W operator()(W stored) const {
    return W::affine(stored, unit, offset);
  }
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// As `along_row`, but scalars go four to a trip, since counting would be a quarter of their work.
template <class Integers, bool IsContiguous = true, class Body>
ETCH_INLINE void along_row_unrolled(index_t length, Body body) {
  if constexpr (Integers::vector::lanes == 1) {
    along_row_in_groups<Integers, 1, IsContiguous>(length, body);
  } else {
    along_row<Integers, IsContiguous>(length, body);
  }
}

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
