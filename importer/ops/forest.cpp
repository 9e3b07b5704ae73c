// Packs a forest into the tables that the library's trees.hpp describes.
#include "ops/forest.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "etch/ops/trees.hpp"
#include "graph/routines.hpp"

namespace etch::importer {

namespace {

using Mode = Forest::Mode;

// The library jumps when a feature is above, equal to or among its thresholds. The other
// comparisons are those with the children swapped.
bool jumps_if_true(Mode mode) {
  return mode != Mode::less_equal && mode != Mode::less && mode != Mode::not_equal;
}

std::int64_t next_child(const Forest::Node& node) {
  return jumps_if_true(node.mode) ? node.if_false : node.if_true;
}

std::int64_t jump_child(const Forest::Node& node) {
  return jumps_if_true(node.mode) ? node.if_true : node.if_false;
}

// Writes the words in reverse, children first, so that each jump's length is known when it is
// written.
class Packer {
 public:
  Packer(Builder& b, const Forest& forest, const Value& features, Aggregate aggregate)
      : b_(b),
        forest_(forest),
        type_(features.type),
        feature_count_(features.shape[1].constant()),
        aggregate_(aggregate),
        starts_(forest.nodes.size()) {
    // A retrained forest may read any of the features.
    std::int64_t highest = forest.room_for_nodes > 0 ? feature_count_ - 1 : 0;
    for (const Forest::Node& node : forest.nodes) {
      if (node.mode == Mode::leaf) continue;
      if (node.feature < 0 || node.feature >= feature_count_)
        refuse("node {} reads feature {}, but there are {}", node.id, node.feature, feature_count_);
      highest = std::max(highest, node.feature);
    }
    feature_bits_ = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(highest)));
    if (feature_bits_ > 24) refuse("a tree reads feature {}, and the limit is 2^24 - 1", highest);
  }

  void add_tree(const Forest::Tree& tree, const Integers& walk) {
    std::int64_t first = forest_.targets;
    std::int64_t end = 0;
    for (const std::int64_t index : walk) {
      for (const Forest::Vote& vote : forest_.nodes[index].votes) {
        first = std::min(first, vote.target);
        end = std::max(end, vote.target + 1);
      }
    }
    first = std::min(first, end);
    for (const std::int64_t index : walk) {
      const Forest::Node& node = forest_.nodes[index];
      if (node.mode == Mode::leaf) {
        add_leaf(node, first, end - first);
      } else {
        add_branch(tree, node);
      }
      starts_[index] = std::ssize(words_);
    }
    trees_.insert(trees_.end(), {starts_[tree.root], first, end - first});
  }

  Value* scores(Value* features) {
    std::ranges::reverse(words_);
    for (std::size_t at = 0; at < trees_.size(); at += 3)
      trees_[at] = std::ssize(words_) - trees_[at];
    if (values_.empty()) values_.push_back(0);
    if (forest_.room_for_nodes > 0) fill_room();
    const auto table = [&](const char* name, DType type, const Integers& shape, const auto& list) {
      Value* value = b_.constant(Constant::from(type, shape, list));
      value->name = name;
      return value;
    };
    const Values operands{features,
                          table("trees", DType::int32, {std::ssize(trees_) / 3, 3}, trees_),
                          table("nodes", DType::uint32, {std::ssize(words_)}, words_),
                          table("leaves", type_, {std::ssize(values_)}, values_)};
    const Trees call(sums(), feature_bits_);
    Value* result = b_.add_node(call, operands, {type_, {features->shape[0], forest_.targets}});
    if (sums()) return result;
    return b_.where(b_.map(Fn::equal, {result, no_vote()}), 0, b_.multiply(result, sign()));
  }

