// Depthwise windows of 3 by 3 on Helium: eight channels of two pixels at a time, which share the
// loads of their weights and of the inputs that both windows cover. It is assembly because it needs
// all eight vector registers, and loads, products and additions have to take turns to overlap.
#pragma once

#include "etch/simd/helium_products.hpp"

namespace etch::ETCH_BUILD::simd::mve {

// Makes a line for eight channels, or `count` if that is less, in the plain form. `top`, `middle`
// and `bottom` are their first inputs. Row is a `kernels::int8::depthwise_sizes`.
template <class Row>
ETCH_NOINLINE void slide_3x3(const std::int8_t* top, const std::int8_t* middle,
                             const std::int8_t* bottom, std::int8_t* result,
                             const std::int8_t* weights, const std::int32_t* biases,
                             std::int32_t zero, index_t count) {
  const std::int32_t* const multipliers = biases + Row::parameter_stride;
  // Loads that widen, and stores that narrow, take only the first eight registers.
  register const void* r0 asm("r0") = top;
  register const void* r1 asm("r1") = middle;
  register const void* r2 asm("r2") = bottom;
  register void* r3 asm("r3") = result;
  register const void* r4 asm("r4") = weights;
  register const void* r5 asm("r5") = biases;
  register const void* r6 asm("r6") = multipliers;
  register std::int32_t r8 asm("r8") = zero;
  register index_t r12 asm("r12") = count;
  // q0 and q1 are the even and odd sums of one pixel, and q2 and q3 those of the next. q4 holds
  // weights, q5 inputs, and q6 and q7 products.
  asm volatile(
      ETCH_THUMB_ADD ETCH_HELIUM_PUT R"(
    .macro etch_load row, step
      .if (\step) < 128 && (\step) > -128
        vldrb.s16 q5, [\row], #(\step)
      .else
        vldrb.s16 q5, [\row]
        etch_add \row, \row, \step
      .endif
    .endm
    @ Each product is added two instructions later, which hides its latency.
    .macro etch_tap even, odd
      vmullb.s16 q6, q5, q4
      etch_add_odd
      vmullt.s16 q7, q5, q4
      vadd.i32 \even, \even, q6
      .set .Letch_owed, \odd
    .endm
    .macro etch_add_odd
      .if .Letch_owed == 1
        vadd.i32 q1, q1, q7
      .elseif .Letch_owed == 3
        vadd.i32 q3, q3, q7
      .endif
      .set .Letch_owed, 0
    .endm
    .macro etch_row pixels, row, first
      .irp tap, 0, 1, 2
        vldrb.s16 q4, [%[weights], #(\first + 8 * \tap)]
        .if \pixels == 1
          etch_add_odd
          etch_load \row, %c[channels]
          etch_tap q0, 1
        .else
          .if %c[stride] == 2 || \tap == 0
            etch_add_odd
            etch_load \row, %c[stride]*%c[channels]
          .endif
          etch_tap q0, 1
          .if %c[stride] == 2
            etch_load \row, (\tap/2-1)*%c[channels]
          .else
            etch_load \row, (1-\tap/2*2)*%c[channels]
          .endif
          etch_tap q2, 3
        .endif
      .endr
    .endm
    .macro etch_put_next bytes
      .if %c[partial] == 0 && %c[pixel_step] < 128 && %c[pixel_step] > 0
        vstrb.16 \bytes, [%[result]], #%c[pixel_step]
      .else
        etch_put \bytes, %[result], %c[partial]
        etch_add %[result], %[result], %c[pixel_step]
      .endif
    .endm
    .macro etch_sums pixels
      .set .Letch_owed, 0
      etch_row \pixels, %[top], 0
      etch_row \pixels, %[middle], 24
      etch_row \pixels, %[bottom], 48
      vld20.32 {q4, q5}, [%[multipliers]]
      etch_add_odd
      vld21.32 {q4, q5}, [%[multipliers]]
      vrmulh.s32 q0, q0, q4
      vrmulh.s32 q1, q1, q5
      vqmovnb.s32 q6, q0
    .endm

    .if %c[partial]
      vctp.16 %[counter]
    .endif
    vld20.32 {q0, q1}, [%[biases]]
    vld21.32 {q0, q1}, [%[biases]]
    .if %c[width] > 1
      movw lr, #(%c[width] / 2)
      vmov q2, q0
      dls lr, lr
      vmov q3, q1
    1:
      etch_sums 2
      @ The next pixels' biases are loaded while the narrowing moves finish.
      vrmulh.s32 q2, q2, q4
      vqmovnb.s32 q7, q2
      vrmulh.s32 q3, q3, q5
      vqmovnt.s32 q6, q1
      vld20.32 {q0, q1}, [%[biases]]
      vqmovnt.s32 q7, q3
      vld21.32 {q0, q1}, [%[biases]]
      vqadd.s16 q6, q6, %[zero]
      vld20.32 {q2, q3}, [%[biases]]
      vqmovnb.s16 q6, q6
      vld21.32 {q2, q3}, [%[biases]]
      vqadd.s16 q7, q7, %[zero]
      etch_put_next q6
      vqmovnb.s16 q7, q7
      etch_put_next q7
      le lr, 1b
    .endif
    .if %c[width] & 1
      etch_sums 1
      vqmovnt.s32 q6, q1
      vqadd.s16 q6, q6, %[zero]
      vqmovnb.s16 q6, q6
      etch_put q6, %[result], %c[partial]
    .endif
    .purgem etch_load
    .purgem etch_tap
    .purgem etch_add_odd
    .purgem etch_row
    .purgem etch_put_next
    .purgem etch_sums
  )" ETCH_END_HELIUM_PUT ETCH_END_THUMB_ADD
      : [top] "+r"(r0), [middle] "+r"(r1), [bottom] "+r"(r2), [result] "+r"(r3), [counter] "+r"(r12)
      : [weights] "r"(r4), [biases] "r"(r5), [multipliers] "r"(r6), [zero] "r"(r8),
        [partial] "n"(Row::channels % 8), [channels] "n"(Row::channels), [stride] "n"(Row::stride),
        [width] "n"(Row::width), [pixel_step] "n"(Row::pixel_step)
      : "lr", "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7", ETCH_FLAG_REGISTERS, "memory");
}

}  // namespace etch::ETCH_BUILD::simd::mve
