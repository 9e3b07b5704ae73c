// Concat. Each operand is evaluated straight into its part of the destination.
#pragma once

#include "etch/expr/box.hpp"
#include "etch/expr/storage_order.hpp"
#include "etch/expr/try_evaluate.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

ETCH_NOINLINE constexpr rules::outcome concat_all(std::initializer_list<dims> parts, int axis) {
  rules::outcome all{true, *parts.begin()};
  for (const dims* next = parts.begin() + 1; all.ok && next != parts.end(); ++next) {
    all = rules::concat(all.extents, *next, axis);
  }
  return all;
}

template <int Axis, class First, class... Rest>
struct concat_operator : operator_defaults {
  static constexpr dims declared =
      concat_all({shape_of<First>::extents, shape_of<Rest>::extents...}, Axis).extents;

  using value_type = dtype_of<First>;
  using shape_type = shape_from<declared>;
  using order = order_in_memory<First>;
  static constexpr bool places_operands = true;

  static constexpr index_t scratch(int workers) {
    return (scratch_to_place<First>(workers) + ... + scratch_to_place<Rest>(workers));
  }
  static dims extents(const First& first, const Rest&... rest) {
    return concat_all({extents_of(first), extents_of(rest)...}, Axis).extents;
  }
  static status check(const First& first, const Rest&... rest) {
    constexpr bool settled = (shape_of<First>::is_static && ... && shape_of<Rest>::is_static);
    return require(settled || concat_all({extents_of(first), extents_of(rest)...}, Axis).ok);
  }

  template <class Context, class Destination, class... Parts>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Parts&... parts) {
    dims corner{declared.rank, {}};
    ((evaluate(context, box<shape_of<Parts>>(destination, corner, extents_of(parts)), parts),
      corner[Axis] += extents_of(parts)[Axis]),
     ...);
  }

  // As in a delay line, one part may read the destination. It goes first.
  template <class Context, class Destination, class... Parts>
  ETCH_INLINE static bool compute_guarded(Context& context, const Destination& destination,
                                          const Parts&... parts) {
    const address_range written = range_written(context, destination);
    bool done = (int{parts.reads(written)} + ...) <= 1;
    for (const bool is_first_round : {true, false}) {
      dims corner{declared.rank, {}};
      const auto place = [&](const auto& part) ETCH_LAMBDA {
        const dims& extents = extents_of(part);
        if (done && part.reads(written) == is_first_round) {
          done = try_evaluate(context, box<shape_of<decltype(part)>>(destination, corner, extents),
                              part);
        }
        corner[Axis] += extents[Axis];
      };
      (place(parts), ...);
    }
    return done;
  }
};

template <class... Shapes>
constexpr void cannot_concat() {
  static_assert(never<Shapes...>,
                "etch: concat needs shapes that are equal but for the axis that it joins");
}

}  // namespace detail

template <index_t Axis, class First, class... Rest,
          std::enable_if_t<(is_expression<First> && ... && is_expression<Rest>), int> = 0>
ETCH_INLINE auto concat(First&& first, Rest&&... rest) {
  constexpr int axis = rules::from_front(Axis, rank_of<First>);
  if constexpr (!detail::keeps_dtype_rules<fn::on_anything, dtype_of<First>, First, Rest...>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::has_axes<First, Axis>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::concat_all({shape_of<First>::extents, shape_of<Rest>::extents...},
                                           axis)
                            .ok) {
    detail::cannot_concat<shape_of<First>, shape_of<Rest>...>();
    return detail::ill_formed{};
  } else {
    using detail::node_of;
    return detail::computed<detail::concat_operator<axis, node_of<First>, node_of<Rest>...>,
                            node_of<First>, node_of<Rest>...>(
        detail::as_node(static_cast<First&&>(first)),
        detail::as_node(static_cast<Rest&&>(rest))...);
  }
}

}  // namespace etch::ETCH_BUILD
