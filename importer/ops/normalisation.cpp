// Softmax and the norms.
#include "ops/window.hpp"

namespace etch::importer {
namespace {

// Before opset 13 these operators flatten the input from their axis on.
Integers softmax_axes(OnnxNode& node) {
  const int rank = node.input(0)->rank();
  const int axis = checked_axis(node.integer("axis"), rank);
  return node.opset() < 13 ? sequence(axis, rank) : Integers{axis};
}

auto softmax(std::string function) {
  return [function = std::move(function)](OnnxNode& node) {
    node.set_output(node.builder.softmax(function, node.input(0), softmax_axes(node)));
  };
}

void hardmax(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const Integers axes = softmax_axes(node);
  Shape along(x->rank(), 1);
  for (const std::int64_t axis : axes) along[axis] = x->shape[axis];
  Value* positions = b.reshape(b.iota(DType::int64, product_of(along, 0, x->rank())), along);
  node.set_output(b.cast(b.map("equal", {positions, b.reduce("argmax", x, axes)}), x->type));
}

void batch_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  node.ignore("momentum");  // it concerns only training
  if (node.flag("training_mode")) refuse("training_mode is not supported");
  const bool spatial = node.flag("spatial", true);
  const auto statistic = [&](int index) {
    Value* values = b.cast(node.input(index), x->type);
    return spatial ? per_channel(b, values, x) : values;
  };
  Value* factor =
      b.divide(statistic(1), b.map("sqrt", {b.add(statistic(4), node.real("epsilon"))}));
  Value* result =
      b.add(b.multiply(x, factor), b.subtract(statistic(2), b.multiply(statistic(3), factor)));
  node.set_output(b.cast(result, node.input(0)->type));
}

void layer_norm(OnnxNode& node) {
  if (node.wants(1) || node.wants(2)) return node.expand_standard_body();
  Value* x = node.input(0);
  node.ignore("stash_type");  // the statistics are never narrower than float
  const Integers axes = sequence(checked_axis(node.integer("axis"), x->rank()), x->rank());
  node.set_output(node.builder.layer_norm(x, axes, node.input(1), node.optional_input(2),
                                          node.real("epsilon")));
}

void instance_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  node.set_output(b.layer_norm(x, sequence(2, x->rank()), per_channel(b, node.input(1), x),
                               per_channel(b, node.input(2), x), node.real("epsilon")));
}

const Family family("Normalisation", {
                                         {"BatchNormalization", batch_norm},
                                         {"Hardmax", hardmax},
                                         {"InstanceNormalization", instance_norm},
                                         {"LayerNormalization", layer_norm},
                                         {"LogSoftmax", softmax("log_softmax")},
                                         {"Softmax", softmax("softmax")},
                                     });

}  // namespace
}  // namespace etch::importer
