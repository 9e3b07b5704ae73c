// Dynamic quantisation, as in TensorFlow Lite's hybrid layers. A float product of quantised weights
// and of activations that are quantised at run time becomes an integer product that is scaled
// afterward.
#include "graph/views.hpp"
#include "rewrite/narrow/narrow.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {
namespace {

// real = scale * (bytes - zero)
struct DynamicBytes {
  Value* bytes = nullptr;
  Value* zero = nullptr;
  Value* scale = nullptr;
};

Value* uncast(Value* value) {
  return made_by<Cast>(value) != nullptr ? value->producer->inputs[0] : nullptr;
}

DynamicBytes bytes_behind(Builder& b, const Value* real, int depth = 0) {
  if (made_by<View>(real) != nullptr && depth < longest_search) {
    DynamicBytes found = bytes_behind(b, real->producer->inputs[0], depth + 1);
    if (found.bytes != nullptr) found.bytes = replay(b, *real->producer, {found.bytes});
    return found;
  }
  const auto [scale, steps] = split_operands(mapped_by(real, Fn::multiply),
                                             [](const Value* each) { return each->rank() == 0; });
  const Value* centred = steps != nullptr ? uncast(steps) : nullptr;
  const Node* difference = centred != nullptr && centred->type == DType::int32
                               ? mapped_by(centred, Fn::subtract)
                               : nullptr;
  if (difference == nullptr) return {};
  Value* bytes = uncast(difference->inputs[0]);
  Value* zero = uncast(difference->inputs[1]);
  const auto is_byte = [](const Value* each) {
    return each != nullptr && each->type == DType::uint8;
  };
  return is_byte(bytes) && is_byte(zero) && zero->rank() == 0 ? DynamicBytes{bytes, zero, scale}
                                                              : DynamicBytes{};
}

Value* in_integers(Builder& b, const Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv != nullptr ? conv->window.padding != rules::auto_pad::none : node.inputs[1]->rank() != 2)
    return nullptr;
  auto [bytes, zero, scale] = bytes_behind(b, node.inputs[0]);
  if (bytes == nullptr || node.output()->count().bound() == 0) return nullptr;
  auto weights = QuantisedElements::of(node.inputs[1], b.graph());
  if (!weights) return nullptr;
  if (conv == nullptr) weights->entries = weights->entries.transposed({2, {1, 0}});
  const Integers shape = weights->entries.shape();
  const auto rows = QuantisedRows::of(*weights, shape);
  if (!rows) return nullptr;
  Integers totals(shape.front());
  const std::size_t depth = rows->values.size() / totals.size();
  for (std::size_t at = 0; at < rows->values.size(); ++at)
    totals[at / depth] += rows->values[at] - rows->zeros[at / depth];
  Value* filters =
      whole_numbers(b, rows->constant(b, conv == nullptr), rows->zeros, conv != nullptr ? 0 : 1);

  rules::window window = conv != nullptr ? conv->window : rules::window{};
  for (int axis = 0; axis < window.rank; ++axis) {
    rules::window_axis& along = window.axis[axis];
    bytes =
        b.pad(bytes, axis + 2, std::exchange(along.before, 0), std::exchange(along.after, 0), zero);
  }
  Value* inputs = whole_numbers(b, b.flip_sign(bytes), {-128}, 0);
  Value* sums =
      conv != nullptr ? b.conv(inputs, filters, window, conv->groups) : b.matmul(inputs, filters);
  Integers per_filter(sums->rank(), 1);
  per_filter[conv != nullptr ? 1 : sums->rank() - 1] = shape.front();
  const bool has_one_scale = std::ranges::count(rows->scales, rows->scales[0]) == shape.front();
  sums = b.subtract(sums, b.multiply(b.constant(Constant::from(DType::int32, per_filter, totals)),
                                     b.cast(zero, DType::int32)));
  Value* units =
      b.multiply(b.constant(Constant::from(DType::float32, has_one_scale ? Integers{} : per_filter,
                                           rows->scales)),
                 scale);
  return b.reshape(b.multiply(b.cast(sums, DType::float32), units), node.output()->shape);
}

}  // namespace

void sum_dynamic_products(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    if ((node.as<Conv>() == nullptr && node.as<MatMul>() == nullptr) ||
        node.output()->type != DType::float32)
      return nullptr;
    Builder b(graph, node);
    return in_integers(b, node);
  });
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
