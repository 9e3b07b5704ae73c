// Helpers for the operators that take row-major tensors and write to destinations. Their loops see
// only a pointer and run-time extents, so each is compiled once per element type rather than once
// per shape.
//
// Each such operator checks its destinations' shapes, and that they do not overlap what it reads.
// If it returns a status it reports a failure that way, and otherwise it calls `fault`.
#pragma once

#include "etch/expr/views.hpp"
#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD {

// Stands for an optional operand that is left out.
struct absent {};

}  // namespace etch::ETCH_BUILD

namespace etch::ETCH_BUILD::detail {

template <class T>
struct dense_span {
  T* data;
  dims extents;
  index_t count = element_count(extents);  // a constant where a static shape gives it
};

template <class T, class Operand>
ETCH_INLINE dense_span<T> dense_span_of(Operand& operand) {
  using node_type = node_of<Operand&>;
  static_assert(is_in_memory<node_type> && node_type::scratch(1) == 0 &&
                    rules::is_dense(node_type::layouts[0], shape_of<Operand>::extents),
                "etch: this operator takes row-major tensors or views; assign the expression to a "
                "tensor first");
  context<simd::portable> no_scratch;
  if constexpr (std::is_base_of_v<node_tag, Operand>) {
    check_or_fault(operand);
    return {locate<T>(no_scratch, operand).data, extents_of(operand), operand.size()};
  } else {
    return {operand.data(), operand.extents(), operand.size()};
  }
}

template <class Operand>
ETCH_INLINE auto dense_input(const Operand& operand) {
  return dense_span_of<const dtype_of<Operand>>(operand);
}

template <class Operand>
ETCH_INLINE auto dense_output(Operand& operand) {
  static_assert(node_of<Operand&>::writable, "etch: the destination cannot be written to");
  return dense_span_of<dtype_of<Operand>>(operand);
}

template <class T, class Operand>
ETCH_INLINE const T* optional_data([[maybe_unused]] const Operand& operand) {
  if constexpr (std::is_same_v<Operand, absent>) {
    return nullptr;
  } else {
    return dense_input(operand).data;
  }
}

// For an operand that is in memory with any strides.
template <class T, class Operand>
ETCH_INLINE strided<T> strided_span_of(Operand& operand) {
  static_assert(is_in_memory<node_of<Operand&>> && node_of<Operand&>::scratch(1) == 0,
                "etch: this operator takes tensors or views; assign the expression to a tensor "
                "first");
  context<simd::portable> no_scratch;
  check_or_fault(as_node(operand));
  return locate<T>(no_scratch, as_node(operand));
}

// Whether `written` shares memory with any of `others`.
template <class T, class... Others>
ETCH_INLINE bool overlaps(const dense_span<T>& written, const dense_span<Others>&... others) {
  // It compares differences of addresses. Within one arena those are constants, so the test
  // compiles away.
  const auto starts_within = [](const auto& inner, const auto& outer) ETCH_LAMBDA {
    return inner.count > 0 &&
           bit_cast<std::uintptr_t>(inner.data) - bit_cast<std::uintptr_t>(outer.data) <
               static_cast<std::uintptr_t>(outer.count) * sizeof *outer.data;
  };
  return ((starts_within(written, others) || starts_within(others, written)) || ...);
}

// The same for an operator that can work in place, where the very same elements do not count.
template <class T, class U>
ETCH_INLINE bool overlaps_in_part(const dense_span<T>& written, const dense_span<U>& read) {
  const bool same = sizeof(T) == sizeof(U) && untyped(written.data) == untyped(read.data);
  return !same && overlaps(written, read);
}

// Faults if a dense destination overlaps one of these dense operands.
template <class Output, class... Inputs>
ETCH_INLINE void require_apart(Output& output, const Inputs&... inputs) {
  if (overlaps(dense_output(output), dense_input(inputs)...)) fault(status::invalid_value);
}

// Only the first element of a strided operand is tested for overlap. Its gaps may belong to another
// tensor, so testing the whole range that it spans could give a false alarm.
template <class T>
ETCH_INLINE dense_span<T> first_element(const strided<T>& operand) {
  return {operand.data, {}, min_of(element_count(operand.extents), 1)};
}

template <class... Shapes>
constexpr void shapes_do_not_fit() {
  static_assert(
      never<Shapes...>,
      "etch: the shapes of this function's destinations and operands do not fit together");
}

// Whether `rule` holds of the operands' extents. It is a lambda with no captures, so that static
// shapes which break it do not compile, and those which keep it cost nothing.
template <class Rule, class... Operands>
ETCH_INLINE bool shapes_fit(Rule rule, [[maybe_unused]] const Operands&... operands) {
  if constexpr ((shape_of<Operands>::is_static && ...)) {
    if constexpr (!rule(shape_of<Operands>::extents...)) shapes_do_not_fit<shape_of<Operands>...>();
    return true;
  } else {
    return rule(extents_of(operands)...);
  }
}

template <class Rule, class... Operands>
ETCH_INLINE void require_shapes(Rule rule, const Operands&... operands) {
  if (!shapes_fit(rule, operands...)) fault(status::size_mismatch);
}

inline constexpr auto same_extents = [](const dims& a, const dims& b) { return a == b; };
inline constexpr auto same_count = [](const dims& a, const dims& b) {
  return element_count(a) == element_count(b);
};

// Counts `position` up along `axes`, the last of them fastest. False once it is back at the start.
constexpr bool advance(dims& position, const dims& extents, const dims& axes) {
  for (int level = axes.rank - 1; level >= 0; --level) {
    const index_t axis = axes[level];
    if (++position[axis] < extents[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

// A row-major tensor seen as (outer, one axis, inner).
struct axis_split {
  index_t outer = 1;
  index_t extent = 1;
  index_t inner = 1;
};

constexpr axis_split split_at(const dims& extents, int axis) {
  axis_split split;
  for (int other = 0; other < extents.rank; ++other) {
    (other < axis ? split.outer : other == axis ? split.extent : split.inner) *= extents[other];
  }
  return split;
}

template <class T>
ETCH_INLINE void fill_elements(T* to, T value, index_t count) {
  for (index_t at = 0; at < count; ++at) to[at] = value;
}

template <class T>
ETCH_INLINE void copy_elements(T* to, const T* from, index_t count) {
  if (count == 1) {
    *to = *from;
  } else if (count > 0) {
    __builtin_memcpy(to, from, static_cast<std::size_t>(count) * sizeof(T));
  }
}

}  // namespace etch::ETCH_BUILD::detail
