// Simplifies sqrt(x)^2 to x. Exporters write this for every power spectrum, as the square of a
// magnitude.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/views.hpp"
#include "rewrite/exactness.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {
namespace {

// Whether no element can be below zero or be -0. It may be NaN.
bool is_never_negative(const Value* value, int depth = 0) {
  constexpr int deepest = 8;
  if (const Constant* constant = value->fixed())
    return std::ranges::none_of(constant->doubles(), [](double x) { return std::signbit(x); });
  if (value->producer == nullptr || depth == deepest) return false;
  if (squared_by(value) != nullptr || mapped_by(value, Fn::abs) != nullptr ||
      mapped_by(value, Fn::exp) != nullptr)
    return true;
  const bool keeps_signs =
      made_by<View>(value) != nullptr || reduced_by(value, Reduction::sum) != nullptr ||
      reduced_by(value, Reduction::mean) != nullptr || mapped_by(value, Fn::add) != nullptr ||
      mapped_by(value, Fn::multiply) != nullptr;
  return keeps_signs && std::ranges::all_of(value->producer->inputs, [&](const Value* input) {
           return is_never_negative(input, depth + 1);
         });
}

bool has_one_reader(const Value* value) {
  return std::ranges::count(value->users, value->users.front()) == std::ssize(value->users);
}

}  // namespace

void cancel_roots(Graph& graph) {
  // The rewrite removes two roundings, which could change the result of a later Floor.
  const auto must_stay_exact = rounding_sensitive_values(graph);
  replace_nodes(graph, [&](Node& node) -> Value* {
    const Value* root = squared_by(node.output());
    if (root == nullptr || must_stay_exact.contains(node.output())) return nullptr;
    std::vector<const Node*> views;
    for (; made_by<View>(root) != nullptr && has_one_reader(root); root = root->producer->inputs[0])
      views.push_back(root->producer);
    if (mapped_by(root, Fn::sqrt) == nullptr || !has_one_reader(root)) return nullptr;

    Builder b(graph, node);
    Value* result = root->producer->inputs[0];
    if (!is_never_negative(result))
      result = b.where(b.map(Fn::less, {result, 0}), double{NAN}, b.map(Fn::abs, {result}));
    for (const Node* view : std::views::reverse(views)) result = replay(b, *view, {result});
    return result;
  });
}

}  // namespace etch::importer
