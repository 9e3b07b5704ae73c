// Softmax of one row of int8, from the table of exponentials that `softmax_for` makes.
#pragma once

#include "etch/kernels/quantised/along_row.hpp"
#include "etch/kernels/quantised/bytes.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// steps * 2^30 / total, rounded down, for a total from 2^30 up to 2^61. A core with 32-bit words
// has no such division, and its library's is slow.
ETCH_INLINE std::int32_t share_of(std::uint32_t steps, std::uint64_t total) {
  const std::uint64_t dividend = std::uint64_t{steps} << 30U;
  if constexpr (sizeof(void*) == 8 || is_thumb1) return static_cast<std::int32_t>(dividend / total);
  const auto high = [](std::uint32_t a, std::uint32_t b) ETCH_LAMBDA {
    return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32U);
  };
  const int shift = 31 - __builtin_clz(static_cast<std::uint32_t>(total >> 30U));
  const auto leading = static_cast<std::uint32_t>(total << 1U >> (shift & 31));
  // Newton's steps come to 2^63 / leading from below, from a line that is within 9% of it.
  std::uint32_t reciprocal = 0x7504F333U - leading;
  ETCH_UNROLL
  for (int step = 0; step < 3; ++step)
    reciprocal = high(reciprocal, ~high(leading, reciprocal)) << 1U;
  // Taking 2 off makes up for the bits that `leading` lacks, so the estimate is never too high.
  std::uint32_t share = high(steps, reciprocal - 2) >> shift;
  for (std::uint64_t rest = dividend - share * total; rest >= total; rest -= total)
    share = detail::opaque(share + 1);  // or the compiler would turn the loop into a division
  return static_cast<std::int32_t>(share);
}

// Length is that of the row, or its bound. If IsContiguous, both strides are 1.
template <class Integers, index_t Length, bool IsContiguous>
ETCH_NOINLINE void softmax_row(std::int8_t* to, index_t to_stride, const std::int8_t* from,
                               index_t stride, index_t length, const std::int32_t* parameters) {
  if constexpr (!is_bounded(Length)) length = Length;
  if constexpr (IsContiguous) to_stride = stride = 1;
  // A row of a few elements is done sooner in scalars.
  constexpr bool in_vectors = IsContiguous && bound_of(Length) >= 8;
  using writing = std::conditional_t<in_vectors, Integers, fixed::scalars_of<Integers>>;
  // A short row's powers are kept on the stack, and a long row's are looked up again.
  constexpr bool keeps = bound_of(Length) <= max_of(64, 8 * writing::vector::lanes);
  using reading = std::conditional_t<keeps, fixed::for_gathering<writing>, writing>;
  [[maybe_unused]] std::int32_t kept[keeps ? max_of(bound_of(Length), writing::vector::lanes) : 1];

  const std::int32_t peak = fixed::peak_of<Integers, in_vectors>(from, stride, length);
  const auto powers = [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
    using W = decltype(lanes);
    // Lanes past the end take the table's first entry.
    const W distance = W::splat(peak) - W::load(from + at * stride, count);
    return W::gather(parameters, simd::keep_first(distance, count, W::splat(0)));
  };
  fixed::row_sum<reading, std::int64_t> sum;
  fixed::along_row_in_groups<reading, 4, IsContiguous>(
      length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        const auto own = powers(lanes, at, count);
        if constexpr (keeps) own.store(kept + at, count);
        sum.add(own, count);
      });
  // Steps per unit of power, in units of 2^-46. The peak alone makes the total 2^30.
  const std::int32_t share = share_of(static_cast<std::uint32_t>(parameters[quantised::table_size]),
                                      static_cast<std::uint64_t>(sum.total()));
  const quantised::rounding result{14, parameters[quantised::table_size + 1]};
  fixed::along_row_in_groups<writing, 4, IsContiguous>(
      length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        using W = decltype(lanes);
        W own;
        if constexpr (keeps) {
          own = W::load(kept + at, count);
        } else {
          own = powers(lanes, at, count);
        }
        result.store(to + at * to_stride, W::high(own, W::splat(share)), count);
      });
}

}  // namespace etch::ETCH_BUILD::kernels::int8
