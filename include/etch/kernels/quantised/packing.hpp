// Packs an int8 layer's weights into the layout of filter_bank.hpp, and works out its
// requantisation parameters. The importer runs this, or the compiler does for hand-written layers;
// generated code does not need it.
#pragma once

#include "etch/kernels/quantised/filter_bank.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// One filter, as the model states it.
struct filter_parameters {
  double factor = 1;  // input scale * weight scale / output scale
  std::int64_t bias = 0;
  std::int32_t zero = 0;
};

struct sum_range {
  std::int64_t low;
  std::int64_t high;
};

// The least and the greatest sum that any input can give.
constexpr sum_range range_of_sums(const std::int8_t* weights, index_t depth,
                                  const filter_parameters& filter, std::int32_t input_zero) {
  sum_range sums{filter.bias, filter.bias};
  for (index_t k = 0; k < depth; ++k) {
    const std::int64_t weight = weights[k] - filter.zero;
    sums.low += weight * ((weight < 0 ? simd::highest_byte : simd::lowest_byte) - input_zero);
    sums.high += weight * ((weight < 0 ? simd::lowest_byte : simd::highest_byte) - input_zero);
  }
  return sums;
}

// The least and the greatest byte that those sums give.
constexpr quantised::range range_of_outputs(const sum_range& sums, double factor,
                                            const output_stage& stage) {
  const auto output = [&](std::int64_t sum) {
    const double steps = static_cast<double>(sum) * factor;
    return stage.limits.clamp(nearest_integer(steps < 0 ? -capped(-steps) : capped(steps)) +
                              stage.zero);
  };
  return {output(sums.low), output(sums.high)};
}

struct packing_outcome {
  bool fits = true;  // false: a sum or a weight is too large, or a factor has too few bits left
  form simplest = form::plain;  // of those that give bytes and can hold the layer
};

constexpr void repeat_few_channels(const filter_bank& bank, std::int8_t* values,
                                   std::int32_t* arrays) {
  const index_t lanes = bank.tile.lanes;
  for (index_t lane = bank.filters; lane < lanes / bank.filters * bank.filters; ++lane) {
    for (index_t at = lane; at < bank.taps * lanes; at += lanes)
      values[at] = values[at - bank.filters];
    for (index_t at = lane; at < common_arrays(bank.kind) * lanes; at += lanes)
      arrays[at] = arrays[at - bank.filters];
  }
}

// Packs `weights`, which are row-major (filters, channels / groups, window...), into zeroed arrays.
// `parameters_of(filter)` gives a `filter_parameters`. Of `stage`, the zero point and the limits
// are read. Sparse filters are left as bytes, for `encode_sparsely`.
template <class ParametersOf>
constexpr packing_outcome pack(const filter_bank& bank, const std::int8_t* weights,
                               ParametersOf parameters_of, std::int32_t input_zero,
                               output_stage stage, std::int8_t* values, std::int32_t* parameters) {
  const index_t depth = bank.depth();
  const auto sums_of = [&](index_t filter) {
    return range_of_sums(weights + filter * depth, depth, parameters_of(filter), input_zero);
  };
  const auto outputs_of = [&](index_t filter) {
    return bank.kind == form::sums
               ? quantised::range{}
               : range_of_outputs(sums_of(filter), parameters_of(filter).factor, stage);
  };
  stage.bits = 32;
  for (index_t filter = 0; filter < bank.filters; ++filter) {
    const std::int32_t bits = bits_for(parameters_of(filter).factor);
    const quantised::range outputs = outputs_of(filter);
    if (outputs.low != outputs.high && bits < stage.bits) stage.bits = bits;
  }
  stage.to_even = stage.bits < 32;

  packing_outcome outcome;
  bool asymmetric = false;
  for (index_t filter = 0; filter < bank.filters; ++filter) {
    std::int32_t* const own = parameters + header::size + filter;
    const quantised::range outputs = outputs_of(filter);
    // The sums wrap on the way, and end where they would have.
    const auto set_bias = [&](std::int64_t bias, std::int64_t total) {
      own[0] = static_cast<std::int32_t>(bias);
      if (bank.has_unsigned_biases()) {
        own[common_arrays(bank.kind) * bank.parameter_stride()] =
            static_cast<std::int32_t>(bias - 128 * total);
      }
    };
    if (outputs.low == outputs.high) {
      // A dead filter tends to have a vanishing factor and a bias near 2^31. Neither is needed.
      set_bias(std::int64_t{outputs.low - stage.zero} * 4, 0);
      own[bank.parameter_stride()] = multiplier_for(0.25, stage.bits);
      continue;
    }
    const filter_parameters given = parameters_of(filter);
    std::int64_t bias = given.bias;
    std::int64_t reach = 0;
    std::int64_t total = 0;
    for (index_t at = 0; at < depth; ++at) {
      const std::int8_t weight = weights[filter * depth + at];
      const index_t k = at % bank.taps * bank.channels + at / bank.taps;
      outcome.fits = bank.store(values, filter, k, weight) && outcome.fits;
      bias -= std::int64_t{input_zero} * (weight - given.zero);
      total += weight;
      reach += (max_of(weight, -weight) + max_of(given.zero, -given.zero)) * 128;
    }
    reach += bias < 0 ? -bias : bias;
    // The multiplier is off by up to 2^-(bits + 1), which must stay within a quarter of a step.
    const double largest_sum = capped(static_cast<double>(reach) * given.factor) / given.factor;
    outcome.fits = outcome.fits && reach <= INT32_MAX &&
                   (bank.kind == form::sums || largest_sum <= power_of_two(stage.bits - 1));
    if (bank.pairs_filters() && filter % bank.group_filters() % 2 != 0) {
      const sum_range sums = sums_of(filter);
      outcome.fits = outcome.fits && sums.low >= -(1 << 23) && sums.high < 1 << 23;
    }
    set_bias(bias, total);
    own[bank.parameter_stride()] = multiplier_for(given.factor, stage.bits);
    if (bank.kind != form::plain) own[2 * bank.parameter_stride()] = -given.zero;
    stage.to_even = stage.to_even || often_ties(own[bank.parameter_stride()], stage.bits);
    asymmetric = asymmetric || given.zero != 0;
  }
  if (bank.depthwise()) repeat_few_channels(bank, values, parameters + header::size);
  if ((bank.pairs_filters() && bank.kind > form::limited) ||
      (bank.tile.pairs_filters && bank.stored == encoding::nibbles))
    outcome.fits = false;
  parameters[header::input_zero] = input_zero;
  parameters[header::output_zero] = stage.zero;
  parameters[header::low] = stage.limits.low;
  parameters[header::high] = stage.limits.high;
  parameters[header::bits] = stage.bits;
  parameters[header::to_even] = stage.to_even ? 1 : 0;
  parameters[header::asymmetric] = asymmetric ? 1 : 0;
  if (!stage.limits.is_full()) outcome.simplest = form::limited;
  if (asymmetric || stage.to_even) outcome.simplest = form::general;
  return outcome;
}

// Calls `put(byte)` for each byte of the sparse form of what `pack` has written to `values`.
template <class Put>
constexpr void encode_sparsely(const filter_bank& bank, const std::int8_t* values, Put put) {
  for (index_t filter = 0; filter < bank.filters; ++filter) {
    index_t last = -1;
    for (index_t k = 0; k < bank.depth(); ++k) {
      const std::int8_t weight = values[bank.position(filter, k)];
      if (weight == 0 && k - last < index_t{UINT8_MAX}) continue;
      put(static_cast<std::int8_t>(k - last));
      put(weight);
      last = k;
    }
    put(std::int8_t{0});
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
