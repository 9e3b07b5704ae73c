// How an int8 layer's constants are stored: two arrays, each in the order in which it is read.
//
// `values` holds panels of `panel` filters. Within a panel, depth (taps, then channels) advances in
// runs of `run` bytes, filter by filter. A depthwise layer has panels of `lanes` channels, tap by
// tap; if it has few channels, they are repeated along the panel, for vectors that take several
// pixels at once, and so are their parameters. Other padding is zero.
//
// Other than in a depthwise layer, those bytes may be encoded:
//   nibbles  each 8 weights from -8 to 7 take 4 bytes: the first four are their low halves, and the
//            others their high halves. Each group starts such a run.
//   sparse   each filter is a list of pairs, and then a 0. A pair is how much deeper a weight lies
//            than the one before, from 1 to 255, and that weight. The first counts from -1. There
//            is one group.
//   winograd each filter's 3 by 3 weights become 16 of two bytes: see winograd.hpp. They lie as
//            (filters / 4, 16, channels / 2, 4, 2), each four channels in the order 0, 2, 1, 3.
//
// `parameters` holds a header and then, for every filter, its bias with the input's zero point
// folded in; then every multiplier; then, unless the layer is plain, every weight zero point,
// negated; then, if the packing asks for them, every bias for inputs that are 128 higher.
#pragma once

#include "etch/kernels/quantised/requantisation.hpp"

namespace etch::ETCH_BUILD::quantised {

// What a layer's kernels must be able to do. It is part of the type, so the rest costs no code.
// Each form can hold the layers of those before it.
enum class form {
  plain,    // weights without a zero point, the full range, and halves rounded up
  limited,  // the same with any range
  general,  // any layer that gives bytes
  sums,     // gives the int32 sums themselves
};

enum class encoding { bytes, nibbles, sparse, winograd };

// A back end's packing, with its bytes encoded.
template <class Packing, encoding Encoding>
struct encoded {};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

using quantised::encoding;
using quantised::form;

namespace header {
enum : int { input_zero, output_zero, low, high, bits, to_even, asymmetric, size };
}

// How many arrays of parameters every packing has.
constexpr index_t common_arrays(form kind) { return kind == form::plain ? 2 : 3; }

// Its sums are four times too large until the end, and have to fit in 32 bits.
inline constexpr index_t deepest_winograd = 1 << 15;

struct filter_bank {
  simd::byte_tile tile;
  form kind;
  index_t groups;
  index_t filters;   // in all groups together
  index_t channels;  // of one group
  index_t taps;
  encoding stored = encoding::bytes;

  [[nodiscard]] constexpr bool depthwise() const {
    return groups > 1 && filters == groups && channels == 1;
  }
  [[nodiscard]] constexpr index_t depth() const { return taps * channels; }
  [[nodiscard]] constexpr index_t padded_depth() const {
    return stored == encoding::winograd ? round_up(channels, 4)
                                        : round_up(depth(), tile.depth_step);
  }
  [[nodiscard]] constexpr index_t group_filters() const { return filters / groups; }
  [[nodiscard]] constexpr index_t group_values() const {
    if (stored == encoding::winograd) return round_up(filters, 4) * 32 * padded_depth();
    return round_up(group_filters(), tile.panel) * padded_depth();
  }
  // These two count bytes. The size of sparse filters depends on their values.
  [[nodiscard]] constexpr index_t group_stride() const {
    return stored == encoding::nibbles ? round_up(group_values(), 8) / 2 : group_values();
  }
  [[nodiscard]] constexpr index_t value_count() const {
    if (!depthwise()) return groups * group_stride();
    return round_up(filters, tile.lanes) * taps + max_of(tile.slack - tile.lanes, 0);
  }
  [[nodiscard]] constexpr index_t parameter_stride() const {
    return depthwise() ? round_up(filters, tile.lanes)
                       : filters - group_filters() + round_up(group_filters(), tile.lanes);
  }
  [[nodiscard]] constexpr bool pairs_filters() const {
    return tile.pairs_filters && !depthwise() && stored == encoding::bytes;
  }
  [[nodiscard]] constexpr bool has_unsigned_biases() const {
    return tile.has_unsigned_biases && !depthwise();
  }
  [[nodiscard]] constexpr index_t parameter_count() const {
    return header::size +
           parameter_stride() * (common_arrays(kind) + (has_unsigned_biases() ? 1 : 0));
  }

