// The library's element-wise functions as run-time values, and their evaluation for constant
// folding.
#pragma once

#include "base/constant.hpp"

namespace etch::importer {

// The names are those of etch::fn. The last four appear only as attributes of other operations: as
// a recurrent cell's activation, or as a scatter's reduction.
enum class Fn {
  // clang-format off
  negate, square, reciprocal, sqrt, abs, sign, round, floor, ceil, is_nan, is_inf, logical_not,
  bitwise_not, exp, expm1, log, log1p, tanh, erf, sin, cos, tan, asin, acos, atan, sinh, cosh,
  asinh, acosh, atanh, relu, hard_swish, softsign, sigmoid, silu, softplus, mish, gelu, gelu_tanh,
  add, subtract, multiply, divide, fmod, mod, max, min, pow, equal, not_equal, less, less_equal,
  greater, greater_equal, logical_and, logical_or, logical_xor, bitwise_and, bitwise_or,
  bitwise_xor, shift_left, shift_right, leaky_relu, elu, clip, hard_sigmoid, where, affine,
  zero_below, scaled_tanh, replace,
  // clang-format on
};

struct Function {
  // Computes `length` results from operands that are `steps` elements apart.
  using Row = void (*)(void* results, const void* const* operands, const index_t* steps,
                       index_t length);

  Fn id;
  std::string_view name;
  int arity;
  int cost;
  bool is_predicate;
  bool on_float_vectors;           // takes and gives vectors of floats
  Row (*row_for)(DType operands);  // null for a type that it does not accept
};

const Function& describe(Fn function);
inline std::string_view format_as(Fn function) { return describe(function).name; }
Function::Row cast_row(DType from, DType to);

// Broadcasts `operands` to `shape` and applies `row`.
Constant fold_rows(Function::Row row, std::span<const Constant* const> operands, DType type,
                   const Integers& shape);

}  // namespace etch::importer
