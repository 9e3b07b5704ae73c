// The microkernel of row_products.hpp on the Arm DSP extension: one instruction unpacks two weights
// from a word, and one multiplies them by two inputs. The assembly is volatile because the
// scheduler otherwise starts loads early, and spills.
#pragma once

#include "etch/simd/arm_dsp_basics.hpp"
#include "etch/simd/arm_dsp_gemv.hpp"
#include "etch/simd/row_products.hpp"

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd {

ETCH_INLINE arm_dsp_basic_integers::int32s add_lane_products(arm_dsp_basic_integers::int32s sums,
                                                             const std::int16_t* inputs,
                                                             const std::int8_t* weights,
                                                             whole /*all*/) {
  const auto* const bytes = reinterpret_cast<const std::int8_t*>(inputs);
  dsp::word odd = dsp::load(weights);
  dsp::word even;
  // With the clobber, the scheduler cannot start later loads early and spill them.
  asm volatile(
      "sxtb16 %5, %4\n sxtb16 %4, %4, ror #8\n smlabb %0, %6, %5, %0\n smlatb %1, %6, %4, %1\n"
      "smlabt %2, %7, %5, %2\n smlatt %3, %7, %4, %3"
      : "+&r"(sums.lane[0]), "+&r"(sums.lane[1]), "+&r"(sums.lane[2]), "+r"(sums.lane[3]),
        "+&r"(odd), "=&r"(even)
      : "r"(dsp::load(bytes)), "r"(dsp::load(bytes + 4))
      : "memory");
  return sums;
}

template <int Bits, index_t Depth, int Parts>
struct arm_dsp_row_tile {
  static constexpr index_t lanes = 2;
  static constexpr index_t lane_bits = 16;
  // Fewer than 8 bits need a register for their mask, and leave none for a second row.
  static constexpr int rows = Bits == 8 || Parts == 1 ? 2 : 1;

  template <index_t Count>
  ETCH_INLINE static void sum(std::int32_t* sums, index_t pitch, const weight_rows& weights,
                              const std::int16_t* inputs) {
    word totals[Parts][rows] = {};
    const std::int8_t* from[] = {weights[0], weights[rows - 1]};
    const auto add_word = [&]() ETCH_LAMBDA {
      word packed[2];
      if constexpr (rows == 2) {
        asm volatile("ldr %0, [%2], #4\n ldr %1, [%3], #4"
                     : "=r"(packed[0]), "=r"(packed[1]), "+r"(from[0]), "+r"(from[1])
                     :
                     : "memory");
      } else {
        asm volatile("ldr %0, [%1], #4" : "=r"(packed[0]), "+r"(from[0]) : : "memory");
      }
      ETCH_UNROLL
      for (int field = 0; field < lane_bits / Bits; field += 2 / Parts) {
        word first;
        word second;
        asm volatile("ldrd %0, %1, [%2], #8"
                     : "=&r"(first), "=&r"(second), "+r"(inputs)
                     :
                     : "memory");
        ETCH_UNROLL
        for (int row = 0; row < rows; ++row) {
          const word pair = fields(packed[row], field);
          add_dot(totals[0][row], first, pair);
          add_dot(totals[Parts - 1][row], second,
                  Parts == 2 ? pair : fields(packed[row], field + 1));
        }
      }
    };
    // The loop watches a pointer, since a counter would need a register.
    constexpr index_t words = Count * Bits / 32;
    constexpr index_t trips = ceil_div(words, Bits);
    constexpr index_t body = words / trips;
    const std::int8_t* const end = from[0] + trips * body * 4;
    do {
      ETCH_UNROLL
      for (index_t at = 0; at < body; ++at) add_word();
    } while (trips > 1 && from[0] != end);
    ETCH_UNROLL
    for (index_t at = trips * body; at < words; ++at) add_word();
    ETCH_UNROLL
    for (int each = 0; each < rows * Parts; ++each)
      sums[each / rows * pitch + each % rows] = totals[each / rows][each % rows];
  }

  // Puts the even two of four inputs in one word, and the odd two in another.
  ETCH_INLINE static void arrange_four(std::int16_t* to, const std::int16_t* from) {
    std::int32_t first;
    std::int32_t second;
    std::int32_t even;
    __builtin_memcpy(&first, from, sizeof first);
    __builtin_memcpy(&second, from + 2, sizeof second);
    asm("pkhbt %0, %2, %1, lsl #16\n pkhtb %1, %1, %2, asr #16"
        : "=&r"(even), "+&r"(second)
        : "r"(first));
    __builtin_memcpy(to, &even, sizeof even);
    __builtin_memcpy(to + 2 * Parts, &second, sizeof second);
  }

  static constexpr bool takes_stride(index_t stride) {
    return Bits == 8 && stride > 0 && stride <= dsp::longest_gemv_stride;
  }
  template <index_t Count, index_t Stride>
  ETCH_INLINE static void multiply_all(std::int32_t* sums, index_t pitch,
                                       const weight_rows& weights, const std::int16_t* inputs) {
    constexpr index_t tall = dsp::gemv_rows(Parts);
    constexpr index_t unrolled = spares_code ? 4 : 16;
    // One row by itself costs nearly as much as two, so a last tile of three shares with it.
    const index_t rest = weights.count % tall;
    const index_t pairs = Parts == 1 || weights.count == 1 ? 0 : rest == 1 ? 2 : rest / 2;
    const index_t tiles = (weights.count - 2 * pairs) / tall;
    const index_t done = tiles * tall;
    if (tiles > 0)
      dsp::multiply_by_rows<tall, Parts, Count / 4, Stride, unrolled>(inputs, weights.first, sums,
                                                                      pitch, tiles);
    if (pairs > 0) {
      dsp::multiply_by_rows<2, Parts, Count / 4, Stride, min_of(unrolled, 8)>(
          inputs, weights.first + done * Stride, sums + done, pitch, pairs);
    } else if (done < weights.count) {
      dsp::multiply_by_rows<1, Parts, Count / 4, Stride, 4>(
          inputs, weights.first + done * Stride, sums + done, pitch, weights.count - done);
    }
  }

 private:
  using word = std::int32_t;

  ETCH_INLINE static void add_dot(word& sum, word a, word b) {
    asm volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  }

  // The same field of each half of a word.
  ETCH_INLINE static word fields(word packed, int field) {
    if constexpr (Bits == 8) {
      word pair;
      if (field == 0) {
        asm volatile("sxtb16 %0, %1" : "=r"(pair) : "r"(packed));
      } else {
        asm volatile("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(packed));
      }
      return pair;
    } else {
      // With the mask in a register, the shift is part of the same instruction.
      const std::uint32_t mask = opaque(((1U << Bits) - 1) * 0x10001U);
      return static_cast<word>(mask & (static_cast<std::uint32_t>(packed) >> (field * Bits)));
    }
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
