// The two kinds of assignment. `=` checks sizes and aliasing and finds its scratch on the stack.
// `etch::assign` is for planned code, where both have been settled beforehand.
#pragma once

#include "etch/expr/unrolled.hpp"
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

// An expression of higher rank may be assigned when it differs only by axes of 1, as the result of
// a reduction does. These are the destination's axes, spread out to that rank.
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

// For each axis of a source, the destination's axis whose size it has to have, or -1.
constexpr dims matched_axes(const dims& destination, dims source, const dims& spread) {
  for (int axis = 0; axis < source.rank; ++axis) {
    const index_t own =
        source.rank > destination.rank ? spread[axis] : axis + destination.rank - source.rank;
    source[axis] = source[axis] == 1 ? -1 : own;
  }
  return source;
}

template <class Destination, class Source>
inline constexpr dims matching_axes =
    matched_axes(Destination::extents, Source::extents, spread_axes<Destination, Source>);

// A tensor of the source's rank also takes its static 1s, wherever its own extent is bounded.
constexpr dims adopted_axes(const dims& destination, dims matching) {
  for (int axis = 0; matching.rank == destination.rank && axis < matching.rank; ++axis) {
    if (is_bounded(destination[axis]) && bound_of(destination[axis]) > 0) matching[axis] = axis;
  }
  return matching;
}

// `current` with the sizes that a source of `actual` extents asks for.
ETCH_NOINLINE inline dims adopted(dims current, const dims& actual, const dims& matching) {
  for (int axis = 0; axis < actual.rank; ++axis) {
    if (matching[axis] >= 0) current[matching[axis]] = actual[axis];
  }
  return current;
}

ETCH_NOINLINE inline bool sizes_match(const dims& current, const dims& actual,
                                      const dims& matching) {
  return adopted(current, actual, matching) == current;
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

// A temporary that is laid out as the destination is lets both ways share their kernels.
template <class Destination, class Source, bool Fills = fills<Destination, Source>>
struct temporary_for {
  using type = basic_view<dtype_of<Source>, shape_of<Source>, row_major_order>;
};
template <class Destination, class Source>
struct temporary_for<Destination, Source, true> {
  using type = basic_view<dtype_of<Source>, shape_of<Destination>, order_in_memory<Destination>>;
};
template <class T, class Shape, class Order, class Source>
struct temporary_for<stored<basic_view<T, Shape, Order>>, Source, true> {
  using type = basic_view<T, Shape, Order>;
};

// Touches a large block of the stack from its top down. If the stack is too small, the first access
// past its end then meets the guard page or the MPU's guard, and not whatever lies beyond that.
ETCH_INLINE void probe_stack(volatile unsigned char* block, index_t bytes) {
  constexpr index_t smallest_guard = ETCH_HOSTED ? 4096 : 32;
  for (index_t at = bytes - 1; at >= 0; at -= smallest_guard) block[at] = 0;
}

// The last resort for an overlap. A statement with static shapes has compiled and has to work, so
// it takes the stack that it needs, even past the limit. Whether it would overlap, and so whether
// to refuse it, is not known when it compiles.
template <class Destination, class Source>
ETCH_NOINLINE void assign_through_temporary([[maybe_unused]] const Destination destination,
                                            [[maybe_unused]] const Source source) {
  using storage = typename temporary_for<Destination, Source>::type;
  using T = dtype_of<storage>;
  constexpr index_t capacity = shape_of<storage>::capacity;
  constexpr index_t bytes =
      scratch_for<T>(capacity) + scratch_to_evaluate<stored<storage>, Source>(1);
  if constexpr (bytes > stack_scratch_limit && !shape_of<storage>::is_static) {
    fault(status::no_temporary);
  } else if constexpr (capacity > 0) {
    alignas(scratch_alignment) unsigned char memory[static_cast<std::size_t>(bytes)];
    if constexpr (bytes > stack_scratch_limit) probe_stack(memory, bytes);
    context<simd::native> state{memory, bytes};
    storage elements(state.take<T>(capacity));
    if constexpr (!shape_of<storage>::is_static) {
      elements.set_extents(fills<Destination, Source> ? extents_of(destination)
                                                      : extents_of(source));
    }
    const stored<storage> temporary(elements);
    evaluate(state, temporary, source);
    evaluate(state, destination, temporary);
  }
}

// Hand-written assignment, once the sizes are known to agree.
template <bool MayAlias>
struct assignment_on_stack {
  template <class Destination, class Source>
  ETCH_INLINE void operator()(const Destination& destination, const Source& source) const {
    constexpr index_t bytes = scratch_to_evaluate<Destination, Source>(1);
    bool done = false;
    if constexpr (bytes == 0) {
      context<simd::native> state;
      done = evaluate<MayAlias>(state, destination, source);
    } else {
      done = with_scratch<bytes>([&](context<simd::native>& state) ETCH_LAMBDA {
        return evaluate<MayAlias>(state, destination, source);
      });
    }
    if constexpr (MayAlias && bytes <= stack_scratch_limit &&
                  !buffers_itself<Destination, Source>) {
      if (!done) assign_through_temporary(destination, source);
    }
    static_cast<void>(done);
  }
};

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

template <class Destination>
inline constexpr bool resizes = false;
template <class T, index_t... Extents>
inline constexpr bool resizes<tensor<T, Extents...>> = !shape<Extents...>::is_static;

template <bool MayAlias, class Destination, class Source>
ETCH_INLINE void checked_assign(Destination& destination, const Source& source) {
  if constexpr (can_assign<Destination, Source>()) {
    const auto values = typed_node<dtype_of<Destination>>(source);
    using to = shape_of<Destination>;
    using from = shape_of<decltype(values)>;
    check_or_fault(values);
    if constexpr (!to::is_static || !from::is_static) {
      if constexpr (resizes<Destination>) {
        // `values` has already taken the old extents, in case it reads the destination.
        static constexpr dims axes = adopted_axes(to::extents, matching_axes<to, from>);
        destination.set_extents(adopted(destination.extents(), extents_of(values), axes));
      } else if (!sizes_match(extents_of(destination), extents_of(values),
                              matching_axes<to, from>)) {
        fault(status::size_mismatch);
      }
    }
    const auto target = as_node(destination);
    check_or_fault(target);
    using unrolled = unrolled_assignment<simd::native>;
    align(target, values,
          std::conditional_t<unrolled::takes<decltype(target), decltype(values)>, unrolled,
                             assignment_on_stack<MayAlias>>{});
  }
}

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

// The back end that `=` uses, such as "portable" or "fma3+avx2".
inline constexpr const char* backend_name = simd::native::name;

// The expression's value, in a tensor of its own.
template <class Source, detail::if_operands<Source> = 0>
ETCH_INLINE tensor_for<Source> eval(const Source& source) {
  return tensor_for<Source>(source);
}

// The one element of an expression that has only one.
template <class Source, detail::if_operands<Source> = 0>
ETCH_INLINE dtype_of<Source> item(const Source& source) {
  return tensor<dtype_of<Source>>(source)();
}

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
