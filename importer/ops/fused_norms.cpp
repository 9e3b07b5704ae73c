// The layer normalisations that ONNX Runtime's transformer optimiser writes.
#include "ops/indexing.hpp"
#include "ops/quantisation.hpp"

namespace etch::importer {
namespace {

constexpr float usual_epsilon = 1e-12F;

Value* inverse_root_mean_square(Builder& b, Value* x, const Integers& axes, float epsilon) {
  Value* mean_square = b.reduce(Reduction::mean, b.map(Fn::square, {x}), axes);
  return b.map(Fn::reciprocal, {b.map(Fn::sqrt, {b.add(mean_square, epsilon)})});
}

Value* stretched_like(Builder& b, Value* terms, const Value* x) {
  return b.expand(b.cast(terms, x->type), x->shape);
}

void simplified_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const Integers axes = sequence(checked_axis(node.integer("axis", -1), x->rank()), x->rank());
  Value* factor = inverse_root_mean_square(b, x, axes, node.real("epsilon", 1e-5F));
  Value* result = b.multiply(b.multiply(x, factor), stretched_like(b, node.input(1), x));
  node.set_outputs({b.cast(result, node.input(1)->type),
                    b.cast(factor, type_from_onnx(node.integer("stash_type", 1)))});
}

// The input plus the skip and the bias, which is also the last output.
Value* skip_sum(OnnxNode& node, int bias_index) {
  Builder& b = node.builder;
  Value* sum = b.widened(node.input(0));
  sum = b.add(sum, stretched_like(b, node.input(1), sum));
  if (Value* bias = node.optional_input(bias_index)) sum = b.add(sum, stretched_like(b, bias, sum));
  if (node.wants(3)) node.set_output(3, b.cast(sum, node.input(0)->type));
  return sum;
}

void skip_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* sum = skip_sum(node, 4);
  const float epsilon = node.real("epsilon", usual_epsilon);
  Value* result = b.layer_norm(sum, {-1}, node.input(2), node.optional_input(3), epsilon);
  node.set_output(b.cast(result, node.input(0)->type));
  if (!node.wants(1) && !node.wants(2)) return;
  Value* mean = b.reduce(Reduction::mean, sum, {-1});
  node.set_output(1, mean);
  node.set_output(2, inverse_root_mean_square(b, b.subtract(sum, mean), {-1}, epsilon));
}

void skip_simplified_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* sum = skip_sum(node, 3);
  Value* factor = inverse_root_mean_square(b, sum, {-1}, node.real("epsilon", usual_epsilon));
  Value* result = b.multiply(b.multiply(sum, factor), stretched_like(b, node.input(2), sum));
  node.set_outputs(
      {b.cast(result, node.input(0)->type), b.filled(factor->type, 0, factor->shape), factor});
}

Value* checked_ids(const OnnxNode& node, int index) {
  Value* ids = node.input(index);
  if (ids->rank() != 2 || !is_integral(ids->type))
    refuse("input {} is {}, but needs integers with two axes", index, ids->text());
  return ids;
}

// `real` converts to float what was read from one of inputs 2 to 6, given that input's index.
void embed(OnnxNode& node, Value* positions, DType type,
           const std::function<Value*(Value*, int)>& real) {
  Builder& b = node.builder;
  const auto rows = [&](int table, Value* ids) {
    if (node.input(table)->rank() != 2) refuse("input {} needs rank 2", table);
    return real(b.gather(node.input(table), ids, 0), table);
  };
  Value* words = checked_ids(node, 0);
  Value* sum = rows(2, words);
  if (positions == nullptr) positions = b.iota(DType::int32, words->shape[1]);
  sum = b.add(sum, stretched_like(b, rows(3, positions), sum));
  if (node.optional_input(1) != nullptr || node.optional_input(4) != nullptr)
    sum = b.add(sum, stretched_like(b, rows(4, checked_ids(node, 1)), sum));
  Value* scale = real(node.input(5), 5);
  Value* result =
      b.layer_norm(sum, {-1}, scale, real(node.input(6), 6), node.real("epsilon", usual_epsilon));

  Value* lengths = b.filled(DType::int32, 0, {words->shape[0]});
  if (Value* mask = node.optional_input(7)) {
    require_shape(b, mask, words->shape, "mask");
    lengths = b.squeeze(
        b.reduce(Reduction::sum, b.cast(b.map(Fn::equal, {mask, 1}), DType::int32), {1}), {1});
  }
  node.set_outputs({b.cast(result, type), lengths, b.cast(sum, type)});
}

void embed_norm(OnnxNode& node) {
  node.ignore("mask_index_type");  // it says only whether the lengths are used
  embed(node, node.optional_input(8) != nullptr ? checked_ids(node, 8) : nullptr,
        node.input(2)->type, [&](Value* stored, int) { return node.builder.widened(stored); });
}

void quantised_embed_norm(OnnxNode& node) {
  embed(node, nullptr, DType::float32, [&](Value* stored, int index) {
    return dequantise(node.builder, stored, {node.input(index + 6), node.input(index + 11)});
  });
}

const Family family("Fused layers",
                    {
                        {"SimplifiedLayerNormalization", simplified_norm,
                         "ONNX Runtime's, which it writes in the default domain"},
                        {"com.microsoft.EmbedLayerNormalization", embed_norm},
                        {"com.microsoft.QEmbedLayerNormalization", quantised_embed_norm},
                        {"com.microsoft.SkipLayerNormalization", skip_norm},
                        {"com.microsoft.SkipSimplifiedLayerNormalization", skip_simplified_norm},
                    });

}  // namespace
}  // namespace etch::importer
