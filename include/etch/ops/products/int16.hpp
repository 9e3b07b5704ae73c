// Convolution and dense layers with int16 activations, and the `quantised::wide` filters that they
// take.
#pragma once

#include "etch/kernels/quantised/int16_convolution.hpp"
#include "etch/ops/products/im2col.hpp"
#include "etch/ops/quantised/pack.hpp"

namespace etch::ETCH_BUILD {

namespace quantised::wide {

// int8 or int16 filters for int16 inputs and results, as `kernels::int16::pack` has packed them.
template <class Weight, index_t Groups, index_t... Extents>
struct filters_of {
  using value_type = std::int8_t;
  using shape_type = shape<Extents...>;
  static constexpr kernels::int16::filter_bank bank =
      kernels::int16::bank_of(Groups, shape_type::extents, sizeof(Weight));

  const std::int8_t* values;  // aligned to 4 bytes
  const std::int32_t* parameters;
};
template <index_t Groups, index_t... Extents>
using filters = filters_of<std::int8_t, Groups, Extents...>;

// Packs filters and owns the result, as `quantised::packed_filters` does.
template <class Weight, index_t Groups, index_t... Extents>
class packed_filters_of {
 public:
  using view_type = filters_of<Weight, Groups, Extents...>;
  static_assert(detail::is_stored<Weight>, "etch: these weights are int8 or int16");

  // Limits that are left as they are stand for all of int16. Faults if a weight has a zero point.
  constexpr packed_filters_of(const tensor<Weight, Extents...>& weights, const layer& given) {
    const range limits = given.limits.is_full() ? range_of<std::int16_t> : given.limits;
    if (!kernels::int16::pack(
            view_type::bank, weights.data(), [&](index_t filter) { return given.of(filter); },
            given.input.zero, {given.output.zero, limits}, values_, parameters_))
      fault(status::invalid_value);
  }

  [[nodiscard]] constexpr view_type view() const& { return {values_, parameters_}; }
  view_type view() const&& = delete;  // it would dangle

 private:
  alignas(4) std::int8_t values_[view_type::bank.value_count()] = {};
  std::int32_t parameters_[view_type::bank.parameter_count()] = {};
};

template <index_t Groups = 1, class Weight, index_t... Extents>
constexpr packed_filters_of<Weight, Groups, Extents...> pack(
    const tensor<Weight, Extents...>& weights, const layer& given) {
  return {weights, given};
}

}  // namespace quantised::wide

template <class Weight, index_t Groups, index_t... Extents>
inline constexpr bool is_packed<quantised::wide::filters_of<Weight, Groups, Extents...>> = true;

namespace detail {

template <class Weight, index_t Groups, index_t... Extents>
inline constexpr bool takes_int16<quantised::wide::filters_of<Weight, Groups, Extents...>> = true;

template <class Weights>
struct int16_layer {
  using value_type = std::int16_t;

  static constexpr kernels::int16::convolution_plan plan(const kernels::window_geometry& geometry,
                                                         bool is_bounded, bool has_epilogue) {
    return {geometry, Weights::bank, is_bounded, has_epilogue};
  }

  template <class Backend, const auto& Form, class Output, class... Part>
  ETCH_INLINE static void run(Output output, const std::int16_t* image, const Weights& weights,
                              unsigned char* scratch, Part... part) {
    kernels::int16::convolution<typename Backend::integers, Form>::run(
        output, image, weights.values, weights.parameters, scratch, part...);
  }
};

template <class Sizes, class Input, class Weights>
struct conv_product<Sizes, Input, Weights, std::enable_if_t<takes_int16<Weights>>>
    : im2col_product<Sizes, Input, int16_layer<Weights>> {};

}  // namespace detail
}  // namespace etch::ETCH_BUILD
