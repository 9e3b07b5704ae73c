// Helium (MVE), the vector extension of the Cortex-M55 and M85: 128 bits, eight registers.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

struct helium_packing {
  static constexpr byte_tile tile{"helium_packing", 4, 16, 16, 8, 8, 16, false};
  static constexpr microkernel_cost cost{1 / 6.0F};
};
using helium_microkernels = microkernel_table<helium_packing>;
inline constexpr description helium_description{
    "helium", "helium", 8, 16, false, helium_microkernels::list, "ETCH_HAS_HELIUM", true};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)
#define ETCH_HAS_HELIUM 1  // NOLINT(cppcoreguidelines-macro-usage)

#include <arm_mve.h>

#include "etch/simd/helium_depthwise.hpp"
#include "etch/simd/helium_floats.hpp"
#include "etch/simd/helium_lanes.hpp"
#include "etch/simd/helium_products.hpp"

namespace etch::ETCH_BUILD::simd {

// Eight lanes, held as the even ones and the odd ones, which is how the widening multiplications
// give them and the narrowing moves take them back.
struct helium_int32_pair {
  using W = helium_int32_pair;
  using half = helium_int32s;
  static constexpr int lanes = 8;

  half even, odd;

  ETCH_INLINE static W of(int32x4_t a, int32x4_t b) {
    return {half::raw_type(a), half::raw_type(b)};
  }
  ETCH_INLINE static W splat(std::int32_t value) {
    return {half::splat(value), half::splat(value)};
  }
  ETCH_INLINE static W load(const std::int32_t* values) {
    const int32x4x2_t both = fenced([&]() ETCH_LAMBDA { return vld2q_s32(mve::address{values}); });
    return of(both.val[0], both.val[1]);
  }
  ETCH_INLINE static int16x8_t halfwords(const std::int8_t* bytes) {
    return fenced([&]() ETCH_LAMBDA { return vldrbq_s16(bytes); });
  }
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    const int16x8_t all = halfwords(bytes);
    return of(vmovlbq_s16(all), vmovltq_s16(all));
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    std::int32_t each[lanes];
    even.store(each);
    odd.store(each + half::lanes);
    for (int at = 0; at < lanes; ++at) to[at] = each[at / 2 + at % 2 * half::lanes];
  }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    int16x8_t bytes;
    asm("vqmovnb.s32 %q0, %q1\n\tvqmovnt.s32 %q0, %q2\n\tvqmovnb.s16 %q0, %q0"
        : "=&w"(bytes)
        : "w"(int32x4_t(even.raw)), "w"(int32x4_t(odd.raw)));
    if (count == lanes) return fenced([&]() ETCH_LAMBDA { vstrbq_s16(to, bytes); });
    fenced(
        [&]() ETCH_LAMBDA { vstrbq_p_s16(to, bytes, vctp16q(static_cast<std::uint32_t>(count))); });
  }

  ETCH_INLINE friend W operator+(W a, W b) { return {a.even + b.even, a.odd + b.odd}; }
  ETCH_INLINE friend W operator*(W a, W b) { return {a.even * b.even, a.odd * b.odd}; }
  ETCH_INLINE static W max(W a, W b) {
    return {half::max(a.even, b.even), half::max(a.odd, b.odd)};
  }
  ETCH_INLINE static W min(W a, W b) {
    return {half::min(a.even, b.even), half::min(a.odd, b.odd)};
  }
  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    return {half::scale(sums.even, multipliers.even, zero),
            half::scale(sums.odd, multipliers.odd, zero)};
  }
};

// helium_rows.hpp defines it.
template <int Bits, index_t Depth, int Parts>
struct helium_row_tile;

struct helium_integers : portable_integers {
  using microkernels = helium_microkernels;
  using packing = helium_packing;

  using lanes = helium_lanes;
  using vector = helium_int32s;
  template <int Bits, index_t Depth, int Parts>
  using row_tile = helium_row_tile<Bits, Depth, Parts>;

  using int32s = vector;
  using long_int32s = int32s;

