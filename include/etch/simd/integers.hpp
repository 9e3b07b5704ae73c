// The integer side of a back end, which the int8 kernels are written in, and its portable form.
//
// A back end's `integers` inherit from `portable_integers` and replace what they improve:
//   int32s, long_int32s   vectors with the members of `int32_array`; the second is for element-wise
//                         work, which has registers to spare
//   factor, factor_at, multiply_add   lane by lane products of bytes, for depthwise layers, whose
//                         sums have the type that `multiply_add` gives
//   chunk, move           the unit in which bytes are copied
//   sum_of                the sum of a patch, which weights with zero points need
//   packing, multiplies, multiply     its own matrix product, and the packings that it reads
//   widens_pieces, widen_piece        how that product's widened rows are written, piece by piece
//   slides, slide_3x3     its own row of a depthwise layer with that window, if it rounds plainly
//   add_step, add_bytes   its own Add of the plain form, for a multiple of so many contiguous bytes
#pragma once

#include <cstdint>

#include "etch/core/barriers.hpp"
#include "etch/core/dims.hpp"
#include "etch/simd/description.hpp"

namespace etch::ETCH_BUILD::simd {

struct portable_packing {
  static constexpr byte_tile tile{"portable_packing", 4, 1, 1, 2, 4, 0, false};
};

inline constexpr std::int32_t lowest_byte = -128;
inline constexpr std::int32_t highest_byte = 127;

struct plain_arithmetic {
  ETCH_INLINE static constexpr std::int32_t scale(std::int32_t sum, std::int32_t multiplier,
                                                  std::int32_t zero) {
    const std::int64_t product = std::int64_t{sum} * multiplier + (std::int64_t{1} << 31);
    return static_cast<std::int32_t>(product >> 32) + zero;
  }
  ETCH_INLINE static constexpr std::int32_t saturate(std::int32_t value) {
    const std::int32_t raised = value < lowest_byte ? lowest_byte : value;
    return raised > highest_byte ? highest_byte : raised;
  }
};

// Lanes in general registers.
template <int Lanes, class Arithmetic = plain_arithmetic>
struct int32_array {
  using W = int32_array;
  static constexpr int lanes = Lanes;
  static constexpr int loaded_bytes = Lanes;  // how many `widen` reads

  std::int32_t lane[Lanes];

  template <class Each>
  ETCH_INLINE static W from(Each each) {
    W result;
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) result.lane[at] = each(at);
    return result;
  }

  ETCH_INLINE static W splat(std::int32_t value) {
    return from([&](int /*at*/) ETCH_LAMBDA { return value; });
  }
  ETCH_INLINE static W load(const std::int32_t* values) {
    return from([&](int at) ETCH_LAMBDA { return values[at]; });
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    return from([&](int at) ETCH_LAMBDA { return bytes[at]; });
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) to[at] = lane[at];
  }
  // Saturates the first `count` lanes to bytes. Memory past them is not touched.
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) {
      if (at == 0 || at < count) to[at] = static_cast<std::int8_t>(Arithmetic::saturate(lane[at]));
    }
  }

  ETCH_INLINE friend W operator+(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] + b.lane[at]; });
  }
  ETCH_INLINE friend W operator*(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] * b.lane[at]; });
  }
  ETCH_INLINE static W max(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return (a.lane[at] < b.lane[at] ? b : a).lane[at]; });
  }
  ETCH_INLINE static W min(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return (a.lane[at] < b.lane[at] ? a : b).lane[at]; });
  }

  // sums * multipliers / 2^32 + zero, with halves rounded up. Multipliers are not negative.
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return from([&](int at) ETCH_LAMBDA {
      return Arithmetic::scale(sums.lane[at], multipliers.lane[at], zero);
    });
  }
};

struct portable_integers {
  using packing = portable_packing;

  using int32s = int32_array<1>;
  using long_int32s = int32s;

  using factor = std::int32_t;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) { return *weights; }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return {{sums.lane[0] + *inputs * weights}};
  }

  static constexpr index_t chunk = 1;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) { *to = *from; }

  template <index_t Count>
  ETCH_INLINE static std::int32_t sum_of(const std::int8_t* bytes) {
    std::int32_t sum = 0;
    for (index_t at = 0; at < Count; ++at) sum += bytes[at];
    return sum;
  }

  template <class Packing>
  static constexpr bool multiplies = false;
  static constexpr bool widens_pieces = false;
  template <class Row>
  static constexpr bool slides = false;
  static constexpr index_t add_step = 0;
};

}  // namespace etch::ETCH_BUILD::simd
