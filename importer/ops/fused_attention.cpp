// ONNX Runtime's Attention and MultiHeadAttention.
#include "ops/fused_attention.hpp"

#include <algorithm>

#include "ops/dynamic_quantisation.hpp"
#include "ops/indexing.hpp"

namespace etch::importer {

void require_default(OnnxNode& node, std::string_view name, std::int64_t usual) {
  if (const std::int64_t value = node.integer(name, usual); value != usual)
    refuse("{} = {} is not supported", name, value);
}

void refuse_inputs_from(const OnnxNode& node, int first, const std::vector<std::string>& names) {
  for (int index = first; index < std::ssize(node.inputs()); ++index) {
    if (node.optional_input(index) == nullptr) continue;
    refuse("input {}{} is not supported", index,
           index - first < std::ssize(names) ? fmt::format(" ({})", names[index - first]) : "");
  }
}

Value* of_rank(Value* value, int rank, std::string_view name) {
  if (value->rank() != rank) refuse("{} is {}, but needs {} axes", name, value->text(), rank);
  return value;
}

Value* scaled_scores(OnnxNode& node, Value* queries, Value* keys) {
  const float scale = node.real("scale", 0);
  return attention_scores(node.builder, queries, keys,
                          scale != 0 ? std::optional(scale) : std::nullopt);
}

Value* with_score_bias(Builder& b, Value* scores, Value* bias) {
  if (bias == nullptr) return scores;
  return b.add(scores, b.expand(b.cast(bias, scores->type), scores->shape));
}

namespace {

// Which keys a mask keeps, to broadcast against the scores. A mask of one axis has each sequence's
// end, and then perhaps each one's start.
Value* kept_by(Builder& b, Value* mask, const Shape& scores) {
  if (mask->rank() == 2) return b.unsqueeze(b.map(Fn::greater, {mask, 0}), {1, 2});
  if (mask->rank() == 3) return b.unsqueeze(b.map(Fn::greater, {mask, 0}), {1});
  const Extent& batch = scores[0];
  const bool has_starts = provably_equal(mask->count(), batch * 2);
  if (mask->rank() != 1 || (!has_starts && provably_at_most(batch + 1, mask->count())))
    refuse("the mask is {}: this form of it is not supported", mask->text());
  if (!has_starts) require_shape(b, mask, {batch}, "the mask");
  Value* key = b.iota(mask->type, scores[3]);
  const auto limits = [&](const Extent& first) {
    return b.unsqueeze(b.slice(mask, 0, first, batch), {1, 2, 3});
  };
  Value* kept = b.map(Fn::less, {key, limits(0)});
  if (!has_starts) return kept;
  return b.map(Fn::logical_and, {kept, b.map(Fn::greater_equal, {key, limits(batch)})});
}

struct Heads {
  Value* queries;
  Value* keys;
  Value* values;
  Extent earlier = 0;  // how many keys come from the past

