// The element-wise operators and functions, by the names that users write.
#pragma once

#include "etch/expr/activation.hpp"
#include "etch/expr/arithmetic.hpp"
#include "etch/expr/elementary.hpp"
#include "etch/expr/logic.hpp"
#include "etch/expr/map.hpp"

namespace etch::ETCH_BUILD {

// NOLINTBEGIN(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define ETCH_FUNCTION(name)                                                  \
  template <class... Operands, detail::if_operands<Operands...> = 0>         \
  ETCH_INLINE auto name(Operands&&... operands) {                            \
    return detail::make_map<fn::name>(static_cast<Operands&&>(operands)...); \
  }

#define ETCH_UNARY(symbol, function)                            \
  template <class A, detail::if_operands<A> = 0>                \
  ETCH_INLINE auto operator symbol(A&& a) {                     \
    return detail::make_map<fn::function>(static_cast<A&&>(a)); \
  }

#define ETCH_BINARY(symbol, function)                                                \
  template <class A, class B, detail::if_operands<A, B> = 0>                         \
  ETCH_INLINE auto operator symbol(A&& a, B&& b) {                                   \
    return detail::make_map<fn::function>(static_cast<A&&>(a), static_cast<B&&>(b)); \
  }

#define ETCH_COMPOUND(symbol, function)                                           \
  template <class A, class B,                                                     \
            std::enable_if_t<is_expression<A> && detail::is_operand<B>, int> = 0> \
  ETCH_INLINE A&& operator symbol(A&& a, const B& b) {                            \
    a = detail::make_map<fn::function>(a, b);                                     \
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

ETCH_FUNCTION(fmod)
ETCH_FUNCTION(mod)
ETCH_FUNCTION(square)
ETCH_FUNCTION(reciprocal)
ETCH_FUNCTION(sqrt)
ETCH_FUNCTION(abs)
ETCH_FUNCTION(sign)
ETCH_FUNCTION(max)
ETCH_FUNCTION(min)
ETCH_FUNCTION(clip)
ETCH_FUNCTION(round)
ETCH_FUNCTION(floor)
ETCH_FUNCTION(ceil)

ETCH_FUNCTION(is_nan)
ETCH_FUNCTION(is_inf)
ETCH_FUNCTION(logical_xor)

ETCH_FUNCTION(exp)
ETCH_FUNCTION(expm1)
ETCH_FUNCTION(log)
ETCH_FUNCTION(log10)
ETCH_FUNCTION(log1p)
ETCH_FUNCTION(tanh)
ETCH_FUNCTION(erf)
ETCH_FUNCTION(sin)
ETCH_FUNCTION(cos)
ETCH_FUNCTION(tan)
ETCH_FUNCTION(asin)
ETCH_FUNCTION(acos)
ETCH_FUNCTION(atan)
ETCH_FUNCTION(atan2)
ETCH_FUNCTION(sinh)
ETCH_FUNCTION(cosh)
ETCH_FUNCTION(asinh)
ETCH_FUNCTION(acosh)
ETCH_FUNCTION(atanh)
ETCH_FUNCTION(pow)

ETCH_FUNCTION(relu)
ETCH_FUNCTION(leaky_relu)
ETCH_FUNCTION(hard_sigmoid)
ETCH_FUNCTION(hard_swish)
ETCH_FUNCTION(softsign)
ETCH_FUNCTION(sigmoid)
ETCH_FUNCTION(silu)
ETCH_FUNCTION(softplus)
ETCH_FUNCTION(mish)
ETCH_FUNCTION(elu)
ETCH_FUNCTION(gelu)
ETCH_FUNCTION(gelu_tanh)

#undef ETCH_FUNCTION
#undef ETCH_UNARY
#undef ETCH_BINARY
#undef ETCH_COMPOUND

template <class Condition, class Yes, class No, detail::if_operands<Condition, Yes, No> = 0>
ETCH_INLINE auto where(Condition&& condition, Yes&& yes, No&& no) {
  return detail::make_map<fn::where>(
      detail::typed_node<std::decay_t<Condition>>(static_cast<Condition&&>(condition)),
      static_cast<Yes&&>(yes), static_cast<No&&>(no));
}

template <class To, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto cast(Operand&& operand) {
  if constexpr (std::is_same_v<To, dtype_of<Operand>>) {
    return detail::as_node(static_cast<Operand&&>(operand));
  } else {
    return detail::make_map<fn::cast<To>>(static_cast<Operand&&>(operand));
  }
}

}  // namespace etch::ETCH_BUILD
