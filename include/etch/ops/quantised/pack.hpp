// Makes `quantised::filters` from plain int8 weights and their scales, for hand-written layers.
#pragma once

#include "etch/core/tensor.hpp"
#include "etch/kernels/quantised/packing.hpp"
#include "etch/ops/quantised/filters.hpp"
#include "etch/simd/native.hpp"

namespace etch::ETCH_BUILD::quantised {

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

// For a window of 3 by 3 with no stride, dilation or groups, and weights without zero points. The
// results are the same bits as with `pack`, and the weights take 3.6 times the room.
template <form Kind = form::limited, index_t Filters, index_t Channels>
constexpr packed_filters<encoded<simd::native::integers::packing, encoding::winograd>, Kind, 1,
                         Filters, Channels, 3, 3>
pack_winograd(const tensor<std::int8_t, Filters, Channels, 3, 3>& weights, const layer& given) {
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
