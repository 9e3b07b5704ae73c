// Hand-written assignment with `=`. Unlike `etch::assign`, it checks run-time sizes, copes with a
// destination that overlaps an operand, and takes its scratch memory from the stack.
#pragma once

#include "etch/expr/planned_assign.hpp"
#include "etch/expr/slices.hpp"
#include "etch/expr/staging.hpp"
#include "etch/expr/storage_order.hpp"
#include "etch/expr/try_evaluate.hpp"
#include "etch/expr/unrolled.hpp"
#include "etch/simd/grouped_floats.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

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

// The axes on which a tensor takes the source's size. If their ranks are equal, that includes a
// bounded axis where the source has a static 1: the tensor shrinks, and nothing is broadcast.
constexpr dims adopted_axes(const dims& destination, dims matching) {
  for (int axis = 0; matching.rank == destination.rank && axis < matching.rank; ++axis) {
    if (is_bounded(destination[axis]) && bound_of(destination[axis]) > 0) matching[axis] = axis;
  }
  return matching;
}

// The destination's `current` extents, changed to match a source of `actual` extents.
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

// The temporary has the destination's layout if it can, so that evaluating into either uses the
// same kernel.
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

// The last resort for an overlap. The compiler cannot know whether a statement will overlap, and so
// cannot refuse it. With static shapes it therefore has to work, and takes the stack that it needs,
// even past the limit.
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
      done = try_evaluate<MayAlias>(state, destination, source);
    } else {
      done = with_scratch<bytes>([&](context<simd::native>& state) ETCH_LAMBDA {
        return try_evaluate<MayAlias>(state, destination, source);
      });
    }
    if constexpr (MayAlias && bytes <= stack_scratch_limit &&
                  !buffers_itself<Destination, Source>) {
      if (!done) assign_through_temporary(destination, source);
    }
    static_cast<void>(done);
  }
};

template <class Destination>
inline constexpr bool resizes = false;
template <class T, index_t... Extents>
inline constexpr bool resizes<tensor<T, Extents...>> = !shape<Extents...>::is_static;

template <bool MayAlias, class Destination, class Source>
ETCH_INLINE auto checked_assign(Destination& destination, const Source& source) {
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

}  // namespace etch::ETCH_BUILD
