// Dequantising preserves order, so ReduceMax, ArgMax, TopK, NonMaxSuppression and gathers can work
// on the integers, and only their results need converting. A detector's head then never holds all
// of its scores as floats.
#include "graph/routines.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

bool gives_positions(const Node& node) {
  const Reduce* reduce = node.as<Reduce>();
  return reduce != nullptr && reduce->kind >= Reduction::argmax;
}

// Whether its first result is some of its first input's elements, and fewer than all.
bool gives_elements(const Node& node) {
  const IndexedAccess* access = node.as<IndexedAccess>();
  const bool chooses = node.as<TopK>() != nullptr || picks(node) ||
                       (access != nullptr && !access->scatters) ||
                       (node.as<Reduce>() != nullptr && only_selects(node));
  return chooses && node.output()->count().bound() <= node.inputs[0]->count().bound();
}

// Converts a threshold to the integer domain: a stored value exceeds the result exactly when its
// real value exceeds `floor`.
Value* in_steps(Builder& b, Value* floor, scaling by) {
  Value* nearest = b.map(Fn::round, {b.divide(floor, by.scale)});
  Value* is_above = b.map(Fn::less, {floor, b.multiply(nearest, by.scale)});
  return b.add(b.subtract(nearest, b.cast(is_above, floor->type)), by.zero);
}

}  // namespace

void choose_on_integers(Graph& graph) {
  StoredForms forms(graph);
  for (Node& node : graph.nodes) {
    const bool suppresses = node.as<Suppression>() != nullptr;
    if (!suppresses && !gives_positions(node) && !gives_elements(node)) continue;
    Values inputs = node.inputs;
    Value*& data = inputs[suppresses ? 1 : 0];
    // A constant table has a lookup of its own.
    Value* stored = data->type == DType::float32 && !is_known(data) ? forms.find(data) : nullptr;
    if (stored == nullptr) continue;
    data = stored;
    Builder b(graph, node);
    if (suppresses && inputs.size() > 3) inputs[3] = in_steps(b, inputs[3], scaling_of(stored));
    if (!gives_elements(node)) {
      node.set_inputs(inputs);
      continue;
    }
    std::vector<TensorType> types{{stored->type, node.output()->shape}};
    if (node.outputs.size() > 1) types.push_back(*node.outputs[1]);
    Values results = b.add_node(node.operation, inputs, types);
    results[0] = b.add_node(Dequantise{}, {b.typed(results[0], stored->quantisation)},
                            {DType::float32, types[0].shape});
    for (std::size_t index = 0; index < results.size(); ++index)
      graph.replace(node.outputs[index], results[index]);
  }
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
