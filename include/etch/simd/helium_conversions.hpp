// Helium's loads and stores between floats and other types.
#pragma once

#include "etch/simd/conversions.hpp"
#include "etch/simd/helium_floats.hpp"
#include "etch/simd/helium_lanes.hpp"

#if __ARM_FEATURE_MVE & 2

namespace etch::ETCH_BUILD::simd {

template <>
inline constexpr bool divides_singly<helium_floats> = true;

template <>
struct widening<helium_floats> {
  template <class T, class Count>
  ETCH_INLINE static helium_floats load(const T* from, index_t stride, Count count) {
    using W = helium_int32s;
    const auto as_floats = [](W whole_numbers) ETCH_LAMBDA {
      if constexpr (is_fixed<T>) {
        float32x4_t real;
        asm("vcvt.f32.s32 %q0, %q1, %2"
            : "=w"(real)
            : "w"(int32x4_t(whole_numbers.raw)), "n"(T::fraction_bits));
        return real;
      } else {
        return vcvtq_f32_s32(int32x4_t(whole_numbers.raw));
      }
    };
    if (stride == 1) return as_floats(W::load(from, count));
    // Lanes past the count read its last element again.
    W lane = W::raw_type{0, 1, 2, 3};
    lane = W::min(lane, W::splat(lane_count<helium_floats>(count) - 1));
    return as_floats(W::gather(from, lane * W::splat(stride)));
  }
};

template <>
struct narrowing<helium_floats> {
  template <class T, class Count>
  ETCH_INLINE static void store(T* to, helium_floats steps, helium_floats zero, Count count) {
    using W = helium_int32s;
    const int32x4_t sum = vqaddq_s32(vcvtnq_s32_f32(steps.raw), vcvtq_s32_f32(zero.raw));
    const W stored{W::raw_type(vpselq_s32(vdupq_n_s32(0), sum, is_nan(steps).bits))};
    if constexpr (std::is_signed_v<T>) {
      stored.store_saturated(to, count);
    } else {
      W::min(W::max(stored, W::splat(0)), W::splat(std::numeric_limits<T>::max())).store(to, count);
    }
  }
};

// In assembly, because compilers otherwise hoist the loads and then spill them.
template <class T>
struct float_pairs<helium_floats, T, std::enable_if_t<is_half<T>>> {
  template <bool IsAligned>
  ETCH_INLINE static void load(helium_floats (&wide)[2], const T* from) {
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
      } else {
        asm volatile("vldrh.u32 %q0, [%1], #8\n\tvshl.i32 %q0, %q0, #16"
                     : "=w"(each.raw), "+l"(from)
                     :
                     : "memory");
      }
    }
  }
};

template <>
struct interleaving<helium_floats> {
  ETCH_INLINE static complex<helium_floats> load(const complex<float>* from) {
    const float32x4x2_t parts = fenced([&]() ETCH_LAMBDA { return vld2q_f32(&from->re); });
    return {parts.val[0], parts.val[1]};
  }
  ETCH_INLINE static void store(complex<float>* to, complex<helium_floats> values) {
    const float32x4x2_t parts{{values.re.raw, values.im.raw}};
    fenced([&]() ETCH_LAMBDA { vst2q_f32(&to->re, parts); });
  }
};

}  // namespace etch::ETCH_BUILD::simd
#endif
