// GlobalAveragePool and GlobalMaxPool.
#pragma once

#include "etch/expr/reductions.hpp"
#include "etch/ops/channels.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class F, bool Mean, class Input>
ETCH_INLINE auto global_pool(Input&& input) {
  if constexpr (has_rank_from<Input, 3>()) {
    return reduce_over<F, Mean, spatial_axes<Input>>(static_cast<Input&&>(input));
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// Over all the spatial axes, which stay with extent 1.
template <class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto global_average_pool(Input&& input) {
  return detail::global_pool<fn::add, true>(static_cast<Input&&>(input));
}

template <class Input, detail::if_operands<Input> = 0>
ETCH_INLINE auto global_max_pool(Input&& input) {
  return detail::global_pool<fn::max, false>(static_cast<Input&&>(input));
}

}  // namespace etch::ETCH_BUILD
