// Protects the library from the macros, warnings and floating-point settings of the file that
// includes it. Each header that users include starts with this and ends with leave.hpp, so neither
// has an include guard.

#if __cplusplus < 201703L
#error "etch needs C++17 or later: compile with -std=c++17"
#endif

#include "etch/core/aligned_copies.hpp"
// It turns off a warning for good, so it has to come before the settings are saved below.
#include "etch/core/build_flags.hpp"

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

// Zephyr turns this on. The library's doubles are meant: they work out scales when it is compiled.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdouble-promotion"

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
