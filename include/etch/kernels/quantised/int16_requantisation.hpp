// The output stage of int16 layers: from exact sums to results, with one rounding.
// int16_packing.hpp has the formula and the parameters.
#pragma once

#include "etch/kernels/quantised/int16_packing.hpp"

namespace etch::ETCH_BUILD::kernels::int16 {

// Filters whose sums are on the stack at once.
inline constexpr index_t held_sums = 32;

// Where a kernel puts its sums: rows are pixels and columns are filters. Unless Length is 0, each
// call of `write` takes that many filters.
template <class Integers, index_t Filters, index_t Length, index_t RowStride, index_t ColumnStride>
class requantiser {
 public:
  ETCH_INLINE requantiser(std::int16_t* output, const std::int32_t* parameters)
      : output_(output), header_(parameters) {}

  // Takes `count` filters from `first` on, of one row or, if `both`, of two. Sums are of 32 bits,
  // or of 64 for a deep filter.
  template <class Sum, std::size_t Rows>
  ETCH_INLINE void write(const Sum (&sums)[Rows][held_sums], index_t first, index_t count,
                         bool both) const {
    std::int16_t* const to = output_ + first * ColumnStride;
    const std::int32_t* const own = header_ + header::size + first;
    const bool is_full = header_[header::high] - header_[header::low] == UINT16_MAX;
    if (header_[header::to_even] != 0 || sizeof(Sum) > 4) {
      write_slowly(to, sums[0], count, header_, own);
      if (Rows > 1 && both) write_slowly(to + RowStride, sums[Rows - 1], count, header_, own);
    } else if constexpr (sizeof(Sum) == 4) {
      const auto write_all = [&](auto... limits) ETCH_LAMBDA {
        if (Rows > 1 && both) return write_rows<Rows>(to, sums[0], count, own, limits...);
        write_rows<1>(to, sums[0], count, own, limits...);
      };
      // On a small core, the layers that have limits take a second pass, and the others pay
      // nothing.
      if constexpr (Integers::vector::lanes > 4)
        return write_all(quantised::range{header_[header::low], header_[header::high]});
      write_all();
      if (is_full) return;
      clamp(to, count, header_);
      if (Rows > 1 && both) clamp(to + RowStride, count, header_);
    }
  }

 private:
  ETCH_INLINE static std::int64_t offset_at(const std::int32_t* own) {
    return static_cast<std::int64_t>(
        std::uint64_t{static_cast<std::uint32_t>(own[array::offset_high * Filters])} << 32U |
        static_cast<std::uint32_t>(own[array::offset_low * Filters]));
  }

  template <class W, class Count>
  ETCH_INLINE static void put(std::int16_t* to, W results, Count count) {
    if constexpr (W::lanes == 1) {
      // GCC would pack neighbouring results into a word, which takes longer than to store them.
      simd::fenced([&]() ETCH_LAMBDA { results.store_saturated(to, count); });
    } else if constexpr (ColumnStride == 1) {
      results.store_saturated(to, count);
    } else {
      std::int16_t each[W::lanes];
      results.store_saturated(each);
      int used = W::lanes;
      if constexpr (!std::is_same_v<Count, simd::whole>) used = count;
      for (int at = 0; at < used; ++at) to[at * ColumnStride] = each[at];
    }
  }

  // The upper word of sum * multiplier + offset, shifted, and kept within any limits.
  template <std::size_t Rows, class... Limits>
  ETCH_NOINLINE static void write_rows(std::int16_t* to, const std::int32_t* sums, index_t length,
                                       const std::int32_t* parameters, Limits... limits) {
    fixed::along_row_unrolled<Integers>(Length > 0 ? Length : length, [&](auto lanes, index_t at,
                                                                          auto count) ETCH_LAMBDA {
      using W = decltype(lanes);
      const std::int32_t* const own = parameters + at;
      const auto load = [&](int which)
                            ETCH_LAMBDA { return W::load(own + which * Filters, count); };
      const W multipliers = load(array::multiplier);
      const W bits = load(array::bits);
      const auto each_row = [&](auto upper_word) ETCH_LAMBDA {
        ETCH_UNROLL
        for (index_t row = 0; row < index_t{Rows}; ++row) {
          W results = upper_word(W::load(sums + row * held_sums + at, count));
          ((results = W::min(W::max(results, W::splat(limits.low)), W::splat(limits.high))), ...);
          put(to + row * RowStride + at * ColumnStride, results, count);
        }
      };
      if constexpr (W::lanes == 1) {
        each_row([&, offset = offset_at(own)](W sum) ETCH_LAMBDA {
          // With one row, the shift is then loaded beside the rest, which saves a Cortex-M a
          // cycle.
          const std::int32_t loaded =
              Rows == 1 ? simd::opaque(sum.lane[0], bits.lane[0]) : sum.lane[0];
          const std::int64_t exact = offset + detail::long_product(loaded, multipliers.lane[0]);
          return W::splat(static_cast<std::int32_t>(exact >> 32)) >> bits.lane[0];
        });
      } else {
        // `high` adds 2^31 to the product, so the offset is taken that much lower. The lower
        // words then carry where the product's, as a signed number, is above the complement of
        // the offset's.
        const W threshold = W::splat(-1) - load(array::offset_low);
        const W upper = load(array::offset_high) + (threshold >> 31);
        each_row([&](W sum) ETCH_LAMBDA {
          const W word = W::high(sum, multipliers) + upper;
          return W::select(sum * multipliers > threshold, word + W::splat(1), word) >> bits;
        });
      }
    });
  }

  template <class Sum>
  ETCH_NOINLINE static void write_slowly(std::int16_t* to, const Sum* sums, index_t count,
                                         const std::int32_t* header, const std::int32_t* own) {
    const quantised::range limits{header[header::low], header[header::high]};
    for (const bool to_even = header[header::to_even] != 0; count > 0; --count, ++own) {
      const std::int64_t exact =
          offset_at(own) + std::int64_t{*sums++} * own[array::multiplier * Filters];
      const std::int32_t bits = own[array::bits * Filters];
      *to = static_cast<std::int16_t>(
          limits.clamp(to_even ? int8::shift_to_even(exact, bits) + header[header::output_zero]
                               : static_cast<std::int32_t>(exact >> 32) >> bits));
      to += ColumnStride;
    }
  }

  ETCH_NOINLINE static void clamp(std::int16_t* to, index_t length, const std::int32_t* header) {
    fixed::along_row_unrolled<Integers, ColumnStride == 1>(
        length, [&, low = header[header::low], high = header[header::high]](
                    auto lanes, index_t at, auto count) ETCH_LAMBDA {
          using W = decltype(lanes);
          std::int16_t* const own = to + at * ColumnStride;
          W::min(W::max(W::load(own, count), W::splat(low)), W::splat(high)).store(own, count);
        });
  }

  std::int16_t* output_;
  const std::int32_t* header_;
};

}  // namespace etch::ETCH_BUILD::kernels::int16
