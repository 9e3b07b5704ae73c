// Turns a statement's axes into a loop nest. Neighbouring axes are merged into one loop, at compile
// time, wherever every slot's strides allow it.
#pragma once

#include "etch/expr/operand_rules.hpp"

namespace etch::ETCH_BUILD::detail {

// A nest has an outer and an inner section, such as the kept and the reduced axes of a sum. Each
// has a loop even when it has no axis.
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
    const index_t stride = layout_of(slot).strides[axis];
    if (contains(layout_of(slot).dynamic, axis)) {
      return stride == 1 ? access::contiguous_or_broadcast : access::strided;
    }
    return stride == 0 ? access::broadcast : stride == 1 ? access::contiguous : access::strided;
  }

  // A loop's extent, which is bounded if that of any of its axes is.
  [[nodiscard]] constexpr index_t extent(const dims& extents, int loop) const {
    const dims own = rules::reduce(extents, ~axes[loop]);
    return bounded_count(own) > 0 ? upto(element_count(own)) : element_count(own);
  }

  // Whether a slot's next row starts where `length` steps of `loop` end.
  [[nodiscard]] constexpr bool runs_on(int slot, int loop, index_t length) const {
    const slot_layout& each = layout_of(slot);
    return (each.dynamic & (axes[loop - 1] | axes[loop])) == 0 &&
           each.strides[innermost[loop - 1]] == each.strides[innermost[loop]] * length;
  }

  constexpr void swap_loops(int a, int b) {
    const axis_set moved_axes = axes[a];
    const int moved_axis = innermost[a];
    axes[a] = axes[b];
    innermost[a] = innermost[b];
    axes[b] = moved_axes;
    innermost[b] = moved_axis;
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

  template <class T>
  [[nodiscard]] ETCH_INLINE T* as(int slot) const {
    return static_cast<T*>(static_cast<void*>(of[slot]));
  }

  // Calls `f` with each address as an argument.
  template <class F>
  ETCH_INLINE auto apply(F f) const {
    return apply(f, std::make_integer_sequence<int, Slots>{});
  }

 private:
  template <class F, int... Slot>
  ETCH_INLINE auto apply(F f, std::integer_sequence<int, Slot...> /*all*/) const {
    return f(of[Slot]...);
  }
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

  [[nodiscard]] constexpr index_t size() const {
    index_t count = 1;
    for (const index_t each : extent) count *= each;
    return count;
  }

  // Calls `body(addresses)` for each iteration of the loops From to To.
  template <int From, int To, class Body>
  ETCH_INLINE void for_each(const addresses<Slots>& at, Body&& body) const {
    if constexpr (From >= To) {
      body(at);
    } else {
      for (index_t step = 0; step < extent[From]; ++step) {
        for_each<From + 1, To>(at.advanced(byte_stride[From], step), body);
      }
    }
  }
};

// The part of a `loop_plan` that is needed at run time. It is kept small, since it ends up in
// flash.
template <int Slots, int Rank>
struct loop_recipe {
  axis_set axes[Rank] = {};
  unsigned char element_bytes[Slots] = {};

  constexpr explicit loop_recipe(const loop_plan<Slots>& plan) {
    for (int loop = 0; loop < Rank; ++loop) axes[loop] = plan.axes[loop];
    for (int slot = 0; slot < Slots; ++slot) {
      element_bytes[slot] = static_cast<unsigned char>(plan.layout_of(slot).element_bytes);
    }
  }

  // Each of `slots` has the `strides` that go with these extents.
  template <class Slot>
  [[nodiscard]] ETCH_NOINLINE constexpr loop_nest<Slots, Rank> nest(const dims& extents,
                                                                    const Slot* slots) const {
    loop_nest<Slots, Rank> result;
    for (int loop = 0; loop < Rank; ++loop) {
      result.extent[loop] = 1;
      for (int axis = 0; axis < extents.rank; ++axis) {
        if (!contains(axes[loop], axis) || extents[axis] == 1) continue;
        result.extent[loop] *= extents[axis];
        // A bounded extent that proves to be 1 has no stride, so the shortest of the rest is taken.
        for (int slot = 0; slot < Slots; ++slot) {
          const index_t stride = slots[slot].strides[axis] * element_bytes[slot];
          index_t& best = result.byte_stride[loop][slot];
          if (best == 0 || max_of(stride, -stride) < max_of(best, -best)) best = stride;
        }
      }
    }
    return result;
  }
};

template <int Slots, bool Dynamic>
struct bound_slots {
  static constexpr int slots = Slots;
  static constexpr bool dynamic = Dynamic;

