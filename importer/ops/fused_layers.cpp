// The fused operators that ONNX Runtime's optimiser writes. They are lowered to their separate
// parts, and etch's own fusion then applies.
#include "ops/elementwise.hpp"
#include "ops/products.hpp"

namespace etch::importer {
namespace {

// `term` gives the activation's parameters by their positions.
Value* activated(OnnxNode& node, Value* x, const std::function<float(int)>& term) {
  Builder& b = node.builder;
  const std::string name = node.text("activation", "");
  if (name.empty()) return x;
  if (name == "Relu") return b.map(Fn::relu, {x});
  if (name == "Tanh") return b.map(Fn::tanh, {x});
  if (name == "Sigmoid") return b.map(Fn::sigmoid, {x});
  if (name == "Softplus") return b.map(Fn::softplus, {x});
  if (name == "Softsign") return b.map(Fn::softsign, {x});
  if (name == "HardSwish") return b.map(Fn::hard_swish, {x});
  if (name == "LeakyRelu") return b.map(Fn::leaky_relu, {x, term(0)});
  if (name == "Elu") return b.map(Fn::elu, {x, term(0)});
  if (name == "Selu") return b.multiply(b.map(Fn::elu, {x, term(0)}), term(2));
  if (name == "Clip") return b.map(Fn::clip, {x, term(0), term(1)});
  if (name == "HardSigmoid") return b.map(Fn::hard_sigmoid, {x, term(0), term(1)});
  if (name == "ThresholdedRelu") return b.where(b.map(Fn::greater, {x, term(0)}), x, 0);
  if (name == "ScaledTanh") return b.multiply(b.map(Fn::tanh, {b.multiply(x, term(1))}), term(0));
  if (name == "ParametricSoftplus")
    return b.multiply(b.map(Fn::softplus, {b.multiply(x, term(1))}), term(0));
  refuse("activation = {:?} is not supported", name);
}

void fused_conv(OnnxNode& node) {
  Builder& b = node.builder;
  Value* result = convolution_of(node);
  if (Value* residual = node.optional_input(3))
    result = b.add(result, b.expand(b.widened(residual), result->shape));
  const std::vector<float> terms = node.reals("activation_params", std::vector<float>{});
  result = activated(node, result, [&](int index) {
    if (index >= std::ssize(terms)) refuse("activation_params is {}, which is too few", terms);
    return terms[index];
  });
  node.set_output(b.cast(result, node.input(0)->type));
}

void fused_gemm(OnnxNode& node) {
  static constexpr const char* names[] = {"activation_alpha", "activation_beta",
                                          "activation_gamma"};
  for (const char* name : names) node.ignore(name);  // an activation need not take them all
  Value* result =
      activated(node, gemm_of(node), [&](int index) { return node.real(names[index]); });
  node.set_output(node.builder.cast(result, node.input(0)->type));
}

void fused_matmul(OnnxNode& node) {
  Builder& b = node.builder;
  const auto matrix = [&](int index, std::string_view turned, std::string_view batches_turned) {
    Value* x = b.widened(node.input(index));
    if (node.flag(batches_turned)) {
      if (x->rank() < 3) refuse("{} needs at least three axes", batches_turned);
      x = b.move_axis(x, 0, -2);
    }
    return node.flag(turned) && x->rank() > 1 ? b.move_axis(x, -1, -2) : x;
  };
  Value* left = matrix(0, "transA", "transBatchA");
  Value* product = b.matmul(left, matrix(1, "transB", "transBatchB"));
  node.set_output(b.cast(b.multiply(product, node.real("alpha", 1)), node.input(0)->type));
}

Value* with_bias(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  Value* bias = node.optional_input(1);
  return bias != nullptr ? b.add(x, b.expand(b.widened(bias), x->shape)) : x;
}

void bias_gelu(OnnxNode& node) {
  node.set_output(
      node.builder.cast(node.builder.map(Fn::gelu, {with_bias(node)}), node.input(0)->type));
}

void fast_gelu(OnnxNode& node) {
  node.set_output(
      node.builder.cast(node.builder.map(Fn::gelu_tanh, {with_bias(node)}), node.input(0)->type));
}

void quick_gelu(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  Value* gate = b.map(Fn::sigmoid, {b.multiply(x, node.real("alpha", 1.702F))});
  node.set_output(b.cast(b.multiply(x, gate), node.input(0)->type));
}

const Family family("Fused layers", {
                                        {"com.microsoft.BiasGelu", bias_gelu},
                                        {"com.microsoft.FastGelu", fast_gelu},
                                        {"com.microsoft.FusedConv", fused_conv},
                                        {"com.microsoft.FusedGemm", fused_gemm},
                                        {"com.microsoft.FusedMatMul", fused_matmul},
                                        {"com.microsoft.Gelu", mapped(Fn::gelu)},
                                        {"com.microsoft.QuickGelu", quick_gelu},
                                    });

}  // namespace
}  // namespace etch::importer
