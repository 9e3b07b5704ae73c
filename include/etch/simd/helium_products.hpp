// Helium's int8 microkernel, in two passes. The first makes the sums of two rows by four filters at
// a time: 14 instructions for 128 products, with fewer loads than multiplications, so that the two
// overlap. The second requantises them from the stack, which is faster than to move them from
// general registers into vectors.
//
// `vmlava` sums into even registers only, and the tile needs all eight. No compiler gives those
// up, so this is a whole routine in assembly, which saves what it uses.
#pragma once

#include <cstdint>

#include "etch/core/dims.hpp"
#include "etch/simd/thumb.hpp"

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
// Clang has no name for the predicate register, and takes every call to change it.
#if defined(__clang__)
#define ETCH_FLAG_REGISTERS "cc"
#else
#define ETCH_FLAG_REGISTERS "cc", "p0"
#endif

// Defines `etch_put bytes, to, partial`, which stores eight lanes of 16 bits as bytes, or those
// that the predicate leaves.
#define ETCH_HELIUM_PUT                  \
  ".macro etch_put bytes, to, partial\n" \
  "  .if \\partial\n"                    \
  "    vpst\n"                           \
  "    vstrbt.16 \\bytes, [\\to]\n"      \
  "  .else\n"                            \
  "    vstrb.16 \\bytes, [\\to]\n"       \
  "  .endif\n"                           \
  ".endm\n"
