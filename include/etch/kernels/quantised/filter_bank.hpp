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

}  // namespace etch::ETCH_BUILD::kernels::int8
