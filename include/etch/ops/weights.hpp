// Lets an operator take its weights either prepacked for its kernel or as any expression.
#pragma once

#include "etch/expr/views.hpp"

namespace etch::ETCH_BUILD::detail {

// Packed weights as the operand of a node. They have no layout, so they are never bound.
template <class Packed>
struct packed_operand : Packed, expression {
  static constexpr bool dynamic = false;
  static constexpr index_t scratch(int /*workers*/) { return 0; }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] static constexpr bool reads(const address_range& /*range*/) { return false; }
};

template <class Node>
inline constexpr bool is_packed_operand = false;
template <class Packed>
inline constexpr bool is_packed_operand<packed_operand<Packed>> = true;

template <class Weights, class = void>
inline constexpr bool is_quantised = false;
template <class Weights>
inline constexpr bool is_quantised<Weights, std::void_t<decltype(Weights::bank)>> = true;

template <class Weights, class = void>
inline constexpr bool is_narrow = false;
template <class Weights>
inline constexpr bool is_narrow<Weights, std::void_t<typename Weights::narrow_format>> = true;

// The header in products/ that handles such weights specialises each of these.
template <class Weights>
inline constexpr bool is_planar = false;
template <class Weights>
inline constexpr bool takes_int16 = false;
template <class Weights>
inline constexpr bool takes_int16<packed_operand<Weights>> = takes_int16<Weights>;

template <class Weights>
ETCH_INLINE auto weights_node(Weights&& weights) {
  if constexpr (is_packed<std::decay_t<Weights>>) {
    return packed_operand<std::decay_t<Weights>>{weights, {}};
  } else {
    return in_memory(static_cast<Weights&&>(weights));
  }
}

template <class Input, class Weights>
constexpr bool keeps_product_dtypes() {
  return keeps_dtype_rules<fn::on_reals_and_complex, dtype_of<Input>, Input,
                           decltype(weights_node(std::declval<Weights>()))>();
}

}  // namespace etch::ETCH_BUILD::detail
