// `remapped`, the node behind every view, and the index maps of transpose and reshape. A map only
// changes the offsets and strides of the slots beneath it, so a view copies nothing, and is
// writable when its operand is.
#pragma once

#include "etch/expr/computed.hpp"

namespace etch::ETCH_BUILD::detail {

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

// The base of the maps whose result has extents that the caller states.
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
    if constexpr (To::is_static) return To::extents;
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

}  // namespace etch::ETCH_BUILD::detail
