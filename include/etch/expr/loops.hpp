// Turns axes into loops. Axes that every slot steps through evenly become one loop, at compile
// time.
#pragma once

#include "etch/expr/map.hpp"

namespace etch::detail {

// Each of the two sections has a loop even when it has no axis.
inline constexpr int max_loops = max_rank + 1;

template <int Slots>
struct loop_plan {
  int rank = 0;
  int outer_rank = 0;  // loops in the first section
  axis_set axes[max_loops] = {};
  int innermost[max_loops] = {};  // the axis whose stride a loop takes; -1 if it has none
  slot_layouts<Slots> layouts{};

  [[nodiscard]] constexpr const slot_layout& layout_of(int slot) const {
    return layouts[static_cast<std::size_t>(slot)];
  }

  [[nodiscard]] constexpr access mode(int slot, int loop) const {
    const int axis = innermost[loop];
    if (axis < 0) return access::broadcast;
    if (contains(layout_of(slot).dynamic, axis)) return access::strided;
    const index_t stride = layout_of(slot).strides[axis];
    return stride == 0 ? access::broadcast : stride == 1 ? access::contiguous : access::strided;
  }

  // Adds loops over those of `order`, from the outermost, that are in `section`.
  constexpr void add_section(const dims& extents, const dims& order, axis_set section) {
    const int first = rank;
    for (const index_t axis : order) {
      if (!contains(section, axis) || extents[axis] == 1) continue;
      if (rank == first || !continues(extents, innermost[rank - 1], axis)) ++rank;
      axes[rank - 1] |= only(axis);
      innermost[rank - 1] = static_cast<int>(axis);
    }
    if (rank == first) innermost[rank++] = -1;
  }

 private:
  [[nodiscard]] constexpr bool continues(const dims& extents, index_t outer, index_t inner) const {
    for (const slot_layout& each : layouts) {
      const bool dynamic = (each.dynamic & (only(outer) | only(inner))) != 0;
      const bool repeated = !dynamic && each.strides[inner] == 0;
      if ((dynamic || is_bounded(extents[inner])) && !each.packed && !repeated) return false;
      if (each.strides[outer] != each.strides[inner] * bound_of(extents[inner])) return false;
    }
    return true;
  }
};

// Loops over the axes outside `inner`, then over those in it, each in `order`.
template <int Slots>
constexpr loop_plan<Slots> plan_loops(const slot_layouts<Slots>& layouts, const dims& extents,
                                      const dims& order, axis_set inner) {
  loop_plan<Slots> plan;
  plan.layouts = layouts;
  if (inner != ~0U) plan.add_section(extents, order, ~inner);
  plan.outer_rank = plan.rank;
  plan.add_section(extents, order, inner);
  return plan;
}

template <int Slots>
struct addresses {
  char* of[Slots];

  [[nodiscard]] ETCH_INLINE addresses advanced(const index_t* byte_strides, index_t steps) const {
    return advanced(byte_strides, steps, std::make_integer_sequence<int, Slots>{});
  }

 private:
  template <int... Slot>
  [[nodiscard]] ETCH_INLINE addresses advanced(const index_t* byte_strides, index_t steps,
                                               std::integer_sequence<int, Slot...> /*all*/) const {
    return {{(of[Slot] + byte_strides[Slot] * steps)...}};
  }
};

template <int Slots, int Rank>
struct loop_nest {
  index_t extent[Rank] = {};
  index_t byte_stride[Rank][Slots] = {};

