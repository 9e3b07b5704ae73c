// Batch normalisation folding. A constant factor per output channel moves into the weights of the
// convolution or matrix product before it, and successive constant offsets become one bias.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "graph/elementwise.hpp"
#include "rewrite/exactness.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

// A larger offset loses low bits of what it is added to, and some models add one in order to round.
bool is_small_offset(const Value* value) { return is_constant(value) && is_ordinary(value, 1024); }

// A layer with constant weights, perhaps with a constant added, that nothing else reads.
struct Weighted {
  Node* node = nullptr;
  Value* bias = nullptr;
};

Weighted layer_behind(Value* value) {
  Weighted layer;
  if (const auto [bias, rest] = split_operands(mapped_by(value, Fn::add), is_small_offset);
      bias != nullptr) {
    if (value->sole_user() == nullptr || rest->shape != value->shape) return {};
    layer.bias = bias;
    value = rest;
  }
  if (made_by<Conv>(value) == nullptr && made_by<MatMul>(value) == nullptr) return {};
  if (value->sole_user() == nullptr || !is_constant(value->producer->inputs[1]) ||
      value->producer->inputs[1]->packing != nullptr || !is_floating(value->type))
    return {};
  layer.node = value->producer;
  return layer;
}

// Whether scaling a weight underflows. A large input would make the lost precision visible.
bool underflows(const Value* weights, const Value* factors, const Value* products) {
  const std::vector<double> before = weights->constant->doubles();
  const std::vector<double> after = products->constant->doubles();
  const std::vector<double> by = factors->constant->doubles();
  const std::size_t run = factors->rank() > 1 ? before.size() / by.size() : 1;
  const double least = products->type == DType::float64 ? DBL_MIN : FLT_MIN;
  for (std::size_t index = 0; index < before.size(); ++index) {
    const double factor = std::abs(by[index / run % by.size()]);
    if (std::abs(before[index]) >= least && factor > 0 && std::abs(after[index]) < least)
      return true;
  }
  return false;
}

Value* fold_factor(Builder& b, const Weighted& layer, Value* factor) {
  const Value& result = *layer.node->output();
  Value* weights = layer.node->inputs[1];
  const bool is_conv = layer.node->as<Conv>() != nullptr;
  const int own_axis = (is_conv ? 1 : result.rank() - 1) - (result.rank() - factor->rank());
  const bool per_channel = factor->count() == (own_axis < 0 ? 1 : factor->shape[own_axis]);
  if (!per_channel || !is_ordinary(factor) || !is_ordinary(weights) || !b.may_fold(*weights) ||
      have_few_bits(*weights->constant))
    return nullptr;
  Value* column =
      b.reshape(factor, joined({{factor->count()}, Shape(is_conv ? weights->rank() - 1 : 0, 1)}));
  Value* scaled = b.multiply(weights, column);
  if (!is_constant(scaled) || underflows(weights, column, scaled)) return nullptr;
  scaled->name = weights->name;
  Value* product = b.add_node(layer.node->operation, {layer.node->inputs[0], scaled}, result);
  return layer.bias == nullptr ? product : b.add(product, b.multiply(layer.bias, factor));
}

}  // namespace

void fold_scaling(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    const bool scales = mapped_by(node.output(), Fn::multiply) != nullptr;
    if (!scales && mapped_by(node.output(), Fn::add) == nullptr) return nullptr;
    const auto [constant, value] = split_operands(&node, is_constant);
    if (constant == nullptr || value->shape != node.output()->shape) return nullptr;
    const Weighted layer = layer_behind(value);
    if (layer.node == nullptr || layer.node->region != node.region) return nullptr;
    Builder b(graph, node);
    if (scales) return fold_factor(b, layer, constant);
    if (layer.bias == nullptr || !is_small_offset(constant)) return nullptr;
    const TensorType sum{value->type, b.broadcast_shape(layer.bias->shape, constant->shape)};
    if (sum.bytes() > std::max(layer.bias->bytes(), constant->bytes())) return nullptr;
    return b.add(layer.node->output(), b.add(layer.bias, constant));
  });
}

}  // namespace etch::importer
