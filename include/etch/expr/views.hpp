// Lazy index maps: transpose, reshape, slice, broadcast, squeeze. Each only changes the layouts of
// the slots beneath it, so it costs nothing and is writable when its operand is.
#pragma once

#include "etch/expr/computed.hpp"

namespace etch {

namespace detail {

template <class Map, class Layouts>
constexpr Layouts remap_layouts(Layouts all, const dims& source, const dims& result) {
  for (layout& each : all) each = Map::apply(each, source, result);
  return all;
}

template <class Map>
ETCH_NOINLINE void remap_slots(const Map& map, const dims& source, slot<true>* slots, int count,
                               const unsigned char* element_bytes) {
  const dims result = map.extents(source);
  for (int index = 0; index < count; ++index) {
    dims& strides = slots[index].strides;
    slots[index].address += map.offset(strides) * element_bytes[index];
    strides = Map::apply({strides}, source, result).strides;
  }
}

// Map supplies `shape_type`, `extents(source)`, `check(source)`, `offset(strides)` and
// `apply(layout, source, result)`, which serves at compile time and at run time.
template <class Source, class Map>
struct remapped : node<remapped<Source, Map>> {
  using value_type = dtype_of<Source>;
  using shape_type = typename Map::shape_type;
  using program = typename Source::program;
  static constexpr bool dynamic = Source::dynamic || !shape_type::is_static;
  static constexpr bool writable = Source::writable && Map::one_to_one;
  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }

  static constexpr slot_layouts<program::slots> layouts =
      remap_layouts<Map>(Source::layouts, Source::shape_type::extents, shape_type::extents);

  Source source;
  Map map;

  ETCH_INLINE remapped(const Source& operand, const Map& indices) : source(operand), map(indices) {}
  remapped(const remapped&) = default;

  remapped& operator=(const remapped& values) {
    checked_assign(*this, values);
    return *this;
  }
  template <class Values, std::enable_if_t<is_operand<Values>, int> = 0>
  ETCH_INLINE remapped& operator=(const Values& values) {
    checked_assign(*this, values);
    return *this;
  }

  [[nodiscard]] dims extents() const { return map.extents(extents_of(source)); }
  [[nodiscard]] ETCH_INLINE status check() const {
    const status outcome = source.check();
    if constexpr (dynamic || Map::has_offset) {
      if (outcome == status::ok) return check_map();
    }
    return outcome;
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return source.reads(range);
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& context, Slot* slots) const {
    source.template bind<no_slot>(context, slots);
    if constexpr (Slot::dynamic) {
      remap_slots(map, extents_of(source), slots, program::slots, element_sizes_of<Source>.of);
    } else if constexpr (Map::has_offset) {
      ETCH_UNROLL
      for (std::size_t index = 0; index < program::slots; ++index) {
        const slot_layout& before = Source::layouts[index];
        slots[index].address += map.offset(before.strides) * before.element_bytes;
      }
    }
  }

 private:
  [[nodiscard]] ETCH_INLINE status check_map() const {
    const dims& before = extents_of(source);
    if (!map.fits_bounds(before)) return status::size_past_bound;
    return map.check(before);
  }
};

struct map_defaults {
  static constexpr bool one_to_one = true;
  static constexpr bool has_offset = false;
  static constexpr index_t offset(const dims& /*strides*/) { return 0; }
  static constexpr bool fits_bounds(const dims& /*source*/) { return true; }
  static constexpr status check(const dims& /*source*/) { return status::ok; }
};

// Axis i of the result is axis Sources[i] of the operand, or a new unit axis where that is -1.
template <class From, class Sources>
struct rearrange_map : map_defaults {
  static constexpr dims extents(const dims& source) {
    dims result;
    for (const index_t axis : Sources::extents) result.push_back(axis < 0 ? 1 : source[axis]);
    return result;
  }
  static constexpr dims declared = extents(From::extents);
  using shape_type = shape_from<declared>;

