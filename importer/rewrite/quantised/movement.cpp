// Finds the nodes that commute with quantisation, and moves conversions across them.
#include <algorithm>

#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

// The maximum of an empty window is the type's lowest value, which differs between int8 and float.
bool always_has_a_maximum(const Pool& pool, const Shape& image) {
  for (int axis = 0; axis < pool.window.rank; ++axis) {
    const rules::window_axis& along = pool.window.axis[axis];
    const bool padded =
        pool.window.padding != rules::auto_pad::none || along.before + along.after > 0;
    if (std::max(along.before, along.after) >= along.span() ||
        (padded && !provably_at_most(along.dilation, image[axis + 2])))
      return false;
  }
  return pool.kind == Pool::Kind::max;
}

bool always_has_a_maximum(const Reduce& reduce, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (contains(reduce.axes, axis) && !provably_at_most(1, shape[axis])) return false;
  }
  return reduce.kind == Reduction::max || reduce.kind == Reduction::min;
}

}  // namespace

bool only_selects(const Node& node) {
  if (const Pool* pool = node.as<Pool>()) return always_has_a_maximum(*pool, node.inputs[0]->shape);
  if (const Reduce* reduce = node.as<Reduce>())
    return always_has_a_maximum(*reduce, node.inputs[0]->shape);
  return (node.as<View>() != nullptr && node.as<Reinterpret>() == nullptr) ||
         node.as<Concat>() != nullptr;
}

bool picks(const Node& node) {
  return node.as<Picking>() != nullptr && node.as<Picking>()->only_copies();
}

bool changes_precision(const Node& node) {
  const auto is_real = [](const Value* value) {
    return value->type == DType::float32 || value->type == DType::float16;
  };
  return node.as<Cast>() != nullptr && is_real(node.inputs[0]) && is_real(node.output());
}

bool survives_float16(const TensorType& stored) {
  return stored.type == DType::int8 &&
         std::ranges::all_of(stored.quantisation->scales, [](double scale) {
           return scale < 256 && static_cast<float>(float16(scale)) == scale;
         });
}

Value* replay(Builder& b, const Node& node, const Values& inputs) {
  const Shape& shape = node.output()->shape;
  if (const Map* map = node.as<Map>()) return b.map(map->function, {inputs.begin(), inputs.end()});
  if (node.as<Cast>() != nullptr) return b.cast(inputs[0], node.output()->type);
  if (std::ranges::all_of(inputs, is_constant) && node.output()->is_static()) {
    if (const Concat* concat = node.as<Concat>()) return b.concat(inputs, concat->axis);
    if (const Slice* slice = node.as<Slice>())
      return b.slice(inputs[0], slice->axis, slice->start, shape[slice->axis], slice->step);
    if (node.as<Expand>() != nullptr) return b.expand(inputs[0], shape);
    if (node.as<Reshape>() != nullptr) return b.reshape(inputs[0], shape);
    if (const Rearrange* rearrange = node.as<Rearrange>()) {
      Integers axes = rearrange->kept_axes();
      for (const std::int64_t axis : sequence(0, inputs[0]->rank())) {
        if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
      }
      return b.reshape(b.transpose(inputs[0], axes), shape);
    }
  }
  return b.add_node(node.operation, inputs, TensorType{inputs[0]->type, shape});
}

Value* StoredForms::find(const Value* real, int depth) {
  const Node* node = real->producer;
  if (node == nullptr) return nullptr;
  if (node->as<Dequantise>() != nullptr)
    return node->inputs[0]->quantisation->is_per_tensor() ? node->inputs[0] : nullptr;
  if (depth == longest_search) return nullptr;
  if (changes_precision(*node)) {
    Value* stored = find(node->inputs[0], depth + 1);
    return stored != nullptr && survives_float16(*stored) ? stored : nullptr;
  }
  if (!only_selects(*node) && !picks(*node)) return nullptr;
  // What was found may since have been removed as unused.
  if (const auto known = found_.find(real);
      known != found_.end() && (known->second == nullptr || known->second->producer != nullptr)) {
    return known->second;
  }
  Values inputs = node->inputs;
  for (Value*& part : std::span(inputs).first(picks(*node) ? 1 : inputs.size())) {
    part = find(part, depth + 1);
    if (part == nullptr || part->type != inputs[0]->type ||
        !same_quantisation(part->quantisation, inputs[0]->quantisation))
      return found_[real] = nullptr;
  }
  // Build it next to the original, so that it is in scope for all of that one's readers.
  Builder beside(graph_, *real->producer);
  return found_[real] = beside.typed(replay(beside, *node, inputs), inputs[0]->quantisation);
}

}  // namespace etch::importer
