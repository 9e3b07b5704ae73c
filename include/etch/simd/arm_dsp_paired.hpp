// The DSP extension's fastest int8 microkernel, which extends only half of the weights.
//
// Each 16 bits of weights hold 256 * odd + even, for an odd and an even filter. `smlad` on a word
// as it lies therefore gives 256 times the odd filter's sum plus the even one's. `sxtb16` extracts
// the even weights for a second sum, and the difference is 256 times the odd filter's. That has to
// fit in 32 bits, which the packing checks.
#pragma once

#include "etch/core/dims.hpp"
#include "etch/simd/thumb.hpp"

// Defines the steps that both paired microkernels take:
//   etch_pair_biases    makes an odd filter's bias 256 * odd + even, as its weights are
//   etch_finish_even    requantises a sum to a byte
//   etch_finish_odd     the same for 256 times a sum. `zero` is 256 * zero point + 128, so that the
//                       shift in the saturation rounds it
// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_PAIRED_FILTERS                         \
  ".macro etch_pair_biases even, odd\n"             \
  "  add \\odd, \\even, \\odd, lsl #8\n"            \
  ".endm\n"                                         \
  ".macro etch_finish_even sum, multiplier, zero\n" \
  "  smmlar \\sum, \\sum, \\multiplier, \\zero\n"   \
  "  ssat \\sum, #8, \\sum\n"                       \
  ".endm\n"                                         \
  ".macro etch_finish_odd sum, multiplier, zero\n"  \
  "  smmla \\sum, \\sum, \\multiplier, \\zero\n"    \
  "  ssat \\sum, #8, \\sum, asr #8\n"               \
  ".endm\n"
