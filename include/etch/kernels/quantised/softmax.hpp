// Softmax of one row of int8, from the table of exponentials that `softmax_for` makes.
#pragma once

#include "etch/kernels/quantised/bytes.hpp"
#include "etch/kernels/quantised/rescaling.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// `Stride` is an index, or the constant 1.
template <class Integers, class Stride>
ETCH_NOINLINE void softmax_row(std::int8_t* to, Stride to_stride, const std::int8_t* from,
                               Stride stride, index_t length, const std::int32_t* parameters) {
  // Lanes past the end repeat the first element, so that they are within the table.
  const auto each = [&](auto body) ETCH_LAMBDA {
    fixed::along_row<Integers, !std::is_same_v<Stride, index_t>>(
        length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
          using W = decltype(lanes);
          body(at, simd::keep_first(W::load(from + at * stride, count), count, W::splat(*from)),
               count);
        });
  };
  std::int32_t peak = simd::lowest_byte;
  auto peaks = Integers::vector::splat(peak);
  each([&](index_t /*at*/, auto values, auto /*count*/) ETCH_LAMBDA {
    if constexpr (decltype(values)::lanes > 1) {
      peaks = simd::at_least(peaks, values);
    } else {
      peak = simd::at_least(peak, values.lane[0]);
    }
  });
  if constexpr (Integers::vector::lanes > 1) {
    peak = simd::at_least(
        peak, simd::fold(peaks, [](auto a, auto b) ETCH_LAMBDA { return simd::at_least(a, b); }));
  }
  const auto powers = [&](auto values) ETCH_LAMBDA {
    using W = decltype(values);
    return W::gather(parameters, W::splat(peak) - values);
  };
  fixed::row_sum<Integers, std::int64_t> sum;
  each([&](index_t /*at*/, auto values, auto count)
           ETCH_LAMBDA { sum.add(powers(values), count); });
  // Steps per unit of power, in units of 2^-46. The peak alone makes the total 2^30.
  const auto share = static_cast<std::int32_t>(
      (static_cast<std::uint64_t>(parameters[quantised::table_size]) << 30U) /
      static_cast<std::uint64_t>(sum.total()));
  const quantised::rounding result{14, parameters[quantised::table_size + 1]};
  each([&](index_t at, auto values, auto count) ETCH_LAMBDA {
    using W = decltype(values);
    result.store(to + at * to_stride, W::high(powers(values), W::splat(share)), count);
  });
}

}  // namespace etch::ETCH_BUILD::kernels::int8
