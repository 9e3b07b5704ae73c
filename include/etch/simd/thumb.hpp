// What the assembly routines of the Cortex-M back ends share.
//
// They take their arguments in variables that are bound to registers. Such a variable holds its
// register only until the next call, and under -ftrapv or a sanitiser any arithmetic may be a call.
// So every argument is worked out first, and the bound variables only copy plain names.
#pragma once

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD::simd::dsp {

#if defined(__ARM_FEATURE_UNALIGNED)
inline constexpr bool loads_unaligned = true;
#else
inline constexpr bool loads_unaligned = false;
#endif

}  // namespace etch::ETCH_BUILD::simd::dsp

// Defines `etch_add to, from, amount`, for any constant under 2^28. It leaves the flags alone.
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ETCH_THUMB_ADD                                    \
  ".macro etch_add to, from, amount\n"                    \
  "  .if (\\amount) < 0\n"                                \
  "    etch_in_pieces sub, \\to, \\from, -(\\amount)\n"   \
  "  .else\n"                                             \
  "    etch_in_pieces add, \\to, \\from, \\amount\n"      \
  "  .endif\n"                                            \
  ".endm\n"                                               \
  ".macro etch_in_pieces step, to, from, size\n"          \
  "  \\step\\()w \\to, \\from, #((\\size) & 0xFFF)\n"     \
  "  .if (\\size) & 0xFF000\n"                            \
  "    \\step\\().w \\to, \\to, #((\\size) & 0xFF000)\n"  \
  "  .endif\n"                                            \
  "  .if (\\size) & ~0xFFFFF\n"                           \
  "    \\step\\().w \\to, \\to, #((\\size) & ~0xFFFFF)\n" \
  "  .endif\n"                                            \
  ".endm\n"

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ETCH_END_THUMB_ADD ".purgem etch_add\n.purgem etch_in_pieces\n"
