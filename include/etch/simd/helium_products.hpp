// Helium's int8 matrix product for two rows by four filters: 14 instructions for 128 products, with
// fewer loads than multiplications, so that the two overlap.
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
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd::mve {

// Gives `rows` rows of bytes of the plain form. If that is odd, which needs Ragged, one more row of
// `patches` is read. They are aligned to 4 bytes, and Depth and PatchStride are multiples of 16.
template <index_t Depth, index_t PatchStride, index_t Filters, index_t RowStride,
          index_t ParameterStride, bool Ragged>
ETCH_NOINLINE void multiply_pairs(const std::int8_t* patches, const std::int8_t* weights,
                                  const std::int32_t* biases, std::int8_t* result,
                                  std::int32_t zero, index_t rows) {
  constexpr index_t later_steps = Depth / 16 - 1;
  constexpr index_t trips = later_steps <= 8 ? 1 : ceil_div(later_steps, 9);
  constexpr index_t body = later_steps / trips;
  register const void* r0 asm("r0") = patches;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register index_t r4 asm("r4") = rows;
  register std::int32_t r12 asm("r12") = zero;
  // r1 walks the patches, r3 the weights and r5 the result; r11 counts rows, and q3 holds the
  // multipliers. r7 is the zero point and r9 the address of the biases, but a long product borrows
  // them for the second patch and to count trips.
  asm volatile(
      ETCH_THUMB_ADD R"(
    .macro etch_filter dot, upper, lower, step=16
      vldrb.8 q2, [r3], #\step
      \dot \upper, q0, q2
      \dot \lower, q1, q2
    .endm
    .macro etch_step dot, patch_step=16, weights_step=16
      vldrb.8 q2, [r3], #16
      .if %c[near]
        vldrw.32 q1, [r1, #%c[stride]]
      .else
        vldrb.8 q1, [r7], #16
      .endif
      \dot r8, q1, q2
      vldrb.8 q0, [r1], #\patch_step
      \dot r0, q0, q2
      etch_filter \dot, r2, r10
      etch_filter \dot, r4, r12
      etch_filter \dot, r6, lr, \weights_step
    .endm
    .macro etch_row a, b, c, d
      vmov q0[2], q0[0], \a, \c
      vmov q0[3], q0[1], \b, \d
      vadd.i32 q0, q0, q1
      vrmulh.s32 q0, q0, q3
      vadd.i32 q0, q0, r7
      vqmovnb.s32 q0, q0
      vqmovnb.s16 q0, q0
      .if %c[filters] & 3
        vpst
        etch_store vstrbt.32
      .else
        etch_store vstrb.32
      .endif
    .endm
    .macro etch_store store
      .if %c[row_stride] < 128
        \store q0, [r5], #%c[row_stride]
      .else
        \store q0, [r5]
        etch_add r5, r5, %c[row_stride]
      .endif
    .endm

    push {r5-r11, lr}
    mov r7, r12
    mov r9, r2
    mov r5, r3
    mov r3, r1
    mov r1, r0
    mov r11, r4
    movw r6, #(%c[filters] & 0xFFFF)
    .if %c[filters] > 0xFFFF
      movt r6, #(%c[filters] >> 16)
    .endif
    @ 0 patches, 4 rows, 8 result, 12 filters, 16 zero point, 20 biases
    push {r1, r4-r7, r9}
  1:
    .if %c[filters] & 3
      vctp.32 r6
    .endif
    .if %c[multipliers] < 512
      vldrw.32 q3, [r9, #%c[multipliers]]
    .else
      etch_add r0, r9, %c[multipliers]
      vldrw.32 q3, [r0]
    .endif
  2:
    @ In a short product the last loads step to the next rows, and back to the first weights.
    .if %c[stride] == 16
      etch_step vmlav.s8, 32, -48
    .elseif %c[stride] == 32 && %c[depth] == 32
      etch_step vmlav.s8
      etch_step vmlava.s8, 48, -112
    .else
      .if %c[near] == 0
        etch_add r7, r1, %c[stride]
      .endif
      etch_step vmlav.s8
      .if %c[trips] > 1
        movw r9, #%c[trips]
      .endif
    3:
      .rept %c[body]
        etch_step vmlava.s8
      .endr
      .if %c[trips] > 1
        subs r9, #1
        bne 3b
      .endif
      .if %c[rest] > 0
        mov r9, #%c[rest]
      4:
        etch_step vmlava.s8
        subs r9, #1
        bne 4b
      .endif
      .if %c[near] == 0 || %c[trips] > 1
        ldrd r7, r9, [sp, #16]
      .endif
      etch_add r1, r1, 2*%c[stride]-%c[depth]
      etch_add r3, r3, -4*%c[depth]
    .endif
    subs r11, #2
    vldrw.32 q1, [r9]
    etch_row r0, r2, r4, r6
    .if %c[ragged]
      bmi 5f
    .endif
    etch_row r8, r10, r12, lr
    bgt 2b
  5:
    ldrd r1, r11, [sp]
    ldrd r5, r6, [sp, #8]
    etch_add r3, r3, 4*%c[depth]
    add r9, #16
    .if %c[near] == 0 || %c[trips] > 1
      str r9, [sp, #20]
    .endif
    adds r5, #4
    subs r6, #4
    strd r5, r6, [sp, #8]
    bgt 1b
    add sp, #24
    pop {r5-r11, lr}
    .purgem etch_filter
    .purgem etch_step
    .purgem etch_row
    .purgem etch_store
  )" ETCH_END_THUMB_ADD
      : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r12)
      : [depth] "n"(Depth), [stride] "n"(PatchStride), [near] "n"(PatchStride < 512 ? 1 : 0),
        [filters] "n"(Filters), [row_stride] "n"(RowStride), [multipliers] "n"(4 * ParameterStride),
        [ragged] "n"(Ragged ? 1 : 0), [trips] "n"(trips), [body] "n"(body),
        [rest] "n"(later_steps - trips * body)
      : "q0", "q1", "q2", "q3", ETCH_FLAG_REGISTERS, "memory");
}

// Whether the instructions above can hold a product's offsets.
constexpr bool can_multiply_pairs(index_t patch_stride, index_t row_stride,
                                  index_t parameter_stride) {
  return row_stride >= 0 &&
         max_of(max_of(4 * patch_stride, row_stride), 4 * parameter_stride) < 1 << 20;
}

}  // namespace etch::ETCH_BUILD::simd::mve

#undef ETCH_FLAG_REGISTERS