#define ETCH_END_HELIUM_PUT ".purgem etch_put\n"
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd::mve {

// The filters whose sums lie together.
inline constexpr index_t summed_filters = 8;

// In the order in which the assembly reads them.
struct pairs_job {
  const std::int8_t* patches;  // aligned to 4 bytes
  std::int32_t* sums;          // room for (rows, summed_filters), with `rows` rounded up to even
  index_t rows;                // if it is odd, one more row of `patches` is read
  index_t filters;
  std::int8_t* result;
  const std::int32_t* biases;
  std::int32_t zero;
  index_t row_stride;  // of the result
};

// Multipliers is the distance in bytes from the biases to the multipliers, and the results are
// bytes of the plain form. If it is 0, the sums of up to `summed_filters` filters are left in
// `sums` instead, without biases. IsPartial allows a number of filters that is no multiple of
// `summed_filters`. Depth and PatchStride are multiples of 16.
template <index_t Depth, index_t PatchStride, index_t Multipliers, bool IsPartial, bool MayBeOdd>
ETCH_NOINLINE void multiply_pairs(const pairs_job* job, const std::int8_t* weights) {
  constexpr index_t later_steps = Depth / 16 - 1;
  // The last step is apart, as it stores the sums.
  constexpr index_t middle_steps = max_of(later_steps - 1, 0);
  constexpr index_t trips = max_of(ceil_div(middle_steps, 8), 1);
  constexpr index_t body = middle_steps / trips;
  register const void* r0 asm("r0") = job;
  register const void* r1 asm("r1") = weights;
  // r1 walks the patches, r3 the weights and r5 the sums, and r11 counts rows. A long product takes
  // r7 for the second patch and r9 to count trips.
  asm volatile(ETCH_THUMB_ADD ETCH_HELIUM_PUT R"(
    .macro etch_filter dot, upper, lower
      vldrb.8 q2, [r3], #16
      \dot \upper, q0, q2
      \dot \lower, q1, q2
    .endm
    @ A step loads the first weights of the next one, so that two loads never follow each other.
    .macro etch_step dot, last=0, patch_step=16, weights_step=16
      .if %c[near]
        vldrw.32 q1, [r1, #%c[stride]]
      .else
        vldrb.8 q1, [r7], #16
      .endif
      \dot r8, q1, q3
      vldrb.8 q0, [r1], #\patch_step
      \dot r0, q0, q3
      etch_filter \dot, r2, r10
      .if \last
        vldrb.8 q2, [r3], #16
        \dot r4, q0, q2
        strd r0, r2, [r5]
        \dot r12, q1, q2
        vldrb.8 q2, [r3], #\weights_step
        \dot r6, q0, q2
        strd r8, r10, [r5, #32]
        \dot lr, q1, q2
        subs r11, #2
        strd r4, r6, [r5, #8]
        strd r12, lr, [r5, #40]
        add r5, #64
      .else
        etch_filter \dot, r4, r12
        vldrb.8 q2, [r3], #16
        \dot r6, q0, q2
        vldrb.8 q3, [r3], #16
        \dot lr, q1, q2
      .endif
    .endm
    @ Lanes are dealt into even and odd ones, which the narrowing moves bring together again.
    .macro etch_scale even, odd, between:vararg
      vld20.32 {\even, \odd}, [r5]
      \between
      vld21.32 {\even, \odd}, [r5]!
      vadd.i32 \even, \even, q4
      vrmulh.s32 \even, \even, q6
      vadd.i32 \odd, \odd, q5
      vrmulh.s32 \odd, \odd, q7
      vqmovnb.s32 \even, \even
    .endm

    push {r4-r11, lr}
    mov r3, r1
    ldm r0, {r1, r5-r11}
    @ The job: 0 patches, 4 sums, 8 rows, 12 filters, 16 result, 20 biases, 24 zero, 28 row stride
    push {r1, r5-r11}
    mov r11, r6
  1:
    vldrb.8 q3, [r3], #16
    @ In a short product the last loads step to the next rows, and back to the first weights.
    .if %c[stride] == 16
      etch_step vmlav.s8, 1, 32, -48
    .elseif %c[stride] == 32 && %c[depth] == 32
      etch_step vmlav.s8
      etch_step vmlava.s8, 1, 48, -112
    .else
      .if %c[near] == 0
        etch_add r7, r1, %c[stride]
      .endif
      etch_step vmlav.s8, (%c[depth]==16)&1
      .if %c[trips] > 1
        movw r9, #%c[trips]
      .endif
    2:
      .rept %c[body]
        etch_step vmlava.s8
      .endr
      .if %c[trips] > 1
        subs r9, #1
        bne 2b
      .endif
      .if %c[rest] > 0
        mov r9, #%c[rest]
      3:
        etch_step vmlava.s8
        subs r9, #1
        bne 3b
      .endif
      .if %c[depth] > 16
        etch_step vmlava.s8, 1
      .endif
      etch_add r1, r1, 2*%c[stride]-%c[depth]
      etch_add r3, r3, -4*%c[depth]
    .endif
    bgt 1b
    ldrd r1, r0, [sp]
    ldrd r11, r2, [sp, #8]
    etch_add r3, r3, 4*%c[depth]
    @ After the first panel of two comes the second, if it has any filters.
    subs r5, r5, r0
    lsls r5, r5, #27
    add r5, r0, #16
    bmi 4f
    cmp r2, #4
    bgt 1b
  4:
    .if %c[multipliers] > 0
      ldrd r4, r6, [sp, #16]
      ldrd r7, r8, [sp, #24]
      mov r5, r0
      .if %c[partial]
        vctp.16 r2
      .endif
      vld20.32 {q4, q5}, [r6]
      etch_add r9, r6, %c[multipliers]
      vld21.32 {q4, q5}, [r6]!
      add r10, r4, #8
      vld20.32 {q6, q7}, [r9]
      lsr lr, r11, #1
      vld21.32 {q6, q7}, [r9]
      strd r10, r6, [sp, #16]
      wls lr, lr, 6f
    5:
      @ Two rows take turns, to hide the latency of the narrowing moves.
      etch_scale q0, q1
      etch_scale q2, q3, vqmovnt.s32 q0, q1
      vqadd.s16 q0, q0, r7
      vqmovnt.s32 q2, q3
      vqmovnb.s16 q0, q0
      vqadd.s16 q2, q2, r7
      etch_put q0, r4, %c[partial]
      vqmovnb.s16 q2, q2
      add r4, r8
      etch_put q2, r4, %c[partial]
      add r4, r8
      le lr, 5b
    6:
      .if %c[odd]
        tst r11, #1
        beq 7f
        etch_scale q0, q1
        vqmovnt.s32 q0, q1
        vqadd.s16 q0, q0, r7
        vqmovnb.s16 q0, q0
        etch_put q0, r4, %c[partial]
      7:
      .endif
      subs r2, #8
      mov r5, r0
      str r2, [sp, #12]
      bgt 1b
    .endif
    add sp, #32
    pop {r4-r11, lr}
    .purgem etch_filter
    .purgem etch_step
    .purgem etch_scale
  )" ETCH_END_HELIUM_PUT ETCH_END_THUMB_ADD
               : "+r"(r0), "+r"(r1)
               : [depth] "n"(Depth), [stride] "n"(PatchStride),
                 [near] "n"(PatchStride < 512 ? 1 : 0), [trips] "n"(trips), [body] "n"(body),
                 [rest] "n"(middle_steps - trips * body), [multipliers] "n"(Multipliers),
                 [partial] "n"(IsPartial ? 1 : 0), [odd] "n"(MayBeOdd ? 1 : 0)
               : "r2", "r3", "r12", "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7",
                 ETCH_FLAG_REGISTERS, "memory");
}

}  // namespace etch::ETCH_BUILD::simd::mve
