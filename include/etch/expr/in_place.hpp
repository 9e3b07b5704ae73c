// Element-wise statements whose destination overlaps an operand, and is too large for a temporary.
// Most can do without one, if their elements are visited in the right order:
//
// - If each element reads only memory at or after its own, they go by rising addresses, and in the
//   opposite case by falling ones. That covers a shift, a decimation, and `a - first_row_of(a)`.
// - If an operand is a permutation of the destination, such as its transpose or its reverse, they
//   go around each cycle of that permutation.
#pragma once

#include "etch/expr/aliasing.hpp"
#include "etch/expr/elementwise.hpp"

namespace etch::ETCH_BUILD::detail {

// Slot 0 is the destination, and the loops are in its memory order.
template <class T, int Slots, int Rank>
class in_place_walk {
 public:
  in_place_walk(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                loop_kernel<Slots, Rank>* kernel)
      : nest_(nest), start_(start), kernel_(kernel) {}

  // False, with nothing written, if neither order serves.
  template <bool MayPermute>
  [[nodiscard]] ETCH_NOINLINE bool run(const footprints<Slots>& touched,
                                       const unsigned char* element_bytes) const {
    bool reads_behind = false;
    bool reads_ahead = false;
    int clashing = no_slot;
    bool clash_alike = true;
    for (int slot = 1; slot < Slots; ++slot) {
      if (!touched.clashes(slot, start_)) continue;
      const auto [least, most] = distances_to(slot);
      reads_behind = reads_behind || least < 0;
      reads_ahead = reads_ahead || most + element_bytes[slot] > bytes;
      if (clashing == no_slot) clashing = slot;
      clash_alike = clash_alike && element_bytes[slot] == bytes && are_alike(slot, clashing);
    }
    if (!reads_behind || !reads_ahead) {
      run_by_address(reads_behind);
      return true;
    }
    if (!MayPermute || !clash_alike || !is_permutation(clashing)) return false;
    run_cycles(clashing);
    return true;
  }

 private:
  static constexpr index_t bytes = sizeof(T);
  static constexpr int inner = Rank - 1;
  static constexpr index_t piece = max_of(min_of(stack_scratch_limit / 16, 4096) / bytes, 1);

  static index_t distance(const char* from, const char* to) {
    return static_cast<index_t>(bit_cast<std::uintptr_t>(to) - bit_cast<std::uintptr_t>(from));
  }

  // The least and the most bytes from an element of the destination to what it reads in `slot`.
  [[nodiscard]] std::pair<index_t, index_t> distances_to(int slot) const {
    index_t least = distance(start_.of[0], start_.of[slot]);
    index_t most = least;
    for (int loop = 0; loop < Rank; ++loop) {
      const index_t* const strides = nest_.byte_stride[loop];
      const index_t drift = (strides[slot] - strides[0]) * (nest_.extent[loop] - 1);
      (drift < 0 ? least : most) += drift;
    }
    return {least, most};
  }

  [[nodiscard]] bool are_alike(int slot, int other) const {
    bool alike = start_.of[slot] == start_.of[other];
    for (const auto& strides : nest_.byte_stride) alike = alike && strides[slot] == strides[other];
    return alike;
  }

  // Computes `count` elements of one row into `values`.
  void compute(T* values, addresses<Slots> at, index_t count) const {
    loop_nest<Slots, Rank> part = nest_;
    for (index_t& extent : part.extent) extent = 1;
    part.extent[inner] = count;
    part.byte_stride[inner][0] = bytes;
    at.of[0] = untyped(values);
    kernel_(part, at);
  }

  // The addresses, in all slots, for the destination's `number`th element in order of address.
  [[nodiscard]] addresses<Slots> element(index_t number) const {
    addresses<Slots> at = start_;
    for (int loop = inner; loop >= 0; number /= nest_.extent[loop--])
      at = step(at, loop, number % nest_.extent[loop]);
    return at;
  }

  // Goes along a loop to the position with the `rank`th lowest address.
  [[nodiscard]] addresses<Slots> step(const addresses<Slots>& at, int loop, index_t rank) const {
    const bool falls = nest_.byte_stride[loop][0] < 0;
    return at.advanced(nest_.byte_stride[loop], falls ? nest_.extent[loop] - 1 - rank : rank);
  }

