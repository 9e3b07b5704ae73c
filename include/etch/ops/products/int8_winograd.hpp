// int8 filters in Winograd's form, which takes fewer multiplications and more flash.
#pragma once

#include "etch/kernels/quantised/winograd.hpp"
#include "etch/ops/products/int8.hpp"

namespace etch::ETCH_BUILD::quantised {

// For a window of 3 by 3 with no stride, dilation or groups, and weights without zero points. The
// results are the same bits as with `pack`, and the weights take 3.6 times the room.
template <form Kind = form::limited, index_t Filters, index_t Channels>
constexpr packed_filters<encoded<simd::native::integers::packing, encoding::winograd>, Kind, 1,
                         Filters, Channels, 3, 3>
pack_winograd(const tensor<std::int8_t, Filters, Channels, 3, 3>& weights, const layer& given) {
  return {weights, given};
}

}  // namespace etch::ETCH_BUILD::quantised
