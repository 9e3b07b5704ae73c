#include "graph/functions.hpp"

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
constexpr Function entry(std::string_view name, std::string_view symbol = {}) {
  constexpr bool is_predicate = std::is_same_v<typename F::template result<float>, bool>;
  constexpr bool on_float_vectors = F::template accepts<float> && F::template vectorised<float> &&
                                    !is_predicate && F::conditions == 0;
  return [&]<int... Operand>(std::integer_sequence<int, Operand...>) {
    return Function{
        name, symbol, Arity, F::cost, is_predicate, on_float_vectors, row_for<F, Operand...>};
  }(std::make_integer_sequence<int, Arity>{});
}

}  // namespace

const Function& function_named(std::string_view name) {
  static constexpr Function all[] = {
      entry<fn::negate, 1>("negate", "-"),
      entry<fn::square, 1>("square"),
      entry<fn::reciprocal, 1>("reciprocal"),
      entry<fn::sqrt, 1>("sqrt"),
      entry<fn::abs, 1>("abs"),
      entry<fn::sign, 1>("sign"),
      entry<fn::round, 1>("round"),
      entry<fn::floor, 1>("floor"),
      entry<fn::ceil, 1>("ceil"),
      entry<fn::is_nan, 1>("is_nan"),
      entry<fn::is_inf, 1>("is_inf"),
      entry<fn::logical_not, 1>("logical_not", "!"),
      entry<fn::bitwise_not, 1>("bitwise_not", "~"),
      entry<fn::exp, 1>("exp"),
      entry<fn::expm1, 1>("expm1"),
      entry<fn::log, 1>("log"),
      entry<fn::log1p, 1>("log1p"),
      entry<fn::tanh, 1>("tanh"),
      entry<fn::erf, 1>("erf"),
      entry<fn::sin, 1>("sin"),
      entry<fn::cos, 1>("cos"),
      entry<fn::tan, 1>("tan"),
      entry<fn::asin, 1>("asin"),
      entry<fn::acos, 1>("acos"),
      entry<fn::atan, 1>("atan"),
      entry<fn::sinh, 1>("sinh"),
      entry<fn::cosh, 1>("cosh"),
      entry<fn::asinh, 1>("asinh"),
      entry<fn::acosh, 1>("acosh"),
      entry<fn::atanh, 1>("atanh"),
      entry<fn::relu, 1>("relu"),
      entry<fn::hard_swish, 1>("hard_swish"),
      entry<fn::softsign, 1>("softsign"),
      entry<fn::sigmoid, 1>("sigmoid"),
      entry<fn::silu, 1>("silu"),
      entry<fn::softplus, 1>("softplus"),
      entry<fn::mish, 1>("mish"),
      entry<fn::gelu, 1>("gelu"),
      entry<fn::gelu_tanh, 1>("gelu_tanh"),
      entry<fn::add, 2>("add", "+"),
      entry<fn::subtract, 2>("subtract", "-"),
      entry<fn::multiply, 2>("multiply", "*"),
      entry<fn::divide, 2>("divide", "/"),
      entry<fn::fmod, 2>("fmod"),
      entry<fn::mod, 2>("mod"),
      entry<fn::max, 2>("max"),
      entry<fn::min, 2>("min"),
      entry<fn::pow, 2>("pow"),
      entry<fn::equal, 2>("equal", "=="),
      entry<fn::not_equal, 2>("not_equal", "!="),
      entry<fn::less, 2>("less", "<"),
      entry<fn::less_equal, 2>("less_equal", "<="),
      entry<fn::greater, 2>("greater", ">"),
      entry<fn::greater_equal, 2>("greater_equal", ">="),
      entry<fn::logical_and, 2>("logical_and", "&&"),
      entry<fn::logical_or, 2>("logical_or", "||"),
      entry<fn::logical_xor, 2>("logical_xor"),
      entry<fn::bitwise_and, 2>("bitwise_and", "&"),
      entry<fn::bitwise_or, 2>("bitwise_or", "|"),
      entry<fn::bitwise_xor, 2>("bitwise_xor", "^"),
      entry<fn::shift_left, 2>("shift_left", "<<"),
      entry<fn::shift_right, 2>("shift_right", ">>"),
      entry<fn::leaky_relu, 2>("leaky_relu"),
      entry<fn::elu, 2>("elu"),
      entry<fn::clip, 3>("clip"),
      entry<fn::hard_sigmoid, 3>("hard_sigmoid"),
      entry<fn::where, 3>("where"),
  };
  for (const Function& function : all) {
    if (function.name == name) return function;
  }
  throw std::logic_error("the library has no function called " + std::string(name));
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
