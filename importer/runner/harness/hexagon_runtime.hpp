// The routines that Clang calls on Hexagon, for which Debian has no library. With the Hexagon SDK
// they come from its C library. One source file of a program includes this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hexagon_runtime {

using u64 = std::uint64_t;

template <class T>
struct division {
  T quotient;
  T remainder;
};

template <class T>
division<T> divide(T dividend, T divisor) {
  division<T> result{0, dividend};
  if (divisor == 0 || dividend < divisor) return result;
  for (int shift = __builtin_clzll(divisor) - __builtin_clzll(dividend); shift >= 0; --shift) {
    if (result.remainder >> shift < divisor) continue;
    result.remainder -= divisor << shift;
    result.quotient |= T{1} << shift;
  }
  return result;
}

template <class Unsigned, class T>
division<T> divide_signed(T dividend, T divisor) {
  const auto with_sign = [](bool negative, Unsigned value) { return negative ? 0 - value : value; };
  const division<Unsigned> plain = divide(with_sign(dividend < 0, static_cast<Unsigned>(dividend)),
                                          with_sign(divisor < 0, static_cast<Unsigned>(divisor)));
  return {static_cast<T>(with_sign((dividend < 0) != (divisor < 0), plain.quotient)),
          static_cast<T>(with_sign(dividend < 0, plain.remainder))};
}

// A double as significand * 2^(exponent - 1075), with bit 52 of a finite significand set.
struct unpacked {
  static constexpr u64 sign_bit = u64{1} << 63U;
  static constexpr u64 hidden_bit = u64{1} << 52U;
  static constexpr u64 infinity = u64{0x7FF} << 52U;

  u64 sign, magnitude, significand;
  int exponent;

  explicit unpacked(double value)
      : sign(__builtin_bit_cast(u64, value) & sign_bit),
        magnitude(__builtin_bit_cast(u64, value) & ~sign_bit),
        significand(magnitude % hidden_bit | hidden_bit),
        exponent(static_cast<int>(magnitude >> 52U)) {
    if (exponent != 0 || magnitude == 0) return;
    exponent = 12 - __builtin_clzll(magnitude);
    significand = magnitude << (1 - exponent);
  }
};

// Rounds significand * 2^(exponent - 1075) to nearest even. Its lowest bit is a sticky bit.
inline double rounded(u64 sign, u64 significand, int exponent) {
  int dropped = 11 - __builtin_clzll(significand);
  if (exponent + dropped < 1) dropped = 1 - exponent;
  u64 magnitude = exponent + dropped >= 0x7FF ? unpacked::infinity : 0;
  if (magnitude == 0 && dropped < 63) {
    const u64 bias = (u64{1} << (dropped - 1)) - 1 + (significand >> dropped) % 2;
    magnitude =
        (static_cast<u64>(exponent + dropped - 1) << 52U) + ((significand + bias) >> dropped);
  }
  return __builtin_bit_cast(double, sign | magnitude);
}

inline double multiply_or_divide(double left, double right, bool divides) {
  const unpacked a(left);
  const unpacked b(right);
  const u64 sign = a.sign ^ b.sign;
  const bool zero = a.magnitude == 0 || b.magnitude == (divides ? unpacked::infinity : 0);
  const bool infinite =
      a.magnitude == unpacked::infinity || b.magnitude == (divides ? 0 : unpacked::infinity);
  if (a.magnitude > unpacked::infinity || b.magnitude > unpacked::infinity || (zero && infinite)) {
    return __builtin_nan("");
  }
  if (zero || infinite) return __builtin_bit_cast(double, sign | (zero ? 0 : unpacked::infinity));
  u64 result = 0;
  u64 rest = divides ? a.significand : 0;
  if (divides) {
    for (int bit = 0; bit < 57; ++bit, rest *= 2) {
      result = 2 * result + (rest >= b.significand ? 1 : 0);
      if (rest >= b.significand) rest -= b.significand;
    }
  } else {
    for (int bit = 0; bit < 53; ++bit) {
      rest |= result % 2;
      result = result / 2 + (b.significand >> bit) % 2 * (a.significand << 4U);
    }
  }
  return rounded(sign, result | (rest != 0 ? 1 : 0),
                 divides ? a.exponent - b.exponent + 1019 : a.exponent + b.exponent - 1027);
}

inline float square_root(float value) {
  const unpacked a(value);
  if (value < 0) return __builtin_nanf("");
  if (a.magnitude == 0 || a.magnitude >= unpacked::infinity) return value;
  const int odd = (a.exponent + 1) & 1;
  u64 rest = a.significand << odd;
  u64 root = 0;
  for (u64 digit = unpacked::hidden_bit; digit != 0; digit /= 4) {
    const bool fits = rest >= root + digit;
    if (fits) rest -= root + digit;
    root = root / 2 + (fits ? digit : 0);
  }
  return static_cast<float>(
      rounded(0, (2 * root + (rest != 0 ? 1 : 0)) << 29U, (a.exponent - odd - 1075) / 2 + 1045));
}

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
inline constexpr double ln2_high = 0x1.62e42feep-1;
inline constexpr double ln2_low = 0x1.a39ef35793c76p-33;

