// ONNX's element types of 8 bits or fewer that have no arithmetic. They are only moved and
// converted. Each value takes a byte, whatever its width.
#pragma once

#include <cstdint>
#include <type_traits>

#include "etch/core/element.hpp"

namespace etch {

namespace common {

// Which codes of a small float are not numbers.
enum class special_codes {
  ieee,            // the largest exponent holds the infinities and NaNs
  top_is_nan,      // the largest magnitude is NaN
  minus_zero_nan,  // the code of -0 is NaN
  none,
};

// Encoding rounds to the nearest, ties to even, and saturates.
template <unsigned Exponent, unsigned Fraction, unsigned Bias, special_codes Specials>
struct small_float_format {
  static constexpr bool is_integer = false;
  static constexpr int width = 1 + Exponent + Fraction;
  static constexpr std::uint32_t sign = 1U << (Exponent + Fraction);
  static constexpr std::uint32_t largest = sign - 1 -
                                           (Specials == special_codes::ieee         ? 1U << Fraction
                                            : Specials == special_codes::top_is_nan ? 1U
                                                                                    : 0U);

  ETCH_PER_BUILD static constexpr std::uint32_t encode(float value) {
    const auto bits = bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
    const std::uint32_t negative = bits == magnitude ? 0 : sign;
    if (magnitude > 0x7F800000U) {
      if (Specials == special_codes::none) return sign - negative;
      return Specials == special_codes::minus_zero_nan ? sign : negative | (sign - 1);
    }
    // Below the least normal exponent, more of the significand is dropped.
    constexpr std::uint32_t least = 128 - Bias;
    const std::uint32_t exponent = magnitude >> 23U;
    const std::uint32_t dropped = 23 - Fraction + (exponent < least ? least - exponent : 0);
    const std::uint32_t whole =
        exponent < least ? (magnitude & 0x7FFFFFU) | 0x800000U : magnitude - ((least - 1) << 23U);
    std::uint32_t code = 0;
    if (dropped < 25)
      code = (whole + (1U << (dropped - 1)) - 1 + ((whole >> dropped) & 1U)) >> dropped;
    if (code == 0 && Specials == special_codes::minus_zero_nan) return 0;
    return negative | (code < largest ? code : largest);
  }

  ETCH_PER_BUILD static constexpr float decode(std::uint32_t code) {
    std::uint32_t magnitude = code & (sign - 1);
    std::uint32_t bits = 0;
    if (magnitude > largest || (code == sign && Specials == special_codes::minus_zero_nan)) {
      bits = Specials == special_codes::ieee && magnitude == largest + 1 ? 0x7F800000 : 0x7FC00000;
    } else if (magnitude != 0) {
      std::uint32_t offset = 127 - Bias;
      for (; magnitude >> Fraction == 0; --offset) magnitude <<= 1U;
      bits = (magnitude << (23 - Fraction)) + (offset << 23U);
    }
    return bit_cast<float>(bits | ((code & sign) != 0 ? 0x80000000U : 0));
  }
};

struct float8e4m3fn_format : small_float_format<4, 3, 7, special_codes::top_is_nan> {
  static constexpr const char* name = "float8e4m3fn";
};
struct float8e4m3fnuz_format : small_float_format<4, 3, 8, special_codes::minus_zero_nan> {
  static constexpr const char* name = "float8e4m3fnuz";
};
struct float8e5m2_format : small_float_format<5, 2, 15, special_codes::ieee> {
  static constexpr const char* name = "float8e5m2";
};
struct float8e5m2fnuz_format : small_float_format<5, 2, 16, special_codes::minus_zero_nan> {
  static constexpr const char* name = "float8e5m2fnuz";
};
struct float4e2m1_format : small_float_format<2, 1, 1, special_codes::none> {
  static constexpr const char* name = "float4e2m1";
};

// A power of two. Encoding rounds the magnitude up, and saturates.
struct float8e8m0_format {
  static constexpr const char* name = "float8e8m0";
  static constexpr bool is_integer = false;
  static constexpr int width = 8;

  ETCH_PER_BUILD static constexpr std::uint32_t encode(float value) {
    const std::uint32_t magnitude = bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU;
    if (magnitude > 0x7F000000U) return magnitude > 0x7F800000U ? 0xFF : 0xFE;
    return magnitude <= 0x400000U ? 0 : (magnitude + 0x7FFFFFU) >> 23U;
  }
  ETCH_PER_BUILD static constexpr float decode(std::uint32_t code) {
    return bit_cast<float>(code == 0xFF ? 0x7FC00000U : code == 0 ? 0x400000U : code << 23U);
  }
};

// Encoding keeps the low bits.
template <unsigned Width, bool Signed>
struct small_integer_format {
  static constexpr const char* name =
      Width == 4 ? (Signed ? "int4" : "uint4") : (Signed ? "int2" : "uint2");
  static constexpr bool is_integer = true;
  static constexpr int width = Width;
  static constexpr std::uint32_t mask = (1U << Width) - 1;

  ETCH_PER_BUILD static constexpr std::uint32_t encode(std::int64_t value) {
    return static_cast<std::uint32_t>(value) & mask;
  }
  ETCH_PER_BUILD static constexpr int decode(std::uint32_t code) {
    constexpr std::uint32_t sign = Signed ? 1U << (Width - 1) : 0;
    return static_cast<int>((code & mask) ^ sign) - static_cast<int>(sign);
  }
};

// `etch::convert` makes one from a number.
template <class Format>
struct stored_number {
  using format = Format;
  using number = decltype(Format::decode(0));

  std::uint8_t bits;

  ETCH_PER_BUILD constexpr operator number() const { return Format::decode(bits); }
  ETCH_PER_BUILD static constexpr stored_number from_bits(std::uint32_t pattern) {
    return {static_cast<std::uint8_t>(pattern)};
  }
};

}  // namespace common

using float8e4m3fn = common::stored_number<common::float8e4m3fn_format>;
using float8e4m3fnuz = common::stored_number<common::float8e4m3fnuz_format>;
using float8e5m2 = common::stored_number<common::float8e5m2_format>;
using float8e5m2fnuz = common::stored_number<common::float8e5m2fnuz_format>;
using float8e8m0 = common::stored_number<common::float8e8m0_format>;
using float4e2m1 = common::stored_number<common::float4e2m1_format>;
using int4 = common::stored_number<common::small_integer_format<4, true>>;
using uint4 = common::stored_number<common::small_integer_format<4, false>>;
using int2 = common::stored_number<common::small_integer_format<2, true>>;
using uint2 = common::stored_number<common::small_integer_format<2, false>>;

}  // namespace etch
