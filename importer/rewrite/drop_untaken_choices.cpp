// Replaces a Where by one of its operands when value range analysis shows its condition to be
// constant. PyTorch exports each `>>` with a second case for negative numbers, even if they were
// cast from unsigned pixels.
#include "graph/elementwise.hpp"
#include "rewrite/integer_ranges.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

std::optional<bool> always_gives(const Value* condition) {
  const Map* map = made_by<Map>(condition);
  if (map == nullptr) return {};
  const Fn function = map->function;
  const bool is_strict = function == Fn::less || function == Fn::greater;
  if (!is_strict && function != Fn::less_equal && function != Fn::greater_equal) return {};
  const Values& inputs = condition->producer->inputs;
  if (!fits_int64(inputs[0]->type)) return {};
  // Each comparison is `left < right`, or the opposite of that.
  const bool swaps = function == Fn::greater || function == Fn::less_equal;
  const Interval left = range_of(inputs[swaps ? 1 : 0]);
  const Interval right = range_of(inputs[swaps ? 0 : 1]);
  if (left.highest < right.lowest) return is_strict;
  if (left.lowest >= right.highest) return !is_strict;
  return {};
}

}  // namespace

void drop_untaken_choices(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (mapped_by(node.output(), Fn::where) == nullptr) return nullptr;
    const std::optional<bool> outcome = always_gives(node.inputs[0]);
    if (!outcome) return nullptr;
    return Builder(graph, node).expand(node.inputs[*outcome ? 1 : 2], node.output()->shape);
  });
}

}  // namespace etch::importer
