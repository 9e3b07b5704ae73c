// Helpers for the operators whose tensors are (batch, channels, spatial...).
#pragma once

#include "etch/expr/views.hpp"

namespace etch::ETCH_BUILD::detail {

// A vector with one value per channel, shaped to broadcast against (batch, channels, spatial...).
// A literal stays as it is.
template <int Rank, class Vector>
ETCH_INLINE auto per_channel(Vector&& values) {
  if constexpr (!is_expression<Vector>) {
    return values;
  } else if constexpr (rank_of<Vector> + 1 < Rank && !any_ill_formed<Vector>) {
    constexpr axis_set added = all_axes(Rank - 1) & ~all_axes(rank_of<Vector>);
    return rearranged<axes_with<rank_of<Vector>, added>>(static_cast<Vector&&>(values));
  } else {
    return as_node(static_cast<Vector&&>(values));
  }
}

// Casts 16-bit floats to float, so that an operator of several steps rounds only once. Any other
// operand stays as it is.
template <class Operand>
ETCH_INLINE decltype(auto) widened(Operand&& operand) {
  if constexpr (is_half<dtype_of<described<Operand>>>) {
    return cast<float>(static_cast<Operand&&>(operand));
  } else {
    return static_cast<Operand&&>(operand);
  }
}

template <class Input>
inline constexpr axis_set spatial_axes = all_axes(rank_of<Input>) & ~all_axes(2);

template <class Shape>
constexpr void too_few_axes_in() {
  static_assert(never<Shape>, "etch: this operator takes (batch, channels, spatial axes...)");
}

// Whether Input is well formed and has at least Least axes; reports it if it has fewer.
template <class Input, int Least>
constexpr bool has_rank_from() {
  if constexpr (rank_of<Input> < Least && !any_ill_formed<Input>)
    too_few_axes_in<shape_of<Input>>();
  return rank_of<Input> >= Least;
}

}  // namespace etch::ETCH_BUILD::detail
