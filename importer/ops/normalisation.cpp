// Softmax and the norms.
#include <cmath>

#include "base/limits.hpp"
#include "ops/window.hpp"

namespace etch::importer {
namespace {

// Before opset 13 these operators flatten the input from their axis on.
Integers softmax_axes(OnnxNode& node) {
  const int rank = node.input(0)->rank();
  const int axis = checked_axis(node.integer("axis"), rank);
  return node.opset() < 13 ? sequence(axis, rank) : Integers{axis};
}

auto softmax(bool logarithm) {
  return [logarithm](OnnxNode& node) {
    node.set_output(node.builder.softmax(node.input(0), softmax_axes(node), logarithm));
  };
}

void hardmax(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const Integers axes = softmax_axes(node);
  Shape along(x->rank(), 1);
  for (const std::int64_t axis : axes) along[axis] = x->shape[axis];
  Value* positions = b.reshape(b.iota(DType::int64, product_of(along, 0, x->rank())), along);
  node.set_output(
      b.cast(b.map(Fn::equal, {positions, b.reduce(Reduction::argmax, x, axes)}), x->type));
}

// ONNX's function bodies take the variance as E[x²] - E[x]², which cancels to nothing when the mean
// is large. The operators' own text centres the values first.
Value* variance_about(Builder& b, Value* x, Value* mean, const Integers& axes) {
  return b.reduce(Reduction::mean, b.map(Fn::square, {b.subtract(x, mean)}), axes);
}

void batch_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const float momentum = node.real("momentum");
  const bool spatial = node.flag("spatial", true);
  const auto statistic = [&](int index) {
    Value* values = b.cast(node.input(index), x->type);
    return spatial ? per_channel(b, values, x) : values;
  };
  Value* mean = statistic(3);
  Value* variance = statistic(4);
  if (node.flag("training_mode")) {
    const auto update = [&](int output, Value* running, Value* current) {
      Value* blended = b.add(b.multiply(running, momentum), b.multiply(current, 1 - momentum));
      const Value* given = node.input(output + 2);
      node.set_output(output, b.cast(b.reshape(blended, given->shape), given->type));
      return current;
    };
    Integers axes = sequence(0, x->rank());
    std::erase(axes, 1);
    mean = update(1, mean, b.reduce(Reduction::mean, x, axes));
    variance = update(2, variance, variance_about(b, x, mean, axes));
  }
  Value* factor = b.divide(statistic(1), b.map(Fn::sqrt, {b.add(variance, node.real("epsilon"))}));
  Value* result = b.add(b.multiply(x, factor), b.subtract(statistic(2), b.multiply(mean, factor)));
  node.set_output(b.cast(result, node.input(0)->type));
}

void layer_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const float epsilon = node.real("epsilon");
  const Integers axes = sequence(checked_axis(node.integer("axis"), x->rank()), x->rank());
  node.set_output(b.layer_norm(x, axes, node.input(1), node.optional_input(2), epsilon));
  node.ignore("stash_type");  // the statistics are never computed in less than float
  if (!node.wants(1) && !node.wants(2)) return;
  const DType stashed = type_from_onnx(node.integer("stash_type"));
  Value* wide = b.widened(x);
  Value* mean = b.reduce(Reduction::mean, wide, axes);
  Value* deviation = b.map(Fn::sqrt, {b.add(variance_about(b, wide, mean, axes), epsilon)});
  node.set_output(1, b.cast(mean, stashed));
  node.set_output(2, b.cast(b.map(Fn::reciprocal, {deviation}), stashed));
}

// The function body needs X and the scale to have one type. The result has the scale's.
void rms_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  node.expand_standard_body({x, b.cast(node.input(1), x->type)});
  node.set_output(b.cast(node.outputs().front(), node.input(1)->type));
}

void mean_variance_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  Integers axes = node.integers("axes", Integers{0, 2, 3});
  if (axes.empty()) axes = sequence(0, x->rank());
  Value* mean = b.reduce(Reduction::mean, x, axes);
  Value* deviation =
      b.add(b.map(Fn::sqrt, {variance_about(b, x, mean, axes)}), node.real("epsilon", 1e-9F));
  node.set_output(b.cast(b.divide(b.subtract(x, mean), deviation), node.input(0)->type));
}

void instance_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  node.set_output(b.layer_norm(x, sequence(2, x->rank()), per_channel(b, node.input(1), x),
                               per_channel(b, node.input(2), x), node.real("epsilon")));
}

void group_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  node.ignore("stash_type");  // the statistics are never narrower than float
  const std::int64_t channels = product_of(x->shape, 1, 2).constant();
  const std::int64_t groups = node.integer("num_groups");
  if (groups < 1 || channels % groups != 0)
    refuse("{} channels do not divide into {} groups", channels, groups);
  // Before opset 21 the scale and the bias have one value per group.
  const Shape each =
      joined({{groups, node.opset() < 21 ? 1 : channels / groups}, Shape(x->rank() - 2, 1)});
  Value* grouped = b.reshape(
      x, joined({{x->shape[0], groups, channels / groups}, part_of(x->shape, 2, x->rank())}));
  Value* result =
      b.layer_norm(grouped, sequence(2, grouped->rank()), b.reshape(node.input(1), each),
                   b.reshape(node.input(2), each), node.real("epsilon"));
  node.set_output(b.reshape(result, x->shape));
}

void lp_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const std::int64_t order = node.integer("p");
  if (order != 1 && order != 2) refuse("p is {}, but must be 1 or 2", order);
  Value* norm = b.reduce(Reduction::sum, b.map(order == 1 ? Fn::abs : Fn::square, {x}),
                         {node.integer("axis")});
  if (order == 2) norm = b.map(Fn::sqrt, {norm});
  Value* result = b.divide(x, b.where(b.map(Fn::equal, {norm, 0}), HUGE_VAL, norm));
  node.set_output(b.cast(result, node.input(0)->type));
}

// The sum over neighbouring channels is built from shifted views, which fuse and keep the layout.
void local_response_norm(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const std::int64_t size = node.integer("size");
  if (size < 1) refuse("size is {}, but must be positive", size);
  const Extent channels = product_of(x->shape, 1, 2);
  const std::int64_t before = std::min((size - 1) / 2, channels.bound());
  const std::int64_t after = std::min(size / 2, channels.bound());
  if (before + after >= limits::list_items)
    refuse("size is {}, and the limit is {}", size, limits::list_items);
  Value* squares = b.pad(b.map(Fn::square, {x}), 1, before, after, 0);
  Value* sum = b.slice(squares, 1, 0, channels);
  for (std::int64_t shift = 1; shift <= before + after; ++shift)
    sum = b.add(sum, b.slice(squares, 1, shift, channels));
  Value* base =
      b.add(b.multiply(sum, node.real("alpha") / static_cast<double>(size)), node.real("bias"));
  node.set_output(
      b.cast(b.multiply(x, b.map(Fn::pow, {base, -node.real("beta")})), node.input(0)->type));
}

const Family family("Normalisation", {
                                         {"BatchNormalization", batch_norm},
                                         {"GroupNormalization", group_norm},
                                         {"Hardmax", hardmax},
                                         {"InstanceNormalization", instance_norm},
                                         {"LRN", local_response_norm},
                                         {"LayerNormalization", layer_norm},
                                         {"LogSoftmax", softmax(true)},
                                         {"LpNormalization", lp_norm},
                                         {"MeanVarianceNormalization", mean_variance_norm},
                                         {"RMSNormalization", rms_norm},
                                         {"Softmax", softmax(false)},
                                     });

}  // namespace
}  // namespace etch::importer