inline double power_of_two(int n) {
  return __builtin_bit_cast(double, static_cast<u64>(n + 1023) << 52U);
}

// e^r - 1 by its Taylor series, for r within 0.35 of zero.
inline double small_expm1(double r) {
  double tail = 1;
  for (int term = 14; term > 1; --term) tail = 1 + tail * r / term;
  return r * tail;
}

inline double exponential(double x) {
  if (!(x > -746)) return x < 0 ? 0 : x;
  if (x > 710) return __builtin_inf();
  const int n = static_cast<int>(x / ln2_high + (x < 0 ? -0.5 : 0.5));
  return (1 + small_expm1(x - n * ln2_high - n * ln2_low)) * power_of_two(n / 2) *
         power_of_two(n - n / 2);
}

// With x = 2^n m and s = (m - 1) / (m + 1), ln m is 2 (s + s^3 / 3 + s^5 / 5 ...).
inline double logarithm(double x) {
  if (x <= 0) return x == 0 ? -__builtin_inf() : __builtin_nan("");
  const unpacked a(x);
  if (a.magnitude >= unpacked::infinity) return x;
  const double significand = static_cast<double>(a.significand) * 0x1p-52;
  const bool halves = significand > 1.4;
  const double m = halves ? significand / 2 : significand;
  const int n = a.exponent - 1023 + (halves ? 1 : 0);
  const double s = (m - 1) / (m + 1);
  double series = 0;
  for (int power = 23; power > 0; power -= 2) series = series * s * s + 1.0 / power;
  return n * ln2_high + (2 * s * series + n * ln2_low);
}

}  // namespace hexagon_runtime

// NOLINTBEGIN(misc-definitions-in-headers)
extern "C" {

void* memcpy(void* to, const void* from, std::size_t bytes) {
  using wide [[gnu::may_alias]] = std::uint64_t;
  auto* next = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % 8 == 0) {
    for (; bytes >= 8; bytes -= 8, next += 8, source += 8) {
      *reinterpret_cast<wide*>(next) = *reinterpret_cast<const wide*>(source);
    }
  }
  while (bytes-- > 0) *next++ = *source++;
  return to;
}

void* memmove(void* to, const void* from, std::size_t bytes) {
  if (to <= from) return memcpy(to, from, bytes);
  while (bytes-- > 0) static_cast<char*>(to)[bytes] = static_cast<const char*>(from)[bytes];
  return to;
}

void* memset(void* to, int value, std::size_t bytes) {
  while (bytes-- > 0) static_cast<char*>(to)[bytes] = static_cast<char>(value);
  return to;
}

void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void* to, const void* from,
                                                           std::size_t bytes) {
  memcpy(to, from, bytes);
}

using std::int32_t, std::int64_t, std::uint32_t, std::uint64_t;
using namespace hexagon_runtime;

uint32_t __hexagon_udivsi3(uint32_t a, uint32_t b) { return divide(a, b).quotient; }
uint32_t __hexagon_umodsi3(uint32_t a, uint32_t b) { return divide(a, b).remainder; }
uint64_t __hexagon_udivdi3(uint64_t a, uint64_t b) { return divide(a, b).quotient; }
uint64_t __hexagon_umoddi3(uint64_t a, uint64_t b) { return divide(a, b).remainder; }
int32_t __hexagon_divsi3(int32_t a, int32_t b) { return divide_signed<uint32_t>(a, b).quotient; }
int32_t __hexagon_modsi3(int32_t a, int32_t b) { return divide_signed<uint32_t>(a, b).remainder; }
int64_t __hexagon_divdi3(int64_t a, int64_t b) { return divide_signed<uint64_t>(a, b).quotient; }
int64_t __hexagon_moddi3(int64_t a, int64_t b) { return divide_signed<uint64_t>(a, b).remainder; }
double __hexagon_muldf3(double a, double b) { return multiply_or_divide(a, b, false); }
double __hexagon_divdf3(double a, double b) { return multiply_or_divide(a, b, true); }
// Called under -Os. A double has enough bits for the two roundings to act as one.
float __hexagon_divsf3(float a, float b) { return static_cast<float>(__hexagon_divdf3(a, b)); }
// Called by models in C.
float sqrtf(float x) { return square_root(x); }

// What the activations, softmax and normalisation of a network in doubles need from libm.
double fabs(double x) { return __builtin_fabs(x); }
double exp(double x) { return exponential(x); }
double expm1(double x) { return fabs(x) < 0.35 ? small_expm1(x) : exponential(x) - 1; }
double log(double x) { return logarithm(x); }
double log1p(double x) {
  // The quotient makes up for what rounding 1 + x lost.
  const double kept = (1 + x) - 1;
  return kept == 0 ? x : logarithm(1 + x) * (kept == x ? 1 : x / kept);
}
double tanh(double x) {
  const double grown = expm1(2 * fabs(x));
  return __builtin_copysign(fabs(x) > 20 ? 1 : grown / (grown + 2), x);
}
double sqrt(double x) {
  if (x == 0 || x == __builtin_inf()) return x;
  const double guess = exponential(logarithm(x) / 2);
  return (guess + x / guess) / 2;  // one step of Newton's method
}
}
// NOLINTEND(misc-definitions-in-headers)
