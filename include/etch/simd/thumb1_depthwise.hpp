// Depthwise windows of 3 by 3 on Thumb-1, in assembly that all layers of one stride share.
//
// One channel at a time slides along the row. Each column of inputs is loaded once, and starts one
// sum, continues another and finishes a third. Its two upper rows share a multiplication, as in
// `sum_rows`.
#pragma once

#include "etch/simd/thumb1_products.hpp"

namespace etch::ETCH_BUILD::simd::thumb {

// In bytes, and in the order in which the assembly reads them.
struct sliding_job {
  const std::int8_t* inputs;
  std::int8_t* result;
  const std::int8_t* weights;   // of the first row in memory
  index_t to_second, to_third;  // from there to the weights of the other two
  const std::int32_t* biases;
  const std::int32_t* biases_end;
  index_t to_multipliers;
  std::int32_t zero;
  index_t pixel_step, channel_step;  // of the result
  index_t row_size, channels;
};

template <index_t Stride>
ETCH_NOINLINE void slide(const sliding_job* job) {
  register const void* r0 asm("r0") = job;
  // r0 to r2 are the sums, r3 and r4 the column, and r7 walks the inputs. r8 is the row's size, r9
  // to r11 hold the weights of the upper rows, r12 walks the result, and lr is the channels.
  asm volatile(ETCH_THUMB1_SCALE R"(
    .macro etch_tap to, from, lower, upper
      ldr r5, [sp, #\lower]
      muls r5, r4, r5
      adds \to, \from, r5
      mov r5, \upper
      muls r5, r3, r5
      asrs r5, r5, #16
      adcs \to, r5
    .endm
    .macro etch_column starts, continues, finishes
      movs r5, #0
      ldrsb r3, [r7, r5]
      mov r5, r8
      ldrsb r4, [r7, r5]
      lsls r3, r3, #16
      subs r3, r3, r4
      adds r5, r5, r5
      ldrsb r4, [r7, r5]
      add r7, lr
      .if \finishes
        etch_tap r2, r1, 8, r11
      .endif
      .if \continues
        etch_tap r1, r0, 4, r10
      .endif
      .if \starts
        ldr r0, [sp, #12]
        etch_tap r0, r0, 0, r9
      .endif
    .endm
    .macro etch_weights at, upper
      ldrb r3, [r0, #\at]
      ldrb r4, [r1, #\at]
      ldrb r5, [r2, #\at]
      sxtb r3, r3
      sxtb r4, r4
      sxtb r5, r5
      lsls r4, r4, #16
      subs r3, r3, r4
      mov \upper, r3
      str r5, [sp, #\at]
    .endm

    push {r7}
    @ 0 to 8 weights of the third row, 12 bias, 16 and 20 multiplier, 24 end of the row, 28 the job
    sub sp, #76
    add r1, sp, #28
    .rept 2
      ldm r0!, {r2-r7}
      stm r1!, {r2-r7}
    .endr
    ldr r3, [r0]
    mov r8, r7
    mov lr, r3
  1:
    add r5, sp, #28
    ldm r5!, {r7}
    ldm r5!, {r6}
    ldm r5!, {r0-r2}
    adds r1, r1, r0
    adds r2, r2, r0
    etch_weights 0, r9
    etch_weights 4, r10
    etch_weights 8, r11
    @ The next channel's weights are a byte on, or in the next panel of four.
    adds r0, #1
    lsls r1, r0, #30
    bne 2f
    adds r0, #32
  2:
    str r0, [sp, #36]
    adds r0, r7, #1
    str r0, [sp, #28]
    mov r0, r8
    adds r0, r0, r7
    str r0, [sp, #24]
    mov r12, r6
    ldr r0, [sp, #68]
    adds r0, r0, r6
    str r0, [sp, #32]
    ldr r0, [sp, #48]
    ldr r1, [sp, #56]
    ldr r2, [r0, r1]
    ldm r0!, {r1}
    str r0, [sp, #48]
    sxth r3, r2
    subs r2, r2, r3
    lsrs r2, r2, #16
    add r0, sp, #12
    stm r0!, {r1-r3}

    etch_column 1, 0, 0
    .if %c[stride] == 1
      etch_column 1, 1, 0
    .endif
  3:
    .if %c[stride] == 2
      etch_column 0, 1, 0
    .endif
    etch_column 1, (2-%c[stride]), 1
    ldr r3, [sp, #16]
    ldr r4, [sp, #20]
    etch_scale r2, r3, r4, r5, r6
    ldr r3, [sp, #60]
    adds r2, r2, r3
    sxtb r3, r2
    cmp r3, r2
    beq 4f
    asrs r2, r2, #31
    movs r3, #127
    eors r2, r3
  4:
    mov r3, r12
    strb r2, [r3]
    ldr r3, [sp, #64]
    add r12, r3
    ldr r3, [sp, #24]
    cmp r7, r3
    bne 3b
    ldr r0, [sp, #48]
    ldr r1, [sp, #52]
    cmp r0, r1
    beq 5f
    b 1b
  5:
    add sp, #76
    pop {r7}
    .purgem etch_tap
    .purgem etch_column
    .purgem etch_weights
  )" ETCH_END_THUMB1_SCALE
               : "+r"(r0)
               : [stride] "n"(Stride)
               : "r1", "r2", "r3", "r4", "r5", "r6", "r8", "r9", "r10", "r11", "r12", "lr", "cc",
                 "memory");
}

// `inputs` has three rows, Row::size bytes apart, and `top` says which of them the window's first
// row meets; the others follow in a ring. Row is a `kernels::int8::depthwise_sizes`.
template <class Row, class Result>
ETCH_INLINE void slide_3x3(const Result& to, const std::int8_t* inputs, const std::int8_t* weights,
                           index_t top) {
  constexpr index_t weights_row = 12;
  const sliding_job job{inputs,
                        to.output,
                        weights + (top == 0 ? 0 : (3 - top) * weights_row),
                        top == 1 ? -2 * weights_row : weights_row,
                        top == 0 ? 2 * weights_row : -weights_row,
                        to.parameters,
                        to.parameters + Row::channels,
                        4 * Row::parameter_stride,
                        to.zero(),
                        Row::pixel_step,
                        Row::channel_step,
                        Row::size,
                        Row::channels};
  slide<Row::stride>(&job);
  // The assembly saturates to the range of a byte. Narrower limits take a second pass.
  if (const auto limits = to.limits(); !Result::is_plain && !limits.is_full()) {
    for (index_t x = 0; x < Row::width; ++x) {
      for (index_t channel = 0; channel < Row::channels; ++channel) {
        std::int8_t& own = to.output[x * Row::pixel_step + channel * Row::channel_step];
        own = static_cast<std::int8_t>(limits.clamp(own));
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD::simd::thumb
