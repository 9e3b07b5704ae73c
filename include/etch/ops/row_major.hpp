// For operators that take row-major tensors and write to destinations. Their loops see only a
// pointer and run-time extents, so each is compiled once per element type rather than once per
// shape.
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
    return {locate<T>(no_scratch, operand).data, extents_of(operand)};
  } else {
    return {operand.data(), operand.extents()};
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
  return locate<T>(no_scratch, as_node(operand));
}

// Whether `written` shares memory with any of `others`.
template <class T, class... Others>
ETCH_INLINE bool overlaps(const dense_span<T>& written, const dense_span<Others>&... others) {
  const auto bytes = [](const auto& span) {
    return range_of(span.data, element_count(span.extents));
  };
  return element_count(written.extents) > 0 &&
         ((element_count(others.extents) > 0 && bytes(written).overlaps(bytes(others))) || ...);
}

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
