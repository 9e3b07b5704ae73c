// Softmax of an int8 tensor along one axis, with no floats.
#pragma once

#include "etch/kernels/quantised/softmax.hpp"
#include "etch/ops/quantised/by_rows.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

struct softmax_rows {
  using value_type = std::int8_t;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<std::int32_t> table, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      kernels::int8::softmax_row<Integers, Modes::length, is_contiguous<Modes>>(
          to.data, to.stride, row(1).data, row(1).stride, length, table.entries);
    });
  }
};

}  // namespace detail

namespace quantised {

// `parameters` is the data of what `softmax_for` gives.
template <index_t Axis = -1, class Operand>
ETCH_INLINE auto softmax(Operand&& operand, const std::int32_t* parameters) {
  static_assert(rules::is_axis(Axis, rank_of<Operand>), "etch: the tensor has no such axis");
  return detail::by_rows_of_bytes<detail::softmax_rows, rules::from_front(Axis, rank_of<Operand>)>(
      detail::table_pointer<std::int32_t>{parameters}, static_cast<Operand&&>(operand));
}

}  // namespace quantised

}  // namespace etch::ETCH_BUILD
