// Merges single decision trees whose results are added or concatenated into one ensemble, which
// takes one call. The format of the tables is described in etch/ops/trees.hpp.
#include <bit>
#include <map>

#include "etch/ops/trees.hpp"
#include "graph/elementwise.hpp"
#include "rewrite/single_trees.hpp"

namespace etch::importer {
namespace {

struct SingleTree {
  const Node* call;
  Value* features;   // before any choice of columns
  Integers columns;  // of those, for each feature of the tree

  // The tree that gives `value`, if nothing else reads its result.
  static std::optional<SingleTree> behind(const Value* value, int region) {
    for (;; value = value->producer->inputs[0]) {
      const Node* node = value->producer;
      if (node == nullptr || node->region != region || value->sole_user() == nullptr) return {};
      if (is_single_tree(*node)) return of(*node);
      if (!only_reshapes(*node)) return {};
    }
  }

  // Each tree of an ensemble may have been trained on its own sample of the features.
  static SingleTree of(const Node& call) {
    Value* given = call.inputs[0];
    SingleTree tree{&call, given, sequence(0, given->shape[1].constant())};
    const Node* choice = given->producer;
    if (choice == nullptr || choice->inputs.empty() || choice->inputs[0]->rank() != 2 ||
        !choice->inputs[0]->shape[1].is_constant())
      return tree;
    const std::int64_t width = choice->inputs[0]->shape[1].constant();
    const Slice* slice = choice->as<Slice>();
    const Gather* gather = choice->as<Gather>();
    if (slice != nullptr && slice->axis == 1 && slice->start.is_constant()) {
      for (std::int64_t& column : tree.columns)
        column = slice->start.constant() + column * slice->step;
    } else if (gather != nullptr && gather->axis == 1 && choice->inputs[1]->fixed() != nullptr) {
      tree.columns = choice->inputs[1]->fixed()->integers();
      for (std::int64_t& column : tree.columns) column += column < 0 ? width : 0;
    } else {
      return tree;
    }
    tree.features = choice->inputs[0];
    return tree;
  }

  [[nodiscard]] std::int64_t targets() const { return call->output()->shape[1].constant(); }
};

class MergedTables {
 public:
  explicit MergedTables(Value* features)
      : features_(features),
        feature_bits_(static_cast<int>(
            std::bit_width(static_cast<std::uint64_t>(features->shape[1].constant() - 1)))) {}

  // False if the tree is so large that a jump would not fit in its word.
  bool add(const SingleTree& tree, std::int64_t first_target) {
    const auto words = tree.call->inputs[2]->constant->elements<std::uint32_t>();
    const std::vector<double> leaves = tree.call->inputs[3]->constant->doubles();
    if (feature_bits_ > 24 || words.size() >> (29 - feature_bits_) != 0) return false;
    const int old_bits = tree.call->as<Trees>()->feature_bits;
    const std::size_t key_words = size_of(features_->type) / 4;
    trees_.insert(trees_.end(), {std::ssize(words_), first_target, tree.targets()});
    for (std::size_t at = 0; at < words.size();) {
      const std::uint32_t word = words[at++];
      const auto kind = static_cast<tree_node>(word & 3U);
      if (kind == tree_node::leaf) {
        words_.push_back(leaf_for(std::span(leaves).subspan(word >> 2, tree.targets())));
        continue;
      }
      const std::int64_t feature = tree.columns[word >> 3 & ((1U << old_bits) - 1)];
      words_.push_back(
          tree_branch(kind, (word & 4U) != 0, feature, feature_bits_, word >> (3 + old_bits)));
      const std::size_t more = kind == tree_node::among ? 1 + words[at] * key_words : key_words;
      std::ranges::copy(words.subspan(at, more), std::back_inserter(words_));
      at += more;
    }
    return true;
  }

