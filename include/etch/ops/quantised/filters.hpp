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

// What a model states about a layer beside its weights.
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

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD {

template <class Packing, quantised::form Kind, index_t Groups, index_t... Extents>
inline constexpr bool is_packed<quantised::filters<Packing, Kind, Groups, Extents...>> = true;

}  // namespace etch::ETCH_BUILD
