// Lowers the Reduce operators, ArgMax and ArgMin, and the losses.
#include "lower/registry.hpp"

namespace etch::importer {
namespace {

using Reducer = std::function<Value*(Builder&, Value*, const Integers&)>;

Reducer plain(Reduction function) {
  return [function](Builder& b, Value* x, const Integers& axes) {
    return b.reduce(function, x, axes);
  };
}

// Roots and logarithms of integers are taken in double.
Value* as_real(Builder& b, Value* x) {
  return is_floating(x->type) ? x : b.cast(x, DType::float64);
}

Value* l1(Builder& b, Value* x, const Integers& axes) {
  return b.reduce(Reduction::sum, b.map(Fn::abs, {x}), axes);
}
Value* sum_square(Builder& b, Value* x, const Integers& axes) {
  return b.reduce(Reduction::sum, b.map(Fn::square, {x}), axes);
}
Value* l2(Builder& b, Value* x, const Integers& axes) {
  return b.map(Fn::sqrt, {sum_square(b, as_real(b, x), axes)});
}
Value* log_sum(Builder& b, Value* x, const Integers& axes) {
  return b.map(Fn::log, {b.reduce(Reduction::sum, as_real(b, x), axes)});
}

Value* log_sum_exp(Builder& b, Value* x, const Integers& axes) {
  x = as_real(b, x);
  Value* peak = b.reduce(Reduction::max, x, axes);
  Value* shift = b.where(b.map(Fn::is_inf, {peak}), 0, peak);
  return b.add(log_sum(b, b.map(Fn::exp, {b.subtract(x, shift)}), axes), shift);
}

auto reduction(Reducer reducer) {
  return [reducer = std::move(reducer)](OnnxNode& node) {
    Builder& b = node.builder;
    Value* x = node.input(0);
    Integers axes = node.attribute_or_input("axes", 1).value_or(Integers{});
    if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = sequence(0, x->rank());
    Value* result = b.cast(reducer(b, b.widened(x), axes), x->type);
    node.set_output(node.flag("keepdims") ? result : b.squeeze(result, axes));
  };
}

auto arg_reduction(Reduction function, Reduction last) {
  return [function, last](OnnxNode& node) {
    Builder& b = node.builder;
    const Integers axes{node.integer("axis")};
    Value* result = b.reduce(node.flag("select_last_index") ? last : function, node.input(0), axes);
    node.set_output(node.flag("keepdims") ? result : b.squeeze(result, axes));
  };
}

// The standard function bodies would overflow if they summed in 16-bit floats, so widen first.
void loss(OnnxNode& node) {
  Builder& b = node.builder;
  Values inputs = node.inputs();
  for (Value*& input : inputs) input = input != nullptr ? b.widened(input) : nullptr;
  node.expand_standard_body(inputs);
  for (int index = 0; index < node.output_count(); ++index) {
    if (node.wants(index))
      node.set_output(index, b.cast(node.outputs()[index], node.input(0)->type));
  }
}

const Family losses("Loss", {
                                {"NegativeLogLikelihoodLoss", loss},
                                {"SoftmaxCrossEntropyLoss", loss},
                            });

const Family family("Reduction",
                    {
                        {"ArgMax", arg_reduction(Reduction::argmax, Reduction::last_argmax)},
                        {"ArgMin", arg_reduction(Reduction::argmin, Reduction::last_argmin)},
                        {"ReduceL1", reduction(l1)},
                        {"ReduceL2", reduction(l2)},
                        {"ReduceLogSum", reduction(log_sum)},
                        {"ReduceLogSumExp", reduction(log_sum_exp)},
                        {"ReduceMax", reduction(plain(Reduction::max))},
                        {"ReduceMean", reduction(plain(Reduction::mean))},
                        {"ReduceMin", reduction(plain(Reduction::min))},
                        {"ReduceProd", reduction(plain(Reduction::product))},
                        {"ReduceSum", reduction(plain(Reduction::sum))},
                        {"ReduceSumSquare", reduction(sum_square)},
                    });

}  // namespace
}  // namespace etch::importer
