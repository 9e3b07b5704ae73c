// Conv over one, two or three spatial axes. Shapes are ONNX's, (batch, channels, spatial...), in
// any layout; channels_last is the fastest. Element-wise work on the result runs as its epilogue.
#pragma once

#include "etch/ops/quantised/operands.hpp"
#include "etch/ops/weights.hpp"
#include "etch/ops/window.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class Input, index_t Rows, class Weights, class... Options>
struct conv_sizes {
  static constexpr dims filters = shape_of<Weights>::extents;
  static constexpr window_options options = [] {
    window_options all = options_for<Options...>(Input::rank);
    for (int axis = 0; axis < all.window.rank; ++axis)
      all.window.axis[axis].size = filters[axis + 2];
    if constexpr (is_quantised<Weights>) all.groups = Weights::bank.groups;
    return all;
  }();
  static constexpr rules::window window = options.window;

  static constexpr rules::outcome result_for(const dims& input) {
    rules::outcome result = slide_over(input, window, Rows);
    result.ok = result.ok && rules::conv(input, filters, window, options.groups).ok;
    result.extents[1] = filters[0];
    return result;
  }
  static constexpr dims declared = result_for(Input::extents).extents;
  // With no spatial axis, it is a dense layer, for quantised or weight-only quantised filters.
  static constexpr bool valid = options.valid && result_for(Input::extents).ok &&
                                shape_of<Weights>::is_static &&
                                window_fits(Input::extents, declared) &&
                                (Input::rank > 2 || is_quantised<Weights> || is_narrow<Weights>);
};

// The kernel of a convolution, which the type of its weights chooses: float, Winograd, int8 and so
// on. Each specialisation has a header in products/, and direct.hpp shows what one supplies.
template <class Sizes, class Input, class Weights, class = void>
struct conv_product;

struct product_defaults {
  // Whether it has a `write`, for a destination with no epilogue.
  template <class Destination>
  static constexpr bool writes_directly = false;
  template <class Destination>
  static constexpr bool works_in_place = false;
};

template <class Sizes, class Input, class Weights>
struct conv_operator : operator_defaults {
  using product = conv_product<Sizes, Input, Weights>;
  using value_type = typename product::value_type;
  using shape_type = shape_from<Sizes::declared>;
  using order = channels_last_order;
  static constexpr int column_axis = 1;
  template <class Destination, class Backend>
  static constexpr bool takes_last_axis =
      is_planar<Weights> && (Sizes::filters[0] == 1 || !has_contiguous_channels<Destination>);
  template <class Destination>
  static constexpr bool writes_directly = product::template writes_directly<Destination>;
  template <class Destination>
  static constexpr bool keeps_ahead_of_writes = product::template works_in_place<Destination>;

  static constexpr index_t scratch(int workers) {
    return Input::scratch(workers) + Weights::scratch(workers) + product::scratch(workers, false);
  }
  static constexpr index_t epilogue_scratch(int workers) {
    return product::scratch(workers, true) - product::scratch(workers, false);
  }
  static dims extents(const Input& input, const Weights& /*weights*/) {
    return Sizes::result_for(extents_of(input)).extents;
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Input& input,
                                  const Weights& weights) {
    const auto image = locate<const dtype_of<Input>>(context, input);
    product::run(context, image.data, geometry_of<Sizes::window>(input, image), weights, epilogue);
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Input& input, const Weights& weights) {
    const auto image = locate<const dtype_of<Input>>(context, input);
    const auto result = locate<value_type>(context, destination);
    if (shape_type::capacity == 0 || (!shape_type::is_static && element_count(result.extents) == 0))
      return;
    product::template write<Destination>(context, image.data,
                                         geometry_of<Sizes::window>(input, image), weights, result);
  }
};

// Stands for any float weights of this shape, so that layers that differ only in how those are
// packed share one `conv_sizes`.
template <class Shape>
struct loose_weights {
  using shape_type = Shape;
};
template <class Weights>
using sizes_of_weights =
    std::conditional_t<is_quantised<std::decay_t<Weights>> || is_narrow<std::decay_t<Weights>>,
                       std::decay_t<Weights>, loose_weights<shape_of<Weights>>>;

template <class Weights>
inline constexpr bool has_integer_product =
    takes_int16<std::decay_t<Weights>> || is_quantised<std::decay_t<Weights>>;

template <class Input, class Weights>
constexpr bool suits_integer_weights() {
  if constexpr (takes_int16<std::decay_t<Weights>>) {
    static_assert(any_ill_formed<Input> || std::is_same_v<dtype_of<Input>, std::int16_t>,
                  "etch: quantised::wide filters take int16");
    return !any_ill_formed<Input>;
  } else if constexpr (is_quantised<std::decay_t<Weights>>) {
    return are_bytes<Input>();
  } else {
    return true;
  }
}

template <class Input, class Weights>
constexpr void cannot_convolve() {
  static_assert(never<Input>,
                "etch: conv takes input (batch, channels, 1 to 3 spatial axes), static weights "
                "(filters, channels / groups, window) whose window fits in the padded input, and "
                "options with one value per spatial axis");
}

}  // namespace detail

// Options: strides, pads, dilations, groups, same_upper, same_lower.
template <class... Options, class Input, class Weights, detail::if_operands<Input> = 0>
ETCH_INLINE auto conv(Input&& input, Weights&& weights) {
  using sizes = detail::conv_sizes<shape_of<Input>, detail::rows_asked<std::decay_t<Input>>,
                                   detail::sizes_of_weights<Weights>, Options...>;
  using real_weights = std::conditional_t<detail::has_integer_product<Weights>, Input, Weights>;
  if constexpr (!detail::suits_integer_weights<Input, Weights>() ||
                !detail::keeps_product_dtypes<Input, real_weights>()) {
    return detail::ill_formed{};
  } else if constexpr (!sizes::valid) {
    detail::cannot_convolve<shape_of<Input>, shape_of<Weights>>();
    return detail::ill_formed{};
  } else if constexpr (is_half<dtype_of<Input>>) {
    static_assert(detail::rows_asked<std::decay_t<Input>> == 0, "etch: a ring cannot hold halves");
    return cast<dtype_of<Input>>(conv<Options...>(cast<float>(static_cast<Input&&>(input)),
                                                  cast<float>(static_cast<Weights&&>(weights))));
  } else {
    auto image = detail::in_memory<channels_last_order>(static_cast<Input&&>(input));
    auto filters = detail::weights_node(static_cast<Weights&&>(weights));
    using conv_operator = detail::conv_operator<sizes, decltype(image), decltype(filters)>;
    return detail::computed<conv_operator, decltype(image), decltype(filters)>(image, filters);
  }
}

namespace quantised {

// With packed `filters`, padding is the input's zero point, and the filters know their groups.
using etch::conv;

// (rows, inputs) by `filters` or `wide::filters` of (outputs, inputs).
template <class Input, class Filters,
          std::enable_if_t<detail::is_quantised<Filters> && shape_of<Filters>::rank == 2, int> = 0>
ETCH_INLINE auto dense(Input&& input, const Filters& weights) {
  return conv(static_cast<Input&&>(input), weights);
}

}  // namespace quantised

}  // namespace etch::ETCH_BUILD
