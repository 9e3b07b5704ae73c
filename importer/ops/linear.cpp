// Matrix products and determinants.
#include "etch/expr/context.hpp"
#include "ops/products.hpp"

namespace etch::importer {

Value* gemm_of(OnnxNode& node) {
  Builder& b = node.builder;
  const auto matrix = [&](int index, std::string_view transposed) {
    Value* value = node.input(index);
    // From opset 29, A may be a vector or a stack of matrices.
    if (index == 0 && node.opset() >= 29 ? value->rank() == 0 : value->rank() != 2)
      refuse("input {} needs rank 2, but has {}", index, value->rank());
    return b.widened(node.flag(transposed) && value->rank() > 1 ? b.move_axis(value, -1, -2)
                                                                : value);
  };
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  // Factors that an integer type does not hold are applied in double.
  const DType type = node.input(0)->type;
  const auto is_held = [&](float factor) {
    return is_floating(type) || b.scalar(type, factor)->constant->doubles().front() == factor;
  };
  const bool exact = is_held(alpha) && is_held(beta);
  const auto scaled = [&](Value* value, float factor) {
    return b.multiply(exact ? value : b.cast(value, DType::float64), factor);
  };
  Value* left = matrix(0, "transA");
  Value* result = scaled(b.matmul(left, matrix(1, "transB")), alpha);
  if (Value* bias = node.optional_input(2); bias != nullptr && beta != 0) {
    result = b.add(result, b.expand(scaled(b.widened(bias), beta), result->shape));
  }
  return result;
}

namespace {

void gemm(OnnxNode& node) {
  node.set_output(node.builder.cast(gemm_of(node), node.input(0)->type));
}

// Each row is multiplied by the matrices that its indices choose, as in a mixture of experts.
void grouped_matmul(OnnxNode& node) {
  Builder& b = node.builder;
  Value* rows = b.widened(node.input(0));
  Value* groups = node.input(2);
  if (rows->rank() != 2 || node.input(1)->rank() != 3 || groups->rank() != 2 ||
      !is_integral(groups->type))
    refuse("it needs an input of 2 axes, weights of 3 and indices of 2");
  Value* chosen = b.widened(b.gather(node.input(1), groups, 0));
  if (node.flag("transB")) chosen = b.move_axis(chosen, -1, -2);
  Value* result = b.squeeze(b.matmul(b.unsqueeze(rows, {1, 2}), chosen), {2});
  if (Value* bias = node.optional_input(3))
    result = b.add(result, b.expand(b.widened(b.gather(bias, groups, 0)), result->shape));
  node.set_output(b.cast(result, node.input(0)->type));
}

void determinant(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  if (x->rank() < 2) refuse("the input needs at least two axes");
  const Extent size = x->shape.back();
  b.require_equal(x->shape[x->rank() - 2], size,
                  fmt::format("the matrices of {} must be square", x->shape));
  // It works on a copy of each matrix.
  struct Determinant final : Call {
    Determinant() : Call("determinant", {}, {}, {.takes_scratch = true}) {}
    [[nodiscard]] std::int64_t scratch_bytes(const Node& call, const Surroundings& /*around*/,
                                             const Settings& /*settings*/) const override {
      const std::int64_t rows = call.inputs[0]->shape.back().bound();
      return scratch_for<char>(checked_count({rows, rows}) * size_of(call.output()->type));
    }
  };
  Value* result = b.add_node(Determinant(), {x}, {x->type, part_of(x->shape, 0, x->rank() - 2)});
  node.set_output(b.cast(result, node.input(0)->type));
}

const Family family("Linear algebra",
                    {
                        {"Det", determinant},
                        {"Gemm", gemm},
                        {"GroupedMatMul", grouped_matmul, "the chosen matrices are copied"},
                        {"MatMul",
                         [](OnnxNode& node) {
                           node.set_output(node.builder.matmul(node.input(0), node.input(1)));
                         }},
                    });

}  // namespace
}  // namespace etch::importer
