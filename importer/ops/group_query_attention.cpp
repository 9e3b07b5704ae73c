// ONNX Runtime's GroupQueryAttention, and the rotary embedding that it has inside or in front.
#include <array>

#include "ops/fused_attention.hpp"
#include "ops/indexing.hpp"

namespace etch::importer {
namespace {

// Rotary position embedding: rotates pairs of each head's first features by the angles for
// `positions`, which are (batch or 1, sequence).
Value* rotated(Builder& b, Value* heads, Value* positions, Value* cosines, Value* sines,
               bool interleaved) {
  const Extent pairs = of_rank(cosines, 2, "cos_cache")->shape[1];
  require_shape(b, sines, cosines->shape, "sin_cache");
  const Extent size = heads->shape[3];
  b.require_at_most(pairs * 2, size, fmt::format("a head of {} has no {} pairs", size, pairs));
  const auto member = [&](int second) {
    return interleaved ? b.slice(heads, 3, second, pairs, 2)
                       : b.slice(heads, 3, pairs * second, pairs);
  };
  Value* first = member(0);
  Value* second = member(1);
  const auto looked_up = [&](Value* table) {
    return b.expand(b.unsqueeze(b.cast(b.gather(table, positions, 0), heads->type), {1}),
                    first->shape);
  };
  Value* cosine = looked_up(cosines);
  Value* sine = looked_up(sines);
  Values parts{b.subtract(b.multiply(first, cosine), b.multiply(second, sine)),
               b.add(b.multiply(second, cosine), b.multiply(first, sine))};
  if (interleaved) {
    Value* woven = b.concat({b.unsqueeze(parts[0], {4}), b.unsqueeze(parts[1], {4})}, 4);
    parts = {b.reshape(woven, joined({part_of(heads->shape, 0, 3), {pairs * 2}}))};
  }
  parts.push_back(b.slice(heads, 3, pairs * 2, size - pairs * 2));
  return b.concat(parts, 3);
}

void rotary_embedding(OnnxNode& node) {
  Builder& b = node.builder;
  require_default(node, "is_packed_batching");
  if (node.real("scale", 1) != 1) refuse("a scale other than 1 is not supported");
  Value* x = b.widened(node.input(0));
  const std::int64_t cached = 2 * of_rank(node.input(2), 2, "cos_cache")->shape[1].constant();
  const std::int64_t turned = node.integer("rotary_embedding_dim", 0);
  if (cached == 0) refuse("cos_cache has no columns");
  // Given a wider cache, ONNX Runtime reads it with the narrower row length, and so takes the
  // angles of the wrong positions. No model can intend that.
  if (turned != 0 && turned != cached)
    refuse("rotary_embedding_dim is {}, so cos_cache needs half as many columns, but has {}",
           turned, cached / 2);
  const std::int64_t count = node.integer("num_heads", 0);
  Value* heads = x;
  if (x->rank() != 4) {
    const std::int64_t features = of_rank(x, 3, "the input")->shape[2].constant();
    heads = split_heads(b, x, turned != 0 ? count : features / cached);
  }
  Value* positions = node.input(1);
  if (positions->rank() < 2) {
    Value* steps = b.unsqueeze(b.iota(positions->type, heads->shape[2]), {0});
    positions = b.add(b.reshape(positions, {}), steps);
  }
  Value* result = rotated(b, heads, of_rank(positions, 2, "position_ids"), node.input(2),
                          node.input(3), node.flag("interleaved"));
  node.set_output(b.cast(x->rank() == 4 ? result : merge_heads(b, result), node.input(0)->type));
}

// Each sequence of the batch has its own length, and its cache may have room to spare.
class GroupQuery {
 public:
  explicit GroupQuery(OnnxNode& node) : node_(node), b_(node.builder) {
    const Shape shape = of_rank(node.input(0), 3, "query")->shape;
    steps_ = shape[1];
    if (Value* past = node.optional_input(3)) stored_ = of_rank(past, 4, "past_key")->shape[2];
    const Shape totals = node.sizes_input(6, 1, (stored_ + steps_).bound());
    if (totals.size() != 1) refuse("total_sequence_length needs exactly one element");
    room_ = max_of(totals[0], stored_);
    is_prompt_ = b_.cast(size(is_equal(totals[0], steps_)), DType::boolean);
    lengths_ = b_.add(b_.reshape(b_.cast(node.input(5), DType::int32), {shape[0], 1}), 1);
    earlier_ = b_.where(is_prompt_, 0, b_.subtract(lengths_, size(steps_)));
    positions_ = b_.add(earlier_, b_.iota(DType::int32, steps_));
  }

  void lower() {
    auto [queries, new_keys, new_values] = read_heads();
    const bool interleaved = node_.flag("rotary_interleaved");
    if (node_.flag("do_rotary")) {
      Value* positions = rotary_positions();
      for (Value** each : {&queries, &new_keys})
        *each = rotated(b_, *each, positions, node_.input(7), node_.input(8), interleaved);
    }
    Value* keys = cache(3, new_keys);
    Value* values = cache(4, new_values);
    Value* scores = soft_capped(node_, scaled_scores(node_, queries, b_.widened(keys)));
    if (Value* bias = node_.optional_input(10)) {
      const Extent given = of_rank(bias, 4, "attention_bias")->shape[3];
      scores = with_score_bias(b_, scores, b_.pad(bias, 3, 0, room_ - given, 0));
    }
    Value* weights = softmax_with_sink(b_.where(visible(), scores, hidden_score));
    Value* result = merge_heads(b_, grouped_product(b_, weights, b_.widened(values)));
    node_.set_outputs({b_.cast(result, node_.input(0)->type), keys, values});
  }

