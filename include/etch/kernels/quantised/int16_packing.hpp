// How the constants of a layer with int16 inputs are stored, on every back end.
//
// `values` has a padded row for each filter, which runs over the taps and within a tap over the
// channels. A depthwise layer has each tap's filters together instead. Padding is zero.
//
// Weights of 16 bits use the same products of bytes. Each is 256 * high + low + 128, for two signed
// bytes, and `values` has all of the high ones and then all of the low ones.
//
// `parameters` holds a header and then four arrays, with an entry for each filter. A result is
// (sum * multiplier + offset) / 2^bits in 64 bits, where the offset has the bias and the input's
// zero point. Unless the layer rounds to even, it also has the output's zero point and a half, and
// `bits` is at least 32, so only the high word is shifted.
#pragma once

#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/quantised/packing.hpp"
#include "etch/kernels/quantised/rescaling.hpp"
#include "etch/simd/row_products.hpp"

namespace etch::ETCH_BUILD::kernels::int16 {

namespace header {
enum : int { input_zero, output_zero, low, high, to_even, size };
}
namespace array {
enum : int { offset_low, offset_high, multiplier, bits, count };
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
    return header::size + filters * array::count;
  }
  [[nodiscard]] constexpr index_t position(index_t filter, index_t k) const {
    return depthwise() ? k * filters + filter : filter * pitch() + k;
  }
  [[nodiscard]] constexpr std::int32_t load(const std::int8_t* values, index_t filter,
                                            index_t k) const {
    const index_t at = position(filter, k);
    return weight_bytes == 1 ? values[at] : 256 * values[at] + values[plane_values() + at] + 128;
  }
};

// A layer's scratch, as plain numbers that the templates and the importer share.
struct convolution_plan : im2col_plan {
  filter_bank bank;

  // Two pixels share the loads of the weights.
  constexpr convolution_plan(const window_geometry& largest, const filter_bank& filter_bank,
                             bool bounded, bool with_epilogue)
      : im2col_plan{{filter_bank.groups, filter_bank.filters, filter_bank.pitch(),
                     filter_bank.depthwise() ? 0 : 2},
                    largest,
                    bounded,
                    with_epilogue},
        bank(filter_bank) {}

  // After the line buffer come the patches, and then room to interleave those of two pixels.
  [[nodiscard]] constexpr index_t patches_offset() const {
    return scratch_for<std::int16_t>(line_buffer_count());
  }
  [[nodiscard]] constexpr index_t arranged_offset() const {
    return patches_offset() + scratch_for<std::int16_t>(patch_count());
  }
  [[nodiscard]] constexpr index_t results_offset() const {
    return arranged_offset() + scratch_for<std::int16_t>(block_rows() > 1 ? 2 * padded_depth : 0);
  }
  [[nodiscard]] constexpr index_t scratch(int workers) const {
    return (results_offset() + scratch_for<std::int16_t>(buffered_results())) * workers;
  }
  [[nodiscard]] constexpr bool works_in_place() const { return may_overwrite_input(); }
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

      const auto set = [&](int which, std::int64_t value) {
        parameters[header::size + which * bank.filters + filter] = static_cast<std::int32_t>(value);
      };
      const std::int64_t half = std::int64_t{1} << (bits - 1);
      const std::int64_t offset = bias * multiplier + (to_even ? 0 : (2 * stage.zero + 1) * half);
      set(array::offset_low, offset);
      set(array::offset_high, offset >> 32);
      set(array::multiplier, multiplier);
      set(array::bits, to_even ? bits : bits - 32);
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
