// Optimisation barriers: ways to stop a compiler from reordering or rewriting code, each for a
// compiler bug or a missed optimisation that its comment names. They emit no instructions of their
// own.
#pragma once

#include <cstdint>
#include <type_traits>

#include "etch/core/config.hpp"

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

// Returns `value`, which is a scalar, a pointer or a compiler's vector. The optimiser can assume
// nothing about the result, except that it depends on `also`.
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
#if defined(__arm__) && (defined(__ARM_FP) || defined(__ARM_FEATURE_MVE))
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

// Makes the compiler evaluate this value exactly as it is written. Under -ffast-math, GCC and Clang
// would otherwise reassociate float arithmetic and assume that nothing is infinite. A back end's
// vectors apply it to each operation, so code needs it only for scalars.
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

// A base class that makes GCC copy a struct member by member. As one block, a struct of more than
// four words would go through the stack each time that it is passed on.
struct by_members {
  constexpr by_members() = default;
  ETCH_INLINE constexpr by_members(const by_members& /*other*/) noexcept {}  // NOLINT
  constexpr by_members& operator=(const by_members&) = default;
};

// Converts a float to an integer, toward zero. QEMU 7.2 aborts on RVV's `vfcvt.rtz`, so for RVV
// this keeps the conversion out of vectorised loops.
template <class To, class From>
ETCH_INLINE constexpr To truncated(From value) {
#if defined(__riscv_v)
  if (!__builtin_is_constant_evaluated()) value = opaque(value);
#endif
  return static_cast<To>(value);
}

// Calls `access` between two memory barriers. GCC 12 assumes that a Helium load or store touches
// only its first element, and would move it past accesses to the others.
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

// No later load starts before this. With only eight vector registers, Clang would otherwise load
// all that an unrolled loop needs at once, and spill it.
ETCH_INLINE void keep_loads_here() {
#if defined(__ARM_FEATURE_MVE)
  __asm__ volatile("" ::: "memory");
#endif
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