  // No register is free to hold weights, and a load that widens them costs no more than another.
  using factor = const std::int8_t*;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) { return weights; }
  ETCH_INLINE static helium_int32_pair multiply_add(helium_int32_pair sums,
                                                    const std::int8_t* inputs, factor weights) {
    const int16x8_t x = helium_int32_pair::halfwords(inputs);
    const int16x8_t w = helium_int32_pair::halfwords(weights);
    // The barriers keep the compiler from regrouping the sums, for which it would spill products.
    return helium_int32_pair::of(opaque(vaddq_s32(int32x4_t(sums.even.raw), vmullbq_int_s16(x, w))),
                                 opaque(vaddq_s32(int32x4_t(sums.odd.raw), vmulltq_int_s16(x, w))));
  }

  static constexpr index_t chunk = 16;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    fenced([&]() ETCH_LAMBDA { vstrbq_s8(to, vldrbq_s8(from)); });
  }

  template <class Row>
  static constexpr bool slides = Row::stride <= 2 && Row::channel_step == 1 && Row::width < 1 << 17;
  template <class Row, class Result>
  ETCH_INLINE static void slide_3x3(const Result& to, const std::int8_t* inputs,
                                    const std::int8_t* weights, index_t top) {
    const std::int8_t* const rows[] = {inputs + top * Row::size,
                                       inputs + (top == 2 ? 0 : top + 1) * Row::size,
                                       inputs + (top == 0 ? 2 : top - 1) * Row::size};
    for (index_t first = 0; first < Row::channels; first += 8) {
      mve::slide_3x3<Row>(rows[0] + first, rows[1] + first, rows[2] + first, to.output + first,
                          weights + 9 * first, to.parameters + first, to.zero(),
                          Row::channels - first);
    }
    clamp<Row::channels>(to, Row::width);
  }

  template <class Product>
  ETCH_INLINE static void multiply(const Product& job) {
    using result = decltype(job.output);
    if constexpr (Product::max_rows % 2 != 0) {
      multiply_singly(job);
    } else if constexpr (result::rounds_plainly && result::column_stride == 1) {
      constexpr bool may_be_odd = Product::may_have_rows(1) || Product::may_have_rows(3) ||
                                  Product::may_have_rows(5) || Product::may_have_rows(7);
      std::int32_t sums[Product::max_rows][mve::summed_filters];
      const mve::pairs_job pairs{job.patches,       sums[0],           job.rows(),
                                 Product::filters,  job.output.output, job.output.parameters,
                                 job.output.zero(), result::row_stride};
      mve::multiply_pairs<Product::padded_depth, Product::patch_stride,
                          4 * result::parameter_stride, Product::filters % mve::summed_filters != 0,
                          may_be_odd>(&pairs, job.weights);
      clamp<Product::filters>(job.output, job.rows());
    } else {
      multiply_generally(job);
    }
  }

 private:
  // The routines in assembly saturate to the range of a byte. Narrower limits take a second pass.
  template <index_t Columns, class Result>
  ETCH_INLINE static void clamp([[maybe_unused]] const Result& to, [[maybe_unused]] index_t rows) {
    if constexpr (!Result::is_plain) {
      if (to.limits().is_full()) return;
      using V = int_vector<std::int8_t, lanes>;
      const V low(static_cast<std::int8_t>(to.limits().low));
      const V high(static_cast<std::int8_t>(to.limits().high));
      constexpr bool joined = Result::row_stride == Columns;
      for (index_t row = 0; row < (joined ? 1 : rows); ++row) {
        std::int8_t* const own = to.output + row * Result::row_stride;
        for_each_vector<V>(
            joined ? rows * Columns : Columns, [&](index_t at, auto count) ETCH_LAMBDA {
              V::min(V::max(V::load(own + at, count), low), high).store(own + at, count);
            });
      }
    }
  }

  template <class Product>
  ETCH_NOINLINE static void multiply_generally(const Product job) {
    constexpr index_t depth = Product::padded_depth;
    for (index_t first = 0; first < Product::filters; first += mve::summed_filters) {
      const index_t filters = min_of(mve::summed_filters, Product::filters - first);
      std::int32_t sums[Product::max_rows][mve::summed_filters];
      const mve::pairs_job pairs{job.patches, sums[0], job.rows(), filters, nullptr, nullptr, 0, 0};
      mve::multiply_pairs<depth, Product::patch_stride, 0, true, true>(&pairs,
                                                                       job.weights + first * depth);
      for (index_t column = 0; column < filters; column += int32s::lanes) {
        int32s bias = job.template bias<int32s>(first + column);
        auto write = job.template writer<int32s>(first + column);
        for (index_t row = 0; row < job.rows(); ++row)
          write(row, bias + int32s::load(sums[row] + column));
      }
    }
  }

  // One row by four filters, summed across the lanes into general registers: 9 instructions for 64
  // products.
  template <class Product>
  ETCH_NOINLINE static void multiply_singly(const Product job) {
    constexpr index_t depth = Product::padded_depth;
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      int32s bias = job.template bias<int32s>(column);
      auto write = job.template writer<int32s>(column);
      const std::int8_t* const panel = job.weights + column * depth;
      const std::int8_t* patch = job.patches;
      for (index_t row = 0, rows = job.rows(); row < rows; ++row, patch += Product::patch_stride) {
        write(row, bias + dot_products<depth>(patch, panel));
      }
    }
  }

  // In assembly, because compilers otherwise hoist the weights' loads and then spill them.
  template <index_t Depth>
  ETCH_INLINE static int32s dot_products(const std::int8_t* patch, const std::int8_t* panel) {
    constexpr index_t later_steps = Depth / 16 - 1;
    constexpr index_t body = 8;
    std::int32_t a, b, c, d;  // NOLINT(readability-isolate-declaration)
    int8x16_t inputs;
    int8x16_t weights;
    // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_DOT(instruction, sum) \
  "vldrb.8 %q[w], [%[panel]], #16\n\t" instruction " %[" #sum "], %q[x], %q[w]\n\t"
#define ETCH_STEP(instruction, sums)                                                          \
  asm volatile("vldrb.8 %q[x], [%[patch]], #16\n\t" ETCH_DOT(instruction, a)                  \
                   ETCH_DOT(instruction, b) ETCH_DOT(instruction, c) ETCH_DOT(instruction, d) \
               : [a] sums(a), [b] sums(b), [c] sums(c), [d] sums(d), [x] "=&w"(inputs),       \
                 [w] "=&w"(weights), [patch] "+r"(patch), [panel] "+r"(panel)                 \
               :                                                                              \
               : "memory")
    ETCH_STEP("vmlav.s8", "=&Te");
    for (index_t trip = 0; trip < later_steps / body; ++trip) {
      ETCH_UNROLL
      for (index_t step = 0; step < body; ++step) ETCH_STEP("vmlava.s8", "+Te");
    }
    ETCH_UNROLL
    for (index_t step = 0; step < later_steps % body; ++step) ETCH_STEP("vmlava.s8", "+Te");
#undef ETCH_STEP
#undef ETCH_DOT
    // NOLINTEND(cppcoreguidelines-macro-usage)
    int32x4_t sums;
    asm("vmov %q0[2], %q0[0], %1, %3\n\tvmov %q0[3], %q0[1], %2, %4"
        : "=w"(sums)
        : "r"(a), "r"(b), "r"(c), "r"(d));
    return int32s::raw_type(sums);
  }
};

struct helium : portable {
  static constexpr const char* name = "helium";
  using integers = helium_integers;

#if __ARM_FEATURE_MVE & 2
  using floats = helium_floats;
  // A product takes its input from a general register, so six of the eight vectors hold sums.
  static constexpr int tile_rows = 3;
  static constexpr int tile_vectors = 2;
#endif
};

}  // namespace etch::ETCH_BUILD::simd

#else

#include "etch/simd/helium_fallback.hpp"

namespace etch::ETCH_BUILD::simd {
struct helium : portable {
#if defined(ETCH_HAS_ARM_DSP)
  using integers = helium_fallback_integers<helium_packing>;
#endif
};
}  // namespace etch::ETCH_BUILD::simd

#endif
