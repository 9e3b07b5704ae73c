// Finds exact weights, and traces back from discontinuous functions.
#include "rewrite/exactness.hpp"

#include <algorithm>
#include <cmath>

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

bool is_discontinuous(const Node& node) {
  if (node.outputs.empty() || node.inputs.empty() || !is_floating(node.inputs[0]->type))
    return false;
  if (node.as<Cast>() != nullptr) return !is_floating(node.output()->type);
  return std::ranges::any_of(
      std::array{Fn::round, Fn::floor, Fn::ceil, Fn::equal, Fn::not_equal, Fn::mod, Fn::fmod},
      [&](Fn function) { return mapped_by(node.output(), function) != nullptr; });
}

bool has_trained_weights(const Node& node) {
  return (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr) && node.inputs[1]->constant &&
         (is_integer_layer(node) || !have_few_bits(*node.inputs[1]->constant));
}

}  // namespace

bool have_few_bits(const Constant& weights) {
  return with_type(weights.type(), [&]<class T>(T) {
    return std::ranges::all_of(weights.elements<T>(), [](T element) {
      const auto weight = convert<double>(element);
      int exponent = 0;
      const double sixteenths = std::frexp(weight, &exponent) * 16;
      return weight == std::trunc(weight) || sixteenths == std::trunc(sixteenths);
    });
  });
}

std::unordered_set<const Value*> rounding_sensitive_values(const Graph& graph) {
  std::unordered_multimap<const Value*, const Value*> stored;  // by variable
  std::vector<const Value*> pending;
  for (const Node& node : graph.nodes) {
    if (is_discontinuous(node))
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    if (node.as<Store>() == nullptr) continue;
    stored.emplace(beneath_views(node.inputs[0]), node.inputs[1]);
  }
  std::unordered_set<const Value*> found;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!found.insert(value).second || value->producer == nullptr) continue;
    if (has_trained_weights(*value->producer)) continue;
    pending.insert(pending.end(), value->producer->inputs.begin(), value->producer->inputs.end());
    for (auto [next, end] = stored.equal_range(value); next != end; ++next)
      pending.push_back(next->second);
  }
  return found;
}

}  // namespace etch::importer
