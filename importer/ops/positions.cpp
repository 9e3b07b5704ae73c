// Operators whose result follows from each element's position.
#include <cmath>

#include "ops/indexing.hpp"

namespace etch::importer {
namespace {

// For matrices of `shape`: the columns, and the column at which each row meets diagonal `offset`.
std::vector<Operand> diagonal_operands(Builder& b, const Shape& shape, Value* offset) {
  if (shape.size() < 2) refuse("the input needs at least two axes");
  const int rows = static_cast<int>(shape.size()) - 2;
  // Clip the offset so that it fits in int32, which is faster on small cores.
  const auto far = static_cast<double>(std::max(shape[rows].bound(), shape[rows + 1].bound()));
  offset = b.cast(b.map(Fn::clip, {b.reshape(offset, {}), -far, far}), DType::int32);
  return {positions_along(b, shape, rows + 1, DType::int32),
          b.add(positions_along(b, shape, rows, DType::int32), offset)};
}

void trilu(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* offset = node.optional_input(1) != nullptr ? node.input(1) : b.integers({0});
  Value* kept = b.map(node.flag("upper") ? Fn::greater_equal : Fn::less_equal,
                      diagonal_operands(b, x->shape, offset));
  node.set_output(b.where(kept, x, 0));
}

void eye_like(OnnxNode& node) {
  Builder& b = node.builder;
  const Value* x = node.input(0);
  if (x->rank() != 2) refuse("the input needs rank 2");
  Value* ones = b.map(Fn::equal, diagonal_operands(b, x->shape, b.integers({node.integer("k")})));
  node.set_output(
      b.cast(ones, node.has("dtype") ? type_from_onnx(node.integer("dtype")) : x->type));
}

void one_hot(OnnxNode& node) {
  Builder& b = node.builder;
  const Shape depths = node.sizes_input(1);
  if (depths.size() != 1) refuse("depth needs exactly one element");
  b.require_at_most(0, depths[0], fmt::format("depth, {}, must not be negative", depths[0]));
  Value* values = node.input(2);
  require_shape(b, values, {2}, "values");
  const int axis = checked_axis(node.integer("axis"), node.input(0)->rank() + 1);
  Value* indices = b.unsqueeze(node.input(0), {axis});
  // A cast would make 0 of NaN, which is no index. An infinity becomes one past every depth.
  if (is_floating(indices->type))
    indices = b.where(b.map(Fn::is_nan, {indices}), HUGE_VAL, indices);
  indices = b.cast(indices, DType::int64);
  if (node.opset() >= 11)
    indices = b.where(b.map(Fn::less, {indices, 0}), b.add(indices, b.sizes(depths, {})), indices);
  Shape shape = indices->shape;
  shape[axis] = depths[0];
  node.set_output(b.where(b.map(Fn::equal, {indices, positions_along(b, shape, axis)}),
                          b.slice(values, 0, 1, 1), b.slice(values, 0, 0, 1)));
}

// Replaces a negative position with one past `extent`, so that it is an error and does not wrap.
Value* never_negative(Builder& b, Value* positions, const Extent& extent) {
  return b.where(b.map(Fn::less, {positions, 0}), static_cast<double>(extent.bound() + 1),
                 positions);
}

void reverse_sequence(OnnxNode& node) {
  Builder& b = node.builder;
  const std::int64_t batch_axis = node.integer("batch_axis");
  if ((batch_axis != 0 && batch_axis != 1) || node.integer("time_axis") != 1 - batch_axis)
    refuse("of batch_axis and time_axis, one must be 0 and the other 1");
  if (node.input(0)->rank() < 2) refuse("the input needs at least two axes");
  Value* x = b.move_axis(node.input(0), batch_axis, 0);
  require_shape(b, node.input(1), {x->shape[0]}, "sequence_lens");
  Value* lengths = b.unsqueeze(never_negative(b, node.input(1), x->shape[1]), {1});
  Value* times = b.iota(DType::int64, x->shape[1]);
  Value* sources =
      b.where(b.map(Fn::less, {times, lengths}), b.subtract(b.subtract(lengths, 1), times), times);
  node.set_output(b.move_axis(gather_nd(b, x, b.unsqueeze(sources, {2}), 1), 0, batch_axis));
}

void tensor_scatter(OnnxNode& node) {
  Builder& b = node.builder;
  Value* cache = node.input(0);
  Value* update = node.input(1);
  const int axis = checked_axis(node.integer("axis"), cache->rank());
  if (axis == 0 || update->rank() != cache->rank())
    refuse("the update needs the cache's rank, and the axis cannot be the batch's");
  const Extent room = cache->shape[axis];
  const Extent length = update->shape[axis];
  Shape shape = cache->shape;
  shape[axis] = length;
  require_shape(b, update, shape, "update");
  b.require_at_most(length, room,
                    fmt::format("the update has {} steps, but the cache only {}", length, room));
  const bool circular = node.choice("mode", {"linear", "circular"}) == "circular";
  Value* starts = node.optional_input(2);
  if (starts == nullptr)
    return node.set_output(
        b.concat({update, b.slice(cache, axis, length, room - length)}, axis, room));
  require_shape(b, starts, {shape[0]}, "write_indices");
  if (!circular) starts = never_negative(b, starts, room);
  Value* targets =
      b.add(b.unsqueeze(starts, sequence(1, cache->rank())), positions_along(b, shape, axis));
  if (circular) targets = b.map(Fn::mod, {targets, b.sizes({room}, {})});
  node.set_output(scatter_elements(b, cache, b.expand(targets, shape), update, axis));
}

const Family family("Indexing", {
                                    {"EyeLike", eye_like},
                                    {"OneHot", one_hot},
                                    {"ReverseSequence", reverse_sequence},
                                    {"TensorScatter", tensor_scatter},
                                    {"Trilu", trilu},
                                });

}  // namespace
}  // namespace etch::importer
