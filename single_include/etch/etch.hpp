// etch in one header. SPDX-License-Identifier: Apache-2.0
// Generated from include/ by tools/single_include.py: edit there, then run ./dev format.
#pragma once

#ifndef ETCH_ETCH_HPP
#define ETCH_ETCH_HPP
// The whole library, but for the opt-in headers in interop/.

// Shields the library from what the including file has set up. Each header that users include
// starts with this and ends with leave.hpp, so neither has an include guard.

#if __cplusplus < 201703L
#error "etch needs C++17 or later: compile with -std=c++17"
#endif

// Arduino's headers and Windows' define these.
#pragma push_macro("min")
#pragma push_macro("max")
#pragma push_macro("abs")
#pragma push_macro("round")
#pragma push_macro("word")
#pragma push_macro("small")
#undef min
#undef max
#undef abs
#undef round
#undef word
#undef small

// No macro tells when Clang may regroup float arithmetic, unless it may ignore NaN as well. For
// Hexagon it would also divide wrongly by large numbers. Clang 19 saves the setting only on
// desktops.
#if defined(__clang__)
#if defined(__x86_64__) || defined(__aarch64__)
#pragma float_control(push)
#endif
#pragma clang fp reassociate(off)
#if __clang_major__ >= 18
#pragma clang fp reciprocal(off)
#endif
#endif
// The library.

#ifndef ETCH_CORE_BROKEN_RULES_HPP
#define ETCH_CORE_BROKEN_RULES_HPP
// The messages of the rules that every operator shares. etch.hpp includes this file directly, so
// that compilers do not print a long chain of includes above them.

#ifndef ETCH_CORE_CONFIG_HPP
#define ETCH_CORE_CONFIG_HPP
// Compiler attributes and the settings that a build may override.

#include <cstddef>
#include <type_traits>

#ifndef ETCH_CORE_BUILD_FLAGS_HPP
#define ETCH_CORE_BUILD_FLAGS_HPP
// A linker keeps one copy of each inline function, from any file. If that file was built for a
// newer CPU, or to ignore NaN, every other file would run that copy too. So the library's code
// lives in an inline namespace that is named after such flags, and files share only what they built
// alike.
//
// The types that hold data stay outside it, so that any two files can exchange tensors. Their
// member functions take the name from ETCH_PER_BUILD.

// NOLINTBEGIN(cppcoreguidelines-macro-usage)

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#define ETCH_FAST_MATH 1
#else
#define ETCH_FAST_MATH 0
#endif

// ETCH_BIT(flag) is 1 where the macro `flag` is 1, and otherwise 0.
#define ETCH_SECOND(first, second, ...) second
#define ETCH_SECOND_OF(...) ETCH_SECOND(__VA_ARGS__)
#define ETCH_BIT_1 ~, 1
#define ETCH_BIT_OF(value) ETCH_SECOND_OF(ETCH_BIT_##value, 0, ~)
#define ETCH_BIT(flag) ETCH_BIT_OF(flag)

// Three flags as one octal digit, which keeps the name short in messages.
#define ETCH_OCTAL_000 0
#define ETCH_OCTAL_001 1
#define ETCH_OCTAL_010 2
#define ETCH_OCTAL_011 3
#define ETCH_OCTAL_100 4
#define ETCH_OCTAL_101 5
#define ETCH_OCTAL_110 6
#define ETCH_OCTAL_111 7
#define ETCH_PASTE(a, b, c, d) a##b##c##d
#define ETCH_JOIN(a, b, c, d) ETCH_PASTE(a, b, c, d)
#define ETCH_DIGIT(a, b, c) ETCH_JOIN(ETCH_OCTAL_, ETCH_BIT(a), ETCH_BIT(b), ETCH_BIT(c))
#define ETCH_DIGITS(a, b, c, d, e, f, g, h, i) \
  ETCH_JOIN(ETCH_DIGIT(a, b, c), ETCH_DIGIT(d, e, f), ETCH_DIGIT(g, h, i), )

#if defined(__x86_64__) || defined(__i386__)
#define ETCH_INSTRUCTION_SET                                                                 \
  ETCH_JOIN(ETCH_DIGITS(__SSE2__, __SSE3__, __SSSE3__, __SSE4_1__, __SSE4_2__, __SSE4A__,    \
                        __POPCNT__, __LZCNT__, __MOVBE__),                                   \
            ETCH_DIGITS(__AVX__, __AVX2__, __FMA__, __FMA4__, __XOP__, __F16C__, __BMI__,    \
                        __BMI2__, __AVXVNNI__),                                              \
            ETCH_DIGITS(__AVX512F__, __AVX512VL__, __AVX512BW__, __AVX512DQ__, __AVX512CD__, \
                        __AVX512VBMI__, __AVX512VBMI2__, __AVX512VNNI__, __AVX512FP16__),    \
            ETCH_DIGITS(__AVX512BF16__, __AVX512IFMA__, __AVX512VPOPCNTDQ__, __AVXIFMA__,    \
                        __AVXVNNIINT8__, __AVX10_2__, __GFNI__, __TBM__, __APX_F__))
#elif defined(__aarch64__)
#define ETCH_INSTRUCTION_SET                                                               \
  ETCH_DIGITS(__ARM_FEATURE_DOTPROD, __ARM_FEATURE_MATMUL_INT8, __ARM_FEATURE_QRDMX,       \
              __ARM_FEATURE_FP16_VECTOR_ARITHMETIC, __ARM_FEATURE_BF16, __ARM_FEATURE_SVE, \
              __ARM_FEATURE_SVE2, __ARM_FEATURE_SHA3, __ARM_FEATURE_COMPLEX)
#elif defined(__arm__)
#if defined(__ARM_FP)
#define ETCH_ARM_UNITS ETCH_JOIN(_, __ARM_FP, _, ETCH_ARM_VECTORS)
#else
#define ETCH_ARM_UNITS ETCH_JOIN(_, 0, _, ETCH_ARM_VECTORS)
#endif
#if defined(__ARM_FEATURE_MVE)
#define ETCH_ARM_VECTORS __ARM_FEATURE_MVE
#else
#define ETCH_ARM_VECTORS 0
#endif
#define ETCH_INSTRUCTION_SET                                                               \
  ETCH_JOIN(__ARM_ARCH,                                                                    \
            ETCH_DIGITS(__thumb__, __thumb2__, __ARM_FEATURE_DSP, __ARM_FEATURE_UNALIGNED, \
                        __ARM_FEATURE_IDIV, __ARM_FEATURE_FMA, __ARM_NEON, __ARM_PCS_VFP,  \
                        __ARM_FEATURE_NUMERIC_MAXMIN),                                     \
            ETCH_ARM_UNITS, )
#elif defined(__hexagon__) && defined(__HVX__)
#define ETCH_INSTRUCTION_SET ETCH_JOIN(__HEXAGON_ARCH__, __HVX_ARCH__, _, __HVX_LENGTH__)
#elif defined(__hexagon__)
#define ETCH_INSTRUCTION_SET __HEXAGON_ARCH__
#else
#define ETCH_INSTRUCTION_SET                                                                   \
  ETCH_DIGITS(__riscv_mul, __riscv_fdiv, __riscv_compressed, __riscv_vector, __wasm_simd128__, \
              __ALTIVEC__, __VSX__, __POWER8_VECTOR__, __POWER9_VECTOR__)
#endif

#define ETCH_BUILD                                                                       \
  ETCH_JOIN(b, ETCH_DIGIT(ETCH_FAST_MATH, __FINITE_MATH_ONLY__, __NO_SIGNED_ZEROS__), _, \
            ETCH_INSTRUCTION_SET)

#define ETCH_QUOTE(text) #text
#define ETCH_QUOTED(macro) ETCH_QUOTE(macro)
#define ETCH_PER_BUILD __attribute__((abi_tag(ETCH_QUOTED(ETCH_BUILD))))

// NOLINTEND(cppcoreguidelines-macro-usage)

#if defined(__clang__)
#pragma clang diagnostic ignored "-Winline-namespace-reopened-noninline"
#endif

namespace etch {
inline namespace ETCH_BUILD ETCH_PER_BUILD {}
}  // namespace etch
#endif  // ETCH_CORE_BUILD_FLAGS_HPP

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#if defined(__clang__)
#define ETCH_NOINLINE __attribute__((noinline))
#define ETCH_INDEPENDENT_ITERATIONS
#else
// Without `noclone`, -O3 would copy a shared loop for each caller's constants.
#define ETCH_NOINLINE __attribute__((noinline, noclone))
#define ETCH_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif
#define ETCH_UNROLL _Pragma("GCC unroll 16")
#define ETCH_UNROLL_BY_FOUR _Pragma("GCC unroll 4")

// Without an optimiser, or with a sanitiser, forced inlining only inflates frames and build times.
#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define ETCH_LAMBDA __attribute__((always_inline))
#else
#define ETCH_LAMBDA
#endif
#define ETCH_INLINE ETCH_LAMBDA inline

// For a symbol that no other shared library may replace.
#if defined(_WIN32)
#define ETCH_HIDDEN
#else
#define ETCH_HIDDEN __attribute__((visibility("hidden")))
#endif

#if !defined(ETCH_HOSTED)
#if __STDC_HOSTED__ && (defined(__unix__) || defined(__APPLE__) || defined(_WIN32))
#define ETCH_HOSTED 1
#else
#define ETCH_HOSTED 0
#endif
#endif

// The most stack that one hand-written assignment spends on temporaries.
#if !defined(ETCH_STACK_SCRATCH_BYTES)
#define ETCH_STACK_SCRATCH_BYTES (ETCH_HOSTED ? 1024 * 1024 : 4096)
#endif
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD {

using index_t = std::ptrdiff_t;

inline constexpr int max_rank = 8;
inline constexpr index_t stack_scratch_limit = ETCH_STACK_SCRATCH_BYTES;

// Before GCC 11, only a cast to an infinity or a NaN is a constant expression.
template <class To, class From>
ETCH_INLINE constexpr To bit_cast(const From& from) {
#if defined(__clang__) || __GNUC__ >= 11
  return __builtin_bit_cast(To, from);
#else
  static_assert(sizeof(To) == sizeof(From));
  if constexpr (std::is_floating_point_v<To> && std::is_unsigned_v<From>) {
    constexpr From sign = From{1} << (8 * sizeof(From) - 1);
    constexpr From infinite = sign - (From{1} << (sizeof(From) == 4 ? 23 : 52));
    if (__builtin_is_constant_evaluated() && (from & ~sign) >= infinite) {
      const To size = (from & ~sign) == infinite ? __builtin_inff() : __builtin_nanf("");
      return from >= sign ? -size : size;
    }
  }
  To to{};
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
#endif
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_CORE_CONFIG_HPP

namespace etch::ETCH_BUILD::detail {

template <class... T>
inline constexpr bool never = false;

// Each rule is a template of its own, so that the compiler prints the types or shapes at fault.
template <class... Types>
constexpr void mixed_element_types() {
  static_assert(never<Types...>,
                "etch: the operands have different element types, and ONNX never promotes; "
                "convert one with etch::cast<T>()");
}
template <class Element>
constexpr void floating_literal_with() {
  static_assert(never<Element>,
                "etch: a floating literal would lose its fraction in an integer tensor; write an "
                "integer, or convert the tensor with etch::cast<float>()");
}
template <class Function, class Element>
constexpr void not_defined_for() {
  static_assert(never<Element>, "etch: this function is not defined for this element type");
}
template <class... Shapes>
constexpr void cannot_broadcast() {
  static_assert(never<Shapes...>,
                "etch: these shapes do not broadcast; counted from the last axis, extents must be "
                "equal or 1");
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_CORE_BROKEN_RULES_HPP

#ifndef ETCH_CORE_TENSOR_HPP
#define ETCH_CORE_TENSOR_HPP
// A tensor that owns its elements, in row-major order, inside the object itself.

#include <initializer_list>

#ifndef ETCH_CORE_VIEW_HPP
#define ETCH_CORE_VIEW_HPP
// A tensor over memory that the caller owns.

#include <array>

#ifndef ETCH_CORE_ELEMENT_HPP
#define ETCH_CORE_ELEMENT_HPP
// Element types, and conversions between them that are defined for every value.

#include <cstdint>
#include <limits>
#include <type_traits>

#ifndef ETCH_CORE_BARRIERS_HPP
#define ETCH_CORE_BARRIERS_HPP
// The library's compiler barriers. Each is free at run time, and gives its argument back.

#include <cstdint>
#include <type_traits>

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#if defined(__SSE2__)
#define ETCH_FLOAT_REGISTER "v"
#elif defined(__aarch64__)
#define ETCH_FLOAT_REGISTER "w"
#elif defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
#define ETCH_FLOAT_REGISTER "t"
#else
#define ETCH_FLOAT_REGISTER "r"
#endif
// An x86 instruction in the encoding that the flags ask for.
#if defined(__AVX__)
#define ETCH_X86(sse, avx) avx
#else
#define ETCH_X86(sse, avx) sse
#endif
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::detail {

// A scalar, a pointer or a compiler's vector, of which the optimiser knows nothing but that it
// depends on `also`.
template <class T, class Also = std::nullptr_t>
ETCH_INLINE T opaque(T value, [[maybe_unused]] Also also = nullptr) {
#if defined(__arm__)
  constexpr bool in_general_register = std::is_scalar_v<T> && !std::is_same_v<T, float>;
#else
  constexpr bool in_general_register = std::is_scalar_v<T> && !std::is_floating_point_v<T>;
#endif
  if constexpr (in_general_register && std::is_same_v<Also, T>) {
    __asm__("" : "+r"(value) : "r"(also));
  } else if constexpr (in_general_register) {
    __asm__("" : "+r"(value));
#if defined(__arm__)
  } else if constexpr (!std::is_scalar_v<T> && std::is_same_v<Also, T>) {
    __asm__("" : "+w"(value) : "w"(also));
  } else if constexpr (!std::is_scalar_v<T>) {
    __asm__("" : "+w"(value));
#endif
  } else if constexpr (std::is_same_v<Also, T>) {
    __asm__("" : "+" ETCH_FLOAT_REGISTER(value) : ETCH_FLOAT_REGISTER(also));
  } else {
    __asm__("" : "+" ETCH_FLOAT_REGISTER(value));
  }
  return value;
}

// Under -ffast-math and its parts, every GCC and Clang regroups float arithmetic and takes infinity
// for an error. Neither looks through this. A back end's vectors apply it to each operation, so
// code needs it only for scalars.
template <class T>
ETCH_INLINE constexpr T as_written(T value) {
  if constexpr (ETCH_FAST_MATH != 0 && !std::is_class_v<T> && !std::is_integral_v<T>) {
    if (!__builtin_is_constant_evaluated()) return opaque(value);
  }
  return value;
}

// Clang 19 changes the results of some float code, whatever the flags, unless it goes through this.
// - For Helium it turns `0 > x` into the condition "less", which holds for NaN, also in scalar
//   loops that it vectorises. It also merges a conversion between integers and floats with a
//   product by a power of two, and then often encodes the wrong power.
// - For Hexagon it turns `a > b ? a : b` into a maximum that drops NaN, and `a < b || a > b` into
//   `a != b`.
template <class T>
ETCH_INLINE constexpr T hidden_from_clang(T value) {
#if defined(__clang__) && \
    (defined(__hexagon__) || (defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)))
  if constexpr (std::is_same_v<T, bool> || std::is_floating_point_v<T>) {
    if (!__builtin_is_constant_evaluated()) return opaque(value);
  }
#endif
  return value;
}

// Calls `access`, which no other use of memory may overtake. GCC 12 takes a Helium load or store to
// touch only its first element, and so moves it past accesses to the others.
template <class Access>
ETCH_INLINE auto fenced(Access access) {
#if !defined(__clang__)
  struct fence {
    ETCH_INLINE fence() { __asm__ volatile("" ::: "memory"); }
    ETCH_INLINE ~fence() { __asm__ volatile("" ::: "memory"); }
  } const around;
#endif
  return access();
}

// A correctly rounded a / b, which fast maths would turn into a product with a reciprocal.
template <class V>
ETCH_INLINE constexpr V quotient(V a, V b) {
  if constexpr (ETCH_FAST_MATH != 0 && !std::is_class_v<V>) {
    if (!__builtin_is_constant_evaluated()) return opaque(opaque(a) / opaque(b, a));
  }
  return a / b;
}

// The float with these bits, which may be infinite or NaN even under fast maths.
ETCH_INLINE constexpr float special_float(std::uint32_t bits) {
  return bit_cast<float>(ETCH_FAST_MATH != 0 && !__builtin_is_constant_evaluated() ? opaque(bits)
                                                                                   : bits);
}

ETCH_INLINE constexpr float positive_infinity() { return special_float(0x7F800000); }
ETCH_INLINE constexpr float not_a_number() { return special_float(0x7FC00000); }

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_CORE_BARRIERS_HPP

#ifndef ETCH_CORE_STORAGE_TYPES_HPP
#define ETCH_CORE_STORAGE_TYPES_HPP
// ONNX's element types of 8 bits or fewer that have no arithmetic. They are only moved and
// converted. Each value takes a byte, whatever its width.

#include <cstdint>
#include <type_traits>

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

namespace ETCH_BUILD {

template <class T>
inline constexpr bool is_storage = false;
template <class Format>
inline constexpr bool is_storage<common::stored_number<Format>> = true;

}  // namespace ETCH_BUILD

}  // namespace etch
#endif  // ETCH_CORE_STORAGE_TYPES_HPP

namespace etch {

namespace ETCH_BUILD::detail {

// Rounding a wide value to odd first lets a later, narrower rounding act as the only one.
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

// Parts of the types that hold data, which are the same in every build.
namespace common {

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

// A storage type: arithmetic happens in float and is rounded back after each operator.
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
inline constexpr bool is_element = std::is_arithmetic_v<T> || is_half<T> || is_storage<T>;

// The type in which arithmetic on T is carried out.
template <class T>
using computed_as = std::conditional_t<is_half<T>, float, T>;

// The dtype rule: operands agree or the program does not compile. `long` and `long long` (or `int`
// and `long`) of one width are one ONNX type, since toolchains disagree on which is `int64_t`.
template <class A, class B>
inline constexpr bool same_element =
    std::is_same_v<A, B> || (is_integer<A> && is_integer<B> && sizeof(A) == sizeof(B) &&
                             std::is_signed_v<A> == std::is_signed_v<B>);

// ONNX's Cast. Floats truncate toward zero and saturate, NaN becomes 0, and integers wrap.
template <class To, class From>
ETCH_INLINE constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_storage<From>) {
    return convert<To>(From::format::decode(value.bits));
  } else if constexpr (is_storage<To>) {
    if constexpr (To::format::is_integer) {
      return To::from_bits(To::format::encode(convert<std::int64_t>(value)));
    } else if constexpr (std::is_same_v<From, float>) {
      return To::from_bits(To::format::encode(value));
    } else {
      return To::from_bits(To::format::encode(detail::round_to_odd(+value)));
    }
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{0};
  } else if constexpr (is_integer<To> && is_float<From>) {
    using limits = std::numeric_limits<To>;
    constexpr To half_range = limits::max() / 2 + 1;
    if (value >= static_cast<From>(half_range) * 2) return limits::max();
    if (value > static_cast<From>(limits::min()))
      return static_cast<To>(detail::hidden_from_clang(value));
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
#endif  // ETCH_CORE_ELEMENT_HPP

#ifndef ETCH_CORE_LAYOUT_HPP
#define ETCH_CORE_LAYOUT_HPP
// Where elements lie in memory, and how each view changes that. Like the shape rules, these serve
// the templates, run-time extents and the importer.

#ifndef ETCH_CORE_SHAPE_RULES_HPP
#define ETCH_CORE_SHAPE_RULES_HPP
// ONNX's shape rules. The templates call them at compile time, bounded extents call them at run
// time, and the importer calls them too, so that the three cannot disagree.

#include <cstdint>

#ifndef ETCH_CORE_DIMS_HPP
#define ETCH_CORE_DIMS_HPP
// Extents as plain values. The shape rules work on these, at compile time and at run time alike.

namespace etch::ETCH_BUILD {

// An extent that is known only at run time and is at most `bound`. Negative numbers encode these.
constexpr index_t upto(index_t bound) { return -bound - 1; }
constexpr bool is_bounded(index_t extent) { return extent < 0; }
constexpr index_t bound_of(index_t extent) { return is_bounded(extent) ? -extent - 1 : extent; }

// One number per axis: extents, strides, or a list of axes.
struct dims {
  int rank = 0;
  index_t value[max_rank] = {};

  constexpr index_t& operator[](index_t axis) { return value[axis]; }
  constexpr index_t operator[](index_t axis) const { return value[axis]; }
  [[nodiscard]] constexpr const index_t* begin() const { return value; }
  [[nodiscard]] constexpr const index_t* end() const { return value + rank; }
  constexpr void push_back(index_t item) { value[rank++] = item; }

  friend constexpr bool operator==(const dims& a, const dims& b) {
    for (int axis = 0; axis < a.rank && axis < b.rank; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return a.rank == b.rank;
  }
  friend constexpr bool operator!=(const dims& a, const dims& b) { return !(a == b); }
};

// A set of axes, one bit each.
using axis_set = unsigned;
constexpr axis_set only(index_t axis) { return 1U << static_cast<unsigned>(axis); }
constexpr axis_set all_axes(int rank) { return only(rank) - 1; }
constexpr bool contains(axis_set axes, index_t axis) { return (axes & only(axis)) != 0; }

constexpr int bounded_count(const dims& extents) {
  int count = 0;
  for (const index_t extent : extents) count += is_bounded(extent) ? 1 : 0;
  return count;
}

constexpr dims bounds_of(dims extents) {
  for (int axis = 0; axis < extents.rank; ++axis) extents[axis] = bound_of(extents[axis]);
  return extents;
}

// The number of elements, with each bounded extent at its bound.
constexpr index_t element_count(const dims& extents) {
  index_t count = 1;
  for (const index_t extent : extents) count *= bound_of(extent);
  return count;
}

// The integer arithmetic of the rules. The importer overloads these for symbolic extents.
constexpr index_t min_of(index_t a, index_t b) { return a < b ? a : b; }
constexpr index_t max_of(index_t a, index_t b) { return a < b ? b : a; }
constexpr index_t floor_div(index_t a, index_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
template <class Extent>
constexpr Extent ceil_div(const Extent& a, index_t positive) {
  return floor_div(a + (positive - 1), positive);
}
constexpr index_t round_up(index_t a, index_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_CORE_DIMS_HPP

namespace etch::ETCH_BUILD::rules {

// A rule's answer. When `ok` is false, `extents` is only a stand-in.
struct outcome {
  bool ok = true;
  dims extents;
};

constexpr bool is_axis(index_t axis, int rank) { return axis >= -rank && axis < rank; }
constexpr int from_front(index_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

constexpr bool are_distinct_axes(const dims& axes, int rank) {
  axis_set seen = 0;
  for (const index_t axis : axes) {
    if (!is_axis(axis, rank) || contains(seen, from_front(axis, rank))) return false;
    seen |= only(from_front(axis, rank));
  }
  return true;
}

constexpr axis_set as_set(const dims& axes, int rank) {
  axis_set set = 0;
  for (const index_t axis : axes) set |= is_axis(axis, rank) ? only(from_front(axis, rank)) : 0;
  return set;
}

// Whether two extents can be equal, if only at run time.
constexpr bool may_equal(index_t a, index_t b) {
  if (is_bounded(a) == is_bounded(b)) return is_bounded(a) || a == b;
  return is_bounded(a) ? b <= bound_of(a) : a <= bound_of(b);
}

// The extent at `axis` once `extents` is padded in front with ones up to `rank`.
constexpr index_t aligned(const dims& extents, int rank, int axis) {
  const int own = axis - (rank - extents.rank);
  return own < 0 ? 1 : extents[own];
}

// Multidirectional broadcasting. A bounded extent may turn out to be 1, so it is settled later.
constexpr outcome broadcast(const dims& a, const dims& b) {
  outcome result;
  const int rank = a.rank < b.rank ? b.rank : a.rank;
  for (int axis = 0; axis < rank; ++axis) {
    const index_t left = aligned(a, rank, axis);
    const index_t right = aligned(b, rank, axis);
    if (left == 1 || right == 1) {
      result.extents.push_back(left == 1 ? right : left);
    } else if (is_bounded(left) && is_bounded(right)) {
      result.extents.push_back(upto(max_of(bound_of(left), bound_of(right))));
    } else {
      result.ok = result.ok && (is_bounded(left) || is_bounded(right) || left == right);
      result.extents.push_back(is_bounded(left) ? right : left);
    }
  }
  return result;
}

// Unidirectional broadcasting: `from` stretches, `to` does not.
constexpr bool stretches_to(const dims& from, const dims& to) {
  for (int axis = 0; axis < to.rank; ++axis) {
    const index_t extent = aligned(from, to.rank, axis);
    if (extent != 1 && !may_equal(extent, to[axis])) return false;
  }
  return from.rank <= to.rank;
}

constexpr bool is_permutation(const dims& axes, int rank) {
  return axes.rank == rank && are_distinct_axes(axes, rank);
}

constexpr dims permute(const dims& values, const dims& axes) {
  dims result;
  for (const index_t axis : axes) result.push_back(values[from_front(axis, values.rank)]);
  return result;
}

constexpr dims inverse_permutation(const dims& axes) {
  dims result = axes;
  for (int axis = 0; axis < axes.rank; ++axis) result[from_front(axes[axis], axes.rank)] = axis;
  return result;
}

constexpr bool may_reshape(const dims& from, const dims& to) {
  const auto count = [](const dims& extents) {
    return bounded_count(extents) > 0 ? upto(element_count(extents)) : element_count(extents);
  };
  return may_equal(count(from), count(to));
}

constexpr dims without(const dims& values, axis_set axes) {
  dims result;
  for (int axis = 0; axis < values.rank; ++axis) {
    if (!contains(axes, axis)) result.push_back(values[axis]);
  }
  return result;
}

// Inserts `filler` so that it lands at each of `axes` of the result.
constexpr dims with_inserted(const dims& values, axis_set axes, index_t filler) {
  dims result;
  for (int next = 0; next < values.rank || contains(axes, result.rank);) {
    result.push_back(contains(axes, result.rank) ? filler : values[next++]);
  }
  return result;
}

constexpr axis_set unit_axes(const dims& extents) {
  axis_set axes = 0;
  for (int axis = 0; axis < extents.rank; ++axis) axes |= extents[axis] == 1 ? only(axis) : 0;
  return axes;
}

// Reduced axes stay, with extent 1, as with ONNX's default `keepdims`.
constexpr dims reduce(dims extents, axis_set axes) {
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (contains(axes, axis)) extents[axis] = 1;
  }
  return extents;
}

template <class Extent>
struct slice_range {
  Extent start;
  Extent count;
};

// Slice, once negative positions have had the extent added: clamps them, then counts the steps.
template <class Extent>
constexpr slice_range<Extent> clamp_slice(const Extent& extent, const Extent& start,
                                          const Extent& stop, index_t step) {
  const Extent zero(0);
  if (step > 0) {
    const Extent first = min_of(max_of(start, zero), extent);
    return {first, ceil_div(max_of(min_of(stop, extent) - first, zero), step)};
  }
  const Extent first = min_of(max_of(start, zero), extent - 1);
  return {first, ceil_div(max_of(first - max_of(stop, Extent(-1)), zero), -step)};
}

// Brings a position or a step, which may be INT64_MAX, into a range where nothing overflows.
constexpr index_t saturate(std::int64_t position, index_t bound) {
  const std::int64_t limit = std::int64_t{bound} + 1;
  return static_cast<index_t>(position > limit ? limit : position < -limit ? -limit : position);
}

constexpr slice_range<index_t> slice(index_t extent, std::int64_t start, std::int64_t stop,
                                     std::int64_t step) {
  return clamp_slice<index_t>(extent, saturate(start, extent) + (start < 0 ? extent : 0),
                              saturate(stop, extent) + (stop < 0 ? extent : 0),
                              saturate(step, extent));
}

constexpr outcome concat(const dims& a, const dims& b, int axis) {
  outcome result{a.rank == b.rank, a};
  for (int other = 0; result.ok && other < a.rank; ++other) {
    if (other == axis) {
      const index_t sum = bound_of(a[axis]) + bound_of(b[axis]);
      result.extents[axis] = is_bounded(a[axis]) || is_bounded(b[axis]) ? upto(sum) : sum;
    } else {
      result.ok = may_equal(a[other], b[other]);
      if (!is_bounded(b[other])) result.extents[other] = b[other];
    }
  }
  return result;
}

// MatMul of operands with at least two axes each: the leading axes broadcast.
constexpr outcome matmul(dims a, dims b) {
  const index_t rows = a[a.rank - 2];
  const index_t columns = b[b.rank - 1];
  const bool depths_agree = may_equal(a[a.rank - 1], b[b.rank - 2]);
  a.rank -= 2;
  b.rank -= 2;
  outcome result = broadcast(a, b);
  result.ok = result.ok && depths_agree;
  result.extents.push_back(rows);
  result.extents.push_back(columns);
  return result;
}

}  // namespace etch::ETCH_BUILD::rules
#endif  // ETCH_CORE_SHAPE_RULES_HPP

namespace etch {

namespace ETCH_BUILD {

struct layout {
  dims strides;          // in elements, with every bounded extent at its bound; 0 stretches an axis
  axis_set dynamic = 0;  // strides that have to be worked out at run time
  bool packed = false;   // no gaps and no repeats, whatever the bounded extents turn out to be

  // As an aggregate, GCC 9 would lose track of it in constant expressions.
  constexpr layout() = default;
  constexpr layout(const dims& steps, axis_set unknown = 0, bool is_packed = false)
      : strides(steps), dynamic(unknown), packed(is_packed) {}
};

}  // namespace ETCH_BUILD

// Storage orders. `of(rank)` lists the axes from the outermost in memory to the innermost.
struct row_major_order {
  ETCH_PER_BUILD static constexpr dims of(int rank) {
    dims axes;
    for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
    return axes;
  }
};

struct channels_last_order {
  ETCH_PER_BUILD static constexpr dims of(int rank) {
    dims axes = row_major_order::of(rank);
    for (int axis = 1; axis < rank; ++axis) axes[axis] = axis + 1 < rank ? axis + 1 : 1;
    return axes;
  }
};

template <index_t... Axes>
struct order {
  ETCH_PER_BUILD static constexpr dims of(int /*rank*/) { return {sizeof...(Axes), {Axes...}}; }
};

namespace ETCH_BUILD::rules {

constexpr layout dense_layout(const dims& extents, const dims& order) {
  layout result{extents, 0, true};
  index_t stride = 1;
  bool dynamic = false;
  for (int position = order.rank - 1; position >= 0; --position) {
    const index_t axis = order[position];
    result.strides[axis] = extents[axis] == 1 ? 0 : stride;
    if (dynamic && extents[axis] != 1) result.dynamic |= only(axis);
    stride *= bound_of(extents[axis]);
    dynamic = dynamic || is_bounded(extents[axis]);
  }
  return result;
}

constexpr layout dense_layout(const dims& extents) {
  return dense_layout(extents, row_major_order::of(extents.rank));
}

// Whether `actual` is provably the dense layout of `extents` in `order`.
constexpr bool is_dense(const layout& actual, const dims& extents, const dims& order) {
  const layout dense = dense_layout(extents, order);
  if (actual.dynamic != dense.dynamic || (dense.dynamic != 0 && !actual.packed)) return false;
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (extents[axis] != 1 && actual.strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

constexpr bool is_dense(const layout& actual, const dims& extents) {
  return is_dense(actual, extents, row_major_order::of(extents.rank));
}

// The axes from the longest stride to the shortest. Stretched axes come first.
constexpr dims memory_order(const layout& actual) {
  const auto outside = [&](index_t a, index_t b) {
    const index_t left = max_of(actual.strides[a], -actual.strides[a]);
    const index_t right = max_of(actual.strides[b], -actual.strides[b]);
    return right != 0 && (left == 0 || left > right);
  };
  dims axes = row_major_order::of(actual.strides.rank);
  for (int sorted = 1; sorted < axes.rank; ++sorted) {
    for (int at = sorted; at > 0 && outside(axes[at], axes[at - 1]); --at) {
      const index_t moved = axes[at];
      axes[at] = axes[at - 1];
      axes[at - 1] = moved;
    }
  }
  return axes;
}

// The layout whose axis `i` is axis `sources[i]` of `from`, or a new unit axis where that is -1.
constexpr layout rearranged_layout(const layout& from, const dims& sources) {
  layout result{sources, 0, from.packed};
  for (int axis = 0; axis < sources.rank; ++axis) {
    const index_t source = sources[axis];
    result.strides[axis] = source < 0 ? 0 : from.strides[source];
    if (source >= 0 && contains(from.dynamic, source)) result.dynamic |= only(axis);
  }
  return result;
}

constexpr layout sliced_layout(layout from, int axis, index_t count, index_t step) {
  from.strides[axis] = count == 1 ? 0 : from.strides[axis] * step;
  if (count == 1) from.dynamic &= ~only(axis);
  from.packed = false;
  return from;
}

// `contested` holds the axes of `to` on which a bounded extent may prove to be a stretched 1.
constexpr layout stretched_layout(const layout& from, const dims& extents, const dims& to,
                                  axis_set contested) {
  layout result{to, 0, from.packed};
  for (int axis = 0; axis < to.rank; ++axis) {
    const int source = axis - (to.rank - extents.rank);
    const index_t extent = aligned(extents, to.rank, axis);
    const bool uncertain = is_bounded(extent) && contains(contested, axis);
    result.strides[axis] = extent == 1 ? 0 : from.strides[source];
    if (extent != 1 && (uncertain || contains(from.dynamic, source))) result.dynamic |= only(axis);
    if (uncertain || (extent == 1 && to[axis] != 1)) result.packed = false;
  }
  return result;
}

struct reshaped {
  bool is_view = false;  // false: the elements have to be copied first
  layout result;
};

// Walks both shapes from the innermost axis, merging source axes only where they are contiguous.
constexpr reshaped reshaped_layout(const layout& from, const dims& extents, const dims& to) {
  if (element_count(extents) == 0 || is_dense(from, extents)) return {true, dense_layout(to)};
  layout result{to, 0, from.packed};
  if (from.dynamic != 0 || bounded_count(extents) + bounded_count(to) > 0) {
    for (int axis = 0; axis < to.rank; ++axis) result.strides[axis] = 0;
    for (const index_t stride : from.strides) {
      if (stride != 0) return {false, result};
    }
    return {from.dynamic == 0, result};
  }
  int source = extents.rank;
  index_t remaining = 1;
  index_t stride = 0;
  for (int axis = to.rank - 1; axis >= 0; --axis) {
    while (remaining % to[axis] != 0 && source > 0) {
      if (extents[--source] == 1) continue;
      if (remaining == 1) stride = from.strides[source];
      if (from.strides[source] != stride * remaining) return {false, result};
      remaining *= extents[source];
    }
    result.strides[axis] = to[axis] == 1 ? 0 : stride;
    stride *= to[axis];
    remaining /= to[axis];
  }
  return {true, result};
}

}  // namespace ETCH_BUILD::rules
}  // namespace etch
#endif  // ETCH_CORE_LAYOUT_HPP

#ifndef ETCH_CORE_SHAPE_HPP
#define ETCH_CORE_SHAPE_HPP
// Extents as types, and the storage that the bounded ones need.

#include <type_traits>
#include <utility>

#ifndef ETCH_CORE_STATUS_HPP
#define ETCH_CORE_STATUS_HPP
// Run-time faults: returned by planned code, handed to one handler by hand-written code.

#if ETCH_HOSTED
#include <cstdio>
#include <cstdlib>
#endif

namespace etch {

// The numbers are part of the generated C interface.
enum class status : int {
  ok = 0,
  size_mismatch = 1,
  size_past_bound = 2,
  index_out_of_range = 3,
  invalid_value = 4,
  no_temporary = 5,
  cancelled = 6,
  damaged_weights = 7,
  foreign_weights = 8,
};

namespace ETCH_BUILD {

constexpr const char* describe(status code) {
  switch (code) {
    case status::ok:
      return "ok";
    case status::size_mismatch:
      return "run-time sizes disagree";
    case status::size_past_bound:
      return "a run-time size is negative or past its bound";
    case status::index_out_of_range:
      return "an index is out of range";
    case status::invalid_value:
      return "an operand has a value that its operator does not allow";
    case status::cancelled:
      return "a function of the caller's stopped the call";
    case status::damaged_weights:
      return "the weights are damaged, cut short or misaligned";
    case status::foreign_weights:
      return "the weights were made for other code";
    case status::no_temporary:
      return "the destination overlaps an operand, and a temporary would pass "
             "ETCH_STACK_SCRATCH_BYTES: assign to another tensor";
  }
  return "unknown status";
}

}  // namespace ETCH_BUILD

// What a generated model returns. `where` names the dimension or the node at fault.
struct [[nodiscard]] result {
  status code = status::ok;
  const char* where = "";

  [[nodiscard]] ETCH_PER_BUILD constexpr bool ok() const { return code == status::ok; }
};

}  // namespace etch

#if defined(ETCH_FAULT_HANDLER)
void ETCH_FAULT_HANDLER(etch::status code, const char* message);
#endif

namespace etch {

namespace ETCH_BUILD {

// A handler may throw, jump or reset. If it returns, the program stops: there is no right result.
[[noreturn]] ETCH_NOINLINE inline void fault(status code) {
  const char* volatile message = describe(code);  // volatile, so that a debugger finds it
#if defined(ETCH_FAULT_HANDLER)
  ::ETCH_FAULT_HANDLER(code, message);
#endif
#if ETCH_HOSTED
  std::fprintf(stderr, "etch: %s\n", message);
  std::abort();
#else
  static_cast<void>(message);
  __builtin_trap();
#endif
}

}  // namespace ETCH_BUILD

}  // namespace etch
#endif  // ETCH_CORE_STATUS_HPP

namespace etch {

template <index_t... Extents>
struct shape {
  static constexpr int rank = sizeof...(Extents);
  static_assert(rank <= max_rank, "etch: a tensor has at most 8 axes");

  static constexpr dims extents{rank, {Extents...}};
  static constexpr bool is_static = (!is_bounded(Extents) && ...);
  static constexpr index_t capacity = (bound_of(Extents) * ... * 1);
};

namespace ETCH_BUILD {

// A list of axes or numbers that is a template argument.
template <index_t... Values>
inline constexpr dims dims_of{sizeof...(Values), {Values...}};

}  // namespace ETCH_BUILD

namespace ETCH_BUILD::detail {

template <const dims& Extents, int... Axes>
shape<Extents[Axes]...> shape_from_axes(std::integer_sequence<int, Axes...>);

template <const dims& Extents>
using shape_from =
    decltype(shape_from_axes<Extents>(std::make_integer_sequence<int, Extents.rank>{}));

// `declared` with its bounded extents replaced, in order, by `sizes`.
ETCH_NOINLINE constexpr dims with_sizes(dims declared, const dims& sizes) {
  int next = 0;
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (is_bounded(declared[axis])) declared[axis] = sizes[next++];
  }
  return declared;
}

ETCH_INLINE constexpr bool within(index_t size, index_t bound) {
  return size >= 0 && size <= bound;
}

ETCH_NOINLINE constexpr status check_extents(const dims& actual, const dims& declared) {
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (!is_bounded(declared[axis]) && actual[axis] != declared[axis]) return status::size_mismatch;
    if (!within(actual[axis], bound_of(declared[axis]))) return status::size_past_bound;
  }
  return status::ok;
}

constexpr bool fits(const dims& actual, const dims& declared) {
  return check_extents(actual, declared) == status::ok;
}

// The bounds of the bounded extents, in order.
constexpr dims bounded_only(const dims& extents) {
  dims bounds;
  for (const index_t extent : extents) {
    if (is_bounded(extent)) bounds.push_back(bound_of(extent));
  }
  return bounds;
}

template <class Shape, int Count>
constexpr bool takes_sizes() {
  static_assert(Count == bounded_count(Shape::extents),
                "etch: give one size for each upto() extent, in order");
  return Count == bounded_count(Shape::extents);
}

// The extents of Shape, given one size for each of its bounded extents.
template <class Shape, class... Sizes>
constexpr dims sized(Sizes... sizes) {
  takes_sizes<Shape, sizeof...(Sizes)>();
  if constexpr (sizeof...(Sizes) == 0) return Shape::extents;
  return with_sizes(Shape::extents, dims{sizeof...(Sizes), {static_cast<index_t>(sizes)...}});
}

}  // namespace ETCH_BUILD::detail

namespace common {

template <class Shape, bool Static = Shape::is_static>
class extent_storage {
 public:
  [[nodiscard]] ETCH_PER_BUILD static constexpr const dims& extents() { return Shape::extents; }

 protected:
  ETCH_PER_BUILD constexpr void store_extents(const dims& /*actual*/) {}
  ETCH_PER_BUILD constexpr void store_sizes() {}
};

// Stores the distance to each bound, so that a zeroed object is at full size and can live in .bss.
// Folds stand in for loops, which each of a model's many shapes would have to unroll anew.
template <index_t... Extents>
class extent_storage<shape<Extents...>, false> {
 public:
  ETCH_PER_BUILD constexpr extent_storage() = default;
  [[nodiscard]] ETCH_PER_BUILD ETCH_INLINE constexpr dims extents() const {
    int next = 0;
    return {sizeof...(Extents), {(Extents < 0 ? -Extents - 1 - unused_[next++] : Extents)...}};
  }

 protected:
  ETCH_PER_BUILD ETCH_INLINE constexpr void store_extents(const dims& actual) {
    int next = 0;
    int axis = 0;
    (((Extents < 0 ? unused_[next++] = -Extents - 1 - actual.value[axis] : 0), ++axis), ...);
  }

  template <class... Sizes>
  ETCH_PER_BUILD ETCH_INLINE constexpr void store_sizes(Sizes... sizes) {
    int checked = 0;
    if (!(detail::within(sizes, bounds.value[checked++]) && ...)) fault(status::size_past_bound);
    int next = 0;
    ((unused_[next] = bounds.value[next] - sizes, ++next), ...);
  }

 private:
  static constexpr dims bounds = detail::bounded_only(shape<Extents...>::extents);

  index_t unused_[static_cast<unsigned>(bounds.rank)] = {};
};

}  // namespace common

// The base of everything that has a shape and an element type.
struct expression {};

template <class T>
inline constexpr bool is_expression = std::is_base_of_v<expression, std::decay_t<T>>;
template <class Expression>
using shape_of = typename std::decay_t<Expression>::shape_type;
template <class Expression>
using dtype_of = typename std::decay_t<Expression>::value_type;
template <class Expression>
inline constexpr int rank_of = shape_of<Expression>::rank;

}  // namespace etch
#endif  // ETCH_CORE_SHAPE_HPP

namespace etch {

namespace ETCH_BUILD::detail {

// Hand-written assignment; expr/assign.hpp defines it.
template <bool MayAlias = true, class Destination, class Source>
ETCH_INLINE void checked_assign(Destination& destination, const Source& source);

template <class T>
inline constexpr bool is_operand = is_expression<T> || is_element<std::decay_t<T>>;

}  // namespace ETCH_BUILD::detail

namespace common {

// What tensors and views share: extents, and elements that lie densely in Order.
template <class Derived, class T, class Shape, class Order>
class dense : public expression, public extent_storage<Shape> {
 public:
  using value_type = std::remove_const_t<T>;
  using shape_type = Shape;
  using order_type = Order;

  ETCH_PER_BUILD constexpr dense() = default;
  static_assert(is_element<value_type>,
                "etch: elements are bool, integers, float16, bfloat16, float or double");

  [[nodiscard]] ETCH_PER_BUILD constexpr index_t extent(int axis) const {
    return this->extents()[rules::from_front(axis, Shape::rank)];
  }
  [[nodiscard]] ETCH_PER_BUILD constexpr index_t size() const {
    if constexpr (Shape::is_static) {
      return Shape::capacity;
    } else {
      return element_count(this->extents());
    }
  }

  // One size per bounded extent. Elements stay where they are in memory.
  template <class... Sizes>
  ETCH_PER_BUILD constexpr void resize(Sizes... sizes) {
    if constexpr (detail::takes_sizes<Shape, sizeof...(Sizes)>()) {
      this->store_sizes(static_cast<index_t>(sizes)...);
    }
  }
  ETCH_PER_BUILD constexpr void set_extents(const dims& actual) {
    const status outcome =
        Shape::is_static ? status::ok : detail::check_extents(actual, Shape::extents);
    if (outcome != status::ok) fault(outcome);
    this->store_extents(actual);
  }

  template <class... Indices>
  ETCH_PER_BUILD constexpr auto& operator()(Indices... indices) {
    return static_cast<Derived*>(this)->data()[offset(indices...)];
  }
  template <class... Indices>
  ETCH_PER_BUILD constexpr auto& operator()(Indices... indices) const {
    return static_cast<const Derived*>(this)->data()[offset(indices...)];
  }

  [[nodiscard]] ETCH_PER_BUILD constexpr auto* begin() {
    return static_cast<Derived*>(this)->data();
  }
  [[nodiscard]] ETCH_PER_BUILD constexpr auto* begin() const {
    return static_cast<const Derived*>(this)->data();
  }
  [[nodiscard]] ETCH_PER_BUILD constexpr auto* end() { return begin() + size(); }
  [[nodiscard]] ETCH_PER_BUILD constexpr auto* end() const { return begin() + size(); }

 private:
  static constexpr dims storage_order = Order::of(Shape::rank);
  static_assert(rules::is_permutation(storage_order, Shape::rank),
                "etch: an order names each axis once");

  template <class... Indices>
  [[nodiscard]] ETCH_PER_BUILD ETCH_INLINE constexpr index_t offset(Indices... indices) const {
    static_assert(sizeof...(Indices) == Shape::rank, "etch: give one index for each axis");
    const index_t at[] = {static_cast<index_t>(indices)..., 0};
    const auto& actual = this->extents();
    index_t position = 0;
    ETCH_UNROLL
    for (int level = 0; level < Shape::rank; ++level) {
      position = position * actual[storage_order[level]] + at[storage_order[level]];
    }
    return position;
  }
};

}  // namespace common

namespace ETCH_BUILD::detail {

// Whether a view of <T, Shape, Order> may look at Source: the bounds may only widen.
template <class T, class Shape, class Order, class Source, class = void>
inline constexpr bool can_view = false;
template <class T, class Shape, class Order, class Source>
inline constexpr bool can_view<T, Shape, Order, Source, std::void_t<typename Source::order_type>> =
    std::is_convertible_v<decltype(std::declval<Source&>().data()), T*> &&
    std::is_same_v<Order, typename Source::order_type> && Shape::rank == rank_of<Source> &&
    fits(bounds_of(shape_of<Source>::extents), Shape::extents) &&
    (Shape::extents == shape_of<Source>::extents || shape_of<Source>::is_static);

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t Count>
inline constexpr bool is_std_array<std::array<T, Count>> = true;

// A std::span, unlike a std::vector, names its `element_type` and leaves its elements behind.
template <class Container, class = void>
inline constexpr bool borrows_elements = false;
template <class Container>
inline constexpr bool borrows_elements<Container, std::void_t<typename Container::element_type>> =
    std::is_trivially_destructible_v<Container>;

// Whether Container has a run-time number of T in a row, which outlive the statement.
template <class T, class Container, class = void>
inline constexpr bool lends = false;
template <class T, class Container>
inline constexpr bool lends<T, Container,
                            std::void_t<decltype(std::declval<Container&>().data()),
                                        decltype(std::declval<Container&>().size())>> =
    std::is_convertible_v<decltype(std::declval<Container&>().data()), T*> &&
    !std::is_convertible_v<Container, T*> && !is_expression<Container> &&
    !is_std_array<std::decay_t<Container>> &&
    (std::is_lvalue_reference_v<Container> || borrows_elements<std::decay_t<Container>>);

}  // namespace ETCH_BUILD::detail

// Copying a view shares the elements; assigning to one writes them.
template <class T, class Shape, class Order>
class basic_view : public common::dense<basic_view<T, Shape, Order>, T, Shape, Order> {
 public:
  // With no sizes, each bounded extent is at its bound.
  template <class Pointer, class... Sizes,
            std::enable_if_t<std::is_convertible_v<Pointer, T*> &&
                                 !std::is_array_v<std::remove_reference_t<Pointer>>,
                             int> = 0>
  ETCH_PER_BUILD constexpr explicit basic_view(Pointer&& elements, Sizes... sizes)
      : elements_(elements) {
    if constexpr (sizeof...(Sizes) > 0) this->resize(sizes...);
  }

  template <class U, std::size_t Count, class... Sizes,
            std::enable_if_t<std::is_convertible_v<U*, T*>, int> = 0>
  ETCH_PER_BUILD constexpr explicit basic_view(U (&elements)[Count], Sizes... sizes)
      : basic_view(long_enough<Count>(elements), sizes...) {}
  template <std::size_t Count, class... Sizes>
  ETCH_PER_BUILD constexpr explicit basic_view(std::array<std::remove_const_t<T>, Count>& elements,
                                               Sizes... sizes)
      : basic_view(long_enough<Count>(elements.data()), sizes...) {}
  template <std::size_t Count, class... Sizes>
  ETCH_PER_BUILD constexpr explicit basic_view(
      const std::array<std::remove_const_t<T>, Count>& elements, Sizes... sizes)
      : basic_view(long_enough<Count>(elements.data()), sizes...) {}
  template <class U, std::size_t Count, class... Sizes>
  basic_view(const std::array<U, Count>&& would_dangle, Sizes... sizes) = delete;

  // From a std::vector, a std::span or the like. With no sizes, the view has to cover it exactly,
  // and a single bounded extent takes the size that does so.
  template <class Container, class... Sizes, std::enable_if_t<detail::lends<T, Container>, int> = 0>
  ETCH_PER_BUILD constexpr explicit basic_view(Container&& elements, Sizes... sizes)
      : basic_view(elements.data(), sizes...) {
    const auto count = static_cast<index_t>(elements.size());
    if constexpr (sizeof...(Sizes) == 0 && bounded_count(Shape::extents) == 1) {
      this->resize(count / max_of(element_count(detail::sized<Shape>(1)), 1));
    }
    if (sizeof...(Sizes) == 0 ? count != this->size() : count < this->size()) {
      fault(status::size_mismatch);
    }
  }

  // From a tensor that outlives the view, or from another view.
  template <class Source,
            std::enable_if_t<detail::can_view<T, Shape, Order, std::remove_reference_t<Source>> &&
                                 (std::is_lvalue_reference_v<Source> ||
                                  !std::decay_t<Source>::owns_elements),
                             int> = 0>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): it does what a copy does.
  ETCH_PER_BUILD constexpr basic_view(Source&& source) : elements_(source.data()) {
    this->store_extents(source.extents());
  }

  ETCH_PER_BUILD constexpr basic_view(const basic_view&) = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): any overlap is handled.
  ETCH_PER_BUILD basic_view& operator=(const basic_view& source) {
    detail::checked_assign(*this, source);
    return *this;
  }
  template <class Source, std::enable_if_t<detail::is_operand<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE basic_view& operator=(const Source& source) {
    detail::checked_assign(*this, source);
    return *this;
  }

  [[nodiscard]] ETCH_PER_BUILD constexpr T* data() const { return elements_; }

  static constexpr bool owns_elements = false;

 private:
  template <std::size_t Count>
  ETCH_PER_BUILD static constexpr T* long_enough(T* elements) {
    static_assert(static_cast<index_t>(Count) >= Shape::capacity,
                  "etch: the array has fewer elements than the view");
    return elements;
  }

  T* elements_;
};

template <class T, index_t... Extents>
using view = basic_view<T, shape<Extents...>, row_major_order>;

// Indexed as (batch, channel, spatial...), and stored with the channels innermost.
template <class T, index_t... Extents>
using channels_last = basic_view<T, shape<Extents...>, channels_last_order>;

// Stored in any `order<Axes...>`.
template <class T, class Order, index_t... Extents>
using ordered_view = basic_view<T, shape<Extents...>, Order>;

}  // namespace etch
#endif  // ETCH_CORE_VIEW_HPP

namespace etch {

namespace ETCH_BUILD::detail {

template <class T, int Depth>
struct nested_list {
  using type = std::initializer_list<typename nested_list<T, Depth - 1>::type>;
};
template <class T>
struct nested_list<T, 0> {
  using type = T;
};

// Large tensors start on a cache line; small ones waste no RAM on it.
template <class T, index_t Count>
inline constexpr std::size_t tensor_alignment = ETCH_HOSTED && Count >= 64 ? 64 : alignof(T);

}  // namespace ETCH_BUILD::detail

template <class T, index_t... Extents>
class tensor : public common::dense<tensor<T, Extents...>, T, shape<Extents...>, row_major_order> {
  static constexpr int rank = sizeof...(Extents);
  static constexpr index_t capacity = shape<Extents...>::capacity;
  using rows = typename detail::nested_list<T, (rank > 0 ? rank : 1)>::type;

 public:
  // All zeros, with each bounded extent at its bound.
  ETCH_PER_BUILD constexpr tensor() = default;

  // One level of braces per axis. Bounded extents take the lengths of the lists.
  ETCH_PER_BUILD constexpr tensor(rows values) {
    dims actual{rank, {}};
    measure(values, actual, 0);
    const status outcome = detail::check_extents(actual, shape<Extents...>::extents);
    if (outcome != status::ok) fault(outcome);
    this->store_extents(actual);
    if (rank == 0) actual[0] = 1;
    fill(values, actual, 0, elements_);
  }

  // Every element in one flat list.
  template <int Rank = rank, std::enable_if_t<(Rank > 1), int> = 0>
  ETCH_PER_BUILD constexpr tensor(std::initializer_list<T> values) {
    fill(values, dims{1, {capacity}}, 0, elements_);
  }

  template <class Source, std::enable_if_t<is_expression<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE tensor(const Source& source) {
    detail::checked_assign<false>(*this, source);
  }

  // Bounded extents take the source's sizes.
  template <class Source, std::enable_if_t<detail::is_operand<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE tensor& operator=(const Source& source) {
    detail::checked_assign(*this, source);
    return *this;
  }

  [[nodiscard]] ETCH_PER_BUILD constexpr T* data() { return elements_; }
  [[nodiscard]] ETCH_PER_BUILD constexpr const T* data() const { return elements_; }

  static constexpr bool owns_elements = true;

 private:
  template <class Item>
  ETCH_PER_BUILD static constexpr void measure(std::initializer_list<Item> values, dims& actual,
                                               int axis) {
    actual[axis] = static_cast<index_t>(values.size());
    if constexpr (!is_element<Item>) {
      if (values.size() > 0) measure(*values.begin(), actual, axis + 1);
    }
  }

  template <class Item>
  ETCH_PER_BUILD static constexpr T* fill(std::initializer_list<Item> values, const dims& actual,
                                          int axis, T* next) {
    if (static_cast<index_t>(values.size()) != actual[axis]) fault(status::size_mismatch);
    for (const Item& item : values) {
      if constexpr (is_element<Item>) {
        *next++ = item;
      } else {
        next = fill(item, actual, axis + 1, next);
      }
    }
    return next;
  }

  alignas(detail::tensor_alignment<T, capacity>)
      T elements_[static_cast<std::size_t>(capacity > 0 ? capacity : 1)] = {};
};

namespace ETCH_BUILD::detail {

template <class T, class Shape>
struct tensor_with;
template <class T, index_t... Extents>
struct tensor_with<T, shape<Extents...>> {
  using type = tensor<T, Extents...>;
};

}  // namespace ETCH_BUILD::detail

// The tensor type that can hold an expression's result.
template <class Expression>
using tensor_for = typename detail::tensor_with<dtype_of<Expression>, shape_of<Expression>>::type;

}  // namespace etch
#endif  // ETCH_CORE_TENSOR_HPP

#ifndef ETCH_EXPR_ASSIGN_HPP
#define ETCH_EXPR_ASSIGN_HPP
// The two kinds of assignment. `=` checks sizes and aliasing and finds its scratch on the stack.
// `etch::assign` is for planned code, where both have been settled beforehand.

#ifndef ETCH_EXPR_UNROLLED_HPP
#define ETCH_EXPR_UNROLLED_HPP
// Hand-written statements with products of tiny matrices, as in a Kalman filter. They are inlined
// and unrolled whole, so that the compiler can keep the parts in registers. Each step reads all of
// its operands before it writes, and so needs no test for aliasing.

#ifndef ETCH_EXPR_INDEX_MAPS_HPP
#define ETCH_EXPR_INDEX_MAPS_HPP
// The node under every view, and the maps from its indices to its operand's. Each only changes the
// layouts of the slots beneath it, so it costs nothing and is writable when its operand is.

#ifndef ETCH_EXPR_COMPUTED_HPP
#define ETCH_EXPR_COMPUTED_HPP
// The node for operators that are not element-wise, and the means for them to reach their operands.

#ifndef ETCH_EXPR_EVALUATE_HPP
#define ETCH_EXPR_EVALUATE_HPP
// Evaluates an expression into a destination that is known not to clash with it.

#ifndef ETCH_EXPR_ALIASING_HPP
#define ETCH_EXPR_ALIASING_HPP
// Finds out whether writing a destination could change an element that has yet to be read.

#ifndef ETCH_EXPR_LOOPS_HPP
#define ETCH_EXPR_LOOPS_HPP
// Turns axes into loops. Axes that every slot steps through evenly become one loop, at compile
// time.

#ifndef ETCH_EXPR_MAP_HPP
#define ETCH_EXPR_MAP_HPP
// The node that applies a function element by element, under the broadcasting and dtype rules.

#ifndef ETCH_EXPR_NODE_HPP
#define ETCH_EXPR_NODE_HPP
// The protocol of expression nodes, and the leaves. Nodes describe; evaluators compute.
//
// A node flattens into a shape-free `program` over slots, each a pointer and a layout:
//   value_type, shape_type, program
//   layouts            one per slot, in the node's own axes
//   dynamic            whether any extent below it is bounded
//   writable           whether it is a view of mutable memory
//   producer           the slot of an operator that can run the rest as its epilogue, or -1
//   scratch(workers)   the bytes that `bind` takes
//   extents()          the actual extents
//   check()            whether the run-time extents keep the rules
//   reads(range)       whether any memory below it lies in `range`
//   bind<Skip>(context, slots)   fills the slots, computing nested operators but for slot Skip

#include <array>

#ifndef ETCH_EXPR_CONTEXT_HPP
#define ETCH_EXPR_CONTEXT_HPP
// What an evaluation is handed: its back end, scratch memory and workers.

namespace etch {

namespace ETCH_BUILD {

inline constexpr index_t scratch_alignment = 64;

// The scratch that `count` elements take.
template <class T>
constexpr index_t scratch_for(index_t count) {
  return round_up(count * static_cast<index_t>(sizeof(T)), scratch_alignment);
}

}  // namespace ETCH_BUILD

// Runs work on the caller's own threads.
class executor {
 public:
  // Calls `task(closure, i)` once for each i below `count`, in any order or at once, and returns
  // when all have returned.
  virtual void run(int count, void (*task)(void*, int), void* closure) = 0;

 protected:
  ~executor() = default;
};

// Scratch memory of the caller's, aligned to `scratch_alignment`.
template <index_t Bytes>
struct scratch {
  void* memory = nullptr;
  executor* workers = nullptr;  // without one, the calling thread does every worker's share
};

namespace ETCH_BUILD::detail {

template <class Backend>
struct context {
  using backend = Backend;

  unsigned char* scratch = nullptr;
  index_t scratch_left = 0;
  executor* workers = nullptr;

  // Nothing is given back: an expression's scratch is the sum of its nodes' needs.
  template <class T>
  T* take(index_t count) {
    void* const taken = scratch;
    scratch += scratch_for<T>(count);
    scratch_left -= scratch_for<T>(count);
    return static_cast<T*>(taken);
  }

  // Calls `share(worker, begin, end)` so that the ranges tile [0, count). Work that takes fewer
  // than `worth_splitting` multiplications is not worth waking another thread for.
  template <class Share>
  ETCH_INLINE void split(index_t count, float multiplications, Share share) const {
    if constexpr (Backend::workers > 1) {
      if (workers != nullptr && count > 1 && multiplications >= worth_splitting) {
        auto task = [&](int worker) {
          share(worker, count * worker / Backend::workers, count * (worker + 1) / Backend::workers);
        };
        const auto call = [](void* closure, int worker) {
          (*static_cast<decltype(task)*>(closure))(worker);
        };
        return workers->run(Backend::workers, call, &task);
      }
    }
    share(0, 0, count);
  }

  static constexpr float worth_splitting = 2e5F;
};

}  // namespace ETCH_BUILD::detail
}  // namespace etch
#endif  // ETCH_EXPR_CONTEXT_HPP

#ifndef ETCH_EXPR_PROGRAM_HPP
#define ETCH_EXPR_PROGRAM_HPP
// An expression without its shapes: a tree of functions over numbered slots of memory. Layers that
// differ only in their sizes have one program, and so can share its machine code.

#include <utility>

#ifndef ETCH_EXPR_FUNCTION_HPP
#define ETCH_EXPR_FUNCTION_HPP
// What an element-wise function is. Each is a stateless struct whose `apply` takes scalars or
// vectors; parameters such as a slope are further operands. The importer folds constants with the
// same structs.

#ifndef ETCH_SIMD_LANES_HPP
#define ETCH_SIMD_LANES_HPP
// The operations that kernels and maths functions are written in. `V` is either a scalar, for which
// they are defined here, or a back end's vector of floats, which has each as a static member.

#include <utility>

namespace etch::ETCH_BUILD::simd {

using etch::detail::as_written;
using etch::detail::fenced;
using etch::detail::hidden_from_clang;
using etch::detail::not_a_number;
using etch::detail::opaque;
using etch::detail::positive_infinity;
using etch::detail::quotient;

// The base of every back end's vector of floats.
struct vector_tag {};

template <class V>
inline constexpr bool is_vector = std::is_base_of_v<vector_tag, V>;

template <class V>
inline constexpr int lanes = [] {
  if constexpr (is_vector<V>) {
    return V::lanes;
  } else {
    return 1;
  }
}();

// The narrowest kind of V that holds Length lanes, where V names a `narrower` one.
template <class V, index_t Length, class = void>
struct fitted_vector {
  using type = V;
};
template <class V, index_t Length>
struct fitted_vector<V, Length, std::enable_if_t<(Length > 0 && Length <= V::narrower::lanes)>>
    : fitted_vector<typename V::narrower, Length> {};
template <class V, index_t Length>
using fitted = typename fitted_vector<V, Length>::type;

// Stands for "every lane" where a lane count is expected, so that the common case has no branch.
struct whole {};

template <class V>
constexpr int lane_count(whole /*all*/) {
  return lanes<V>;
}
template <class V>
constexpr int lane_count(int count) {
  return count;
}

// Lanes past `count` are zero, and their memory is not touched.
template <class V, class T, class Count = whole>
ETCH_INLINE V load(const T* from, [[maybe_unused]] Count count = {}) {
  if constexpr (!is_vector<V>) {
    return *from;
  } else if constexpr (std::is_same_v<Count, whole>) {
    return V::load(from);
  } else {
    return V::load(from, count);
  }
}

template <class V, class T, class Count = whole>
ETCH_INLINE void store(T* to, V value, [[maybe_unused]] Count count = {}) {
  if constexpr (!is_vector<V>) {
    *to = value;
  } else if constexpr (std::is_same_v<Count, whole>) {
    value.store(to);
  } else {
    value.store(to, count);
  }
}

template <class V, class T, class Count>
ETCH_INLINE V gather(const T* from, index_t stride, Count count) {
  if (!is_vector<V> || stride == 1) return load<V>(from, count);
  T values[lanes<V>] = {};
  if constexpr (std::is_same_v<Count, whole>) {
    // Unrolled, the lanes are put together in registers.
    ETCH_UNROLL
    for (int lane = 0; lane < lanes<V>; ++lane) values[lane] = from[lane * stride];
  } else {
    for (int lane = 0; lane < count; ++lane) values[lane] = from[lane * stride];
  }
  return load<V>(values);
}

template <class V, class T, class Count>
ETCH_INLINE void scatter(T* to, index_t stride, V value, Count count) {
  if (!is_vector<V> || stride == 1) return store(to, value, count);
  T values[lanes<V>];
  store(values, value);
  for (int lane = 0; lane < lane_count<V>(count); ++lane) to[lane * stride] = values[lane];
}

// What a back end's vector may leave out.
template <class V, class = void>
inline constexpr bool has_any = false;
template <class V>
inline constexpr bool has_any<V, decltype(void(&V::any))> = true;
template <class V, class = void>
inline constexpr bool has_shuffle = false;
template <class V>
inline constexpr bool has_shuffle<V, std::enable_if_t<V::can_shuffle>> = true;

// Picks lanes from `a` and `b` laid end to end.
template <int... Source, class V>
ETCH_INLINE V shuffle(V a, V b) {
  if constexpr (has_shuffle<V>) {
    return V::template shuffle<Source...>(a, b);
  } else {
    float both[2 * lanes<V>];
    store(both, a);
    store(both + lanes<V>, b);
    const float picked[] = {both[Source]...};
    return load<V>(picked);
  }
}

// The second load starts a lane early, so that it ends on the last element wanted.
template <class V, int... Lane>
ETCH_INLINE V load_every_other(const float* from, std::integer_sequence<int, Lane...> /*all*/) {
  return shuffle<(2 * Lane + (2 * Lane < lanes<V> ? 0 : 1))...>(load<V>(from),
                                                                load<V>(from + lanes<V> - 1));
}

// Calls `body(offset, count)` for whole vectors, then once for what is left.
template <class V, class Body>
ETCH_INLINE void for_each_vector(index_t length, Body&& body) {
  index_t offset = 0;
  for (; offset + lanes<V> <= length; offset += lanes<V>) body(offset, whole{});
  if constexpr (is_vector<V>) {
    if (offset < length) body(offset, static_cast<int>(length - offset));
  }
}

// Unsigned and at least as wide as int, so that arithmetic wraps and is never promoted.
template <class T>
ETCH_INLINE constexpr auto wrapping(T value) {
  return static_cast<std::make_unsigned_t<decltype(+value)>>(value);
}

template <class V>
ETCH_INLINE constexpr V fma(V a, V b, V c) {
  if constexpr (is_vector<V>) {
    return V::fma(a, b, c);
  } else if constexpr (is_integer<V>) {
    return static_cast<V>(wrapping(a) * wrapping(b) + wrapping(c));
  } else {
    return as_written(as_written(a) * b + as_written(c));
  }
}

template <class Mask, class V>
ETCH_INLINE constexpr V select(Mask condition, V yes, V no) {
  if constexpr (is_vector<V>) {
    return V::select(condition, yes, no);
  } else if constexpr (is_float<V>) {
    return hidden_from_clang(condition) ? yes : no;
  } else {
    return condition ? yes : no;
  }
}

// A NaN in `value` stays; one in the limit is ignored.
template <class V>
ETCH_INLINE constexpr V at_least(V value, V limit) {
  if constexpr (is_vector<V>) {
    return V::at_least(value, limit);
  } else {
    return limit > hidden_from_clang(value) ? limit : value;
  }
}

template <class V>
ETCH_INLINE constexpr V at_most(V value, V limit) {
  if constexpr (is_vector<V>) {
    return V::at_most(value, limit);
  } else {
    return limit < hidden_from_clang(value) ? limit : value;
  }
}

template <class V>
ETCH_INLINE constexpr V copysign(V magnitude, V sign) {
  if constexpr (is_vector<V>) {
    return V::copysign(magnitude, sign);
  } else if constexpr (std::is_same_v<V, float>) {
    return __builtin_copysignf(magnitude, sign);
  } else {
    return __builtin_copysign(magnitude, sign);
  }
}

template <class V>
ETCH_INLINE constexpr V abs(V value) {
  if constexpr (is_vector<V>) {
    return V::abs(value);
  } else {
    return copysign(value, V{1});
  }
}

// A correctly rounded root, bit by bit, for a core that has neither the instruction nor libm.
constexpr float sqrt_by_digits(float value) {
  if (value < 0) return not_a_number();
  if (!(value > 0 && value <= std::numeric_limits<float>::max())) return value;
  const bool denormal = value < 0x1p-126F;
  const auto bits = bit_cast<std::uint32_t>(denormal ? value * 0x1p24F : value);
  const std::uint32_t exponent = (bits >> 23U) + (denormal ? 127 - 24 : 127);
  std::uint32_t remainder = ((bits & 0x7FFFFFU) | 0x800000U) << (1 + exponent % 2);
  std::uint32_t root = 0;
  for (std::uint32_t digit = 1U << 24U; digit != 0; digit >>= 1U, remainder <<= 1U) {
    if (2 * root + digit > remainder) continue;
    remainder -= 2 * root + digit;
    root += digit;
  }
  return bit_cast<float>(((exponent / 2 - 1) << 23U) + (root + 1) / 2);
}

template <class V>
ETCH_INLINE V sqrt(V value) {
  if constexpr (is_vector<V>) {
    return V::sqrt(value);
  } else if constexpr (std::is_same_v<V, float>) {
#if defined(__hexagon__)
    return sqrt_by_digits(value);
#elif defined(__SSE2__) && ETCH_FAST_MATH
    // Fast maths would settle for an estimate.
    __asm__(ETCH_X86("sqrtss %0, %0", "vsqrtss %0, %0, %0") : "+v"(value));
    return value;
#else
    return as_written(__builtin_sqrtf(value));
#endif
  } else {
    return __builtin_sqrt(value);
  }
}

// Rounds halves to even.
template <class V>
ETCH_INLINE constexpr V nearest(V value) {
  if constexpr (is_vector<V>) {
    return V::nearest(value);
  } else {
    constexpr V integral = V{1} / std::numeric_limits<V>::epsilon();
    const V magnitude = abs(value);
    return magnitude < integral
               ? copysign(as_written(as_written(magnitude + integral) - integral), value)
               : value;
  }
}

// The float whose bits are those of `value` shifted left by 23: it moves a small integer that an
// addition has left in the low bits into the exponent.
template <class V>
ETCH_INLINE V low_bits_to_exponent(V value) {
  if constexpr (is_vector<V>) {
    return V::low_bits_to_exponent(value);
  } else {
    return bit_cast<float>(bit_cast<std::uint32_t>(value) << 23U);
  }
}

// The biased exponent field of a positive float, as a number.
template <class V>
ETCH_INLINE V exponent_field(V value) {
  if constexpr (is_vector<V>) {
    return V::exponent_field(value);
  } else {
    return static_cast<float>(static_cast<std::int32_t>(bit_cast<std::uint32_t>(value) >> 23U));
  }
}

// The significand of a normal float, in [1, 2).
template <class V>
ETCH_INLINE V significand(V value) {
  if constexpr (is_vector<V>) {
    return V::significand(value);
  } else {
    return bit_cast<float>((bit_cast<std::uint32_t>(value) & 0x007FFFFFU) | 0x3F800000U);
  }
}

// Fast maths takes it that no value is NaN or infinite, so there these look at the bits.
template <bool Infinite, class V>
ETCH_INLINE auto has_special_bits(V value) {
  if constexpr (std::is_same_v<V, double>) {
    const std::uint64_t bits = bit_cast<std::uint64_t>(as_written(value)) << 1U;
    return Infinite ? bits == 0xFFE0000000000000 : bits > 0xFFE0000000000000;
  } else {
    const V magnitude = abs(as_written(value));
    const auto is_power_of_two = significand(magnitude) == V(1.0F);
    return exponent_field(magnitude) == V(255.0F) &&
           (Infinite ? is_power_of_two : !is_power_of_two);
  }
}

template <class V>
ETCH_INLINE constexpr auto is_nan(V value) {
  if constexpr (ETCH_FAST_MATH != 0 && !std::is_integral_v<V>) {
    return has_special_bits<false>(value);
  } else {
    return hidden_from_clang(value) != value;
  }
}

template <class V>
ETCH_INLINE constexpr auto is_inf(V value) {
  if constexpr (ETCH_FAST_MATH != 0) {
    return has_special_bits<true>(value);
  } else {
    return abs(value) == V(positive_infinity());
  }
}

// Combines the lanes into one scalar. `combine` takes two vectors, or two scalars.
template <class V, class Combine>
ETCH_INLINE auto fold(V value, [[maybe_unused]] Combine combine) {
  if constexpr (is_vector<V>) {
    return V::fold(value, combine);
  } else {
    return value;
  }
}

// Whether a comparison holds in any lane.
template <class V, class Mask>
ETCH_INLINE bool any(Mask holds) {
  if constexpr (!is_vector<V>) {
    return holds;
  } else if constexpr (has_any<V>) {
    return V::any(holds);
  } else {
    return fold(select(holds, V(1.0F), V(0.0F)), [](auto a, auto b) { return a + b; }) != 0;
  }
}

// The first 12 bits of the significand. The product of two such numbers is exact.
template <class V>
ETCH_INLINE V high_half(V value) {
  float values[lanes<V>];
  store(values, value);
  for (float& each : values) each = bit_cast<float>(bit_cast<std::uint32_t>(each) & 0xFFFFF000U);
  return load<V>(values);
}

// Replaces the lanes past `count` by `filler`.
template <class V, class Count>
ETCH_INLINE V keep_first(V value, [[maybe_unused]] Count count, [[maybe_unused]] V filler) {
  if constexpr (std::is_same_v<Count, whole>) {
    return value;
  } else {
    static constexpr float positions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return select(load<V>(positions) < V(static_cast<float>(count)), value, filler);
  }
}

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_LANES_HPP

namespace etch::ETCH_BUILD::fn {

// Relative costs. They decide what is worth vectorising and what is worth unrolling.
inline constexpr int cheap = 1;
inline constexpr int costly = 16;

struct on_numbers {
  static constexpr int cost = cheap;
  template <class T>
  static constexpr bool accepts = !std::is_same_v<T, bool> && !is_storage<T>;
  template <class T>
  using result = T;
  // Whether `apply` takes a back end's vectors (and masks, for bool) in place of these operands.
  template <class... T>
  static constexpr bool vectorised = (std::is_same_v<T, float> && ...);
  // Leading operands that are conditions and so take no part in the dtype rule.
  static constexpr int conditions = 0;
  // Whether an integer literal that wrapped would change the answer, as it does not for + or *.
  static constexpr bool needs_exact_literals = false;
};

struct on_anything : on_numbers {
  template <class T>
  static constexpr bool accepts = true;
};

struct on_floats : on_numbers {
  template <class T>
  static constexpr bool accepts = is_float<T>;
};

struct elementary : on_floats {
  static constexpr int cost = costly;
};

struct on_integers : on_numbers {
  template <class T>
  static constexpr bool accepts = is_integer<T>;
};

struct on_bools : on_numbers {
  template <class T>
  static constexpr bool accepts = std::is_same_v<T, bool>;
  template <class... T>
  static constexpr bool vectorised = true;
};

template <class Domain>
struct exact_literals : Domain {
  static constexpr bool needs_exact_literals = true;
};

template <class Domain>
struct predicate : exact_literals<Domain> {
  template <class T>
  using result = bool;
};

// Applies F to scalars. Halves are widened to float and the result is rounded back.
template <class F, class Result, class... T>
ETCH_INLINE constexpr Result invoke(T... operands) {
  return static_cast<Result>(F::apply(static_cast<computed_as<T>>(operands)...));
}

}  // namespace etch::ETCH_BUILD::fn
#endif  // ETCH_EXPR_FUNCTION_HPP

namespace etch::ETCH_BUILD::detail {

// A tuple that costs the compiler little.
template <int Index, class T>
struct pack_item {
  T value;
};
template <class Indices, class... T>
struct indexed_pack;
template <int... Index, class... T>
struct indexed_pack<std::integer_sequence<int, Index...>, T...> : pack_item<Index, T>... {
  template <class F>
  ETCH_INLINE decltype(auto) apply(F&& f) const {
    return f(static_cast<const pack_item<Index, T>&>(*this).value...);
  }
};
template <class... T>
using pack = indexed_pack<std::make_integer_sequence<int, sizeof...(T)>, T...>;

template <int Index, class T>
ETCH_INLINE const T& get(const pack_item<Index, T>& from) {
  return from.value;
}

// The sum of the first `count` of `values`.
template <class... Values>
constexpr int sum_of_first(int count, Values... values) {
  int sum = 0;
  ((sum += count-- > 0 ? values : 0), ...);
  return sum;
}

template <class T>
struct load {
  using value_type = T;
  static constexpr int slots = 1;
  static constexpr int cost = 0;
  static constexpr bool vectorised = std::is_same_v<T, float>;
  static constexpr bool gains_from_vectors = vectorised;
  static constexpr bool all_vectorised = vectorised;
};

template <class F, class Result, class... Operands>
struct call {
  using value_type = Result;
  static constexpr int slots = (Operands::slots + ...);
  static constexpr int cost = (Operands::cost + ... + F::cost);
  static constexpr bool vectorised = F::template vectorised<typename Operands::value_type...>;
  static constexpr bool all_vectorised = vectorised && (Operands::all_vectorised && ...);
  // A mixed tree is otherwise left to a scalar loop, which compilers vectorise well themselves.
  static constexpr bool gains_from_vectors =
      all_vectorised || (vectorised && F::cost >= fn::costly) ||
      ((Operands::gains_from_vectors && Operands::cost >= fn::costly) || ...);
};

// How the innermost loop reaches a slot.
enum class access : unsigned char {
  broadcast,
  contiguous,
  contiguous_or_broadcast,  // a bounded extent, which may prove to be a stretched 1
  strided,
  accumulator,  // not memory: the value that a convolution or a product has just summed
};

template <access... Modes>
struct accesses {
  static constexpr access of[sizeof...(Modes)] = {Modes...};
  static constexpr bool any_strided = ((Modes == access::strided) || ...);
};

template <int Slots>
struct all_broadcast {
  static constexpr access of[Slots] = {};
};

struct no_accumulator {};

template <class T, class V>
struct lane_array {
  T value[simd::lanes<V>];
};

template <class V>
ETCH_INLINE lane_array<float, V> to_lanes(V vector) {
  lane_array<float, V> result;
  simd::store(result.value, vector);
  return result;
}

template <class V, class T>
ETCH_INLINE auto to_vector(const lane_array<T, V>& lanes) {
  if constexpr (std::is_same_v<T, float>) {
    return simd::load<V>(lanes.value);
  } else {
    float flags[simd::lanes<V>];
    for (int lane = 0; lane < simd::lanes<V>; ++lane) flags[lane] = lanes.value[lane] ? 1.0F : 0.0F;
    return simd::load<V>(flags) != V(0.0F);
  }
}

// Reads a program along one row: `at` as a scalar, `vector` as a vector or mask, and `lanes` as an
// array, which carries the types that the back end has no vectors for.
template <class Program, int First, class Modes>
struct cursor;

template <class T, int Slot, class Modes>
struct cursor<load<T>, Slot, Modes> {
  static constexpr access mode = Modes::of[Slot];

  const T* data;
  index_t stride;
  T held{};

  ETCH_INLINE cursor(char* const* addresses, const index_t* byte_strides)
      : data(static_cast<const T*>(static_cast<const void*>(addresses[Slot]))),
        stride(mode == access::strided || mode == access::contiguous_or_broadcast
                   ? byte_strides[Slot] / index_t{sizeof(T)}
                   : 1) {
    if constexpr (mode == access::broadcast) held = *data;
  }

  template <class Sum>
  [[nodiscard]] ETCH_INLINE T at([[maybe_unused]] index_t column, [[maybe_unused]] Sum sum) const {
    if constexpr (mode == access::accumulator && std::is_pointer_v<Sum>) {
      return sum[column];  // sums that no vector of floats can hold
    } else if constexpr (mode == access::accumulator) {
      return sum;
    } else if constexpr (mode == access::broadcast) {
      return held;
    } else {
      return data[mode == access::contiguous ? column : column * stride];
    }
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto vector([[maybe_unused]] index_t column,
                                        [[maybe_unused]] Count count,
                                        [[maybe_unused]] Sum sum) const {
    if constexpr (!std::is_same_v<T, float>) {
      return to_vector(lanes<V>(column, count, sum));
    } else if constexpr (mode == access::accumulator) {
      return sum;
    } else if constexpr (mode == access::broadcast) {
      return V(held);
    } else if constexpr (mode == access::contiguous) {
      return simd::load<V>(data + column, count);
    } else if constexpr (mode == access::contiguous_or_broadcast) {
      return stride != 0 ? simd::load<V>(data + column, count) : V(*data);
    } else {
      if (simd::has_shuffle<V> && std::is_same_v<Count, simd::whole> && stride == 2) {
        return simd::load_every_other<V>(data + column * 2,
                                         std::make_integer_sequence<int, simd::lanes<V>>{});
      }
      return simd::gather<V>(data + column * stride, stride, count);
    }
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE lane_array<T, V> lanes(index_t column, Count count, Sum sum) const {
    if constexpr (std::is_same_v<T, float>) {
      return to_lanes(vector<V>(column, count, sum));
    } else {
      lane_array<T, V> result{};
      for (int lane = 0; lane < simd::lane_count<V>(count); ++lane) {
        result.value[lane] = at(column + lane, sum);
      }
      return result;
    }
  }
};

template <class Program, int First, class Modes, class Indices>
struct call_cursor;

template <class F, class Result, class... Operands, int First, class Modes, int... Index>
struct call_cursor<call<F, Result, Operands...>, First, Modes,
                   std::integer_sequence<int, Index...>> {
  static constexpr bool vectorised = call<F, Result, Operands...>::vectorised;
  template <int Position>
  static constexpr int first = First + sum_of_first(Position, Operands::slots...);

  pack<cursor<Operands, first<Index>, Modes>...> operands;

  ETCH_INLINE call_cursor(char* const* addresses, const index_t* byte_strides)
      : operands{{cursor<Operands, first<Index>, Modes>(addresses, byte_strides)}...} {}

  template <class Sum>
  [[nodiscard]] ETCH_INLINE Result at(index_t column, Sum sum) const {
    return fn::invoke<F, Result>(get<Index>(operands).at(column, sum)...);
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto vector(index_t column, Count count, Sum sum) const {
    if constexpr (vectorised) {
      return F::apply(get<Index>(operands).template vector<V>(column, count, sum)...);
    } else {
      return to_vector(lanes<V>(column, count, sum));
    }
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE lane_array<Result, V> lanes(index_t column, Count count,
                                                        Sum sum) const {
    if constexpr (vectorised && std::is_same_v<Result, float>) {
      return to_lanes(vector<V>(column, count, sum));
    } else {
      return each_lane<V>(get<Index>(operands).template lanes<V>(column, count, sum)...);
    }
  }

 private:
  template <class V, class... Arrays>
  ETCH_INLINE static lane_array<Result, V> each_lane(const Arrays&... arrays) {
    lane_array<Result, V> result;
    for (int lane = 0; lane < simd::lanes<V>; ++lane) {
      result.value[lane] = fn::invoke<F, Result>(arrays.value[lane]...);
    }
    return result;
  }
};

template <class F, class Result, class... Operands, int First, class Modes>
struct cursor<call<F, Result, Operands...>, First, Modes>
    : call_cursor<call<F, Result, Operands...>, First, Modes,
                  std::make_integer_sequence<int, sizeof...(Operands)>> {
  using cursor::call_cursor::call_cursor;
};

// A cursor over V, which may be a scalar.
template <class V, class Cursor, class Count>
ETCH_INLINE V read(const Cursor& from, index_t column, [[maybe_unused]] Count count) {
  if constexpr (simd::is_vector<V>) {
    return from.template vector<V>(column, count, no_accumulator{});
  } else {
    return from.at(column, no_accumulator{});
  }
}

// The last function of a program, if its `store` takes vectors of floats to integers in memory.
template <class Program>
struct narrowing_step {
  using type = void;
};

// Writes a program along one row. Slot 0 is the destination, and the program's slots follow.
template <class Program, class Modes>
struct row_writer {
  using T = typename Program::value_type;
  static constexpr bool contiguous = Modes::of[0] != access::strided;

  T* data;
  index_t stride;
  cursor<Program, 1, Modes> source;

  ETCH_INLINE row_writer(char* const* addresses, const index_t* byte_strides)
      : data(static_cast<T*>(static_cast<void*>(addresses[0]))),
        stride(contiguous ? 1 : byte_strides[0] / index_t{sizeof(T)}),
        source(addresses, byte_strides) {}

  template <class V, class Count, class Sum>
  ETCH_INLINE void write(index_t column, [[maybe_unused]] Count count, Sum sum) const {
    if constexpr (!simd::is_vector<V>) {
      data[column * stride] = source.at(column, sum);
    } else if constexpr (std::is_same_v<T, float>) {
      const V value = source.template vector<V>(column, count, sum);
      if constexpr (contiguous) {
        simd::store(data + column, value, count);
      } else {
        simd::scatter(data + column * stride, stride, value, count);
      }
    } else if constexpr (contiguous && !std::is_void_v<typename narrowing_step<Program>::type>) {
      source.operands.apply([&](const auto&... each) ETCH_LAMBDA {
        narrowing_step<Program>::type::store(data + column, count,
                                             each.template vector<V>(column, count, sum)...);
      });
    } else {
      const auto values = source.template lanes<V>(column, count, sum);
      for (int lane = 0; lane < simd::lane_count<V>(count); ++lane) {
        data[(column + lane) * stride] = values.value[lane];
      }
    }
  }

  // The interface that kernels see: finishes and stores the sums for `count` columns.
  template <class V, class Count = simd::whole>
  ETCH_INLINE void put(index_t column, V sum, Count count = {}) const {
    write<V>(column, count, sum);
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_PROGRAM_HPP

namespace etch::ETCH_BUILD::detail {

inline constexpr int no_slot = -1;

// The compile-time side of a slot.
struct slot_layout : layout {
  index_t element_bytes = 0;
};
template <int Slots>
using slot_layouts = std::array<slot_layout, static_cast<std::size_t>(Slots)>;

template <class T>
constexpr slot_layouts<1> single_slot(const layout& where) {
  slot_layouts<1> slots{};
  static_cast<layout&>(slots[0]) = where;
  slots[0].element_bytes = sizeof(T);
  return slots;
}

// The run-time side. Strides are carried only where some extent is bounded.
template <bool Dynamic>
struct slot {
  static constexpr bool dynamic = false;
  char* address = nullptr;
};
template <>
struct slot<true> {
  static constexpr bool dynamic = true;
  char* address = nullptr;
  dims strides;
};

ETCH_NOINLINE inline void set_dense_strides(slot<true>& bound, const dims& extents,
                                            const dims& order) {
  bound.strides = rules::dense_layout(extents, order).strides;
}

ETCH_NOINLINE inline void prepend_zero_strides(slot<true>* slots, int count, int added) {
  for (int index = 0; index < count; ++index) {
    slots[index].strides = rules::with_inserted(slots[index].strides, all_axes(added), 0);
  }
}

// Stretches Count bound slots over Added more axes, and returns the slot after them. An axis of
// extent 1 already has a stride of 0, so that is all that broadcasting takes.
template <int Count, int Added, class Slot>
ETCH_INLINE Slot* pad_strides(Slot* slots) {
  if constexpr (Slot::dynamic && Added > 0) prepend_zero_strides(slots, Count, Added);
  return slots + Count;
}

ETCH_INLINE char* untyped(const void* pointer) {
  return static_cast<char*>(const_cast<void*>(pointer));  // NOLINT(*-const-cast)
}

struct address_range {
  std::uintptr_t begin;
  std::uintptr_t end;

  [[nodiscard]] constexpr bool overlaps(const address_range& other) const {
    return begin < other.end && other.begin < end;
  }
};

template <class T>
ETCH_INLINE address_range range_of(const T* elements, index_t count) {
  const auto begin = bit_cast<std::uintptr_t>(elements);
  return {begin, begin + static_cast<std::uintptr_t>(count) * sizeof(T)};
}

// Stops at the first fault, since the extents above a faulty node mean nothing.
struct first_fault_of {
  template <class... Nodes>
  ETCH_INLINE status operator()(const Nodes&... nodes) const {
    status outcome = status::ok;
    static_cast<void>((((outcome = nodes.check()) == status::ok) && ...));
    return outcome;
  }
};

constexpr status require(bool holds, status otherwise = status::size_mismatch) {
  return holds ? status::ok : otherwise;
}

// A node's actual extents, as a constant wherever they are one.
template <class Node>
ETCH_INLINE constexpr decltype(auto) extents_of([[maybe_unused]] const Node& node) {
  if constexpr (shape_of<Node>::is_static) {
    return (shape_of<Node>::extents);
  } else {
    return node.extents();
  }
}

// One element of an expression; expr/assign.hpp defines it.
template <class Node>
decltype(auto) element_at(const Node& node, const dims& indices);

struct node_tag : expression {};

template <class Derived>
struct node : node_tag {
  static constexpr bool writable = false;
  static constexpr int producer = no_slot;

  [[nodiscard]] index_t extent(int axis) const {
    return extents_of(self())[rules::from_front(axis, rank_of<Derived>)];
  }
  [[nodiscard]] index_t size() const { return element_count(extents_of(self())); }

  template <class... Indices>
  decltype(auto) operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == rank_of<Derived>, "etch: give one index for each axis");
    return element_at(self(), dims{sizeof...(Indices), {static_cast<index_t>(indices)...}});
  }

 private:
  [[nodiscard]] const Derived& self() const { return static_cast<const Derived&>(*this); }
};

// A view, or a temporary tensor that the expression has taken over.
template <class Storage>
struct stored : node<stored<Storage>> {
  using value_type = dtype_of<Storage>;
  using shape_type = shape_of<Storage>;
  using program = load<value_type>;
  static constexpr dims order = Storage::order_type::of(shape_type::rank);
  static constexpr slot_layouts<1> layouts =
      single_slot<value_type>(rules::dense_layout(shape_type::extents, order));
  static constexpr bool dynamic = !shape_type::is_static;
  static constexpr bool writable =
      std::is_same_v<decltype(std::declval<const Storage&>().data()), value_type*>;
  static constexpr index_t scratch(int /*workers*/) { return 0; }

  Storage storage;

  ETCH_INLINE explicit stored(const Storage& source) : storage(source) {}

  [[nodiscard]] ETCH_INLINE decltype(auto) extents() const { return storage.extents(); }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return range.overlaps(range_of(storage.data(), storage.size()));
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& /*context*/, Slot* slots) const {
    slots->address = untyped(storage.data());
    if constexpr (dynamic) {
      set_dense_strides(*slots, storage.extents(), order);
    } else if constexpr (Slot::dynamic) {
      slots->strides = layouts[0].strides;
    }
  }
};

// A literal, which has taken the type of the tensors beside it.
template <class T>
struct scalar : node<scalar<T>> {
  using value_type = T;
  using shape_type = shape<>;
  using program = load<T>;
  static constexpr slot_layouts<1> layouts = single_slot<T>({{}, 0, true});
  static constexpr bool dynamic = false;
  static constexpr index_t scratch(int /*workers*/) { return 0; }

  T value;

  ETCH_INLINE explicit scalar(T literal) : value(literal) {}

  [[nodiscard]] static constexpr dims extents() { return {}; }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] static constexpr bool reads(const address_range& /*range*/) { return false; }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& /*context*/, Slot* slots) const {
    slots->address = untyped(&value);
  }
};

// The result of a broken rule. Whatever is built on it is ill_formed too, without another message.
struct ill_formed : scalar<float> {
  ill_formed() : scalar(0) {}
  template <class Source>
  ill_formed& operator=(const Source& /*source*/) {
    return *this;
  }
};

template <class... T>
inline constexpr bool any_ill_formed = (std::is_same_v<std::decay_t<T>, ill_formed> || ...);

// Named tensors are referred to; views, nodes and temporary tensors are held by value.
template <class Operand>
ETCH_INLINE auto as_node(Operand&& operand) {
  using plain = std::decay_t<Operand>;
  if constexpr (std::is_base_of_v<node_tag, plain>) {
    return plain(static_cast<Operand&&>(operand));
  } else if constexpr (plain::owns_elements && std::is_lvalue_reference_v<Operand>) {
    using element = std::remove_pointer_t<decltype(operand.data())>;
    using reference = basic_view<element, shape_of<plain>, row_major_order>;
    if constexpr (plain::shape_type::is_static) {
      return stored<reference>(reference(operand.data()));
    } else {
      return stored<reference>(reference(operand));
    }
  } else {
    return stored<plain>(operand);
  }
}

template <class Operand>
using node_of = decltype(as_node(std::declval<Operand>()));

// The dense view of Shape over `elements`, at the given actual extents.
template <class Shape, class Order = row_major_order, class T>
ETCH_INLINE auto view_over(T* elements, [[maybe_unused]] const dims& extents) {
  basic_view<T, Shape, Order> result(elements);
  if constexpr (!Shape::is_static) result.set_extents(extents);
  return result;
}

template <class... Operands>
using if_operands =
    std::enable_if_t<(is_expression<Operands> || ...) && (is_operand<Operands> && ...), int>;

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD {

// A literal as a rank-0 expression of its own type.
template <class T, std::enable_if_t<is_element<T>, int> = 0>
ETCH_INLINE auto scalar(T value) {
  return detail::scalar<T>(value);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_EXPR_NODE_HPP

namespace etch::ETCH_BUILD::detail {

ETCH_NOINLINE constexpr rules::outcome broadcast_all(std::initializer_list<dims> operands) {
  rules::outcome all;
  for (const dims& next : operands) {
    const rules::outcome both = rules::broadcast(all.extents, next);
    all = {all.ok && both.ok, both.extents};
  }
  return all;
}

template <class... Shapes>
inline constexpr rules::outcome broadcast_of = broadcast_all({Shapes::extents...});
template <class... Shapes>
inline constexpr dims broadcast_extents = broadcast_of<Shapes...>.extents;

// A node's type as plain values. Functions of these are compiled once, rather than for each node.
struct node_form {
  const dims* extents;
  const slot_layout* layouts;
  int slots;
  int producer;
};
using node_forms = std::initializer_list<node_form>;

template <class Node>
inline constexpr node_form form_of{&Node::shape_type::extents, Node::layouts.data(),
                                   Node::program::slots, Node::producer};

// The axes on which more than one operand has a say.
constexpr axis_set contested_axes(node_forms operands, int rank) {
  axis_set claimed = 0;
  axis_set contested = 0;
  for (const node_form& each : operands) {
    const axis_set own = (all_axes(each.extents->rank) & ~rules::unit_axes(*each.extents))
                         << static_cast<unsigned>(rank - each.extents->rank);
    contested |= claimed & own;
    claimed |= own;
  }
  return contested;
}

// The layouts of all the nodes' slots, stretched to `to`.
template <int Slots>
constexpr slot_layouts<Slots> stretched_slots(node_forms nodes, const dims& to,
                                              axis_set contested) {
  slot_layouts<Slots> all{};
  slot_layout* next = all.data();
  for (const node_form& each : nodes) {
    for (int index = 0; index < each.slots; ++index) {
      const slot_layout& own = each.layouts[index];
      *next++ = {rules::stretched_layout(own, *each.extents, to, contested), own.element_bytes};
    }
  }
  return all;
}

struct producer_place {
  int operand = no_slot;
  int slot = no_slot;
};

// An operator can host a node only if nothing stretches its result.
constexpr producer_place find_producer(node_forms operands, const dims& result) {
  producer_place place{0, 0};
  for (const node_form& each : operands) {
    if (each.producer != no_slot && each.extents->rank == result.rank &&
        rules::unit_axes(*each.extents) == rules::unit_axes(result)) {
      return {place.operand, place.slot + each.producer};
    }
    place = {place.operand + 1, place.slot + each.slots};
  }
  return {};
}

// An operator that hosts an epilogue cannot be stretched, not even by a size found at run time.
ETCH_NOINLINE constexpr status check_broadcast(std::initializer_list<dims> operands,
                                               const dims& declared, int producing_operand) {
  const rules::outcome all = broadcast_all(operands);
  return require(
      all.ok && fits(all.extents, declared) &&
      (producing_operand == no_slot || operands.begin()[producing_operand] == all.extents));
}

template <class F, class Result, class Indices, class... Operands>
struct map;

template <class F, class Result, int... Index, class... Operands>
struct map<F, Result, std::integer_sequence<int, Index...>, Operands...>
    : node<map<F, Result, std::integer_sequence<int, Index...>, Operands...>> {
  using value_type = Result;
  using shape_type = shape_from<broadcast_extents<typename Operands::shape_type...>>;
  using program = call<F, Result, typename Operands::program...>;
  static constexpr bool dynamic = (Operands::dynamic || ...);
  static constexpr index_t scratch(int workers) { return (Operands::scratch(workers) + ...); }

  static constexpr slot_layouts<program::slots> layouts = stretched_slots<program::slots>(
      {form_of<Operands>...}, shape_type::extents,
      dynamic ? contested_axes({form_of<Operands>...}, shape_type::rank) : 0);
  static constexpr producer_place place =
      find_producer({form_of<Operands>...}, shape_type::extents);
  static constexpr int producer = place.slot;

  pack<Operands...> operands;

  ETCH_INLINE explicit map(const Operands&... sources) : operands{{sources}...} {}

  [[nodiscard]] ETCH_INLINE const auto& producing_node() const {
    return get<place.operand>(operands).producing_node();
  }

  [[nodiscard]] dims extents() const {
    return broadcast_all({extents_of(operands.pack_item<Index, Operands>::value)...}).extents;
  }
  [[nodiscard]] ETCH_INLINE status check() const {
    const status outcome = first_fault_of{}(operands.pack_item<Index, Operands>::value...);
    if (outcome != status::ok) return outcome;
    if constexpr ((!Operands::shape_type::is_static || ...) && sizeof...(Operands) > 1) {
      return check_broadcast({extents_of(operands.pack_item<Index, Operands>::value)...},
                             shape_type::extents, place.operand);
    }
    return outcome;
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return (operands.pack_item<Index, Operands>::value.reads(range) || ...);
  }

  // Skip matters only as being `no_slot` or not: the producer's place is known.
  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& context, Slot* slots) const {
    ((operands.pack_item<Index, Operands>::value.template bind<(
          Skip != no_slot && Index == place.operand ? Operands::producer : no_slot)>(context,
                                                                                     slots),
      slots = pad_strides<Operands::program::slots, shape_type::rank - Operands::shape_type::rank>(
          slots)),
     ...);
  }
};

template <class Operand>
struct literal_or_node {
  using value_type = Operand;
  using shape_type = shape<>;
};
template <class Operand>
using described =
    std::conditional_t<is_expression<Operand>, Operand, literal_or_node<std::decay_t<Operand>>>;

// An operand as a node, where a literal takes the type T.
template <class T, class Operand>
ETCH_INLINE auto typed_node(Operand&& operand) {
  if constexpr (is_expression<Operand>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return scalar<T>(convert<T>(operand));
  }
}

// All that the dtype rules need to know of an operand, so that they are checked once for all
// shapes.
template <class T, bool Literal>
struct typed_operand {
  using value_type = T;
  static constexpr bool literal = Literal;
};
template <class Operand>
using typed_as =
    std::conditional_t<std::is_same_v<std::decay_t<Operand>, ill_formed>, ill_formed,
                       typed_operand<dtype_of<described<Operand>>, !is_expression<Operand>>>;

template <class F, class T, class... Typed>
constexpr bool typed_operands_agree() {
  if constexpr (any_ill_formed<Typed...>) {
    return false;
  } else if constexpr (!((Typed::literal || same_element<T, typename Typed::value_type>) && ...)) {
    mixed_element_types<typename Typed::value_type...>();
    return false;
  } else if constexpr (!is_float<T> && (is_float<typename Typed::value_type> || ...)) {
    floating_literal_with<T>();
    return false;
  } else if constexpr (!F::template accepts<T>) {
    not_defined_for<F, T>();
    return false;
  } else {
    return true;
  }
}

template <class F, class T, class... Operands>
constexpr bool keeps_dtype_rules() {
  return typed_operands_agree<F, T, typed_as<Operands>...>();
}

// The element type of the first operand that has one; of the first literal if none does.
template <class First, class... Rest>
constexpr auto leading_element() {
  if constexpr (First::literal && !(Rest::literal && ...)) {
    return leading_element<Rest...>();
  } else {
    return typename First::value_type{};
  }
}

// The element type in which F works on these operands, or `ill_formed`.
template <class F, class First, class... Rest>
constexpr auto common_element() {
  if constexpr (any_ill_formed<First, Rest...>) {
    return static_cast<ill_formed*>(nullptr);
  } else if constexpr (F::conditions == 0) {
    using T = decltype(leading_element<First, Rest...>());
    constexpr bool sound = typed_operands_agree<F, T, First, Rest...>();
    return static_cast<std::conditional_t<sound, T, ill_formed>*>(nullptr);
  } else if constexpr (typed_operands_agree<fn::on_bools, typename First::value_type, First>()) {
    return common_element<fn::on_anything, Rest...>();
  } else {
    return static_cast<ill_formed*>(nullptr);
  }
}

template <class T, class Operand>
ETCH_INLINE constexpr bool is_held_by([[maybe_unused]] const Operand& operand) {
  if constexpr (is_integer<Operand>) {
    const auto held = static_cast<T>(operand);
    return static_cast<Operand>(held) == operand && (held > 0) == (operand > 0);
  } else {
    return true;
  }
}

template <class F, class... Operands>
ETCH_INLINE auto make_map(Operands&&... operands) {
  using T = std::remove_pointer_t<decltype(common_element<F, typed_as<Operands>...>())>;
  if constexpr (std::is_same_v<T, ill_formed>) {
    return ill_formed{};
  } else if constexpr (!broadcast_of<shape_of<described<Operands>>...>.ok) {
    cannot_broadcast<shape_of<described<Operands>>...>();
    return ill_formed{};
  } else {
    if constexpr (F::needs_exact_literals && is_integer<T>) {
      if (!(is_held_by<T>(operands) && ...)) fault(status::invalid_value);
    }
    return map<F, typename F::template result<T>,
               std::make_integer_sequence<int, sizeof...(Operands)>,
               decltype(typed_node<T>(std::declval<Operands>()))...>(
        typed_node<T>(static_cast<Operands&&>(operands))...);
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_MAP_HPP

namespace etch::ETCH_BUILD::detail {

// Each of the two sections has a loop even when it has no axis.
inline constexpr int max_loops = max_rank + 1;

template <int Slots>
struct loop_plan {
  int rank = 0;
  int outer_rank = 0;  // loops in the first section
  axis_set axes[max_loops] = {};
  int innermost[max_loops] = {};  // the axis whose stride a loop takes; -1 if it has none
  slot_layouts<Slots> layouts{};

  [[nodiscard]] constexpr const slot_layout& layout_of(int slot) const {
    return layouts[static_cast<std::size_t>(slot)];
  }

  [[nodiscard]] constexpr access mode(int slot, int loop) const {
    const int axis = innermost[loop];
    if (axis < 0) return access::broadcast;
    const index_t stride = layout_of(slot).strides[axis];
    if (contains(layout_of(slot).dynamic, axis)) {
      return stride == 1 ? access::contiguous_or_broadcast : access::strided;
    }
    return stride == 0 ? access::broadcast : stride == 1 ? access::contiguous : access::strided;
  }

  // A loop's extent, which is bounded if that of any of its axes is.
  [[nodiscard]] constexpr index_t extent(const dims& extents, int loop) const {
    const dims own = rules::reduce(extents, ~axes[loop]);
    return bounded_count(own) > 0 ? upto(element_count(own)) : element_count(own);
  }

  // Whether a slot's next row starts where `length` steps of `loop` end.
  [[nodiscard]] constexpr bool runs_on(int slot, int loop, index_t length) const {
    const slot_layout& each = layout_of(slot);
    return (each.dynamic & (axes[loop - 1] | axes[loop])) == 0 &&
           each.strides[innermost[loop - 1]] == each.strides[innermost[loop]] * length;
  }

  constexpr void swap_loops(int a, int b) {
    const axis_set moved_axes = axes[a];
    const int moved_axis = innermost[a];
    axes[a] = axes[b];
    innermost[a] = innermost[b];
    axes[b] = moved_axes;
    innermost[b] = moved_axis;
  }

  // Adds loops over those of `order`, from the outermost, that are in `section`.
  constexpr void add_section(const dims& extents, const dims& order, axis_set section) {
    const int first = rank;
    for (const index_t axis : order) {
      if (!contains(section, axis) || extents[axis] == 1) continue;
      if (rank == first || !continues(extents, innermost[rank - 1], axis)) ++rank;
      axes[rank - 1] |= only(axis);
      innermost[rank - 1] = static_cast<int>(axis);
    }
    if (rank == first) innermost[rank++] = -1;
  }

 private:
  [[nodiscard]] constexpr bool continues(const dims& extents, index_t outer, index_t inner) const {
    for (const slot_layout& each : layouts) {
      const bool dynamic = (each.dynamic & (only(outer) | only(inner))) != 0;
      const bool repeated = !dynamic && each.strides[inner] == 0;
      if ((dynamic || is_bounded(extents[inner])) && !each.packed && !repeated) return false;
      if (each.strides[outer] != each.strides[inner] * bound_of(extents[inner])) return false;
    }
    return true;
  }
};

// Loops over the axes outside `inner`, then over those in it, each in `order`.
template <int Slots>
constexpr loop_plan<Slots> plan_loops(const slot_layouts<Slots>& layouts, const dims& extents,
                                      const dims& order, axis_set inner) {
  loop_plan<Slots> plan;
  plan.layouts = layouts;
  if (inner != ~0U) plan.add_section(extents, order, ~inner);
  plan.outer_rank = plan.rank;
  plan.add_section(extents, order, inner);
  return plan;
}

template <int Slots>
struct addresses {
  char* of[Slots];

  [[nodiscard]] ETCH_INLINE addresses advanced(const index_t* byte_strides, index_t steps) const {
    return advanced(byte_strides, steps, std::make_integer_sequence<int, Slots>{});
  }

  template <class T>
  [[nodiscard]] ETCH_INLINE T* as(int slot) const {
    return static_cast<T*>(static_cast<void*>(of[slot]));
  }

 private:
  template <int... Slot>
  [[nodiscard]] ETCH_INLINE addresses advanced(const index_t* byte_strides, index_t steps,
                                               std::integer_sequence<int, Slot...> /*all*/) const {
    return {{(of[Slot] + byte_strides[Slot] * steps)...}};
  }
};

template <int Slots, int Rank>
struct loop_nest {
  index_t extent[Rank] = {};
  index_t byte_stride[Rank][Slots] = {};

  [[nodiscard]] constexpr index_t size() const {
    index_t count = 1;
    for (const index_t each : extent) count *= each;
    return count;
  }

  // Calls `body(addresses)` for each iteration of the loops From to To.
  template <int From, int To, class Body>
  ETCH_INLINE void for_each(const addresses<Slots>& at, Body&& body) const {
    if constexpr (From >= To) {
      body(at);
    } else {
      for (index_t step = 0; step < extent[From]; ++step) {
        for_each<From + 1, To>(at.advanced(byte_stride[From], step), body);
      }
    }
  }
};

// The little of a plan that is needed at run time, since it ends up in flash.
template <int Slots, int Rank>
struct loop_recipe {
  axis_set axes[Rank] = {};
  unsigned char element_bytes[Slots] = {};

  constexpr explicit loop_recipe(const loop_plan<Slots>& plan) {
    for (int loop = 0; loop < Rank; ++loop) axes[loop] = plan.axes[loop];
    for (int slot = 0; slot < Slots; ++slot) {
      element_bytes[slot] = static_cast<unsigned char>(plan.layout_of(slot).element_bytes);
    }
  }

  // Each of `slots` has the `strides` that go with these extents.
  template <class Slot>
  [[nodiscard]] ETCH_NOINLINE constexpr loop_nest<Slots, Rank> nest(const dims& extents,
                                                                    const Slot* slots) const {
    loop_nest<Slots, Rank> result;
    for (int loop = 0; loop < Rank; ++loop) {
      result.extent[loop] = 1;
      for (int axis = 0; axis < extents.rank; ++axis) {
        if (!contains(axes[loop], axis) || extents[axis] == 1) continue;
        result.extent[loop] *= extents[axis];
        // A bounded extent that proves to be 1 has no stride, so the shortest of the rest is taken.
        for (int slot = 0; slot < Slots; ++slot) {
          const index_t stride = slots[slot].strides[axis] * element_bytes[slot];
          index_t& best = result.byte_stride[loop][slot];
          if (best == 0 || max_of(stride, -stride) < max_of(best, -best)) best = stride;
        }
      }
    }
    return result;
  }
};

template <int Slots, bool Dynamic>
struct bound_slots {
  static constexpr int slots = Slots;
  static constexpr bool dynamic = Dynamic;

  slot<Dynamic> bound[Slots];

  [[nodiscard]] ETCH_INLINE addresses<Slots> start() const {
    return start(std::make_integer_sequence<int, Slots>{});
  }

 private:
  template <int... Slot>
  [[nodiscard]] ETCH_INLINE addresses<Slots> start(
      std::integer_sequence<int, Slot...> /*all*/) const {
    return {{bound[Slot].address...}};
  }
};

// Nodes bound side by side over the axes of Shape. The first is the destination.
template <class Shape, class... Nodes>
struct binding
    : bound_slots<(Nodes::program::slots + ...), (Nodes::dynamic || ... || !Shape::is_static)> {
  static constexpr auto layouts =
      stretched_slots<binding::slots>({form_of<Nodes>...}, Shape::extents, 0);

  // Slot Skip of the source is left unbound. A destination has no operator in it to skip.
  template <int Skip = no_slot, class Context>
  ETCH_INLINE void bind(Context& context, const Nodes&... nodes) {
    auto* next = this->bound;
    ((nodes.template bind<Skip>(context, next),
      next = pad_strides<Nodes::program::slots, Shape::rank - Nodes::shape_type::rank>(next)),
     ...);
  }

  template <const auto& Plan>
  static constexpr loop_recipe<binding::slots, Plan.rank> recipe{Plan};
  template <const auto& Plan>
  static constexpr auto static_nest =
      loop_recipe<binding::slots, Plan.rank>(Plan).nest(Shape::extents, layouts.data());

  template <const auto& Plan>
  [[nodiscard]] ETCH_INLINE decltype(auto) nest([[maybe_unused]] const dims& extents) const {
    if constexpr (binding::dynamic) {
      return recipe<Plan>.nest(extents, this->bound);
    } else {
      return (static_nest<Plan>);
    }
  }
};

template <const auto& Plan, int Loop, int Accumulator, int... Slot>
accesses<(Slot == Accumulator ? access::accumulator : Plan.mode(Slot, Loop))...> modes_of_slots(
    std::integer_sequence<int, Slot...>);

// How each slot is reached along one loop.
template <const auto& Plan, int Loop, int Accumulator = no_slot>
using modes_along = decltype(modes_of_slots<Plan, Loop, Accumulator>(
    std::make_integer_sequence<int, static_cast<int>(Plan.layouts.size())>{}));

// Runs `kernel(nest, start)` in one piece per worker, cutting one of the first Loops loops. The
// last of those is cut at whole vectors, so that no element's arithmetic depends on the cut.
template <int Loops, class Context, int Slots, int Rank, class Kernel>
ETCH_NOINLINE void run_split(const Context& context, const loop_nest<Slots, Rank>& nest,
                             const addresses<Slots>& start, int cost, index_t last_granule,
                             const Kernel& kernel) {
  const auto granule = [&](int loop) { return loop == Loops - 1 ? last_granule : 1; };
  const auto pieces = [&](int loop) { return ceil_div(nest.extent[loop], granule(loop)); };
  int cut = 0;
  for (int loop = 1; loop < Loops && pieces(cut) < 4 * Context::backend::workers; ++loop) {
    if (pieces(loop) > pieces(cut)) cut = loop;
  }
  // Moving an element through memory takes about as long as a few multiplications in a tile.
  const float work = static_cast<float>(nest.size()) * static_cast<float>(cost + 4);
  context.split(pieces(cut), work, [&](int /*worker*/, index_t begin, index_t end) {
    if (begin == end) return;
    loop_nest<Slots, Rank> share = nest;
    share.extent[cut] = min_of(end * granule(cut), nest.extent[cut]) - begin * granule(cut);
    kernel(share, start.advanced(nest.byte_stride[cut], begin * granule(cut)));
  });
}

// A multiple of every vector's length, and of a cache line.
inline constexpr index_t split_granule = 64;

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_LOOPS_HPP

namespace etch::ETCH_BUILD::detail {

// The bytes that a slot touches, from its address, and whether it moves as the destination does.
struct footprint {
  index_t below = 0;
  index_t above = 0;
  bool in_step = false;

  [[nodiscard]] ETCH_INLINE address_range at(const char* address) const {
    const auto start = bit_cast<std::uintptr_t>(address);
    return {start + static_cast<std::uintptr_t>(below), start + static_cast<std::uintptr_t>(above)};
  }
};

template <int Slots>
struct footprints {
  footprint of[Slots];

  // Each of `slots` has the `strides` that go with these extents.
  template <class Slot>
  ETCH_NOINLINE constexpr footprints(const dims& extents, const Slot* slots,
                                     const unsigned char* element_bytes)
      : of() {
    for (int slot = 0; slot < Slots && element_count(extents) > 0; ++slot) {
      const index_t bytes = element_bytes[slot];
      of[slot] = {0, bytes, bytes == element_bytes[0] && slots[slot].strides == slots[0].strides};
      for (int axis = 0; axis < extents.rank; ++axis) {
        const index_t reach = slots[slot].strides[axis] * (extents[axis] - 1) * bytes;
        (reach < 0 ? of[slot].below : of[slot].above) += reach;
      }
    }
  }

  // Slot 0 is written. The others, but for Skipped, are read.
  template <int Skipped = no_slot>
  [[nodiscard]] ETCH_INLINE bool clash(const addresses<Slots>& start) const {
    bool found = false;
    ETCH_UNROLL
    for (int slot = 1; slot < Slots; ++slot) {
      found = found || (slot != Skipped && written(start).overlaps(of[slot].at(start.of[slot])) &&
                        !(of[slot].in_step && start.of[slot] == start.of[0]));
    }
    return found;
  }

  [[nodiscard]] ETCH_INLINE address_range written(const addresses<Slots>& start) const {
    return of[0].at(start.of[0]);
  }
};

template <int Slots>
struct element_sizes {
  unsigned char of[Slots] = {};

  constexpr explicit element_sizes(const slot_layout* layouts) {
    for (int slot = 0; slot < Slots; ++slot) {
      of[slot] = static_cast<unsigned char>(layouts[slot].element_bytes);
    }
  }
};

// Of a node or a binding.
template <class Owner>
inline constexpr element_sizes<Owner::layouts.size()> element_sizes_of{Owner::layouts.data()};

template <class Shape, class Bound>
inline constexpr footprints<Bound::slots> static_footprints{Shape::extents, Bound::layouts.data(),
                                                            element_sizes_of<Bound>.of};

template <class Shape, class... Nodes>
ETCH_INLINE decltype(auto) footprints_of([[maybe_unused]] const binding<Shape, Nodes...>& bound,
                                         [[maybe_unused]] const dims& extents) {
  using bound_type = binding<Shape, Nodes...>;
  if constexpr (bound_type::dynamic) {
    return footprints<bound_type::slots>(extents, bound.bound, element_sizes_of<bound_type>.of);
  } else {
    return (static_footprints<Shape, bound_type>);
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_ALIASING_HPP

#ifndef ETCH_EXPR_ELEMENTWISE_HPP
#define ETCH_EXPR_ELEMENTWISE_HPP
// The loops of element-wise statements. They are out of line and know no shape, so that a model's
// many statements share a few, which saves both flash and build time.

#ifndef ETCH_EXPR_STAGING_HPP
#define ETCH_EXPR_STAGING_HPP
// Operands that an element-wise loop would have to gather are first copied into rows, a tile at a
// time and in cache, so that one contiguous kernel also serves transposed operands and short rows.

#ifndef ETCH_SIMD_TRANSPOSE_HPP
#define ETCH_SIMD_TRANSPOSE_HPP
// Copies a matrix from any strides into rows, turning it in registers where its columns lie
// contiguously. This is what changing between planar and channels-last data costs.

#include <utility>

namespace etch::ETCH_BUILD::simd {

namespace detail {

// Lane i of the result is lane Pattern::source(i) of `a` and `b` laid end to end.
template <class Pattern, class V, int... Lane>
ETCH_INLINE V shuffled(V a, V b, std::integer_sequence<int, Lane...> /*all*/) {
  return shuffle<Pattern::source(Lane)...>(a, b);
}

template <class Pattern, class V>
ETCH_INLINE V shuffled(V a, V b) {
  return shuffled<Pattern>(a, b, std::make_integer_sequence<int, lanes<V>>{});
}

// Alternates the low or the high halves of each group of four lanes, as every instruction set can.
template <int Lanes, int High>
struct zip_pattern {
  static constexpr int source(int lane) {
    return lane / 4 * 4 + High * 2 + lane % 4 / 2 + lane % 2 * Lanes;
  }
};

// Alternates the even or the odd blocks of Width lanes.
template <int Lanes, int Width, int Odd>
struct block_pattern {
  static constexpr int source(int lane) {
    return (lane & ~Width) + Odd * Width + ((lane & Width) != 0 ? Lanes : 0);
  }
};

template <int Distance, class V>
ETCH_INLINE void transpose_square(V (&rows)[lanes<V>]) {
  constexpr int size = lanes<V>;
  ETCH_UNROLL
  for (int row = 0; row < size; ++row) {
    if ((row & Distance) != 0) continue;
    const V a = rows[row];
    const V b = rows[row + Distance];
    using low =
        std::conditional_t<(Distance < 4), zip_pattern<size, 0>, block_pattern<size, Distance, 0>>;
    using high =
        std::conditional_t<(Distance < 4), zip_pattern<size, 1>, block_pattern<size, Distance, 1>>;
    rows[row] = shuffled<low>(a, b);
    rows[row + Distance] = shuffled<high>(a, b);
  }
  constexpr int next = Distance == 2 ? 1 : Distance == 1 ? 4 : Distance * 2;
  if constexpr (next < size) transpose_square<next>(rows);
}

// Brings into vector Output of a transposed matrix of Height by Width the lanes that vector Input
// holds. Those of the inputs before it are already in place.
template <int Lanes, int Height, int Width, int Output, int Input>
struct merge_pattern {
  static constexpr int source(int lane) {
    const int position = Output * Lanes + lane;
    const int origin = position % Height * Width + position / Height;
    if (origin / Lanes == Input) return Lanes + origin % Lanes;
    return Input == 1 ? origin % Lanes : lane;
  }
};

template <int Height, int Width, int Output, int Input, class V, int Count>
ETCH_INLINE V merged(const V (&inputs)[Count]) {
  if constexpr (Input == 0) {
    return inputs[0];
  } else {
    return shuffled<merge_pattern<lanes<V>, Height, Width, Output, Input>>(
        merged<Height, Width, Output, Input - 1>(inputs), inputs[Input]);
  }
}

// Transposes a matrix of Height by Width, one of which is a vector's length.
template <class V, int Height, int Width, int... Index>
ETCH_INLINE void transpose_narrow(float* to, index_t to_step, const float* from, index_t from_step,
                                  std::integer_sequence<int, Index...> /*vectors*/) {
  const V inputs[] = {load<V>(from + Index * from_step)...};
  (store(to + Index * to_step, merged<Height, Width, Index, sizeof...(Index) - 1>(inputs)), ...);
}

// The last block overlaps the one before it, which a copy can afford.
template <class V, class Body>
ETCH_INLINE void for_each_block(index_t length, Body body) {
  for (index_t next = 0; next < length; next += lanes<V>) body(min_of(next, length - lanes<V>));
}

// Takes a matrix with Few rows or Few columns whose narrow side has no gaps.
template <class V, int Few>
ETCH_INLINE bool transpose_few(float* to, index_t to_stride, const float* from,
                               index_t column_stride, index_t rows, index_t columns) {
  constexpr std::make_integer_sequence<int, Few> vectors;
  if (columns == Few && to_stride == Few && rows >= lanes<V>) {
    for_each_block<V>(rows, [&](index_t row) ETCH_LAMBDA {
      transpose_narrow<V, Few, lanes<V>>(to + row * Few, lanes<V>, from + row, column_stride,
                                         vectors);
    });
    return true;
  }
  if (rows == Few && column_stride == Few && columns >= lanes<V>) {
    for_each_block<V>(columns, [&](index_t column) ETCH_LAMBDA {
      transpose_narrow<V, lanes<V>, Few>(to + column, to_stride, from + column * Few, lanes<V>,
                                         vectors);
    });
    return true;
  }
  return false;
}

template <class V>
ETCH_INLINE bool transpose_in_registers(float* to, index_t to_stride, const float* from,
                                        index_t column_stride, index_t rows, index_t columns) {
  if (rows < lanes<V> || columns < lanes<V>) {
    return transpose_few<V, 2>(to, to_stride, from, column_stride, rows, columns) ||
           transpose_few<V, 3>(to, to_stride, from, column_stride, rows, columns) ||
           transpose_few<V, 4>(to, to_stride, from, column_stride, rows, columns);
  }
  for_each_block<V>(columns, [&](index_t column) ETCH_LAMBDA {
    for_each_block<V>(rows, [&](index_t row) ETCH_LAMBDA {
      V square[lanes<V>];
      ETCH_UNROLL
      for (int line = 0; line < lanes<V>; ++line) {
        square[line] = load<V>(from + (column + line) * column_stride + row);
      }
      transpose_square<2>(square);
      ETCH_UNROLL
      for (int line = 0; line < lanes<V>; ++line) {
        store(to + (row + line) * to_stride + column, square[line]);
      }
    });
  });
  return true;
}

template <int First>
struct every_other_pattern {
  static constexpr int source(int lane) { return 2 * lane + First; }
};

template <int Lanes, int Half>
struct interleave_pattern {
  static constexpr int source(int lane) { return (Half * Lanes + lane) / 2 + lane % 2 * Lanes; }
};

template <int Lanes>
struct reverse_pattern {
  static constexpr int source(int lane) { return Lanes - 1 - lane; }
};

}  // namespace detail

// The even or the odd lanes of `a` and `b` laid end to end.
template <int First, class V>
ETCH_INLINE V every_other(V a, V b) {
  if constexpr (is_vector<V>) return detail::shuffled<detail::every_other_pattern<First>>(a, b);
  return First == 0 ? a : b;
}

// The first or the second half of the lanes of `a` and `b` taken in turns.
template <int Half, class V>
ETCH_INLINE V interleaved(V a, V b) {
  if constexpr (is_vector<V>)
    return detail::shuffled<detail::interleave_pattern<lanes<V>, Half>>(a, b);
  return Half == 0 ? a : b;
}

template <class V>
ETCH_INLINE V reversed(V a) {
  if constexpr (is_vector<V>) return detail::shuffled<detail::reverse_pattern<lanes<V>>>(a, a);
  return a;
}

// Sets to[row * to_stride + column] to from[row * row_stride + column * column_stride]. V is the
// back end's vector for T, and the two matrices do not overlap.
template <class V, class T>
ETCH_NOINLINE void copy_matrix(T* to, index_t to_stride, const T* from, index_t row_stride,
                               index_t column_stride, index_t rows, index_t columns) {
  if constexpr (is_vector<V>) {
    if (row_stride == 1 &&
        detail::transpose_in_registers<V>(to, to_stride, from, column_stride, rows, columns)) {
      return;
    }
  }
  const bool down = columns < 8 && rows > columns;  // the longer loop goes inside
  const index_t to_step = down ? to_stride : 1;
  const index_t from_step = down ? row_stride : column_stride;
  const index_t length = down ? rows : columns;
  for (index_t line = 0; line < (down ? columns : rows); ++line) {
    T* const target = to + line * (down ? 1 : to_stride);
    const T* const source = from + line * (down ? column_stride : row_stride);
    ETCH_UNROLL_BY_FOUR
    for (index_t at = 0; at < length; ++at) target[at * to_step] = source[at * from_step];
  }
}

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_TRANSPOSE_HPP

namespace etch::ETCH_BUILD::detail {

template <int Slots, int Rank>
using loop_kernel = void(const loop_nest<Slots, Rank>&, const addresses<Slots>&);

// A set of slots, one bit each.
using slot_set = std::uint32_t;

// How the two innermost loops are walked.
enum class traversal : unsigned char {
  rows,        // as they are, with nothing staged
  tiles,       // tile by tile, for transposed operands
  flat_tiles,  // the same, where a tile's short rows lie end to end and run as one
  strips,      // short rows with operands that only repeat
};

inline constexpr int most_staged = 4;
inline constexpr index_t staging_bytes = 16 * 1024;
inline constexpr index_t short_row = 16;

// Short rows whose staged operands are the same in each: one strip of them is staged, and the
// kernel takes each strip as a single row.
template <class V, int Slots, int Rank>
ETCH_NOINLINE void run_strips(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                              slot_set staged, loop_kernel<Slots, 2>* kernel) {
  constexpr index_t area = staging_bytes / sizeof(float) / most_staged;
  constexpr index_t bytes = sizeof(float);
  alignas(scratch_alignment) float buffers[most_staged][area];
  const index_t* const across = nest.byte_stride[Rank - 1];
  const index_t rows = nest.extent[Rank - 2];
  const index_t columns = nest.extent[Rank - 1];
  if (nest.size() == 0) return;

  // A power of two, so that a strip is a whole number of vectors and can be staged by doubling.
  index_t height = 16;
  while (2 * height * columns <= area && 8 * height <= rows) height *= 2;
  nest.template for_each<0, Rank - 2>(start, [&](addresses<Slots> at) ETCH_LAMBDA {
    loop_nest<Slots, 2> strips{{rows / height, height * columns}, {}};
    for (int slot = 0, used = 0; slot < Slots; ++slot) {
      strips.byte_stride[0][slot] = nest.byte_stride[Rank - 2][slot] * height;
      strips.byte_stride[1][slot] = across[slot];
      if (!contains(staged, slot)) continue;
      float* const strip = buffers[used++];
      simd::copy_matrix<V>(strip, columns, at.template as<const float>(slot), 0,
                           across[slot] / bytes, 16, columns);
      for (index_t done = 16 * columns; done < height * columns; done *= 2) {
        __builtin_memcpy(strip + done, strip, static_cast<std::size_t>(done * bytes));
      }
      at.of[slot] = untyped(strip);
    }
    kernel(strips, at);
    at = at.advanced(strips.byte_stride[0], strips.extent[0]);
    strips.extent[0] = 1;
    strips.extent[1] = rows % height * columns;
    kernel(strips, at);
  });
}

// With no `kernel`, the statement is a plain copy and is staged straight into its destination.
template <class V, class T, int Slots, int Rank>
ETCH_NOINLINE void run_tiles(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                             slot_set staged, bool flat, loop_kernel<Slots, 2>* kernel) {
  constexpr index_t bytes = sizeof(T);
  constexpr index_t tall_enough = 32;
  alignas(scratch_alignment) T buffer[staging_bytes / bytes];
  const index_t* const down = nest.byte_stride[Rank - 2];
  const index_t* const across = nest.byte_stride[Rank - 1];
  const index_t rows = nest.extent[Rank - 2];
  const index_t columns = nest.extent[Rank - 1];
  if (nest.size() == 0) return;

  const index_t area = staging_bytes / bytes / (__builtin_popcount(staged) > 2 ? most_staged : 2);
  const auto fitting = [area](index_t other) { return area / other / short_row * short_row; };
  // A copy of so few channels is one pass over as few streams, and gains nothing from tiles.
  const bool one_pass = simd::is_vector<V> && kernel == nullptr && min_of(rows, columns) <= 4;
  const index_t width = one_pass ? columns : min_of(columns, fitting(min_of(rows, tall_enough)));
  const index_t height = one_pass || rows < tall_enough ? rows : min_of(rows, fitting(width));
  const T* held[Slots] = {};  // where each full buffer came from, since a repeated operand can stay

  const auto run_tile = [&](addresses<Slots> at, index_t tall, index_t wide) ETCH_LAMBDA {
    loop_nest<Slots, 2> tile{{flat ? 1 : tall, flat ? tall * wide : wide}, {}};
    T* next = buffer;
    for (int slot = 0; slot < Slots; ++slot) {
      tile.byte_stride[0][slot] = down[slot];
      tile.byte_stride[1][slot] = across[slot];
      if (!contains(staged, slot)) continue;
      const T* const from = at.template as<const T>(slot);
      if (held[slot] != from) {
        simd::copy_matrix<V>(kernel != nullptr ? next : at.template as<T>(0),
                             kernel != nullptr ? width : down[0] / bytes, from, down[slot] / bytes,
                             across[slot] / bytes, tall, wide);
      }
      held[slot] = kernel != nullptr && tall == height && wide == width ? from : nullptr;
      at.of[slot] = untyped(next);
      tile.byte_stride[0][slot] = width * bytes;
      next += area;
    }
    if (kernel != nullptr) kernel(tile, at);
  };
  nest.template for_each<0, Rank - 2>(start, [&](const addresses<Slots>& matrix) ETCH_LAMBDA {
    for (index_t top = 0; top < rows; top += height) {
      for (index_t left = 0; left < columns; left += width) {
        run_tile(matrix.advanced(down, top).advanced(across, left), min_of(height, rows - top),
                 min_of(width, columns - left));
      }
    }
  });
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_STAGING_HPP

#ifndef ETCH_SIMD_PORTABLE_HPP
#define ETCH_SIMD_PORTABLE_HPP
// Plain C++ for any core. Every other back end inherits from this one, and is tested against it.

#ifndef ETCH_SIMD_INTEGERS_HPP
#define ETCH_SIMD_INTEGERS_HPP
// The integer side of a back end, which the int8 kernels are written in, and its portable form.
//
// A back end's `integers` inherit from `portable_integers` and replace what they improve:
//   int32s, long_int32s   vectors with the members of `int32_array`; the second is for element-wise
//                         work, which has registers to spare
//   factor, factor_at, multiply_add   lane by lane products of bytes, for depthwise layers, whose
//                         sums have the type that `multiply_add` gives
//   chunk, move           the unit in which bytes are copied
//   sum_of                the sum of a patch, which weights with zero points need
//   packing, multiplies, multiply     its own matrix product, and the packings that it reads
//   widens_pieces, widen_piece        how that product's widened rows are written, piece by piece
//   slides, slide_3x3     its own row of a depthwise layer with that window, if it rounds plainly
//   add_step, add_bytes   its own Add of the plain form, for a multiple of so many contiguous bytes

#include <cstdint>

#ifndef ETCH_SIMD_DESCRIPTION_HPP
#define ETCH_SIMD_DESCRIPTION_HPP
// What the importer has to know about a back end. Each states its own in its header, where any
// compiler can read it, whether or not that compiler has the back end's instructions.

namespace etch::ETCH_BUILD::simd {

// The order in which int8 weights are stored; kernels/quantised/packing.hpp has the layout. A
// *packing* is a type that holds one of these as its `tile`.
struct byte_tile {
  const char* packing;  // the name of that type
  index_t panel;        // filters that lie together
  index_t run;          // bytes of one filter that lie together
  index_t depth_step;   // depth is padded to a multiple of this
  index_t rows;         // pixels that are gathered for one call of the product
  index_t lanes;        // channels of a depthwise layer that lie together
  index_t slack;  // how far a vector may reach past the last byte in use of a piece of scratch
  bool widens;    // whether the product first copies its rows as int16
  // Whether each four depths are stored in the order 0, 2, 1, 3, in which a word of inputs unpacks.
  bool interleaves = false;

  [[nodiscard]] constexpr index_t place_of_depth(index_t k) const {
    return interleaves ? (k & ~index_t{3}) | (k & 1) << 1 | (k & 2) >> 1 : k;
  }
  // Of depth `k` of a panel's first filter.
  [[nodiscard]] constexpr index_t offset_in_panel(index_t k) const {
    return place_of_depth(k) / run * run * panel + place_of_depth(k) % run;
  }
};

struct description {
  const char* name;   // of its header, and the start of the names of any others that it has
  const char* type;   // in etch::simd
  int float_panel;    // filters of packed floats that lie together
  index_t alignment;  // of the arena, and of large tensors in it
  // Such a core has wide vectors too, and RAM and flash to spend on speed.
  bool has_caches;
  byte_tile bytes;
  byte_tile bytes_for_one_row = bytes;  // for a layer with a single pixel
  // Roughly how many multiplications a large layer gets through for each instruction.
  float byte_speed = 0.3F;
  float float_speed = 0.5F;
};

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_DESCRIPTION_HPP

namespace etch::ETCH_BUILD::simd {

struct portable_packing {
  static constexpr byte_tile tile{"portable_packing", 4, 1, 1, 2, 4, 0, false};
};

inline constexpr std::int32_t lowest_byte = -128;
inline constexpr std::int32_t highest_byte = 127;

struct plain_arithmetic {
  ETCH_INLINE static constexpr std::int32_t scale(std::int32_t sum, std::int32_t multiplier,
                                                  std::int32_t zero) {
    const std::int64_t product = std::int64_t{sum} * multiplier + (std::int64_t{1} << 31);
    return static_cast<std::int32_t>(product >> 32) + zero;
  }
  ETCH_INLINE static constexpr std::int32_t saturate(std::int32_t value) {
    const std::int32_t raised = value < lowest_byte ? lowest_byte : value;
    return raised > highest_byte ? highest_byte : raised;
  }
};

// Lanes in general registers.
template <int Lanes, class Arithmetic = plain_arithmetic>
struct int32_array {
  using W = int32_array;
  static constexpr int lanes = Lanes;
  static constexpr int loaded_bytes = Lanes;  // how many `widen` reads

  std::int32_t lane[Lanes];

  template <class Each>
  ETCH_INLINE static W from(Each each) {
    W result;
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) result.lane[at] = each(at);
    return result;
  }

  ETCH_INLINE static W splat(std::int32_t value) {
    return from([&](int /*at*/) ETCH_LAMBDA { return value; });
  }
  ETCH_INLINE static W load(const std::int32_t* values) {
    return from([&](int at) ETCH_LAMBDA { return values[at]; });
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    return from([&](int at) ETCH_LAMBDA { return bytes[at]; });
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) to[at] = lane[at];
  }
  // Saturates the first `count` lanes to bytes. Memory past them is not touched.
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) {
      if (at == 0 || at < count) to[at] = static_cast<std::int8_t>(Arithmetic::saturate(lane[at]));
    }
  }

  ETCH_INLINE friend W operator+(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] + b.lane[at]; });
  }
  ETCH_INLINE friend W operator*(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] * b.lane[at]; });
  }
  ETCH_INLINE static W max(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return (a.lane[at] < b.lane[at] ? b : a).lane[at]; });
  }
  ETCH_INLINE static W min(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return (a.lane[at] < b.lane[at] ? a : b).lane[at]; });
  }

  // sums * multipliers / 2^32 + zero, with halves rounded up. Multipliers are not negative.
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return from([&](int at) ETCH_LAMBDA {
      return Arithmetic::scale(sums.lane[at], multipliers.lane[at], zero);
    });
  }
};

struct portable_integers {
  using packing = portable_packing;

  using int32s = int32_array<1>;
  using long_int32s = int32s;

  using factor = std::int32_t;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) { return *weights; }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return {{sums.lane[0] + *inputs * weights}};
  }

  static constexpr index_t chunk = 1;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) { *to = *from; }

  template <index_t Count>
  ETCH_INLINE static std::int32_t sum_of(const std::int8_t* bytes) {
    std::int32_t sum = 0;
    for (index_t at = 0; at < Count; ++at) sum += bytes[at];
    return sum;
  }

  template <class Packing>
  static constexpr bool multiplies = false;
  static constexpr bool widens_pieces = false;
  template <class Row>
  static constexpr bool slides = false;
  static constexpr index_t add_step = 0;
};

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_INTEGERS_HPP

namespace etch::ETCH_BUILD::simd {

inline constexpr description portable_description{"portable", "portable", 4,
                                                  16,         false,      portable_packing::tile};

struct portable {
  static constexpr const char* name = "portable";
  static constexpr int workers = 1;
  static constexpr bool has_caches = portable_description.has_caches;

  using floats = float;
  using integers = portable_integers;

  // The register tile of matrix products: rows by vectors of accumulators.
  static constexpr int tile_rows = 4;
  static constexpr int tile_vectors = 4;
};

// The widest type in which Backend computes on T.
template <class Backend, class T>
using vector_of = std::conditional_t<std::is_same_v<T, float>, typename Backend::floats, T>;

// Backend with its large layers split between several workers of an `etch::executor`.
template <class Backend, int Workers>
struct threaded : Backend {
  static constexpr int workers = Workers;
};

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_PORTABLE_HPP

namespace etch::ETCH_BUILD::detail {

// Stand for a row length that is an argument rather than a constant. The second also spends code on
// long rows.
inline constexpr index_t any_length = -1;
inline constexpr index_t any_length_unrolled = -2;

template <class V, class Program, class Modes, index_t Length, int Slots, int Rank>
ETCH_INLINE void run_rows(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start) {
  const index_t length = Length < 0 ? nest.extent[Rank - 1] : Length;
  nest.template for_each<0, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
    const row_writer<Program, Modes> row(at.of, nest.byte_stride[Rank - 1]);
    index_t done = 0;
    if constexpr (Length == any_length_unrolled && Program::cost < fn::costly &&
                  !Modes::any_strided) {
      // At -O2, GCC vectorises only a loop of known length, and unrolls none.
      if constexpr (simd::is_vector<V>) {
        for (constexpr index_t block = 4 * V::lanes; done + block <= length; done += block) {
          ETCH_UNROLL
          for (index_t column = 0; column < block; column += V::lanes) {
            row.template write<V>(done + column, simd::whole{}, no_accumulator{});
          }
        }
      } else {
        for (constexpr index_t block = 32; done + block <= length; done += block) {
          ETCH_INDEPENDENT_ITERATIONS
          for (index_t column = 0; column < block; ++column) {
            row.template write<V>(done + column, simd::whole{}, no_accumulator{});
          }
        }
      }
    }
    simd::for_each_vector<V>(length - done, [&](index_t column, auto count) ETCH_LAMBDA {
      row.template write<V>(done + column, count, no_accumulator{});
    });
  });
}

template <class V, class Program, class Modes, index_t Length, int Slots, int Rank>
ETCH_NOINLINE void run_shared_rows(const loop_nest<Slots, Rank>& nest,
                                   const addresses<Slots>& start) {
  // Copies, which the stores cannot be taken to change.
  const loop_nest<Slots, Rank> local = nest;
  if (local.size() > 0) run_rows<V, Program, Modes, Length>(local, addresses<Slots>(start));
}

template <int Slots>
struct elementwise_plan : loop_plan<Slots> {
  traversal walk = traversal::rows;
  slot_set staged = 0;
  index_t length = any_length;  // of a short row, which is worth a kernel of its own

  constexpr elementwise_plan(const slot_layouts<Slots>& slots, const dims& extents, bool may_tile)
      : loop_plan<Slots>(plan_loops<Slots>(slots, extents, rules::memory_order(slots[0]), ~0U)) {
    const int inner = this->rank - 1;
    const index_t columns = this->extent(extents, inner);
    if (may_tile && Slots <= 32 && inner > 0 && element_count(extents) >= 64 &&
        this->mode(0, inner) == access::contiguous) {
      choose_tiles(extents, columns);
    }
    if (staged == 0 && !is_bounded(columns) && columns <= short_row) length = columns;
  }

  // How the kernel reaches a slot, once the staged ones are in rows.
  [[nodiscard]] constexpr access staged_mode(int slot) const {
    return staged != 0 && contains(staged, slot) ? access::contiguous
                                                 : this->mode(slot, this->rank - 1);
  }

 private:
  constexpr void choose_tiles(const dims& extents, index_t columns) {
    const int inner = this->rank - 1;
    slot_set transposed = 0;
    for (int loop = inner - 1; loop >= 0 && transposed == 0; --loop) {
      for (int slot = 1; slot < Slots; ++slot) {
        const access along = this->mode(slot, loop);
        if (this->mode(slot, inner) == access::strided && along != access::strided &&
            along != access::broadcast) {
          transposed |= only(slot);
        }
      }
      if (transposed != 0) this->swap_loops(loop, inner - 1);
    }
    slot_set broken = 0;
    slot_set by_row = 0;
    for (int slot = 0; slot < Slots; ++slot) {
      if (this->runs_on(slot, inner, columns)) continue;
      broken |= only(slot);
      if (this->mode(slot, inner - 1) != access::broadcast) by_row |= only(slot);
    }
    // Staging an operand anew for each tile pays only where rows are much shorter than a vector.
    const bool flat = !is_bounded(columns) && columns < short_row && !contains(broken, 0) &&
                      (columns <= 4 || by_row == transposed) &&
                      bound_of(this->extent(extents, inner - 1)) >= 32 &&
                      __builtin_popcount(broken) <= most_staged;
    if (flat) {
      walk = by_row == 0 ? traversal::strips : traversal::flat_tiles;
      staged = broken;
    } else if (transposed != 0 && __builtin_popcount(transposed) <= most_staged) {
      walk = traversal::tiles;
      staged = transposed;
    }
  }
};

template <const auto& Plan, int... Slot>
accesses<Plan.staged_mode(Slot)...> staged_modes(std::integer_sequence<int, Slot...>);

// A statement's loops, with everything that tells one shape from another left as data.
template <class Backend, class Program, class Modes, index_t Length, int Rank, slot_set Staged,
          traversal Walk>
struct elementwise_kernel {
  static constexpr int slots = Program::slots + 1;
  static constexpr bool flat = Walk == traversal::flat_tiles || Walk == traversal::strips;
  using V = std::conditional_t<Program::gains_from_vectors,
                               simd::fitted<typename Backend::floats, Length>, float>;

  ETCH_INLINE void operator()(const loop_nest<slots, Rank>& nest,
                              const addresses<slots>& start) const {
    using T = typename Program::value_type;
    if constexpr (Walk == traversal::rows) {
      run_shared_rows<V, Program, Modes, Length>(nest, start);
    } else if constexpr (std::is_same_v<Program, load<T>>) {
      run_tiles<simd::vector_of<Backend, T>, T, slots>(nest, start, Staged, flat, nullptr);
    } else if constexpr (Walk == traversal::strips) {
      run_strips<V, slots>(nest, start, Staged,
                           run_shared_rows<V, Program, Modes, Length, slots, 2>);
    } else {
      run_tiles<V, float, slots>(nest, start, Staged, flat,
                                 run_shared_rows<V, Program, Modes, Length, slots, 2>);
    }
  }

  ETCH_INLINE static void run(const context<Backend>& state, const loop_nest<slots, Rank>& nest,
                              const addresses<slots>& start) {
    if constexpr (Backend::workers > 1) {
      run_split<(flat ? Rank - 1 : Rank)>(state, nest, start, Program::cost, split_granule,
                                          elementwise_kernel{});
    } else {
      elementwise_kernel{}(nest, start);
    }
  }
};

// For a destination that clashes with an operand: the same loops, into `temporary` and back.
template <class T, class Kernel, int Slots, int Rank>
ETCH_NOINLINE void run_through(T* temporary, loop_nest<Slots, Rank> nest, addresses<Slots> start) {
  const addresses<2> ends{{start.of[0], untyped(temporary)}};
  loop_nest<2, Rank> back;
  index_t stride = sizeof(T);
  for (int loop = Rank - 1; loop >= 0; stride *= nest.extent[loop--]) {
    back.extent[loop] = nest.extent[loop];
    back.byte_stride[loop][0] = nest.byte_stride[loop][0];
    back.byte_stride[loop][1] = nest.byte_stride[loop][0] = stride;
  }
  start.of[0] = ends.of[1];
  Kernel{}(nest, start);
  run_shared_rows<float, load<T>, accesses<access::strided, access::contiguous>, any_length>(back,
                                                                                             ends);
}

template <class T, index_t Capacity, class Kernel, int Slots, int Rank>
ETCH_NOINLINE void run_through_stack(const loop_nest<Slots, Rank>& nest,
                                     const addresses<Slots>& start) {
  T temporary[max_of(Capacity, 1)];
  run_through<T, Kernel>(temporary, nest, start);
}

// Staging spends stack to spare a cache, which a microcontroller has too little of, or none.
template <class Backend, class Program>
inline constexpr bool may_tile =
    Backend::has_caches && simd::is_vector<typename Backend::floats> &&
    (Program::all_vectorised || std::is_same_v<Program, load<typename Program::value_type>>);

template <class Backend, class Destination, class Source>
struct elementwise {
  using shape_type = typename Destination::shape_type;
  using program = typename Source::program;
  using bound_type = binding<shape_type, Destination, Source>;
  static constexpr elementwise_plan<bound_type::slots> plan{
      bound_type::layouts, shape_type::extents, may_tile<Backend, program>};
  using modes = decltype(staged_modes<plan>(std::make_integer_sequence<int, bound_type::slots>{}));
  static constexpr index_t length =
      plan.length == any_length && Backend::has_caches ? any_length_unrolled : plan.length;
  using kernel =
      elementwise_kernel<Backend, program, modes, length, plan.rank, plan.staged, plan.walk>;

  // Here a call would cost more than the work.
  static constexpr bool tiny =
      !bound_type::dynamic && shape_type::capacity <= short_row && program::cost < fn::costly;

  ETCH_INLINE static void run(const context<Backend>& state, const bound_type& bound,
                              const dims& extents) {
    if constexpr (!tiny) {
      kernel::run(state, bound.template nest<plan>(extents), bound.start());
    } else if constexpr (shape_type::capacity > 0) {
      run_rows<typename kernel::V, program, modes, plan.length>(bound.template nest<plan>(extents),
                                                                bound.start());
    }
  }

  ETCH_INLINE static void run_buffered(const bound_type& bound, const dims& extents) {
    run_through_stack<typename Source::value_type, shape_type::capacity, kernel>(
        bound.template nest<plan>(extents), bound.start());
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_ELEMENTWISE_HPP

namespace etch::ETCH_BUILD::detail {

// An operator that is not element-wise. Assigned as it is, it writes straight to the destination;
// inside a larger expression it is computed once, into scratch. Operator supplies:
//   value_type, shape_type, order (of that scratch copy)
//   scratch(workers), extents(operands...), check(operands...)
//   compute(context, destination, operands...), or, to take an element-wise epilogue,
//   column_axis and produce(context, epilogue, operands...)
template <class Operator, class... Operands>
struct computed;

// Where a kernel puts its sums. Columns are one axis of the result and rows are all the others,
// counted in row-major order. The type holds no extent, so equal epilogues share one kernel.
template <class Program, class Modes, class RowModes, int Slots, int Rank>
struct bound_epilogue {
  static constexpr int cost = Program::cost + (Modes::of[0] == access::strided ? fn::costly : 0) +
                              (Program::all_vectorised ? 0 : fn::costly);

  // Whether it only stores the sums.
  static constexpr bool is_plain = std::is_same_v<Program, load<typename Program::value_type>>;
  static constexpr bool gains_from_vectors = Program::gains_from_vectors;

  loop_nest<Slots, Rank> nest;
  addresses<Slots> start;

  [[nodiscard]] ETCH_INLINE row_writer<Program, Modes> row(index_t index) const {
    addresses<Slots> at = start;
    ETCH_UNROLL
    for (int loop = Rank - 2; loop > 0; --loop) {
      at = at.advanced(nest.byte_stride[loop], index % nest.extent[loop]);
      index /= nest.extent[loop];
    }
    ETCH_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (RowModes::of[slot] != access::broadcast) at.of[slot] += nest.byte_stride[0][slot] * index;
    }
    return {at.of, nest.byte_stride[Rank - 1]};
  }
};

template <int Slots>
constexpr loop_plan<Slots> plan_epilogue(slot_layouts<Slots> layouts, const dims& extents,
                                         int accumulator, int column_axis) {
  layouts[static_cast<std::size_t>(accumulator)] = {};
  return plan_loops<Slots>(layouts, extents, row_major_order::of(extents.rank), only(column_axis));
}

template <class Destination, class Source>
struct with_epilogue {
  using shape_type = shape_of<Destination>;
  using bound_type = binding<shape_type, Destination, Source>;
  using producer_type = std::decay_t<decltype(std::declval<const Source&>().producing_node())>;
  static constexpr int accumulator = Source::producer + 1;

  static constexpr auto plan =
      plan_epilogue<bound_type::slots>(bound_type::layouts, shape_type::extents, accumulator,
                                       producer_type::operator_type::column_axis);

  template <class Context>
  ETCH_INLINE static void run(Context& context, const bound_type& bound, const Source& source,
                              [[maybe_unused]] const dims& extents) {
    using epilogue_type =
        bound_epilogue<typename Source::program, modes_along<plan, plan.rank - 1, accumulator>,
                       modes_along<plan, 0>, bound_type::slots, plan.rank>;
    if constexpr (shape_type::capacity > 0) {
      if (!shape_type::is_static && element_count(extents) == 0) return;
      source.producing_node().produce(
          context, epilogue_type{bound.template nest<plan>(extents), bound.start()});
    }
  }
};

// Whether Source fills Destination without being stretched.
template <class Destination, class Source>
inline constexpr bool fills =
    rank_of<Destination> == rank_of<Source> &&
    rules::unit_axes(shape_of<Destination>::extents) == rules::unit_axes(shape_of<Source>::extents);

template <class Destination, class Source>
inline constexpr bool runs_directly = false;
template <class Destination, class Operator, class... Operands>
inline constexpr bool runs_directly<Destination, computed<Operator, Operands...>> =
    fills<Destination, computed<Operator, Operands...>> &&
    (Operator::column_axis < 0 ? Operator::template writes_to<Destination>
                               : Operator::template writes_directly<Destination>);

template <class Destination, class Source>
inline constexpr bool runs_as_epilogue =
    Source::producer != no_slot && fills<Destination, Source> &&
    !runs_directly<Destination, Source>;

template <class Destination, class Source>
constexpr index_t scratch_to_evaluate(int workers) {
  if constexpr (runs_as_epilogue<Destination, Source>) {
    using producer = typename with_epilogue<Destination, Source>::producer_type;
    using its = typename producer::operator_type;
    return Source::scratch(workers) - producer::scratch(workers) + its::scratch(workers) +
           its::epilogue_scratch(workers);
  } else if constexpr (runs_directly<Destination, Source>) {
    return Source::operator_type::scratch(workers);
  } else {
    return Source::scratch(workers);
  }
}

// Whether an operator that writes straight to `destination` would overwrite its own operands.
template <class Context, class Destination, class Source>
ETCH_INLINE bool overwrites_operands(Context& context, const Destination& destination,
                                     const Source& source) {
  const dims& extents = extents_of(destination);
  using first = std::decay_t<decltype(get<0>(source.operands))>;
  if constexpr (Source::operator_type::works_in_place && first::scratch(1) == 0) {
    binding<shape_of<Destination>, Destination, first> bound;
    bound.bind(context, destination, get<0>(source.operands));
    const auto& touched = footprints_of(bound, extents);
    return source.operands.apply([&](const auto& /*first*/, const auto&... rest) ETCH_LAMBDA {
      return (touched.clash(bound.start()) || ... || rest.reads(touched.written(bound.start())));
    });
  } else {
    binding<shape_of<Destination>, Destination> bound;
    bound.bind(context, destination);
    return source.reads(footprints_of(bound, extents).written(bound.start()));
  }
}

// Whether a clash can be settled with the operands as they are bound, nested operators included.
template <class Destination, class Source>
inline constexpr bool buffers_itself =
    !runs_directly<Destination, Source> && !runs_as_epilogue<Destination, Source> &&
    Source::scratch(1) + scratch_for<dtype_of<Source>>(shape_of<Destination>::capacity) <=
        stack_scratch_limit;

// With Guarded, returns false for a clash between the destination and an operand that it cannot
// settle, having written nothing.
template <bool Guarded = false, class Context, class Destination, class Source>
ETCH_INLINE bool evaluate(Context& context, const Destination& destination, const Source& source) {
  if constexpr (runs_directly<Destination, Source>) {
    if constexpr (Guarded) {
      if (overwrites_operands(context, destination, source)) return false;
    }
    source.compute(context, destination);
  } else {
    constexpr bool fused = runs_as_epilogue<Destination, Source>;
    const dims& extents = extents_of(destination);
    binding<typename Destination::shape_type, Destination, Source> bound;
    bound.template bind<(fused ? Source::producer : no_slot)>(context, destination, source);
    if constexpr (Guarded) {
      const auto& touched = footprints_of(bound, extents);
      if (touched.template clash<(fused ? Source::producer + 1 : no_slot)>(bound.start())) {
        if constexpr (buffers_itself<Destination, Source>) {
          elementwise<typename Context::backend, Destination, Source>::run_buffered(bound, extents);
        }
        return buffers_itself<Destination, Source>;
      }
      if constexpr (fused) {
        if (source.producing_node().reads(touched.written(bound.start()))) return false;
      }
    }
    if constexpr (fused) {
      with_epilogue<Destination, Source>::run(context, bound, source, extents);
    } else {
      elementwise<typename Context::backend, Destination, Source>::run(context, bound, extents);
    }
  }
  return true;
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_EVALUATE_HPP

namespace etch::ETCH_BUILD::detail {

// What an operator may leave unsaid.
struct operator_defaults {
  using order = row_major_order;
  static constexpr int column_axis = -1;
  // Whether the destination may be the very memory of the first operand.
  static constexpr bool works_in_place = false;
  // Whether the destination may start where the first operand does, whatever their shapes.
  template <class Destination>
  static constexpr bool keeps_ahead_of_writes = false;
  // Whether `compute` can write to this destination. If not, it goes through scratch.
  template <class Destination>
  static constexpr bool writes_to = true;
  // Whether it has `compute_unrolled`: see expr/unrolled.hpp.
  static constexpr bool unrolls = false;
  // For one that takes epilogues: whether `compute` has a faster way when there is none, and the
  // further scratch that it needs when there is one.
  template <class Destination>
  static constexpr bool writes_directly = false;
  static constexpr index_t epilogue_scratch(int /*workers*/) { return 0; }

  template <class... Operands>
  static constexpr status check(const Operands&... /*operands*/) {
    return status::ok;
  }
};

template <class Operator>
struct operator_check {
  template <class... Nodes>
  ETCH_INLINE status operator()(const Nodes&... nodes) const {
    return Operator::check(nodes...);
  }
};

template <class Operator, class... Operands>
struct computed : node<computed<Operator, Operands...>> {
  using operator_type = Operator;
  using value_type = typename Operator::value_type;
  using shape_type = typename Operator::shape_type;
  using program = load<value_type>;
  using result_type = stored<basic_view<value_type, shape_type, typename Operator::order>>;
  static constexpr slot_layouts<1> layouts = result_type::layouts;
  static constexpr bool dynamic = (Operands::dynamic || ... || !shape_type::is_static);
  static constexpr int producer = Operator::column_axis < 0 ? no_slot : 0;
  static constexpr index_t result_bytes = scratch_for<value_type>(shape_type::capacity);
  static constexpr index_t scratch(int workers) {
    return result_bytes + Operator::scratch(workers) +
           (Operator::template writes_directly<result_type> ? 0
                                                            : Operator::epilogue_scratch(workers));
  }

  pack<Operands...> operands;

  ETCH_INLINE explicit computed(const Operands&... sources) : operands{{sources}...} {}

  [[nodiscard]] const computed& producing_node() const { return *this; }

  [[nodiscard]] dims extents() const {
    return operands.apply([](const auto&... each) { return Operator::extents(each...); });
  }
  [[nodiscard]] ETCH_INLINE status check() const {
    status outcome = operands.apply(first_fault_of{});
    if (outcome == status::ok) outcome = operands.apply(operator_check<Operator>{});
    if constexpr (!shape_type::is_static) {
      if (outcome == status::ok) outcome = require(fits(extents(), shape_type::extents));
    }
    return outcome;
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return operands.apply([&](const auto&... each) { return (each.reads(range) || ...); });
  }

  template <class Context, class Destination>
  ETCH_INLINE void compute(Context& context, const Destination& destination) const {
    operands.apply([&](const auto&... each)
                       ETCH_LAMBDA { Operator::compute(context, destination, each...); });
  }

  template <class Context, class Epilogue>
  ETCH_INLINE void produce(Context& context, const Epilogue& epilogue) const {
    operands.apply([&](const auto&... each)
                       ETCH_LAMBDA { Operator::produce(context, epilogue, each...); });
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind([[maybe_unused]] Context& context, [[maybe_unused]] Slot* slots) const {
    if constexpr (Skip == no_slot) {
      value_type* const elements = context.template take<value_type>(shape_type::capacity);
      const result_type result(
          view_over<shape_type, typename Operator::order>(elements, extents_of(*this)));
      evaluate(context, result, *this);
      result.template bind<no_slot>(context, slots);
    }
  }
};

// The storage order of a node's first slot.
template <class Node>
struct order_in_memory {
  static constexpr dims of(int /*rank*/) { return rules::memory_order(Node::layouts[0]); }
};

// Its operand, evaluated into scratch.
template <class Source, class Order>
struct copy_operator : operator_defaults {
  using value_type = dtype_of<Source>;
  using shape_type = shape_of<Source>;
  using order = Order;
  static constexpr index_t scratch(int workers) {
    return scratch_to_evaluate<stored<basic_view<value_type, shape_type, Order>>, Source>(workers);
  }
  static dims extents(const Source& source) { return extents_of(source); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    evaluate(context, destination, source);
  }
};

template <class Order = row_major_order, class Source>
ETCH_INLINE auto copied(const Source& source) {
  return computed<copy_operator<Source, Order>, Source>(source);
}

template <class Node>
inline constexpr bool is_in_memory = std::is_same_v<typename Node::program, load<dtype_of<Node>>>;

// The operand as one strided block of memory, for a kernel that reads elements more than once.
template <class Order = row_major_order, class Operand>
ETCH_INLINE auto in_memory(Operand&& operand) {
  if constexpr (is_in_memory<node_of<Operand>>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return copied<Order>(as_node(static_cast<Operand&&>(operand)));
  }
}

template <class Node>
inline constexpr bool is_row_major =
    is_in_memory<Node> && rules::is_dense(Node::layouts[0], shape_of<Node>::extents);

// The same, in row-major order and with no gaps.
template <class Operand>
ETCH_INLINE auto in_rows(Operand&& operand) {
  if constexpr (is_row_major<node_of<Operand>>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return copied(as_node(static_cast<Operand&&>(operand)));
  }
}

// A bound node that is in memory, in the form that kernels take.
template <class T>
struct strided {
  T* data;
  dims extents;
  dims strides;
};

template <class T, class Node, class Context>
ETCH_INLINE strided<T> locate(Context& context, const Node& source) {
  slot<Node::dynamic> bound;
  source.template bind<no_slot>(context, &bound);
  T* const data = static_cast<T*>(static_cast<void*>(bound.address));
  if constexpr (Node::dynamic) {
    return {data, extents_of(source), bound.strides};
  } else {
    return {data, extents_of(source), Node::layouts[0].strides};
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_COMPUTED_HPP

namespace etch::ETCH_BUILD::detail {

template <class Map, class Layouts>
constexpr Layouts remap_layouts(Layouts all, const dims& source, const dims& result) {
  for (layout& each : all) each = Map::apply(each, source, result);
  return all;
}

template <class Map>
ETCH_NOINLINE void remap_slots(const Map& map, const dims& source, slot<true>* slots, int count,
                               const unsigned char* element_bytes) {
  const dims result = map.extents(source);
  for (int index = 0; index < count; ++index) {
    dims& strides = slots[index].strides;
    slots[index].address += map.offset(strides) * element_bytes[index];
    strides = Map::apply({strides}, source, result).strides;
  }
}

// Map supplies `shape_type`, `extents(source)`, `check(source)`, `offset(strides)` and
// `apply(layout, source, result)`, which serves at compile time and at run time.
template <class Source, class Map>
struct remapped : node<remapped<Source, Map>> {
  using value_type = dtype_of<Source>;
  using shape_type = typename Map::shape_type;
  using program = typename Source::program;
  static constexpr bool dynamic = Source::dynamic || !shape_type::is_static;
  static constexpr bool writable = Source::writable && Map::one_to_one;
  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }

  static constexpr slot_layouts<program::slots> layouts =
      remap_layouts<Map>(Source::layouts, Source::shape_type::extents, shape_type::extents);

  Source source;
  Map map;

  ETCH_INLINE remapped(const Source& operand, const Map& indices) : source(operand), map(indices) {}
  remapped(const remapped&) = default;

  remapped& operator=(const remapped& values) {
    checked_assign(*this, values);
    return *this;
  }
  template <class Values, std::enable_if_t<is_operand<Values>, int> = 0>
  ETCH_INLINE remapped& operator=(const Values& values) {
    checked_assign(*this, values);
    return *this;
  }

  [[nodiscard]] dims extents() const { return map.extents(extents_of(source)); }
  [[nodiscard]] ETCH_INLINE status check() const {
    const status outcome = source.check();
    if constexpr (dynamic || Map::has_offset) {
      if (outcome == status::ok) return check_map();
    }
    return outcome;
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return source.reads(range);
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& context, Slot* slots) const {
    source.template bind<no_slot>(context, slots);
    if constexpr (Slot::dynamic) {
      remap_slots(map, extents_of(source), slots, program::slots, element_sizes_of<Source>.of);
    } else if constexpr (Map::has_offset) {
      ETCH_UNROLL
      for (std::size_t index = 0; index < program::slots; ++index) {
        const slot_layout& before = Source::layouts[index];
        slots[index].address += map.offset(before.strides) * before.element_bytes;
      }
    }
  }

 private:
  [[nodiscard]] ETCH_INLINE status check_map() const {
    const dims& before = extents_of(source);
    if (!map.fits_bounds(before)) return status::size_past_bound;
    return map.check(before);
  }
};

struct map_defaults {
  static constexpr bool one_to_one = true;
  static constexpr bool has_offset = false;
  static constexpr index_t offset(const dims& /*strides*/) { return 0; }
  static constexpr bool fits_bounds(const dims& /*source*/) { return true; }
  static constexpr status check(const dims& /*source*/) { return status::ok; }
};

// Axis i of the result is axis Sources[i] of the operand, or a new unit axis where that is -1.
template <class From, class Sources>
struct rearrange_map : map_defaults {
  static constexpr dims extents(const dims& source) {
    dims result;
    for (const index_t axis : Sources::extents) result.push_back(axis < 0 ? 1 : source[axis]);
    return result;
  }
  static constexpr dims declared = extents(From::extents);
  using shape_type = shape_from<declared>;

  // A bounded axis that is dropped has to be 1.
  static constexpr status check(const dims& source) {
    axis_set kept = 0;
    for (const index_t axis : Sources::extents) kept |= axis < 0 ? 0 : only(axis);
    return require((kept | rules::unit_axes(source)) == all_axes(source.rank));
  }
  static constexpr layout apply(const layout& from, const dims& /*source*/, const dims& /*to*/) {
    return rules::rearranged_layout(from, Sources::extents);
  }
};

template <const dims& Sources, class Operand>
ETCH_INLINE auto rearranged(Operand&& operand) {
  using map = rearrange_map<shape_of<Operand>, shape_from<Sources>>;
  return remapped<node_of<Operand>, map>(as_node(static_cast<Operand&&>(operand)), map{});
}

// A map to extents that the caller states.
template <class To>
struct resizing_map : map_defaults {
  using shape_type = To;
  index_t sizes[To::is_static ? 1 : bounded_count(To::extents)] = {};

  constexpr explicit resizing_map(const dims& actual) {
    int next = 0;
    for (int axis = 0; axis < (To::is_static ? 0 : To::rank); ++axis) {
      if (is_bounded(To::extents[axis])) sizes[next++] = actual[axis];
    }
  }
  [[nodiscard]] constexpr dims extents(const dims& /*source*/) const {
    if constexpr (To::is_static) return To::extents;
    dims given;
    for (const index_t size : sizes) given.push_back(size);
    return with_sizes(To::extents, given);
  }
  [[nodiscard]] constexpr bool fits_bounds(const dims& source) const {
    return fits(extents(source), To::extents);
  }
};

template <class To>
struct reshape_map : resizing_map<To> {
  using resizing_map<To>::resizing_map;
  [[nodiscard]] constexpr status check(const dims& source) const {
    return require(element_count(source) == element_count(this->extents(source)));
  }
  static constexpr layout apply(const layout& from, const dims& source, const dims& to) {
    return rules::reshaped_layout(from, source, to).result;
  }
};

template <class To>
struct broadcast_map : resizing_map<To> {
  static constexpr bool one_to_one = false;
  using resizing_map<To>::resizing_map;
  // A bounded extent may turn out to be 1, however low its bound.
  static constexpr bool may_take(dims declared) {
    for (int axis = 0; axis < declared.rank; ++axis) {
      if (is_bounded(declared[axis])) declared[axis] = 1;
    }
    return rules::stretches_to(declared, To::extents);
  }
  [[nodiscard]] constexpr status check(const dims& source) const {
    return require(rules::stretches_to(source, this->extents(source)));
  }
  static constexpr layout apply(const layout& from, const dims& source, const dims& to) {
    return rules::stretched_layout(from, source, to, ~0U);
  }
};

template <class From, int Axis, index_t Extent, index_t Step>
struct slice_map : map_defaults {
  static constexpr bool has_offset = true;
  static constexpr dims with_count(dims source, index_t count) {
    source[Axis] = count;
    return source;
  }
  static constexpr dims declared = with_count(From::extents, Extent);
  using shape_type = shape_from<declared>;

  index_t start;
  index_t count;

  [[nodiscard]] constexpr dims extents(const dims& source) const {
    return with_count(source, count);
  }
  [[nodiscard]] constexpr index_t offset(const dims& strides) const {
    return count == 0 ? 0 : start * strides[Axis];
  }
  [[nodiscard]] constexpr bool fits_bounds(const dims& /*source*/) const {
    return is_bounded(Extent) ? within(count, bound_of(Extent)) : count == Extent;
  }
  [[nodiscard]] constexpr status check(const dims& source) const {
    const index_t last = source[Axis] - 1;
    return require(count == 0 || (within(start, last) && within(start + (count - 1) * Step, last)),
                   status::index_out_of_range);
  }
  static constexpr layout apply(const layout& from, const dims& /*source*/, const dims& to) {
    return rules::sliced_layout(from, Axis, to[Axis], Step);
  }
};

template <class Node, class To>
inline constexpr bool reshapes_as_view = [] {
  for (const layout& each : Node::layouts) {
    if (!rules::reshaped_layout(each, shape_of<Node>::extents, To::extents).is_view) return false;
  }
  return true;
}();

template <class To, class Node>
ETCH_INLINE auto reshaped(const Node& source, const dims& extents) {
  if constexpr (reshapes_as_view<Node, To>) {
    return remapped<Node, reshape_map<To>>(source, reshape_map<To>(extents));
  } else {
    return reshaped<To>(copied(source), extents);
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_INDEX_MAPS_HPP

namespace etch::ETCH_BUILD::detail {

// The longest axis of such a matrix. A core with no cache has too little flash for that.
inline constexpr index_t most_unrolled = 8;
inline constexpr index_t most_unrolled_in_flash = 4;

// Rows are stored and loaded in the same pieces, or a load would have to wait for the stores.
template <class Backend, class T, index_t Columns>
using row_vector =
    std::conditional_t<Columns == 1, T,
                       simd::fitted<simd::vector_of<Backend, T>, (Columns % 8 == 0 ? 8 : 4)>>;

template <class V, index_t Rows, index_t Columns>
struct register_matrix {
  static constexpr int lanes = simd::lanes<V>;
  V rows[Rows][ceil_div(Columns, lanes)];

  // Calls `body(vector, count)` for the vectors of a row.
  template <class Body>
  ETCH_INLINE static void each_vector(Body body) {
    if constexpr (Columns >= lanes) {
      ETCH_UNROLL
      for (int vector = 0; vector < Columns / lanes; ++vector) body(vector, simd::whole{});
    }
    if constexpr (Columns % lanes != 0) body(int{Columns / lanes}, int{Columns % lanes});
  }

  // Parts of vectors move as single numbers, which the compiler can follow from a store to a load.
  template <class T, class Count>
  ETCH_INLINE static V load(const T* from, index_t stride, Count count) {
    if (stride == 1) return simd::load<V>(from, count);
    T values[lanes];
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane)
      values[lane] = from[min_of(lane, simd::lane_count<V>(count) - 1) * stride];
    return lanes == 4 ? simd::load<V>(values, lanes) : simd::load<V>(values);
  }

  template <class T>
  ETCH_INLINE void store(T* to, index_t row_stride, index_t column_stride) const {
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      each_vector([&](int vector, auto count) ETCH_LAMBDA {
        T* const first = to + row * row_stride + vector * lanes * column_stride;
        const int used = simd::lane_count<V>(count);
        if (column_stride == 1 && used == lanes) {
          return simd::store(first, rows[row][vector]);
        }
        T values[lanes];
        simd::store(values, rows[row][vector]);
        ETCH_UNROLL
        for (int lane = 0; lane < used; ++lane) first[lane * column_stride] = values[lane];
      });
    }
  }
};

// What a tree of nodes holds, as far as unrolling goes.
struct unrolling {
  bool possible = false;
  bool has_product = false;
  index_t longest = 0;  // of all the axes
};

template <class Node>
constexpr unrolling unrolling_over(std::initializer_list<unrolling> operands,
                                   bool product = false) {
  unrolling all{!Node::dynamic && rank_of<Node> <= 2 && shape_of<Node>::capacity > 0 &&
                    std::is_floating_point_v<dtype_of<Node>> && Node::program::cost < fn::costly,
                product, 0};
  for (const index_t extent : shape_of<Node>::extents) all.longest = max_of(all.longest, extent);
  for (const unrolling& each : operands) {
    all = {all.possible && each.possible, all.has_product || each.has_product,
           max_of(all.longest, each.longest)};
  }
  return all;
}

template <class Node>
inline constexpr unrolling unrolling_of{};
template <class Storage>
inline constexpr unrolling unrolling_of<stored<Storage>> = unrolling_over<stored<Storage>>({});
template <class T>
inline constexpr unrolling unrolling_of<scalar<T>> = unrolling_over<scalar<T>>({});
template <class Source, class Map>
inline constexpr unrolling unrolling_of<remapped<Source, Map>> =
    unrolling_over<remapped<Source, Map>>({unrolling_of<Source>});
template <class F, class Result, class Indices, class... Operands>
inline constexpr unrolling unrolling_of<map<F, Result, Indices, Operands...>> =
    unrolling_over<map<F, Result, Indices, Operands...>>({unrolling_of<Operands>...});
template <class Operator, class... Operands>
inline constexpr unrolling unrolling_of<computed<Operator, Operands...>> =
    unrolling_over<computed<Operator, Operands...>>(
        {{Operator::unrolls}, unrolling_of<Operands>...}, true);
template <class Source, class Order>
inline constexpr unrolling unrolling_of<computed<copy_operator<Source, Order>, Source>> =
    unrolling_of<Source>;

template <class Backend>
struct unrolled_context : context<Backend> {};

template <class Destination, class Source>
inline constexpr bool unrolls_directly = false;
template <class Destination, class Operator, class... Operands>
inline constexpr bool unrolls_directly<Destination, computed<Operator, Operands...>> =
    fills<Destination, computed<Operator, Operands...>>;

// One loop over rows and one along them. A single column counts as a row.
template <class Bound, class Shape>
struct unrolled_loops {
  static constexpr int along = Shape::rank == 2 && Shape::extents[1] > 1 ? 1 : 0;
  static constexpr auto plan = plan_loops<Bound::slots>(
      Bound::layouts, Shape::extents, row_major_order::of(Shape::rank), only(along));
};

// Nested operators find this overload through their context.
template <class Backend, class Destination, class Source>
ETCH_INLINE void evaluate(unrolled_context<Backend>& state, const Destination& destination,
                          const Source& source) {
  if constexpr (!unrolls_directly<Destination, Source>) {
    using T = dtype_of<Source>;
    using program = typename Source::program;
    using bound_type = binding<shape_of<Destination>, Destination, Source>;
    using loops = unrolled_loops<bound_type, shape_of<Destination>>;
    constexpr auto nest = bound_type::template static_nest<loops::plan>;
    using V =
        std::conditional_t<program::all_vectorised, row_vector<Backend, T, nest.extent[1]>, T>;
    bound_type bound;
    bound.bind(state, destination, source);
    register_matrix<V, nest.extent[0], nest.extent[1]> values;
    ETCH_UNROLL
    for (int row = 0; row < nest.extent[0]; ++row) {
      const cursor<program, 1, modes_along<loops::plan, 1>> reader(
          bound.start().advanced(nest.byte_stride[0], row).of, nest.byte_stride[1]);
      values.each_vector([&](int vector, auto count) ETCH_LAMBDA {
        values.rows[row][vector] = read<V>(reader, vector * simd::lanes<V>, count);
      });
    }
    constexpr index_t bytes = sizeof(T);
    values.store(bound.start().template as<T>(0), nest.byte_stride[0][0] / bytes,
                 nest.byte_stride[1][0] / bytes);
  } else if constexpr (Source::operator_type::unrolls) {
    source.operands.apply([&](const auto&... each) ETCH_LAMBDA {
      Source::operator_type::compute_unrolled(state, destination, each...);
    });
  } else {
    source.compute(state, destination);
  }
}

template <class Backend>
struct unrolled_assignment {
  template <class Destination, class Source>
  static constexpr bool takes = [] {
    using source = std::remove_const_t<Source>;
    constexpr unrolling all = unrolling_over<source>(
        {unrolling_of<std::remove_const_t<Destination>>, unrolling_of<source>});
    return all.possible && all.has_product && source::scratch(1) <= stack_scratch_limit &&
           all.longest <= (Backend::has_caches ? most_unrolled : most_unrolled_in_flash);
  }();

  template <class Destination, class Source>
  ETCH_INLINE void operator()(const Destination& destination, const Source& source) const {
    constexpr index_t bytes = Source::scratch(1);
    alignas(double) unsigned char memory[static_cast<std::size_t>(bytes)];
    unrolled_context<Backend> state{{memory, bytes}};
    evaluate(state, destination, source);
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_UNROLLED_HPP

#ifndef ETCH_EXPR_VIEWS_HPP
#define ETCH_EXPR_VIEWS_HPP
// The views, by the names that users write: transpose, reshape, slice, broadcast, squeeze.

namespace etch::ETCH_BUILD {

namespace detail {

template <index_t... Values>
struct axes {};

template <class Shape, class Axes>
constexpr void not_a_permutation_of() {
  static_assert(never<Shape>, "etch: transpose must name each axis of its operand once");
}
template <class Shape, class Axes>
constexpr void no_such_axis_in() {
  static_assert(never<Shape>, "etch: an axis is out of range for this shape, or is named twice");
}
template <class Shape, class Axes>
constexpr void cannot_squeeze() {
  static_assert(never<Shape>, "etch: only an axis of extent 1 can be squeezed");
}
template <class From, class To>
constexpr void cannot_reshape() {
  static_assert(never<From>, "etch: reshape must keep the number of elements");
}

// Whether Operand is well formed and has these axes; reports the axes if not.
template <class Operand, index_t... Axes>
constexpr bool has_axes() {
  constexpr bool valid = rules::are_distinct_axes(dims_of<Axes...>, rank_of<Operand>);
  if constexpr (!valid && !any_ill_formed<Operand>) {
    no_such_axis_in<shape_of<Operand>, axes<Axes...>>();
  }
  return valid && !any_ill_formed<Operand>;
}

template <int Rank, index_t... Axes>
inline constexpr dims permutation = [] {
  dims result = dims_of<Axes...>;
  result.rank = Rank;
  for (int axis = 0; axis < Rank; ++axis) {
    result[axis] = sizeof...(Axes) == 0 ? Rank - 1 - axis : rules::from_front(result[axis], Rank);
  }
  return result;
}();

template <int Rank, axis_set Dropped>
inline constexpr dims axes_without = rules::without(row_major_order::of(Rank), Dropped);
template <int Rank, axis_set Added>
inline constexpr dims axes_with = rules::with_inserted(row_major_order::of(Rank), Added, -1);

constexpr bool may_squeeze(const dims& extents, axis_set dropped) {
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (contains(dropped, axis) && !rules::may_equal(extents[axis], 1)) return false;
  }
  return true;
}

}  // namespace detail

// With no axes, reverses them.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto transpose(Operand&& operand) {
  constexpr int rank = rank_of<Operand>;
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (sizeof...(Axes) > 0 && !rules::is_permutation(dims_of<Axes...>, rank)) {
    detail::not_a_permutation_of<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    return detail::rearranged<detail::permutation<rank, Axes...>>(static_cast<Operand&&>(operand));
  }
}

// With no axes, drops every axis whose extent is a static 1.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto squeeze(Operand&& operand) {
  constexpr int rank = rank_of<Operand>;
  constexpr axis_set dropped = sizeof...(Axes) == 0 ? rules::unit_axes(shape_of<Operand>::extents)
                                                    : rules::as_set(dims_of<Axes...>, rank);
  if constexpr (!detail::has_axes<Operand, Axes...>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::may_squeeze(shape_of<Operand>::extents, dropped)) {
    detail::cannot_squeeze<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    return detail::rearranged<detail::axes_without<rank, dropped>>(static_cast<Operand&&>(operand));
  }
}

// Axes are positions in the result.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto unsqueeze(Operand&& operand) {
  constexpr int rank = rank_of<Operand> + int{sizeof...(Axes)};
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (rank > max_rank || !rules::are_distinct_axes(dims_of<Axes...>, rank)) {
    detail::no_such_axis_in<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    constexpr axis_set added = rules::as_set(dims_of<Axes...>, rank);
    return detail::rearranged<detail::axes_with<rank_of<Operand>, added>>(
        static_cast<Operand&&>(operand));
  }
}

// Takes one size per bounded extent; a single one may be left out and is then inferred.
template <index_t... Extents, class Operand, class... Sizes, detail::if_operands<Operand> = 0>
ETCH_INLINE auto reshape(Operand&& operand, [[maybe_unused]] Sizes... sizes) {
  using to = shape<Extents...>;
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (!rules::may_reshape(shape_of<Operand>::extents, to::extents)) {
    detail::cannot_reshape<shape_of<Operand>, to>();
    return detail::ill_formed{};
  } else if constexpr (sizeof...(Sizes) == 0 && bounded_count(to::extents) == 1) {
    constexpr index_t others = max_of(element_count(detail::sized<to>(1)), 1);
    const index_t inferred = operand.size() / others;
    return reshape<Extents...>(static_cast<Operand&&>(operand), inferred);
  } else {
    return detail::reshaped<to>(detail::as_node(static_cast<Operand&&>(operand)),
                                detail::sized<to>(sizes...));
  }
}

// Stretches an expression or a literal to these extents, with one size per bounded extent.
template <index_t... Extents, class Operand, class... Sizes>
ETCH_INLINE auto broadcast(Operand&& operand, Sizes... sizes) {
  using to = shape<Extents...>;
  if constexpr (!is_expression<Operand>) {
    return broadcast<Extents...>(scalar(operand), sizes...);
  } else if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (!detail::broadcast_map<to>::may_take(shape_of<Operand>::extents)) {
    detail::cannot_broadcast<shape_of<Operand>, to>();
    return detail::ill_formed{};
  } else {
    using map = detail::broadcast_map<to>;
    return detail::remapped<detail::node_of<Operand>, map>(
        detail::as_node(static_cast<Operand&&>(operand)), map(detail::sized<to>(sizes...)));
  }
}

// Extent elements along Axis from a run-time `start`. A bounded Extent takes its `count` too.
template <index_t Axis, index_t Extent, index_t Step = 1, class Operand,
          detail::if_operands<Operand> = 0>
ETCH_INLINE auto subrange(Operand&& operand, index_t start, index_t count = bound_of(Extent)) {
  static_assert(Step != 0, "etch: a slice cannot have a step of 0");
  if constexpr (detail::has_axes<Operand, Axis>()) {
    using map = detail::slice_map<shape_of<Operand>, rules::from_front(Axis, rank_of<Operand>),
                                  Extent, Step>;
    return detail::remapped<detail::node_of<Operand>, map>(
        detail::as_node(static_cast<Operand&&>(operand)), map{{}, start, count});
  } else {
    return detail::ill_formed{};
  }
}

// Stops for a slice that runs forward to the last element, and backward to the first.
inline constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();
inline constexpr std::int64_t to_front = std::numeric_limits<std::int64_t>::min();

// ONNX's Slice along one axis: negative positions count from the end, and both are clamped.
template <index_t Axis, std::int64_t Start, std::int64_t Stop = to_end, std::int64_t Step = 1,
          class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto slice(Operand&& operand) {
  static_assert(Step != 0, "etch: a slice cannot have a step of 0");
  if constexpr (Step != 0 && detail::has_axes<Operand, Axis>()) {
    constexpr int axis = rules::from_front(Axis, rank_of<Operand>);
    constexpr index_t declared = shape_of<Operand>::extents[axis];
    constexpr index_t step = rules::saturate(Step, bound_of(declared));
    constexpr auto full = rules::slice(bound_of(declared), Start, Stop, Step);
    if constexpr (is_bounded(declared)) {
      // Between a position from the front and one from the end, a shorter axis can give more.
      constexpr bool grows =
          Step > 0 ? Start >= 0 || Stop < 0 || Stop >= bound_of(declared) : Start < 0 || Stop >= 0;
      constexpr index_t most =
          grows ? full.count : ceil_div(bound_of(declared), max_of(step, -step));
      const auto actual = rules::slice(operand.extent(axis), Start, Stop, Step);
      return subrange<axis, upto(max_of(most, 1)), step>(static_cast<Operand&&>(operand),
                                                         actual.start, actual.count);
    } else {
      return subrange<axis, full.count, step>(static_cast<Operand&&>(operand), full.start);
    }
  } else {
    return detail::ill_formed{};
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_EXPR_VIEWS_HPP

#ifndef ETCH_SIMD_NATIVE_HPP
#define ETCH_SIMD_NATIVE_HPP
// The back end that hand-written code gets: the best one that this compiler and its flags allow.

// A generated folder has only the back ends of its models.
#if 1

#ifndef ETCH_SIMD_ARM_DSP_HPP
#define ETCH_SIMD_ARM_DSP_HPP
// The Arm DSP extension of the Cortex-M4, M7 and M33: two 16-bit products per instruction.

namespace etch::ETCH_BUILD::simd {

struct arm_dsp_packing {
  static constexpr byte_tile tile{"arm_dsp_packing", 2, 1, 4, 4, 4, 4, true, true};
};
// With one row there is nothing to share widened inputs or weights between.
struct arm_dsp_row_packing {
  static constexpr byte_tile tile{"arm_dsp_row_packing", 4, 4, 4, 1, 4, 4, false};
};
inline constexpr description arm_dsp_description{
    "arm_dsp", "arm_dsp", 4, 16, false, arm_dsp_packing::tile, arm_dsp_row_packing::tile,
    1.0F,      0.6F};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__) && \
    !defined(__ARM_BIG_ENDIAN)

#ifndef ETCH_SIMD_ARM_DSP_DEPTHWISE_HPP
#define ETCH_SIMD_ARM_DSP_DEPTHWISE_HPP
// Depthwise windows of 3 by 3 on the DSP extension, in assembly for the reasons that
// arm_dsp_products.hpp gives.
//
// One channel at a time slides along the row with all its weights in registers. Each column of
// inputs is loaded once, and starts one sum, continues another and finishes a third: 15 cycles for
// an output at stride 1.

#include <cstdint>

namespace etch::ETCH_BUILD::simd::dsp {

// `inputs` has three rows, Row::size bytes apart, and `top` says which of them the window's first
// row meets; the others follow in a ring. Row is a `kernels::int8::depthwise_sizes`.
template <class Row>
ETCH_NOINLINE void slide_3x3(const std::int8_t* inputs, std::int8_t* result,
                             const std::int8_t* weights, const std::int32_t* biases,
                             std::int32_t zero, index_t top) {
  constexpr index_t body = 6 / Row::stride;
  constexpr index_t trips = Row::width < 2 * body ? 0 : Row::width / body;
  constexpr index_t weights_row = 12;
  const index_t first = top == 0 ? 0 : (3 - top) * weights_row;
  register const void* r0 asm("r0") = inputs;
  register void* r1 asm("r1") = result;
  register const void* r2 asm("r2") = weights + first;
  register index_t r3 asm("r3") = top == 1 ? -2 * weights_row : weights_row;
  register index_t r4 asm("r4") = top == 0 ? 2 * weights_row : -weights_row;
  register const void* r5 asm("r5") = biases;
  register std::int32_t r12 asm("r12") = zero;
  // r6 to r8 hold the weights of rows 0 and 1, a column in each, and r9 and r10 those of row 2. r11
  // is the bias, r12 the multiplier and lr the zero point. r4 and r5 are the unfinished sums.
  asm volatile(R"(
    .macro etch_reach access, value, base, offset, spare
      .if (\offset) < 4096
        \access \value, [\base, #(\offset)]
      .else
        add.w \spare, \base, #((\offset) & ~4095)
        \access \value, [\spare, #((\offset) & 4095)]
      .endif
    .endm
    .macro etch_add to, from, amount
      .if (\amount) < 0
        subw \to, \from, #((-(\amount)) & 4095)
        .if (\amount) < -4095
          sub.w \to, \to, #((-(\amount)) & ~4095)
        .endif
      .else
        addw \to, \from, #((\amount) & 4095)
        .if (\amount) > 4095
          add.w \to, \to, #((\amount) & ~4095)
        .endif
      .endif
    .endm
    .macro etch_column starts, continues, finishes
      etch_reach ldrsb, r2, r0, .Letch_in, r2
      etch_reach ldrsb, r3, r0, .Letch_in+%c[row], r3
      pkhbt r2, r2, r3, lsl #16
      .if \finishes
        smlad r3, r2, r8, r5
      .endif
      .if \continues
        smlad r5, r2, r7, r4
      .endif
      .if \starts
        smlad r4, r2, r6, r11
      .endif
      etch_reach ldrsb, r2, r0, .Letch_in+2*%c[row], r2
      .if \continues
        smlabt r5, r2, r9, r5
      .endif
      .if \starts
        smlabb r4, r2, r9, r4
      .endif
      .if \finishes
        smlabb r3, r2, r10, r3
        smmlar r3, r3, r12, lr
        ssat r3, #8, r3
        etch_reach strb, r3, r1, .Letch_out, r2
        .set .Letch_out, .Letch_out + %c[pixel_step]
      .endif
      .set .Letch_in, .Letch_in + %c[channels]
    .endm
    .macro etch_outputs count, later
      .set .Letch_left, \count + \later
      .rept \count
        .set .Letch_left, .Letch_left - 1
        .if %c[stride] == 1
          etch_column (.Letch_left>1), (.Letch_left>0), 1
        .else
          etch_column 0, 1, 0
          etch_column (.Letch_left>0), 0, 1
        .endif
      .endr
    .endm

    push {r6-r11, lr}
    mov lr, r12
    etch_add r6, r5, 4*%c[channels]
    @ 0 weights of row 0, 4 and 8 from there to those of rows 1 and 2, 12 bias, 16 end of the
    @ biases, 20 end of the loop along the row
    push {r2-r7}
  1:
    ldm sp, {r2-r5}
    add r3, r2
    add r4, r2
    ldrsb r6, [r2]
    ldrsb r7, [r2, #4]
    ldrsb r8, [r2, #8]
    ldrsb r9, [r3]
    ldrsb r10, [r3, #4]
    ldrsb r11, [r3, #8]
    pkhbt r6, r6, r9, lsl #16
    pkhbt r7, r7, r10, lsl #16
    pkhbt r8, r8, r11, lsl #16
    ldrsb r9, [r4]
    ldrsb r3, [r4, #4]
    ldrsb r10, [r4, #8]
    etch_reach ldr, r12, r5, 4*%c[parameter_stride], r12
    ldr r11, [r5], #4
    pkhbt r9, r9, r3, lsl #16
    str r5, [sp, #12]
    @ The next channel's weights are a byte on, or in the next panel of four.
    adds r2, #1
    lsls r3, r2, #30
    it eq
    addeq r2, #32
    str r2, [sp]

    .set .Letch_in, 0
    .set .Letch_out, 0
    etch_column 1, 0, 0
    .if %c[stride] == 1
      etch_column 1, 1, 0
    .endif
    .if %c[trips] > 0
      etch_add r2, r0, %c[trips]*6*%c[channels]
      str r2, [sp, #20]
    2:
      etch_outputs %c[body], 2
      .set .Letch_in, .Letch_in - 6 * %c[channels]
      .set .Letch_out, 0
      ldr r2, [sp, #20]
      etch_add r0, r0, 6*%c[channels]
      etch_add r1, r1, %c[body]*%c[pixel_step]
      cmp r0, r2
      bne 2b
    .endif
    etch_outputs %c[rest], 0
    ldrd r2, r3, [sp, #12]
    etch_add r0, r0, 1-%c[trips]*6*%c[channels]
    etch_add r1, r1, %c[channel_step]-%c[trips]*%c[body]*%c[pixel_step]
    cmp r2, r3
    bne 1b
    add sp, #24
    pop {r6-r11, lr}
    .purgem etch_reach
    .purgem etch_add
    .purgem etch_column
    .purgem etch_outputs
  )"
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r12)
               : [row] "n"(Row::size), [channels] "n"(Row::channels), [stride] "n"(Row::stride),
                 [pixel_step] "n"(Row::pixel_step), [channel_step] "n"(Row::channel_step),
                 [parameter_stride] "n"(Row::parameter_stride), [trips] "n"(trips),
                 [body] "n"(body), [rest] "n"(Row::width - trips * body)
               : "cc", "memory");
}

// Whether the instructions above can hold a row's offsets.
template <class Row>
inline constexpr bool can_slide =
    Row::stride <= 2 && Row::pixel_step >= 0 && Row::channel_step >= 0 &&
    max_of(max_of(4 * Row::size, Row::width* Row::pixel_step), Row::channel_step) < 1 << 20;

}  // namespace etch::ETCH_BUILD::simd::dsp
#endif  // ETCH_SIMD_ARM_DSP_DEPTHWISE_HPP

#ifndef ETCH_SIMD_ARM_DSP_PRODUCTS_HPP
#define ETCH_SIMD_ARM_DSP_PRODUCTS_HPP
// The int8 matrix products of the DSP extension.
//
// They are whole routines in assembly. The tiles need all 14 registers, which a compiler does not
// have with a frame pointer, and the order of the loads decides the time: on a Cortex-M4 a load
// takes two cycles, or one if it follows another that leaves its address alone. Each routine saves
// what it uses, so no flag changes its speed, and all layers share it.

#include <cstdint>
#include <type_traits>

namespace etch::ETCH_BUILD::simd::dsp {

// A step is two depths. The loop's body has this many, and is entered part of the way through.
constexpr index_t steps_in_body(index_t rows) { return rows == 4 ? 16 : 8; }
constexpr index_t step_code_bytes(index_t rows) {
  return rows == 1 ? 22 : rows == 2 ? 32 : rows == 3 ? 44 : 50;
}

// The sizes of a product, in bytes and in the order in which `multiply_rows` loads them.
struct row_product_sizes {
  index_t row_stride, column_stride;  // of the result
  index_t multipliers;                // from the biases
  index_t last_step;                  // from the first, in the inputs
  index_t weights_shift;              // which makes up for the steps that the first trip leaves out
  index_t entry;                      // into the body; odd, for Thumb
};

constexpr row_product_sizes sizes_for(index_t rows, index_t pitch, index_t depth,
                                      index_t row_stride, index_t column_stride,
                                      index_t parameter_stride) {
  const index_t later_steps = depth / 2 - 1;
  const index_t skipped = round_up(later_steps, steps_in_body(rows)) - later_steps;
  return {row_stride,           column_stride,
          4 * parameter_stride, 4 * pitch * later_steps,
          4 * (1 - skipped),    skipped * step_code_bytes(rows) + 1};
}

// Rows by two filters at a time; with four rows, 17 cycles for 16 products. For each step, `inputs`
// holds Pitch words, one to a row. The result is bytes of the plain form or, without Requantises,
// eight sums for each two filters, row by row.
template <index_t Rows, index_t Pitch, bool Requantises>
ETCH_NOINLINE void multiply_rows(const std::int16_t* inputs, const std::int8_t* weights,
                                 const std::int32_t* biases, void* result, std::int32_t zero,
                                 index_t filters, const row_product_sizes* sizes) {
  register const void* r0 asm("r0") = inputs;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register std::int32_t r4 asm("r4") = zero;
  register index_t r5 asm("r5") = filters;
  register const void* r12 asm("r12") = sizes;
  // r0 and r1 walk the inputs and the weights, r5 to r12 hold the sums, and the rest is on the
  // stack. The first step takes every row's bias from the sums of row 0, which it therefore does
  // last.
  asm volatile(R"(
    .macro etch_row first, row, input, left, right
      .if \row < %c[rows]
        .if \first
          smlad \left, \input, lr, r5
          smlad \right, \input, r4, r6
        .else
          smlad \left, \input, lr, \left
          smlad \right, \input, r4, \right
        .endif
      .endif
    .endm
    .macro etch_step offset, first, last
      ldr.n r4, [r1, #\offset]
      .if \last
        ldr lr, [sp, #32]
      .endif
      .if %c[rows] == 4
        ldr.n r2, [r0, #8]
        ldr.n r3, [r0, #12]
        .if \last
          cmp r0, lr
        .endif
      .else
        .if %c[rows] == 3
          ldr.w r11, [r0, #8]
        .endif
        .if %c[rows] > 1
          ldr.n r3, [r0, #4]
        .endif
        .if \last
          cmp r0, lr
        .endif
        ldr r2, [r0], #(4 * %c[pitch])
      .endif
      sxtb16 lr, r4
      sxtb16 r4, r4, ror #8
      .if %c[rows] == 4
        etch_row \first, 2, r2, r9, r10
        etch_row \first, 3, r3, r11, r12
        ldrd r2, r3, [r0], #(4 * %c[pitch])
      .else
        etch_row \first, 2, r11, r9, r10
      .endif
      etch_row \first, 1, r3, r7, r8
      etch_row \first, 0, r2, r5, r6
    .endm
    .macro etch_scale row, left, right
      .if \row < %c[rows]
        smmlar \left, \left, r2, r4
        smmlar \right, \right, r3, r4
        ssat \left, #8, \left
        ssat \right, #8, \right
      .endif
    .endm
    .macro etch_pair row, before, left, right
      .if \row < %c[rows]
        add.w r4, \before, r3
        strb \left, [r4]
        strb \right, [r4, #1]
      .endif
    .endm
    .macro etch_column a, b, c, d
      strb \a, [r0]
      .if %c[rows] > 1
        strb \b, [r0, r3]
      .endif
      .if %c[rows] > 2
        strb \c, [r0, r3, lsl #1]
      .endif
      .if %c[rows] > 3
        strb \d, [r0, lr]
      .endif
      add r0, r4
    .endm

    push {r6-r11, lr}
    ldm r12, {r6-r11}
    add r8, r2
    add r9, r0
    adr.w r12, 2f
    add r11, r12
    @ Filters whose bytes lie side by side are stored faster, and are counted apart from the others.
    cmp r7, #1
    ite eq
    moveq r12, #0
    movne r12, r5
    sub r5, r5, r12
    @ 0 inputs, 4 biases, 8 result, 12 zero, 16 filters side by side, 20 row stride, 24 column stride,
    @ 28 multipliers, 32 last step, 36 shift of the weights, 40 entry, 44 other filters
    push {r0, r2-r12}
  1:
    ldr r2, [sp, #4]
    ldr r0, [sp]
    ldr r5, [r2]
    ldr r6, [r2, #4]
    adds r2, #8
    str r2, [sp, #4]
    etch_step 0, 1, 0
    ldr r2, [sp, #36]
    ldr r3, [sp, #40]
    add r1, r2
    bx r3
    .p2align 2
  2:
    .set .Letch_at, 0
    .rept %c[steps] - 1
      etch_step .Letch_at, 0, 0
      .set .Letch_at, .Letch_at + 4
    .endr
    etch_step .Letch_at, 0, 1
    add.w r1, r1, #(4 * %c[steps])
    bne 2b

    .if %c[requantises]
      ldr r0, [sp, #28]
      ldr r4, [sp, #12]
      ldr r2, [r0]
      ldr r3, [r0, #4]
      adds r0, #8
      str r0, [sp, #28]
      etch_scale 0, r5, r6
      etch_scale 1, r7, r8
      etch_scale 2, r9, r10
      etch_scale 3, r11, r12
      ldr r0, [sp, #8]
      ldr r3, [sp, #20]
      ldr r2, [sp, #16]
      subs r2, #2
      bmi 4f
      strb r5, [r0]
      strb r6, [r0, #1]
      etch_pair 1, r0, r7, r8
      etch_pair 2, r4, r9, r10
      etch_pair 3, r4, r11, r12
      add.w r0, r0, #2
      str r0, [sp, #8]
      str r2, [sp, #16]
      bgt 1b
      b 3f
    4:
      ldr lr, [sp, #44]
      ldr r4, [sp, #24]
      str r2, [sp, #16]
      adds r2, r2, lr
      .if %c[rows] > 3
        add lr, r3, r3, lsl #1
      .endif
      etch_column r5, r7, r9, r11
      bmi 3f
      etch_column r6, r8, r10, r12
    .else
      ldr r0, [sp, #8]
      ldr r2, [sp, #16]
      stm r0!, {r5-r12}
      ldr r3, [sp, #44]
      subs r2, #2
      str r2, [sp, #16]
      cmn r2, r3
    .endif
    str r0, [sp, #8]
    bgt 1b
  3:
    add sp, #48
    pop {r6-r11, lr}
    .purgem etch_row
    .purgem etch_step
    .purgem etch_scale
    .purgem etch_pair
    .purgem etch_column
  )"
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r12)
               : [rows] "n"(Rows), [pitch] "n"(Pitch),
                 [steps] "n"(std::integral_constant<index_t, steps_in_body(Rows)>::value),
                 [requantises] "n"(Requantises ? 1 : 0)
               : "cc", "memory");
}

#if defined(__ARM_FEATURE_UNALIGNED)
inline constexpr bool loads_unaligned = true;
#else
inline constexpr bool loads_unaligned = false;
#endif

// One row by four filters at a time, widened on the way so that it needs no scratch: 24 cycles for
// 16 products. A step is four depths. The result is as above, with four sums for each panel.
template <index_t Steps, bool Requantises>
ETCH_NOINLINE void multiply_one_row(const std::int8_t* inputs, const std::int8_t* weights,
                                    const std::int32_t* biases, void* result, std::int32_t zero,
                                    index_t panels, index_t parameter_stride) {
  // A short row is too little of any model's time to earn a long body, and sums have more to come.
  constexpr index_t body = min_of(Steps, Steps < 32 ? 4 : Requantises ? 16 : 8);
  constexpr index_t trips = Steps / body;
  register const void* r0 asm("r0") = inputs;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register std::int32_t r4 asm("r4") = zero;
  register index_t r5 asm("r5") = 4 * parameter_stride - 16;
  register const void* r12 asm("r12") = biases + 4 * panels;
  asm volatile(R"(
    .macro etch_filter sum, bytes
      sxtb16 lr, \bytes
      sxtb16 \bytes, \bytes, ror #8
      smlad \sum, lr, r2, \sum
      smlad \sum, \bytes, r7, \sum
    .endm
    .macro etch_steps count
      .set .Letch_at, 0
      .rept \count
        .if %c[unaligned]
          ldr r2, [r0, #.Letch_at]
        .else
          ldrb r2, [r0, #.Letch_at]
          ldrb r7, [r0, #(.Letch_at + 1)]
          ldrb r3, [r0, #(.Letch_at + 2)]
          ldrb r4, [r0, #(.Letch_at + 3)]
          orr r2, r2, r3, lsl #16
          orr r7, r7, r4, lsl #16
        .endif
        ldr r3, [r1, #(4 * .Letch_at)]
        ldr r4, [r1, #(4 * .Letch_at + 4)]
        ldr r5, [r1, #(4 * .Letch_at + 8)]
        ldr r6, [r1, #(4 * .Letch_at + 12)]
        .if %c[unaligned]
          sxtb16 r7, r2, ror #8
        .else
          sxtb16 r7, r7
        .endif
        sxtb16 r2, r2
        etch_filter r8, r3
        etch_filter r9, r4
        etch_filter r10, r5
        etch_filter r11, r6
        .set .Letch_at, .Letch_at + 4
      .endr
      add r1, r1, #(16 * \count)
    .endm
    .macro etch_put at, sum, multiplier
      smmlar \sum, \sum, \multiplier, r4
      ssat \sum, #8, \sum
      strb \sum, [r3, #\at]
    .endm

    push {r6-r11, lr}
    push {r0, r2-r5, r12}
  1:
    ldm r2!, {r8-r11}
    str r2, [sp, #4]
    .if %c[trips] > 1
      movw r12, #(%c[trips] & 0xFFFF)
      .if %c[trips] > 0xFFFF
        movt r12, #(%c[trips] >> 16)
      .endif
    .endif
  2:
    etch_steps %c[body]
    .if %c[trips] > 1 || %c[rest] > 0
      adds r0, #(4 * %c[body])
    .endif
    .if %c[trips] > 1
      subs r12, #1
      bne 2b
    .endif
    .if %c[rest] > 0
      movw r12, #%c[rest]
    3:
      etch_steps 1
      adds r0, #4
      subs r12, #1
      bne 3b
    .endif
    ldm sp, {r0, r2-r5, r12}
    .if %c[requantises]
      add r5, r2
      ldm r5, {r5-r7, lr}
      etch_put 0, r8, r5
      etch_put 1, r9, r6
      etch_put 2, r10, r7
      etch_put 3, r11, lr
      adds r3, #4
    .else
      stm r3!, {r8-r11}
    .endif
    str r3, [sp, #8]
    cmp r2, r12
    bne 1b
    add sp, #24
    pop {r6-r11, lr}
    .purgem etch_filter
    .purgem etch_steps
    .purgem etch_put
  )"
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r12)
               : [trips] "n"(trips), [body] "n"(body), [rest] "n"(Steps - trips * body),
                 [unaligned] "n"(loads_unaligned ? 1 : 0), [requantises] "n"(Requantises ? 1 : 0)
               : "cc", "memory");
}

}  // namespace etch::ETCH_BUILD::simd::dsp
#endif  // ETCH_SIMD_ARM_DSP_PRODUCTS_HPP

namespace etch::ETCH_BUILD::simd {

namespace dsp {

using word = std::int32_t;

// Four bytes at any address.
ETCH_INLINE word load(const std::int8_t* from) {
  if constexpr (loads_unaligned) {
    word bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return bytes;
  } else {
    const auto byte = [&](int at) ETCH_LAMBDA {
      return std::uint32_t{static_cast<std::uint8_t>(from[at])} << (8 * at);
    };
    return static_cast<word>(byte(0) | byte(1) | byte(2) | byte(3));
  }
}

struct arithmetic {
  ETCH_INLINE static word scale(word sum, word multiplier, word zero) {
    word scaled;
    asm("smmlar %0, %1, %2, %3" : "=r"(scaled) : "r"(sum), "r"(multiplier), "r"(zero));
    return scaled;
  }
  ETCH_INLINE static word saturate(word value) {
    word byte;
    asm("ssat %0, #8, %1" : "=r"(byte) : "r"(value));
    return byte;
  }
};

// Widens words First to First + Count, at most four at a time so that their loads lie together.
template <index_t Pitch, index_t First, index_t Count>
__attribute__((always_inline)) inline void widen_words(std::int16_t* to, const std::int8_t* from) {
  // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_LOAD(n) \
  ".if " #n " < %c[count]\n ldr %" #n ", [%[from], #(%c[in] + 4 * " #n ")]\n .endif\n"
#define ETCH_WIDEN(n)                                                  \
  ".if " #n " < %c[count]\n sxtb16 %4, %" #n "\n sxtb16 %" #n ", %" #n \
  ", ror #8\n"                                                         \
  "str %4, [%[to], #(%c[out] + 2 * " #n                                \
  " * %c[step])]\n"                                                    \
  "str %" #n ", [%[to], #(%c[out] + (2 * " #n " + 1) * %c[step])]\n .endif\n"
  word a, b, c, d, spare;  // NOLINT(readability-isolate-declaration)
  asm volatile(ETCH_LOAD(0) ETCH_LOAD(1) ETCH_LOAD(2) ETCH_LOAD(3) ETCH_WIDEN(0) ETCH_WIDEN(1)
                   ETCH_WIDEN(2) ETCH_WIDEN(3)
               : "=&r"(a), "=&r"(b), "=&r"(c), "=&r"(d), "=&r"(spare)
               : [to] "r"(to), [from] "r"(from), [count] "n"(Count), [in] "n"(4 * First),
                 [out] "n"(8 * Pitch * First), [step] "n"(4 * Pitch)
               : "memory");
#undef ETCH_LOAD
#undef ETCH_WIDEN
  // NOLINTEND(cppcoreguidelines-macro-usage)
  if constexpr (Count > 4) widen_words<Pitch, First + 4, Count - 4>(to, from);
}

// Count bytes of one row, as `multiply_rows` reads them.
template <index_t Pitch, index_t Count>
ETCH_INLINE void widen(std::int16_t* to, const std::int8_t* from) {
  constexpr index_t words = loads_unaligned ? Count / 4 : 0;
  constexpr index_t body = words <= 16 ? words : words % 12 < words % 8 ? 12 : 8;
  if constexpr (words > 0) {
    for (index_t trip = words / body; trip > 0; --trip, from += 4 * body, to += 4 * Pitch * body)
      widen_words<Pitch, 0, body>(to, from);
    if constexpr (words % body != 0) widen_words<Pitch, 0, words % body>(to, from);
    from += 4 * (words % body);
    to += 4 * Pitch * (words % body);
  }
  const auto singly = [&](index_t count) ETCH_LAMBDA {
    ETCH_UNROLL
    for (index_t k = 0; k < count; ++k) to[k % 2 * 2 * Pitch + k / 2] = std::int16_t{from[k]};
  };
  for (index_t left = Count / 4 - words; left > 0; --left, from += 4, to += 4 * Pitch) singly(4);
  singly(Count % 4);
}

// Limits `count` bytes that lie `stride` apart.
ETCH_NOINLINE inline void clamp(std::int8_t* bytes, index_t count, index_t stride, word low,
                                word high) {
  const auto four_of = [](word byte) {
    return (static_cast<std::uint32_t>(byte) & 0xFFU) * 0x01010101U;
  };
  const auto clamped = [lows = four_of(low), highs = four_of(high)](word four) ETCH_LAMBDA {
    word difference;
    asm("ssub8 %1, %0, %2\n sel %0, %0, %2\n ssub8 %1, %3, %0\n sel %0, %0, %3"
        : "+&r"(four), "=&r"(difference)
        : "r"(lows), "r"(highs)
        : "cc");
    return four;
  };
  for (; loads_unaligned && stride == 1 && count >= 4; count -= 4, bytes += 4) {
    const word four = clamped(load(bytes));
    __builtin_memcpy(bytes, &four, sizeof four);
  }
  for (index_t at = 0; at < count; ++at)
    bytes[at * stride] = static_cast<std::int8_t>(clamped(bytes[at * stride]));
}

}  // namespace dsp

struct arm_dsp_integers : portable_integers {
  using word = dsp::word;
  using packing = arm_dsp_packing;

  using int32s = int32_array<4, dsp::arithmetic>;
  using long_int32s = int32_array<2, dsp::arithmetic>;

  // Widened weights would not stay in registers, and to widen them again costs less than a spill.
  using factor = const std::int8_t*;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) { return weights; }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    word x = dsp::load(inputs);
    word w = dsp::load(weights);
    word even_x;
    word even_w;
    // With the clobber, the scheduler cannot start later loads early and spill them.
    asm volatile(
        "sxtb16 %6, %4\n sxtb16 %7, %5\n sxtb16 %4, %4, ror #8\n sxtb16 %5, %5, ror #8\n"
        "smlabb %0, %6, %7, %0\n smlabb %1, %4, %5, %1\n"
        "smlatt %2, %6, %7, %2\n smlatt %3, %4, %5, %3"
        : "+r"(sums.lane[0]), "+r"(sums.lane[1]), "+r"(sums.lane[2]), "+r"(sums.lane[3]), "+r"(x),
          "+r"(w), "=&r"(even_x), "=&r"(even_w)
        :
        : "memory");
    return sums;
  }

  static constexpr index_t chunk = dsp::loads_unaligned ? 4 : 1;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    __builtin_memcpy(to, from, chunk);
  }

  template <index_t Count>
  ETCH_INLINE static word sum_of(const std::int8_t* bytes) {
    // The instruction takes unsigned bytes.
    word sum = portable_integers::sum_of<Count % 4>(bytes + Count / 4 * 4) - Count / 4 * 512;
    ETCH_UNROLL_BY_FOUR
    for (index_t at = 0; at < Count / 4 * 4; at += 4)
      asm("usada8 %0, %1, %2, %0" : "+r"(sum) : "r"(dsp::load(bytes + at) ^ ~0x7F7F7F7F), "r"(0));
    return sum;
  }

  template <class Packing>
  static constexpr bool multiplies =
      std::is_same_v<Packing, arm_dsp_packing> || std::is_same_v<Packing, arm_dsp_row_packing>;

  static constexpr bool widens_pieces = true;
  template <index_t Rows, index_t Count>
  ETCH_INLINE static void widen_piece(std::int16_t* widened, index_t row, index_t k,
                                      const std::int8_t* from) {
    dsp::widen<Rows, Count>(widened + 2 * row + k * Rows, from);
  }

  template <class Row>
  static constexpr bool slides = dsp::can_slide<Row>;
  template <class Row, class Result>
  ETCH_INLINE static void slide_3x3(const Result& to, const std::int8_t* inputs,
                                    const std::int8_t* weights, index_t top) {
    dsp::slide_3x3<Row>(inputs, to.output, weights, to.parameters, to.zero(), top);
    clamp<Row::channels>(to, Row::width);
  }

  // In assembly so that a build for debugging does not spend more on this than on its products.
  static constexpr index_t add_step = 8;
  template <class Addition>
  ETCH_NOINLINE static void add_bytes(std::int8_t* to, const std::int8_t* a, const std::int8_t* b,
                                      index_t count, const Addition& terms) {
    const word five[] = {terms.left, terms.right, terms.offset, terms.multiplier, terms.stage.zero};
    register void* r0 asm("r0") = to;
    register const void* r1 asm("r1") = a;
    register const void* r2 asm("r2") = b;
    register index_t r3 asm("r3") = count;
    register const void* r12 asm("r12") = five;
    asm volatile(R"(
      push {r4-r8, lr}
      ldm r12, {r6-r8, r12, lr}
    1:
      .irp at, 0, 1, 2, 3, 4, 5, 6, 7
        ldrsb r4, [r1, #\at]
        ldrsb r5, [r2, #\at]
        mla r4, r4, r6, r8
        mla r4, r5, r7, r4
        smmlar r4, r4, r12, lr
        ssat r4, #8, r4
        strb r4, [r0, #\at]
      .endr
      adds r0, #8
      adds r1, #8
      adds r2, #8
      subs r3, #8
      bgt 1b
      pop {r4-r8, lr}
    )"
                 : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r12)
                 :
                 : "cc", "memory");
  }

  template <class Product>
  ETCH_INLINE static void multiply(const Product& job) {
    constexpr index_t most = Product::max_rows;
    if constexpr (std::is_same_v<typename Product::packing, arm_dsp_row_packing>) {
      multiply_one_row(job);
    } else {
      if constexpr (!Product::is_widened) {
        for (index_t row = 0; row < job.rows(); ++row) {
          widen_piece<most, Product::padded_depth>(job.widened, row, 0,
                                                   job.patches + row * Product::patch_stride);
        }
      }
      if constexpr (decltype(job.output)::rounds_plainly) {
        multiply_rows<most>(job);
        clamp<Product::filters>(job.output, job.rows());
      } else {
        multiply_rows_generally(job);
      }
    }
  }

 private:
  // Results that are not rounded plainly are finished here, from this many filters' sums at a time.
  static constexpr index_t summed_filters = 8;

  // The routines in assembly saturate to the range of a byte. Narrower limits take a second pass.
  template <index_t Columns, class Result>
  ETCH_INLINE static void clamp([[maybe_unused]] const Result& to, [[maybe_unused]] index_t rows) {
    if constexpr (!Result::is_plain) {
      if (to.limits().is_full()) return;
      constexpr bool joined = Result::row_stride == Columns * Result::column_stride;
      for (index_t row = 0; row < (joined ? 1 : rows); ++row) {
        dsp::clamp(to.output + row * Result::row_stride, joined ? rows * Columns : Columns,
                   Result::column_stride, to.limits().low, to.limits().high);
      }
    }
  }

  template <index_t Rows, class Product>
  ETCH_INLINE static void multiply_rows(const Product& job) {
    if constexpr (Product::may_have_rows(Rows)) {
      if (job.rows() == Rows)
        return call<Rows, true>(job, 0, Product::filters, job.output.output, job.output.zero());
    }
    if constexpr (Rows > 1) multiply_rows<Rows - 1>(job);
  }

  template <index_t Rows, index_t Pitch, index_t Depth, class Result>
  static constexpr dsp::row_product_sizes sizes = dsp::sizes_for(
      Rows, Pitch, Depth, Result::row_stride, Result::column_stride, Result::parameter_stride);

  template <index_t Rows, bool Requantises, class Product>
  ETCH_INLINE static void call(const Product& job, index_t column, index_t filters, void* result,
                               std::int32_t zero) {
    dsp::multiply_rows<Rows, Product::max_rows, Requantises>(
        job.widened, job.weights + column * Product::padded_depth, job.output.parameters + column,
        result, zero, filters,
        &sizes<Rows, Product::max_rows, Product::padded_depth, decltype(job.output)>);
  }

  template <class Product>
  ETCH_NOINLINE static void multiply_rows_generally(const Product& job) {
    const auto to = job.output;
    const index_t rows = job.rows();
    word input_sums[4] = {};
    for (index_t row = 0; to.asymmetric() && row < rows; ++row)
      input_sums[row] = job.patch_sums[row];
    using W = int32_array<1, dsp::arithmetic>;
    for (index_t first = 0; first < Product::filters; first += summed_filters) {
      const index_t count = min_of(summed_filters, Product::filters - first);
      word sums[summed_filters * 4];
      call<Product::max_rows, false>(job, first, count, sums, 0);
      // Calls `put(results, row, sum)` with each sum, once that has the weights' zero point in it.
      const auto each_sum = [&](auto put) ETCH_LAMBDA {
        for (index_t column = 0; column < count; ++column) {
          const word* const own = sums + column / 2 * 8 + column % 2;
          const auto results = to.template at<W>(first + column, Product::filters);
          const word zero = *results.weight_zeros;
          ETCH_UNROLL
          for (index_t row = 0; row < Product::max_rows; ++row) {
            if (row == 0 || row < rows) put(results, row, own[2 * row] + input_sums[row] * zero);
          }
        }
      };
      if (sizeof *to.output > 1 || to.rounds_to_even()) {
        each_sum([](const auto& results, index_t row, word sum)
                     ETCH_LAMBDA { results.write(row, W{{sum}}); });
      } else if constexpr (sizeof *to.output == 1) {
        each_sum([zero = to.zero()](const auto& results, index_t row, word sum) ETCH_LAMBDA {
          W::scale({{sum}}, results.multipliers, zero)
              .narrow(results.output + row * decltype(job.output)::row_stride, 1);
        });
      }
    }
    if constexpr (sizeof *to.output == 1) clamp<Product::filters>(to, rows);
  }

  template <class Product>
  ETCH_INLINE static void multiply_one_row(const Product& job) {
    using result = decltype(job.output);
    constexpr index_t depth = Product::padded_depth;
    constexpr bool requantises = result::rounds_plainly && result::column_stride == 1;
    // The routine writes whole panels in their place, as bytes or as sums that need nothing more.
    constexpr bool gives_sums = sizeof *job.output.output > 1 && result::column_stride == 1;
    const index_t whole =
        requantises || (gives_sums && !job.output.asymmetric()) ? Product::filters / 4 * 4 : 0;
    const auto call = [&](index_t column, index_t count, void* to) ETCH_LAMBDA {
      dsp::multiply_one_row<depth / 4, requantises>(
          job.patches, job.weights + column * depth, job.output.parameters + column, to,
          job.output.zero(), ceil_div(count, 4), result::parameter_stride);
    };
    if (whole > 0) call(0, whole, job.output.output);
    for (index_t first = whole; first < Product::filters; first += summed_filters) {
      const index_t count = min_of(summed_filters, Product::filters - first);
      if constexpr (requantises) {
        std::int8_t last[4];
        call(first, count, last);
        for (index_t at = 0; at < Product::filters % 4; ++at)
          job.output.output[first + at] = last[at];
      } else {
        std::int32_t sums[summed_filters];
        call(first, count, sums);
        for (index_t column = 0; column < count; column += int32s::lanes)
          job.template writer<int32s>(first + column)(0, int32s::load(sums + column));
      }
    }
    if constexpr (requantises) clamp<Product::filters>(job.output, 1);
  }
};

struct arm_dsp : portable {
  static constexpr const char* name = "arm_dsp";
  using integers = arm_dsp_integers;
};
#define ETCH_HAS_ARM_DSP 1  // NOLINT(cppcoreguidelines-macro-usage)

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct arm_dsp : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_ARM_DSP_HPP

#endif
#if 1

#ifndef ETCH_SIMD_ARM_DSP_FIXED_POINT_HPP
#define ETCH_SIMD_ARM_DSP_FIXED_POINT_HPP
// Fixed point with the Arm DSP extension.

#ifndef ETCH_SIMD_ARM_DSP_PAIRS_HPP
#define ETCH_SIMD_ARM_DSP_PAIRS_HPP
// The instructions on pairs of int16 that the narrow and the fixed-point kernels share. They are
// volatile because the scheduler otherwise starts loads early, and spills.

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd::pairs {

// Two words at an address that is aligned to 4, which then steps past them.
template <class T>
ETCH_INLINE void load_two(const T*& from, dsp::word& first, dsp::word& second) {
  asm volatile("ldrd %0, %1, [%2], #8" : "=&r"(first), "=&r"(second), "+r"(from) : : "memory");
}

ETCH_INLINE void add_dot(dsp::word& sum, dsp::word a, dsp::word b) {
  asm volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
}

// Bytes 0 and 2, and bytes 1 and 3.
ETCH_INLINE dsp::word even(dsp::word bytes) {
  dsp::word pair;
  asm volatile("sxtb16 %0, %1" : "=r"(pair) : "r"(bytes));
  return pair;
}
ETCH_INLINE dsp::word odd(dsp::word bytes) {
  dsp::word pair;
  asm volatile("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(bytes));
  return pair;
}

}  // namespace etch::ETCH_BUILD::simd::pairs

#endif
#endif  // ETCH_SIMD_ARM_DSP_PAIRS_HPP

#ifndef ETCH_SIMD_FIXED_POINT_HPP
#define ETCH_SIMD_FIXED_POINT_HPP
// What the integer layers other than the int8 convolution are written in, and its portable form.
// A back end specialises `fixed_point`, `widening` and `narrowing`, and gives the same bits.

#include <limits>

namespace etch::ETCH_BUILD::simd {

struct plain_fixed_arithmetic {
  ETCH_INLINE static constexpr std::int32_t high(std::int32_t a, std::int32_t b) {
    return plain_arithmetic::scale(a, b, 0);
  }
  template <class T>
  ETCH_INLINE static constexpr std::int32_t saturate(std::int32_t value) {
    constexpr std::int32_t highest = std::numeric_limits<T>::max();
    const std::int32_t raised = value < -highest - 1 ? -highest - 1 : value;
    return raised > highest ? highest : raised;
  }
};

// One lane of 32 bits. A back end's vector has the same members.
template <class Arithmetic = plain_fixed_arithmetic>
struct fixed_scalar {
  using W = fixed_scalar;
  static constexpr int lanes = 1;

  std::int32_t raw;

  ETCH_INLINE static constexpr W splat(std::int32_t value) { return {value}; }
  template <class T>
  ETCH_INLINE static constexpr W load(const T* from) {
    return {*from};
  }
  template <class T>
  ETCH_INLINE static constexpr W gather(const T* table, W index) {
    return {table[index.raw]};
  }
  // The values fit in T.
  template <class T>
  ETCH_INLINE constexpr void store(T* to) const {
    *to = static_cast<T>(raw);
  }
  template <class T>
  ETCH_INLINE void store_saturated(T* to) const {
    *to = static_cast<T>(Arithmetic::template saturate<T>(raw));
  }

  // Sums and products wrap.
  ETCH_INLINE friend constexpr W operator+(W a, W b) { return of(a.bits() + b.bits()); }
  ETCH_INLINE friend constexpr W operator-(W a, W b) { return of(a.bits() - b.bits()); }
  ETCH_INLINE friend constexpr W operator*(W a, W b) { return of(a.bits() * b.bits()); }
  ETCH_INLINE friend constexpr W operator&(W a, W b) { return of(a.bits() & b.bits()); }
  ETCH_INLINE friend constexpr W operator>>(W a, std::int32_t count) { return {a.raw >> count}; }
  ETCH_INLINE static constexpr W max(W a, W b) { return a.raw < b.raw ? b : a; }
  ETCH_INLINE static constexpr W min(W a, W b) { return a.raw < b.raw ? a : b; }
  // a * b / 2^32, with halves rounded up. Neither is INT32_MIN.
  ETCH_INLINE static constexpr W high(W a, W b) { return {Arithmetic::high(a.raw, b.raw)}; }

  [[nodiscard]] ETCH_INLINE std::int32_t largest() const { return raw; }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const { return raw; }

 private:
  [[nodiscard]] ETCH_INLINE constexpr std::uint32_t bits() const {
    return static_cast<std::uint32_t>(raw);
  }
  ETCH_INLINE static constexpr W of(std::uint32_t bits) {
    return {static_cast<std::int32_t>(bits)};
  }
};

// The product of int16 by int8 takes a step of 8 along the depth, for a panel of 4 columns. In a
// panel, each step has its 8 bytes of one column, then those of the next.
inline constexpr index_t dot_step = 8;
inline constexpr index_t dot_panel = 4;
using dot_sums = int32_array<dot_panel>;

struct portable_fixed_point {
  using scalar = fixed_scalar<>;
  using vector = scalar;

  // Puts a row into the order in which `dot` reads it.
  ETCH_INLINE static void arrange(std::int16_t* /*row*/, index_t /*steps*/) {}

  // Both operands are aligned to 4 bytes. `steps` is a positive multiple of Unroll.
  template <index_t Unroll>
  ETCH_INLINE static dot_sums dot(const std::int16_t* row, const std::int8_t* panel,
                                  index_t steps) {
    dot_sums sums = dot_sums::splat(0);
    for (; steps > 0; --steps, row += dot_step, panel += dot_step * dot_panel) {
      ETCH_UNROLL
      for (index_t k = 0; k < dot_step; ++k) {
        ETCH_UNROLL
        for (index_t at = 0; at < dot_panel; ++at)
          sums.lane[at] += std::int32_t{row[k]} * panel[at * dot_step + k];
      }
    }
    return sums;
  }
};

template <class Integers>
struct fixed_point : portable_fixed_point {};

// Adding this to a small float leaves the nearest whole number in its low bits.
inline constexpr float rounding_offset = 0x1.8p23F;
inline constexpr std::uint32_t rounding_offset_bits = 0x4B400000;

// Loads integers of 8 or 16 bits as floats.
template <class V>
struct widening {
  template <class T, class Count>
  ETCH_INLINE static V load(const T* from, index_t stride, Count count) {
    float each[lanes<V>] = {};
    for (int lane = 0; lane < lane_count<V>(count); ++lane) each[lane] = from[lane * stride];
    return simd::load<V>(each);
  }
};

// Stores round(steps) + zero, saturated to a T of 8 or 16 bits. NaN gives 0.
template <class V>
struct narrowing {
  template <class T, class Count>
  ETCH_INLINE static void store(T* to, V steps, V zero, Count count) {
    const V low = V(float{std::numeric_limits<T>::min()}) - zero;
    const V high = V(float{std::numeric_limits<T>::max()}) - zero;
    const V held = select(is_nan(steps), -zero, at_most(at_least(steps, low), high));
    float each[lanes<V>];
    simd::store(each, as_written(as_written(held + V(rounding_offset)) + zero));
    for (int lane = 0; lane < lane_count<V>(count); ++lane)
      to[lane] = static_cast<T>(bit_cast<std::uint32_t>(each[lane]));
  }
};

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_FIXED_POINT_HPP

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd {

struct arm_dsp_fixed_arithmetic {
  ETCH_INLINE static std::int32_t high(std::int32_t a, std::int32_t b) {
    std::int32_t product;
    asm("smmulr %0, %1, %2" : "=r"(product) : "r"(a), "r"(b));
    return product;
  }
  template <class T>
  ETCH_INLINE static std::int32_t saturate(std::int32_t value) {
    std::int32_t held;
    asm("ssat %0, %2, %1" : "=r"(held) : "r"(value), "I"(8 * sizeof(T)));
    return held;
  }
};

template <>
struct fixed_point<arm_dsp_integers> {
  using scalar = fixed_scalar<arm_dsp_fixed_arithmetic>;
  using vector = scalar;

  // Four weights widen into their even pair and their odd pair, so the middle two inputs swap.
  ETCH_INLINE static void arrange(std::int16_t* row, index_t steps) {
    for (; steps > 0; --steps) {
      ETCH_UNROLL
      for (int half = 0; half < 2; ++half, row += 4) {
        const std::int16_t second = row[1];
        row[1] = row[2];
        row[2] = second;
      }
    }
  }

  // 38 instructions for 32 products.
  template <index_t Unroll>
  ETCH_INLINE static dot_sums dot(const std::int16_t* row, const std::int8_t* panel,
                                  index_t steps) {
    dot_sums sums = dot_sums::splat(0);
    const std::int16_t* const end = row + steps * dot_step;
    do {
      ETCH_UNROLL
      for (index_t step = 0; step < Unroll; ++step) {
        dsp::word inputs[4];
        pairs::load_two(row, inputs[0], inputs[1]);
        pairs::load_two(row, inputs[2], inputs[3]);
        ETCH_UNROLL
        for (dsp::word& sum : sums.lane) {
          dsp::word front;
          dsp::word back;
          pairs::load_two(panel, front, back);
          pairs::add_dot(sum, inputs[0], pairs::even(front));
          pairs::add_dot(sum, inputs[1], pairs::odd(front));
          pairs::add_dot(sum, inputs[2], pairs::even(back));
          pairs::add_dot(sum, inputs[3], pairs::odd(back));
        }
      }
    } while (row != end);
    return sums;
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_ARM_DSP_FIXED_POINT_HPP

#endif
#if 1

#ifndef ETCH_SIMD_DESKTOP_HPP
#define ETCH_SIMD_DESKTOP_HPP
// Exact int8 kernels for SSE2, AVX2 and 64-bit NEON. Bytes are widened to int16 before they are
// multiplied, because x86's byte product, `pmaddubsw`, saturates.

#ifndef ETCH_SIMD_DESKTOP_FLOATS_HPP
#define ETCH_SIMD_DESKTOP_FLOATS_HPP
// SSE, AVX, AVX-512 and NEON through xsimd, at the widest width that the compiler flags allow.

// 32-bit NEON is left out: it has no exact division and flushes denormals. So is any version of
// xsimd but those that the tests have passed with.
#if !defined(ETCH_NO_XSIMD) && (defined(__SSE2__) || defined(__aarch64__)) && \
    __has_include(<xsimd/config/xsimd_config.hpp>)
#include <xsimd/config/xsimd_config.hpp>
#if XSIMD_VERSION_MAJOR == 13 || XSIMD_VERSION_MAJOR == 14
#define ETCH_HAS_XSIMD 1  // NOLINT(cppcoreguidelines-macro-usage)
#endif
#endif

#if defined(ETCH_HAS_XSIMD)

// GCC 12 warns about the undefined vectors in its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

namespace etch::ETCH_BUILD::simd {

template <class Arch>
struct xsimd_floats;

template <std::size_t Lanes>
struct xsimd_half {
  using narrower = xsimd_floats<typename ::xsimd::make_sized_batch_t<float, Lanes / 2>::arch_type>;
};
template <>
struct xsimd_half<4> {};

template <class Arch>
struct xsimd_floats : vector_tag, xsimd_half<::xsimd::batch<float, Arch>::size> {
  using V = xsimd_floats;
  using batch = ::xsimd::batch<float, Arch>;
  using int32s = ::xsimd::batch<std::int32_t, Arch>;
  using mask = ::xsimd::batch_bool<float, Arch>;
  static constexpr int lanes = static_cast<int>(batch::size);

  batch raw;

  xsimd_floats() = default;
  ETCH_INLINE xsimd_floats(float value) : raw(value) {}
  ETCH_INLINE xsimd_floats(batch value) : raw(value) {}

  ETCH_INLINE static V load(const float* from) { return batch::load_unaligned(from); }
  ETCH_INLINE void store(float* to) const { raw.store_unaligned(to); }

  ETCH_INLINE static V load(const float* from, int count) {
#if defined(__AVX512F__)
    if constexpr (lanes == 16) return batch(_mm512_maskz_loadu_ps(first(count), from));
#endif
#if defined(__AVX__)
    if constexpr (lanes == 8) {
      const auto wanted = int32s(0, 1, 2, 3, 4, 5, 6, 7) < int32s(count);
      return batch(_mm256_maskload_ps(from, wanted));
    }
#endif
    if constexpr (lanes == 4) {
      return batch(from[0], count > 1 ? from[1] : 0.0F, count > 2 ? from[2] : 0.0F,
                   count > 3 ? from[3] : 0.0F);
    }
  }

  // In pieces of 4, 2 and 1, because AVX's masked store is microcoded on AMD cores.
  ETCH_INLINE void store(float* to, int count) const {
#if defined(__AVX512F__)
    if constexpr (lanes == 16) return _mm512_mask_storeu_ps(to, first(count), raw);
#endif
    if (count == lanes) return store(to);
    float values[lanes];
    store(values);
    const float* from = values;
    ETCH_UNROLL
    for (int piece = lanes / 2; piece > 0; piece /= 2) {
      if ((count & piece) == 0) continue;
      __builtin_memcpy(to, from, static_cast<unsigned>(piece) * sizeof(float));
      to += piece;
      from += piece;
    }
  }

  // These are the compiler's own operators, on which enter.hpp and `as_written` have a hold.
  ETCH_INLINE friend V operator+(V a, V b) { return batch(as_written(a.raw.data + b.raw.data)); }
  ETCH_INLINE friend V operator-(V a, V b) { return batch(as_written(a.raw.data - b.raw.data)); }
  ETCH_INLINE friend V operator*(V a, V b) { return batch(as_written(a.raw.data * b.raw.data)); }
  // xsimd's quotient and root are only refined estimates on NEON, as are x86's under fast maths.
  ETCH_INLINE friend V operator/(V a, V b) {
#if defined(__SSE2__) && ETCH_FAST_MATH
    __asm__(ETCH_X86("divps {%1, %0|%0, %1}", "vdivps {%1, %0, %0|%0, %0, %1}")
            : "+v"(a.raw.data)
            : "v"(b.raw.data));
    return a;
#else
    return batch(quotient(a.raw.data, b.raw.data));
#endif
  }
#if defined(__AVX512F__)
  // There xsimd subtracts from zero, which loses the sign of a zero.
  ETCH_INLINE friend V operator-(V a) {
    return a.raw ^ xsimd::bitwise_cast<float>(xsimd::batch<std::uint32_t, Arch>(0x80000000U));
  }
#else
  ETCH_INLINE friend V operator-(V a) { return -a.raw; }
#endif
  ETCH_INLINE friend mask operator==(V a, V b) { return a.raw == b.raw; }
  ETCH_INLINE friend mask operator!=(V a, V b) { return a.raw != b.raw; }
  ETCH_INLINE friend mask operator<(V a, V b) { return a.raw < b.raw; }
  ETCH_INLINE friend mask operator<=(V a, V b) { return a.raw <= b.raw; }
  ETCH_INLINE friend mask operator>(V a, V b) { return a.raw > b.raw; }
  ETCH_INLINE friend mask operator>=(V a, V b) { return a.raw >= b.raw; }

#if defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
  ETCH_INLINE static V fma(V a, V b, V c) {
    return batch(as_written(::xsimd::fma(a.raw, b.raw, c.raw).data));
  }
#else
  ETCH_INLINE static V fma(V a, V b, V c) { return a * b + c; }
#endif
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return ::xsimd::select(which, yes.raw, no.raw);
  }
  ETCH_INLINE static bool any(mask holds) { return ::xsimd::any(holds); }
  ETCH_INLINE static V abs(V a) { return from_bits(bits(a) & int32s(INT32_MAX)); }
  ETCH_INLINE static V sqrt(V a) {
#if defined(__aarch64__)
    return batch(vsqrtq_f32(a.raw));
#elif ETCH_FAST_MATH
    __asm__(ETCH_X86("sqrtps %0, %0", "vsqrtps %0, %0") : "+v"(a.raw.data));
    return a;
#else
    return ::xsimd::sqrt(a.raw);
#endif
  }
  ETCH_INLINE static V copysign(V magnitude, V sign) {
    return from_bits(bits(abs(magnitude)) | (bits(sign) & int32s(INT32_MIN)));
  }
  ETCH_INLINE static V nearest(V a) {
#if defined(__SSE4_1__) || defined(__aarch64__)
    return copysign(::xsimd::nearbyint(a.raw), a);
#else
    const V integral(0x1p23F);
    return select(abs(a) < integral, copysign(abs(a) + integral - integral, a), a);
#endif
  }
  // xsimd's own min and max leave NaN unspecified. These compile to the same one instruction.
  ETCH_INLINE static V at_least(V value, V limit) {
    return batch(limit.raw.data > value.raw.data ? limit.raw.data : value.raw.data);
  }
  ETCH_INLINE static V at_most(V value, V limit) {
    return batch(limit.raw.data < value.raw.data ? limit.raw.data : value.raw.data);
  }

  ETCH_INLINE static V low_bits_to_exponent(V a) { return from_bits(bits(a) << 23); }
  ETCH_INLINE static V exponent_field(V a) { return ::xsimd::to_float(bits(a) >> 23); }
  ETCH_INLINE static V significand(V a) { return (a.raw & from_bits(int32s(0x7FFFFF))) | batch(1); }

  static constexpr bool can_shuffle = true;
  template <int... Source>
  ETCH_INLINE static V shuffle(V a, V b) {
#if defined(__clang__) || __GNUC__ >= 12
    return batch(__builtin_shufflevector(a.raw.data, b.raw.data, Source...));
#else
    using positions = decltype(a.raw.data < b.raw.data);
    return batch(__builtin_shuffle(a.raw.data, b.raw.data, positions{Source...}));
#endif
  }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    return fold_halves<lanes / 2>(value, combine).raw.get(0);
  }

 private:
  ETCH_INLINE static int32s bits(V a) { return ::xsimd::bitwise_cast<std::int32_t>(a.raw); }
  ETCH_INLINE static batch from_bits(int32s a) { return ::xsimd::bitwise_cast<float>(a); }
  ETCH_INLINE static std::uint16_t first(int count) {
    return static_cast<std::uint16_t>((1U << static_cast<unsigned>(count)) - 1);
  }

  template <int Distance, int... Lane>
  ETCH_INLINE static V swapped(V value, std::integer_sequence<int, Lane...> /*lanes*/) {
    return shuffle<(Lane ^ Distance)...>(value, value);
  }

  template <int Distance, class Combine>
  ETCH_INLINE static V fold_halves(V value, [[maybe_unused]] Combine combine) {
    if constexpr (Distance == 0) {
      return value;
    } else {
      const V other = swapped<Distance>(value, std::make_integer_sequence<int, lanes>{});
      return fold_halves<Distance / 2>(combine(value, other), combine);
    }
  }
};

template <class Arch = ::xsimd::default_arch>
struct xsimd_backend : portable {
  static constexpr const char* name = Arch::name();

  using floats = xsimd_floats<Arch>;

  // Six rows keep their pointers in general registers. The vectors fill what 16 or 32 vector
  // registers have left beside one row of weights and one broadcast input.
#if defined(__AVX512F__) || defined(__aarch64__)
  static constexpr int tile_vectors = 4;
#else
  static constexpr int tile_vectors = 2;
#endif
  static constexpr int tile_rows = 6;
};

}  // namespace etch::ETCH_BUILD::simd
#endif
#endif  // ETCH_SIMD_DESKTOP_FLOATS_HPP

namespace etch::ETCH_BUILD::simd {

struct desktop_packing {
  static constexpr byte_tile tile{"desktop_packing", 16, 2, 2, 24, 16, 32, true};
};
// One generated source serves every instruction set, so it names `native`.
inline constexpr description desktop_description{
    "desktop", "native", 16, 64, true, desktop_packing::tile, desktop_packing::tile, 8.0F, 6.0F};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__GNUC__) && (defined(__SSE2__) || (defined(__aarch64__) && defined(__AARCH64EL__)))
#define ETCH_HAS_DESKTOP_INTEGERS 1  // NOLINT(cppcoreguidelines-macro-usage)

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

namespace etch::ETCH_BUILD::simd {

// The few steps that differ between the instruction sets. Vectors of int16 travel as `vector` too.
//   widen    `lanes` bytes to int32             halves   twice as many bytes to int16
//   dot      sums of adjacent int16 products    narrow   saturated bytes, in the lowest lanes
//   scale    as in `int32_array`
#if defined(__AVX2__)
struct avx2_steps {
  using vector = std::int32_t __attribute__((vector_size(32)));

  ETCH_INLINE static vector widen(const void* bytes) {
    return vector(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(bytes))));
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    return vector(_mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(bytes))));
  }
  ETCH_INLINE static vector dot(vector a, vector b) {
    return vector(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
  ETCH_INLINE static __m128i narrow(vector values) {
    const __m128i both = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(values)),
                                         _mm256_extracti128_si256(__m256i(values), 1));
    return _mm_packs_epi16(both, both);
  }
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    const __m256i offset = _mm256_set1_epi64x((2 * std::int64_t{zero} + 1) * (1LL << 31));
    const __m256i even = _mm256_mul_epi32(__m256i(sums), __m256i(multipliers)) + offset;
    const __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64(__m256i(sums), 32),
                                         _mm256_srli_epi64(__m256i(multipliers), 32));
    return vector(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd + offset, 0xAA));
  }
};
using desktop_steps = avx2_steps;
#elif defined(__SSE2__)
struct sse2_steps {
  using vector = std::int32_t __attribute__((vector_size(16)));

  ETCH_INLINE static vector widen(const void* bytes) {
    vector four{};
    __builtin_memcpy(&four, bytes, 4);
    const __m128i doubled = _mm_unpacklo_epi8(__m128i(four), __m128i(four));
    return vector(_mm_unpacklo_epi16(doubled, doubled)) >> 24;
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    const __m128i eight = _mm_loadl_epi64(static_cast<const __m128i*>(bytes));
    return vector(_mm_srai_epi16(_mm_unpacklo_epi8(eight, eight), 8));
  }
  ETCH_INLINE static vector dot(vector a, vector b) {
    return vector(_mm_madd_epi16(__m128i(a), __m128i(b)));
  }
  ETCH_INLINE static __m128i narrow(vector values) {
    const __m128i both = _mm_packs_epi32(__m128i(values), __m128i(values));
    return _mm_packs_epi16(both, both);
  }
  // The product is unsigned, so a negative sum's is too high by one multiplier.
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    const __m128i half = _mm_set1_epi64x(1LL << 31);
    const __m128i even = _mm_mul_epu32(__m128i(sums), __m128i(multipliers)) + half;
    const __m128i odd =
        _mm_mul_epu32(_mm_srli_epi64(__m128i(sums), 32), _mm_srli_epi64(__m128i(multipliers), 32));
    const vector high =
        vector(_mm_srli_epi64(even, 32)) | (vector(odd + half) & vector{0, -1, 0, -1});
    return high - (multipliers & (sums >> 31)) + zero;
  }
};
using desktop_steps = sse2_steps;
#else
struct neon_steps {
  using vector = int32x4_t;

  ETCH_INLINE static vector widen(const void* bytes) {
    std::int32_t four = 0;
    __builtin_memcpy(&four, bytes, sizeof four);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four)))));
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(static_cast<const std::int8_t*>(bytes))));
  }
  // A product of two bytes fits in 16 bits.
  ETCH_INLINE static vector dot(vector a, vector b) {
    return vpaddlq_s16(vmulq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
  }
  ETCH_INLINE static int8x8_t narrow(vector values) {
    return vqmovn_s16(vcombine_s16(vqmovn_s32(values), vdup_n_s16(0)));
  }
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    return vrhaddq_s32(vqdmulhq_s32(sums, multipliers), vdupq_n_s32(2 * zero));
  }
};
using desktop_steps = neon_steps;
#endif

template <class Steps>
struct desktop_int32s {
  using W = desktop_int32s;
  using vector = typename Steps::vector;
  static constexpr int lanes = sizeof(vector) / sizeof(std::int32_t);
  static constexpr int loaded_bytes = lanes;

  vector raw;

  ETCH_INLINE static W splat(std::int32_t value) { return {vector{} + value}; }
  ETCH_INLINE static W load(const std::int32_t* values) {
    W result;
    __builtin_memcpy(&result.raw, values, sizeof(vector));
    return result;
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) { return {Steps::widen(bytes)}; }
  ETCH_INLINE void store(std::int32_t* to) const { __builtin_memcpy(to, &raw, sizeof raw); }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    const auto packed = Steps::narrow(raw);
    if (count == lanes) {
      __builtin_memcpy(to, &packed, lanes);
      return;
    }
    std::uint64_t bytes = 0;
    __builtin_memcpy(&bytes, &packed, lanes);
    for (int at = 0; at < count; ++at, bytes >>= 8U) to[at] = static_cast<std::int8_t>(bytes);
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {a.raw + b.raw}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {a.raw * b.raw}; }
  ETCH_INLINE static W max(W a, W b) { return {a.raw < b.raw ? b.raw : a.raw}; }
  ETCH_INLINE static W min(W a, W b) { return {a.raw < b.raw ? a.raw : b.raw}; }
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return {Steps::scale(sums.raw, multipliers.raw, zero)};
  }
};

template <class Steps>
struct desktop_integers : portable_integers {
  using vector = typename Steps::vector;
  using packing = desktop_packing;

  using int32s = desktop_int32s<Steps>;
  using long_int32s = int32s;

  // With its high half cleared, a weight takes no part in the second product of a `dot`.
  using factor = vector;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) {
    return Steps::widen(weights) & 0xFFFF;
  }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return {opaque(sums.raw + Steps::dot(Steps::widen(inputs), weights))};
  }

  static constexpr index_t chunk = 16;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    __builtin_memcpy(to, from, chunk);
  }

  template <class Packing>
  static constexpr bool multiplies = std::is_same_v<Packing, desktop_packing>;

  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    constexpr index_t depth = Product::padded_depth;
    constexpr index_t step = 2 * int32s::lanes;
    constexpr index_t whole = Product::filters / step * step;
    const index_t runs = Product::patch_stride == depth ? 1 : job.rows();
    const index_t length = Product::patch_stride == depth ? job.rows() * depth : depth;
    std::int16_t* const widened = job.widened;
    const std::int8_t* const patches = job.patches;
    for (index_t run = 0; run < runs; ++run) {
      for (index_t k = 0; k < length; k += step) {
        const vector wide = Steps::halves(patches + run * Product::patch_stride + k);
        __builtin_memcpy(widened + run * depth + k, &wide, sizeof wide);
      }
    }
    for (index_t column = 0; column < whole; column += step) multiply_columns<2>(job, column);
    if constexpr (whole < Product::filters) {
      multiply_columns<(Product::filters - whole > int32s::lanes ? 2 : 1)>(job, whole);
    }
  }

 private:
  // Up to six rows by two vectors: twelve sums leave four of sixteen registers. They are opaque,
  // or GCC would regroup the additions and spill.
  template <int Vectors, class Product>
  ETCH_INLINE static void multiply_columns(const Product& job, index_t column) {
    constexpr index_t depth = Product::padded_depth;
    constexpr index_t panel = Product::tile.panel;
    constexpr auto rows =
        static_cast<int>(ceil_div(Product::max_rows, ceil_div(Product::max_rows, 6)));
    const index_t lane = column % panel;
    const std::int8_t* const weights = job.weights + (column - lane) * depth + lane * 2;
    for (index_t first = 0; first < job.rows(); first += rows) {
      const std::int16_t* const inputs = job.widened + first * depth;
      vector sums[rows][Vectors];
      ETCH_UNROLL
      for (int at = 0; at < rows * Vectors; ++at) {
        sums[at / Vectors][at % Vectors] =
            job.template bias<int32s>(column + at % Vectors * int32s::lanes).raw;
      }
      ETCH_UNROLL_BY_FOUR
      for (index_t k = 0; k < depth; k += 2) {
        vector factors[Vectors];
        ETCH_UNROLL
        for (int at = 0; at < Vectors; ++at) {
          factors[at] = Steps::halves(weights + k * panel + at * 2 * int32s::lanes);
        }
        ETCH_UNROLL
        for (int row = 0; row < rows; ++row) {
          std::int32_t pair = 0;
          __builtin_memcpy(&pair, inputs + row * depth + k, sizeof pair);
          ETCH_UNROLL
          for (int at = 0; at < Vectors; ++at) {
            sums[row][at] = opaque(sums[row][at] + Steps::dot(vector{} + pair, factors[at]));
          }
        }
      }
      ETCH_UNROLL
      for (int at = 0; at < Vectors; ++at) {
        auto write = job.template writer<int32s>(column + at * int32s::lanes);
        ETCH_UNROLL
        for (int row = 0; row < rows; ++row) write(first + row, {sums[row][at]});
      }
    }
  }
};

// Floats as in the given back end, with these integers.
template <class Floats, class Steps = desktop_steps>
struct desktop : Floats {
  static constexpr bool has_caches = desktop_description.has_caches;
  using integers = desktop_integers<Steps>;
};

}  // namespace etch::ETCH_BUILD::simd
#endif
#endif  // ETCH_SIMD_DESKTOP_HPP

#endif
#if 1

#ifndef ETCH_SIMD_DESKTOP_FIXED_POINT_HPP
#define ETCH_SIMD_DESKTOP_FIXED_POINT_HPP
// Fixed point with SSE2, AVX2 and 64-bit NEON.

#if defined(ETCH_HAS_DESKTOP_INTEGERS)

namespace etch::ETCH_BUILD::simd {

template <class Steps>
struct desktop_fixed {
  using W = desktop_fixed;
  using vector = typename Steps::vector;
  static constexpr int lanes = sizeof(vector) / sizeof(std::int32_t);
  // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent size from an alias
  typedef std::uint32_t wrapping __attribute__((vector_size(sizeof(vector))));

  vector raw;

  ETCH_INLINE static W splat(std::int32_t value) { return {vector{} + value}; }
  template <class T>
  ETCH_INLINE static W load(const T* from) {
    if constexpr (std::is_same_v<T, std::int8_t>) {
      return {Steps::widen(from)};
    } else if constexpr (std::is_same_v<T, std::int32_t>) {
      return {desktop_int32s<Steps>::load(from).raw};
    } else {
      return each([&](int lane) ETCH_LAMBDA { return from[lane]; });
    }
  }
  template <class T>
  ETCH_INLINE static W gather(const T* table, W index) {
    return each([&](int lane) ETCH_LAMBDA { return table[index.raw[lane]]; });
  }
  template <class T>
  ETCH_INLINE void store(T* to) const {
    T values[lanes];
    for (int lane = 0; lane < lanes; ++lane) values[lane] = static_cast<T>(raw[lane]);
    __builtin_memcpy(to, values, sizeof values);
  }
  ETCH_INLINE void store_saturated(std::int8_t* to) const {
    desktop_int32s<Steps>{raw}.narrow(to, lanes);
  }
  ETCH_INLINE void store_saturated(std::int16_t* to) const {
    min(max(*this, splat(INT16_MIN)), splat(INT16_MAX)).store(to);
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {vector(wrapping(a.raw) + wrapping(b.raw))}; }
  ETCH_INLINE friend W operator-(W a, W b) { return {vector(wrapping(a.raw) - wrapping(b.raw))}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {vector(wrapping(a.raw) * wrapping(b.raw))}; }
  ETCH_INLINE friend W operator&(W a, W b) { return {a.raw & b.raw}; }
  ETCH_INLINE friend W operator>>(W a, std::int32_t count) { return {a.raw >> count}; }
  ETCH_INLINE static W max(W a, W b) { return {a.raw < b.raw ? b.raw : a.raw}; }
  ETCH_INLINE static W min(W a, W b) { return {a.raw < b.raw ? a.raw : b.raw}; }
  // `scale` takes no negative multiplier, so the sign moves across.
  ETCH_INLINE static W high(W a, W b) {
    const W sign{b.raw >> 31};
    return {Steps::scale((W{a.raw ^ sign.raw} - sign).raw, (W{b.raw ^ sign.raw} - sign).raw, 0)};
  }

  [[nodiscard]] ETCH_INLINE std::int32_t largest() const {
    std::int32_t most = raw[0];
    for (int lane = 1; lane < lanes; ++lane) most = raw[lane] > most ? raw[lane] : most;
    return most;
  }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const {
    std::int64_t sum = 0;
    for (int lane = 0; lane < lanes; ++lane) sum += raw[lane];
    return sum;
  }

 private:
  template <class Lane>
  ETCH_INLINE static W each(Lane value_of) {
    std::int32_t values[lanes];
    for (int lane = 0; lane < lanes; ++lane) values[lane] = value_of(lane);
    return {desktop_int32s<Steps>::load(values).raw};
  }
};

template <class Steps>
struct fixed_point<desktop_integers<Steps>> : portable_fixed_point {
  using vector = desktop_fixed<Steps>;

  template <index_t Unroll>
  ETCH_INLINE static dot_sums dot(const std::int16_t* row, const std::int8_t* panel,
                                  index_t steps) {
    using quad = std::int32_t __attribute__((vector_size(16)));
    quad sums[dot_panel] = {};
    for (; steps > 0; --steps, row += dot_step) {
      ETCH_UNROLL
      for (quad& sum : sums) {
#if defined(__SSE2__)
        const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(panel));
        sum += quad(_mm_madd_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(row)),
                                   _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8)));
#else
        const int16x8_t inputs = vld1q_s16(row);
        const int16x8_t weights = vmovl_s8(vld1_s8(panel));
        sum += quad(vmlal_high_s16(vmull_s16(vget_low_s16(inputs), vget_low_s16(weights)), inputs,
                                   weights));
#endif
        panel += dot_step;
      }
    }
    return dot_sums::from(
        [&](int at) ETCH_LAMBDA { return sums[at][0] + sums[at][1] + sums[at][2] + sums[at][3]; });
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_DESKTOP_FIXED_POINT_HPP

#endif
#if 1

#ifndef ETCH_SIMD_HELIUM_HPP
#define ETCH_SIMD_HELIUM_HPP
// Helium (MVE), the vector extension of the Cortex-M55 and M85: 128 bits, eight registers.

namespace etch::ETCH_BUILD::simd {

struct helium_packing {
  static constexpr byte_tile tile{"helium_packing", 4, 16, 16, 8, 8, 16, false};
};
inline constexpr description helium_description{
    "helium", "helium", 8, 16, false, helium_packing::tile, helium_packing::tile, 6.0F, 2.0F};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)
#define ETCH_HAS_HELIUM 1  // NOLINT(cppcoreguidelines-macro-usage)

#include <arm_mve.h>

#ifndef ETCH_SIMD_HELIUM_FLOATS_HPP
#define ETCH_SIMD_HELIUM_FLOATS_HPP
// Helium's vector of four floats. The vector unit flushes denormals to zero. It has no division or
// square root, so those go lane by lane through the scalar unit, and stay exact.

#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)

#include <arm_mve.h>

namespace etch::ETCH_BUILD::simd {

// Four bits a lane.
struct helium_mask {
  using M = helium_mask;
  mve_pred16_t bits;

  ETCH_INLINE static M of(int bits) { return {static_cast<mve_pred16_t>(bits)}; }
  ETCH_INLINE friend M operator&&(M a, M b) { return of(a.bits & b.bits); }
  ETCH_INLINE friend M operator||(M a, M b) { return of(a.bits | b.bits); }
  ETCH_INLINE friend M operator!=(M a, M b) { return of(a.bits ^ b.bits); }
  ETCH_INLINE friend M operator!(M a) { return of(~a.bits); }
};

struct helium_floats : vector_tag {
  using V = helium_floats;
  using mask = helium_mask;
  static constexpr int lanes = 4;

  float32x4_t raw;

  helium_floats() = default;
  ETCH_INLINE helium_floats(float value) : raw(float32x4_t{value, value, value, value}) {}
  ETCH_INLINE helium_floats(float32x4_t value) : raw(value) {}

  ETCH_INLINE static V load(const float* from) {
    return fenced([&]() ETCH_LAMBDA { return vldrwq_f32(from); });
  }
  ETCH_INLINE static V load(const float* from, int count) {
    return fenced([&]() ETCH_LAMBDA { return vldrwq_z_f32(from, first(count)); });
  }
  ETCH_INLINE void store(float* to) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_f32(to, raw); });
  }
  ETCH_INLINE void store(float* to, int count) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_p_f32(to, raw, first(count)); });
  }

  // Clang's intrinsics are out of the reach of enter.hpp, and GCC splits its operators into lanes.
#if defined(__clang__)
  ETCH_INLINE friend V operator+(V a, V b) { return as_written(a.raw + b.raw); }
  ETCH_INLINE friend V operator-(V a, V b) { return as_written(a.raw - b.raw); }
#else
  ETCH_INLINE friend V operator+(V a, V b) { return as_written(vaddq_f32(a.raw, b.raw)); }
  ETCH_INLINE friend V operator-(V a, V b) { return as_written(vsubq_f32(a.raw, b.raw)); }
#endif
  ETCH_INLINE friend V operator*(V a, V b) { return as_written(vmulq_f32(a.raw, b.raw)); }
  ETCH_INLINE friend V operator/(V a, V b) { return quotient(a.raw, b.raw); }
  ETCH_INLINE friend V operator-(V a) { return vnegq_f32(a.raw); }

  // Helium's "less" conditions hold for NaN, so only "greater" and "equal" are used. Clang 19
  // would swap a comparison for what it knows about the left operand.
  ETCH_INLINE friend mask operator==(V a, V b) { return {vcmpeqq_f32(opaque(a.raw), b.raw)}; }
  ETCH_INLINE friend mask operator!=(V a, V b) { return !(a == b); }
  ETCH_INLINE friend mask operator>(V a, V b) { return {vcmpgtq_f32(opaque(a.raw), b.raw)}; }
  ETCH_INLINE friend mask operator>=(V a, V b) { return {vcmpgeq_f32(opaque(a.raw), b.raw)}; }
  ETCH_INLINE friend mask operator<(V a, V b) { return b > a; }
  ETCH_INLINE friend mask operator<=(V a, V b) { return b >= a; }

  ETCH_INLINE static V fma(V a, V b, V c) { return as_written(vfmaq_f32(c.raw, a.raw, b.raw)); }
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return vpselq_f32(yes.raw, no.raw, which.bits);
  }
  ETCH_INLINE static V abs(V a) { return vabsq_f32(a.raw); }
  ETCH_INLINE static V sqrt(V a) {
    return float32x4_t{simd::sqrt(a.raw[0]), simd::sqrt(a.raw[1]), simd::sqrt(a.raw[2]),
                       simd::sqrt(a.raw[3])};
  }
  ETCH_INLINE static V copysign(V magnitude, V sign) {
    return from_bits(vsliq_n_u32(bits(magnitude), vshrq_n_u32(bits(sign), 31), 31));
  }
  ETCH_INLINE static V nearest(V a) { return vrndnq_f32(a.raw); }

  // vmaxnm and vminnm would drop a NaN in `value`.
  ETCH_INLINE static V at_least(V value, V limit) { return select(limit > value, limit, value); }
  ETCH_INLINE static V at_most(V value, V limit) { return select(value > limit, limit, value); }

  ETCH_INLINE static V low_bits_to_exponent(V a) { return from_bits(vshlq_n_u32(bits(a), 23)); }
  ETCH_INLINE static V exponent_field(V a) { return vcvtq_f32_u32(vshrq_n_u32(bits(a), 23)); }
  ETCH_INLINE static V significand(V a) {
    return from_bits(vsliq_n_u32(bits(a), vdupq_n_u32(127), 23));
  }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    const float32x4_t lane = value.raw;
    return combine(combine(float{lane[0]}, float{lane[2]}),
                   combine(float{lane[1]}, float{lane[3]}));
  }

 private:
  ETCH_INLINE static uint32x4_t bits(V a) { return vreinterpretq_u32_f32(a.raw); }
  ETCH_INLINE static V from_bits(uint32x4_t a) { return vreinterpretq_f32_u32(a); }
  ETCH_INLINE static mve_pred16_t first(int count) {
    return vctp32q(static_cast<std::uint32_t>(count));
  }
};

}  // namespace etch::ETCH_BUILD::simd
#endif
#endif  // ETCH_SIMD_HELIUM_FLOATS_HPP

#ifndef ETCH_SIMD_HELIUM_PRODUCTS_HPP
#define ETCH_SIMD_HELIUM_PRODUCTS_HPP
// Helium's int8 matrix product for two rows by four filters: 14 instructions for 128 products, with
// fewer loads than multiplications, so that the two overlap.
//
// `vmlava` sums into even registers only, and the tile needs all eight. No compiler gives those
// up, so this is a whole routine in assembly, which saves what it uses.

#include <cstdint>

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
// Clang has no name for the predicate register, and takes every call to change it.
#if defined(__clang__)
#define ETCH_FLAG_REGISTERS "cc"
#else
#define ETCH_FLAG_REGISTERS "cc", "p0"
#endif
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd::mve {

// Gives `rows` rows of bytes of the plain form. If that is odd, which needs Ragged, one more row of
// `patches` is read. They are aligned to 4 bytes, and Depth and PatchStride are multiples of 16.
template <index_t Depth, index_t PatchStride, index_t Filters, index_t RowStride,
          index_t ParameterStride, bool Ragged>
ETCH_NOINLINE void multiply_pairs(const std::int8_t* patches, const std::int8_t* weights,
                                  const std::int32_t* biases, std::int8_t* result,
                                  std::int32_t zero, index_t rows) {
  constexpr index_t later_steps = Depth / 16 - 1;
  constexpr index_t trips = later_steps <= 8 ? 1 : ceil_div(later_steps, 9);
  constexpr index_t body = later_steps / trips;
  register const void* r0 asm("r0") = patches;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register index_t r4 asm("r4") = rows;
  register std::int32_t r12 asm("r12") = zero;
  // r1 walks the patches, r3 the weights and r5 the result; r11 counts rows, and q3 holds the
  // multipliers. r7 is the zero point and r9 the address of the biases, but a long product borrows
  // them for the second patch and to count trips.
  asm volatile(
      R"(
    .macro etch_add to, from, amount
      .if (\amount) < 0
        subw \to, \from, #((-(\amount)) & 4095)
        .if (\amount) < -4095
          sub.w \to, \to, #((-(\amount)) & ~4095)
        .endif
      .else
        addw \to, \from, #((\amount) & 4095)
        .if (\amount) > 4095
          add.w \to, \to, #((\amount) & ~4095)
        .endif
      .endif
    .endm
    .macro etch_filter dot, upper, lower, step=16
      vldrb.8 q2, [r3], #\step
      \dot \upper, q0, q2
      \dot \lower, q1, q2
    .endm
    .macro etch_step dot, patch_step=16, weights_step=16
      vldrb.8 q2, [r3], #16
      .if %c[near]
        vldrw.32 q1, [r1, #%c[stride]]
      .else
        vldrb.8 q1, [r7], #16
      .endif
      \dot r8, q1, q2
      vldrb.8 q0, [r1], #\patch_step
      \dot r0, q0, q2
      etch_filter \dot, r2, r10
      etch_filter \dot, r4, r12
      etch_filter \dot, r6, lr, \weights_step
    .endm
    .macro etch_row a, b, c, d
      vmov q0[2], q0[0], \a, \c
      vmov q0[3], q0[1], \b, \d
      vadd.i32 q0, q0, q1
      vrmulh.s32 q0, q0, q3
      vadd.i32 q0, q0, r7
      vqmovnb.s32 q0, q0
      vqmovnb.s16 q0, q0
      .if %c[filters] & 3
        vpst
        etch_store vstrbt.32
      .else
        etch_store vstrb.32
      .endif
    .endm
    .macro etch_store store
      .if %c[row_stride] < 128
        \store q0, [r5], #%c[row_stride]
      .else
        \store q0, [r5]
        etch_add r5, r5, %c[row_stride]
      .endif
    .endm

    push {r5-r11, lr}
    mov r7, r12
    mov r9, r2
    mov r5, r3
    mov r3, r1
    mov r1, r0
    mov r11, r4
    movw r6, #(%c[filters] & 0xFFFF)
    .if %c[filters] > 0xFFFF
      movt r6, #(%c[filters] >> 16)
    .endif
    @ 0 patches, 4 rows, 8 result, 12 filters, 16 zero point, 20 biases
    push {r1, r4-r7, r9}
  1:
    .if %c[filters] & 3
      vctp.32 r6
    .endif
    .if %c[multipliers] < 512
      vldrw.32 q3, [r9, #%c[multipliers]]
    .else
      etch_add r0, r9, %c[multipliers]
      vldrw.32 q3, [r0]
    .endif
  2:
    @ In a short product the last loads step to the next rows, and back to the first weights.
    .if %c[stride] == 16
      etch_step vmlav.s8, 32, -48
    .elseif %c[stride] == 32 && %c[depth] == 32
      etch_step vmlav.s8
      etch_step vmlava.s8, 48, -112
    .else
      .if %c[near] == 0
        etch_add r7, r1, %c[stride]
      .endif
      etch_step vmlav.s8
      .if %c[trips] > 1
        movw r9, #%c[trips]
      .endif
    3:
      .rept %c[body]
        etch_step vmlava.s8
      .endr
      .if %c[trips] > 1
        subs r9, #1
        bne 3b
      .endif
      .if %c[rest] > 0
        mov r9, #%c[rest]
      4:
        etch_step vmlava.s8
        subs r9, #1
        bne 4b
      .endif
      .if %c[near] == 0 || %c[trips] > 1
        ldrd r7, r9, [sp, #16]
      .endif
      etch_add r1, r1, 2*%c[stride]-%c[depth]
      etch_add r3, r3, -4*%c[depth]
    .endif
    subs r11, #2
    vldrw.32 q1, [r9]
    etch_row r0, r2, r4, r6
    .if %c[ragged]
      bmi 5f
    .endif
    etch_row r8, r10, r12, lr
    bgt 2b
  5:
    ldrd r1, r11, [sp]
    ldrd r5, r6, [sp, #8]
    etch_add r3, r3, 4*%c[depth]
    add r9, #16
    .if %c[near] == 0 || %c[trips] > 1
      str r9, [sp, #20]
    .endif
    adds r5, #4
    subs r6, #4
    strd r5, r6, [sp, #8]
    bgt 1b
    add sp, #24
    pop {r5-r11, lr}
    .purgem etch_add
    .purgem etch_filter
    .purgem etch_step
    .purgem etch_row
    .purgem etch_store
  )"
      : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r12)
      : [depth] "n"(Depth), [stride] "n"(PatchStride), [near] "n"(PatchStride < 512 ? 1 : 0),
        [filters] "n"(Filters), [row_stride] "n"(RowStride), [multipliers] "n"(4 * ParameterStride),
        [ragged] "n"(Ragged ? 1 : 0), [trips] "n"(trips), [body] "n"(body),
        [rest] "n"(later_steps - trips * body)
      : "q0", "q1", "q2", "q3", ETCH_FLAG_REGISTERS, "memory");
}

// Whether the instructions above can hold a product's offsets.
constexpr bool can_multiply_pairs(index_t patch_stride, index_t row_stride,
                                  index_t parameter_stride) {
  return row_stride >= 0 &&
         max_of(max_of(4 * patch_stride, row_stride), 4 * parameter_stride) < 1 << 20;
}

}  // namespace etch::ETCH_BUILD::simd::mve

#undef ETCH_FLAG_REGISTERS
#endif  // ETCH_SIMD_HELIUM_PRODUCTS_HPP

namespace etch::ETCH_BUILD::simd {

struct helium_int32s {
  using W = helium_int32s;
  static constexpr int lanes = 4;
  static constexpr int loaded_bytes = lanes;

  int32x4_t raw;

  ETCH_INLINE static W splat(std::int32_t value) { return {vdupq_n_s32(value)}; }
  ETCH_INLINE static W load(const std::int32_t* values) {
    return {fenced([&]() ETCH_LAMBDA { return vldrwq_s32(values); })};
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    return {fenced([&]() ETCH_LAMBDA { return vldrbq_s32(bytes); })};
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_s32(to, raw); });
  }

  // Each saturating narrowing leaves its results in the low part of their lanes. The other bytes
  // are never stored.
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    int32x4_t bytes = raw;
    asm("vqmovnb.s32 %q0, %q0\n\tvqmovnb.s16 %q0, %q0" : "+w"(bytes));
    if (count == lanes) return fenced([&]() ETCH_LAMBDA { vstrbq_s32(to, bytes); });
    fenced(
        [&]() ETCH_LAMBDA { vstrbq_p_s32(to, bytes, vctp32q(static_cast<std::uint32_t>(count))); });
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {vaddq_s32(a.raw, b.raw)}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {vmulq_s32(a.raw, b.raw)}; }
  ETCH_INLINE static W max(W a, W b) { return {vmaxq_s32(a.raw, b.raw)}; }
  ETCH_INLINE static W min(W a, W b) { return {vminq_s32(a.raw, b.raw)}; }
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return {vaddq_n_s32(vrmulhq_s32(sums.raw, multipliers.raw), zero)};
  }
};

// Eight lanes, held as the even ones and the odd ones, which is how the widening multiplications
// give them and the narrowing moves take them back.
struct helium_int32_pair {
  using W = helium_int32_pair;
  using half = helium_int32s;
  static constexpr int lanes = 8;

  half even, odd;

  ETCH_INLINE static W splat(std::int32_t value) {
    return {half::splat(value), half::splat(value)};
  }
  ETCH_INLINE static W load(const std::int32_t* values) {
    const int32x4x2_t both = fenced([&]() ETCH_LAMBDA { return vld2q_s32(values); });
    return {{both.val[0]}, {both.val[1]}};
  }
  ETCH_INLINE static int16x8_t halfwords(const std::int8_t* bytes) {
    return fenced([&]() ETCH_LAMBDA { return vldrbq_s16(bytes); });
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    const int16x8_t all = halfwords(bytes);
    return {{vmovlbq_s16(all)}, {vmovltq_s16(all)}};
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    std::int32_t each[lanes];
    even.store(each);
    odd.store(each + half::lanes);
    for (int at = 0; at < lanes; ++at) to[at] = each[at / 2 + at % 2 * half::lanes];
  }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    int16x8_t bytes;
    asm("vqmovnb.s32 %q0, %q1\n\tvqmovnt.s32 %q0, %q2\n\tvqmovnb.s16 %q0, %q0"
        : "=&w"(bytes)
        : "w"(even.raw), "w"(odd.raw));
    if (count == lanes) return fenced([&]() ETCH_LAMBDA { vstrbq_s16(to, bytes); });
    fenced(
        [&]() ETCH_LAMBDA { vstrbq_p_s16(to, bytes, vctp16q(static_cast<std::uint32_t>(count))); });
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {a.even + b.even, a.odd + b.odd}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {a.even * b.even, a.odd * b.odd}; }
  ETCH_INLINE static W max(W a, W b) {
    return {half::max(a.even, b.even), half::max(a.odd, b.odd)};
  }
  ETCH_INLINE static W min(W a, W b) {
    return {half::min(a.even, b.even), half::min(a.odd, b.odd)};
  }
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return {half::scale(sums.even, multipliers.even, zero),
            half::scale(sums.odd, multipliers.odd, zero)};
  }
};

struct helium_integers : portable_integers {
  using packing = helium_packing;

  using int32s = helium_int32s;
  using long_int32s = int32s;

  // No register is free to hold weights, and a load that widens them costs no more than another.
  using factor = const std::int8_t*;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) { return weights; }
  ETCH_INLINE static helium_int32_pair multiply_add(helium_int32_pair sums,
                                                    const std::int8_t* inputs, factor weights) {
    const int16x8_t x = helium_int32_pair::halfwords(inputs);
    const int16x8_t w = helium_int32_pair::halfwords(weights);
    // The barriers keep the compiler from regrouping the sums, for which it would spill products.
    return {{opaque(vaddq_s32(sums.even.raw, vmullbq_int_s16(x, w)))},
            {opaque(vaddq_s32(sums.odd.raw, vmulltq_int_s16(x, w)))}};
  }

  static constexpr index_t chunk = 16;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    vstrbq_s8(to, vldrbq_s8(from));
  }

  template <class Packing>
  static constexpr bool multiplies = std::is_same_v<Packing, helium_packing>;

  template <class Product>
  ETCH_INLINE static void multiply(const Product& job) {
    using result = decltype(job.output);
    if constexpr (result::is_plain && result::column_stride == 1 && Product::max_rows % 2 == 0 &&
                  mve::can_multiply_pairs(Product::patch_stride, result::row_stride,
                                          result::parameter_stride)) {
      constexpr bool may_be_odd = Product::may_have_rows(1) || Product::may_have_rows(3) ||
                                  Product::may_have_rows(5) || Product::may_have_rows(7);
      mve::multiply_pairs<Product::padded_depth, Product::patch_stride, Product::filters,
                          result::row_stride, result::parameter_stride, may_be_odd>(
          job.patches, job.weights, job.output.parameters, job.output.output, job.output.zero(),
          job.rows());
    } else {
      multiply_singly(job);
    }
  }

 private:
  // One row by four filters, summed across the lanes into general registers: 9 instructions for 64
  // products.
  template <class Product>
  ETCH_NOINLINE static void multiply_singly(const Product job) {
    constexpr index_t depth = Product::padded_depth;
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      int32s bias = job.template bias<int32s>(column);
      auto write = job.template writer<int32s>(column);
      const std::int8_t* const panel = job.weights + column * depth;
      const std::int8_t* patch = job.patches;
      for (index_t row = 0, rows = job.rows(); row < rows; ++row, patch += Product::patch_stride) {
        write(row, bias + dot_products<depth>(patch, panel));
      }
    }
  }

  // In assembly, because compilers otherwise hoist the weights' loads and then spill them.
  template <index_t Depth>
  ETCH_INLINE static int32s dot_products(const std::int8_t* patch, const std::int8_t* panel) {
    constexpr index_t later_steps = Depth / 16 - 1;
    constexpr index_t body = 8;
    std::int32_t a, b, c, d;  // NOLINT(readability-isolate-declaration)
    int8x16_t inputs;
    int8x16_t weights;
    // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_DOT(instruction, sum) \
  "vldrb.8 %q[w], [%[panel]], #16\n\t" instruction " %[" #sum "], %q[x], %q[w]\n\t"
#define ETCH_STEP(instruction, sums)                                                          \
  asm volatile("vldrb.8 %q[x], [%[patch]], #16\n\t" ETCH_DOT(instruction, a)                  \
                   ETCH_DOT(instruction, b) ETCH_DOT(instruction, c) ETCH_DOT(instruction, d) \
               : [a] sums(a), [b] sums(b), [c] sums(c), [d] sums(d), [x] "=&w"(inputs),       \
                 [w] "=&w"(weights), [patch] "+r"(patch), [panel] "+r"(panel)                 \
               :                                                                              \
               : "memory")
    ETCH_STEP("vmlav.s8", "=&Te");
    for (index_t trip = 0; trip < later_steps / body; ++trip) {
      ETCH_UNROLL
      for (index_t step = 0; step < body; ++step) ETCH_STEP("vmlava.s8", "+Te");
    }
    ETCH_UNROLL
    for (index_t step = 0; step < later_steps % body; ++step) ETCH_STEP("vmlava.s8", "+Te");
#undef ETCH_STEP
#undef ETCH_DOT
    // NOLINTEND(cppcoreguidelines-macro-usage)
    int32x4_t sums;
    asm("vmov %q0[2], %q0[0], %1, %3\n\tvmov %q0[3], %q0[1], %2, %4"
        : "=w"(sums)
        : "r"(a), "r"(b), "r"(c), "r"(d));
    return {sums};
  }
};

struct helium : portable {
  static constexpr const char* name = "helium";
  using integers = helium_integers;

#if __ARM_FEATURE_MVE & 2
  using floats = helium_floats;
  // A product takes its input from a general register, so six of the eight vectors hold sums.
  static constexpr int tile_rows = 3;
  static constexpr int tile_vectors = 2;
#endif
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct helium : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_HELIUM_HPP

#endif
#if 1

#ifndef ETCH_SIMD_HELIUM_FIXED_POINT_HPP
#define ETCH_SIMD_HELIUM_FIXED_POINT_HPP
// Fixed point with Helium.

#if defined(ETCH_HAS_HELIUM)

namespace etch::ETCH_BUILD::simd {

struct helium_fixed {
  using W = helium_fixed;
  static constexpr int lanes = 4;

  int32x4_t raw;

  ETCH_INLINE static W splat(std::int32_t value) { return {vdupq_n_s32(value)}; }
  ETCH_INLINE static W load(const std::int8_t* from) {
    return {fenced([&]() ETCH_LAMBDA { return vldrbq_s32(from); })};
  }
  ETCH_INLINE static W load(const std::uint8_t* from) {
    return {vreinterpretq_s32_u32(fenced([&]() ETCH_LAMBDA { return vldrbq_u32(from); }))};
  }
  ETCH_INLINE static W load(const std::int16_t* from) {
    return {fenced([&]() ETCH_LAMBDA { return vldrhq_s32(from); })};
  }
  ETCH_INLINE static W load(const std::int32_t* from) {
    return {fenced([&]() ETCH_LAMBDA { return vldrwq_s32(from); })};
  }
  // Addresses wrap, so an index may be negative.
  template <class T>
  ETCH_INLINE static W gather(const T* table, W index) {
    int32x4_t found;
    if constexpr (sizeof(T) == 1) {
      asm("vldrb.s32 %q0, [%1, %q2]" : "=&w"(found) : "r"(table), "w"(index.raw) : "memory");
    } else if constexpr (sizeof(T) == 2) {
      asm("vldrh.s32 %q0, [%1, %q2, uxtw #1]"
          : "=&w"(found)
          : "r"(table), "w"(index.raw)
          : "memory");
    } else {
      asm("vldrw.u32 %q0, [%1, %q2, uxtw #2]"
          : "=&w"(found)
          : "r"(table), "w"(index.raw)
          : "memory");
    }
    return {found};
  }
  ETCH_INLINE void store(std::int8_t* to) const {
    fenced([&]() ETCH_LAMBDA { vstrbq_s32(to, raw); });
  }
  ETCH_INLINE void store(std::int16_t* to) const {
    fenced([&]() ETCH_LAMBDA { vstrhq_s32(to, raw); });
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_s32(to, raw); });
  }
  // Each narrowing leaves its results in the low part of their lanes, which is all that is stored.
  template <class T>
  ETCH_INLINE void store_saturated(T* to) const {
    W held = *this;
    asm("vqmovnb.s32 %q0, %q0" : "+w"(held.raw));
    if constexpr (sizeof(T) == 1) asm("vqmovnb.s16 %q0, %q0" : "+w"(held.raw));
    held.store(to);
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {vaddq_s32(a.raw, b.raw)}; }
  ETCH_INLINE friend W operator-(W a, W b) { return {vsubq_s32(a.raw, b.raw)}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {vmulq_s32(a.raw, b.raw)}; }
  ETCH_INLINE friend W operator&(W a, W b) { return {vandq_s32(a.raw, b.raw)}; }
  ETCH_INLINE friend W operator>>(W a, std::int32_t count) { return {vshlq_r_s32(a.raw, -count)}; }
  ETCH_INLINE static W max(W a, W b) { return {vmaxq_s32(a.raw, b.raw)}; }
  ETCH_INLINE static W min(W a, W b) { return {vminq_s32(a.raw, b.raw)}; }
  ETCH_INLINE static W high(W a, W b) { return {vrmulhq_s32(a.raw, b.raw)}; }

  [[nodiscard]] ETCH_INLINE std::int32_t largest() const { return vmaxvq_s32(INT32_MIN, raw); }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const { return vaddlvq_s32(raw); }
};

template <>
struct fixed_point<helium_integers> : portable_fixed_point {
  using vector = helium_fixed;

  // 9 instructions for 32 products. In assembly, because compilers otherwise hoist the loads and
  // then spill them. A load that widens takes only a low register as its base.
  template <index_t Unroll>
  ETCH_INLINE static dot_sums dot(const std::int16_t* row, const std::int8_t* panel,
                                  index_t steps) {
    std::int32_t a = 0, b = 0, c = 0, d = 0;  // NOLINT(readability-isolate-declaration)
    int16x8_t inputs;
    int16x8_t weights;
    const std::int16_t* const end = row + steps * dot_step;
    do {
      ETCH_UNROLL
      for (index_t step = 0; step < Unroll; ++step) {
        asm volatile(
            "vldrh.16 %q[x], [%[row]], #16\n\t"
            "vldrb.s16 %q[w], [%[panel]], #8\n\tvmlava.s16 %[a], %q[x], %q[w]\n\t"
            "vldrb.s16 %q[w], [%[panel]], #8\n\tvmlava.s16 %[b], %q[x], %q[w]\n\t"
            "vldrb.s16 %q[w], [%[panel]], #8\n\tvmlava.s16 %[c], %q[x], %q[w]\n\t"
            "vldrb.s16 %q[w], [%[panel]], #8\n\tvmlava.s16 %[d], %q[x], %q[w]"
            : [a] "+Te"(a), [b] "+Te"(b), [c] "+Te"(c), [d] "+Te"(d), [x] "=&w"(inputs),
              [w] "=&w"(weights), [row] "+r"(row), [panel] "+l"(panel)
            :
            : "memory");
      }
    } while (row != end);
    return {{a, b, c, d}};
  }
};

#if __ARM_FEATURE_MVE & 2
template <>
struct widening<helium_floats> {
  template <class T, class Count>
  ETCH_INLINE static helium_floats load(const T* from, index_t stride, Count count) {
    using W = helium_fixed;
    if (stride == 1 && std::is_same_v<Count, whole>) return vcvtq_f32_s32(W::load(from).raw);
    // Lanes past the count read its last element again.
    const W lane = W::min({vreinterpretq_s32_u32(vidupq_n_u32(0, 1))},
                          W::splat(lane_count<helium_floats>(count) - 1));
    return vcvtq_f32_s32(W::gather(from, lane * W::splat(stride)).raw);
  }
};

template <>
struct narrowing<helium_floats> {
  template <class T, class Count>
  ETCH_INLINE static void store(T* to, helium_floats steps, helium_floats zero, Count count) {
    const int32x4_t sum = vqaddq_s32(vcvtnq_s32_f32(steps.raw), vcvtq_s32_f32(zero.raw));
    const helium_fixed stored{vpselq_s32(vdupq_n_s32(0), sum, is_nan(steps).bits)};
    if constexpr (std::is_same_v<Count, whole> && std::is_signed_v<T>) {
      stored.store_saturated(to);
    } else {
      using W = helium_fixed;
      std::int32_t each[W::lanes];
      W::min(W::max(stored, W::splat(std::numeric_limits<T>::min())),
             W::splat(std::numeric_limits<T>::max()))
          .store(each);
      for (int lane = 0; lane < lane_count<helium_floats>(count); ++lane)
        to[lane] = static_cast<T>(each[lane]);
    }
  }
};
#endif

}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_HELIUM_FIXED_POINT_HPP

#endif
#if 1

#ifndef ETCH_SIMD_HVX_HPP
#define ETCH_SIMD_HVX_HPP
// Hexagon's HVX with 128-byte vectors, from V62. It serves int8; floats stay on the scalar core.

namespace etch::ETCH_BUILD::simd {

struct hvx_packing {
  static constexpr byte_tile tile{"hvx_packing", 64, 4, 4, 8, 64, 128, false};
};
inline constexpr description hvx_description{
    "hvx", "hvx", 4, 64, false, hvx_packing::tile, hvx_packing::tile, 30.0F, 0.5F};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__HVX__) && __HVX_LENGTH__ == 128 && __HVX_ARCH__ >= 62
#define ETCH_HAS_HVX 1  // NOLINT(cppcoreguidelines-macro-usage)

#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

namespace etch::ETCH_BUILD::simd {

namespace hexagon {

using vector = HVX_Vector;
using pair = HVX_VectorPair;
// The SDK's HVX_UVector still promises an alignment of 4.
using unaligned __attribute__((aligned(1), may_alias)) = HVX_Vector;
inline constexpr int vector_bytes = 128;

// Clang turns a run of unaligned accesses into aligned ones, the last of which may lie wholly past
// the buffer. Hiding the address keeps it from seeing the run.
ETCH_INLINE vector load(const void* from) { return *static_cast<const unaligned*>(opaque(from)); }
ETCH_INLINE void store(void* to, vector value) { *static_cast<unaligned*>(opaque(to)) = value; }

ETCH_INLINE vector low(pair both) { return Q6_V_lo_W(both); }
ETCH_INLINE vector high(pair both) { return Q6_V_hi_W(both); }

// Masked stores are aligned, so the bytes are rotated into place and may take two.
ETCH_INLINE void store_first(std::int8_t* to, vector value, int count) {
  if (count == vector_bytes) return store(to, value);
  const auto address = bit_cast<std::uintptr_t>(to);
  const auto offset = static_cast<int>(address % vector_bytes);
  auto* const line = bit_cast<vector*>(address - address % vector_bytes);
  const vector rotated = Q6_V_vlalign_VVR(value, value, offset);
  const HVX_VectorPred before = Q6_Q_vsetq_R(offset);
  const HVX_VectorPred within = Q6_Q_vsetq2_R(offset + count);
  if (offset + count <= vector_bytes) {
    Q6_vmem_QRIV(Q6_Q_and_QQn(within, before), line, rotated);
  } else {
    Q6_vmem_QnRIV(before, line, rotated);
    Q6_vmem_QRIV(within, line + 1, rotated);
  }
}

}  // namespace hexagon

// 64 lanes for each of Pairs. Widening instructions deal lanes out and narrowing ones shuffle them
// back, so each pair is held as its even lanes and then its odd lanes.
template <int Pairs>
struct hvx_int32s {
  using W = hvx_int32s;
  using vector = hexagon::vector;
  static constexpr int lanes = 64 * Pairs;

  vector part[2 * Pairs];

  template <class Each>
  ETCH_INLINE static W from(Each each) {
    W result;
    ETCH_UNROLL
    for (int at = 0; at < 2 * Pairs; ++at) result.part[at] = each(at);
    return result;
  }
  template <class Each>
  ETCH_INLINE static W from_pairs(Each each) {
    return from([&](int at) ETCH_LAMBDA {
      return at % 2 == 0 ? hexagon::low(each(at / 2)) : hexagon::high(each(at / 2));
    });
  }

  ETCH_INLINE static W splat(std::int32_t value) {
    return from([&](int /*at*/) ETCH_LAMBDA { return Q6_V_vsplat_R(value); });
  }
  ETCH_INLINE static W load(const std::int32_t* values) {
    return from_pairs([&](int at) ETCH_LAMBDA {
      return Q6_W_vdeal_VVR(hexagon::load(values + 64 * at + 32), hexagon::load(values + 64 * at),
                            -4);
    });
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    ETCH_UNROLL
    for (int at = 0; at < Pairs; ++at) {
      const hexagon::pair ordered = Q6_W_vshuff_VVR(part[2 * at + 1], part[2 * at], -4);
      hexagon::store(to + 64 * at, hexagon::low(ordered));
      hexagon::store(to + 64 * at + 32, hexagon::high(ordered));
    }
  }

  // A load takes a whole vector, even where the lanes need half of one.
  static constexpr int loaded_bytes = hexagon::vector_bytes;
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    const hexagon::pair halves = Q6_Wh_vunpack_Vb(hexagon::load(bytes));
    return from_pairs([&](int at) ETCH_LAMBDA {
      return Q6_Ww_vsxt_Vh(at == 0 ? hexagon::low(halves) : hexagon::high(halves));
    });
  }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    const vector first = Q6_Vh_vsat_VwVw(part[1], part[0]);
    const vector last = Q6_Vh_vsat_VwVw(part[2 * Pairs - 1], part[2 * Pairs - 2]);
    hexagon::store_first(to, Q6_Vb_vpack_VhVh_sat(last, first), count);
  }

  ETCH_INLINE friend W operator+(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Q6_Vw_vadd_VwVw(a.part[at], b.part[at]); });
  }
  ETCH_INLINE friend W operator*(W a, W b) {
    return from([&](int at) ETCH_LAMBDA {
      return Q6_Vw_vmpyieacc_VwVwVuh(Q6_Vw_vmpyieo_VhVh(a.part[at], b.part[at]), a.part[at],
                                     b.part[at]);
    });
  }
  ETCH_INLINE static W max(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Q6_Vw_vmax_VwVw(a.part[at], b.part[at]); });
  }
  ETCH_INLINE static W min(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Q6_Vw_vmin_VwVw(a.part[at], b.part[at]); });
  }

  // The product is truncated to halves; averaging it with twice the zero point rounds it.
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return from([&](int at) ETCH_LAMBDA {
      const vector low = Q6_Vw_vmpye_VwVuh(sums.part[at], multipliers.part[at]);
      const vector halves =
          Q6_Vw_vmpyoacc_VwVwVh_s1_sat_shift(low, sums.part[at], multipliers.part[at]);
      return Q6_Vw_vavg_VwVw_rnd(halves, Q6_V_vsplat_R(2 * zero));
    });
  }
};

struct hvx_integers : portable_integers {
  using packing = hvx_packing;

  using int32s = hvx_int32s<1>;
  using long_int32s = hvx_int32s<2>;

  using factor = hexagon::vector;
  ETCH_INLINE static factor factor_at(const std::int8_t* bytes) {
    return hexagon::low(Q6_Wh_vunpack_Vb(hexagon::load(bytes)));
  }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    const hexagon::pair total = Q6_Ww_vmpyacc_WwVhVh(Q6_W_vcombine_VV(sums.part[1], sums.part[0]),
                                                     factor_at(inputs), weights);
    return {{hexagon::low(total), hexagon::high(total)}};
  }

  static constexpr index_t chunk = hexagon::vector_bytes;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    hexagon::store(to, hexagon::load(from));
  }

  template <class Packing>
  static constexpr bool multiplies = std::is_same_v<Packing, hvx_packing>;

  // Up to eight rows by 64 filters. `vrmpy` sums four depths for each of 32 filters.
  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    constexpr index_t rows = Product::max_rows;
    constexpr index_t depth = Product::padded_depth;
    constexpr int halves = Product::filters > 32 ? 2 : 1;
    // With inputs from a general register, `vrmpy` is three times as fast, but takes the weights as
    // unsigned. They are then raised by 128, and each sum starts at what makes up for that.
    constexpr bool raises = rows > 1 && depth * ceil_div(Product::filters, 32) >= 28;
    // A single row may be the caller's own tensor, at any address.
    const std::int8_t* const patches =
        rows == 1 ? job.patches
                  : static_cast<const std::int8_t*>(__builtin_assume_aligned(job.patches, 4));
    hexagon::vector starts[rows] = {};
    if constexpr (raises) lowest_times_sums<depth, Product::patch_stride>(starts, patches);
    const std::int8_t* weights = job.weights;
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      hexagon::vector sums[rows][2] = {};
      ETCH_UNROLL
      for (index_t row = 0; row < rows; ++row) sums[row][0] = sums[row][halves - 1] = starts[row];
      for (index_t k = 0; k < depth; k += 4, weights += 4 * int32s::lanes) {
        ETCH_UNROLL
        for (int half = 0; half < halves; ++half) {
          const hexagon::vector own = hexagon::load(weights + half * chunk);
          ETCH_UNROLL
          for (index_t row = 0; row < rows; ++row) {
            std::int32_t four = 0;
            __builtin_memcpy(&four, patches + row * Product::patch_stride + k, sizeof four);
            hexagon::vector& sum = sums[row][half];
            sum = raises ? Q6_Vw_vrmpyacc_VwVubRb(sum, Q6_V_vxor_VV(own, lowest_bytes()), four)
                         : Q6_Vw_vrmpyacc_VwVbVb(sum, Q6_V_vsplat_R(four), own);
          }
        }
      }
      if constexpr (is_narrow<Product>) return write_narrow(job, sums);
      int32s bias = job.template bias<int32s>(column);
      auto write = job.template writer<int32s>(column);
      ETCH_UNROLL
      for (index_t row = 0; row < rows; ++row) {
        const hexagon::pair dealt = Q6_W_vdeal_VVR(sums[row][1], sums[row][0], -4);
        write(row, bias + int32s{{hexagon::low(dealt), hexagon::high(dealt)}});
      }
    }
  }

 private:
  // Whether four rows of the result fit in one vector, and lie end to end.
  template <class Product, class Result = decltype(Product::output)>
  static constexpr bool is_narrow =
      Result::is_plain && Product::max_rows > 1 && Product::filters <= 32 &&
      Result::column_stride == 1 && Result::row_stride == Product::filters;

  template <class Product, index_t Rows>
  ETCH_INLINE static void write_narrow(const Product& job, const hexagon::vector (&sums)[Rows][2]) {
    using hexagon::vector;
    constexpr int filters = Product::filters;
    const auto result = job.output;
    const index_t rows = job.rows();
    const std::int32_t zero = result.zero();
    const vector bias = hexagon::load(result.parameters);
    const vector multipliers = hexagon::load(result.parameters + result.parameter_stride);
    const auto two_rows = [&](index_t row) ETCH_LAMBDA {
      const int32s both{{sums[min_of(row, Rows - 1)][0], sums[min_of(row + 1, Rows - 1)][0]}};
      const int32s scaled =
          int32s::scale(both + int32s{{bias, bias}}, {{multipliers, multipliers}}, zero);
      return Q6_Vh_vpack_VwVw_sat(scaled.part[1], scaled.part[0]);
    };
    ETCH_UNROLL
    for (index_t first = 0; first < Rows; first += 4) {
      if (first >= rows) return;
      const vector spaced = Q6_Vb_vpack_VhVh_sat(two_rows(first + 2), two_rows(first));
      vector bytes = spaced;
      ETCH_UNROLL
      for (int row = 1; row < (filters < 32 ? 4 : 1); ++row) {
        bytes = Q6_V_vmux_QVV(Q6_Q_vsetq_R(row * filters), bytes,
                              Q6_V_vror_VR(spaced, row * (32 - filters)));
      }
      hexagon::store_first(result.output + first * filters, bytes,
                           static_cast<int>(min_of(rows - first, 4)) * filters);
    }
  }

  ETCH_INLINE static hexagon::vector lowest_bytes() { return Q6_Vb_vsplat_R(lowest_byte); }

  // -128 times the sum of each row's Count bytes, in every lane. Rows take turns, to fill packets.
  template <index_t Count, index_t Stride, index_t Rows>
  ETCH_INLINE static void lowest_times_sums(hexagon::vector (&sums)[Rows],
                                            const std::int8_t* bytes) {
    const auto add = [&](index_t at, hexagon::vector factors) ETCH_LAMBDA {
      ETCH_UNROLL
      for (index_t row = 0; row < Rows; ++row) {
        sums[row] =
            Q6_Vw_vrmpyacc_VwVbVb(sums[row], hexagon::load(bytes + row * Stride + at), factors);
      }
    };
    constexpr index_t last = (Count - 1) / chunk * chunk;
    for (index_t at = 0; at < last; at += chunk) add(at, lowest_bytes());
    add(last, Q6_V_vand_QV(Q6_Q_vsetq2_R(Count - last), lowest_bytes()));
    ETCH_UNROLL
    for (int distance = 4; distance < chunk; distance *= 2) {
      ETCH_UNROLL
      for (hexagon::vector& sum : sums) sum = Q6_Vw_vadd_VwVw(sum, Q6_V_vror_VR(sum, distance));
    }
  }
};

struct hvx : portable {
  static constexpr const char* name = "hvx";
  using integers = hvx_integers;
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct hvx : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_HVX_HPP

#endif
#if 1

#ifndef ETCH_SIMD_RVV_HPP
#define ETCH_SIMD_RVV_HPP
// RISC-V's vector extension 1.0. Vectors have fixed numbers of lanes, which Clang maps to groups of
// registers, so the code is right at every vector length from 128 bits.

namespace etch::ETCH_BUILD::simd {

struct rvv_packing {
  static constexpr byte_tile tile{"rvv_packing", 16, 1, 1, 6, 16, 16, false};
};
inline constexpr description rvv_description{
    "rvv", "rvv", 16, 16, false, rvv_packing::tile, rvv_packing::tile, 4.0F, 3.0F};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__riscv_v) && __riscv_v >= 1000000 && defined(__clang__)
#define ETCH_HAS_RVV 1  // NOLINT(cppcoreguidelines-macro-usage)

#ifndef ETCH_SIMD_RVV_FLOATS_HPP
#define ETCH_SIMD_RVV_FLOATS_HPP
// Eight floats on RISC-V's vector extension, written in Clang's own vector types.

#if defined(__riscv_v) && defined(__clang__)

namespace etch::ETCH_BUILD::simd {

template <class T, int Lanes>
using rvv_vector __attribute__((ext_vector_type(Lanes))) = T;

// In memory a vector is aligned only as its elements are.
template <int Lanes, class T>
ETCH_INLINE rvv_vector<T, Lanes> rvv_load(const T* from) {
  rvv_vector<T, Lanes> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <int Lanes, class T>
ETCH_INLINE void rvv_store(T* to, rvv_vector<T, Lanes> value, int count) {
  if (count == Lanes) return void(__builtin_memcpy(to, &value, sizeof value));
  T each[Lanes];
  __builtin_memcpy(each, &value, sizeof value);
  for (int at = 0; at < count; ++at) to[at] = each[at];
}

struct rvv_mask {
  using M = rvv_mask;
  rvv_vector<std::int32_t, 8> bits;

  ETCH_INLINE friend M operator&&(M a, M b) { return {a.bits & b.bits}; }
  ETCH_INLINE friend M operator||(M a, M b) { return {a.bits | b.bits}; }
  ETCH_INLINE friend M operator!=(M a, M b) { return {a.bits ^ b.bits}; }
  ETCH_INLINE friend M operator!(M a) { return {~a.bits}; }
};

struct rvv_floats : vector_tag {
  using V = rvv_floats;
  using mask = rvv_mask;
  static constexpr int lanes = 8;
  using reals = rvv_vector<float, lanes>;
  using words = rvv_vector<std::uint32_t, lanes>;

  reals raw;

  rvv_floats() = default;
  ETCH_INLINE rvv_floats(float value) : raw(value) {}
  ETCH_INLINE rvv_floats(reals value) : raw(value) {}

  ETCH_INLINE static V load(const float* from) { return rvv_load<lanes>(from); }
  ETCH_INLINE static V load(const float* from, int count) {
    float each[lanes] = {};
    for (int at = 0; at < count; ++at) each[at] = from[at];
    return load(each);
  }
  ETCH_INLINE void store(float* to, int count = lanes) const { rvv_store<lanes>(to, raw, count); }

  ETCH_INLINE friend V operator+(V a, V b) { return a.raw + b.raw; }
  ETCH_INLINE friend V operator-(V a, V b) { return a.raw - b.raw; }
  ETCH_INLINE friend V operator*(V a, V b) { return a.raw * b.raw; }
  ETCH_INLINE friend V operator/(V a, V b) { return a.raw / b.raw; }
  ETCH_INLINE friend V operator-(V a) { return -a.raw; }

  ETCH_INLINE friend mask operator==(V a, V b) { return {a.raw == b.raw}; }
  ETCH_INLINE friend mask operator!=(V a, V b) { return {a.raw != b.raw}; }
  ETCH_INLINE friend mask operator>(V a, V b) { return {a.raw > b.raw}; }
  ETCH_INLINE friend mask operator>=(V a, V b) { return {a.raw >= b.raw}; }
  ETCH_INLINE friend mask operator<(V a, V b) { return b > a; }
  ETCH_INLINE friend mask operator<=(V a, V b) { return b >= a; }

  ETCH_INLINE static V fma(V a, V b, V c) { return __builtin_elementwise_fma(a.raw, b.raw, c.raw); }
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return which.bits != 0 ? yes.raw : no.raw;
  }
  ETCH_INLINE static V abs(V a) { return __builtin_elementwise_abs(a.raw); }
  ETCH_INLINE static V sqrt(V a) { return __builtin_elementwise_sqrt(a.raw); }
  ETCH_INLINE static V copysign(V magnitude, V sign) {
    return __builtin_elementwise_copysign(magnitude.raw, sign.raw);
  }
  ETCH_INLINE static V nearest(V a) { return __builtin_elementwise_roundeven(a.raw); }

  // vfmax and vfmin would drop a NaN in `value`.
  ETCH_INLINE static V at_least(V value, V limit) { return select(limit > value, limit, value); }
  ETCH_INLINE static V at_most(V value, V limit) { return select(value > limit, limit, value); }

  ETCH_INLINE static V low_bits_to_exponent(V a) { return from_bits(bits(a) << 23); }
  ETCH_INLINE static V exponent_field(V a) { return __builtin_convertvector(bits(a) >> 23, reals); }
  ETCH_INLINE static V significand(V a) { return from_bits((bits(a) & 0x7FFFFFU) | 0x3F800000U); }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    const auto pair = [&](int at) ETCH_LAMBDA {
      return combine(float{value.raw[at]}, float{value.raw[at + 4]});
    };
    return combine(combine(pair(0), pair(2)), combine(pair(1), pair(3)));
  }

 private:
  ETCH_INLINE static words bits(V a) { return __builtin_bit_cast(words, a.raw); }
  ETCH_INLINE static V from_bits(words a) { return __builtin_bit_cast(reals, a); }
};

}  // namespace etch::ETCH_BUILD::simd
#endif
#endif  // ETCH_SIMD_RVV_FLOATS_HPP

namespace etch::ETCH_BUILD::simd {

struct rvv_int32s {
  using W = rvv_int32s;
  static constexpr int lanes = 16;
  static constexpr int loaded_bytes = lanes;
  using bytes = rvv_vector<std::int8_t, lanes>;
  using words = rvv_vector<std::int32_t, lanes>;
  using products = rvv_vector<std::int64_t, lanes>;

  words raw;

  ETCH_INLINE static W splat(std::int32_t value) { return {words(value)}; }
  ETCH_INLINE static W load(const std::int32_t* values) { return {rvv_load<lanes>(values)}; }
  ETCH_INLINE static W widen(const std::int8_t* from) {
    return {__builtin_convertvector(rvv_load<lanes>(from), words)};
  }
  ETCH_INLINE void store(std::int32_t* to) const { rvv_store<lanes>(to, raw, lanes); }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    const W held = min(max(*this, splat(lowest_byte)), splat(highest_byte));
    rvv_store<lanes>(to, __builtin_convertvector(held.raw, bytes), count);
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {a.raw + b.raw}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {a.raw * b.raw}; }
  ETCH_INLINE static W max(W a, W b) { return {__builtin_elementwise_max(a.raw, b.raw)}; }
  ETCH_INLINE static W min(W a, W b) { return {__builtin_elementwise_min(a.raw, b.raw)}; }
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    const products whole = __builtin_convertvector(sums.raw, products) *
                           __builtin_convertvector(multipliers.raw, products);
    return {__builtin_convertvector((whole + (std::int64_t{1} << 31)) >> 32, words) + zero};
  }
};

struct rvv_integers : portable_integers {
  using packing = rvv_packing;

  using int32s = rvv_int32s;
  using long_int32s = int32s;

  using factor = int32s::bytes;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) {
    return rvv_load<int32s::lanes>(weights);
  }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return sums + int32s::widen(inputs) * int32s{__builtin_convertvector(weights, int32s::words)};
  }

  static constexpr index_t chunk = 16;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    rvv_store<chunk>(to, rvv_load<chunk>(from), chunk);
  }

  template <class Packing>
  static constexpr bool multiplies = std::is_same_v<Packing, rvv_packing>;

  // Three rows by sixteen filters: a scalar load and a multiplication for each row and depth. With
  // more rows, Clang spills at 128 bits.
  template <class Product>
  ETCH_NOINLINE static void multiply(const Product job) {
    constexpr index_t rows = Product::max_rows % 3 == 0 ? 3 : Product::max_rows % 2 == 0 ? 2 : 1;
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      const std::int8_t* const panel = job.weights + column * Product::padded_depth;
      for (index_t first = 0; first < job.rows(); first += rows) {
        const std::int8_t* const patches = job.patches + first * Product::patch_stride;
        int32s sums[rows];
        ETCH_UNROLL
        for (int32s& row : sums) row = job.template bias<int32s>(column);
#pragma clang loop unroll_count(8)
        for (index_t k = 0; k < Product::depth; ++k) {
          const int32s weights = int32s::widen(panel + k * int32s::lanes);
          ETCH_UNROLL
          for (index_t row = 0; row < rows; ++row) {
            sums[row] =
                sums[row] + weights * int32s::splat(patches[row * Product::patch_stride + k]);
          }
        }
        auto write = job.template writer<int32s>(column);
        ETCH_UNROLL
        for (index_t row = 0; row < rows; ++row) write(first + row, sums[row]);
      }
    }
  }
};

struct rvv : portable {
  static constexpr const char* name = "rvv";
  using integers = rvv_integers;
  using floats = rvv_floats;
  // At 128 bits the sums take 24 of the 32 registers.
  static constexpr int tile_rows = 6;
  static constexpr int tile_vectors = 2;
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct rvv : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_RVV_HPP

#endif

namespace etch::ETCH_BUILD::simd {

#if defined(ETCH_HAS_DESKTOP_INTEGERS) && defined(ETCH_HAS_XSIMD)
using native = desktop<xsimd_backend<>>;
#elif defined(ETCH_HAS_DESKTOP_INTEGERS)
using native = desktop<portable>;
#elif defined(ETCH_HAS_HELIUM)
using native = helium;
#elif defined(ETCH_HAS_ARM_DSP)
using native = arm_dsp;
#elif defined(ETCH_HAS_HVX)
using native = hvx;
#elif defined(ETCH_HAS_RVV)
using native = rvv;
#else
using native = portable;
#endif

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_NATIVE_HPP

namespace etch::ETCH_BUILD {

namespace detail {

template <class Destination, class Source>
constexpr void cannot_assign_shape() {
  static_assert(never<Source>,
                "etch: the expression's shape (second) does not fit the destination's (first)");
}
template <class Destination>
constexpr void cannot_write_to() {
  static_assert(never<Destination>,
                "etch: the destination is const, a broadcast, or a reshape that needs a copy");
}
template <index_t Needed, index_t Available>
constexpr void scratch_too_small() {
  static_assert(Needed <= Available,
                "etch: the expression needs more scratch (first number, in bytes) than there is; "
                "assign its parts to tensors, pass etch::scratch to etch::assign, or raise "
                "ETCH_STACK_SCRATCH_BYTES");
}

// An expression of higher rank may be assigned when it differs only by axes of 1, as the result of
// a reduction does. These are the destination's axes, spread out to that rank.
constexpr dims spread_out(const dims& destination, const dims& source) {
  dims axes = source;
  int next = destination.rank - 1;
  int spare = source.rank - destination.rank;
  for (int axis = source.rank - 1; axis >= 0; --axis) {
    const bool added = spare > 0 && source[axis] == 1 && (next < 0 || destination[next] != 1);
    spare -= added ? 1 : 0;
    axes[axis] = added ? -1 : next--;
  }
  return spare > 0 ? dims{} : axes;
}

template <class Destination, class Source>
inline constexpr dims spread_axes = spread_out(Destination::extents, Source::extents);

template <class Destination, class Source>
constexpr bool shapes_assign() {
  if constexpr (Source::rank <= Destination::rank) {
    return rules::stretches_to(Source::extents, Destination::extents);
  } else if constexpr (spread_axes<Destination, Source>.rank == 0) {
    return false;
  } else {
    using spread = rearrange_map<Destination, shape_from<spread_axes<Destination, Source>>>;
    return rules::stretches_to(Source::extents, spread::declared) &&
           rules::unit_axes(Source::extents) == rules::unit_axes(spread::declared);
  }
}

template <class Destination, class Source>
constexpr bool can_assign() {
  using target = node_of<Destination&>;
  using from = shape_of<described<Source>>;
  if constexpr (!keeps_dtype_rules<fn::on_anything, dtype_of<target>, Destination, Source>()) {
    return false;
  } else if constexpr (!target::writable) {
    cannot_write_to<shape_of<target>>();
    return false;
  } else if constexpr (!shapes_assign<shape_of<target>, from>()) {
    cannot_assign_shape<shape_of<target>, from>();
    return false;
  } else {
    return true;
  }
}

template <class Node>
inline constexpr bool is_reshaped_copy = false;
template <class Source, class Order, class To>
inline constexpr bool
    is_reshaped_copy<remapped<computed<copy_operator<Source, Order>, Source>, reshape_map<To>>> =
        true;

// Calls `then(destination, source)` with both in the form that `evaluate` takes.
template <class Destination, class Source, class Then>
ETCH_INLINE void align(const Destination& destination, const Source& source, const Then& then) {
  if constexpr (Source::shape_type::rank > Destination::shape_type::rank) {
    align(rearranged<spread_axes<shape_of<Destination>, shape_of<Source>>>(destination), source,
          then);
  } else if constexpr (is_reshaped_copy<Source>) {
    // Reshaping the destination instead saves the copy.
    const auto& original = get<0>(source.source.operands);
    using from = shape_of<decltype(original)>;
    if constexpr (fills<Destination, Source> && reshapes_as_view<Destination, from>) {
      then(reshaped<from>(destination, extents_of(original)), original);
    } else {
      then(destination, source);
    }
  } else {
    then(destination, source);
  }
}

// For each axis of a source, the destination's axis whose size it has to have, or -1.
constexpr dims matched_axes(const dims& destination, dims source, const dims& spread) {
  for (int axis = 0; axis < source.rank; ++axis) {
    const index_t own =
        source.rank > destination.rank ? spread[axis] : axis + destination.rank - source.rank;
    source[axis] = source[axis] == 1 ? -1 : own;
  }
  return source;
}

template <class Destination, class Source>
inline constexpr dims matching_axes =
    matched_axes(Destination::extents, Source::extents, spread_axes<Destination, Source>);

// A tensor of the source's rank also takes its static 1s, wherever its own extent is bounded.
constexpr dims adopted_axes(const dims& destination, dims matching) {
  for (int axis = 0; matching.rank == destination.rank && axis < matching.rank; ++axis) {
    if (is_bounded(destination[axis]) && bound_of(destination[axis]) > 0) matching[axis] = axis;
  }
  return matching;
}

// `current` with the sizes that a source of `actual` extents asks for.
ETCH_NOINLINE inline dims adopted(dims current, const dims& actual, const dims& matching) {
  for (int axis = 0; axis < actual.rank; ++axis) {
    if (matching[axis] >= 0) current[matching[axis]] = actual[axis];
  }
  return current;
}

ETCH_NOINLINE inline bool sizes_match(const dims& current, const dims& actual,
                                      const dims& matching) {
  return adopted(current, actual, matching) == current;
}

// Out of line, so that the stack is spent only by assignments that need it, and only meanwhile.
template <index_t Bytes, class Body>
ETCH_NOINLINE auto with_stack_scratch(Body body) {
  alignas(scratch_alignment) unsigned char memory[static_cast<std::size_t>(Bytes)];
  context<simd::native> state{memory, Bytes};
  return body(state);
}

template <index_t Bytes, class Body>
ETCH_INLINE auto with_scratch(Body body) {
  if constexpr (Bytes > stack_scratch_limit) {
    scratch_too_small<Bytes, stack_scratch_limit>();
  }
  if constexpr (Bytes == 0 || Bytes > stack_scratch_limit) {
    context<simd::native> state;
    return body(state);
  } else {
    // Convolutions work in larger, faster pieces when there is room to spare.
    return with_stack_scratch<max_of(Bytes, min_of(Bytes * 4, stack_scratch_limit / 16))>(body);
  }
}

// A temporary that is laid out as the destination is lets both ways share their kernels.
template <class Destination, class Source, bool Fills = fills<Destination, Source>>
struct temporary_for {
  using type = basic_view<dtype_of<Source>, shape_of<Source>, row_major_order>;
};
template <class Destination, class Source>
struct temporary_for<Destination, Source, true> {
  using type = basic_view<dtype_of<Source>, shape_of<Destination>, order_in_memory<Destination>>;
};
template <class T, class Shape, class Order, class Source>
struct temporary_for<stored<basic_view<T, Shape, Order>>, Source, true> {
  using type = basic_view<T, Shape, Order>;
};

template <class Destination, class Source>
ETCH_NOINLINE void assign_through_temporary([[maybe_unused]] const Destination destination,
                                            [[maybe_unused]] const Source source) {
  using storage = typename temporary_for<Destination, Source>::type;
  using T = dtype_of<storage>;
  constexpr index_t capacity = shape_of<storage>::capacity;
  constexpr index_t bytes =
      scratch_for<T>(capacity) + scratch_to_evaluate<stored<storage>, Source>(1);
  if constexpr (bytes > stack_scratch_limit) {
    fault(status::no_temporary);
  } else if constexpr (capacity > 0) {
    alignas(scratch_alignment) unsigned char memory[static_cast<std::size_t>(bytes)];
    context<simd::native> state{memory, bytes};
    storage elements(state.take<T>(capacity));
    if constexpr (!shape_of<storage>::is_static) {
      elements.set_extents(fills<Destination, Source> ? extents_of(destination)
                                                      : extents_of(source));
    }
    const stored<storage> temporary(elements);
    evaluate(state, temporary, source);
    evaluate(state, destination, temporary);
  }
}

// Hand-written assignment, once the sizes are known to agree.
template <bool MayAlias>
struct assignment_on_stack {
  template <class Destination, class Source>
  ETCH_INLINE void operator()(const Destination& destination, const Source& source) const {
    constexpr index_t bytes = scratch_to_evaluate<Destination, Source>(1);
    bool done = false;
    if constexpr (bytes == 0) {
      context<simd::native> state;
      done = evaluate<MayAlias>(state, destination, source);
    } else {
      done = with_scratch<bytes>([&](context<simd::native>& state) ETCH_LAMBDA {
        return evaluate<MayAlias>(state, destination, source);
      });
    }
    if constexpr (MayAlias && bytes <= stack_scratch_limit &&
                  !buffers_itself<Destination, Source>) {
      if (!done) assign_through_temporary(destination, source);
    }
    static_cast<void>(done);
  }
};

template <class Backend, index_t Bytes>
struct planned_assignment {
  const scratch<Bytes>& space;

  template <class Destination, class Source>
  ETCH_INLINE void operator()(const Destination& destination, const Source& source) const {
    constexpr index_t needed = scratch_to_evaluate<Destination, Source>(Backend::workers);
    if constexpr (needed > Bytes) scratch_too_small<needed, Bytes>();
    context<Backend> state{static_cast<unsigned char*>(space.memory), Bytes, space.workers};
    evaluate(state, destination, source);
  }
};

template <class Node>
ETCH_INLINE void check_or_fault([[maybe_unused]] const Node& node) {
  // A static slice can still have a run-time start, so every node is checked.
  const status outcome = node.check();
  if (outcome != status::ok) fault(outcome);
}

template <class Destination>
inline constexpr bool resizes = false;
template <class T, index_t... Extents>
inline constexpr bool resizes<tensor<T, Extents...>> = !shape<Extents...>::is_static;

template <bool MayAlias, class Destination, class Source>
ETCH_INLINE void checked_assign(Destination& destination, const Source& source) {
  if constexpr (can_assign<Destination, Source>()) {
    const auto values = typed_node<dtype_of<Destination>>(source);
    using to = shape_of<Destination>;
    using from = shape_of<decltype(values)>;
    check_or_fault(values);
    if constexpr (!to::is_static || !from::is_static) {
      if constexpr (resizes<Destination>) {
        // `values` has already taken the old extents, in case it reads the destination.
        static constexpr dims axes = adopted_axes(to::extents, matching_axes<to, from>);
        destination.set_extents(adopted(destination.extents(), extents_of(values), axes));
      } else if (!sizes_match(extents_of(destination), extents_of(values),
                              matching_axes<to, from>)) {
        fault(status::size_mismatch);
      }
    }
    const auto target = as_node(destination);
    check_or_fault(target);
    using unrolled = unrolled_assignment<simd::native>;
    align(target, values,
          std::conditional_t<unrolled::takes<decltype(target), decltype(values)>, unrolled,
                             assignment_on_stack<MayAlias>>{});
  }
}

template <class Node>
decltype(auto) element_at(const Node& node, const dims& indices) {
  using T = dtype_of<Node>;
  check_or_fault(node);
  const auto find = [&](auto& state, auto&& use) {
    binding<shape_of<Node>, Node> bound;
    bound.bind(state, node);
    auto at = bound.start();
    for (int index = 0; index < Node::program::slots; ++index) {
      const slot_layout& declared = Node::layouts[static_cast<std::size_t>(index)];
      const index_t bytes = declared.element_bytes;
      dims strides = declared.strides;
      if constexpr (Node::dynamic) strides = bound.bound[index].strides;
      for (int axis = 0; axis < indices.rank; ++axis) {
        at.of[index] += indices[axis] * strides[axis] * bytes;
      }
    }
    return use(at);
  };
  if constexpr (Node::writable) {
    context<simd::native> state;
    return *find(state,
                 [](const auto& at) { return static_cast<T*>(static_cast<void*>(at.of[0])); });
  } else {
    return with_scratch<Node::scratch(1)>([&](auto& state) {
      return find(state, [](const auto& at) {
        return cursor<typename Node::program, 0, all_broadcast<Node::program::slots>>(at.of,
                                                                                      nullptr)
            .at(0, no_accumulator{});
      });
    });
  }
}

}  // namespace detail

// The back end that `=` uses, such as "portable" or "fma3+avx2".
inline constexpr const char* backend_name = simd::native::name;

// The expression's value, in a tensor of its own.
template <class Source, detail::if_operands<Source> = 0>
ETCH_INLINE tensor_for<Source> eval(const Source& source) {
  return tensor_for<Source>(source);
}

// The one element of an expression that has only one.
template <class Source, detail::if_operands<Source> = 0>
ETCH_INLINE dtype_of<Source> item(const Source& source) {
  return tensor<dtype_of<Source>>(source)();
}

// The scratch that `assign` needs.
template <class Destination, class Source, class Backend = simd::native>
inline constexpr index_t scratch_bytes =
    detail::scratch_to_evaluate<detail::node_of<Destination&>, detail::node_of<const Source&>>(
        Backend::workers);

// Assignment without checks. The sizes must agree, and the destination may overlap an operand only
// where each element is read at the very position at which it is written. See `assign_in_place`.
template <class Backend = simd::native, class Destination, class Source, index_t Bytes = 0>
ETCH_INLINE void assign(Destination&& destination, const Source& source,
                        const scratch<Bytes>& space = {}) {
  if constexpr (detail::can_assign<std::remove_reference_t<Destination>, Source>()) {
    detail::align(detail::as_node(destination), detail::typed_node<dtype_of<Destination>>(source),
                  detail::planned_assignment<Backend, Bytes>{space});
  }
}

// `assign` of a layer whose destination starts at its input's own address. It compiles only if the
// layer reads each row of the input before it writes over it.
template <class Backend = simd::native, class Destination, class Source, index_t Bytes = 0>
ETCH_INLINE void assign_in_place(Destination&& destination, const Source& source,
                                 const scratch<Bytes>& space = {}) {
  static_assert(
      Backend::workers == 1 &&
          Source::operator_type::template keeps_ahead_of_writes<detail::node_of<Destination&>>,
      "etch: this layer cannot work in place; that takes an int8 conv with one worker, between "
      "dense channels_last tensors, whose output rows stay behind the input rows that it has read");
  assign<Backend>(destination, source, space);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_EXPR_ASSIGN_HPP

#ifndef ETCH_EXPR_OPERATORS_HPP
#define ETCH_EXPR_OPERATORS_HPP
// The element-wise operators and functions, by the names that users write.

#ifndef ETCH_EXPR_ACTIVATION_HPP
#define ETCH_EXPR_ACTIVATION_HPP
// Activation functions, as ONNX defines them.

#ifndef ETCH_EXPR_ARITHMETIC_HPP
#define ETCH_EXPR_ARITHMETIC_HPP
// Arithmetic under ONNX's dtype rules. No operand causes undefined behaviour: integers wrap, and
// the cases that C++ leaves open have the results given here.

#ifndef ETCH_SIMD_POWER_HPP
#define ETCH_SIMD_POWER_HPP
// pow and fmod, in the manner of math.hpp. Both need more than a float's precision on the way, and
// get it by splitting factors into halves whose products are exact, fused or not.

#ifndef ETCH_SIMD_MATH_HPP
#define ETCH_SIMD_MATH_HPP
// Elementary functions of floats, written once for scalars and vectors, without libm and without
// branches. The coefficients are weighted minimax fits on the intervals named. Doubles use libm.

namespace etch::ETCH_BUILD::simd {

// Coefficients run from the constant term upward.
template <class V, class... Rest>
ETCH_INLINE V polynomial([[maybe_unused]] V x, float first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return V(first);
  } else {
    return fma(polynomial(x, rest...), x, V(first));
  }
}

template <class V>
ETCH_INLINE V clamp(V x, float low, float high) {
  return at_most(at_least(x, V(low)), V(high));
}

// The nearest whole number, for magnitudes below 2^22. It is cheaper than `nearest` on most cores.
template <class V>
ETCH_INLINE V rounded(V x) {
  return as_written(as_written(x + V(0x1.8p23F)) - V(0x1.8p23F));
}

namespace detail {

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
inline constexpr float ln2_high = 0x1.62e4p-1F;
inline constexpr float ln2_low = 0x1.7f7d1cp-20F;
inline constexpr float log2_e = 1.44269504F;

// Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
inline constexpr float exponent_shifter = 0x1.8p23F + 127;

// e^(x - n ln 2) - 1, where the difference is within ln 2 / 2 of zero.
template <class V>
ETCH_INLINE V reduced_expm1(V x, V n) {
  const V r = fma(n, V(-ln2_low), fma(n, V(-ln2_high), x));
  const V tail =
      polynomial(r, 0.49999994F, 0.166665211F, 0.041668389F, 0.0083687352F, 0.00138145604F);
  return fma(tail, r * r, r);
}

// Two factors reach both the denormals and the last binade.
template <class V>
ETCH_INLINE V times_power_of_two(V x, V n) {
  const V shifter(exponent_shifter);
  const V half = fma(n, V(0.5F), shifter);
  return as_written(as_written(x) * low_bits_to_exponent(half)) *
         low_bits_to_exponent(as_written(n - as_written(half - shifter)) + shifter);
}

// e^x 2^Power, without overflow on the way.
template <int Power, class V>
ETCH_INLINE V scaled_exp(V x) {
  x = clamp(x, -104.0F, 90.0F);
  const V n = rounded(x * V(log2_e));
  return times_power_of_two(reduced_expm1(x, n) + V(1.0F), Power == 0 ? n : n + V(float{Power}));
}

// A positive finite number as 2^exponent (1 + fraction), with the fraction in [-0.293, 0.415].
template <class V>
struct near_one {
  V exponent;
  V fraction;
};

template <class V>
ETCH_INLINE near_one<V> around_one(V x) {
  const auto denormal = x < V(0x1p-126F);
  const V normal = select(denormal, x * V(0x1p24F), x);
  const V mantissa = significand(normal);
  const auto halve = mantissa > V(1.41421356F);
  return {exponent_field(normal) - select(denormal, V(151.0F), V(127.0F)) +
              select(halve, V(1.0F), V(0.0F)),
          as_written(select(halve, mantissa * V(0.5F), mantissa) - V(1.0F))};
}

}  // namespace detail

template <class V>
ETCH_INLINE V exp(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_exp(x);
  } else {
    return detail::scaled_exp<0>(x);
  }
}

// exp for callers that go on to add it to something near 1 or above. Results below 1e-38 are 0 and
// those above 2e38 are infinite, which saves a third of the work.
template <class V>
ETCH_INLINE V exp_of_normal_range(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_exp(x);
  } else {
    const V shifter(detail::exponent_shifter);
    x = clamp(x, -88.0F, 89.0F);
    const V shifted = fma(x, V(detail::log2_e), shifter);
    return (detail::reduced_expm1(x, as_written(shifted - shifter)) + V(1.0F)) *
           low_bits_to_exponent(shifted);
  }
}

template <class V>
ETCH_INLINE V expm1(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_expm1(x);
  } else {
    const V small = detail::reduced_expm1(x, V(0.0F));
    return copysign(select(abs(x) < V(0.3465F), small, exp(x) - V(1.0F)), x);
  }
}

namespace detail {

// ln(1 + r) - r over the square of r, for a fraction that `around_one` gives.
template <class V>
ETCH_INLINE V log_tail(V r) {
  return polynomial(r, -0.5F, 0.333333313F, -0.250008225F, 0.200012356F, -0.166233018F, 0.14201504F,
                    -0.131604999F, 0.127636611F, -0.0763632283F);
}

// A logarithm of x, from one that is right only where x is positive and finite.
template <class V>
ETCH_INLINE V with_log_limits(V x, V finite) {
  const V special = select(x == V(0.0F), V(-positive_infinity()), V(not_a_number()));
  return select(x > V(0.0F), select(x < V(positive_infinity()), finite, x), special);
}

}  // namespace detail

template <class V>
ETCH_INLINE V log(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log(x);
  } else {
    const auto [n, r] = detail::around_one(x);
    const V rest = fma(detail::log_tail(r), r * r, n * V(detail::ln2_low)) + r;
    return detail::with_log_limits(x, fma(n, V(detail::ln2_high), rest));
  }
}

template <class V>
ETCH_INLINE V log10(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log10(x);
  } else {
    // The logarithm of 2 is in two parts, so that powers of ten give whole numbers.
    const auto [n, r] = detail::around_one(x);
    const V rest = fma(fma(detail::log_tail(r), r * r, r), V(0.434294482F), n * V(4.60503898e-6F));
    return detail::with_log_limits(x, fma(n, V(0x1.344p-2F), rest));
  }
}

template <class V>
ETCH_INLINE V log1p(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_log1p(x);
  } else {
    // The quotient makes up for what rounding 1 + x lost.
    const V sum = as_written(x + V(1.0F));
    const V kept = as_written(sum - V(1.0F));
    return select(kept == V(0.0F), x, log(sum) * select(kept == x, V(1.0F), quotient(x, kept)));
  }
}

template <class V>
ETCH_INLINE V sigmoid(V x) {
  return quotient(V(1.0F), V(1.0F) + exp_of_normal_range(-x));
}

template <class V>
ETCH_INLINE V tanh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_tanh(x);
  } else {
    x = clamp(x, -9.02F, 9.02F);
    const V s = x * x;
    const V above =
        polynomial(s, 1.0F, 0.133797184F, 0.00349403569F, 2.05834967e-05F, 1.33190934e-08F);
    const V below =
        polynomial(s, 1.0F, 0.467130333F, 0.0258710776F, 0.000328309456F, 7.76202853e-07F);
    // The quotient is made to saturate exactly, with or without a fused multiply-add.
    return clamp(quotient(x * above, select(s > V(81.0F), V(0.0F), below)), -1.0F, 1.0F);
  }
}

template <class V>
ETCH_INLINE V erf(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_erf(x);
  } else {
    x = clamp(x, -3.92F, 3.92F);
    const V s = x * x;
    const V above = polynomial(s, 1.12837911F, 0.190407097F, 0.0527488142F, 0.0037656459F,
                               0.000284883659F, 2.0500861e-06F);
    const V below = polynomial(s, 1.0F, 0.502076626F, 0.114109382F, 0.0149692744F, 0.00116254308F,
                               3.80917518e-05F);
    return clamp(quotient(x * above, select(s > V(15.3F), V(0.0F), below)), -1.0F, 1.0F);
  }
}

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_MATH_HPP

namespace etch::ETCH_BUILD::simd {

namespace detail {

// A number that is the sum of two floats.
template <class V>
struct split_float {
  V high;
  V low;
};

// The logarithm of a positive finite number, to about 30 bits. The high part has 12.
template <class V>
ETCH_INLINE split_float<V> precise_log(V x) {
  const auto [n, f] = around_one(x);
  // log(1 + f) is 2 atanh(s), with s = f / (2 + f).
  const V divisor = V(2.0F) + f;
  const V inverse = quotient(V(1.0F), divisor);
  const V s_high = high_half(f * inverse);
  const V divisor_high = high_half(divisor);
  const V divisor_low = f - as_written(divisor_high - V(2.0F));
  const V s_low = fma(-s_high, divisor_low, fma(-s_high, divisor_high, f)) * inverse;
  const V s = s_high + s_low;
  const V tail = polynomial(s * s, 0.666666627F, 0.400009722F, 0.284987688F, 0.242798775F);

  const V first = n * V(ln2_high);
  const V second = s_high + s_high;
  const V third = fma(tail, s * s * s, fma(n, V(ln2_low), s_low + s_low));
  const V high = high_half(first + second + third);
  return {high, as_written(as_written(as_written(first - high) + second) + third)};
}

// Rounds only once, in effect, so that a power that a float can hold comes out exactly.
template <class V>
ETCH_INLINE V precise_exp(V high, V low) {
  const V n = rounded((high + low) * V(log2_e));
  const V r_high = fma(n, V(-ln2_high), high);
  const V r_low = fma(n, V(-ln2_low), low);
  const V r = r_high + r_low;
  const V tail = polynomial(r, 0.5F, 0.166666657F, 0.041666463F, 0.00833357126F, 0.00139351015F,
                            0.000197395973F);
  const V leading = as_written(V(1.0F) + r_high);
  const V lost = as_written(as_written(V(1.0F) - leading) + r_high);
  return times_power_of_two(leading + fma(tail, r * r, lost + r_low), n);
}

// Long division, for any magnitudes.
ETCH_NOINLINE inline float remainder_by_digits(float dividend, float divisor) {
  if (!(dividend < positive_infinity() && divisor > 0)) return not_a_number();
  if (dividend < divisor) return dividend;
  const auto exponent_of = [](float value) {
    return at_least(bit_cast<std::uint32_t>(value) >> 23U, std::uint32_t{1});
  };
  const auto digits_of = [&](float value) {
    return bit_cast<std::uint32_t>(value) - ((exponent_of(value) - 1) << 23U);
  };
  const std::uint32_t modulus = digits_of(divisor);
  std::uint32_t rest = digits_of(dividend) % modulus;
  for (std::uint32_t left = exponent_of(dividend) - exponent_of(divisor); left > 0;) {
    const std::uint32_t step = at_most(left, std::uint32_t{8});
    rest = (rest << step) % modulus;
    left -= step;
  }
  return as_written(convert<float>(rest) * 0x1p-23F) * bit_cast<float>(exponent_of(divisor) << 23U);
}

}  // namespace detail

template <class V>
ETCH_INLINE V pow(V x, V y) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_pow(x, y);
  } else {
    const V a = abs(x);
    const detail::split_float<V> logarithm = detail::precise_log(a);
    const V of_extreme = select(a == V(0.0F), V(-positive_infinity()), a);
    const V estimate = y * select((a > V(0.0F)) && (a < V(positive_infinity())),
                                  logarithm.high + logarithm.low, of_extreme);
    const auto in_range = abs(estimate) < V(110.0F);
    const V y_high = high_half(y);
    const V magnitude = detail::precise_exp(
        select(in_range, y_high * logarithm.high, clamp(estimate, -110.0F, 110.0F)),
        select(in_range, fma(y - y_high, logarithm.high, y * logarithm.low), V(0.0F)));

    const V half = y * V(0.5F);
    const auto integral = nearest(y) == y;
    const V sign = select(integral && (nearest(half) != half) && (abs(y) >= V(1.0F)),
                          copysign(V(1.0F), x), V(1.0F));
    const auto is_one = (y == V(0.0F)) || (x == V(1.0F)) || ((a == V(1.0F)) && integral);
    const auto is_complex = !integral && (x < V(0.0F)) && (a < V(positive_infinity()));
    return select(is_complex, V(not_a_number()), select(is_one, V(1.0F), magnitude) * sign);
  }
}

// Exact, as C's is.
template <class V>
ETCH_INLINE V fmod(V x, V y) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_fmod(x, y);
  } else {
    const V a = abs(x);
    const V b = abs(y);
    const V ratio = quotient(a, b);
    if (any<V>(!((ratio < V(2048.0F)) && (a < V(0x1p127F)) && (b < V(positive_infinity()))))) {
      float parts[2][lanes<V>];
      store(parts[0], a);
      store(parts[1], b);
      for (int lane = 0; lane < lanes<V>; ++lane) {
        parts[0][lane] = detail::remainder_by_digits(parts[0][lane], parts[1][lane]);
      }
      return copysign(load<V>(parts[0]), x);
    }
    // The quotient may have been rounded up to a whole number, and is then one too many.
    const V closest = rounded(ratio);
    const V times = select(closest > ratio, closest - V(1.0F), closest);
    const V b_high = high_half(b);
    const V rest = fma(-times, as_written(b - b_high), fma(-times, b_high, a));
    return copysign(select(rest < V(0.0F), rest + b, rest), x);
  }
}

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_POWER_HPP

namespace etch::ETCH_BUILD::fn {

struct add : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) + simd::wrapping(b));
    } else {
      return simd::as_written(a + b);
    }
  }
};

struct subtract : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) - simd::wrapping(b));
    } else {
      return simd::as_written(a - b);
    }
  }
};

struct multiply : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      return static_cast<V>(simd::wrapping(a) * simd::wrapping(b));
    } else {
      return simd::as_written(a * b);
    }
  }
};

struct negate : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return subtract::apply(V{0}, a);
    } else {
      return -a;
    }
  }
};

// Integers truncate toward zero; x / 0 is 0, and the lowest value / -1 wraps to itself.
struct divide : exact_literals<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      if (b == 0) return 0;
      if (std::is_signed_v<V> && b == static_cast<V>(-1)) return negate::apply(a);
      return static_cast<V>(a / b);
    } else {
      return simd::quotient(a, b);
    }
  }
};

// Takes the sign of the dividend. For integers, x % 0 is 0.
struct fmod : exact_literals<on_numbers> {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    if constexpr (is_integer<V>) {
      if (b == 0 || (std::is_signed_v<V> && b == static_cast<V>(-1))) return 0;
      return static_cast<V>(a % b);
    } else {
      return simd::fmod(a, b);
    }
  }
};

// Takes the sign of the divisor.
struct mod : exact_literals<on_numbers> {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    const V rest = fmod::apply(a, b);
    if constexpr (is_integer<V>) {
      return rest != 0 && (rest > 0) != (b > 0) ? add::apply(rest, b) : rest;
    } else {
      const auto opposed = rest * simd::copysign(V(1.0F), b) < V(0.0F);
      return simd::copysign(simd::select(opposed, rest + b, rest), b);
    }
  }
};

struct square : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return multiply::apply(a, a);
  }
};

struct reciprocal : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return simd::quotient(V(1.0F), a);
  }
};

struct sqrt : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sqrt(a);
  }
};

struct abs : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return a > 0 || std::is_unsigned_v<V> ? a : negate::apply(a);
    } else {
      return simd::abs(a);
    }
  }
};

struct sign : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    if constexpr (is_integer<V>) {
      return a == 0 ? a : static_cast<V>(a > 0 ? 1 : -1);
    } else {
      return simd::select(detail::hidden_from_clang(simd::abs(a)) > V(0.0F),
                          simd::copysign(V(1.0F), a), a);
    }
  }
};

// A NaN in either operand of max or min is the result.
struct max : exact_literals<on_anything> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return simd::select(simd::is_nan(b), b, simd::at_least(a, b));
  }
};

struct min : exact_literals<on_anything> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return simd::select(simd::is_nan(b), b, simd::at_most(a, b));
  }
};

// Where the limits cross, the upper one wins.
struct clip : exact_literals<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V low, V high) {
    return simd::at_most(simd::at_least(a, low), high);
  }
};

// Halves go to the even neighbour.
struct round : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return simd::nearest(a);
  }
};

struct floor : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    const V rounded = simd::nearest(a);
    return simd::select(rounded > a, rounded - V(1.0F), rounded);
  }
};

struct ceil : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return -floor::apply(-a);
  }
};

template <class To>
struct cast : on_anything {
  template <class T>
  using result = To;
  template <class... T>
  static constexpr bool vectorised = false;
  template <class V>
  ETCH_INLINE static constexpr To apply(V a) {
    return convert<To>(a);
  }
};

}  // namespace etch::ETCH_BUILD::fn
#endif  // ETCH_EXPR_ARITHMETIC_HPP

namespace etch::ETCH_BUILD::fn {

template <class V>
ETCH_INLINE constexpr V constant(double value) {
  return V(static_cast<std::conditional_t<simd::is_vector<V>, float, V>>(value));
}

struct relu : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return simd::at_least(a, V(0));
  }
};

// With a tensor of slopes this is PRelu.
struct leaky_relu : on_numbers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V slope) {
    return simd::select(a > V(0), a, multiply::apply(a, slope));
  }
};

struct hard_sigmoid : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a, V slope, V offset) {
    return simd::clamp(simd::fma(a, slope, offset), 0.0F, 1.0F);
  }
};

struct hard_swish : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return a * hard_sigmoid::apply(a, V(1.0F) / V(6.0F), V(0.5F));
  }
};

struct softsign : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return a / (V(1.0F) + simd::abs(a));
  }
};

struct sigmoid : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sigmoid(a);
  }
};

struct silu : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return a / (V(1.0F) + simd::exp_of_normal_range(-a));
  }
};

struct softplus : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return relu::apply(a) + simd::log1p(simd::exp(-simd::abs(a)));
  }
};

struct mish : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return a * simd::tanh(softplus::apply(a));
  }
};

struct elu : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a, V alpha) {
    return simd::select(a < V(0.0F), alpha * simd::expm1(a), a);
  }
};

struct gelu : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    const V half = a * V(0.5F);
    return simd::fma(half, simd::erf(a * constant<V>(0.70710678118654752)), half);
  }
};

struct gelu_tanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
    const V slope =
        simd::fma(a * a, constant<V>(-0.0713548162726002), constant<V>(-1.5957691216057308));
    return a / (V(1.0F) + simd::exp_of_normal_range(a * slope));
  }
};

}  // namespace etch::ETCH_BUILD::fn
#endif  // ETCH_EXPR_ACTIVATION_HPP

#ifndef ETCH_EXPR_ELEMENTARY_HPP
#define ETCH_EXPR_ELEMENTARY_HPP
// Exponentials, logarithms, powers and the trigonometric and hyperbolic functions.

#ifndef ETCH_SIMD_HYPERBOLIC_HPP
#define ETCH_SIMD_HYPERBOLIC_HPP
// The hyperbolic functions and their inverses, in the manner of math.hpp, which has tanh.

namespace etch::ETCH_BUILD::simd {

namespace detail {

// log(1 + `small`) for moderate `x`; for a large one, whose square would overflow, log(2 x).
template <class V>
ETCH_INLINE V log1p_or_log_twice(V small, V x) {
  const auto large = x > V(0x1p26F);
  return log1p(select(large, x, small)) + select(large, V(0.693147181F), V(0.0F));
}

}  // namespace detail

template <class V>
ETCH_INLINE V sinh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_sinh(x);
  } else {
    const V a = abs(x);
    const V s = a * a;
    const V tail = polynomial(s, 0.166666672F, 0.00833331142F, 0.000198426351F, 2.78392508e-06F);
    const V half = detail::scaled_exp<-1>(a);
    return copysign(select(a < V(1.0F), fma(tail, s * a, a), half - V(0.25F) / half), x);
  }
}

template <class V>
ETCH_INLINE V cosh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_cosh(x);
  } else {
    const V half = detail::scaled_exp<-1>(abs(x));
    return half + V(0.25F) / half;
  }
}

template <class V>
ETCH_INLINE V asinh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_asinh(x);
  } else {
    const V a = abs(x);
    const V s = a * a;
    return copysign(detail::log1p_or_log_twice(a + s / (V(1.0F) + sqrt(V(1.0F) + s)), a), x);
  }
}

template <class V>
ETCH_INLINE V acosh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_acosh(x);
  } else {
    const V above = select(x < V(1.0F), V(not_a_number()), as_written(x - V(1.0F)));
    return detail::log1p_or_log_twice(above + sqrt(fma(above, above, above + above)), x);
  }
}

template <class V>
ETCH_INLINE V atanh(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_atanh(x);
  } else {
    const V a = abs(x);
    return copysign(log1p((a + a) / (V(1.0F) - a)) * V(0.5F), x);
  }
}

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_HYPERBOLIC_HPP

#ifndef ETCH_SIMD_TRIGONOMETRY_HPP
#define ETCH_SIMD_TRIGONOMETRY_HPP
// The trigonometric functions and their inverses, in the manner of math.hpp. Nothing here depends
// on `fma` being fused.

namespace etch::ETCH_BUILD::simd {

namespace detail {

inline constexpr float half_pi = 0x1.921fb6p0F;
inline constexpr float half_pi_low = -4.371139e-8F;

// Below this, the number of quarter turns has at most 12 bits.
inline constexpr float largest_plain_angle = 6400.0F;

// An angle as a number of quarter turns, which matters modulo 4, and a rest within pi / 4 of zero.
template <class V>
struct reduced_angle {
  V quarters;
  V rest;
};

// Multiplies by just those bits of 2 / pi that do not give whole turns, as Payne and Hanek do.
ETCH_NOINLINE inline reduced_angle<float> reduce_large_angle(float angle) {
  static constexpr std::uint32_t two_over_pi[] = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                                  0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  if (!(angle < positive_infinity())) return {0, not_a_number()};
  const auto bits = bit_cast<std::uint32_t>(angle);
  const std::uint32_t first_bit = (bits >> 23U) - 120;
  const auto times_word = [&](std::uint32_t word) {
    const std::uint32_t* const at = two_over_pi + first_bit / 32 + word;
    const std::uint64_t both = std::uint64_t{at[0]} << 32U | at[1];
    return (both << first_bit % 32 >> 32U) * ((bits & 0x7FFFFFU) | 0x800000U);
  };
  // Quarter turns, with two bits before the point.
  const std::uint64_t turns = (times_word(0) << 32U) + times_word(1) + (times_word(2) >> 32U);
  const auto nearest = static_cast<std::uint32_t>(((turns >> 61U) + 1) >> 1U);
  const auto rest = static_cast<std::int64_t>(turns << 2U);
  return {static_cast<float>(nearest), static_cast<float>(rest) * (half_pi * 0x1p-64F)};
}

// For an angle that is not negative.
template <class V>
ETCH_INLINE reduced_angle<V> reduce_angle(V angle) {
  const V quarters = rounded(angle * V(1 / half_pi));
  // pi / 2 in parts of 12 bits, whose products with the quarters are exact.
  const auto less = [quarters](V from, float part)
                        ETCH_LAMBDA { return fma(quarters, V(-part), from); };
  const V rest =
      less(less(less(less(angle, 0x1.922p0F), -0x1.2aep-18F), -0x1.deap-31F), 0x1.184698p-44F);
  if (!any<V>(angle > V(largest_plain_angle))) return {quarters, rest};

  float parts[3][lanes<V>];
  store(parts[0], angle);
  store(parts[1], quarters);
  store(parts[2], rest);
  for (int lane = 0; lane < lanes<V>; ++lane) {
    if (!(parts[0][lane] > largest_plain_angle)) continue;
    const reduced_angle<float> exact = reduce_large_angle(parts[0][lane]);
    parts[1][lane] = exact.quarters;
    parts[2][lane] = exact.rest;
  }
  return {load<V>(parts[1]), load<V>(parts[2])};
}

template <class V>
ETCH_INLINE V small_sin(V x) {
  const V s = x * x;
  return fma(polynomial(s, -0.166666672F, 0.0083333794F, -0.000198530659F, 2.83253803e-06F), s * x,
             x);
}

template <class V>
ETCH_INLINE V small_cos(V x) {
  return polynomial(x * x, 1.0F, -0.5F, 0.0416666456F, -0.00138873083F, 2.44321054e-05F);
}

template <class V>
ETCH_INLINE V sin_of(V quarters, V rest) {
  const V turn = fma(rounded(fma(quarters, V(0.25F), V(-0.125F))), V(-4.0F), quarters);  // -1 to 2
  const V value = select(abs(turn) == V(1.0F), small_cos(rest), small_sin(rest));
  return select(abs(turn - V(0.5F)) > V(1.0F), -value, value);
}

// asin of `a`, in [0, 1]: as it is below one half, and above that of the half angle from the top.
template <class V>
ETCH_INLINE V folded_asin(V a) {
  const auto high = a > V(0.5F);
  const V s = select(high, fma(a, V(-0.5F), V(0.5F)), a * a);
  const V x = select(high, sqrt(s), a);
  const V tail =
      polynomial(s, 0.166667536F, 0.0749525204F, 0.0454760417F, 0.0241520908F, 0.0422118045F);
  return fma(tail, s * x, x);
}

template <class V>
ETCH_INLINE V half_pi_minus(V x) {
  return V(half_pi) - as_written(x - V(half_pi_low));
}

}  // namespace detail

template <class V>
ETCH_INLINE V sin(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_sin(x);
  } else {
    const auto angle = detail::reduce_angle(abs(x));
    return detail::sin_of(angle.quarters, angle.rest) * copysign(V(1.0F), x);
  }
}

template <class V>
ETCH_INLINE V cos(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_cos(x);
  } else {
    const auto angle = detail::reduce_angle(abs(x));
    return detail::sin_of(angle.quarters + V(1.0F), angle.rest);
  }
}

template <class V>
ETCH_INLINE V tan(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_tan(x);
  } else {
    const auto angle = detail::reduce_angle(abs(x));
    const V halves = angle.quarters * V(0.5F);
    const auto odd = rounded(halves) != halves;
    const V sine = detail::small_sin(angle.rest);
    const V cosine = detail::small_cos(angle.rest);
    return select(odd, -cosine, sine) / select(odd, sine, cosine) * copysign(V(1.0F), x);
  }
}

template <class V>
ETCH_INLINE V asin(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_asin(x);
  } else {
    const V folded = detail::folded_asin(abs(x));
    return copysign(select(abs(x) > V(0.5F), detail::half_pi_minus(folded + folded), folded), x);
  }
}

template <class V>
ETCH_INLINE V acos(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_acos(x);
  } else {
    const V folded = detail::folded_asin(abs(x));
    const V from_top = detail::half_pi_minus(select(x < V(-0.5F), folded, copysign(folded, x)));
    return select(x > V(0.5F), folded, from_top) * select(abs(x) > V(0.5F), V(2.0F), V(1.0F));
  }
}

template <class V>
ETCH_INLINE V atan(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_atan(x);
  } else {
    const auto steep = abs(x) > V(1.0F);
    const V a = select(steep, V(1.0F) / abs(x), abs(x));
    const V s = a * a;
    const V tail = polynomial(s, -0.333331525F, 0.199937686F, -0.142110243F, 0.106658928F,
                              -0.0755199343F, 0.0432094261F, -0.0163665209F, 0.00292035984F);
    const V angle = fma(tail, s * a, a);
    return copysign(select(steep, detail::half_pi_minus(angle), angle), x);
  }
}

template <class V>
ETCH_INLINE V atan2(V y, V x) {
  if constexpr (std::is_same_v<V, double>) {
    return __builtin_atan2(y, x);
  } else {
    // Two zeros lie on the axis, and two infinities on the diagonal.
    const V on_diagonal = select(y == V(0.0F), V(0.0F), V(1.0F));
    const V angle = atan(select(abs(y) == abs(x), on_diagonal, quotient(abs(y), abs(x))));
    const V from_behind = V(2 * detail::half_pi) - as_written(angle - V(2 * detail::half_pi_low));
    return copysign(select(copysign(V(1.0F), x) < V(0.0F), from_behind, angle), y);
  }
}

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_TRIGONOMETRY_HPP

namespace etch::ETCH_BUILD::fn {

struct exp : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::exp(a);
  }
};

struct expm1 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::expm1(a);
  }
};

struct log : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::log(a);
  }
};

struct log10 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::log10(a);
  }
};

struct log1p : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::log1p(a);
  }
};

struct tanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::tanh(a);
  }
};

struct erf : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::erf(a);
  }
};

struct sin : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sin(a);
  }
};

struct cos : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::cos(a);
  }
};

struct tan : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::tan(a);
  }
};

struct asin : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::asin(a);
  }
};

struct acos : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::acos(a);
  }
};

struct atan : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::atan(a);
  }
};

struct atan2 : elementary {
  template <class V>
  ETCH_INLINE static V apply(V y, V x) {
    return simd::atan2(y, x);
  }
};

struct sinh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sinh(a);
  }
};

struct cosh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::cosh(a);
  }
};

struct asinh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::asinh(a);
  }
};

struct acosh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::acosh(a);
  }
};

struct atanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::atanh(a);
  }
};

// Integer powers wrap. A negative one truncates toward zero, so it is 0 unless the base is 1 or -1.
struct pow : exact_literals<on_numbers> {
  static constexpr int cost = costly;
  template <class V>
  ETCH_INLINE static V apply(V base, V exponent) {
    if constexpr (is_integer<V>) {
      if (sign::apply(exponent) != 1 && exponent != 0 && abs::apply(base) != 1) return 0;
      V result = 1;
      for (auto bits = simd::wrapping(exponent); bits != 0; bits >>= 1U) {
        if ((bits & 1U) != 0) result = multiply::apply(result, base);
        base = square::apply(base);
      }
      return result;
    } else {
      return simd::pow(base, exponent);
    }
  }
};

}  // namespace etch::ETCH_BUILD::fn
#endif  // ETCH_EXPR_ELEMENTARY_HPP

#ifndef ETCH_EXPR_LOGIC_HPP
#define ETCH_EXPR_LOGIC_HPP
// Comparison, logic, selection and operations on bits.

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

struct less : predicate<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) < detail::hidden_from_clang(b);
  }
};

struct less_equal : predicate<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) <= detail::hidden_from_clang(b);
  }
};

struct greater : predicate<on_numbers> {
  template <class V>
  ETCH_INLINE static constexpr auto apply(V a, V b) {
    return detail::hidden_from_clang(a) > detail::hidden_from_clang(b);
  }
};

struct greater_equal : predicate<on_numbers> {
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

struct logical_and : on_bools {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return a && b;
  }
};

struct logical_or : on_bools {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return a || b;
  }
};

struct logical_xor : on_bools {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return a != b;
  }
};

struct logical_not : on_bools {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return !a;
  }
};

struct where : exact_literals<on_anything> {
  static constexpr int conditions = 1;
  template <class Condition, class... T>
  static constexpr bool vectorised = on_anything::vectorised<T...>;
  template <class Mask, class V>
  ETCH_INLINE static constexpr V apply(Mask condition, V yes, V no) {
    return simd::select(condition, yes, no);
  }
};

struct bitwise_and : on_integers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return static_cast<V>(simd::wrapping(a) & simd::wrapping(b));
  }
};

struct bitwise_or : on_integers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return static_cast<V>(simd::wrapping(a) | simd::wrapping(b));
  }
};

struct bitwise_xor : on_integers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V b) {
    return static_cast<V>(simd::wrapping(a) ^ simd::wrapping(b));
  }
};

struct bitwise_not : on_integers {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return static_cast<V>(~simd::wrapping(a));
  }
};

// A distance that is negative, or the width of the type or more, shifts every bit out.
struct shift_left : exact_literals<on_integers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V distance) {
    if (simd::wrapping(distance) >= sizeof(V) * 8) return 0;
    return static_cast<V>(simd::wrapping(a) << simd::wrapping(distance));
  }
};

// Signed values keep their sign.
struct shift_right : exact_literals<on_integers> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V distance) {
    if (simd::wrapping(distance) >= sizeof(V) * 8)
      return static_cast<V>(a >> (sizeof(V) * 8 - 1) >> 1);
    return static_cast<V>(a >> simd::wrapping(distance));
  }
};

}  // namespace etch::ETCH_BUILD::fn
#endif  // ETCH_EXPR_LOGIC_HPP

namespace etch::ETCH_BUILD {

// NOLINTBEGIN(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define ETCH_FUNCTION(name)                                                  \
  template <class... Operands, detail::if_operands<Operands...> = 0>         \
  ETCH_INLINE auto name(Operands&&... operands) {                            \
    return detail::make_map<fn::name>(static_cast<Operands&&>(operands)...); \
  }

#define ETCH_UNARY(symbol, function)                            \
  template <class A, detail::if_operands<A> = 0>                \
  ETCH_INLINE auto operator symbol(A&& a) {                     \
    return detail::make_map<fn::function>(static_cast<A&&>(a)); \
  }

#define ETCH_BINARY(symbol, function)                                                \
  template <class A, class B, detail::if_operands<A, B> = 0>                         \
  ETCH_INLINE auto operator symbol(A&& a, B&& b) {                                   \
    return detail::make_map<fn::function>(static_cast<A&&>(a), static_cast<B&&>(b)); \
  }

#define ETCH_COMPOUND(symbol, function)                                           \
  template <class A, class B,                                                     \
            std::enable_if_t<is_expression<A> && detail::is_operand<B>, int> = 0> \
  ETCH_INLINE A&& operator symbol(A&& a, const B& b) {                            \
    a = detail::make_map<fn::function>(a, b);                                     \
    return static_cast<A&&>(a);                                                   \
  }
// NOLINTEND(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)

ETCH_UNARY(-, negate)
ETCH_UNARY(!, logical_not)
ETCH_UNARY(~, bitwise_not)

ETCH_BINARY(+, add)
ETCH_BINARY(-, subtract)
ETCH_BINARY(*, multiply)
ETCH_BINARY(/, divide)
ETCH_BINARY(%, fmod)
ETCH_BINARY(&, bitwise_and)
ETCH_BINARY(|, bitwise_or)
ETCH_BINARY(^, bitwise_xor)
ETCH_BINARY(<<, shift_left)
ETCH_BINARY(>>, shift_right)

ETCH_COMPOUND(+=, add)
ETCH_COMPOUND(-=, subtract)
ETCH_COMPOUND(*=, multiply)
ETCH_COMPOUND(/=, divide)
ETCH_COMPOUND(%=, fmod)
ETCH_COMPOUND(&=, bitwise_and)
ETCH_COMPOUND(|=, bitwise_or)
ETCH_COMPOUND(^=, bitwise_xor)
ETCH_COMPOUND(<<=, shift_left)
ETCH_COMPOUND(>>=, shift_right)

ETCH_BINARY(==, equal)
ETCH_BINARY(!=, not_equal)
ETCH_BINARY(<, less)
ETCH_BINARY(<=, less_equal)
ETCH_BINARY(>, greater)
ETCH_BINARY(>=, greater_equal)
ETCH_BINARY(&&, logical_and)
ETCH_BINARY(||, logical_or)

ETCH_FUNCTION(fmod)
ETCH_FUNCTION(mod)
ETCH_FUNCTION(square)
ETCH_FUNCTION(reciprocal)
ETCH_FUNCTION(sqrt)
ETCH_FUNCTION(abs)
ETCH_FUNCTION(sign)
ETCH_FUNCTION(max)
ETCH_FUNCTION(min)
ETCH_FUNCTION(clip)
ETCH_FUNCTION(round)
ETCH_FUNCTION(floor)
ETCH_FUNCTION(ceil)

ETCH_FUNCTION(is_nan)
ETCH_FUNCTION(is_inf)
ETCH_FUNCTION(logical_xor)

ETCH_FUNCTION(exp)
ETCH_FUNCTION(expm1)
ETCH_FUNCTION(log)
ETCH_FUNCTION(log10)
ETCH_FUNCTION(log1p)
ETCH_FUNCTION(tanh)
ETCH_FUNCTION(erf)
ETCH_FUNCTION(sin)
ETCH_FUNCTION(cos)
ETCH_FUNCTION(tan)
ETCH_FUNCTION(asin)
ETCH_FUNCTION(acos)
ETCH_FUNCTION(atan)
ETCH_FUNCTION(atan2)
ETCH_FUNCTION(sinh)
ETCH_FUNCTION(cosh)
ETCH_FUNCTION(asinh)
ETCH_FUNCTION(acosh)
ETCH_FUNCTION(atanh)
ETCH_FUNCTION(pow)

ETCH_FUNCTION(relu)
ETCH_FUNCTION(leaky_relu)
ETCH_FUNCTION(hard_sigmoid)
ETCH_FUNCTION(hard_swish)
ETCH_FUNCTION(softsign)
ETCH_FUNCTION(sigmoid)
ETCH_FUNCTION(silu)
ETCH_FUNCTION(softplus)
ETCH_FUNCTION(mish)
ETCH_FUNCTION(elu)
ETCH_FUNCTION(gelu)
ETCH_FUNCTION(gelu_tanh)

#undef ETCH_FUNCTION
#undef ETCH_UNARY
#undef ETCH_BINARY
#undef ETCH_COMPOUND

template <class Condition, class Yes, class No, detail::if_operands<Condition, Yes, No> = 0>
ETCH_INLINE auto where(Condition&& condition, Yes&& yes, No&& no) {
  return detail::make_map<fn::where>(
      detail::typed_node<std::decay_t<Condition>>(static_cast<Condition&&>(condition)),
      static_cast<Yes&&>(yes), static_cast<No&&>(no));
}

template <class To, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto cast(Operand&& operand) {
  if constexpr (std::is_same_v<To, dtype_of<Operand>>) {
    return detail::as_node(static_cast<Operand&&>(operand));
  } else {
    return detail::make_map<fn::cast<To>>(static_cast<Operand&&>(operand));
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_EXPR_OPERATORS_HPP

#ifndef ETCH_EXPR_REDUCTIONS_HPP
#define ETCH_EXPR_REDUCTIONS_HPP
// Reductions over any axes, or over all when none is named. Reduced axes stay, with extent 1.

#ifndef ETCH_EXPR_SHORT_LINES_HPP
#define ETCH_EXPR_SHORT_LINES_HPP
// Reductions of many lines with a few elements each, such as the parts of complex numbers or the
// colours of pixels. The length is a constant, so a line is a few instructions with no loop.

#ifndef ETCH_EXPR_LINES_HPP
#define ETCH_EXPR_LINES_HPP
// Runs a computation that passes along some axes, such as a sum or a softmax, at every position of
// the other axes. Vectors lie along whichever axis is innermost in memory: along the pass, where
// their lanes are folded at the end, or across it, where each lane is a line of its own.

#ifndef ETCH_EXPR_CASCADE_HPP
#define ETCH_EXPR_CASCADE_HPP
// A float stops growing once it is some millions of times its next term, and drifts long before
// that. So a long sum is taken in blocks, and the blocks' sums in groups.

namespace etch::ETCH_BUILD::detail {

// The most terms that one accumulator takes, give or take a row.
inline constexpr index_t cascade_block = 1024;

template <class F, class V>
inline constexpr bool needs_cascade = std::is_same_v<F, fn::add> && !std::is_integral_v<V>;

// Says when a level of the sum is full.
class cascade_count {
 public:
  ETCH_INLINE bool fills_block(index_t terms) { return fills(terms_, terms); }
  ETCH_INLINE bool fills_group() { return fills(blocks_, 1); }

 private:
  ETCH_INLINE static bool fills(index_t& count, index_t more) {
    count += more;
    if (count < cascade_block) return false;
    count = 0;
    return true;
  }

  index_t terms_ = 0;
  index_t blocks_ = 0;
};

// Independent accumulators, which hide the latency of F.
template <class F, class V>
class accumulators {
 public:
  static constexpr int count = 4;

  ETCH_INLINE explicit accumulators(V identity)
      : parts_{identity, identity, identity, identity}, group_(identity), earlier_(identity) {}

  ETCH_INLINE void add(int part, V term) { parts_[part] = F::apply(parts_[part], term); }

  // Calls `add_terms(begin, end)` for pieces of a row, in which `width` terms lie side by side.
  template <class AddTerms>
  ETCH_INLINE void add_row(index_t length, index_t width, AddTerms add_terms) {
    if constexpr (needs_cascade<F, V>) {
      for (index_t begin = 0, end = 0; begin < length; begin = end) {
        end = min_of(begin + cascade_block * width, length);
        add_terms(begin, end);
        if (counted_.fills_block(ceil_div(end - begin, width))) carry();
      }
    } else {
      add_terms(0, length);
    }
  }

  [[nodiscard]] ETCH_INLINE V total() const {
    if constexpr (needs_cascade<F, V>) return F::apply(F::apply(block(), group_), earlier_);
    return block();
  }

 private:
  [[nodiscard]] ETCH_INLINE V block() const {
    return F::apply(F::apply(parts_[0], parts_[1]), F::apply(parts_[2], parts_[3]));
  }

  ETCH_INLINE void carry() {
    group_ = F::apply(group_, block());
    parts_[0] = parts_[1] = parts_[2] = parts_[3] = V(0.0F);
    if (!counted_.fills_group()) return;
    earlier_ = F::apply(earlier_, group_);
    group_ = V(0.0F);
  }

  V parts_[count];
  V group_;
  V earlier_;
  cascade_count counted_;
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_CASCADE_HPP

namespace etch::ETCH_BUILD::detail {

// What a pass sees: one line, or several side by side. A `step` is a position on it, where
// `step.read<Program, First>()` gives the program at slot First and `step.write(v)` sets slot 0.
template <class V, class Modes, int Slots, class Count>
struct line_step {
  const addresses<Slots>& at;
  const index_t* byte_strides;
  index_t column;
  Count count;

  template <class Program, int First>
  [[nodiscard]] ETCH_INLINE V read() const {
    return detail::read<V>(cursor<Program, First, Modes>(at.of, byte_strides), column, count);
  }

  template <class T>
  ETCH_INLINE void write(V value) const {
    const index_t stride =
        Modes::of[0] == access::strided ? byte_strides[0] / index_t{sizeof(T)} : 1;
    simd::scatter(at.template as<T>(0) + column * stride, stride, value, count);
  }
};

template <class V, class Modes, int Slots, int Rank, int Outer>
struct lengthwise_line {
  using value = V;
  template <class Count>
  using step = line_step<V, Modes, Slots, Count>;

  const loop_nest<Slots, Rank>& nest;
  addresses<Slots> start;

  template <class Body>
  ETCH_INLINE void each(Body body) const {
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      simd::for_each_vector<V>(nest.extent[Rank - 1], [&](index_t column, auto count) ETCH_LAMBDA {
        body(step<decltype(count)>{at, nest.byte_stride[Rank - 1], column, count});
      });
    });
  }

  // Combines `term(step)` over the line with F. Every lane of the result holds the answer.
  template <class F, class Term>
  ETCH_INLINE V reduce(V identity, Term term) const {
    constexpr index_t lanes = simd::lanes<V>;
    const index_t* const strides = nest.byte_stride[Rank - 1];
    accumulators<F, V> sums(identity);
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      sums.add_row(nest.extent[Rank - 1], lanes, [&](index_t done, index_t end) ETCH_LAMBDA {
        constexpr int parts = accumulators<F, V>::count;
        for (; done + parts * lanes <= end; done += parts * lanes) {
          ETCH_UNROLL
          for (int part = 0; part < parts; ++part)
            sums.add(part, term(step<simd::whole>{at, strides, done + part * lanes, {}}));
        }
        simd::for_each_vector<V>(end - done, [&](index_t column, auto count) ETCH_LAMBDA {
          const V terms = term(step<decltype(count)>{at, strides, done + column, count});
          sums.add(0, simd::keep_first(terms, count, identity));
        });
      });
    });
    const V all = sums.total();
    return V(simd::fold(all, [](auto a, auto b) ETCH_LAMBDA { return F::apply(a, b); }));
  }

  // Stores one value for the whole line.
  template <class T>
  ETCH_INLINE void finish(V result) const {
    *start.template as<T>(0) = simd::fold(result, [](auto a, auto /*b*/) ETCH_LAMBDA { return a; });
  }
};

template <class V, class Modes, int Slots, int Rank, int Outer, class Count>
struct crosswise_lines {
  using value = V;
  using step = line_step<V, Modes, Slots, Count>;

  const loop_nest<Slots, Rank>& nest;
  addresses<Slots> start;
  index_t column;
  Count count;

  template <class Body>
  ETCH_INLINE void each(Body body) const {
    nest.template for_each<Outer, Rank>(
        start, [&](const addresses<Slots>& at) ETCH_LAMBDA { body(step_at(at)); });
  }

  template <class F, class Term>
  ETCH_INLINE V reduce(V identity, Term term) const {
    accumulators<F, V> sums(identity);
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      const auto term_at = [&](index_t position) ETCH_LAMBDA {
        return term(step_at(at.advanced(nest.byte_stride[Rank - 1], position)));
      };
      sums.add_row(nest.extent[Rank - 1], 1, [&](index_t done, index_t end) ETCH_LAMBDA {
        constexpr int parts = accumulators<F, V>::count;
        for (; done + parts <= end; done += parts) {
          ETCH_UNROLL
          for (int part = 0; part < parts; ++part) sums.add(part, term_at(done + part));
        }
        for (; done < end; ++done) sums.add(0, term_at(done));
      });
    });
    return sums.total();
  }

  template <class T>
  ETCH_INLINE void finish(V result) const {
    step_at(start).template write<T>(result);
  }

 private:
  [[nodiscard]] ETCH_INLINE step step_at(const addresses<Slots>& at) const {
    return {at, nest.byte_stride[Outer - 1], column, count};
  }
};

// A pass may have a way of its own to cross a whole row of lines: see `reduction_pass`.
template <class Pass, class = void>
inline constexpr bool streams_rows = false;
template <class Pass>
inline constexpr bool streams_rows<Pass, std::enable_if_t<Pass::streams_rows>> = true;

// The loops of a pass, which all shapes share. The first Outer loops go from line to line.
template <class V, class Pass, class Modes, bool Lengthwise, int Outer, bool HasCaches>
struct line_kernel {
  Pass pass;

  template <int Slots, int Rank>
  ETCH_NOINLINE void operator()(const loop_nest<Slots, Rank>& loops,
                                const addresses<Slots>& start) const {
    // Copies, which the stores cannot be taken to change.
    const loop_nest<Slots, Rank> nest = loops;
    const Pass local = pass;
    nest.template for_each<0, Outer - (Lengthwise ? 0 : 1)>(
        addresses<Slots>(start), [&](const addresses<Slots>& at) ETCH_LAMBDA {
          if constexpr (Lengthwise) {
            local(lengthwise_line<V, Modes, Slots, Rank, Outer>{nest, at});
          } else if constexpr (HasCaches && streams_rows<Pass> && !Modes::any_strided) {
            local.template stream<V, Modes, Outer>(nest, at);
          } else {
            simd::for_each_vector<V>(
                nest.extent[Outer - 1], [&](index_t column, auto count) ETCH_LAMBDA {
                  local(crosswise_lines<V, Modes, Slots, Rank, Outer, decltype(count)>{
                      nest, at, column, count});
                });
          }
        });
  }
};

// The slot with the most axes decides the order of the loops.
constexpr dims loop_order(const node_form& source) {
  int most = -1;
  dims order;
  for (int slot = 0; slot < source.slots; ++slot) {
    int moving = 0;
    for (const index_t stride : source.layouts[slot].strides) moving += stride != 0 ? 1 : 0;
    if (moving > most) order = rules::memory_order(source.layouts[slot]);
    most = moving > most ? moving : most;
  }
  return order;
}

// Many lines that are much shorter than a vector do better side by side, even from strided memory.
constexpr bool runs_lengthwise(const dims& extents, const dims& order, axis_set axes) {
  const bool crowded = element_count(rules::reduce(extents, ~axes)) <= 4 &&
                       element_count(rules::reduce(extents, axes)) >= 16;
  return order.rank == 0 || (contains(axes, order[order.rank - 1]) && !crowded);
}

// Passes along Axes of Source. Slot 0 is the destination, and Source's slots come next.
template <axis_set Axes, class Destination, class Source, class... Others>
struct lines {
  using shape_type = shape_of<Source>;
  using bound_type = binding<shape_type, Destination, Source, Others...>;

  static constexpr dims order = loop_order(form_of<Source>);
  static constexpr auto plan =
      plan_loops<bound_type::slots>(bound_type::layouts, shape_type::extents, order, Axes);
  static constexpr bool lengthwise = runs_lengthwise(shape_type::extents, order, Axes);

  template <class T, class Context, class Pass>
  ETCH_INLINE static void run(Context& context, const Pass& pass, const Destination& destination,
                              const Source& source, const Others&... others) {
    using backend = typename Context::backend;
    using V = simd::vector_of<backend, T>;
    using modes = modes_along<plan, (lengthwise ? plan.rank : plan.outer_rank) - 1>;
    const line_kernel<V, Pass, modes, lengthwise, plan.outer_rank, backend::has_caches> kernel{
        pass};
    run_kernel(context, kernel, lengthwise ? 1 : split_granule, destination, source, others...);
  }

  // Workers take multiples of `granule` lines.
  template <class Context, class Kernel>
  ETCH_INLINE static void run_kernel(Context& context, const Kernel& kernel,
                                     [[maybe_unused]] index_t granule,
                                     const Destination& destination, const Source& source,
                                     const Others&... others) {
    bound_type bound;
    bound.bind(context, destination, source, others...);
    const auto& nest = bound.template nest<plan>(extents_of(source));
    if constexpr (Context::backend::workers > 1) {
      // It goes over its elements more than once.
      run_split<plan.outer_rank>(context, nest, bound.start(), Source::program::cost + 4, granule,
                                 kernel);
    } else {
      kernel(nest, bound.start());
    }
  }
};

// The number of elements along `axes`.
constexpr index_t count_along(const dims& extents, axis_set axes) {
  return element_count(rules::reduce(extents, ~axes));
}

template <axis_set Axes, class Node>
ETCH_INLINE index_t line_length([[maybe_unused]] const Node& source) {
  if constexpr (Node::shape_type::is_static) {
    return std::integral_constant<index_t, count_along(Node::shape_type::extents, Axes)>::value;
  } else {
    return count_along(source.extents(), Axes);
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_LINES_HPP

namespace etch::ETCH_BUILD::detail {

// Reduces one line for each lane, from lines that lie end to end in `terms`.
template <class F, class V, int Length, int... Index>
ETCH_INLINE V reduce_packed(const V (&terms)[Length],
                            std::integer_sequence<int, Index...> /*all*/) {
  if constexpr (Length == 1) {
    return terms[0];
  } else if constexpr (Length % 2 == 0) {
    V pairs[Length / 2];
    ETCH_UNROLL
    for (int pair = 0; pair < Length / 2; ++pair) {
      pairs[pair] = F::apply(simd::every_other<0>(terms[2 * pair], terms[2 * pair + 1]),
                             simd::every_other<1>(terms[2 * pair], terms[2 * pair + 1]));
    }
    return reduce_packed<F>(pairs, std::make_integer_sequence<int, Length / 2>{});
  } else {
    const V columns[] = {simd::detail::merged<simd::lanes<V>, Length, Index, Length - 1>(terms)...};
    V result = columns[0];
    ETCH_UNROLL
    for (int term = 1; term < Length; ++term) result = F::apply(result, columns[term]);
    return result;
  }
}

// The last loop runs along a line, and the one before it from line to line.
template <class V, class F, bool Mean, class Program, int Length>
struct short_reduction {
  using T = typename Program::value_type;

  template <class U>
  ETCH_INLINE static U finished(U result) {
    if constexpr (Mean) result = fn::divide::apply(result, U(static_cast<T>(Length)));
    return result;
  }

  // For any layout. Each lane is a line, and Modes lead from one line to the next.
  template <class Modes>
  struct side_by_side {
    template <int Slots, int Rank>
    ETCH_NOINLINE void operator()(const loop_nest<Slots, Rank>& loops,
                                  const addresses<Slots>& start) const {
      const loop_nest<Slots, Rank> nest = loops;
      nest.template for_each<0, Rank - 2>(
          addresses<Slots>(start), [&](const addresses<Slots>& at) ETCH_LAMBDA {
            const auto reduce = [&](index_t line, auto count) ETCH_LAMBDA {
              using step = line_step<V, Modes, Slots, decltype(count)>;
              const index_t* const across = nest.byte_stride[Rank - 2];
              V result = step{at, across, line, count}.template read<Program, 1>();
              ETCH_UNROLL
              for (int term = 1; term < Length; ++term) {
                const addresses<Slots> next = at.advanced(nest.byte_stride[Rank - 1], term);
                result =
                    F::apply(result, step{next, across, line, count}.template read<Program, 1>());
              }
              step{at, across, line, count}.template write<T>(finished(result));
            };
            const index_t lines = nest.extent[Rank - 2];
            index_t done = 0;
            if constexpr (simd::has_shuffle<V> && Length == 2 && !Modes::any_strided) {
              // So little work would wait on the loop itself.
              for (constexpr index_t block = 4 * V::lanes; done + block <= lines; done += block) {
                ETCH_UNROLL
                for (index_t line = 0; line < block; line += V::lanes)
                  reduce(done + line, simd::whole{});
              }
            }
            simd::for_each_vector<V>(lines - done, [&](index_t line, auto count)
                                                       ETCH_LAMBDA { reduce(done + line, count); });
          });
    }
  };

  // For lines that lie end to end in the Packed slots, and are all alike in the others. The program
  // then runs on whole vectors, before any shuffle. Modes lead along a line. Bytes is the size of
  // the Packed slots' elements, or 0 if they differ.
  template <class Modes, slot_set Packed, index_t Bytes>
  struct end_to_end {
    template <int Slots, int Rank>
    ETCH_NOINLINE void operator()(const loop_nest<Slots, Rank>& loops,
                                  const addresses<Slots>& start) const {
      const loop_nest<Slots, Rank> nest = loops;
      if (nest.size() == 0) return;
      nest.template for_each<0, Rank - 2>(
          addresses<Slots>(start), [&](const addresses<Slots>& at) ETCH_LAMBDA {
            const index_t lines = nest.extent[Rank - 2];
            const index_t* const along = nest.byte_stride[Rank - 1];
            index_t line = 0;
            if constexpr (simd::is_vector<V>) line = whole_vectors(at, along, lines);
            for (; line < lines; ++line) {
              const cursor<Program, 1, Modes> reader(moved(at, along, line).of, along);
              T result = reader.at(0, no_accumulator{});
              ETCH_UNROLL
              for (int term = 1; term < Length; ++term) {
                result = F::apply(result, reader.at(term, no_accumulator{}));
              }
              at.template as<T>(0)[line] = finished(result);
            }
          });
    }

   private:
    template <int Slots>
    ETCH_INLINE static addresses<Slots> moved(addresses<Slots> at, const index_t* along,
                                              index_t lines) {
      ETCH_UNROLL
      for (int slot = 1; slot < Slots; ++slot) {
        if (contains(Packed, slot))
          at.of[slot] += lines * Length * (Bytes > 0 ? Bytes : along[slot]);
      }
      return at;
    }

    // Gives the number of lines that it has done.
    template <int Slots>
    ETCH_INLINE static index_t whole_vectors(addresses<Slots> at, const index_t* along,
                                             index_t lines) {
      constexpr int lanes = simd::lanes<V>;
      float repeated[Slots][Length * lanes];
      ETCH_UNROLL
      for (int slot = 1; slot < Slots; ++slot) {
        if (contains(Packed, slot) || Modes::of[slot] == access::broadcast) continue;
        for (int next = 0; next < Length * lanes; ++next) {
          repeated[slot][next] = at.template as<const float>(slot)[next % Length];
        }
        at.of[slot] = untyped(repeated[slot]);
      }
      index_t line = 0;
      for (; line + lanes <= lines; line += lanes) {
        const cursor<Program, 1, Modes> reader(moved(at, along, line).of, along);
        V terms[Length];
        ETCH_UNROLL
        for (int part = 0; part < Length; ++part) {
          terms[part] = read<V>(reader, part * lanes, simd::whole{});
        }
        simd::store(at.template as<T>(0) + line,
                    finished(reduce_packed<F>(terms, std::make_integer_sequence<int, Length>{})));
      }
      return line;
    }
  };
};

// The slots in which lines lie end to end, or none if some other slot differs from line to line.
template <int Slots>
constexpr slot_set packed_slots(const loop_plan<Slots>& plan, index_t length) {
  const int along = plan.rank - 1;
  if (Slots > 32 || plan.mode(0, along - 1) != access::contiguous) return 0;
  slot_set packed = 0;
  for (int slot = 1; slot < Slots; ++slot) {
    const access mode = plan.mode(slot, along);
    if (mode == access::contiguous && plan.runs_on(slot, along, length)) {
      packed |= only(slot);
    } else if (plan.mode(slot, along - 1) != access::broadcast ||
               (mode != access::contiguous && mode != access::broadcast)) {
      return 0;
    }
  }
  return packed;
}

template <int Slots>
constexpr index_t common_bytes(const loop_plan<Slots>& plan, slot_set slots) {
  const index_t bytes = plan.layout_of(__builtin_ctz(slots)).element_bytes;
  for (int slot = 1; slot < Slots; ++slot) {
    if (contains(slots, slot) && plan.layout_of(slot).element_bytes != bytes) return 0;
  }
  return bytes;
}

template <class Backend, axis_set Axes, class Destination, class Source>
struct short_lines {
  using all = lines<Axes, Destination, Source>;
  using program = typename Source::program;
  using T = typename program::value_type;
  using V = simd::vector_of<Backend, T>;
  static constexpr dims extents = shape_of<Source>::extents;
  static constexpr int along = all::plan.rank - 1;
  static constexpr index_t length = all::plan.extent(extents, along);

  static constexpr bool is_short = all::plan.outer_rank == along && length >= 2 && length <= 16 &&
                                   bound_of(all::plan.extent(extents, along - 1)) >= 16 &&
                                   (program::cost < fn::costly || length == 2);
  static constexpr slot_set packed = is_short ? packed_slots(all::plan, length) : 0;
  // An odd factor of the length takes its square in shuffles.
  static constexpr bool shuffles =
      simd::has_shuffle<V> && program::all_vectorised && (length % 2 == 0 || length <= 7);
  static constexpr bool applies =
      is_short && (length <= 4 || (packed != 0 && shuffles) ||
                   (Backend::has_caches && length <= 8 && (packed != 0 || !all::lengthwise)));

  template <class F, bool Mean, class Context>
  ETCH_INLINE static void reduce(Context& context, const Destination& destination,
                                 const Source& source) {
    if constexpr (packed != 0) {
      using kernels = short_reduction<std::conditional_t<shuffles, V, T>, F, Mean, program, length>;
      using kernel = typename kernels::template end_to_end<modes_along<all::plan, along>, packed,
                                                           common_bytes(all::plan, packed)>;
      all::run_kernel(context, kernel{}, split_granule, destination, source);
    } else {
      using kernels = short_reduction<V, F, Mean, program, length>;
      using kernel = typename kernels::template side_by_side<modes_along<all::plan, along - 1>>;
      all::run_kernel(context, kernel{}, split_granule, destination, source);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_SHORT_LINES_HPP

namespace etch::ETCH_BUILD {

namespace detail {

template <class F, class T>
constexpr T identity_of() {
  using limits = std::numeric_limits<T>;
  if constexpr (is_float<T> && (std::is_same_v<F, fn::max> || std::is_same_v<F, fn::min>)) {
    return special_float(std::is_same_v<F, fn::max> ? 0xFF800000 : 0x7F800000);
  } else if constexpr (std::is_same_v<F, fn::max>) {
    return limits::lowest();
  } else if constexpr (std::is_same_v<F, fn::min>) {
    return limits::max();
  } else {
    return static_cast<T>(std::is_same_v<F, fn::multiply> ? 1 : 0);
  }
}

template <class F, bool Mean, class Program>
struct reduction_pass {
  using T = typename Program::value_type;
  index_t length;  // of a line

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    const auto input = [](const auto& step)
                           ETCH_LAMBDA { return step.template read<Program, 1>(); };
    line.template finish<T>(finished(line.template reduce<F>(V(identity_of<F, T>()), input)));
  }

  // Walking down one column at a time would use a fraction of each cache line. This takes a few
  // rows at a time, from left to right, and keeps the running results on the stack.
  static constexpr bool streams_rows = Program::cost < fn::costly;

  template <class V, class Modes, int Outer, int Slots, int Rank>
  ETCH_INLINE void stream(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start) const {
    constexpr index_t most_columns = 1024;
    constexpr index_t most_rows = 8;
    constexpr int group = simd::is_vector<V> ? 4 : 8;
    constexpr index_t lanes = simd::lanes<V>;
    const index_t* const across = nest.byte_stride[Outer - 1];
    const index_t* const down = nest.byte_stride[Rank - 1];
    for (index_t left = 0; left < nest.extent[Outer - 1]; left += most_columns) {
      const index_t columns = min_of(most_columns, nest.extent[Outer - 1] - left);
      // The running results, and for a long sum the two levels above them.
      alignas(V) T levels[needs_cascade<F, V> ? 3 : 1][most_columns];
      T* const results = levels[0];
      const bool is_long = needs_cascade<F, V> && length > cascade_block;
      for (int level = 0; level < (is_long ? 3 : 1); ++level) {
        for (index_t column = 0; column < columns; column += lanes)
          simd::store(levels[level] + column, V(identity_of<F, T>()));
      }
      const auto move_up = [&](int from, int to) ETCH_LAMBDA {
        if constexpr (needs_cascade<F, V>) {
          for (index_t column = 0; column < columns; ++column)
            levels[to][column] += std::exchange(levels[from][column], T{0});
        }
      };
      cascade_count counted;
      nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
        for (index_t top = 0; top < nest.extent[Rank - 1]; top += most_rows) {
          const index_t rows = min_of(most_rows, nest.extent[Rank - 1] - top);
          const addresses<Slots> corner = at.advanced(down, top);
          index_t done = 0;
          for (; done + group * lanes <= columns; done += group * lanes) {
            add_rows<V, Modes, group>(results + done, corner, across, down, rows, left + done,
                                      simd::whole{});
          }
          simd::for_each_vector<V>(columns - done, [&](index_t column, auto count) ETCH_LAMBDA {
            add_rows<V, Modes, 1>(results + done + column, corner, across, down, rows,
                                  left + done + column, count);
          });
          if (!is_long || !counted.fills_block(rows)) continue;
          move_up(0, 1);
          if (counted.fills_group()) move_up(1, 2);
        }
      });
      if (is_long) {
        move_up(1, 0);
        move_up(2, 0);
      }
      simd::for_each_vector<V>(columns, [&](index_t column, auto count) ETCH_LAMBDA {
        line_step<V, Modes, Slots, decltype(count)>{start, across, left + column, count}
            .template write<T>(finished(simd::load<V>(results + column)));
      });
    }
  }

 private:
  template <class V>
  [[nodiscard]] ETCH_INLINE V finished(V result) const {
    if constexpr (Mean) result = fn::divide::apply(result, V(static_cast<T>(length)));
    return result;
  }

  template <class V, class Modes, int Vectors, int Slots, class Count>
  ETCH_INLINE static void add_rows(T* results, const addresses<Slots>& corner,
                                   const index_t* across, const index_t* down, index_t rows,
                                   index_t column, Count count) {
    constexpr index_t lanes = simd::lanes<V>;
    // Rows join in index order, as in NumPy and ONNX Runtime. A variance taken as a difference of
    // such sums is ill-conditioned, and agrees with theirs only if it rounds as they do.
    V sums[Vectors];
    ETCH_UNROLL
    for (int part = 0; part < Vectors; ++part) sums[part] = simd::load<V>(results + part * lanes);
    for (index_t row = 0; row < rows; ++row) {
      const cursor<Program, 1, Modes> source(corner.advanced(down, row).of, across);
      ETCH_UNROLL
      for (int part = 0; part < Vectors; ++part) {
        sums[part] = F::apply(sums[part], read<V>(source, column + part * lanes, count));
      }
    }
    ETCH_UNROLL
    for (int part = 0; part < Vectors; ++part) simd::store(results + part * lanes, sums[part]);
  }
};

template <axis_set Axes, class Source>
struct reducing_operator : operator_defaults {
  static constexpr dims declared = rules::reduce(shape_of<Source>::extents, Axes);
  using shape_type = shape_from<declared>;
  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }
  static dims extents(const Source& source) { return rules::reduce(extents_of(source), Axes); }
};

template <class F, bool Mean, axis_set Axes, class Source>
struct reduction : reducing_operator<Axes, Source> {
  using value_type = dtype_of<Source>;

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    using few = short_lines<typename Context::backend, Axes, Destination, Source>;
    if constexpr (few::applies) {
      few::template reduce<F, Mean>(context, destination, source);
    } else {
      const reduction_pass<F, Mean, typename Source::program> pass{line_length<Axes>(source)};
      lines<Axes, Destination, Source>::template run<value_type>(context, pass, destination,
                                                                 source);
    }
  }
};

template <class Operand, index_t... Axes>
inline constexpr axis_set named_or_all =
    sizeof...(Axes) == 0 ? all_axes(rank_of<Operand>)
                         : rules::as_set(dims_of<Axes...>, rank_of<Operand>);

template <class F, bool Mean, axis_set Axes, class Operand>
ETCH_INLINE auto reduce_over(Operand&& operand) {
  using T = dtype_of<Operand>;
  using wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
  if constexpr (!keeps_dtype_rules<F, T, Operand>()) {
    return ill_formed{};
  } else if constexpr (is_half<T> || (Mean && is_integer<T> && sizeof(T) < sizeof(wide))) {
    using accumulator = std::conditional_t<is_half<T>, float, wide>;
    return cast<T>(reduce_over<F, Mean, Axes>(cast<accumulator>(static_cast<Operand&&>(operand))));
  } else {
    using source = node_of<Operand>;
    return computed<reduction<F, Mean, Axes, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  }
}

template <class F, bool Mean, index_t... Axes, class Operand>
ETCH_INLINE auto reduce(Operand&& operand) {
  if constexpr (has_axes<Operand, Axes...>()) {
    return reduce_over<F, Mean, named_or_all<Operand, Axes...>>(static_cast<Operand&&>(operand));
  } else {
    return ill_formed{};
  }
}

// The position, counted in row-major order over Axes, of the first or last extreme. A NaN is the
// extreme wherever there is one.
template <class Better, bool Last, axis_set Axes, class Source>
struct arg_reduction : reducing_operator<Axes, Source> {
  using value_type = std::int64_t;

  static status check(const Source& source) { return require(line_length<Axes>(source) > 0); }

  template <class Destination>
  static constexpr auto plan = plan_loops<Source::program::slots + 1>(
      binding<shape_of<Source>, Destination, Source>::layouts, shape_of<Source>::extents,
      row_major_order::of(rank_of<Source>), Axes);

  template <class Context, class Destination>
  static void compute(Context& context, const Destination& destination, const Source& source) {
    using T = computed_as<dtype_of<Source>>;
    using reader = cursor<typename Source::program, 1, all_broadcast<Source::program::slots + 1>>;
    constexpr int outer = plan<Destination>.outer_rank;
    binding<shape_of<Source>, Destination, Source> bound;
    bound.bind(context, destination, source);
    const auto& nest = bound.template nest<plan<Destination>>(extents_of(source));
    nest.template for_each<0, outer>(bound.start(), [&](const auto& line) {
      T best{};
      value_type found = 0;
      value_type position = 0;
      nest.template for_each<outer, plan<Destination>.rank>(line, [&](const auto& at) {
        const T next = reader(at.of, nullptr).at(0, no_accumulator{});
        const bool ties = next == best || (simd::is_nan(next) && simd::is_nan(best));
        if (position == 0 || (ties ? Last : Better::apply(next, best) || simd::is_nan(next))) {
          best = next;
          found = position;
        }
        ++position;
      });
      *line.template as<dtype_of<Destination>>(0) = found;
    });
  }
};

template <class Better, bool Last, index_t... Axes, class Operand>
ETCH_INLINE auto arg_reduce(Operand&& operand) {
  if constexpr (has_axes<Operand, Axes...>()) {
    using source = node_of<Operand>;
    constexpr axis_set reduced = named_or_all<Operand, Axes...>;
    static_assert(count_along(shape_of<Operand>::extents, reduced) > 0,
                  "etch: an empty axis has no largest or smallest element");
    return computed<arg_reduction<Better, Last, reduced, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ETCH_REDUCTION(name, maker, ...)                                         \
  template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>    \
  ETCH_INLINE auto name(Operand&& operand) {                                     \
    return detail::maker<__VA_ARGS__, Axes...>(static_cast<Operand&&>(operand)); \
  }

ETCH_REDUCTION(sum, reduce, fn::add, false)
ETCH_REDUCTION(mean, reduce, fn::add, true)
ETCH_REDUCTION(product, reduce, fn::multiply, false)
ETCH_REDUCTION(reduce_max, reduce, fn::max, false)
ETCH_REDUCTION(reduce_min, reduce, fn::min, false)
ETCH_REDUCTION(argmax, arg_reduce, fn::greater, false)
ETCH_REDUCTION(argmin, arg_reduce, fn::less, false)
ETCH_REDUCTION(last_argmax, arg_reduce, fn::greater, true)
ETCH_REDUCTION(last_argmin, arg_reduce, fn::less, true)

#undef ETCH_REDUCTION

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto any(Operand&& operand) {
  return reduce_max<Axes...>(cast<bool>(static_cast<Operand&&>(operand)));
}

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto all(Operand&& operand) {
  return reduce_min<Axes...>(cast<bool>(static_cast<Operand&&>(operand)));
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_EXPR_REDUCTIONS_HPP

#ifndef ETCH_EXPR_USER_FUNCTION_HPP
#define ETCH_EXPR_USER_FUNCTION_HPP
// `map`: a function of the user's, applied element by element inside an expression's one loop.

namespace etch::ETCH_BUILD {

namespace detail {

// Programs have no state, so the function is an operand, whose slot holds its address.
template <class F>
struct closure_program : load<const F*> {};

template <class F>
struct closure : node<closure<F>> {
  using value_type = const F*;
  using shape_type = shape<>;
  using program = closure_program<F>;
  static constexpr slot_layouts<1> layouts = single_slot<char>({{}, 0, true});
  static constexpr bool dynamic = false;
  static constexpr index_t scratch(int /*workers*/) { return 0; }

  F function;

  ETCH_INLINE explicit closure(const F& given) : function(given) {}

  [[nodiscard]] static constexpr dims extents() { return {}; }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] static constexpr bool reads(const address_range& /*range*/) { return false; }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& /*context*/, Slot* slots) const {
    slots->address = untyped(&function);
  }
};

struct user_call : fn::on_anything {
  template <class... T>
  static constexpr bool vectorised = false;
};

template <class F, class Result, int First, class Modes, class Indices, class... Operands>
struct user_cursor;

template <class F, class Result, int First, class Modes, int... Index, class... Operands>
struct user_cursor<F, Result, First, Modes, std::integer_sequence<int, Index...>, Operands...> {
  template <int Position>
  using operand_at =
      std::integral_constant<int, First + 1 + sum_of_first(Position, Operands::slots...)>;

  const F* function;
  pack<cursor<Operands, operand_at<Index>::value, Modes>...> operands;

  ETCH_INLINE user_cursor(char* const* addresses, const index_t* byte_strides)
      : function(static_cast<const F*>(static_cast<const void*>(addresses[First]))),
        operands{{cursor<Operands, operand_at<Index>::value, Modes>(addresses, byte_strides)}...} {}

  template <class Sum>
  [[nodiscard]] ETCH_INLINE Result at(index_t column, Sum sum) const {
    return invoke(get<Index>(operands).at(column, sum)...);
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto vector(index_t column, Count count, Sum sum) const {
    return to_vector(lanes<V>(column, count, sum));
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE lane_array<Result, V> lanes(index_t column, Count count,
                                                        Sum sum) const {
    return each_lane<V>(count, get<Index>(operands).template lanes<V>(column, count, sum)...);
  }

 private:
  template <class... T>
  [[nodiscard]] ETCH_INLINE Result invoke(T... values) const {
    return (*function)(static_cast<computed_as<T>>(values)...);
  }

  // The lanes that only fill a vector may be outside the function's domain.
  template <class V, class Count, class... Arrays>
  [[nodiscard]] ETCH_INLINE lane_array<Result, V> each_lane(Count count,
                                                            const Arrays&... arrays) const {
    lane_array<Result, V> result{};
    for (int lane = 0; lane < simd::lane_count<V>(count); ++lane) {
      result.value[lane] = invoke(arrays.value[lane]...);
    }
    return result;
  }
};

template <class F, class Result, class... Operands, int First, class Modes>
struct cursor<call<user_call, Result, closure_program<F>, Operands...>, First, Modes>
    : user_cursor<F, Result, First, Modes, std::make_integer_sequence<int, sizeof...(Operands)>,
                  Operands...> {
  using cursor::user_cursor::user_cursor;
};

template <class F, class... Nodes>
ETCH_INLINE auto map_nodes(const F& function, const Nodes&... nodes) {
  if constexpr (any_ill_formed<Nodes...>) {
    return ill_formed{};
  } else if constexpr (!broadcast_of<shape_of<Nodes>...>.ok) {
    cannot_broadcast<shape_of<Nodes>...>();
    return ill_formed{};
  } else if constexpr (!std::is_invocable_v<const F&, computed_as<dtype_of<Nodes>>...>) {
    static_assert(
        never<F>,
        "etch: map needs a function that takes one element of each operand, and is not mutable");
    return ill_formed{};
  } else {
    using Result = std::decay_t<std::invoke_result_t<const F&, computed_as<dtype_of<Nodes>>...>>;
    static_assert(is_element<Result>, "etch: the function of a map has to return an element");
    return map<user_call, Result, std::make_integer_sequence<int, 1 + sizeof...(Nodes)>, closure<F>,
               Nodes...>(closure<F>(function), nodes...);
  }
}

}  // namespace detail

// `function(a, b, ...)` of the operands' elements, which broadcast and may differ in type. The
// expression keeps a copy of the function, and may call it any number of times, in any order.
template <class F, class... Operands, detail::if_operands<Operands...> = 0>
ETCH_INLINE auto map(F function, Operands&&... operands) {
  return detail::map_nodes(
      function, detail::typed_node<std::decay_t<Operands>>(static_cast<Operands&&>(operands))...);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_EXPR_USER_FUNCTION_HPP

#ifndef ETCH_OPS_BIQUAD_HPP
#define ETCH_OPS_BIQUAD_HPP
// A cascade of second-order sections with state, as SciPy's sosfilt with the same sections for each
// channel. Each is in transposed direct form II. Channels lie side by side in a vector.

#ifndef ETCH_KERNELS_FIR_HPP
#define ETCH_KERNELS_FIR_HPP
// The sums of a FIR filter. Interleaved channels are one long signal whose taps lie Channels apart,
// so vectors are full whatever the number of channels.
//
// Unaligned loads would limit the speed. But the vector that one output needs for a tap is the one
// that the output a *period* later needs for the tap a period on, so a tile shares its loads. Every
// output takes its taps in the same order, wherever in a block it falls.

namespace etch::ETCH_BUILD::kernels {

// Left to itself, GCC fuses the same sum of scalars in one loop and not in another.
template <class V>
ETCH_INLINE V repeatable_fma(V a, V b, V c) {
#if defined(__FP_FAST_FMAF)
  if constexpr (std::is_same_v<V, float>) return simd::as_written(__builtin_fmaf(a, b, c));
#endif
#if defined(__FP_FAST_FMA)
  if constexpr (std::is_same_v<V, double>) return simd::as_written(__builtin_fma(a, b, c));
#endif
  return simd::fma(a, b, c);
}

// Moves elements to a lower address. A small C library's memmove would take them byte by byte.
template <class V, class T>
ETCH_INLINE void move_back(T* to, const T* from, index_t elements) {
  simd::for_each_vector<V>(elements, [&](index_t at, auto count) ETCH_LAMBDA {
    simd::store(to + at, simd::load<V>(simd::opaque(from + at), count), count);
  });
}

template <class Backend, class T, index_t Taps, index_t Channels>
struct fir_kernel {
  using V = simd::vector_of<Backend, T>;

  // `from` is the first new element. It has the earlier samples before it, and a vector to spare
  // after the last.
  ETCH_NOINLINE static void run(T* to, const T* from, index_t elements, const T* taps) {
    index_t done = 0;
    if constexpr (Backend::has_caches && !simd::is_vector<V>) {
      for (; done + plain_tile <= elements; done += plain_tile)
        run_plain(to + done, from + done, taps);
    }
    done = tiles<most_rows>(to, from, done, elements, taps);
    simd::for_each_vector<V>(elements - done, [&](index_t at, auto count) ETCH_LAMBDA {
      tile<1>(to + done + at, from + done + at, taps, count);
    });
  }

 private:
  static constexpr index_t lanes = simd::lanes<V>;
  // The fewest samples that are a whole number of vectors, and their elements.
  static constexpr index_t period = lanes / min_of(Channels & -Channels, lanes);
  static constexpr index_t span = period * Channels;
  // Helium has only eight vector registers.
  static constexpr int most_rows = simd::is_vector<V> && !Backend::has_caches ? 4 : 8;
  static constexpr int most_shared = most_rows / 2;
  static constexpr index_t plain_tile = 64;

  // For a core with vectors that the back end does not use for T, but the compiler can.
  ETCH_INLINE static void run_plain(T* to, const T* from, const T* taps) {
    T sums[plain_tile] = {};
    for (index_t tap = 0; tap < Taps; ++tap) {
      const T* const inputs = from - tap * Channels;
      for (int at = 0; at < plain_tile; ++at)
        sums[at] = repeatable_fma(inputs[at], taps[tap], sums[at]);
    }
    __builtin_memcpy(to, sums, sizeof sums);
  }

  template <int Rows>
  ETCH_INLINE static index_t tiles(T* to, const T* from, index_t done, index_t elements,
                                   const T* taps) {
    for (; done + Rows * span <= elements; done += Rows * span) {
      for (index_t at = done; at < done + span; at += lanes)
        tile<Rows>(to + at, from + at, taps, simd::whole{});
    }
    if constexpr (Rows > 2) return tiles<Rows / 2>(to, from, done, elements, taps);
    return done;
  }

  template <int Rows, class Count>
  ETCH_INLINE static void tile(T* to, const T* from, const T* taps, Count count) {
    V sums[Rows];
    ETCH_UNROLL
    for (V& sum : sums) sum = V(T{});
    constexpr index_t grouped = Taps - Taps % (most_shared * period);
    constexpr index_t periodic = Taps - Taps % period;
    for (index_t first = 0; first != grouped; first += most_shared * period) {
      add_taps<most_shared>(sums, from, taps, first, first + period);
    }
    if constexpr (periodic > grouped) {
      add_taps<(periodic - grouped) / period>(sums, from, taps, grouped, grouped + period);
    }
    add_taps<1>(sums, from, taps, periodic, Taps);
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) simd::store(to + row * span, sums[row], count);
  }

  // Adds each tap from `begin` to `end`, with those that follow it at whole periods.
  template <int Shared, int Rows>
  ETCH_INLINE static void add_taps(V (&sums)[Rows], const T* from, const T* taps, index_t begin,
                                   index_t end) {
    for (index_t tap = begin; tap < end; ++tap) {
      V weights[Shared];
      ETCH_UNROLL
      for (int later = 0; later < Shared; ++later) weights[later] = V(taps[tap + later * period]);
      ETCH_UNROLL
      for (int place = Rows - 1; place > -Shared; --place) {
        const V input = simd::load<V>(from - tap * Channels + place * span);
        ETCH_UNROLL
        for (int later = 0; later < Shared; ++later) {
          const int row = place + later;
          if (row >= 0 && row < Rows) sums[row] = repeatable_fma(input, weights[later], sums[row]);
        }
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_FIR_HPP

#ifndef ETCH_KERNELS_SMALL_PRODUCT_HPP
#define ETCH_KERNELS_SMALL_PRODUCT_HPP
// Products of small static matrices, where setting up the general kernel would take longer than
// the sums. Every size is a constant, and both operands are read where they lie.

namespace etch::ETCH_BUILD::kernels {

inline constexpr index_t small_matrix_extent = 32;

template <class V, index_t Rows, index_t Columns, index_t Depth, index_t ColumnStride, class T,
          class Epilogue>
ETCH_INLINE void small_tile(const T* left, index_t row_stride, index_t left_step, const T* right,
                            index_t right_step, const Epilogue& epilogue, index_t first_row,
                            index_t first_column) {
  constexpr int lanes = simd::lanes<V>;
  constexpr int vectors = ceil_div(Columns, lanes);
  const auto each_vector = [](auto body) ETCH_LAMBDA {
    ETCH_UNROLL
    for (int vector = 0; vector < Columns / lanes; ++vector) body(vector, simd::whole{});
    if constexpr (Columns % lanes != 0) body(vectors - 1, int{Columns % lanes});
  };
  V sums[Rows][vectors];
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    each_vector([&](int vector, auto /*count*/) ETCH_LAMBDA { sums[row][vector] = V(T{}); });
  }
  ETCH_UNROLL_BY_FOUR
  for (index_t k = 0; k < Depth; ++k) {
    V weights[vectors];
    each_vector([&](int vector, auto count) ETCH_LAMBDA {
      weights[vector] = simd::gather<V>(right + k * right_step + vector * lanes * ColumnStride,
                                        ColumnStride, count);
    });
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const V input(left[row * row_stride + k * left_step]);
      each_vector([&](int vector, auto /*count*/) ETCH_LAMBDA {
        sums[row][vector] = simd::fma(input, weights[vector], sums[row][vector]);
      });
    }
  }
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const auto writer = epilogue.row(first_row + row);
    each_vector([&](int vector, auto count) ETCH_LAMBDA {
      writer.put(first_column + vector * lanes, sums[row][vector], count);
    });
  }
}

// Calls `body(first, size)` for pieces of Length, where each size is an integral_constant.
template <index_t Length, index_t Piece, class Body>
ETCH_INLINE void for_each_piece(Body body) {
  if constexpr (Length >= Piece) {
    for (index_t first = 0; first + Piece <= Length; first += Piece) {
      body(first, std::integral_constant<index_t, Piece>{});
    }
  }
  if constexpr (Length % Piece != 0) {
    body(Length - Length % Piece, std::integral_constant<index_t, Length % Piece>{});
  }
}

// ColumnStride is the right operand's.
template <class Backend, index_t Rows, index_t Depth, index_t Columns, index_t ColumnStride,
          class T, class Epilogue>
ETCH_INLINE void small_product(const T* left, index_t row_stride, index_t left_step, const T* right,
                               index_t right_step, const Epilogue& epilogue, index_t first_row) {
  using V = simd::fitted<simd::vector_of<Backend, T>, Columns>;
  constexpr index_t vectors = min_of(ceil_div(Columns, simd::lanes<V>), 2);
  for_each_piece<Rows, 8 / vectors>([&](index_t top, auto height) ETCH_LAMBDA {
    for_each_piece<Columns, vectors * simd::lanes<V>>([&](index_t first, auto width) ETCH_LAMBDA {
      small_tile<V, decltype(height)::value, decltype(width)::value, Depth, ColumnStride>(
          left + top * row_stride, row_stride, left_step, right + first * ColumnStride, right_step,
          epilogue, first_row + top, first);
    });
  });
}

// The whole of a product, with no loop left.
template <class V, index_t Rows, index_t Depth, index_t Columns, class T>
ETCH_INLINE auto product_in_registers(const T* left, index_t row_stride, index_t left_step,
                                      const T* right, index_t right_step, index_t column_stride) {
  using matrix = detail::register_matrix<V, Rows, Columns>;
  matrix sums;
  matrix::each_vector([&](int vector, auto count) ETCH_LAMBDA {
    const T* const columns = right + vector * simd::lanes<V> * column_stride;
    V weights[Depth];
    ETCH_UNROLL
    for (int k = 0; k < Depth; ++k)
      weights[k] = matrix::load(columns + k * right_step, column_stride, count);
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      // The next product usually waits for this one, and two short chains end sooner than one.
      constexpr int chains = Depth >= 4 ? 2 : 1;
      V parts[chains];
      ETCH_UNROLL
      for (int k = 0; k < Depth; ++k) {
        const V input(left[row * row_stride + k * left_step]);
        parts[k % chains] =
            k < chains ? input * weights[k] : simd::fma(input, weights[k], parts[k % chains]);
      }
      sums.rows[row][vector] = chains == 1 ? parts[0] : parts[0] + parts[chains - 1];
    }
  });
  return sums;
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_SMALL_PRODUCT_HPP

#ifndef ETCH_OPS_SAMPLE_BLOCK_HPP
#define ETCH_OPS_SAMPLE_BLOCK_HPP
// What the filters with state share: blocks of (samples) or (samples, channels), with any strides.

#ifndef ETCH_OPS_DENSE_HPP
#define ETCH_OPS_DENSE_HPP
// For operators that take row-major tensors and write to destinations. Their loops see only a
// pointer and run-time extents, so each is compiled once per element type rather than once per
// shape.

namespace etch::ETCH_BUILD {

// Stands for an optional operand that is left out.
struct absent {};

}  // namespace etch::ETCH_BUILD

namespace etch::ETCH_BUILD::detail {

template <class T>
struct dense_span {
  T* data;
  dims extents;
};

template <class T, class Operand>
ETCH_INLINE dense_span<T> dense_span_of(Operand& operand) {
  using node_type = node_of<Operand&>;
  static_assert(is_in_memory<node_type> && node_type::scratch(1) == 0 &&
                    rules::is_dense(node_type::layouts[0], shape_of<Operand>::extents),
                "etch: this operator takes row-major tensors or views; assign the expression to a "
                "tensor first");
  context<simd::portable> no_scratch;
  if constexpr (std::is_base_of_v<node_tag, Operand>) {
    return {locate<T>(no_scratch, operand).data, extents_of(operand)};
  } else {
    return {operand.data(), operand.extents()};
  }
}

template <class Operand>
ETCH_INLINE auto dense_input(const Operand& operand) {
  return dense_span_of<const dtype_of<Operand>>(operand);
}

template <class Operand>
ETCH_INLINE auto dense_output(Operand& operand) {
  static_assert(node_of<Operand&>::writable, "etch: the destination cannot be written to");
  return dense_span_of<dtype_of<Operand>>(operand);
}

template <class T, class Operand>
ETCH_INLINE const T* optional_data([[maybe_unused]] const Operand& operand) {
  if constexpr (std::is_same_v<Operand, absent>) {
    return nullptr;
  } else {
    return dense_input(operand).data;
  }
}

// For an operand that is in memory with any strides.
template <class T, class Operand>
ETCH_INLINE strided<T> strided_span_of(Operand& operand) {
  static_assert(is_in_memory<node_of<Operand&>> && node_of<Operand&>::scratch(1) == 0,
                "etch: this operator takes tensors or views; assign the expression to a tensor "
                "first");
  context<simd::portable> no_scratch;
  return locate<T>(no_scratch, as_node(operand));
}

// Whether `written` shares memory with any of `others`.
template <class T, class... Others>
ETCH_INLINE bool overlaps(const dense_span<T>& written, const dense_span<Others>&... others) {
  const auto bytes = [](const auto& span) {
    return range_of(span.data, element_count(span.extents));
  };
  return element_count(written.extents) > 0 &&
         ((element_count(others.extents) > 0 && bytes(written).overlaps(bytes(others))) || ...);
}

// Counts `position` up along `axes`, the last of them fastest. False once it is back at the start.
constexpr bool advance(dims& position, const dims& extents, const dims& axes) {
  for (int level = axes.rank - 1; level >= 0; --level) {
    const index_t axis = axes[level];
    if (++position[axis] < extents[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

// A row-major tensor seen as (outer, one axis, inner).
struct axis_split {
  index_t outer = 1;
  index_t extent = 1;
  index_t inner = 1;
};

constexpr axis_split split_at(const dims& extents, int axis) {
  axis_split split;
  for (int other = 0; other < extents.rank; ++other) {
    (other < axis ? split.outer : other == axis ? split.extent : split.inner) *= extents[other];
  }
  return split;
}

template <class T>
ETCH_INLINE void fill_elements(T* to, T value, index_t count) {
  for (index_t at = 0; at < count; ++at) to[at] = value;
}

template <class T>
ETCH_INLINE void copy_elements(T* to, const T* from, index_t count) {
  if (count == 1) {
    *to = *from;
  } else if (count > 0) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count) * sizeof(T));
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_DENSE_HPP

namespace etch::ETCH_BUILD::detail {

template <class T>
struct sample_block {
  T* data;
  index_t length;
  index_t step;  // from one sample to the next
  index_t channel_step;

  [[nodiscard]] ETCH_INLINE address_range range(index_t channels) const {
    const index_t along = (length - 1) * step;
    const index_t across = (channels - 1) * channel_step;
    const index_t lowest = min_of(along, 0) + min_of(across, 0);
    return range_of(data + lowest, max_of(along, 0) + max_of(across, 0) - lowest + 1);
  }
};

template <class T, class Operand>
ETCH_INLINE sample_block<T> sample_block_of(Operand& operand) {
  check_or_fault(as_node(operand));
  const strided<T> where = strided_span_of<T>(operand);
  const bool has_channels = rank_of<Operand> == 2 && where.extents[1] > 1;
  return {where.data, where.extents[0], where.strides[0], has_channels ? where.strides[1] : 1};
}

template <class Operand, index_t Channels>
inline constexpr bool is_block_of =
    rank_of<Operand> == 2 ? shape_of<Operand>::extents[1] == Channels
                          : rank_of<Operand> == 1 && Channels == 1;

// Calls `filter(to, from)` for blocks that are either apart or the very same. An input that is an
// expression, or that overlaps the output in another way, is assigned to the output first.
template <class T, index_t Channels, class Output, class Input, class Filter>
ETCH_INLINE void filter_block(Output& output, const Input& input, Filter filter) {
  if constexpr (keeps_dtype_rules<fn::on_floats, T, Output, Input, tensor<T>>()) {
    static_assert(is_block_of<Output, Channels> && is_block_of<Input, Channels> &&
                      rank_of<Output> == rank_of<Input> &&
                      rules::may_equal(shape_of<Output>::extents[0], shape_of<Input>::extents[0]),
                  "etch: a filter takes and gives blocks of one shape: (samples, channels), or "
                  "(samples) for one channel");
    using source = node_of<const Input&>;
    check_or_fault(as_node(input));
    const index_t length = input.extent(0);
    if constexpr (is_in_memory<source> && source::scratch(1) == 0) {
      const auto to = sample_block_of<T>(output);
      const auto from = sample_block_of<const T>(input);
      if (to.length == length) {
        if (length == 0) return;
        const bool same =
            to.data == from.data && to.step == from.step && to.channel_step == from.channel_step;
        if (same || !to.range(Channels).overlaps(from.range(Channels))) return filter(to, from);
      }
    }
    if (!resizes<Output> && output.extent(0) != length) fault(status::size_mismatch);
    output = input;
    filter(sample_block_of<T>(output), sample_block_of<const T>(output));
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_SAMPLE_BLOCK_HPP

namespace etch::ETCH_BUILD {

template <class T, index_t Sections, index_t Channels = 1>
class biquad_cascade {
 public:
  static_assert(Sections > 0 && Channels > 0 && std::is_floating_point_v<T>,
                "etch: a filter is of float or double, and its sizes are static and positive");

  // Each row is b0, b1, b2, a0, a1, a2. An a0 of 0 is `invalid_value`.
  constexpr explicit biquad_cascade(const tensor<T, Sections, 6>& sections) {
    for (index_t at = 0; at < Sections; ++at) {
      const T* const row = sections.data() + 6 * at;
      if (row[3] == 0) fault(status::invalid_value);
      const auto part = [row](int column) { return detail::quotient(row[column], row[3]); };
      sections_[at] = {part(0), part(1), part(2), -part(4), -part(5)};
    }
  }

  template <class Output, class Input, detail::if_operands<Output, Input> = 0>
  ETCH_INLINE void process(Output&& output, const Input& input) {
    detail::filter_block<T, Channels>(
        output, input, [this](const auto& to, const auto& from) { filter(to, from); });
  }
  template <class Block, detail::if_operands<Block> = 0>
  ETCH_INLINE void process(Block&& block) {
    process(block, block);
  }

  // Back to silence.
  void reset() { state_ = T{}; }

 private:
  using V = std::conditional_t<Channels == 1, T,
                               simd::fitted<simd::vector_of<simd::native, T>, Channels>>;
  static constexpr int lanes = simd::lanes<V>;
  // Sections that run in one loop hide each other's latency, as far as there are registers for
  // them.
  static constexpr int together = simd::is_vector<V> && !simd::native::has_caches ? 2 : 4;

  struct section {
    T b0, b1, b2, minus_a1, minus_a2;
  };

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to, detail::sample_block<const T> from) {
    const auto run = [&](index_t first, auto group) ETCH_LAMBDA {
      constexpr int count = decltype(group)::value;
      for (index_t channel = 0; channel + lanes <= Channels; channel += lanes) {
        run_sections<count>(to, from, first, channel, simd::whole{});
      }
      if constexpr (Channels % lanes != 0) {
        run_sections<count>(to, from, first, Channels - Channels % lanes, int{Channels % lanes});
      }
      from = {to.data, to.length, to.step, to.channel_step};
    };
    kernels::for_each_piece<Sections, together>(run);
  }

  template <int Group, class Count>
  ETCH_INLINE void run_sections(const detail::sample_block<T> to,
                                const detail::sample_block<const T> from, index_t first,
                                index_t channel, Count count) {
    section own[Group];
    V delayed[Group][2];
    const auto state_at = [&](int at, int delay)
                              ETCH_LAMBDA { return &state_(first + at, delay, channel); };
    ETCH_UNROLL
    for (int at = 0; at < Group; ++at) {
      own[at] = sections_[first + at];
      delayed[at][0] = simd::load<V>(state_at(at, 0), count);
      delayed[at][1] = simd::load<V>(state_at(at, 1), count);
    }
    for (index_t sample = 0; sample < to.length; ++sample) {
      V x = simd::gather<V>(from.data + sample * from.step + channel * from.channel_step,
                            from.channel_step, count);
      ETCH_UNROLL
      for (int at = 0; at < Group; ++at) {
        const V y = kernels::repeatable_fma(x, V(own[at].b0), delayed[at][0]);
        delayed[at][0] = kernels::repeatable_fma(
            y, V(own[at].minus_a1), kernels::repeatable_fma(x, V(own[at].b1), delayed[at][1]));
        delayed[at][1] = kernels::repeatable_fma(y, V(own[at].minus_a2), x * V(own[at].b2));
        x = y;
      }
      simd::scatter(to.data + sample * to.step + channel * to.channel_step, to.channel_step, x,
                    count);
    }
    ETCH_UNROLL
    for (int at = 0; at < Group; ++at) {
      simd::store(state_at(at, 0), delayed[at][0], count);
      simd::store(state_at(at, 1), delayed[at][1], count);
    }
  }

  section sections_[Sections] = {};
  tensor<T, Sections, 2, Channels> state_;
};

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_BIQUAD_HPP

#ifndef ETCH_OPS_CHANNEL_NORM_HPP
#define ETCH_OPS_CHANNEL_NORM_HPP
// The norms of (batch, channels, spatial...). Each takes one scale and one bias per channel.

#ifndef ETCH_OPS_CHANNELS_HPP
#define ETCH_OPS_CHANNELS_HPP
// What the operators over (batch, channels, spatial...) share.

namespace etch::ETCH_BUILD::detail {

// A vector with one value per channel, shaped to broadcast against (batch, channels, spatial...).
// A literal stays as it is.
template <int Rank, class Vector>
ETCH_INLINE auto per_channel(Vector&& values) {
  if constexpr (!is_expression<Vector>) {
    return values;
  } else if constexpr (rank_of<Vector> + 1 < Rank && !any_ill_formed<Vector>) {
    constexpr axis_set added = all_axes(Rank - 1) & ~all_axes(rank_of<Vector>);
    return rearranged<axes_with<rank_of<Vector>, added>>(static_cast<Vector&&>(values));
  } else {
    return as_node(static_cast<Vector&&>(values));
  }
}

// Halves as floats, for an operator of several steps that rounds once. Anything else as it is.
template <class Operand>
ETCH_INLINE decltype(auto) widened(Operand&& operand) {
  if constexpr (is_half<dtype_of<described<Operand>>>) {
    return cast<float>(static_cast<Operand&&>(operand));
  } else {
    return static_cast<Operand&&>(operand);
  }
}

template <class Input>
inline constexpr axis_set spatial_axes = all_axes(rank_of<Input>) & ~all_axes(2);

template <class Shape>
constexpr void too_few_axes_in() {
  static_assert(never<Shape>, "etch: this operator takes (batch, channels, spatial axes...)");
}

// Whether Input is well formed and has at least Least axes; reports it if it has fewer.
template <class Input, int Least>
constexpr bool has_rank_from() {
  if constexpr (rank_of<Input> < Least && !any_ill_formed<Input>)
    too_few_axes_in<shape_of<Input>>();
  return rank_of<Input> >= Least;
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_CHANNELS_HPP

#ifndef ETCH_OPS_NORM_HPP
#define ETCH_OPS_NORM_HPP
// Normalisation over any axes; over the last when none is named.

#ifndef ETCH_OPS_SOFTMAX_HPP
#define ETCH_OPS_SOFTMAX_HPP
// Softmax and LogSoftmax over any axes; over the last when none is named.

namespace etch::ETCH_BUILD {

namespace detail {

// max that passes over a NaN, which the subtraction that follows brings back at no cost.
struct running_peak {
  template <class V>
  ETCH_INLINE static V apply(V peak, V next) {
    return simd::at_least(peak, next);
  }
};

template <bool Logarithm, class Program>
struct softmax_pass {
  using T = typename Program::value_type;

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    const auto input = [](const auto& step)
                           ETCH_LAMBDA { return step.template read<Program, 1>(); };
    const V peak = line.template reduce<running_peak>(V(identity_of<fn::max, T>()), input);
    const V total = line.template reduce<fn::add>(V(T{0}), [&](const auto& step) ETCH_LAMBDA {
      const V power = simd::exp_of_normal_range(input(step) - peak);
      if constexpr (!Logarithm) step.template write<T>(power);
      return power;
    });
    const V scale = Logarithm ? simd::log(total) : V(T{1}) / total;
    line.each([&](const auto& step) ETCH_LAMBDA {
      if constexpr (Logarithm) {
        step.template write<T>(input(step) - peak - scale);
      } else {
        step.template write<T>(step.template read<load<T>, 0>() * scale);
      }
    });
  }
};

// An operator whose result has its first operand's shape, and may overwrite it.
template <class Source, class... Others>
struct shape_keeping_operator : operator_defaults {
  using value_type = dtype_of<Source>;
  using shape_type = shape_of<Source>;
  static constexpr bool works_in_place = true;
  static constexpr index_t scratch(int workers) {
    return (Source::scratch(workers) + ... + Others::scratch(workers));
  }
  static dims extents(const Source& source, const Others&... /*others*/) {
    return extents_of(source);
  }
};

template <bool Logarithm, axis_set Axes, class Source>
struct softmax_operator : shape_keeping_operator<Source> {
  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    lines<Axes, Destination, Source>::template run<dtype_of<Source>>(
        context, softmax_pass<Logarithm, typename Source::program>{}, destination, source);
  }
};

template <bool Logarithm, index_t... Axes, class Operand>
ETCH_INLINE auto make_softmax(Operand&& operand) {
  using T = dtype_of<Operand>;
  if constexpr (sizeof...(Axes) == 0) {
    return make_softmax<Logarithm, -1>(static_cast<Operand&&>(operand));
  } else if constexpr (!has_axes<Operand, Axes...>() || !keeps_dtype_rules<fn::exp, T, Operand>()) {
    return ill_formed{};
  } else if constexpr (is_half<T>) {
    return cast<T>(make_softmax<Logarithm, Axes...>(cast<float>(static_cast<Operand&&>(operand))));
  } else {
    using source = node_of<Operand>;
    return computed<softmax_operator<Logarithm, named_or_all<Operand, Axes...>, source>, source>(
        as_node(static_cast<Operand&&>(operand)));
  }
}

}  // namespace detail

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto softmax(Operand&& operand) {
  return detail::make_softmax<false, Axes...>(static_cast<Operand&&>(operand));
}

template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto log_softmax(Operand&& operand) {
  return detail::make_softmax<true, Axes...>(static_cast<Operand&&>(operand));
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_SOFTMAX_HPP

namespace etch::ETCH_BUILD {

namespace detail {

// The variance is taken about the mean in a second pass: one pass cancels when the mean is large.
template <bool Centre, class Input, class Scale, class Bias>
struct norm_pass {
  using T = typename Input::value_type;
  T count;
  T epsilon;

  template <class Line>
  ETCH_INLINE void operator()(const Line& line) const {
    using V = typename Line::value;
    const auto input = [](const auto& step) ETCH_LAMBDA { return step.template read<Input, 1>(); };
    V mean(T{0});
    if constexpr (Centre) mean = line.template reduce<fn::add>(mean, input) / V(count);
    const V squares = line.template reduce<fn::add>(V(T{0}), [&](const auto& step) ETCH_LAMBDA {
      return fn::square::apply(input(step) - mean);
    });
    const V inverse = V(T{1}) / simd::sqrt(squares / V(count) + V(epsilon));
    line.each([&](const auto& step) ETCH_LAMBDA {
      step.template write<T>(
          simd::fma((input(step) - mean) * inverse, step.template read<Scale, 1 + Input::slots>(),
                    step.template read<Bias, 1 + Input::slots + Scale::slots>()));
    });
  }
};

template <bool Centre, axis_set Axes, class Source, class Scale, class Bias>
struct norm_operator : shape_keeping_operator<Source, Scale, Bias, scalar<dtype_of<Source>>> {
  using T = dtype_of<Source>;

  static status check(const Source& source, const Scale& scale, const Bias& bias,
                      const scalar<T>& /*epsilon*/) {
    const auto agrees = [&](const auto& factor) {
      using declared = shape_of<decltype(factor)>;
      if constexpr (declared::is_static && shape_of<Source>::is_static) return true;
      return sizes_match(extents_of(source), extents_of(factor),
                         matching_axes<shape_of<Source>, declared>);
    };
    return require(agrees(scale) && agrees(bias));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Scale& scale, const Bias& bias,
                                  const scalar<T>& epsilon) {
    const norm_pass<Centre, typename Source::program, typename Scale::program,
                    typename Bias::program>
        pass{static_cast<T>(line_length<Axes>(source)), epsilon.value};
    lines<Axes, Destination, Source, Scale, Bias>::template run<T>(context, pass, destination,
                                                                   source, scale, bias);
  }
};

template <bool Centre, axis_set Axes>
struct over_axes {
  template <class Source, class Scale, class Bias>
  using operator_for = norm_operator<Centre, Axes, Source, Scale, Bias>;
};

template <class Kind, class Input, class Scale, class Bias>
ETCH_INLINE auto make_norm(Input&& input, Scale&& scale, Bias&& bias,
                           computed_as<dtype_of<Input>> epsilon) {
  using T = dtype_of<Input>;
  using wide = computed_as<T>;
  using scale_shape = shape_of<described<Scale>>;
  using bias_shape = shape_of<described<Bias>>;
  if constexpr (!keeps_dtype_rules<fn::sqrt, T, Input, Scale, Bias>()) {
    return ill_formed{};
  } else if constexpr (!rules::stretches_to(scale_shape::extents, shape_of<Input>::extents) ||
                       !rules::stretches_to(bias_shape::extents, shape_of<Input>::extents)) {
    cannot_broadcast<shape_of<Input>, scale_shape, bias_shape>();
    return ill_formed{};
  } else {
    auto source = cast<wide>(static_cast<Input&&>(input));
    auto factor = cast<wide>(typed_node<T>(static_cast<Scale&&>(scale)));
    auto offset = cast<wide>(typed_node<T>(static_cast<Bias&&>(bias)));
    using chosen =
        typename Kind::template operator_for<decltype(source), decltype(factor), decltype(offset)>;
    return cast<T>(
        computed<chosen, decltype(source), decltype(factor), decltype(offset), scalar<wide>>(
            source, factor, offset, scalar<wide>(epsilon)));
  }
}

// The named axes, or the last.
template <bool Centre, class Input, index_t... Axes>
using over_named = over_axes<Centre, (sizeof...(Axes) == 0 ? only(rank_of<Input>) >> 1U
                                                           : named_or_all<Input, Axes...>)>;

}  // namespace detail

// (input - mean) / sqrt(variance + epsilon) * scale + bias. Scale and bias broadcast to the input.
template <index_t... Axes, class Input, class Scale = int, class Bias = int,
          detail::if_operands<Input> = 0>
ETCH_INLINE auto layer_norm(Input&& input, Scale&& scale = 1, Bias&& bias = 0,
                            computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  if constexpr (detail::has_axes<Input, Axes...>()) {
    return detail::make_norm<detail::over_named<true, Input, Axes...>>(
        static_cast<Input&&>(input), static_cast<Scale&&>(scale), static_cast<Bias&&>(bias),
        epsilon);
  } else {
    return detail::ill_formed{};
  }
}

// input / sqrt(mean(input^2) + epsilon) * scale.
template <index_t... Axes, class Input, class Scale = int, detail::if_operands<Input> = 0>
ETCH_INLINE auto rms_norm(Input&& input, Scale&& scale = 1,
                          computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  if constexpr (detail::has_axes<Input, Axes...>()) {
    return detail::make_norm<detail::over_named<false, Input, Axes...>>(
        static_cast<Input&&>(input), static_cast<Scale&&>(scale), 0, epsilon);
  } else {
    return detail::ill_formed{};
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_NORM_HPP

namespace etch::ETCH_BUILD {

namespace detail {

// Splits Axis into Outer by Inner, which any layout allows.
template <class From, int Axis, index_t Outer, index_t Inner>
struct split_map : map_defaults {
  static constexpr dims extents(const dims& source) {
    dims result = rules::with_inserted(source, only(Axis), Outer);
    result[Axis + 1] = Inner;
    return result;
  }
  static constexpr dims declared = extents(From::extents);
  using shape_type = shape_from<declared>;

  static constexpr layout apply(const layout& from, const dims& source, const dims& /*to*/) {
    const dims sources = rules::with_inserted(row_major_order::of(source.rank), only(Axis), Axis);
    layout result = rules::rearranged_layout(from, sources);
    result =
        rules::sliced_layout(rules::sliced_layout(result, Axis, Outer, Inner), Axis + 1, Inner, 1);
    result.packed = from.packed;
    return result;
  }
};

// Layer norm of the same elements, seen as (batch, groups, channels of a group, spatial...).
template <index_t Groups, class Source, class Scale, class Bias>
struct group_norm_operator : norm_operator<true, 0, Source, Scale, Bias> {
  template <class Context, class Destination, class Epsilon>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Scale& scale, const Bias& bias,
                                  const Epsilon& epsilon) {
    using within_groups =
        norm_operator<true, spatial_axes<decltype(grouped(source))>, decltype(grouped(source)),
                      decltype(grouped(scale)), decltype(grouped(bias))>;
    within_groups::compute(context, grouped(destination), grouped(source), grouped(scale),
                           grouped(bias), epsilon);
  }

 private:
  template <class Node>
  ETCH_INLINE static auto grouped(const Node& operand) {
    constexpr int axis = 1 + rank_of<Node> - rank_of<Source>;
    if constexpr (axis < 0) {
      return operand;
    } else {
      constexpr bool stretched = shape_of<Node>::extents[axis] == 1;
      using map = split_map<shape_of<Node>, axis, (stretched ? 1 : Groups),
                            (stretched ? 1 : shape_of<Source>::extents[1] / Groups)>;
      return remapped<Node, map>(operand, map{});
    }
  }
};

template <index_t Groups>
struct in_groups {
  template <class Source, class Scale, class Bias>
  using operator_for = group_norm_operator<Groups, Source, Scale, Bias>;
};

template <class Shape, index_t Groups>
constexpr void cannot_group() {
  static_assert(never<Shape>,
                "etch: group_norm needs a static number of channels that the groups divide, and at "
                "most 7 axes");
}

}  // namespace detail

// With the statistics that training gathered. The root is taken once per channel.
template <class Input, class Scale, class Bias, class Mean, class Variance,
          detail::if_operands<Input> = 0, detail::if_operands<Variance> = 0>
ETCH_INLINE auto batch_norm(Input&& input, Scale&& scale, Bias&& bias, Mean&& mean,
                            Variance&& variance, computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  constexpr int rank = rank_of<Input>;
  using detail::widened;
  auto factor = widened(static_cast<Scale&&>(scale)) /
                sqrt(widened(static_cast<Variance&&>(variance)) + epsilon);
  if constexpr (detail::any_ill_formed<decltype(factor)>) {
    return detail::ill_formed{};
  } else if constexpr (!detail::has_rank_from<Input, 2>()) {
    return detail::ill_formed{};
  } else {
    auto centred = widened(static_cast<Input&&>(input)) -
                   detail::per_channel<rank>(widened(static_cast<Mean&&>(mean)));
    return cast<dtype_of<Input>>(centred * detail::per_channel<rank>(detail::copied(factor)) +
                                 detail::per_channel<rank>(widened(static_cast<Bias&&>(bias))));
  }
}

// Over the spatial axes of each channel.
template <class Input, class Scale = int, class Bias = int, detail::if_operands<Input> = 0>
ETCH_INLINE auto instance_norm(Input&& input, Scale&& scale = 1, Bias&& bias = 0,
                               computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  constexpr int rank = rank_of<Input>;
  if constexpr (detail::has_rank_from<Input, 3>()) {
    return detail::make_norm<detail::over_axes<true, detail::spatial_axes<Input>>>(
        static_cast<Input&&>(input), detail::per_channel<rank>(static_cast<Scale&&>(scale)),
        detail::per_channel<rank>(static_cast<Bias&&>(bias)), epsilon);
  } else {
    return detail::ill_formed{};
  }
}

// Over each of Groups runs of channels, with their spatial axes.
template <index_t Groups, class Input, class Scale = int, class Bias = int,
          detail::if_operands<Input> = 0>
ETCH_INLINE auto group_norm(Input&& input, Scale&& scale = 1, Bias&& bias = 0,
                            computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  constexpr int rank = rank_of<Input>;
  constexpr index_t channels = shape_of<Input>::extents[1];
  if constexpr (!detail::has_rank_from<Input, 2>()) {
    return detail::ill_formed{};
  } else if constexpr (Groups <= 0 || is_bounded(channels) || channels % max_of(Groups, 1) != 0 ||
                       rank == max_rank) {
    detail::cannot_group<shape_of<Input>, Groups>();
    return detail::ill_formed{};
  } else {
    return detail::make_norm<detail::in_groups<Groups>>(
        static_cast<Input&&>(input), detail::per_channel<rank>(static_cast<Scale&&>(scale)),
        detail::per_channel<rank>(static_cast<Bias&&>(bias)), epsilon);
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_CHANNEL_NORM_HPP

#ifndef ETCH_OPS_CONCAT_HPP
#define ETCH_OPS_CONCAT_HPP
// Concat. Each operand is evaluated straight into its part of the destination.

#ifndef ETCH_EXPR_BOX_HPP
#define ETCH_EXPR_BOX_HPP
// A view of a block of a node, for the operators that write their result piece by piece.

namespace etch::ETCH_BUILD::detail {

ETCH_NOINLINE inline index_t offset_of_box(const dims& corner, const dims& extents,
                                           const dims& strides) {
  index_t offset = 0;
  for (int axis = 0; axis < corner.rank; ++axis) offset += corner[axis] * strides[axis];
  return element_count(extents) == 0 ? 0 : offset;
}

// The caller has made sure that the block lies inside.
template <class To>
struct box_map : resizing_map<To> {
  static constexpr bool has_offset = true;

  dims corner;

  [[nodiscard]] index_t offset(const dims& strides) const {
    return offset_of_box(corner, this->extents(corner), strides);
  }
  static constexpr layout apply(layout from, const dims& source, const dims& to) {
    if (to == source && bounded_count(to) == 0) return from;
    for (int axis = 0; axis < to.rank; ++axis) from = rules::sliced_layout(from, axis, to[axis], 1);
    return from;
  }
};

template <class To, class Node>
ETCH_INLINE auto box(const Node& source, const dims& corner, const dims& extents) {
  return remapped<Node, box_map<To>>(source, {resizing_map<To>(extents), corner});
}

// The scratch that it takes to evaluate Source into a block of its own shape.
template <class Source>
constexpr index_t scratch_to_place(int workers) {
  using block = stored<basic_view<dtype_of<Source>, shape_of<Source>, row_major_order>>;
  return scratch_to_evaluate<block, Source>(workers);
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_EXPR_BOX_HPP

namespace etch::ETCH_BUILD {

namespace detail {

ETCH_NOINLINE constexpr rules::outcome concat_all(std::initializer_list<dims> parts, int axis) {
  rules::outcome all{true, *parts.begin()};
  for (const dims* next = parts.begin() + 1; all.ok && next != parts.end(); ++next) {
    all = rules::concat(all.extents, *next, axis);
  }
  return all;
}

template <int Axis, class First, class... Rest>
struct concat_operator : operator_defaults {
  static constexpr dims declared =
      concat_all({shape_of<First>::extents, shape_of<Rest>::extents...}, Axis).extents;

  using value_type = dtype_of<First>;
  using shape_type = shape_from<declared>;
  using order = order_in_memory<First>;

  static constexpr index_t scratch(int workers) {
    return (scratch_to_place<First>(workers) + ... + scratch_to_place<Rest>(workers));
  }
  static dims extents(const First& first, const Rest&... rest) {
    return concat_all({extents_of(first), extents_of(rest)...}, Axis).extents;
  }
  static status check(const First& first, const Rest&... rest) {
    constexpr bool settled = (shape_of<First>::is_static && ... && shape_of<Rest>::is_static);
    return require(settled || concat_all({extents_of(first), extents_of(rest)...}, Axis).ok);
  }

  template <class Context, class Destination, class... Parts>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Parts&... parts) {
    dims corner{declared.rank, {}};
    ((evaluate(context, box<shape_of<Parts>>(destination, corner, extents_of(parts)), parts),
      corner[Axis] += extents_of(parts)[Axis]),
     ...);
  }
};

template <class... Shapes>
constexpr void cannot_concat() {
  static_assert(never<Shapes...>,
                "etch: concat needs shapes that are equal but for the axis that it joins");
}

}  // namespace detail

template <index_t Axis, class First, class... Rest,
          std::enable_if_t<(is_expression<First> && ... && is_expression<Rest>), int> = 0>
ETCH_INLINE auto concat(First&& first, Rest&&... rest) {
  constexpr int axis = rules::from_front(Axis, rank_of<First>);
  if constexpr (!detail::keeps_dtype_rules<fn::on_anything, dtype_of<First>, First, Rest...>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::has_axes<First, Axis>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::concat_all({shape_of<First>::extents, shape_of<Rest>::extents...},
                                           axis)
                            .ok) {
    detail::cannot_concat<shape_of<First>, shape_of<Rest>...>();
    return detail::ill_formed{};
  } else {
    using detail::node_of;
    return detail::computed<detail::concat_operator<axis, node_of<First>, node_of<Rest>...>,
                            node_of<First>, node_of<Rest>...>(
        detail::as_node(static_cast<First&&>(first)),
        detail::as_node(static_cast<Rest&&>(rest))...);
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_CONCAT_HPP

#ifndef ETCH_OPS_CONV_HPP
#define ETCH_OPS_CONV_HPP
// Conv over one, two or three spatial axes. Shapes are ONNX's, (batch, channels, spatial...), in
// any layout; channels_last is the fastest. Element-wise work on the result runs as its epilogue.

#ifndef ETCH_OPS_PRODUCTS_DIRECT_HPP
#define ETCH_OPS_PRODUCTS_DIRECT_HPP
// A convolution's *product* is all that varies with its numbers: the types of input, weight and
// sum, a packing, and an inner tile. This is the one for floats, and states what the others supply.

#ifndef ETCH_KERNELS_DEPTHWISE_HPP
#define ETCH_KERNELS_DEPTHWISE_HPP
// Depthwise convolution. Vectors lie along the channels, and a tile of neighbouring pixels shares
// each input and each weight that it loads. Taps off the edge are skipped, so it needs no scratch.

#ifndef ETCH_KERNELS_TILE_HPP
#define ETCH_KERNELS_TILE_HPP
// The register tile under every float matrix product.
//
// The left operand is never packed: a tile holds one pointer per row and broadcasts from it, so a
// convolution reads its windows where they lie. A tile sums the whole depth.

#ifndef ETCH_KERNELS_EPILOGUE_HPP
#define ETCH_KERNELS_EPILOGUE_HPP
// An epilogue is the element-wise work on a layer's result. A kernel either applies it to sums that
// are still in registers, or leaves a block of sums in a buffer for it to drain.

namespace etch::ETCH_BUILD::kernels {

// Rows and columns of a result.
struct result_block {
  index_t first_row;
  index_t rows;
  index_t row_step;
  index_t first_column;
  index_t columns;
};

template <class V, class T, class Epilogue>
ETCH_NOINLINE void drain_into(const void* epilogue, const T* buffer, index_t buffer_stride,
                              const result_block& where) {
  // Copies, which the stores cannot be taken to change.
  const Epilogue local = *static_cast<const Epilogue*>(epilogue);
  const result_block block = where;
  for (index_t row = 0; row < block.rows; ++row, buffer += buffer_stride) {
    const auto writer = local.row(block.first_row + row * block.row_step);
    simd::for_each_vector<V>(block.columns, [&](index_t column, auto count) ETCH_LAMBDA {
      if constexpr (std::is_same_v<T, float>) {
        writer.put(block.first_column + column, simd::load<V>(buffer + column), count);
      } else {
        writer.template write<V>(block.first_column + column, count, buffer - block.first_column);
      }
    });
  }
}

// An epilogue without its type, so that the loops around it are compiled once for all epilogues.
template <class T>
struct any_epilogue {
  const void* epilogue;
  void (*take)(const void*, const T*, index_t, const result_block&);

  // The buffer is readable up to a whole number of vectors.
  ETCH_INLINE void drain(const T* buffer, index_t buffer_stride, const result_block& where) const {
    take(epilogue, buffer, buffer_stride, where);
  }
};

template <class V, class T, class Epilogue>
ETCH_INLINE any_epilogue<T> erased(const Epilogue& epilogue) {
  return {&epilogue, drain_into<V, T, Epilogue>};
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_EPILOGUE_HPP

#ifndef ETCH_KERNELS_PACK_HPP
#define ETCH_KERNELS_PACK_HPP
// The layout in which kernels read weights: panels of `Panel` columns, each stored depth by depth,
// so that a tile's inner loop walks straight through memory. The last panel is padded with zeros.

namespace etch::ETCH_BUILD {

// A panel of 16 floats is a whole number of vectors for SSE, AVX, AVX-512 and NEON alike.
inline constexpr int wide_panel = 16;

// Weights of the given logical shape that have been packed beforehand, by `kernels::pack`.
template <class T, int Panel, index_t... Extents>
struct packed {
  using value_type = T;
  using shape_type = shape<Extents...>;
  static constexpr int panel = Panel;

  const T* data;
};

template <class T>
inline constexpr bool is_packed = false;
template <class T, int Panel, index_t... Extents>
inline constexpr bool is_packed<packed<T, Panel, Extents...>> = true;

namespace kernels {

constexpr index_t packed_count(index_t depth, index_t columns, index_t panel) {
  return depth * round_up(columns, panel);
}

// Packs the matrix whose entries are `entry(k, column)`, and returns the end of what it wrote.
template <class T, class Entry>
ETCH_INLINE T* pack(T* to, index_t depth, index_t columns, index_t panel, Entry entry) {
  for (index_t first = 0; first < columns; first += panel) {
    const index_t width = min_of(panel, columns - first);
    for (index_t k = 0; k < depth; ++k, to += panel) {
      for (index_t column = 0; column < width; ++column) to[column] = entry(k, first + column);
      for (index_t column = width; column < panel; ++column) to[column] = T{};
    }
  }
  return to;
}

// A convolution's weights as matrices, one per group, whose depth runs over taps and then channels.
// A depthwise convolution has a single matrix, of taps by channels.
struct filter_matrices {
  index_t count;
  index_t taps;
  index_t channels;
  index_t columns;
  bool depthwise;

  [[nodiscard]] constexpr index_t depth() const { return taps * channels; }
  [[nodiscard]] constexpr index_t packed_size(index_t panel) const {
    return count * packed_count(depth(), columns, panel);
  }
};

constexpr filter_matrices matrices_of(const dims& filters, index_t groups) {
  index_t taps = 1;
  for (int axis = 2; axis < filters.rank; ++axis) taps *= filters[axis];
  if (groups > 1 && filters[0] == groups && filters[1] == 1) return {1, taps, 1, groups, true};
  return {groups, taps, filters[1], filters[0] / groups, false};
}

// Packs filters of (count, channels / groups, window...) that lie in memory with `strides`.
template <class T>
void pack_filters(T* to, const T* from, const dims& filters, const dims& strides, index_t groups,
                  index_t panel) {
  const filter_matrices matrices = matrices_of(filters, groups);
  for (index_t group = 0; group < matrices.count; ++group) {
    index_t cached_k = -1;
    index_t offset = 0;
    to = pack(to, matrices.depth(), matrices.columns, panel, [&](index_t k, index_t column) {
      if (k != cached_k) {
        cached_k = k;
        offset = k % matrices.channels * strides[1];
        index_t tap = k / matrices.channels;
        for (int axis = filters.rank - 1; axis >= 2; tap /= filters[axis--]) {
          offset += tap % filters[axis] * strides[axis];
        }
      }
      return from[offset + (group * matrices.columns + column) * strides[0]];
    });
  }
}

}  // namespace kernels
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_KERNELS_PACK_HPP

#ifndef ETCH_SIMD_SCALAR_FPU_HPP
#define ETCH_SIMD_SCALAR_FPU_HPP
// On the FPU of a Cortex-M4 or M33 a fused multiply-add takes three cycles. A multiplication and an
// addition take one each, as long as the very next instruction does not need the result.

namespace etch::ETCH_BUILD::simd {

// An M7 is of the M4's architecture, and is told from it by its later FPU.
#if defined(__ARM_FP) && !defined(__ARM_FEATURE_MVE) &&                       \
    ((defined(__ARM_ARCH_7EM__) && !defined(__ARM_FEATURE_NUMERIC_MAXMIN)) || \
     defined(__ARM_ARCH_8M_MAIN__))
inline constexpr bool has_slow_fma = true;

// The loads lie together, so that all but the first take one cycle.
template <int Line>
ETCH_INLINE void add_line_apart(float (&sums)[4][4], const float* const (&rows)[4],
                                const float* weights) {
  float x[4];
  float w[4];
  asm volatile(
      "vldr %0, [%8, #%c13]\n vldr %1, [%9, #%c13]\n vldr %2, [%10, #%c13]\n"
      "vldr %3, [%11, #%c13]\n vldr %4, [%12, #(4 * %c13)]\n vldr %5, [%12, #(4 * %c13 + 4)]\n"
      "vldr %6, [%12, #(4 * %c13 + 8)]\n vldr %7, [%12, #(4 * %c13 + 12)]"
      : "=t"(x[0]), "=t"(x[1]), "=t"(x[2]), "=t"(x[3]), "=t"(w[0]), "=t"(w[1]), "=t"(w[2]),
        "=t"(w[3])
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(weights), "n"(4 * Line)
      : "memory");
  ETCH_UNROLL
  for (int row = 0; row < 4; ++row) {
    float first;
    float second;
    asm volatile(
        "vmul.f32 %4, %6, %7\n vmul.f32 %5, %6, %8\n vadd.f32 %0, %0, %4\n vadd.f32 %1, %1, %5\n"
        "vmul.f32 %4, %6, %9\n vmul.f32 %5, %6, %10\n vadd.f32 %2, %2, %4\n vadd.f32 %3, %3, %5"
        : "+t"(sums[row][0]), "+t"(sums[row][1]), "+t"(sums[row][2]), "+t"(sums[row][3]),
          "=&t"(first), "=&t"(second)
        : "t"(x[row]), "t"(w[0]), "t"(w[1]), "t"(w[2]), "t"(w[3]));
  }
}

// Adds the products of `length` elements of four rows, from `start` on, with as many lines of four
// weights, and leaves `weights` past those.
ETCH_INLINE void add_run_apart(float (&sums)[4][4], const float* const (&rows)[4], index_t start,
                               const float*& weights, index_t length) {
  const float* at[4] = {rows[0] + start, rows[1] + start, rows[2] + start, rows[3] + start};
  const float* const end = weights + 4 * length;
  const auto advance = [&](index_t lines) ETCH_LAMBDA {
    ETCH_UNROLL
    for (const float*& row : at) row += lines;
    weights += 4 * lines;
  };
  if (length % 2 != 0) {
    add_line_apart<0>(sums, at, weights);
    advance(1);
  }
  while (weights != end) {
    add_line_apart<0>(sums, at, weights);
    add_line_apart<1>(sums, at, weights);
    advance(2);
  }
}
#else
inline constexpr bool has_slow_fma = false;
template <class T>
void add_run_apart(T (&sums)[4][4], const T* const (&rows)[4], index_t start, const T*& weights,
                   index_t length) = delete;
#endif

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_SCALAR_FPU_HPP

namespace etch::ETCH_BUILD::kernels {

// The elements of one left row, in depth order: runs of `length`, in three nested loops.
struct depth_runs {
  index_t count[3] = {1, 1, 1};
  index_t stride[3] = {0, 0, 0};
  index_t length = 0;
  index_t step = 1;

  [[nodiscard]] constexpr index_t depth() const { return count[0] * count[1] * count[2] * length; }
};

// What the compiler may assume about the runs. A single one may have any step. Several are
// contiguous and go with packed weights, and a Length other than 0 is theirs.
struct single_run {
  static constexpr bool several = false;
  static constexpr index_t length = 0;
  using general = single_run;
};
template <index_t Length>
struct several_runs {
  static constexpr bool several = true;
  static constexpr index_t length = Length;
  using general = several_runs<0>;
};

template <class T>
struct right_panels {
  const T* data;
  index_t depth_stride;
  index_t panel_stride;
  index_t readable_columns;
};

// Weights that are needed later, fetched a little with each step of the depth. Otherwise the first
// rows would wait for memory while the later ones leave it idle.
struct lookahead {
  std::uintptr_t address = 0;
  std::uintptr_t step = 0;
};

// The back end whose vectors fit in a panel.
template <class Backend, class T, int Panel>
using tiling_for = std::conditional_t<simd::is_vector<simd::vector_of<Backend, T>> &&
                                          Panel % simd::lanes<simd::vector_of<Backend, T>> == 0,
                                      Backend, simd::portable>;

template <class V, int Panel, int Rows, int Vectors, class T>
ETCH_INLINE void add_outer_product(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                                   index_t offset, const T* right, index_t panel_stride) {
  constexpr int lanes = simd::lanes<V>;
  V weights[Vectors];
  ETCH_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    weights[vector] =
        simd::load<V>(right + vector * lanes % Panel + vector * lanes / Panel * panel_stride);
  }
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const V input(rows[row][offset]);
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      sums[row][vector] = simd::fma(input, weights[vector], sums[row][vector]);
    }
  }
}

template <class V, class Form, int Panel, int Rows, int Vectors, class T>
ETCH_INLINE void sum_tile(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                          const depth_runs& runs, const right_panels<T>& panels, index_t column,
                          lookahead& later) {
  constexpr bool fetches = Panel == wide_panel && Rows > 1 && Form::length == 0;
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = V(T{});
  }
  const auto first = static_cast<std::size_t>(column);
  const index_t panel_stride = panels.panel_stride;
  const T* right = panels.data + static_cast<index_t>(first / Panel) * panel_stride + first % Panel;
  lookahead ahead = later;
  const auto add = [&](index_t offset) ETCH_LAMBDA {
    if constexpr (fetches) {
      __builtin_prefetch(bit_cast<const void*>(ahead.address), 0, 2);
      ahead.address += ahead.step;
    }
    add_outer_product<V, Panel>(sums, rows, offset, right, panel_stride);
  };

  if constexpr (!Form::several) {
    const index_t step = runs.step;
    const index_t depth_stride = panels.depth_stride;
    index_t offset = 0;
    for (index_t left = runs.length; left > 0; offset += step) {
      add(offset);
      if (--left == 0) break;
      right += depth_stride;
    }
  } else {
    for (index_t plane = 0; plane < runs.count[0]; ++plane) {
      for (index_t line = 0; line < runs.count[1]; ++line) {
        index_t start = plane * runs.stride[0] + line * runs.stride[1];
        for (index_t run = runs.count[2]; run > 0; --run, start += runs.stride[2]) {
          if constexpr (Form::length > 0) {
            ETCH_UNROLL
            for (index_t at = 0; at < Form::length; ++at, right += Panel) add(start + at);
          } else if constexpr (simd::has_slow_fma && std::is_same_v<V, float> && Rows == 4 &&
                               Vectors == 4 && Panel == 4) {
            simd::add_run_apart(sums, rows, start, right, runs.length);
          } else {
            const index_t end = start + runs.length;
            for (index_t offset = start; offset < end; ++offset, right += Panel) add(offset);
          }
        }
      }
    }
  }
  later = ahead;
}

template <class V, int Rows, int Vectors, class T>
ETCH_INLINE void store_tile(T* to, index_t row_stride, const V (&sums)[Rows][Vectors]) {
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      simd::store(to + row * row_stride + vector * simd::lanes<V>, sums[row][vector]);
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_TILE_HPP

#ifndef ETCH_KERNELS_WALK_HPP
#define ETCH_KERNELS_WALK_HPP
// The walk over a layer's output rows, and their split between workers. Every convolution and
// pooling goes through it, whatever its numbers.

#ifndef ETCH_KERNELS_WINDOW_GEOMETRY_HPP
#define ETCH_KERNELS_WINDOW_GEOMETRY_HPP
// A sliding window's sizes and strides as plain numbers, always over three spatial axes, so that
// one kernel serves every rank, layout and bounded extent.

#ifndef ETCH_CORE_WINDOW_RULES_HPP
#define ETCH_CORE_WINDOW_RULES_HPP
// The shape rule of sliding windows: convolution and pooling.

namespace etch::ETCH_BUILD::rules {

inline constexpr int max_window_rank = 3;

enum class auto_pad { none, same_upper, same_lower };

struct window_axis {
  index_t size = 1;
  index_t stride = 1;
  index_t dilation = 1;
  index_t before = 0;
  index_t after = 0;

  [[nodiscard]] ETCH_INLINE constexpr index_t span() const { return (size - 1) * dilation + 1; }
};

struct window {
  int rank = 0;
  window_axis axis[max_window_rank] = {};
  auto_pad padding = auto_pad::none;
  bool ceil_mode = false;
};

constexpr bool operator==(const window& a, const window& b) {
  bool same = a.rank == b.rank && a.padding == b.padding && a.ceil_mode == b.ceil_mode;
  for (int axis = 0; same && axis < a.rank; ++axis) {
    const window_axis& x = a.axis[axis];
    const window_axis& y = b.axis[axis];
    same = x.size == y.size && x.stride == y.stride && x.dilation == y.dilation &&
           x.before == y.before && x.after == y.after;
  }
  return same;
}

// How many positions the window takes along one axis.
template <class Extent>
constexpr Extent window_count(const Extent& input, const window& shape, int axis) {
  const window_axis& along = shape.axis[axis];
  if (shape.padding != auto_pad::none) return ceil_div(input, along.stride);
  const Extent room = input + (along.before + along.after - along.span());
  if (!shape.ceil_mode) return max_of(floor_div(room, along.stride) + 1, Extent(0));
  // A last window that would start in the trailing padding is dropped.
  const Extent starts = ceil_div(input + along.before, along.stride);
  return max_of(min_of(ceil_div(room, along.stride) + 1, starts), Extent(0));
}

// One axis of the window with `auto_pad` turned into numbers.
constexpr window_axis resolve_padding(index_t input, const window& shape, int axis) {
  window_axis along = shape.axis[axis];
  if (shape.padding == auto_pad::none) return along;
  const index_t covered = (window_count(input, shape, axis) - 1) * along.stride + along.span();
  const index_t total = max_of(covered - input, 0);
  along.before = shape.padding == auto_pad::same_upper ? total / 2 : total - total / 2;
  along.after = total - along.before;
  return along;
}

// The extents after sliding `shape` over `input`, which is (batch, channels, spatial...).
constexpr outcome slide(const dims& input, const window& shape) {
  outcome result{input.rank == shape.rank + 2, input};
  for (int axis = 0; result.ok && axis < shape.rank; ++axis) {
    const window_axis& along = shape.axis[axis];
    result.ok = along.size > 0 && along.stride > 0 && along.dilation > 0 && along.before >= 0 &&
                along.after >= 0;
    if (!result.ok) break;
    const index_t count = window_count(bound_of(input[axis + 2]), shape, axis);
    result.extents[axis + 2] = is_bounded(input[axis + 2]) ? upto(count) : count;
  }
  return result;
}

// Conv with weights of (filters, channels / groups, window...).
constexpr outcome conv(const dims& input, const dims& weights, const window& shape,
                       index_t groups) {
  outcome result = slide(input, shape);
  result.ok = result.ok && weights.rank == input.rank && groups > 0 &&
              input[1] == weights[1] * groups && weights[0] % groups == 0;
  result.extents[1] = weights[0];
  return result;
}

}  // namespace etch::ETCH_BUILD::rules
#endif  // ETCH_CORE_WINDOW_RULES_HPP

namespace etch::ETCH_BUILD::kernels {

struct window_geometry {
  index_t batch = 1;
  index_t channels = 1;
  index_t batch_stride = 0;
  index_t channel_stride = 1;
  // Depth, height and width.
  index_t input[3] = {1, 1, 1};
  index_t output[3] = {1, 1, 1};
  index_t stride[3] = {0, 0, 0};
  rules::window_axis axis[3] = {};
  // Unless it is 0, only this many rows of the input are in memory, as a ring that has row 0 at
  // `ring_origin`.
  index_t ring_rows = 0;
  index_t ring_origin = 0;
  bool padded = false;
  bool stood_on_end = false;  // the height is really the width

  [[nodiscard]] constexpr index_t lines() const { return batch * output[0] * output[1]; }
  [[nodiscard]] constexpr index_t taps() const {
    return axis[0].size * axis[1].size * axis[2].size;
  }
  [[nodiscard]] ETCH_INLINE constexpr index_t row_offset(index_t row) const {
    if (ring_rows == 0) return row * stride[1];
    const auto slot =
        static_cast<std::size_t>(row + ring_origin) % static_cast<std::size_t>(ring_rows);
    return static_cast<index_t>(slot) * stride[1];
  }
  // The distance from the input's first element to the end of its last.
  [[nodiscard]] constexpr index_t reach() const {
    return max_of(batch_stride, 0) * (batch - 1) + max_of(channel_stride, 0) * (channels - 1) +
           max_of(stride[0], 0) * (input[0] - 1) +
           max_of(stride[1], 0) * ((ring_rows > 0 ? ring_rows : input[1]) - 1) +
           max_of(stride[2], 0) * (input[2] - 1) + 1;
  }
  // The input positions, padding included, that `count` outputs along one axis cover.
  [[nodiscard]] ETCH_INLINE constexpr index_t covered(int along, index_t count) const {
    return count <= 0 ? 0 : (count - 1) * axis[along].stride + axis[along].span();
  }
};

// Work is cut into whole lines, so a single long line is stood on end.
constexpr bool is_single_line(const dims& extents, const rules::window& window) {
  const rules::window_axis& first = window.axis[0];
  return window.rank == 1 || (window.rank == 2 && extents[2] == 1 && first.size == 1 &&
                              first.before + first.after == 0);
}

// A tensor's strides, by the axes of a geometry. With no spatial axis, the batch makes the rows.
struct image_strides {
  index_t batch = 0;
  index_t channel = 1;
  index_t spatial[3] = {0, 0, 0};

  constexpr image_strides() = default;
  constexpr image_strides(const dims& strides, bool on_end)
      : batch(strides[0]), channel(strides[1]) {
    if (strides.rank == 2) spatial[1] = batch;
    for (int axis = 2; axis < strides.rank; ++axis)
      spatial[axis + 3 - strides.rank - (on_end ? 1 : 0)] = strides[axis];
  }
};

constexpr window_geometry geometry_of(const dims& extents, const dims& strides,
                                      const rules::window& window, bool on_end) {
  window_geometry result;
  const image_strides steps(strides, on_end);
  result.batch = window.rank == 0 ? 1 : extents[0];
  result.channels = extents[1];
  result.batch_stride = steps.batch;
  result.channel_stride = extents[1] == 1 ? 1 : steps.channel;
  if (window.rank == 0) result.input[1] = result.output[1] = extents[0];
  for (int axis = 0; axis < 3; ++axis) result.stride[axis] = steps.spatial[axis];
  for (int axis = 0; axis < window.rank; ++axis) {
    const int at = axis + 3 - window.rank - (on_end ? 1 : 0);
    result.input[at] = extents[axis + 2];
    result.output[at] = rules::window_count(extents[axis + 2], window, axis);
    result.axis[at] = rules::resolve_padding(extents[axis + 2], window, axis);
    result.padded = result.padded || result.axis[at].before + result.axis[at].after > 0;
  }
  result.stood_on_end = on_end;
  result.padded = result.padded || window.padding != rules::auto_pad::none;
  return result;
}

// With a `row_count`, the layer makes that many rows of output from an input that is a ring.
constexpr window_geometry geometry_of(dims extents, const dims& strides,
                                      const rules::window& window, index_t row_count = 0) {
  if (row_count == 0) return geometry_of(extents, strides, window, is_single_line(extents, window));
  window_geometry result = geometry_of(extents, strides, window, window.rank == 1);
  result.ring_rows = extents[2];
  result.output[1] = row_count;
  result.padded = true;
  return result;
}

// For kernels that work along the width and need no line buffer.
constexpr window_geometry laid_flat(const window_geometry& geometry) {
  if (geometry.ring_rows > 0) return geometry;
  window_geometry flat = geometry;
  for (int axis = 0; geometry.stood_on_end && axis < 3; ++axis) {
    const int from = (axis + 2) % 3;
    flat.input[axis] = geometry.input[from];
    flat.output[axis] = geometry.output[from];
    flat.stride[axis] = geometry.stride[from];
    flat.axis[axis] = geometry.axis[from];
  }
  flat.stood_on_end = false;
  return flat;
}

// The taps of one window that fall on the input, along one axis.
struct clipped_taps {
  index_t first;
  index_t position;  // of the first in the input
  index_t count;
  index_t count_with_padding;
};

ETCH_INLINE clipped_taps clip_taps(const window_geometry& geometry, int along, index_t position) {
  const rules::window_axis& axis = geometry.axis[along];
  const index_t start = position * axis.stride - axis.before;
  const auto taps_before = [&](index_t limit) {
    const index_t reach = limit - start;
    return min_of(max_of(axis.dilation == 1 ? reach : ceil_div(reach, axis.dilation), 0),
                  axis.size);
  };
  const index_t first = taps_before(0);
  return {first, start + first * axis.dilation, taps_before(geometry.input[along]) - first,
          taps_before(geometry.input[along] + axis.after)};
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_WINDOW_GEOMETRY_HPP

namespace etch::ETCH_BUILD::kernels {

// Some lines of output, all in one plane of one image.
struct line_block {
  index_t image;
  index_t plane;
  index_t first;
  index_t count;
  index_t first_line;  // counted through all the planes and images
};

// A worker's part of a layer.
struct worker_share {
  unsigned char* scratch;
  index_t first_column_share;
  index_t end_column_share;
};

// How a layer may be cut up.
struct layer_cuts {
  index_t multiplications_per_pixel;
  index_t tallest;            // the most lines in a block
  index_t column_shares = 1;  // if there are several, workers take these instead of lines
};

// Each worker has an equal part of the scratch that is left.
template <class Context>
ETCH_INLINE index_t scratch_per_worker(const Context& context) {
  return context.scratch_left / Context::backend::workers / scratch_alignment * scratch_alignment;
}

// Calls `compute(block, share)` so that the blocks cover the output.
template <class Context, class Compute>
ETCH_INLINE void walk(const Context& context, const window_geometry& geometry,
                      const layer_cuts& cuts, Compute compute) {
  const index_t height = geometry.output[1];
  const bool by_columns = cuts.column_shares > 1;
  const auto work = [&]() ETCH_LAMBDA {
    if constexpr (Context::backend::workers == 1) return 0.0F;
    return static_cast<float>(geometry.lines() * geometry.output[2]) *
           static_cast<float>(cuts.multiplications_per_pixel);
  };
  context.split(
      by_columns ? cuts.column_shares : geometry.lines(), work(),
      [&](int worker, index_t begin, index_t end) ETCH_LAMBDA {
        const worker_share share{context.scratch + worker * scratch_per_worker(context),
                                 by_columns ? begin : 0, by_columns ? end : 1};
        if (by_columns) {
          begin = 0;
          end = geometry.lines();
        }
        for (index_t plane = begin < end ? begin / height : 0; plane * height < end; ++plane) {
          const index_t last = min_of(end - plane * height, height);
          for (index_t line = max_of(begin - plane * height, 0); line < last;
               line += cuts.tallest) {
            compute(line_block{plane / geometry.output[0], plane % geometry.output[0], line,
                               min_of(cuts.tallest, last - line), plane * height + line},
                    share);
          }
        }
      });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_WALK_HPP

namespace etch::ETCH_BUILD::kernels {

// What is fixed at compile time: the pixels of a tile, the stride between them, how many taps of a
// line are summed together, whether the channels are contiguous, and whether the rows are a ring.
template <int Pixels, int Stride, int Taps, bool Contiguous, bool Ring>
struct depthwise_form {
  static constexpr bool ring = Ring;
  static constexpr int pixels = Pixels;
  static constexpr int stride = Stride;
  static constexpr int taps = Taps;
  static constexpr bool contiguous = Contiguous;
  static constexpr int span = (Pixels - 1) * Stride + Taps;
};

// The tile that wastes least on a line of this width.
constexpr int depthwise_pixels(index_t width) {
  if (width <= 8) return static_cast<int>(max_of(width, 1));
  int best = 8;
  for (int pixels = 7; pixels >= 6; --pixels) {
    if (ceil_div(width, pixels) * (pixels + 1) < ceil_div(width, best) * (best + 1)) best = pixels;
  }
  return best;
}

constexpr int depthwise_taps(const rules::window_axis& across) {
  return across.dilation == 1 && across.size <= 7 ? static_cast<int>(across.size) : 1;
}

// Adds the input at one position of the line to each pixel whose window covers it.
template <class Form, int Position, class V>
ETCH_INLINE void add_to_windows(V (&sums)[Form::pixels], const V (&weights)[Form::taps], V input) {
  ETCH_UNROLL
  for (int pixel = 0; pixel < Form::pixels; ++pixel) {
    const int tap = Position - pixel * Form::stride;
    if (tap >= 0 && tap < Form::taps) sums[pixel] = simd::fma(input, weights[tap], sums[pixel]);
  }
}

// `read(position)` is called only for the positions whose bits are set in `present`.
template <class Form, class V, class Read, int... Position>
ETCH_INLINE void add_line(V (&sums)[Form::pixels], const V (&weights)[Form::taps], Read read,
                          std::uint64_t present, std::integer_sequence<int, Position...> /*span*/) {
  const auto add = [&](auto position) ETCH_LAMBDA {
    if constexpr (position % Form::stride < Form::taps) {
      add_to_windows<Form, position>(sums, weights, read(position));
    }
  };
  if (present == (std::uint64_t{1} << Form::span) - 1) {
    (add(std::integral_constant<int, Position>{}), ...);
  } else {
    (((present >> Position & 1U) != 0 ? add(std::integral_constant<int, Position>{}) : void()),
     ...);
  }
}

// One tile's windows, clipped to the input.
template <class T>
struct depthwise_tile {
  const T* image;
  clipped_taps planes;
  clipped_taps lines;
  index_t left;  // the input column of the first pixel's first tap
};

// The positions of a span from `start` that lie on a line of `width`, as bits.
template <int Span>
ETCH_INLINE std::uint64_t positions_inside(index_t start, index_t width) {
  const auto below = [](index_t limit) {
    return (std::uint64_t{1} << min_of(max_of(limit, 0), Span)) - 1;
  };
  return below(width - start) & ~below(-start);
}

template <class Form, int Panel, class V, class T, class Count>
ETCH_INLINE void sum_windows(V (&sums)[Form::pixels], const depthwise_tile<T>& tile,
                             const window_geometry& geometry, const T* filters, index_t channel,
                             Count count) {
  ETCH_UNROLL
  for (V& sum : sums) sum = V(T{});
  const rules::window_axis& across = geometry.axis[2];
  const index_t channel_stride = Form::contiguous ? 1 : geometry.channel_stride;
  const index_t pixel_stride = geometry.stride[2];
  const index_t line_step = geometry.stride[1] * geometry.axis[1].dilation;
  const index_t groups = Form::taps > 1 ? 1 : across.size;
  const auto own = static_cast<std::size_t>(channel);
  filters += static_cast<index_t>(own / Panel) * geometry.taps() * Panel + own % Panel;

  for (index_t group = 0; group < groups; ++group) {
    const index_t left = tile.left + group * across.dilation;
    const std::uint64_t present = positions_inside<Form::span>(left, geometry.input[2]);
    for (index_t plane = 0; plane < tile.planes.count; ++plane) {
      const index_t corner =
          (tile.planes.position + plane * geometry.axis[0].dilation) * geometry.stride[0] +
          left * pixel_stride + channel * channel_stride;
      index_t row = tile.lines.position;
      index_t offset = corner + row * geometry.stride[1];
      index_t tap =
          ((tile.planes.first + plane) * geometry.axis[1].size + tile.lines.first) * across.size +
          group;
      for (index_t line = tile.lines.count; line > 0;
           --line, offset += line_step, tap += across.size) {
        if constexpr (Form::ring) {
          offset = corner + geometry.row_offset(row);
          row += geometry.axis[1].dilation;
        }
        V weights[Form::taps];
        ETCH_UNROLL
        for (int each = 0; each < Form::taps; ++each)
          weights[each] = simd::load<V>(filters + (tap + each) * Panel);
        const auto read = [&](int position) ETCH_LAMBDA {
          return simd::gather<V>(tile.image + (offset + position * pixel_stride), channel_stride,
                                 count);
        };
        add_line<Form>(sums, weights, read, present, std::make_integer_sequence<int, Form::span>{});
      }
    }
  }
}

// Calls `each(tile, first_pixel, pixels)` for the tiles of some lines.
template <class Form, class T, class Each>
ETCH_INLINE void for_each_tile(const T* input, const window_geometry& geometry,
                               const line_block& lines, Each each) {
  const index_t width = geometry.output[2];
  for (index_t line = 0; line < lines.count; ++line) {
    depthwise_tile<T> tile{input + lines.image * geometry.batch_stride,
                           clip_taps(geometry, 0, lines.plane),
                           clip_taps(geometry, 1, lines.first + line), 0};
    for (index_t x = 0; x < width; x += Form::pixels) {
      tile.left = x * geometry.axis[2].stride - geometry.axis[2].before;
      each(tile, (lines.first_line + line) * width + x, min_of(Form::pixels, width - x));
    }
  }
}

// For whole vectors of channels and a short epilogue. The arguments are copies, which stores cannot
// be taken to change.
template <class V, class Form, int Panel, class T, class Epilogue>
ETCH_NOINLINE void depthwise_in_registers(const T* input, const window_geometry geometry,
                                          const T* filters, const line_block lines,
                                          const Epilogue epilogue) {
  for_each_tile<Form>(
      input, geometry, lines, [&](const auto& tile, index_t row, index_t pixels) ETCH_LAMBDA {
        for (index_t channel = 0; channel < geometry.channels; channel += simd::lanes<V>) {
          V sums[Form::pixels];
          sum_windows<Form, Panel>(sums, tile, geometry, filters, channel, simd::whole{});
          ETCH_UNROLL
          for (int pixel = 0; pixel < Form::pixels; ++pixel) {
            if (pixel < pixels) epilogue.row(row + pixel).put(channel, sums[pixel]);
          }
        }
      });
}

template <class V, class Form, int Panel, bool WholeVectors, class T>
ETCH_NOINLINE void depthwise_through_buffer(const T* input, const window_geometry geometry,
                                            const T* filters, const line_block lines,
                                            const any_epilogue<T> epilogue) {
  constexpr index_t lanes = simd::lanes<V>;
  constexpr index_t columns = lanes >= 8 ? 128 : 8 * lanes;
  for_each_tile<Form>(
      input, geometry, lines, [&](const auto& tile, index_t row, index_t pixels) ETCH_LAMBDA {
        for (index_t first = 0; first < geometry.channels; first += columns) {
          const index_t channels = min_of(columns, geometry.channels - first);
          alignas(V) T buffer[Form::pixels * columns];
          for (index_t channel = 0; channel < channels; channel += lanes) {
            V sums[Form::pixels];
            std::conditional_t<WholeVectors, simd::whole, int> count{};
            if constexpr (!WholeVectors)
              count = static_cast<int>(min_of(channels - channel, lanes));
            sum_windows<Form, Panel>(sums, tile, geometry, filters, first + channel, count);
            ETCH_UNROLL
            for (int pixel = 0; pixel < Form::pixels; ++pixel)
              simd::store(buffer + pixel * columns + channel, sums[pixel]);
          }
          epilogue.drain(buffer, columns, {row, pixels, 1, first, channels});
        }
      });
}

template <int Panel, class Form, index_t Channels, class Context, class T, class Epilogue>
ETCH_INLINE void convolve_depthwise(const Context& context, const T* input,
                                    const window_geometry& geometry, const T* filters,
                                    const Epilogue& epilogue) {
  using V = simd::vector_of<tiling_for<typename Context::backend, T, Panel>, T>;
  constexpr bool whole_vectors = Channels % simd::lanes<V> == 0;
  const layer_cuts cuts{Channels * geometry.taps(), geometry.output[1]};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share& /*share*/) {
    if constexpr (whole_vectors && Epilogue::cost < fn::costly && Context::backend::has_caches &&
                  Form::contiguous) {
      depthwise_in_registers<V, Form, Panel>(input, geometry, filters, lines, epilogue);
    } else {
      depthwise_through_buffer<V, Form, Panel, whole_vectors>(input, geometry, filters, lines,
                                                              erased<V, T>(epilogue));
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_DEPTHWISE_HPP

#ifndef ETCH_KERNELS_FLOAT_CONVOLUTION_HPP
#define ETCH_KERNELS_FLOAT_CONVOLUTION_HPP
// The product of float convolutions: a matrix product whose left rows are the windows. It reads
// them where they lie in channels-last input that has no edges, and otherwise in a line buffer.

#ifndef ETCH_KERNELS_GEMM_HPP
#define ETCH_KERNELS_GEMM_HPP
// The matrix product under both matmul and convolution: blocks for the cache, strips of rows, and
// tiles whose sums go through the epilogue straight from the registers.

namespace etch::ETCH_BUILD::kernels {

// How much scratch a layer is given. It works with the least, and is fastest with the ample.
enum class room { least, ample, ample_with_caches };

// Where the left rows start: `width` of them `step` apart, then on by `line_step` to the next line.
template <class T>
struct row_grid {
  const T* start;
  index_t width;
  index_t step;
  index_t line_step;
};

template <class T>
class row_walker {
 public:
  ETCH_INLINE row_walker(const row_grid<T>& grid, index_t first) : grid_(grid) {
    if (grid_.width == 1) grid_.step = grid_.line_step;
    if (grid_.line_step == grid_.width * grid_.step) grid_.width = one_line;
    column_ = first;
    if (first >= grid_.width) {
      line_ = first / grid_.width * grid_.line_step;
      column_ = first % grid_.width;
    }
  }

  // The next `count` rows. Spare entries repeat the last, so that a whole tile can be summed.
  template <int Rows>
  ETCH_INLINE void take(const T* (&rows)[Rows], index_t count) {
    if (count == Rows && column_ + Rows < grid_.width) {
      rows[0] = grid_.start + (line_ + column_ * grid_.step);
      ETCH_UNROLL
      for (int row = 1; row < Rows; ++row) rows[row] = rows[row - 1] + grid_.step;
      column_ += Rows;
      return;
    }
    const T* last = nullptr;
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      if (row < count) {
        last = grid_.start + (line_ + column_ * grid_.step);
        if (++column_ == grid_.width) {
          column_ = 0;
          line_ += grid_.line_step;
        }
      }
      rows[row] = last;
    }
  }

 private:
  static constexpr index_t one_line = std::numeric_limits<index_t>::max();

  row_grid<T> grid_;
  index_t line_ = 0;
  index_t column_ = 0;
};

template <class T>
struct product {
  row_grid<T> left;
  depth_runs runs;
  right_panels<T> right;
  index_t rows;
  index_t column_begin;
  index_t column_end;
  index_t result_row;     // where row 0 goes
  index_t result_column;  // where column 0 goes
};

// The columns that are summed into a buffer before an epilogue takes them.
template <class V>
inline constexpr index_t buffered_columns = simd::lanes<V> >= 8 ? 128 : 8 * simd::lanes<V>;

// Sums some columns of a strip into a buffer, in tiles that narrow toward the end. Edges and long
// epilogues go this way, so that all epilogues share one copy of each tile.
template <class V, class Form, int Panel, int Vectors, int Rows, class T>
ETCH_NOINLINE void sum_strip_to(T* buffer, const T* const (&rows)[Rows], const product<T>& job,
                                index_t column, index_t end, lookahead& later) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t too_few = Vectors > 1 ? width / 2 : 0;
  for (; end - column > too_few && column + width <= job.right.readable_columns;
       column += width, buffer += width) {
    V sums[Rows][Vectors];
    sum_tile<V, Form, Panel>(sums, rows, job.runs, job.right, column, later);
    store_tile(buffer, buffered_columns<V>, sums);
  }
  if constexpr (Vectors > 1) {
    if (column < end)
      sum_strip_to<V, Form, Panel, Vectors / 2>(buffer, rows, job, column, end, later);
  }
}

// Some rows and columns of a product.
struct product_block {
  index_t top;
  index_t bottom;
  index_t begin;
  index_t end;
};

template <class V, class Form, int Panel, int Rows, int Vectors, class T>
ETCH_NOINLINE void sum_through_buffer(const product<T>& job, const product_block& block,
                                      lookahead& later, const any_epilogue<T>& epilogue) {
  constexpr index_t width = buffered_columns<V>;
  row_walker<T> walker(job.left, block.top);
  for (index_t row = block.top; row < block.bottom; row += Rows) {
    const T* rows[Rows];
    const index_t count = min_of(Rows, block.bottom - row);
    walker.take(rows, count);
    for (index_t column = block.begin; column < block.end; column += width) {
      const index_t end = min_of(column + width, block.end);
      alignas(V) T buffer[Rows * width];
      sum_strip_to<V, Form, Panel, Vectors>(buffer, rows, job, column, end, later);
      epilogue.drain(buffer, width,
                     {job.result_row + row, count, 1, job.result_column + column, end - column});
    }
  }
}

// The block is a whole number of tiles.
template <class V, class Form, int Panel, int Rows, int Vectors, class T, class Epilogue>
ETCH_NOINLINE void sum_in_registers(const product<T>& whole, const product_block& part,
                                    lookahead& later, const void* erased_epilogue) {
  // Copies, which the stores cannot be taken to change.
  const product<T> job = whole;
  const product_block block = part;
  const Epilogue epilogue = *static_cast<const Epilogue*>(erased_epilogue);
  lookahead ahead = later;
  row_walker<T> walker(job.left, block.top);
  for (index_t top = block.top; top < block.bottom; top += Rows) {
    const T* rows[Rows];
    walker.take(rows, Rows);
    for (index_t column = block.begin; column < block.end; column += Vectors * simd::lanes<V>) {
      V sums[Rows][Vectors];
      sum_tile<V, Form, Panel>(sums, rows, job.runs, job.right, column, ahead);
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const auto writer = epilogue.row(job.result_row + top + row);
        ETCH_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          writer.put(job.result_column + column + vector * simd::lanes<V>, sums[row][vector]);
        }
      }
    }
  }
  later = ahead;
}

// Where a product's sums go. Its widest tile, and one for the columns that this leaves over, may
// have the epilogue compiled in.
template <class T>
struct product_epilogue : any_epilogue<T> {
  struct fused_tile {
    void (*sum)(const product<T>&, const product_block&, lookahead&, const void*) = nullptr;
    index_t columns = 0;
  };
  fused_tile fused[2] = {};
};

// Rows and Columns are the most that the product can have.
template <class Backend, int Panel, class Form, index_t Rows, index_t Columns, class T,
          class Epilogue>
ETCH_INLINE product_epilogue<T> epilogue_for(const Epilogue& epilogue) {
  using tiling = tiling_for<Backend, T, Panel>;
  using V = simd::vector_of<tiling, T>;
  constexpr index_t lanes = simd::lanes<V>;
  constexpr auto fitting = [](index_t vectors) {
    return vectors >= tiling::tile_vectors ? tiling::tile_vectors
                                           : static_cast<int>(min_of(vectors, 2));
  };
  constexpr int wide =
      Epilogue::cost < fn::costly && Rows >= tiling::tile_rows ? fitting(Columns / lanes) : 0;
  product_epilogue<T> result{erased<V, T>(epilogue)};
  if constexpr (wide > 0) {
    result.fused[0] = {sum_in_registers<V, Form, Panel, tiling::tile_rows, wide, T, Epilogue>,
                       wide * lanes};
    constexpr int narrow = fitting(Columns / lanes % wide);
    if constexpr (narrow > 0 && Columns < 4 * wide * lanes && tiling::has_caches) {
      result.fused[1] = {sum_in_registers<V, Form, Panel, tiling::tile_rows, narrow, T, Epilogue>,
                         narrow * lanes};
    }
  }
  return result;
}

template <class Tiling, class Form, int Panel, class T>
ETCH_INLINE void sum_block(const product<T>& job, product_block block, lookahead later,
                           const product_epilogue<T>& epilogue) {
  using V = simd::vector_of<Tiling, T>;
  constexpr int tall = Tiling::tile_rows;
  const auto buffered = [&](const product_block& part) {
    if (part.top == part.bottom || part.begin == part.end) return;
    sum_through_buffer<V, Form, Panel, tall, Tiling::tile_vectors>(job, part, later, epilogue);
  };
  const index_t spare = (block.bottom - block.top) % tall;
  const index_t strips_end = block.bottom - spare;
  index_t covered = block.begin;
  for (const auto& tile : epilogue.fused) {
    const index_t first = covered;
    if (strips_end > block.top) covered += (block.end - first) & -tile.columns;
    if (covered > first)
      tile.sum(job, {block.top, strips_end, first, covered}, later, epilogue.epilogue);
  }
  buffered({block.top, strips_end, covered, block.end});

  // Fewer rows leave registers for more columns, which keeps enough sums in flight.
  block.top = strips_end;
  if (spare == 1) {
    sum_through_buffer<V, Form, Panel, 1, (tall > 3 ? 8 : 4)>(job, block, later, epilogue);
  } else if (spare > tall / 2) {
    buffered(block);
  } else if constexpr (tall > 3) {
    if (spare > 0) sum_through_buffer<V, Form, Panel, tall / 2, 4>(job, block, later, epilogue);
  }
}

// Weights are taken in blocks that stay in the second-level cache while the rows stream past.
inline constexpr index_t weight_block_bytes = 128 * 1024;
inline constexpr index_t row_block = 480;
// Workers share out columns in these units: a whole number of every back end's widest tile.
inline constexpr index_t column_share = 128;

template <class Backend, int Panel, class Form = single_run, class T>
ETCH_NOINLINE void multiply(const product<T>& job, const product_epilogue<T>& epilogue) {
  using tiling = tiling_for<Backend, T, Panel>;
  constexpr index_t tile_bytes = tiling::tile_vectors * sizeof(simd::vector_of<tiling, T>);
  constexpr index_t unit = max_of(Panel, tile_bytes / index_t{sizeof(T)});
  const index_t column_bytes = job.runs.depth() * index_t{sizeof(T)};
  const index_t columns = job.column_end - job.column_begin;
  const bool one_block = job.rows == 1 || columns * column_bytes <= weight_block_bytes;
  const index_t width =
      one_block ? columns : max_of(weight_block_bytes / column_bytes / (2 * unit) * 2, 1) * unit;

  for (index_t top = 0; top < job.rows; top += row_block) {
    const index_t bottom = min_of(top + row_block, job.rows);
    for (index_t begin = job.column_begin; begin < job.column_end; begin += width) {
      const index_t end = min_of(begin + width, job.column_end);
      lookahead later{bit_cast<std::uintptr_t>(job.right.data), 0};
      if (!one_block && job.right.depth_stride == Panel) {
        const index_t strips = max_of((bottom - top) / tiling::tile_rows, 1);
        later.address += static_cast<std::uintptr_t>(end * column_bytes);
        later.step = static_cast<std::uintptr_t>(ceil_div(tile_bytes, strips));
      }
      sum_block<tiling, Form, Panel>(job, {top, bottom, begin, end}, later, epilogue);
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_GEMM_HPP

#ifndef ETCH_KERNELS_LINE_BUFFER_HPP
#define ETCH_KERNELS_LINE_BUFFER_HPP
// A line buffer holds the input rows under a convolution's window, padded and with their channels
// innermost, so that the loops that multiply know no edges and no layouts.

namespace etch::ETCH_BUILD::kernels {

// The elements of one row.
ETCH_INLINE constexpr index_t buffer_row_size(const window_geometry& geometry) {
  return geometry.covered(2, geometry.output[2]) * geometry.channels;
}

// The rows that one tap passes over in `lines` lines of output.
constexpr index_t rows_per_tap(const window_geometry& geometry, index_t lines) {
  return (lines - 1) * geometry.axis[1].stride + 1;
}

// Where a dilated window leaves out more rows than it reads, each tap has rows of its own.
constexpr bool separates_taps(const window_geometry& geometry, index_t lines) {
  return rows_per_tap(geometry, lines) < geometry.axis[1].dilation;
}

// The rows of one plane that yield `lines` lines of output.
constexpr index_t buffer_rows(const window_geometry& geometry, index_t lines) {
  return separates_taps(geometry, lines) ? geometry.axis[1].size * rows_per_tap(geometry, lines)
                                         : geometry.covered(1, lines);
}

// Null for a row of padding.
template <class T>
ETCH_INLINE const T* input_row(const T* image, const window_geometry& geometry, index_t plane,
                               index_t row) {
  if (plane < 0 || plane >= geometry.input[0] || row < 0 || row >= geometry.input[1])
    return nullptr;
  return image + plane * geometry.stride[0] + geometry.row_offset(row);
}

// T is a byte, or `padding` is 0.
template <class T>
ETCH_INLINE void fill_padding(T* to, std::int32_t padding, index_t count) {
  if (count > 0)
    __builtin_memset(to, static_cast<int>(padding), static_cast<std::size_t>(count) * sizeof(T));
}

// The pixels of a buffer's row that lie on the image.
struct buffer_columns {
  index_t before;
  index_t count;
  index_t after;

  ETCH_INLINE constexpr explicit buffer_columns(const window_geometry& geometry)
      : before(min_of(geometry.axis[2].before, geometry.covered(2, geometry.output[2]))),
        count(min_of(geometry.input[2], geometry.covered(2, geometry.output[2]) - before)),
        after(geometry.covered(2, geometry.output[2]) - before - count) {}
};

// Pads both ends of `rows` rows, which `load_row` then leaves alone.
template <class T>
ETCH_INLINE void pad_row_ends(T* buffer, const window_geometry& geometry, index_t rows,
                              std::int32_t padding) {
  const buffer_columns columns(geometry);
  for (index_t row = 0; columns.before + columns.after > 0 && row <= rows; ++row) {
    const index_t ending = row > 0 ? columns.after * geometry.channels : 0;
    fill_padding(buffer + row * buffer_row_size(geometry) - ending, padding,
                 ending + (row < rows ? columns.before * geometry.channels : 0));
  }
}

// `copy(to, from, pixels)` moves pixels from the input's layout to the buffer's.
template <class T, class Copy>
ETCH_INLINE void load_row(T* row, const T* from, const window_geometry& geometry,
                          std::int32_t padding, Copy copy) {
  const buffer_columns columns(geometry);
  T* const to = row + columns.before * geometry.channels;
  if (from == nullptr) return fill_padding(to, padding, columns.count * geometry.channels);
  copy(to, from, columns.count);
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_LINE_BUFFER_HPP

namespace etch::ETCH_BUILD::kernels {

constexpr bool needs_line_buffer(const window_geometry& geometry) {
  return geometry.padded || geometry.channel_stride != 1;
}

// The elements of a line buffer that yields `lines` lines of output.
constexpr index_t buffer_size(const window_geometry& geometry, index_t lines) {
  if (!needs_line_buffer(geometry)) return 0;
  return geometry.axis[0].size * buffer_rows(geometry, lines) * buffer_row_size(geometry);
}

// The most lines, up to a plane's, whose buffer has at most `capacity` elements; at least 1.
constexpr index_t lines_within(const window_geometry& geometry, index_t capacity) {
  index_t least = 1;
  for (index_t most = geometry.output[1]; least < most;) {
    const index_t middle = (least + most + 1) / 2;
    if (buffer_size(geometry, middle) <= capacity) {
      least = middle;
    } else {
      most = middle - 1;
    }
  }
  return least;
}

template <class T>
constexpr index_t float_convolution_scratch(const window_geometry& geometry,
                                            const filter_matrices& filters, bool is_packed,
                                            int workers, room given) {
  // A buffer of this size stays in the second-level cache beside a block of weights.
  constexpr index_t cached = 96 * 1024 / index_t{sizeof(T)};
  // Fewer pixels than this in a block would not pay for reading the weights again.
  const index_t pixels = given == room::least ? 1 : given == room::ample ? 8 : 192;
  index_t lines = ceil_div(pixels, max_of(geometry.output[2], 1));
  if (given == room::ample_with_caches)
    lines = max_of(lines, lines_within(geometry, buffer_size(geometry, 1) + cached));
  // Each line of a widely dilated window has rows of its own, which are mostly padding.
  if (separates_taps(geometry, lines)) lines = min_of(lines, lines_within(geometry, 3 * cached));
  lines = max_of(min_of(lines, geometry.output[1]), 1);
  return scratch_for<T>(is_packed ? 0 : filters.packed_size(wide_panel)) +
         scratch_for<T>(filters.depthwise ? 0 : buffer_size(geometry, lines)) * workers;
}

// The windows of a block of lines.
template <class T>
struct window_block {
  row_grid<T> pixels;
  index_t tap_stride[3];
};

// Loads `count` rows of one plane from row `first` on.
template <class V, class T>
ETCH_INLINE void load_rows(T* to, const T* image, const window_geometry& geometry, index_t plane,
                           index_t first, index_t count) {
  const index_t channels = geometry.channels;
  const bool joined = geometry.stood_on_end && geometry.ring_rows == 0;
  const index_t step = geometry.stride[joined ? 1 : 2];
  const auto copy = [&](T* into, const T* from, index_t pixels) ETCH_LAMBDA {
    if (geometry.channel_stride == 1 && (step == channels || pixels == 1)) {
      __builtin_memcpy(into, from, static_cast<std::size_t>(pixels * channels) * sizeof(T));
    } else {
      simd::copy_matrix<V>(into, channels, from, step, geometry.channel_stride, pixels, channels);
    }
  };
  // A line stood on end is copied in one piece, and only its ends are padded.
  if (joined) {
    const index_t skipped = min_of(max_of(-first, 0), count);
    const index_t inside = max_of(min_of(geometry.input[1] - first, count) - skipped, 0);
    fill_padding(to, 0, skipped * channels);
    if (inside > 0) copy(to + skipped * channels, image + (first + skipped) * step, inside);
    return fill_padding(to + (skipped + inside) * channels, 0,
                        (count - skipped - inside) * channels);
  }
  pad_row_ends(to, geometry, count, 0);
  for (index_t row = first; row < first + count; ++row, to += buffer_row_size(geometry))
    load_row(to, input_row(image, geometry, plane, row), geometry, 0, copy);
}

template <class V, class T>
ETCH_NOINLINE window_block<T> windows_of(const T* input, const window_geometry& geometry,
                                         const line_block& lines, T* buffer) {
  const rules::window_axis& deep = geometry.axis[0];
  const rules::window_axis& high = geometry.axis[1];
  const rules::window_axis& wide = geometry.axis[2];
  const index_t front = lines.plane * deep.stride - deep.before;
  const index_t top = lines.first * high.stride - high.before;
  const T* const image = input + lines.image * geometry.batch_stride;
  const auto block = [&](const T* start, index_t plane_step, index_t line_step, index_t tap_rows,
                         index_t pixel_step) {
    return window_block<T>{
        {start, geometry.output[2], pixel_step * wide.stride, line_step * high.stride},
        {plane_step, line_step * tap_rows, pixel_step * wide.dilation}};
  };
  if (!needs_line_buffer(geometry)) {
    return block(image + front * geometry.stride[0] + top * geometry.stride[1],
                 geometry.stride[0] * deep.dilation, geometry.stride[1], high.dilation,
                 geometry.stride[2]);
  }
  const index_t row_size = buffer_row_size(geometry);
  const index_t pieces = separates_taps(geometry, lines.count) ? high.size : 1;
  const index_t rows = buffer_rows(geometry, lines.count) / pieces;
  for (index_t piece = 0; piece < deep.size * pieces; ++piece) {
    load_rows<V>(buffer + piece * rows * row_size, image, geometry,
                 front + piece / pieces * deep.dilation, top + piece % pieces * high.dilation,
                 rows);
  }
  return block(buffer, pieces * rows * row_size, row_size, pieces > 1 ? rows : high.dilation,
               geometry.channels);
}

// Taps that lie end to end in memory become one run, which matters most with few channels. A
// run stops growing at a length that has been unrolled.
template <class T>
constexpr depth_runs runs_of(const window_block<T>& block, const window_geometry& geometry,
                             index_t group_channels, index_t unrolled) {
  depth_runs runs;
  runs.length = group_channels;
  int loop = 2;
  for (int axis = 2; axis >= 0; --axis) {
    const index_t taps = geometry.axis[axis].size;
    if (taps == 1 ||
        (loop == 2 && block.tap_stride[axis] == runs.length && runs.length != unrolled)) {
      runs.length *= taps;
    } else {
      runs.count[loop] = taps;
      runs.stride[loop--] = block.tap_stride[axis];
    }
  }
  return runs;
}

// Runs this short are unrolled, where their length is known beforehand.
inline constexpr index_t longest_unrolled_run = 15;

// The length of a run when the input is in a line buffer, or dense; 0 if it is not worth unrolling.
constexpr index_t short_run_length(const window_geometry& geometry, index_t groups) {
  const rules::window_axis& across = geometry.axis[2];
  const bool joins = needs_line_buffer(geometry) || geometry.stride[2] == geometry.channels;
  const index_t length = across.size * geometry.channels;
  const bool plain = groups == 1 && across.dilation == 1 && geometry.output[2] > 1 && joins;
  return plain && length <= longest_unrolled_run ? length : 0;
}

template <int Panel, class Form, class Context, class T>
ETCH_NOINLINE void convolve(const Context& context, const T* input, const window_geometry& geometry,
                            const T* weights, const filter_matrices& filters,
                            const product_epilogue<T>& epilogue) {
  const index_t width = geometry.output[2];
  const index_t depth = filters.depth();
  const bool by_columns = Context::backend::workers > 1 &&
                          filters.columns > geometry.lines() * width &&
                          filters.columns % (2 * column_share) == 0;
  const index_t most = lines_within(geometry, scratch_per_worker(context) / index_t{sizeof(T)});
  const layer_cuts cuts{filters.count * depth * filters.columns,
                        ceil_div(geometry.output[1], ceil_div(geometry.output[1], most)),
                        by_columns ? filters.columns / column_share : 1};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share& share) {
    const window_block<T> block = windows_of<simd::vector_of<typename Context::backend, T>>(
        input, geometry, lines, static_cast<T*>(static_cast<void*>(share.scratch)));
    product<T> job{block.pixels,
                   runs_of(block, geometry, filters.channels, Form::length),
                   {weights, Panel, depth * Panel, round_up(filters.columns, Panel)},
                   lines.count * width,
                   share.first_column_share * column_share,
                   by_columns ? share.end_column_share * column_share : filters.columns,
                   lines.first_line * width,
                   0};
    for (index_t group = 0; group < filters.count; ++group) {
      multiply<typename Context::backend, Panel, Form>(job, epilogue);
      job.left.start += filters.channels;
      job.right.data += packed_count(depth, filters.columns, Panel);
      job.result_column += filters.columns;
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_FLOAT_CONVOLUTION_HPP

#ifndef ETCH_KERNELS_ONE_POSITION_HPP
#define ETCH_KERNELS_ONE_POSITION_HPP
// A float convolution that has one output position, as each layer of a stream does. No input is
// used twice, so a line buffer and tiles would be all overhead.

namespace etch::ETCH_BUILD::kernels {

constexpr bool has_one_position(const window_geometry& geometry) {
  const auto is_trivial = [&](int along) {
    return geometry.input[along] == 1 && geometry.axis[along].size == 1 &&
           geometry.axis[along].before == 0;
  };
  return geometry.lines() * geometry.output[2] == 1 && is_trivial(0) && is_trivial(2);
}

// `taps` has each tap's channels, or null for padding.
template <class V, int Panel, int Vectors, index_t Channels, index_t Taps, class T>
ETCH_NOINLINE void sum_one_position(T* results, const T* const* taps, const T* weights) {
  constexpr index_t run = Channels % 8 == 0 ? 8 : Channels % 4 == 0 ? 4 : 1;
  V sums[1][Vectors];
  ETCH_UNROLL
  for (V& sum : sums[0]) sum = V(T{});
  for (index_t tap = 0; tap < Taps; ++tap) {
    if (taps[tap] == nullptr) continue;
    const T* right = weights + tap * Channels * Panel;
    for (index_t first = 0; first < Channels; first += run, right += run * Panel) {
      const T* const inputs[] = {taps[tap] + first};
      ETCH_UNROLL
      for (index_t at = 0; at < run; ++at)
        add_outer_product<V, Panel>(sums, inputs, at, right + at * Panel, Taps * Channels * Panel);
    }
  }
  store_tile(results, 0, sums);
}

template <class Backend, int Panel, index_t Channels, index_t Taps, index_t Filters, class T,
          class Epilogue>
ETCH_INLINE void convolve_one_position(const T* image, const window_geometry& geometry,
                                       const T* weights, const Epilogue& epilogue) {
  using V = simd::vector_of<tiling_for<Backend, T, Panel>, T>;
  constexpr index_t lanes = simd::lanes<V>;
  constexpr index_t columns = round_up(Filters, Panel);
  constexpr index_t tile = 2 * Panel <= 8 * lanes && columns % (2 * Panel) == 0 ? 2 * Panel : Panel;
  constexpr index_t held = min_of(columns, round_up(32, tile));
  const T* taps[Taps];
  for (index_t tap = 0; tap < Taps; ++tap) {
    const rules::window_axis& down = geometry.axis[1];
    taps[tap] = input_row(image, geometry, 0, tap * down.dilation - down.before);
  }
  const any_epilogue<T> finish = erased<V, T>(epilogue);
  for (index_t first = 0; first < Filters; first += held) {
    alignas(V) T results[held];
    const index_t count = min_of(held, Filters - first);
    for (index_t at = 0; at < count; at += tile) {
      sum_one_position<V, Panel, tile / lanes, Channels, Taps>(
          results + at, taps, weights + (first + at) * Taps * Channels);
    }
    finish.drain(results, held, {0, 1, 1, first, count});
  }
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_ONE_POSITION_HPP

#ifndef ETCH_OPS_WEIGHTS_HPP
#define ETCH_OPS_WEIGHTS_HPP
// Lets an operator take its weights either packed beforehand or as any expression.

namespace etch::ETCH_BUILD::detail {

// Packed weights as the operand of a node. They have no layout, so they are never bound.
template <class Packed>
struct packed_operand : Packed, expression {
  static constexpr bool dynamic = false;
  static constexpr index_t scratch(int /*workers*/) { return 0; }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] static constexpr bool reads(const address_range& /*range*/) { return false; }
};

template <class Node>
inline constexpr bool is_packed_operand = false;
template <class Packed>
inline constexpr bool is_packed_operand<packed_operand<Packed>> = true;

template <class Weights>
ETCH_INLINE auto weights_node(Weights&& weights) {
  if constexpr (is_packed<std::decay_t<Weights>>) {
    return packed_operand<std::decay_t<Weights>>{weights, {}};
  } else {
    return in_memory(static_cast<Weights&&>(weights));
  }
}

template <class Input, class Weights>
constexpr bool keeps_product_dtypes() {
  return keeps_dtype_rules<fn::multiply, dtype_of<Input>, Input,
                           decltype(weights_node(std::declval<Weights>()))>();
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_WEIGHTS_HPP

#ifndef ETCH_OPS_WINDOW_HPP
#define ETCH_OPS_WINDOW_HPP
// The options of convolution and pooling, named as ONNX names them. They are template arguments and
// may come in any order.

namespace etch::ETCH_BUILD {

namespace detail {

struct window_options {
  rules::window window;
  index_t groups = 1;
  bool count_include_pad = false;
  bool valid = true;

  // Sets one field of every axis from `values`, beginning at `first`.
  constexpr void set(index_t rules::window_axis::* field, const dims& values, int first,
                     int count) {
    valid = valid && values.rank == count;
    for (int axis = 0; valid && axis < window.rank; ++axis)
      window.axis[axis].*field = values[first + axis];
  }
};

template <index_t rules::window_axis::* Field, index_t... Values>
struct per_axis_option {
  static constexpr void apply(window_options& options) {
    options.set(Field, dims_of<Values...>, 0, options.window.rank);
  }
};

template <rules::auto_pad Padding>
struct auto_pad_option {
  static constexpr void apply(window_options& options) { options.window.padding = Padding; }
};

template <class... Options>
constexpr window_options options_for(int input_rank) {
  window_options options;
  options.valid = input_rank >= 2 && input_rank - 2 <= rules::max_window_rank;
  options.window.rank = options.valid ? input_rank - 2 : 0;
  (Options::apply(options), ...);
  return options;
}

// Whether the window finds room on every static axis that has any elements.
constexpr bool window_fits(const dims& input, const dims& output) {
  for (int axis = 2; axis < input.rank; ++axis) {
    if (input[axis] > 0 && output[axis] == 0) return false;
  }
  return true;
}

// An operand of a convolution or a pooling, as `etch::rows` makes it.
template <class Node, index_t Count>
struct row_range : Node {
  index_t first;
  index_t height;
  index_t origin;
};

template <class Node>
inline constexpr index_t rows_asked = 0;
template <class Node, index_t Count>
inline constexpr index_t rows_asked<row_range<Node, Count>> = Count;

// `rules::slide`, for just the rows that are asked for if any are.
constexpr rules::outcome slide_over(dims input, rules::window window, index_t rows) {
  if (rows == 0) return rules::slide(input, window);
  rules::window_axis& down = window.axis[0];
  const bool fits =
      bound_of(input[2]) > 0 && window.rank <= 2 && window.padding == rules::auto_pad::none;
  input[2] = (rows - 1) * down.stride + down.span();
  down.before = down.after = 0;
  const rules::outcome result = rules::slide(input, window);
  return {result.ok && fits, result.extents};
}

// The geometry of a bound input, as a constant wherever it is one.
template <class Node, const rules::window& Window>
inline constexpr kernels::window_geometry geometry_at_bounds = kernels::geometry_of(
    bounds_of(shape_of<Node>::extents), Node::layouts[0].strides, Window, rows_asked<Node>);

template <class T>
ETCH_NOINLINE kernels::window_geometry geometry_at_run_time(const strided<T>& input,
                                                            const rules::window& window,
                                                            bool on_end) {
  return kernels::geometry_of(input.extents, input.strides, window, on_end);
}

// A function of its own, since GCC would copy a result that is declared in a branch.
template <const rules::window& Window, class Node, class T>
ETCH_INLINE kernels::window_geometry geometry_of_rows(const Node& node,
                                                      [[maybe_unused]] const strided<T>& input) {
  constexpr const kernels::window_geometry& largest = geometry_at_bounds<Node, Window>;
  kernels::window_geometry part = largest;
  if constexpr (Node::dynamic) part = geometry_at_run_time(input, Window, largest.stood_on_end);
  part.output[1] = rows_asked<Node>;
  part.padded = true;
  part.ring_rows = largest.ring_rows;
  part.ring_origin = node.origin;
  part.input[1] = node.height;
  part.axis[1].before -= node.first * part.axis[1].stride;
  return part;
}

template <const rules::window& Window, class Node, class T>
ETCH_INLINE decltype(auto) geometry_of([[maybe_unused]] const Node& node,
                                       [[maybe_unused]] const strided<T>& input) {
  [[maybe_unused]] constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Node, Window>;
  if constexpr (rows_asked<Node> > 0) {
    return geometry_of_rows<Window>(node, input);
  } else if constexpr (Node::dynamic) {
    return geometry_at_run_time(input, Window, largest.stood_on_end);
  } else {
    return (geometry_at_bounds<Node, Window>);
  }
}

}  // namespace detail

// Makes a convolution or a pooling of `ring` give just Count rows of its output, from row `first`
// on. Rows lie along the first spatial axis. The whole input has `height` of them, and row r lies
// in `ring` at (r + origin) modulo the rows that it has; only those under the window have to be
// there.
template <index_t Count, class Ring, detail::if_operands<Ring> = 0>
ETCH_INLINE auto rows(Ring&& ring, index_t first, index_t height, index_t origin = 0) {
  using node = detail::node_of<Ring>;
  static_assert(Count > 0 && detail::is_in_memory<node>,
                "etch: rows takes a positive count, and a tensor or a view");
  return detail::row_range<node, Count>{detail::as_node(static_cast<Ring&&>(ring)), first, height,
                                        origin};
}

template <index_t... Sizes>
struct window : detail::per_axis_option<&rules::window_axis::size, Sizes...> {};
template <index_t... Steps>
struct strides : detail::per_axis_option<&rules::window_axis::stride, Steps...> {};
template <index_t... Steps>
struct dilations : detail::per_axis_option<&rules::window_axis::dilation, Steps...> {};

// The padding before each spatial axis, then the padding after each.
template <index_t... Amounts>
struct pads {
  static constexpr void apply(detail::window_options& options) {
    const int rank = options.window.rank;
    options.set(&rules::window_axis::before, dims_of<Amounts...>, 0, 2 * rank);
    options.set(&rules::window_axis::after, dims_of<Amounts...>, rank, 2 * rank);
  }
};

struct same_upper : detail::auto_pad_option<rules::auto_pad::same_upper> {};
struct same_lower : detail::auto_pad_option<rules::auto_pad::same_lower> {};

template <index_t Count>
struct groups {
  static constexpr void apply(detail::window_options& options) { options.groups = Count; }
};

struct ceil_mode {
  static constexpr void apply(detail::window_options& options) { options.window.ceil_mode = true; }
};

struct count_include_pad {
  static constexpr void apply(detail::window_options& options) { options.count_include_pad = true; }
};

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_WINDOW_HPP

namespace etch::ETCH_BUILD::detail {

struct product_defaults {
  // Whether it has a `write`, for a destination with no epilogue.
  template <class Destination>
  static constexpr bool writes_directly = false;
  template <class Destination>
  static constexpr bool works_in_place = false;
};

template <class Node>
inline constexpr bool has_contiguous_channels =
    (shape_of<Node>::extents[1] == 1 || Node::layouts[0].strides[1] == 1) &&
    !contains(Node::layouts[0].dynamic, 1);

template <class Sizes, class Input, class Weights, class = void>
struct conv_product : product_defaults {
  using value_type = dtype_of<Input>;
  static constexpr index_t groups = Sizes::options.groups;
  static constexpr kernels::filter_matrices matrices = kernels::matrices_of(Sizes::filters, groups);
  static constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Input, Sizes::window>;

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return kernels::float_convolution_scratch<value_type>(
        largest, matrices, is_packed_operand<Weights>, workers, kernels::room::least);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const value_type* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    if constexpr (is_packed_operand<Weights>) {
      run_packed<Weights::panel>(context, image, geometry, weights.data, epilogue);
    } else {
      const auto loose = locate<const value_type>(context, weights);
      auto* const panels = context.template take<value_type>(matrices.packed_size(wide_panel));
      kernels::pack_filters(panels, loose.data, loose.extents, loose.strides, groups, wide_panel);
      run_packed<wide_panel>(context, image, geometry, panels, epilogue);
    }
  }

 private:
  template <int Panel, class Context, class Epilogue>
  ETCH_INLINE static void run_packed(const Context& context, const value_type* image,
                                     const kernels::window_geometry& geometry,
                                     const value_type* panels, const Epilogue& epilogue) {
    // Variants for particular sizes pay on large cores, and only cost flash elsewhere.
    constexpr bool specialises = Context::backend::has_caches;
    if constexpr (matrices.depthwise) {
      constexpr kernels::window_geometry flat = kernels::laid_flat(largest);
      constexpr bool tiles = flat.axis[2].stride <= 4 && flat.output[2] > 1;
      constexpr int pixels = !tiles        ? 1
                             : specialises ? kernels::depthwise_pixels(flat.output[2])
                                           : 4;
      using form = kernels::depthwise_form<pixels, tiles ? flat.axis[2].stride : 1,
                                           kernels::depthwise_taps(flat.axis[2]),
                                           has_contiguous_channels<Input>, (flat.ring_rows > 0)>;
      kernels::convolve_depthwise<Panel, form, groups>(context, image, kernels::laid_flat(geometry),
                                                       panels, epilogue);
    } else if constexpr (kernels::has_one_position(largest) && !Input::dynamic && groups == 1 &&
                         has_contiguous_channels<Input> && matrices.channels > 0 &&
                         matrices.taps <= 16 && Context::backend::workers == 1) {
      kernels::convolve_one_position<typename Context::backend, Panel, matrices.channels,
                                     matrices.taps, matrices.columns>(image, geometry, panels,
                                                                      epilogue);
    } else {
      constexpr index_t length =
          specialises && !Input::dynamic ? kernels::short_run_length(largest, groups) : 0;
      using form = std::conditional_t<matrices.taps == 1 && length == 0 && specialises,
                                      kernels::single_run, kernels::several_runs<length>>;
      constexpr index_t pixels = largest.lines() * largest.output[2];
      const auto sums = kernels::epilogue_for<typename Context::backend, Panel, form, pixels,
                                              matrices.columns, value_type>(epilogue);
      kernels::convolve<Panel, typename form::general>(context, image, geometry, panels, matrices,
                                                       sums);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_PRODUCTS_DIRECT_HPP

#ifndef ETCH_OPS_PRODUCTS_INT8_HPP
#define ETCH_OPS_PRODUCTS_INT8_HPP
// The product of a convolution whose weights are `quantised::filters`.

#ifndef ETCH_KERNELS_QUANTISED_CONVOLUTION_HPP
#define ETCH_KERNELS_QUANTISED_CONVOLUTION_HPP
// The product of int8 convolutions. Input is copied once into scratch, which is what lets the inner
// loops ignore padding, layout and the ends of buffers, and the output overwrite the input. Unlike
// the float product it is compiled for each layer's sizes, as far as those are known.

#ifndef ETCH_KERNELS_QUANTISED_PLAN_HPP
#define ETCH_KERNELS_QUANTISED_PLAN_HPP
// An int8 convolution as plain numbers: its scratch, and whether it can work in place. The
// templates and the importer both read these.

#ifndef ETCH_KERNELS_QUANTISED_PACKING_HPP
#define ETCH_KERNELS_QUANTISED_PACKING_HPP
// How an int8 layer's constants are stored: two arrays, each in the order in which it is read.
//
// `values` holds panels of `panel` filters. Within a panel, depth (taps, then channels) advances in
// runs of `run` bytes, filter by filter. A depthwise layer has panels of `lanes` channels, tap by
// tap. Padding is zero.
//
// `parameters` holds a header and then, for every filter, its bias with the input's zero point
// folded in; then every multiplier; then, unless the layer is plain, every weight zero point,
// negated.

#ifndef ETCH_KERNELS_QUANTISED_REQUANTISATION_HPP
#define ETCH_KERNELS_QUANTISED_REQUANTISATION_HPP
// From an exact integer sum to a byte, with one rounding.
//
// A real factor is held as a multiplier of 2^-32, so that the usual case is one rounding
// multiplication on every core and no shift. The multiplier's own error moves a sum of 2^24 by
// 1/512 of a step. That instruction rounds halves up and holds factors below 1/2 only. Larger
// factors, and factors with so few bits that halves are common, take a 64-bit
// product, and round halves to even as ONNX does.

namespace etch::ETCH_BUILD::quantised {

// real = (stored - zero) * scale
struct scaling {
  float scale = 1;
  std::int32_t zero = 0;
};

// The stored values that a layer may give. A fused ReLU raises `low` to the zero point.
struct range {
  std::int32_t low = simd::lowest_byte;
  std::int32_t high = simd::highest_byte;

  [[nodiscard]] constexpr bool is_full() const {
    return low == simd::lowest_byte && high == simd::highest_byte;
  }
  [[nodiscard]] constexpr std::int32_t clamp(std::int64_t value) const {
    return static_cast<std::int32_t>(value < low ? low : value > high ? high : value);
  }
};

// Has a struct copied member by member. As a block, GCC would move one of more than four words
// through the stack each time that the node which holds it is passed on.
struct by_members {
  constexpr by_members() = default;
  ETCH_INLINE constexpr by_members(const by_members& /*other*/) noexcept {}  // NOLINT
  constexpr by_members& operator=(const by_members&) = default;
};

// What the multipliers of one layer share.
struct output_stage {
  std::int32_t zero = 0;
  range limits;
  std::int32_t bits = 32;  // a multiplier counts units of 2^-bits
  bool to_even = false;
  by_members copied = {};
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

using quantised::output_stage;

constexpr std::int64_t shift_to_even(std::int64_t value, int bits) {
  return (value + ((std::int64_t{1} << (bits - 1)) - 1) + ((value >> bits) & 1)) >> bits;
}

constexpr std::int32_t requantise(std::int32_t sum, std::int32_t multiplier,
                                  const output_stage& stage) {
  if (!stage.to_even) {
    return stage.limits.clamp(simd::plain_arithmetic::scale(sum, multiplier, stage.zero));
  }
  return stage.limits.clamp(shift_to_even(std::int64_t{sum} * multiplier, stage.bits) + stage.zero);
}

// Few layers round halves to even, so the others do not each carry this code.
ETCH_NOINLINE inline void requantise_each(std::int32_t* sums, const std::int32_t* multipliers,
                                          int count, const output_stage stage) {
  for (int at = 0; at < count; ++at) sums[at] = requantise(sums[at], multipliers[at], stage);
}

// The same for a vector. `Plain` promises a stage that rounds halves up and has the full range.
template <bool Plain, class W>
ETCH_INLINE W requantise(W sums, W multipliers, const output_stage& stage) {
  if constexpr (Plain) {
    return W::scale(sums, multipliers, stage.zero);
  } else if (stage.to_even) {
    std::int32_t each[W::lanes];
    std::int32_t factors[W::lanes];
    sums.store(each);
    multipliers.store(factors);
    requantise_each(each, factors, W::lanes, stage);
    return W::load(each);
  } else {
    const W scaled = W::scale(sums, multipliers, stage.zero);
    return W::min(W::max(scaled, W::splat(stage.limits.low)), W::splat(stage.limits.high));
  }
}

// Everything below runs at import or at compile time.

// Halves go to the even neighbour.
constexpr std::int64_t nearest_integer(double value) {
  const auto whole = static_cast<std::int64_t>(value);
  const double rest = value - static_cast<double>(whole);
  const double distance = rest < 0 ? -rest : rest;
  const bool leaves = distance > 0.5 || (distance == 0.5 && whole % 2 != 0);
  return whole + (!leaves ? 0 : rest < 0 ? -1 : 1);
}

constexpr double power_of_two(int exponent) {
  return static_cast<double>(std::int64_t{1} << exponent);
}

// The most fraction bits, up to `most`, that leave `factor` below `limit`.
constexpr std::int32_t fraction_bits(double factor, double limit, std::int32_t most) {
  std::int32_t bits = most;
  while (bits > 1 && factor * power_of_two(bits) >= limit) --bits;
  return bits;
}

// From this factor up, every sum but 0 saturates.
inline constexpr double saturating_factor = 256;

constexpr double capped(double factor) {
  return factor < saturating_factor ? factor : saturating_factor;
}
constexpr std::int32_t bits_for(double factor) {
  return fraction_bits(capped(factor), power_of_two(31) - 1, 32);
}
constexpr std::int32_t multiplier_for(double factor, std::int32_t bits) {
  return static_cast<std::int32_t>(nearest_integer(capped(factor) * power_of_two(bits)));
}

// Whether one product in 32 or more ends in exactly a half.
constexpr bool often_ties(std::int64_t multiplier, int bits) {
  const std::int64_t one = std::int64_t{1} << bits;
  return multiplier % one != 0 && multiplier * 32 % one == 0;
}

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_REQUANTISATION_HPP

namespace etch::ETCH_BUILD::quantised {

// What a layer's kernels must be able to do. It is part of the type, so the rest costs no code.
// Each form can hold the layers of those before it.
enum class form {
  plain,    // weights without a zero point, the full range, and halves rounded up
  limited,  // the same with any range
  general,  // any layer that gives bytes
  sums,     // gives the int32 sums themselves
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

using quantised::form;

namespace header {
enum : int { input_zero, output_zero, low, high, bits, to_even, asymmetric, size };
}

struct filter_bank {
  simd::byte_tile tile;
  form kind;
  index_t groups;
  index_t filters;   // in all groups together
  index_t channels;  // of one group
  index_t taps;

  [[nodiscard]] constexpr bool depthwise() const {
    return groups > 1 && filters == groups && channels == 1;
  }
  [[nodiscard]] constexpr index_t depth() const { return taps * channels; }
  [[nodiscard]] constexpr index_t padded_depth() const {
    return round_up(depth(), tile.depth_step);
  }
  [[nodiscard]] constexpr index_t group_filters() const { return filters / groups; }
  [[nodiscard]] constexpr index_t group_values() const {
    return round_up(group_filters(), tile.panel) * padded_depth();
  }
  [[nodiscard]] constexpr index_t value_count() const {
    if (!depthwise()) return groups * group_values();
    return round_up(filters, tile.lanes) * taps + max_of(tile.slack - tile.lanes, 0);
  }
  [[nodiscard]] constexpr index_t parameter_stride() const {
    return depthwise() ? round_up(filters, tile.lanes)
                       : filters - group_filters() + round_up(group_filters(), tile.lanes);
  }
  [[nodiscard]] constexpr index_t parameter_count() const {
    return header::size + parameter_stride() * (kind == form::plain ? 2 : 3);
  }

  [[nodiscard]] constexpr index_t position(index_t filter, index_t k) const {
    const simd::byte_tile& by = tile;
    if (depthwise()) return (filter / by.lanes * taps + k) * by.lanes + filter % by.lanes;
    const index_t own = filter % group_filters();
    return filter / group_filters() * group_values() + own / by.panel * by.panel * padded_depth() +
           own % by.panel * by.run + by.offset_in_panel(k);
  }
};

// For filters of (count, channels / groups, window...).
constexpr filter_bank bank_of(const simd::byte_tile& tile, form kind, index_t groups,
                              const dims& filters) {
  index_t taps = 1;
  for (int axis = 2; axis < filters.rank; ++axis) taps *= filters[axis];
  return {tile, kind, groups, filters[0], filters[1], taps};
}

// One filter, as the model states it.
struct filter_parameters {
  double factor = 1;  // input scale * weight scale / output scale
  std::int64_t bias = 0;
  std::int32_t zero = 0;
};

struct sum_range {
  std::int64_t low;
  std::int64_t high;
};

// The least and the greatest sum that any input can give.
constexpr sum_range range_of_sums(const std::int8_t* weights, index_t depth,
                                  const filter_parameters& filter, std::int32_t input_zero) {
  sum_range sums{filter.bias, filter.bias};
  for (index_t k = 0; k < depth; ++k) {
    const std::int64_t weight = weights[k] - filter.zero;
    sums.low += weight * ((weight < 0 ? simd::highest_byte : simd::lowest_byte) - input_zero);
    sums.high += weight * ((weight < 0 ? simd::lowest_byte : simd::highest_byte) - input_zero);
  }
  return sums;
}

// The least and the greatest byte that those sums give.
constexpr quantised::range range_of_outputs(const sum_range& sums, double factor,
                                            const output_stage& stage) {
  const auto output = [&](std::int64_t sum) {
    const double steps = static_cast<double>(sum) * factor;
    return stage.limits.clamp(nearest_integer(steps < 0 ? -capped(-steps) : capped(steps)) +
                              stage.zero);
  };
  return {output(sums.low), output(sums.high)};
}

struct packing_outcome {
  bool fits = true;  // false: a sum could pass 32 bits, or a factor has too few bits left
  form simplest = form::plain;  // of those that give bytes and can hold the layer
};

// Packs `weights`, which are row-major (filters, channels / groups, window...), into zeroed arrays.
// `parameters_of(filter)` gives a `filter_parameters`. Of `stage`, the zero point and the limits
// are read.
template <class ParametersOf>
constexpr packing_outcome pack(const filter_bank& bank, const std::int8_t* weights,
                               ParametersOf parameters_of, std::int32_t input_zero,
                               output_stage stage, std::int8_t* values, std::int32_t* parameters) {
  const index_t depth = bank.depth();
  const auto sums_of = [&](index_t filter) {
    return range_of_sums(weights + filter * depth, depth, parameters_of(filter), input_zero);
  };
  const auto outputs_of = [&](index_t filter) {
    return bank.kind == form::sums
               ? quantised::range{}
               : range_of_outputs(sums_of(filter), parameters_of(filter).factor, stage);
  };
  stage.bits = 32;
  for (index_t filter = 0; filter < bank.filters; ++filter) {
    const std::int32_t bits = bits_for(parameters_of(filter).factor);
    const quantised::range outputs = outputs_of(filter);
    if (outputs.low != outputs.high && bits < stage.bits) stage.bits = bits;
  }
  stage.to_even = stage.bits < 32;

  packing_outcome outcome;
  bool asymmetric = false;
  for (index_t filter = 0; filter < bank.filters; ++filter) {
    std::int32_t* const own = parameters + header::size + filter;
    const quantised::range outputs = outputs_of(filter);
    if (outputs.low == outputs.high) {
      // A dead filter tends to have a vanishing factor and a bias near 2^31. Neither is needed.
      own[0] = (outputs.low - stage.zero) * 4;
      own[bank.parameter_stride()] = multiplier_for(0.25, stage.bits);
      continue;
    }
    const filter_parameters given = parameters_of(filter);
    std::int64_t bias = given.bias;
    std::int64_t reach = 0;
    for (index_t at = 0; at < depth; ++at) {
      const std::int8_t weight = weights[filter * depth + at];
      values[bank.position(filter, at % bank.taps * bank.channels + at / bank.taps)] = weight;
      bias -= std::int64_t{input_zero} * (weight - given.zero);
      reach += (max_of(weight, -weight) + max_of(given.zero, -given.zero)) * 128;
    }
    reach += bias < 0 ? -bias : bias;
    // The multiplier is off by up to 2^-(bits + 1), which must stay within a quarter of a step.
    const double largest_sum = capped(static_cast<double>(reach) * given.factor) / given.factor;
    outcome.fits = outcome.fits && reach <= INT32_MAX &&
                   (bank.kind == form::sums || largest_sum <= power_of_two(stage.bits - 1));
    own[0] = static_cast<std::int32_t>(bias);
    own[bank.parameter_stride()] = multiplier_for(given.factor, stage.bits);
    if (bank.kind != form::plain) own[2 * bank.parameter_stride()] = -given.zero;
    stage.to_even = stage.to_even || often_ties(own[bank.parameter_stride()], stage.bits);
    asymmetric = asymmetric || given.zero != 0;
  }
  parameters[header::input_zero] = input_zero;
  parameters[header::output_zero] = stage.zero;
  parameters[header::low] = stage.limits.low;
  parameters[header::high] = stage.limits.high;
  parameters[header::bits] = stage.bits;
  parameters[header::to_even] = stage.to_even ? 1 : 0;
  parameters[header::asymmetric] = asymmetric ? 1 : 0;
  if (!stage.limits.is_full()) outcome.simplest = form::limited;
  if (asymmetric || stage.to_even) outcome.simplest = form::general;
  return outcome;
}

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_PACKING_HPP

namespace etch::ETCH_BUILD::kernels::int8 {

// Whether a layer can store to a result of this layout with no epilogue's help. It is compiled for
// the result's strides or, if it is bounded, for those of the channels and of the last axis.
constexpr bool writes_directly(const layout& result, bool is_bounded) {
  const int rank = result.strides.rank;
  const axis_set compiled = is_bounded ? only(1) | only(rank == 2 ? 0 : rank - 1) : all_axes(rank);
  return (result.dynamic & compiled) == 0;
}

struct convolution_plan {
  window_geometry geometry;  // with every extent at its bound
  filter_bank bank;
  bool is_bounded;    // whether some extent or stride is known only at run time
  bool has_epilogue;  // its results then pass through a buffer

  [[nodiscard]] constexpr bool is_pointwise() const {
    const auto is_plain = [](const rules::window_axis& axis) {
      return axis.stride == 1 && axis.before + axis.after == 0;
    };
    return bank.taps == 1 && !bank.depthwise() && geometry.ring_rows == 0 &&
           is_plain(geometry.axis[0]) && is_plain(geometry.axis[1]) && is_plain(geometry.axis[2]);
  }
  [[nodiscard]] constexpr index_t plane_pixels() const {
    return geometry.output[1] * geometry.output[2];
  }

  // Whether the line buffer is a ring, so that each row is copied once for all the lines that read
  // it. Otherwise it has one row for each tap, and is filled again for each line.
  [[nodiscard]] constexpr bool reuses_rows() const {
    const rules::window_axis& down = geometry.axis[1];
    const bool is_compact = geometry.ring_rows == 0 && down.span() <= geometry.input[1];
    return geometry.output[1] > 1 && geometry.axis[0].size == 1 &&
           (down.dilation == 1 || is_compact);
  }
  [[nodiscard]] constexpr index_t buffered_rows() const {
    return reuses_rows() ? geometry.axis[1].span() : geometry.axis[0].size * geometry.axis[1].size;
  }
  [[nodiscard]] constexpr index_t line_buffer_bytes() const {
    return is_pointwise() ? 0 : buffered_rows() * buffer_row_size(geometry) + bank.tile.slack;
  }

  // Patches are the input values under the window, gathered for a block of pixels.
  [[nodiscard]] constexpr index_t block_rows() const {
    return max_of(min_of(bank.tile.rows, plane_pixels()), 1);
  }
  [[nodiscard]] constexpr index_t patch_stride() const { return bank.groups * bank.padded_depth(); }
  // A single vector that is already in the form of a patch is read where it lies.
  [[nodiscard]] constexpr bool reads_directly() const {
    return is_pointwise() && !is_bounded && plane_pixels() == 1 && geometry.channel_stride == 1 &&
           bank.depth() == bank.padded_depth() && !bank.tile.widens;
  }
  // Windows that lie in runs of whole words are widened from there. A back end that cannot do so
  // gathers its patches into the room for the widened ones.
  [[nodiscard]] constexpr bool widens_directly() const {
    const bool sums_patches = bank.kind == form::general || bank.kind == form::sums;
    if (!bank.tile.interleaves || bank.groups > 1 || sums_patches) return false;
    if (is_pointwise()) return !is_bounded && geometry.channel_stride == 1;
    return bank.channels * (geometry.axis[2].dilation == 1 ? geometry.axis[2].size : 1) % 4 == 0;
  }
  [[nodiscard]] constexpr index_t patch_bytes() const {
    if (bank.depthwise() || reads_directly() || widens_directly()) return 0;
    return block_rows() * patch_stride() + bank.tile.slack;
  }
  [[nodiscard]] constexpr index_t widened_count() const {
    if (bank.depthwise() || !bank.tile.widens) return 0;
    // A block of more than six rows is cut into tiles, and the last may overhang.
    const index_t rows = block_rows() > 6 ? round_up(block_rows(), 6) : block_rows();
    return rows * bank.padded_depth() + bank.tile.slack;
  }
  [[nodiscard]] constexpr index_t result_bytes() const {
    const index_t pixels = bank.depthwise() ? geometry.output[2] : block_rows();
    return has_epilogue ? pixels * bank.filters * (bank.kind == form::sums ? 4 : 1) : 0;
  }

  // Where each piece of a worker's scratch starts, and the size of all of them.
  [[nodiscard]] constexpr index_t patches_offset() const {
    return scratch_for<std::int8_t>(line_buffer_bytes());
  }
  [[nodiscard]] constexpr index_t widened_offset() const {
    return patches_offset() + scratch_for<std::int8_t>(patch_bytes());
  }
  [[nodiscard]] constexpr index_t results_offset() const {
    return widened_offset() + scratch_for<std::int16_t>(widened_count());
  }
  [[nodiscard]] constexpr index_t scratch(int workers) const {
    return (results_offset() + scratch_for<std::int8_t>(result_bytes())) * workers;
  }

  // Whether one worker's output may start at the input's own address, when both are dense with
  // their channels innermost. Pointwise layers that grow run backward to allow it; the others are
  // safe while no line is written over a row that the line buffer has yet to take.
  [[nodiscard]] constexpr bool works_in_place() const {
    const window_geometry& g = geometry;
    if (bank.kind == form::sums || has_epilogue || is_bounded || g.ring_rows > 0 ||
        g.input[0] * g.output[0] != 1)
      return false;
    const index_t row_in = g.input[2] * g.channels;
    const index_t row_out = g.output[2] * bank.filters;
    if (g.batch > 1 && g.output[1] * row_out > g.input[1] * row_in) return false;
    if (is_pointwise()) return plane_pixels() > 1;
    if (!reuses_rows()) return g.output[1] == 1;
    // Both sides of the rule grow evenly, so the first and the last line that it binds decide.
    const rules::window_axis& down = g.axis[1];
    const index_t first_taken = down.span() - down.before;
    const index_t lines = min_of(g.output[1] - 1, ceil_div(g.input[1] - first_taken, down.stride));
    const auto keeps_behind = [&](index_t line) {
      return (line + 1) * row_out <= (line * down.stride + first_taken) * row_in;
    };
    return lines <= 0 || (keeps_behind(0) && keeps_behind(lines - 1));
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_PLAN_HPP

#ifndef ETCH_KERNELS_QUANTISED_PRODUCT_HPP
#define ETCH_KERNELS_QUANTISED_PRODUCT_HPP
// The int8 matrix product: rows of gathered patches by packed filters, finished in registers.

#include <type_traits>

#ifndef ETCH_KERNELS_QUANTISED_BYTES_HPP
#define ETCH_KERNELS_QUANTISED_BYTES_HPP
// Moves bytes between memory and vectors without leaving the buffer that they are in.

namespace etch::ETCH_BUILD::kernels::int8 {

// Reads and writes up to a chunk past `count`, so both sides must have slack.
template <class Integers>
ETCH_INLINE void copy_loosely(std::int8_t* to, const std::int8_t* from, index_t count) {
  if constexpr (Integers::chunk == 1) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count));
  } else {
    constexpr index_t stretch = 8 * Integers::chunk;
    const auto move = [&](index_t bytes) ETCH_LAMBDA {
      // GCC 12 would give each address of the unrolled loop a register, and spill them.
      to = detail::opaque(to);
      from = detail::opaque(from);
      ETCH_UNROLL
      for (index_t at = 0; at < bytes; at += Integers::chunk) Integers::move(to + at, from + at);
      to += bytes;
      from += bytes;
    };
    for (index_t trip = count / stretch; trip > 0; --trip) move(stretch);
    move(count % stretch);
  }
}

template <class Integers>
ETCH_INLINE void copy(std::int8_t* to, const std::int8_t* from, index_t count) {
  constexpr index_t chunk = Integers::chunk;
  if (chunk == 1 || count < chunk) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count));
  } else {
    copy_loosely<Integers>(to, from, count - count % chunk);
    if (count % chunk != 0) Integers::move(to + count - chunk, from + count - chunk);
  }
}

// How many lanes of the vector that starts at `first` lie within `length`.
template <class W>
ETCH_INLINE constexpr int lanes_in_use(index_t first, index_t length) {
  return static_cast<int>(length % W::lanes == 0 ? W::lanes : min_of(W::lanes, length - first));
}

// `count` bytes of a buffer that stops at `end`. The other lanes hold any byte.
template <class W>
ETCH_INLINE W widen(const std::int8_t* from, int count, const std::int8_t* end) {
  std::int8_t last[W::loaded_bytes];
  if (count < W::loaded_bytes && end - from < W::loaded_bytes) {
    // Takes the bytes as set. A call of memset would have a vector core spill its registers.
    __asm__("" : "=m"(last));
    // The remainder changes nothing, but shows GCC's overflow warning that the count is small.
    __builtin_memcpy(last, from, static_cast<std::size_t>(count) % W::loaded_bytes);
    from = last;
  }
  return W::widen(from);
}

// Stores `count` lanes, `stride` elements apart. Bytes saturate.
template <class W, class T>
ETCH_INLINE void put(T* to, index_t stride, W values, int count) {
  if constexpr (sizeof(T) == 1) {
    if (stride == 1 || W::lanes == 1) return values.narrow(to, count);
    std::int8_t each[W::lanes];
    values.narrow(each, W::lanes);
    for (int at = 0; at < count; ++at) to[at * stride] = each[at];
  } else {
    std::int32_t each[W::lanes];
    values.store(each);
    for (int at = 0; at < count; ++at) to[at * stride] = each[at];
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_BYTES_HPP

namespace etch::ETCH_BUILD::kernels::int8 {

template <form Kind>
using output_of = std::conditional_t<Kind == form::sums, std::int32_t, std::int8_t>;

// Where a kernel puts its sums: rows are pixels and columns are filters.
template <form Kind, index_t ParameterStride, index_t RowStride, index_t ColumnStride>
struct requantiser {
  static constexpr form kind = Kind;
  static constexpr bool is_plain = Kind == form::plain;
  static constexpr bool rounds_plainly = is_plain || Kind == form::limited;
  static constexpr index_t parameter_stride = ParameterStride;
  static constexpr index_t row_stride = RowStride;
  static constexpr index_t column_stride = ColumnStride;

  output_of<Kind>* output;
  const std::int32_t* header;
  const std::int32_t* parameters;  // those of the first column

  [[nodiscard]] ETCH_INLINE std::int32_t zero() const { return header[header::output_zero]; }
  [[nodiscard]] ETCH_INLINE bool asymmetric() const {
    return !rounds_plainly && header[header::asymmetric] != 0;
  }
  [[nodiscard]] ETCH_INLINE quantised::range limits() const {
    return {header[header::low], header[header::high]};
  }
  [[nodiscard]] ETCH_INLINE bool rounds_to_even() const {
    return !rounds_plainly && header[header::to_even] != 0;
  }
  template <class W>
  [[nodiscard]] ETCH_INLINE W bias(index_t column) const {
    return W::load(parameters + column);
  }

  // The constants of one vector of columns, held for every row.
  template <class W>
  struct columns {
    output_of<Kind>* output;
    const std::int32_t* weight_zeros;
    W multipliers;
    output_stage stage;
    int count;

    // What the weights' zero points add, given the sums of the inputs that met them.
    [[nodiscard]] ETCH_INLINE W correction(W input_sums) const {
      return input_sums * W::load(weight_zeros);
    }
    // `sums` include the bias.
    ETCH_INLINE void write(index_t row, W sums) const {
      if constexpr (Kind != form::sums) {
        sums = requantise<Kind == form::plain>(sums, multipliers, stage);
      }
      put(output + row * RowStride, ColumnStride, sums, count);
    }
  };

  template <class W>
  [[nodiscard]] ETCH_INLINE columns<W> at(index_t column, index_t column_count) const {
    return {output + column * ColumnStride,
            parameters + column + (Kind == form::plain ? 0 : 2 * ParameterStride),
            W::load(parameters + column + ParameterStride),
            {zero(), limits(), header[header::bits], rounds_to_even()},
            lanes_in_use<W>(column, column_count)};
  }
};

// One call of a product. The type holds every loop count, and layers that agree share the code.
// There are at most MaxRows rows, and exactly that many unless Ragged. Fewer is then the only other
// count, or 0 if there may be any. With Widened the caller fills `widened` instead of `patches`.
template <class Packing, index_t Depth, index_t Filters, index_t PatchStride, index_t MaxRows,
          bool Ragged, class Requantiser, index_t Fewer = 0, bool Widened = false>
struct product {
  using packing = Packing;
  static constexpr simd::byte_tile tile = Packing::tile;
  static constexpr index_t depth = Depth;
  static constexpr index_t padded_depth = round_up(Depth, tile.depth_step);
  static constexpr index_t filters = Filters;
  static constexpr index_t patch_stride = PatchStride;
  static constexpr index_t max_rows = MaxRows;
  static constexpr bool is_widened = Widened;
  static constexpr bool may_have_rows(index_t count) {
    return count == MaxRows || (Ragged && (Fewer == 0 || count == Fewer));
  }

  // Each has room for MaxRows. Rows past `rows()`, and depth past `depth`, hold any bytes.
  const std::int8_t* patches;
  std::int16_t* widened;
  const std::int8_t* weights;
  const std::int32_t* patch_sums;  // only for weights with zero points
  index_t row_count;
  Requantiser output;

  [[nodiscard]] ETCH_INLINE index_t rows() const { return Ragged ? row_count : MaxRows; }
  template <class W>
  [[nodiscard]] ETCH_INLINE W bias(index_t column) const {
    return output.template bias<W>(column);
  }

  // A function of (row, sums with their bias) that finishes one vector of columns. GCC keeps it in
  // registers only if the variable that holds it is not const.
  template <class W>
  [[nodiscard]] ETCH_INLINE auto writer(index_t column) const {
    return [columns = output.template at<W>(column, Filters), used = rows(),
            asymmetric = output.asymmetric(), inputs = patch_sums](index_t row, W sums)
               ETCH_LAMBDA {
                 if (row >= used) return;
                 if (asymmetric) sums = sums + columns.correction(W::splat(inputs[row]));
                 columns.write(row, sums);
               };
  }
};

// Reads every packing, in tiles of two rows by up to four filters.
template <class Product>
ETCH_NOINLINE void multiply_portably(const Product& job) {
  constexpr simd::byte_tile tile = Product::tile;
  constexpr int rows = Product::max_rows % 2 == 0 ? 2 : 1;
  using W = simd::int32_array<static_cast<int>(min_of(tile.panel, 4))>;
  for (index_t column = 0; column < Product::filters; column += W::lanes) {
    const index_t lane = column % tile.panel;
    const std::int8_t* const panel =
        job.weights + (column - lane) * Product::padded_depth + lane * tile.run;
    for (index_t first = 0; first < job.rows(); first += rows) {
      const std::int8_t* const patches = job.patches + first * Product::patch_stride;
      W sums[rows];
      for (W& row : sums) row = job.template bias<W>(column);
#if defined(__riscv)
      // A step is so short there that counting it would be a tenth of the work.
#pragma GCC unroll 18
#endif
      for (index_t k = 0; k < Product::depth; ++k) {
        const std::int8_t* const run = panel + Product::tile.offset_in_panel(k);
        const W weights = W::from([&](int at) ETCH_LAMBDA { return run[at * Product::tile.run]; });
        ETCH_UNROLL
        for (int row = 0; row < rows; ++row) {
          sums[row] = sums[row] + weights * W::splat(patches[row * Product::patch_stride + k]);
        }
      }
      auto write = job.template writer<W>(column);
      ETCH_UNROLL
      for (int row = 0; row < rows; ++row) write(first + row, sums[row]);
    }
  }
}

template <class Integers, class Product>
ETCH_INLINE void multiply(Product job) {
  std::int32_t patch_sums[Product::max_rows];
  if (job.output.asymmetric()) {
    for (index_t row = 0; row < job.rows(); ++row) {
      patch_sums[row] =
          Integers::template sum_of<Product::depth>(job.patches + row * Product::patch_stride);
    }
    job.patch_sums = patch_sums;
  }
  if constexpr (Integers::template multiplies<typename Product::packing>) {
    Integers::multiply(job);
  } else {
    multiply_portably(job);
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_PRODUCT_HPP

namespace etch::ETCH_BUILD::kernels::int8 {

// What a layer is compiled for beside its plan.
struct convolution_form : convolution_plan {
  image_strides result;  // with an epilogue, those of its buffer
  bool is_split;         // between workers
  // Whether a block is always a whole plane, and whether nothing else is left to run time either.
  [[nodiscard]] constexpr bool takes_planes() const { return !is_split && !is_bounded; }
  [[nodiscard]] constexpr bool is_fixed() const {
    return takes_planes() && geometry.ring_rows == 0 && geometry.input[0] * geometry.output[0] == 1;
  }
};

// What only the running program knows about a block: nothing, its rows, or all its geometry.
struct fixed_block {};
struct rows_block {
  const line_block& lines;
  index_t rows_before;  // the padding above line 0
  index_t height;
  index_t ring_origin;
};
struct bounded_block {
  const window_geometry& geometry;
  const line_block& lines;
  index_t result_row_stride;
};

template <class T>
struct block_epilogue {
  const any_epilogue<T>& epilogue;
  index_t first_pixel;
};

// A row of a depthwise layer, in bytes. Layers that agree share the code for it.
template <index_t Size, index_t Width, index_t Channels, index_t Stride, index_t PixelStep,
          index_t ChannelStep, index_t ParameterStride>
struct depthwise_sizes {
  static constexpr index_t size = Size;  // of a row of the line buffer
  static constexpr index_t width = Width;
  static constexpr index_t channels = Channels;
  static constexpr index_t stride = Stride;
  static constexpr index_t pixel_step = PixelStep;  // these two in the result
  static constexpr index_t channel_step = ChannelStep;
  static constexpr index_t parameter_stride = ParameterStride;
};

template <class Result, class... Arguments>
Result result_of(Result (*function)(Arguments...));

template <class BackendIntegers, class Packing, const convolution_form& Form>
class convolution {
  static constexpr const window_geometry& largest = Form.geometry;
  static constexpr filter_bank bank = Form.bank;
  static constexpr rules::window_axis deep = largest.axis[0];
  static constexpr rules::window_axis down = largest.axis[1];
  static constexpr rules::window_axis across = largest.axis[2];
  static constexpr index_t row_taps = deep.size * down.size;
  static constexpr index_t block = Form.block_rows();
  static constexpr index_t depth = bank.depth();
  static constexpr index_t padded_depth = bank.padded_depth();
  static constexpr index_t patch_stride = Form.patch_stride();
  static constexpr index_t buffered_rows = Form.buffered_rows();
  static constexpr index_t channels = largest.channels;

  // Blocks of pixels run on from line to line where memory allows, as it always does down a column.
  static constexpr bool is_column = largest.output[2] == 1;
  static constexpr index_t pixel_step =
      Form.has_epilogue ? bank.filters : Form.result.spatial[is_column ? 1 : 2];
  static constexpr bool is_flat(const index_t (&strides)[3]) {
    return (is_column && (!Form.is_bounded || largest.stood_on_end || largest.stride[2] == 0)) ||
           (!Form.is_bounded &&
            (largest.output[1] == 1 || strides[1] == largest.output[2] * strides[2]));
  }
  static constexpr bool joins_lines = (Form.has_epilogue || is_flat(Form.result.spatial)) &&
                                      (!Form.is_pointwise() || is_flat(largest.stride));
  static constexpr index_t run_pixels = largest.output[2] * (joins_lines ? largest.output[1] : 1);
  static constexpr bool is_ragged = !Form.takes_planes() || run_pixels % block != 0;

  // A back end's vectors serve a layer whose packing has left room for them.
  using integers = std::conditional_t<BackendIntegers::template multiplies<Packing>,
                                      BackendIntegers, simd::portable_integers>;
  using result_type = output_of<bank.kind>;
  using requantiser_type = requantiser<bank.kind, bank.parameter_stride(), pixel_step,
                                       Form.has_epilogue ? 1 : Form.result.channel>;
  static constexpr bool widens_directly = Form.widens_directly() && integers::widens_pieces;
  using product_type =
      product<Packing, depth, bank.group_filters(), patch_stride, block, is_ragged,
              requantiser_type, Form.takes_planes() ? run_pixels % block : 0, widens_directly>;
  using row_sizes =
      depthwise_sizes<buffer_row_size(largest), largest.output[2], channels, across.stride,
                      pixel_step, requantiser_type::column_stride, bank.parameter_stride()>;
  static constexpr bool slides = requantiser_type::rounds_plainly && !Form.is_bounded &&
                                 row_taps == 3 && buffered_rows == 3 && across.size == 3 &&
                                 across.dilation == 1 && integers::template slides<row_sizes>;

 public:
  using block_type =
      std::conditional_t<Form.is_bounded, bounded_block,
                         std::conditional_t<Form.is_fixed(), fixed_block, rows_block>>;
  // Where the block's first pixel goes.
  using output_type =
      std::conditional_t<Form.has_epilogue, block_epilogue<result_type>, result_type*>;

  // A fixed layer takes no `part`, which would cost its callers a word of stack even when empty.
  template <class... Part>
  ETCH_NOINLINE static void run(output_type output, const std::int8_t* image,
                                const std::int8_t* values, const std::int32_t* parameters,
                                unsigned char* scratch, Part... part) {
    const convolution layer(output, values, parameters, scratch, block_type{part...});
    if constexpr (Form.is_pointwise()) {
      layer.pointwise(image);
    } else {
      layer.windowed(image);
    }
  }

 private:
  ETCH_INLINE convolution(output_type output, const std::int8_t* values,
                          const std::int32_t* parameters, void* scratch, block_type part)
      : output_(output),
        values_(values),
        parameters_(parameters),
        scratch_(static_cast<std::int8_t*>(scratch)),
        part_(part) {}

  // Right in all but what a `rows_block` holds.
  [[nodiscard]] ETCH_INLINE const window_geometry& geometry() const {
    if constexpr (Form.is_bounded) {
      return part_.geometry;
    } else {
      return largest;
    }
  }
  static constexpr bool has_rows_block = std::is_same_v<block_type, rows_block>;
  [[nodiscard]] ETCH_INLINE index_t rows_before() const {
    if constexpr (has_rows_block) {
      return part_.rows_before;
    } else {
      return geometry().axis[1].before;
    }
  }
  // Null for a row of padding.
  [[nodiscard]] ETCH_INLINE const std::int8_t* row_of(const std::int8_t* image, index_t plane,
                                                      index_t row) const {
    if constexpr (has_rows_block) {
      if (plane < 0 || plane >= largest.input[0] || row < 0 || row >= part_.height) return nullptr;
      return image + plane * largest.stride[0] + largest.row_offset(row + part_.ring_origin);
    } else {
      return input_row(image, geometry(), plane, row);
    }
  }
  [[nodiscard]] ETCH_INLINE line_block lines() const {
    line_block all{0, 0, 0, largest.output[1], 0};
    if constexpr (!Form.takes_planes()) all = part_.lines;
    if constexpr (!Form.is_fixed()) all.plane = part_.lines.plane;
    return all;
  }
  [[nodiscard]] ETCH_INLINE auto width() const {
    if constexpr (Form.is_bounded && !is_column) {
      return geometry().output[2];
    } else {
      return std::integral_constant<index_t, largest.output[2]>{};
    }
  }
  template <class T>
  [[nodiscard]] ETCH_INLINE T* scratch_at(index_t offset) const {
    return static_cast<T*>(static_cast<void*>(scratch_ + offset));
  }
  [[nodiscard]] ETCH_INLINE std::int8_t* patches() const {
    return scratch_ + std::integral_constant<index_t, Form.patches_offset()>::value;
  }
  [[nodiscard]] ETCH_INLINE std::int16_t* widened() const {
    return scratch_at<std::int16_t>(std::integral_constant<index_t, Form.widened_offset()>::value);
  }

  // A pixel of the block, as `finish` takes it.
  [[nodiscard]] ETCH_INLINE index_t place_of(index_t line, index_t pixel) const {
    if constexpr (Form.has_epilogue) {
      return line * width() + pixel;
    } else if constexpr (Form.is_bounded) {
      return line * part_.result_row_stride + pixel * pixel_step;
    } else {
      return line * Form.result.spatial[1] + pixel * pixel_step;
    }
  }

  // `compute(to)` stores the results of `count` pixels, from `place` on.
  template <class Compute>
  ETCH_INLINE void finish(index_t place, [[maybe_unused]] index_t count, Compute compute) const {
    if constexpr (Form.has_epilogue) {
      constexpr index_t offset = Form.results_offset();
      compute(scratch_at<result_type>(offset));
      output_.epilogue.drain(scratch_at<result_type>(offset), bank.filters,
                             {output_.first_pixel + place, count, 1, 0, bank.filters});
    } else {
      compute(output_ + place);
    }
  }

  ETCH_INLINE void multiply_block(index_t place, const std::int8_t* from, index_t count) const {
    constexpr index_t filters = bank.group_filters();
    constexpr index_t group_values = bank.group_values();
    finish(place, count, [&](result_type* results) ETCH_LAMBDA {
      for (index_t group = 0; group < bank.groups; ++group) {
        const requantiser_type to{results + group * filters * requantiser_type::column_stride,
                                  parameters_, parameters_ + header::size + group * filters};
        multiply<integers>(product_type{from + group * padded_depth, widened(),
                                        values_ + group * group_values, nullptr, count, to});
      }
    });
  }

  ETCH_INLINE void pointwise(const std::int8_t* image) const {
    const window_geometry& g = geometry();
    const line_block part = lines();
    const std::int8_t* const start = image + part.plane * g.stride[0] + part.first * g.stride[1];
    if constexpr (Form.reads_directly()) return multiply_block(0, start, 1);
    const index_t step = g.stride[is_column ? 1 : 2];
    const index_t pixels = width() * (joins_lines ? part.count : 1);
    const std::int8_t* const end = start + max_of(g.stride[1], 0) * (part.count - 1) +
                                   max_of(g.stride[2], 0) * (width() - 1) + channels;
    const index_t blocks = ceil_div(pixels, block);
    for (index_t line = 0; line < (joins_lines ? 1 : part.count); ++line) {
      for (index_t each = 0; each < blocks; ++each) {
        const index_t first = (bank.filters > channels ? blocks - 1 - each : each) * block;
        const index_t count = min_of(block, pixels - first);
        const std::int8_t* const from = start + line * g.stride[1] + first * step;
        if constexpr (widens_directly) {
          widen_pixels(from, step, is_ragged ? count : block);
        } else if (g.channel_stride != 1 || (step != channels && block > 1) ||
                   depth != padded_depth) {
          for (index_t row = 0; row < count; ++row)
            gather_pixel(patches() + row * patch_stride, from + row * step, end);
        } else if (!is_ragged || count == block) {
          copy<integers>(patches(), from, block * channels);
        } else {
          copy<integers>(patches(), from, pixels % block * channels);
        }
        multiply_block(place_of(line, first), patches(), count);
      }
    }
  }

  ETCH_INLINE void widen_pixels(const std::int8_t* from, index_t step, index_t count) const {
    const auto widen = [&](index_t row) ETCH_LAMBDA {
      integers::template widen_piece<block, depth>(widened(), row, 0, from + row * step);
    };
    if constexpr (depth <= 16) {
      ETCH_UNROLL
      for (index_t row = 0; row < block; ++row) {
        if (row < count) widen(row);
      }
    } else {
      for (index_t row = 0; row < count; ++row) widen(row);
    }
  }

  ETCH_INLINE void gather_pixel(std::int8_t* to, const std::int8_t* from,
                                const std::int8_t* end) const {
    const index_t stride = geometry().channel_stride;
    for (index_t group = 0; group < bank.groups; ++group, to += padded_depth) {
      const std::int8_t* const own = from + group * depth * stride;
      if (stride != 1) {
        for (index_t k = 0; k < depth; ++k) to[k] = own[k * stride];
      } else if (end - own >= round_up(depth, integers::chunk)) {
        copy_loosely<integers>(to, own, depth);
      } else {
        copy<integers>(to, own, depth);
      }
    }
  }

  ETCH_INLINE void copy_pixels(std::int8_t* to, const std::int8_t* from, index_t count) const {
    const index_t channel_stride = geometry().channel_stride;
    const index_t pixel_stride = geometry().stride[2];
    if (largest.input[2] == 1 && Form.is_bounded && count > 0) count = 1;
    if (channel_stride == 1 && (pixel_stride == channels || count == 1)) {
      copy<integers>(to, from, count * channels);
    } else if (channel_stride == 1) {
      for (index_t x = 0; x < count; ++x)
        copy<integers>(to + x * channels, from + x * pixel_stride, channels);
    } else {
      for (index_t channel = 0; channel < channels; ++channel) {
        for (index_t x = 0; x < count; ++x)
          to[x * channels + channel] = from[x * pixel_stride + channel * channel_stride];
      }
    }
  }

  [[nodiscard]] ETCH_INLINE std::int8_t* buffer_row(index_t index) const {
    return scratch_ + static_cast<index_t>(static_cast<std::size_t>(index) % buffered_rows) *
                          buffer_row_size(geometry());
  }

  ETCH_INLINE void windowed(const std::int8_t* image) const {
    const line_block part = lines();
    const index_t front = part.plane * deep.stride - geometry().axis[0].before;
    const index_t first_row = part.first * down.stride - rows_before();
    const auto take = [&](index_t slot, index_t plane, index_t row) ETCH_LAMBDA {
      load_row(buffer_row(slot), row_of(image, front + plane, first_row + row), geometry(),
               parameters_[header::input_zero],
               [&](std::int8_t* to, const std::int8_t* from, index_t count)
                   ETCH_LAMBDA { copy_pixels(to, from, count); });
    };
    pad_row_ends(scratch_, geometry(), buffered_rows, parameters_[header::input_zero]);
    [[maybe_unused]] index_t taken = 0;
    [[maybe_unused]] index_t gathered = 0;
    [[maybe_unused]] index_t pending = 0;
    for (index_t y = 0; y < part.count; ++y) {
      const index_t top = y * down.stride;
      const std::int8_t* taps[row_taps];
      if constexpr (Form.reuses_rows()) {
        for (taken = max_of(taken, top); taken < top + buffered_rows; ++taken)
          take(taken, 0, taken);
        for (index_t tap = 0; tap < row_taps; ++tap)
          taps[tap] = buffer_row(top + tap * down.dilation);
      } else {
        for (index_t tap = 0; tap < row_taps; ++tap) {
          take(tap, tap / down.size * deep.dilation, top + tap % down.size * down.dilation);
          taps[tap] = buffer_row(tap);
        }
      }
      if constexpr (bank.depthwise()) {
        finish(place_of(y, 0), width(), [&](result_type* results) ETCH_LAMBDA {
          const requantiser_type to{results, parameters_, parameters_ + header::size};
          if constexpr (slides) {
            const index_t slot = (taps[0] - scratch_) / row_sizes::size;
            integers::template slide_3x3<row_sizes>(to, scratch_, values_, slot);
          } else {
            depthwise_row(to, taps, values_, width());
          }
        });
      } else {
        for (index_t x = 0; x < width(); ++x) {
          if (gathered == 0) pending = place_of(y, x);
          gather_window(gathered, taps, x * across.stride * channels);
          const bool ends_run = x + 1 == width() && (!joins_lines || y + 1 == part.count);
          if (++gathered < block && (!is_ragged || !ends_run)) continue;
          multiply_block(pending, patches(), gathered);
          gathered = 0;
        }
      }
    }
  }

  // Writes in rising order, so each loose copy's overshoot is replaced by the next.
  ETCH_INLINE void gather_window(index_t row, const std::int8_t* const* rows,
                                 index_t offset) const {
    constexpr bool joined = bank.groups == 1 && across.dilation == 1;
    constexpr index_t pieces = joined ? 1 : across.size;
    constexpr index_t piece = bank.channels * across.size / pieces;
    for (index_t group = 0; group < bank.groups; ++group) {
      const auto gather = [&](index_t tap) ETCH_LAMBDA {
        for (index_t at = 0; at < pieces; ++at) {
          const std::int8_t* const from =
              rows[tap] + offset + group * bank.channels + at * across.dilation * channels;
          const index_t k = (tap * pieces + at) * piece;
          if constexpr (widens_directly) {
            integers::template widen_piece<block, piece>(widened(), row, k, from);
          } else {
            copy_loosely<integers>(patches() + row * patch_stride + group * padded_depth + k, from,
                                   piece);
          }
        }
      };
      if constexpr (widens_directly && depth > 64) {
        for (index_t tap = 0; tap < row_taps; ++tap) gather(tap);
      } else {
        ETCH_UNROLL
        for (index_t tap = 0; tap < row_taps; ++tap) gather(tap);
      }
    }
  }

  template <class Width>
  ETCH_NOINLINE static void depthwise_row(const requantiser_type to,
                                          const std::int8_t* const* buffered,
                                          const std::int8_t* values, const Width width) {
    using W = decltype(result_of(integers::multiply_add));
    const std::int8_t* rows[row_taps];
    for (index_t tap = 0; tap < row_taps; ++tap) rows[tap] = buffered[tap];
    constexpr index_t panel = bank.tile.lanes;
    // A small window's weights are widened once for the row; a large one's would fill the stack.
    constexpr bool holds_weights =
        bank.taps <= 25 && largest.output[2] > 1 && !std::is_pointer_v<typename integers::factor>;
    for (index_t first = 0; first < channels; first += W::lanes) {
      const index_t lane = first % panel;
      const std::int8_t* const weights = values + (first - lane) * bank.taps + lane;
      typename integers::factor held[holds_weights ? bank.taps : 1];
      if constexpr (holds_weights) {
        ETCH_UNROLL
        for (index_t tap = 0; tap < bank.taps; ++tap) {
          held[tap] = integers::factor_at(weights + tap * panel);
        }
      }
      auto columns = to.template at<W>(first, channels);
      W bias = to.template bias<W>(first);
      for (index_t x = 0; x < width; ++x) {
        W sums = bias;
        const index_t offset = x * across.stride * channels + first;
        for_each_tap(rows, offset, [&](index_t tap, const std::int8_t* inputs) ETCH_LAMBDA {
          if constexpr (holds_weights) {
            sums = integers::multiply_add(sums, inputs, held[tap]);
          } else {
            sums = integers::multiply_add(sums, inputs, integers::factor_at(weights + tap * panel));
          }
        });
        if (to.asymmetric()) {
          W total = W::splat(0);
          for_each_tap(rows, offset, [&](index_t /*tap*/, const std::int8_t* inputs) ETCH_LAMBDA {
            total = total + W::widen(inputs);
          });
          sums = sums + columns.correction(total);
        }
        columns.write(x, sums);
      }
    }
  }

  template <class Body>
  ETCH_INLINE static void for_each_tap(const std::int8_t* const* rows, index_t offset, Body body) {
    const auto along = [&](index_t y) ETCH_LAMBDA {
      const std::int8_t* const first = detail::opaque(rows[y] + offset);
      ETCH_UNROLL
      for (index_t x = 0; x < across.size; ++x) {
        body(y * across.size + x, first + x * across.dilation * channels);
      }
    };
    if constexpr (bank.taps <= 25) {
      ETCH_UNROLL
      for (index_t y = 0; y < row_taps; ++y) along(y);
    } else {
      for (index_t y = 0; y < row_taps; ++y) along(y);
    }
  }

  output_type output_;
  const std::int8_t* values_;
  const std::int32_t* parameters_;
  std::int8_t* scratch_;
  block_type part_;
};

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_CONVOLUTION_HPP

#ifndef ETCH_OPS_PRODUCTS_INT16_HPP
#define ETCH_OPS_PRODUCTS_INT16_HPP
// The product of a convolution whose weights are `quantised::wide::filters`.

#ifndef ETCH_KERNELS_QUANTISED_INT16_CONVOLUTION_HPP
#define ETCH_KERNELS_QUANTISED_INT16_CONVOLUTION_HPP
// The product of int16 inputs by int8 weights, a pixel at a time. The gathering of patches is
// compiled for each layer's sizes, and the layers share the rest.

#ifndef ETCH_KERNELS_QUANTISED_INT16_PACKING_HPP
#define ETCH_KERNELS_QUANTISED_INT16_PACKING_HPP
// How the constants of a layer with int16 inputs and int8 weights are stored, on every back end.
//
// `values` holds each group's panels for `simd::fixed_point::dot`, whose depth is taps and then
// channels. A depthwise layer has its filters as they are. Padding is zero.
//
// `parameters` holds a header and then a record for each filter. A result is
// (sum * multiplier + offset) / 2^bits in 64 bits, where the offset has the bias and the input's
// zero point. Unless the layer rounds to even, it also has the output's zero point and a half, and
// `bits` is at least 32, so only the high word is shifted.

#ifndef ETCH_KERNELS_QUANTISED_RESCALING_HPP
#define ETCH_KERNELS_QUANTISED_RESCALING_HPP
// Arithmetic in 32-bit fixed point. A value is moved to the top of its word and multiplied, of
// which the high word is kept. That is in steps of the result, with a fraction, and rounds once.

namespace etch::ETCH_BUILD::quantised {

template <class T>
inline constexpr range range_of{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

// From a number of steps with `bits` of fraction to a stored value. Halves go to even.
struct rounding {
  std::int32_t bits, zero;

  // With fewer bits, the errors of the terms could add up to a step.
  [[nodiscard]] constexpr bool is_fine() const { return bits >= 5; }
  template <class W, class T>
  ETCH_INLINE void store(T* to, W steps) const {
    const W nudged = steps + W::splat((1 << (bits - 1)) - 1) + ((steps >> bits) & W::splat(1));
    ((nudged >> bits) + W::splat(zero)).store_saturated(to);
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

// Calls `body(W{}, at)` for each vector of a row, and then with a scalar for each element left.
template <class Backend, bool IsContiguous = true, class Body>
ETCH_INLINE void along_row(index_t length, Body body) {
  using W = typename Backend::vector;
  index_t at = 0;
  if constexpr (IsContiguous && W::lanes > 1) {
    for (; at + W::lanes <= length; at += W::lanes) body(W{}, at);
  }
  for (; at < length; ++at) body(typename Backend::scalar{}, at);
}

// How many steps of `dot` go in one trip of its loop.
constexpr index_t unrolling(index_t steps) { return steps % 4 == 0 ? 4 : steps % 2 == 0 ? 2 : 1; }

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
#endif  // ETCH_KERNELS_QUANTISED_RESCALING_HPP

namespace etch::ETCH_BUILD::kernels::int16 {

namespace header {
enum : int { input_zero, output_zero, low, high, to_even, size };
}
namespace record {
enum : int { offset_low, offset_high, multiplier, bits, size };
}

// So many products always sum within 32 bits. A deeper filter is summed in parts.
inline constexpr index_t safe_steps = 60;
inline constexpr index_t safe_depth = safe_steps * simd::dot_step;

struct filter_bank {
  index_t groups;
  index_t filters;   // in all groups together
  index_t channels;  // of one group
  index_t taps;

  [[nodiscard]] constexpr bool depthwise() const {
    return groups > 1 && filters == groups && channels == 1 && taps <= safe_depth;
  }
  [[nodiscard]] constexpr index_t depth() const { return taps * channels; }
  [[nodiscard]] constexpr index_t steps() const { return ceil_div(depth(), simd::dot_step); }
  [[nodiscard]] constexpr index_t group_values() const {
    return round_up(filters / groups, simd::dot_panel) * steps() * simd::dot_step;
  }
  [[nodiscard]] constexpr index_t value_count() const {
    return depthwise() ? filters * taps : groups * group_values();
  }
  [[nodiscard]] constexpr index_t parameter_count() const {
    return header::size + filters * record::size;
  }
  [[nodiscard]] constexpr index_t position(index_t filter, index_t k) const {
    if (depthwise()) return filter * taps + k;
    const index_t own = filter % (filters / groups);
    const index_t step = own / simd::dot_panel * steps() + k / simd::dot_step;
    return filter / (filters / groups) * group_values() +
           (step * simd::dot_panel + own % simd::dot_panel) * simd::dot_step + k % simd::dot_step;
  }

  // A worker has one patch, and one pixel's results for an epilogue.
  [[nodiscard]] constexpr index_t patch_bytes() const {
    return scratch_for<std::int16_t>(depthwise() ? filters * taps : steps() * simd::dot_step);
  }
  [[nodiscard]] constexpr index_t scratch(int workers) const {
    return (patch_bytes() + scratch_for<std::int16_t>(filters)) * workers;
  }
};

// For filters of (count, channels / groups, window...).
constexpr filter_bank bank_of(index_t groups, const dims& filters) {
  index_t taps = 1;
  for (int axis = 2; axis < filters.rank; ++axis) taps *= filters[axis];
  return {groups, filters[0], filters[1], taps};
}

// As `int8::pack`. False if a weight has a zero point, or 64 bits leave a factor too coarse.
template <class ParametersOf>
constexpr bool pack(const filter_bank& bank, const std::int8_t* weights, ParametersOf parameters_of,
                    std::int32_t input_zero, const quantised::output_stage& stage,
                    std::int8_t* values, std::int32_t* parameters) {
  const auto set_offset = [](std::int32_t* own, std::int64_t offset) {
    own[record::offset_low] = static_cast<std::int32_t>(static_cast<std::uint32_t>(offset));
    own[record::offset_high] = static_cast<std::int32_t>(offset >> 32);
  };
  bool to_even = false;
  // The first pass finds how the layer rounds, which the offsets depend on.
  for (int pass = 0; pass < 2; ++pass) {
    for (index_t filter = 0; filter < bank.filters; ++filter) {
      const int8::filter_parameters given = parameters_of(filter);
      std::int64_t bias = given.bias;
      double reach = 1;
      for (index_t at = 0; at < bank.depth(); ++at) {
        const std::int8_t weight = weights[filter * bank.depth() + at];
        values[bank.position(filter, at % bank.taps * bank.channels + at / bank.taps)] = weight;
        bias -= std::int64_t{input_zero} * weight;
        reach += 32768 * fixed::magnitude(weight);
      }
      reach += fixed::magnitude(static_cast<double>(bias));
      const double limit = reach < 0x1p30 ? 0x1p31 - 1 : 0x1p61 / reach - 1;
      const std::int32_t bits = int8::fraction_bits(given.factor, limit, 45);
      const double exact = given.factor * int8::power_of_two(bits);
      // The multiplier is off by up to 2^-(bits + 1). Sums past 2^17 steps saturate regardless.
      const double largest_sum = reach * given.factor < 0x1p17 ? reach : 0x1p17 / given.factor;
      if (given.zero != 0 || !(exact < limit) || largest_sum > int8::power_of_two(bits) / 4)
        return false;
      const std::int64_t multiplier = int8::nearest_integer(exact);
      to_even = to_even || bits < 32 || int8::often_ties(multiplier, bits);

      std::int32_t* const own = parameters + header::size + filter * record::size;
      const std::int64_t half = std::int64_t{1} << (bits - 1);
      set_offset(own, bias * multiplier + (to_even ? 0 : (2 * stage.zero + 1) * half));
      own[record::multiplier] = static_cast<std::int32_t>(multiplier);
      own[record::bits] = to_even ? bits : bits - 32;
    }
  }
  parameters[header::input_zero] = input_zero;
  parameters[header::output_zero] = stage.zero;
  parameters[header::low] = stage.limits.low;
  parameters[header::high] = stage.limits.high;
  parameters[header::to_even] = to_even ? 1 : 0;
  return true;
}

}  // namespace etch::ETCH_BUILD::kernels::int16
#endif  // ETCH_KERNELS_QUANTISED_INT16_PACKING_HPP

namespace etch::ETCH_BUILD::kernels::int16 {

struct layer {
  const window_geometry& geometry;
  const std::int16_t* image;
  const std::int8_t* values;
  const std::int32_t* parameters;
  // Results go to the epilogue if there is one.
  const any_epilogue<std::int16_t>* epilogue;
  std::int16_t* result;
  image_strides result_strides;
};

ETCH_INLINE void copy_run(std::int16_t* to, const std::int16_t* from, index_t stride,
                          index_t count) {
  if (stride == 1 && (count >= 16 || __builtin_constant_p(count))) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count) * sizeof(std::int16_t));
  } else {
    for (index_t at = 0; at < count; ++at) to[at] = from[at * stride];
  }
}

// The first `channels` of `image` under one window, tap by tap.
ETCH_INLINE void gather_patch(std::int16_t* to, const std::int16_t* image, const window_geometry& g,
                              const index_t (&corner)[3], index_t channels, std::int16_t padding) {
  const rules::window_axis across = g.axis[2];
  const bool is_one_run = corner[2] >= 0 && corner[2] + across.span() <= g.input[2] &&
                          across.dilation * g.stride[2] == channels * g.channel_stride;
  for (index_t z = 0; z < g.axis[0].size; ++z) {
    for (index_t y = 0; y < g.axis[1].size; ++y) {
      const std::int16_t* const row = input_row(image, g, corner[0] + z * g.axis[0].dilation,
                                                corner[1] + y * g.axis[1].dilation);
      if (row != nullptr && is_one_run) {
        copy_run(to, row + corner[2] * g.stride[2], g.channel_stride, across.size * channels);
        to += across.size * channels;
        continue;
      }
      for (index_t x = 0; x < across.size; ++x, to += channels) {
        const index_t column = corner[2] + x * across.dilation;
        if (row != nullptr && column >= 0 && column < g.input[2]) {
          copy_run(to, row + column * g.stride[2], g.channel_stride, channels);
        } else {
          for (index_t at = 0; at < channels; ++at) to[at] = padding;
        }
      }
    }
  }
}

// Where the results of successive filters go.
struct requantiser {
  const std::int32_t* header;
  const std::int32_t* records;
  std::int16_t* to;
  index_t stride;
};

enum class finish { saturated, limited, to_even };

// Sums are of 32 bits, or of 64 for a deep filter. There is at least one.
template <class Backend, finish Kind, class Sum>
ETCH_NOINLINE void requantise(const requantiser& output, const Sum* sums, index_t count) {
  using W = typename Backend::scalar;
  const quantised::range limits{output.header[header::low], output.header[header::high]};
  const std::int32_t* own = output.records;
  std::int16_t* to = output.to;
  const index_t stride = output.stride;
  const Sum* const end = sums + count;
  do {
    const auto offset = static_cast<std::int64_t>(
        std::uint64_t{static_cast<std::uint32_t>(own[record::offset_high])} << 32U |
        static_cast<std::uint32_t>(own[record::offset_low]));
    const std::int64_t product = std::int64_t{*sums} * own[record::multiplier] + offset;
    if constexpr (Kind == finish::to_even) {
      const std::int64_t steps = int8::shift_to_even(product, own[record::bits]);
      W{limits.clamp(steps + output.header[header::output_zero])}.store(to);
    } else if (const W steps = W{static_cast<std::int32_t>(product >> 32)} >> own[record::bits];
               Kind == finish::saturated) {
      steps.store_saturated(to);
    } else {
      W::min(W::max(steps, W{limits.low}), W{limits.high}).store(to);
    }
    own += record::size;
    to += stride;
  } while (++sums != end);
}

template <class Backend, class Sum>
ETCH_INLINE void write_results(requantiser& output, const Sum* sums, index_t count) {
  if (output.header[header::to_even] != 0) {
    requantise<Backend, finish::to_even>(output, sums, count);
  } else if (output.header[header::high] - output.header[header::low] == UINT16_MAX) {
    requantise<Backend, finish::saturated>(output, sums, count);
  } else {
    requantise<Backend, finish::limited>(output, sums, count);
  }
  output.records += count * record::size;
  output.to += count * output.stride;
}

// The sums of one row with `panels` panels that lie `stride` bytes apart.
template <class Backend, index_t Unroll>
ETCH_NOINLINE void multiply_row(std::int32_t* sums, const std::int16_t* row,
                                const std::int8_t* weights, index_t steps, index_t panels,
                                index_t stride) {
  for (; panels > 0; --panels, sums += simd::dot_panel, weights += stride)
    Backend::template dot<Unroll>(row, weights, steps).store(sums);
}

// Filters whose sums are on the stack at once.
inline constexpr index_t held_sums = 32;

// `count` filters of a group, from `first` on.
template <class Backend, const filter_bank& Bank>
ETCH_INLINE void apply_filters(requantiser& output, const std::int16_t* patch,
                               const std::int8_t* values, index_t first, index_t count) {
  constexpr index_t steps = Bank.steps();
  constexpr index_t step_bytes = simd::dot_step * simd::dot_panel;
  std::int32_t sums[held_sums];
  const auto sum_from = [&](index_t step) ETCH_LAMBDA {
    multiply_row<Backend, fixed::unrolling(steps)>(
        sums, patch + step * simd::dot_step,
        values + first * steps * simd::dot_step + step * step_bytes,
        min_of(safe_steps, steps - step), ceil_div(count, simd::dot_panel), steps * step_bytes);
  };
  if constexpr (Bank.depthwise()) {
    for (index_t filter = first; filter < first + count; ++filter) {
      std::int32_t sum = 0;
      ETCH_UNROLL_BY_FOUR
      for (index_t tap = 0; tap < Bank.taps; ++tap)
        sum += std::int32_t{patch[tap * Bank.filters + filter]} * values[filter * Bank.taps + tap];
      sums[filter - first] = sum;
    }
    write_results<Backend>(output, sums, count);
  } else if constexpr (steps > safe_steps) {
    std::int64_t totals[held_sums] = {};
    for (index_t step = 0; step < steps; step += safe_steps) {
      sum_from(step);
      for (index_t at = 0; at < count; ++at) totals[at] += sums[at];
    }
    write_results<Backend>(output, totals, count);
  } else {
    sum_from(0);
    write_results<Backend>(output, sums, count);
  }
}

// `Largest` is the geometry at its bounds, and if IsFixed it is the actual one.
template <class Backend, const filter_bank& Bank, const window_geometry& Largest, bool IsFixed>
ETCH_NOINLINE void convolve(const layer& job, const line_block& lines, void* scratch) {
  constexpr index_t groups = Bank.depthwise() ? 1 : Bank.groups;
  constexpr index_t channels = Largest.channels / groups;
  constexpr index_t filters = Bank.filters / groups;
  constexpr index_t group_values = Bank.group_values();
  constexpr index_t patch_bytes = Bank.patch_bytes();
  const window_geometry& g = IsFixed ? Largest : job.geometry;
  const image_strides& steps = job.result_strides;
  const auto padding = static_cast<std::int16_t>(job.parameters[header::input_zero]);
  auto* const patch = static_cast<std::int16_t*>(scratch);
  std::int16_t* const buffer = patch + patch_bytes / 2;
  const std::int16_t* const image = job.image + lines.image * g.batch_stride;

  index_t corner[3] = {lines.plane * g.axis[0].stride - g.axis[0].before};
  for (index_t y = 0; y < lines.count; ++y) {
    corner[1] = (lines.first + y) * g.axis[1].stride - g.axis[1].before;
    const index_t line = lines.image * steps.batch + lines.plane * steps.spatial[0] +
                         (lines.first + y) * steps.spatial[1];
    for (index_t x = 0; x < g.output[2]; ++x) {
      corner[2] = x * g.axis[2].stride - g.axis[2].before;
      requantiser output{
          job.parameters, job.parameters + header::size,
          job.epilogue != nullptr ? buffer : job.result + line + x * steps.spatial[2],
          steps.channel};
      for (index_t group = 0; group < groups; ++group) {
        gather_patch(patch, image + group * channels * g.channel_stride, g, corner, channels,
                     padding);
        if constexpr (!Bank.depthwise())
          Backend::arrange(patch, std::integral_constant<index_t, Bank.steps()>::value);
        for (index_t first = 0; first < filters; first += held_sums) {
          apply_filters<Backend, Bank>(output, patch, job.values + group * group_values, first,
                                       min_of(held_sums, filters - first));
        }
      }
      if (job.epilogue == nullptr) continue;
      job.epilogue->drain(buffer, Bank.filters,
                          {(lines.first_line + y) * g.output[2] + x, 1, 1, 0, Bank.filters});
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int16
#endif  // ETCH_KERNELS_QUANTISED_INT16_CONVOLUTION_HPP

#ifndef ETCH_OPS_QUANTISED_FILTERS_HPP
#define ETCH_OPS_QUANTISED_FILTERS_HPP
// The weights of int8 convolutions and dense layers, packed together with their scales and bias.

namespace etch::ETCH_BUILD::quantised {

// Filters of (count, channels / groups, window...) that `kernels::int8::pack` has packed. Those of
// a dense layer are (outputs, inputs). `values` is aligned to 4 bytes.
template <class Packing, form Kind, index_t Groups, index_t... Extents>
struct filters {
  using value_type = std::int8_t;
  using shape_type = shape<Extents...>;
  using packing = Packing;
  static constexpr kernels::int8::filter_bank bank =
      kernels::int8::bank_of(Packing::tile, Kind, Groups, shape_type::extents);

  const std::int8_t* values;
  const std::int32_t* parameters;
};

// What a model states about a layer beside its weights.
struct layer {
  scaling input;
  scaling output;
  const scaling* weights = nullptr;    // one for each filter, or one for all
  bool per_filter = false;             // which of the two
  const std::int32_t* bias = nullptr;  // in units of input scale * weight scale; may be null
  range limits = {};

  [[nodiscard]] constexpr kernels::int8::filter_parameters of(index_t filter) const {
    const scaling own = weights[per_filter ? filter : 0];
    const double factor = double{input.scale} * own.scale / output.scale;
    if (!(factor > 0)) fault(status::invalid_value);
    return {factor, bias == nullptr ? 0 : bias[filter], own.zero};
  }

  constexpr void pack(const kernels::int8::filter_bank& bank, const std::int8_t* loose,
                      std::int8_t* values, std::int32_t* parameters) const {
    const auto parameters_of = [this](index_t filter) { return of(filter); };
    const kernels::int8::packing_outcome outcome = kernels::int8::pack(
        bank, loose, parameters_of, input.zero, {output.zero, limits}, values, parameters);
    if (!outcome.fits || bank.kind < outcome.simplest) fault(status::invalid_value);
  }
};

// Packs filters and owns the result. A `constexpr` one is packed by the compiler and stays in
// flash.
template <class Packing, form Kind, index_t Groups, index_t... Extents>
class packed_filters {
 public:
  using view_type = filters<Packing, Kind, Groups, Extents...>;

  // Faults if the layer cannot be computed in 32 bits, or is not of the stated form.
  constexpr packed_filters(const tensor<std::int8_t, Extents...>& weights, const layer& given) {
    given.pack(view_type::bank, weights.data(), values_, parameters_);
  }

  [[nodiscard]] constexpr view_type view() const& { return {values_, parameters_}; }
  view_type view() const&& = delete;  // it would dangle

 private:
  alignas(4) std::int8_t values_[view_type::bank.value_count()] = {};
  std::int32_t parameters_[view_type::bank.parameter_count()] = {};
};

template <index_t Groups = 1, form Kind = form::general,
          class Packing = simd::native::integers::packing, index_t... Extents>
constexpr packed_filters<Packing, Kind, Groups, Extents...> pack(
    const tensor<std::int8_t, Extents...>& weights, const layer& given) {
  return {weights, given};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD {

template <class Packing, quantised::form Kind, index_t Groups, index_t... Extents>
inline constexpr bool is_packed<quantised::filters<Packing, Kind, Groups, Extents...>> = true;

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_QUANTISED_FILTERS_HPP

#ifndef ETCH_OPS_QUANTISED_OPERANDS_HPP
#define ETCH_OPS_QUANTISED_OPERANDS_HPP
// What the integer operators ask of their operands.

namespace etch::ETCH_BUILD::detail {

template <class Context>
using integers_of = typename Context::backend::integers;
template <class Context>
using fixed_point_of = simd::fixed_point<integers_of<Context>>;

template <class T>
inline constexpr bool is_stored = std::is_same_v<T, std::int8_t> || std::is_same_v<T, std::int16_t>;

template <class... Types>
constexpr void not_int8() {
  static_assert(sizeof...(Types) == 0,
                "etch: quantised operators take int8; convert uint8 with quantised::to_signed()");
}

template <class... Operands>
constexpr bool are_bytes() {
  if constexpr (any_ill_formed<Operands...>) {
    return false;
  } else if constexpr (!(std::is_same_v<dtype_of<Operands>, std::int8_t> && ...)) {
    not_int8<dtype_of<Operands>...>();
    return false;
  } else {
    return true;
  }
}

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_QUANTISED_OPERANDS_HPP

namespace etch::ETCH_BUILD {

namespace quantised::wide {

// int8 filters for int16 inputs and results, as `kernels::int16::pack` has packed them.
template <index_t Groups, index_t... Extents>
struct filters {
  using value_type = std::int8_t;
  using shape_type = shape<Extents...>;
  static constexpr kernels::int16::filter_bank bank =
      kernels::int16::bank_of(Groups, shape_type::extents);

  const std::int8_t* values;  // aligned to 4 bytes
  const std::int32_t* parameters;
};

// Packs filters and owns the result, as `quantised::packed_filters` does.
template <index_t Groups, index_t... Extents>
class packed_filters {
 public:
  using view_type = filters<Groups, Extents...>;

  // Limits that are left as they are stand for all of int16. Faults if a weight has a zero point.
  constexpr packed_filters(const tensor<std::int8_t, Extents...>& weights, const layer& given) {
    const range limits = given.limits.is_full() ? range_of<std::int16_t> : given.limits;
    if (!kernels::int16::pack(
            view_type::bank, weights.data(), [&](index_t filter) { return given.of(filter); },
            given.input.zero, {given.output.zero, limits}, values_, parameters_))
      fault(status::invalid_value);
  }

  [[nodiscard]] constexpr view_type view() const& { return {values_, parameters_}; }
  view_type view() const&& = delete;  // it would dangle

 private:
  alignas(4) std::int8_t values_[view_type::bank.value_count()] = {};
  std::int32_t parameters_[view_type::bank.parameter_count()] = {};
};

template <index_t Groups = 1, index_t... Extents>
constexpr packed_filters<Groups, Extents...> pack(const tensor<std::int8_t, Extents...>& weights,
                                                  const layer& given) {
  return {weights, given};
}

}  // namespace quantised::wide

template <index_t Groups, index_t... Extents>
inline constexpr bool is_packed<quantised::wide::filters<Groups, Extents...>> = true;

namespace detail {

template <class Weights>
inline constexpr bool takes_int16 = false;
template <index_t Groups, index_t... Extents>
inline constexpr bool takes_int16<quantised::wide::filters<Groups, Extents...>> = true;
template <class Weights>
inline constexpr bool takes_int16<packed_operand<Weights>> = takes_int16<Weights>;

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::enable_if_t<takes_int16<Weights>>>
    : product_defaults {
  using value_type = std::int16_t;
  template <class Destination>
  static constexpr bool writes_directly = true;

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return Weights::bank.scratch(workers);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const std::int16_t* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    using V = std::conditional_t<Epilogue::gains_from_vectors, typename Context::backend::floats,
                                 value_type>;
    const auto erased = kernels::erased<V, value_type>(epilogue);
    each_block(context,
               {geometry, image, weights.values, weights.parameters, &erased, nullptr, {}});
  }

  template <class Destination, class Context>
  ETCH_INLINE static void write(Context& context, const std::int16_t* image,
                                const kernels::window_geometry& geometry, const Weights& weights,
                                const strided<value_type>& result) {
    each_block(context, {geometry,
                         image,
                         weights.values,
                         weights.parameters,
                         nullptr,
                         result.data,
                         {result.strides, geometry.stood_on_end}});
  }

 private:
  template <class Context>
  ETCH_INLINE static void each_block(const Context& context, const kernels::int16::layer& job) {
    constexpr const auto& largest = geometry_at_bounds<Input, Sizes::window>;
    constexpr bool is_fixed = !Input::dynamic && largest.ring_rows == 0;
    const kernels::layer_cuts cuts{Weights::bank.filters * Weights::bank.depth(),
                                   job.geometry.output[1]};
    kernels::walk(
        context, job.geometry, cuts,
        [&](const kernels::line_block& lines, const kernels::worker_share& share) ETCH_LAMBDA {
          kernels::int16::convolve<fixed_point_of<Context>, Weights::bank,
                                   geometry_at_bounds<Input, Sizes::window>, is_fixed>(
              job, lines, share.scratch);
        });
  }
};

}  // namespace detail
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_PRODUCTS_INT16_HPP

namespace etch::ETCH_BUILD::detail {

template <class Weights, class = void>
inline constexpr bool is_quantised = false;
template <class Weights>
inline constexpr bool is_quantised<Weights, std::void_t<decltype(Weights::bank)>> = true;

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights,
                    std::enable_if_t<is_quantised<Weights> && !takes_int16<Weights>>> {
  using value_type = kernels::int8::output_of<Weights::bank.kind>;
  static constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Input, Sizes::window>;

  static constexpr kernels::int8::convolution_plan plan(bool has_epilogue) {
    return {largest, Weights::bank, Input::dynamic, has_epilogue};
  }
  static constexpr index_t scratch(int workers, bool has_epilogue) {
    return plan(has_epilogue).scratch(workers);
  }

  template <class Destination>
  static constexpr bool writes_directly =
      kernels::int8::writes_directly(Destination::layouts[0], Input::dynamic);
  template <class Node>
  static constexpr bool is_channels_last = rules::is_dense(
      Node::layouts[0], shape_of<Node>::extents, channels_last_order::of(rank_of<Node>));
  template <class Destination>
  static constexpr bool works_in_place =
      is_channels_last<Input> && is_channels_last<Destination> && plan(false).works_in_place();

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const std::int8_t* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    using V = std::conditional_t<Epilogue::gains_from_vectors, typename Context::backend::floats,
                                 value_type>;
    const auto erased = kernels::erased<V, value_type>(epilogue);
    each_block<buffered_form<is_split<Context>>>(
        context, image, geometry, weights, 0, [&](const kernels::line_block& lines) ETCH_LAMBDA {
          return kernels::int8::block_epilogue<value_type>{erased,
                                                           lines.first_line * geometry.output[2]};
        });
  }

  template <class Destination, class Context>
  ETCH_INLINE static void write(Context& context, const std::int8_t* image,
                                const kernels::window_geometry& geometry, const Weights& weights,
                                const strided<value_type>& result) {
    constexpr const auto& form = direct_form<Destination, is_split<Context>>;
    const kernels::image_strides steps =
        Destination::dynamic ? kernels::image_strides(result.strides, largest.stood_on_end)
                             : form.result;
    each_block<direct_form<Destination, is_split<Context>>>(
        context, image, geometry, weights, steps.spatial[1],
        [&](const kernels::line_block& lines) ETCH_LAMBDA {
          return result.data + lines.image * steps.batch + lines.plane * steps.spatial[0] +
                 lines.first * steps.spatial[1];
        });
  }

 private:
  template <class Context>
  static constexpr bool is_split = Context::backend::workers > 1;
  template <bool IsSplit>
  static constexpr kernels::int8::convolution_form buffered_form{plan(true), {}, IsSplit};
  template <class Destination, bool IsSplit>
  static constexpr kernels::int8::convolution_form direct_form{
      plan(false), {Destination::layouts[0].strides, largest.stood_on_end}, IsSplit};

  template <const kernels::int8::convolution_form& Form, class Context, class OutputOf>
  ETCH_INLINE static void each_block(const Context& context, const std::int8_t* image,
                                     const kernels::window_geometry& geometry,
                                     const Weights& weights, [[maybe_unused]] index_t row_stride,
                                     OutputOf output_of) {
    using kernel =
        kernels::int8::convolution<integers_of<Context>, typename Weights::packing, Form>;
    const kernels::layer_cuts cuts{Form.bank.filters * Form.bank.depth(), geometry.output[1]};
    kernels::walk(
        context, geometry, cuts,
        [&](const kernels::line_block& lines, const kernels::worker_share& share) ETCH_LAMBDA {
          const auto run_with = [&](auto... part) ETCH_LAMBDA {
            kernel::run(output_of(lines), image + lines.image * geometry.batch_stride,
                        weights.values, weights.parameters, share.scratch, part...);
          };
          if constexpr (Form.is_fixed()) {
            run_with();
          } else if constexpr (!Form.is_bounded) {
            run_with(kernels::int8::rows_block{lines, geometry.axis[1].before, geometry.input[1],
                                               geometry.ring_origin});
          } else {
            run_with(kernels::int8::bounded_block{geometry, lines, row_stride});
          }
        });
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_PRODUCTS_INT8_HPP

#ifndef ETCH_OPS_PRODUCTS_NARROW_HPP
#define ETCH_OPS_PRODUCTS_NARROW_HPP
// The product of a convolution whose weights are `narrow::weights`.

#ifndef ETCH_KERNELS_NARROW_CONVOLUTION_HPP
#define ETCH_KERNELS_NARROW_CONVOLUTION_HPP
// A convolution or dense layer with narrow weights, one pixel at a time.

#ifndef ETCH_KERNELS_NARROW_PRODUCT_HPP
#define ETCH_KERNELS_NARROW_PRODUCT_HPP
// One row of floats times a matrix of narrow weights.
//
// Converting each integer weight to float would cost more than its product. So the inputs are
// converted instead, once for all the matrix's rows: each block of them is put in fixed point, as
// two 13-bit parts, and summed exactly. No value moves by more than 2^-25 of its block's largest.
// Inputs that are infinite, NaN or near the ends of float's range take a slow path in float.

#ifndef ETCH_KERNELS_NARROW_PLAN_HPP
#define ETCH_KERNELS_NARROW_PLAN_HPP
// How a convolution with narrow weights runs, and the scratch that it takes.

#ifndef ETCH_KERNELS_NARROW_LAYOUT_HPP
#define ETCH_KERNELS_NARROW_LAYOUT_HPP
// Weights that are narrower than the floats they multiply. They lie as a matrix with one row for
// each filter, on every target, so that the same bytes can also be an embedding table. A row runs
// over the window's taps, and within a tap over the channels.
//
// Rows of floats are dense. Rows of integers are cut into blocks, each with a scale and a zero
// point. First come all the blocks, each padded to 8 bytes, then the scales, then the zero points.
// Values of under 8 bits share bytes, low bits first, and are raised so that none is negative.

namespace etch::ETCH_BUILD {

namespace narrow {

enum class option {
  zero_points,  // they are not all 0
  half_scales,  // scales are stored as float16
  per_tensor,   // all blocks share one scale and zero point
  byte_inputs,  // each row of inputs is first rounded as by DynamicQuantizeLinear
};

// real = scale * (value - zero)
struct terms {
  float scale;
  std::int32_t zero;
  constexpr bool operator==(const terms& other) const {
    return bit_cast<std::uint32_t>(scale) == bit_cast<std::uint32_t>(other.scale) &&
           zero == other.zero;
  }
};

}  // namespace narrow

namespace kernels::narrow {

using etch::narrow::option;
using etch::narrow::terms;

// The sums of a longer block could overflow.
inline constexpr index_t longest_block = 512;

struct matrix_layout {
  index_t rows = 0;
  index_t depth = 0;
  int bits = 0;  // 0 for floats
  index_t block = 0;
  unsigned options = 0;

  [[nodiscard]] constexpr bool has(option which) const {
    return ((options >> static_cast<unsigned>(which)) & 1U) != 0;
  }
  constexpr void set(option which) { options |= 1U << static_cast<unsigned>(which); }

  [[nodiscard]] constexpr index_t blocks() const { return ceil_div(depth, block); }
  [[nodiscard]] constexpr index_t padded_block() const { return round_up(block, 64 / bits); }
  [[nodiscard]] constexpr index_t block_bytes() const { return padded_block() * bits / 8; }
  [[nodiscard]] constexpr index_t term_count() const {
    return has(option::per_tensor) ? 1 : rows * blocks();
  }
  [[nodiscard]] constexpr index_t scale_bytes() const { return has(option::half_scales) ? 2 : 4; }
  [[nodiscard]] constexpr index_t scales_at() const { return rows * blocks() * block_bytes(); }
  [[nodiscard]] constexpr index_t zeros_at() const {
    return scales_at() + term_count() * scale_bytes();
  }
  [[nodiscard]] constexpr index_t bytes() const {
    return zeros_at() + (has(option::zero_points) ? term_count() : 0);
  }
  // What is added to each value and zero point.
  [[nodiscard]] constexpr std::int32_t raised() const { return bits == 8 ? 0 : 1 << (bits - 1); }
};

// Packs signed integers `value(row, k)` and their `terms_of(row, block)` into bytes that are all 0.
template <class Value, class Terms>
constexpr void pack(const matrix_layout& layout, std::int8_t* to, Value value, Terms terms_of) {
  const auto merge = [&](index_t at, std::uint32_t field) {
    to[at] = static_cast<std::int8_t>(static_cast<std::uint8_t>(to[at]) | field);
  };
  for (index_t row = 0; row < layout.rows; ++row) {
    for (index_t k = 0; k < layout.depth; ++k) {
      const index_t bit = k % layout.block * layout.bits;
      merge((row * layout.blocks() + k / layout.block) * layout.block_bytes() + bit / 8,
            static_cast<std::uint32_t>(value(row, k) + layout.raised()) << (bit % 8));
    }
  }
  for (index_t at = 0; at < layout.term_count(); ++at) {
    const terms own = terms_of(at / layout.blocks(), at % layout.blocks());
    const std::uint32_t scale = layout.has(option::half_scales)
                                    ? std::uint32_t{float16(own.scale).bits}
                                    : bit_cast<std::uint32_t>(own.scale);
    for (index_t byte = 0; byte < layout.scale_bytes(); ++byte)
      merge(layout.scales_at() + at * layout.scale_bytes() + byte, scale >> (8 * byte));
    if (layout.has(option::zero_points))
      merge(layout.zeros_at() + at, static_cast<std::uint32_t>(own.zero + layout.raised()));
  }
}

}  // namespace kernels::narrow
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_KERNELS_NARROW_LAYOUT_HPP

namespace etch::ETCH_BUILD::kernels::narrow {

// What is known of a block of inputs once they are in fixed point.
struct block_summary {
  float unit;
  std::int32_t sums[2];
};

struct convolution_plan {
  window_geometry geometry;
  filter_matrices filters;
  matrix_layout layout;

  // Few weights that many pixels share are widened into scratch, for the float kernels.
  [[nodiscard]] constexpr bool widens() const {
    constexpr index_t most_widened = 2048;
    const bool has_window = geometry.taps() > 1 || geometry.output[2] > 1 || geometry.stood_on_end;
    return filters.depthwise || (has_window && filters.packed_size(wide_panel) <= most_widened);
  }
  // Whether a pixel's inputs have to be copied together.
  [[nodiscard]] constexpr bool gathers() const {
    return geometry.taps() > 1 || geometry.padded || geometry.channel_stride != 1;
  }

  // A worker's scratch holds these in turn.
  [[nodiscard]] constexpr index_t sums_bytes() const { return scratch_for<float>(layout.rows); }
  [[nodiscard]] constexpr index_t patch_bytes() const {
    return scratch_for<float>(gathers() ? layout.depth : 0);
  }
  [[nodiscard]] constexpr index_t fixed_point_bytes() const {
    if (layout.bits == 0) return 0;
    return scratch_for<char>(layout.blocks() *
                             (4 * layout.padded_block() + index_t{sizeof(block_summary)}));
  }

  [[nodiscard]] constexpr index_t scratch(int workers) const {
    if (widens())
      return float_convolution_scratch<float>(geometry, filters, false, workers, room::least);
    return (sums_bytes() + patch_bytes() + fixed_point_bytes()) * workers;
  }
};

}  // namespace etch::ETCH_BUILD::kernels::narrow
#endif  // ETCH_KERNELS_NARROW_PLAN_HPP

#ifndef ETCH_SIMD_NARROW_HPP
#define ETCH_SIMD_NARROW_HPP
// The inner steps of products with narrow weights, in plain C++. A back end specialises
// `narrow_steps` for its `integers`.

namespace etch::ETCH_BUILD::simd {

// Value `at` of a run of weights, as stored: 8 bits are signed, and fewer are not.
template <int Bits>
ETCH_INLINE constexpr std::int32_t field_at(const std::int8_t* weights, index_t at) {
  if constexpr (Bits == 8) {
    return weights[at];
  } else {
    const auto bit = static_cast<std::size_t>(at) * Bits;
    return (static_cast<std::uint8_t>(weights[bit / 8]) >> (bit % 8)) & ((1 << Bits) - 1);
  }
}

struct portable_narrow_steps {
  // Weights are loaded into `lanes` lanes of `lane_bits` each, from which one field at a time is
  // taken. So inputs lie as (loads, fields, parts, lanes).
  static constexpr index_t lanes = 8;
  static constexpr index_t lane_bits = 8;

  // Adds to each sum the products of Count weights, a multiple of 8 bytes, and that part of the
  // inputs. Both are aligned to 4 bytes.
  template <int Bits, index_t Count, int Parts>
  ETCH_INLINE static void add_dots(std::int32_t (&sums)[Parts], const std::int8_t* weights,
                                   const std::int16_t* inputs) {
    constexpr index_t fields = lane_bits / Bits;
    for (index_t done = 0; done < Count; done += fields * lanes, weights += lanes) {
      ETCH_UNROLL
      for (index_t field = 0; field < fields; ++field, inputs += Parts * lanes) {
        ETCH_UNROLL
        for (index_t lane = 0; lane < lanes; ++lane) {
          const std::int32_t weight = field_at<Bits>(weights + lane, field);
          ETCH_UNROLL
          for (int part = 0; part < Parts; ++part)
            sums[part] += weight * inputs[part * lanes + lane];
        }
      }
    }
  }

  // Two vectors of floats from a narrower kind, at an address that may be aligned to 4 bytes.
  template <bool IsAligned, class V, class T>
  ETCH_INLINE static void widen(V (&wide)[2], const T* from) {
    float values[2 * simd::lanes<V>];
    for (int at = 0; at < 2 * simd::lanes<V>; ++at) values[at] = from[at];
    wide[0] = load<V>(values);
    wide[1] = load<V>(values + simd::lanes<V>);
  }
};

// Where Steps reads the first part of input `k`. The next part is `Steps::lanes` further on.
template <class Steps, int Bits, int Parts>
ETCH_INLINE constexpr std::size_t input_position(index_t k) {
  constexpr std::size_t fields = Steps::lane_bits / Bits;
  constexpr std::size_t width = Steps::lanes;
  const auto at = static_cast<std::size_t>(k);
  return (at / (fields * width) * fields + at % fields) * Parts * width + at / fields % width;
}

template <class Integers>
struct narrow_steps : portable_narrow_steps {};

}  // namespace etch::ETCH_BUILD::simd
#endif  // ETCH_SIMD_NARROW_HPP

// A generated folder has only the back ends of its models.
#if 1

#ifndef ETCH_SIMD_ARM_DSP_NARROW_HPP
#define ETCH_SIMD_ARM_DSP_NARROW_HPP
// Narrow weights on the Arm DSP extension: one instruction takes two weights out of a word, and
// one multiplies them by a part of two inputs.

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd {

template <>
struct narrow_steps<arm_dsp_integers> {
  static constexpr index_t lanes = 2;
  static constexpr index_t lane_bits = 16;

  template <int Bits, index_t Count, int Parts>
  ETCH_INLINE static void add_dots(std::int32_t (&sums)[Parts], const std::int8_t* weights,
                                   const std::int16_t* inputs) {
    const auto add = [&](dsp::word packed) ETCH_LAMBDA {
      ETCH_UNROLL
      for (int field = 0; field < lane_bits / Bits; field += 2 / Parts) {
        dsp::word first;
        dsp::word second;
        pairs::load_two(inputs, first, second);
        const dsp::word pair = fields<Bits>(packed, field);
        pairs::add_dot(sums[0], first, pair);
        pairs::add_dot(sums[Parts - 1], second,
                       Parts == 2 ? pair : fields<Bits>(packed, field + 1));
      }
    };
    const auto step = [&]() ETCH_LAMBDA {
      dsp::word first;
      dsp::word second;
      pairs::load_two(weights, first, second);
      add(first);
      add(second);
    };
    // The loop watches the pointer, since a counter would need a register.
    constexpr index_t count = Count * Bits / 64;
    constexpr index_t trips = ceil_div(count, Bits);
    constexpr index_t body = count / trips;
    const std::int8_t* const end = weights + trips * body * 8;
    do {
      ETCH_UNROLL
      for (index_t at = 0; at < body; ++at) step();
    } while (trips > 1 && weights != end);
    ETCH_UNROLL
    for (index_t at = trips * body; at < count; ++at) step();
  }

  template <bool IsAligned, class T>
  ETCH_INLINE static void widen(float (&wide)[2], const T* from) {
    // Every FPU that has fused multiplication also converts halves.
#if defined(__ARM_FP) && defined(__ARM_FEATURE_FMA)
    if constexpr (std::is_same_v<T, float16>) {
      float pair;
      if constexpr (IsAligned) {
        asm("vldr %0, %1" : "=t"(pair) : "Uv"(*reinterpret_cast<const halves*>(from)));
      } else {
        __builtin_memcpy(&pair, from, sizeof pair);
      }
      asm("vcvtb.f32.f16 %0, %1" : "=t"(wide[0]) : "t"(pair));
      asm("vcvtt.f32.f16 %0, %1" : "=t"(wide[1]) : "t"(pair));
      return;
    }
#endif
    portable_narrow_steps::widen<IsAligned>(wide, from);
  }

 private:
  using halves __attribute__((may_alias)) = float;

  // The same field of each half of a word.
  template <int Bits>
  ETCH_INLINE static dsp::word fields(dsp::word packed, int field) {
    if constexpr (Bits == 8) {
      dsp::word pair;
      if (field == 0) {
        asm volatile("sxtb16 %0, %1" : "=r"(pair) : "r"(packed));
      } else {
        asm volatile("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(packed));
      }
      return pair;
    } else {
      // With the mask in a register, the shift is part of the same instruction.
      const std::uint32_t mask = opaque(((1U << Bits) - 1) * 0x10001U);
      return static_cast<dsp::word>(mask & (static_cast<std::uint32_t>(packed) >> (field * Bits)));
    }
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_ARM_DSP_NARROW_HPP

#endif
#if 1

#ifndef ETCH_SIMD_HELIUM_NARROW_HPP
#define ETCH_SIMD_HELIUM_NARROW_HPP
// Narrow weights on Helium, whose loads widen eight bytes or four halves. The steps are in assembly
// because compilers otherwise hoist the inputs' loads and then spill them.

#if defined(ETCH_HAS_HELIUM)

namespace etch::ETCH_BUILD::simd {

template <>
struct narrow_steps<helium_integers> : portable_narrow_steps {
  template <int Bits, index_t Count, int Parts>
  ETCH_INLINE static void add_dots(std::int32_t (&sums)[Parts], const std::int8_t* weights,
                                   const std::int16_t* inputs) {
    constexpr int fields = 8 / Bits;
    const int16x8_t mask = vdupq_n_s16((1 << Bits) - 1);
    _Pragma("GCC unroll 8") for (index_t done = 0; done < Count; done += fields * lanes) {
      int16x8_t packed;
      asm volatile("vldrb.s16 %q0, [%1], #8" : "=w"(packed), "+l"(weights) : : "memory");
      ETCH_UNROLL
      for (int field = 0; field < fields; ++field) {
        if (field > 0) packed = vshrq_n_s16(packed, Bits);
        const int16x8_t values = Bits == 8 ? packed : vandq_s16(packed, mask);
        ETCH_UNROLL
        for (std::int32_t& sum : sums) {
          int16x8_t part;
          asm volatile("vldrh.16 %q1, [%2], #16\n\tvmlava.s16 %0, %q1, %q3"
                       : "+Te"(sum), "=&w"(part), "+r"(inputs)
                       : "w"(values)
                       : "memory");
        }
      }
    }
  }

#if __ARM_FEATURE_MVE & 2
  template <bool IsAligned, class T>
  ETCH_INLINE static void widen(helium_floats (&wide)[2], const T* from) {
    ETCH_UNROLL
    for (helium_floats& each : wide) {
      if constexpr (std::is_same_v<T, float16>) {
#if defined(__clang__)
        asm volatile("vldrh.u32 %q0, [%1], #8\n\tvcvtb.f32.f16 %q0, %q0"
                     : "=w"(each.raw), "+l"(from)
                     :
                     : "memory");
#else
        // GNU as 2.40 doubles the numbers of this conversion's registers, so only q0 is right.
        asm volatile("vldrh.u32 q0, [%1], #8\n\tvcvtb.f32.f16 q0, q0\n\tvmov %q0, q0"
                     : "=w"(each.raw), "+l"(from)
                     :
                     : "d0", "d1", "memory");
#endif
      } else if constexpr (std::is_same_v<T, bfloat16>) {
        asm volatile("vldrh.u32 %q0, [%1], #8\n\tvshl.i32 %q0, %q0, #16"
                     : "=w"(each.raw), "+l"(from)
                     :
                     : "memory");
      } else {
        each = helium_floats::load(from);
        from += helium_floats::lanes;
      }
    }
  }
#endif
};

}  // namespace etch::ETCH_BUILD::simd

#endif
#endif  // ETCH_SIMD_HELIUM_NARROW_HPP

#endif

namespace etch::ETCH_BUILD::kernels::narrow {

template <class Backend>
using steps_of = simd::narrow_steps<typename Backend::integers>;

// The parts of a matrix of integers. The number of its rows is left out of the type, so that layers
// of one depth share their code.
template <class Format, index_t Depth>
struct integer_rows {
  static constexpr matrix_layout row = Format::layout(1, Depth);
  static constexpr bool shares_terms = row.has(option::per_tensor);

  const std::int8_t* values;
  const std::int8_t* scales;
  const std::int8_t* zeros;

  ETCH_INLINE static integer_rows of(const std::int8_t* data, index_t rows) {
    const matrix_layout all = Format::layout(rows, Depth);
    return {data, data + all.scales_at(), data + all.zeros_at()};
  }
  ETCH_INLINE void skip_blocks(index_t count) {
    values += count * row.block_bytes();
    scales += shares_terms ? 0 : count * row.scale_bytes();
    zeros += shares_terms || !row.has(option::zero_points) ? 0 : count;
  }
  [[nodiscard]] ETCH_INLINE integer_rows from(index_t first) const {
    integer_rows later = *this;
    later.skip_blocks(first * row.blocks());
    return later;
  }

  // Of the first block.
  [[nodiscard]] ETCH_INLINE float scale() const {
    std::conditional_t<row.has(option::half_scales), float16, float> stored;
    __builtin_memcpy(&stored, __builtin_assume_aligned(scales, sizeof stored), sizeof stored);
    return stored;
  }
  [[nodiscard]] ETCH_INLINE std::int32_t zero() const {
    return row.has(option::zero_points) ? *zeros : row.raised();
  }

  // Calls `take(k, weight)` along the first row.
  template <class Take>
  ETCH_INLINE void read(Take take) const {
    integer_rows block = *this;
    for (index_t first = 0; first < Depth; first += row.block, block.skip_blocks(1)) {
      const float unit = block.scale();
      const std::int32_t origin = block.zero();
      for (index_t k = 0; k < min_of(row.block, Depth - first); ++k)
        take(first + k, convert<float>(simd::field_at<row.bits>(block.values, k) - origin) * unit);
    }
  }
};

template <class T, index_t Depth>
struct float_rows {
  const T* values;

  ETCH_INLINE static float_rows of(const T* data, index_t /*rows*/) { return {data}; }
  [[nodiscard]] ETCH_INLINE float_rows from(index_t first) const {
    return {values + first * Depth};
  }
  template <class Take>
  ETCH_INLINE void read(Take take) const {
    for (index_t k = 0; k < Depth; ++k) take(k, static_cast<float>(values[k]));
  }
};

template <class Format, index_t Depth>
using rows_of =
    std::conditional_t<is_float<Format>, float_rows<Format, Depth>, integer_rows<Format, Depth>>;

// A row of inputs, ready for integer weights.
template <class Backend, class Format, index_t Depth, bool = is_float<Format>>
class multiplier {
  using steps = steps_of<Backend>;
  static constexpr matrix_layout row = Format::layout(1, Depth);
  static constexpr int parts = row.has(option::byte_inputs) ? 1 : 2;
  static constexpr int part_bits = 13;
  static constexpr index_t block_size = parts * row.padded_block();
  static constexpr bool centres = row.bits < 8 || row.has(option::zero_points);

 public:
  struct memory {
    block_summary summaries[row.blocks()];
    std::int16_t values[row.blocks()][block_size];
  };

  // `inputs` has to outlive this.
  ETCH_INLINE multiplier(const float* inputs, memory* room)
      : inputs_(inputs), fixed_(fix(inputs, *room) ? room : nullptr) {}

  ETCH_INLINE void multiply(float* sums, const integer_rows<Format, Depth>& weights,
                            index_t count) const {
    if (fixed_ != nullptr) return in_integers(sums, *fixed_, weights, count);
    in_floats(sums, inputs_, weights, count);
  }

 private:
  // The biased exponent of the largest magnitude, or 127 if all are zero.
  ETCH_INLINE static std::uint32_t top_exponent(const float* inputs, index_t count) {
    std::uint32_t top = 0;
    ETCH_UNROLL_BY_FOUR
    for (index_t at = 0; at < count; ++at) {
      const std::uint32_t doubled = bit_cast<std::uint32_t>(inputs[at]) << 1U;
      top = doubled > top ? doubled : top;
    }
    return top == 0 ? 127 : top >> 24U;
  }
  static constexpr bool is_ordinary(std::uint32_t exponent) {
    return exponent >= 127 - 90 && exponent <= 127 + 90;
  }

  // Stores `whole(input)` of each, in the order in which the back end reads them.
  template <class Whole>
  ETCH_INLINE static void fill(memory& to, index_t block, const float* inputs, index_t count,
                               Whole whole) {
    // Within a short load's worth of inputs, the positions are constants.
    constexpr index_t loaded = steps::lanes * steps::lane_bits / row.bits;
    constexpr bool unrolls = loaded <= 8 && row.block % loaded == 0 && Depth % loaded == 0;
    constexpr index_t group = unrolls ? loaded : 1;
    std::int16_t* const values = to.values[block];
    if (count < row.padded_block()) __builtin_memset(values, 0, sizeof to.values[block]);
    std::int32_t high = 0;
    std::int32_t low = 0;
    for (index_t first = 0; first < count; first += group) {
      ETCH_UNROLL
      for (index_t k = 0; k < group; ++k) {
        std::int16_t* const place =
            unrolls ? values + first * parts + simd::input_position<steps, row.bits, parts>(k)
                    : values + simd::input_position<steps, row.bits, parts>(first);
        const std::int32_t value = whole(inputs[first + k]);
        const std::int32_t upper = value >> (parts - 1) * part_bits;
        const std::int32_t lower = value & ((1 << part_bits) - 1);
        place[0] = static_cast<std::int16_t>(upper);
        if constexpr (parts == 2) place[steps::lanes] = static_cast<std::int16_t>(lower);
        high += upper;
        low += lower;
      }
    }
    if constexpr (centres) {
      to.summaries[block].sums[0] = high;
      to.summaries[block].sums[1] = low;
    }
  }

  // False if the inputs have no fixed-point form.
  ETCH_NOINLINE static bool fix(const float* inputs, memory& to) {
    if constexpr (parts == 1) return round_to_bytes(inputs, to);
    for (index_t block = 0; block < row.blocks(); ++block, inputs += row.block) {
      const index_t count = min_of(row.block, Depth - block * row.block);
      const std::uint32_t top = top_exponent(inputs, count);
      if (!is_ordinary(top)) return false;
      const std::uint32_t unit = top + 1 - 2 * part_bits;
      to.summaries[block].unit = bit_cast<float>(unit << 23U);
      const auto per_unit = bit_cast<float>((254 - unit) << 23U);
      fill(to, block, inputs, count,
           [&](float x) ETCH_LAMBDA { return static_cast<std::int32_t>(x * per_unit); });
    }
    return true;
  }

  ETCH_INLINE static bool round_to_bytes(const float* inputs, memory& to) {
    // As signed integers the positive floats are the largest, and as unsigned ones the negative.
    std::int32_t positive = 0;
    std::uint32_t negative = 0x80000000U;
    ETCH_UNROLL_BY_FOUR
    for (index_t k = 0; k < Depth; ++k) {
      const auto bits = bit_cast<std::uint32_t>(inputs[k]);
      positive = bit_cast<std::int32_t>(bits) > positive ? bit_cast<std::int32_t>(bits) : positive;
      negative = bits > negative ? bits : negative;
    }
    const float extremes[] = {bit_cast<float>(negative), bit_cast<float>(positive)};
    if (!is_ordinary(top_exponent(extremes, 2))) return false;
    const float least = extremes[0];
    const float most = extremes[1];
    const float scale = most > least ? simd::quotient(most - least, 255.0F) : 1;
    // Where a float's step is 1, the addition rounds to even.
    const auto steps_of = [&](float x) ETCH_LAMBDA {
      return bit_cast<std::int32_t>(simd::quotient(x, scale) + 0x1.8p23F) - 0x4B400000;
    };
    const std::int32_t highest = 255 + steps_of(least);
    for (index_t block = 0; block < row.blocks(); ++block, inputs += row.block) {
      to.summaries[block].unit = scale;
      fill(to, block, inputs, min_of(row.block, Depth - block * row.block),
           [&](float x) ETCH_LAMBDA {
             const std::int32_t whole = steps_of(x);
             return whole < highest ? whole : highest;
           });
    }
    return true;
  }

  ETCH_NOINLINE static void in_integers(float* to, const memory& inputs,
                                        const integer_rows<Format, Depth>& rows, index_t count) {
    // Copies, which the stores cannot be taken to change.
    integer_rows<Format, Depth> weights = rows;
    const block_summary only = inputs.summaries[0];
    const float shared_scale = rows.scale();
    for (const float* const end = to + count; to != end; ++to) {
      float total = 0;
      for (index_t block = 0; block < row.blocks(); ++block, weights.skip_blocks(1)) {
        const block_summary& summary = row.blocks() == 1 ? only : inputs.summaries[block];
        std::int32_t sums[parts] = {};
        for (int part = 0; centres && part < parts; ++part)
          sums[part] = -weights.zero() * summary.sums[part];
        steps::template add_dots<row.bits, row.padded_block()>(sums, weights.values,
                                                               inputs.values[block]);
        float sum = convert<float>(sums[0]);
        if constexpr (parts == 2)
          sum = simd::fma(sum, float{1 << part_bits}, convert<float>(sums[1]));
        sum = simd::as_written(sum * summary.unit);
        const float scale = row.has(option::per_tensor) ? shared_scale : weights.scale();
        total = row.blocks() == 1 ? sum * scale : simd::fma(sum, scale, total);
      }
      *to = total;
    }
  }

  ETCH_NOINLINE static void in_floats(float* to, const float* inputs,
                                      const integer_rows<Format, Depth>& weights, index_t count) {
    for (index_t at = 0; at < count; ++at) {
      float total = 0;
      weights.from(at).read([&](index_t k, float weight)
                                ETCH_LAMBDA { total = simd::fma(inputs[k], weight, total); });
      to[at] = total;
    }
  }

  const float* inputs_;
  const memory* fixed_;
};

// For weights that are floats, the inputs stay as they are.
template <class Backend, class T, index_t Depth>
class multiplier<Backend, T, Depth, true> {
 public:
  struct memory {};

  ETCH_INLINE multiplier(const float* inputs, memory* /*room*/) : inputs_(inputs) {}

  ETCH_INLINE void multiply(float* sums, const float_rows<T, Depth>& weights, index_t count) const {
    constexpr int together = 4;
    index_t at = 0;
    // Pairs of halves load faster from whole words.
    const bool is_aligned = Depth % 2 != 0 || bit_cast<std::uintptr_t>(weights.values) % 4 == 0;
    for (; is_aligned && at + together <= count; at += together)
      sum_rows<together, Depth % 2 == 0>(sums + at, inputs_, weights.from(at).values);
    for (; at < count; ++at) sum_rows<1, false>(sums + at, inputs_, weights.from(at).values);
  }

 private:
  template <int Rows, bool IsAligned>
  ETCH_NOINLINE static void sum_rows(float* to, const float* inputs, const T* weights) {
    using V = typename Backend::floats;
    constexpr index_t lanes = simd::lanes<V>;
    constexpr index_t whole = Depth / (2 * lanes) * (2 * lanes);
    V sums[Rows];
    ETCH_UNROLL
    for (V& sum : sums) sum = V(0.0F);
    ETCH_UNROLL_BY_FOUR
    for (index_t k = 0; k < whole; k += 2 * lanes) {
      const V x[] = {simd::load<V>(inputs + k), simd::load<V>(inputs + k + lanes)};
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        V wide[2];
        steps_of<Backend>::template widen<IsAligned>(wide, weights + row * Depth + k);
        sums[row] = simd::fma(x[1], wide[1], simd::fma(x[0], wide[0], sums[row]));
      }
    }
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      float total = simd::fold(sums[row], [](auto a, auto b) { return a + b; });
      for (index_t k = whole; k < Depth; ++k)
        total = simd::fma(inputs[k], static_cast<float>(weights[row * Depth + k]), total);
      to[row] = total;
    }
  }

  const float* inputs_;
};

}  // namespace etch::ETCH_BUILD::kernels::narrow
#endif  // ETCH_KERNELS_NARROW_PRODUCT_HPP

namespace etch::ETCH_BUILD::kernels::narrow {

// Copies `channels` inputs from under each tap of one window. Padding is 0.
template <class T>
ETCH_NOINLINE void gather_patch(T* to, const T* image, const window_geometry& geometry,
                                const index_t (&pixel)[3], index_t channels) {
  const auto position = [&](int along, index_t tap) {
    const rules::window_axis& axis = geometry.axis[along];
    return pixel[along] * axis.stride - axis.before + tap * axis.dilation;
  };
  for (index_t deep = 0; deep < geometry.axis[0].size; ++deep) {
    for (index_t high = 0; high < geometry.axis[1].size; ++high) {
      const T* const row = input_row(image, geometry, position(0, deep), position(1, high));
      for (index_t wide = 0; wide < geometry.axis[2].size; ++wide, to += channels) {
        const index_t column = position(2, wide);
        if (row == nullptr || column < 0 || column >= geometry.input[2]) {
          fill_padding(to, 0, channels);
          continue;
        }
        const T* const from = row + column * geometry.stride[2];
        for (index_t at = 0; at < channels; ++at) to[at] = from[at * geometry.channel_stride];
      }
    }
  }
}

// Where a worker's scratch is cut.
struct pixel_scratch {
  index_t patch;  // negative if the inputs are read where they lie
  index_t fixed_point;
};

template <class Format, index_t Depth, class Context>
ETCH_NOINLINE void convolve(const Context& context, const float* input,
                            const window_geometry& geometry, const rows_of<Format, Depth>& weights,
                            const filter_matrices& filters, pixel_scratch cuts,
                            const any_epilogue<float>& epilogue) {
  using product = multiplier<typename Context::backend, Format, Depth>;
  const index_t columns = filters.count * filters.columns;
  const index_t width = geometry.output[2];
  walk(context, geometry, {columns * Depth, 1},
       [&](const line_block& line, const worker_share& share) ETCH_LAMBDA {
         const auto at = [&](index_t offset) { return static_cast<void*>(share.scratch + offset); };
         auto* const sums = static_cast<float*>(at(0));
         for (index_t column = 0; column < width; ++column) {
           for (index_t group = 0; group < filters.count; ++group) {
             const float* inputs = input + line.image * geometry.batch_stride +
                                   group * filters.channels * geometry.channel_stride;
             if (cuts.patch >= 0) {
               auto* const patch = static_cast<float*>(at(cuts.patch));
               gather_patch(patch, inputs, geometry, {line.plane, line.first, column},
                            filters.channels);
               inputs = patch;
             } else {
               inputs += line.plane * geometry.axis[0].stride * geometry.stride[0] +
                         line.first * geometry.axis[1].stride * geometry.stride[1] +
                         column * geometry.axis[2].stride * geometry.stride[2];
             }
             const index_t first = group * filters.columns;
             product(inputs, static_cast<typename product::memory*>(at(cuts.fixed_point)))
                 .multiply(sums + first, weights.from(first), filters.columns);
           }
           epilogue.drain(sums, 0, {line.first_line * width + column, 1, 1, 0, columns});
         }
       });
}

// Widens all the weights, into the panels that `kernels::pack_filters` would make.
template <class Rows>
ETCH_NOINLINE void widen_filters(float* to, const Rows& weights, const filter_matrices& filters) {
  fill_padding(to, 0, filters.packed_size(wide_panel));
  for (index_t group = 0; group < filters.count; ++group) {
    for (index_t column = 0; column < filters.columns; ++column) {
      float* const lane =
          to + (column - column % wide_panel) * filters.depth() + column % wide_panel;
      weights.from(group * filters.columns + column).read([&](index_t k, float weight) ETCH_LAMBDA {
        lane[k * wide_panel] = weight;
      });
    }
    to += packed_count(filters.depth(), filters.columns, wide_panel);
  }
}

}  // namespace etch::ETCH_BUILD::kernels::narrow
#endif  // ETCH_KERNELS_NARROW_CONVOLUTION_HPP

#ifndef ETCH_OPS_NARROW_HPP
#define ETCH_OPS_NARROW_HPP
// Weights that stay narrow under float activations. `conv`, `matmul`, `rnn`, `gru` and `lstm` take
// them in place of floats. kernels/narrow/layout.hpp has their layout.

#ifndef ETCH_OPS_GATHER_HPP
#define ETCH_OPS_GATHER_HPP
// The gathers. Like every operator that can meet a bad value, each writes to a destination and
// returns a status, and touches no memory outside its tensors whatever the indices are.

namespace etch::ETCH_BUILD {

namespace detail {

// ONNX's indices may count from the end. Gives -1 for one that is out of range.
template <class Index>
ETCH_INLINE constexpr index_t resolve_index(Index index, index_t extent) {
  const auto wide = static_cast<std::int64_t>(index);
  if (wide < -extent || wide >= extent) return -1;
  return static_cast<index_t>(wide < 0 ? wide + extent : wide);
}

template <class T, class Index>
ETCH_NOINLINE status gather_blocks(T* to, const T* from, const axis_split& split,
                                   const Index* indices, index_t count) {
  for (index_t at = 0; at < count; ++at) {
    if (resolve_index(indices[at], split.extent) < 0) return status::index_out_of_range;
  }
  for (index_t outer = 0; outer < split.outer; ++outer, from += split.extent * split.inner) {
    for (index_t at = 0; at < count; ++at, to += split.inner) {
      copy_elements(to, from + resolve_index(indices[at], split.extent) * split.inner, split.inner);
    }
  }
  return status::ok;
}

// The two walks below call `visit(at, target)` for each of `count()` indices, where `target`
// numbers the blocks of `block()` elements in a row-major tensor of `extents`.

// The last axis of `indices` holds positions on the axes that follow the batch axes.
template <class Index>
struct index_tuples {
  dims extents;
  dense_span<const Index> indices;
  int batch_axes;

  [[nodiscard]] int width() const {
    return static_cast<int>(indices.extents[indices.extents.rank - 1]);
  }
  [[nodiscard]] index_t count() const {
    return split_at(indices.extents, indices.extents.rank - 1).outer;
  }
  [[nodiscard]] index_t block() const { return split_at(extents, batch_axes + width() - 1).inner; }

  template <class Visit>
  ETCH_INLINE status operator()(Visit visit) const {
    const int end = batch_axes + width();
    const index_t batches = split_at(indices.extents, batch_axes).outer;
    if (end > extents.rank || batches != split_at(extents, batch_axes).outer)
      return status::size_mismatch;
    const index_t per_batch = batches == 0 ? 0 : count() / batches;
    const Index* next = indices.data;
    for (index_t batch = 0, at = 0; batch < batches; ++batch) {
      for (; at < (batch + 1) * per_batch; ++at) {
        index_t target = batch;
        for (int axis = batch_axes; axis < end; ++axis) {
          const index_t position = resolve_index(*next++, extents[axis]);
          if (position < 0) return status::index_out_of_range;
          target = target * extents[axis] + position;
        }
        visit(at, target);
      }
    }
    return status::ok;
  }
};

// Each index is a position on `axis`, and its own place gives the positions on the other axes.
template <class Index>
struct index_elements {
  dims extents;
  dense_span<const Index> indices;
  int axis;

  [[nodiscard]] index_t count() const { return element_count(indices.extents); }
  [[nodiscard]] static index_t block() { return 1; }

  template <class Visit>
  ETCH_INLINE status operator()(Visit visit) const {
    if (count() == 0) return status::ok;
    for (int other = 0; other < extents.rank; ++other) {
      if (other != axis && indices.extents[other] > extents[other]) return status::size_mismatch;
    }
    dims strides = rules::dense_layout(extents).strides;
    const index_t step = std::exchange(strides[axis], 0);
    const int last = extents.rank - 1;
    const dims outer = row_major_order::of(last);
    dims position{extents.rank};
    index_t at = 0;
    do {
      index_t start = 0;
      for (const index_t other : outer) start += position[other] * strides[other];
      for (index_t column = 0; column < indices.extents[last]; ++column, ++at) {
        const index_t along = resolve_index(indices.data[at], extents[axis]);
        if (along < 0) return status::index_out_of_range;
        visit(at, start + column * strides[last] + along * step);
      }
    } while (advance(position, indices.extents, outer));
    return status::ok;
  }
};

template <class T, class Walk>
ETCH_NOINLINE status gather_walk(const dense_span<T>& to, const T* from, const Walk& walk) {
  const index_t block = walk.block();
  if (element_count(to.extents) != walk.count() * block) return status::size_mismatch;
  return walk([&](index_t at, index_t source) {
    copy_elements(to.data + at * block, from + source * block, block);
  });
}

}  // namespace detail

template <index_t Axis, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather(Output&& output, const Data& data, const Indices& indices) {
  const auto from = detail::dense_input(data);
  const auto positions = detail::dense_input(indices);
  const auto to = detail::dense_output(output);
  const detail::axis_split split =
      detail::split_at(from.extents, rules::from_front(Axis, rank_of<Data>));
  const index_t count = element_count(positions.extents);
  if (element_count(to.extents) != split.outer * count * split.inner) return status::size_mismatch;
  if (detail::overlaps(to, from, positions)) return status::invalid_value;
  return detail::gather_blocks(to.data, from.data, split, positions.data, count);
}

template <int BatchAxes = 0, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather_nd(Output&& output, const Data& data,
                                           const Indices& indices) {
  const auto from = detail::dense_input(data);
  if (detail::overlaps(detail::dense_output(output), from, detail::dense_input(indices)))
    return status::invalid_value;
  return detail::gather_walk(detail::dense_output(output), from.data,
                             detail::index_tuples<dtype_of<Indices>>{
                                 from.extents, detail::dense_input(indices), BatchAxes});
}

template <index_t Axis, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather_elements(Output&& output, const Data& data,
                                                 const Indices& indices) {
  const auto from = detail::dense_input(data);
  if (detail::overlaps(detail::dense_output(output), from, detail::dense_input(indices)))
    return status::invalid_value;
  return detail::gather_walk(
      detail::dense_output(output), from.data,
      detail::index_elements<dtype_of<Indices>>{from.extents, detail::dense_input(indices),
                                                rules::from_front(Axis, rank_of<Data>)});
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_GATHER_HPP

namespace etch::ETCH_BUILD {

namespace narrow {

// Signed integers of 8, 4 or 2 bits, with a scale for each Block of them along a filter.
template <int Bits, index_t Block, option... Options>
struct integers {
  static_assert(Bits == 8 || Bits == 4 || Bits == 2, "etch: narrow integers have 8, 4 or 2 bits");
  static_assert(Block >= 1 && Block <= kernels::narrow::longest_block,
                "etch: a block has from 1 to 512 weights");

  static constexpr kernels::narrow::matrix_layout layout(index_t rows, index_t depth) {
    kernels::narrow::matrix_layout result{rows, depth, Bits, Block};
    (result.set(Options), ...);
    return result;
  }
};

// Filters of (count, channels / groups, window...); those of a dense layer are (outputs, inputs).
// Format is `integers`, whose data is aligned to 4 bytes, or float16, bfloat16 or float.
template <class Format, index_t... Extents>
struct weights {
  using value_type = float;
  using shape_type = shape<Extents...>;
  using narrow_format = Format;
  using widened = packed<float, wide_panel, Extents...>;
  static constexpr index_t count = shape_type::extents[0];
  static constexpr index_t depth = shape_type::capacity / count;
  static constexpr kernels::narrow::matrix_layout layout = [] {
    if constexpr (is_float<Format>) {
      return kernels::narrow::matrix_layout{count, depth};
    } else {
      return Format::layout(count, depth);
    }
  }();

  const std::conditional_t<is_float<Format>, Format, std::int8_t>* data;

  [[nodiscard]] ETCH_INLINE auto rows() const {
    return kernels::narrow::rows_of<Format, depth>::of(data, count);
  }
};

// Packs integers and owns the result. A `constexpr` one is packed by the compiler and stays in
// flash.
template <class Format, index_t... Extents>
class packed_weights {
 public:
  using view_type = weights<Format, Extents...>;

  // `block_terms` has one entry for each block of each filter, or just one if `per_tensor`. Faults
  // if a value or a zero point is one that the format does not hold.
  constexpr packed_weights(const tensor<std::int8_t, Extents...>& values,
                           const terms* block_terms) {
    constexpr kernels::narrow::matrix_layout layout = view_type::layout;
    constexpr index_t channels = view_type::shape_type::extents[1];
    const auto checked = [](std::int32_t value) {
      constexpr std::int32_t limit = 1 << (view_type::layout.bits - 1);
      if (value < -limit || value >= limit) fault(status::invalid_value);
      return value;
    };
    const auto value = [&](index_t row, index_t k) {
      return checked(values.data()[(row * channels + k % channels) * (layout.depth / channels) +
                                   k / channels]);
    };
    kernels::narrow::pack(layout, bytes_, value, [&](index_t row, index_t block) {
      const terms own = block_terms[row * layout.blocks() + block];
      if (checked(own.zero) != 0 && !layout.has(option::zero_points)) fault(status::invalid_value);
      return own;
    });
  }

  [[nodiscard]] constexpr view_type view() const& { return {bytes_}; }
  void view() const&& = delete;

 private:
  alignas(4) std::int8_t bytes_[view_type::layout.bytes()] = {};
};

// Looks up rows of a table of (rows, width), as floats. Indices may count from the end.
template <class Result, class Format, index_t Rows, index_t Width, class Indices>
[[nodiscard]] ETCH_INLINE status gather(Result&& result, const weights<Format, Rows, Width>& table,
                                        const Indices& indices) {
  const auto to = detail::dense_output(result);
  const auto wanted = detail::dense_input(indices);
  const index_t count = element_count(wanted.extents);
  if (element_count(to.extents) != count * Width) return status::size_mismatch;
  for (index_t at = 0; at < count; ++at) {
    const index_t row = detail::resolve_index(wanted.data[at], Rows);
    if (row < 0) return status::index_out_of_range;
    table.rows().from(row).read([&](index_t k, float value)
                                    ETCH_LAMBDA { to.data[at * Width + k] = value; });
  }
  return status::ok;
}

}  // namespace narrow

template <class Format, index_t... Extents>
inline constexpr bool is_packed<narrow::weights<Format, Extents...>> = true;

namespace detail {

template <class Weights, class = void>
inline constexpr bool is_narrow = false;
template <class Weights>
inline constexpr bool is_narrow<Weights, std::void_t<typename Weights::narrow_format>> = true;

}  // namespace detail
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_NARROW_HPP

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::enable_if_t<is_narrow<Weights>>>
    : product_defaults {
  using value_type = float;
  static constexpr kernels::narrow::convolution_plan plan{
      geometry_at_bounds<Input, Sizes::window>,
      kernels::matrices_of(Sizes::filters, Sizes::options.groups), Weights::layout};

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return plan.scratch(workers);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const float* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    if constexpr (plan.widens()) {
      using widened = packed_operand<typename Weights::widened>;
      auto* const panels = context.template take<float>(plan.filters.packed_size(wide_panel));
      kernels::narrow::widen_filters(panels, weights.rows(), plan.filters);
      conv_product<Sizes, Input, widened>::run(context, image, geometry, widened{{panels}, {}},
                                               epilogue);
    } else {
      constexpr kernels::narrow::pixel_scratch cuts{plan.gathers() ? plan.sums_bytes() : -1,
                                                    plan.sums_bytes() + plan.patch_bytes()};
      kernels::narrow::convolve<typename Weights::narrow_format, Weights::depth>(
          context, image, geometry, weights.rows(), plan.filters, cuts,
          kernels::erased<typename Context::backend::floats, float>(epilogue));
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_PRODUCTS_NARROW_HPP

#ifndef ETCH_OPS_PRODUCTS_WINOGRAD_HPP
#define ETCH_OPS_PRODUCTS_WINOGRAD_HPP
// The product of a convolution whose weights are `etch::winograd`.

#ifndef ETCH_KERNELS_WINOGRAD_CONVOLUTION_HPP
#define ETCH_KERNELS_WINOGRAD_CONVOLUTION_HPP
// Convolution with a stride of 1 in fewer multiplications. Blocks of input tiles are transformed,
// each point of the transform is one matrix product over the channels, and the products are
// transformed back. A dilated convolution is a plain one on each of its interleaved lattices.

#ifndef ETCH_KERNELS_WINOGRAD_GUARD_HPP
#define ETCH_KERNELS_WINOGRAD_GUARD_HPP
// Winograd's transforms mix all the inputs of a tile, so each output takes on the rounding error of
// the loudest, and any infinity or NaN. This finds the outputs for which that would show, and
// computes them directly. Loudness is measured as energy: a sum of squares, each times the gain of
// its channel.

#ifndef ETCH_KERNELS_WINOGRAD_TILES_HPP
#define ETCH_KERNELS_WINOGRAD_TILES_HPP
// Where the tiles of a Winograd convolution lie. The geometry is flat, and has no depth.

#ifndef ETCH_KERNELS_WINOGRAD_WEIGHTS_HPP
#define ETCH_KERNELS_WINOGRAD_WEIGHTS_HPP
// The weights of a Winograd convolution, and its sizes.
//
// The transformed weights lie by block of columns, then by point, then in panels. The original ones
// follow, packed as for a direct convolution, for the outputs that guard.hpp recomputes. Last comes
// each channel's gain: how much its energy counts toward the outputs'.

#ifndef ETCH_KERNELS_WINOGRAD_TRANSFORMS_HPP
#define ETCH_KERNELS_WINOGRAD_TRANSFORMS_HPP
// The transforms of Winograd's minimal filtering along one axis.
//
// With N points and a filter of K taps, N products give N - K + 1 outputs. The points are 0, pairs
// of +p and -p, and infinity, in that order; N = 1 means that the axis is not transformed. The
// pairs are exact in binary and lie about 1, which keeps the rounding error near 1e-6 of a typical
// result.

namespace etch::ETCH_BUILD::kernels {

constexpr int winograd_pairs(int points) { return points < 4 ? 0 : points / 2 - 1; }

constexpr double winograd_point(int points, int pair) {
  if (points == 6) return pair == 0 ? 0.625 : 1.5;
  return pair == 0 ? 1 : pair == 1 ? 0.5 : 2;
}

constexpr double raised(double base, int exponent) {
  return exponent == 0 ? 1 : base * raised(base, exponent - 1);
}

// The coefficient of x^(2 * power) in the product of x^2 - p^2 over every pair but `except`.
constexpr double pair_coefficient(int points, int except, int power, int from = 0) {
  if (power < 0) return 0;
  if (from == winograd_pairs(points)) return power == 0 ? 1 : 0;
  if (from == except) return pair_coefficient(points, except, power, from + 1);
  return pair_coefficient(points, except, power - 1, from + 1) -
         raised(winograd_point(points, from), 2) *
             pair_coefficient(points, except, power, from + 1);
}

// What tap `tap` of a filter with `taps` contributes to its transform at `position`.
constexpr double filter_coefficient(int points, int position, int taps, int tap) {
  if (position == points - 1) return tap == taps - 1 ? 1 : 0;
  if (position == 0) return tap == 0 ? 1 / pair_coefficient(points, -1, 0) : 0;
  const int pair = (position - 1) / 2;
  const double point = winograd_point(points, pair) * (position % 2 == 1 ? 1 : -1);
  double others = 0;
  for (int power = 0; power < winograd_pairs(points); ++power) {
    others += pair_coefficient(points, pair, power) * raised(point, 2 * power);
  }
  return raised(point, tap) / (2 * point * point * others);
}

template <class Body, int... Index>
ETCH_INLINE void for_each_of(std::integer_sequence<int, Index...> /*all*/,
                             [[maybe_unused]] Body body) {
  (body(std::integral_constant<int, Index>{}), ...);
}

// Calls `body` with each of 0 to Count - 1 as a constant.
template <int Count, class Body>
ETCH_INLINE void unrolled(Body body) {
  for_each_of(std::make_integer_sequence<int, Count>{}, body);
}

// That product applied to every other one of `values`. Its leading coefficient is 1.
template <int Points, int Except, class V>
ETCH_INLINE V apply_pairs(const V* values) {
  constexpr int degree = winograd_pairs(Points) - (Except < 0 ? 0 : 1);
  V sum = values[2 * degree];
  unrolled<degree>([&](auto power) ETCH_LAMBDA {
    constexpr auto coefficient = static_cast<float>(pair_coefficient(Points, Except, power));
    sum = simd::fma(values[2 * power], V(coefficient), sum);
  });
  return sum;
}

// `write(position, value)` takes the transform of Points inputs.
template <int Points, class V, class Write>
ETCH_INLINE void transform_inputs(const V (&inputs)[Points], Write write) {
  write(0, apply_pairs<Points, -1>(inputs));
  if constexpr (Points > 1) write(Points - 1, apply_pairs<Points, -1>(inputs + 1));
  unrolled<winograd_pairs(Points)>([&](auto pair) ETCH_LAMBDA {
    constexpr auto point = static_cast<float>(winograd_point(Points, pair));
    const V even = apply_pairs<Points, pair>(inputs + 2);
    const V odd = apply_pairs<Points, pair>(inputs + 1);
    write(2 * pair + 1, simd::fma(odd, V(point), even));
    write(2 * pair + 2, simd::fma(odd, V(-point), even));
  });
}

// `write(position, value)` takes the Outputs results that Points products stand for.
template <int Outputs, int Points, class V, class Write>
ETCH_INLINE void transform_products(const V (&products)[Points], Write write) {
  unrolled<Outputs>([&](auto output) ETCH_LAMBDA {
    constexpr int position = output;
    constexpr bool has_end = position == 0 || position == Outputs - 1;
    V sum = products[position == 0 ? 0 : Points - 1];
    unrolled<winograd_pairs(Points)>([&](auto pair) ETCH_LAMBDA {
      constexpr auto factor = static_cast<float>(raised(winograd_point(Points, pair), position));
      const V plus = products[2 * pair + 1];
      const V minus = products[2 * pair + 2];
      const V both = position % 2 == 0 ? plus + minus : plus - minus;
      sum = pair == 0 && !has_end ? both * V(factor)
            : factor == 1         ? both + sum
                                  : simd::fma(both, V(factor), sum);
    });
    write(position, sum);
  });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_WINOGRAD_TRANSFORMS_HPP

namespace etch::ETCH_BUILD {

// Filters that `kernels::pack_winograd` has transformed, with this many points down and across.
template <int Down, int Across, index_t... Extents>
struct winograd {
  using value_type = float;
  using shape_type = shape<Extents...>;
  static constexpr int points[2] = {Down, Across};

  const float* data;
};

template <int Down, int Across, index_t... Extents>
inline constexpr bool is_packed<winograd<Down, Across, Extents...>> = true;

namespace kernels {

inline constexpr index_t winograd_columns = 64;

struct winograd_sizes {
  int points[2];
  index_t taps[2];
  index_t channels;
  index_t filters;

  [[nodiscard]] constexpr index_t all_points() const { return index_t{points[0]} * points[1]; }
  [[nodiscard]] constexpr index_t outputs(int axis) const { return points[axis] - taps[axis] + 1; }
  [[nodiscard]] constexpr index_t transformed_size() const {
    return all_points() * packed_count(channels, filters, wide_panel);
  }
  [[nodiscard]] constexpr index_t gains_offset() const {
    return transformed_size() + packed_count(taps[0] * taps[1] * channels, filters, wide_panel);
  }
  [[nodiscard]] constexpr index_t packed_size() const { return gains_offset() + input_row(); }
  [[nodiscard]] constexpr index_t input_row() const { return round_up(channels, wide_panel); }
  [[nodiscard]] constexpr index_t product_row() const {
    return min_of(round_up(filters, wide_panel), winograd_columns);
  }

  // The tiles along one axis of a flat geometry.
  [[nodiscard]] constexpr index_t tiles(const window_geometry& geometry, int axis) const {
    const index_t lattices = geometry.axis[axis + 1].dilation;
    const index_t size = geometry.output[axis + 1];
    return min_of(lattices, size) * ceil_div(ceil_div(size, lattices), outputs(axis));
  }
  [[nodiscard]] constexpr index_t all_tiles(const window_geometry& geometry) const {
    return geometry.batch * tiles(geometry, 0) * tiles(geometry, 1);
  }

  // The floats that one worker needs for a block of tiles, which is a multiple of `tile_group`. The
  // points are a cache line further apart than they need be, or they would share one cache set.
  static constexpr index_t tile_group = 6;
  static constexpr index_t largest_block = 10 * tile_group;
  [[nodiscard]] constexpr index_t workspace(index_t block) const {
    return input_row() + all_points() * (block * (input_row() + product_row()) + 2 * wide_panel);
  }
  [[nodiscard]] constexpr index_t scratch(int workers, index_t block = tile_group) const {
    return scratch_for<float>(workspace(block)) * workers;
  }

  // The tiles past which a larger block gains nothing. Weights of up to `cached_bytes` stay in
  // cache, and then so should a block. Larger ones are read once for each block.
  static constexpr index_t cached_bytes = 256 * 1024;
  [[nodiscard]] constexpr index_t ample_block(const window_geometry& geometry) const {
    const index_t bytes = transformed_size() * index_t{sizeof(float)};
    const index_t least = bytes > 8 * cached_bytes ? 54 : bytes > cached_bytes ? 24 : 12;
    const index_t wanted =
        min_of(max_of(cached_bytes / scratch(1) * tile_group, least), largest_block);
    return round_up(max_of(min_of(all_tiles(geometry), wanted), 1), tile_group);
  }
};

constexpr winograd_sizes winograd_sizes_of(const dims& filters, int down, int across) {
  return {{down, across},
          {filters.rank == 4 ? filters[2] : 1, filters[filters.rank - 1]},
          filters[1],
          filters[0]};
}

// A channel's gain is its mean share of the filters' energies. The least keeps denormals away.
inline void pack_gains(float* to, const float* from, const winograd_sizes& sizes) {
  const index_t taps = sizes.taps[0] * sizes.taps[1];
  const auto energy = [](const float* values, index_t count) {
    double sum = 0;
    for (index_t at = 0; at < count; ++at)
      sum += static_cast<double>(values[at]) * static_cast<double>(values[at]);
    return sum;
  };
  for (index_t channel = 0; channel < sizes.input_row(); ++channel) to[channel] = 0x1p-80F;
  for (index_t filter = 0; filter < sizes.filters; ++filter, from += sizes.channels * taps) {
    const double whole = energy(from, sizes.channels * taps) * static_cast<double>(sizes.filters);
    for (index_t channel = 0; whole > 0 && channel < sizes.channels; ++channel)
      to[channel] += static_cast<float>(energy(from + channel * taps, taps) / whole);
  }
}

// Transforms row-major filters of (count, channels, window...), which are finite.
inline void pack_winograd(float* to, const float* from, const winograd_sizes& sizes) {
  constexpr int most = 8;
  double coefficients[2][most][most] = {};
  for (int at = 0; at < 2 * most * most; ++at) {
    const int axis = at / (most * most);
    const int position = at / most % most;
    if (position < sizes.points[axis] && at % most < sizes.taps[axis]) {
      coefficients[axis][position][at % most] = filter_coefficient(
          sizes.points[axis], position, static_cast<int>(sizes.taps[axis]), at % most);
    }
  }
  __builtin_memset(to, 0, static_cast<std::size_t>(sizes.transformed_size()) * sizeof(float));
  const dims filters{3, {sizes.filters, sizes.channels, sizes.taps[0] * sizes.taps[1]}};
  pack_filters(to + sizes.transformed_size(), from, filters, rules::dense_layout(filters).strides,
               1, wide_panel);
  pack_gains(to + sizes.gains_offset(), from, sizes);
  // In this order, each point's panel is written from start to end.
  for (index_t index = 0; index < packed_count(sizes.channels, sizes.filters, wide_panel);
       ++index) {
    const index_t channel = index / wide_panel % sizes.channels;
    const index_t filter = index / wide_panel / sizes.channels * wide_panel + index % wide_panel;
    if (filter >= sizes.filters) continue;
    const index_t first = filter / winograd_columns * winograd_columns;
    const index_t matrix =
        packed_count(sizes.channels, min_of(sizes.filters - first, winograd_columns), wide_panel);
    float* next = to + first * sizes.channels * (sizes.all_points() - 1) + index;
    const float* const taps =
        from + (filter * sizes.channels + channel) * sizes.taps[0] * sizes.taps[1];
    for (int down = 0; down < sizes.points[0]; ++down) {
      double line[most] = {};
      for (index_t row = 0; row < sizes.taps[0]; ++row) {
        for (index_t tap = 0; tap < sizes.taps[1]; ++tap) {
          line[tap] +=
              coefficients[0][down][row] * static_cast<double>(taps[row * sizes.taps[1] + tap]);
        }
      }
      for (int across = 0; across < sizes.points[1]; ++across) {
        double sum = 0;
        for (index_t tap = 0; tap < sizes.taps[1]; ++tap)
          sum += coefficients[1][across][tap] * line[tap];
        next[(down * sizes.points[1] + across) * matrix] = static_cast<float>(sum);
      }
    }
  }
}

}  // namespace kernels
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_KERNELS_WINOGRAD_WEIGHTS_HPP

namespace etch::ETCH_BUILD::kernels {

// Steps through the tiles, giving each one's image and first output.
class tile_walker {
 public:
  tile_walker(const window_geometry& geometry, const winograd_sizes& sizes, index_t first) {
    for (int axis = 1; axis >= 0; --axis) {
      count_[axis] = sizes.tiles(geometry, axis);
      lattices_[axis] = min_of(geometry.axis[axis + 1].dilation, geometry.output[axis + 1]);
      leap_[axis] = sizes.outputs(axis) * geometry.axis[axis + 1].dilation;
      index_[axis] = first % count_[axis];
      lattice_[axis] = index_[axis] % lattices_[axis];
      corner_[axis] = index_[axis] / lattices_[axis] * leap_[axis];
      first /= count_[axis];
    }
    image_ = first;
  }

  [[nodiscard]] index_t image() const { return image_; }
  [[nodiscard]] index_t origin(int axis) const { return corner_[axis] + lattice_[axis]; }

  ETCH_INLINE void advance() {
    for (int axis = 1; axis >= 0; --axis) {
      if (++lattice_[axis] == lattices_[axis]) {
        lattice_[axis] = 0;
        corner_[axis] += leap_[axis];
      }
      if (++index_[axis] < count_[axis]) return;
      index_[axis] = corner_[axis] = 0;
    }
    ++image_;
  }

 private:
  index_t count_[2]{};
  index_t lattices_[2]{};
  index_t leap_[2]{};
  index_t index_[2]{};
  index_t lattice_[2]{};
  index_t corner_[2]{};
  index_t image_ = 0;
};

// How many of the `most` outputs of a tile, along one axis, lie within the image.
ETCH_INLINE index_t outputs_inside(const window_geometry& geometry, const tile_walker& tile,
                                   int axis, index_t most) {
  const index_t room = geometry.output[axis + 1] - tile.origin(axis);
  const index_t dilation = geometry.axis[axis + 1].dilation;
  return room >= most * dilation ? most : max_of(ceil_div(room, dilation), 0);
}

// The input pixels under one tile. Those in the padding are `zeros`.
template <int Down, int Across, bool Contiguous>
class tile_pixels {
 public:
  ETCH_INLINE tile_pixels(const float* input, const window_geometry& geometry,
                          const tile_walker& tile, const float* zeros)
      : zeros_(zeros), channel_stride_(geometry.channel_stride) {
    const index_t top = tile.origin(0) - geometry.axis[1].before;
    const index_t left = tile.origin(1) - geometry.axis[2].before;
    const index_t spacing = geometry.axis[2].dilation;
    const index_t step = spacing * geometry.stride[2];
    const bool spans = left >= 0 && left + (Across - 1) * spacing < geometry.input[2];
    for (int row = 0; row < Down; ++row) {
      const index_t y = top + row * geometry.axis[1].dilation;
      const bool on_image = y >= 0 && y < geometry.input[1];
      const index_t start =
          tile.image() * geometry.batch_stride + y * geometry.stride[1] + left * geometry.stride[2];
      if (on_image && spans) {
        ETCH_UNROLL
        for (int column = 0; column < Across; ++column)
          pixels_[row][column] = input + (start + column * step);
        continue;
      }
      const auto width = static_cast<std::size_t>(on_image ? geometry.input[2] : 0);
      ETCH_UNROLL
      for (int column = 0; column < Across; ++column) {
        const bool inside = static_cast<std::size_t>(left + column * spacing) < width;
        pixels_[row][column] = inside ? input + (start + column * step) : zeros;
      }
    }
  }

  template <class V, class Count = simd::whole>
  [[nodiscard]] ETCH_INLINE V read(index_t row, index_t column, index_t channel,
                                   Count count = {}) const {
    const float* const pixel = pixels_[row][column];
    const index_t stride = Contiguous || pixel == zeros_ ? 1 : channel_stride_;
    return simd::gather<V>(pixel + channel * stride, stride, count);
  }

 private:
  const float* pixels_[Down][Across];
  const float* zeros_;
  index_t channel_stride_;
};

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_WINOGRAD_TILES_HPP

namespace etch::ETCH_BUILD::kernels {

// A window with this share of its tile's energy is still right to about 1e-4 of its own size.
inline constexpr float quietest_share = 0x1p-17F;

// A tile's outputs, one bit each, row by row.
using output_set = std::uint32_t;

// Lane by lane.
template <class V, class Pixels>
ETCH_INLINE V energy_of(const Pixels& pixels, index_t row, index_t column, const float* gains,
                        index_t channels) {
  V sum(0.0F);
  simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
    const V value = pixels.template read<V>(row, column, channel, count);
    sum = simd::fma(value * simd::load<V>(gains + channel), value, sum);
  });
  return sum;
}

template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_NOINLINE output_set quiet_windows(const tile_pixels<Down, Across, Contiguous>& pixels,
                                       const float* gains, index_t channels, float least) {
  V across[Down][Wide];  // of each row of each window
  for (int row = 0; row < Down; ++row) {
    V energies[Across];
    ETCH_UNROLL
    for (int column = 0; column < Across; ++column) energies[column] = V(0.0F);
    simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
      const V gain = simd::load<V>(gains + channel);
      ETCH_UNROLL
      for (int column = 0; column < Across; ++column) {
        const V value = pixels.template read<V>(row, column, channel, count);
        energies[column] = simd::fma(value * gain, value, energies[column]);
      }
    });
    ETCH_UNROLL
    for (int left = 0; left < Wide; ++left) {
      V sum = energies[left];
      ETCH_UNROLL
      for (int tap = 1; tap <= Across - Wide; ++tap) sum = sum + energies[left + tap];
      across[row][left] = sum;
    }
  }
  output_set quiet = 0;
  for (int top = 0; top < High; ++top) {
    ETCH_UNROLL
    for (int left = 0; left < Wide; ++left) {
      V sum = across[top][left];
      ETCH_UNROLL
      for (int tap = 1; tap <= Down - High; ++tap) sum = sum + across[top + tap][left];
      if (!simd::any<V>(sum >= V(least))) quiet |= only(top * Wide + left);
    }
  }
  return quiet;
}

// Of the first `lines` by `width` outputs of a tile with this `energy`, those not to be trusted.
template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_INLINE output_set doubtful_outputs(const tile_pixels<Down, Across, Contiguous>& pixels,
                                        const float* gains, index_t channels, V energy,
                                        index_t lines, index_t width) {
  static_assert(High * Wide <= 32);
  const float total = simd::fold(energy, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
  if (!(total <= std::numeric_limits<float>::max())) return ~output_set{0};
  // It is enough for one lane to hold that share.
  const float least = total * quietest_share;
  // Each window holds one of these few pixels, and a part of its channels is nearly always enough.
  constexpr int taps[] = {Down - High + 1, Across - Wide + 1};
  const index_t sampled = min_of(channels, 32);
  bool loud = true;
  ETCH_UNROLL
  for (int bottom = taps[0]; bottom < High + taps[0]; bottom += taps[0]) {
    ETCH_UNROLL
    for (int right = taps[1]; right < Wide + taps[1]; right += taps[1]) {
      const index_t row = max_of(min_of(bottom, lines) - 1, 0);
      const index_t column = max_of(min_of(right, width) - 1, 0);
      loud &= simd::any<V>(energy_of<V>(pixels, row, column, gains, sampled) >= V(least));
    }
  }
  return loud ? 0 : quiet_windows<V, High, Wide>(pixels, gains, channels, least);
}

// Replaces the `doubtful` outputs in `buffer`, for `columns` filters from `first` on.
template <class V, int High, int Wide, int Down, int Across, bool Contiguous>
ETCH_NOINLINE void recompute(float* buffer, output_set doubtful,
                             const tile_pixels<Down, Across, Contiguous>& pixels,
                             const float* weights, const winograd_sizes& sizes, index_t first,
                             index_t columns) {
  constexpr int taps_across = Across - Wide + 1;
  constexpr int taps = (Down - High + 1) * taps_across;
  const index_t depth = taps * sizes.channels;
  const float* const panels = weights + sizes.transformed_size() + first * depth;
  for (int output = 0; output < High * Wide; ++output) {
    if (!contains(doubtful, output)) continue;
    float* const sums = buffer + output * winograd_columns;
    __builtin_memset(sums, 0, winograd_columns * sizeof(float));
    for (int tap = 0; tap < taps; ++tap) {
      const int row = output / Wide + tap / taps_across;
      const int column = output % Wide + tap % taps_across;
      simd::for_each_vector<V>(sizes.channels, [&](index_t channel, auto count) ETCH_LAMBDA {
        // Quiet windows are mostly zeros.
        const V inputs = pixels.template read<V>(row, column, channel, count);
        if (!simd::any<V>(inputs != V(0.0F))) return;
        float values[simd::lanes<V>];
        simd::store(values, inputs);
        for (index_t at = 0; at < columns; at += simd::lanes<V>) {
          const index_t k = at / wide_panel * depth + tap * sizes.channels + channel;
          const float* const filters = panels + k * wide_panel + at % wide_panel;
          V sum = simd::load<V>(sums + at);
          for (int lane = 0; lane < simd::lane_count<V>(count); ++lane)
            sum = simd::fma(V(values[lane]), simd::load<V>(filters + lane * wide_panel), sum);
          simd::store(sums + at, sum);
        }
      });
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_WINOGRAD_GUARD_HPP

namespace etch::ETCH_BUILD::kernels {

// One row for each tile of a block, at each point.
struct point_matrices {
  float* data;
  index_t row_stride;
  index_t point_stride;
};

// Gives the inputs' energy, lane by lane.
template <class V, int Down, int Across, class Read>
ETCH_INLINE V transform_tile(float* to, index_t point_stride, Read read) {
  V halfway[Down][Across];
  V energy(0.0F);
  for (int column = 0; column < Across; ++column) {
    V inputs[Down];
    ETCH_UNROLL
    for (int row = 0; row < Down; ++row) inputs[row] = read(row, column);
    V own = inputs[0] * inputs[0];
    ETCH_UNROLL
    for (int row = 1; row < Down; ++row) own = simd::fma(inputs[row], inputs[row], own);
    energy = energy + own;
    transform_inputs(inputs, [&](int row, V value) ETCH_LAMBDA { halfway[row][column] = value; });
  }
  for (int row = 0; row < Down; ++row, to += Across * point_stride) {
    transform_inputs(halfway[row], [&](int column, V value) ETCH_LAMBDA {
      simd::store(to + column * point_stride, value);
    });
  }
  return energy;
}

template <class V, int Down, int Across, int High, int Wide, bool Contiguous>
ETCH_NOINLINE void transform_block(const float* input, const window_geometry geometry,
                                   tile_walker tiles, index_t count, const float* zeros,
                                   const float* gains, const point_matrices to,
                                   output_set* doubtful) {
  for (index_t tile = 0; tile < count; ++tile, tiles.advance()) {
    const tile_pixels<Down, Across, Contiguous> pixels(input, geometry, tiles, zeros);
    V energy(0.0F);
    simd::for_each_vector<V>(geometry.channels, [&](index_t channel, auto lanes) ETCH_LAMBDA {
      const V plain = transform_tile<V, Down, Across>(
          to.data + tile * to.row_stride + channel, to.point_stride,
          [&](int row, int column)
              ETCH_LAMBDA { return pixels.template read<V>(row, column, channel, lanes); });
      energy = simd::fma(plain, simd::load<V>(gains + channel), energy);
    });
    doubtful[tile] = doubtful_outputs<V, High, Wide>(pixels, gains, geometry.channels, energy,
                                                     outputs_inside(geometry, tiles, 0, High),
                                                     outputs_inside(geometry, tiles, 1, Wide));
  }
}

// Multiplies each point's matrix by some columns of its weights, in tiles that narrow toward the
// end.
template <class V, int Vectors>
ETCH_NOINLINE void multiply_points(const point_matrices inputs, const float* weights,
                                   const point_matrices products, const winograd_sizes sizes,
                                   index_t tiles, index_t columns, index_t begin) {
  constexpr index_t width = Vectors * simd::lanes<V>;
  constexpr index_t tall = winograd_sizes::tile_group;
  const index_t end = begin + (round_up(columns, simd::lanes<V>) - begin) / width * width;
  const index_t matrix = packed_count(sizes.channels, columns, wide_panel);
  depth_runs runs;
  runs.length = sizes.channels;
  lookahead later{0, static_cast<std::uintptr_t>(
                         ceil_div(width * index_t{sizeof(float)}, ceil_div(tiles, tall)))};
  const auto distance =
      static_cast<std::uintptr_t>(max_of(width * sizes.channels, 1024)) * sizeof(float);

  for (index_t point = 0; point < sizes.all_points() && begin < end; ++point) {
    const right_panels<float> right{weights + point * matrix, wide_panel,
                                    sizes.channels * wide_panel, 0};
    for (index_t column = begin; column < end; column += width) {
      later.address = bit_cast<std::uintptr_t>(right.data + column * sizes.channels) + distance;
      const auto strip = [&](auto height, index_t top) ETCH_LAMBDA {
        const float* rows[height];
        ETCH_UNROLL
        for (int row = 0; row < decltype(height)::value; ++row)
          rows[row] = inputs.data + point * inputs.point_stride + (top + row) * inputs.row_stride;
        V sums[height][Vectors];
        sum_tile<V, single_run, wide_panel>(sums, rows, runs, right, column, later);
        store_tile(
            products.data + point * products.point_stride + top * products.row_stride + column,
            products.row_stride, sums);
      };
      // Seven or eight rows are better as two strips of four than as six and a short one.
      for (index_t top = 0, rest = tiles; rest > 0; rest = tiles - top) {
        if (rest > 8 || rest == 5 || rest == 6) {
          strip(std::integral_constant<int, tall>{}, top);
          top += tall;
        } else {
          strip(std::integral_constant<int, 4>{}, top);
          top += 4;
        }
      }
    }
  }
  if constexpr (Vectors > 1) {
    if (end < columns)
      multiply_points<V, Vectors / 2>(inputs, weights, products, sizes, tiles, columns, end);
  }
}

// One tile's outputs, in a buffer with `winograd_columns` for each.
template <class V, int Down, int Across, int High, int Wide>
ETCH_NOINLINE void restore_tile(float* buffer, const float* products, index_t point_stride,
                                index_t columns) {
  for (index_t first = 0; first < columns; first += simd::lanes<V>) {
    V halfway[High][Across];
    for (int column = 0; column < Across; ++column) {
      V values[Down];
      ETCH_UNROLL
      for (int row = 0; row < Down; ++row)
        values[row] = simd::load<V>(products + (row * Across + column) * point_stride + first);
      transform_products<High>(values,
                               [&](int row, V value) ETCH_LAMBDA { halfway[row][column] = value; });
    }
    for (int row = 0; row < High; ++row) {
      transform_products<Wide>(halfway[row], [&](int column, V value) ETCH_LAMBDA {
        simd::store(buffer + (row * Wide + column) * winograd_columns + first, value);
      });
    }
  }
}

// `mend(tile, walker, buffer)` may replace outputs before they go to the epilogue.
template <class V, int Down, int Across, int High, int Wide, class Mend>
ETCH_INLINE void restore_block(const point_matrices& products, const window_geometry& geometry,
                               tile_walker tiles, index_t count, index_t first_column,
                               index_t columns, const any_epilogue<float>& epilogue, Mend mend) {
  const index_t width = geometry.output[2];
  for (index_t tile = 0; tile < count; ++tile, tiles.advance()) {
    alignas(V) float buffer[High * Wide * winograd_columns];
    restore_tile<V, Down, Across, High, Wide>(buffer, products.data + tile * products.row_stride,
                                              products.point_stride, columns);
    mend(tile, tiles, buffer);
    const index_t corner =
        (tiles.image() * geometry.output[1] + tiles.origin(0)) * width + tiles.origin(1);
    const index_t lines = outputs_inside(geometry, tiles, 0, High);
    const index_t pixels = outputs_inside(geometry, tiles, 1, Wide);
    for (index_t line = 0; line < lines; ++line) {
      epilogue.drain(buffer + line * Wide * winograd_columns, winograd_columns,
                     {corner + line * geometry.axis[1].dilation * width, pixels,
                      geometry.axis[2].dilation, first_column, columns});
    }
  }
}

template <int Down, int Across, int High, int Wide, bool Contiguous, class Context>
ETCH_NOINLINE void convolve_winograd(const Context& context, const float* input,
                                     const window_geometry& geometry, const float* weights,
                                     const winograd_sizes& sizes,
                                     const any_epilogue<float>& epilogue) {
  using tiling = tiling_for<typename Context::backend, float, wide_panel>;
  using V = typename tiling::floats;
  constexpr int workers = Context::backend::workers;
  constexpr index_t group = winograd_sizes::tile_group;
  const index_t room = context.scratch_left / workers / scratch_alignment * scratch_alignment /
                       index_t{sizeof(float)};
  const index_t most =
      min_of((room - sizes.workspace(0)) / (sizes.workspace(group) - sizes.workspace(0)) * group,
             winograd_sizes::largest_block);
  const index_t tiles = sizes.all_tiles(geometry);
  const index_t column_blocks = ceil_div(sizes.filters, winograd_columns);
  const bool by_columns = tiles < 48 * workers && column_blocks % workers == 0;
  const float work = static_cast<float>(tiles) * static_cast<float>(sizes.transformed_size());

  context.split(
      by_columns ? column_blocks : tiles, work, [&](int worker, index_t begin, index_t end) {
        const index_t last = by_columns ? tiles : end;
        index_t first = by_columns ? 0 : begin;
        if (first == last) return;
        const index_t block = round_up(ceil_div(last - first, ceil_div(last - first, most)), group);
        float* const zeros =
            static_cast<float*>(static_cast<void*>(context.scratch)) + worker * room;
        const point_matrices inputs{zeros + sizes.input_row(), sizes.input_row(),
                                    block * sizes.input_row() + wide_panel};
        const point_matrices products{inputs.data + sizes.all_points() * inputs.point_stride,
                                      sizes.product_row(),
                                      block * sizes.product_row() + wide_panel};
        __builtin_memset(zeros, 0, static_cast<std::size_t>(sizes.input_row()) * sizeof(float));

        for (; first < last; first += block) {
          const index_t count = min_of(block, last - first);
          const tile_walker walker(geometry, sizes, first);
          output_set doubtful[winograd_sizes::largest_block];
          transform_block<V, Down, Across, High, Wide, Contiguous>(
              input, geometry, walker, count, zeros, weights + sizes.gains_offset(), inputs,
              doubtful);
          // A strip may run up to three rows past the last tile, and stale bits there could be
          // slow.
          const auto spare = static_cast<std::size_t>(min_of(block - count, 3) * inputs.row_stride);
          for (index_t point = 0; spare > 0 && point < sizes.all_points(); ++point) {
            __builtin_memset(inputs.data + point * inputs.point_stride + count * inputs.row_stride,
                             0, spare * sizeof(float));
          }
          for (index_t part = by_columns ? begin : 0; part < (by_columns ? end : column_blocks);
               ++part) {
            const index_t column = part * winograd_columns;
            const index_t columns = min_of(winograd_columns, sizes.filters - column);
            multiply_points<V, tiling::tile_vectors>(
                inputs, weights + column * sizes.channels * sizes.all_points(), products, sizes,
                count, columns, 0);
            const auto mend = [&](index_t tile, const tile_walker& at, float* buffer) ETCH_LAMBDA {
              if (doubtful[tile] == 0) return;
              const tile_pixels<Down, Across, Contiguous> pixels(input, geometry, at, zeros);
              recompute<V, High, Wide>(buffer, doubtful[tile], pixels, weights, sizes, column,
                                       columns);
            };
            restore_block<V, Down, Across, High, Wide>(products, geometry, walker, count, column,
                                                       columns, epilogue, mend);
          }
        }
      });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_WINOGRAD_CONVOLUTION_HPP

namespace etch::ETCH_BUILD::detail {

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::void_t<decltype(Weights::points)>>
    : product_defaults {
  using value_type = float;
  static constexpr kernels::winograd_sizes sizes =
      kernels::winograd_sizes_of(Sizes::filters, Weights::points[0], Weights::points[1]);
  static_assert(Sizes::options.groups == 1 && Sizes::window.rank <= 2 && rows_asked<Input> == 0 &&
                    Sizes::window.axis[0].stride * Sizes::window.axis[1].stride == 1,
                "etch: winograd weights need a whole input, one group, strides of 1 and at most "
                "two spatial axes");

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return sizes.scratch(workers);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void run(Context& context, const float* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    using V = typename kernels::tiling_for<typename Context::backend, float, wide_panel>::floats;
    kernels::convolve_winograd<sizes.points[0], sizes.points[1], sizes.outputs(0), sizes.outputs(1),
                               has_contiguous_channels<Input>>(
        context, image, kernels::laid_flat(geometry), weights.data, sizes,
        kernels::erased<V, float>(epilogue));
  }
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_PRODUCTS_WINOGRAD_HPP

namespace etch::ETCH_BUILD {

namespace detail {

template <class Input, index_t Rows, class Weights, class... Options>
struct conv_sizes {
  static constexpr dims filters = shape_of<Weights>::extents;
  static constexpr window_options options = [] {
    window_options all = options_for<Options...>(Input::rank);
    for (int axis = 0; axis < all.window.rank; ++axis)
      all.window.axis[axis].size = filters[axis + 2];
    if constexpr (is_quantised<Weights>) all.groups = Weights::bank.groups;
    return all;
  }();
  static constexpr rules::window window = options.window;

  static constexpr rules::outcome result_for(const dims& input) {
    rules::outcome result = slide_over(input, window, Rows);
    result.ok = result.ok && rules::conv(input, filters, window, options.groups).ok;
    result.extents[1] = filters[0];
    return result;
  }
  static constexpr dims declared = result_for(Input::extents).extents;
  // With no spatial axis, it is the dense layer of quantised or narrow filters.
  static constexpr bool valid = options.valid && result_for(Input::extents).ok &&
                                shape_of<Weights>::is_static &&
                                window_fits(Input::extents, declared) &&
                                (Input::rank > 2 || is_quantised<Weights> || is_narrow<Weights>);
};

// What varies with the numbers is the product, which the weights choose: see products/direct.hpp.
template <class Sizes, class Input, class Weights>
struct conv_operator : operator_defaults {
  using product = conv_product<Sizes, Input, Weights>;
  using value_type = typename product::value_type;
  using shape_type = shape_from<Sizes::declared>;
  using order = channels_last_order;
  static constexpr int column_axis = 1;
  template <class Destination>
  static constexpr bool writes_directly = product::template writes_directly<Destination>;
  template <class Destination>
  static constexpr bool keeps_ahead_of_writes = product::template works_in_place<Destination>;

  static constexpr index_t scratch(int workers) {
    return Input::scratch(workers) + Weights::scratch(workers) + product::scratch(workers, false);
  }
  static constexpr index_t epilogue_scratch(int workers) {
    return product::scratch(workers, true) - product::scratch(workers, false);
  }
  static dims extents(const Input& input, const Weights& /*weights*/) {
    return Sizes::result_for(extents_of(input)).extents;
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Input& input,
                                  const Weights& weights) {
    const auto image = locate<const dtype_of<Input>>(context, input);
    product::run(context, image.data, geometry_of<Sizes::window>(input, image), weights, epilogue);
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Input& input, const Weights& weights) {
    const auto image = locate<const dtype_of<Input>>(context, input);
    const auto result = locate<value_type>(context, destination);
    if (shape_type::capacity == 0 || (!shape_type::is_static && element_count(result.extents) == 0))
      return;
    product::template write<Destination>(context, image.data,
                                         geometry_of<Sizes::window>(input, image), weights, result);
  }
};

// Layers whose weights differ only in how they are held have one `conv_sizes`.
template <class Shape>
struct loose_weights {
  using shape_type = Shape;
};
template <class Weights>
using sizes_of_weights =
    std::conditional_t<is_quantised<std::decay_t<Weights>> || is_narrow<std::decay_t<Weights>>,
                       std::decay_t<Weights>, loose_weights<shape_of<Weights>>>;

template <class Weights>
inline constexpr bool has_integer_product =
    takes_int16<std::decay_t<Weights>> || is_quantised<std::decay_t<Weights>>;

template <class Input, class Weights>
constexpr bool suits_integer_weights() {
  if constexpr (takes_int16<std::decay_t<Weights>>) {
    static_assert(any_ill_formed<Input> || std::is_same_v<dtype_of<Input>, std::int16_t>,
                  "etch: quantised::wide filters take int16");
    return !any_ill_formed<Input>;
  } else if constexpr (is_quantised<std::decay_t<Weights>>) {
    return are_bytes<Input>();
  } else {
    return true;
  }
}

template <class Input, class Weights>
constexpr void cannot_convolve() {
  static_assert(never<Input>,
                "etch: conv takes input (batch, channels, 1 to 3 spatial axes), static weights "
                "(filters, channels / groups, window) whose window fits in the padded input, and "
                "options with one value per spatial axis");
}

}  // namespace detail

// Options: strides, pads, dilations, groups, same_upper, same_lower.
template <class... Options, class Input, class Weights, detail::if_operands<Input> = 0>
ETCH_INLINE auto conv(Input&& input, Weights&& weights) {
  using sizes = detail::conv_sizes<shape_of<Input>, detail::rows_asked<std::decay_t<Input>>,
                                   detail::sizes_of_weights<Weights>, Options...>;
  using real_weights = std::conditional_t<detail::has_integer_product<Weights>, Input, Weights>;
  if constexpr (!detail::suits_integer_weights<Input, Weights>() ||
                !detail::keeps_product_dtypes<Input, real_weights>()) {
    return detail::ill_formed{};
  } else if constexpr (!sizes::valid) {
    detail::cannot_convolve<shape_of<Input>, shape_of<Weights>>();
    return detail::ill_formed{};
  } else if constexpr (is_half<dtype_of<Input>>) {
    static_assert(detail::rows_asked<std::decay_t<Input>> == 0, "etch: a ring cannot hold halves");
    return cast<dtype_of<Input>>(conv<Options...>(cast<float>(static_cast<Input&&>(input)),
                                                  cast<float>(static_cast<Weights&&>(weights))));
  } else {
    auto image = detail::in_memory<channels_last_order>(static_cast<Input&&>(input));
    auto filters = detail::weights_node(static_cast<Weights&&>(weights));
    using conv_operator = detail::conv_operator<sizes, decltype(image), decltype(filters)>;
    return detail::computed<conv_operator, decltype(image), decltype(filters)>(image, filters);
  }
}

// With one bias per filter.
template <class... Options, class Input, class Weights, class Bias>
ETCH_INLINE auto conv(Input&& input, Weights&& weights, Bias&& bias) {
  if constexpr (is_half<dtype_of<Input>>) {
    return cast<dtype_of<Input>>(conv<Options...>(detail::widened(static_cast<Input&&>(input)),
                                                  detail::widened(static_cast<Weights&&>(weights)),
                                                  detail::widened(static_cast<Bias&&>(bias))));
  } else {
    auto sums = conv<Options...>(static_cast<Input&&>(input), static_cast<Weights&&>(weights));
    auto result = sums + detail::per_channel<rank_of<Input>>(static_cast<Bias&&>(bias));
    static_assert(detail::any_ill_formed<decltype(result)> ||
                      std::is_same_v<shape_of<decltype(result)>, shape_of<decltype(sums)>>,
                  "etch: conv takes one bias for each filter");
    return result;
  }
}

namespace quantised {

// With packed `filters`, padding is the input's zero point, and the filters know their groups.
using etch::conv;

// (rows, inputs) by filters of (outputs, inputs).
template <class Input, class Packing, form Kind, index_t Outputs, index_t Inputs>
ETCH_INLINE auto dense(Input&& input, const filters<Packing, Kind, 1, Outputs, Inputs>& weights) {
  return conv(static_cast<Input&&>(input), weights);
}

template <class Input, index_t Outputs, index_t Inputs>
ETCH_INLINE auto dense(Input&& input, const wide::filters<1, Outputs, Inputs>& weights) {
  return conv(static_cast<Input&&>(input), weights);
}

}  // namespace quantised

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_CONV_HPP

#ifndef ETCH_OPS_COPY_BITS_HPP
#define ETCH_OPS_COPY_BITS_HPP
// ONNX's BitCast.

namespace etch::ETCH_BUILD {

// Copies the input's bytes to an output of the same shape and element width.
template <class Output, class Input>
ETCH_INLINE void copy_bits(Output&& output, const Input& input) {
  static_assert(sizeof(dtype_of<Output>) == sizeof(dtype_of<Input>),
                "etch: the element types differ in width");
  const auto from = detail::dense_input(input);
  detail::copy_elements(reinterpret_cast<unsigned char*>(detail::dense_output(output).data),
                        reinterpret_cast<const unsigned char*>(from.data),
                        element_count(from.extents) * index_t{sizeof(dtype_of<Input>)});
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_COPY_BITS_HPP

#ifndef ETCH_OPS_COUPLING_HPP
#define ETCH_OPS_COUPLING_HPP
// The probabilities of classes from those of their pairs, for one-against-one classifiers.

namespace etch::ETCH_BUILD {

namespace detail {

// The quadratic form that Wu, Lin and Weng's second method minimises. Its matrix is worked out
// whenever it is needed, so there is no scratch.
template <class T>
struct coupling_form {
  const T* pairs;
  index_t classes;

  // The probability of `winner`, given that the class is that or `loser`.
  [[nodiscard]] T beats(index_t winner, index_t loser) const {
    const index_t low = min_of(winner, loser);
    const T first = pairs[low * (2 * classes - low - 1) / 2 + max_of(winner, loser) - low - 1];
    return winner == low ? first : 1 - first;
  }

  struct row {
    T diagonal;
    T product;  // with the estimate
  };

  [[nodiscard]] row row_of(index_t own, const T* estimate) const {
    row result{0, 0};
    for (index_t other = 0; other < classes; ++other) {
      if (other == own) continue;
      const T loses = beats(other, own);
      result.diagonal += loses * loses;
      result.product -= loses * beats(own, other) * estimate[other];
    }
    result.product += result.diagonal * estimate[own];
    return result;
  }
};

// Coordinate descent, until the gradient is level. It stops where LIBSVM does, since what is left
// of the error is large enough to show.
template <class T>
void couple(T* estimate, const coupling_form<T>& form) {
  const auto count = static_cast<T>(form.classes);
  const T tolerance = static_cast<T>(0.005) / count;
  fill_elements(estimate, 1 / count, form.classes);
  for (int sweep = 0; sweep < 100; ++sweep) {
    T level = 0;
    T lowest = std::numeric_limits<T>::max();
    T highest = std::numeric_limits<T>::lowest();
    for (index_t own = 0; own < form.classes; ++own) {
      const T slope = form.row_of(own, estimate).product;
      level += estimate[own] * slope;
      lowest = slope < lowest ? slope : lowest;
      highest = slope > highest ? slope : highest;
    }
    if (highest - level < tolerance && level - lowest < tolerance) return;
    for (index_t own = 0; own < form.classes; ++own) {
      const auto [diagonal, slope] = form.row_of(own, estimate);
      const T step = (level - slope) / diagonal;
      const T shrink = 1 / (1 + step);
      level = (level + step * (step * diagonal + 2 * slope)) * shrink * shrink;
      estimate[own] += step;
      for (index_t each = 0; each < form.classes; ++each) estimate[each] *= shrink;
    }
  }
}

}  // namespace detail

//   probabilities   (rows, classes), with at least two classes
//   pairs           (rows, classes * (classes - 1) / 2): for (0, 1), (0, 2) ... (1, 2) ..., the
//                   probability of the first, strictly between 0 and 1
template <class Probabilities, class Pairs>
void couple_pairs(Probabilities&& probabilities, const Pairs& pairs) {
  const auto to = detail::dense_output(probabilities);
  const auto from = detail::dense_input(pairs);
  for (index_t row = 0; row < to.extents[0]; ++row) {
    detail::couple(to.data + row * to.extents[1],
                   {from.data + row * from.extents[1], to.extents[1]});
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_COUPLING_HPP

#ifndef ETCH_OPS_CUMULATIVE_HPP
#define ETCH_OPS_CUMULATIVE_HPP
// Running sums and products.

namespace etch::ETCH_BUILD {

namespace detail {

template <class Combine, class T>
ETCH_NOINLINE void accumulate_lines(T* to, const T* from, const axis_split& split, bool reversed) {
  if (split.extent == 0) return;
  const index_t step = reversed ? -split.inner : split.inner;
  for (index_t outer = 0; outer < split.outer; ++outer) {
    index_t line = (outer * split.extent + (reversed ? split.extent - 1 : 0)) * split.inner;
    for (index_t at = line; at < line + split.inner; ++at) to[at] = from[at];
    for (index_t done = 1; done < split.extent; ++done) {
      line += step;
      for (index_t at = line; at < line + split.inner; ++at)
        to[at] = fn::invoke<Combine, T>(to[at - step], from[at]);
    }
  }
}

}  // namespace detail

// Each output is Combine, such as `fn::add`, over the inputs up to and including its own place on
// Axis, or from there on if Reversed. The output has the input's extents, and may be its memory.
template <class Combine, index_t Axis, bool Reversed = false, class Output, class Input>
ETCH_INLINE void cumulative(Output&& output, const Input& input) {
  const auto from = detail::dense_input(input);
  detail::accumulate_lines<Combine>(
      detail::dense_output(output).data, from.data,
      detail::split_at(from.extents, rules::from_front(Axis, rank_of<Input>)), Reversed);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_CUMULATIVE_HPP

#ifndef ETCH_OPS_DETERMINANT_HPP
#define ETCH_OPS_DETERMINANT_HPP
// Determinants, by Gaussian elimination with partial pivoting.

namespace etch::ETCH_BUILD {

namespace detail {

// Destroys the matrix.
template <class T>
ETCH_NOINLINE T eliminate(T* matrix, index_t size) {
  T product = 1;
  for (index_t column = 0; column < size; ++column) {
    T* const top = matrix + column * size;
    T* const end = matrix + size * size;
    T* pivot = top;
    for (T* row = top + size; row != end; row += size) {
      if (simd::abs(row[column]) > simd::abs(pivot[column]) || simd::is_nan(row[column]))
        pivot = row;
    }
    for (index_t at = column; at < size; ++at) top[at] = std::exchange(pivot[at], T{top[at]});
    product *= pivot == top ? top[column] : -top[column];
    for (T* row = top + size; row != end; row += size) {
      const T factor = top[column] == 0 ? 0 : row[column] / top[column];  // 0 still spreads a NaN
      for (index_t at = column + 1; at < size; ++at) row[at] -= factor * top[at];
    }
  }
  return product;
}

}  // namespace detail

// One result for each square matrix in the last two axes. The scratch holds one of them.
template <class Output, class Matrices, index_t Bytes>
ETCH_INLINE void determinant(Output&& output, const Matrices& matrices, scratch<Bytes> space) {
  using T = dtype_of<Matrices>;
  constexpr index_t most = bound_of(shape_of<Matrices>::extents[rank_of<Matrices> - 1]);
  static_assert(Bytes >= scratch_for<T>(most * most), "etch: the scratch is too small");
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(matrices);
  const index_t size = from.extents[from.extents.rank - 1];
  T* const work = static_cast<T*>(space.memory);
  for (index_t at = 0; at < element_count(to.extents); ++at) {
    detail::copy_elements(work, from.data + at * size * size, size * size);
    to.data[at] = detail::eliminate(work, size);
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_DETERMINANT_HPP

#ifndef ETCH_OPS_FIR_HPP
#define ETCH_OPS_FIR_HPP
// A FIR filter with state, as SciPy's lfilter(taps, 1, x) with the same taps for each channel.

namespace etch::ETCH_BUILD {

template <class T, index_t Taps, index_t Channels = 1>
class fir {
 public:
  static_assert(Taps > 0 && Channels > 0 && std::is_floating_point_v<T>,
                "etch: a filter is of float or double, and its sizes are static and positive");

  // The first tap weighs the newest sample.
  constexpr explicit fir(const tensor<T, Taps>& taps) : taps_(taps) {}

  template <class Output, class Input, detail::if_operands<Output, Input> = 0>
  ETCH_INLINE void process(Output&& output, const Input& input) {
    detail::filter_block<T, Channels>(
        output, input, [this](const auto& to, const auto& from) { filter(to, from); });
  }
  template <class Block, detail::if_operands<Block> = 0>
  ETCH_INLINE void process(Block&& block) {
    process(block, block);
  }

  // Back to silence.
  void reset() { line_ = T{}; }

 private:
  using kernel = kernels::fir_kernel<simd::native, T, Taps, Channels>;
  using V = typename kernel::V;
  static constexpr index_t history = (Taps - 1) * Channels;
  static constexpr index_t chunk = ETCH_HOSTED ? 256 : 32;
  static constexpr index_t widest_vector = 16;

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to,
                            const detail::sample_block<const T>& from) {
    for (index_t done = 0; done < to.length; done += chunk) {
      const index_t count = min_of(chunk, to.length - done);
      if (used_ + count > chunk) {
        kernels::move_back<V>(line_.data(), line_.data() + used_ * Channels, history);
        used_ = 0;
      }
      T* const newest = line_.data() + history + used_ * Channels;
      const T* const source = from.data + done * from.step;
      if (from.step == Channels && from.channel_step == 1) {
        detail::copy_elements(newest, source, count * Channels);
      } else {
        simd::copy_matrix<V>(newest, Channels, source, from.step, from.channel_step, count,
                             Channels);
      }
      T* const target = to.data + done * to.step;
      if (to.step == Channels && to.channel_step == 1) {
        kernel::run(target, newest, count * Channels, taps_.data());
      } else {
        run_strided({target, count, to.step, to.channel_step}, newest);
      }
      used_ += count;
    }
  }

  ETCH_NOINLINE void run_strided(const detail::sample_block<T>& to, const T* newest) const {
    T sums[chunk * Channels];
    kernel::run(sums, newest, to.length * Channels, taps_.data());
    if (to.step == 1)
      return simd::copy_matrix<V>(to.data, to.channel_step, sums, 1, Channels, Channels, to.length);
    for (index_t at = 0; at < to.length * Channels; ++at) {
      to.data[at / Channels * to.step + at % Channels * to.channel_step] = sums[at];
    }
  }

  tensor<T, Taps> taps_;
  // Samples are added at the end, and the history moves back only once there is no more room.
  tensor<T, history + chunk * Channels + widest_vector> line_;
  index_t used_ = 0;
};

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_FIR_HPP

#ifndef ETCH_OPS_FOURIER_HPP
#define ETCH_OPS_FOURIER_HPP
// The short-time Fourier transform, of which the plain one is the case of a single frame. This is
// the form that generated code calls; ops/spectrum.hpp has those that bring their own tables.

#ifndef ETCH_KERNELS_FOURIER_FRAMES_HPP
#define ETCH_KERNELS_FOURIER_FRAMES_HPP
// Takes frames of samples to and from the Fourier transform. A real frame of even length is
// *halved*: it is transformed as half as many complex numbers, whose bins are then unmixed.

#ifndef ETCH_KERNELS_FOURIER_HPP
#define ETCH_KERNELS_FOURIER_HPP
// A Stockham fast Fourier transform of any length. It works on several interleaved signals, and
// each lane of a vector holds a different one, so the butterflies need no shuffles. Factors up to 7
// have butterflies of their own; any other prime p costs p multiplications per element.
//
// A single signal fills the lanes when it is laid out as a matrix: its columns are transformed, it
// is turned, and its columns are transformed again.

#ifndef ETCH_CORE_CONSTANT_MATH_HPP
#define ETCH_CORE_CONSTANT_MATH_HPP
// Functions of doubles that the compiler can evaluate, for tables that go to flash.

namespace etch::ETCH_BUILD::constant {

struct point {
  double cosine;
  double sine;
};

// The point that is `part / whole` of a turn round the unit circle. Quarter turns are exact.
constexpr point on_circle(index_t part, index_t whole) {
  const index_t quarters = (8 * part + whole) / (2 * whole);
  const double x = 1.5707963267948966 * static_cast<double>(4 * part - quarters * whole) /
                   static_cast<double>(whole);
  const double s = x * x;
  // Taylor's series. One statement each, since Clang limits the statements that it evaluates.
  const double sine =
      x *
      (1 -
       s / 6 *
           (1 -
            s / 20 *
                (1 - s / 42 *
                         (1 - s / 72 *
                                  (1 - s / 110 * (1 - s / 156 * (1 - s / 210 * (1 - s / 272))))))));
  const double cosine =
      1 -
      s / 2 *
          (1 -
           s / 12 *
               (1 -
                s / 30 *
                    (1 - s / 56 * (1 - s / 90 * (1 - s / 132 * (1 - s / 182 * (1 - s / 240)))))));
  const double sign = quarters % 4 < 2 ? 1 : -1;
  return quarters % 2 == 0 ? point{sign * cosine, sign * sine} : point{-sign * sine, sign * cosine};
}

inline constexpr double ln2 = 0.6931471805599453;

// Of a positive, finite number.
constexpr double log(double x) {
  double twos = 0;
  for (; x > 1.5; ++twos) x /= 2;
  for (; x < 0.75; --twos) x *= 2;
  const double ratio = (x - 1) / (x + 1);
  double series = 0;
  for (int odd = 25; odd > 0; odd -= 2) series = series * ratio * ratio + 2.0 / odd;
  return twos * ln2 + series * ratio;
}

// Of a number of moderate size that is not negative.
constexpr double exp(double x) {
  const int twos = static_cast<int>(x / ln2);
  double series = 1;
  for (int term = 18; term > 0; --term) series = 1 + series * (x - twos * ln2) / term;
  for (int done = 0; done < twos; ++done) series *= 2;
  return series;
}

}  // namespace etch::ETCH_BUILD::constant
#endif  // ETCH_CORE_CONSTANT_MATH_HPP

namespace etch::ETCH_BUILD::kernels {

template <class V>
struct complex {
  V real;
  V imaginary;

  // From and to pairs of a real and an imaginary part, one pair for each lane.
  template <class T>
  ETCH_INLINE static complex load_pairs(const T* from) {
    const V low = simd::load<V>(from);
    const V high = simd::load<V>(from + simd::lanes<V>);
    return {simd::every_other<0>(low, high), simd::every_other<1>(low, high)};
  }
  template <class T>
  ETCH_INLINE void store_pairs(T* to) const {
    simd::store(to, simd::interleaved<0>(real, imaginary));
    simd::store(to + simd::lanes<V>, simd::interleaved<1>(real, imaginary));
  }

  ETCH_INLINE friend complex operator+(complex a, complex b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  }
  ETCH_INLINE friend complex operator-(complex a, complex b) {
    return {a.real - b.real, a.imaginary - b.imaginary};
  }
  ETCH_INLINE friend complex operator*(complex a, complex b) {
    return {a.real * b.real - a.imaginary * b.imaginary,
            simd::fma(a.real, b.imaginary, a.imaginary * b.real)};
  }
  [[nodiscard]] ETCH_INLINE complex scaled(V by) const { return {real * by, imaginary * by}; }
  [[nodiscard]] ETCH_INLINE complex plus_scaled(complex other, V by) const {
    return {simd::fma(other.real, by, real), simd::fma(other.imaginary, by, imaginary)};
  }
  [[nodiscard]] ETCH_INLINE complex plus_i_times(complex other) const {
    return {real - other.imaginary, imaginary + other.real};
  }
  [[nodiscard]] ETCH_INLINE complex minus_i_times(complex other) const {
    return {real + other.imaginary, imaginary - other.real};
  }
  [[nodiscard]] ETCH_INLINE complex conjugate() const { return {real, -imaginary}; }
  [[nodiscard]] ETCH_INLINE complex reversed() const {
    return {simd::reversed(real), simd::reversed(imaginary)};
  }
};

// `size` complex numbers in memory. For vectors, all the real parts come first; for scalars, the
// numbers are pairs.
template <class V, class T>
struct complex_array {
  T* data;
  index_t size;

  template <class U = V>
  [[nodiscard]] ETCH_INLINE complex<U> get(index_t at) const {
    if constexpr (!simd::is_vector<V>) return complex<U>::load_pairs(data + 2 * at);
    return {simd::load<U>(data + at), simd::load<U>(data + size + at)};
  }
  template <class U>
  ETCH_INLINE void set(index_t at, complex<U> value) const {
    if constexpr (!simd::is_vector<V>) return value.store_pairs(data + 2 * at);
    simd::store(data + at, value.real);
    simd::store(data + size + at, value.imaginary);
  }
};

// Every `step`th entry of a table of exp(-2 pi i k / n), as pairs.
template <class V, class T>
struct unit_roots {
  const T* table;
  index_t step;

  ETCH_INLINE complex<V> operator[](index_t at) const {
    return {V(table[2 * at * step]), V(table[2 * at * step + 1])};
  }
};

// Calls `body(at)` for vectors that cover `length`, which is at least one. The last may overlap.
template <class V, class Body>
ETCH_INLINE void cover(index_t length, Body body) {
  if constexpr (simd::is_vector<V>) {
    simd::detail::for_each_block<V>(length, body);
  } else {
    for (index_t at = 0; at < length; ++at) body(at);
  }
}

template <class T, int Radix>
struct odd_radix_table {
  T cosines[Radix] = {};
  T sines[Radix] = {};

  constexpr odd_radix_table() {
    for (int at = 0; at < Radix; ++at) {
      cosines[at] = static_cast<T>(constant::on_circle(at, Radix).cosine);
      sines[at] = static_cast<T>(constant::on_circle(at, Radix).sine);
    }
  }
};

// A whole transform of Radix points, in place.
template <class T, class V, int Radix>
ETCH_INLINE void butterfly(complex<V> (&x)[Radix]) {
  if constexpr (Radix == 2) {
    x[1] = std::exchange(x[0], x[0] + x[1]) - x[1];
  } else if constexpr (Radix == 4) {
    const complex<V> even[] = {x[0] + x[2], x[0] - x[2]};
    const complex<V> odd[] = {x[1] + x[3], x[1] - x[3]};
    x[0] = even[0] + odd[0];
    x[1] = even[1].minus_i_times(odd[1]);
    x[2] = even[0] - odd[0];
    x[3] = even[1].plus_i_times(odd[1]);
  } else {
    // Opposite terms share their cosines and sines, and so do opposite bins.
    constexpr odd_radix_table<T, Radix> table;
    constexpr int half = Radix / 2;
    const complex<V> first = x[0];
    complex<V> sums[half];
    complex<V> differences[half];
    ETCH_UNROLL
    for (int term = 1; term <= half; ++term) {
      sums[term - 1] = x[term] + x[Radix - term];
      differences[term - 1] = x[term] - x[Radix - term];
      x[0] = x[0] + sums[term - 1];
    }
    ETCH_UNROLL
    for (int bin = 1; bin <= half; ++bin) {
      complex<V> even = first;
      complex<V> odd = differences[0].scaled(V(table.sines[bin]));
      ETCH_UNROLL
      for (int term = 1; term <= half; ++term) {
        const int angle = bin * term % Radix;
        even = even.plus_scaled(sums[term - 1], V(table.cosines[angle]));
        if (term > 1) odd = odd.plus_scaled(differences[term - 1], V(table.sines[angle]));
      }
      x[bin] = even.minus_i_times(odd);
      x[Radix - bin] = even.plus_i_times(odd);
    }
  }
}

// A pass turns `count` interleaved transforms of `radix * rest` points into `radix * count` of
// `rest` points. The roots are those of `radix * rest` points.
template <int Radix, class V, class T>
ETCH_NOINLINE void radix_pass(T* target, T* source, index_t rest, index_t count,
                              unit_roots<V, T> roots) {
  const index_t gap = rest * count;
  const complex_array<V, T> to{target, gap * Radix};
  const complex_array<V, T> from{source, gap * Radix};
  for (index_t group = 0; group < rest; ++group) {
    complex<V> turns[Radix - 1];
    ETCH_UNROLL
    for (int bin = 1; bin < Radix; ++bin) turns[bin - 1] = roots[bin * group];
    cover<V>(count, [&](index_t at) ETCH_LAMBDA {
      complex<V> x[Radix];
      ETCH_UNROLL
      for (int term = 0; term < Radix; ++term) x[term] = from.get(group * count + at + term * gap);
      butterfly<T>(x);
      if (group > 0) {
        ETCH_UNROLL
        for (int bin = 1; bin < Radix; ++bin) x[bin] = x[bin] * turns[bin - 1];
      }
      ETCH_UNROLL
      for (int bin = 0; bin < Radix; ++bin) to.set((Radix * group + bin) * count + at, x[bin]);
    });
  }
}

template <class V, class T>
ETCH_NOINLINE void any_radix_pass(T* target, T* source, index_t radix, index_t rest, index_t count,
                                  unit_roots<V, T> roots) {
  const index_t gap = rest * count;
  const complex_array<V, T> to{target, gap * radix};
  const complex_array<V, T> from{source, gap * radix};
  for (index_t group = 0; group < rest; ++group) {
    for (index_t bin = 0; bin < radix; ++bin) {
      const complex<V> turn = roots[bin * group];
      cover<V>(count, [&](index_t at) ETCH_LAMBDA {
        complex<V> sum = from.get(group * count + at);
        for (index_t term = 1, angle = 0; term < radix; ++term) {
          angle += angle + bin < radix ? bin : bin - radix;
          sum = sum + from.get(group * count + at + term * gap) * roots[angle * rest];
        }
        to.set((radix * group + bin) * count + at, sum * turn);
      });
    }
  }
}

// The passes that a transform takes, so that no others reach the program: one bit for each radix
// up to 7, and bit 0 for all the others.
using radix_set = unsigned;
inline constexpr radix_set for_any_length = only(0) | only(4);

constexpr index_t first_radix(index_t points) {
  index_t radix = points % 4 == 0 ? 4 : 2;
  while (points % radix != 0 && radix * radix < points) ++radix;
  return points % radix == 0 ? radix : points;
}

// Transforms `count` interleaved signals of `points` numbers, which pass back and forth between the
// two arrays. They end in `values`.
template <radix_set Radices, class V, class T>
ETCH_INLINE void transform_interleaved(T*& values, T*& spare, index_t points, index_t count,
                                       unit_roots<V, T> roots) {
  const auto step = [&](index_t radix) ETCH_LAMBDA {
    count *= radix;
    roots.step *= radix;
    std::swap(values, spare);
  };
  const auto passes_of = [&](auto radix) ETCH_LAMBDA {
    if constexpr (contains(Radices, decltype(radix)::value)) {
      for (; points % radix == 0; step(radix)) {
        points /= radix;
        radix_pass<decltype(radix)::value>(spare, values, points, count, roots);
      }
    }
  };
  passes_of(std::integral_constant<int, 4>{});
  passes_of(std::integral_constant<int, 2>{});
  passes_of(std::integral_constant<int, 3>{});
  passes_of(std::integral_constant<int, 5>{});
  passes_of(std::integral_constant<int, 7>{});
  if constexpr (contains(Radices, 0)) {
    while (points > 1) {
      const index_t radix = first_radix(points);
      points /= radix;
      any_radix_pass(spare, values, radix, points, count, roots);
      step(radix);
    }
  }
}

// How one signal is transformed. With a single column, it is not laid out as a matrix.
struct fourier_plan {
  index_t columns = 1;
  radix_set radices = 0;
  int swaps = 0;          // of the two arrays
  std::int64_t cost = 0;  // in about the time of an instruction

  constexpr void add_passes(index_t points, index_t count, index_t lanes) {
    for (; points > 1; ++swaps) {
      const index_t radix = first_radix(points);
      points /= radix;
      radices |= only(radix <= 7 ? radix : 0);
      const std::int64_t each = radix <= 7 ? 6 + radix : 8 * radix;
      cost += 40 + points * radix * (2 + ceil_div(count, lanes) * each);
      count *= radix;
    }
  }
};

// The cheapest plan with vectors of `lanes`, or the one for scalars if no matrix fills them.
constexpr fourier_plan plan_fourier(index_t points, index_t lanes) {
  fourier_plan best;
  best.add_passes(points, 1, 1);
  const index_t most_columns = lanes > 1 ? min_of(points / lanes, 512) : 0;
  for (index_t columns = lanes; columns <= most_columns; ++columns) {
    if (points % columns != 0) continue;
    const index_t rows = points / columns;
    fourier_plan next{columns, 0, 1, 24 * lanes * ceil_div(rows, lanes) * ceil_div(columns, lanes)};
    next.add_passes(rows, columns, lanes);
    next.add_passes(columns, rows, lanes);
    if (best.columns == 1 || next.cost < best.cost) best = next;
  }
  return {best.columns, best.radices, best.swaps, best.cost};  // to GCC 9, `best` is no constant
}

// What moves numbers between lanes. A back end with no shuffles does better one by one.
template <class V, class T>
using mover = std::conditional_t<simd::has_shuffle<V>, V, T>;

// A transform of one length. `roots` are those of `root_step * points` points. `turns`, if there
// are any, are the roots at each row times each column of the matrix, as a `complex_array`.
template <class T>
struct fourier_tables {
  const T* roots;
  index_t root_step;
  const T* turns;
  index_t points;
  index_t columns;
};

// Multiplies each number by the root at its row times its column, and transposes the matrix.
template <class V, bool HasTurns, class T>
ETCH_NOINLINE void turn_matrix(T* target, T* source, const fourier_tables<T>& given) {
  using M = mover<V, T>;
  constexpr int lanes = simd::lanes<M>;
  const fourier_tables<T> tables = given;
  const index_t rows = tables.points / tables.columns;
  const complex_array<V, T> to{target, tables.points};
  const complex_array<V, T> from{source, tables.points};
  const auto turn_at = [&](index_t row, index_t column) ETCH_LAMBDA {
    if constexpr (HasTurns) {
      return complex_array<V, const T>{tables.turns, tables.points}.get(row * tables.columns +
                                                                        column);
    } else {
      const index_t stride = 2 * row * tables.root_step;
      const T* const first = tables.roots + column * stride;
      return complex<M>{simd::gather<M>(first, stride, simd::whole{}),
                        simd::gather<M>(first + 1, stride, simd::whole{})};
    }
  };
  cover<M>(rows, [&](index_t row) ETCH_LAMBDA {
    cover<M>(tables.columns, [&](index_t column) ETCH_LAMBDA {
      M reals[lanes];
      M imaginaries[lanes];
      ETCH_UNROLL
      for (int line = 0; line < lanes; ++line) {
        const complex<M> turned = from.template get<M>((row + line) * tables.columns + column) *
                                  turn_at(row + line, column);
        reals[line] = turned.real;
        imaginaries[line] = turned.imaginary;
      }
      if constexpr (lanes > 1) {
        simd::detail::transpose_square<2>(reals);
        simd::detail::transpose_square<2>(imaginaries);
      }
      ETCH_UNROLL
      for (int line = 0; line < lanes; ++line) {
        to.set((column + line) * rows + row, complex<M>{reals[line], imaginaries[line]});
      }
    });
  });
}

// Transforms one signal, and gives the array in which it ends.
template <class V, radix_set Radices, bool HasTurns, class T>
ETCH_INLINE complex_array<V, T> fourier_transform(T* values, T* spare,
                                                  const fourier_tables<T>& tables) {
  const index_t columns = simd::is_vector<V> ? tables.columns : 1;
  const index_t rows = tables.points / columns;
  transform_interleaved<Radices>(values, spare, rows, columns,
                                 unit_roots<V, T>{tables.roots, tables.root_step * columns});
  if constexpr (simd::is_vector<V>) {
    turn_matrix<V, HasTurns>(spare, values, tables);
    std::swap(values, spare);
    transform_interleaved<Radices>(values, spare, columns, rows,
                                   unit_roots<V, T>{tables.roots, tables.root_step * rows});
  }
  return {values, tables.points};
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_FOURIER_HPP

namespace etch::ETCH_BUILD::kernels {

enum class frame_kind : unsigned char { halved, real, complex };

// Twice the bins k and n - k of a real frame, from those of its halved transform and the root at k.
template <class V>
ETCH_INLINE void unmix(complex<V>& own, complex<V>& opposite, complex<V> root) {
  const complex<V> even = own + opposite.conjugate();
  const complex<V> odd = (own - opposite.conjugate()) * root;
  own = even.minus_i_times(odd);
  opposite = even.plus_i_times(odd).conjugate();
}

// Each function takes two arrays of `points` complex numbers to work in. The one in which the
// transform does not end may be the result's own memory.
template <class V, class T, frame_kind Kind, radix_set Radices, bool HasTurns>
struct frame_transform {
  using M = mover<V, T>;
  static constexpr int lanes = simd::lanes<M>;

  // Gives `bins` bins, which are at least the first half. The window may be null.
  ETCH_NOINLINE static void forward(T* spectrum, index_t bins, const T* frame, const T* window,
                                    const fourier_tables<T>& tables, T* first, T* second) {
    const index_t points = tables.points;
    const complex_array<V, T> start{first, points};
    cover<M>(points, [&](index_t at) ETCH_LAMBDA {
      if constexpr (Kind == frame_kind::halved) {
        M low = simd::load<M>(frame + 2 * at);
        M high = simd::load<M>(frame + 2 * at + lanes);
        if (window != nullptr) {
          low = low * simd::load<M>(window + 2 * at);
          high = high * simd::load<M>(window + 2 * at + lanes);
        }
        start.set(at, complex<M>{simd::every_other<0>(low, high), simd::every_other<1>(low, high)});
      } else {
        const complex<M> value = Kind == frame_kind::real
                                     ? complex<M>{simd::load<M>(frame + at), M(T{})}
                                     : complex<M>::load_pairs(frame + 2 * at);
        start.set(at, window != nullptr ? value.scaled(simd::load<M>(window + at)) : value);
      }
    });
    const auto result = fourier_transform<V, Radices, HasTurns>(first, second, tables);
    if constexpr (Kind == frame_kind::halved) {
      const T* const roots = tables.roots;
      cover<M>(points / 2, [&](index_t before) ETCH_LAMBDA {
        const index_t bin = before + 1;
        const index_t far = points - before - lanes;
        complex<M> own = result.template get<M>(bin);
        complex<M> opposite = result.template get<M>(far).reversed();
        unmix(own, opposite, complex<M>::load_pairs(roots + 2 * bin));
        own.scaled(M(0.5F)).store_pairs(spectrum + 2 * bin);
        opposite.scaled(M(0.5F)).reversed().store_pairs(spectrum + 2 * far);
      });
      const complex<T> ends = result.template get<T>(0);
      complex<T>{ends.real + ends.imaginary, 0}.store_pairs(spectrum);
      complex<T>{ends.real - ends.imaginary, 0}.store_pairs(spectrum + 2 * points);
      for (index_t bin = points + 1; bin < bins; ++bin) {
        complex<T>::load_pairs(spectrum + 2 * (2 * points - bin))
            .conjugate()
            .store_pairs(spectrum + 2 * bin);
      }
    } else {
      cover<M>(bins, [&](index_t bin) ETCH_LAMBDA {
        result.template get<M>(bin).store_pairs(spectrum + 2 * bin);
      });
    }
  }

  // The inverse is the conjugate of the transform of the conjugate. A real frame comes from the
  // first half of its bins, and the imaginary parts that have to be 0 are not used.
  ETCH_NOINLINE static void inverse(T* frame, const T* spectrum, T scale,
                                    const fourier_tables<T>& tables, T* first, T* second) {
    const index_t points = tables.points;
    const complex_array<V, T> start{first, points};
    const auto conjugate_at = [&](index_t bin) ETCH_LAMBDA {
      return complex<M>::load_pairs(spectrum + 2 * bin).conjugate().scaled(M(scale));
    };
    if constexpr (Kind == frame_kind::complex) {
      cover<M>(points, [&](index_t bin) ETCH_LAMBDA { start.set(bin, conjugate_at(bin)); });
    } else {
      const T* const roots = tables.roots;
      cover<M>(points / 2, [&](index_t before) ETCH_LAMBDA {
        const index_t bin = before + 1;
        const index_t far = points - before - lanes;
        complex<M> own = conjugate_at(bin);
        complex<M> opposite = own.conjugate();
        if constexpr (Kind == frame_kind::halved) {
          opposite = conjugate_at(far).reversed();
          unmix(own, opposite, complex<M>::load_pairs(roots + 2 * bin));
        }
        start.set(bin, own);
        start.set(far, opposite.reversed());
      });
      const T lowest = spectrum[0] * scale;
      const T highest = Kind == frame_kind::halved ? spectrum[2 * points] * scale : 0;
      start.set(0, complex<T>{lowest + highest, Kind == frame_kind::halved ? highest - lowest : 0});
    }
    const auto result = fourier_transform<V, Radices, HasTurns>(first, second, tables);
    cover<M>(points, [&](index_t at) ETCH_LAMBDA {
      if constexpr (Kind == frame_kind::real) {
        simd::store(frame + at, result.template get<M>(at).real);
      } else {
        result.template get<M>(at).conjugate().store_pairs(frame + 2 * at);
      }
    });
  }
};

// One frame in each lane, for lengths that cannot fill the lanes by themselves. `work` has room for
// two arrays of that many frames.
template <class V, frame_kind Kind, radix_set Radices, class T>
ETCH_NOINLINE void transform_side_by_side(T* const* spectra, index_t bins, const T* const* frames,
                                          const T* window, const fourier_tables<T>& tables,
                                          T* work) {
  constexpr int lanes = simd::lanes<V>;
  const index_t points = tables.points;
  const auto sample = [&](index_t at) ETCH_LAMBDA {
    T samples[lanes];
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane) samples[lane] = frames[lane][at];
    const V weight(window != nullptr ? window[Kind == frame_kind::complex ? at / 2 : at] : T{1});
    return simd::load<V>(samples) * weight;
  };
  for (index_t at = 0; at < points; ++at) {
    complex_array<V, T>{work, points * lanes}.set(
        at * lanes, Kind == frame_kind::real ? complex<V>{sample(at), V(T{})}
                                             : complex<V>{sample(2 * at), sample(2 * at + 1)});
  }
  T* spare = work + 2 * points * lanes;
  transform_interleaved<Radices>(work, spare, points, lanes,
                                 unit_roots<V, T>{tables.roots, tables.root_step});
  const complex_array<V, T> result{work, points * lanes};
  for (index_t bin = 0; bin < bins; ++bin) {
    const index_t at = bin < points ? bin : bin - points;
    complex<V> value = result.get(at * lanes);
    if constexpr (Kind == frame_kind::halved) {
      complex<V> opposite = result.get((at == 0 ? 0 : points - at) * lanes);
      unmix(value, opposite, unit_roots<V, T>{tables.roots, 1}[bin]);
      value = value.scaled(V(0.5F));
    }
    T pairs[2 * lanes];
    value.store_pairs(pairs);
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      __builtin_memcpy(spectra[lane] + 2 * bin, pairs + 2 * lane, 2 * sizeof(T));
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_FOURIER_FRAMES_HPP

namespace etch::ETCH_BUILD {

// More frames at once than this would push the usual lengths out of the first-level cache.
inline constexpr int stft_lanes = 8;

namespace detail {

constexpr kernels::frame_kind frame_kind_of(index_t declared_length, index_t components) {
  if (components == 2) return kernels::frame_kind::complex;
  return !is_bounded(declared_length) && declared_length % 2 == 0 ? kernels::frame_kind::halved
                                                                  : kernels::frame_kind::real;
}

constexpr index_t fourier_points(index_t length, kernels::frame_kind kind) {
  return kind == kernels::frame_kind::halved ? length / 2 : length;
}

}  // namespace detail

// The scratch to transform `lanes` frames at once: 1, or `stft_lanes` for a back end with vectors.
template <class T>
constexpr index_t stft_scratch(index_t declared_length, index_t components, index_t lanes) {
  const auto kind = detail::frame_kind_of(declared_length, components);
  return scratch_for<T>(4 * detail::fourier_points(bound_of(declared_length), kind) * lanes);
}

namespace detail {

// The kind of V in which Points are transformed fastest, which is T if they fill no vector.
template <class V, class T, index_t Points>
constexpr auto fastest_for() {
  constexpr auto own = kernels::plan_fourier(Points, simd::lanes<V>);
  using narrower = simd::fitted<V, simd::lanes<V> / 2>;
  if constexpr (std::is_same_v<narrower, V>) {
    return static_cast<std::conditional_t<(own.columns > 1), V, T>*>(nullptr);
  } else {
    using other = std::remove_pointer_t<decltype(fastest_for<narrower, T, Points>())>;
    constexpr auto rival = kernels::plan_fourier(Points, simd::lanes<other>).cost;
    return static_cast<std::conditional_t<(own.columns > 1 && own.cost < rival), V, other>*>(
        nullptr);
  }
}

// How Backend transforms frames of one Length, which may be bounded.
template <class Backend, class T, index_t Length, kernels::frame_kind Kind>
struct frame_plan {
  static constexpr index_t points = is_bounded(Length) ? 1 : fourier_points(Length, Kind);
  using V = std::remove_pointer_t<decltype(fastest_for<simd::vector_of<Backend, T>, T, points>())>;
  static constexpr kernels::fourier_plan plan = kernels::plan_fourier(points, simd::lanes<V>);

  template <bool HasTurns>
  using alone = kernels::frame_transform<
      V, T, Kind, is_bounded(Length) ? kernels::for_any_length : plan.radices, HasTurns>;

  using Wide = simd::fitted<simd::vector_of<Backend, T>, stft_lanes>;
  static constexpr kernels::radix_set wide_radices =
      is_bounded(Length) ? kernels::for_any_length : kernels::plan_fourier(points, 1).radices;

  static constexpr kernels::fourier_tables<T> tables(index_t length, const T* roots,
                                                     const T* turns) {
    return {roots, Kind == kernels::frame_kind::halved ? 2 : 1, turns, fourier_points(length, Kind),
            plan.columns};
  }
};

// Frames of signals, and where their spectra go.
template <class T>
struct frame_batch {
  T* spectra;
  const T* signals;
  index_t total;   // frames, of all the signals
  index_t frames;  // of each
  index_t bins;
  index_t signal_step;  // in elements, as is the next
  index_t frame_step;
  const T* window;  // or null

  [[nodiscard]] ETCH_INLINE T* spectrum(index_t at) const { return spectra + at * bins * 2; }
  [[nodiscard]] ETCH_INLINE const T* frame(index_t at) const {
    return signals + at / frames * signal_step + at % frames * frame_step;
  }
};

template <class V, kernels::frame_kind Kind, kernels::radix_set Radices, class T>
ETCH_NOINLINE void transform_in_lanes(const frame_batch<T>& batch,
                                      const kernels::fourier_tables<T>& tables, T* work) {
  constexpr int lanes = simd::lanes<V>;
  for (index_t first = 0; first < batch.total; first += lanes) {
    // Lanes past the last frame repeat it, and write the same results to the same place.
    const T* frames[lanes];
    T* spectra[lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      frames[lane] = batch.frame(min_of(first + lane, batch.total - 1));
      spectra[lane] = batch.spectrum(min_of(first + lane, batch.total - 1));
    }
    kernels::transform_side_by_side<V, Kind, Radices>(spectra, batch.bins, frames, batch.window,
                                                      tables, work);
  }
}

template <class Backend, index_t Length, kernels::frame_kind Kind, index_t MostFrames,
          index_t Bytes, class T>
ETCH_INLINE void transform_frames(const frame_batch<T>& batch, index_t length, const T* roots,
                                  T* work) {
  using how = frame_plan<Backend, T, Length, Kind>;
  using Wide = typename how::Wide;
  const auto tables = how::tables(length, roots, nullptr);
  constexpr index_t components = Kind == kernels::frame_kind::complex ? 2 : 1;
  // Frames side by side need no table of turns, so they win once they nearly fill the lanes.
  constexpr bool side_by_side =
      !simd::is_vector<typename how::V> || 4 * MostFrames >= 3 * simd::lanes<Wide>;
  if constexpr (simd::is_vector<Wide> && side_by_side &&
                Bytes >= stft_scratch<T>(Length, components, simd::lanes<Wide>)) {
    transform_in_lanes<Wide, Kind, how::wide_radices>(batch, tables, work);
  } else {
    for (index_t at = 0; at < batch.total; ++at) {
      how::template alone<false>::forward(batch.spectrum(at), batch.bins, batch.frame(at),
                                          batch.window, tables, work, work + 2 * tables.points);
    }
  }
}

}  // namespace detail

// Transforms frames that start `hop` samples apart. Of a real frame, it may keep only the first
// half of the bins.
//   spectra   (batch, frames, bins, 2)
//   signals   (batch, samples, 1 or 2), real or complex
//   roots     (frame length, 2): the cosine and the sine of -2 pi k / frame length
//   window    (frame length), or `absent`
template <class Backend, class Spectra, class Signals, class Roots, class Window, index_t Bytes>
[[nodiscard]] ETCH_INLINE status stft(Spectra&& spectra, const Signals& signals, const Roots& roots,
                                      const Window& window, index_t hop, scratch<Bytes> space) {
  using T = dtype_of<Signals>;
  constexpr index_t declared = shape_of<Roots>::extents[0];
  constexpr index_t components = shape_of<Signals>::extents[2];
  static_assert(Bytes >= stft_scratch<T>(declared, components, 1),
                "etch: the scratch is too small");
  const auto to = detail::dense_output(spectra);
  const auto from = detail::dense_input(signals);
  const auto table = detail::dense_input(roots);
  const index_t length = table.extents[0];
  const index_t frames = to.extents[1];
  const index_t bins = to.extents[2];
  if (element_count(to.extents) == 0) return status::ok;
  if (hop < 0 || to.extents[0] != from.extents[0] || bins > length || bins <= length / 2 ||
      (frames - 1) * hop + length > from.extents[1])
    return status::size_mismatch;
  const detail::frame_batch<T> batch{to.data,
                                     from.data,
                                     to.extents[0] * frames,
                                     frames,
                                     bins,
                                     from.extents[1] * components,
                                     hop * components,
                                     detail::optional_data<T>(window)};
  T* const work = static_cast<T*>(space.memory);
  constexpr index_t most_frames =
      element_count(rules::reduce(shape_of<Spectra>::extents, only(2) | only(3)));
  if constexpr (is_bounded(declared) && components == 1) {
    if (length % 2 == 0) {
      detail::transform_frames<Backend, declared, kernels::frame_kind::halved, most_frames, Bytes>(
          batch, length, table.data, work);
      return status::ok;
    }
  }
  detail::transform_frames<Backend, declared, detail::frame_kind_of(declared, components),
                           most_frames, Bytes>(batch, length, table.data, work);
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_FOURIER_HPP

#ifndef ETCH_OPS_FRAMER_HPP
#define ETCH_OPS_FRAMER_HPP
// Cuts a stream that comes in blocks of any length into the frames that `stft` would take from it.

namespace etch::ETCH_BUILD {

template <class T, index_t Length, index_t Hop>
class framer {
 public:
  static_assert(Length > 0 && Hop > 0, "etch: the length and the hop are static and positive");

  // Calls `take(view<const T, Length>)` for each frame that these samples complete.
  template <class Samples, class Take, detail::if_operands<Samples> = 0>
  void process(const Samples& samples, Take&& take) {
    static_assert(rank_of<Samples> == 1, "etch: a framer takes samples along one axis");
    detail::check_or_fault(detail::as_node(samples));
    for (index_t done = 0, total = samples.size(); done < total;) {
      const index_t count = min_of(total - done, held_ < 0 ? -held_ : Length - held_);
      if (held_ >= 0) {
        view<T, upto(Length)> room(frame_.data() + held_, count);
        detail::checked_assign<false>(room, subrange<0, upto(Length)>(samples, done, count));
      }
      done += count;
      held_ += count;
      if (held_ < Length) continue;
      take(view<const T, Length>(frame_.data()));
      held_ -= Hop;
      if constexpr (Hop < Length) {
        kernels::move_back<simd::vector_of<simd::native, T>>(frame_.data(), frame_.data() + Hop,
                                                             Length - Hop);
      }
    }
  }

  void reset() { held_ = 0; }

 private:
  tensor<T, Length> frame_;
  index_t held_ = 0;  // negative in a gap between frames
};

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_FRAMER_HPP

#ifndef ETCH_OPS_INTEGER_RECURRENT_HPP
#define ETCH_OPS_INTEGER_RECURRENT_HPP
// GRU and LSTM from int8 to int8 with no floats, and with ONNX's usual activations. ONNX does
// not round a state between steps, so it is kept in units of 2^-24, and the weights read it in
// units of 2^-14.
//
// Layouts are those of recurrent.hpp, but that
//   projected   holds the int32 sums of the inputs and their weights, without a bias
//   weights     is int8 (directions, gates, units, units rounded up to 8), aligned to 4 bytes
//   terms       is int32 (directions, gates, units, 5), with the fields of `gate_terms`
//   states      are int32 in units of 2^-24, and an LSTM's cells are int64
// The hidden state has to start within (-2, 2), and its product with a row of weights has to stay
// within 2^14. Cells saturate at 4096.

#ifndef ETCH_KERNELS_NARROW_FIXED_POINT_HPP
#define ETCH_KERNELS_NARROW_FIXED_POINT_HPP
// The arithmetic of recurrent cells that use no floats. Numbers are in units of 2^-24.

#include <array>

namespace etch::ETCH_BUILD::kernels::fixed_point {

using number = std::int64_t;
inline constexpr int fraction_bits = 24;
inline constexpr number one = number{1} << fraction_bits;

// Rounds halves up. `bits` is at least 1.
constexpr number shifted(number value, int bits) {
  return (value + (number{1} << (bits - 1))) >> bits;
}
constexpr number times(number a, number b) { return shifted(a * b, fraction_bits); }
constexpr number clamped(number value, number low, number high) {
  return value < low ? low : value > high ? high : value;
}

// The sigmoid at each eighth from 0 to 17, where it rounds to 1.
inline constexpr auto sigmoid_table = [] {
  constexpr double ratio = 0.88249690258459540286;  // e^(-1/8)
  std::array<std::int32_t, 17 * 8 + 1> table{};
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
  const auto size = static_cast<std::int32_t>(clamped(x < 0 ? -x : x, 0, 17 * one));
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
#endif  // ETCH_KERNELS_NARROW_FIXED_POINT_HPP

#ifndef ETCH_OPS_RECURRENT_HPP
#define ETCH_OPS_RECURRENT_HPP
// The part of LSTM, GRU and RNN that has to go step by step. The product of the inputs and their
// weights does not, so the caller computes it for all steps at once.
//
// The hidden units are padded to whole panels, so that no vector is partial:
//   projected   (steps, batch, directions, gates, padded units), with the biases added
//   weights     (directions, panels, units, gates, panel), so that a panel is read straight through
//   outputs     (steps, directions, batch, padded units)
//   states      (directions, batch, padded units)
//   lengths     (batch) of int32, or `absent`
// The weights may instead be `narrow::weights` of (directions * gates * padded units, units).
// Gates are in ONNX's order. A step reads the step before it from `outputs`, so there is no
// scratch.

namespace etch::ETCH_BUILD {

enum class direction { forward, reverse, bidirectional };

namespace fn {

struct affine : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a, V slope, V offset) {
    return simd::fma(a, slope, offset);
  }
};

struct scaled_tanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a, V height, V slope) {
    return height * simd::tanh(slope * a);
  }
};

struct zero_below : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a, V threshold) {
    return simd::select(a < threshold, V(0.0F), a);
  }
};

}  // namespace fn

// A gate's activation: a function of etch::fn with its first Parameters of `alpha` and `beta`.
template <class Function, int Parameters = 0>
struct gate {
  float alpha = 0;
  float beta = 0;

  template <class V>
  ETCH_INLINE V operator()(V x) const {
    if constexpr (Parameters == 0) {
      return Function::apply(x);
    } else if constexpr (Parameters == 1) {
      return Function::apply(x, V(alpha));
    } else {
      return Function::apply(x, V(alpha), V(beta));
    }
  }
};

template <class Gate>
struct clipped_gate {
  Gate inner;
  float limit;

  template <class V>
  ETCH_INLINE V operator()(V x) const {
    return inner(simd::clamp(x, -limit, limit));
  }
};
template <class Gate>
clipped_gate(Gate, float) -> clipped_gate<Gate>;

namespace detail {

// One step of one sequence in one direction. Each pointer is to the first of the padded units.
template <class Backend, class T, class WeightShape, class Weights = const T*>
struct recurrent_step {
  using weights_type = Weights;
  static constexpr index_t units = WeightShape::extents[2];
  static constexpr index_t gates = WeightShape::extents[3];
  static constexpr index_t panel = WeightShape::extents[4];
  static constexpr index_t padded = WeightShape::extents[1] * panel;
  using V = simd::fitted<simd::vector_of<Backend, T>, panel>;
  static constexpr int lanes = simd::lanes<V>;
  static_assert(panel % lanes == 0, "etch: a panel has to be a whole number of vectors");

  Weights weights;
  const T* projected;
  const T* previous;
  T* next;
  index_t state;  // the offset of this sequence in a state
  index_t way;

  ETCH_INLINE static V load(const T* from) { return simd::load<V>(from); }
  [[nodiscard]] ETCH_INLINE V input(int gate, index_t unit) const {
    return load(projected + gate * padded + unit);
  }

  // Calls `finish(unit, sums)` for each vector of units, with the products of `hidden` and the
  // weights of Count gates from First on.
  template <int First, int Count, class Finish>
  ETCH_INLINE void multiply(const T* hidden, Finish finish) const {
    if constexpr (is_narrow<Weights>) {
      multiply_rows<First, Count>(hidden, finish);
    } else {
      multiply_panels<First, Count>(hidden, finish);
    }
  }

  template <int First, int Count, class Finish>
  ETCH_INLINE void multiply_rows(const T* hidden, Finish finish) const {
    using product = kernels::narrow::multiplier<Backend, typename Weights::narrow_format, units>;
    typename product::memory room;
    const product by_hidden(hidden, &room);
    for (index_t first = 0; first < padded; first += panel) {
      T products[Count][panel];
      for (int gate = 0; gate < Count; ++gate) {
        by_hidden.multiply(products[gate],
                           weights.rows().from((way * gates + First + gate) * padded + first),
                           panel);
      }
      for (index_t unit = 0; unit < panel; unit += lanes) {
        V sums[Count];
        ETCH_UNROLL
        for (int gate = 0; gate < Count; ++gate) sums[gate] = load(products[gate] + unit);
        finish(first + unit, sums);
      }
    }
  }

  template <int First, int Count, class Finish>
  ETCH_INLINE void multiply_panels(const T* hidden, Finish finish) const {
    const T* const own = weights + way * units * gates * padded;
    constexpr int vectors = static_cast<int>(min_of(panel / lanes, 2));
    for (index_t unit = 0; unit < padded; unit += vectors * lanes) {
      const T* row = own + (unit / panel * units * gates + First) * panel + unit % panel;
      V sums[vectors][Count];
      const auto each_sum = [&](auto body) ETCH_LAMBDA {
        ETCH_UNROLL
        for (int at = 0; at < vectors * Count; ++at) {
          body(sums[at % vectors][at / vectors], row + at / vectors * panel + at % vectors * lanes);
        }
      };
      each_sum([&](V& sum, const T* weight) ETCH_LAMBDA { sum = V(hidden[0]) * load(weight); });
      ETCH_UNROLL_BY_FOUR
      for (index_t k = 1; k < units; ++k) {
        row += gates * panel;
        const V factor(hidden[k]);
        each_sum([&](V& sum, const T* weight)
                     ETCH_LAMBDA { sum = simd::fma(factor, load(weight), sum); });
      }
      ETCH_UNROLL
      for (int vector = 0; vector < vectors; ++vector) finish(unit + vector * lanes, sums[vector]);
    }
  }
};

// Sequences and directions take their steps in turn, so that a core can overlap their latencies.
template <class Step, direction Way, class T, class Cell>
ETCH_NOINLINE status run_sequences(const dense_span<T>& outputs, T* last, const T* projected,
                                   typename Step::weights_type weights, const T* initial,
                                   const std::int32_t* lengths, const Cell& cell) {
  constexpr index_t ways = Way == direction::bidirectional ? 2 : 1;
  constexpr index_t padded = Step::padded;
  const index_t steps = outputs.extents[0];
  const index_t batch = outputs.extents[2];
  for (index_t item = 0; lengths != nullptr && item < batch; ++item) {
    if (lengths[item] < 0 || lengths[item] > steps) return status::invalid_value;
  }
  const index_t pitch = ways * batch * padded;
  // One round more than there are steps, in which the longest sequences hand over their states.
  for (index_t done = 0; done <= steps; ++done) {
    for (index_t item = 0; item < batch; ++item) {
      const index_t length = lengths != nullptr ? lengths[item] : steps;
      for (index_t way = 0; way < ways; ++way) {
        const bool backward = Way == direction::reverse || way == 1;
        const index_t time = backward ? length - 1 - done : done;
        const index_t state = (way * batch + item) * padded;
        T* const line = outputs.data + state;
        if (done >= length && done < steps) fill_elements(line + done * pitch, T{}, padded);
        if (done > length) continue;
        const T* previous =
            done == 0 ? initial + state : line + (time + (backward ? 1 : -1)) * pitch;
        if (done == length) {
          copy_elements(last + state, previous, padded);
        } else {
          cell(Step{weights,
                    projected + ((time * batch + item) * ways + way) * Step::gates * padded,
                    previous, line + time * pitch, state, way});
        }
      }
    }
  }
  return status::ok;
}

template <class Activation>
struct rnn_cell {
  Activation f;

  template <class Step>
  ETCH_INLINE void operator()(const Step& step) const {
    step.template multiply<0, 1>(step.previous, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
      simd::store(step.next + unit, f(sums[0] + step.input(0, unit)));
    });
  }
};

template <class T, bool LinearBeforeReset, class Gate, class Candidate>
struct gru_cell {
  Gate f;
  Candidate g;
  const T* candidate_bias;
  T* spare;  // the final state, which is free until the sequence ends

  template <class Step>
  ETCH_INLINE void operator()(const Step& step) const {
    const auto finish = [&](index_t unit, auto update, auto recurrent) ETCH_LAMBDA {
      const auto candidate = g(recurrent + step.input(2, unit));
      simd::store(step.next + unit,
                  simd::fma(update, Step::load(step.previous + unit) - candidate, candidate));
    };
    const auto bias = [&](index_t unit) ETCH_LAMBDA {
      return Step::load(candidate_bias + step.way * Step::padded + unit);
    };
    const auto gate = [&](int which, index_t unit, const auto* sums)
                          ETCH_LAMBDA { return f(sums[which] + step.input(which, unit)); };
    if constexpr (LinearBeforeReset) {
      step.template multiply<0, 3>(step.previous, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
        finish(unit, gate(0, unit, sums), gate(1, unit, sums) * (sums[2] + bias(unit)));
      });
    } else {
      T* const reset = spare + step.state;
      step.template multiply<0, 2>(step.previous, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
        simd::store(step.next + unit, gate(0, unit, sums));
        simd::store(reset + unit, gate(1, unit, sums) * Step::load(step.previous + unit));
      });
      step.template multiply<2, 1>(reset, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
        finish(unit, Step::load(step.next + unit), sums[0] + bias(unit));
      });
    }
  }
};

template <class T, bool Coupled, class Gate, class Candidate, class Output>
struct lstm_cell {
  Gate f;
  Candidate g;
  Output h;
  const T* peepholes;
  T* cells;

  template <class Step>
  ETCH_INLINE void operator()(const Step& step) const {
    using V = typename Step::V;
    step.template multiply<0, 4>(step.previous, [&](index_t unit, const V* sums) ETCH_LAMBDA {
      const auto gate = [&](int which, V cell) ETCH_LAMBDA {
        const V sum = sums[which] + step.input(which, unit);
        const index_t peephole = (step.way * 3 + which) * Step::padded + unit;
        return f(peepholes == nullptr ? sum
                                      : simd::fma(Step::load(peepholes + peephole), cell, sum));
      };
      const V old = Step::load(cells + step.state + unit);
      const V admitted = gate(0, old);
      const V kept = Coupled ? V(1.0F) - admitted : gate(2, old);
      const V cell = simd::fma(kept, old, admitted * g(sums[3] + step.input(3, unit)));
      simd::store(cells + step.state + unit, cell);
      simd::store(step.next + unit, gate(1, cell) * h(cell));
    });
  }
};

template <class Backend, direction Way, class Outputs, class Last, class Projected, class Weights,
          class Initial, class Lengths, class Cell>
ETCH_INLINE status recur(Outputs& outputs, Last& last, const Projected& projected,
                         const Weights& weights, const Initial& initial, const Lengths& lengths,
                         const Cell& cell) {
  const auto run = [&](auto panels, auto stored) ETCH_LAMBDA {
    using step = recurrent_step<Backend, dtype_of<Weights>, decltype(panels), decltype(stored)>;
    return run_sequences<step, Way>(dense_output(outputs), dense_output(last).data,
                                    dense_input(projected).data, stored, dense_input(initial).data,
                                    optional_data<std::int32_t>(lengths), cell);
  };
  if constexpr (is_narrow<Weights>) {
    constexpr index_t ways = Way == direction::bidirectional ? 2 : 1;
    constexpr index_t padded = shape_of<Last>::extents[2];
    constexpr index_t panel = min_of(padded & -padded, wide_panel);
    return run(shape<ways, padded / panel, Weights::depth, Weights::count / ways / padded, panel>{},
               weights);
  } else {
    return run(shape_of<Weights>{}, dense_input(weights).data);
  }
}

}  // namespace detail

// Each of these returns `invalid_value` for a length that is negative or past the steps.
template <class Backend, direction Way, class Outputs, class Last, class Projected, class Weights,
          class Lengths, class Initial, class F = gate<fn::tanh>>
[[nodiscard]] ETCH_INLINE status rnn(Outputs&& outputs, Last&& last, const Projected& projected,
                                     const Weights& weights, const Lengths& lengths,
                                     const Initial& initial, F f = {}) {
  return detail::recur<Backend, Way>(outputs, last, projected, weights, initial, lengths,
                                     detail::rnn_cell<F>{f});
}

// `candidate_bias` (directions, padded units) is the recurrent bias of the third gate, which
// `projected` leaves out.
template <class Backend, direction Way, bool LinearBeforeReset = false, class Outputs, class Last,
          class Projected, class Weights, class Lengths, class Initial, class Bias,
          class F = gate<fn::sigmoid>, class G = gate<fn::tanh>>
[[nodiscard]] ETCH_INLINE status gru(Outputs&& outputs, Last&& last, const Projected& projected,
                                     const Weights& weights, const Lengths& lengths,
                                     const Initial& initial, const Bias& candidate_bias, F f = {},
                                     G g = {}) {
  const detail::gru_cell<dtype_of<Weights>, LinearBeforeReset, F, G> cell{
      f, g, detail::dense_input(candidate_bias).data, detail::dense_output(last).data};
  return detail::recur<Backend, Way>(outputs, last, projected, weights, initial, lengths, cell);
}

// `peepholes` is (directions, 3, padded units), or `absent`. If Coupled, the forget gate is one
// minus the input gate.
template <class Backend, direction Way, bool Coupled = false, class Outputs, class Last,
          class LastCells, class Projected, class Weights, class Lengths, class Initial,
          class InitialCells, class Peepholes, class F = gate<fn::sigmoid>,
          class G = gate<fn::tanh>, class H = gate<fn::tanh>>
[[nodiscard]] ETCH_INLINE status lstm(Outputs&& outputs, Last&& last, LastCells&& last_cells,
                                      const Projected& projected, const Weights& weights,
                                      const Lengths& lengths, const Initial& initial,
                                      const InitialCells& initial_cells, const Peepholes& peepholes,
                                      F f = {}, G g = {}, H h = {}) {
  using T = dtype_of<Weights>;
  const auto cells = detail::dense_output(last_cells);
  detail::copy_elements(cells.data, detail::dense_input(initial_cells).data,
                        element_count(cells.extents));
  const detail::lstm_cell<T, Coupled, F, G, H> cell{f, g, h, detail::optional_data<T>(peepholes),
                                                    cells.data};
  return detail::recur<Backend, Way>(outputs, last, projected, weights, initial, lengths, cell);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_RECURRENT_HPP

namespace etch::ETCH_BUILD::quantised {

enum gate_terms : index_t {
  input_multiplier,      // takes a projected sum to units of 2^-(24 + input_shift)
  recurrent_multiplier,  // likewise
  input_bias,            // in units of 2^-24
  recurrent_bias,
  weight_zero,
  gate_term_count,
};

// Between a state and its bytes. An input's factor is its scale in units of 2^-40, and an output's
// is the reciprocal of its scale in units of 2^-16.
struct state_scaling {
  std::int64_t factor;
  std::int32_t zero;
};

struct recurrent_scaling {
  int input_shift;
  int recurrent_shift;
  state_scaling outputs;
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::detail {

// Option is a GRU's linear_before_reset, or an LSTM's input_forget.
template <class Backend, index_t Gates, index_t Units, bool Option>
struct integer_cell {
  using number = kernels::fixed_point::number;
  using steps = kernels::narrow::steps_of<Backend>;
  static constexpr index_t pitch = round_up(Units, 8);
  static constexpr number one = kernels::fixed_point::one;

  struct operand {
    std::int32_t sum;
    std::int16_t values[pitch];
  };
  struct memory {
    operand previous, reset;
  };

  const std::int8_t* weights;
  const std::int32_t* terms;
  const quantised::recurrent_scaling& scaling;
  index_t padded;
  memory& state;
  std::int32_t* hidden;
  number* cells;

  template <class Source>
  ETCH_INLINE static void fill(operand& to, Source source) {
    to.sum = 0;
    for (index_t unit = 0; unit < pitch; ++unit) {
      const number value = unit < Units ? kernels::fixed_point::shifted(source(unit), 10) : 0;
      to.sum += to.values[simd::input_position<steps, 8, 1>(unit)] =
          static_cast<std::int16_t>(value);
    }
  }

  [[nodiscard]] ETCH_NOINLINE number recurrent(const operand& x, index_t gate, index_t unit) const {
    constexpr index_t run = 256;  // whose sum fits in 32 bits
    const std::int8_t* const row = weights + (gate * Units + unit) * pitch;
    const std::int32_t* const own = terms + (gate * Units + unit) * quantised::gate_term_count;
    number total = -number{own[quantised::weight_zero]} * x.sum;
    const auto add = [&](index_t first, auto count) ETCH_LAMBDA {
      std::int32_t sum[1] = {};
      steps::template add_dots<8, decltype(count)::value>(sum, row + first, x.values + first);
      total += sum[0];
    };
    for (index_t first = 0; first + run <= pitch; first += run)
      add(first, std::integral_constant<index_t, run>{});
    if constexpr (pitch % run != 0)
      add(pitch - pitch % run, std::integral_constant<index_t, pitch % run>{});
    return own[quantised::recurrent_bias] +
           kernels::fixed_point::shifted(total * own[quantised::recurrent_multiplier],
                                         scaling.recurrent_shift);
  }

  [[nodiscard]] ETCH_NOINLINE number input(const std::int32_t* projected, index_t gate,
                                           index_t unit) const {
    const std::int32_t* const own = terms + (gate * Units + unit) * quantised::gate_term_count;
    return own[quantised::input_bias] +
           kernels::fixed_point::shifted(
               number{projected[gate * padded + unit]} * own[quantised::input_multiplier],
               scaling.input_shift);
  }

  ETCH_INLINE void step(const std::int32_t* projected) const {
    using kernels::fixed_point::tanh;
    using kernels::fixed_point::times;
    const auto sum = [&](index_t gate, index_t unit) ETCH_LAMBDA {
      return input(projected, gate, unit) + recurrent(state.previous, gate, unit);
    };
    const auto gate = [&](index_t which, index_t unit)
                          ETCH_LAMBDA { return kernels::fixed_point::sigmoid(sum(which, unit)); };
    fill(state.previous, [&](index_t unit) { return hidden[unit]; });
    if constexpr (Gates == 3 && !Option)
      fill(state.reset, [&](index_t unit) { return times(gate(1, unit), hidden[unit]); });
    for (index_t unit = 0; unit < Units; ++unit) {
      number next = 0;
      if constexpr (Gates == 3) {
        const number candidate =
            tanh(input(projected, 2, unit) +
                 (Option ? times(gate(1, unit), recurrent(state.previous, 2, unit))
                         : recurrent(state.reset, 2, unit)));
        next = candidate + times(gate(0, unit), hidden[unit] - candidate);
      } else {
        const number admitted = gate(0, unit);
        number& cell = cells[unit];
        cell = times(Option ? one - admitted : gate(2, unit), cell) +
               times(admitted, tanh(sum(3, unit)));
        cell = kernels::fixed_point::clamped(cell, -4096 * one, 4096 * one);
        next = times(gate(1, unit), tanh(cell));
      }
      hidden[unit] = static_cast<std::int32_t>(next);
    }
  }
};

template <class T>
ETCH_NOINLINE void write_state(std::int8_t* to, const T* from, index_t count,
                               const quantised::state_scaling& by) {
  for (index_t at = 0; at < count; ++at) {
    const auto steps = kernels::fixed_point::shifted(from[at] * by.factor, 40);
    to[at] = static_cast<std::int8_t>(kernels::fixed_point::clamped(steps + by.zero, -128, 127));
  }
}

// Copies an initial state to the final one, where the steps then work.
template <class Last, class Initial>
ETCH_INLINE auto* started(Last& last, const Initial& initial) {
  const auto state = dense_output(last);
  copy_elements(state.data, dense_input(initial).data, element_count(state.extents));
  return state.data;
}

template <class Backend, direction Way, bool Option, class Outputs, class Projected, class Weights,
          class Terms, index_t Bytes>
ETCH_INLINE void recur_on_bytes(Outputs& outputs, std::int32_t* hidden, std::int64_t* cells,
                                const Projected& projected, const Weights& weights,
                                const Terms& terms, const quantised::recurrent_scaling& scaling,
                                scratch<Bytes> room) {
  constexpr index_t ways = Way == direction::bidirectional ? 2 : 1;
  constexpr index_t gates = shape_of<Weights>::extents[1];
  constexpr index_t units = shape_of<Weights>::extents[2];
  constexpr index_t padded = shape_of<Outputs>::extents[3];
  using cell_type = integer_cell<Backend, gates, units, Option>;
  static_assert(sizeof(typename cell_type::memory) <= Bytes,
                "etch: an integer recurrent layer takes 4 bytes of scratch a unit, and 40 more");
  const auto to = dense_output(outputs);
  const index_t steps = to.extents[0];
  const index_t batch = to.extents[2];
  for (index_t way = 0; way < ways; ++way) {
    for (index_t item = 0; item < batch; ++item) {
      const index_t at = (way * batch + item) * padded;
      const cell_type cell{
          dense_input(weights).data + way * gates * units * cell_type::pitch,
          dense_input(terms).data + way * gates * units * quantised::gate_term_count,
          scaling,
          padded,
          *static_cast<typename cell_type::memory*>(room.memory),
          hidden + at,
          gates == 4 ? cells + at : nullptr};
      for (index_t done = 0; done < steps; ++done) {
        const index_t time = Way == direction::reverse || way == 1 ? steps - 1 - done : done;
        cell.step(dense_input(projected).data +
                  ((time * batch + item) * ways + way) * gates * padded);
        write_state(to.data + time * ways * batch * padded + at, hidden + at, padded,
                    scaling.outputs);
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD::quantised {

template <class State, class Bytes>
ETCH_INLINE void state_from_bytes(State&& state, const Bytes& bytes, const state_scaling& by) {
  const auto to = detail::dense_output(state);
  const std::int8_t* const from = detail::dense_input(bytes).data;
  for (index_t at = 0; at < element_count(to.extents); ++at) {
    to.data[at] = static_cast<dtype_of<State>>(
        kernels::fixed_point::shifted((from[at] - by.zero) * by.factor, 16));
  }
}

template <class Bytes, class State>
ETCH_INLINE void bytes_from_state(Bytes&& bytes, const State& state, const state_scaling& by) {
  const auto to = detail::dense_output(bytes);
  detail::write_state(to.data, detail::dense_input(state).data, element_count(to.extents), by);
}

template <class Backend, direction Way, bool LinearBeforeReset = false, class Outputs, class Last,
          class Projected, class Weights, class Terms, class Initial, index_t Bytes>
ETCH_INLINE void gru(Outputs&& outputs, Last&& last, const Projected& projected,
                     const Weights& weights, const Terms& terms, const Initial& initial,
                     const recurrent_scaling& scaling, scratch<Bytes> room) {
  static_assert(shape_of<Weights>::extents[1] == 3, "etch: a GRU has three gates");
  detail::recur_on_bytes<Backend, Way, LinearBeforeReset>(
      outputs, detail::started(last, initial), nullptr, projected, weights, terms, scaling, room);
}

template <class Backend, direction Way, bool Coupled = false, class Outputs, class Last,
          class LastCells, class Projected, class Weights, class Terms, class Initial,
          class InitialCells, index_t Bytes>
ETCH_INLINE void lstm(Outputs&& outputs, Last&& last, LastCells&& last_cells,
                      const Projected& projected, const Weights& weights, const Terms& terms,
                      const Initial& initial, const InitialCells& initial_cells,
                      const recurrent_scaling& scaling, scratch<Bytes> room) {
  static_assert(shape_of<Weights>::extents[1] == 4, "etch: an LSTM has four gates");
  detail::recur_on_bytes<Backend, Way, Coupled>(outputs, detail::started(last, initial),
                                                detail::started(last_cells, initial_cells),
                                                projected, weights, terms, scaling, room);
}

}  // namespace etch::ETCH_BUILD::quantised
#endif  // ETCH_OPS_INTEGER_RECURRENT_HPP

#ifndef ETCH_OPS_IOTA_HPP
#define ETCH_OPS_IOTA_HPP
// Tensors that follow from their shape: counting numbers, and the identity matrix.

namespace etch::ETCH_BUILD {

namespace detail {

// The operand lends only its shape.
template <class Like>
struct iota_operator : operator_defaults {
  using value_type = dtype_of<Like>;
  using shape_type = shape_of<Like>;
  template <class Destination>
  static constexpr bool writes_to = is_row_major<Destination>;
  static constexpr index_t scratch(int /*workers*/) { return 0; }
  static dims extents(const Like& like) { return extents_of(like); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Like& like) {
    value_type* const to = locate<value_type>(context, destination).data;
    // A 32-bit counter converts to floats a vector at a time.
    using counter = std::conditional_t<(shape_type::capacity <= INT32_MAX), std::int32_t, index_t>;
    const auto count = static_cast<counter>(like.size());
    for (counter at = 0; at < count; ++at) to[at] = convert<value_type>(at);
  }
};

template <class T, index_t Size>
inline constexpr tensor<T, Size, Size> identity_table = [] {
  tensor<T, Size, Size> table;
  for (index_t at = 0; at < Size; ++at) table.data()[at * Size + at] = T{1};
  return table;
}();

}  // namespace detail

// 0, 1, 2 and so on, in row-major order. It takes one size per bounded extent.
template <class T, index_t... Extents, class... Sizes>
ETCH_INLINE auto iota(Sizes... sizes) {
  const auto like = broadcast<Extents...>(T{}, sizes...);
  using Like = std::remove_const_t<decltype(like)>;
  return detail::computed<detail::iota_operator<Like>, Like>(like);
}

template <class T, index_t Size>
ETCH_INLINE auto identity() {
  static_assert(!is_bounded(Size), "etch: an identity matrix has a static size");
  if constexpr (Size <= 8 && std::is_arithmetic_v<T>) {
    return detail::as_node(detail::identity_table<T, Size>);
  } else {
    return cast<T>(iota<std::int32_t, Size, 1>() == iota<std::int32_t, Size>());
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_IOTA_HPP

#ifndef ETCH_OPS_LINEAR_SYSTEMS_HPP
#define ETCH_OPS_LINEAR_SYSTEMS_HPP
// `solve`, `inverse` and `cholesky` for small static matrices. Each works on copies on the stack,
// and writes its destination only if it succeeds.

#ifndef ETCH_OPS_MATMUL_HPP
#define ETCH_OPS_MATMUL_HPP
// MatMul as ONNX and NumPy define it. Element-wise work on the result runs as its epilogue.

#ifndef ETCH_KERNELS_MATMUL_HPP
#define ETCH_KERNELS_MATMUL_HPP
// Batched matrix products: walks the broadcast batch axes, and packs a right operand that needs it.

namespace etch::ETCH_BUILD::kernels {

// The scratch for a right operand that is not packed: one panel per worker. With room for four, the
// left operand is read less often.
template <class T>
constexpr index_t matmul_scratch(index_t depth, int workers, room given) {
  return scratch_for<T>(depth * wide_panel * (given == room::ample_with_caches ? 4 : 1) * workers);
}

// Rows of the left operand that share one right matrix and can be summed as one product.
struct matrix_batches {
  dims extents;
  dims left_strides;
  dims right_strides;
  index_t rows;
  index_t row_stride;
};

template <class T>
matrix_batches batches_of(const detail::strided<const T>& left, dims right_extents,
                          const dims& right_strides) {
  const int last = left.extents.rank - 1;
  dims left_extents = left.extents;
  left_extents.rank -= 2;
  right_extents.rank -= 2;
  matrix_batches batches{rules::broadcast(left_extents, right_extents).extents,
                         {},
                         {},
                         left.extents[last - 1],
                         left.strides[last - 1]};
  batches.left_strides =
      rules::stretched_layout({left.strides}, left_extents, batches.extents, 0).strides;
  batches.right_strides =
      rules::stretched_layout({right_strides}, right_extents, batches.extents, 0).strides;
  for (int axis = batches.extents.rank - 1; axis >= 0; --axis, --batches.extents.rank) {
    if (batches.extents[axis] == 1) continue;
    if (batches.right_strides[axis] != 0) break;
    if (batches.rows == 1) batches.row_stride = batches.left_strides[axis];
    if (batches.left_strides[axis] != batches.row_stride * batches.rows) break;
    batches.rows *= batches.extents[axis];
  }
  return batches;
}

// Calls `each(job, right_offset, worker)` for shares of the work that together make the product.
template <class Context, class T, class Each>
ETCH_INLINE void for_each_product(const Context& context, const detail::strided<const T>& left,
                                  const dims& right_extents, const dims& right_strides, Each each) {
  const matrix_batches batches = batches_of(left, right_extents, right_strides);
  const index_t depth = left.extents[left.extents.rank - 1];
  const index_t columns = right_extents[right_extents.rank - 1];
  const index_t count = element_count(batches.extents);
  const bool by_columns = count == 1 && columns > column_share && columns >= batches.rows;
  const index_t units = by_columns ? ceil_div(columns, column_share) : count * batches.rows;
  const float work = static_cast<float>(count * batches.rows) * static_cast<float>(depth * columns);

  context.split(units, work, [&](int worker, index_t begin, index_t end) {
    product<T> job{};
    job.runs.length = depth;
    job.runs.step = left.strides[left.extents.rank - 1];
    job.column_begin = by_columns ? begin * column_share : 0;
    job.column_end = by_columns ? min_of(end * column_share, columns) : columns;
    const index_t last_row = by_columns ? batches.rows : end;
    for (index_t row = by_columns ? 0 : begin; row < last_row; row += job.rows) {
      index_t left_offset = row % batches.rows * batches.row_stride;
      index_t right_offset = 0;
      index_t batch = row / batches.rows;
      for (int axis = batches.extents.rank - 1; axis >= 0; batch /= batches.extents[axis--]) {
        left_offset += batch % batches.extents[axis] * batches.left_strides[axis];
        right_offset += batch % batches.extents[axis] * batches.right_strides[axis];
      }
      job.rows = min_of(batches.rows - row % batches.rows, last_row - row);
      job.left = {left.data + left_offset, job.rows, batches.row_stride, 0};
      job.result_row = row;
      each(job, right_offset, worker);
    }
  });
}

template <int Panel, class Context, class T>
ETCH_NOINLINE void matmul_packed(const Context& context, const detail::strided<const T>& left,
                                 const T* right, index_t columns,
                                 const product_epilogue<T>& epilogue) {
  const index_t depth = left.extents[left.extents.rank - 1];
  for_each_product(context, left, dims{2, {depth, columns}}, dims{2, {}},
                   [&](product<T> job, index_t /*right_offset*/, int /*worker*/) {
                     job.right = {right, Panel, depth * Panel, round_up(columns, Panel)};
                     multiply<typename Context::backend, Panel>(job, epilogue);
                   });
}

template <class V, class T>
ETCH_NOINLINE void pack_matrix(T* to, const T* from, index_t depth, index_t columns,
                               index_t depth_stride, index_t column_stride) {
  for (index_t first = 0; first < columns; first += wide_panel, to += depth * wide_panel) {
    const index_t width = min_of(wide_panel, columns - first);
    const T* const panel = from + first * column_stride;
    if (width < wide_panel)
      __builtin_memset(to, 0, static_cast<std::size_t>(depth * wide_panel) * sizeof(T));
    if (width == wide_panel && column_stride == 1) {
      for (index_t k = 0; k < depth; ++k)
        __builtin_memcpy(to + k * wide_panel, panel + k * depth_stride, wide_panel * sizeof(T));
    } else {
      simd::copy_matrix<V>(to, wide_panel, panel, depth_stride, column_stride, depth, width);
    }
  }
}

template <class Context, class T>
ETCH_NOINLINE void matmul(Context context, const detail::strided<const T>& left,
                          const detail::strided<const T>& right,
                          const product_epilogue<T>& epilogue) {
  using backend = typename Context::backend;
  constexpr index_t lanes = simd::lanes<simd::vector_of<backend, T>>;
  constexpr index_t first_level_cache = 16 * 1024;
  const int last = right.extents.rank - 1;
  const index_t depth = right.extents[last - 1];
  const index_t columns = right.extents[last];
  const index_t depth_stride = right.strides[last - 1];
  const index_t column_stride = right.strides[last];
  const index_t panels =
      context.scratch_left >= matmul_scratch<T>(depth, backend::workers, room::ample_with_caches)
          ? 4
          : 1;
  T* const space = context.template take<T>(depth * wide_panel * panels * backend::workers);

  for_each_product(
      context, left, right.extents, right.strides,
      [&](product<T> job, index_t right_offset, int worker) {
        const T* const matrix = right.data + right_offset;
        const index_t end = job.column_end;
        const bool little_reuse = job.rows <= 2 * backend::tile_rows ||
                                  depth * depth_stride * index_t{sizeof(T)} <= first_level_cache;
        if (column_stride == 1 && little_reuse) {
          job.right = {matrix, depth_stride, wide_panel, columns};
          job.column_end = end / lanes * lanes;
          multiply<backend, wide_panel>(job, epilogue);
          job.column_begin = job.column_end;
        }
        T* const block = space + worker * depth * wide_panel * panels;
        for (index_t first = job.column_begin; first < end; first += panels * wide_panel) {
          const index_t width = min_of(panels * wide_panel, end - first);
          pack_matrix<simd::vector_of<backend, T>>(block, matrix + first * column_stride, depth,
                                                   width, depth_stride, column_stride);
          job.right = {block, wide_panel, depth * wide_panel, round_up(width, wide_panel)};
          job.column_begin = 0;
          job.column_end = width;
          job.result_column = first;
          multiply<backend, wide_panel>(job, epilogue);
        }
      });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_MATMUL_HPP

namespace etch::ETCH_BUILD {

namespace detail {

template <class Left, class Right>
struct matmul_operator : operator_defaults {
  static constexpr dims declared =
      rules::matmul(shape_of<Left>::extents, shape_of<Right>::extents).extents;
  static constexpr index_t depth = bound_of(shape_of<Right>::extents[rank_of<Right> - 2]);

  using value_type = dtype_of<Left>;
  using shape_type = shape_from<declared>;
  static constexpr int column_axis = declared.rank - 1;

  static constexpr index_t scratch(int workers) {
    const bool packs = !is_packed_operand<Right> && !is_small(workers);
    return Left::scratch(workers) + Right::scratch(workers) +
           (packs ? kernels::matmul_scratch<value_type>(depth, workers, kernels::room::least) : 0);
  }
  static dims extents(const Left& left, const Right& right) {
    return rules::matmul(extents_of(left), extents_of(right)).extents;
  }
  static status check(const Left& left, const Right& right) {
    constexpr bool settled = shape_of<Left>::is_static && shape_of<Right>::is_static;
    return require(settled || rules::matmul(extents_of(left), extents_of(right)).ok);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Left& left,
                                  const Right& right) {
    const auto rows = locate<const value_type>(context, left);
    if constexpr (is_packed_operand<Right>) {
      kernels::matmul_packed<Right::panel>(context, rows, right.data, declared[column_axis],
                                           sums_for<Context, Right::panel>(epilogue));
    } else if constexpr (is_small(Context::backend::workers)) {
      multiply_small<typename Context::backend>(
          rows.data, locate<const value_type>(context, right).data, epilogue);
    } else {
      const auto columns = locate<const value_type>(context, right);
      kernels::matmul(context, rows, columns, sums_for<Context, wide_panel>(epilogue));
    }
  }

  static constexpr bool unrolls = !is_packed_operand<Right>;

  template <class Context, class Destination>
  ETCH_INLINE static void compute_unrolled(Context& context, const Destination& destination,
                                           const Left& left, const Right& right) {
    const value_type* const rows = locate<const value_type>(context, left).data;
    const value_type* const columns = locate<const value_type>(context, right).data;
    constexpr dims to = Destination::layouts[0].strides;
    constexpr dims a = Left::layouts[0].strides;
    constexpr dims b = Right::layouts[0].strides;
    using V = row_vector<typename Context::backend, value_type, declared[1]>;
    kernels::product_in_registers<V, declared[0], depth, declared[1]>(rows, a[0], a[1], columns,
                                                                      b[0], b[1])
        .store(locate<value_type>(context, destination).data, to[0], to[1]);
  }

 private:
  template <class Context, int Panel, class Epilogue>
  ETCH_INLINE static auto sums_for(const Epilogue& epilogue) {
    constexpr index_t rows = element_count(rules::reduce(declared, only(column_axis)));
    return kernels::epilogue_for<typename Context::backend, Panel, kernels::single_run, rows,
                                 bound_of(declared[column_axis]), value_type>(epilogue);
  }

  static constexpr int batch_rank = declared.rank - 2;
  static constexpr index_t batches = element_count(rules::reduce(declared, ~all_axes(batch_rank)));

  static constexpr bool is_small([[maybe_unused]] int workers) {
    if constexpr (is_packed_operand<Right> || Left::dynamic || Right::dynamic) {
      return false;
    } else {
      const index_t columns = declared[column_axis];
      const bool worth_splitting = workers > 1 && batches > 8;
      const index_t longest = max_of(max_of(declared[batch_rank], depth), columns);
      // Beyond a few products, gathering the right operand's rows costs more than packing them.
      const bool gathers = columns > 1 && Right::layouts[0].strides[rank_of<Right> - 1] != 1;
      return !worth_splitting && (gathers ? batches == 1 && longest <= most_unrolled
                                          : longest <= kernels::small_matrix_extent);
    }
  }

  template <class Node>
  static constexpr dims strides_of =
      rules::with_inserted(Node::layouts[0].strides, all_axes(declared.rank - rank_of<Node>), 0);

  template <class Backend, class Epilogue>
  ETCH_INLINE static void multiply_small(const value_type* left, const value_type* right,
                                         const Epilogue& epilogue) {
    for (index_t batch = 0; batch < batches; ++batch) {
      index_t left_offset = 0;
      index_t right_offset = 0;
      index_t rest = batch;
      ETCH_UNROLL
      for (int axis = batch_rank - 1; axis >= 0; --axis) {
        left_offset += rest % declared[axis] * strides_of<Left>[axis];
        right_offset += rest % declared[axis] * strides_of<Right>[axis];
        rest /= declared[axis];
      }
      kernels::small_product<Backend, declared[batch_rank], depth, declared[column_axis],
                             declared[column_axis] == 1 ? 1 : strides_of<Right>[column_axis]>(
          left + left_offset, strides_of<Left>[batch_rank], strides_of<Left>[column_axis],
          right + right_offset, strides_of<Right>[batch_rank], epilogue,
          batch * declared[batch_rank]);
    }
  }
};

constexpr bool can_multiply(dims left, dims right) {
  if (left.rank == 0 || right.rank == 0) return false;
  if (left.rank == 1) left = {2, {1, left[0]}};
  if (right.rank == 1) right = {2, {right[0], 1}};
  return rules::matmul(left, right).ok;
}

template <class Left, class Right>
constexpr void cannot_multiply() {
  static_assert(never<Left>,
                "etch: matmul needs the left operand's last extent to equal the right one's last "
                "but one, and the axes before the matrices to broadcast");
}

}  // namespace detail

// The right operand may also be the `quantised::filters` or `narrow::weights` of a dense layer.
template <class Left, class Right, detail::if_operands<Left> = 0>
ETCH_INLINE auto matmul(Left&& left, Right&& right) {
  if constexpr (detail::is_quantised<std::decay_t<Right>>) {
    return quantised::dense(static_cast<Left&&>(left), right);
  } else if constexpr (detail::is_narrow<std::decay_t<Right>>) {
    return conv(static_cast<Left&&>(left), right);
  } else if constexpr (!detail::keeps_product_dtypes<Left, Right>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::can_multiply(shape_of<Left>::extents, shape_of<Right>::extents)) {
    detail::cannot_multiply<shape_of<Left>, shape_of<Right>>();
    return detail::ill_formed{};
  } else if constexpr (is_half<dtype_of<Left>>) {
    return cast<dtype_of<Left>>(
        matmul(cast<float>(static_cast<Left&&>(left)), cast<float>(static_cast<Right&&>(right))));
  } else if constexpr (rank_of<Right> == 1) {
    return squeeze<-1>(
        matmul(static_cast<Left&&>(left), unsqueeze<1>(static_cast<Right&&>(right))));
  } else if constexpr (rank_of<Left> == 1) {
    return squeeze<-2>(
        matmul(unsqueeze<0>(static_cast<Left&&>(left)), static_cast<Right&&>(right)));
  } else {
    auto rows = detail::in_memory(static_cast<Left&&>(left));
    auto columns = detail::weights_node(static_cast<Right&&>(right));
    using matmul_operator = detail::matmul_operator<decltype(rows), decltype(columns)>;
    return detail::computed<matmul_operator, decltype(rows), decltype(columns)>(rows, columns);
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_MATMUL_HPP

namespace etch::ETCH_BUILD {

namespace detail {

// Whether `value` is in [+0, limit). It compares bits, so that fast maths cannot let a NaN through.
template <class T>
ETCH_INLINE bool is_below(T value, T limit) {
  using bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  return bit_cast<bits>(as_written(value)) < bit_cast<bits>(limit);
}

// Solves for the columns of `sides`, in place, by Gaussian elimination with scaled partial
// pivoting. The first Size of them are the identity, and so become the inverse.
//
// Rounding makes this the exact answer for a matrix that differs from the given one by about
// epsilon times `bulk`, the magnitudes of all that was added into each element. The matrix counts
// as singular if such a difference could bring its determinant to 0. Unlike a limit on the pivots
// or on the usual condition number, that does not depend on the units of rows and columns.
template <class T, index_t Size, index_t Columns>
ETCH_NOINLINE bool eliminate_checked(const T* matrix, T (&sides)[Size][Columns]) {
  T upper[Size][Size];
  T bulk[Size][Size];
  T scales[Size];
  index_t origin[Size];  // of each row
  for (index_t row = 0; row < Size; ++row) {
    T largest = 0;
    for (index_t at = 0; at < Size; ++at) {
      upper[row][at] = matrix[row * Size + at];
      bulk[row][at] = simd::abs(upper[row][at]);
      largest = simd::at_least(largest, bulk[row][at]);
    }
    if (largest == 0) return false;
    scales[row] = quotient(T{1}, largest);
    origin[row] = row;
  }
  for (index_t column = 0; column < Size; ++column) {
    const auto merit = [&](index_t row) {
      return simd::abs(upper[row][column]) * scales[origin[row]];
    };
    index_t best = column;
    for (index_t row = column + 1; row < Size; ++row) best = merit(row) > merit(best) ? row : best;
    if (best != column) {
      std::swap(upper[column], upper[best]);
      std::swap(sides[column], sides[best]);
      std::swap(origin[column], origin[best]);
    }
    if (upper[column][column] == 0) return false;
    for (index_t row = column + 1; row < Size; ++row) {
      const T factor = quotient(upper[row][column], upper[column][column]);
      upper[row][column] = 0;
      for (index_t at = 0; at < Size; ++at) {
        const T term = factor * upper[column][at];
        upper[row][at] -= at > column ? term : 0;
        bulk[origin[row]][at] += simd::abs(term);
      }
      for (index_t at = 0; at < Columns; ++at) sides[row][at] -= factor * sides[column][at];
    }
  }
  T sensitivity = 0;
  for (index_t row = Size - 1; row >= 0; --row) {
    for (index_t known = row + 1; known < Size; ++known) {
      for (index_t at = 0; at < Columns; ++at)
        sides[row][at] -= upper[row][known] * sides[known][at];
    }
    for (T& each : sides[row]) each = quotient(each, upper[row][row]);
    for (index_t at = 0; at < Size; ++at) sensitivity += simd::abs(sides[row][at]) * bulk[at][row];
  }
  return is_below(sensitivity, 1 / (2 * std::numeric_limits<T>::epsilon()));
}

// Up to 3 by 3, cofactors need no branch and one division. This declines a matrix whose
// determinant loses more than a few bits, or whose products could leave the range of floats.
template <class T, index_t Size>
ETCH_INLINE bool invert_by_cofactors(tensor<T, Size, Size>& result,
                                     const tensor<T, Size, Size>& a) {
  if constexpr (Size > 3) return false;
  T determinant = 0;
  T bulk = 0;
  T total = 0;
  ETCH_UNROLL
  for (int at = 0; at < Size * Size; ++at) {
    const int row = at / Size;
    const int column = at % Size;
    [[maybe_unused]] const auto next = [&](int down, int across) ETCH_LAMBDA {
      return a((row + down) % Size, (column + across) % Size);
    };
    T plus = 1;
    T minus = 0;
    if constexpr (Size == 2) plus = row == column ? next(1, 1) : -next(1, 1);
    if constexpr (Size == 3) {
      plus = next(1, 1) * next(2, 2);
      minus = next(1, 2) * next(2, 1);
    }
    result(column, row) = plus - minus;
    total += simd::abs(a(row, column));
    if (row > 0) continue;
    determinant += a(0, column) * result(column, 0);
    bulk += simd::abs(a(0, column)) * (simd::abs(plus) + simd::abs(minus));
  }
  const T size = simd::abs(determinant);
  if (!is_below(total, T{0x1p30F}) || size < T{0x1p-60F} || size * 32 < bulk) return false;
  const T scale = quotient(T{1}, determinant);
  ETCH_UNROLL
  for (int at = 0; at < Size * Size; ++at) result.data()[at] *= scale;
  return true;
}

// In place on the columns of `result`. If there are no Sides, that becomes the inverse.
template <index_t Sides, class T, index_t Size>
ETCH_NOINLINE bool solve_by_elimination(T* result, const tensor<T, Size, Size>& matrix) {
  T work[Size][Size + Sides] = {};
  for (index_t row = 0; row < Size; ++row) {
    work[row][row] = 1;
    for (index_t at = 0; at < Sides; ++at) work[row][Size + at] = result[row * Sides + at];
  }
  if (!eliminate_checked(matrix.data(), work)) return false;
  constexpr index_t columns = Sides > 0 ? Sides : Size;
  for (index_t row = 0; row < Size; ++row) {
    for (index_t at = 0; at < columns; ++at) *result++ = work[row][Size + Sides - columns + at];
  }
  return true;
}

// In place. A pivot that is all rounding error counts as not positive.
template <class T, index_t Size>
ETCH_NOINLINE bool factor_cholesky(tensor<T, Size, Size>& a) {
  using limits = std::numeric_limits<T>;
  for (index_t row = 0; row < Size; ++row) {
    for (index_t column = 0; column <= row; ++column) {
      T rest = a(row, column);
      for (index_t at = 0; at < column; ++at) rest -= a(row, at) * a(column, at);
      if (column < row) {
        a(row, column) = quotient(rest, a(column, column));
        a(column, row) = 0;
      } else if (is_below(rest, limits::max()) && rest > Size * limits::epsilon() * a(row, row)) {
        a(row, row) = simd::sqrt(rest);
      } else {
        return false;
      }
    }
  }
  return true;
}

template <class Matrix, class Destination, class Result>
constexpr bool is_system() {
  using from = shape_of<Matrix>;
  using T = dtype_of<Matrix>;
  if constexpr (any_ill_formed<Matrix, Destination, Result>) {
    return false;
  } else if constexpr (!keeps_dtype_rules<fn::on_floats, T, Matrix, Destination, Result>()) {
    return false;
  } else {
    constexpr bool square = from::is_static && from::rank == 2 && from::extents[0] > 0 &&
                            from::extents[0] == from::extents[1] && std::is_floating_point_v<T>;
    constexpr bool fitting = std::is_same_v<shape_of<Destination>, shape_of<Result>> &&
                             shape_of<Result>::is_static && shape_of<Result>::capacity > 0 &&
                             rank_of<Result> <= 2 &&
                             shape_of<Result>::extents[0] == from::extents[0];
    static_assert(square && fitting,
                  "etch: this takes a static square matrix of float or double; a right-hand side "
                  "has as many rows, and the destination has the shape of the result");
    return square && fitting;
  }
}

// A copy for a function that is out of line, so that the original can stay in registers.
template <class T, index_t Size>
ETCH_INLINE tensor<T, Size, Size> copy_apart(const tensor<T, Size, Size>& original) {
  tensor<T, Size, Size> copy;
  ETCH_UNROLL
  for (index_t at = 0; at < Size * Size; ++at) copy.data()[at] = original.data()[at];
  return copy;
}

template <class Destination, class Source>
ETCH_INLINE status deliver(Destination& destination, const Source& result) {
  checked_assign<false>(destination, result);
  return status::ok;
}

}  // namespace detail

// `invalid_value` if the matrix is not finite, or is singular to within rounding.
template <class Destination, class Matrix, detail::if_operands<Destination, Matrix> = 0>
[[nodiscard]] ETCH_INLINE status inverse(Destination&& destination, const Matrix& matrix) {
  if constexpr (detail::is_system<Matrix, std::decay_t<Destination>, Matrix>()) {
    const tensor_for<Matrix> given(matrix);
    tensor_for<Matrix> result;
    if (!detail::invert_by_cofactors(result, given)) {
      auto work = detail::copy_apart(given);
      if (!detail::solve_by_elimination<0>(work.data(), work)) return status::invalid_value;
      result = detail::copy_apart(work);
    }
    return detail::deliver(destination, result);
  }
  return status::invalid_value;
}

// The x for which `matmul(matrix, x)` is `sides`, a vector or a matrix. It fails as `inverse` does.
template <class Destination, class Matrix, class Sides,
          detail::if_operands<Destination, Matrix, Sides> = 0>
[[nodiscard]] ETCH_INLINE status solve(Destination&& destination, const Matrix& matrix,
                                       const Sides& sides) {
  if constexpr (detail::is_system<Matrix, std::decay_t<Destination>, Sides>()) {
    constexpr index_t size = shape_of<Matrix>::extents[0];
    const tensor_for<Matrix> given(matrix);
    if constexpr (size <= 3) {
      tensor_for<Matrix> inverted;
      if (detail::invert_by_cofactors(inverted, given)) {
        destination = matmul(inverted, sides);
        return status::ok;
      }
    }
    tensor_for<Sides> result(sides);
    if (detail::solve_by_elimination<shape_of<Sides>::capacity / size>(result.data(),
                                                                       detail::copy_apart(given))) {
      return detail::deliver(destination, result);
    }
  }
  return status::invalid_value;
}

// The lower triangular L for which `matmul(L, transpose(L))` is the matrix, of which only the lower
// triangle is read. `invalid_value` if that is not finite, or not positive definite.
template <class Destination, class Matrix, detail::if_operands<Destination, Matrix> = 0>
[[nodiscard]] ETCH_INLINE status cholesky(Destination&& destination, const Matrix& matrix) {
  if constexpr (detail::is_system<Matrix, std::decay_t<Destination>, Matrix>()) {
    tensor_for<Matrix> result(matrix);
    if (detail::factor_cholesky(result)) return detail::deliver(destination, result);
  }
  return status::invalid_value;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_LINEAR_SYSTEMS_HPP

#ifndef ETCH_OPS_MEL_HPP
#define ETCH_OPS_MEL_HPP
// Triangular filters that are evenly spaced in mel. A bin feeds at most two of them, so only the
// weights that are not 0 are kept.

#ifndef ETCH_OPS_SPECTRUM_HPP
#define ETCH_OPS_SPECTRUM_HPP
// Fourier transforms as expressions, with NumPy's conventions. A complex number is a last axis of
// 2. The tables are constants that the compiler works out, one set for each length.

namespace etch::ETCH_BUILD {

namespace detail {

template <class T, index_t Length>
inline constexpr tensor<T, Length, 2> roots_table = [] {
  tensor<T, Length, 2> table;
  T* const pairs = table.data();
  for (index_t at = 0; 2 * at <= Length; ++at) {
    const constant::point root = constant::on_circle(at, Length);
    const index_t opposite = (Length - at) % Length;
    pairs[2 * opposite] = pairs[2 * at] = static_cast<T>(root.cosine);
    pairs[2 * at + 1] = -(pairs[2 * opposite + 1] = static_cast<T>(root.sine));
  }
  return table;
}();

template <class T, index_t Length, index_t Points, index_t Columns>
inline constexpr tensor<T, 2, Points> turns_table = [] {
  tensor<T, 2, Points> table;
  T* const parts = table.data();
  const T* const roots = roots_table<T, Length>.data();
  for (index_t at = 0; at < Points; ++at) {
    const T* const root = roots + 2 * (Length / Points) * (at / Columns) * (at % Columns);
    parts[at] = root[0];
    parts[Points + at] = root[1];
  }
  return table;
}();

// Transforms of one length, with their tables and their scratch.
template <class T, index_t Length, index_t Components>
struct tabled_transform {
  static constexpr kernels::frame_kind kind = frame_kind_of(Length, Components);
  static constexpr index_t points = fourier_points(Length, kind);
  static constexpr index_t bins = Components == 2 ? Length : Length / 2 + 1;
  // Where RAM is scarce, the result's own memory is one of the two arrays to work in.
  static constexpr bool works_in_result = !ETCH_HOSTED && kind != kernels::frame_kind::real;
  static constexpr index_t array_bytes = scratch_for<T>(2 * points);
  static constexpr index_t bytes = (works_in_result ? 1 : 2) * array_bytes;

  // Many frames that are too short to fill vectors go side by side.
  static constexpr bool in_lanes(index_t frames) {
    return ETCH_HOSTED && std::is_same_v<T, float> && frames >= 4 && points < 64;
  }
  static constexpr index_t forward_bytes(index_t frames) {
    return in_lanes(frames) ? stft_scratch<T>(Length, Components, stft_lanes) : bytes;
  }

  template <index_t MostFrames, class Context>
  ETCH_INLINE static void forward(Context& context, const frame_batch<T>& batch) {
    using how = plan_for<Context>;
    T* const work = context.template take<T>(forward_bytes(MostFrames) / index_t{sizeof(T)});
    if constexpr (in_lanes(MostFrames) && simd::is_vector<typename how::Wide>) {
      transform_in_lanes<typename how::Wide, kind, how::wide_radices>(batch, tables<how>, work);
    } else {
      for (index_t at = 0; at < batch.total; ++at) {
        const auto [first, second] = arrays<how>(work, batch.spectrum(at));
        kernel<how>::forward(batch.spectrum(at), bins, batch.frame(at), batch.window, tables<how>,
                             first, second);
      }
    }
  }

  template <class Context>
  ETCH_INLINE static void inverse(T* frame, const T* spectrum, T* work) {
    using how = plan_for<Context>;
    const auto [first, second] = arrays<how>(work, frame);
    kernel<how>::inverse(frame, spectrum, static_cast<T>(1.0 / Length), tables<how>, first, second);
  }

 private:
  template <class Context>
  using plan_for = frame_plan<typename Context::backend, T, Length, kind>;
  template <class How>
  using kernel = typename How::template alone<simd::has_shuffle<typename How::V>>;

  template <class How>
  static constexpr const T* turns() {
    if constexpr (simd::has_shuffle<typename How::V>) {
      return turns_table<T, Length, points, How::plan.columns>.data();
    } else {
      return nullptr;
    }
  }
  template <class How>
  static constexpr kernels::fourier_tables<T> tables =
      How::tables(Length, roots_table<T, Length>.data(), turns<How>());

  // In the order that makes the transform end in `work`.
  template <class How>
  ETCH_INLINE static std::pair<T*, T*> arrays(T* work, T* result) {
    T* const other = works_in_result ? result : work + array_bytes / index_t{sizeof(T)};
    return How::plan.swaps % 2 == 0 ? std::pair(work, other) : std::pair(other, work);
  }
};

// `extents` with its last `dropped` axes replaced.
constexpr dims with_last_axes(dims extents, int dropped, const dims& last) {
  dims result;
  for (int axis = 0; axis < extents.rank - dropped; ++axis) result.push_back(extents[axis]);
  for (const index_t extent : last) result.push_back(extent);
  return result;
}

// The extent of an axis that is counted from the last, which is 1. It is 0 if there is none.
template <class Operand, int FromLast>
inline constexpr index_t extent_from_last =
    rank_of<Operand> < FromLast
        ? 0
        : shape_of<Operand>::extents[max_of(rank_of<Operand> - FromLast, 0)];

struct writes_rows : operator_defaults {
  template <class Destination>
  static constexpr bool writes_to = is_row_major<Destination>;
};

template <index_t Length, index_t Components, bool Inverse, class Source>
struct fourier_operator : writes_rows {
  using value_type = dtype_of<Source>;
  using transform = tabled_transform<value_type, Length, Components>;

  static constexpr dims result_of(const dims& source) {
    if (Components == 2) return source;
    return Inverse ? with_last_axes(source, 2, {1, {Length}})
                   : with_last_axes(source, 1, {2, {transform::bins, 2}});
  }
  static constexpr dims declared = result_of(shape_of<Source>::extents);
  using shape_type = shape_from<declared>;
  static constexpr index_t given = Inverse ? 2 * transform::bins : Length * Components;
  static constexpr index_t most_frames = shape_of<Source>::capacity / given;

  static constexpr index_t scratch(int workers) {
    return Source::scratch(workers) +
           (Inverse ? transform::bytes : transform::forward_bytes(most_frames));
  }
  static dims extents(const Source& source) { return result_of(extents_of(source)); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    const value_type* const from = locate<const value_type>(context, source).data;
    value_type* const to = locate<value_type>(context, destination).data;
    const index_t frames = source.size() / given;
    if constexpr (Inverse) {
      value_type* const work =
          context.template take<value_type>(transform::bytes / index_t{sizeof(value_type)});
      for (index_t at = 0; at < frames; ++at) {
        transform::template inverse<Context>(to + at * Length * Components, from + at * given,
                                             work);
      }
    } else {
      transform::template forward<most_frames>(
          context, {to, from, frames, 1, transform::bins, given, 0, nullptr});
    }
  }
};

template <index_t Hop, class Signals, class Window>
struct stft_operator : writes_rows {
  using value_type = dtype_of<Signals>;
  static constexpr index_t length = shape_of<Window>::capacity;
  using transform = tabled_transform<value_type, length, 1>;

  static constexpr index_t frames_in(index_t samples) {
    const index_t frames = max_of(floor_div(bound_of(samples) - length, Hop) + 1, 0);
    return is_bounded(samples) ? upto(frames) : frames;
  }
  static constexpr dims result_of(const dims& signals) {
    return with_last_axes(signals, 1,
                          {3, {frames_in(signals[signals.rank - 1]), transform::bins, 2}});
  }
  static constexpr dims declared = result_of(shape_of<Signals>::extents);
  using shape_type = shape_from<declared>;
  static constexpr index_t most_frames = shape_type::capacity / (2 * transform::bins);

  static constexpr index_t scratch(int workers) {
    return Signals::scratch(workers) + Window::scratch(workers) +
           transform::forward_bytes(most_frames);
  }
  static dims extents(const Signals& signals, const Window& /*window*/) {
    return result_of(extents_of(signals));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Signals& signals, const Window& window) {
    const index_t samples = signals.extent(-1);
    transform::template forward<most_frames>(
        context, {locate<value_type>(context, destination).data,
                  locate<const value_type>(context, signals).data,
                  destination.size() / (2 * transform::bins), max_of(frames_in(samples), 1),
                  transform::bins, samples, Hop, locate<const value_type>(context, window).data});
  }
};

// Divides each sample by the sum of the squares of the windows that cover it, unless that is 0.
template <class T>
ETCH_NOINLINE void undo_windows(T* signal, index_t frames, const T* window, index_t length,
                                index_t hop) {
  const index_t samples = (frames - 1) * hop + length;
  for (index_t phase = 0; phase < hop; ++phase) {
    T weight = 0;
    for (index_t at = phase; at < samples; at += hop) {
      // Only near the ends does it differ from the one before.
      if (at < length || at >= frames * hop) {
        weight = 0;
        for (index_t place = max_of(phase, at - (frames - 1) * hop);
             place <= min_of(at, length - 1); place += hop) {
          weight += window[place] * window[place];
        }
      }
      if (weight > std::numeric_limits<T>::min()) signal[at] = quotient(signal[at], weight);
    }
  }
}

template <index_t Hop, class Spectra, class Window>
struct istft_operator : writes_rows {
  using value_type = dtype_of<Spectra>;
  static constexpr index_t length = shape_of<Window>::capacity;
  using transform = tabled_transform<value_type, length, 1>;

  static constexpr index_t samples_in(index_t frames) {
    const index_t samples = bound_of(frames) == 0 ? 0 : (bound_of(frames) - 1) * Hop + length;
    return is_bounded(frames) ? upto(samples) : samples;
  }
  static constexpr dims result_of(const dims& spectra) {
    return with_last_axes(spectra, 3, {1, {samples_in(spectra[spectra.rank - 3])}});
  }
  static constexpr dims declared = result_of(shape_of<Spectra>::extents);
  using shape_type = shape_from<declared>;

  static constexpr index_t scratch(int workers) {
    return Spectra::scratch(workers) + Window::scratch(workers) + transform::bytes +
           scratch_for<value_type>(length);
  }
  static dims extents(const Spectra& spectra, const Window& /*window*/) {
    return result_of(extents_of(spectra));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Spectra& spectra, const Window& window) {
    using T = value_type;
    using V = simd::vector_of<typename Context::backend, T>;
    const T* spectrum = locate<const T>(context, spectra).data;
    const T* const weights = locate<const T>(context, window).data;
    T* const signals = locate<T>(context, destination).data;
    T* const work = context.template take<T>(transform::bytes / index_t{sizeof(T)});
    T* const frame = context.template take<T>(length);
    const index_t frames = spectra.extent(-3);
    const index_t total = destination.size();
    fill_elements(signals, T{}, total);
    for (T* signal = signals; signal != signals + total; signal += samples_in(frames)) {
      for (index_t done = 0; done < frames; ++done, spectrum += 2 * transform::bins) {
        transform::template inverse<Context>(frame, spectrum, work);
        T* const sums = signal + done * Hop;
        simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
          const auto load = [&](const T* from)
                                ETCH_LAMBDA { return simd::load<V>(from + at, count); };
          simd::store(sums + at, simd::fma(load(frame), load(weights), load(sums)), count);
        });
      }
      undo_windows(signal, frames, weights, length, Hop);
    }
  }
};

template <bool Fitting, class First, class... Rest>
constexpr bool can_transform() {
  using T = dtype_of<First>;
  if constexpr (!keeps_dtype_rules<fn::on_floats, T, First, Rest...>()) {
    return false;
  } else {
    static_assert(Fitting && std::is_floating_point_v<T>,
                  "etch: a Fourier transform takes float or double, and a static length: samples "
                  "are (..., n), "
                  "complex numbers (..., n, 2), the bins of n real samples (..., n / 2 + 1, 2), "
                  "and a window (n)");
    return Fitting && std::is_floating_point_v<T>;
  }
}

template <index_t Length, index_t Components, bool Inverse, class Operand>
ETCH_INLINE auto transformed(Operand&& operand) {
  constexpr index_t bins = Components == 2 ? Length : Length / 2 + 1;
  constexpr bool takes_pairs = Components == 2 || Inverse;
  constexpr bool fitting =
      Length > 0 &&
      (!takes_pairs || (extent_from_last<Operand, 1> == 2 && extent_from_last<Operand, 2> == bins));
  if constexpr (can_transform<fitting, Operand>()) {
    auto source = in_rows(static_cast<Operand&&>(operand));
    return computed<fourier_operator<Length, Components, Inverse, decltype(source)>,
                    decltype(source)>(source);
  } else {
    return ill_formed{};
  }
}

template <template <index_t, class, class> class Operator, index_t Hop, bool Fitting, class Operand,
          class Window>
ETCH_INLINE auto windowed(Operand&& operand, Window&& window) {
  static_assert(Hop > 0, "etch: the hop has to be positive");
  constexpr bool fitting = Fitting && rank_of<Window> == 1 && extent_from_last<Window, 1> > 0;
  if constexpr (can_transform<fitting, Operand, Window>()) {
    auto source = in_rows(static_cast<Operand&&>(operand));
    auto weights = in_rows(static_cast<Window&&>(window));
    return computed<Operator<Hop, decltype(source), decltype(weights)>, decltype(source),
                    decltype(weights)>(source, weights);
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// From (..., n) to (..., n / 2 + 1, 2).
template <class Samples, detail::if_operands<Samples> = 0>
ETCH_INLINE auto rfft(Samples&& samples) {
  return detail::transformed<detail::extent_from_last<Samples, 1>, 1, false>(
      static_cast<Samples&&>(samples));
}

// From (..., Length / 2 + 1, 2) to (..., Length). Unless it is given, the length is even.
template <index_t Length = 0, class Bins, detail::if_operands<Bins> = 0>
ETCH_INLINE auto irfft(Bins&& bins) {
  constexpr index_t length = Length != 0 ? Length : 2 * (detail::extent_from_last<Bins, 2> - 1);
  return detail::transformed<length, 1, true>(static_cast<Bins&&>(bins));
}

// From (..., n, 2) to the same.
template <class Samples, detail::if_operands<Samples> = 0>
ETCH_INLINE auto fft(Samples&& samples) {
  return detail::transformed<detail::extent_from_last<Samples, 2>, 2, false>(
      static_cast<Samples&&>(samples));
}

template <class Bins, detail::if_operands<Bins> = 0>
ETCH_INLINE auto ifft(Bins&& bins) {
  return detail::transformed<detail::extent_from_last<Bins, 2>, 2, true>(static_cast<Bins&&>(bins));
}

// From (..., samples) to (..., frames, n / 2 + 1, 2), for a window of n. Nothing is padded.
template <index_t Hop, class Signals, class Window, detail::if_operands<Signals, Window> = 0>
ETCH_INLINE auto stft(Signals&& signals, Window&& window) {
  return detail::windowed<detail::stft_operator, Hop, (rank_of<Signals> > 0)>(
      static_cast<Signals&&>(signals), static_cast<Window&&>(window));
}

// The signals whose `stft` is nearest to these spectra, by weighted overlap-add.
template <index_t Hop, class Spectra, class Window, detail::if_operands<Spectra, Window> = 0>
ETCH_INLINE auto istft(Spectra&& spectra, Window&& window) {
  constexpr bool fitting =
      rank_of<Spectra> >= 3 && detail::extent_from_last<Spectra, 1> == 2 &&
      detail::extent_from_last<Spectra, 2> == shape_of<Window>::capacity / 2 + 1;
  return detail::windowed<detail::istft_operator, Hop, fitting>(static_cast<Spectra&&>(spectra),
                                                                static_cast<Window&&>(window));
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_SPECTRUM_HPP

namespace etch::ETCH_BUILD {

// HTK's is logarithmic throughout, and Slaney's is linear below 1 kHz.
enum class mel_scale : unsigned char { htk, slaney };
// Triangles with a height of 1, or with an area of 1 over hertz.
enum class mel_norm : unsigned char { none, slaney };

namespace detail {

inline constexpr double slaney_step = constant::log(6.4) / 27;

// Only the spacing matters, so HTK's factor is left out.
constexpr double to_mel(double hertz, mel_scale scale) {
  if (scale == mel_scale::htk) return constant::log(1 + hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + constant::log(hertz / 1000) / slaney_step;
}

constexpr double from_mel(double mel, mel_scale scale) {
  if (scale == mel_scale::htk) return 700 * (constant::exp(mel) - 1);
  return mel < 15 ? mel / 0.015 : 1000 * constant::exp((mel - 15) * slaney_step);
}

// Each of `spans` is a filter's first bin and its number of bins.
template <class V, class T>
ETCH_NOINLINE void apply_filters(T* to, const T* from, index_t frames, index_t bins,
                                 const T* all_weights, const std::uint16_t* spans,
                                 index_t filters) {
  for (index_t frame = 0; frame < frames; ++frame, from += bins) {
    const T* weights = all_weights;
    for (index_t filter = 0; filter < filters; ++filter) {
      const T* const first = from + spans[2 * filter];
      V sum(T{});
      simd::for_each_vector<V>(spans[2 * filter + 1], [&](index_t at, auto count) ETCH_LAMBDA {
        sum = simd::fma(simd::load<V>(first + at, count), simd::load<V>(weights + at, count), sum);
      });
      weights += spans[2 * filter + 1];
      *to++ = simd::fold(sum, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
    }
  }
}

template <class Source, class Weights, class Spans>
struct filterbank_operator : writes_rows {
  using value_type = dtype_of<Source>;
  static constexpr index_t filters = shape_of<Spans>::extents[0];
  static constexpr index_t bins = extent_from_last<Source, 1>;
  static constexpr dims declared = with_last_axes(shape_of<Source>::extents, 1, {1, {filters}});
  using shape_type = shape_from<declared>;

  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }
  static dims extents(const Source& source, const Weights& /*weights*/, const Spans& /*spans*/) {
    return with_last_axes(extents_of(source), 1, {1, {filters}});
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Weights& weights,
                                  const Spans& spans) {
    using V = simd::fitted<simd::vector_of<typename Context::backend, value_type>, 8>;
    apply_filters<V>(locate<value_type>(context, destination).data,
                     locate<const value_type>(context, source).data, source.size() / bins, bins,
                     weights.storage.data(), spans.storage.data(), filters);
  }
};

}  // namespace detail

// Filters over the bins of a real transform of Length samples. A `static constexpr` one is in
// flash.
template <index_t Filters, index_t Length, class T = float>
class mel_filterbank {
 public:
  static constexpr index_t bins = Length / 2 + 1;
  static_assert(
      Filters > 0 && Length > 0 && bins <= UINT16_MAX && std::is_floating_point_v<T>,
      "etch: a filterbank is of float or double, and has static sizes and at most 65535 bins");

  constexpr explicit mel_filterbank(double sample_rate)
      : mel_filterbank(sample_rate, 0, sample_rate / 2) {}

  // The edges are in hertz, and have to rise from 0 or above to at most half the sample rate.
  constexpr mel_filterbank(double sample_rate, double lowest, double highest,
                           mel_scale scale = mel_scale::htk, mel_norm norm = mel_norm::none) {
    if (!(lowest >= 0 && lowest < highest && 2 * highest <= sample_rate && sample_rate < 1e15)) {
      fault(status::invalid_value);
    }
    const double start = detail::to_mel(lowest, scale);
    const double step = (detail::to_mel(highest, scale) - start) / (Filters + 1);
    const auto hertz = [&](index_t bin) { return static_cast<double>(bin) * sample_rate / Length; };
    double left = lowest;
    double peak = detail::from_mel(start + step, scale);
    T* weight = weights_.data();
    for (index_t filter = 0, first = 0; filter < Filters; ++filter) {
      const double edge =
          filter + 1 == Filters
              ? highest
              : detail::from_mel(start + step * static_cast<double>(filter + 2), scale);
      const double right = edge > peak ? edge : peak;  // in order despite rounding
      const double height = norm == mel_norm::slaney ? 2 / (right - left) : 1;
      while (first < bins && hertz(first) <= left) ++first;
      index_t bin = first;
      for (; bin < bins && hertz(bin) < right; ++bin) {
        const double foot = hertz(bin) < peak ? left : right;
        *weight++ = static_cast<T>(height * (hertz(bin) - foot) / (peak - foot));
      }
      spans_.data()[2 * filter] = static_cast<std::uint16_t>(first);
      spans_.data()[2 * filter + 1] = static_cast<std::uint16_t>(bin - first);
      left = peak;
      peak = right;
    }
  }

  // From (..., bins) to (..., Filters). The expression refers to this filterbank.
  template <class Spectra, detail::if_operands<Spectra> = 0>
  ETCH_INLINE auto operator()(Spectra&& spectra) const& {
    if constexpr (!detail::keeps_dtype_rules<fn::on_floats, T, Spectra, tensor<T>>()) {
      return detail::ill_formed{};
    } else if constexpr (detail::extent_from_last<Spectra, 1> != bins) {
      static_assert(detail::never<Spectra>,
                    "etch: a filterbank takes one number for each bin, along the last axis");
      return detail::ill_formed{};
    } else {
      return filtered(detail::in_rows(static_cast<Spectra&&>(spectra)), detail::as_node(weights_),
                      detail::as_node(spans_));
    }
  }
  template <class Spectra>
  void operator()(Spectra&& would_dangle) const&& = delete;

 private:
  template <class... Nodes>
  ETCH_INLINE static auto filtered(const Nodes&... nodes) {
    return detail::computed<detail::filterbank_operator<Nodes...>, Nodes...>(nodes...);
  }

  tensor<T, 2 * bins> weights_;
  tensor<std::uint16_t, Filters, 2> spans_;
};

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_MEL_HPP

#ifndef ETCH_OPS_NGRAMS_HPP
#define ETCH_OPS_NGRAMS_HPP
// Counts the n-grams of a dictionary in rows of tokens.

namespace etch::ETCH_BUILD {

namespace detail {

// The row of `grams` that equals the tokens lying `step` apart, or -1.
template <class Token>
index_t find_gram(const dense_span<const std::int64_t>& grams, const Token* tokens, index_t step) {
  const index_t length = grams.extents[1];
  for (index_t low = 0, high = grams.extents[0]; low < high;) {
    const index_t middle = low + (high - low) / 2;
    const std::int64_t* gram = grams.data + middle * length;
    index_t same = 0;
    while (same < length && gram[same] == tokens[same * step]) ++same;
    if (same == length) return middle;
    if (gram[same] < tokens[same * step]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return -1;
}

}  // namespace detail

// The tokens of an n-gram are evenly spaced, with up to `most_skipped` others between them.
//   counts   (rows, grams)
//   tokens   (rows, length)
//   grams    (grams, n) of int64, in lexicographic order
template <class Counts, class Tokens, class Grams>
void count_ngrams(Counts&& counts, const Tokens& tokens, const Grams& grams, index_t most_skipped) {
  const auto to = detail::dense_output(counts);
  const auto from = detail::dense_input(tokens);
  const auto dictionary = detail::dense_input(grams);
  const index_t length = from.extents[1];
  const index_t gaps = dictionary.extents[1] - 1;
  const index_t widest = gaps == 0 ? 1 : min_of(most_skipped + 1, length / gaps);
  detail::fill_elements(to.data, dtype_of<Counts>{}, element_count(to.extents));
  for (index_t row = 0; row < from.extents[0]; ++row) {
    for (index_t step = 1; step <= widest; ++step) {
      for (index_t start = 0; start + gaps * step < length; ++start) {
        const index_t found = detail::find_gram(dictionary, from.data + row * length + start, step);
        if (found >= 0) to.data[row * to.extents[1] + found] += 1;
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_NGRAMS_HPP

#ifndef ETCH_OPS_NONZERO_HPP
#define ETCH_OPS_NONZERO_HPP
// The coordinates of the elements that are not zero.

namespace etch::ETCH_BUILD {

namespace detail {

template <class T>
ETCH_NOINLINE index_t count_nonzero(const T* elements, index_t length) {
  index_t count = 0;
  for (index_t at = 0; at < length; ++at) count += convert<bool>(elements[at]) ? 1 : 0;
  return count;
}

// Writes one row of `count` coordinates for each axis.
template <class T>
ETCH_NOINLINE void list_nonzero(std::int64_t* to, index_t count, const T* elements,
                                const dims& extents) {
  dims position;
  for (index_t found = 0; found < count;) {
    if (convert<bool>(*elements++)) {
      for (int axis = 0; axis < extents.rank; ++axis) to[axis * count + found] = position[axis];
      ++found;
    }
    for (int axis = extents.rank - 1; axis >= 0 && ++position[axis] == extents[axis]; --axis)
      position[axis] = 0;
  }
}

}  // namespace detail

// Sets `count`, and fills the front of `coordinates` with a dense (rank, count) matrix. NaN is not
// zero.
template <class Coordinates, class Input>
[[nodiscard]] ETCH_INLINE status nonzero(Coordinates&& coordinates, index_t& count,
                                         const Input& input) {
  const auto from = detail::dense_input(input);
  const auto to = detail::dense_output(coordinates);
  const index_t found = detail::count_nonzero(from.data, element_count(from.extents));
  if (found * rank_of<Input> > element_count(to.extents)) return status::size_past_bound;
  detail::list_nonzero(to.data, found, from.data, from.extents);
  count = found;
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_NONZERO_HPP

#ifndef ETCH_OPS_PAD_HPP
#define ETCH_OPS_PAD_HPP
// Pad. The operand is evaluated into the middle of the destination, and the border is then filled
// from there, so that no element is computed twice.

#ifndef ETCH_CORE_PAD_RULES_HPP
#define ETCH_CORE_PAD_RULES_HPP
// The rule of Pad. A negative amount cuts elements off, and what is left is then padded.

namespace etch::ETCH_BUILD::rules {

enum class pad_mode { constant, reflect, edge, wrap };

struct pad_amounts {
  dims before;
  dims after;

  // The amounts with those of one sign set to 0.
  [[nodiscard]] constexpr pad_amounts only_with_sign(int sign) const {
    pad_amounts kept = *this;
    for (int axis = 0; axis < before.rank; ++axis) {
      if (before[axis] * sign < 0) kept.before[axis] = 0;
      if (after[axis] * sign < 0) kept.after[axis] = 0;
    }
    return kept;
  }
};

// Every mode but the constant one needs an element to repeat, on each axis that grows.
constexpr outcome pad(const dims& input, const pad_amounts& amounts, pad_mode mode) {
  outcome result{input.rank == amounts.before.rank, input};
  for (int axis = 0; result.ok && axis < input.rank; ++axis) {
    const index_t before = amounts.before[axis];
    const index_t after = amounts.after[axis];
    const index_t kept = bound_of(input[axis]) + min_of(before, 0) + min_of(after, 0);
    const index_t padded = kept + max_of(before, 0) + max_of(after, 0);
    result.ok = kept > 0 || (kept == 0 && (mode == pad_mode::constant || padded == 0));
    if (result.ok) result.extents[axis] = is_bounded(input[axis]) ? upto(padded) : padded;
  }
  return result;
}

// The element, of `extent` in all, that stands at a `position` outside them.
constexpr index_t padded_from(index_t position, index_t extent, pad_mode mode) {
  if (mode == pad_mode::edge || extent == 1) return position < 0 ? 0 : extent - 1;
  const index_t period = mode == pad_mode::wrap ? extent : 2 * (extent - 1);
  const index_t phase = position - floor_div(position, period) * period;
  return phase < extent ? phase : period - phase;
}

}  // namespace etch::ETCH_BUILD::rules
#endif  // ETCH_CORE_PAD_RULES_HPP

namespace etch::ETCH_BUILD {

using pad_mode = rules::pad_mode;

namespace detail {

// Copies a block within one layout. With `from_strides` of zero, it fills the block instead.
template <class T>
void copy_block(T* to, const T* from, const dims& extents, const dims& strides,
                const dims& from_strides, int axis = 0) {
  const index_t length = extents[axis];
  const index_t step = strides[axis];
  const index_t from_step = from_strides[axis];
  if (axis + 1 == extents.rank) {
    for (index_t at = 0; at < length; ++at) to[at * step] = from[at * from_step];
    return;
  }
  for (index_t at = 0; at < length; ++at) {
    copy_block(to + at * step, from + at * from_step, extents, strides, from_strides, axis + 1);
  }
}

// Grows the filled middle of `padded` one axis at a time, from the innermost in memory.
template <class T>
ETCH_NOINLINE void fill_border(const strided<T>& padded, const rules::pad_amounts& added,
                               pad_mode mode, T value) {
  if (element_count(padded.extents) == 0) return;
  const dims order = rules::memory_order({padded.strides});
  const dims strides = rules::permute(padded.strides, order);
  const dims before = rules::permute(added.before, order);
  const dims full = rules::permute(padded.extents, order);
  dims filled = full;
  index_t corner = 0;
  for (int axis = 0; axis < order.rank; ++axis) {
    filled[axis] -= before[axis] + added.after[order[axis]];
    corner += before[axis] * strides[axis];
  }
  for (int axis = order.rank - 1; axis >= 0; --axis) {
    // One slice across the axis, without the unit axes that would leave the inner loop idle.
    const dims slice = rules::reduce(filled, only(axis));
    const axis_set idle = rules::unit_axes(slice) & ~only(0);
    const dims extents = rules::without(slice, idle);
    const dims steps = rules::without(strides, idle);
    const index_t end = element_count(slice) == 0 ? -before[axis] : full[axis] - before[axis];
    for (index_t position = -before[axis]; position < end; ++position) {
      if (position == 0) position = filled[axis];
      if (position == end) break;
      T* const to = padded.data + (corner + position * strides[axis]);
      if (mode == pad_mode::constant) {
        copy_block(to, &value, extents, steps, dims{});
      } else {
        const index_t origin = rules::padded_from(position, filled[axis], mode);
        copy_block(to, padded.data + (corner + origin * strides[axis]), extents, steps, steps);
      }
    }
    corner -= before[axis] * strides[axis];
    filled[axis] = full[axis];
  }
}

template <index_t... Amounts>
constexpr rules::pad_amounts amounts_of(pads<Amounts...> /*option*/) {
  constexpr int count = sizeof...(Amounts);
  const index_t all[] = {Amounts..., 0};
  rules::pad_amounts amounts;
  if (count % 2 != 0 || count > 2 * max_rank) return {{-1, {}}, {}};
  for (int axis = 0; axis < count / 2; ++axis) {
    amounts.before.push_back(all[axis]);
    amounts.after.push_back(all[count / 2 + axis]);
  }
  return amounts;
}

template <class Pads, pad_mode Mode, class Source, class Value>
struct pad_operator : operator_defaults {
  static constexpr rules::pad_amounts amounts = amounts_of(Pads{});
  static constexpr rules::pad_amounts added = amounts.only_with_sign(1);
  static constexpr rules::pad_amounts removed = amounts.only_with_sign(-1);
  static constexpr dims declared = rules::pad(shape_of<Source>::extents, amounts, Mode).extents;
  static constexpr dims kept = rules::pad(shape_of<Source>::extents, removed, Mode).extents;
  static constexpr bool crops = kept != shape_of<Source>::extents;

  using value_type = dtype_of<Source>;
  using shape_type = shape_from<declared>;
  using order = order_in_memory<Source>;
  using middle = std::conditional_t<crops, remapped<Source, box_map<shape_from<kept>>>, Source>;

  static constexpr index_t scratch(int workers) {
    return scratch_to_place<middle>(workers) + Value::scratch(workers);
  }
  static dims extents(const Source& source, const Value& /*value*/) {
    return rules::pad(extents_of(source), amounts, Mode).extents;
  }
  static status check(const Source& source, const Value& /*value*/) {
    return require(shape_type::is_static || rules::pad(extents_of(source), amounts, Mode).ok);
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Value& value) {
    const value_type filler = *locate<const value_type>(context, value).data;
    const middle inside = cropped(source);
    evaluate(context, box<shape_of<middle>>(destination, added.before, extents_of(inside)), inside);
    fill_border(locate<value_type>(context, destination), added, Mode, filler);
  }

 private:
  ETCH_INLINE static middle cropped(const Source& source) {
    if constexpr (crops) {
      dims corner = removed.before;
      for (int axis = 0; axis < corner.rank; ++axis) corner[axis] = -corner[axis];
      return box<shape_from<kept>>(source, corner,
                                   rules::pad(extents_of(source), removed, Mode).extents);
    } else {
      return source;
    }
  }
};

template <class Shape, class Pads>
constexpr void cannot_pad() {
  static_assert(never<Shape>,
                "etch: pad takes two amounts for each axis and one value, cuts off no more than "
                "there is, and cannot repeat an empty axis");
}

}  // namespace detail

// Pads is `etch::pads<before..., after...>` over every axis. `value` fills the constant mode.
template <class Pads, pad_mode Mode = pad_mode::constant, class Operand, class Value = int,
          std::enable_if_t<is_expression<Operand> && detail::is_operand<Value>, int> = 0>
ETCH_INLINE auto pad(Operand&& operand, Value&& value = 0) {
  using T = dtype_of<Operand>;
  constexpr dims value_extents = shape_of<detail::described<Value>>::extents;
  if constexpr (!detail::keeps_dtype_rules<fn::on_anything, T, Operand, Value>()) {
    return detail::ill_formed{};
  } else if constexpr (!rules::pad(shape_of<Operand>::extents, detail::amounts_of(Pads{}), Mode)
                            .ok ||
                       rules::unit_axes(value_extents) != all_axes(value_extents.rank)) {
    detail::cannot_pad<shape_of<Operand>, Pads>();
    return detail::ill_formed{};
  } else {
    using source = detail::node_of<Operand>;
    auto filler = detail::in_memory(detail::typed_node<T>(static_cast<Value&&>(value)));
    return detail::computed<detail::pad_operator<Pads, Mode, source, decltype(filler)>, source,
                            decltype(filler)>(detail::as_node(static_cast<Operand&&>(operand)),
                                              filler);
  }
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_PAD_HPP

#ifndef ETCH_OPS_PLANNED_HPP
#define ETCH_OPS_PLANNED_HPP
// What generated code needs beside the operators: its arena, and its run-time sizes.

namespace etch::ETCH_BUILD {

// The elements that a plan has put at `offset` bytes into an arena.
template <class T>
ETCH_INLINE T* at(void* arena, std::size_t offset) {
  return static_cast<T*>(static_cast<void*>(static_cast<unsigned char*>(arena) + offset));
}

template <index_t Bytes>
ETCH_INLINE scratch<Bytes> scratch_at(void* arena, std::size_t offset,
                                      executor* workers = nullptr) {
  return {at<unsigned char>(arena, offset), workers};
}

// Applies a function of the caller's, written like those in etch::fn, element by element.
template <class Function, class... Operands, detail::if_operands<Operands...> = 0>
ETCH_INLINE auto apply(Operands&&... operands) {
  return detail::make_map<Function>(static_cast<Operands&&>(operands)...);
}

// The infinity or NaN with these bits. Under fast maths, Clang drops what it can see to use one.
template <class T, class Bits>
ETCH_INLINE T non_finite(Bits bits) {
  return bit_cast<T>(ETCH_FAST_MATH != 0 ? detail::opaque(bits) : bits);
}

constexpr index_t size_quotient(index_t a, index_t b) { return b == 0 ? 0 : floor_div(a, b); }
constexpr index_t broadcast_extent(index_t a, index_t b) { return a == 1 ? b : a; }

// Sets `size` to the nearest value in range, and says whether that is `value` itself.
template <class T>
constexpr bool set_size(index_t& size, T value, index_t lowest, index_t highest) {
  auto wide = convert<std::int64_t>(value);
  if (std::is_unsigned_v<T> && wide < 0) wide = std::numeric_limits<std::int64_t>::max();
  size = wide < lowest ? lowest : wide > highest ? highest : static_cast<index_t>(wide);
  return size == wide;
}

template <class Destination>
void write_sizes(Destination&& destination, std::initializer_list<std::int64_t> sizes) {
  auto* next = destination.data();
  for (const std::int64_t size : sizes) *next++ = convert<dtype_of<Destination>>(size);
}

// Fills a dense destination with 0, 1, 2 ...
template <class Destination>
void iota(Destination&& destination) {
  index_t next = 0;
  for (auto& element : destination) element = convert<dtype_of<Destination>>(next++);
}

// The executor behind a C struct of `run` and `self`.
template <class Callbacks>
class c_executor final : public executor {
 public:
  explicit c_executor(const Callbacks* callbacks) : callbacks_(callbacks) {}
  void run(int count, void (*task)(void*, int), void* closure) override {
    callbacks_->run(callbacks_->self, count, task, closure);
  }

 private:
  const Callbacks* callbacks_;
};

struct byte_range {
  const void* start;
  std::size_t bytes;
};

// Whether one of the first `written` ranges overlaps any other.
inline bool any_overlap(std::initializer_list<byte_range> ranges, std::size_t written) {
  const auto span = [](const byte_range& range) {
    return detail::range_of(static_cast<const char*>(range.start),
                            static_cast<index_t>(range.bytes));
  };
  for (const byte_range* first = ranges.begin(); first != ranges.begin() + written; ++first) {
    for (const byte_range* second = first + 1; second != ranges.end(); ++second) {
      if (first->bytes > 0 && second->bytes > 0 && span(*first).overlaps(span(*second)))
        return true;
    }
  }
  return false;
}

struct byte_move {
  const void* to;
  const void* from;
  std::size_t bytes;
};

// Whether one of these moves, made in order, would spoil another.
inline bool any_clash(std::initializer_list<byte_move> moves) {
  for (const byte_move* first = moves.begin(); first != moves.end(); ++first) {
    for (const byte_move* later = first + 1; later != moves.end(); ++later) {
      const byte_range written{first->to, first->bytes};
      if (any_overlap({written, {later->to, later->bytes}}, 1)) return true;
      if (first->to != first->from && any_overlap({written, {later->from, later->bytes}}, 1))
        return true;
    }
  }
  return false;
}

// Copies an input into its place in the arena, or an output out of it, unless it is already there.
inline void move_bytes(void* to, const void* from, std::size_t bytes) {
  if (to != from && bytes > 0) __builtin_memmove(to, from, bytes);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_PLANNED_HPP

#ifndef ETCH_OPS_POOL_HPP
#define ETCH_OPS_POOL_HPP
// MaxPool and AveragePool over one, two or three spatial axes, and their global forms.

#ifndef ETCH_KERNELS_QUANTISED_POOLING_HPP
#define ETCH_KERNELS_QUANTISED_POOLING_HPP
// How pooling combines bytes.

#include <type_traits>

#ifndef ETCH_KERNELS_POOLING_HPP
#define ETCH_KERNELS_POOLING_HPP
// Pooling over windows that are clipped to the input, with vectors along the channels. What varies
// with the type is a *combiner*: `real_combiner` here, and `int8::combiner`.

namespace etch::ETCH_BUILD::kernels {

enum class pooling { max, sum, average, average_with_padding };

// Stands for a geometry that is a constant, so that a kernel is compiled for its numbers.
template <const window_geometry& Geometry>
struct fixed_geometry {
  constexpr operator const window_geometry&() const { return Geometry; }
};

template <pooling Kind, class V, class T, bool LongWindow>
struct real_combiner {
  using vector = V;
  using function = std::conditional_t<Kind == pooling::max, fn::max, fn::add>;
  static constexpr pooling kind = Kind;
  static constexpr int lanes = simd::lanes<V>;
  static constexpr bool cascades = LongWindow && detail::needs_cascade<function, V>;

  ETCH_INLINE static V identity() { return V(detail::identity_of<function, T>()); }
  template <class Count>
  ETCH_INLINE static V add(V total, const T* from, index_t stride, Count count) {
    return function::apply(total, simd::gather<V>(from, stride, count));
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE static void put(const Writer& writer, index_t channel, V total, Count count,
                              index_t /*inside*/, [[maybe_unused]] index_t divisor) {
    if constexpr (Kind == pooling::average || Kind == pooling::average_with_padding)
      total = fn::divide::apply(total, V(static_cast<T>(divisor)));
    writer.put(channel, total, count);
  }
};

// Vectors of contiguous channels are taken several at a time, which shares the loops over the taps.
template <int Vectors, class Epilogue, class Combiner, class T, class Writer>
ETCH_INLINE void pool_pixel(const Combiner& combiner, const T* image,
                            const window_geometry& geometry, const clipped_taps (&taps)[3],
                            const Writer& writer) {
  using V = typename Combiner::vector;
  constexpr int lanes = Combiner::lanes;
  const index_t inside = taps[0].count * taps[1].count * taps[2].count;
  const index_t divisor =
      Combiner::kind == pooling::average
          ? inside
          : taps[0].count_with_padding * taps[1].count_with_padding * taps[2].count_with_padding;
  const index_t channel_stride = Vectors > 1 ? 1 : geometry.channel_stride;
  const index_t step = geometry.stride[2] * geometry.axis[2].dilation;

  const auto pool_channels = [&](index_t channel, auto count) ETCH_LAMBDA {
    V totals[Vectors];
    [[maybe_unused]] V earlier[Combiner::cascades ? Vectors : 1] = {};
    [[maybe_unused]] detail::cascade_count counted;
    ETCH_UNROLL
    for (V& total : totals) total = combiner.identity();
    for (index_t plane = 0; plane < taps[0].count; ++plane) {
      const index_t corner =
          (taps[0].position + plane * geometry.axis[0].dilation) * geometry.stride[0] +
          taps[2].position * geometry.stride[2] + channel * channel_stride;
      for (index_t line = 0; line < taps[1].count; ++line) {
        index_t offset =
            corner + geometry.row_offset(taps[1].position + line * geometry.axis[1].dilation);
        for (index_t tap = 0; tap < taps[2].count; ++tap, offset += step) {
          ETCH_UNROLL
          for (int each = 0; each < Vectors; ++each) {
            totals[each] =
                combiner.add(totals[each], image + offset + each * lanes, channel_stride, count);
          }
        }
        if constexpr (Combiner::cascades) {
          if (!counted.fills_block(taps[2].count)) continue;
          for (int each = 0; each < Vectors; ++each)
            earlier[each] = earlier[each] + std::exchange(totals[each], combiner.identity());
        }
      }
    }
    ETCH_UNROLL
    for (int each = 0; each < Vectors; ++each) {
      if constexpr (Combiner::cascades) totals[each] = totals[each] + earlier[each];
      combiner.template put<Epilogue>(writer, channel + each * lanes, totals[each], count, inside,
                                      max_of(divisor, 1));
    }
  };
  index_t channel = 0;
  for (; channel + Vectors * lanes <= geometry.channels; channel += Vectors * lanes)
    pool_channels(channel, simd::whole{});
  if constexpr (Vectors == 1 && lanes > 1) {
    if (channel < geometry.channels)
      pool_channels(channel, static_cast<int>(geometry.channels - channel));
  }
}

// How many vectors to take at a time, given the count of contiguous channels, or else 0.
constexpr int pooled_vectors(index_t channels, index_t lanes) {
  int vectors = channels > 0 ? 4 : 1;
  while (vectors > 1 && channels % (vectors * lanes) != 0) --vectors;
  return vectors;
}

// Geometry is a `window_geometry`, of which this takes a copy that stores cannot be taken to
// change, or a `fixed_geometry`.
template <int Vectors, class Context, class Combiner, class T, class Geometry, class Epilogue>
ETCH_NOINLINE void pool(const Context& context, const Combiner combiner, const T* input,
                        const Geometry sizes, const Epilogue& epilogue) {
  const window_geometry& geometry = sizes;
  const layer_cuts cuts{geometry.channels * geometry.taps(), geometry.output[1]};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share&) ETCH_LAMBDA {
    const T* const image = input + lines.image * geometry.batch_stride;
    for (index_t line = 0; line < lines.count; ++line) {
      clipped_taps taps[3] = {
          clip_taps(geometry, 0, lines.plane), clip_taps(geometry, 1, lines.first + line), {}};
      for (index_t pixel = 0; pixel < geometry.output[2]; ++pixel) {
        taps[2] = clip_taps(geometry, 2, pixel);
        pool_pixel<Vectors, Epilogue>(
            combiner, image, geometry, taps,
            epilogue.row((lines.first_line + line) * geometry.output[2] + pixel));
      }
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
#endif  // ETCH_KERNELS_POOLING_HPP

namespace etch::ETCH_BUILD::quantised {

struct averaging {
  std::int32_t input_zero, multiplier;
  output_stage stage;
};

// The most values that one average takes.
inline constexpr index_t widest_average = index_t{1} << 20;

constexpr averaging averaging_for(scaling input, scaling output, range limits = {}) {
  // A mean has a fraction, so its factor is not capped as a whole sum's is.
  using namespace kernels::int8;
  const double factor = double{input.scale} / output.scale;
  const std::int32_t bits = fraction_bits(factor, power_of_two(31) - 1, 32);
  return {input.zero,
          static_cast<std::int32_t>(nearest_integer(factor * power_of_two(bits))),
          {output.zero, limits, bits, true}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

constexpr int mean_fraction_bits(index_t taps) {
  int bits = 22;
  while (taps > index_t{1} << (30 - bits)) --bits;
  return bits;
}

// The division is exact wherever the mean ends in a half, so halves go to even.
template <index_t MostTaps>
ETCH_INLINE std::int32_t average(std::int32_t sum, std::int32_t count,
                                 const quantised::averaging& parameters) {
  static_assert(MostTaps <= quantised::widest_average, "etch: the window is too large for int8");
  constexpr int fraction = mean_fraction_bits(MostTaps);
  constexpr std::int32_t one = std::int32_t{1} << fraction;
  const std::int32_t mean = sum / count * one + sum % count * one / count;
  output_stage stage = parameters.stage;
  stage.bits += fraction;
  return requantise(mean, parameters.multiplier, stage);
}

template <pooling Kind, class W, index_t MostTaps>
struct combiner {
  using vector = W;
  static constexpr pooling kind = Kind;
  static constexpr int lanes = W::lanes;
  static constexpr bool cascades = false;

  const std::int8_t* end;  // of the input
  quantised::averaging parameters;

  ETCH_INLINE static W identity() { return W::splat(Kind == pooling::max ? simd::lowest_byte : 0); }
  template <class Count>
  [[nodiscard]] ETCH_INLINE W add(W total, const std::int8_t* from, index_t /*stride*/,
                                  Count count) const {
    const W next = widen<W>(from, used(count), end);
    return Kind == pooling::max ? W::max(total, next) : total + next;
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE void put(const Writer& writer, index_t channel, W total, Count count,
                       [[maybe_unused]] index_t inside, [[maybe_unused]] index_t divisor) const {
    if constexpr (Kind == pooling::max && Epilogue::is_plain) {
      int8::put(writer.data + channel * writer.stride, writer.stride, total, used(count));
    } else {
      std::int32_t each[lanes];
      total.store(each);
      for (int lane = 0; lane < used(count); ++lane) {
        if constexpr (Kind != pooling::max) {
          each[lane] = average<MostTaps>(
              each[lane] - static_cast<std::int32_t>(inside) * parameters.input_zero,
              static_cast<std::int32_t>(divisor), parameters);
        }
        writer.put(channel + lane, static_cast<std::int8_t>(each[lane]));
      }
    }
  }

 private:
  static constexpr int used(simd::whole /*all*/) { return lanes; }
  static constexpr int used(int count) { return count; }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_POOLING_HPP

namespace etch::ETCH_BUILD {

namespace detail {

// Parameters is a `quantised::averaging` for the average of bytes, and otherwise empty.
struct no_parameters {};

template <kernels::pooling Kind, class Input, class Parameters, class... Options>
struct pool_operator : operator_defaults {
  static constexpr rules::window window = options_for<Options...>(rank_of<Input>).window;
  static constexpr dims declared =
      slide_over(shape_of<Input>::extents, window, rows_asked<Input>).extents;
  static constexpr const kernels::window_geometry& largest = geometry_at_bounds<Input, window>;

  using value_type = dtype_of<Input>;
  using shape_type = shape_from<declared>;
  using order = channels_last_order;
  static constexpr int column_axis = 1;

  static constexpr index_t scratch(int workers) { return Input::scratch(workers); }
  static dims extents(const Input& input, const Parameters& /*parameters*/) {
    return slide_over(extents_of(input), window, rows_asked<Input>).extents;
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Input& input,
                                  [[maybe_unused]] const Parameters& parameters) {
    const auto image = locate<const value_type>(context, input);
    const kernels::window_geometry& geometry = geometry_of<window>(input, image);
    if constexpr (std::is_same_v<value_type, std::int8_t>) {
      using W =
          std::conditional_t<has_contiguous_channels<Input>, typename integers_of<Context>::int32s,
                             simd::portable_integers::int32s>;
      constexpr index_t taps = Kind == kernels::pooling::max ? 1 : largest.taps();
      kernels::int8::combiner<Kind, W, taps> bytes{image.data + geometry.reach(), {}};
      if constexpr (Kind != kernels::pooling::max) bytes.parameters = parameters;
      // With constant sizes, an average divides by multiplying.
      if constexpr (Input::dynamic || rows_asked<Input> > 0) {
        kernels::pool<1>(context, bytes, image.data, geometry, epilogue);
      } else {
        kernels::pool<1>(context, bytes, image.data,
                         kernels::fixed_geometry<geometry_at_bounds<Input, window>>{}, epilogue);
      }
    } else {
      using V = simd::vector_of<typename Context::backend, value_type>;
      constexpr int vectors =
          kernels::pooled_vectors(has_contiguous_channels<Input> ? declared[1] : 0, simd::lanes<V>);
      kernels::pool<vectors>(
          context, kernels::real_combiner<Kind, V, value_type, (largest.taps() > cascade_block)>{},
          image.data, geometry, epilogue);
    }
  }
};

template <class Input, class... Options>
constexpr void cannot_pool() {
  static_assert(never<Input>,
                "etch: pooling takes input (batch, channels, 1 to 3 spatial axes), a window that "
                "fits in the padded input, and options with one value per spatial axis");
}

template <kernels::pooling Kind, class... Options, class Input, class Parameters = no_parameters>
ETCH_INLINE auto pool(Input&& input, const Parameters& parameters = {}) {
  using T = dtype_of<Input>;
  constexpr bool takes_integers =
      Kind == kernels::pooling::max || !std::is_same_v<Parameters, no_parameters>;
  using domain = std::conditional_t<takes_integers, fn::on_numbers, fn::on_floats>;
  constexpr window_options options = options_for<Options...>(rank_of<Input>);
  constexpr rules::outcome result =
      slide_over(shape_of<Input>::extents, options.window, rows_asked<std::decay_t<Input>>);
  if constexpr (!keeps_dtype_rules<domain, T, Input>()) {
    return ill_formed{};
  } else if constexpr (!options.valid || rank_of<Input> < 3 || !result.ok ||
                       !window_fits(shape_of<Input>::extents, result.extents)) {
    cannot_pool<shape_of<Input>, Options...>();
    return ill_formed{};
  } else if constexpr (is_half<T>) {
    static_assert(rows_asked<std::decay_t<Input>> == 0, "etch: a ring cannot hold halves");
    return cast<T>(pool<Kind, Options...>(cast<float>(static_cast<Input&&>(input))));
  } else {
    auto image = in_memory<channels_last_order>(static_cast<Input&&>(input));
    using held = packed_operand<Parameters>;
    return computed<pool_operator<Kind, decltype(image), held, Options...>, decltype(image), held>(
        image, {parameters, {}});
  }
}

template <class... Options>
constexpr kernels::pooling average_kind(int rank) {
  return options_for<Options...>(rank).count_include_pad ? kernels::pooling::average_with_padding
                                                         : kernels::pooling::average;
}

template <class F, bool Mean, class Input>
ETCH_INLINE auto global_pool(Input&& input) {
  if constexpr (has_rank_from<Input, 3>()) {
    return reduce_over<F, Mean, spatial_axes<Input>>(static_cast<Input&&>(input));
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// Options: window, strides, pads, dilations, ceil_mode, same_upper, same_lower.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto max_pool(Input&& input) {
  return detail::pool<kernels::pooling::max, Options...>(static_cast<Input&&>(input));
}

template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto sum_pool(Input&& input) {
  return detail::pool<kernels::pooling::sum, Options...>(static_cast<Input&&>(input));
}

// Also takes count_include_pad.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto average_pool(Input&& input) {
  constexpr auto kind = detail::average_kind<Options...>(rank_of<Input>);
  return detail::pool<kind, Options...>(static_cast<Input&&>(input));
}

// The same of int8.
template <class... Options, class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto average_pool(Input&& input, const quantised::averaging& parameters) {
  if constexpr (detail::are_bytes<Input>()) {
    constexpr auto kind = detail::average_kind<Options...>(rank_of<Input>);
    return detail::pool<kind, Options...>(static_cast<Input&&>(input), parameters);
  } else {
    return detail::ill_formed{};
  }
}

// Over all the spatial axes, which stay with extent 1.
template <class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto global_average_pool(Input&& input) {
  return detail::global_pool<fn::add, true>(static_cast<Input&&>(input));
}

template <class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto global_max_pool(Input&& input) {
  return detail::global_pool<fn::max, false>(static_cast<Input&&>(input));
}

namespace quantised {
using etch::average_pool;
using etch::max_pool;
}  // namespace quantised

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_POOL_HPP

#ifndef ETCH_OPS_QUANTISED_CONVERT_HPP
#define ETCH_OPS_QUANTISED_CONVERT_HPP
// Between real and quantised values. These are element-wise expressions, and fuse as others do.

namespace etch::ETCH_BUILD::detail {

template <class T, class Zero>
ETCH_INLINE auto zero_point_node(Zero&& zero) {
  if (!is_held_by<T>(zero)) fault(status::invalid_value);
  return typed_node<T>(static_cast<Zero&&>(zero));
}

// cast<T>(round(steps) + zero) for a T of 8 or 16 bits, with one comparison for a value in range.
template <class T>
struct nearest_stored : fn::elementary {
  template <class>
  using result = T;

  ETCH_INLINE static T apply(float steps, float zero) {
    constexpr std::int32_t low = std::numeric_limits<T>::min();
    constexpr std::int32_t high = std::numeric_limits<T>::max();
    const std::uint32_t lowest = simd::rounding_offset_bits +
                                 static_cast<std::uint32_t>(low - static_cast<std::int32_t>(zero));
    const std::uint32_t above =
        bit_cast<std::uint32_t>(as_written(as_written(steps) + simd::rounding_offset)) - lowest;
    if (__builtin_expect(above <= high - low, 1))
      return static_cast<T>(static_cast<std::int32_t>(above) + low);
    return static_cast<T>(simd::is_nan(steps) ? 0 : steps < 0 ? low : high);
  }
  template <class V, class Count>
  ETCH_INLINE static void store(T* to, Count count, V steps, V zero) {
    simd::narrowing<V>::store(to, steps, zero, count);
  }
};

template <class T, class... Operands>
struct narrowing_step<call<nearest_stored<T>, T, Operands...>> {
  using type = nearest_stored<T>;
};

// cast<float> of int8 or int16 in memory, which is read a vector at a time.
struct stored_as_float : fn::on_integers {
  static constexpr int cost = fn::costly;  // so that the expression is worked in vectors
  template <class>
  using result = float;
  template <class>
  static constexpr bool vectorised = true;
};

template <class T, int Slot, class Modes>
struct cursor<call<stored_as_float, float, load<T>>, Slot, Modes> : cursor<load<T>, Slot, Modes> {
  using stored = cursor<load<T>, Slot, Modes>;
  using stored::stored;

  template <class Sum>
  [[nodiscard]] ETCH_INLINE float at(index_t column, Sum sum) const {
    return stored::at(column, sum);
  }
  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE V vector(index_t column, [[maybe_unused]] Count count,
                                     [[maybe_unused]] Sum sum) const {
    if constexpr (stored::mode == access::accumulator && std::is_pointer_v<Sum>) {
      return simd::widening<V>::load(sum + column, 1, count);
    } else if constexpr (stored::mode == access::accumulator || stored::mode == access::broadcast) {
      return V(at(column, sum));
    } else {
      const index_t step = stored::mode == access::contiguous ? 1 : this->stride;
      return simd::widening<V>::load(this->data + column * step, step, count);
    }
  }
  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto lanes(index_t column, Count count, Sum sum) const {
    return to_lanes(vector<V>(column, count, sum));
  }
};

template <class Operand>
ETCH_INLINE auto as_float(Operand&& operand) {
  if constexpr (is_stored<dtype_of<Operand>> && is_in_memory<node_of<Operand>>) {
    return make_map<stored_as_float>(static_cast<Operand&&>(operand));
  } else {
    return cast<float>(static_cast<Operand&&>(operand));
  }
}

// The bit that tells an unsigned value from the signed one that is half its range lower.
template <class T>
inline constexpr std::make_unsigned_t<T> top_bit = 1U << (8 * sizeof(T) - 1);

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD::quantised {

// ONNX's QuantizeLinear. The scale and the zero point are numbers, or tensors that broadcast.
template <class T = std::int8_t, class Operand, class Scale, class Zero>
ETCH_INLINE auto quantise(Operand&& real, Scale&& scale, Zero&& zero) {
  using Real = dtype_of<Operand>;
  auto steps = static_cast<Operand&&>(real) / static_cast<Scale&&>(scale);
  auto origin = detail::zero_point_node<T>(static_cast<Zero&&>(zero));
  if constexpr (sizeof(T) <= 2 && sizeof(Real) <= sizeof(float)) {
    return detail::make_map<detail::nearest_stored<T>>(cast<float>(steps), cast<float>(origin));
  } else {
    return cast<T>(round(steps) + cast<Real>(origin));
  }
}

// ONNX's DequantizeLinear.
template <class Operand, class Scale, class Zero>
ETCH_INLINE auto dequantise(Operand&& stored, Scale&& scale, Zero&& zero) {
  auto origin = cast<float>(detail::zero_point_node<dtype_of<Operand>>(static_cast<Zero&&>(zero)));
  return (detail::as_float(static_cast<Operand&&>(stored)) - origin) * static_cast<Scale&&>(scale);
}

template <class T = std::int8_t, class Operand>
ETCH_INLINE auto quantise(Operand&& real, scaling by) {
  return quantise<T>(static_cast<Operand&&>(real), by.scale, by.zero);
}

template <class Operand>
ETCH_INLINE auto dequantise(Operand&& stored, scaling by) {
  return dequantise(static_cast<Operand&&>(stored), by.scale, by.zero);
}

// uint8 as int8 with a zero point that is 128 lower, or uint16 as int16 with one that is 32768
// lower, and back. The real values stay the same.
template <class Operand>
ETCH_INLINE auto to_signed(Operand&& stored) {
  using T = dtype_of<Operand>;
  return cast<std::make_signed_t<T>>(static_cast<Operand&&>(stored) ^ detail::top_bit<T>);
}

template <class Operand>
ETCH_INLINE auto to_unsigned(Operand&& stored) {
  using T = dtype_of<Operand>;
  return cast<std::make_unsigned_t<T>>(static_cast<Operand&&>(stored)) ^ detail::top_bit<T>;
}

}  // namespace etch::ETCH_BUILD::quantised
#endif  // ETCH_OPS_QUANTISED_CONVERT_HPP

#ifndef ETCH_OPS_QUANTISED_ELEMENTWISE_HPP
#define ETCH_OPS_QUANTISED_ELEMENTWISE_HPP
// Add, Mul, lookup tables and Softmax on int8 tensors. Add and Mul broadcast without expanding.

#ifndef ETCH_KERNELS_QUANTISED_ELEMENTWISE_HPP
#define ETCH_KERNELS_QUANTISED_ELEMENTWISE_HPP
// Add, Mul, lookup tables and Softmax on bytes: their integer constants, and work on one row.

#include <array>

namespace etch::ETCH_BUILD::quantised {

// requantise(a * left + b * right + offset)
struct addition {
  std::int32_t left, right, offset, multiplier;
  output_stage stage;

  template <class W>
  [[nodiscard]] ETCH_INLINE W sums(W a, W b) const {
    return a * W::splat(left) + (b * W::splat(right) + W::splat(offset));
  }
};

// requantise((a + left) * (b + right))
struct multiplication {
  std::int32_t left, right, multiplier;
  output_stage stage;

  template <class W>
  [[nodiscard]] ETCH_INLINE W sums(W a, W b) const {
    return (a + W::splat(left)) * (b + W::splat(right));
  }
};

// How many times the result's scale the two operands' scales may be together. Beyond it, their
// factors would be too coarse.
inline constexpr double widest_addition = 4096;

// A negative scale subtracts.
constexpr addition addition_for(scaling a, scaling b, scaling output, range limits = {}) {
  using namespace kernels::int8;
  const double left = double{a.scale} / output.scale;
  const double right = double{b.scale} / output.scale;
  const double width = (left < 0 ? -left : left) + (right < 0 ? -right : right);
  if (!(width <= widest_addition)) fault(status::invalid_value);
  // Operands within 255 of their zero points leave the sum within 32 bits.
  const std::int32_t bits = fraction_bits(width, power_of_two(23), 30);
  const auto whole_left = static_cast<std::int32_t>(nearest_integer(left * power_of_two(bits)));
  const auto whole_right = static_cast<std::int32_t>(nearest_integer(right * power_of_two(bits)));
  return {whole_left,
          whole_right,
          -a.zero * whole_left - b.zero * whole_right,
          static_cast<std::int32_t>(std::int64_t{1} << (32 - bits)),
          {output.zero, limits, 32, often_ties(whole_left | whole_right, bits)}};
}

constexpr multiplication multiplication_for(scaling a, scaling b, scaling output,
                                            range limits = {}) {
  using namespace kernels::int8;
  const double factor = double{a.scale} * b.scale / output.scale;
  const std::int32_t bits = bits_for(factor);
  const std::int32_t multiplier = multiplier_for(factor, bits);
  return {-a.zero,
          -b.zero,
          multiplier,
          {output.zero, limits, bits, bits < 32 || often_ties(multiplier, bits)}};
}

inline constexpr index_t table_size = 256;

// ONNX's QuantizeLinear of one value.
constexpr std::int8_t nearest_byte(float value, scaling to) {
  const float steps = simd::nearest(simd::quotient(value, to.scale));
  return convert<std::int8_t>(steps + static_cast<float>(to.zero));
}

// The table, from the lowest byte up, of any function of one float.
template <class Function>
constexpr std::array<std::int8_t, table_size> table_for(scaling input, scaling output,
                                                        Function function) {
  std::array<std::int8_t, table_size> table{};
  std::int32_t byte = simd::lowest_byte;
  for (std::int8_t& entry : table) {
    entry = nearest_byte(function(convert<float>(byte++ - input.zero) * input.scale), output);
  }
  return table;
}

// Softmax's constants: e^-(distance below the peak) in units of 2^-30 for every distance, then the
// output's steps per unit in units of 2^-16, then its zero point.
inline constexpr index_t softmax_table_size = table_size + 2;
inline constexpr float finest_softmax = 1.0F / 32767;

inline std::array<std::int32_t, softmax_table_size> softmax_for(scaling input, scaling output) {
  if (!(input.scale > 0 && output.scale >= finest_softmax)) fault(status::invalid_value);
  std::array<std::int32_t, softmax_table_size> parameters{};
  for (std::size_t distance = 0; distance < table_size; ++distance) {
    const float power = simd::exp(-convert<float>(distance) * input.scale);
    parameters[distance] = convert<std::int32_t>(power * 0x1p30F);
  }
  parameters[table_size] = convert<std::int32_t>(0x1p16 / output.scale + 0.5);
  parameters[table_size + 1] = output.zero;
  return parameters;
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

// One operand's part in a row. `end` is where its buffer stops.
struct byte_row {
  const std::int8_t* data;
  index_t stride;
  const std::int8_t* end;
};

// Unless W is a scalar, strides are 1, or 0 for an operand that is stretched.
template <class W, bool Plain, bool StretchedA, bool StretchedB, class Operation>
ETCH_INLINE void combine_row(std::int8_t* to, index_t stride, byte_row a, byte_row b,
                             index_t length, const Operation& given) {
  // A copy, which the stores cannot be taken to change.
  const Operation operation = given;  // NOLINT(performance-unnecessary-copy-initialization)
  const W first_a = W::splat(*a.data);
  const W first_b = W::splat(*b.data);
  const W multiplier = W::splat(operation.multiplier);
  const auto step = [&](index_t at, int count) ETCH_LAMBDA {
    const W left = StretchedA ? first_a : widen<W>(a.data + at * a.stride, count, a.end);
    const W right = StretchedB ? first_b : widen<W>(b.data + at * b.stride, count, b.end);
    requantise<Plain>(operation.sums(left, right), multiplier, operation.stage)
        .narrow(to + at * stride, count);
  };
  index_t at = 0;
  for (; at + W::lanes <= length; at += W::lanes) step(at, W::lanes);
  if (W::lanes > 1 && at < length) step(at, static_cast<int>(length - at));
}

// A plain Add of contiguous rows, on a back end that has its own.
template <class Integers, class W, class Addition>
ETCH_INLINE void add_row(std::int8_t* to, byte_row a, byte_row b, index_t length,
                         const Addition& terms) {
  const index_t whole = length - length % Integers::add_step;
  if (whole > 0)
    Integers::template add_bytes<quantised::addition>(to, a.data, b.data, whole, terms);
  if (whole == length) return;
  combine_row<W, true, false, false>(to + whole, 1, {a.data + whole, 1, a.end},
                                     {b.data + whole, 1, b.end}, length - whole, terms);
}

// `Stride` is an index, or the constant 1.
template <class Backend, class Stride>
ETCH_NOINLINE void softmax_row(std::int8_t* to, Stride to_stride, const std::int8_t* from,
                               Stride stride, index_t length, const std::int32_t* parameters) {
  const auto each = [&](auto body) ETCH_LAMBDA {
    fixed::along_row<Backend, !std::is_same_v<Stride, index_t>>(
        length, [&](auto lanes, index_t at)
                    ETCH_LAMBDA { body(at, decltype(lanes)::load(from + at * stride)); });
  };
  std::int32_t peak = simd::lowest_byte;
  each([&](index_t /*at*/, auto values) ETCH_LAMBDA {
    const std::int32_t largest = values.largest();
    peak = largest > peak ? largest : peak;
  });
  const auto powers = [&](auto values) ETCH_LAMBDA {
    using W = decltype(values);
    return W::gather(parameters, W::splat(peak) - values);
  };
  std::int64_t total = 0;
  each([&](index_t /*at*/, auto values) ETCH_LAMBDA { total += powers(values).total(); });
  // Steps per unit of power, in units of 2^-46. The peak alone makes the total 2^30.
  const auto share = static_cast<std::int32_t>(
      (static_cast<std::uint64_t>(parameters[quantised::table_size]) << 30U) /
      static_cast<std::uint64_t>(total));
  const quantised::rounding result{14, parameters[quantised::table_size + 1]};
  each([&](index_t at, auto values) ETCH_LAMBDA {
    using W = decltype(values);
    result.store(to + at * to_stride, W::high(powers(values), W::splat(share)));
  });
}

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_ELEMENTWISE_HPP

namespace etch::ETCH_BUILD {

namespace detail {

constexpr bool is_regular(access mode) {
  return mode == access::contiguous || mode == access::broadcast;
}
template <class Modes>
inline constexpr bool is_contiguous =
    Modes::of[0] == access::contiguous && Modes::of[1] == access::contiguous;

// A row of bytes, seen as the elements that they are.
template <class T>
struct element_row {
  T* data;
  index_t stride;

  ETCH_INLINE element_row(T* first, index_t step) : data(first), stride(step) {}
  template <class Bytes>
  ETCH_INLINE explicit element_row(const Bytes& row)
      : data(reinterpret_cast<T*>(row.data)), stride(row.stride / index_t{sizeof(T)}) {}

  ETCH_INLINE T& operator[](index_t at) const { return data[at * stride]; }
  template <class W, access Mode>
  [[nodiscard]] ETCH_INLINE W load(index_t at) const {
    return Mode == access::broadcast ? W::splat(*data) : W::load(data + at * stride);
  }
};

// An operator that works row by row. Rows run along `Axis`, or, if that is -1, as far as the
// layouts allow. `Rows::run<Integers, Modes>(parameters, each_row)` supplies the work.
template <class Rows, int Axis, class Parameters, class... Sources>
struct byte_rows : operator_defaults {
  static constexpr dims declared = broadcast_extents<shape_of<Sources>...>;
  using value_type = typename Rows::value_type;
  using shape_type = shape_from<declared>;

  template <class Destination>
  using bound_type = binding<shape_of<Destination>, Destination, Sources...>;
  template <class Destination>
  static constexpr auto plan = plan_loops<bound_type<Destination>::slots>(
      stretched_slots<bound_type<Destination>::slots>(
          {form_of<Destination>, form_of<Sources>...}, shape_of<Destination>::extents,
          contested_axes({form_of<Sources>...}, declared.rank)),
      shape_of<Destination>::extents, rules::memory_order(Destination::layouts[0]),
      Axis < 0 ? ~0U : only(Axis));

  static constexpr index_t scratch(int workers) { return (Sources::scratch(workers) + ...); }
  static dims extents(const Parameters& /*parameters*/, const Sources&... sources) {
    return broadcast_all({extents_of(sources)...}).extents;
  }
  static status check(const Parameters& /*parameters*/, const Sources&... sources) {
    return require(broadcast_all({extents_of(sources)...}).ok);
  }

  template <class Context, class Destination>
  ETCH_NOINLINE static void compute(Context& context, const Destination& destination,
                                    const Parameters parameters, const Sources&... sources) {
    constexpr int inner = plan<Destination>.rank - 1;
    const dims& actual = extents_of(destination);
    if (element_count(actual) == 0) return;
    bound_type<Destination> bound;
    bound.bind(context, destination, sources...);
    const auto& nest = bound.template nest<plan<Destination>>(actual);
    const std::int8_t* ends[sizeof...(Sources) + 1] = {};
    ETCH_UNROLL
    for (int slot = 1; slot <= static_cast<int>(sizeof...(Sources)); ++slot) {
      ends[slot] = bound.start().template as<const std::int8_t>(slot) + 1;
      ETCH_UNROLL
      for (int loop = 0; loop <= inner; ++loop) {
        ends[slot] += max_of(nest.byte_stride[loop][slot], 0) * (nest.extent[loop] - 1);
      }
    }
    Rows::template run<integers_of<Context>, modes_along<plan<Destination>, inner>>(
        parameters, [&](auto body) ETCH_LAMBDA {
          nest.template for_each<0, inner>(bound.start(), [&](const auto& at) ETCH_LAMBDA {
            const auto row = [&](int slot) ETCH_LAMBDA {
              return kernels::int8::byte_row{at.template as<const std::int8_t>(slot),
                                             nest.byte_stride[inner][slot], ends[slot]};
            };
            body(element_row<std::int8_t>(at.template as<std::int8_t>(0),
                                          nest.byte_stride[inner][0]),
                 row, nest.extent[inner]);
          });
        });
  }
};

struct combined_rows {
  using value_type = std::int8_t;

  template <class Integers, class Modes, class Operation, class EachRow>
  ETCH_INLINE static void run(const Operation& operation, EachRow each_row) {
    constexpr bool vectorised =
        Modes::of[0] == access::contiguous && is_regular(Modes::of[1]) && is_regular(Modes::of[2]);
    using W = std::conditional_t<vectorised, typename Integers::long_int32s,
                                 simd::portable_integers::int32s>;
    constexpr bool adds_directly =
        Integers::add_step > 0 && std::is_base_of_v<quantised::addition, Operation> && vectorised &&
        Modes::of[1] == access::contiguous && Modes::of[2] == access::contiguous;
    const auto all_rows = [&](auto plain) ETCH_LAMBDA {
      constexpr bool is_plain = decltype(plain)::value;
      each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
        if constexpr (adds_directly && is_plain) {
          kernels::int8::add_row<Integers, W>(to.data, row(1), row(2), length, operation);
        } else {
          kernels::int8::combine_row<W, is_plain, Modes::of[1] == access::broadcast,
                                     Modes::of[2] == access::broadcast>(to.data, to.stride, row(1),
                                                                        row(2), length, operation);
        }
      });
    };
    if (operation.stage.to_even || !operation.stage.limits.is_full()) {
      all_rows(std::false_type{});
    } else {
      all_rows(std::true_type{});
    }
  }
};

template <class T>
struct table_pointer {
  const T* entries;
};

// A table starts at the lowest value of From.
template <class T, class From>
struct looked_up_rows {
  using value_type = T;
  static constexpr index_t origin = std::is_signed_v<From> ? -simd::lowest_byte : 0;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<T> table, EachRow each_row) {
    using backend = simd::fixed_point<Integers>;
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const From> from(row(1));
      const element_row<T> results(to);
      const T* const entries = opaque(table.entries + origin);
      if constexpr (backend::vector::lanes > 1 && is_contiguous<Modes>) {
        kernels::fixed::along_row<backend>(length, [&](auto lanes, index_t at) ETCH_LAMBDA {
          using W = decltype(lanes);
          W::gather(entries, W::load(&from[at])).store(&results[at]);
        });
      } else {
        ETCH_UNROLL_BY_FOUR
        for (index_t at = 0; at < length; ++at) results[at] = entries[from[at]];
      }
    });
  }

  // The second operand is the first entry of each element's own table.
  struct own_tables {};
  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(own_tables /*tag*/, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const From> from(row(1));
      const element_row<const T> tables(row(2));
      const element_row<T> results(to);
      ETCH_UNROLL_BY_FOUR
      for (index_t at = 0; at < length; ++at) results[at] = (&tables[at])[origin + from[at]];
    });
  }
};

struct softmax_rows {
  using value_type = std::int8_t;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<std::int32_t> table, EachRow each_row) {
    using backend = simd::fixed_point<Integers>;
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      if constexpr (is_contiguous<Modes>) {
        constexpr std::integral_constant<index_t, 1> one;
        kernels::int8::softmax_row<backend>(to.data, one, row(1).data, one, length, table.entries);
      } else {
        kernels::int8::softmax_row<backend>(to.data, to.stride, row(1).data, row(1).stride, length,
                                            table.entries);
      }
    });
  }
};

// uint8 may be looked up as it is.
template <class Operand>
constexpr bool indexes_tables() {
  if constexpr (!any_ill_formed<Operand>) {
    if constexpr (std::is_same_v<dtype_of<Operand>, std::uint8_t>) {
      return true;
    } else {
      return are_bytes<Operand>();
    }
  } else {
    return false;
  }
}

template <class Rows, int Axis, class Parameters, class... Operands>
ETCH_INLINE auto by_rows(const Parameters& parameters, Operands&&... operands) {
  if constexpr (any_ill_formed<Operands...>) {
    return ill_formed{};
  } else if constexpr (!broadcast_of<shape_of<Operands>...>.ok) {
    cannot_broadcast<shape_of<Operands>...>();
    return ill_formed{};
  } else {
    return [&](const auto&... sources) ETCH_LAMBDA {
      using held = packed_operand<Parameters>;
      using rows = byte_rows<Rows, Axis, held, std::decay_t<decltype(sources)>...>;
      return computed<rows, held, std::decay_t<decltype(sources)>...>({parameters, {}}, sources...);
    }(in_memory(static_cast<Operands&&>(operands))...);
  }
}

template <class Rows, int Axis, class Parameters, class... Operands>
ETCH_INLINE auto by_rows_of_bytes(const Parameters& parameters, Operands&&... operands) {
  if constexpr (are_bytes<Operands...>()) {
    return by_rows<Rows, Axis>(parameters, static_cast<Operands&&>(operands)...);
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

namespace quantised {

template <class A, class B>
ETCH_INLINE auto add(A&& a, B&& b, const addition& parameters) {
  return detail::by_rows_of_bytes<detail::combined_rows, -1>(parameters, static_cast<A&&>(a),
                                                             static_cast<B&&>(b));
}

template <class A, class B>
ETCH_INLINE auto multiply(A&& a, B&& b, const multiplication& parameters) {
  return detail::by_rows_of_bytes<detail::combined_rows, -1>(parameters, static_cast<A&&>(a),
                                                             static_cast<B&&>(b));
}

// The same real values under another scale and zero point.
template <class Operand>
ETCH_INLINE auto requantise(Operand&& operand, scaling from, scaling to) {
  return add(static_cast<Operand&&>(operand), scalar(std::int8_t{0}),
             addition_for(from, {0, 0}, to));
}

// `table` is the data of what `table_for` gives, or any 256 entries of int8 or int16.
template <class Operand, class T>
ETCH_INLINE auto lookup(Operand&& operand, const T* table) {
  static_assert(detail::is_stored<T>, "etch: a table holds int8 or int16");
  if constexpr (detail::indexes_tables<Operand>()) {
    return detail::by_rows<detail::looked_up_rows<T, dtype_of<Operand>>, -1>(
        detail::table_pointer<T>{table}, static_cast<Operand&&>(operand));
  } else {
    return detail::ill_formed{};
  }
}

// `tables` is a row-major tensor or view of (..., 256), whose other axes broadcast.
template <class Operand, class Tables>
ETCH_INLINE auto lookup_each(Operand&& operand, const Tables& tables) {
  using node = detail::node_of<const Tables&>;
  static_assert(shape_of<Tables>::extents[rank_of<Tables> - 1] == table_size &&
                    detail::is_in_memory<node> &&
                    node::layouts[0].strides[rank_of<Tables> - 1] == 1,
                "etch: each table is 256 entries that lie together");
  if constexpr (detail::indexes_tables<Operand>()) {
    using rows = detail::looked_up_rows<dtype_of<Tables>, dtype_of<Operand>>;
    return detail::by_rows<rows, -1>(typename rows::own_tables{}, static_cast<Operand&&>(operand),
                                     squeeze<-1>(slice<-1, 0, 1>(tables)));
  } else {
    return detail::ill_formed{};
  }
}

// `parameters` is the data of what `softmax_for` gives.
template <index_t Axis = -1, class Operand>
ETCH_INLINE auto softmax(Operand&& operand, const std::int32_t* parameters) {
  static_assert(rules::is_axis(Axis, rank_of<Operand>), "etch: the tensor has no such axis");
  return detail::by_rows_of_bytes<detail::softmax_rows, rules::from_front(Axis, rank_of<Operand>)>(
      detail::table_pointer<std::int32_t>{parameters}, static_cast<Operand&&>(operand));
}

}  // namespace quantised
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_QUANTISED_ELEMENTWISE_HPP

#ifndef ETCH_OPS_QUANTISED_ROUTINES_HPP
#define ETCH_OPS_QUANTISED_ROUTINES_HPP
// MatMul of two computed tensors, LayerNormalization and Resize in integers. They write to
// row-major destinations, which must not overlap their operands unless it says so.

#ifndef ETCH_KERNELS_QUANTISED_LAYER_NORM_HPP
#define ETCH_KERNELS_QUANTISED_LAYER_NORM_HPP
// LayerNormalization in integers. A row's sum and sum of squares are exact, and its one reciprocal
// square root is good to 28 bits.

namespace etch::ETCH_BUILD::quantised {

inline constexpr index_t longest_normalisation = 16384;

// A row's *spread* is its variance in input steps, times the square of its length.
struct normalisation {
  std::int64_t epsilon;      // as a spread, in units of 2^-spread_bits
  std::int32_t spread_bits;  // even
  std::int32_t normal_bits;  // the fraction of a normalised value
  rounding result;

  // A real scale and bias, as the layer takes them.
  [[nodiscard]] constexpr std::int32_t gain(double scale, scaling output) const {
    return whole(scale / output.scale * 0x1p32 / kernels::int8::power_of_two(normal_bits));
  }
  [[nodiscard]] constexpr std::int32_t offset(double bias, scaling output) const {
    return whole(bias / output.scale);
  }

 private:
  [[nodiscard]] constexpr std::int32_t whole(double steps) const {
    return static_cast<std::int32_t>(
        kernels::int8::nearest_integer(steps * kernels::int8::power_of_two(result.bits)));
  }
};

// For rows of `length` elements of T, whose real scales and biases are at most these in magnitude.
// `result.is_fine()` says whether it can be done.
template <class T>
constexpr normalisation normalisation_for(scaling input, scaling output, index_t length,
                                          float epsilon, double largest_scale,
                                          double largest_bias) {
  using kernels::int8::fraction_bits;
  using kernels::int8::power_of_two;
  const auto count = static_cast<double>(length);
  const double least = double{epsilon} * count * count / input.scale / input.scale;
  const double most = count * count * (sizeof(T) == 1 ? 0x1p14 : 0x1p30) + least;
  if (length < 1 || length > longest_normalisation || !(least > 0 && most < 0x1p61)) return {};
  const std::int32_t spread_bits = fraction_bits(most, 0x1p62, 32) / 2 * 2;
  // No normalised value passes the root of the length.
  std::int32_t normal_bits = 29;
  for (index_t reach = 1; reach < length; reach *= 4) --normal_bits;
  const double steps =
      (largest_scale * power_of_two(31 - normal_bits) + largest_bias) / output.scale;
  return {kernels::int8::nearest_integer(least * power_of_two(spread_bits)),
          spread_bits,
          normal_bits,
          {fraction_bits(steps, 0x1p30, 28), output.zero}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// 2^46 / sqrt(value), or a little less, for a value from 2^30 up. Newton's steps come from below.
constexpr std::int32_t reciprocal_root(std::uint32_t value) {
  const auto high = [](std::uint32_t a, std::uint32_t b) {
    return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32U);
  };
  std::uint32_t root = 0x8C000000U - value / 16 * 5;  // within 13%
  for (int step = 0; step < 4; ++step)
    root = high(root, (0x30000000U - high(high(root, root), value)) << 2U) << 1U;
  return static_cast<std::int32_t>(root < INT32_MAX ? root : INT32_MAX);
}

template <class Backend, class T, class Input>
ETCH_NOINLINE void normalise_row(T* to, const Input* from, index_t length,
                                 const std::int32_t* gains, const std::int32_t* offsets,
                                 const quantised::normalisation& given) {
  using sum_type = std::conditional_t<sizeof(Input) == 1, std::int32_t, std::int64_t>;
  std::int32_t sum = 0;
  sum_type squares = 0;
  along_row<Backend>(length, [&](auto lanes, index_t at) ETCH_LAMBDA {
    const auto values = decltype(lanes)::load(from + at);
    sum += static_cast<std::int32_t>(values.total());
    squares += static_cast<sum_type>((values * values).total());
  });
  const std::int64_t exact = std::int64_t{squares} * length - std::int64_t{sum} * sum;
  const auto spread = static_cast<std::uint64_t>((exact << given.spread_bits) + given.epsilon);
  // The spread is its leading 31 or 32 bits times 4^exponent.
  const int zeros = __builtin_clzll(spread | 1U) / 2 * 2;
  const int exponent = (32 - zeros) / 2;
  std::int32_t root =
      reciprocal_root(static_cast<std::uint32_t>((spread | (spread == 0)) << zeros >> 32U));
  const int shift = given.normal_bits + given.spread_bits / 2 - exponent - 14;
  if (shift < 0) root >>= min_of(-shift, 31);
  // Only a row of equal values, which centres to 0, asks for a longer shift than a word allows.
  const auto raised = [&](std::int32_t value) {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(value)
                                     << min_of(max_of(shift, 0), 31));
  };
  const quantised::centring centred{raised(static_cast<std::int32_t>(length)), raised(-sum)};
  const quantised::rounding result = given.result;
  along_row<Backend>(length, [&](auto lanes, index_t at) ETCH_LAMBDA {
    using W = decltype(lanes);
    const W normal = W::high(centred(W::load(from + at)), W::splat(root));
    result.store(to + at, W::high(normal, W::load(gains + at)) + W::load(offsets + at));
  });
}

}  // namespace etch::ETCH_BUILD::kernels::fixed
#endif  // ETCH_KERNELS_QUANTISED_LAYER_NORM_HPP

#ifndef ETCH_KERNELS_QUANTISED_MATMUL_HPP
#define ETCH_KERNELS_QUANTISED_MATMUL_HPP
// The product of two int8 matrices that are both computed. The right one is packed into scratch,
// and each row of the left one is centred as int16, so the int16 layers' inner product serves.

namespace etch::ETCH_BUILD::quantised {

struct matrix_product {
  std::int32_t left_zero, right_zero, unit, multiplier;
  rounding result;
};

// Sums over a greater depth could pass 32 bits.
inline constexpr index_t deepest_product = 32768;

// For a depth of at most `depth`. `result.is_fine()` says whether the scales allow it.
constexpr matrix_product matrix_product_for(scaling left, scaling right, scaling output,
                                            index_t depth) {
  const double largest_sum = 255.0 * 255 * static_cast<double>(depth);
  std::int32_t unit = 1;
  while (unit < 1 << 16 && 2 * largest_sum * unit < 0x1p31) unit *= 2;
  const double factor = double{left.scale} * right.scale / output.scale;
  const kernels::fixed::multipliers of(unit, factor);
  return {left.zero, right.zero, unit, of(factor),
          rounding{depth <= deepest_product ? of.bits : 0, output.zero}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

struct matrix {
  const std::int8_t* data;
  index_t row_stride;
  index_t column_stride;
};

struct matmul_sizes {
  index_t rows, depth, columns;

  [[nodiscard]] constexpr index_t steps() const {
    return max_of(ceil_div(depth, simd::dot_step), 1);
  }
  [[nodiscard]] constexpr index_t panels() const { return ceil_div(columns, simd::dot_panel); }
  [[nodiscard]] constexpr index_t panel_bytes() const {
    return steps() * simd::dot_step * simd::dot_panel;
  }
  // The packed matrix, one row, and its sums.
  [[nodiscard]] constexpr index_t row_offset() const { return panels() * panel_bytes(); }
  [[nodiscard]] constexpr index_t sums_offset() const {
    return row_offset() + scratch_for<std::int16_t>(steps() * simd::dot_step);
  }
  [[nodiscard]] constexpr index_t scratch() const {
    return scratch_for<std::int8_t>(sums_offset()) +
           scratch_for<std::int32_t>(panels() * simd::dot_panel);
  }
};

ETCH_NOINLINE inline void pack_columns(std::int8_t* panels, const matrix from,
                                       const matmul_sizes sizes) {
  for (index_t column = 0; column < sizes.columns; ++column) {
    std::int8_t* to = panels + column / simd::dot_panel * sizes.panel_bytes() +
                      column % simd::dot_panel * simd::dot_step;
    const std::int8_t* const own = from.data + column * from.column_stride;
    index_t k = 0;
    for (; k + simd::dot_step <= sizes.depth; k += simd::dot_step) {
      if (from.row_stride == 1) {
        __builtin_memcpy(to, own + k, simd::dot_step);
      } else {
        ETCH_UNROLL
        for (index_t at = 0; at < simd::dot_step; ++at) to[at] = own[(k + at) * from.row_stride];
      }
      to += simd::dot_step * simd::dot_panel;
    }
    for (; k < sizes.depth; ++k) *to++ = own[k * from.row_stride];
  }
}

// Gives the sum of the centred values.
template <class Backend, bool IsContiguous>
ETCH_INLINE std::int32_t centre_row(std::int16_t* to, const std::int8_t* from, index_t stride,
                                    index_t length, std::int32_t zero) {
  std::int32_t sum = 0;
  fixed::along_row<Backend, IsContiguous>(length, [&](auto lanes, index_t at) ETCH_LAMBDA {
    using W = decltype(lanes);
    const W centred = W::load(from + at * stride) - W::splat(zero);
    centred.store(to + at);
    sum += static_cast<std::int32_t>(centred.total());
  });
  return sum;
}

// The result is row-major.
template <class Backend, index_t Unroll>
ETCH_NOINLINE void multiply_matrices(std::int8_t* result, const matrix left, const matrix right,
                                     const matmul_sizes sizes,
                                     const quantised::matrix_product terms, void* scratch) {
  auto* const panels = static_cast<std::int8_t*>(scratch);
  auto* const row = static_cast<std::int16_t*>(static_cast<void*>(panels + sizes.row_offset()));
  auto* const sums = static_cast<std::int32_t*>(static_cast<void*>(panels + sizes.sums_offset()));
  pack_columns(panels, right, sizes);
  for (index_t y = 0; y < sizes.rows; ++y, result += sizes.columns) {
    const std::int8_t* const from = left.data + y * left.row_stride;
    const std::int32_t row_sum =
        left.column_stride == 1
            ? centre_row<Backend, true>(row, from, 1, sizes.depth, terms.left_zero)
            : centre_row<Backend, false>(row, from, left.column_stride, sizes.depth,
                                         terms.left_zero);
    // These zeros cancel whatever lies in the panels' padding.
    for (index_t k = sizes.depth; k < sizes.steps() * simd::dot_step; ++k) row[k] = 0;
    Backend::arrange(row, sizes.steps());
    int16::multiply_row<Backend, Unroll>(sums, row, panels, sizes.steps(), sizes.panels(),
                                         sizes.panel_bytes());
    const quantised::centring centred{terms.unit, -row_sum * terms.right_zero * terms.unit};
    fixed::along_row<Backend>(sizes.columns, [&](auto lanes, index_t at) ETCH_LAMBDA {
      using W = decltype(lanes);
      terms.result.store(result + at,
                         W::high(centred(W::load(sums + at)), W::splat(terms.multiplier)));
    });
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
#endif  // ETCH_KERNELS_QUANTISED_MATMUL_HPP

#ifndef ETCH_KERNELS_QUANTISED_RESIZE_HPP
#define ETCH_KERNELS_QUANTISED_RESIZE_HPP
// Linear and cubic Resize over two axes in integers. Input rows are blended into one line, which
// keeps its fraction, and the line's pixels into results, so there is one rounding.

namespace etch::ETCH_BUILD::quantised {

struct resizing {
  centring input;
  std::int32_t multiplier;  // what a weight of 1 along the width is
  rounding result;

  // The real weights of one output have magnitudes that add up to no more than this.
  static constexpr double heaviest = 1.99;

  [[nodiscard]] static constexpr std::int32_t row_weight(double real) {
    return static_cast<std::int32_t>(kernels::int8::nearest_integer(real * 0x1p30));
  }
  [[nodiscard]] constexpr std::int32_t column_weight(double real) const {
    return static_cast<std::int32_t>(kernels::int8::nearest_integer(real * multiplier));
  }
};

// For an input of T. `result.is_fine()` says whether the scales allow it.
template <class T>
constexpr resizing resizing_for(scaling input, scaling output) {
  const centring centred = kernels::fixed::centring_for(input.zero, sizeof(T));
  const double factor = double{input.scale} / output.scale;
  const kernels::fixed::multipliers of(centred.unit / 4.0, factor * resizing::heaviest);
  return {centred, of(factor), {of.bits, output.zero}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// For each output along an axis, the positions of its Count taps and their weights.
template <index_t Count>
struct taps {
  const std::int32_t* positions;
  const std::int32_t* weights;
  index_t outputs;
};

// Calls `finish(at, sum)` with the weighted sums of runs that start `step` times a position in.
template <class Backend, index_t Count, class T, class Read, class Finish>
ETCH_INLINE void blend(const T* from, index_t step, const taps<Count>& along, index_t output,
                       index_t length, Read read, Finish finish) {
  const T* runs[Count];
  std::int32_t weights[Count];
  ETCH_UNROLL
  for (index_t tap = 0; tap < Count; ++tap) {
    runs[tap] = from + along.positions[output * Count + tap] * step;
    weights[tap] = along.weights[output * Count + tap];
  }
  along_row<Backend>(length, [&](auto lanes, index_t at) ETCH_LAMBDA {
    using W = decltype(lanes);
    W sum = W::high(read(W::load(runs[0] + at)), W::splat(weights[0]));
    ETCH_UNROLL
    for (index_t tap = 1; tap < Count; ++tap)
      sum = sum + W::high(read(W::load(runs[tap] + at)), W::splat(weights[tap]));
    finish(at, sum);
  });
}

// One row-major image of (rows, width, channels). `line` has room for one of its rows.
template <class Backend, class T, class Input, index_t RowTaps, index_t ColumnTaps, class Channels>
ETCH_NOINLINE void resize_image(T* to, const Input* image, index_t width, Channels channels,
                                const taps<RowTaps> down, const taps<ColumnTaps> across,
                                const quantised::resizing terms, std::int32_t* line) {
  for (index_t y = 0; y < down.outputs; ++y) {
    blend<Backend>(image, width * channels, down, y, width * channels, terms.input,
                   [&](index_t at, auto sum) ETCH_LAMBDA { sum.store(line + at); });
    for (index_t x = 0; x < across.outputs; ++x, to += channels) {
      blend<Backend>(
          line, channels, across, x, channels, [](auto blended) ETCH_LAMBDA { return blended; },
          [&](index_t at, auto sum) ETCH_LAMBDA { terms.result.store(to + at, sum); });
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels::fixed
#endif  // ETCH_KERNELS_QUANTISED_RESIZE_HPP

namespace etch::ETCH_BUILD::quantised {

constexpr index_t matmul_scratch(index_t depth, index_t columns) {
  return kernels::int8::matmul_sizes{1, depth, columns}.scratch();
}

// The int8 operands have the result's rank and any strides. Their leading axes broadcast.
template <class Backend = simd::native, class Output, class Left, class Right, index_t Bytes>
void matmul(Output&& output, const Left& left, const Right& right, const matrix_product& terms,
            scratch<Bytes> space) {
  constexpr int down = rank_of<Output> - 2;
  constexpr int across = down + 1;
  static_assert(down >= 0 && rank_of<Left> == down + 2 && rank_of<Right> == down + 2,
                "etch: quantised::matmul takes tensors of one rank, which is at least 2");
  static_assert(detail::are_bytes<Output, Left, Right>());
  constexpr index_t depth = shape_of<Right>::extents[down];
  constexpr kernels::int8::matmul_sizes largest{1, bound_of(depth),
                                                bound_of(shape_of<Right>::extents[across])};
  static_assert(Bytes >= largest.scratch(), "etch: the scratch is too small");
  constexpr index_t unroll = is_bounded(depth) ? 1 : kernels::fixed::unrolling(largest.steps());

  auto result = detail::dense_output(output);
  const auto a = detail::strided_span_of<const std::int8_t>(left);
  const auto b = detail::strided_span_of<const std::int8_t>(right);
  const rules::outcome expected = rules::matmul(a.extents, b.extents);
  if (!expected.ok || !(expected.extents == result.extents)) fault(status::size_mismatch);
  if (!terms.result.is_fine()) fault(status::invalid_value);
  if (element_count(result.extents) == 0) return;
  const kernels::int8::matmul_sizes sizes{a.extents[down], a.extents[across], b.extents[across]};
  dims position{across + 1};
  const auto matrix_of = [&](const detail::strided<const std::int8_t>& all) {
    const std::int8_t* data = all.data;
    for (int axis = 0; axis < down; ++axis)
      data += all.extents[axis] == 1 ? 0 : position[axis] * all.strides[axis];
    return kernels::int8::matrix{data, all.strides[down], all.strides[across]};
  };
  constexpr dims batch_axes = row_major_order::of(down);
  do {
    kernels::int8::multiply_matrices<simd::fixed_point<typename Backend::integers>, unroll>(
        result.data, matrix_of(a), matrix_of(b), sizes, terms, space.memory);
    result.data += sizes.rows * sizes.columns;
  } while (detail::advance(position, result.extents, batch_axes));
}

// Along the last axis, of int8 or int16. `gains` and `offsets` have what `terms.gain` and
// `terms.offset` give for each position. The output may be the input itself.
template <class Backend = simd::native, class Output, class Input, class Gains, class Offsets>
void layer_norm(Output&& output, const Input& input, const Gains& gains, const Offsets& offsets,
                const normalisation& terms) {
  constexpr index_t length = shape_of<Gains>::capacity;
  static_assert(detail::is_stored<dtype_of<Output>> && detail::is_stored<dtype_of<Input>>,
                "etch: this operator takes int8 or int16");
  static_assert(shape_of<Input>::extents[rank_of<Input> - 1] == length && length > 0 &&
                    shape_of<Offsets>::capacity == length,
                "etch: quantised::layer_norm takes a gain and an offset for each position");
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(input);
  if (!(to.extents == from.extents)) fault(status::size_mismatch);
  if (!terms.result.is_fine()) fault(status::invalid_value);
  for (index_t at = 0, count = element_count(from.extents); at < count; at += length) {
    kernels::fixed::normalise_row<simd::fixed_point<typename Backend::integers>>(
        to.data + at, from.data + at, length, detail::dense_input(gains).data,
        detail::dense_input(offsets).data, terms);
  }
}

// The int8 averages, as `average_pool` gives them, of Count values whose sums are in `sums`.
template <index_t Count, class Output, class Sums>
void mean_of_sums(Output&& output, const Sums& sums, const averaging& terms) {
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(sums);
  if (!(to.extents == from.extents)) fault(status::size_mismatch);
  constexpr auto count = static_cast<std::int32_t>(Count);
  for (index_t at = 0, end = element_count(from.extents); at < end; ++at) {
    to.data[at] = static_cast<std::int8_t>(
        kernels::int8::average<Count>(from.data[at] - count * terms.input_zero, count, terms));
  }
}

constexpr index_t resize_scratch(index_t width, index_t channels) {
  return scratch_for<std::int32_t>(width * channels);
}

// Of int8 or int16 (batch, height, width, channels). Each axis has the positions that `resize_taps`
// gives, and its weights as `terms.row_weight` or `terms.column_weight` gives them.
template <class Backend = simd::native, class Output, class Input, class Rows, class RowWeights,
          class Columns, class ColumnWeights, index_t Bytes>
void resize(Output&& output, const Input& input, const Rows& rows, const RowWeights& row_weights,
            const Columns& columns, const ColumnWeights& column_weights, const resizing& terms,
            scratch<Bytes> space) {
  constexpr dims declared = shape_of<Input>::extents;
  static_assert(detail::is_stored<dtype_of<Output>> && detail::is_stored<dtype_of<Input>>,
                "etch: this operator takes int8 or int16");
  static_assert(declared.rank == 4 && !is_bounded(declared[2]) && !is_bounded(declared[3]),
                "etch: quantised::resize takes four axes, of which the last two are static");
  static_assert(Bytes >= resize_scratch(declared[2], declared[3]),
                "etch: the scratch is too small");
  const auto taps_of = [](const auto& positions, const auto& weights) {
    const auto table = detail::dense_input(positions);
    return kernels::fixed::taps<shape_of<decltype(positions)>::extents[1]>{
        table.data, detail::dense_input(weights).data, table.extents[0]};
  };
  const auto down = taps_of(rows, row_weights);
  const auto across = taps_of(columns, column_weights);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(input);
  if (!(to.extents == dims{4, {from.extents[0], down.outputs, across.outputs, declared[3]}}))
    fault(status::size_mismatch);
  if (!terms.result.is_fine()) fault(status::invalid_value);
  for (index_t image = 0; image < from.extents[0]; ++image) {
    kernels::fixed::resize_image<simd::fixed_point<typename Backend::integers>>(
        to.data + image * down.outputs * across.outputs * declared[3],
        from.data + image * from.extents[1] * declared[2] * declared[3], declared[2],
        std::integral_constant<index_t, declared[3]>{}, down, across, terms,
        static_cast<std::int32_t*>(space.memory));
  }
}

}  // namespace etch::ETCH_BUILD::quantised
#endif  // ETCH_OPS_QUANTISED_ROUTINES_HPP

#ifndef ETCH_OPS_QUANTISED_WIDE_HPP
#define ETCH_OPS_QUANTISED_WIDE_HPP
// Element-wise layers whose operands and results may be int8 or int16. They broadcast.

#ifndef ETCH_KERNELS_QUANTISED_WIDE_ELEMENTWISE_HPP
#define ETCH_KERNELS_QUANTISED_WIDE_ELEMENTWISE_HPP
// Element-wise layers whose operands or results may be int16: their integer constants, and their
// work on one vector.

namespace etch::ETCH_BUILD::quantised::wide {

// A tensor's scaling, and the size of its elements.
struct operand {
  scaling by;
  index_t bytes = 2;

  [[nodiscard]] constexpr centring centred() const {
    return kernels::fixed::centring_for(by.zero, bytes);
  }
};

// In each of these, `result.is_fine()` says whether the scales allow a result within a step.
struct addition {
  centring a, b;
  std::int32_t left, right;
  rounding result;

  template <class W>
  [[nodiscard]] ETCH_INLINE W steps(W x, W y) const {
    return W::high(a(x), W::splat(left)) + W::high(b(y), W::splat(right));
  }
};

// A negative scale subtracts.
constexpr addition addition_for(operand a, operand b, scaling output) {
  using kernels::fixed::magnitude;
  const double left = double{a.by.scale} / output.scale / a.centred().unit;
  const double right = double{b.by.scale} / output.scale / b.centred().unit;
  const kernels::fixed::multipliers of(1, magnitude(left) + magnitude(right));
  return {a.centred(), b.centred(), of(left), of(right), {of.bits, output.zero}};
}

struct multiplication {
  centring a, b;
  std::int32_t multiplier;
  rounding result;

  template <class W>
  [[nodiscard]] ETCH_INLINE W steps(W x, W y) const {
    return W::high(W::high(a(x), b(y)), W::splat(multiplier));
  }
};

constexpr multiplication multiplication_for(operand a, operand b, scaling output) {
  const double factor = double{a.by.scale} * b.by.scale / output.scale;
  const kernels::fixed::multipliers of(0x1p-32 * a.centred().unit * b.centred().unit, factor);
  return {a.centred(), b.centred(), of(factor), {of.bits, output.zero}};
}

// PRelu. Its second operand is the slopes, as `slope` gives them.
struct rectification {
  static constexpr double steepest = 4;  // no slope is larger in magnitude

  centring a;
  std::int32_t multiplier;
  rounding result;

  template <class W>
  [[nodiscard]] ETCH_INLINE W steps(W x, W slopes) const {
    const W centred = a(x);
    return W::high(W::max(centred, W::splat(0)), W::splat(multiplier)) +
           W::high(W::min(centred, W::splat(0)), slopes);
  }
  [[nodiscard]] constexpr std::int32_t slope(double real) const {
    return static_cast<std::int32_t>(kernels::int8::nearest_integer(real * multiplier));
  }
};

constexpr rectification rectification_for(operand a, scaling output) {
  const double factor = double{a.by.scale} / output.scale;
  const kernels::fixed::multipliers of(a.centred().unit, factor * rectification::steepest);
  return {a.centred(), of(factor), {of.bits, output.zero}};
}

// A function of an int16 is a line through knots. The input's range is cut into segments, each with
// as many even pieces as its bends need. A table has each segment's first knot and its number of
// pieces, and then the knots.
inline constexpr std::int32_t segment_bits = 10;
inline constexpr std::int32_t segment_length = 1 << segment_bits;
inline constexpr std::int32_t segment_count = 65536 / segment_length;

template <class W>
ETCH_INLINE constexpr W between_knots(const std::int16_t* table, W first, W pieces, W offset) {
  const W position = offset * pieces;
  const W knot = first + (position >> segment_bits);
  const W before = W::gather(table, knot);
  const W rise = (W::gather(table + 1, knot) - before) * (position & W::splat(segment_length - 1));
  return before + ((rise + W::splat(segment_length / 2)) >> segment_bits);
}

template <class W>
ETCH_INLINE constexpr W interpolated(const std::int16_t* table, W stored) {
  const W segment = stored >> segment_bits;
  return between_knots(table, W::gather(table + segment_count / 2, segment),
                       W::gather(table + segment_count * 3 / 2, segment),
                       stored & W::splat(segment_length - 1));
}

// Writes the table of `result_of(stored)`, which is asked about -32768 to 32768. It is within a
// step of that for every input. Gives its size, or 0 if it would pass `capacity`.
template <class Function>
constexpr index_t tabulate(std::int16_t* table, index_t capacity, Function result_of) {
  using W = simd::fixed_scalar<>;
  std::int32_t first = 2 * segment_count;
  for (std::int32_t segment = 0; segment < segment_count; ++segment) {
    const std::int32_t start = segment * segment_length - 32768;
    std::int32_t pieces = 1;
    for (;; pieces *= 2) {
      if (first + pieces >= min_of(capacity, 32767)) return 0;
      for (std::int32_t knot = 0; knot <= pieces; ++knot) {
        table[first + knot] =
            static_cast<std::int16_t>(result_of(start + knot * (segment_length / pieces)));
      }
      // A line that is always a step off would bias the result, so the errors' sum counts too.
      bool is_close = true;
      std::int32_t drift = 0;
      for (std::int32_t offset = 0; is_close && offset < segment_length; ++offset) {
        const std::int32_t error =
            between_knots(table, W{first}, W{pieces}, W{offset}).raw - result_of(start + offset);
        is_close = error >= -1 && error <= 1;
        drift += error;
      }
      if (is_close && 2 * drift <= segment_length && -2 * drift <= segment_length) break;
    }
    table[segment] = static_cast<std::int16_t>(first);
    table[segment_count + segment] = static_cast<std::int16_t>(pieces);
    first += pieces;  // its last knot is the next one's first
  }
  return first + 1;
}

}  // namespace etch::ETCH_BUILD::quantised::wide
#endif  // ETCH_KERNELS_QUANTISED_WIDE_ELEMENTWISE_HPP

namespace etch::ETCH_BUILD {

namespace detail {

template <class T, class A, class B>
struct wide_combined_rows {
  using value_type = T;

  template <class Integers, class Modes, class Terms, class EachRow>
  ETCH_INLINE static void run(const Terms& terms, EachRow each_row) {
    constexpr bool regular =
        Modes::of[0] == access::contiguous && is_regular(Modes::of[1]) && is_regular(Modes::of[2]);
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const A> a(row(1));
      const element_row<const B> b(row(2));
      const element_row<T> results(to);
      kernels::fixed::along_row<simd::fixed_point<Integers>, regular>(
          length, [&](auto lanes, index_t at) ETCH_LAMBDA {
            using W = decltype(lanes);
            terms.result.store(&results[at], terms.steps(a.template load<W, Modes::of[1]>(at),
                                                         b.template load<W, Modes::of[2]>(at)));
          });
    });
  }
};

template <class T>
struct interpolated_rows {
  using value_type = T;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<std::int16_t> table, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const std::int16_t> from(row(1));
      const element_row<T> results(to);
      kernels::fixed::along_row<simd::fixed_point<Integers>, is_contiguous<Modes>>(
          length, [&](auto lanes, index_t at) ETCH_LAMBDA {
            using W = decltype(lanes);
            const W found = quantised::wide::interpolated(table.entries, W::load(&from[at]));
            if constexpr (sizeof(T) == 1) {
              quantised::rounding{8, 0}.store(&results[at], found);
            } else {
              found.store(&results[at]);
            }
          });
    });
  }
};

template <class T, class Terms, class A, class B>
ETCH_INLINE auto combine_wide(const Terms& terms, A&& a, B&& b) {
  static_assert(is_stored<T> && is_stored<dtype_of<A>>, "etch: this operator takes int8 or int16");
  if (!terms.result.is_fine()) fault(status::invalid_value);
  return by_rows<wide_combined_rows<T, dtype_of<A>, dtype_of<B>>, -1>(terms, static_cast<A&&>(a),
                                                                      static_cast<B&&>(b));
}

}  // namespace detail

namespace quantised::wide {

template <class T = std::int16_t, class A, class B>
ETCH_INLINE auto add(A&& a, B&& b, const addition& terms) {
  static_assert(detail::is_stored<dtype_of<B>>, "etch: this operator takes int8 or int16");
  return detail::combine_wide<T>(terms, static_cast<A&&>(a), static_cast<B&&>(b));
}

template <class T = std::int16_t, class A, class B>
ETCH_INLINE auto multiply(A&& a, B&& b, const multiplication& terms) {
  static_assert(detail::is_stored<dtype_of<B>>, "etch: this operator takes int8 or int16");
  return detail::combine_wide<T>(terms, static_cast<A&&>(a), static_cast<B&&>(b));
}

// PRelu. `slopes` are what `terms.slope` gives.
template <class T = std::int16_t, class Operand, class Slopes>
ETCH_INLINE auto leaky_relu(Operand&& operand, Slopes&& slopes, const rectification& terms) {
  static_assert(std::is_same_v<dtype_of<Slopes>, std::int32_t>, "etch: the slopes are int32");
  return detail::combine_wide<T>(terms, static_cast<Operand&&>(operand),
                                 static_cast<Slopes&&>(slopes));
}

// Any function of an int16. `table` is what `tabulate` wrote. For a result of int8, it counts
// 256ths of a step.
template <class T = std::int16_t, class Operand>
ETCH_INLINE auto interpolate(Operand&& operand, const std::int16_t* table) {
  static_assert(std::is_same_v<dtype_of<Operand>, std::int16_t>, "etch: interpolate takes int16");
  return detail::by_rows<detail::interpolated_rows<T>, -1>(
      detail::table_pointer<std::int16_t>{table}, static_cast<Operand&&>(operand));
}

}  // namespace quantised::wide
}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_QUANTISED_WIDE_HPP

#ifndef ETCH_OPS_RANDOM_HPP
#define ETCH_OPS_RANDOM_HPP
// Random numbers. Each is a hash of a key and its own position, so a loop of them vectorises, needs
// only 32-bit multiplications, and gives the same bits on every core. It is not for cryptography.

namespace etch::ETCH_BUILD {

namespace detail {

// The finalisers of SplitMix64 and MurmurHash3: bijections in which every bit affects every other.
constexpr std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}
ETCH_INLINE constexpr std::uint32_t scrambled(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16U)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13U)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16U);
}

// In [0, 1), with as many random bits as T has digits.
template <class T>
ETCH_INLINE constexpr T uniform_at(std::uint64_t key, std::uint32_t position) {
  const auto word = [key](std::uint32_t number) ETCH_LAMBDA {
    return scrambled(scrambled(number + static_cast<std::uint32_t>(key)) ^
                     static_cast<std::uint32_t>(key >> 32U));
  };
  if constexpr (std::is_same_v<T, float>) {
    return convert<float>(static_cast<std::int32_t>(word(position) >> 8U)) * 0x1p-24F;
  } else {
    const std::uint64_t bits = std::uint64_t{word(2 * position)} << 32U | word(2 * position + 1);
    return static_cast<double>(bits >> 11U) * 0x1p-53;
  }
}

template <class T>
ETCH_NOINLINE void fill_uniform(T* to, index_t count, std::uint64_t key) {
  // At -O2, GCC vectorises only a loop of known length.
  constexpr std::uint32_t block = 16;
  std::uint32_t done = 0;
  for (; count >= index_t{block}; count -= index_t{block}, done += block, to += block) {
    for (std::uint32_t lane = 0; lane < block; ++lane) to[lane] = uniform_at<T>(key, done + lane);
  }
  for (; count > 0; --count) *to++ = uniform_at<T>(key, done++);
}

// The class at which the running sum of `shares` passes `draw`.
template <class T>
ETCH_NOINLINE index_t class_of_draw(const T* shares, index_t classes, T draw) {
  // Rounding can leave the total short of the draw, which then goes to the last possible class.
  index_t chosen = 0;
  T total = 0;
  for (index_t at = 0; at < classes && total <= draw; ++at) {
    if (!(shares[at] > 0)) continue;
    chosen = at;
    total += shares[at];
  }
  return chosen;
}

}  // namespace detail

// Fills floats or doubles with numbers in [0, 1). `generator` is a tensor of two uint64: a seed,
// and a count of the calls so far. Each `stream` gives other numbers from the same generator.
template <class Destination, class Generator>
ETCH_INLINE void random_uniform(Destination&& destination, Generator&& generator,
                                std::uint32_t stream = 0) {
  static_assert(std::is_floating_point_v<dtype_of<Destination>>,
                "etch: random_uniform fills floats or doubles");
  static_assert(std::is_same_v<shape_of<Generator>, shape<2>>,
                "etch: a generator is a tensor of two uint64");
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
  std::uint64_t* const state = detail::dense_output(generator).data;
  const std::uint64_t origin = detail::scrambled(state[0]) ^ stream;
  const std::uint64_t key = detail::scrambled(origin + ++state[1] * golden_ratio);
  const auto to = detail::dense_output(destination);
  detail::fill_uniform(to.data, element_count(to.extents), key);
}

// Turns `draws` in [0, 1), which are (batch, sample), into classes that have the given
// `probabilities`, which are (batch, class).
template <class Classes, class Probabilities, class Draws>
[[nodiscard]] ETCH_INLINE status pick_classes(Classes&& classes, const Probabilities& probabilities,
                                              const Draws& draws) {
  const auto shares = detail::dense_input(probabilities);
  const auto from = detail::dense_input(draws);
  const auto to = detail::dense_output(classes);
  if (to.extents != from.extents || shares.extents[0] != from.extents[0])
    return status::size_mismatch;
  const index_t choices = shares.extents[1];
  for (index_t at = 0; at < element_count(from.extents); ++at) {
    const auto* const row = shares.data + at / from.extents[1] * choices;
    const index_t chosen = detail::class_of_draw(row, choices, from.data[at]);
    if (choices == 0 || !(row[chosen] > 0)) return status::invalid_value;
    to.data[at] = static_cast<dtype_of<Classes>>(chosen);
  }
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_RANDOM_HPP

#ifndef ETCH_OPS_REGIONS_HPP
#define ETCH_OPS_REGIONS_HPP
// Pooling over regions of interest. The channels are last:
//   pooled    (regions, height, width, channels)
//   image     (batch, height, width, channels)
//   boxes     (regions, 4): left, top, right and bottom, in the image's pixels
//   items     (regions): the image of the batch that each region is in

#ifndef ETCH_OPS_SAMPLE_HPP
#define ETCH_OPS_SAMPLE_HPP
// Reads an image between its pixels, at points that are data: the core of GridSample and of
// deformable convolution. The channels are last, so each tap is a run of vectors.

namespace etch::ETCH_BUILD {

// Each is its number of taps along an axis.
enum class interpolation { nearest = 1, linear = 2, cubic = 4 };

// What lies outside the image. A reflection is about the outer pixels' centres or their far edges.
enum class outside { zeros, border, reflect_at_centres, reflect_at_edges };

namespace detail {

// The floor of a coordinate. One that is huge or NaN gives a place far outside any image.
template <class T>
ETCH_INLINE index_t whole_coordinate(T value) {
  constexpr T far = 0x1p29;
  const T near = value > far ? far : value > -far ? value : -far;
  const auto whole = static_cast<index_t>(near);
  return whole - (static_cast<T>(whole) > near ? 1 : 0);
}

// The pixel that stands at `position`, or -1 for a zero.
constexpr index_t pixel_at(index_t position, index_t extent, outside rule) {
  if (position >= 0 && position < extent) return position;
  if (rule == outside::zeros || extent == 0) return -1;
  if (rule == outside::border || extent == 1) return position < 0 ? 0 : extent - 1;
  const index_t doubled = rule == outside::reflect_at_edges ? 1 : 0;
  const index_t period = 2 * (extent - 1 + doubled);
  const index_t phase = position - floor_div(position, period) * period;
  return phase < extent ? phase : period - doubled - phase;
}

template <int Taps, class T>
ETCH_INLINE T tap_weight(T distance) {
  if constexpr (Taps == 1) {
    return 1;
  } else if constexpr (Taps == 2) {
    return 1 - distance;
  } else {
    constexpr T a = -0.75;
    return distance < 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                        : a * (distance - 1) * (distance - 2) * (distance - 2);
  }
}

template <class V, int Taps, int Axes, class T>
ETCH_NOINLINE void sample_points(const dense_span<T>& to, const dense_span<const T>& image,
                                 const T* points, outside rule) {
  const index_t channels = image.extents[Axes + 1];
  const index_t image_size = split_at(image.extents, 0).inner;
  int corners = 1;
  for (int axis = 0; axis < Axes; ++axis) corners *= Taps;
  for (index_t point = 0; point < to.extents[0] * to.extents[1]; ++point) {
    index_t pixels[Axes][Taps];
    T weights[Axes][Taps];
    for (int axis = 0; axis < Axes; ++axis) {
      const T coordinate = Taps == 1 ? simd::nearest(*points++) : *points++;
      const index_t whole = whole_coordinate(coordinate);
      const T fraction = simd::clamp(coordinate - static_cast<T>(whole), 0.0F, 1.0F);
      for (int tap = 0; tap < Taps; ++tap) {
        const int offset = tap - (Taps - 1) / 2;
        pixels[axis][tap] = pixel_at(whole + offset, image.extents[axis + 1], rule);
        weights[axis][tap] = tap_weight<Taps>(simd::abs(static_cast<T>(offset) - fraction));
      }
    }
    T* const sums = to.data + point * channels;
    fill_elements(sums, T{}, channels);
    for (int corner = 0; corner < corners; ++corner) {
      index_t pixel = 0;
      T weight = 1;
      for (int axis = 0, rest = corner; axis < Axes && pixel >= 0; ++axis, rest /= Taps) {
        const index_t own = pixels[axis][rest % Taps];
        pixel = own < 0 ? -1 : pixel * image.extents[axis + 1] + own;
        weight *= weights[axis][rest % Taps];
      }
      if (pixel < 0) continue;
      const T* const source = image.data + point / to.extents[1] * image_size + pixel * channels;
      simd::for_each_vector<V>(channels, [&](index_t at, auto count) ETCH_LAMBDA {
        const V sum = simd::load<V>(sums + at, count);
        simd::store(sums + at, simd::fma(simd::load<V>(source + at, count), V(weight), sum), count);
      });
    }
  }
}

}  // namespace detail

//   samples   (batch, points, channels)
//   image     (batch, spatial..., channels)
//   points    (batch, points, spatial axes), in pixels, with 0 at the centre of the first
template <class Backend, interpolation Mode, outside Rule, class Samples, class Image, class Points>
ETCH_INLINE void sample(Samples&& samples, const Image& image, const Points& points) {
  using V = simd::vector_of<Backend, dtype_of<Image>>;
  detail::sample_points<V, static_cast<int>(Mode), rank_of<Image> - 2>(
      detail::dense_output(samples), detail::dense_input(image), detail::dense_input(points).data,
      Rule);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_SAMPLE_HPP

namespace etch::ETCH_BUILD {

namespace detail {

// Calls `pool(bin, image, box, row, column)` for each bin, which has been set to zero.
template <class T, class Pool>
ETCH_INLINE status for_each_bin(const dense_span<T>& to, const dense_span<const T>& image,
                                const T* boxes, const std::int64_t* items, Pool pool) {
  // A box this far out is a fault upstream, and sampling it would take all but for ever.
  constexpr T farthest = 0x1p14;
  fill_elements(to.data, T{}, element_count(to.extents));
  T* bin = to.data;
  for (index_t region = 0; region < to.extents[0]; ++region, boxes += 4) {
    if (items[region] < 0 || items[region] >= image.extents[0]) return status::index_out_of_range;
    for (int edge = 0; edge < 4; ++edge) {
      if (!(simd::abs(boxes[edge]) <= farthest)) return status::invalid_value;
    }
    const T* own = image.data + items[region] * split_at(image.extents, 0).inner;
    for (index_t row = 0; row < to.extents[1]; ++row) {
      for (index_t column = 0; column < to.extents[2]; ++column, bin += to.extents[3])
        pool(bin, own, boxes, row, column);
    }
  }
  return status::ok;
}

// One axis of a bin of RoiAlign.
template <class T>
struct aligned_bin {
  T start;
  T size;
  index_t samples;
  index_t extent;

  aligned_bin(T low, T high, index_t bin, index_t bins, index_t pixels, index_t ratio, bool centred)
      : size(quotient(centred ? high - low : simd::at_least(high - low, T{1}),
                      static_cast<T>(bins))),
        samples(ratio > 0 ? ratio : max_of(-whole_coordinate(-size), 0)),
        extent(pixels) {
    start = low - (centred ? T{0.5} : T{0}) + static_cast<T>(bin) * size;
  }

  struct taps {
    index_t pixels[2];
    T weights[2];
  };

  // A sample within a pixel of the image takes the border's value; one further out is zero.
  [[nodiscard]] taps operator[](index_t sample) const {
    const T at = start + (static_cast<T>(sample) + T{0.5}) * size / static_cast<T>(samples);
    if (at < -1 || at > static_cast<T>(extent)) return {};
    const T inside = simd::at_most(simd::at_least(at, T{0}), static_cast<T>(extent - 1));
    const index_t low = min_of(whole_coordinate(inside), extent - 1);
    const T fraction = inside - static_cast<T>(low);
    return {{low, min_of(low + 1, extent - 1)}, {1 - fraction, fraction}};
  }
};

template <bool Max, class T>
ETCH_NOINLINE status align_regions(const dense_span<T>& to, const dense_span<const T>& image,
                                   const T* boxes, const std::int64_t* items, index_t ratio,
                                   bool centred) {
  const index_t channels = image.extents[3];
  const auto pool = [&](T* bin, const T* pixels, const T* box, index_t row, index_t column) {
    const aligned_bin<T> rows(box[1], box[3], row, to.extents[1], image.extents[1], ratio, centred);
    const aligned_bin<T> columns(box[0], box[2], column, to.extents[2], image.extents[2], ratio,
                                 centred);
    const index_t samples = rows.extent * columns.extent == 0 ? 0 : rows.samples * columns.samples;
    for (index_t sample = 0; sample < samples; ++sample) {
      const auto down = rows[sample / columns.samples];
      const auto across = columns[sample % columns.samples];
      for (int corner = 0; corner < 4; ++corner) {
        const T weight = down.weights[corner / 2] * across.weights[corner % 2] /
                         static_cast<T>(Max ? 1 : samples);
        const T* source =
            pixels +
            (down.pixels[corner / 2] * columns.extent + across.pixels[corner % 2]) * channels;
        const bool first = sample == 0 && corner == 0;
        for (index_t at = 0; at < channels; ++at) {
          const T term = source[at] * weight;
          bin[at] = !Max ? bin[at] + term : first ? term : simd::at_least(bin[at], term);
        }
      }
    }
  };
  return for_each_bin(to, image, boxes, items, pool);
}

// The pixels of one axis of a bin of MaxRoiPool. A box's edges are rounded, and both are inside it.
struct whole_bin {
  index_t begin;
  index_t end;

  template <class T>
  whole_bin(T low, T high, index_t bin, index_t bins, index_t pixels) {
    const auto rounded = [](T edge) {
      return whole_coordinate(simd::abs(edge) + T{0.5}) * (edge < 0 ? -1 : 1);
    };
    const index_t size = max_of(rounded(high) - rounded(low) + 1, 1);
    begin = max_of(rounded(low) + bin * size / bins, 0);
    end = min_of(rounded(low) + ceil_div((bin + 1) * size, bins), pixels);
  }
};

template <class T>
ETCH_NOINLINE status pool_regions(const dense_span<T>& to, const dense_span<const T>& image,
                                  const T* boxes, const std::int64_t* items) {
  const index_t channels = image.extents[3];
  const auto pool = [&](T* bin, const T* pixels, const T* box, index_t row, index_t column) {
    const whole_bin rows(box[1], box[3], row, to.extents[1], image.extents[1]);
    const whole_bin columns(box[0], box[2], column, to.extents[2], image.extents[2]);
    for (index_t y = rows.begin; y < rows.end; ++y) {
      for (index_t x = columns.begin; x < columns.end; ++x) {
        const T* source = pixels + (y * image.extents[2] + x) * channels;
        const bool first = y == rows.begin && x == columns.begin;
        for (index_t at = 0; at < channels; ++at)
          bin[at] = first ? source[at] : simd::at_least(bin[at], source[at]);
      }
    }
  };
  return for_each_bin(to, image, boxes, items, pool);
}

}  // namespace detail

// Each bin takes `ratio` samples along each axis, or about one per pixel if that is 0. If
// `centred`, a pixel's centre is half a pixel past its index. Max takes the largest of the samples'
// four weighted corners, as ONNX's tests do.
template <bool Max, class Pooled, class Image, class Boxes, class Items>
[[nodiscard]] ETCH_INLINE status roi_align(Pooled&& pooled, const Image& image, const Boxes& boxes,
                                           const Items& items, index_t ratio, bool centred) {
  return detail::align_regions<Max>(detail::dense_output(pooled), detail::dense_input(image),
                                    detail::dense_input(boxes).data,
                                    detail::dense_input(items).data, ratio, centred);
}

// A bin that holds no pixel is zero.
template <class Pooled, class Image, class Boxes, class Items>
[[nodiscard]] ETCH_INLINE status max_roi_pool(Pooled&& pooled, const Image& image,
                                              const Boxes& boxes, const Items& items) {
  return detail::pool_regions(detail::dense_output(pooled), detail::dense_input(image),
                              detail::dense_input(boxes).data, detail::dense_input(items).data);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_REGIONS_HPP

#ifndef ETCH_OPS_RESIZE_HPP
#define ETCH_OPS_RESIZE_HPP
// Resizing, one axis at a time. Every mode of ONNX's Resize is separable, so each is a table of
// taps per axis, and one loop applies any table to tensors in any order.

#ifndef ETCH_CORE_RESIZE_RULES_HPP
#define ETCH_CORE_RESIZE_RULES_HPP
// Which inputs each output of a resized axis is made from, and with what weights. The importer
// tabulates these where the lengths are fixed, and the running model does where they are not.

namespace etch::ETCH_BUILD::rules {

// The names are those of the attributes of ONNX's Resize.
enum class coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel_for_nn,
  align_corners,
  asymmetric,
  tf_crop_and_resize,
};

enum class sampling { round_prefer_floor, round_prefer_ceil, floor, ceil, linear, cubic };

constexpr index_t floor_of(double value) {
  constexpr double far = 0x1p30 * 1.9;
  const auto whole = static_cast<index_t>(value > far ? far : value > -far ? value : -far);
  return whole - (static_cast<double>(whole) > value ? 1 : 0);
}

struct resize_axis {
  sampling filter = sampling::linear;
  coordinates mapping = coordinates::half_pixel;
  // The scale is `grown / original`. As a fraction, a ratio of lengths lands exactly on ties.
  double grown = 1;
  double original = 1;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = -0.75;
  double crop_start = 0;
  double crop_end = 1;

  [[nodiscard]] constexpr bool is_nearest() const { return filter < sampling::linear; }

  // Antialiasing widens the filter by this factor.
  [[nodiscard]] constexpr double stretch() const {
    return antialias && grown < original ? original / grown : 1;
  }

  [[nodiscard]] constexpr index_t taps() const {
    return is_nearest() ? 1 : -2 * floor_of((filter == sampling::cubic ? -2 : -1) * stretch());
  }

  // A scale given as a float stands for a number such as 1/3. Rounding the quotient to float too
  // brings it back to the whole numbers that nearest sampling has to hit.
  [[nodiscard]] constexpr double unscaled(double position) const {
    const double exact = detail::quotient(position * original, grown);
    return is_nearest() && original == 1 && exact < 0x1p22 ? static_cast<float>(exact) : exact;
  }

  [[nodiscard]] constexpr double source(index_t output, index_t inputs, index_t outputs) const {
    const auto at = static_cast<double>(output);
    const auto last_input = static_cast<double>(inputs - 1);
    const auto last_output = static_cast<double>(outputs - 1);
    const double centred = unscaled(at + 0.5) - 0.5;
    switch (mapping) {
      case coordinates::half_pixel:
        return centred;
      case coordinates::half_pixel_symmetric:
        // One quotient, so that a tie stays a tie.
        return unscaled(at - last_output / 2) + last_input / 2;
      case coordinates::pytorch_half_pixel:
        return outputs > 1 ? centred : 0;
      case coordinates::tf_half_pixel_for_nn:
        return centred + 0.5;
      case coordinates::align_corners:
        return outputs > 1 ? detail::quotient(at * last_input, last_output) : 0;
      case coordinates::asymmetric:
        return unscaled(at);
      case coordinates::tf_crop_and_resize:
        break;
    }
    const double share = outputs > 1 ? detail::quotient(at, last_output) : 0.5;
    return (crop_start * (1 - share) + crop_end * share) * last_input;
  }

  [[nodiscard]] constexpr index_t first_tap(double position) const {
    switch (filter) {
      case sampling::round_prefer_floor:
        return -floor_of(0.5 - position);
      case sampling::round_prefer_ceil:
        return floor_of(position + 0.5);
      case sampling::ceil:
        return -floor_of(-position);
      default:
        return floor_of(position) - (taps() - 1) / 2;
    }
  }

  [[nodiscard]] constexpr double weight(index_t input, double position, index_t inputs) const {
    if (is_nearest()) return 1;
    if (exclude_outside && (input < 0 || input >= inputs)) return 0;
    const double offset = (static_cast<double>(input) - position) / stretch();
    const double x = offset < 0 ? -offset : offset;
    if (filter == sampling::linear) return x < 1 ? 1 - x : 0;
    const double a = cubic_coefficient;
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
  }
};

// Writes `taps()` positions and weights for each output, and whether it lies outside the input.
// Every position is within the input, which must not be empty.
template <class Weight>
constexpr void tabulate_taps(const resize_axis& rule, index_t inputs, index_t outputs,
                             std::int32_t* positions, Weight* weights, bool* outside) {
  const index_t taps = rule.taps();
  for (index_t output = 0; output < outputs; ++output) {
    const double position = rule.source(output, inputs, outputs);
    outside[output] = !(position >= 0 && position <= static_cast<double>(inputs - 1));
    const index_t first = rule.first_tap(position);
    double total = 0;
    for (index_t tap = first; tap < first + taps; ++tap)
      total += rule.weight(tap, position, inputs);
    for (index_t tap = first; tap < first + taps; ++tap) {
      *positions++ = static_cast<std::int32_t>(max_of(min_of(tap, inputs - 1), 0));
      *weights++ = static_cast<Weight>(total == 0 ? 0 : rule.weight(tap, position, inputs) / total);
    }
  }
}

}  // namespace etch::ETCH_BUILD::rules
#endif  // ETCH_CORE_RESIZE_RULES_HPP

namespace etch::ETCH_BUILD {

using rules::coordinates;
using rules::sampling;

// A scale that a model works out from two sizes.
ETCH_INLINE double float_ratio(index_t above, index_t below) {
  return detail::quotient(static_cast<float>(above), static_cast<float>(below));
}

namespace detail {

// One output from its taps, which lie `step` apart. A single tap is copied.
template <class V, index_t Taps, class T, class Weight, class Count>
ETCH_INLINE V blend(const T* from, index_t step, const std::int32_t* positions,
                    [[maybe_unused]] const Weight* weights, Count count) {
  V sum = simd::load<V>(from + positions[0] * step, count);
  if constexpr (Taps > 1) {
    sum = sum * V(weights[0]);
    ETCH_UNROLL_BY_FOUR
    for (index_t tap = 1; tap < Taps; ++tap) {
      sum = simd::fma(simd::load<V>(from + positions[tap] * step, count), V(weights[tap]), sum);
    }
  }
  return sum;
}

// Walks the output in its memory order, in lines that are as long as both layouts allow.
template <class V, index_t Taps, class T, class Weight>
ETCH_NOINLINE void resample_lines(const strided<T>& to, const strided<const T>& from, index_t axis,
                                  const std::int32_t* positions, const Weight* weights) {
  if (element_count(to.extents) == 0) return;
  dims outer = rules::memory_order({to.strides});
  const index_t inner = outer[--outer.rank];
  const index_t to_step = to.strides[inner];
  const index_t from_step = from.strides[inner];
  index_t length = to.extents[inner];
  for (; inner != axis && outer.rank > 0; --outer.rank) {
    const index_t next = outer[outer.rank - 1];
    if (next == axis || to.strides[next] != to_step * length ||
        from.strides[next] != from_step * length)
      break;
    length *= to.extents[next];
  }

  const index_t step = from.strides[axis];
  dims position{to.extents.rank};
  do {
    T* line = to.data;
    const T* source = from.data;
    for (const index_t each : outer) {
      line += position[each] * to.strides[each];
      if (each != axis) source += position[each] * from.strides[each];
    }
    const std::int32_t* taps = positions + position[axis] * Taps;
    const Weight* shares = Taps > 1 ? weights + position[axis] * Taps : weights;
    if (inner != axis && to_step == 1 && from_step == 1) {
      simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
        simd::store(line + at, blend<V, Taps>(source + at, step, taps, shares, count), count);
      });
      continue;
    }
    const index_t tap_step = inner == axis ? Taps : 0;
    const index_t source_step = inner == axis ? 0 : from_step;
    for (index_t at = 0; at < length; ++at) {
      line[at * to_step] =
          blend<T, Taps>(source + at * source_step, step, taps + at * tap_step,
                         Taps > 1 ? shares + at * tap_step : shares, simd::whole{});
    }
  } while (advance(position, to.extents, outer));
}

}  // namespace detail

// Fills the tables of an axis of `inputs` elements, which is at least 1. `positions` (int32) and
// `weights` are (outputs, rule.taps()), and `outside` (bool) is (outputs).
template <class Positions, class Weights, class Outside>
void resize_taps(Positions&& positions, Weights&& weights, Outside&& outside, index_t inputs,
                 const rules::resize_axis& rule) {
  const auto flags = detail::dense_output(outside);
  rules::tabulate_taps(rule, inputs, flags.extents[0], detail::dense_output(positions).data,
                       detail::dense_output(weights).data, flags.data);
}

// Applies the tables of `resize_taps` along Axis. Nearest sampling takes any element type and no
// weights. The input and the output may have any strides.
template <class Backend, index_t Axis, class Output, class Input, class Positions,
          class Weights = absent>
ETCH_INLINE void resample(Output&& output, const Input& input, const Positions& positions,
                          const Weights& weights = {}) {
  using T = dtype_of<Input>;
  detail::resample_lines<simd::vector_of<Backend, T>, shape_of<Positions>::extents[1]>(
      detail::strided_span_of<T>(output), detail::strided_span_of<const T>(input),
      rules::from_front(Axis, rank_of<Input>), detail::dense_input(positions).data,
      detail::optional_data<T>(weights));
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_RESIZE_HPP

#ifndef ETCH_OPS_ROWS_HPP
#define ETCH_OPS_ROWS_HPP
// Running layers a few rows at a time. A ring is a tensor that holds only the latest rows of a
// taller one. `etch::rows` lets a convolution or a pooling read one; these do the rest.

namespace etch::ETCH_BUILD {

// The Count rows that a ring holds from `position` on. They may not run past its end, so Count
// should divide both its extent and `position`.
template <index_t Axis, index_t Count, class Ring, detail::if_operands<Ring> = 0>
ETCH_INLINE auto ring_slice(Ring&& ring, index_t position) {
  constexpr index_t held = shape_of<Ring>::extents[rules::from_front(Axis, rank_of<Ring>)];
  static_assert(Count > 0 && held >= Count,
                "etch: a ring has a static number of rows, no fewer than Count");
  const auto slot = static_cast<std::size_t>(position) % static_cast<std::size_t>(held);
  return subrange<Axis, Count>(static_cast<Ring&&>(ring), static_cast<index_t>(slot));
}

// Copies the rows from `first` on of a tensor that has `height` of them, and gives `fill` for those
// outside it. Row r lies in the ring at r + origin, modulo its extent.
template <class Backend, index_t Axis, class Result, class Ring, class T>
void read_rows(Result&& result, const Ring& ring, index_t first, index_t height, index_t origin,
               T fill) {
  constexpr int axis = rules::from_front(Axis, rank_of<Ring>);
  const index_t held = max_of(ring.extent(axis), 1);
  index_t slot = (first + origin) % held;
  if (slot < 0) slot += held;
  for (index_t row = 0; row < result.extent(axis); ++row) {
    if (first + row >= 0 && first + row < height) {
      assign<Backend>(subrange<Axis, 1>(result, row), subrange<Axis, 1>(ring, slot), scratch<0>{});
    } else {
      assign<Backend>(subrange<Axis, 1>(result, row), fill, scratch<0>{});
    }
    if (++slot == held) slot = 0;
  }
}

// The address of the first element of a tensor or a view.
template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto* address_of(Operand&& operand) {
  using node = detail::node_of<Operand>;
  static_assert(detail::is_in_memory<node>, "etch: only a tensor or a view has an address");
  struct {
  } no_context;
  return detail::locate<typename node::value_type>(no_context,
                                                   detail::as_node(static_cast<Operand&&>(operand)))
      .data;
}

// One of the chunks into which a dense tensor is cut along an axis.
struct chunk_cut {
  index_t lines;   // the product of the extents before that axis
  index_t length;  // the elements of one chunk in one line
  index_t chunks;
  index_t index;
};

template <class T>
void take_chunk(T* chunk, const T* whole, const chunk_cut& cut) {
  for (index_t line = 0; line < cut.lines; ++line)
    __builtin_memcpy(chunk + line * cut.length,
                     whole + (line * cut.chunks + cut.index) * cut.length,
                     static_cast<std::size_t>(cut.length) * sizeof(T));
}

template <class T>
void give_chunk(T* whole, const T* chunk, const chunk_cut& cut) {
  for (index_t line = 0; line < cut.lines; ++line)
    __builtin_memcpy(whole + (line * cut.chunks + cut.index) * cut.length,
                     chunk + line * cut.length, static_cast<std::size_t>(cut.length) * sizeof(T));
}

// When a stage of a chain makes its blocks of rows: block k at the tick offset + k * period.
struct pace {
  index_t offset;
  index_t period;
  index_t blocks;
};

// Whether a block is due at this tick. If so, `block` says which.
ETCH_INLINE bool is_due(index_t& block, index_t tick, pace stage) {
  if (tick < stage.offset) return false;
  const auto since = static_cast<std::size_t>(tick - stage.offset);
  const auto period = static_cast<std::size_t>(stage.period);
  block = static_cast<index_t>(since / period);
  return since % period == 0 && block < stage.blocks;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_ROWS_HPP

#ifndef ETCH_OPS_SCATTER_HPP
#define ETCH_OPS_SCATTER_HPP
// The scatters. Each copies `data` to the output, unless that is the same memory, and then combines
// the updates into it, in order, with Combine: `fn::replace` or any function such as `fn::add`.

namespace etch::ETCH_BUILD {

namespace fn {

struct replace : on_anything {
  template <class V>
  ETCH_INLINE static constexpr V apply(V /*old*/, V update) {
    return update;
  }
};

}  // namespace fn

namespace detail {

template <class Combine, class T>
ETCH_INLINE void combine_elements(T* to, const T* from, index_t count) {
  if constexpr (std::is_same_v<Combine, fn::replace>) {
    copy_elements(to, from, count);
  } else {
    for (index_t at = 0; at < count; ++at) to[at] = fn::invoke<Combine, T>(to[at], from[at]);
  }
}

// Walk is `index_tuples` or `index_elements`.
template <class Combine, class T, class Walk>
ETCH_NOINLINE status scatter_walk(const dense_span<T>& to, const dense_span<const T>& data,
                                  const dense_span<const T>& updates, const Walk& walk) {
  const index_t block = walk.block();
  if (to.extents != data.extents || element_count(updates.extents) != walk.count() * block)
    return status::size_mismatch;
  if (to.data != data.data) copy_elements(to.data, data.data, element_count(data.extents));
  return walk([&](index_t at, index_t target) {
    combine_elements<Combine>(to.data + target * block, updates.data + at * block, block);
  });
}

}  // namespace detail

template <class Combine = fn::replace, class Output, class Data, class Indices, class Updates>
[[nodiscard]] ETCH_INLINE status scatter_nd(Output&& output, const Data& data,
                                            const Indices& indices, const Updates& updates) {
  const auto from = detail::dense_input(data);
  return detail::scatter_walk<Combine>(
      detail::dense_output(output), from, detail::dense_input(updates),
      detail::index_tuples<dtype_of<Indices>>{from.extents, detail::dense_input(indices), 0});
}

template <index_t Axis, class Combine = fn::replace, class Output, class Data, class Indices,
          class Updates>
[[nodiscard]] ETCH_INLINE status scatter_elements(Output&& output, const Data& data,
                                                  const Indices& indices, const Updates& updates) {
  const auto from = detail::dense_input(data);
  return detail::scatter_walk<Combine>(
      detail::dense_output(output), from, detail::dense_input(updates),
      detail::index_elements<dtype_of<Indices>>{from.extents, detail::dense_input(indices),
                                                rules::from_front(Axis, rank_of<Data>)});
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_SCATTER_HPP

#ifndef ETCH_OPS_SUPPRESSION_HPP
#define ETCH_OPS_SUPPRESSION_HPP
// Non-maximum suppression. Candidates come off a heap, so only those that are looked at are sorted.

#ifndef ETCH_OPS_ORDERING_HPP
#define ETCH_OPS_ORDERING_HPP
// What the operators that rank elements share. A heap needs neither memory nor recursion, and has
// no slow case.

namespace etch::ETCH_BUILD::detail {

// A total order: NaNs are equal to each other, and come after every number.
template <class T>
ETCH_INLINE constexpr bool sorts_before(T a, T b) {
  const computed_as<T> left = a;
  const computed_as<T> right = b;
  if constexpr (is_float<T>) {
    if (simd::is_nan(right)) return !simd::is_nan(left);
  }
  return left < right;
}

// A heap of positions in the caller's array. Its top is the one that `before` puts last.
template <class Position, class Before>
class position_heap {
 public:
  position_heap(Position* items, index_t count, Before before)
      : items_(items), count_(count), before_(before) {
    for (index_t parent = count / 2 - 1; parent >= 0; --parent) epilogue(parent, items[parent]);
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] Position top() const { return items_[0]; }
  void replace_top(Position item) { epilogue(0, item); }

  // The top moves to just past the heap's new end.
  Position pop() {
    const Position last = top();
    epilogue(0, items_[--count_]);
    return items_[count_] = last;
  }

  // Leaves the array in order, and the heap empty.
  void sort() {
    while (!empty()) pop();
  }

 private:
  void epilogue(index_t hole, Position item) {
    for (index_t child = 2 * hole + 1; child < count_; child = 2 * hole + 1) {
      if (child + 1 < count_ && before_(items_[child], items_[child + 1])) ++child;
      if (!before_(item, items_[child])) break;
      items_[hole] = items_[child];
      hole = child;
    }
    items_[hole] = item;
  }

  Position* items_;
  index_t count_;
  Before before_;
};

}  // namespace etch::ETCH_BUILD::detail
#endif  // ETCH_OPS_ORDERING_HPP

namespace etch::ETCH_BUILD {

enum class box_format { corners, centre_and_size };

struct suppression {
  box_format format;
  index_t most_per_class;
  float overlap_limit;  // a box goes if its intersection over union with a kept one is above this
  bool has_score_floor = false;
  float score_floor = 0;  // a candidate's score is above this
};

constexpr index_t suppression_scratch(index_t boxes) { return scratch_for<std::int32_t>(boxes); }

namespace detail {

struct box_side {
  float low;
  float high;

  box_side(const float* box, int axis, box_format format) : low(box[axis]), high(box[axis + 2]) {
    if (format == box_format::centre_and_size) {
      low = box[axis] - box[axis + 2] / 2;
      high = box[axis] + box[axis + 2] / 2;
    } else if (low > high) {
      low = box[axis + 2];
      high = box[axis];
    }
  }
};

inline bool boxes_overlap(const float* first, const float* second, const suppression& rule) {
  float shared = 1;
  float first_area = 1;
  float second_area = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const box_side a(first, axis, rule.format);
    const box_side b(second, axis, rule.format);
    const float length = simd::at_most(a.high, b.high) - simd::at_least(a.low, b.low);
    if (!(length > 0)) return false;
    shared *= length;
    first_area *= a.high - a.low;
    second_area *= b.high - b.low;
  }
  return quotient(shared, first_area + second_area - shared) > rule.overlap_limit;
}

// Writes the number of each box that one class keeps to every third element of `kept`.
ETCH_NOINLINE inline index_t suppress_class(std::int64_t* kept, const float* boxes,
                                            const float* scores, index_t box_count,
                                            const suppression& rule, std::int32_t* candidates) {
  index_t candidate_count = 0;
  for (std::int32_t box = 0; box < box_count; ++box) {
    if (!rule.has_score_floor || scores[box] > rule.score_floor)
      candidates[candidate_count++] = box;
  }
  position_heap waiting(candidates, candidate_count, [scores](std::int32_t a, std::int32_t b) {
    return sorts_before(scores[a], scores[b]) || (!sorts_before(scores[b], scores[a]) && a > b);
  });
  index_t count = 0;
  while (count < rule.most_per_class && !waiting.empty()) {
    const index_t box = waiting.pop();
    index_t earlier = 0;
    while (earlier < count && !boxes_overlap(boxes + 4 * box, boxes + 4 * kept[3 * earlier], rule))
      ++earlier;
    if (earlier == count) kept[3 * count++] = box;
  }
  return count;
}

}  // namespace detail

// `boxes` is (batch, box, 4) and `scores` is (batch, class, box). Sets `count`, and writes that
// many rows of (batch, class, box) to `selected`, which needs room for every class to keep its
// most.
template <class Selected, class Boxes, class Scores, index_t Bytes>
[[nodiscard]] ETCH_INLINE status non_max_suppression(Selected&& selected, index_t& count,
                                                     const Boxes& boxes, const Scores& scores,
                                                     const suppression& rule,
                                                     const scratch<Bytes>& space) {
  static_assert(
      Bytes >= suppression_scratch(bound_of(shape_of<Scores>::extents[2])),
      "etch: non_max_suppression needs etch::suppression_scratch(boxes) bytes of scratch");
  const auto corners = detail::dense_input(boxes);
  const auto ranks = detail::dense_input(scores);
  const auto to = detail::dense_output(selected);
  const auto [batches, classes, box_count] = detail::split_at(ranks.extents, 1);
  if (corners.extents != dims{3, {batches, box_count, 4}}) return status::size_mismatch;
  if (!(rule.overlap_limit >= 0 && rule.overlap_limit <= 1)) return status::invalid_value;
  if (3 * batches * classes * min_of(rule.most_per_class, box_count) > element_count(to.extents))
    return status::size_past_bound;
  count = 0;
  for (index_t list = 0; list < batches * classes && min_of(rule.most_per_class, box_count) > 0;
       ++list) {
    std::int64_t* row = to.data + 3 * count;
    const index_t kept = detail::suppress_class(
        row + 2, corners.data + list / classes * box_count * 4, ranks.data + list * box_count,
        box_count, rule, static_cast<std::int32_t*>(space.memory));
    for (count += kept; row != to.data + 3 * count; row += 3) {
      row[0] = list / classes;
      row[1] = list % classes;
    }
  }
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_SUPPRESSION_HPP

#ifndef ETCH_OPS_TOP_K_HPP
#define ETCH_OPS_TOP_K_HPP
// The k largest or smallest elements of each row, in order, in O(n log k) and with no scratch.

namespace etch::ETCH_BUILD {

enum class extreme { largest, smallest };

namespace detail {

template <extreme Wanted, class T>
ETCH_NOINLINE void top_of_row(T* values, std::int64_t* indices, index_t k, const T* row,
                              index_t length) {
  const auto better = [row](std::int64_t a, std::int64_t b) {
    if (sorts_before(row[a], row[b])) return Wanted == extreme::smallest;
    if (sorts_before(row[b], row[a])) return Wanted == extreme::largest;
    return a < b;
  };
  for (index_t at = 0; at < k; ++at) indices[at] = at;
  position_heap best(indices, k, better);
  for (index_t at = k; at < length; ++at) {
    if (better(at, best.top())) best.replace_top(at);
  }
  best.sort();
  for (index_t at = 0; at < k; ++at) values[at] = row[indices[at]];
}

}  // namespace detail

// Works along the last axis, where the destinations' extent is k. Of equal elements the earlier
// comes first, and a NaN counts as the largest.
template <extreme Wanted = extreme::largest, class Values, class Indices, class Input>
[[nodiscard]] ETCH_INLINE status top_k(Values&& values, Indices&& indices, const Input& input) {
  const auto from = detail::dense_input(input);
  const auto to = detail::dense_output(values);
  const auto positions = detail::dense_output(indices);
  const detail::axis_split rows = detail::split_at(from.extents, rank_of<Input> - 1);
  const detail::axis_split kept = detail::split_at(to.extents, rank_of<Values> - 1);
  if (kept.outer != rows.outer || kept.extent > rows.extent || positions.extents != to.extents)
    return status::size_mismatch;
  if (detail::overlaps(to, from, positions) || detail::overlaps(positions, from))
    return status::invalid_value;
  for (index_t row = 0; row < rows.outer && kept.extent > 0; ++row) {
    detail::top_of_row<Wanted>(to.data + row * kept.extent, positions.data + row * kept.extent,
                               kept.extent, from.data + row * rows.extent, rows.extent);
  }
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_TOP_K_HPP

#ifndef ETCH_OPS_TREES_HPP
#define ETCH_OPS_TREES_HPP
// Ensembles of decision trees, as constant tables. Features are compared as integers, which is
// exact, needs no FPU, and finds a missing value whatever the compiler assumes about NaN.
//
// The nodes are a list of 32-bit words. A branch either goes on to the node that follows it or
// jumps forward, so every walk ends. The low two bits of a node's first word are its `tree_node`:
//
//   leaf            the other 30 bits are the position of its values
//   above, equal    a threshold follows; the branch jumps if the feature is above, or equals, it
//   among           a count and as many thresholds follow; it jumps if the feature is one of them
//
// A branch's first word goes on with one bit that says whether NaN jumps, `FeatureBits` of the
// feature's index, and the length of the jump in words. A threshold is a `tree_key`, low word
// first. So a leaf takes 4 bytes and a branch 8, or 12 for features in double.

namespace etch::ETCH_BUILD {

enum class tree_node : std::uint32_t { leaf, above, equal, among };

// An integer that is ordered as the float or double is. Both zeros give 0, and a NaN lies beyond
// the infinity of its sign.
template <class Feature>
ETCH_INLINE auto tree_key(Feature value) {
  static_assert(std::is_floating_point_v<Feature>, "etch: a tree's features are float or double");
  using key = std::conditional_t<sizeof(Feature) == 4, std::int32_t, std::int64_t>;
  const auto bits = bit_cast<key>(value);
  return bits < 0 ? -(bits & std::numeric_limits<key>::max()) : bits;
}

// The first word of a branch. The jump is counted from that word.
constexpr std::uint32_t tree_branch(tree_node kind, bool missing_jumps, std::uint32_t feature,
                                    int feature_bits, std::uint32_t jump) {
  return static_cast<std::uint32_t>(kind) | (missing_jumps ? 4U : 0U) | feature << 3 |
         jump << (3 + feature_bits);
}

constexpr std::uint32_t tree_leaf(std::uint32_t position) { return position << 2; }

namespace detail {

template <class Key>
ETCH_INLINE Key read_tree_key(const std::uint32_t* words) {
  if constexpr (sizeof(Key) == 4) {
    return static_cast<Key>(words[0]);
  } else {
    return static_cast<Key>(std::uint64_t{words[1]} << 32 | words[0]);
  }
}

// The position of the values of the leaf that the features lead to.
template <int FeatureBits, class Feature>
ETCH_INLINE std::uint32_t find_leaf(const std::uint32_t* node, const Feature* features) {
  using key = decltype(tree_key(Feature{}));
  constexpr std::uint32_t key_words = sizeof(key) / 4;
  constexpr auto infinite = static_cast<key>(key_words == 1 ? 0x7F800000 : 0x7FF0000000000000);
  for (;;) {
    const std::uint32_t word = *node;
    const auto kind = static_cast<tree_node>(word & 3U);
    if (kind == tree_node::leaf) return word >> 2;
    const key value = tree_key(features[word >> 3 & ((1U << FeatureBits) - 1)]);
    const std::uint32_t* next = node + 1 + key_words;
    bool jumps = false;
    if (kind == tree_node::above) {
      jumps = value > read_tree_key<key>(node + 1);
    } else if (kind == tree_node::equal) {
      jumps = value == read_tree_key<key>(node + 1);
    } else {
      next = node + 2;
      for (std::uint32_t left = node[1]; left > 0; --left, next += key_words)
        jumps = jumps || value == read_tree_key<key>(next);
    }
    if (value > infinite || value < -infinite) jumps = (word & 4U) != 0;
    node = jumps ? node + (word >> (3 + FeatureBits)) : next;
  }
}

template <int FeatureBits, bool Sums, class Score, class Feature>
void combine_trees(const dense_span<Score>& scores, const dense_span<const Feature>& features,
                   const dense_span<const std::int32_t>& trees, const std::uint32_t* nodes,
                   const Score* values) {
  static_assert(FeatureBits >= 0 && FeatureBits < 29, "etch: a branch has no room for its jump");
  fill_elements(scores.data, Sums ? Score{} : std::numeric_limits<Score>::lowest(),
                element_count(scores.extents));
  // A tree stays in the cache while all the rows walk it.
  for (index_t index = 0; index < trees.extents[0]; ++index) {
    const std::int32_t* tree = trees.data + 3 * index;
    for (index_t row = 0; row < scores.extents[0]; ++row) {
      const Score* leaf = values + find_leaf<FeatureBits>(
                                       nodes + tree[0], features.data + row * features.extents[1]);
      Score* to = scores.data + row * scores.extents[1] + tree[1];
      for (std::int32_t at = 0; at < tree[2]; ++at)
        to[at] = Sums ? to[at] + leaf[at] : leaf[at] > to[at] ? leaf[at] : to[at];
    }
  }
}

}  // namespace detail

// Adds up the leaves that each row reaches, in the order of the trees. The tables are trusted.
//   scores     (rows, targets)
//   features   (rows, features) of float or double
//   trees      (trees, 3) of int32: the root's word, the first target that the tree scores, and how
//              many neighbouring targets each of its leaves has a value for
//   nodes      (words) of uint32
//   values     the leaves' values, of the scores' type
template <int FeatureBits, class Scores, class Features, class Trees, class Nodes, class Values>
void sum_trees(Scores&& scores, const Features& features, const Trees& trees, const Nodes& nodes,
               const Values& values) {
  detail::combine_trees<FeatureBits, true>(
      detail::dense_output(scores), detail::dense_input(features), detail::dense_input(trees),
      detail::dense_input(nodes).data, detail::dense_input(values).data);
}

// The same, but keeps the largest. A target that no tree scores gets its type's lowest finite
// value.
template <int FeatureBits, class Scores, class Features, class Trees, class Nodes, class Values>
void max_trees(Scores&& scores, const Features& features, const Trees& trees, const Nodes& nodes,
               const Values& values) {
  detail::combine_trees<FeatureBits, false>(
      detail::dense_output(scores), detail::dense_input(features), detail::dense_input(trees),
      detail::dense_input(nodes).data, detail::dense_input(values).data);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_TREES_HPP

#ifndef ETCH_OPS_UNFOLD_HPP
#define ETCH_OPS_UNFOLD_HPP
// Operators that need to know which element lies under each tap of a sliding window. Their options
// are those of pooling, and their tensors are row-major.

namespace etch::ETCH_BUILD {

namespace detail {

// Calls `visit(place, tap, element)`, all three counted row-major over the spatial axes, for each
// tap that is not in the padding.
template <class Visit>
ETCH_INLINE void for_each_tap(const dims& image, const rules::window& window, Visit visit) {
  rules::window_axis along[rules::max_window_rank];
  dims places{window.rank};
  dims taps{window.rank};
  for (int axis = 0; axis < window.rank; ++axis) {
    along[axis] = rules::resolve_padding(image[axis + 2], window, axis);
    places[axis] = rules::window_count(image[axis + 2], window, axis);
    taps[axis] = along[axis].size;
  }
  const dims axes = row_major_order::of(window.rank);
  dims place{window.rank};
  dims tap{window.rank};
  for (index_t at = 0; at < element_count(places); ++at, advance(place, places, axes)) {
    for (index_t each = 0; each < element_count(taps); ++each, advance(tap, taps, axes)) {
      index_t element = 0;
      for (int axis = 0; axis < window.rank && element >= 0; ++axis) {
        const index_t position = place[axis] * along[axis].stride +
                                 tap[axis] * along[axis].dilation - along[axis].before;
        element =
            position < 0 || position >= image[axis + 2] ? -1 : element * image[axis + 2] + position;
      }
      if (element >= 0) visit(at, each, element);
    }
  }
}

template <class T>
ETCH_NOINLINE void find_maxima(const dense_span<std::int64_t>& to, const dense_span<const T>& from,
                               const rules::window& window, bool column_major) {
  const index_t planes = from.extents[0] * from.extents[1];
  const index_t area = split_at(from.extents, 1).inner;
  const index_t places = split_at(to.extents, 1).inner;
  fill_elements(to.data, std::int64_t{-1}, planes * places);
  for_each_tap(from.extents, window, [&](index_t place, index_t /*tap*/, index_t element) {
    for (index_t plane = 0; plane < planes; ++plane) {
      std::int64_t& best = to.data[plane * places + place];
      const index_t candidate = plane * area + element;
      if (best < 0 || from.data[candidate] > from.data[best]) best = candidate;
    }
  });
  for (index_t at = 0; column_major && at < planes * places; ++at) {
    if (to.data[at] < 0) continue;
    auto rest = static_cast<index_t>(to.data[at]);
    index_t turned = 0;
    for (int axis = from.extents.rank - 1; axis >= 2; rest /= from.extents[axis--])
      turned = turned * from.extents[axis] + rest % from.extents[axis];
    to.data[at] = rest * area + turned;
  }
}

template <class T>
ETCH_NOINLINE void add_columns(const dense_span<T>& to, const dense_span<const T>& from,
                               const rules::window& window) {
  const index_t planes = to.extents[0] * to.extents[1];
  const index_t area = split_at(to.extents, 1).inner;
  const index_t places = from.extents[2];
  const index_t taps = planes == 0 ? 0 : from.extents[1] / to.extents[1];
  fill_elements(to.data, T{}, planes * area);
  for_each_tap(to.extents, window, [&](index_t place, index_t tap, index_t element) {
    for (index_t plane = 0; plane < planes; ++plane) {
      T& sum = to.data[plane * area + element];
      sum = fn::invoke<fn::add, T>(sum, from.data[(plane * taps + tap) * places + place]);
    }
  });
}

}  // namespace detail

// Where each window's first maximum lies in the whole flattened input, or -1 if the window holds
// only padding. If ColumnMajor, the spatial axes are counted with the first of them fastest.
template <bool ColumnMajor, class... Options, class Indices, class Input>
ETCH_INLINE void max_pool_indices(Indices&& indices, const Input& input) {
  constexpr auto options = detail::options_for<Options...>(rank_of<Input>);
  static_assert(options.valid, "etch: the options do not suit the input's rank");
  detail::find_maxima(detail::dense_output(indices), detail::dense_input(input), options.window,
                      ColumnMajor);
}

// Sums columns of (batch, channels * taps, places) into the image that they were cut from.
template <class... Options, class Image, class Columns>
ETCH_INLINE void col2im(Image&& image, const Columns& columns) {
  constexpr auto options = detail::options_for<Options...>(rank_of<Image>);
  static_assert(options.valid, "etch: the options do not suit the image's rank");
  detail::add_columns(detail::dense_output(image), detail::dense_input(columns), options.window);
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_UNFOLD_HPP

#ifndef ETCH_OPS_UNIQUE_HPP
#define ETCH_OPS_UNIQUE_HPP
// The distinct slices of a tensor along its first axis, in O(n log n) and with no scratch.

namespace etch::ETCH_BUILD {

enum class listed { ascending, as_found };

namespace detail {

// Until it is filled at the end, `repeats` is the working space.
template <class T>
ETCH_NOINLINE index_t unique_slices(std::int64_t* firsts, std::int64_t* inverse,
                                    std::int64_t* repeats, const T* slices, const axis_split& split,
                                    listed order) {
  const auto compare = [&](std::int64_t a, std::int64_t b) {
    for (index_t at = 0; at < split.inner; ++at) {
      const T left = slices[a * split.inner + at];
      const T right = slices[b * split.inner + at];
      if (sorts_before(left, right)) return -1;
      if (sorts_before(right, left)) return 1;
    }
    return 0;
  };
  std::int64_t* const sorted = repeats;
  for (index_t at = 0; at < split.extent; ++at) sorted[at] = at;
  position_heap(sorted, split.extent, [&](std::int64_t a, std::int64_t b) {
    const int sign = compare(a, b);
    return sign < 0 || (sign == 0 && a < b);
  }).sort();

  // `inverse` first points each slice at the earliest one that equals it.
  index_t count = 0;
  for (index_t at = 0; at < split.extent; ++at) {
    if (at == 0 || compare(sorted[at - 1], sorted[at]) != 0) firsts[count++] = sorted[at];
    inverse[sorted[at]] = firsts[count - 1];
  }
  for (index_t at = 0, found = 0; order == listed::as_found && at < split.extent; ++at) {
    if (inverse[at] == at) firsts[found++] = at;
  }

  std::int64_t* const place_of_first = repeats;
  for (index_t place = 0; place < count; ++place) place_of_first[firsts[place]] = place;
  for (index_t at = 0; at < split.extent; ++at) inverse[at] = place_of_first[inverse[at]];
  for (index_t place = 0; place < count; ++place) repeats[place] = 0;
  for (index_t at = 0; at < split.extent; ++at) ++repeats[inverse[at]];
  return count;
}

}  // namespace detail

// Sets `count` to the number of distinct slices. For each, `firsts` gets where it first occurs and
// `repeats` how often; `inverse` gets each slice's place in those lists. All three need room for
// every slice of the input.
template <listed Order = listed::ascending, class Firsts, class Inverse, class Repeats, class Input>
[[nodiscard]] ETCH_INLINE status unique(Firsts&& firsts, Inverse&& inverse, Repeats&& repeats,
                                        index_t& count, const Input& input) {
  const auto from = detail::dense_input(input);
  const detail::axis_split split = detail::split_at(from.extents, 0);
  if (min_of(firsts.size(), min_of(inverse.size(), repeats.size())) < split.extent)
    return status::size_past_bound;
  count =
      detail::unique_slices(detail::dense_output(firsts).data, detail::dense_output(inverse).data,
                            detail::dense_output(repeats).data, from.data, split, Order);
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_UNIQUE_HPP

#ifndef ETCH_OPS_WEIGHTS_FILE_HPP
#define ETCH_OPS_WEIGHTS_FILE_HPP
// The file of a model whose weights come at run time. It is little-endian, and is read where it
// lies.

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace etch::ETCH_BUILD {

// What the file starts with.
struct weights_header_fields {
  std::uint64_t magic = 0x7374772E68637465;  // "etch.wts"
  std::uint32_t version = 1;
  std::uint32_t checksum = 0;  // the CRC-32 of everything after it
  std::uint64_t bytes = 0;     // of the whole file
  std::uint64_t fingerprint = 0;
};

// What a model's code knows of the files that fit it.
struct weights_format {
  std::uint64_t bytes;
  std::size_t alignment;
  std::uint64_t fingerprint;
};

template <class T>
ETCH_INLINE const T* at(const void* file, std::size_t offset) {
  return static_cast<const T*>(
      static_cast<const void*>(static_cast<const unsigned char*>(file) + offset));
}

template <class T>
ETCH_INLINE T value_at(const void* file, std::size_t offset) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), at<T>(file, offset), sizeof value);
  return value;
}

// A stored int64, which becomes whatever integer it initialises.
struct stored_integer {
  std::int64_t value;

  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  ETCH_INLINE constexpr operator T() const {
    return static_cast<T>(value);
  }
};

ETCH_INLINE stored_integer integer_at(const void* file, std::size_t offset) {
  return {value_at<std::int64_t>(file, offset)};
}

// That of zlib and Ethernet, continued from `crc`, which starts as 0.
inline std::uint32_t crc32(std::uint32_t crc, const void* data, std::size_t bytes) {
  struct table {
    std::uint32_t of_nibble[16];
  };
  static constexpr table remainders = [] {
    table all{};
    for (std::uint32_t nibble = 0; nibble < 16; ++nibble) {
      std::uint32_t& rest = all.of_nibble[nibble] = nibble;
      for (int bit = 0; bit < 4; ++bit) rest = (rest >> 1U) ^ (rest % 2 * 0xEDB88320U);
    }
    return all;
  }();
  crc = ~crc;
  for (std::size_t index = 0; index < bytes; ++index) {
    crc ^= *at<unsigned char>(data, index);
    crc = (crc >> 4U) ^ remainders.of_nibble[crc % 16];
    crc = (crc >> 4U) ^ remainders.of_nibble[crc % 16];
  }
  return ~crc;
}

// What every call can afford to check.
inline result glance_at_weights(const void* file, const weights_format& format) {
  if (file == nullptr) return {status::damaged_weights, "there are no weights"};
  if (reinterpret_cast<std::uintptr_t>(file) % format.alignment != 0)  // NOLINT(*-reinterpret-cast)
    return {status::damaged_weights, "the weights are not aligned"};
  const auto header = value_at<weights_header_fields>(file, 0);
  if (header.magic != weights_header_fields{}.magic)
    return {status::damaged_weights, "this is not a file of weights"};
  if (header.version != weights_header_fields{}.version)
    return {status::foreign_weights, "the weights are in another version of the format"};
  if (header.fingerprint != format.fingerprint || header.bytes != format.bytes)
    return {status::foreign_weights, "the weights are for another model, target or release"};
  return {};
}

// `bytes` may be more than the file has, as the size of a partition is.
inline result check_weights(const void* file, std::size_t bytes, const weights_format& format) {
  constexpr result cut_short{status::damaged_weights, "the weights are cut short"};
  if (bytes < sizeof(weights_header_fields)) return cut_short;
  if (const result outcome = glance_at_weights(file, format); !outcome.ok()) return outcome;
  if (bytes < format.bytes) return cut_short;
  constexpr std::size_t first = offsetof(weights_header_fields, bytes);
  const std::uint32_t checksum =
      crc32(0, at<char>(file, first), static_cast<std::size_t>(format.bytes) - first);
  if (checksum != value_at<weights_header_fields>(file, 0).checksum)
    return {status::damaged_weights, "the weights do not match their checksum"};
  return {};
}

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_WEIGHTS_FILE_HPP

#ifndef ETCH_OPS_WINDOW_FUNCTIONS_HPP
#define ETCH_OPS_WINDOW_FUNCTIONS_HPP
// Windows for the Fourier transform, as constant tensors.

namespace etch::ETCH_BUILD {

// A periodic window is the symmetric one of one more sample, without its last.
enum class symmetry : unsigned char { periodic, symmetric };

namespace detail {

template <class T, index_t Length>
constexpr tensor<T, Length> sum_of_cosines(symmetry kind, double level, double first,
                                           double second) {
  static_assert(Length > 0 && std::is_floating_point_v<T>,
                "etch: a window has a static, positive length, and is of float or double");
  tensor<T, Length> window;
  T* const values = window.data();
  const index_t period = kind == symmetry::periodic ? Length : Length - 1;
  values[0] = 1;
  for (index_t at = 0; Length > 1 && 2 * at <= period; ++at) {
    const double cosine = constant::on_circle(at, period).cosine;
    const double value = level - first * cosine + second * (2 * cosine * cosine - 1);
    // Rounding must not leave an end just below 0, where it would have no root.
    values[at] = values[(period - at) % Length] = static_cast<T>(value > 0 ? value : 0);
  }
  return window;
}

}  // namespace detail

template <index_t Length, symmetry Kind = symmetry::periodic, class T = float>
inline constexpr tensor<T, Length> hann_window =
    detail::sum_of_cosines<T, Length>(Kind, 0.5, 0.5, 0);

template <index_t Length, symmetry Kind = symmetry::periodic, class T = float>
inline constexpr tensor<T, Length> hamming_window =
    detail::sum_of_cosines<T, Length>(Kind, 0.54, 0.46, 0);

template <index_t Length, symmetry Kind = symmetry::periodic, class T = float>
inline constexpr tensor<T, Length> blackman_window =
    detail::sum_of_cosines<T, Length>(Kind, 0.42, 0.5, 0.08);

}  // namespace etch::ETCH_BUILD
#endif  // ETCH_OPS_WINDOW_FUNCTIONS_HPP

// The end of the library.
// Undoes enter.hpp.

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#pragma float_control(pop)
#elif defined(__clang__) && defined(__FAST_MATH__)
#pragma clang fp reassociate(on)
#if __clang_major__ >= 18
#pragma clang fp reciprocal(on)
#endif
#endif

#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("abs")
#pragma pop_macro("round")
#pragma pop_macro("word")
#pragma pop_macro("small")
#endif  // ETCH_ETCH_HPP

