// The views that take a part of their operand, or repeat it: slice, subrange and broadcast.
#pragma once

#include "etch/expr/views.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class To>
struct broadcast_map : resizing_map<To> {
  static constexpr bool one_to_one = false;
  using resizing_map<To>::resizing_map;
  // A bounded extent may turn out to be 1, however low its bound.
  static constexpr bool may_take(dims declared) {
    for (int axis = 0; axis < declared.rank; ++axis) {
      if (is_bounded(declared[axis])) declared[axis] = 1;
    }
    return rules::stretches_to(declared, To::extents);
  }
  [[nodiscard]] constexpr status check(const dims& source) const {
    return require(rules::stretches_to(source, this->extents(source)));
  }
  static constexpr layout apply(const layout& from, const dims& source, const dims& to) {
    return rules::stretched_layout(from, source, to, ~0U);
  }
};

template <class From, int Axis, index_t Extent, index_t Step>
struct slice_map : map_defaults {
  static constexpr bool has_offset = true;
  static constexpr dims with_count(dims source, index_t count) {
    source[Axis] = count;
    return source;
  }
  static constexpr dims declared = with_count(From::extents, Extent);
  using shape_type = shape_from<declared>;

  index_t start;
  index_t count;

  [[nodiscard]] constexpr dims extents(const dims& source) const {
    return with_count(source, count);
  }
  [[nodiscard]] constexpr index_t offset(const dims& strides) const {
    return count == 0 ? 0 : start * strides[Axis];
  }
  [[nodiscard]] constexpr bool fits_bounds(const dims& /*source*/) const {
    return is_bounded(Extent) ? within(count, bound_of(Extent)) : count == Extent;
  }
  [[nodiscard]] constexpr status check(const dims& source) const {
    const index_t last = source[Axis] - 1;
    return require(count == 0 || (within(start, last) && within(start + (count - 1) * Step, last)),
                   status::index_out_of_range);
  }
  static constexpr layout apply(const layout& from, const dims& /*source*/, const dims& to) {
    return rules::sliced_layout(from, Axis, to[Axis], Step);
  }
};

}  // namespace detail

// Stretches an expression or a literal to these extents, with one size per bounded extent.
template <index_t... Extents, class Operand, class... Sizes>
ETCH_INLINE auto broadcast(Operand&& operand, Sizes... sizes) {
  using to = shape<Extents...>;
  if constexpr (!is_expression<Operand>) {
    return broadcast<Extents...>(scalar(operand), sizes...);
  } else if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (!detail::broadcast_map<to>::may_take(shape_of<Operand>::extents)) {
    detail::cannot_broadcast<shape_of<Operand>, to>();
    return detail::ill_formed{};
  } else {
    using map = detail::broadcast_map<to>;
    return detail::remapped<detail::node_of<Operand>, map>(
        detail::as_node(static_cast<Operand&&>(operand)), map(detail::sized<to>(sizes...)));
  }
}

// Extent elements along Axis from a run-time `start`. A bounded Extent takes its `count` too.
template <index_t Axis, index_t Extent, index_t Step = 1, class Operand,
          detail::if_operands<Operand> = 0>
ETCH_INLINE auto subrange(Operand&& operand, index_t start, index_t count = bound_of(Extent)) {
  static_assert(Step != 0, "etch: a slice cannot have a step of 0");
  if constexpr (detail::has_axes<Operand, Axis>()) {
    using map = detail::slice_map<shape_of<Operand>, rules::from_front(Axis, rank_of<Operand>),
                                  Extent, Step>;
    return detail::remapped<detail::node_of<Operand>, map>(
        detail::as_node(static_cast<Operand&&>(operand)), map{{}, start, count});
  } else {
    return detail::ill_formed{};
  }
}

// ONNX's Slice along one axis: negative positions count from the end, and both are clamped.
template <index_t Axis, std::int64_t Start, std::int64_t Stop, std::int64_t Step, class Operand,
          detail::if_operands<Operand>>
ETCH_INLINE auto slice(Operand&& operand) {
  static_assert(Step != 0, "etch: a slice cannot have a step of 0");
  if constexpr (Step != 0 && detail::has_axes<Operand, Axis>()) {
    constexpr int axis = rules::from_front(Axis, rank_of<Operand>);
    constexpr index_t declared = shape_of<Operand>::extents[axis];
    constexpr index_t step = rules::saturate(Step, bound_of(declared));
    constexpr auto full = rules::slice(bound_of(declared), Start, Stop, Step);
    if constexpr (is_bounded(declared)) {
      // Between a position from the front and one from the end, a shorter axis can give more.
      constexpr bool grows =
          Step > 0 ? Start >= 0 || Stop < 0 || Stop >= bound_of(declared) : Start < 0 || Stop >= 0;
      constexpr index_t most =
          grows ? full.count : ceil_div(bound_of(declared), max_of(step, -step));
      const auto actual = rules::slice(operand.extent(axis), Start, Stop, Step);
      return subrange<axis, upto(max_of(most, 1)), step>(static_cast<Operand&&>(operand),
                                                         actual.start, actual.count);
    } else {
      return subrange<axis, full.count, step>(static_cast<Operand&&>(operand), full.start);
    }
  } else {
    return detail::ill_formed{};
  }
}

}  // namespace etch::ETCH_BUILD