  // A bounded axis that is dropped has to be 1.
  static constexpr status check(const dims& source) {
    axis_set kept = 0;
    for (const index_t axis : Sources::extents) kept |= axis < 0 ? 0 : only(axis);
    return require((kept | rules::unit_axes(source)) == all_axes(source.rank));
  }
  static constexpr layout apply(const layout& from, const dims& /*source*/, const dims& /*to*/) {
    return rules::rearranged_layout(from, Sources::extents);
  }
};

template <const dims& Sources, class Operand>
ETCH_INLINE auto rearranged(Operand&& operand) {
  using map = rearrange_map<shape_of<Operand>, shape_from<Sources>>;
  return remapped<node_of<Operand>, map>(as_node(static_cast<Operand&&>(operand)), map{});
}

// A map to extents that the caller states.
template <class To>
struct resizing_map : map_defaults {
  using shape_type = To;
  index_t sizes[To::is_static ? 1 : bounded_count(To::extents)] = {};

  constexpr explicit resizing_map(const dims& actual) {
    int next = 0;
    for (int axis = 0; axis < (To::is_static ? 0 : To::rank); ++axis) {
      if (is_bounded(To::extents[axis])) sizes[next++] = actual[axis];
    }
  }
  [[nodiscard]] constexpr dims extents(const dims& /*source*/) const {
    dims given;
    for (const index_t size : sizes) given.push_back(size);
    return with_sizes(To::extents, given);
  }
  [[nodiscard]] constexpr bool fits_bounds(const dims& source) const {
    return fits(extents(source), To::extents);
  }
};

template <class To>
struct reshape_map : resizing_map<To> {
  using resizing_map<To>::resizing_map;
  [[nodiscard]] constexpr status check(const dims& source) const {
    return require(element_count(source) == element_count(this->extents(source)));
  }
  static constexpr layout apply(const layout& from, const dims& source, const dims& to) {
    return rules::reshaped_layout(from, source, to).result;
  }
};

template <class To>
struct broadcast_map : resizing_map<To> {
  static constexpr bool one_to_one = false;
  using resizing_map<To>::resizing_map;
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

template <class Node, class To>
inline constexpr bool reshapes_as_view = [] {
  for (const layout& each : Node::layouts) {
    if (!rules::reshaped_layout(each, shape_of<Node>::extents, To::extents).is_view) return false;
  }
  return true;
}();

template <class To, class Node>
ETCH_INLINE auto reshaped(const Node& source, const dims& extents) {
  if constexpr (reshapes_as_view<Node, To>) {
    return remapped<Node, reshape_map<To>>(source, reshape_map<To>(extents));
  } else {
    return reshaped<To>(copied(source), extents);
  }
}

template <index_t... Values>
struct axes {};

template <class Shape, class Axes>
constexpr void not_a_permutation_of() {
  static_assert(never<Shape>, "etch: transpose must name each axis of its operand once");
}
template <class Shape, class Axes>
constexpr void no_such_axis_in() {
  static_assert(never<Shape>, "etch: an axis is out of range for this shape, or is named twice");
}
template <class Shape, class Axes>
constexpr void cannot_squeeze() {
  static_assert(never<Shape>, "etch: only an axis of extent 1 can be squeezed");
}
template <class From, class To>
constexpr void cannot_reshape() {
  static_assert(never<From>, "etch: reshape must keep the number of elements");
}

// Whether Operand is well formed and has these axes; reports the axes if not.
template <class Operand, index_t... Axes>
constexpr bool has_axes() {
  constexpr bool valid = rules::are_distinct_axes(dims_of<Axes...>, rank_of<Operand>);
  if constexpr (!valid && !any_ill_formed<Operand>) {
    no_such_axis_in<shape_of<Operand>, axes<Axes...>>();
  }
  return valid && !any_ill_formed<Operand>;
}

template <int Rank, index_t... Axes>
inline constexpr dims permutation = [] {
  dims result = dims_of<Axes...>;
  result.rank = Rank;
  for (int axis = 0; axis < Rank; ++axis) {
    result[axis] = sizeof...(Axes) == 0 ? Rank - 1 - axis : rules::from_front(result[axis], Rank);
  }
  return result;
}();

template <int Rank, axis_set Dropped>
inline constexpr dims axes_without = rules::without(row_major_order::of(Rank), Dropped);
template <int Rank, axis_set Added>
inline constexpr dims axes_with = rules::with_inserted(row_major_order::of(Rank), Added, -1);

constexpr bool may_squeeze(const dims& extents, axis_set dropped) {
  for (int axis = 0; axis < extents.rank; ++axis) {
    if (contains(dropped, axis) && !rules::may_equal(extents[axis], 1)) return false;
  }
  return true;
}

}  // namespace detail

// With no axes, reverses them.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto transpose(Operand&& operand) {
  constexpr int rank = rank_of<Operand>;
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (sizeof...(Axes) > 0 && !rules::is_permutation(dims_of<Axes...>, rank)) {
    detail::not_a_permutation_of<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    return detail::rearranged<detail::permutation<rank, Axes...>>(static_cast<Operand&&>(operand));
  }
}