  // Where the weight at depth `k` lies before it is encoded.
  [[nodiscard]] constexpr index_t position(index_t filter, index_t k) const {
    const simd::byte_tile& by = tile;
    if (depthwise()) return (filter / by.lanes * taps + k) * by.lanes + filter % by.lanes;
    const index_t own = filter % group_filters();
    return filter / group_filters() * group_values() + own / by.panel * by.panel * padded_depth() +
           by.offset_in_panel(own % by.panel, k);
  }

  // Writes a weight to zeroed `values`. False if it does not fit.
  constexpr bool store(std::int8_t* values, index_t filter, index_t k, std::int8_t weight) const {
    if (stored == encoding::winograd) return add_transformed(values, filter, k, weight);
    if (pairs_filters()) {
      const index_t even = position(filter, k) - filter % group_filters() % 2;
      return add_to_int16(values + even, filter % group_filters() % 2 == 0 ? weight : 256 * weight);
    }
    if (stored != encoding::nibbles) {
      values[position(filter, k)] = weight;
      return true;
    }
    const index_t at = nibble_position(filter, k);
    values[at / 2] =
        static_cast<std::int8_t>(values[at / 2] + (at % 2 == 0 ? weight & 15 : weight * 16));
    return weight >= -8 && weight < 8;
  }
  [[nodiscard]] constexpr std::int32_t load(const std::int8_t* values, index_t filter,
                                            index_t k) const {
    if (stored != encoding::nibbles) {
      const index_t at = position(filter, k);
      return values[at] + (pairs_filters() && at % 2 != 0 && values[at - 1] < 0 ? 1 : 0);
    }
    const index_t at = nibble_position(filter, k);
    return at % 2 == 0 ? ((values[at / 2] & 15) ^ 8) - 8 : values[at / 2] >> 4;
  }
  // In halves of a byte, the low one first.
  [[nodiscard]] constexpr index_t nibble_position(index_t filter, index_t k) const {
    const index_t at = position(filter, k) % group_values();
    return 2 * (filter / group_filters() * group_stride() + at / 8 * 4 + at % 4) + at % 8 / 4;
  }

 private:
  static constexpr bool add_to_int16(std::int8_t* bytes, std::int32_t term) {
    const std::int32_t sum = 256 * bytes[1] + static_cast<std::uint8_t>(bytes[0]) + term;
    bytes[0] = static_cast<std::int8_t>(sum);
    bytes[1] = static_cast<std::int8_t>(sum >> 8);
    return sum >= INT16_MIN && sum <= INT16_MAX;
  }

  constexpr bool add_transformed(std::int8_t* values, index_t filter, index_t k,
                                 std::int8_t weight) const {
    constexpr int doubled[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    const index_t tap = k / channels;
    const index_t channel = k % channels;
    const index_t within = (channel / 4 * 2 + channel % 2) * 8 + filter % 4 * 2 + channel % 4 / 2;
    for (index_t at = 0; at < 16; ++at) {
      add_to_int16(values + 2 * ((filter / 4 * 16 + at) * 4 * padded_depth() + within),
                   doubled[at / 4][tap / 3] * doubled[at % 4][tap % 3] * weight);
    }
    return taps == 9 && depth() < deepest_winograd;
  }
};

// For filters of (count, channels / groups, window...).
constexpr filter_bank bank_of(const simd::byte_tile& tile, form kind, index_t groups,
                              const dims& filters, encoding stored = encoding::bytes) {
  index_t taps = 1;
  for (int axis = 2; axis < filters.rank; ++axis) taps *= filters[axis];
  return {tile, kind, groups, filters[0], filters[1], taps, stored};
}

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