 private:
  [[nodiscard]] bool is_wide() const { return type_ == DType::float64; }
  [[nodiscard]] bool sums() const {
    return aggregate_ == Aggregate::sum || aggregate_ == Aggregate::average;
  }
  // A minimum is the maximum of the negatives.
  [[nodiscard]] double sign() const { return aggregate_ == Aggregate::min ? -1 : 1; }
  [[nodiscard]] double no_vote() const {
    if (sums()) return 0;
    return is_wide() ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  }

  // Pads the tables to their reserved sizes. A tree has one more leaf than it has branches, and
  // each leaf may have a value for every target. The padding is zeros, which read as leaves and as
  // trees that score no target.
  void fill_room() {
    const std::int64_t nodes = forest_.room_for_nodes;
    const std::int64_t present = std::ssize(trees_) / 3;
    const std::int64_t trees = forest_.room_for_trees > 0 ? forest_.room_for_trees : present;
    Forest::check_size(trees, nodes);
    if (present > trees)
      refuse("there are {} trees, and --reserve-trees gives room for {}", present, trees);
    const auto words_for = [&](std::int64_t count) {
      return count + count / 2 * (is_wide() ? 2 : 1);
    };
    const auto values_for = [&](std::int64_t count) {
      return (count + trees) / 2 * forest_.targets;
    };
    // A branch that tests a set takes the room of several nodes.
    std::int64_t needed = std::ssize(forest_.nodes);
    while (words_for(needed) < std::ssize(words_) || values_for(needed) < std::ssize(values_))
      ++needed;
    if (needed > nodes)
      refuse("the trees need room for {} nodes, and --reserve-nodes gives {}", needed, nodes);
    if (values_for(nodes) >= 1 << 30) refuse("the leaves' values pass the limit of 2^30");
    b_.charge(words_for(nodes) + values_for(nodes));
    words_.resize(words_for(nodes));
    values_.resize(values_for(nodes));
    trees_.resize(3 * trees);
  }

  // Equal leaves, such as a forest's pure ones, share their values.
  void add_leaf(const Forest::Node& leaf, std::int64_t first, std::int64_t width) {
    b_.charge(width + std::ssize(leaf.votes));
    std::vector<double> row(width, no_vote());
    for (const Forest::Vote& vote : leaf.votes) {
      if (std::isnan(vote.weight)) refuse("leaf {} has a weight that is NaN", leaf.id);
      double& value = row[vote.target - first];
      value = sums() ? value + vote.weight : std::max(value, sign() * vote.weight);
    }
    const auto [known, is_new] = rows_.try_emplace(row, values_.size());
    if (is_new) values_.insert(values_.end(), row.begin(), row.end());
    if (values_.size() >= 1U << 30) refuse("the leaves' values pass the limit of 2^30");
    words_.push_back(tree_leaf(known->second));
  }

  // The key of the largest feature that is at most `threshold`, and whether they are equal.
  [[nodiscard]] std::pair<std::int64_t, bool> key_below(double threshold) const {
    if (is_wide()) return {tree_key(threshold), true};
    const auto nearest = static_cast<float>(threshold);
    return {tree_key(nearest) - (nearest > threshold ? 1 : 0), nearest == threshold};
  }
  [[nodiscard]] std::int64_t key_below_all() const { return key_below(-HUGE_VAL).first - 1; }

  [[nodiscard]] std::int64_t key_of(Mode mode, double threshold) const {
    // No feature passes a comparison with NaN.
    if (std::isnan(threshold))
      return mode == Mode::greater || mode == Mode::greater_equal ? -key_below_all()
                                                                  : key_below_all();
    const auto [key, exact] = key_below(threshold);
    if (mode == Mode::less_equal || mode == Mode::greater) return key;
    if (mode == Mode::less || mode == Mode::greater_equal) return exact ? key - 1 : key;
    return exact ? key : key_below_all();
  }

  void add_key(std::int64_t key) {
    if (is_wide()) words_.push_back(static_cast<std::uint32_t>(key >> 32));
    words_.push_back(static_cast<std::uint32_t>(key));
  }

