// Carries conversions across the nodes that only move elements.
#include <algorithm>

#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

bool only_selects(const Node& node) {
  const Pool* pool = node.as<Pool>();
  const Sweep* sweep = node.as<Sweep>();
  return node.as<View>() != nullptr || node.as<Concat>() != nullptr ||
         (pool != nullptr && pool->kind == Pool::Kind::max) ||
         (sweep != nullptr && sweep->function == "reduce_max");
}

Value* replay(Builder& b, const Node& node, const Values& inputs) {
  const Shape& shape = node.output()->shape;
  if (const Map* map = node.as<Map>())
    return b.map(map->function.name, {inputs.begin(), inputs.end()});
  if (node.as<Cast>() != nullptr) return b.cast(inputs[0], node.output()->type);
  if (std::ranges::all_of(inputs, is_constant) && node.output()->is_static()) {
    if (const Concat* concat = node.as<Concat>()) return b.concat(inputs, concat->axis);
    if (const Slice* slice = node.as<Slice>())
      return b.slice(inputs[0], slice->axis, slice->start, shape[slice->axis], slice->step);
    if (node.as<Expand>() != nullptr) return b.expand(inputs[0], shape);
    if (node.as<Reshape>() != nullptr) return b.reshape(inputs[0], shape);
    if (const Rearrange* rearrange = node.as<Rearrange>()) {
      Integers axes = to_integers(rearrange->sources);
      std::erase(axes, -1);
      for (const std::int64_t axis : sequence(0, inputs[0]->rank())) {
        if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
      }
      return b.reshape(b.transpose(inputs[0], axes), shape);
    }
  }
  return b.add_node(node.operation, inputs, std::vector<TensorType>{{inputs[0]->type, shape}})
      .front();
}

Stored StoredForms::find(const Value* real, int depth) {
  const Node* node = real->producer;
  if (node == nullptr) return {};
  if (const Dequantise* step = node->as<Dequantise>()) {
    return step->from.size() == 1 ? Stored{node->inputs[0], step->from.front()} : Stored{};
  }
  if (!only_selects(*node) || depth == longest_search) return {};
  // What was found may since have been removed as unused.
  if (const auto known = found_.find(real);
      known != found_.end() && (!known->second || known->second.bytes->producer != nullptr)) {
    return known->second;
  }
  Values inputs;
  scaling by;
  for (const Value* input : node->inputs) {
    const Stored part = find(input, depth + 1);
    if (!part || (!inputs.empty() && (part.by.scale != by.scale || part.by.zero != by.zero)))
      return found_[real] = {};
    inputs.push_back(part.bytes);
    by = part.by;
  }
  // Beside the original, so that every reader of that can read this.
  Builder beside(graph_, *real->producer);
  return found_[real] = {replay(beside, *node, inputs), by};
}

}  // namespace etch::importer
