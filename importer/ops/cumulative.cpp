// Running sums and products.
#include <cmath>

#include "graph/routines.hpp"
#include "lower/registry.hpp"

namespace etch::importer {
namespace {

// A parallel prefix scan for constants: each element is combined with those 1, 2, 4 ... places
// before it. That needs only element-wise work, which folds.
Value* fold_cumulative(Builder& b, Fn function, Value* x, int axis) {
  const std::int64_t length = x->shape[axis].constant();
  for (std::int64_t gap = 1; gap < length; gap *= 2) {
    Value* later =
        b.map(function, {b.slice(x, axis, 0, length - gap), b.slice(x, axis, gap, length - gap)});
    x = b.concat({b.slice(x, axis, 0, gap), later}, axis);
  }
  return x;
}

auto cumulative(Fn function, double identity) {
  return [function, identity](OnnxNode& node) {
    Builder& b = node.builder;
    Value* x = b.widened(node.input(0));
    const Integers axes = node.constant_input(1).integers();
    if (axes.size() != 1) refuse("axis needs exactly one element");
    const int axis = checked_axis(axes.front(), x->rank());
    const bool reversed = node.flag("reverse");
    if (node.flag("exclusive")) x = b.pad(x, axis, reversed ? -1 : 1, reversed ? 1 : -1, identity);
    if (x->constant || x->sizes) {
      const auto turned = [&](Value* value) {
        return reversed ? b.slice(value, axis, x->shape[axis] - 1, x->shape[axis], -1) : value;
      };
      x = turned(fold_cumulative(b, function, turned(x), axis));
    } else {
      x = b.add_node(Cumulative(function, axis, reversed), {x}, *x);
    }
    node.set_output(b.cast(x, node.input(0)->type));
  };
}

// A parallel prefix scan with log-add-exp. Subtracting one maximum for the whole axis instead would
// lose the early sums wherever a later element is far larger.
void log_cumulative_sum_exp(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const int axis = checked_axis(node.integer("axis", 0), x->rank());
  for (std::int64_t gap = 1; gap < x->shape[axis].bound(); gap *= 2) {
    Value* earlier = b.pad(x, axis, gap, -gap, -HUGE_VAL);
    // The difference of equal infinities would be NaN.
    Value* apart =
        b.where(b.map(Fn::equal, {x, earlier}), 0, b.map(Fn::abs, {b.subtract(x, earlier)}));
    x = b.add(b.map(Fn::max, {x, earlier}),
              b.map(Fn::log1p, {b.map(Fn::exp, {b.map(Fn::negate, {apart})})}));
  }
  node.set_output(b.cast(x, node.input(0)->type));
}

const Family family("Reduction", {
                                     {"CumProd", cumulative(Fn::multiply, 1)},
                                     {"CumSum", cumulative(Fn::add, 0)},
                                     {"LogCumSumExp", log_cumulative_sum_exp},
                                 });

}  // namespace
}  // namespace etch::importer
