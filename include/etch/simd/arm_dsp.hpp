// The Arm DSP extension of the Cortex-M4, M7 and M33: two 16-bit products per instruction.
#pragma once

#include "etch/simd/arm_dsp_basics.hpp"

namespace etch::ETCH_BUILD::simd {

struct arm_dsp_packing {
  static constexpr byte_tile tile{"arm_dsp_packing", 2, 1, 4, 4, 4, 4, true, true};
  static constexpr microkernel_cost cost{1.08F, 8.5F};
};
struct arm_dsp_paired_packing {
  static constexpr byte_tile tile{
      "arm_dsp_paired_packing", 4, 1, 4, 4, 4, 4, true, true, false, true};
  static constexpr microkernel_cost cost{0.96F, 7, 1000};
};
// With one row there is nothing to share widened inputs or weights between.
struct arm_dsp_row_packing {
  static constexpr byte_tile tile{"arm_dsp_row_packing", 4, 4, 4, 1, 4, 4, false};
  static constexpr microkernel_cost cost{1.5F, 10};
};
struct arm_dsp_paired_row_packing {
  static constexpr byte_tile tile{
      "arm_dsp_paired_row_packing", 4, 1, 4, 1, 4, 4, false, true, false, true};
  static constexpr microkernel_cost cost{1.25F, 11.5F};
};
using arm_dsp_microkernels = microkernel_table<arm_dsp_packing, arm_dsp_paired_packing,
                                               arm_dsp_row_packing, arm_dsp_paired_row_packing>;
inline constexpr description arm_dsp_description = [] {
  description dsp{"arm_dsp",         "arm_dsp", 4, 16, false, arm_dsp_microkernels::list,
                  "ETCH_HAS_ARM_DSP"};
  dsp.has_integer_winograd = true;
  return dsp;
}();

}  // namespace etch::ETCH_BUILD::simd

#if defined(ETCH_HAS_ARM_DSP)

#include "etch/simd/arm_dsp_depthwise.hpp"
#include "etch/simd/arm_dsp_products.hpp"

namespace etch::ETCH_BUILD::simd {

namespace dsp {

// Widens words First to First + Count, at most four at a time so that their loads lie together.
template <index_t Pitch, index_t First, index_t Count>
__attribute__((always_inline)) inline void widen_words(std::int16_t* to, const std::int8_t* from) {
  // NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_LOAD(n) \
  ".if " #n " < %c[count]\n ldr %" #n ", [%[from], #(%c[in] + 4 * " #n ")]\n .endif\n"
#define ETCH_WIDEN(n)                                                  \
  ".if " #n " < %c[count]\n sxtb16 %4, %" #n "\n sxtb16 %" #n ", %" #n \
  ", ror #8\n"                                                         \
  "str %4, [%[to], #(%c[out] + 2 * " #n                                \
  " * %c[step])]\n"                                                    \
  "str %" #n ", [%[to], #(%c[out] + (2 * " #n " + 1) * %c[step])]\n .endif\n"
  word a, b, c, d, spare;  // NOLINT(readability-isolate-declaration)
  asm volatile(ETCH_LOAD(0) ETCH_LOAD(1) ETCH_LOAD(2) ETCH_LOAD(3) ETCH_WIDEN(0) ETCH_WIDEN(1)
                   ETCH_WIDEN(2) ETCH_WIDEN(3)
               : "=&r"(a), "=&r"(b), "=&r"(c), "=&r"(d), "=&r"(spare)
               : [to] "r"(to), [from] "r"(from), [count] "n"(Count), [in] "n"(4 * First),
                 [out] "n"(8 * Pitch * First), [step] "n"(4 * Pitch)
               : "memory");
#undef ETCH_LOAD
#undef ETCH_WIDEN
  // NOLINTEND(cppcoreguidelines-macro-usage)
  if constexpr (Count > 4) widen_words<Pitch, First + 4, Count - 4>(to, from);
}

// Count bytes of one row, as `multiply_rows` reads them.
template <index_t Pitch, index_t Count>
ETCH_INLINE void widen(std::int16_t* to, const std::int8_t* from) {
  constexpr index_t words = loads_unaligned ? Count / 4 : 0;
  constexpr index_t body = words <= 16 ? words : words % 12 < words % 8 ? 12 : 8;
  if constexpr (words > 0) {
    for (index_t trip = words / body; trip > 0; --trip, from += 4 * body, to += 4 * Pitch * body)
      widen_words<Pitch, 0, body>(to, from);
    if constexpr (words % body != 0) widen_words<Pitch, 0, words % body>(to, from);
    from += 4 * (words % body);
    to += 4 * Pitch * (words % body);
  }
  const auto singly = [&](index_t count) ETCH_LAMBDA {
    ETCH_UNROLL
    for (index_t k = 0; k < count; ++k) to[k % 2 * 2 * Pitch + k / 2] = std::int16_t{from[k]};
  };
  for (index_t left = Count / 4 - words; left > 0; --left, from += 4, to += 4 * Pitch) singly(4);
  singly(Count % 4);
}

// Limits `count` bytes that lie `stride` apart.
ETCH_NOINLINE inline void clamp(std::int8_t* bytes, index_t count, index_t stride, word low,
                                word high) {
  const auto four_of = [](word byte) {
    return (static_cast<std::uint32_t>(byte) & 0xFFU) * 0x01010101U;
  };
  const auto clamped = [lows = four_of(low), highs = four_of(high)](word four) ETCH_LAMBDA {
    word difference;
    asm("ssub8 %1, %0, %2\n sel %0, %0, %2\n ssub8 %1, %3, %0\n sel %0, %0, %3"
        : "+&r"(four), "=&r"(difference)
        : "r"(lows), "r"(highs)
        : "cc");
    return four;
  };
  for (; loads_unaligned && stride == 1 && count >= 4; count -= 4, bytes += 4) {
    const word four = clamped(load(bytes));
    __builtin_memcpy(bytes, &four, sizeof four);
  }
  for (index_t at = 0; at < count; ++at)
    bytes[at * stride] = static_cast<std::int8_t>(clamped(bytes[at * stride]));
}

}  // namespace dsp

struct arm_dsp_integers : arm_dsp_basic_integers {
  using microkernels = arm_dsp_microkernels;
  using packing = arm_dsp_packing;

