// The arithmetic of recurrent cells that use no floats. Numbers are in units of 2^-24.
#pragma once

#include <array>
#include <cstdint>

#include "etch/core/dims.hpp"

namespace etch::ETCH_BUILD::kernels::fixed_point {

using number = std::int64_t;
inline constexpr int fraction_bits = 24;
inline constexpr number one = number{1} << fraction_bits;

// Rounds halves up. `bits` is at least 1.
constexpr number shifted(number value, int bits) {
  return (value + (number{1} << (bits - 1))) >> bits;
}
constexpr number times(number a, number b) { return shifted(a * b, fraction_bits); }
// The same as `times`, for a gate from 0 to 1 and a cell so large that their product would
// overflow.
constexpr number gated(number gate, number cell) {
  return gate * (cell >> fraction_bits) + times(gate, cell & (one - 1));
}
constexpr number clamped(number value, number low, number high) {
  return value < low ? low : value > high ? high : value;
}

// The sigmoid at each eighth from 0 to 18, where it rounds to 1.
inline constexpr auto sigmoid_table = [] {
  constexpr double ratio = 0.88249690258459540286;  // e^(-1/8)
  std::array<std::int32_t, 18 * 8 + 1> table{};
  double power = 1;
  for (std::int32_t& entry : table) {
    entry = static_cast<std::int32_t>(shifted(static_cast<number>(2 * one / (1 + power)), 1));
    power *= ratio;
  }
  return table;
}();

// Within 2^-22, by three terms of the series about the nearest entry. The derivatives are
// polynomials in the sigmoid itself.
template <class = void>
ETCH_NOINLINE std::int32_t sigmoid(number x) {
  constexpr int spacing = fraction_bits - 3;
  constexpr auto unit = static_cast<std::int32_t>(one);
  const auto product = [](std::int32_t a, std::int32_t b) {
    return static_cast<std::int32_t>(times(a, b));
  };
  const auto size = static_cast<std::int32_t>(clamped(x < 0 ? -x : x, 0, 18 * one));
  const std::int32_t entry = (size + (1 << (spacing - 1))) >> spacing;
  const std::int32_t step = size - (entry << spacing);
  const std::int32_t s = sigmoid_table[static_cast<std::size_t>(entry)];
  const std::int32_t slope = product(s, unit - s);
  const std::int32_t bend = unit / 2 - s + product(step, unit / 6 - slope);
  const std::int32_t result = s + product(product(slope, step), unit + product(step, bend));
  return x < 0 ? unit - result : result;
}

ETCH_INLINE std::int32_t tanh(number x) {
  return 2 * sigmoid(2 * x) - static_cast<std::int32_t>(one);
}

}  // namespace etch::ETCH_BUILD::kernels::fixed_point
