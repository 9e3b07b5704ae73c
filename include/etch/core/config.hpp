// Compiler attributes and the settings that a build may override.
#pragma once

#include <cstddef>
#include <type_traits>

#include "etch/core/build_flags.hpp"

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#if defined(__clang__)
#define ETCH_NOINLINE __attribute__((noinline))
#define ETCH_INDEPENDENT_ITERATIONS
#else
// With only `noinline`, -O3 would clone a shared loop for each caller's constants. GCC 12 would
// also mistake some loops over two parts of one arena for reads of a null pointer, and drop the
// call.
#define ETCH_NOINLINE __attribute__((noipa))
#define ETCH_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif
#define ETCH_UNROLL _Pragma("GCC unroll 16")
#define ETCH_NO_UNROLL _Pragma("GCC unroll 1")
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

// True under -Os, where loops are not unrolled for speed alone.
#if defined(__OPTIMIZE_SIZE__)
inline constexpr bool spares_code = true;
#else
inline constexpr bool spares_code = false;
#endif

// Thumb-1 is the instruction set of the Cortex-M0 and M23. It has no 32 by 32 to 64-bit multiply.
#if defined(__thumb__) && !defined(__thumb2__)
#define ETCH_THUMB1 1  // NOLINT(cppcoreguidelines-macro-usage)
#endif
inline constexpr bool is_thumb1 = ETCH_BIT(ETCH_THUMB1) != 0;

inline constexpr int max_rank = 8;
inline constexpr index_t stack_scratch_limit = ETCH_STACK_SCRATCH_BYTES;

// std::bit_cast for C++17. GCC before 11 has no builtin for it, so there it is a constant
// expression only when it makes an infinity or a NaN.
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
