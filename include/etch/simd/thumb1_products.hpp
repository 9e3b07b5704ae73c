// The int8 microkernels and the requantisation of Thumb-1, in assembly: a compiler that has only
// eight registers spills most of a tile.
#pragma once

#include "etch/simd/integers.hpp"

// Defines `etch_scale`, which sets `sum` to sum * multiplier / 2^32, with halves rounded up. Both
// factors are split into a signed lower half and the rest, so that no sum of the four partial
// products can overflow. A shift leaves the last bit out in the carry, which `adcs` rounds with.
// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_THUMB1_SCALE                                                         \
  ".syntax unified\n"                                                             \
  ".macro etch_scale sum, upper, lower, a, b\n"                                   \
  "  sxth \\a, \\sum\n movs \\b, #0\n asrs \\sum, \\sum, #16\n adcs \\sum, \\b\n" \
  "  movs \\b, \\a\n muls \\b, \\lower, \\b\n asrs \\b, \\b, #16\n"               \
  "  muls \\a, \\upper, \\a\n adds \\a, \\a, \\b\n"                               \
  "  movs \\b, \\sum\n muls \\b, \\lower, \\b\n adds \\a, \\a, \\b\n"             \
  "  muls \\sum, \\upper, \\sum\n asrs \\a, \\a, #16\n adcs \\sum, \\a\n"         \
  ".endm\n"
