// The random operators. Only uniform numbers come from the generator; the rest is element-wise
// work on them, which is vectorised and fuses with its neighbours.
#include <numbers>

#include "lower/registry.hpp"

namespace etch::importer {
namespace {

Value* generator_of(Graph& graph, Builder& builder) {
  if (graph.random_state == nullptr) {
    // In front of everything, since the node that asks may be inside a block.
    Builder front = graph.nodes.empty() ? builder : Builder(graph, graph.nodes.front());
    front.set_origin(nullptr, "generator");
    graph.random_state = front.variable(Variable::Kind::state, {DType::uint64, {2}});
    graph.states.push_back({"generator", graph.random_state});
  }
  return graph.random_state;
}

// Numbers in [0, 1) for a result of `type`: doubles for double, and otherwise floats.
Value* uniform_draws(OnnxNode& node, DType type, const Shape& shape, std::uint32_t stream) {
  Builder& b = node.builder;
  // Each call moves the generator on.
  struct Draw final : Call {
    using Call::Call;
    [[nodiscard]] bool has_effects() const override { return true; }
  };
  const Draw call("random_uniform", {}, {{"stream", std::int64_t{stream}}});
  const TensorType result{type == DType::float64 ? type : DType::float32, shape};
  return b.add_node(call, {generator_of(b.graph(), b)}, result);
}

// The node's own seed picks one of the streams that the model's seed gives.
std::uint32_t stream_of(OnnxNode& node) { return bit_cast<std::uint32_t>(node.real("seed", 0)); }

DType result_type(OnnxNode& node, DType fallback) {
  return type_from_onnx(node.integer("dtype", static_cast<std::int64_t>(fallback)));
}

// The result's type and shape: from the attributes or, for the Like forms, from the input.
TensorType drawn_type(OnnxNode& node) {
  TensorType result = node.inputs().empty()
                          ? TensorType{DType::float32, to_shape(node.integers("shape"))}
                          : *node.input(0);
  result.type = result_type(node, result.type);
  if (!is_floating(result.type)) refuse("the result has to be floating, not {}", result.type);
  return result;
}

Value* scaled(Builder& b, Value* x, double scale, double offset) {
  x = b.multiply(x, scale);
  return offset == 0 ? x : b.add(x, offset);
}

void uniform(OnnxNode& node) {
  Builder& b = node.builder;
  const TensorType drawn = drawn_type(node);
  const DType type = drawn.type;
  const double low = node.real("low");
  Value* draws = uniform_draws(node, type, drawn.shape, stream_of(node));
  node.set_output(b.cast(scaled(b, draws, node.real("high") - low, low), type));
}

// By the Box-Muller transform.
void normal(OnnxNode& node) {
  Builder& b = node.builder;
  const TensorType drawn = drawn_type(node);
  const DType type = drawn.type;
  Value* first = uniform_draws(node, type, drawn.shape, stream_of(node));
  Value* second = uniform_draws(node, type, drawn.shape, stream_of(node));
  Value* radius = b.map(Fn::sqrt, {b.multiply(b.map(Fn::log, {b.subtract(1, first)}), -2)});
  Value* unit = b.multiply(radius, b.map(Fn::cos, {b.multiply(second, 2 * std::numbers::pi)}));
  node.set_output(b.cast(scaled(b, unit, node.real("scale"), node.real("mean")), type));
}

void bernoulli(OnnxNode& node) {
  Builder& b = node.builder;
  Value* chance = b.widened(node.input(0));
  Value* draws = uniform_draws(node, chance->type, chance->shape, stream_of(node));
  node.set_output(b.cast(b.map(Fn::less, {draws, chance}), result_type(node, node.input(0)->type)));
}

void multinomial(OnnxNode& node) {
  Builder& b = node.builder;
  Value* logits = b.widened(node.input(0));
  if (logits->rank() != 2) refuse("the input must be [batch, class]");
  const TensorType result{result_type(node, DType::int32),
                          {logits->shape[0], node.integer("sample_size")}};
  if (result.type != DType::int32 && result.type != DType::int64)
    refuse("the result has to be int32 or int64, not {}", result.type);
  const Call call("pick_classes", {}, {}, returns_status);
  Value* probabilities = b.softmax(logits, {1});
  Value* draws = uniform_draws(node, logits->type, result.shape, stream_of(node));
  node.set_output(b.add_node(call, {probabilities, draws}, result));
}

// The share of the elements that a Dropout drops, as a scalar of `type`.
Value* dropped_share(OnnxNode& node, DType type) {
  Builder& b = node.builder;
  Value* none = b.scalar(type, 0);
  if (node.opset() < 7) return node.flag("is_test") ? none : b.scalar(type, node.real("ratio"));
  if (node.optional_input(2) == nullptr) return none;
  Value* ratio = node.optional_input(1) != nullptr ? b.cast(b.reshape(node.input(1), {}), type)
                                                   : b.scalar(type, 0.5);
  return b.where(b.reshape(node.input(2), {}), ratio, none);
}

void dropout(OnnxNode& node) {
  Builder& b = node.builder;
  for (const char* unused : {"ratio", "consumed_inputs"}) node.ignore(unused);
  const auto stream = static_cast<std::uint32_t>(node.integer("seed", 0));
  Value* x = node.input(0);
  const DType mask_type = node.opset() < 10 ? x->type : DType::boolean;
  Value* ratio = dropped_share(node, x->type == DType::float64 ? x->type : DType::float32);
  if (ratio->constant && ratio->constant->doubles().front() == 0) {
    node.set_output(x);
    if (node.wants(1)) node.set_output(1, b.filled(mask_type, 1, x->shape));
    return;
  }
  Value* valid =
      b.map(Fn::logical_and, {b.map(Fn::greater_equal, {ratio, 0}), b.map(Fn::less, {ratio, 1})});
  b.require_at_most(1, b.read_size(valid, node.source().label() + " valid", {0, 1}, true),
                    "the ratio must be at least 0 and below 1", status::invalid_value);
  Value* kept = b.map(Fn::greater_equal, {uniform_draws(node, x->type, x->shape, stream), ratio});
  Value* factor = b.where(kept, b.divide(1, b.subtract(1, ratio)), 0);
  node.set_output(b.cast(b.multiply(b.widened(x), factor), x->type));
  node.set_output(1, b.cast(kept, mask_type));
}

const Family family("Random", {
                                  {"Bernoulli", bernoulli},
                                  {"Dropout", dropout},
                                  {"Multinomial", multinomial},
                                  {"RandomNormal", normal},
                                  {"RandomNormalLike", normal},
                                  {"RandomUniform", uniform},
                                  {"RandomUniformLike", uniform},
                              });

}  // namespace
}  // namespace etch::importer
