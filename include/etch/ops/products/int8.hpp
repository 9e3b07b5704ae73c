// Convolution and dense layers with int8 activations, whose weights are `quantised::filters`.
#pragma once

#include "etch/kernels/quantised/convolution.hpp"
#include "etch/ops/products/im2col.hpp"
#include "etch/ops/quantised/filters.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Weights>
struct int8_layer {
  using value_type = kernels::int8::output_of<Weights::bank.kind>;

  static constexpr kernels::int8::convolution_plan plan(const kernels::window_geometry& geometry,
                                                        bool is_bounded, bool has_epilogue) {
    return {geometry, Weights::bank, is_bounded, has_epilogue};
  }

  template <class Backend, const auto& Form, class Output, class... Part>
  ETCH_INLINE static void run(Output output, const std::int8_t* image, const Weights& weights,
                              unsigned char* scratch, Part... part) {
    kernels::int8::convolution<typename Backend::integers, typename Weights::packing, Form>::run(
        output, image, weights.values, weights.parameters, scratch, part...);
  }
};

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights,
                    std::enable_if_t<is_quantised<Weights> && !takes_int16<Weights>>>
    : im2col_product<Sizes, Input, int8_layer<Weights>> {};

}  // namespace etch::ETCH_BUILD::detail
