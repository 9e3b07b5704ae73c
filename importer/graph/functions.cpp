// The table of element-wise functions. Constant folding runs the library's own code for each, so it
// gives the same results as the compiled model would.
#include "graph/functions.hpp"

#include <algorithm>
#include <stdexcept>

#include "etch/expr/activation.hpp"
#include "etch/expr/elementary.hpp"
#include "etch/expr/logic.hpp"

namespace etch::importer {

namespace {

template <class F, class T, int... Operand>
void apply_row(void* results, const void* const* operands, const index_t* steps, index_t length) {
  using Result = typename F::template result<T>;
  for (index_t at = 0; at < length; ++at) {
    static_cast<Result*>(results)[at] = fn::invoke<F, Result>(
        static_cast<const std::conditional_t<(Operand < F::conditions), bool, T>*>(
            operands[Operand])[at * steps[Operand]]...);
  }
}

template <class F, int... Operand>
Function::Row row_for(DType type) {
  return with_type(type, []<class T>(T) -> Function::Row {
    if constexpr (F::template accepts<T>) return apply_row<F, T, Operand...>;
    return nullptr;
  });
}

template <class F, int Arity>
constexpr Function entry(Fn id, std::string_view name) {
  constexpr bool is_predicate = std::is_same_v<typename F::template result<float>, bool>;
  constexpr bool on_float_vectors = F::template accepts<float> && F::template vectorised<float> &&
                                    !is_predicate && F::conditions == 0;
  return [&]<int... Operand>(std::integer_sequence<int, Operand...>) {
    return Function{
        id, name, Arity, F::cost, is_predicate, on_float_vectors, row_for<F, Operand...>};
  }(std::make_integer_sequence<int, Arity>{});
}

}  // namespace

const Function& describe(Fn function) {
  static constexpr Function all[] = {
      entry<fn::negate, 1>(Fn::negate, "negate"),
      entry<fn::square, 1>(Fn::square, "square"),
      entry<fn::reciprocal, 1>(Fn::reciprocal, "reciprocal"),
      entry<fn::sqrt, 1>(Fn::sqrt, "sqrt"),
      entry<fn::abs, 1>(Fn::abs, "abs"),
      entry<fn::sign, 1>(Fn::sign, "sign"),
      entry<fn::round, 1>(Fn::round, "round"),
      entry<fn::floor, 1>(Fn::floor, "floor"),
      entry<fn::ceil, 1>(Fn::ceil, "ceil"),
      entry<fn::is_nan, 1>(Fn::is_nan, "is_nan"),
      entry<fn::is_inf, 1>(Fn::is_inf, "is_inf"),
      entry<fn::logical_not, 1>(Fn::logical_not, "logical_not"),
      entry<fn::bitwise_not, 1>(Fn::bitwise_not, "bitwise_not"),
      entry<fn::exp, 1>(Fn::exp, "exp"),
      entry<fn::expm1, 1>(Fn::expm1, "expm1"),
      entry<fn::log, 1>(Fn::log, "log"),
      entry<fn::log1p, 1>(Fn::log1p, "log1p"),
      entry<fn::tanh, 1>(Fn::tanh, "tanh"),
      entry<fn::erf, 1>(Fn::erf, "erf"),
      entry<fn::sin, 1>(Fn::sin, "sin"),
      entry<fn::cos, 1>(Fn::cos, "cos"),
      entry<fn::tan, 1>(Fn::tan, "tan"),
      entry<fn::asin, 1>(Fn::asin, "asin"),
      entry<fn::acos, 1>(Fn::acos, "acos"),
      entry<fn::atan, 1>(Fn::atan, "atan"),
      entry<fn::sinh, 1>(Fn::sinh, "sinh"),
      entry<fn::cosh, 1>(Fn::cosh, "cosh"),
      entry<fn::asinh, 1>(Fn::asinh, "asinh"),
      entry<fn::acosh, 1>(Fn::acosh, "acosh"),
      entry<fn::atanh, 1>(Fn::atanh, "atanh"),
      entry<fn::relu, 1>(Fn::relu, "relu"),
      entry<fn::hard_swish, 1>(Fn::hard_swish, "hard_swish"),
      entry<fn::softsign, 1>(Fn::softsign, "softsign"),
      entry<fn::sigmoid, 1>(Fn::sigmoid, "sigmoid"),
      entry<fn::silu, 1>(Fn::silu, "silu"),
      entry<fn::softplus, 1>(Fn::softplus, "softplus"),
      entry<fn::mish, 1>(Fn::mish, "mish"),
      entry<fn::gelu, 1>(Fn::gelu, "gelu"),
      entry<fn::gelu_tanh, 1>(Fn::gelu_tanh, "gelu_tanh"),
      entry<fn::add, 2>(Fn::add, "add"),
      entry<fn::subtract, 2>(Fn::subtract, "subtract"),
      entry<fn::multiply, 2>(Fn::multiply, "multiply"),
      entry<fn::divide, 2>(Fn::divide, "divide"),
      entry<fn::fmod, 2>(Fn::fmod, "fmod"),
      entry<fn::mod, 2>(Fn::mod, "mod"),
      entry<fn::max, 2>(Fn::max, "max"),
      entry<fn::min, 2>(Fn::min, "min"),
      entry<fn::pow, 2>(Fn::pow, "pow"),
      entry<fn::equal, 2>(Fn::equal, "equal"),
      entry<fn::not_equal, 2>(Fn::not_equal, "not_equal"),
      entry<fn::less, 2>(Fn::less, "less"),
      entry<fn::less_equal, 2>(Fn::less_equal, "less_equal"),
      entry<fn::greater, 2>(Fn::greater, "greater"),
      entry<fn::greater_equal, 2>(Fn::greater_equal, "greater_equal"),
      entry<fn::logical_and, 2>(Fn::logical_and, "logical_and"),
      entry<fn::logical_or, 2>(Fn::logical_or, "logical_or"),
      entry<fn::logical_xor, 2>(Fn::logical_xor, "logical_xor"),
      entry<fn::bitwise_and, 2>(Fn::bitwise_and, "bitwise_and"),
      entry<fn::bitwise_or, 2>(Fn::bitwise_or, "bitwise_or"),
      entry<fn::bitwise_xor, 2>(Fn::bitwise_xor, "bitwise_xor"),
      entry<fn::shift_left, 2>(Fn::shift_left, "shift_left"),
      entry<fn::shift_right, 2>(Fn::shift_right, "shift_right"),
      entry<fn::leaky_relu, 2>(Fn::leaky_relu, "leaky_relu"),
      entry<fn::elu, 2>(Fn::elu, "elu"),
      entry<fn::clip, 3>(Fn::clip, "clip"),
      entry<fn::hard_sigmoid, 3>(Fn::hard_sigmoid, "hard_sigmoid"),
      entry<fn::where, 3>(Fn::where, "where"),
      {Fn::affine, "affine", 0, 0, false, false, nullptr},
      {Fn::zero_below, "zero_below", 0, 0, false, false, nullptr},
      {Fn::scaled_tanh, "scaled_tanh", 0, 0, false, false, nullptr},
      {Fn::replace, "replace", 0, 0, false, false, nullptr},
  };
  static_assert(std::size(all) == static_cast<std::size_t>(Fn::replace) + 1 &&
                std::ranges::is_sorted(all, {}, &Function::id));
  return all[static_cast<int>(function)];
}

Function::Row cast_row(DType from, DType to) {
  return with_type(to, [&]<class To>(To) { return row_for<fn::cast<To>, 0>(from); });
}

Constant fold_rows(Function::Row row, std::span<const Constant* const> operands, DType type,
                   const Integers& shape) {
  Constant result(type, shape);
  // Trailing axes of 1, as a 1x1 filter has, would leave rows of a single element.
  const axis_set units = rules::unit_axes(to_dims(shape));
  std::vector<dims> strides;
  std::vector<index_t> steps;
  for (const Constant* operand : operands) {
    const layout stretched =
        rules::stretched_layout({operand->strides()}, to_dims(operand->shape()), to_dims(shape), 0);
    strides.push_back(rules::without(stretched.strides, units));
    steps.push_back(last_or_zero(strides.back()));
  }
  char* next = result.writable<char>().data();
  std::vector<const void*> starts(operands.size());
  for_each_row(
      rules::without(to_dims(shape), units), strides, [&](const auto& offsets, index_t length) {
        for (std::size_t each = 0; each < operands.size(); ++each) {
          starts[each] =
              operands[each]->bytes().data() + offsets[each] * size_of(operands[each]->type());
        }
        row(next, starts.data(), steps.data(), length);
        next += length * size_of(type);
      });
  return result;
}

}  // namespace etch::importer
