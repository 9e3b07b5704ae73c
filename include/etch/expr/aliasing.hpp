// Alias analysis at run time: finds out whether writing a destination could change an element that
// has yet to be read.
#pragma once

#include "etch/expr/loops.hpp"

namespace etch::ETCH_BUILD::detail {

// The range of bytes that a slot touches, relative to its address. `in_step` means that it has the
// destination's strides, so that at the same address each element is read just before it is
// written.
struct footprint {
  index_t below = 0;
  index_t above = 0;
  bool in_step = false;

  [[nodiscard]] ETCH_INLINE address_range at(const char* address) const {
    const auto start = bit_cast<std::uintptr_t>(address);
    return {start + static_cast<std::uintptr_t>(below), start + static_cast<std::uintptr_t>(above)};
  }
};

template <int Slots>
struct footprints {
  footprint of[Slots];

  // Each of `slots` has the `strides` that go with these extents.
  template <class Slot>
  ETCH_NOINLINE constexpr footprints(const dims& extents, const Slot* slots,
                                     const unsigned char* element_bytes)
      : of() {
    for (int slot = 0; slot < Slots && element_count(extents) > 0; ++slot) {
      const index_t bytes = element_bytes[slot];
      of[slot] = {0, bytes, bytes == element_bytes[0] && slots[slot].strides == slots[0].strides};
      for (int axis = 0; axis < extents.rank; ++axis) {
        const index_t reach = slots[slot].strides[axis] * (extents[axis] - 1) * bytes;
        (reach < 0 ? of[slot].below : of[slot].above) += reach;
      }
    }
  }

  // Slot 0 is written. The others, but for Skipped, are read.
  template <int Skipped = no_slot>
  [[nodiscard]] ETCH_INLINE bool clash(const addresses<Slots>& start) const {
    bool found = false;
    ETCH_UNROLL
    for (int slot = 1; slot < Slots; ++slot)
      found = found || (slot != Skipped && clashes(slot, start));
    return found;
  }

  [[nodiscard]] ETCH_INLINE bool clashes(int slot, const addresses<Slots>& start) const {
    return written(start).overlaps(of[slot].at(start.of[slot])) &&
           !(of[slot].in_step && start.of[slot] == start.of[0]);
  }

  [[nodiscard]] ETCH_INLINE address_range written(const addresses<Slots>& start) const {
    return of[0].at(start.of[0]);
  }
};

template <class Shape, class Bound>
inline constexpr footprints<Bound::slots> static_footprints{Shape::extents, Bound::layouts.data(),
                                                            element_sizes_of<Bound>.of};

template <class Shape, class... Nodes>
ETCH_INLINE decltype(auto) footprints_of([[maybe_unused]] const binding<Shape, Nodes...>& bound,
                                         [[maybe_unused]] const dims& extents) {
  using bound_type = binding<Shape, Nodes...>;
  if constexpr (bound_type::dynamic) {
    return footprints<bound_type::slots>(extents, bound.bound, element_sizes_of<bound_type>.of);
  } else {
    return (static_footprints<Shape, bound_type>);
  }
}

}  // namespace etch::ETCH_BUILD::detail
