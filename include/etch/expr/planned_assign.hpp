// `etch::assign`, the assignment that generated code uses. It checks shapes and types when it
// compiles, and nothing at run time: the caller has settled sizes, overlaps and scratch beforehand.
// assign.hpp builds `=` on the same parts.
#pragma once

#include "etch/expr/views.hpp"
#include "etch/simd/native.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class Destination, class Source>
constexpr void cannot_assign_shape() {
  static_assert(never<Source>,
                "etch: the expression's shape (second) does not fit the destination's (first)");
}
template <class Destination>
constexpr void cannot_write_to() {
  static_assert(never<Destination>,
                "etch: the destination is const, a broadcast, or a reshape that needs a copy");
}
template <index_t Needed, index_t Available>
constexpr void scratch_too_small() {
  static_assert(Needed <= Available,
                "etch: the expression needs more scratch (first number, in bytes) than there is; "
                "assign its parts to tensors, pass etch::scratch to etch::assign, or raise "
                "ETCH_STACK_SCRATCH_BYTES");
}

// An expression of higher rank may be assigned if its extra axes have extent 1, as in the result of
// a reduction. This gives the destination's axis for each of the source's, or -1 for an extra one.
constexpr dims spread_out(const dims& destination, const dims& source) {
  dims axes = source;
  int next = destination.rank - 1;
  int spare = source.rank - destination.rank;
  for (int axis = source.rank - 1; axis >= 0; --axis) {
    const bool added = spare > 0 && source[axis] == 1 && (next < 0 || destination[next] != 1);
    spare -= added ? 1 : 0;
    axes[axis] = added ? -1 : next--;
  }
  return spare > 0 ? dims{} : axes;
}

template <class Destination, class Source>
inline constexpr dims spread_axes = spread_out(Destination::extents, Source::extents);

template <class Destination, class Source>
constexpr bool shapes_assign() {
  if constexpr (Source::rank <= Destination::rank) {
    return rules::stretches_to(Source::extents, Destination::extents);
  } else if constexpr (spread_axes<Destination, Source>.rank == 0) {
    return false;
  } else {
    using spread = rearrange_map<Destination, shape_from<spread_axes<Destination, Source>>>;
    return rules::stretches_to(Source::extents, spread::declared) &&
           rules::unit_axes(Source::extents) == rules::unit_axes(spread::declared);
  }
}

template <class Destination, class Source>
constexpr bool can_assign() {
  using target = node_of<Destination&>;
  using from = shape_of<described<Source>>;
  if constexpr (!keeps_dtype_rules<fn::on_anything, dtype_of<target>, Destination, Source>()) {
    return false;
  } else if constexpr (!target::writable) {
    cannot_write_to<shape_of<target>>();
    return false;
  } else if constexpr (!shapes_assign<shape_of<target>, from>()) {
    cannot_assign_shape<shape_of<target>, from>();
    return false;
  } else {
    return true;
  }
}

template <class Node>
inline constexpr bool is_reshaped_copy = false;
template <class Source, class Order, class To>
inline constexpr bool
    is_reshaped_copy<remapped<computed<copy_operator<Source, Order>, Source>, reshape_map<To>>> =
        true;

template <class Shape, int Rank>
inline constexpr dims trailing_axes = [] {
  dims axes;
  for (int axis = Shape::rank - Rank; axis < Shape::rank; ++axis) axes.push_back(axis);
  return axes;
}();
template <class Destination, class Source>
inline constexpr bool has_spare_axes =
    rank_of<Destination> > rank_of<Source> &&
    (~rules::unit_axes(shape_of<Destination>::extents) &
     all_axes(max_of(rank_of<Destination> - rank_of<Source>, 0))) == 0;

// Calls `then(destination, source)` with both in the form that `evaluate` takes.
template <class Destination, class Source, class Then>
ETCH_INLINE void align(const Destination& destination, const Source& source, const Then& then) {
  if constexpr (Source::shape_type::rank > Destination::shape_type::rank) {
    align(rearranged<spread_axes<shape_of<Destination>, shape_of<Source>>>(destination), source,
          then);
  } else if constexpr (has_spare_axes<Destination, Source> && Source::scratch(1) > 0) {
    // Without its leading axes of 1, an operator can write straight to the destination.
    align(rearranged<trailing_axes<shape_of<Destination>, rank_of<Source>>>(destination), source,
          then);
  } else if constexpr (is_reshaped_copy<Source>) {
    // Reshaping the destination instead saves the copy.
    const auto& original = get<0>(source.source.operands);
    using from = shape_of<decltype(original)>;
    if constexpr (fills<Destination, Source> && reshapes_as_view<Destination, from>) {
      then(reshaped<from>(destination, extents_of(original)), original);
    } else {
      then(destination, source);
    }
  } else {
    then(destination, source);
  }
}

