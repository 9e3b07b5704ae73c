// Recognises layer normalisation that an exporter has written out in primitives.
#include "graph/elementwise.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

// The operand of the mean that `value` is, with the mean's axes.
std::pair<Value*, axis_set> mean_of(const Value* value) {
  const Reduce* mean = reduced_by(value, Reduction::mean);
  if (mean == nullptr) return {};
  return {value->producer->inputs[0], mean->axes};
}

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
Value* recognise(Builder& b, const Node& quotient) {
  const Node* centring = mapped_by(quotient.inputs[0], Fn::subtract);
  const Node* root = mapped_by(quotient.inputs[1], Fn::sqrt);
  if (centring == nullptr || root == nullptr || quotient.output()->type != DType::float32)
    return nullptr;
  const auto [epsilon, variance] = split_operands(mapped_by(root->inputs[0], Fn::add), is_number);
  if (epsilon == nullptr) return nullptr;
  Value* x = centring->inputs[0];
  const auto [averaged, axes] = mean_of(centring->inputs[1]);
  const auto [squares, variance_axes] = mean_of(variance);
  if (averaged != x || squares == nullptr || axes != variance_axes ||
      squared_by(squares) != quotient.inputs[0])
    return nullptr;
  const Values inputs{x, b.scalar(x->type, 1), b.scalar(x->type, 0)};
  return b.add_node(LayerNorm(axes, static_cast<float>(*current_number_in(epsilon))), inputs,
                    *quotient.output());
}

// Folds a following constant factor, and then a constant offset, into a norm that has none yet.
Value* absorb(Builder& b, const Node& node, std::size_t position) {
  const auto [constant, normalised] = split_operands(&node, is_constant);
  const LayerNorm* norm = constant != nullptr ? made_by<LayerNorm>(normalised) : nullptr;
  if (norm == nullptr || normalised->sole_user() == nullptr ||
      normalised->shape != node.output()->shape || normalised->producer->region != node.region) {
    return nullptr;
  }
  Values inputs = normalised->producer->inputs;
  if (current_number_in(inputs[2]) != 0.0 || (position == 1 && current_number_in(inputs[1]) != 1.0))
    return nullptr;
  inputs[position] = constant;
  return b.add_node(*norm, inputs, *node.output());
}

}  // namespace

void fuse_layer_norm(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    Builder b(graph, node);
    if (mapped_by(node.output(), Fn::divide) != nullptr) return recognise(b, node);
    if (mapped_by(node.output(), Fn::multiply) != nullptr) return absorb(b, node, 1);
    return mapped_by(node.output(), Fn::add) != nullptr ? absorb(b, node, 2) : nullptr;
  });
}

}  // namespace etch::importer