  Value* scores(Builder& b, std::int64_t targets) const {
    const auto table = [&](const char* name, DType type, const Integers& shape, const auto& list) {
      Value* value = b.constant(Constant::from(type, shape, list));
      value->name = name;
      return value;
    };
    const DType type = features_->type;
    return b.add_node(Trees(true, feature_bits_),
                      {features_, table("trees", DType::int32, {std::ssize(trees_) / 3, 3}, trees_),
                       table("nodes", DType::uint32, {std::ssize(words_)}, words_),
                       table("leaves", type, {std::ssize(values_)}, values_)},
                      {type, {features_->shape[0], targets}});
  }

 private:
  // Equal leaves share their values. They are compared by their bits, since one may be NaN.
  std::uint32_t leaf_for(std::span<const double> values) {
    const auto bytes = std::as_bytes(values);
    const auto [known, is_new] = leaves_.try_emplace({bytes.begin(), bytes.end()}, values_.size());
    if (is_new) values_.insert(values_.end(), values.begin(), values.end());
    return tree_leaf(known->second);
  }

  Value* features_;
  int feature_bits_;
  Integers trees_;
  std::vector<std::uint32_t> words_;
  std::vector<double> values_;
  std::map<std::vector<std::byte>, std::size_t> leaves_;
};

// The sum of the parts as (rows, targets), or all of them as (rows, parts * targets). Null unless
// each is the result of a single tree on the same features.
Value* merged(Builder& b, const Values& parts, int region, bool adds) {
  const std::optional<SingleTree> first = SingleTree::behind(parts.front(), region);
  if (!first || first->features->count() == 0) return nullptr;
  const std::int64_t targets = first->targets();
  MergedTables tables(first->features);
  for (std::int64_t index = 0; index < std::ssize(parts); ++index) {
    const std::optional<SingleTree> tree = SingleTree::behind(parts[index], region);
    if (!tree || tree->features != first->features || tree->targets() != targets ||
        !provably_equal(parts[index]->shape, parts.front()->shape) ||
        !tables.add(*tree, adds ? 0 : index * targets))
      return nullptr;
  }
  return tables.scores(b, adds ? targets : std::ssize(parts) * targets);
}

// For ((a + b) + c) + d. The trees are added in the same order, so the sum rounds as it did.
Value* merged_sum(Builder& b, const Node& last) {
  const Node* user = last.output()->sole_user();
  const bool goes_on = user != nullptr && !user->outputs.empty() &&
                       mapped_by(user->output(), Fn::add) != nullptr &&
                       SingleTree::behind(user->inputs[1], last.region);
  if (goes_on || !SingleTree::behind(last.inputs[1], last.region)) return nullptr;
  Values terms{last.inputs[1]};
  Value* rest = last.inputs[0];
  for (; mapped_by(rest, Fn::add) != nullptr && rest->sole_user() != nullptr;
       rest = rest->producer->inputs[0])
    terms.push_back(rest->producer->inputs[1]);
  terms.push_back(rest);
  std::ranges::reverse(terms);
  Value* sum = merged(b, terms, last.region, true);
  return sum != nullptr ? b.reshape(sum, last.output()->shape) : nullptr;
}

// The parts may be joined within each row, or stacked one after another.
Value* merged_concat(Builder& b, const Node& node) {
  const std::optional<SingleTree> first = SingleTree::behind(node.inputs[0], node.region);
  if (!first) return nullptr;
  const Extent& rows = first->features->shape[0];
  const Extent blocks = product_of(node.output()->shape, 0, node.as<Concat>()->axis);
  const bool is_within_rows = provably_equal(blocks, rows);
  if (!is_within_rows && blocks != 1) return nullptr;
  Value* all = merged(b, node.inputs, node.region, false);
  if (all == nullptr) return nullptr;
  if (!is_within_rows)
    all = b.move_axis(b.reshape(all, {rows, std::ssize(node.inputs), first->targets()}), 1, 0);
  return b.reshape(all, node.output()->shape);
}

}  // namespace

void merge_trees(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    Builder b(graph, node);
    if (node.as<Concat>() != nullptr) return merged_concat(b, node);
    return mapped_by(node.output(), Fn::add) != nullptr ? merged_sum(b, node) : nullptr;
  });
}

}  // namespace etch::importer
