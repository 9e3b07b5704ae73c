// Class labels and post_transform, following ONNX Runtime where the specification is silent.
#include "ops/classical.hpp"

#include <algorithm>
#include <numbers>

#include "load/string_labels.hpp"

namespace etch::importer {

namespace {

// Winitzki's approximation of the inverse error function, which ONNX's reference and ONNX Runtime
// both take as the definition.
Value* probit(Builder& b, Value* probability) {
  constexpr double a = 0.147;
  Value* x = b.subtract(b.multiply(probability, 2), 1);
  Value* logarithm = b.map(Fn::log, {b.multiply(b.subtract(1, x), b.add(x, 1))});
  Value* middle = b.add(b.multiply(logarithm, 0.5), 2 / (std::numbers::pi * a));
  Value* root = b.map(Fn::sqrt, {b.subtract(b.map(Fn::square, {middle}), b.divide(logarithm, a))});
  Value* size = b.map(Fn::sqrt, {b.map(Fn::abs, {b.subtract(root, middle)})});
  return b.multiply(b.multiply(b.map(Fn::sign, {x}), std::numbers::sqrt2), size);
}

// A softmax in which a score of zero stays zero.
Value* softmax_of_nonzero(Builder& b, Value* scores) {
  Value* powers = b.map(Fn::exp, {b.subtract(scores, b.reduce(Reduction::max, scores, {1}))});
  powers = b.where(b.map(Fn::greater, {b.map(Fn::abs, {scores}), 1e-7}), powers, 0);
  return b.divide(powers, b.reduce(Reduction::sum, powers, {1}));
}

void refuse_lone_probit(PostTransform transform) {
  if (transform == PostTransform::probit)
    refuse("post_transform = PROBIT has no meaning for two classes that share one score");
}

}  // namespace

Value* feature_rows(OnnxNode& node, DType type) {
  Value* x = node.input(0);
  if (x->rank() != 1 && x->rank() != 2) refuse("the features need rank 1 or 2");
  return node.builder.cast(x->rank() == 1 ? node.builder.unsqueeze(x, {0}) : x, type);
}

Value* float_table(OnnxNode& node, std::string_view name, const Integers& shape) {
  const std::vector<float> values = node.reals(name);
  if (values.empty() || checked_count(shape) != std::ssize(values))
    refuse("{} has {} values, which do not fill a table of {}", name, values.size(), shape);
  Value* table = node.builder.constant(Constant::from(DType::float32, shape, values));
  table->name = name;
  return table;
}

void name_labels(OnnxNode& node, const std::vector<std::string>& names) {
  if (!node.has(label_tensors_attribute))
    refuse("strings are supported as class labels only in the model's main graph");
  for (const std::string& tensor : node.texts(label_tensors_attribute))
    node.builder.graph().labels[tensor] = names;
}

Integers class_labels(OnnxNode& node, std::string_view numbers) {
  Integers labels = node.integers(numbers, Integers{});
  if (node.has("classlabels_strings")) {
    if (!labels.empty()) refuse("only one of {} and classlabels_strings may be given", numbers);
    const std::vector<std::string> names = node.texts("classlabels_strings");
    name_labels(node, names);
    labels = sequence(0, std::ssize(names));
  }
  if (labels.empty()) refuse("{} or classlabels_strings has to list the classes", numbers);
  return labels;
}

Value* best_label(Builder& b, Value* scores, const Integers& labels) {
  Value* best = b.squeeze(b.reduce(Reduction::argmax, scores, {1}), {1});
  return labels == sequence(0, std::ssize(labels)) ? best : b.gather(b.integers(labels), best, 0);
}

Value* binary_label(Builder& b, Value* positive, const Integers& labels) {
  return b.where(b.squeeze(positive, {1}), b.integers({labels[1]}), b.integers({labels[0]}));
}

PostTransform read_post_transform(OnnxNode& node) {
  const std::vector<std::string> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return static_cast<PostTransform>(std::ranges::find(names, node.choice("post_transform", names)) -
                                    names.begin());
}

Value* transformed(Builder& b, Value* scores, PostTransform transform) {
  if (transform == PostTransform::probit) return probit(b, scores);
  if (transform == PostTransform::none || scores->shape[1] == 1) return scores;
  if (transform == PostTransform::logistic) return b.map(Fn::sigmoid, {scores});
  return transform == PostTransform::softmax ? b.softmax(scores, {1})
                                             : softmax_of_nonzero(b, scores);
}

Value* both_probabilities(Builder& b, Value* probability, PostTransform transform) {
  if (transform == PostTransform::logistic) return both_margins(b, probability, transform);
  refuse_lone_probit(transform);
  return b.concat({b.subtract(1, probability), probability}, 1);
}

Value* both_margins(Builder& b, Value* margin, PostTransform transform) {
  refuse_lone_probit(transform);
  Value* both = b.concat({b.map(Fn::negate, {margin}), margin}, 1);
  return transform == PostTransform::logistic ? b.map(Fn::sigmoid, {both}) : both;
}

}  // namespace etch::importer
