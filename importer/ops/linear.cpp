// Matrix products.
#include "ops/registry.hpp"

namespace etch::importer {
namespace {

void gemm(OnnxNode& node) {
  Builder& b = node.builder;
  const auto matrix = [&](int index, std::string_view transposed) {
    Value* value = node.input(index);
    if (value->rank() != 2) refuse("input {} needs rank 2, but has {}", index, value->rank());
    return b.widened(node.flag(transposed) ? b.transpose(value, {1, 0}) : value);
  };
  const float alpha = node.real("alpha");
  const float beta = node.real("beta");
  // Fractional factors on integer matrices are applied in double.
  const bool exact = is_floating(node.input(0)->type) || (alpha == 1 && (beta == 1 || beta == 0));
  const auto scaled = [&](Value* value, float factor) {
    return b.multiply(exact ? value : b.cast(value, DType::float64), factor);
  };
  Value* left = matrix(0, "transA");
  Value* result = scaled(b.matmul(left, matrix(1, "transB")), alpha);
  if (Value* bias = node.optional_input(2); bias != nullptr && beta != 0) {
    result = b.add(result, b.expand(scaled(b.widened(bias), beta), result->shape));
  }
  node.set_output(b.cast(result, node.input(0)->type));
}

const Family family("Linear algebra",
                    {
                        {"Gemm", gemm},
                        {"MatMul",
                         [](OnnxNode& node) {
                           node.set_output(node.builder.matmul(node.input(0), node.input(1)));
                         }},
                    });

}  // namespace
}  // namespace etch::importer