  slot<Dynamic> bound[Slots];

  [[nodiscard]] ETCH_INLINE addresses<Slots> start() const {
    return start(std::make_integer_sequence<int, Slots>{});
  }

 private:
  template <int... Slot>
  [[nodiscard]] ETCH_INLINE addresses<Slots> start(
      std::integer_sequence<int, Slot...> /*all*/) const {
    return {{bound[Slot].address...}};
  }
};

// The slots of several nodes, all broadcast to Shape. `bind` fills in their addresses. The first
// node is the destination.
template <class Shape, class... Nodes>
struct binding
    : bound_slots<(Nodes::program::slots + ...), (Nodes::dynamic || ... || !Shape::is_static)> {
  static constexpr auto layouts =
      stretched_slots<binding::slots>({form_of<Nodes>...}, Shape::extents, 0);

  // Slot Skip of the source is left unbound. A destination has no operator in it to skip.
  template <int Skip = no_slot, class Context>
  ETCH_INLINE void bind(Context& context, const Nodes&... nodes) {
    auto* next = this->bound;
    ((nodes.template bind<Skip>(context, next),
      next = pad_strides<Nodes::program::slots, Shape::rank - Nodes::shape_type::rank>(next)),
     ...);
  }

  template <const auto& Plan>
  static constexpr loop_recipe<binding::slots, Plan.rank> recipe{Plan};
  template <const auto& Plan>
  static constexpr auto static_nest =
      loop_recipe<binding::slots, Plan.rank>(Plan).nest(Shape::extents, layouts.data());

  template <const auto& Plan>
  [[nodiscard]] ETCH_INLINE decltype(auto) nest([[maybe_unused]] const dims& extents) const {
    if constexpr (binding::dynamic) {
      return recipe<Plan>.nest(extents, this->bound);
    } else {
      return (static_nest<Plan>);
    }
  }
};

template <int Slots>
struct element_sizes {
  unsigned char of[Slots] = {};

  constexpr explicit element_sizes(const slot_layout* layouts) {
    for (int slot = 0; slot < Slots; ++slot) {
      of[slot] = static_cast<unsigned char>(layouts[slot].element_bytes);
    }
  }
};

// The size of the elements in each slot of a node or a binding.
template <class Owner>
inline constexpr element_sizes<Owner::layouts.size()> element_sizes_of{Owner::layouts.data()};

template <const auto& Plan, int Loop, int Accumulator, int... Slot>
accesses<(Slot == Accumulator ? access::accumulator : Plan.mode(Slot, Loop))...> modes_of_slots(
    std::integer_sequence<int, Slot...>);

// How each slot is reached along one loop.
template <const auto& Plan, int Loop, int Accumulator = no_slot>
using modes_along = decltype(modes_of_slots<Plan, Loop, Accumulator>(
    std::make_integer_sequence<int, static_cast<int>(Plan.layouts.size())>{}));

// Runs `kernel(nest, start)` in one piece per worker, cutting one of the first Loops loops. The
// last of those is cut at whole vectors, so that no element's arithmetic depends on the cut.
template <int Loops, class Context, int Slots, int Rank, class Kernel>
ETCH_NOINLINE void run_split(const Context& context, const loop_nest<Slots, Rank>& nest,
                             const addresses<Slots>& start, int cost, index_t last_granule,
                             const Kernel& kernel) {
  const auto granule = [&](int loop) { return loop == Loops - 1 ? last_granule : 1; };
  const auto pieces = [&](int loop) { return ceil_div(nest.extent[loop], granule(loop)); };
  int cut = 0;
  for (int loop = 1; loop < Loops && pieces(cut) < 4 * Context::backend::workers; ++loop) {
    if (pieces(loop) > pieces(cut)) cut = loop;
  }
  // Moving an element through memory takes about as long as a few multiplications in a tile.
  const float work = static_cast<float>(nest.size()) * static_cast<float>(cost + 4);
  context.split(pieces(cut), work, [&](int /*worker*/, index_t begin, index_t end) {
    if (begin == end) return;
    loop_nest<Slots, Rank> share = nest;
    share.extent[cut] = min_of(end * granule(cut), nest.extent[cut]) - begin * granule(cut);
    kernel(share, start.advanced(nest.byte_stride[cut], begin * granule(cut)));
  });
}

// A multiple of every vector's length, and of a cache line.
inline constexpr index_t split_granule = 64;

}  // namespace etch::ETCH_BUILD::detail
