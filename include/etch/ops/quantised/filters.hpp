// The weights of int8 convolutions and dense layers, packed together with their scales and bias.
#pragma once

#include "etch/core/tensor.hpp"
#include "etch/kernels/quantised/filter_bank.hpp"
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

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD {

template <class Packing, quantised::form Kind, index_t Groups, index_t... Extents>
inline constexpr bool is_packed<quantised::filters<Packing, Kind, Groups, Extents...>> = true;

}  // namespace etch::ETCH_BUILD
