// Roots, logarithms and angles in fixed point, with no floats and the same bits on every core. An
// angle is in half turns, so that -1 up to 1 is the whole circle. The polynomials are Chebyshev
// fits.
#pragma once

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::simd {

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

// Coefficients are in units of 2^-30, the highest power first, as is the result. `x` is a q31.
template <std::size_t Count>
ETCH_INLINE constexpr std::int32_t fixed_polynomial(const std::int32_t (&coefficients)[Count],
                                                    std::int32_t x) {
  std::int32_t sum = coefficients[0];
  for (std::size_t at = 1; at < Count; ++at)
    sum = 2 * plain_arithmetic::high(sum, x) + coefficients[at];
  return sum;
}

// Each has a short form, which is enough for q15, and a long one.
namespace fits {
// log2((t + 3) / 2)
inline constexpr std::int32_t short_log2[] = {1474000,   -5369439,  19021089,
                                              -85831994, 516373840, 628085815};
inline constexpr std::int32_t long_log2[] = {-3506,     11354,     -28457,   98427,
                                             -354721,   1276207,   -4780983, 19124244,
                                             -86060123, 516360680, 628098703};
// sin(u pi / 2) / u and atan(u) / (u pi), as functions of the square of u
inline constexpr std::int32_t short_sin[] = {-4693111, 85362828, -693557591, 1686628433};
inline constexpr std::int32_t long_sin[] = {-3685,    172072,     -5026892,
                                            85569282, -693598666, 1686629713};
inline constexpr std::int32_t short_atan[] = {-4587468, 19594587,   -41393111,
                                              66848942, -113809733, 341781102};
inline constexpr std::int32_t long_atan[] = {370661,   -2449271,   7588755,  -15131971,
                                             22934005, -30063603,  37779917, -48803308,
                                             68355146, -113927513, 341782638};
}  // namespace fits

// log2 of a whole number from 1 to 2^31, in units of 2^-26. It is within 2^-16, or if IsFine 2^-25.
template <bool IsFine = false>
ETCH_NOINLINE constexpr std::int32_t fixed_log2(std::uint32_t value) {
  const int zeros = __builtin_clz(value);
  const auto t = static_cast<std::int32_t>((value << zeros << 1U) ^ 0x80000000U);
  const std::int32_t fraction =
      IsFine ? fixed_polynomial(fits::long_log2, t) : fixed_polynomial(fits::short_log2, t);
  return (31 - zeros) * (1 << 26) + (t == INT32_MIN ? 0 : (fraction + 8) >> 4);
}

// u times the fit at its square, in units of 2^-29. `u` is a q31 that is not negative.
template <std::size_t Count>
ETCH_INLINE constexpr std::int32_t odd_polynomial(const std::int32_t (&coefficients)[Count],
                                                  std::int32_t u) {
  const auto square = static_cast<std::int32_t>(etch::detail::long_product(u, u) >> 31);
  return plain_arithmetic::high(fixed_polynomial(coefficients, square), u);
}

// A number in units of 2^-Bits, as the nearest T.
template <class T, int Bits>
ETCH_INLINE constexpr T from_units(std::int32_t units) {
  if constexpr (T::fraction_bits >= Bits) {
    return T::from_bits(units * (std::int64_t{1} << (T::fraction_bits - Bits)));
  } else {
    return T::from_bits(etch::detail::shifted_to_nearest(units, Bits - T::fraction_bits));
  }
}

// `angle` is in units of 2^-32 of a turn.
template <class T>
ETCH_NOINLINE constexpr T fixed_sin(std::uint32_t angle) {
  // The second quarter mirrors the first, and the second half is the first one negated.
  const std::uint32_t within = angle << 1U;
  const auto u = static_cast<std::int32_t>(within < 0x80000000U ? within : ~within);
  const std::int32_t size =
      sizeof(T) == 4 ? odd_polynomial(fits::long_sin, u) : odd_polynomial(fits::short_sin, u);
  return from_units<T, 29>(angle < 0x80000000U ? size : -size);
}

template <class Stored>
ETCH_INLINE constexpr common::fixed<Stored> fixed_sin(common::fixed<Stored> angle,
                                                      std::uint32_t further = 0) {
  return fixed_sin<common::fixed<Stored>>(
      (static_cast<std::uint32_t>(angle.bits) << (32 - 8 * sizeof(Stored))) + further);
}

// The angle of the point (x, y). Half a turn saturates, and the origin gives 0.
template <class T>
ETCH_NOINLINE constexpr T fixed_atan2(T y, T x) {
  using wide = std::make_unsigned_t<etch::detail::product_type<T>>;
  constexpr int ratio_bits = sizeof(T) == 4 ? 31 : 16;
  const auto size_of = [](T value) {
    return value.bits < 0 ? wide{0} - static_cast<wide>(value.bits) : static_cast<wide>(value.bits);
  };
  const bool is_steep = size_of(y) > size_of(x);
  const wide far = size_of(is_steep ? y : x);
  if (far == 0) return T{};
  const wide ratio = ((size_of(is_steep ? x : y) << ratio_bits) + far / 2) / far
                     << (31 - ratio_bits);
  const auto u = static_cast<std::int32_t>(ratio < INT32_MAX ? ratio : INT32_MAX);
  std::int32_t angle =
      sizeof(T) == 4 ? odd_polynomial(fits::long_atan, u) : odd_polynomial(fits::short_atan, u);
  if (is_steep) angle = (1 << 28) - angle;
  if (x.bits < 0) angle = (1 << 29) - angle;
  return from_units<T, 29>(y.bits < 0 ? -angle : angle);
}

// log2(value) over the bits of T, which is how it fits. A value that is not positive gives -1.
template <class Stored>
ETCH_INLINE constexpr common::fixed<Stored> fixed_log2(common::fixed<Stored> value) {
  using T = common::fixed<Stored>;
  if (value.bits <= 0) return T(-1);
  const std::int32_t units = fixed_log2<sizeof(T) == 4>(static_cast<std::uint32_t>(value.bits)) -
                             T::fraction_bits * (1 << 26);
  return from_units<T, (sizeof(T) == 1 ? 29 : sizeof(T) == 2 ? 30 : 31)>(units);
}

// A negative value gives 0.
template <class T>
ETCH_NOINLINE constexpr T fixed_sqrt(T value) {
  using wide = etch::detail::product_type<T>;
  const auto raised = static_cast<std::make_unsigned_t<wide>>(value.bits < 0 ? 0 : value.bits)
                      << T::fraction_bits;
  return T::from_bits(static_cast<wide>(nearest_root(raised)));
}

}  // namespace etch::ETCH_BUILD::simd
