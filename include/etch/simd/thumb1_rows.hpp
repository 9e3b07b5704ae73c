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
    const std::int8_t* const first_start = weights[0];
    const void* second_start = weights[1];
    if constexpr (Parts == 2) second_start = inputs + Depth + Count;
    const std::int16_t* const inputs_end = inputs + Count;
    constexpr index_t first_index = -2 * Count;
    constexpr std::int32_t zero = 0;
    // GCC cannot find these registers itself at -Os, or beside a frame pointer. thumb.hpp says why
    // they only copy plain names.
    register const std::int8_t* row asm("r0") = first_start;
    register const void* other asm("r1") = second_start;
    register index_t back asm("r2") = first_index;
    register std::int32_t shared asm("r3");
    register std::int32_t own asm("r4");
    register const std::int16_t* end asm("r5") = inputs_end;
    register std::int32_t first asm("r12") = zero;
    register std::int32_t second asm("r8") = zero;
    // With a macro of the assembler's, GCC would take the code for shorter than it is.
    // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_WEIGHT(to, from, at) \
  "ldrb %[" #to "], [%[" #from "], #" #at "]\n sxtb %[" #to "], %[" #to "]\n"
#define ETCH_INPUT(to, from) "ldrsh %[" #to "], [%[" #from "], %[back]]\n"
#define ETCH_ADD(sum) "muls %[own], %[shared], %[own]\n add %[" #sum "], %[own]\n"
#define ETCH_TWO_PARTS(at)     \
  ETCH_WEIGHT(shared, row, at) \
  ETCH_INPUT(own, end) ETCH_ADD(first) ETCH_INPUT(own, other) ETCH_ADD(second)
#define ETCH_TWO_ROWS(at) \
  ETCH_INPUT(shared, end) \
  ETCH_WEIGHT(own, row, at) ETCH_ADD(first) ETCH_WEIGHT(own, other, at) ETCH_ADD(second)
#define ETCH_NEXT "adds %[back], #2\n"
    // clang-format off
#define ETCH_LOOP(step, advance)                                                                  \
  asm volatile(".syntax unified\n 1:\n"                                                           \
               step(0) ETCH_NEXT step(1) ETCH_NEXT step(2) ETCH_NEXT step(3) ETCH_NEXT            \
               step(4) ETCH_NEXT step(5) ETCH_NEXT step(6) ETCH_NEXT step(7) advance ETCH_NEXT    \
               "bne 1b"                                                                           \
               : [first] "+r"(first), [second] "+r"(second), [row] "+l"(row), [other] "+l"(other), \
                 [back] "+l"(back), [shared] "=l"(shared), [own] "=l"(own)                        \
               : [end] "l"(end)                                                                   \
               : "cc", "memory")
    // clang-format on
    if constexpr (Parts == 2) {
      ETCH_LOOP(ETCH_TWO_PARTS, "adds %[row], #8\n");
    } else {
      ETCH_LOOP(ETCH_TWO_ROWS, "adds %[row], #8\n adds %[other], #8\n");
    }
#undef ETCH_LOOP
#undef ETCH_NEXT
#undef ETCH_TWO_ROWS
#undef ETCH_TWO_PARTS
#undef ETCH_ADD
#undef ETCH_INPUT
#undef ETCH_WEIGHT
    // NOLINTEND(cppcoreguidelines-macro-usage)
    const std::int32_t first_sum = first;
    const std::int32_t second_sum = second;
    sums[0] = first_sum;
    sums[Parts == 2 ? pitch : 1] = second_sum;
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
