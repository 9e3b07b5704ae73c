// The two kinds of assignment. `=` checks sizes and aliasing and finds its scratch on the stack.
// `etch::assign` is for planned code, where both have been settled beforehand.
#pragma once

#include "etch/expr/views.hpp"
#include "etch/simd/native.hpp"

namespace etch {

namespace detail {

template <class Destination, class Source>
constexpr void cannot_assign_shape() {
  static_assert(sizeof(Source) == 0,
                "etch: the expression's shape (second) does not fit the destination's (first)");
}
template <class Destination>
constexpr void cannot_write_to() {
  static_assert(sizeof(Destination) == 0,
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
template <class Destination, class Source>
inline constexpr dims spread_axes = [] {
  const dims& from = Destination::extents;
  dims axes = Source::extents;
  int next = from.rank - 1;
  int spare = Source::rank - from.rank;
  for (int axis = Source::rank - 1; axis >= 0; --axis) {
    const bool added = spare > 0 && Source::extents[axis] == 1 && (next < 0 || from[next] != 1);
    spare -= added ? 1 : 0;
    axes[axis] = added ? -1 : next--;
  }
  return spare > 0 ? dims{} : axes;
}();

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

// Calls `then(destination, source)` with both in the form that `evaluate` takes.
template <class Destination, class Source, class Then>
ETCH_INLINE void align(const Destination& destination, const Source& source, Then&& then) {
  if constexpr (rank_of<Source> > rank_of<Destination>) {
    align(rearranged<spread_axes<shape_of<Destination>, shape_of<Source>>>(destination), source,
          then);
  } else if constexpr (is_reshaped_copy<Source> && fills<Destination, Source>) {
    // Reshaping the destination instead saves the copy.
    const auto& original = get<0>(source.source.operands);
    using from = shape_of<decltype(original)>;
    if constexpr (reshapes_as_view<Destination, from>) {
      then(reshaped<from>(destination, extents_of(original)), original);
    } else {
      then(destination, source);
    }
  } else {
    then(destination, source);
  }
}

// The extents that `declared` takes when a source of `actual` extents is assigned to it.
template <class Destination, class Source>
constexpr dims adopted(dims current, const dims& actual) {
  constexpr bool spread = Source::rank > Destination::rank;
  for (int axis = 0; axis < Source::rank; ++axis) {
    index_t own = axis + Destination::rank - Source::rank;
    if constexpr (spread) own = spread_axes<Destination, Source>[axis];
    if (own >= 0 && Source::extents[axis] != 1) current[own] = actual[axis];
  }
  return current;
}

template <class Bound>
ETCH_INLINE address_range range_of_slot(const Bound& bound, int index, const dims& extents) {
  const index_t bytes = Bound::layouts[static_cast<std::size_t>(index)].element_bytes;
  index_t below = 0;
  index_t above = bytes;
  ETCH_UNROLL
  for (int axis = 0; axis < extents.rank; ++axis) {
    const index_t reach = bound.strides(index)[axis] * max_of(extents[axis] - 1, 0) * bytes;
    (reach < 0 ? below : above) += reach;
  }
  const auto start = bit_cast<std::uintptr_t>(bound.bound[index].address);
  return {start + static_cast<std::uintptr_t>(below), start + static_cast<std::uintptr_t>(above)};
}

// Whether writing slot 0 could change an element that another slot has yet to read.
template <class Bound>
ETCH_INLINE bool clashes(const Bound& bound, const dims& extents, int skipped = no_slot) {
  const address_range written = range_of_slot(bound, 0, extents);
  bool found = false;
  ETCH_UNROLL
  for (int index = 1; index < Bound::slots; ++index) {
    const bool in_step = bound.bound[index].address == bound.bound[0].address &&
                         Bound::layouts[static_cast<std::size_t>(index)].element_bytes ==
                             Bound::layouts[0].element_bytes &&
                         bound.strides(index) == bound.strides(0);
    found = found || (index != skipped && !in_step &&
                      written.overlaps(range_of_slot(bound, index, extents)));
  }
  return found;
}

// Evaluates unless the destination clashes with an operand, and says whether it did.
template <class Context, class Destination, class Source>
ETCH_INLINE bool evaluate_if_safe(Context& context, const Destination& destination,
                                  const Source& source) {
  const dims& extents = extents_of(destination);
  if constexpr (runs_directly<Destination, Source>) {
    binding<shape_of<Destination>, Destination> written;
    written.bind(context, destination);
    const address_range range = range_of_slot(written, 0, extents);
    bool unsafe = source.reads(range);
    using first = std::decay_t<decltype(get<0>(source.operands))>;
    if constexpr (Source::operator_type::works_in_place && first::scratch(1) == 0) {
      binding<shape_of<Destination>, Destination, first> both;
      both.bind(context, destination, get<0>(source.operands));
      unsafe = source.operands.apply([&](const auto& /*first*/, const auto&... rest) {
        return (clashes(both, extents) || ... || rest.reads(range));
      });
    }
    if (unsafe) return false;
    source.compute(context, destination);
  } else if constexpr (runs_as_epilogue<Destination, Source>) {
    binding<shape_of<Destination>, Destination, Source> bound;
    bound.template bind<Source::producer>(context, destination, source);
    if (extents_of(source.producing_node()) != extents) fault(status::size_mismatch);
    if (clashes(bound, extents, Source::producer + 1) ||
        source.producing_node().reads(range_of_slot(bound, 0, extents))) {
      return false;
    }
    with_epilogue<Destination, Source>::run(context, bound, source, extents);
  } else {
    binding<shape_of<Destination>, Destination, Source> bound;
    bound.bind(context, destination, source);
    if (clashes(bound, extents)) return false;
    elementwise<Destination, Source>::template run<typename Context::backend>(bound, extents);
  }
  return true;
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

template <class Destination, class Source>
ETCH_NOINLINE void assign_through_temporary([[maybe_unused]] const Destination destination,
                                            [[maybe_unused]] const Source source) {
  using temporary = decltype(copied(source));
  if constexpr (temporary::scratch(1) > stack_scratch_limit) {
    fault(status::no_temporary);
  } else {
    with_scratch<temporary::scratch(1)>([&](auto& state) {
      const temporary copy = copied(source);
      binding<shape_of<Destination>, Destination, temporary> bound;
      bound.bind(state, destination, copy);
      elementwise<Destination, temporary>::template run<simd::native>(bound,
                                                                      extents_of(destination));
    });
  }
}

template <class Node>
ETCH_INLINE void check_or_fault([[maybe_unused]] const Node& node) {
  // A static slice can still have a run-time start, so every node is checked.
  const status outcome = node.check();
  if (outcome != status::ok) fault(outcome);
}

template <class Destination, class Source>
ETCH_INLINE void checked_assign(Destination& destination, const Source& source) {
  if constexpr (can_assign<Destination, Source>()) {
    const auto values = typed_node<dtype_of<Destination>>(source);
    using to = shape_of<Destination>;
    using from = shape_of<decltype(values)>;
    check_or_fault(values);
    if constexpr (!to::is_static || !from::is_static) {
      const dims wanted = adopted<to, from>(extents_of(destination), extents_of(values));
      if constexpr (std::is_same_v<Destination, tensor_for<Destination>> && !to::is_static) {
        // `values` has already taken the old extents, in case it reads the destination.
        for (int axis = 0; axis < to::rank; ++axis) {
          if (!is_bounded(to::extents[axis]) && wanted[axis] != to::extents[axis]) {
            fault(status::size_mismatch);
          }
        }
        destination.set_extents(wanted);
      }
      if (wanted != extents_of(destination)) fault(status::size_mismatch);
    }
    const auto target = as_node(destination);
    check_or_fault(target);
    align(target, values, [](const auto& left, const auto& right) ETCH_LAMBDA {
      using left_type = std::decay_t<decltype(left)>;
      using right_type = std::decay_t<decltype(right)>;
      const bool done = with_scratch<scratch_to_evaluate<left_type, right_type>(1)>(
          [&](auto& state) ETCH_LAMBDA { return evaluate_if_safe(state, left, right); });
      if (!done) assign_through_temporary(left, right);
    });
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
      const index_t bytes = Node::layouts[static_cast<std::size_t>(index)].element_bytes;
      for (int axis = 0; axis < indices.rank; ++axis) {
        at.of[index] += indices[axis] * bound.strides(index)[axis] * bytes;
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
// where each element is read at the very position at which it is written.
template <class Backend = simd::native, class Destination, class Source, index_t Bytes = 0>
ETCH_INLINE void assign(Destination&& destination, const Source& source,
                        const scratch<Bytes>& space = {}) {
  if constexpr (detail::can_assign<std::remove_reference_t<Destination>, Source>()) {
    detail::align(
        detail::as_node(destination), detail::typed_node<dtype_of<Destination>>(source),
        [&](const auto& left, const auto& right) ETCH_LAMBDA {
          constexpr index_t needed =
              detail::scratch_to_evaluate<std::decay_t<decltype(left)>,
                                          std::decay_t<decltype(right)>>(Backend::workers);
          if constexpr (needed > Bytes) detail::scratch_too_small<needed, Bytes>();
          detail::context<Backend> state{static_cast<unsigned char*>(space.memory), Bytes,
                                         space.workers};
          detail::evaluate(state, left, right);
        });
  }
}

}  // namespace etch
