// The checks that the quantised operators make of their operands' element types.
#pragma once

#include "etch/ops/weights.hpp"
#include "etch/simd/native.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Context>
using integers_of = typename Context::backend::integers;

template <class T>
inline constexpr bool is_stored = std::is_same_v<T, std::int8_t> || std::is_same_v<T, std::int16_t>;

template <class... Types>
constexpr void not_int8() {
  static_assert(sizeof...(Types) == 0,
                "etch: quantised operators take int8; convert uint8 with quantised::to_signed()");
}

template <class... Operands>
constexpr bool are_bytes() {
  if constexpr (any_ill_formed<Operands...>) {
    return false;
  } else if constexpr (!(std::is_same_v<dtype_of<Operands>, std::int8_t> && ...)) {
    not_int8<dtype_of<Operands>...>();
    return false;
  } else {
    return true;
  }
}

// The same for an operator that also takes int16.
template <class Operand>
constexpr bool are_quantised() {
  if constexpr (is_stored<dtype_of<Operand>>) {
    return true;
  } else {
    return are_bytes<Operand>();
  }
}

}  // namespace etch::ETCH_BUILD::detail