// With no axes, drops every axis whose extent is a static 1.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto squeeze(Operand&& operand) {
  constexpr int rank = rank_of<Operand>;
  constexpr axis_set dropped = sizeof...(Axes) == 0 ? rules::unit_axes(shape_of<Operand>::extents)
                                                    : rules::as_set(dims_of<Axes...>, rank);
  if constexpr (!detail::has_axes<Operand, Axes...>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::may_squeeze(shape_of<Operand>::extents, dropped)) {
    detail::cannot_squeeze<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    return detail::rearranged<detail::axes_without<rank, dropped>>(static_cast<Operand&&>(operand));
  }
}

// Axes are positions in the result.
template <index_t... Axes, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto unsqueeze(Operand&& operand) {
  constexpr int rank = rank_of<Operand> + int{sizeof...(Axes)};
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (rank > max_rank || !rules::are_distinct_axes(dims_of<Axes...>, rank)) {
    detail::no_such_axis_in<shape_of<Operand>, detail::axes<Axes...>>();
    return detail::ill_formed{};
  } else {
    constexpr axis_set added = rules::as_set(dims_of<Axes...>, rank);
    return detail::rearranged<detail::axes_with<rank_of<Operand>, added>>(
        static_cast<Operand&&>(operand));
  }
}

// Takes one size per bounded extent; a single one may be left out and is then inferred.
template <index_t... Extents, class Operand, class... Sizes, detail::if_operands<Operand> = 0>
ETCH_INLINE auto reshape(Operand&& operand, [[maybe_unused]] Sizes... sizes) {
  using to = shape<Extents...>;
  if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (!rules::may_reshape(shape_of<Operand>::extents, to::extents)) {
    detail::cannot_reshape<shape_of<Operand>, to>();
    return detail::ill_formed{};
  } else if constexpr (sizeof...(Sizes) == 0 && bounded_count(to::extents) == 1) {
    constexpr index_t others = max_of(element_count(detail::sized<to>(1)), 1);
    const index_t inferred = operand.size() / others;
    return reshape<Extents...>(static_cast<Operand&&>(operand), inferred);
  } else {
    return detail::reshaped<to>(detail::as_node(static_cast<Operand&&>(operand)),
                                detail::sized<to>(sizes...));
  }
}

// Stretches an expression or a literal to these extents, with one size per bounded extent.
template <index_t... Extents, class Operand, class... Sizes>
ETCH_INLINE auto broadcast(Operand&& operand, Sizes... sizes) {
  using to = shape<Extents...>;
  if constexpr (!is_expression<Operand>) {
    return broadcast<Extents...>(scalar(operand), sizes...);
  } else if constexpr (detail::any_ill_formed<Operand>) {
    return detail::ill_formed{};
  } else if constexpr (!rules::stretches_to(shape_of<Operand>::extents, to::extents)) {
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

// Stops for a slice that runs forward to the last element, and backward to the first.
inline constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();
inline constexpr std::int64_t to_front = std::numeric_limits<std::int64_t>::min();

// ONNX's Slice along one axis: negative positions count from the end, and both are clamped.
template <index_t Axis, std::int64_t Start, std::int64_t Stop = to_end, std::int64_t Step = 1,
          class Operand, detail::if_operands<Operand> = 0>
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

}  // namespace etch
