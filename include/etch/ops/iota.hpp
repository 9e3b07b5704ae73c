// Tensors that follow from their shape: counting numbers, and the identity matrix.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/expr/slices.hpp"
#include "etch/expr/storage_order.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The operand lends only its shape.
template <class Like>
struct iota_operator : operator_defaults {
  using value_type = dtype_of<Like>;
  using shape_type = shape_of<Like>;
  template <class Destination>
  static constexpr bool writes_to = is_row_major<Destination>;
  static constexpr index_t scratch(int /*workers*/) { return 0; }
  static dims extents(const Like& like) { return extents_of(like); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Like& like) {
    value_type* const to = locate<value_type>(context, destination).data;
    // A 32-bit counter converts to floats a vector at a time.
    using counter = std::conditional_t<(shape_type::capacity <= INT32_MAX), std::int32_t, index_t>;
    const auto count = static_cast<counter>(like.size());
    for (counter at = 0; at < count; ++at) to[at] = convert<value_type>(at);
  }
};

template <class T, index_t Size>
inline constexpr tensor<T, Size, Size> identity_table = [] {
  tensor<T, Size, Size> table;
  for (index_t at = 0; at < Size; ++at) table.data()[at * Size + at] = T{1};
  return table;
}();

}  // namespace detail

// 0, 1, 2 and so on, in row-major order. It takes one size per bounded extent.
template <class T, index_t... Extents, class... Sizes>
ETCH_INLINE auto iota(Sizes... sizes) {
  const auto like = broadcast<Extents...>(T{}, sizes...);
  using Like = std::remove_const_t<decltype(like)>;
  return detail::computed<detail::iota_operator<Like>, Like>(like);
}

template <class T, index_t Size>
ETCH_INLINE auto identity() {
  static_assert(!is_bounded(Size), "etch: an identity matrix has a static size");
  if constexpr (Size <= 8 && std::is_arithmetic_v<T>) {
    return detail::as_node(detail::identity_table<T, Size>);
  } else {
    return cast<T>(iota<std::int32_t, Size, 1>() == iota<std::int32_t, Size>());
  }
}

}  // namespace etch::ETCH_BUILD
