// The library's element-wise functions by name, for folding and for spelling.
#pragma once

#include "base/constant.hpp"

namespace etch::importer {

struct Function {
  // Computes `length` results from operands that are `steps` elements apart.
  using Row = void (*)(void* results, const void* const* operands, const index_t* steps,
                       index_t length);

  std::string_view name;    // in etch::fn
  std::string_view symbol;  // its C++ operator, if it has one
  int arity;
  int cost;
  bool is_predicate;
  bool on_float_vectors;           // takes and gives vectors of floats
  Row (*row_for)(DType operands);  // null for a type that it does not accept
};

const Function& function_named(std::string_view name);
Function::Row cast_row(DType from, DType to);

// Broadcasts `operands` to `shape` and applies `row`.
Constant fold_rows(Function::Row row, std::span<const Constant* const> operands, DType type,
                   const Integers& shape);

}  // namespace etch::importer
