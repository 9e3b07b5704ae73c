// The microkernel of row_products.hpp on Thumb-1, for weights of 8 bits. It makes two sums at once,
// in about 6 cycles a product. A compiler spills the portable tile, and takes 16.
#pragma once

#include "etch/simd/row_products.hpp"
#include "etch/simd/thumb1.hpp"

#if defined(ETCH_HAS_THUMB1)

namespace etch::ETCH_BUILD::simd {

template <index_t Depth, int Parts>
struct thumb1_row_tile {
  static constexpr index_t lanes = Depth;
  static constexpr index_t lane_bits = 8;
  static constexpr int rows = 2 / Parts;

  template <index_t Count>
  ETCH_INLINE static void sum(std::int32_t* sums, index_t pitch, const weight_rows& weights,
                              const std::int16_t* inputs) {
    static_assert(Count > 0 && Count % row_step == 0);
    // `other` is the second part of the inputs, or else the second row of weights. Inputs are found
    // from their ends, by an index that counts up to 0.
    const std::int8_t* row = weights[0];
    const void* other = weights[1];
    if constexpr (Parts == 2) other = inputs + Depth + Count;
    index_t back = -2 * Count;
    std::int32_t first = 0;
    std::int32_t second = 0;
    std::int32_t shared;
    std::int32_t own;
    asm volatile(
        R"(
      .syntax unified
    1:
      .irp at, 0, 1, 2, 3, 4, 5, 6, 7
        .if %c[parts] == 2
          ldrb %[shared], [%[row], #\at]
          sxtb %[shared], %[shared]
          ldrsh %[own], [%[end], %[back]]
        .else
          ldrsh %[shared], [%[end], %[back]]
          ldrb %[own], [%[row], #\at]
          sxtb %[own], %[own]
        .endif
        muls %[own], %[shared], %[own]
        add %[first], %[own]
        .if %c[parts] == 2
          ldrsh %[own], [%[other], %[back]]
        .else
          ldrb %[own], [%[other], #\at]
          sxtb %[own], %[own]
        .endif
        muls %[own], %[shared], %[own]
        add %[second], %[own]
        .if \at == 7
          adds %[row], #8
          .if %c[parts] == 1
            adds %[other], #8
          .endif
        .endif
        adds %[back], #2
      .endr
      bne 1b
    )"
        : [first] "+&h"(first), [second] "+&h"(second), [row] "+&l"(row), [other] "+&l"(other),
          [back] "+&l"(back), [shared] "=&l"(shared), [own] "=&l"(own)
        : [end] "l"(inputs + Count), [parts] "n"(Parts)
        : "cc", "memory");
    sums[0] = first;
    sums[Parts == 2 ? pitch : 1] = second;
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
