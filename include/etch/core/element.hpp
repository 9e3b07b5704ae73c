// Element types, and conversions between them that are defined for every value.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "etch/core/complex.hpp"

namespace etch {

namespace ETCH_BUILD::detail {

// Converts to float, rounding to odd: an inexact result has its last bit set. A second rounding, to
// a narrower float, then gives the same as rounding the original value once.
template <class Wide>
constexpr float round_to_odd(Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) {
    constexpr auto largest = static_cast<Wide>(std::numeric_limits<float>::max());
    if (value > largest || value < -largest)
      return special_float(value > 0 ? 0x7F800000 : 0xFF800000);
    const auto nearest = as_written(static_cast<float>(value));
    const auto back = static_cast<Wide>(nearest);
    if (!(back < value || back > value)) return nearest;
    const bool overshot = (back > value) == (value > 0);
    return bit_cast<float>((bit_cast<std::uint32_t>(nearest) - (overshot ? 1U : 0U)) | 1U);
  } else {
    const bool negative = value < Wide{1} && value != Wide{0};
    auto magnitude = static_cast<std::uint64_t>(value);
    if (negative) magnitude = 0 - magnitude;
    float scale = negative ? -1.0F : 1.0F;
    for (; magnitude >> 24U != 0; scale *= 2) magnitude = (magnitude >> 1U) | (magnitude & 1U);
    return static_cast<float>(static_cast<std::uint32_t>(magnitude)) * scale;
  }
}

}  // namespace ETCH_BUILD::detail

