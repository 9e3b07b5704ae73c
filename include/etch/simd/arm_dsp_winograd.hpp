// The steps of integer Winograd on the Arm DSP extension. winograd_steps.hpp says what they do.
#pragma once

#include "etch/simd/arm_dsp.hpp"
#include "etch/simd/winograd_steps.hpp"

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd {

// The assembly is volatile because the scheduler otherwise starts loads early, and spills.
template <>
struct winograd_steps<arm_dsp_integers> {
  struct pair {
    dsp::word both;

    ETCH_INLINE friend pair operator+(pair a, pair b) {
      dsp::word sum;
      asm volatile("sadd16 %0, %1, %2" : "=r"(sum) : "r"(a.both), "r"(b.both));
      return {sum};
    }
    ETCH_INLINE friend pair operator-(pair a, pair b) {
      dsp::word difference;
      asm volatile("ssub16 %0, %1, %2" : "=r"(difference) : "r"(a.both), "r"(b.both));
      return {difference};
    }
    ETCH_INLINE void store(std::int16_t* to) const {
      __builtin_memcpy(__builtin_assume_aligned(to, 4), &both, sizeof both);
    }
  };

  template <int Odd, index_t Step>
  ETCH_INLINE static std::array<pair, 4> load_four(const std::int8_t* from) {
    asm volatile("" : "+r"(from) : : "memory");
    dsp::word a = dsp::load(from);
    dsp::word b = dsp::load(from + Step);
    dsp::word c = dsp::load(from + 2 * Step);
    dsp::word d = dsp::load(from + 3 * Step);
    asm volatile(
        "sxtb16 %0, %0, ror #%c4\n sxtb16 %1, %1, ror #%c4\n"
        "sxtb16 %2, %2, ror #%c4\n sxtb16 %3, %3, ror #%c4"
        : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
        : "n"(8 * Odd));
    return {pair{a}, pair{b}, pair{c}, pair{d}};
  }

  // 16 cycles for 16 products.
  template <index_t Depth>
  ETCH_NOINLINE static void multiply(std::int32_t* sums, const std::int16_t* inputs,
                                     const std::int8_t* weights) {
    constexpr index_t later_steps = Depth / 2 - 1;
    constexpr index_t body = dsp::paired_body(later_steps);
    constexpr index_t trips = later_steps / body;
    register const void* r0 asm("r0") = inputs;
    register const void* r1 asm("r1") = weights;
    register void* r2 asm("r2") = sums;
    // r5 to r8 are the sums of one square, and r9 to r12 those of the other.
    asm volatile(R"(
      .macro etch_dot first, sum, input, weights
        .if \first
          smuad \sum, \input, \weights
        .else
          smlad \sum, \input, \weights, \sum
        .endif
      .endm
      .macro etch_steps count, first
        .set .Letch_at, 0
        .rept \count
          ldr r2, [r0, #.Letch_at]
          ldr r3, [r0, #(.Letch_at + 4)]
          ldr r4, [r1, #(2 * .Letch_at)]
          ldr lr, [r1, #(2 * .Letch_at + 4)]
          etch_dot \first, r5, r2, r4
          etch_dot \first, r9, r3, r4
          etch_dot \first, r6, r2, lr
          etch_dot \first, r10, r3, lr
          ldr r4, [r1, #(2 * .Letch_at + 8)]
          ldr lr, [r1, #(2 * .Letch_at + 12)]
          etch_dot \first, r7, r2, r4
          etch_dot \first, r11, r3, r4
          etch_dot \first, r8, r2, lr
          etch_dot \first, r12, r3, lr
          .set .Letch_at, .Letch_at + 8
        .endr
        .if \count > 0
          adds r0, #(8 * \count)
          addw r1, r1, #(16 * \count)
        .endif
      .endm

      push {r4-r11, lr}
      add r3, r2, #512
      @ 0 sums, 4 their end, 8 trips that are left
      push {r2-r4}
    1:
      .if %c[trips] > 1
        movw r2, #%c[trips]
        str r2, [sp, #8]
      .endif
      etch_steps 1, 1
    2:
      etch_steps %c[body], 0
      .if %c[trips] > 1
        ldr r2, [sp, #8]
        subs r2, #1
        str r2, [sp, #8]
        bne 2b
      .endif
      etch_steps %c[rest], 0
      ldr r2, [sp]
      ldr r3, [sp, #4]
      stm r2!, {r5-r12}
      str r2, [sp]
      cmp r2, r3
      bne 1b
      add sp, #12
      pop {r4-r11, lr}
      .purgem etch_dot
      .purgem etch_steps
    )"
                 : "+r"(r0), "+r"(r1), "+r"(r2)
                 : [body] "n"(body), [trips] "n"(trips), [rest] "n"(later_steps - trips * body)
                 : "r3", "r12", "cc", "memory");
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