  void put_behind(Builder& b, Value* past_keys, Value* past_values) {
    earlier = of_rank(past_keys, 4, "the past")->shape[2];
    keys = b.concat({b.widened(past_keys), keys}, 2);
    values = b.concat({b.widened(past_values), values}, 2);
  }
};

// The rest of Attention and MultiHeadAttention, whose masks lower a score by a finite amount.
Value* attend(OnnxNode& node, const Heads& heads, Value* mask, Value* bias) {
  Builder& b = node.builder;
  Value* scores = with_score_bias(b, scaled_scores(node, heads.queries, heads.keys), bias);
  const Shape shape = scores->shape;
  Value* penalty = b.scalar(scores->type, node.real("mask_filter_value", -10000));
  if (mask != nullptr)
    scores = with_score_bias(b, scores, b.where(kept_by(b, mask, shape), 0, penalty));
  if (node.flag("unidirectional") && shape[2] != 1) {
    const auto number = [&](const Extent& size) { return b.sizes({size}, {}, DType::int32); };
    Value* query = b.unsqueeze(b.iota(DType::int32, shape[2]), {1});
    Value* last = b.add(query, number(heads.earlier));
    // ONNX Runtime does not mask the last query, which therefore sees any keys past the diagonal.
    if (!provably_at_most(shape[3], heads.earlier + shape[2]))
      last = b.where(b.map(Fn::equal, {query, number(shape[2] - 1)}), number(shape[3]), last);
    scores = b.where(b.map(Fn::less_equal, {b.iota(DType::int32, shape[3]), last}), scores,
                     hidden_score);
  }
  return merge_heads(b, grouped_product(b, b.softmax(scores, {3}), heads.values));
}

// Attention from a projection that holds Q, K and V side by side. The past and the present have the
// keys and the values stacked on their first axis.
void attend_to_projection(OnnxNode& node, Value* projected, Value* mask, Value* past, Value* bias,
                          DType type) {
  Builder& b = node.builder;
  require_default(node, "do_rotary");
  require_default(node, "past_present_share_buffer");
  node.ignore("rotary_embedding_dim");
  const std::int64_t total = of_rank(projected, 3, "the projected input")->shape[2].constant();
  const Integers widths = node.integers("qkv_hidden_sizes", Integers(3, total / 3));
  const auto fits = [&](std::int64_t width) { return width > 0 && width < total; };
  if (widths.size() != 3 || !std::ranges::all_of(widths, fits) ||
      widths[0] + widths[1] + widths[2] != total)
    refuse("the weights' {} columns do not divide into Q, K and V of {}", total, widths);
  const auto part = [&](std::int64_t first, std::int64_t width) {
    return split_heads(b, b.slice(projected, 2, first, width), node.integer("num_heads"));
  };
  Heads heads{part(0, widths[0]), part(widths[0], widths[1]), part(total - widths[2], widths[2])};
  if (past != nullptr) {
    if (of_rank(past, 5, "past")->shape[0] != 2) refuse("past has to stack keys on values");
    Value* past_keys = b.squeeze(b.slice(past, 0, 0, 1), {0});
    heads.put_behind(b, past_keys, b.squeeze(b.slice(past, 0, 1, 1), {0}));
  }
  node.set_output(b.cast(attend(node, heads, mask, bias), type));
  if (!node.wants(1)) return;
  Value* present = b.concat({b.unsqueeze(heads.keys, {0}), b.unsqueeze(heads.values, {0})}, 0);
  node.set_output(1, b.cast(present, type));
}

void attention(OnnxNode& node) {
  Builder& b = node.builder;
  refuse_inputs_from(node, 6, {"past_sequence_length"});
  Value* projected = b.matmul(b.widened(node.input(0)), b.widened(node.input(1)));
  if (Value* bias = node.optional_input(2)) projected = b.add(projected, b.widened(bias));
  attend_to_projection(node, projected, node.optional_input(3), node.optional_input(4),
                       node.optional_input(5), node.input(0)->type);
}

void quantised_attention(OnnxNode& node) {
  Builder& b = node.builder;
  Value* projected = scaled_product(b, node.input(0), {node.input(3), node.optional_input(6)},
                                    node.input(1), {node.input(4), node.optional_input(7)});
  attend_to_projection(node, b.add(projected, b.widened(node.input(2))), node.optional_input(5),
                       node.optional_input(8), nullptr, node.input(2)->type);
}

void multi_head_attention(OnnxNode& node) {
  Builder& b = node.builder;
  refuse_inputs_from(node, 8, {"past_sequence_length", "cache_indirection"});
  if (node.input(0)->rank() == 5 || node.optional_input(2) == nullptr)
    refuse("packed queries, keys and values are not supported");
  const Extent width = of_rank(node.input(0), 3, "query")->shape[2];
  const auto part = [&](int index) {
    Value* x = b.widened(node.input(index));
    // Keys and values that are split already have their bias in them.
    if (x->rank() == 4) return x;
    of_rank(x, 3, "a key or value");
    if (Value* bias = node.optional_input(3)) {
      b.require_at_most(width * index + x->shape[2], of_rank(bias, 1, "bias")->count(),
                        "bias needs a value for each feature of query, key and value");
      x = b.add(x, b.slice(b.widened(bias), 0, width * index, x->shape[2]));
    }
    return split_heads(b, x, node.integer("num_heads"));
  };
  Heads heads{part(0), part(1), part(2)};
  if (node.optional_input(6) != nullptr || node.optional_input(7) != nullptr)
    heads.put_behind(b, node.input(6), node.input(7));
  const DType type = node.input(0)->type;
  Value* result = attend(node, heads, node.optional_input(4), node.optional_input(5));
  node.set_outputs({b.cast(result, type), b.cast(heads.keys, type), b.cast(heads.values, type)});
}

const Family family("Attention", {
                                     {"com.microsoft.Attention", attention,
                                      "without do_rotary or a shared buffer"},
                                     {"com.microsoft.MultiHeadAttention", multi_head_attention,
                                      "without packed inputs or a shared buffer"},
                                     {"com.microsoft.QAttention", quantised_attention,
                                      "without do_rotary or a shared buffer"},
                                 });

}  // namespace
}  // namespace etch::importer