  static constexpr bool widens_pieces = true;
  template <class Product, index_t Count>
  ETCH_INLINE static void widen_piece(std::int16_t* widened, index_t row, index_t k,
                                      const std::int8_t* from) {
    if constexpr (Product::tile.pairs_filters) {
      dsp::widen<2, Count>(widened + (row & ~1) * Product::padded_depth + 2 * (row & 1) + 2 * k,
                           from);
    } else {
      dsp::widen<Product::max_rows, Count>(widened + 2 * row + k * Product::max_rows, from);
    }
  }

  template <class Row>
  static constexpr bool slides = dsp::can_slide<Row>;
  template <class Row, class Result>
  ETCH_INLINE static void slide_3x3(const Result& to, const std::int8_t* inputs,
                                    const std::int8_t* weights, index_t top) {
    dsp::slide_3x3<Row>(inputs, to.output, weights, to.parameters, to.zero(), top);
    clamp<Row::channels>(to, Row::width);
  }

  template <class Product>
  ETCH_INLINE static void multiply(const Product& job) {
    constexpr index_t most = Product::max_rows;
    if constexpr (Product::tile.rows == 1) {
      multiply_one_row(job);
    } else {
      if constexpr (!Product::is_widened) {
        for (index_t row = 0; row < job.rows(); ++row) {
          widen_piece<Product, Product::padded_depth>(job.widened, row, 0,
                                                      job.patches + row * Product::patch_stride);
        }
      }
      using result = decltype(job.output);
      if constexpr (Product::tile.pairs_filters) {
        constexpr bool may_be_odd = Product::may_have_rows(1) || Product::may_have_rows(3);
        dsp::multiply_paired<Product::padded_depth, Product::filters, result::row_stride,
                             result::column_stride, result::parameter_stride, may_be_odd>(
            job.widened, job.weights, job.output.parameters, job.output.output, job.output.zero(),
            job.rows());
        clamp<Product::filters>(job.output, job.rows());
      } else if constexpr (result::rounds_plainly) {
        multiply_rows<most>(job);
        clamp<Product::filters>(job.output, job.rows());
      } else {
        multiply_rows_generally(job);
      }
    }
  }

 private:
  // Results that are not rounded plainly are finished here, from this many filters' sums at a time.
  static constexpr index_t summed_filters = 8;

  // The routines in assembly saturate to the range of a byte. Narrower limits take a second pass.
  template <index_t Columns, class Result>
  ETCH_INLINE static void clamp([[maybe_unused]] const Result& to, [[maybe_unused]] index_t rows) {
    if constexpr (!Result::is_plain) {
      if (to.limits().is_full()) return;
      constexpr bool joined = Result::row_stride == Columns * Result::column_stride;
      for (index_t row = 0; row < (joined ? 1 : rows); ++row) {
        dsp::clamp(to.output + row * Result::row_stride, joined ? rows * Columns : Columns,
                   Result::column_stride, to.limits().low, to.limits().high);
      }
    }
  }

