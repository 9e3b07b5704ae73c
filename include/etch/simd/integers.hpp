// The interface between the integer kernels and a back end, and its portable implementation.
//
// A back end's `integers` inherit from `portable_integers` and replace what they improve:
//   lanes                  the instructions of its `int_vector`, for element-wise expressions
//   scalar, vector         one int32, and a vector of them, with the members of `int32_array`
//   row_tile               its microkernel for int16 inputs: see row_products.hpp
//   int32s, long_int32s    the accumulators of int8 layers; the second is for element-wise work,
//                          which has registers to spare
//   factor, factor_at,     lane-by-lane multiply-accumulate of bytes, for depthwise layers
//     multiply_add
//   add_widened            adds bytes to accumulators, on a core with no vectors
//   chunk, move            the unit in which bytes are copied
//   sum_of                 the sum of an im2col row, which weights with zero points need
//   microkernels, multiply its table of int8 GEMM microkernels, and the call of one of them
//   packing                the first of those, which hand-written code gets
//   widens_pieces,         whether and how im2col writes int16 rows for that microkernel
//     widen_piece
//   reads_windows, prepare_row,   whether and how it multiplies straight from the line buffer
//     multiply_windows
//   slides, slide_3x3      its own kernel for a row of a 3 by 3 depthwise layer
//   add_step, add_bytes    its own quantised Add, for a multiple of `add_step` contiguous bytes
#pragma once

#include <cstdint>

#include "etch/core/barriers.hpp"
#include "etch/core/dims.hpp"
#include "etch/simd/description.hpp"
#include "etch/simd/int_vector.hpp"

// For a loop of a few scalar instructions. RISC-V has no addressing that steps a pointer, so there
// counting would be a tenth of the work or more.
// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#if defined(__riscv) && !defined(__riscv_v)
#define ETCH_UNROLL_SHORT_STEPS(steps) _Pragma(ETCH_QUOTE(GCC unroll steps))
#else
#define ETCH_UNROLL_SHORT_STEPS(steps)
#endif
// For a loop that Clang vectorises for RVV, unless it is told to unroll it.
#if defined(__riscv_v)
#define ETCH_UNROLL_SCALARS
#else
#define ETCH_UNROLL_SCALARS ETCH_UNROLL_BY_FOUR
#endif
// NOLINTEND(cppcoreguidelines-macro-usage)

namespace etch::ETCH_BUILD::simd {

struct portable_packing {
  static constexpr byte_tile tile{"portable_packing", 4, 1, 1, 2, 4, 0, false};
  static constexpr microkernel_cost cost{3.3F};
};
using portable_microkernels = microkernel_table<portable_packing>;

using etch::is_thumb1;
// Whether one instruction adds a product to a sum of 64 bits.
#if defined(__thumb2__)
inline constexpr bool has_long_multiply_add = true;
#else
inline constexpr bool has_long_multiply_add = false;
#endif

inline constexpr std::int32_t lowest_byte = -128;
inline constexpr std::int32_t highest_byte = 127;

struct plain_arithmetic {
  ETCH_INLINE static constexpr std::int32_t high(std::int32_t a, std::int32_t b) {
    return static_cast<std::int32_t>(etch::detail::long_product<true>(a, b) >> 32);
  }
  // sum + high(a, b), which wraps. If IsShort, the lower half of b is 0, and two short products do.
  template <bool IsShort>
  ETCH_INLINE static constexpr std::int32_t add_high(std::int32_t sum, std::int32_t a,
                                                     std::int32_t b) {
    const std::int32_t product =
        IsShort ? (a >> 16) * (b >> 16) + (((a & 0xFFFF) * (b >> 16) + 0x8000) >> 16) : high(a, b);
    return static_cast<std::int32_t>(wrapping(sum) + wrapping(product));
  }
  ETCH_INLINE static constexpr std::int32_t scale(std::int32_t sum, std::int32_t multiplier,
                                                  std::int32_t zero) {
    return high(sum, multiplier) + zero;
  }
  ETCH_INLINE static constexpr std::int32_t shift_to_even(std::int32_t value, int bits,
                                                          std::int32_t zero) {
    return ((value + ((1 << (bits - 1)) - 1) + ((value >> bits) & 1)) >> bits) + zero;
  }
  template <class T>
  ETCH_INLINE static constexpr std::int32_t saturate(std::int32_t value) {
    if constexpr (is_thumb1) return etch::detail::saturated<T>(value);
    constexpr std::int32_t highest = std::numeric_limits<T>::max();
    const std::int32_t raised = value < -highest - 1 ? -highest - 1 : value;
    return raised > highest ? highest : raised;
  }
};

// Lanes of int32 in general registers. Sums and products wrap.
template <int Lanes, class Arithmetic = plain_arithmetic>
struct int32_array {
  using W = int32_array;
  using arithmetic = Arithmetic;
  static constexpr int lanes = Lanes;
  static constexpr int loaded_bytes = Lanes;  // how many `widen` reads

  std::int32_t lane[Lanes];

