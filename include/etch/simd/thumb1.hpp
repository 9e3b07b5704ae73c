// The int8 microkernel of the Cortex-M0 and M23. They have eight registers for arithmetic, and a
// load takes two cycles, so one load brings the weights of four filters, which are never taken
// apart.
//
// Flipping their top bits makes the three lower bytes unsigned: each is its weight plus 128. The
// word shifted right by 16 is then 256 times the top byte plus the next one, and so on. So the sums
// of the inputs times the four shifts of the word tell each filter's sum, even if they wrap.
#pragma once

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::simd {

#if defined(ETCH_THUMB1)
// `weights` are aligned to a word, and lie as (Depth, 4). `total` is the sum of the inputs.
template <index_t Depth>
ETCH_INLINE int32_array<4> sum_four_filters(const std::int8_t* weights, const std::int8_t* inputs,
                                            std::int32_t total) {
  std::uint32_t shifted[4];
  std::uint32_t* out = shifted;
  const std::int8_t* const end = inputs + Depth / 8 * 8;
  __builtin_memcpy(shifted, &end, sizeof end);
  // r8 to r11 are the sums, r12 is where the loop ends, and r6 has the bits to flip.
  asm volatile(
      ".syntax unified\n"
      ".macro etch_depth word, at\n"
      "  ldrb r5, [%1, #\\at]\n sxtb r5, r5\n eors \\word, r6\n"
      "  asrs %2, \\word, #24\n muls %2, r5, %2\n add r11, %2\n"
      "  asrs %2, \\word, #16\n muls %2, r5, %2\n add r10, %2\n"
      "  asrs %2, \\word, #8\n muls %2, r5, %2\n add r9, %2\n"
      "  muls r5, \\word, r5\n add r8, r5\n"
      ".endm\n"
      ".macro etch_depths count\n"
      "  .irp at, 0, 2, 4, 6\n"
      "    .if \\at + 1 < \\count\n"
      "      ldm %0!, {r3, r4}\n etch_depth r3, \\at\n etch_depth r4, (\\at+1)\n"
      "    .elseif \\at < \\count\n"
      "      ldr r3, [%0]\n etch_depth r3, \\at\n"
      "    .endif\n"
      "  .endr\n"
      ".endm\n"
      "ldr r3, [%2]\n mov r12, r3\n mov lr, %2\n"
      "movs r3, #0\n mov r8, r3\n mov r9, r3\n mov r10, r3\n mov r11, r3\n"
      "movs r3, #128\n lsls r6, r3, #8\n orrs r6, r3\n lsls r6, r6, #8\n orrs r6, r3\n"
      ".if %c3 >= 8\n"
      "1: etch_depths 8\n adds %1, #8\n cmp %1, r12\n bne 1b\n"
      ".endif\n"
      "etch_depths %c4\n"
      "mov %2, lr\n mov r3, r8\n mov r4, r9\n mov r5, r10\n mov r6, r11\n stm %2!, {r3-r6}\n"
      ".purgem etch_depth\n .purgem etch_depths\n"
      : "+l"(weights), "+l"(inputs), "+l"(out)
      : "n"(Depth), "n"(Depth % 8)
      : "r3", "r4", "r5", "r6", "r8", "r9", "r10", "r11", "r12", "lr", "cc", "memory");
  return int32_array<4>::from([&](int filter) ETCH_LAMBDA {
    return filter == 3 ? shifted[3]
                       : shifted[filter] - 256 * shifted[filter + 1] - 128 * wrapping(total);
  });
}
#else
template <index_t Depth>
int32_array<4> sum_four_filters(const std::int8_t* weights, const std::int8_t* inputs,
                                std::int32_t total) = delete;
#endif

}  // namespace etch::ETCH_BUILD::simd
