// The element-wise functions, by the names that users write.
#pragma once

#include "etch/expr/activation.hpp"
#include "etch/expr/complex_functions.hpp"
#include "etch/expr/operators.hpp"

namespace etch::ETCH_BUILD {

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define ETCH_FUNCTION(name)                                                                    \
  template <class... Operands, detail::if_operands<Operands...> = 0>                           \
  ETCH_INLINE auto name(Operands&&... operands) {                                              \
    return detail::make_map<fn::form_for<fn::name, dtype_of<detail::described<Operands>>...>>( \
        static_cast<Operands&&>(operands)...);                                                 \
  }

ETCH_FUNCTION(fmod)
ETCH_FUNCTION(mod)
ETCH_FUNCTION(square)
ETCH_FUNCTION(reciprocal)
ETCH_FUNCTION(sqrt)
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
ETCH_FUNCTION(log2)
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

ETCH_FUNCTION(conj)
ETCH_FUNCTION(real)
ETCH_FUNCTION(imag)
ETCH_FUNCTION(norm)
ETCH_FUNCTION(arg)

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

template <class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto abs(Operand&& operand) {
  using F = std::conditional_t<is_complex<dtype_of<Operand>>, fn::magnitude, fn::abs>;
  return detail::make_map<F>(static_cast<Operand&&>(operand));
}

}  // namespace etch::ETCH_BUILD
