// Layer, group, instance and RMS normalisation in integers. A row's sum and sum of squares are
// exact, and its one reciprocal square root is good to 28 bits.
#pragma once

#include "etch/kernels/quantised/rescaling.hpp"

namespace etch::ETCH_BUILD::quantised {

template <class T>
inline constexpr index_t longest_normalisation = sizeof(T) == 1 ? index_t{1} << 20 : 16384;

// A row's *spread* is its variance in input steps, times the square of its length.
struct normalisation {
  std::int64_t epsilon;      // as a spread, in units of 2^-spread_bits
  std::int32_t spread_bits;  // even
  std::int32_t normal_bits;  // the fraction of a normalised value
  rounding result;
  bool centres = true;  // on the row's mean. RMS normalisation does not
  std::int32_t input_zero = 0;

  // A real scale and bias, as the layer takes them.
  [[nodiscard]] constexpr std::int32_t gain(double scale, scaling output) const {
    return whole(scale / output.scale * 0x1p32 / kernels::int8::power_of_two(normal_bits));
  }
  [[nodiscard]] constexpr std::int32_t offset(double bias, scaling output) const {
    return whole(bias / output.scale);
  }

 private:
  [[nodiscard]] constexpr std::int32_t whole(double steps) const {
    return static_cast<std::int32_t>(
        kernels::int8::nearest_integer(steps * kernels::int8::power_of_two(result.bits)));
  }
};

// For rows of `length` elements of T, whose real scales and biases are at most these in magnitude.
// `result.is_fine()` says whether it can be done.
template <class T>
constexpr normalisation normalisation_for(scaling input, scaling output, index_t length,
                                          float epsilon, double largest_scale, double largest_bias,
                                          bool centres = true) {
  using kernels::int8::fraction_bits;
  using kernels::int8::power_of_two;
  const auto count = static_cast<double>(length);
  const double least = double{epsilon} * count * count / input.scale / input.scale;
  const double most =
      count * count * (sizeof(T) == 1 ? 0x1p14 : 0x1p30) * (centres ? 1 : 4) + least;
  if (length < 1 || length > longest_normalisation<T> || !(least > 0 && most < 0x1p61)) return {};
  const std::int32_t spread_bits = fraction_bits(most, 0x1p62, 32) / 2 * 2;
  // No normalised value passes the root of the length.
  std::int32_t normal_bits = 29;
  for (index_t reach = 1; reach < length; reach *= 4) --normal_bits;
  const double steps =
      (largest_scale * power_of_two(31 - normal_bits) + largest_bias) / output.scale;
  return {kernels::int8::nearest_integer(least * power_of_two(spread_bits)),
          spread_bits,
          normal_bits,
          {fraction_bits(steps, 0x1p30, 28), output.zero},
          centres,
          input.zero};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed {

// 2^46 / sqrt(value), or a little less, for a value from 2^30 up. Newton's steps come from below.
constexpr std::int32_t reciprocal_root(std::uint32_t value) {
  const auto high = [](std::uint32_t a, std::uint32_t b) {
    return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32U);
  };
  std::uint32_t root = 0x8C000000U - value / 16 * 5;  // within 13%
  for (int step = 0; step < 4; ++step)
    root = high(root, (0x30000000U - high(high(root, root), value)) << 2U) << 1U;
  return static_cast<std::int32_t>(root < INT32_MAX ? root : INT32_MAX);
}

// So many squares of bytes always sum within 32 bits.
inline constexpr index_t short_row = 131071;

// Each gain and offset serves Run neighbours, as a channel's do in a group.
template <class Integers, index_t Length, index_t Run, class T, class Input>
ETCH_NOINLINE void normalise_row(T* to, const Input* from, const std::int32_t* gains,
                                 const std::int32_t* offsets,
                                 const quantised::normalisation& given) {
  constexpr bool is_short = sizeof(Input) == 1 && Length <= short_row;
  row_sum<Integers, std::int32_t> sums;
  row_sum<Integers, std::conditional_t<is_short, std::int32_t, std::int64_t>> squares;
  along_row_in_groups<Integers, 4>(Length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
    const auto values = decltype(lanes)::load(from + at, count);
    sums.add(values, simd::whole{});
    squares.add(values * values, simd::whole{});
  });
  const std::int32_t sum = sums.total();
  // The centre, times the length.
  const std::int32_t centre =
      given.centres ? sum : given.input_zero * static_cast<std::int32_t>(Length);
  const std::int64_t exact =
      std::int64_t{squares.total()} * Length - (2 * std::int64_t{sum} - centre) * centre;
  const auto spread = static_cast<std::uint64_t>((exact << given.spread_bits) + given.epsilon);
  // The spread is its leading 31 or 32 bits times 4^exponent.
  const int zeros = __builtin_clzll(spread | 1U) / 2 * 2;
  const int exponent = (32 - zeros) / 2;
  std::int32_t root =
      reciprocal_root(static_cast<std::uint32_t>((spread | (spread == 0)) << zeros >> 32U));
  const int shift = given.normal_bits + given.spread_bits / 2 - exponent - 14;
  if (shift < 0) root >>= min_of(-shift, 31);
  // Only a row of equal values, which centres to 0, asks for a longer shift than a word allows.
  const auto raised = [&](std::int32_t value) {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(value)
                                     << min_of(max_of(shift, 0), 31));
  };
  const quantised::centring centred{raised(static_cast<std::int32_t>(Length)), raised(-centre)};
  const quantised::rounding result = given.result;
  const auto write = [&](index_t at, auto count, auto gain, auto offset) ETCH_LAMBDA {
    using W = decltype(gain);
    const W normal = W::high(centred(W::load(from + at, count)), W::splat(root));
    result.store(to + at, W::add_high(offset, normal, gain), count);
  };
  if constexpr (Run > 1) {
    for (index_t first = 0; first < Length; first += Run) {
      const std::int32_t gain = *gains++;
      const std::int32_t offset = *offsets++;
      along_row_in_groups<Integers, 4>(Run, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
        write(first + at, count, decltype(lanes)::splat(gain), decltype(lanes)::splat(offset));
      });
    }
  } else {
    along_row_in_groups<Integers, 1>(Length, [&](auto lanes, index_t at, auto count) ETCH_LAMBDA {
      using W = decltype(lanes);
      write(at, count, W::load(gains + at, count), W::load(offsets + at, count));
    });
  }
}

}  // namespace etch::ETCH_BUILD::kernels::fixed
