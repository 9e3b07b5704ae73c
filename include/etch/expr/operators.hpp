// The element-wise operators, and `where`.
#pragma once

#include "etch/expr/cast.hpp"
#include "etch/expr/logic.hpp"
#include "etch/expr/map.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The one exception to the dtype rule: a fixed-point number is shifted by a whole number.
template <class F, class A, class B>
ETCH_INLINE auto binary(A&& a, B&& b) {
  using T = dtype_of<described<A>>;
  if constexpr (!is_fixed<T> || !std::is_base_of_v<fn::on_shifted, F>) {
    return make_map<F>(static_cast<A&&>(a), static_cast<B&&>(b));
  } else if constexpr (keeps_dtype_rules<F, stored_as<T>, B>()) {
    if (!is_held_by<stored_as<T>>(b)) fault(status::invalid_value);
    return map_nodes<F, T>(typed_node<T>(static_cast<A&&>(a)), typed_node<stored_as<T>>(static_cast<B&&>(b)));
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

#define ETCH_BINARY(symbol, function)                                                \
  template <class A, class B, detail::if_operands<A, B> = 0>                         \
  ETCH_INLINE auto operator symbol(A&& a, B&& b) {                                   \
    return detail::binary<fn::function>(static_cast<A&&>(a), static_cast<B&&>(b)); \
  }

#define ETCH_COMPOUND(symbol, function)                                           \
  template <class A, class B,                                                     \
            std::enable_if_t<is_expression<A> && detail::is_operand<B>, int> = 0> \
  ETCH_INLINE A&& operator symbol(A&& a, const B& b) {                            \
    a = detail::binary<fn::function>(a, b);                                     \
    return static_cast<A&&>(a);                                                   \
  }
// NOLINTEND(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)

ETCH_UNARY(-, negate)
ETCH_UNARY(!, logical_not)
ETCH_UNARY(~, bitwise_not)

ETCH_BINARY(+, add)
ETCH_BINARY(-, subtract)
ETCH_BINARY(*, multiply)
ETCH_BINARY(/, divide)
ETCH_BINARY(%, fmod)
ETCH_BINARY(&, bitwise_and)
ETCH_BINARY(|, bitwise_or)
ETCH_BINARY(^, bitwise_xor)
ETCH_BINARY(<<, shift_left)
ETCH_BINARY(>>, shift_right)

ETCH_COMPOUND(+=, add)
ETCH_COMPOUND(-=, subtract)
ETCH_COMPOUND(*=, multiply)
ETCH_COMPOUND(/=, divide)
ETCH_COMPOUND(%=, fmod)
ETCH_COMPOUND(&=, bitwise_and)
ETCH_COMPOUND(|=, bitwise_or)
ETCH_COMPOUND(^=, bitwise_xor)
ETCH_COMPOUND(<<=, shift_left)
ETCH_COMPOUND(>>=, shift_right)

ETCH_BINARY(==, equal)
ETCH_BINARY(!=, not_equal)
ETCH_BINARY(<, less)
ETCH_BINARY(<=, less_equal)
ETCH_BINARY(>, greater)
ETCH_BINARY(>=, greater_equal)
ETCH_BINARY(&&, logical_and)
ETCH_BINARY(||, logical_or)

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
