// Constant-folds the dequantised constants that no layer has taken, and whatever depends only on
// them.
#include <algorithm>
#include <set>

#include "graph/narrow.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

Value* as_arithmetic(Builder& b, Value* bytes, DType type) {
  const Quantisation& by = *bytes->quantisation;
  Integers shape(by.is_per_tensor() ? 0 : bytes->rank() - by.axis, 1);
  if (!shape.empty()) shape.front() = std::ssize(by.scales);
  return b.multiply(
      b.subtract(b.cast(bytes, type), b.constant(Constant::from(type, shape, by.zero_points))),
      b.constant(Constant::from(type, shape, by.scales)));
}

void fold_dequantised_constants(Graph& graph) {
  std::set<const Value*> folded;
  replace_nodes(graph, [&](Node& node) -> Value* {
    const bool has_constants = std::ranges::all_of(node.inputs, is_constant);
    Builder b(graph, node);
    Value* result = nullptr;
    if (node.as<Dequantise>() != nullptr) {
      if (has_constants || node.output()->type == DType::int32)
        result = as_arithmetic(b, node.inputs[0], node.output()->type);
    } else if (node.as<DequantiseWeights>() != nullptr) {
      result = b.constant(real_values(*node.inputs[0]));
    } else if (has_constants &&
               std::ranges::any_of(node.inputs,
                                   [&](const Value* input) { return folded.contains(input); }) &&
               (only_selects(node) || node.as<Map>() != nullptr || node.as<Cast>() != nullptr)) {
      result = replay(b, node, node.inputs);
    }
    folded.insert(result);
    return result;
  });
}

}  // namespace etch::importer
