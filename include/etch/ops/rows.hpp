// Depth-first execution, in which consecutive layers run a few rows at a time. A *ring* is a
// circular line buffer: a tensor that holds only the latest rows of a taller one. `etch::rows` in
// window.hpp lets a convolution or a pooling read one, and this file has the rest.
#pragma once

#include "etch/expr/planned_assign.hpp"
#include "etch/expr/slices.hpp"
#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

// The Count rows that a ring holds from `position` on. They may not run past its end, so Count
// should divide both its extent and `position`.
template <index_t Axis, index_t Count, class Ring, detail::if_operands<Ring> = 0>
ETCH_INLINE auto ring_slice(Ring&& ring, index_t position) {
  constexpr index_t held = shape_of<Ring>::extents[rules::from_front(Axis, rank_of<Ring>)];
  static_assert(Count > 0 && held >= Count,
                "etch: a ring has a static number of rows, no fewer than Count");
  const auto slot = static_cast<std::size_t>(position) % static_cast<std::size_t>(held);
  return subrange<Axis, Count>(static_cast<Ring&&>(ring), static_cast<index_t>(slot));
}

// Copies the rows from `first` on of a tensor that has `height` of them, and gives `fill` for those
// outside it. Row r lies in the ring at r + origin, modulo its extent.
template <class Backend, index_t Axis, class Result, class Ring, class T>
void read_rows(Result&& result, const Ring& ring, index_t first, index_t height, index_t origin,
               T fill) {
  constexpr int axis = rules::from_front(Axis, rank_of<Ring>);
  const auto fit = [](const dims& rows, const dims& all) {
    return rules::reduce(rows, only(axis)) == rules::reduce(all, only(axis));
  };
  detail::require_shapes(fit, result, ring);
  const index_t held = max_of(ring.extent(axis), 1);
  index_t slot = (first + origin) % held;
  if (slot < 0) slot += held;
  for (index_t row = 0; row < result.extent(axis); ++row) {
    if (first + row >= 0 && first + row < height) {
      assign<Backend>(subrange<Axis, 1>(result, row), subrange<Axis, 1>(ring, slot), scratch<0>{});
    } else {
      assign<Backend>(subrange<Axis, 1>(result, row), fill, scratch<0>{});
    }
    if (++slot == held) slot = 0;
  }
}

// The address of the first element of a tensor or a view.
template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto* address_of(Operand&& operand) {
  using node = detail::node_of<Operand>;
  static_assert(detail::is_in_memory<node>, "etch: only a tensor or a view has an address");
  struct {
  } no_context;
  return detail::locate<typename node::value_type>(no_context,
                                                   detail::as_node(static_cast<Operand&&>(operand)))
      .data;
}

// The schedule of one stage in a depth-first loop: it makes its block k of rows in iteration
// ("tick") offset + k * period.
struct pace {
  index_t offset;
  index_t period;
  index_t blocks;
};

// Whether a block is due at this tick. If so, `block` says which.
ETCH_INLINE bool is_due(index_t& block, index_t tick, pace stage) {
  if (tick < stage.offset) return false;
  const auto since = static_cast<std::size_t>(tick - stage.offset);
  const auto period = static_cast<std::size_t>(stage.period);
  block = static_cast<index_t>(since / period);
  return since % period == 0 && block < stage.blocks;
}

}  // namespace etch::ETCH_BUILD