  template <class Each>
  ETCH_INLINE static constexpr W from(Each each) {
    W result{};
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) result.lane[at] = static_cast<std::int32_t>(each(at));
    return result;
  }

  ETCH_INLINE static constexpr W splat(std::int32_t value) {
    return from([&](int /*at*/) ETCH_LAMBDA { return value; });
  }
  template <class T>
  ETCH_INLINE static constexpr W load(const T* values, whole /*count*/ = {}) {
    return from([&](int at) ETCH_LAMBDA { return values[at]; });
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) { return load(bytes); }
  template <class T>
  ETCH_INLINE static constexpr W gather(const T* table, W index) {
    return from([&](int at) ETCH_LAMBDA { return table[index.lane[at]]; });
  }
  // The values fit in T.
  template <class T>
  ETCH_INLINE void store(T* to, whole /*count*/ = {}) const {
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) to[at] = static_cast<T>(lane[at]);
  }
  template <class T>
  ETCH_INLINE void store_saturated(T* to, whole /*count*/ = {}) const {
    narrow(to, Lanes);
  }
  // Saturates the first `count` lanes. Memory past them is not touched.
  template <class T>
  ETCH_INLINE void narrow(T* to, int count) const {
    ETCH_UNROLL
    for (int at = 0; at < Lanes; ++at) {
      if (at == 0 || at < count)
        to[at] = static_cast<T>(Arithmetic::template saturate<T>(lane[at]));
    }
  }

  ETCH_INLINE friend constexpr W operator+(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return wrapping(a.lane[at]) + wrapping(b.lane[at]); });
  }
  ETCH_INLINE friend constexpr W operator-(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return wrapping(a.lane[at]) - wrapping(b.lane[at]); });
  }
  ETCH_INLINE friend constexpr W operator*(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return wrapping(a.lane[at]) * wrapping(b.lane[at]); });
  }
  ETCH_INLINE friend constexpr W operator&(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] & b.lane[at]; });
  }
  ETCH_INLINE friend constexpr W operator>>(W a, int distance) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] >> distance; });
  }
  ETCH_INLINE static constexpr W max(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return (a.lane[at] < b.lane[at] ? b : a).lane[at]; });
  }
  ETCH_INLINE static constexpr W min(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return (a.lane[at] < b.lane[at] ? a : b).lane[at]; });
  }

  // a * b / 2^32, with halves rounded up. Neither is INT32_MIN.
  ETCH_INLINE static constexpr W high(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Arithmetic::high(a.lane[at], b.lane[at]); });
  }
  ETCH_INLINE static constexpr W affine(W a, std::int32_t factor, std::int32_t offset) {
    return a * splat(factor) + splat(offset);
  }
  ETCH_INLINE static constexpr W add_high(W sum, W a, W b) {
    return from([&](int at) ETCH_LAMBDA {
      return Arithmetic::template add_high<false>(sum.lane[at], a.lane[at], b.lane[at]);
    });
  }
  // value / 2^bits with halves rounded to even, plus `zero`. `bits` is from 2 to 30, and adding
  // half of 2^bits to the value must not overflow.
  ETCH_INLINE static constexpr W shift_to_even(W value, int bits, std::int32_t zero) {
    return from([&](int at)
                    ETCH_LAMBDA { return Arithmetic::shift_to_even(value.lane[at], bits, zero); });
  }
  // `high` plus `zero`, for multipliers that are not negative.
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return from([&](int at) ETCH_LAMBDA {
      return Arithmetic::scale(sums.lane[at], multipliers.lane[at], zero);
    });
  }
};

// row_products.hpp defines these.
template <int Bits, index_t Depth, int Parts>
struct portable_row_tile;
template <class Lanes, int Sums, int Bits, index_t Depth, int Parts>
struct vector_row_tile;

struct portable_integers {
  using microkernels = portable_microkernels;
  using packing = portable_packing;

  using lanes = no_lanes;
  using scalar = int32_array<1>;
  using vector = scalar;
  template <int Bits, index_t Depth, int Parts>
  using row_tile = portable_row_tile<Bits, Depth, Parts>;

  using int32s = scalar;
  using long_int32s = int32s;

  using factor = std::int32_t;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) { return *weights; }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return {{sums.lane[0] + *inputs * weights}};
  }

  template <class W>
  ETCH_INLINE static W add_widened(W sums, const std::int8_t* bytes) {
    return sums + W::load(bytes);
  }

  static constexpr index_t chunk = 1;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) { *to = *from; }

  template <index_t Count>
  ETCH_INLINE static std::int32_t sum_of(const std::int8_t* bytes) {
    std::int32_t sum = 0;
    ETCH_UNROLL_SCALARS
    for (index_t at = 0; at < Count; ++at) sum += bytes[at];
    return sum;
  }

  static constexpr bool widens_pieces = false;
  template <class Product, class Window>
  static constexpr bool reads_windows = false;
  template <class Row>
  static constexpr bool slides = false;
  static constexpr index_t add_step = 0;
};

}  // namespace etch::ETCH_BUILD::simd
