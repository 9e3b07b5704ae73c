// Lowers ONNX's Attention and related transformer operators to matrix products and softmaxes.
#include "ops/attention.hpp"

#include <cmath>

#include "ops/indexing.hpp"
#include "ops/window.hpp"

namespace etch::importer {

Value* split_heads(Builder& b, Value* x, std::int64_t heads) {
  if (heads < 1) refuse("there are {} heads, but there has to be one", heads);
  const Extent size = floor_div(x->shape[2], heads);
  b.require_equal(size * heads, x->shape[2],
                  fmt::format("{} features do not divide into {} heads", x->shape[2], heads));
  return b.transpose(b.reshape(x, {x->shape[0], x->shape[1], heads, size}), {0, 2, 1, 3});
}

Value* merge_heads(Builder& b, Value* x) {
  const Shape& shape = x->shape;
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value* grouped_product(Builder& b, Value* each, Value* shared) {
  const Shape& shape = each->shape;
  const Extent groups = shared->shape[1];
  if (groups == shape[1]) return b.matmul(each, shared);
  b.require_at_most(1, groups, "there has to be a head of keys and values");
  const Extent members = floor_div(shape[1], groups);
  b.require_equal(members * groups, shape[1],
                  fmt::format("{} heads do not divide into {} groups", shape[1], groups));
  Value* product = b.matmul(b.reshape(each, {shape[0], groups, members, shape[2], shape[3]}),
                            b.unsqueeze(shared, {2}));
  return b.reshape(product, {product->shape[0], shape[1], shape[2], shared->shape[3]});
}

Value* attention_scores(Builder& b, Value* queries, Value* keys, std::optional<float> scale) {
  Value* head_size = b.cast(b.sizes({queries->shape[3]}, {}), queries->type);
  queries = scale ? b.multiply(queries, *scale) : b.divide(queries, b.map(Fn::sqrt, {head_size}));
  return grouped_product(b, queries, b.transpose(keys, {0, 1, 3, 2}));
}

Value* soft_capped(OnnxNode& node, Value* scores) {
  Builder& b = node.builder;
  const float cap = node.real("softcap", 0);
  if (cap < 0) refuse("softcap is {}, but must not be negative", cap);
  return cap == 0 ? scores : b.multiply(b.map(Fn::tanh, {b.divide(scores, cap)}), cap);
}

namespace {

// As (batch, heads, sequence, head size).
Value* by_heads(OnnxNode& node, int index, std::string_view head_count) {
  Value* x = node.input(index);
  if (x->rank() != node.input(0)->rank() || (x->rank() != 3 && x->rank() != 4))
    refuse("Q, K and V need three axes each or four each, but input {} is {}", index, x->text());
  node.ignore(head_count);
  if (x->rank() == 4) return x;
  const std::int64_t heads = node.integer(head_count);
  if (heads < 1) refuse("{} is {}, but must be positive", head_count, heads);
  return split_heads(node.builder, x, heads);
}

// The keys or the values, appended to their cache. The result is also an output of the node.
Value* with_past(OnnxNode& node, int index) {
  Value* present = by_heads(node, index, "kv_num_heads");
  if (Value* past = node.optional_input(index + 3))
    present = node.builder.concat({past, present}, 2);
  if (node.wants(index)) node.set_output(index, present);
  return present;
}

// What the masks add to the scores; null if there are none.
Value* mask_bias(OnnxNode& node, const TensorType& scores) {
  Builder& b = node.builder;
  const Extent& queries = scores.shape[2];
  const Extent& keys = scores.shape[3];
  Value* bias = nullptr;
  const auto keep_only = [&](Value* allowed) {
    bias = b.where(allowed, bias != nullptr ? bias : b.scalar(scores.type, 0), -HUGE_VAL);
  };
  if (Value* mask = node.optional_input(3)) {
    if (mask->type == DType::boolean) {
      keep_only(mask);
    } else {
      bias = b.cast(mask, scores.type);
    }
    // Before opset 24 a last axis of 1 is broadcast, and a shorter one has no other meaning.
    if (node.opset() >= 24 && bias->rank() > 0)
      bias = b.pad(bias, bias->rank() - 1, 0, max_of(keys - bias->shape.back(), 0), -HUGE_VAL);
  }
  Value* key = b.iota(DType::int64, keys);
  Value* past = node.optional_input(4);
  Value* earlier_keys = b.sizes({past != nullptr ? past->shape[2] : 0}, {});
  if (Value* lengths = node.optional_input(6)) {
    if (past != nullptr) refuse("nonpad_kv_seqlen cannot be combined with past_key");
    require_shape(b, lengths, {scores.shape[0]}, "nonpad_kv_seqlen");
    lengths = b.unsqueeze(lengths, {1, 2, 3});
    keep_only(b.map(Fn::less, {key, lengths}));
    earlier_keys = b.subtract(lengths, b.sizes({queries}, {}));
  }
  // For each query, the index of the key that lies `distance` after its own position.
  const auto past_query = [&](std::int64_t distance) {
    Value* own = b.add(b.unsqueeze(b.iota(DType::int64, queries), {1}), earlier_keys);
    return distance == 0 ? own : b.add(own, static_cast<double>(distance));
  };
  const auto window = [&](std::string_view side) {
    const std::int64_t size = node.integer(side, -1);
    if (size < -1) refuse("{} is {}, but must be -1 or more", side, size);
    return std::min<std::int64_t>(size, INT32_MAX);
  };
  if (node.flag("is_causal")) keep_only(b.map(Fn::less_equal, {key, past_query(0)}));
  if (const std::int64_t left = window("left_window_size"); left >= 0)
    keep_only(b.map(Fn::greater_equal, {key, past_query(-left)}));
  if (const std::int64_t right = window("right_window_size"); right >= 0)
    keep_only(b.map(Fn::less_equal, {key, past_query(right)}));
  return bias;
}

// ONNX corrected this operator in 1.23 without a new opset, so an older function body is no guide.
void attention(OnnxNode& node) {
  Builder& b = node.builder;
  const DType type = node.input(0)->type;
  if ((node.optional_input(4) == nullptr) != (node.optional_input(5) == nullptr))
    refuse("past_key and past_value have to be given together");
  Value* queries = b.widened(by_heads(node, 0, "q_num_heads"));
  Value* keys = b.widened(with_past(node, 1));
  Value* values = b.cast(with_past(node, 2), queries->type);
  const std::int64_t shown = node.integer("qk_matmul_output_mode");
  if (shown < 0 || shown > 3) refuse("qk_matmul_output_mode is {}, but must be 0 to 3", shown);
  const auto stage = [&](int number, Value* value) {
    if (number == shown && node.wants(3)) node.set_output(3, b.cast(value, type));
    return value;
  };

  const auto scale = node.has("scale") ? std::optional(node.real("scale")) : std::nullopt;
  Value* scores = stage(1, soft_capped(node, stage(0, attention_scores(b, queries, keys, scale))));
  Value* bias = mask_bias(node, *scores);
  if (bias != nullptr) scores = b.add(scores, b.expand(bias, scores->shape));
  stage(2, scores);

  // The softmax is never narrower than the scores, which are at least floats.
  const bool in_double = node.integer("softmax_precision", 0) == static_cast<int>(DType::float64);
  Value* weights =
      b.cast(b.softmax(in_double ? b.cast(scores, DType::float64) : scores, {3}), scores->type);
  if (bias != nullptr) {
    Value* highest = bias->rank() > 0 ? b.reduce(Reduction::max, bias, {-1}) : bias;
    weights = b.where(b.map(Fn::equal, {highest, -HUGE_VAL}), 0, weights);
  }
  Value* result = b.cast(grouped_product(b, stage(3, weights), values), type);
  node.set_output(node.input(0)->rank() == 3 ? merge_heads(b, result) : result);
}

// A depthwise convolution over the kept steps and the new ones.
void causal_convolution(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* filters = node.input(1);
  if (x->rank() != 3 || filters->rank() != 3) refuse("the input and the weights need three axes");
  rules::window window{1};
  window.axis[0].dilation = checked_count({node.integer("dilation", 1)});
  if (window.axis[0].dilation < 1 || filters->shape[2] == 0)
    refuse("the dilation and the window have to be at least 1");
  const Extent kept = (filters->shape[2] - 1) * window.axis[0].dilation;
  Value* past = node.optional_input(3);
  if (past != nullptr) require_shape(b, past, {x->shape[0], x->shape[1], kept}, "past_state");
  Value* whole = past != nullptr ? b.concat({past, x}, 2) : b.pad(x, 2, kept, 0, 0);
  Value* y = x->shape[2] == 0
                 ? b.widened(x)
                 : b.conv(b.widened(whole), b.widened(filters), window, x->shape[1].constant());
  if (Value* bias = node.optional_input(2)) y = b.add(y, per_channel(b, b.widened(bias), y));
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = b.map(Fn::silu, {y});
  node.set_outputs({b.cast(y, x->type), b.slice(whole, 2, x->shape[2], kept)});
}

void linear_attention(OnnxNode& node) {
  if (const std::int64_t heads = node.integer("v_num_heads", 0);
      heads != 0 && heads != node.integer("kv_num_heads"))
    refuse("a v_num_heads other than kv_num_heads is not supported");
  by_standard_body(node);
}

const Family family("Attention", {
                                     {"Attention", attention},
                                     {"CausalConvWithState", causal_convolution},
                                     {"LinearAttention", linear_attention,
                                      "without v_num_heads or the states of every step"},
                                     {"RotaryEmbedding", by_standard_body},
                                 });

}  // namespace
}  // namespace etch::importer
