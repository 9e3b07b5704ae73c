// Activation functions.
#include "ops/elementwise.hpp"
#include "ops/indexing.hpp"

namespace etch::importer {
namespace {

void clip(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const auto limit = [&](std::string_view name, int index) {
    if (node.opset() < 11) return b.scalar(x->type, node.real(name));
    return node.optional_input(index) != nullptr ? b.reshape(node.input(index), {}) : nullptr;
  };
  Value* low = limit("min", 1);
  Value* high = limit("max", 2);
  if (low != nullptr && high != nullptr) return node.set_output(b.map(Fn::clip, {x, low, high}));
  if (low != nullptr) x = b.map(Fn::max, {x, low});
  node.set_output(high != nullptr ? b.map(Fn::min, {x, high}) : x);
}

void parametric_relu(OnnxNode& node) {
  Builder& b = node.builder;
  node.set_output(
      b.map(Fn::leaky_relu, {node.input(0), b.expand(node.input(1), node.input(0)->shape)}));
}

// The entry for an activation with several steps or float attributes. 16-bit floats are computed in
// float, and rounded once.
auto composed(Value* (*steps)(OnnxNode&, Builder&, Value*)) {
  return [steps](OnnxNode& node) {
    Builder& b = node.builder;
    node.set_output(b.cast(steps(node, b, b.widened(node.input(0))), node.input(0)->type));
  };
}

Value* elu(OnnxNode& node, Builder& b, Value* x) { return b.map(Fn::elu, {x, node.real("alpha")}); }

Value* leaky_relu(OnnxNode& node, Builder& b, Value* x) {
  return b.map(Fn::leaky_relu, {x, node.real("alpha")});
}

Value* hard_sigmoid(OnnxNode& node, Builder& b, Value* x) {
  return b.map(Fn::hard_sigmoid, {x, node.real("alpha"), node.real("beta")});
}

Value* scaled_elu(OnnxNode& node, Builder& b, Value* x) {
  return b.multiply(elu(node, b, x), node.real("gamma"));
}

Value* continuous_elu(OnnxNode& node, Builder& b, Value* x) {
  const float alpha = node.real("alpha");
  return b.add(b.map(Fn::relu, {x}),
               b.map(Fn::min, {b.multiply(b.map(Fn::expm1, {b.divide(x, alpha)}), alpha), 0}));
}

Value* swish(OnnxNode& node, Builder& b, Value* x) {
  return b.multiply(x, b.map(Fn::sigmoid, {b.multiply(x, node.real("alpha", 1))}));
}

Value* thresholded_relu(OnnxNode& node, Builder& b, Value* x) {
  return b.where(b.map(Fn::greater, {x, node.real("alpha")}), x, 0);
}

Value* shrink(OnnxNode& node, Builder& b, Value* x) {
  if (!is_floating(x->type)) x = b.cast(x, DType::float64);
  const float bias = node.real("bias");
  const float threshold = node.real("lambd");
  return b.where(b.map(Fn::less, {x, -threshold}), b.add(x, bias),
                 b.where(b.map(Fn::greater, {x, threshold}), b.subtract(x, bias), 0));
}

Fn gelu_form(OnnxNode& node) {
  return node.choice("approximate", {"none", "tanh"}) == "tanh" ? Fn::gelu_tanh : Fn::gelu;
}

void gelu(OnnxNode& node) { mapped(gelu_form(node))(node); }

// An activated gate times the second input.
Value* gated(OnnxNode& node, Builder& b, Value* gate) {
  require_shape(b, node.input(1), gate->shape, "B");
  return b.multiply(gate, b.widened(node.input(1)));
}

Value* gelu_gated(OnnxNode& node, Builder& b, Value* x) {
  return gated(node, b, b.map(gelu_form(node), {x}));
}

Value* swish_gated(OnnxNode& node, Builder& b, Value* x) {
  return gated(node, b, swish(node, b, x));
}

const Family family("Activation", {
                                      {"Celu", composed(continuous_elu)},
                                      {"Clip", clip},
                                      {"Elu", composed(elu)},
                                      {"GeGLU", composed(gelu_gated)},
                                      {"Gelu", gelu},
                                      {"HardSigmoid", composed(hard_sigmoid)},
                                      {"HardSwish", mapped(Fn::hard_swish)},
                                      {"LeakyRelu", composed(leaky_relu)},
                                      {"Mish", mapped(Fn::mish)},
                                      {"PRelu", parametric_relu},
                                      {"Relu", mapped(Fn::relu)},
                                      {"Selu", composed(scaled_elu)},
                                      {"Shrink", composed(shrink)},
                                      {"Sigmoid", mapped(Fn::sigmoid)},
                                      {"Softplus", mapped(Fn::softplus)},
                                      {"Softsign", mapped(Fn::softsign)},
                                      {"SwiGLU", composed(swish_gated)},
                                      {"Swish", composed(swish)},
                                      {"Tanh", mapped(Fn::tanh)},
                                      {"ThresholdedRelu", composed(thresholded_relu)},
                                  });

}  // namespace
}  // namespace etch::importer
