// GCC 12 takes a Helium load or store to touch only its first element, and so moves it past
// accesses to the others.
#pragma once

#include "etch/core/config.hpp"

namespace etch::simd {

// Calls `access`, which no other use of memory may overtake.
template <class Access>
ETCH_INLINE auto in_order(Access access) {
#if defined(__clang__)
  return access();
#else
  struct fence {
    ETCH_INLINE fence() { __asm__ volatile("" ::: "memory"); }
    ETCH_INLINE ~fence() { __asm__ volatile("" ::: "memory"); }
  } const around;
  return access();
#endif
}

}  // namespace etch::simd