  void add_first_word(const Forest::Tree& tree, tree_node kind, bool missing_jumps,
                      std::int64_t feature, std::int64_t destination) {
    const std::int64_t jump = std::ssize(words_) + 1 - starts_[destination];
    if (const std::int64_t most = (1 << (29 - feature_bits_)) - 1; jump > most) {
      refuse("a subtree of tree {} takes {} words, and with {} features the limit is {}", tree.id,
             jump, feature_count_, most);
    }
    words_.push_back(tree_branch(kind, missing_jumps, feature, feature_bits_, jump));
  }

  void add_branch(const Forest::Tree& tree, const Forest::Node& node) {
    // The fall-through child has to come next. If it is shared and lies elsewhere, add a jump to
    // it.
    if (starts_[next_child(node)] != std::ssize(words_)) {
      add_key(key_below_all());
      add_first_word(tree, tree_node::above, true, 0, next_child(node));
    }
    b_.charge(std::ssize(node.thresholds));
    for (const double threshold : node.thresholds) add_key(key_of(node.mode, threshold));
    tree_node kind = tree_node::above;
    if (node.mode >= Mode::equal)
      kind = node.thresholds.size() == 1 ? tree_node::equal : tree_node::among;
    if (kind == tree_node::among) words_.push_back(node.thresholds.size());
    const bool missing_is_true = node.missing_is_true || node.mode == Mode::not_equal;
    add_first_word(tree, kind, missing_is_true == jumps_if_true(node.mode), node.feature,
                   jump_child(node));
  }

  Builder& b_;
  const Forest& forest_;
  DType type_;
  std::int64_t feature_count_;
  Aggregate aggregate_;
  int feature_bits_ = 0;
  Integers starts_;  // of the nodes, in words from the end
  Integers trees_;
  std::vector<std::uint32_t> words_;
  std::vector<double> values_;
  std::map<std::vector<double>, std::size_t> rows_;
};

}  // namespace

void Forest::check_size(std::int64_t trees, std::int64_t nodes) {
  if (trees > most_trees) refuse("there are more trees than the limit of {}", most_trees);
  if (nodes > most_nodes) refuse("the trees have more nodes than the limit of {}", most_nodes);
}

std::vector<Integers> Forest::walks() const {
  std::vector<Integers> all;
  std::vector<std::size_t> entered(nodes.size());  // by which tree, counted from 1
  std::vector<bool> is_ancestor(nodes.size());
  std::int64_t total = 0;
  for (const Tree& tree : trees) {
    Integers& walk = all.emplace_back();
    std::vector<std::pair<std::int64_t, bool>> pending{{tree.root, false}};
    while (!pending.empty()) {
      const auto [index, children_done] = pending.back();
      pending.pop_back();
      const Node& node = nodes[index];
      if (children_done) {
        is_ancestor[index] = false;
        walk.push_back(index);
      } else if (is_ancestor[index]) {
        refuse("tree {} has a cycle through node {}", tree.id, node.id);
      } else if (std::exchange(entered[index], all.size()) != all.size()) {
        check_size(std::ssize(trees), ++total);
        is_ancestor[index] = true;
        pending.emplace_back(index, true);
        if (node.mode == Mode::leaf) continue;
        pending.emplace_back(next_child(node), false);
        pending.emplace_back(jump_child(node), false);
      }
    }
  }
  return all;
}

Value* forest_scores(Builder& b, const Forest& forest, Value* features, Aggregate aggregate) {
  if (forest.trees.empty()) refuse("there are no trees");
  Packer packer(b, forest, *features, aggregate);
  const std::vector<Integers> walks = forest.walks();
  for (std::size_t index = 0; index < walks.size(); ++index)
    packer.add_tree(forest.trees[index], walks[index]);
  Value* scores = packer.scores(features);
  return aggregate == Aggregate::average ? b.divide(scores, static_cast<double>(walks.size()))
                                         : scores;
}

}  // namespace etch::importer
