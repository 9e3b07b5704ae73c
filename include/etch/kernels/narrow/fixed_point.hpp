// The arithmetic of recurrent cells that use no floats. Numbers are in units of 2^-24.
#pragma once

#include <array>
#include <cstdint>

#include "etch/core/fixed_traits.hpp"
#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::kernels::fixed_point {

using number = std::int64_t;
inline constexpr int fraction_bits = 24;
inline constexpr std::int32_t one = 1 << fraction_bits;

// Rounds halves up. `bits` is at least 1.
constexpr number shifted(number value, int bits) {
  return (value + (number{1} << (bits - 1))) >> bits;
}
// A core with 32-bit registers multiplies two words much faster than two numbers.
template <class T>
ETCH_INLINE constexpr number product(T a, std::int32_t b) {
  if constexpr (sizeof(T) == 4) return etch::detail::long_product(a, b);
  return a * number{b};
}
template <class T>
ETCH_INLINE constexpr number times(std::int32_t gate, T value) {
  return shifted(product(value, gate), fraction_bits);
}
constexpr bool fits_word(number value) { return value == static_cast<std::int32_t>(value); }
// The same as `times`, for a gate from 0 to 1 and a value so large that their product may overflow.
ETCH_INLINE constexpr number gated(std::int32_t gate, number value) {
  if (__builtin_expect(fits_word(value), 1)) return times(gate, static_cast<std::int32_t>(value));
  return product(value >> fraction_bits, gate) +
         times(gate, static_cast<std::int32_t>(value & (one - 1)));
}
template <class T>
ETCH_INLINE constexpr T clamped(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}
// What `activate` takes in place of a number. Both activations are flat long before 127.
ETCH_INLINE constexpr std::int32_t argument(number value) {
  const auto word = static_cast<std::int32_t>(value);
  if (__builtin_expect(word == value && word != INT32_MIN, 1)) return word;
  return value < 0 ? -INT32_MAX : INT32_MAX;
}

// The low word of `shifted(a * b, bits)` in each lane, for `bits` from 1 to 31. `upper` is
// `W::high(a, b)`. That is rounded, so the product is upper * 2^32 plus its own signed low word.
template <class W>
ETCH_INLINE W shifted_product(W a, W b, W upper, int bits) {
  const W power = W::splat(static_cast<std::int32_t>(1U << (32 - bits)));
  const W low = a * b;
  return upper * power + (((low >> (bits - 1)) + W::splat(1)) >> 1);
}

template <class W>
ETCH_INLINE W times_in_lanes(W gate, W value) {
  return shifted_product(gate, value, W::high(gate, value), fraction_bits);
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

// The sigmoid less a half, from 0 to 18. It is within 2^-22, by three terms of the Taylor series
// about the nearest entry. The derivatives are polynomials in the sigmoid itself. `W::high` divides
// by 2^32, so the factors of each product are scaled up by 2^8 between them.
template <class W>
ETCH_INLINE W centred_sigmoid(W x) {
  constexpr int spacing = fraction_bits - 3;
  const auto all = [](std::int32_t value) ETCH_LAMBDA { return W::splat(value); };
  const W s = W::gather(sigmoid_table.data(), (x + all(1 << (spacing - 1))) >> spacing);
  // The distance from that entry is in the low bits, with its sign.
  const W step = (x * all(1 << (32 - spacing))) >> (32 - spacing - 8);
  const W slope = W::high(s * all(16), all(16 * one) - s * all(16));
  const W centred = s - all(one / 2);
  const W bend = W::high(step, all(one / 6) - slope) - centred;
  return centred + W::high(W::high(slope, step) * all(256), W::high(step, bend) + all(one));
}

enum class activation { sigmoid, tanh };

// In place, on values that `argument` gave. W is a vector of int32, and `count` is a multiple of
// its lanes other than 0.
template <class W, activation Kind>
ETCH_NOINLINE void activate(std::int32_t* values, index_t count) {
  // tanh(x) = 2 sigmoid(2 x) - 1
  constexpr std::int32_t stretch = Kind == activation::tanh ? 2 : 1;
  const std::int32_t* const end = values + count;
  do {
    const W x = W::load(values);
    const W sign = (x >> 31) * W::splat(2) + W::splat(1);
    const W size = W::min(x * sign, W::splat(18 * one / stretch));
    const W centred = centred_sigmoid(size * W::splat(stretch)) * sign;
    (Kind == activation::tanh ? centred + centred : centred + W::splat(one / 2)).store(values);
  } while ((values += W::lanes) != end);
}

}  // namespace etch::ETCH_BUILD::kernels::fixed_point
