// The Arm DSP extension without its GEMM and depthwise microkernels: loads, requantisation and
// element-wise work. arm_dsp.hpp and Helium's fallback each add the microkernels for their own
// weight layout.
#pragma once

#include "etch/simd/portable.hpp"

#if defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__) && \
    !defined(__ARM_BIG_ENDIAN)
#define ETCH_HAS_ARM_DSP 1  // NOLINT(cppcoreguidelines-macro-usage)

#include "etch/simd/arm_dsp_lanes.hpp"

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
  template <bool IsShort>
  ETCH_INLINE static word add_high(word sum, word a, word b) {
    return __builtin_constant_p(sum) && sum == 0 ? high(a, b) : scale(a, b, sum);
  }
  ETCH_INLINE static word high(word a, word b) {
    word product;
    asm("smmulr %0, %1, %2" : "=r"(product) : "r"(a), "r"(b));
    return product;
  }
  // The shift leaves the quotient's lowest bit in the carry. If that is 0 the value is lowered by
  // one, so that a half no longer rounds up.
  ETCH_INLINE static word shift_to_even(word value, int bits, word zero) {
    word lowered;
    asm("asrs %0, %1, %2\n sbc %0, %1, #0" : "=&r"(lowered) : "r"(value), "r"(bits + 1) : "cc");
    return scale(lowered, word{1} << (32 - bits), zero);
  }
  template <class T>
  ETCH_INLINE static word saturate(word value) {
    word held;
    asm("ssat %0, %2, %1" : "=r"(held) : "r"(value), "I"(8 * sizeof(T)));
    return held;
  }
};

}  // namespace dsp

// arm_dsp_rows.hpp defines it.
template <int Bits, index_t Depth, int Parts>
struct arm_dsp_row_tile;

struct arm_dsp_basic_integers : portable_integers {
  using word = dsp::word;

  using lanes = arm_dsp_lanes;
  using scalar = int32_array<1, dsp::arithmetic>;
  using vector = scalar;
  template <int Bits, index_t Depth, int Parts>
  using row_tile = arm_dsp_row_tile<Bits, Depth, Parts>;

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

  ETCH_INLINE static int32s add_widened(int32s sums, const std::int8_t* bytes) {
    asm("sxtab %0, %0, %4\n sxtab %1, %1, %4, ror #8\n sxtab %2, %2, %4, ror #16\n"
        "add %3, %3, %4, asr #24"
        : "+&r"(sums.lane[0]), "+&r"(sums.lane[1]), "+&r"(sums.lane[2]), "+r"(sums.lane[3])
        : "r"(dsp::load(bytes)));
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

  // Quantised Add. It is in assembly so that it stays fast in a debug build, as the microkernels
  // do.
  static constexpr index_t add_step = 8;
  template <class Addition>
  ETCH_NOINLINE static void add_bytes(std::int8_t* to, const std::int8_t* a, const std::int8_t* b,
                                      index_t count, const Addition& terms) {
    const word five[] = {terms.left, terms.right, terms.offset, terms.multiplier, terms.stage.zero};
    const word* const parameters = five;
    register void* r0 asm("r0") = to;
    register const void* r1 asm("r1") = a;
    register const void* r2 asm("r2") = b;
    register index_t r3 asm("r3") = count;
    register const void* r12 asm("r12") = parameters;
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
};

// Every FPU that has fused multiplication also converts halves.
#if defined(__ARM_FP) && defined(__ARM_FEATURE_FMA)
template <>
struct float_pairs<float, float16> {
  template <bool IsAligned>
  ETCH_INLINE static void load(float (&wide)[2], const float16* from) {
    using halves __attribute__((may_alias)) = float;
    float pair;
    if constexpr (IsAligned) {
      asm("vldr %0, %1" : "=t"(pair) : "Uv"(*reinterpret_cast<const halves*>(from)));
    } else {
      __builtin_memcpy(&pair, from, sizeof pair);
    }
    asm("vcvtb.f32.f16 %0, %1" : "=t"(wide[0]) : "t"(pair));
    asm("vcvtt.f32.f16 %0, %1" : "=t"(wide[1]) : "t"(pair));
  }
};
#endif

}  // namespace etch::ETCH_BUILD::simd

#endif