  // A piece of a row at a time, all of which is read before any of it is written.
  void run_by_address(bool falling) const {
    const index_t length = nest_.extent[inner];
    const index_t stride = nest_.byte_stride[inner][0] / bytes;
    const index_t total = nest_.size();
    T values[piece];
    for (index_t done = 0; done < total;) {
      const index_t count = min_of(piece, length - done % length);
      const index_t lowest = falling ? total - done - count : done;
      const addresses<Slots> at = element(stride < 0 ? lowest + count - 1 : lowest);
      compute(values, at, count);
      T* const to = at.template as<T>(0);
      if (stride == 1) {
        __builtin_memcpy(static_cast<void*>(to), values, static_cast<std::size_t>(count * bytes));
      } else {
        for (index_t column = 0; column < count; ++column) to[column * stride] = values[column];
      }
      done += count;
    }
  }

  // Sets `at` to the slots of the element at `address`. False if the destination has none there.
  bool find(addresses<Slots>& at, const char* address) const {
    index_t rest = distance(lowest_, address);
    at = start_;
    for (int loop = 0; loop < Rank && rest >= 0; ++loop) {
      if (nest_.extent[loop] == 1) continue;
      const index_t stride = max_of(nest_.byte_stride[loop][0], -nest_.byte_stride[loop][0]);
      if (rest / stride >= nest_.extent[loop]) return false;
      at = step(at, loop, rest / stride);
      rest %= stride;
    }
    return rest == 0;
  }

  // A view reads no element twice unless it is a broadcast.
  [[nodiscard]] bool is_permutation(int slot) const {
    for (int loop = 0; loop < Rank; ++loop) {
      if (nest_.extent[loop] > 1 && nest_.byte_stride[loop][slot] == 0) return false;
    }
    addresses<Slots> read{};
    for (index_t number = nest_.size(); number-- > 0;) {
      if (!find(read, element(number).of[slot])) return false;
    }
    return true;
  }

  // In-place permutation by following cycles, each from its lowest address. An element is
  // overwritten once the element that reads it has been computed; the cycle's first value is held
  // back until the end.
  void run_cycles(int slot) const {
    for (index_t number = nest_.size(); number-- > 0;) {
      const addresses<Slots> first = element(number);
      addresses<Slots> at = first;
      while (at.of[slot] > first.of[0]) find(at, at.of[slot]);
      if (at.of[slot] != first.of[0]) continue;
      T values[2];
      compute(values, first, 1);
      for (at = first; at.of[slot] != first.of[0]; *at.template as<T>(0) = values[1]) {
        find(at, at.of[slot]);
        compute(values + 1, at, 1);
      }
      *first.template as<T>(0) = values[0];
    }
  }

  const loop_nest<Slots, Rank>& nest_;
  addresses<Slots> start_;
  loop_kernel<Slots, Rank>* kernel_;
  const char* lowest_ = element(0).of[0];
};

template <class Backend, class Destination, class Source>
struct elementwise_in_place {
  using usual = elementwise<Backend, Destination, Source>;
  using bound_type = typename usual::bound_type;
  static constexpr int slots = bound_type::slots;
  // With no tiles, which would leave the destination's order.
  static constexpr elementwise_plan<slots> plan{bound_type::layouts, shape_of<Destination>::extents,
                                                false};
  static constexpr index_t length = Backend::has_caches ? any_length_unrolled : any_length;
  using modes = modes_along<plan, plan.rank - 1>;
  using V = typename elementwise_kernel<Backend, typename usual::program, modes, length, plan.rank,
                                        0, traversal::rows>::V;

  // Most statements walk every operand as they do the destination, and need no code for cycles.
  static constexpr bool may_permute = [] {
    bool differs = bound_type::dynamic;
    for (int slot = 1; slot < slots; ++slot) {
      bool repeats = false;
      for (int loop = 0; loop < plan.rank; ++loop)
        repeats = repeats || plan.mode(slot, loop) == access::broadcast;
      differs = differs || (!repeats && plan.layout_of(slot).strides != plan.layout_of(0).strides);
    }
    return differs;
  }();

  ETCH_INLINE static bool run(const bound_type& bound, const dims& extents) {
    return in_place_walk<dtype_of<Source>, slots, plan.rank>(
               bound.template nest<plan>(extents), bound.start(),
               run_shared_rows<V, typename usual::program, modes, length, slots, plan.rank>)
        .template run<may_permute>(footprints_of(bound, extents), element_sizes_of<bound_type>.of);
  }
};

}  // namespace etch::ETCH_BUILD::detail