// `common` holds the types that store data. They are outside ETCH_BUILD, and so the same in every
// file.
namespace common {

// storage_types.hpp defines it.
template <class Format>
struct stored_number;

struct float16_format {
  ETCH_PER_BUILD static constexpr std::uint16_t encode(float value) {
    const auto bits = bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
    std::uint32_t half = 0;
    if (magnitude > 0x7F800000U) {
      half = 0x7E00U | ((magnitude >> 13U) & 0x1FFU);
    } else if (magnitude >= 0x47800000U) {
      half = 0x7C00U;
    } else if (magnitude < 0x38800000U) {
      // A float's step at 0.5 is a half's smallest denormal, so the addition does the rounding.
      half = bit_cast<std::uint32_t>(bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    } else {
      half = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    return static_cast<std::uint16_t>(half | ((bits >> 16U) & 0x8000U));
  }

  ETCH_PER_BUILD static constexpr float decode(std::uint32_t half) {
    const std::uint32_t magnitude = half & 0x7FFFU;
    std::uint32_t bits = (magnitude << 13U) + (magnitude >= 0x7C00U ? 0x70000000U : 0x38000000U);
    if (magnitude < 0x400U) {
      bits = bit_cast<std::uint32_t>(detail::hidden_from_clang(static_cast<float>(magnitude)) *
                                     0x1p-24F);
    }
    return bit_cast<float>(bits | ((half & 0x8000U) << 16U));
  }
};

struct bfloat16_format {
  ETCH_PER_BUILD static constexpr std::uint16_t encode(float value) {
    const auto bits = bit_cast<std::uint32_t>(value);
    if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return static_cast<std::uint16_t>(bits >> 16U | 0x40U);
    return static_cast<std::uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
  }

  ETCH_PER_BUILD static constexpr float decode(std::uint32_t half) {
    return bit_cast<float>(half << 16U);
  }
};

// A 16-bit float. Arithmetic happens in float, and is rounded back after each operator.
template <class Format>
struct half_float {
  std::uint16_t bits;

  half_float() = default;
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  ETCH_PER_BUILD constexpr half_float(T value) : bits(Format::encode(narrowed(value))) {}
  ETCH_PER_BUILD constexpr operator float() const { return Format::decode(bits); }

  ETCH_PER_BUILD static constexpr half_float from_bits(std::uint16_t pattern) {
    half_float result{};
    result.bits = pattern;
    return result;
  }

 private:
  ETCH_PER_BUILD static constexpr float narrowed(float value) { return value; }
  template <class T>
  ETCH_PER_BUILD static constexpr float narrowed(T value) {
    return detail::round_to_odd(+value);
  }
};

}  // namespace common

using float16 = common::half_float<common::float16_format>;
using bfloat16 = common::half_float<common::bfloat16_format>;

namespace ETCH_BUILD {

template <class T>
inline constexpr bool is_half = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;
template <class T>
inline constexpr bool is_float = std::is_floating_point_v<T> || is_half<T>;
template <class T>
inline constexpr bool is_integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;
template <class T>
inline constexpr bool is_storage = false;
template <class Format>
inline constexpr bool is_storage<common::stored_number<Format>> = true;

template <class T>
inline constexpr bool is_element =
    std::is_arithmetic_v<T> || is_half<T> || is_storage<T> || is_fixed<T> ||
    (is_complex<T> && (std::is_floating_point_v<real_of<T>> || is_fixed<real_of<T>>));

// The type in which arithmetic on T is carried out.
template <class T>
using computed_as = std::conditional_t<is_half<T>, float, T>;

// The dtype rule: operands agree or the program does not compile. `long` and `long long` (or `int`
// and `long`) of one width are one ONNX type, since toolchains disagree on which is `int64_t`.
template <class A, class B>
inline constexpr bool same_element =
    std::is_same_v<A, B> || (is_integer<A> && is_integer<B> && sizeof(A) == sizeof(B) &&
                             std::is_signed_v<A> == std::is_signed_v<B>);

// ONNX's Cast. Floats truncate toward zero and saturate, NaN becomes 0, and integers wrap. A
// fixed-point number keeps the real value, rounded to nearest and saturated.
template <class To, class From>
ETCH_INLINE constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_storage<From>) {
    return convert<To>(From::format::decode(value.bits));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{0};
  } else if constexpr (is_complex<To> && is_complex<From>) {
    return {convert<real_of<To>>(value.re), convert<real_of<To>>(value.im)};
  } else if constexpr (is_complex<To>) {
    return convert<real_of<To>>(value);
  } else if constexpr (is_fixed<To> && is_fixed<From>) {
    constexpr int more = To::fraction_bits - From::fraction_bits;
    if constexpr (more > 0) {
      return To::from_bits(value.bits * (std::int32_t{1} << more));
    } else {
      return To::from_bits(((value.bits >> (-more - 1)) + 1) >> 1);
    }
  } else if constexpr (is_fixed<From> && !std::is_same_v<To, float>) {
    return convert<To>(static_cast<double>(value));
  } else if constexpr (is_fixed<From>) {
    return static_cast<float>(value);
  } else if constexpr (is_storage<To>) {
    if constexpr (To::format::is_integer) {
      return To::from_bits(To::format::encode(convert<std::int64_t>(value)));
    } else if constexpr (std::is_same_v<From, float>) {
      return To::from_bits(To::format::encode(value));
    } else {
      return To::from_bits(To::format::encode(detail::round_to_odd(+value)));
    }
  } else if constexpr (is_integer<To> && is_float<From>) {
    using limits = std::numeric_limits<To>;
    constexpr To half_range = limits::max() / 2 + 1;
    if (value >= static_cast<From>(half_range) * 2) return limits::max();
    if (value > static_cast<From>(limits::min()))
      return detail::truncated<To>(detail::hidden_from_clang(value));
    return detail::hidden_from_clang(value) < 0 ? limits::min() : To{0};
  } else if constexpr (is_float<To> && !is_float<From>) {
    return detail::hidden_from_clang(static_cast<To>(value));
  } else {
    return static_cast<To>(value);
  }
}

// ONNX's name for an element type.
template <class T>
constexpr const char* dtype_name() {
  if constexpr (is_integer<T>) {
    constexpr const char* names[2][4] = {{"uint8", "uint16", "uint32", "uint64"},
                                         {"int8", "int16", "int32", "int64"}};
    return names[std::is_signed_v<T> ? 1 : 0][sizeof(T) == 8 ? 3 : sizeof(T) / 2];
  } else if constexpr (is_storage<T>) {
    return T::format::name;
  } else if constexpr (is_fixed<T>) {
    return sizeof(T) == 1 ? "q7" : sizeof(T) == 2 ? "q15" : "q31";
  } else if constexpr (is_complex<T>) {
    constexpr const char* fixed_names[] = {"complex_q7", "complex_q15", "complex_q31"};
    return is_fixed<real_of<T>> ? fixed_names[sizeof(T) / 4 % 3]
           : sizeof(T) == 8     ? "complex64"
                                : "complex128";
  } else if constexpr (is_half<T>) {
    return std::is_same_v<T, float16> ? "float16" : "bfloat16";
  } else if constexpr (is_float<T>) {
    return std::is_same_v<T, float> ? "float" : "double";
  } else {
    return "bool";
  }
}

}  // namespace ETCH_BUILD

}  // namespace etch