  // Calls `body(addresses)` for each iteration of the loops From to To, but for loop Except.
  template <int From, int To, int Except = -1, class Body>
  ETCH_INLINE void for_each(const addresses<Slots>& at, Body&& body) const {
    if constexpr (From >= To) {
      body(at);
    } else if constexpr (From == Except) {
      for_each<From + 1, To, Except>(at, body);
    } else {
      for (index_t step = 0; step < extent[From]; ++step) {
        for_each<From + 1, To, Except>(at.advanced(byte_stride[From], step), body);
      }
    }
  }
};

// `strides(slot)` gives a slot's actual strides.
template <int Rank, int Slots, class Strides>
constexpr loop_nest<Slots, Rank> make_nest(const loop_plan<Slots>& plan, const dims& extents,
                                           Strides strides) {
  loop_nest<Slots, Rank> nest;
  for (int loop = 0; loop < Rank; ++loop) {
    nest.extent[loop] = 1;
    // A bounded extent that proves to be 1 has no stride, so the next axis out gives the loop's.
    index_t shortest[Slots] = {};
    for (int axis = 0; axis < extents.rank; ++axis) {
      if (!contains(plan.axes[loop], axis)) continue;
      nest.extent[loop] *= extents[axis];
      for (int slot = 0; slot < Slots && extents[axis] != 1; ++slot) {
        const index_t stride = strides(slot)[axis];
        index_t& best = shortest[slot];
        if (best == 0 || max_of(stride, -stride) < max_of(best, -best)) best = stride;
      }
    }
    for (int slot = 0; slot < Slots; ++slot) {
      nest.byte_stride[loop][slot] = shortest[slot] * plan.layout_of(slot).element_bytes;
    }
  }
  return nest;
}

template <int Rank, int Slots>
ETCH_NOINLINE loop_nest<Slots, Rank> dynamic_nest(const loop_plan<Slots>& plan, const dims& extents,
                                                  const slot<true>* bound) {
  return make_nest<Rank>(plan, extents,
                         [bound](int index) -> const dims& { return bound[index].strides; });
}

// Nodes bound side by side over the axes of Shape. The first is the destination.
template <class Shape, class... Nodes>
struct binding {
  static constexpr int slots = (Nodes::program::slots + ...);
  static constexpr bool dynamic = !Shape::is_static || (Nodes::dynamic || ...);
  static constexpr slot_layouts<slots> layouts = [] {
    slot_layouts<slots> all{};
    slot_layout* next = all.data();
    ((next = stretch_layouts<Nodes>(next, Shape::extents, 0)), ...);
    return all;
  }();

  slot<dynamic> bound[slots];

  // Slot Skip of the last node is left unbound.
  template <int Skip = no_slot, class Context>
  ETCH_INLINE void bind(Context& context, const Nodes&... nodes) {
    bind_each<Skip>(context, std::make_integer_sequence<int, sizeof...(Nodes)>{}, nodes...);
  }

  [[nodiscard]] ETCH_INLINE addresses<slots> start() const {
    return start(std::make_integer_sequence<int, slots>{});
  }

  [[nodiscard]] ETCH_INLINE const dims& strides(int index) const {
    if constexpr (dynamic) {
      return bound[index].strides;
    } else {
      return layouts[static_cast<std::size_t>(index)].strides;
    }
  }

  template <const loop_plan<slots>& Plan>
  static constexpr auto static_nest =
      make_nest<Plan.rank>(Plan, bounds_of(Shape::extents),
                           [](int index) -> const dims& { return Plan.layout_of(index).strides; });

  template <const loop_plan<slots>& Plan>
  [[nodiscard]] ETCH_INLINE decltype(auto) nest([[maybe_unused]] const dims& extents) const {
    if constexpr (dynamic) {
      return dynamic_nest<Plan.rank>(Plan, extents, bound);
    } else {
      return (static_nest<Plan>);
    }
  }

 private:
  template <int Skip, class Context, int... Index>
  ETCH_INLINE void bind_each(Context& context, std::integer_sequence<int, Index...> /*positions*/,
                             const Nodes&... nodes) {
    (bind_stretched<(Index + 1 == sizeof...(Nodes) ? Skip : no_slot)>(
         nodes, context, bound + sum_of_first(Index, Nodes::program::slots...), Shape::rank),
     ...);
  }

  template <int... Slot>
  [[nodiscard]] ETCH_INLINE addresses<slots> start(
      std::integer_sequence<int, Slot...> /*all*/) const {
    return {{bound[Slot].address...}};
  }
};

template <const auto& Plan, int Loop, int Accumulator, int... Slot>
accesses<(Slot == Accumulator ? access::accumulator : Plan.mode(Slot, Loop))...> modes_of_slots(
    std::integer_sequence<int, Slot...>);

// How each slot is reached along one loop.
template <const auto& Plan, int Loop, int Accumulator = no_slot>
using modes_along = decltype(modes_of_slots<Plan, Loop, Accumulator>(
    std::make_integer_sequence<int, static_cast<int>(Plan.layouts.size())>{}));

}  // namespace etch::detail