  template <index_t Rows, class Product>
  ETCH_INLINE static void multiply_rows(const Product& job) {
    if constexpr (Product::may_have_rows(Rows)) {
      if (job.rows() == Rows)
        return call<Rows, true>(job, 0, Product::filters, job.output.output, job.output.zero());
    }
    if constexpr (Rows > 1) multiply_rows<Rows - 1>(job);
  }

  template <index_t Rows, index_t Pitch, index_t Depth, class Result>
  static constexpr dsp::row_product_sizes sizes = dsp::sizes_for(
      Rows, Pitch, Depth, Result::row_stride, Result::column_stride, Result::parameter_stride);

  template <index_t Rows, bool Requantises, class Product>
  ETCH_INLINE static void call(const Product& job, index_t column, index_t filters, void* result,
                               std::int32_t zero) {
    dsp::multiply_rows<Rows, Product::max_rows, Requantises>(
        job.widened, job.weights + column * Product::padded_depth, job.output.parameters + column,
        result, zero, filters,
        &sizes<Rows, Product::max_rows, Product::padded_depth, decltype(job.output)>);
  }

  template <class Product>
  ETCH_NOINLINE static void multiply_rows_generally(const Product& job) {
    const auto to = job.output;
    const index_t rows = job.rows();
    word input_sums[4] = {};
    for (index_t row = 0; to.asymmetric() && row < rows; ++row)
      input_sums[row] = job.patch_sums[row];
    using W = int32_array<1, dsp::arithmetic>;
    for (index_t first = 0; first < Product::filters; first += summed_filters) {
      const index_t count = min_of(summed_filters, Product::filters - first);
      word sums[summed_filters * 4];
      call<Product::max_rows, false>(job, first, count, sums, 0);
      for (index_t column = 0; column < count; ++column) {
        const word* const own = sums + column / 2 * 8 + column % 2;
        const auto results = to.template at<W>(first + column, Product::filters);
        const auto sum_of_row = [&, zero = *results.weight_zeros](index_t row) ETCH_LAMBDA {
          return W{{own[2 * row] + input_sums[row] * zero}};
        };
        // Few layers round halves to even, so only the others' loop is unrolled.
        if (sizeof *to.output == 1 && to.rounds_to_even()) {
          for (index_t row = 0; row < opaque(rows); ++row) results.write(row, sum_of_row(row));
          continue;
        }
        ETCH_UNROLL
        for (index_t row = 0; row < Product::max_rows; ++row) {
          if (row > 0 && row >= rows) break;
          if constexpr (sizeof *to.output > 1) {
            results.write(row, sum_of_row(row));
          } else {
            W::scale(sum_of_row(row), results.multipliers, results.stage.zero)
                .narrow(results.output + row * decltype(job.output)::row_stride, 1);
          }
        }
      }
    }
    if constexpr (sizeof *to.output == 1) clamp<Product::filters>(to, rows);
  }

  template <class Product>
  ETCH_INLINE static void multiply_one_row(const Product& job) {
    using result = decltype(job.output);
    constexpr index_t depth = Product::padded_depth;
    constexpr bool requantises = result::rounds_plainly && result::column_stride == 1;
    // The routine writes whole panels in their place, as bytes or as sums that need nothing more.
    constexpr bool gives_sums = sizeof *job.output.output > 1 && result::column_stride == 1;
    const index_t whole =
        requantises || (gives_sums && !job.output.asymmetric()) ? Product::filters / 4 * 4 : 0;
    const auto call = [&](index_t column, index_t count, void* to) ETCH_LAMBDA {
      dsp::multiply_one_row<depth / 4, requantises, Product::tile.pairs_filters>(
          job.patches, job.weights + column * depth, job.output.parameters + column, to,
          job.output.zero(), ceil_div(count, 4), result::parameter_stride);
    };
    if (whole > 0) call(0, whole, job.output.output);
    for (index_t first = whole; first < Product::filters; first += summed_filters) {
      const index_t count = min_of(summed_filters, Product::filters - first);
      if constexpr (requantises) {
        std::int8_t last[4];
        call(first, count, last);
        for (index_t at = 0; at < Product::filters % 4; ++at)
          job.output.output[first + at] = last[at];
      } else {
        std::int32_t sums[summed_filters];
        call(first, count, sums);
        for (index_t column = 0; column < count; column += int32s::lanes)
          job.template writer<int32s>(first + column)(0, int32s::load(sums + column));
      }
    }
    if constexpr (requantises) clamp<Product::filters>(job.output, 1);
  }
};

struct fpu_floats;  // arm_dsp_floats.hpp defines it

struct arm_dsp : portable {
  static constexpr const char* name = "arm_dsp";
  using integers = arm_dsp_integers;
#if defined(__ARM_FP)
  using grouped_floats = fpu_floats;
#endif
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct arm_dsp : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
