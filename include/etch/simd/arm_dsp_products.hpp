// The int8 GEMM and GEMV microkernels for the Arm DSP extension.
//
// They are whole routines in assembly. The tiles need all 14 registers, which a compiler does not
// have with a frame pointer, and the order of the loads decides the time: on a Cortex-M4 a load
// takes two cycles, or one if it follows another that leaves its address alone. Each routine saves
// what it uses, so no flag changes its speed, and all layers share it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "etch/core/dims.hpp"
#include "etch/simd/arm_dsp_paired.hpp"

namespace etch::ETCH_BUILD::simd::dsp {

// A step is two depths. The loop's body has this many, and is entered part of the way through.
constexpr index_t steps_in_body(index_t rows) { return rows == 4 ? 16 : 8; }
constexpr index_t step_code_bytes(index_t rows) {
  return rows == 1 ? 22 : rows == 2 ? 32 : rows == 3 ? 44 : 50;
}

// The sizes of a product, in bytes and in the order in which `multiply_rows` loads them.
struct row_product_sizes {
  index_t row_stride, column_stride;  // of the result
  index_t multipliers;                // from the biases
  index_t last_step;                  // from the first, in the inputs
  index_t weights_shift;              // which makes up for the steps that the first trip leaves out
  index_t entry;                      // into the body; odd, for Thumb
};

constexpr row_product_sizes sizes_for(index_t rows, index_t pitch, index_t depth,
                                      index_t row_stride, index_t column_stride,
                                      index_t parameter_stride) {
  const index_t later_steps = depth / 2 - 1;
  const index_t skipped = round_up(later_steps, steps_in_body(rows)) - later_steps;
  return {row_stride,           column_stride,
          4 * parameter_stride, 4 * pitch * later_steps,
          4 * (1 - skipped),    skipped * step_code_bytes(rows) + 1};
}

// Rows by two filters at a time; with four rows, 17 cycles for 16 products. For each step, `inputs`
// holds Pitch words, one to a row. The result is bytes of the plain form or, without Requantises,
// eight sums for each two filters, row by row.
template <index_t Rows, index_t Pitch, bool Requantises>
ETCH_NOINLINE void multiply_rows(const std::int16_t* inputs, const std::int8_t* weights,
                                 const std::int32_t* biases, void* result, std::int32_t zero,
                                 index_t filters, const row_product_sizes* sizes) {
  register const void* r0 asm("r0") = inputs;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register std::int32_t r4 asm("r4") = zero;
  register index_t r5 asm("r5") = filters;
  register const void* r12 asm("r12") = sizes;
  // r0 and r1 walk the inputs and the weights, r5 to r12 hold the sums, and the rest is on the
  // stack. The first step takes every row's bias from the sums of row 0, which it therefore does
  // last.
  asm volatile(R"(
    .macro etch_row first, row, input, left, right
      .if \row < %c[rows]
        .if \first
          smlad \left, \input, lr, r5
          smlad \right, \input, r4, r6
        .else
          smlad \left, \input, lr, \left
          smlad \right, \input, r4, \right
        .endif
      .endif
    .endm
    .macro etch_step offset, first, last
      ldr.n r4, [r1, #\offset]
      .if \last
        ldr lr, [sp, #32]
      .endif
      .if %c[rows] == 4
        ldr.n r2, [r0, #8]
        ldr.n r3, [r0, #12]
        .if \last
          cmp r0, lr
        .endif
      .else
        .if %c[rows] == 3
          ldr.w r11, [r0, #8]
        .endif
        .if %c[rows] > 1
          ldr.n r3, [r0, #4]
        .endif
        .if \last
          cmp r0, lr
        .endif
        ldr r2, [r0], #(4 * %c[pitch])
      .endif
      sxtb16 lr, r4
      sxtb16 r4, r4, ror #8
      .if %c[rows] == 4
        etch_row \first, 2, r2, r9, r10
        etch_row \first, 3, r3, r11, r12
        ldrd r2, r3, [r0], #(4 * %c[pitch])
      .else
        etch_row \first, 2, r11, r9, r10
      .endif
      etch_row \first, 1, r3, r7, r8
      etch_row \first, 0, r2, r5, r6
    .endm
    .macro etch_scale row, left, right
      .if \row < %c[rows]
        smmlar \left, \left, r2, r4
        smmlar \right, \right, r3, r4
        ssat \left, #8, \left
        ssat \right, #8, \right
      .endif
    .endm
    .macro etch_pair row, before, left, right
      .if \row < %c[rows]
        add.w r4, \before, r3
        strb \left, [r4]
        strb \right, [r4, #1]
      .endif
    .endm
    .macro etch_column a, b, c, d
      strb \a, [r0]
      .if %c[rows] > 1
        strb \b, [r0, r3]
      .endif
      .if %c[rows] > 2
        strb \c, [r0, r3, lsl #1]
      .endif
      .if %c[rows] > 3
        strb \d, [r0, lr]
      .endif
      add r0, r4
    .endm

    push {r6-r11, lr}
    ldm r12, {r6-r11}
    add r8, r2
    add r9, r0
    adr.w r12, 2f
    add r11, r12
    @ Filters whose bytes lie side by side are stored faster, and are counted apart from the others.
    cmp r7, #1
    ite eq
    moveq r12, #0
    movne r12, r5
    sub r5, r5, r12
    @ 0 inputs, 4 biases, 8 result, 12 zero, 16 filters side by side, 20 row stride, 24 column stride,
    @ 28 multipliers, 32 last step, 36 shift of the weights, 40 entry, 44 other filters
    push {r0, r2-r12}
  1:
    ldr r2, [sp, #4]
    ldr r0, [sp]
    ldr r5, [r2]
    ldr r6, [r2, #4]
    adds r2, #8
    str r2, [sp, #4]
    etch_step 0, 1, 0
    ldr r2, [sp, #36]
    ldr r3, [sp, #40]
    add r1, r2
    bx r3
    .p2align 2
  2:
    .set .Letch_at, 0
    .rept %c[steps] - 1
      etch_step .Letch_at, 0, 0
      .set .Letch_at, .Letch_at + 4
    .endr
    etch_step .Letch_at, 0, 1
    add.w r1, r1, #(4 * %c[steps])
    bne 2b

    .if %c[requantises]
      ldr r0, [sp, #28]
      ldr r4, [sp, #12]
      ldr r2, [r0]
      ldr r3, [r0, #4]
      adds r0, #8
      str r0, [sp, #28]
      etch_scale 0, r5, r6
      etch_scale 1, r7, r8
      etch_scale 2, r9, r10
      etch_scale 3, r11, r12
      ldr r0, [sp, #8]
      ldr r3, [sp, #20]
      ldr r2, [sp, #16]
      subs r2, #2
      bmi 4f
      strb r5, [r0]
      strb r6, [r0, #1]
      etch_pair 1, r0, r7, r8
      etch_pair 2, r4, r9, r10
      etch_pair 3, r4, r11, r12
      add.w r0, r0, #2
      str r0, [sp, #8]
      str r2, [sp, #16]
      bgt 1b
      b 3f
    4:
      ldr lr, [sp, #44]
      ldr r4, [sp, #24]
      str r2, [sp, #16]
      adds r2, r2, lr
      .if %c[rows] > 3
        add lr, r3, r3, lsl #1
      .endif
      etch_column r5, r7, r9, r11
      bmi 3f
      etch_column r6, r8, r10, r12
    .else
      ldr r0, [sp, #8]
      ldr r2, [sp, #16]
      stm r0!, {r5-r12}
      ldr r3, [sp, #44]
      subs r2, #2
      str r2, [sp, #16]
      cmn r2, r3
    .endif
    str r0, [sp, #8]
    bgt 1b
  3:
    add sp, #48
    pop {r6-r11, lr}
    .purgem etch_row
    .purgem etch_step
    .purgem etch_scale
    .purgem etch_pair
    .purgem etch_column
  )"
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r12)
               : [rows] "n"(Rows), [pitch] "n"(Pitch),
                 [steps] "n"(std::integral_constant<index_t, steps_in_body(Rows)>::value),
                 [requantises] "n"(Requantises ? 1 : 0)
               : "cc", "memory");
}

// One row by four filters at a time, widened on the way so that it needs no scratch: 24 cycles for
// 16 products, or 20 if the filters are Paired as arm_dsp_paired.hpp says. A step is four depths.
// The result is as above, with four sums for each panel.
template <index_t Steps, bool Requantises, bool Paired>
ETCH_NOINLINE void multiply_one_row(const std::int8_t* inputs, const std::int8_t* weights,
                                    const std::int32_t* biases, void* result, std::int32_t zero,
                                    index_t panels, index_t parameter_stride) {
  // A short row is too little of any model's time to earn a long body, and sums have more to come.
  constexpr index_t body = min_of(Steps, Steps < 32 ? 4 : Requantises ? 16 : 8);
  constexpr index_t trips = Steps / body;
  const std::int8_t* const last_trip = inputs + 4 * body * (trips - 1);
  const index_t to_multipliers = 4 * parameter_stride - 16;
  const std::int32_t* const biases_end = biases + 4 * panels;
  register const void* r0 asm("r0") = last_trip;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register std::int32_t r4 asm("r4") = zero;
  register index_t r5 asm("r5") = to_multipliers;
  register const void* r12 asm("r12") = biases_end;
  // The stack keeps the inputs of the last trip. A step from the first half of the body goes
  // with one from the second: its weights come in one `ldm`, and its inputs wait in r12, so that
  // they take one cycle among the other step's loads.
  asm volatile(ETCH_THUMB_ADD ETCH_PAIRED_FILTERS R"(
    .macro etch_two_filters even, odd, weights, inputs
      smlad \odd, \weights, \inputs, \odd
      sxtb16 \weights, \weights
      smlad \even, \weights, \inputs, \even
    .endm
    .macro etch_filter sum, bytes
      sxtb16 lr, \bytes
      sxtb16 \bytes, \bytes, ror #8
      smlad \sum, lr, r2, \sum
      smlad \sum, \bytes, r7, \sum
    .endm
    .macro etch_filters
      .if %c[paired]
        etch_two_filters r8, r9, r3, r2
        etch_two_filters r10, r11, r4, r2
        etch_two_filters r8, r9, r5, r7
        etch_two_filters r10, r11, r6, r7
      .else
        etch_filter r8, r3
        etch_filter r9, r4
        etch_filter r10, r5
        etch_filter r11, r6
      .endif
    .endm
    .macro etch_steps count, pairs, compares
      .set .Letch_at, 4 * (\pairs)
      .set .Letch_paired, 0
      .rept \count - (\pairs)
        .if %c[unaligned]
          ldr r2, [r0, #.Letch_at]
        .else
          ldrb r2, [r0, #.Letch_at]
          ldrb r7, [r0, #(.Letch_at + 1)]
          ldrb r3, [r0, #(.Letch_at + 2)]
          ldrb r4, [r0, #(.Letch_at + 3)]
          orr r2, r2, r3, lsl #16
          orr r7, r7, r4, lsl #16
        .endif
        .set .Letch_weights, 4 * (.Letch_at - .Letch_paired)
        ldr r3, [r1, #.Letch_weights]
        ldr r4, [r1, #(.Letch_weights + 4)]
        ldr r5, [r1, #(.Letch_weights + 8)]
        ldr r6, [r1, #(.Letch_weights + 12)]
        .if .Letch_paired < 4 * (\pairs)
          ldr r12, [r0, #.Letch_paired]
        .endif
        .if (\compares) && .Letch_at == 4 * (\pairs)
          ldr lr, [sp]
          cmp r0, lr
        .endif
        .if %c[unaligned]
          sxtb16 r7, r2, ror #8
        .else
          sxtb16 r7, r7
        .endif
        sxtb16 r2, r2
        etch_filters
        .if .Letch_paired < 4 * (\pairs)
          ldm r1!, {r3-r6}
          sxtb16 r7, r12, ror #8
          sxtb16 r2, r12
          etch_filters
          .set .Letch_paired, .Letch_paired + 4
        .endif
        .set .Letch_at, .Letch_at + 4
      .endr
      add r1, r1, #(16 * (\count - (\pairs)))
    .endm

    push {r6-r11, lr}
    push {r0, r2-r5, r12}
  1:
    ldm r2!, {r8-r11}
    .if %c[paired]
      etch_pair_biases r8, r9
      etch_pair_biases r10, r11
    .endif
    str r2, [sp, #4]
    .if %c[trips] > 1
      etch_add r0, r0, -4*%c[body]*(%c[trips]-1)
    .endif
  2:
    etch_steps %c[body], %c[pairs], %c[trips]-1
    .if %c[trips] > 1 || %c[rest] > 0
      add r0, r0, #(4 * %c[body])
    .endif
    .if %c[trips] > 1
      bne 2b
    .endif
    .if %c[rest] > 0
      movw r12, #%c[rest]
    3:
      etch_steps 1, 0, 0
      adds r0, #4
      subs r12, #1
      bne 3b
    .endif
    ldm sp, {r0, r2-r5, r12}
    .if %c[paired]
      sub r9, r9, r8
      sub r11, r11, r10
    .endif
    .if %c[requantises]
      add r5, r2
      ldm r5, {r5-r7, lr}
      etch_finish_even r8, r5, r4
      etch_finish_even r10, r7, r4
      .if %c[paired]
        lsls r4, r4, #8
        adds r4, #128
        etch_finish_odd r9, r6, r4
        etch_finish_odd r11, lr, r4
      .else
        etch_finish_even r9, r6, r4
        etch_finish_even r11, lr, r4
      .endif
      strb r8, [r3]
      strb r9, [r3, #1]
      strb r10, [r3, #2]
      strb r11, [r3, #3]
      adds r3, #4
    .else
      .if %c[paired]
        asr r9, r9, #8
        asr r11, r11, #8
      .endif
      stm r3!, {r8-r11}
    .endif
    str r3, [sp, #8]
    cmp r2, r12
    bne 1b
    add sp, #24
    pop {r6-r11, lr}
    .purgem etch_filter
    .purgem etch_filters
    .purgem etch_steps
    .purgem etch_two_filters
  )" ETCH_END_PAIRED_FILTERS ETCH_END_THUMB_ADD
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r12)
               : [trips] "n"(trips), [body] "n"(body), [rest] "n"(Steps - trips * body),
                 [pairs] "n"(loads_unaligned ? body / 2 : 0), [paired] "n"(Paired ? 1 : 0),
                 [unaligned] "n"(loads_unaligned ? 1 : 0), [requantises] "n"(Requantises ? 1 : 0)
               : "cc", "memory");
}

}  // namespace etch::ETCH_BUILD::simd::dsp