 private:
  [[nodiscard]] Value* size(const Extent& extent) const {
    return b_.sizes({extent}, {}, DType::int32);
  }

  std::array<Value*, 3> read_heads() {
    const std::int64_t each = checked_count({node_.integer("num_heads")});
    const std::int64_t shared = checked_count({node_.integer("kv_num_heads")});
    const auto split = [&](int index, std::int64_t count) {
      return split_heads(b_, b_.widened(of_rank(node_.input(index), 3, "a key or value")), count);
    };
    if (node_.optional_input(1) != nullptr || node_.optional_input(2) != nullptr)
      return {split(0, each), split(1, shared), split(2, shared)};
    Value* all = split(0, each + 2 * shared);
    return {b_.slice(all, 1, 0, each), b_.slice(all, 1, each, shared),
            b_.slice(all, 1, each + shared, shared)};
  }

  // A prompt counts on from the first of the given positions.
  [[nodiscard]] Value* rotary_positions() const {
    if (node_.optional_input(9) == nullptr) return positions_;
    Value* given = b_.cast(of_rank(node_.input(9), 2, "position_ids"), DType::int32);
    require_shape(b_, given, positions_->shape, "position_ids");
    Value* first = b_.gather(b_.reshape(given, {given->count()}), b_.integers({0}), 0);
    return b_.where(is_prompt_, b_.add(positions_, first), given);
  }

  // Each sequence's past, then its new steps, then zeros. A length that does not fit is an error.
  Value* cache(int past_index, Value* fresh) {
    fresh = b_.cast(fresh, node_.input(0)->type);
    if (node_.optional_input(3) != nullptr) fresh = b_.concat({node_.input(past_index), fresh}, 2);
    Value* rows = b_.pad(fresh, 2, 0, 1, 0);
    Value* slot = b_.iota(DType::int32, room_);
    Value* behind = b_.map(Fn::min, {b_.subtract(slot, earlier_), size(steps_)});
    Value* source =
        b_.where(b_.map(Fn::less, {slot, earlier_}), slot, b_.add(behind, size(stored_)));
    Value* most = size(min_of(stored_, room_ - steps_));
    Value* fits = b_.map(Fn::logical_and, {b_.map(Fn::greater_equal, {earlier_, 0}),
                                           b_.map(Fn::less_equal, {earlier_, most})});
    source = b_.unsqueeze(b_.where(fits, source, size(rows->shape[2])), {1, 3});
    return gather_nd(b_, rows, b_.expand(source, {rows->shape[0], rows->shape[1], room_, 1}), 2);
  }

  Value* visible() {
    Value* slot = b_.iota(DType::int32, room_);
    Value* last = b_.unsqueeze(b_.map(Fn::min, {positions_, b_.subtract(lengths_, 1)}), {1, 3});
    Value* seen = b_.map(Fn::less_equal, {slot, last});
    const std::int64_t window = node_.integer("local_window_size", -1);
    if (window == 0) refuse("local_window_size is 0, which leaves no key to see");
    if (window < 0 || window >= room_.bound()) return seen;
    return b_.map(Fn::logical_and,
                  {seen, b_.map(Fn::greater, {slot, b_.subtract(last, size(window))})});
  }

  // An attention sink is an extra score, which takes a share of the softmax but has no value
  // vector.
  Value* softmax_with_sink(Value* scores) {
    Value* sink = node_.integer("smooth_softmax", -1) == 1 ? b_.scalar(scores->type, 0) : nullptr;
    if (Value* given = node_.optional_input(11))
      sink = b_.reshape(b_.cast(given, scores->type), {scores->shape[1], 1, 1});
    if (sink == nullptr) return b_.softmax(scores, {3});
    sink = b_.expand(sink, joined({part_of(scores->shape, 0, 3), {1}}));
    return b_.slice(b_.softmax(b_.concat({scores, sink}, 3), {3}), 3, 0, room_);
  }

  OnnxNode& node_;
  Builder& b_;
  Extent steps_;
  Extent stored_;  // the capacity of the past cache
  Extent room_;    // the capacity of the present cache
  Value* is_prompt_;
  Value* lengths_;    // (batch, 1), with the new steps
  Value* earlier_;    // (batch, 1), without them
  Value* positions_;  // (batch, steps)
};

void group_query_attention(OnnxNode& node) {
  refuse_inputs_from(node, 12,
                     {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"});
  node.ignore("qk_norm_epsilon");
  for (const char* name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"})
    require_default(node, name);
  require_default(node, "causal", 1);
  for (const char* name : {"k_quant_type", "v_quant_type"}) node.choice(name, {"NONE"});
  GroupQuery(node).lower();
}

const Family family(
    "Attention", {
                     {"com.microsoft.GroupQueryAttention", group_query_attention,
                      "causal; without a quantised or sliding cache, or norms of Q and K"},
                     {"com.microsoft.RotaryEmbedding", rotary_embedding,
                      "without packed batches, or caches wider than half of rotary_embedding_dim"},
                 });

}  // namespace
}  // namespace etch::importer
