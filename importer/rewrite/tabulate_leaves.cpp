// Folds whatever depends only on the leaf that a decision tree reaches into the leaves' values. For
// example, an IsolationForest's trees give a leaf's index, which two lookups and twenty
// element-wise nodes then turn into a depth.
#include <cmath>
#include <map>
#include <ranges>

#include "graph/elementwise.hpp"
#include "rewrite/single_trees.hpp"

namespace etch::importer {
namespace {

// The values that follow from one tree's result. Each has a table of (leaves, width). The width is
// 1, but inside a lookup, which compares each row of the result with all of its keys.
class LeafTables {
 public:
  explicit LeafTables(const Node& tree)
      : rows_(tree.output()->shape[0]), leaves_(tree.inputs[3]->count().constant()) {
    tables_.emplace(tree.output(), tree.inputs[3]->constant->reshaped({leaves_, 1}));
    for (Values pending{tree.output()}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      for (const Node* user : value->users) {
        if (user->outputs.size() != 1 || user->region != tree.region ||
            tables_.contains(user->output()))
          continue;
        if (std::optional<Constant> table = table_of(*user)) {
          room_ -= table->count();
          tables_.emplace(user->output(), std::move(*table));
          pending.push_back(user->output());
        }
      }
    }
  }

  // The one value that the rest of the graph reads. With several, each would need its own walk.
  [[nodiscard]] Value* sole_result() const {
    const auto is_inside = [&](const Node* user) {
      return user->outputs.size() == 1 && tables_.contains(user->output());
    };
    Value* result = nullptr;
    for (Value* value : std::views::keys(tables_)) {
      if (!std::ranges::all_of(value->users, is_inside) && std::exchange(result, value) != nullptr)
        return nullptr;
    }
    return result;
  }
  [[nodiscard]] const Constant& operator[](Value* value) const { return tables_.at(value); }

 private:
  // The number of consecutive elements of `value` for each row of the tree's result, or 0 if
  // unknown.
  [[nodiscard]] std::int64_t width_of(const Value& value) const {
    if (provably_equal(value.count(), rows_)) return 1;
    if (value.rank() == 0 || !value.shape.back().is_constant()) return 0;
    return provably_equal(value.count(), rows_ * value.shape.back()) ? value.shape.back().bound()
                                                                     : 0;
  }

  [[nodiscard]] std::optional<Constant> table_of(const Node& node) const {
    const Value& result = *node.output();
    const std::int64_t width = width_of(result);
    if (width == 0 || width > room_ / leaves_) return {};
    if (node.as<Map>() != nullptr || node.as<Cast>() != nullptr) return mapped(node, width);
    if (width != 1) return {};
    if (node.as<Gather>() != nullptr) return gathered(node);
    const auto source = tables_.find(node.inputs[0]);
    if (source == tables_.end()) return {};
    if (only_reshapes(node) && source->second.count() == leaves_) return source->second;
    const Reduce* greatest = reduced_by(&result, Reduction::max);
    if (greatest == nullptr || greatest->axes != only(result.rank() - 1)) return {};
    return greatest_of_each_row(source->second);
  }

  [[nodiscard]] std::optional<Constant> mapped(const Node& node, std::int64_t width) const {
    std::vector<Constant> operands;
    for (Value* input : node.inputs) {
      const Extent last = input->rank() == 0 ? 1 : input->shape.back();
      if (const auto table = tables_.find(input); table != tables_.end()) {
        if (width > 1 && last != table->second.shape()[1]) return {};
        operands.push_back(table->second);
      } else if (input->fixed() != nullptr && input->count() == last &&
                 (last == 1 || last == width)) {
        operands.push_back(input->fixed()->reshaped({last.constant()}));
      } else {
        return {};
      }
    }
    const Map* map = node.as<Map>();
    const DType from = node.inputs.back()->type;
    const DType to = node.output()->type;
    std::vector<const Constant*> pointers;
    pointers.reserve(operands.size());
    for (const Constant& operand : operands) pointers.push_back(&operand);
    return fold_rows(map != nullptr ? describe(map->function).row_for(from) : cast_row(from, to),
                     pointers, to, {leaves_, width});
  }

  // None if an index is out of range, which is then an error when the model runs.
  [[nodiscard]] std::optional<Constant> gathered(const Node& node) const {
    const Constant* list = node.inputs[0]->fixed();
    const auto indices = tables_.find(node.inputs[1]);
    if (list == nullptr || list->shape().size() != 1 || indices == tables_.end()) return {};
    std::vector<Constant> picked;
    for (const std::int64_t index : indices->second.integers()) {
      if (index < -list->count() || index >= list->count()) return {};
      picked.push_back(list->strided({1, 1}, {2, {0, 0}}, index + (index < 0 ? list->count() : 0)));
    }
    return concatenated(picked, 0, {list->type(), {leaves_, 1}});
  }

  [[nodiscard]] Constant greatest_of_each_row(const Constant& table) const {
    const auto column = [&](index_t at) {
      return table.strided({leaves_, 1}, table.strides(), at);
    };
    Constant greatest = column(0);
    for (index_t at = 1; at < table.shape()[1]; ++at) {
      const Constant next = column(at);
      const Constant* const operands[] = {&greatest, &next};
      greatest =
          fold_rows(describe(Fn::max).row_for(table.type()), operands, table.type(), {leaves_, 1});
    }
    return greatest;
  }

  Extent rows_;
  std::int64_t leaves_;
  std::int64_t room_ = 1 << 24;  // how many more elements the tables may hold
  std::map<Value*, Constant> tables_;
};

// A walk adds its leaf to 0, which loses the sign of -0.
bool has_negative_zero(const Constant& leaves) {
  return std::ranges::any_of(leaves.doubles(), [](double x) { return x == 0 && std::signbit(x); });
}

}  // namespace

void tabulate_leaves(Graph& graph) {
  std::vector<Node*> trees;
  for (Node& node : graph.nodes) {
    if (is_single_tree(node) && node.output()->shape[1] == 1) trees.push_back(&node);
  }
  for (Node* tree : trees) {
    const LeafTables tables(*tree);
    Value* result = tables.sole_result();
    if (result == nullptr || result == tree->output() || result->type != tree->output()->type)
      continue;
    const Constant& leaves = tables[result];
    if (leaves.shape()[1] != 1 || has_negative_zero(leaves)) continue;
    Builder b(graph, *result->producer);
    Values inputs = tree->inputs;
    inputs[3] = b.constant(leaves.reshaped({leaves.count()}));
    inputs[3]->name = tree->inputs[3]->name;
    Value* scores = b.add_node(*tree->as<Trees>(), inputs, *tree->output());
    graph.replace(result, b.reshape(scores, result->shape));
    prune(graph, result, scores->producer);
  }
}

}  // namespace etch::importer
