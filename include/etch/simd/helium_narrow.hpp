// Narrow weights on Helium, whose loads widen eight bytes or four halves. The steps are in assembly
// because compilers otherwise hoist the inputs' loads and then spill them.
#pragma once

#include "etch/simd/helium.hpp"
#include "etch/simd/narrow.hpp"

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
