// The weights of int8 convolutions and dense layers, packed together with their scales and bias.
#pragma once

#include "etch/core/tensor.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/kernels/quantised/packing.hpp"
#include "etch/simd/native.hpp"

namespace etch::ETCH_BUILD::quantised {

// Filters of (count, channels / groups, window...) that `kernels::int8::pack` has packed. Those of
// a dense layer are (outputs, inputs). `values` is aligned to 4 bytes.
template <class Packing, form Kind, index_t Groups, index_t... Extents>
struct filters {
  using value_type = std::int8_t;
  using shape_type = shape<Extents...>;
  using packing = Packing;
  static constexpr kernels::int8::filter_bank bank =
      kernels::int8::bank_of(Packing::tile, Kind, Groups, shape_type::extents);

  const std::int8_t* values;
  const std::int32_t* parameters;
};

// The same with compressed weights: 4-bit or sparse. A depthwise layer has no such form.
template <class Packing, encoding Encoding, form Kind, index_t Groups, index_t... Extents>
struct filters<encoded<Packing, Encoding>, Kind, Groups, Extents...> {
  using value_type = std::int8_t;
  using shape_type = shape<Extents...>;
  using packing = Packing;
  static constexpr kernels::int8::filter_bank bank =
      kernels::int8::bank_of(Packing::tile, Kind, Groups, shape_type::extents, Encoding);
  static_assert(!bank.depthwise(), "etch: a depthwise layer's weights are plain bytes");
  static_assert(Encoding != encoding::sparse ||
                    (Groups == 1 && std::is_same_v<Packing, simd::portable_packing>),
                "etch: sparse filters have one group, and the portable packing");

  const std::int8_t* values;
  const std::int32_t* parameters;
};

// A layer's quantisation parameters and bias, as the model states them.
struct layer {
  scaling input;
  scaling output;
  const scaling* weights = nullptr;    // one for each filter, or one for all
  bool per_filter = false;             // which of the two
  const std::int32_t* bias = nullptr;  // in units of input scale * weight scale; may be null
  range limits = {};

  [[nodiscard]] constexpr kernels::int8::filter_parameters of(index_t filter) const {
    const scaling own = weights[per_filter ? filter : 0];
    const double factor = double{input.scale} * own.scale / output.scale;
    if (!(factor > 0)) fault(status::invalid_value);
    return {factor, bias == nullptr ? 0 : bias[filter], own.zero};
  }

  constexpr void pack(const kernels::int8::filter_bank& bank, const std::int8_t* loose,
                      std::int8_t* values, std::int32_t* parameters) const {
    const auto parameters_of = [this](index_t filter) { return of(filter); };
    const kernels::int8::packing_outcome outcome = kernels::int8::pack(
        bank, loose, parameters_of, input.zero, {output.zero, limits}, values, parameters);
    if (!outcome.fits || bank.kind < outcome.simplest) fault(status::invalid_value);
  }
};

// Packs filters and owns the result. A `constexpr` one is packed by the compiler and stays in
// flash.
template <class Packing, form Kind, index_t Groups, index_t... Extents>
class packed_filters {
 public:
  using view_type = filters<Packing, Kind, Groups, Extents...>;

  // Faults if the layer cannot be computed in 32 bits, or is not of the stated form.
  constexpr packed_filters(const tensor<std::int8_t, Extents...>& weights, const layer& given) {
    static_assert(view_type::bank.stored != encoding::sparse, "etch: use pack_sparse");
    given.pack(view_type::bank, weights.data(), values_, parameters_);
  }

  [[nodiscard]] constexpr view_type view() const& { return {values_, parameters_}; }
  view_type view() const&& = delete;  // it would dangle

 private:
  alignas(4) std::int8_t values_[view_type::bank.value_count()] = {};
  std::int32_t parameters_[view_type::bank.parameter_count()] = {};
};

template <index_t Groups = 1, form Kind = form::general,
          class Packing = simd::native::integers::packing, index_t... Extents>
constexpr packed_filters<Packing, Kind, Groups, Extents...> pack(
    const tensor<std::int8_t, Extents...>& weights, const layer& given) {
  return {weights, given};
}

// For weights from -8 to 7, which then take half a byte each.
template <index_t Groups = 1, form Kind = form::general,
          class Packing = simd::native::integers::packing, index_t... Extents>
constexpr packed_filters<encoded<Packing, encoding::nibbles>, Kind, Groups, Extents...>
pack_nibbles(const tensor<std::int8_t, Extents...>& weights, const layer& given) {
  return {weights, given};
}

// Filters that are mostly zero, in at most Bytes: two for each other weight, one for each filter,
// and two for each run of 255 zeros. They fault if that is too few.
template <index_t Bytes, form Kind, index_t... Extents>
class sparse_filters {
 public:
  using view_type = filters<encoded<simd::portable_packing, encoding::sparse>, Kind, 1, Extents...>;

  constexpr sparse_filters(const tensor<std::int8_t, Extents...>& weights, const layer& given) {
    std::int8_t dense[view_type::bank.value_count()] = {};
    given.pack(view_type::bank, weights.data(), dense, parameters_);
    index_t used = 0;
    kernels::int8::encode_sparsely(view_type::bank, dense, [&](std::int8_t byte) {
      if (used == Bytes) fault(status::size_past_bound);
      values_[used++] = byte;
    });
  }

  [[nodiscard]] constexpr view_type view() const& { return {values_, parameters_}; }
  view_type view() const&& = delete;  // it would dangle

 private:
  std::int8_t values_[Bytes] = {};
  std::int32_t parameters_[view_type::bank.parameter_count()] = {};
};

template <index_t Bytes, form Kind = form::general, index_t... Extents>
constexpr sparse_filters<Bytes, Kind, Extents...> pack_sparse(
    const tensor<std::int8_t, Extents...>& weights, const layer& given) {
  return {weights, given};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD {

template <class Packing, quantised::form Kind, index_t Groups, index_t... Extents>
inline constexpr bool is_packed<quantised::filters<Packing, Kind, Groups, Extents...>> = true;

}  // namespace etch::ETCH_BUILD
