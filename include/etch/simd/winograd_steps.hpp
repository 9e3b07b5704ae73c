// What integer Winograd asks of a back end, in its portable form: pairs of int16, and a microkernel
// whose weights are int16 too.
#pragma once

#include <array>

#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::simd {

template <class Integers>
struct winograd_steps {
  struct pair {
    std::int32_t first, second;

    ETCH_INLINE friend pair operator+(pair a, pair b) {
      return {a.first + b.first, a.second + b.second};
    }
    ETCH_INLINE friend pair operator-(pair a, pair b) {
      return {a.first - b.first, a.second - b.second};
    }
    ETCH_INLINE void store(std::int16_t* to) const {
      to[0] = static_cast<std::int16_t>(first);
      to[1] = static_cast<std::int16_t>(second);
    }
  };

  // Bytes 0 and 2, or 1 and 3, of four pixels that lie Step apart.
  template <int Odd, index_t Step>
  ETCH_INLINE static std::array<pair, 4> load_four(const std::int8_t* from) {
    const auto at = [&](index_t x) { return pair{from[x * Step + Odd], from[x * Step + Odd + 2]}; };
    return {at(0), at(1), at(2), at(3)};
  }

  // Sets `sums`, which are (16 positions, 2 squares, 4 filters). `inputs` are (16, Depth / 2, 2, 2)
  // and `weights` (16, Depth / 2, 4, 2), of which each is two bytes, the low one first. Sums wrap.
  template <index_t Depth>
  ETCH_NOINLINE static void multiply(std::int32_t* sums, const std::int16_t* inputs,
                                     const std::int8_t* weights) {
    for (index_t position = 0; position < 16; ++position) {
      std::uint32_t totals[8] = {};
      for (index_t k = 0; k < Depth; k += 2, inputs += 4, weights += 16) {
        ETCH_UNROLL
        for (index_t at = 0; at < 16; ++at) {
          const std::int8_t* const bytes = weights + 2 * (at % 8);
          const std::int32_t weight = 256 * bytes[1] + static_cast<std::uint8_t>(bytes[0]);
          totals[at / 2] += wrapping(weight * inputs[at / 8 * 2 + at % 2]);
        }
      }
      for (const std::uint32_t total : totals) *sums++ = static_cast<std::int32_t>(total);
    }
  }
};

}  // namespace etch::ETCH_BUILD::simd

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/arm_dsp_winograd.hpp")
#include "etch/simd/arm_dsp_winograd.hpp"
#endif