#define ETCH_END_THUMB1_SCALE ".purgem etch_scale\n"
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd::thumb {

// A multiplier that is not negative, as `etch_scale` takes it.
struct halves {
  std::int32_t upper, lower;

  ETCH_INLINE explicit halves(std::int32_t multiplier)
      : upper(static_cast<std::int32_t>((wrapping(multiplier) + 0x8000U) >> 16U)),
        lower(static_cast<std::int16_t>(multiplier)) {}
};

struct arithmetic : plain_arithmetic {
  ETCH_INLINE static std::int32_t scale(std::int32_t sum, std::int32_t multiplier,
                                        std::int32_t zero) {
    const halves split(multiplier);
    std::int32_t a, b;  // NOLINT(readability-isolate-declaration)
    asm(ETCH_THUMB1_SCALE "etch_scale %0, %3, %4, %1, %2\n" ETCH_END_THUMB1_SCALE
        : "+&l"(sum), "=&l"(a), "=&l"(b)
        : "l"(split.upper), "l"(split.lower)
        : "cc");
    return sum + zero;
  }
};

// Count bytes of one row, as `sum_rows` reads them: a word for each two, Pitch words apart.
template <index_t Pitch, index_t Count>
ETCH_INLINE void widen(std::int16_t* to, const std::int8_t* from) {
  const auto put = [&](index_t pair, std::int32_t first, std::int32_t second) ETCH_LAMBDA {
    const std::uint32_t both = (wrapping(first) << 16U) - wrapping(second);
    __builtin_memcpy(__builtin_assume_aligned(to + 2 * Pitch * pair, 4), &both, sizeof both);
  };
  const auto put_pairs = [&](index_t count) ETCH_LAMBDA {
    ETCH_UNROLL
    for (index_t pair = 0; pair < count; ++pair) put(pair, from[2 * pair], from[2 * pair + 1]);
    from = opaque(from + 2 * count);
    to = opaque(to + 2 * Pitch * count);
  };
  for (index_t trip = Count / 16; trip > 0; --trip) put_pairs(8);
  put_pairs(Count % 16 / 2);
  if constexpr (Count % 2 != 0) put(0, *from, 0);
}

// Rows by one filter at a time, with two products from each multiplication: 49 cycles for 16.
//
// For inputs x and y and their weights v and w, the low word of
//   (x * 2^16 - y) * (v - w * 2^16)  is  (x * v + y * w) * 2^16 - y * v.
// The last term is at most 2^14 in size, so rounding the upper half gives x * v + y * w exactly.
// The signs are chosen so that this also holds when that sum is 2^15.
//
// For each two depths, `inputs` holds Pitch words, one to a row. Each filter gives four sums.
template <index_t Rows, index_t Pitch, index_t Depth>
ETCH_NOINLINE void sum_rows(const std::int16_t* inputs, const std::int8_t* weights,
                            const std::int32_t* biases, std::int32_t* sums, index_t filters) {
  constexpr index_t words = Depth / 4;
  constexpr index_t body = words < 8 ? words : 4;
  constexpr index_t trips = words / body;
  // The exclusive or turns v into v + 128, and w into 127 - w, which are both unsigned.
  const void* const frame[] = {inputs, biases, sums, biases + filters,
                               inputs + 4 * Pitch * body * trips};
  static constexpr std::uint32_t constants[] = {0x00FF00FF, 0U - 0x007F0080, 0x7F7F8080};
  const void* const first = static_cast<const void*>(frame);
  register const void* r0 asm("r0") = first;
  register const void* r1 asm("r1") = weights;
  register const void* r2 asm("r2") = constants;
  // r0 to r3 are the sums, r4 is a pair of weights, and r7 walks the inputs. r8 walks the weights,
  // r9 holds their next pair, r10 to r12 are the constants, and lr is where the loop ends.
  asm volatile(R"(
    .syntax unified
    .macro etch_row row, sum, input
      .if \row < %c[rows]
        muls \input, r4, \input
        asrs \input, \input, #16
        adcs \sum, \input
      .endif
    .endm
    .macro etch_two_rows row, first, second
      .if \row + 1 < %c[rows]
        ldm r7!, {r5, r6}
      .elseif \row < %c[rows]
        ldm r7!, {r5}
      .endif
      etch_row \row, \first, r5
      etch_row (\row+1), \second, r6
    .endm
    .macro etch_pair
      etch_two_rows 0, r0, r1
      etch_two_rows 2, r2, r3
      .if %c[pitch] > %c[rows]
        adds r7, #(4 * (%c[pitch] - %c[rows]))
      .endif
    .endm
    .macro etch_words count
      .set .Letch_at, 0
      .rept \count
        mov r4, r8
        ldr r5, [r4, #.Letch_at]
        mov r4, r12
        eors r5, r4
        mov r4, r10
        ands r4, r5
        subs r5, r5, r4
        lsrs r5, r5, #8
        add r4, r11
        add r5, r11
        mov r9, r5
        etch_pair
        mov r4, r9
        etch_pair
        .set .Letch_at, .Letch_at + 4
      .endr
      movs r4, #(4 * \count)
      add r8, r4
    .endm

    mov r8, r1
    ldm r2!, {r4-r6}
    mov r10, r4
    mov r11, r5
    mov r12, r6
    ldm r0!, {r1-r5}
    mov lr, r5
    @ 0 inputs, 4 bias, 8 sums, 12 end of the biases
    push {r1-r4, r7}
    movs r4, r2
  1:
    ldm r4!, {r0}
    str r4, [sp, #4]
    ldr r7, [sp]
    movs r1, r0
    movs r2, r0
    movs r3, r0
  2:
    etch_words %c[body]
    .if %c[trips] > 1
      cmp r7, lr
      beq 3f
      b 2b
    3:
    .endif
    .if %c[rest] > 0
      etch_words %c[rest]
    .endif
    ldr r4, [sp, #8]
    stm r4!, {r0-r3}
    str r4, [sp, #8]
    ldr r4, [sp, #4]
    ldr r5, [sp, #12]
    cmp r4, r5
    beq 4f
    b 1b
  4:
    add sp, #16
    pop {r7}
    .purgem etch_row
    .purgem etch_two_rows
    .purgem etch_pair
    .purgem etch_words
  )"
               : "+r"(r0), "+r"(r1), "+r"(r2)
               : [rows] "n"(Rows), [pitch] "n"(Pitch), [body] "n"(body), [trips] "n"(trips),
                 [rest] "n"(words - body * trips)
               : "r3", "r4", "r5", "r6", "r8", "r9", "r10", "r11", "r12", "lr", "cc", "memory");
}

// One row by four filters. A load brings one weight of each, and they are never taken apart.
//
// Flipping their top bits makes the three lower bytes unsigned: each is its weight plus 128. The
// word shifted right by 16 is then 256 times the top byte plus the next one, and so on. So the sums
// of the inputs times the four shifts of the word tell each filter's sum, even if they wrap.
//
// `weights` are aligned to a word, and lie as (Depth, 4). `total` is the sum of the inputs.
template <index_t Depth>
ETCH_INLINE int32_array<4, arithmetic> sum_four_filters(const std::int8_t* weights,
                                                        const std::int8_t* inputs,
                                                        std::int32_t total) {
  std::uint32_t shifted[4];
  std::uint32_t* out = shifted;
  const std::int8_t* const end = inputs + Depth / 8 * 8;
  __builtin_memcpy(shifted, static_cast<const void*>(&end), sizeof end);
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
  return int32_array<4, arithmetic>::from([&](int filter) ETCH_LAMBDA {
    return filter == 3 ? shifted[3]
                       : shifted[filter] - 256 * shifted[filter + 1] - 128 * wrapping(total);
  });
}

}  // namespace etch::ETCH_BUILD::simd::thumb
