// Batch, instance and group normalisation of (batch, channels, spatial...). Each takes one scale
// and one bias per channel.
#pragma once

#include "etch/ops/channels.hpp"
#include "etch/ops/norm.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// Splits Axis into Outer by Inner, which any layout allows.
template <class From, int Axis, index_t Outer, index_t Inner>
struct split_map : map_defaults {
  static constexpr dims extents(const dims& source) {
    dims result = rules::with_inserted(source, only(Axis), Outer);
    result[Axis + 1] = Inner;
    return result;
  }
  static constexpr dims declared = extents(From::extents);
  using shape_type = shape_from<declared>;

  static constexpr layout apply(const layout& from, const dims& source, const dims& /*to*/) {
    const dims sources = rules::with_inserted(row_major_order::of(source.rank), only(Axis), Axis);
    layout result = rules::rearranged_layout(from, sources);
    result =
        rules::sliced_layout(rules::sliced_layout(result, Axis, Outer, Inner), Axis + 1, Inner, 1);
    result.packed = from.packed;
    return result;
  }
};

// Layer norm of the same elements, seen as (batch, groups, channels of a group, spatial...).
template <index_t Groups, class Source, class Scale, class Bias>
struct group_norm_operator : norm_operator<true, 0, Source, Scale, Bias> {
  template <class Context, class Destination, class Epsilon>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Scale& scale, const Bias& bias,
                                  const Epsilon& epsilon) {
    using within_groups =
        norm_operator<true, spatial_axes<decltype(grouped(source))>, decltype(grouped(source)),
                      decltype(grouped(scale)), decltype(grouped(bias))>;
    within_groups::compute(context, grouped(destination), grouped(source), grouped(scale),
                           grouped(bias), epsilon);
  }

 private:
  template <class Node>
  ETCH_INLINE static auto grouped(const Node& operand) {
    constexpr int axis = 1 + rank_of<Node> - rank_of<Source>;
    if constexpr (axis < 0) {
      return operand;
    } else {
      constexpr bool stretched = shape_of<Node>::extents[axis] == 1;
      using map = split_map<shape_of<Node>, axis, (stretched ? 1 : Groups),
                            (stretched ? 1 : shape_of<Source>::extents[1] / Groups)>;
      return remapped<Node, map>(operand, map{});
    }
  }
};

template <index_t Groups>
struct in_groups {
  template <class Source, class Scale, class Bias>
  using operator_for = group_norm_operator<Groups, Source, Scale, Bias>;
};

template <class Shape, index_t Groups>
constexpr void cannot_group() {
  static_assert(never<Shape>,
                "etch: group_norm needs a static number of channels that the groups divide, and at "
                "most 7 axes");
}

}  // namespace detail

// With the statistics that training gathered. The root is taken once per channel.
template <class Input, class Scale, class Bias, class Mean, class Variance,
          detail::if_operands<Input> = 0, detail::if_operands<Variance> = 0>
ETCH_INLINE auto batch_norm(Input&& input, Scale&& scale, Bias&& bias, Mean&& mean,
                            Variance&& variance, computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  constexpr int rank = rank_of<Input>;
  using detail::widened;
  auto factor = widened(static_cast<Scale&&>(scale)) /
                sqrt(widened(static_cast<Variance&&>(variance)) + epsilon);
  if constexpr (detail::any_ill_formed<decltype(factor)>) {
    return detail::ill_formed{};
  } else if constexpr (!detail::has_rank_from<Input, 2>()) {
    return detail::ill_formed{};
  } else {
    auto centred = widened(static_cast<Input&&>(input)) -
                   detail::per_channel<rank>(widened(static_cast<Mean&&>(mean)));
    return cast<dtype_of<Input>>(centred * detail::per_channel<rank>(detail::copied(factor)) +
                                 detail::per_channel<rank>(widened(static_cast<Bias&&>(bias))));
  }
}

// Over the spatial axes of each channel.
template <class Input, class Scale = int, class Bias = int, detail::if_operands<Input> = 0>
ETCH_INLINE auto instance_norm(Input&& input, Scale&& scale = 1, Bias&& bias = 0,
                               computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  constexpr int rank = rank_of<Input>;
  if constexpr (detail::has_rank_from<Input, 3>()) {
    return detail::make_norm<detail::over_axes<true, detail::spatial_axes<Input>>>(
        static_cast<Input&&>(input), detail::per_channel<rank>(static_cast<Scale&&>(scale)),
        detail::per_channel<rank>(static_cast<Bias&&>(bias)), epsilon);
  } else {
    return detail::ill_formed{};
  }
}

// Over each of Groups runs of channels, with their spatial axes.
template <index_t Groups, class Input, class Scale = int, class Bias = int,
          detail::if_operands<Input> = 0>
ETCH_INLINE auto group_norm(Input&& input, Scale&& scale = 1, Bias&& bias = 0,
                            computed_as<dtype_of<Input>> epsilon = 1e-5F) {
  constexpr int rank = rank_of<Input>;
  constexpr index_t channels = shape_of<Input>::extents[1];
  if constexpr (!detail::has_rank_from<Input, 2>()) {
    return detail::ill_formed{};
  } else if constexpr (Groups <= 0 || is_bounded(channels) || channels % max_of(Groups, 1) != 0 ||
                       rank == max_rank) {
    detail::cannot_group<shape_of<Input>, Groups>();
    return detail::ill_formed{};
  } else {
    return detail::make_norm<detail::in_groups<Groups>>(
        static_cast<Input&&>(input), detail::per_channel<rank>(static_cast<Scale&&>(scale)),
        detail::per_channel<rank>(static_cast<Bias&&>(bias)), epsilon);
  }
}

}  // namespace etch::ETCH_BUILD