#define ETCH_END_PAIRED_FILTERS \
  ".purgem etch_pair_biases\n.purgem etch_finish_even\n.purgem etch_finish_odd\n"
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd::dsp {

// The longest body of a loop over `steps` that keeps the code of a tile within about a kilobyte,
// which is the size of many of these chips' instruction caches.
constexpr index_t paired_body(index_t steps) {
  constexpr index_t most = 19;
  index_t body = min_of(steps, most);
  while (body + steps % body > most) --body;
  return body;
}

// Two rows by four filters at a time: 15 cycles for 16 products. A step is two depths, and for each
// `inputs` holds a word of either row; then come the next two rows. The result is of the plain
// form. `rows` may be odd only if Ragged.
template <index_t Depth, index_t Filters, index_t RowStride, index_t ColumnStride,
          index_t ParameterStride, bool Ragged>
ETCH_NOINLINE void multiply_paired(const std::int16_t* inputs, const std::int8_t* weights,
                                   const std::int32_t* biases, std::int8_t* result,
                                   std::int32_t zero, index_t rows) {
  constexpr index_t later_steps = Depth / 2 - 1;
  constexpr index_t body = paired_body(later_steps);
  constexpr index_t trips = later_steps / body;
  constexpr index_t panels = ceil_div(Filters, 4);
  register const void* r0 asm("r0") = inputs;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = biases;
  register void* r3 asm("r3") = result;
  register std::int32_t r4 asm("r4") = zero;
  register index_t r12 asm("r12") = rows;
  // r0 and r1 walk the inputs and the weights. r5 to r8 are the sums of one row, and r9 to r12
  // those of the other, which the first step starts from the same biases.
  asm volatile(ETCH_THUMB_ADD ETCH_PAIRED_FILTERS R"(
    .macro etch_filter first, weights, sum, sum2
      .if \first
        smlad \sum2, r3, \weights, \sum
      .else
        smlad \sum2, r3, \weights, \sum2
      .endif
      smlad \sum, r2, \weights, \sum
    .endm
    .macro etch_step at, first=0, loops=0
      ldr lr, [r1, #(\at + 4)]
      .if \loops
        ldr r3, [r0, #(\at + 4)]
        ldr r2, [sp, #24]
        ldr r4, [r1, #\at]!
        cmp r0, r2
        ldr r2, [r0, #\at]!
      .else
        ldr r4, [r1, #\at]
        ldr r2, [r0, #\at]
        ldr r3, [r0, #(\at + 4)]
      .endif
      .if \first
        etch_pair_biases r5, r6
        etch_pair_biases r7, r8
      .endif
      @ A product that does not need it follows each extension, so a Cortex-M7 starts both at once.
      etch_filter \first, r4, r6, r10
      sxtb16 r4, r4
      etch_filter \first, lr, r8, r12
      sxtb16 lr, lr
      etch_filter \first, r4, r5, r9
      etch_filter \first, lr, r7, r11
    .endm
    .macro etch_steps count, loops
      .set .Letch_at, 0
      .rept \count
        .set .Letch_at, .Letch_at + 8
        etch_step .Letch_at, 0, (\loops&(.Letch_at==8*\count)&1)
      .endr
    .endm
    .macro etch_put value, base, offset
      .if (\offset) > -256 && (\offset) < 4096
        strb \value, [\base, #(\offset)]
      .else
        etch_add r4, \base, \offset
        strb \value, [r4]
      .endif
    .endm
    .macro etch_put_row count, base, offset, a, b, c, d
      etch_put \a, \base, \offset
      .if \count > 1
        etch_put \b, \base, \offset+%c[column_stride]
      .endif
      .if \count > 2
        etch_put \c, \base, \offset+2*%c[column_stride]
      .endif
      .if \count > 3
        etch_put \d, \base, \offset+3*%c[column_stride]
      .endif
    .endm
    @ If there is no second row, its results go where those of the first then replace them.
    .macro etch_put_rows count
      .if %c[ragged]
        add lr, r3
        etch_put_row \count, lr, 0, r9, r10, r11, r12
      .else
        etch_put_row \count, r3, %c[row_stride], r9, r10, r11, r12
      .endif
      etch_put_row \count, r3, 0, r5, r6, r7, r8
    .endm

    push {r5-r11, lr}
    lsls r5, r4, #8
    adds r5, #128
    etch_add r6, r2, 16*(%c[panels]-1)
    @ 0 biases, 4 result, 8 and 12 zero point, 16 last biases, 20 rows, 24 inputs of the last trip,
    @ 28 stride to the second row
    sub sp, #8
    push {r2-r6, r12}
  1:
    .if %c[trips] > 1
      etch_add r3, r0, 8*%c[body]*(%c[trips]-1)
      str r3, [sp, #24]
    .endif
    .if %c[ragged]
      movs r3, #0
      cmp r12, #1
      beq 2f
      etch_add r3, r3, %c[row_stride]
    2:
      str r3, [sp, #28]
    .endif
  3:
    ldr r5, [r2]
    ldr r6, [r2, #4]
    ldr r7, [r2, #8]
    ldr r8, [r2, #12]
    etch_step 0, 1
  4:
    .if %c[trips] > 1
      etch_steps %c[body], 1
      bne 4b
      etch_steps %c[rest], 0
      etch_add r0, r0, -8*%c[body]*%c[trips]
      adds r1, #(8 * (%c[rest] + 1))
    .else
      etch_steps (%c[body]+%c[rest]), 0
      adds r1, #(4 * %c[depth])
    .endif
    subs r6, r6, r5
    sub r8, r8, r7
    sub r10, r10, r9
    sub r12, r12, r11
    ldr r2, [sp]
    ldr r4, [sp, #8]
    .if %c[multipliers] > 4080
      etch_add r2, r2, %c[multipliers]
      .set .Letch_at, 0
    .else
      .set .Letch_at, %c[multipliers]
    .endif
    ldr r3, [r2, #.Letch_at]
    ldr lr, [r2, #(.Letch_at + 8)]
    etch_finish_even r5, r3, r4
    etch_finish_even r9, r3, r4
    etch_finish_even r7, lr, r4
    etch_finish_even r11, lr, r4
    ldr r4, [sp, #12]
    ldr r3, [r2, #(.Letch_at + 4)]
    ldr lr, [r2, #(.Letch_at + 12)]
    .if %c[multipliers] > 4080
      ldr r2, [sp]
    .endif
    etch_finish_odd r6, r3, r4
    etch_finish_odd r10, r3, r4
    etch_finish_odd r8, lr, r4
    etch_finish_odd r12, lr, r4
    ldr r3, [sp, #4]
    ldr r4, [sp, #16]
    .if %c[ragged]
      ldr lr, [sp, #28]
    .endif
    cmp r2, r4
    .if %c[filters] & 3
      beq 5f
    .endif
    etch_put_rows 4
    add.w r2, r2, #16
    etch_add r3, r3, 4*%c[column_stride]
    str r2, [sp]
    str r3, [sp, #4]
    bne 3b
    .if %c[filters] & 3
    5:
      etch_put_rows (%c[filters]&3)
    .endif
    ldr r12, [sp, #20]
    subs r12, #2
    ble 6f
    etch_add r0, r0, 4*%c[depth]
    etch_add r1, r1, -4*%c[depth]*%c[panels]
    etch_add r2, r2, -16*(%c[filters]/4)
    etch_add r3, r3, 2*%c[row_stride]-4*%c[column_stride]*(%c[filters]/4)
    str r2, [sp]
    str r3, [sp, #4]
    str r12, [sp, #20]
    b 1b
  6:
    add sp, #32
    pop {r5-r11, lr}
    .purgem etch_filter
    .purgem etch_step
    .purgem etch_steps
    .purgem etch_put
    .purgem etch_put_row
    .purgem etch_put_rows
  )" ETCH_END_PAIRED_FILTERS ETCH_END_THUMB_ADD
               : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r12)
               : [depth] "n"(Depth), [filters] "n"(Filters), [panels] "n"(panels),
                 [row_stride] "n"(RowStride), [column_stride] "n"(ColumnStride),
                 [multipliers] "n"(4 * ParameterStride), [ragged] "n"(Ragged ? 1 : 0),
                 [body] "n"(body), [trips] "n"(trips), [rest] "n"(later_steps - trips * body)
               : "cc", "memory");
}

}  // namespace etch::ETCH_BUILD::simd::dsp
