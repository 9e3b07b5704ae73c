// `conv` with a bias, for hand-written layers. Generated code adds the bias itself.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/ops/channels.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD {

// With one bias per filter.
template <class... Options, class Input, class Weights, class Bias>
ETCH_INLINE auto conv(Input&& input, Weights&& weights, Bias&& bias) {
  if constexpr (is_half<dtype_of<Input>>) {
    return cast<dtype_of<Input>>(conv<Options...>(detail::widened(static_cast<Input&&>(input)),
                                                  detail::widened(static_cast<Weights&&>(weights)),
                                                  detail::widened(static_cast<Bias&&>(bias))));
  } else {
    auto sums = conv<Options...>(static_cast<Input&&>(input), static_cast<Weights&&>(weights));
    auto result = sums + detail::per_channel<rank_of<Input>>(static_cast<Bias&&>(bias));
    static_assert(detail::any_ill_formed<decltype(result)> ||
                      std::is_same_v<shape_of<decltype(result)>, shape_of<decltype(sums)>>,
                  "etch: conv takes one bias for each filter");
    return result;
  }
}

namespace quantised {
using etch::conv;
}  // namespace quantised

}  // namespace etch::ETCH_BUILD
