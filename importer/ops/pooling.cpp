// Pooling, and the operators that undo a sliding window.
#include "ops/elementwise.hpp"
#include "ops/indexing.hpp"
#include "ops/window.hpp"

namespace etch::importer {
namespace {

void max_pool(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const rules::window window = read_window(node, x);
  const bool column_major = node.flag("storage_order");
  node.set_output(b.pool(x, Pool::Kind::max, window));
  if (!node.wants(1)) return;
  const Call call("max_pool_indices", {{"column_major", column_major}, {"window", window}});
  node.set_output(1, b.call(call, {x}, {{DType::int64, b.slide(x, window)}}).front());
}

// The indices count through the whole result, as MaxPool's do through its input.
void max_unpool(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const rules::window window = read_window(node, x);
  require_shape(b, node.input(1), x->shape, "I");
  Shape shape = x->shape;
  for (int axis = 0; axis < window.rank; ++axis) {
    const rules::window_axis& along = window.axis[axis];
    shape[axis + 2] =
        (shape[axis + 2] - 1) * along.stride + (along.size - along.before - along.after);
  }
  if (node.optional_input(2) != nullptr) shape = node.sizes_input(2);
  for (const Extent& extent : shape)
    b.require_at_most(0, extent, fmt::format("the shape {} must not be negative", shape));
  Value* zeros = b.filled(x->type, 0, {TensorType{x->type, shape}.count()});
  Value* flat = scatter_elements(b, zeros, b.reshape(node.input(1), {x->count()}),
                                 b.reshape(x, {x->count()}), 0);
  node.set_output(b.reshape(flat, shape));
}

void col2im(OnnxNode& node) {
  Builder& b = node.builder;
  Value* columns = node.input(0);
  if (columns->rank() != 3 || columns->type == DType::boolean)
    refuse("the input needs rank 3, and numbers");
  const Integers block = node.constant_input(2).integers();
  const std::int64_t taps = checked_count(block);
  if (taps == 0) refuse("block_shape is {}, but must be positive", block);
  Value image;
  image.type = columns->type;
  image.shape =
      joined({{columns->shape[0], floor_div(columns->shape[1], taps)}, node.sizes_input(1)});
  Value filters;
  filters.shape = joined({{1, 1}, to_shape(block)});
  const rules::window window = read_window(node, &image, &filters);
  require_shape(
      b, columns,
      {image.shape[0], image.shape[1] * taps, product_of(b.slide(&image, window), 2, image.rank())},
      "the input");
  const Call call("col2im", {{"window", window}});
  node.set_output(b.call(call, {columns}, {image}).front());
}

auto lp_pool(bool is_global) {
  return [is_global](OnnxNode& node) {
    Builder& b = node.builder;
    Value* x = b.widened(node.input(0));
    const auto order = static_cast<double>(node.integer("p"));
    if (order < 1) refuse("p is {}, but must be positive", order);
    Value* sum = b.map(order == 2 ? Fn::square : Fn::abs, {x});
    if (order > 2) sum = raised(b, sum, order);
    sum = is_global ? b.reduce(Reduction::sum, sum, sequence(2, x->rank()))
                    : b.pool(sum, Pool::Kind::sum, read_window(node, x));
    if (order > 1) sum = order == 2 ? b.map(Fn::sqrt, {sum}) : b.map(Fn::pow, {sum, 1 / order});
    node.set_output(b.cast(sum, node.input(0)->type));
  };
}

void average_pool(OnnxNode& node) {
  const auto kind =
      node.flag("count_include_pad") ? Pool::Kind::average_with_padding : Pool::Kind::average;
  node.set_output(node.builder.pool(node.input(0), kind, read_window(node, node.input(0))));
}

auto global(Reduction function) {
  return [function](OnnxNode& node) {
    node.set_output(
        node.builder.reduce(function, node.input(0), sequence(2, node.input(0)->rank())));
  };
}

const Family family("Pooling", {
                                   {"AveragePool", average_pool, "1 to 3 spatial axes"},
                                   {"Col2Im", col2im, "1 to 3 spatial axes"},
                                   {"GlobalAveragePool", global(Reduction::mean)},
                                   {"GlobalLpPool", lp_pool(true)},
                                   {"GlobalMaxPool", global(Reduction::max)},
                                   {"LpPool", lp_pool(false), "1 to 3 spatial axes"},
                                   {"MaxPool", max_pool, "1 to 3 spatial axes"},
                                   {"MaxUnpool", max_unpool, "1 to 3 spatial axes"},
                               });

}  // namespace
}  // namespace etch::importer