// Out of line, so that the stack is spent only by assignments that need it, and only meanwhile.
template <index_t Bytes, class Body>
ETCH_NOINLINE auto with_stack_scratch(Body body) {
  alignas(scratch_alignment) unsigned char memory[static_cast<std::size_t>(Bytes)];
  context<simd::native> state{memory, Bytes};
  return body(state);
}

template <index_t Bytes, class Body>
ETCH_INLINE auto with_scratch(Body body) {
  if constexpr (Bytes > stack_scratch_limit) {
    scratch_too_small<Bytes, stack_scratch_limit>();
  }
  if constexpr (Bytes == 0 || Bytes > stack_scratch_limit) {
    context<simd::native> state;
    return body(state);
  } else {
    // Convolutions work in larger, faster pieces when there is room to spare.
    return with_stack_scratch<max_of(Bytes, min_of(Bytes * 4, stack_scratch_limit / 16))>(body);
  }
}

template <class Backend, index_t Bytes>
struct planned_assignment {
  const scratch<Bytes>& space;

  template <class Destination, class Source>
  ETCH_INLINE void operator()(const Destination& destination, const Source& source) const {
    constexpr index_t needed = scratch_to_evaluate<Destination, Source>(Backend::workers);
    if constexpr (needed > Bytes) scratch_too_small<needed, Bytes>();
    context<Backend> state{static_cast<unsigned char*>(space.memory), Bytes, space.workers};
    evaluate(state, destination, source);
  }
};

template <class Node>
decltype(auto) element_at(const Node& node, const dims& indices) {
  using T = dtype_of<Node>;
  check_or_fault(node);
  const auto find = [&](auto& state, auto&& use) {
    binding<shape_of<Node>, Node> bound;
    bound.bind(state, node);
    auto at = bound.start();
    for (int index = 0; index < Node::program::slots; ++index) {
      const slot_layout& declared = Node::layouts[static_cast<std::size_t>(index)];
      const index_t bytes = declared.element_bytes;
      dims strides = declared.strides;
      if constexpr (Node::dynamic) strides = bound.bound[index].strides;
      for (int axis = 0; axis < indices.rank; ++axis) {
        at.of[index] += indices[axis] * strides[axis] * bytes;
      }
    }
    return use(at);
  };
  if constexpr (Node::writable) {
    context<simd::native> state;
    return *find(state,
                 [](const auto& at) { return static_cast<T*>(static_cast<void*>(at.of[0])); });
  } else {
    return with_scratch<Node::scratch(1)>([&](auto& state) {
      return find(state, [](const auto& at) {
        return cursor<typename Node::program, 0, all_broadcast<Node::program::slots>>(at.of,
                                                                                      nullptr)
            .at(0, no_accumulator{});
      });
    });
  }
}

}  // namespace detail

// The scratch that `assign` needs.
template <class Destination, class Source, class Backend = simd::native>
inline constexpr index_t scratch_bytes =
    detail::scratch_to_evaluate<detail::node_of<Destination&>, detail::node_of<const Source&>>(
        Backend::workers);

// Assignment without checks. The sizes must agree, and the destination may overlap an operand only
// where each element is read at the very position at which it is written. See `assign_in_place`.
template <class Backend = simd::native, class Destination, class Source, index_t Bytes = 0>
ETCH_INLINE void assign(Destination&& destination, const Source& source,
                        const scratch<Bytes>& space = {}) {
  if constexpr (detail::can_assign<std::remove_reference_t<Destination>, Source>()) {
    detail::align(detail::as_node(destination), detail::typed_node<dtype_of<Destination>>(source),
                  detail::planned_assignment<Backend, Bytes>{space});
  }
}

// `assign` of a layer whose destination starts at its input's own address. It compiles only if the
// layer reads each row of the input before it writes over it.
template <class Backend = simd::native, class Destination, class Source, index_t Bytes = 0>
ETCH_INLINE void assign_in_place(Destination&& destination, const Source& source,
                                 const scratch<Bytes>& space = {}) {
  static_assert(
      Backend::workers == 1 &&
          Source::operator_type::template keeps_ahead_of_writes<detail::node_of<Destination&>>,
      "etch: this layer cannot work in place; that takes an int8 conv with one worker, between "
      "dense channels_last tensors, whose output rows stay behind the input rows that it has read");
  assign<Backend>(destination, source, space);
}

}  // namespace etch::ETCH_BUILD
