// The microkernel for 3 by 3 int8 depthwise convolution on the Arm DSP extension. It is in assembly
// for the reasons that arm_dsp_products.hpp gives.
//
// One channel at a time slides along the row with all its weights in registers. Each column of
// inputs is loaded once, and starts one sum, continues another and finishes a third: 15 cycles for
// an output at stride 1.
#pragma once

#include <cstdint>

#include "etch/core/dims.hpp"
#include "etch/simd/thumb.hpp"

namespace etch::ETCH_BUILD::simd::dsp {

// `inputs` has three rows, Row::size bytes apart, and `top` says which of them the window's first
// row meets; the others follow in a ring. Row is a `kernels::int8::depthwise_sizes`.
template <class Row>
ETCH_NOINLINE void slide_3x3(const std::int8_t* inputs, std::int8_t* result,
                             const std::int8_t* weights, const std::int32_t* biases,
                             std::int32_t zero, index_t top) {
  constexpr index_t body = 6 / Row::stride;
  constexpr index_t trips = Row::width < 2 * body ? 0 : Row::width / body;
  constexpr index_t weights_row = 12;
  const std::int8_t* const first_weights = weights + (top == 0 ? 0 : (3 - top) * weights_row);
  const index_t to_second = top == 1 ? -2 * weights_row : weights_row;
  const index_t to_third = top == 0 ? 2 * weights_row : -weights_row;
  register const void* r0 asm("r0") = inputs;
  register void* r1 asm("r1") = result;
  register const void* r2 asm("r2") = first_weights;
  register index_t r3 asm("r3") = to_second;
  register index_t r4 asm("r4") = to_third;
  register const void* r5 asm("r5") = biases;
  register std::int32_t r12 asm("r12") = zero;
  // r6 to r8 hold the weights of rows 0 and 1, a column in each, and r9 and r10 those of row 2. r11
  // is the bias, r12 the multiplier and lr the zero point. r4 and r5 are the unfinished sums.
  asm volatile(ETCH_THUMB_ADD R"(
    .macro etch_reach access, value, base, offset, spare
      .if (\offset) < 4096
        \access \value, [\base, #(\offset)]
      .else
        add.w \spare, \base, #((\offset) & ~4095)
        \access \value, [\spare, #((\offset) & 4095)]
      .endif
    .endm
    .macro etch_column starts, continues, finishes
      etch_reach ldrsb, r2, r0, .Letch_in, r2
      etch_reach ldrsb, r3, r0, .Letch_in+%c[row], r3
      pkhbt r2, r2, r3, lsl #16
      .if \finishes
        smlad r3, r2, r8, r5
      .endif
      .if \continues
        smlad r5, r2, r7, r4
      .endif
      .if \starts
        smlad r4, r2, r6, r11
      .endif
      etch_reach ldrsb, r2, r0, .Letch_in+2*%c[row], r2
      .if \continues
        smlabt r5, r2, r9, r5
      .endif
      .if \starts
        smlabb r4, r2, r9, r4
      .endif
      .if \finishes
        smlabb r3, r2, r10, r3
        smmlar r3, r3, r12, lr
        ssat r3, #8, r3
        etch_reach strb, r3, r1, .Letch_out, r2
        .set .Letch_out, .Letch_out + %c[pixel_step]
      .endif
      .set .Letch_in, .Letch_in + %c[channels]
    .endm
    .macro etch_outputs count, later
      .set .Letch_left, \count + \later
      .rept \count
        .set .Letch_left, .Letch_left - 1
        .if %c[stride] == 1
          etch_column (.Letch_left>1), (.Letch_left>0), 1
        .else
          etch_column 0, 1, 0
          etch_column (.Letch_left>0), 0, 1
        .endif
      .endr
    .endm

    push {r6-r11, lr}
    mov lr, r12
    etch_add r6, r5, 4*%c[channels]
    @ 0 weights of row 0, 4 and 8 from there to those of rows 1 and 2, 12 bias, 16 end of the
    @ biases, 20 end of the loop along the row
    push {r2-r7}
  1:
    ldm sp, {r2-r5}
    add r3, r2
    add r4, r2
    ldrsb r6, [r2]
    ldrsb r7, [r2, #4]
    ldrsb r8, [r2, #8]
    ldrsb r9, [r3]
    ldrsb r10, [r3, #4]
    ldrsb r11, [r3, #8]
    pkhbt r6, r6, r9, lsl #16
    pkhbt r7, r7, r10, lsl #16
    pkhbt r8, r8, r11, lsl #16
    ldrsb r9, [r4]
    ldrsb r3, [r4, #4]
    ldrsb r10, [r4, #8]
    etch_reach ldr, r12, r5, 4*%c[parameter_stride], r12
    ldr r11, [r5], #4
    pkhbt r9, r9, r3, lsl #16
    str r5, [sp, #12]
    @ The next channel's weights are a byte on, or in the next panel of four.
    adds r2, #1
    lsls r3, r2, #30
    it eq
    addeq r2, #32
    str r2, [sp]

    .set .Letch_in, 0
    .set .Letch_out, 0
    etch_column 1, 0, 0
    .if %c[stride] == 1
      etch_column 1, 1, 0
    .endif
    .if %c[trips] > 0
      etch_add r2, r0, %c[trips]*6*%c[channels]
      str r2, [sp, #20]
    2:
      etch_outputs %c[body], 2
      .set .Letch_in, .Letch_in - 6 * %c[channels]
      .set .Letch_out, 0
      ldr r2, [sp, #20]
      etch_add r0, r0, 6*%c[channels]
      etch_add r1, r1, %c[body]*%c[pixel_step]
      cmp r0, r2
      bne 2b
    .endif
    etch_outputs %c[rest], 0
    ldrd r2, r3, [sp, #12]
    etch_add r0, r0, 1-%c[trips]*6*%c[channels]
    etch_add r1, r1, %c[channel_step]-%c[trips]*%c[body]*%c[pixel_step]
    cmp r2, r3
    bne 1b
    add sp, #24
    pop {r6-r11, lr}
    .purgem etch_reach
    .purgem etch_column
    .purgem etch_outputs
  )" ETCH_END_THUMB_ADD
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r12)
               : [row] "n"(Row::size), [channels] "n"(Row::channels), [stride] "n"(Row::stride),
                 [pixel_step] "n"(Row::pixel_step), [channel_step] "n"(Row::channel_step),
                 [parameter_stride] "n"(Row::parameter_stride), [trips] "n"(trips),
                 [body] "n"(body), [rest] "n"(Row::width - trips * body)
               : "cc", "memory");
}

// Whether the instructions above can hold a row's offsets.
template <class Row>
inline constexpr bool can_slide =
    Row::stride <= 2 && Row::pixel_step >= 0 && Row::channel_step >= 0 &&
    max_of(max_of(4 * Row::size, Row::width* Row::pixel_step), Row::channel_step) < 1 << 20;

}  // namespace etch::ETCH_BUILD::simd::dsp
