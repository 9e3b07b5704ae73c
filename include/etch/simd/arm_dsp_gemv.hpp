// The GEMV microkernel for int16 inputs and rows of int8 on the Arm DSP extension, where the stride
// of the rows is a constant. One pointer then serves them all, which leaves registers for four rows
// of one part of inputs, at 1.44 cycles a product, or for three rows of two parts, at 1.13.
//
// It takes all 14 registers. No compiler gives those up, so it is a whole routine in assembly,
// which saves what it uses. row_products.hpp has the layouts.
#pragma once

#include "etch/simd/arm_dsp_basics.hpp"
#include "etch/simd/thumb.hpp"

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd::dsp {

constexpr int gemv_rows(int parts) { return parts == 1 ? 4 : 3; }
// A load's offset has to reach the last row.
inline constexpr index_t longest_gemv_stride = 1280;

// Sets sums[part * pitch + row] from the first Words words of each row, for `tiles` times Rows
// rows. There is at least one tile. Up to Unrolled words need no loop, and more go half as many at
// a time.
template <int Rows, int Parts, index_t Words, index_t Stride, index_t Unrolled>
ETCH_NOINLINE void multiply_by_rows(const std::int16_t* inputs, const std::int8_t* weights,
                                    std::int32_t* sums, index_t pitch, index_t tiles) {
  constexpr index_t body = Unrolled / 2;
  constexpr index_t looped = Words <= Unrolled ? 0 : Words / body * body;
  static_assert(Unrolled >= 2 && Unrolled <= 16);
  const std::int32_t* const end = sums + tiles * Rows;
  const std::int16_t* const loop_end = inputs + looped * 4 * Parts;
  register const void* r0 asm("r0") = inputs;
  register const void* r1 asm("r1") = weights;
  register void* r2 asm("r2") = sums;
  register index_t r3 asm("r3") = pitch;
  register const void* r4 asm("r4") = end;
  register const void* r12 asm("r12") = loop_end;
  // The first part's sums are in r2 to r4 and the second's in r5 to r7. A word of each row is in r8
  // to r10. A fourth row has r5 and r6. Two words of inputs are in r11 and r12.
  asm volatile(
      ETCH_THUMB_ADD R"(
    .macro etch_dot starts, sum, input
      .if \starts
        smuad \sum, \input, lr
      .else
        smlad \sum, \input, lr, \sum
      .endif
    .endm
    .macro etch_row row, word, first, second, input, rotation, starts
      .if \row < %c[rows]
        sxtb16 lr, \word, ror #\rotation
        .if %c[parts] == 1
          etch_dot \starts, \first, \input
        .else
          etch_dot \starts, \first, r11
          etch_dot \starts, \second, r12
        .endif
      .endif
    .endm
    .macro etch_field input, rotation, starts
      etch_row 0, r8, r2, r5, \input, \rotation, \starts
      etch_row 1, r9, r3, r6, \input, \rotation, \starts
      etch_row 2, r10, r4, r7, \input, \rotation, \starts
      etch_row 3, r6, r5, r7, \input, \rotation, \starts
    .endm
    .macro etch_word at
      ldr r11, [r0, #(8 * %c[parts] * \at)]
      ldr r12, [r0, #(8 * %c[parts] * \at + 4)]
      ldr r8, [r1, #(4 * \at)]
      .if %c[rows] > 1
        ldr r9, [r1, #(4 * \at + %c[stride])]
      .endif
      .if %c[rows] > 2
        ldr r10, [r1, #(4 * \at + 2 * %c[stride])]
      .endif
      .if %c[rows] > 3
        ldr r6, [r1, #(4 * \at + 3 * %c[stride])]
      .endif
      .if \at + %c[looped] == 0
        etch_field r11, 0, 1
      .else
        etch_field r11, 0, 0
      .endif
      .if %c[parts] == 2
        ldrd r11, r12, [r0, #(16 * \at + 8)]
      .endif
      etch_field r12, 8, 0
    .endm
    .macro etch_words count
      .irp at, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        .if \at < (\count)
          etch_word \at
        .endif
      .endr
    .endm

    push {r5-r11, lr}
    @ 0 sums, 4 pitch, 8 the end of the sums, 12 the end of the inputs that the loop takes
    push {r2-r4, r12}
  1:
    .if %c[looped]
      .irp sum, r2, r3, r4, r5, r6, r7
        movs \sum, #0
      .endr
  2:
      etch_words %c[body]
      ldr lr, [sp, #12]
      add r0, #(8 * %c[parts] * %c[body])
      add r1, #(4 * %c[body])
      cmp r0, lr
      bne 2b
    .endif
    etch_words %c[rest]
    ldm sp, {r8-r10}
    .if %c[parts] == 2
      add r9, r8, r9, lsl #2
      str r5, [r9]
      .if %c[rows] > 1
        str r6, [r9, #4]
      .endif
      .if %c[rows] > 2
        str r7, [r9, #8]
      .endif
    .endif
    str r2, [r8], #(4 * %c[rows])
    .if %c[rows] > 1
      str r3, [r8, #(4 - 4 * %c[rows])]
    .endif
    .if %c[rows] > 2
      str r4, [r8, #(8 - 4 * %c[rows])]
    .endif
    .if %c[rows] > 3
      str r5, [r8, #-4]
    .endif
    str r8, [sp]
    .if %c[looped]
      etch_add r0, r0, -8*%c[parts]*%c[looped]
    .endif
    etch_add r1, r1, %c[onward]
    cmp r8, r10
    bne 1b
    add sp, #16
    pop {r5-r11, lr}
    .purgem etch_dot
    .purgem etch_row
    .purgem etch_field
    .purgem etch_word
    .purgem etch_words
  )" ETCH_END_THUMB_ADD
      : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r12)
      : [rows] "n"(Rows), [parts] "n"(Parts), [stride] "n"(Stride), [body] "n"(body),
        [looped] "n"(looped), [rest] "n"(Words - looped), [onward] "n"(Rows * Stride - 4 * looped)
      : "cc", "memory");
}

}  // namespace etch::ETCH_BUILD::simd::dsp

#endif
