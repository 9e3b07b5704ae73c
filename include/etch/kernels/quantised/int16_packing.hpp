// How the constants of a layer with int16 inputs are stored, on every back end.
//
// `values` has a padded row for each filter, which runs over the taps and within a tap over the
// channels. A depthwise layer has each tap's filters together instead. Padding is zero.
//
// Weights of 16 bits use the same products of bytes. Each is 256 * high + low + 128, for two signed
// bytes, and `values` has all of the high ones and then all of the low ones.
//
// `parameters` holds a header and then a record for each filter. A result is
// (sum * multiplier + offset) / 2^bits in 64 bits, where the offset has the bias and the input's
// zero point. Unless the layer rounds to even, it also has the output's zero point and a half, and
// `bits` is at least 32, so only the high word is shifted.
#pragma once

#include "etch/expr/context.hpp"
#include "etch/kernels/quantised/packing.hpp"
#include "etch/kernels/quantised/rescaling.hpp"
#include "etch/kernels/window_geometry.hpp"
#include "etch/simd/row_products.hpp"

namespace etch::ETCH_BUILD::kernels::int16 {

namespace header {
enum : int { input_zero, output_zero, low, high, to_even, size };
}
namespace record {
enum : int { offset_low, offset_high, multiplier, bits, size };
}

// So many products always sum within 32 bits. A deeper filter is summed in parts.
inline constexpr index_t safe_depth = 480;

struct filter_bank {
  index_t groups;
  index_t filters;   // in all groups together
  index_t channels;  // of one group
  index_t taps;
  index_t weight_bytes = 1;

  [[nodiscard]] constexpr bool depthwise() const {
    return groups > 1 && filters == groups && channels == 1 && taps <= safe_depth;
  }
  [[nodiscard]] constexpr index_t depth() const { return taps * channels; }
  [[nodiscard]] constexpr index_t pitch() const { return round_up(depth(), simd::row_step); }
  [[nodiscard]] constexpr index_t plane_values() const {
    return filters * (depthwise() ? taps : pitch());
  }
  [[nodiscard]] constexpr index_t value_count() const { return weight_bytes * plane_values(); }
  [[nodiscard]] constexpr index_t parameter_count() const {
    return header::size + filters * record::size;
  }
  [[nodiscard]] constexpr index_t position(index_t filter, index_t k) const {
    return depthwise() ? k * filters + filter : filter * pitch() + k;
  }
  [[nodiscard]] constexpr std::int32_t load(const std::int8_t* values, index_t filter,
                                            index_t k) const {
    const index_t at = position(filter, k);
    return weight_bytes == 1 ? values[at] : 256 * values[at] + values[plane_values() + at] + 128;
  }

  // Two pixels share the loads of the weights, if the layer has as many.
  [[nodiscard]] constexpr int pixels_at_once(const window_geometry& largest) const {
    return depthwise() || largest.output[1] * largest.output[2] == 1 ? 1 : 2;
  }
  // A worker has a patch for each of those and, for two, a third in which to gather them. Then come
  // their results, for an epilogue.
  [[nodiscard]] constexpr index_t patches_bytes(int pixels) const {
    return scratch_for<std::int16_t>(depthwise() ? filters * taps : (2 * pixels - 1) * pitch());
  }
  [[nodiscard]] constexpr index_t scratch(const window_geometry& largest, int workers) const {
    const int pixels = pixels_at_once(largest);
    return (patches_bytes(pixels) + scratch_for<std::int16_t>(pixels * filters)) * workers;
  }
};

// For filters of (count, channels / groups, window...).
constexpr filter_bank bank_of(index_t groups, const dims& filters, index_t weight_bytes = 1) {
  index_t taps = 1;
  for (int axis = 2; axis < filters.rank; ++axis) taps *= filters[axis];
  return {groups, filters[0], filters[1], taps, weight_bytes};
}

// As `int8::pack`. False if a weight has a zero point, or 64 bits leave a factor too coarse.
template <class Weight, class ParametersOf>
constexpr bool pack(const filter_bank& bank, const Weight* weights, ParametersOf parameters_of,
                    std::int32_t input_zero, const quantised::output_stage& stage,
                    std::int8_t* values, std::int32_t* parameters) {
  const auto set_offset = [](std::int32_t* own, std::int64_t offset) {
    own[record::offset_low] = static_cast<std::int32_t>(static_cast<std::uint32_t>(offset));
    own[record::offset_high] = static_cast<std::int32_t>(offset >> 32);
  };
  bool to_even = false;
  // The first pass finds how the layer rounds, which the offsets depend on.
  for (int pass = 0; pass < 2; ++pass) {
    for (index_t filter = 0; filter < bank.filters; ++filter) {
      const int8::filter_parameters given = parameters_of(filter);
      std::int64_t bias = given.bias;
      double reach = 1;
      for (index_t at = 0; at < bank.depth(); ++at) {
        const Weight weight = weights[filter * bank.depth() + at];
        const index_t to = bank.position(filter, at % bank.taps * bank.channels + at / bank.taps);
        if constexpr (sizeof(Weight) == 1) {
          values[to] = weight;
        } else {
          values[to] = static_cast<std::int8_t>(weight >> 8);
          values[bank.plane_values() + to] = static_cast<std::int8_t>((weight & 255) - 128);
        }
        bias -= std::int64_t{input_zero} * weight;
        reach += 32768 * fixed::magnitude(weight);
      }
      reach += fixed::magnitude(static_cast<double>(bias));
      const double limit = reach < 0x1p30 ? 0x1p31 - 1 : 0x1p61 / reach - 1;
      const std::int32_t bits = int8::fraction_bits(given.factor, limit, 45);
      const double exact = given.factor * int8::power_of_two(bits);
      // The multiplier is off by up to 2^-(bits + 1). Sums past 2^17 steps saturate regardless.
      const double largest_sum = reach * given.factor < 0x1p17 ? reach : 0x1p17 / given.factor;
      if (given.zero != 0 || !(exact < limit) || largest_sum > int8::power_of_two(bits) / 4)
        return false;
      const std::int64_t multiplier = int8::nearest_integer(exact);
      to_even = to_even || bits < 32 || int8::often_ties(multiplier, bits);

      std::int32_t* const own = parameters + header::size + filter * record::size;
      const std::int64_t half = std::int64_t{1} << (bits - 1);
      set_offset(own, bias * multiplier + (to_even ? 0 : (2 * stage.zero + 1) * half));
      own[record::multiplier] = static_cast<std::int32_t>(multiplier);
      own[record::bits] = to_even ? bits : bits - 32;
    }
  }
  parameters[header::input_zero] = input_zero;
  parameters[header::output_zero] = stage.zero;
  parameters[header::low] = stage.limits.low;
  parameters[header::high] = stage.limits.high;
  parameters[header::to_even] = to_even ? 1 : 0;
  return true;
}

}  // namespace etch::ETCH_BUILD::kernels::int16
