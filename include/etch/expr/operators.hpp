// The element-wise operators, and `where`.
#pragma once

#include "etch/expr/cast.hpp"
#include "etch/expr/logic.hpp"
#include "etch/expr/map.hpp"
#include "etch/simd/grouped_floats.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The one exception to the dtype rule: a fixed-point number is shifted by a whole number.
template <class F, class A, class B>
ETCH_INLINE auto make_shift(A&& a, B&& b) {
  using T = dtype_of<described<A>>;
  if constexpr (!is_fixed<T>) {
    return make_map<F>(static_cast<A&&>(a), static_cast<B&&>(b));
  } else if constexpr (keeps_dtype_rules<F, stored_as<T>, B>()) {
    if (!is_held_by<stored_as<T>>(b)) fault(status::invalid_value);
    return map_nodes<F, T>(typed_node<T>(static_cast<A&&>(a)),
                           typed_node<stored_as<T>>(static_cast<B&&>(b)));
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// NOLINTBEGIN(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define ETCH_UNARY(symbol, function)                            \
  template <class A, detail::if_operands<A> = 0>                \
  ETCH_INLINE auto operator symbol(A&& a) {                     \
    return detail::make_map<fn::function>(static_cast<A&&>(a)); \
  }

#define ETCH_BINARY(symbol, function, make)                                      \
  template <class A, class B, detail::if_operands<A, B> = 0>                     \
  ETCH_INLINE auto operator symbol(A&& a, B&& b) {                               \
    return detail::make<fn::function>(static_cast<A&&>(a), static_cast<B&&>(b)); \
  }

#define ETCH_COMPOUND(symbol, function, make)                                     \
  template <class A, class B,                                                     \
            std::enable_if_t<is_expression<A> && detail::is_operand<B>, int> = 0> \
  ETCH_INLINE A&& operator symbol(A&& a, const B& b) {                            \
    a = detail::make<fn::function>(a, b);                                         \
    return static_cast<A&&>(a);                                                   \
  }
// NOLINTEND(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)

ETCH_UNARY(-, negate)
ETCH_UNARY(!, logical_not)
ETCH_UNARY(~, bitwise_not)

ETCH_BINARY(+, add, make_map)
ETCH_BINARY(-, subtract, make_map)
ETCH_BINARY(*, multiply, make_map)
ETCH_BINARY(/, divide, make_map)
ETCH_BINARY(%, fmod, make_map)
ETCH_BINARY(&, bitwise_and, make_map)
ETCH_BINARY(|, bitwise_or, make_map)
ETCH_BINARY(^, bitwise_xor, make_map)
ETCH_BINARY(<<, shift_left, make_shift)
ETCH_BINARY(>>, shift_right, make_shift)

ETCH_COMPOUND(+=, add, make_map)
ETCH_COMPOUND(-=, subtract, make_map)
ETCH_COMPOUND(*=, multiply, make_map)
ETCH_COMPOUND(/=, divide, make_map)
ETCH_COMPOUND(%=, fmod, make_map)
ETCH_COMPOUND(&=, bitwise_and, make_map)
ETCH_COMPOUND(|=, bitwise_or, make_map)
ETCH_COMPOUND(^=, bitwise_xor, make_map)
ETCH_COMPOUND(<<=, shift_left, make_shift)
ETCH_COMPOUND(>>=, shift_right, make_shift)

ETCH_BINARY(==, equal, make_map)
ETCH_BINARY(!=, not_equal, make_map)
ETCH_BINARY(<, less, make_map)
ETCH_BINARY(<=, less_equal, make_map)
ETCH_BINARY(>, greater, make_map)
ETCH_BINARY(>=, greater_equal, make_map)
ETCH_BINARY(&&, logical_and, make_map)
ETCH_BINARY(||, logical_or, make_map)

#undef ETCH_UNARY
#undef ETCH_BINARY
#undef ETCH_COMPOUND

template <class Condition, class Yes, class No, detail::if_operands<Condition, Yes, No> = 0>
ETCH_INLINE auto where(Condition&& condition, Yes&& yes, No&& no) {
  return detail::make_map<fn::where>(
      detail::typed_node<std::decay_t<Condition>>(static_cast<Condition&&>(condition)),
      static_cast<Yes&&>(yes), static_cast<No&&>(no));
}

}  // namespace etch::ETCH_BUILD
