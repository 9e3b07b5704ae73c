// The microkernel of row_products.hpp on Helium, for weights of 8 bits, with inputs that are short
// or in two parts.
//
// A sum of eight products holds its pipeline for two cycles, and a load can run beside it.
// Compilers put the loads together instead, which takes half as long again.
#pragma once

#include "etch/simd/helium.hpp"
#include "etch/simd/row_products.hpp"

#if defined(ETCH_HAS_HELIUM)

namespace etch::ETCH_BUILD::simd {

template <int Bits, index_t Depth, int Parts>
struct helium_row_tile : vector_row_tile<helium_lanes, 4, Bits, Depth, Parts> {
  static constexpr index_t most_held = 48;  // inputs, in six registers

  // Without optimisation, GCC cannot find registers for all the operands.
  static constexpr bool takes_stride([[maybe_unused]] index_t stride) {
#if defined(__OPTIMIZE__)
    return Bits == 8 && (Parts == 2 || Depth <= most_held) && stride > 0;
#else
    return false;
#endif
  }

  template <index_t Count, index_t Stride>
  ETCH_INLINE static void multiply_all(std::int32_t* sums, index_t pitch, const weight_rows& all,
                                       const std::int16_t* inputs) {
    if constexpr (Count * Parts <= most_held) {
      by_held_inputs<Count / 8, Stride>(sums, pitch, all.first, all.count, inputs);
    } else {
      by_pairs<Count / 8, Stride>(sums, pitch, all.first, all.count, inputs);
    }
  }

 private:
  // Short inputs stay in registers for all the rows.
  template <index_t Steps, index_t Stride>
  ETCH_INLINE static void by_held_inputs(std::int32_t* sums, index_t pitch, const std::int8_t* row,
                                         index_t count, const std::int16_t* inputs) {
    using V = int_vector<std::int16_t, helium_lanes>;
    int16x8_t held[Parts][Steps];
    ETCH_UNROLL
    for (index_t at = 0; at < Parts * Steps; ++at)
      held[at % Parts][at / Parts] =
          int16x8_t(V::load(inputs + at % Parts * Depth + at / Parts * 8).raw);
    ETCH_UNROLL_BY_FOUR
    for (; count > 0; --count, row += Stride, ++sums) {
      std::int32_t own[Parts] = {};
      ETCH_UNROLL
      for (index_t step = 0; step < Steps; ++step) {
        const auto weights = int16x8_t(V::load(row + 8 * step).raw);
        ETCH_UNROLL
        for (int part = 0; part < Parts; ++part)
          own[part] = vmladavaq_s16(own[part], weights, held[part][step]);
      }
      ETCH_UNROLL
      for (int part = 0; part < Parts; ++part) sums[part * pitch] = own[part];
    }
  }

  template <index_t Steps, index_t Stride>
  ETCH_NOINLINE static void by_pairs(std::int32_t* sums, index_t pitch, const std::int8_t* row,
                                     index_t count, const std::int16_t* inputs) {
    for (; count > 0; count -= 2, row += 2 * Stride, sums += 2)
      two_rows<Steps>(sums, sums + pitch, row, count > 1 ? row + Stride : row, inputs);
  }

  // Each step starts the loads of the next, so the last one stands outside the loop.
  template <index_t Steps>
  ETCH_INLINE static void two_rows(std::int32_t* first, std::int32_t* second,
                                   const std::int8_t* top, const std::int8_t* bottom,
                                   const std::int16_t* inputs) {
    const std::int16_t* others = inputs + Depth;
    std::int32_t a, b, c, d;  // NOLINT(readability-isolate-declaration)
    // With a macro of the assembler's, GCC would take the code for shorter than it is.
    // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_ROW_STEP(sum, next_weights, next_inputs)                                          \
  sum " %[a], q0, q2\n vldrh.16 q3, [%[others]], #16\n" sum                                    \
      " %[c], q0, q3\n vldrb.s16 q1, [%[bottom]], #8\n" sum " %[b], q1, q2\n" next_weights sum \
      " %[d], q1, q3\n" next_inputs
#define ETCH_WEIGHTS "vldrb.s16 q0, [%[top]], #8\n"
#define ETCH_INPUTS "vldrh.16 q2, [%[inputs]], #16\n"
    // clang-format off
    asm volatile(ETCH_WEIGHTS "movw lr, %[trips]\n" ETCH_INPUTS
                 ETCH_ROW_STEP("vmlav.s16", ETCH_WEIGHTS, ETCH_INPUTS)
                 "dls lr, lr\n 1:\n"
                 ETCH_ROW_STEP("vmlava.s16", ETCH_WEIGHTS, ETCH_INPUTS)
                 "le lr, 1b\n"
                 ETCH_ROW_STEP("vmlava.s16", "", "")
        // clang-format on
        : [a] "=&Te"(a), [b] "=&Te"(b), [c] "=&Te"(c), [d] "=&Te"(d), [top] "+l"(top),
          [bottom] "+l"(bottom), [inputs] "+r"(inputs), [others] "+r"(others)
        : [trips] "n"(Steps - 2)
        : "q0", "q1", "q2", "q3", "lr", "memory");
#undef ETCH_INPUTS
#undef ETCH_WEIGHTS
#undef ETCH_ROW_STEP
    // NOLINTEND(cppcoreguidelines-macro-usage)
    first[0] = a;
    first[1] = b;
    second[0] = c;
    second[1] = d;
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
