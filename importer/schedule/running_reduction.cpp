// Builds the accumulator of a running reduction, its update for each block, and its final value.
#include "schedule/running_reduction.hpp"

#include "graph/quantised.hpp"
#include "graph/requantisation.hpp"

namespace etch::importer {
namespace {

// Blocks are summed sequentially, so with more rows a float sum would lose accuracy.
constexpr std::int64_t most_rows = 1 << 14;

}  // namespace

std::optional<RunningReduction> RunningReduction::of(const Node& node, int axis) {
  const auto* reduce = node.as<Reduce>();
  const auto* pool = node.as<Pool>();
  if (reduce == nullptr && pool == nullptr) return {};
  const Value& input = *node.inputs[0];
  if (!input.is_static() || input.bytes() == 0 || input.shape[axis].bound() > most_rows ||
      input.type != node.output()->type)
    return {};
  if (reduce != nullptr) {
    const bool accumulates = reduce->kind <= Reduction::min && reduce->kind != Reduction::product;
    if (!accumulates || !contains(reduce->axes, axis) || input.type != DType::float32) return {};
    return RunningReduction(node, reduce->kind, reduce->axes);
  }
  if (axis < 2 || !covers(pool->window, input.shape) ||
      (input.type != DType::float32 && input.type != DType::int8))
    return {};
  const Reduction kind = pool->kind == Pool::Kind::max   ? Reduction::max
                         : pool->kind == Pool::Kind::sum ? Reduction::sum
                                                         : Reduction::mean;
  return RunningReduction(node, kind, all_axes(input.rank()) - all_axes(2));
}

TensorType RunningReduction::running_type() const {
  const Value& result = *node_->output();
  return {result.type == DType::int8 && adds() ? DType::int32 : result.type, result.shape};
}

Constant RunningReduction::neutral() const {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double number = adds() ? 0 : kind_ == Reduction::max ? -infinity : infinity;
  return Constant::from(node_->inputs[0]->type, {}, std::vector{number});
}

Value* RunningReduction::start(Builder& b) const {
  Value* running = b.variable(Variable::Kind::mutated, running_type());
  b.store(running, b.cast(b.constant(neutral()), running->type));
  return running;
}

void RunningReduction::add(Builder& b, Value* running, Value* block) const {
  Value* part =
      b.reduce(adds() ? Reduction::sum : kind_, b.cast(block, running->type), listed(axes_));
  const Fn join = adds() ? Fn::add : kind_ == Reduction::max ? Fn::max : Fn::min;
  b.store(running, b.map(join, {running, part}));
}

Value* RunningReduction::finish(Builder& b, Value* running) const {
  const Value& result = *node_->output();
  Value* all = b.load(running);
  if (kind_ != Reduction::mean) return b.typed(all, result.quantisation);
  const std::int64_t count = node_->inputs[0]->count().bound() / result.count().bound();
  if (result.type == DType::float32) return b.divide(all, static_cast<double>(count));
  return b.add_node(MeanOfSums(count, averaging_terms(*node_)), {all}, result);
}

}  // namespace etch::importer
