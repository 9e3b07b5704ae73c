// Reads TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor into a Forest.
#include <algorithm>
#include <cmath>

#include "lower/request.hpp"
#include "ops/classical.hpp"
#include "ops/forest.hpp"

namespace etch::importer {
namespace {

using Mode = Forest::Mode;

template <class List>
List of_length(List list, std::string_view name, std::size_t length) {
  if (list.size() != length) refuse("{} has {} entries, but needs {}", name, list.size(), length);
  return list;
}

Integers integer_list(OnnxNode& node, const std::string& name, std::size_t length) {
  return of_length(node.integers(name), name, length);
}

Integers missing_is_true(OnnxNode& node, std::size_t length) {
  const std::string name = "nodes_missing_value_tracks_true";
  const Integers flags = node.integers(name, Integers{});
  return flags.empty() ? Integers(length) : of_length(flags, name, length);
}

// A list of floats, or the tensor that may take its place.
std::vector<double> real_list(OnnxNode& node, const std::string& name) {
  const std::vector<float> listed = node.reals(name, std::vector<float>{});
  if (!node.has(name + "_as_tensor")) return {listed.begin(), listed.end()};
  if (!listed.empty()) refuse("only one of {0} and {0}_as_tensor may be given", name);
  return node.tensor(name + "_as_tensor").doubles();
}

Forest empty_forest(OnnxNode& node, std::int64_t targets) {
  // These are hints for speed.
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  if (targets < 1) refuse("there are {} targets, but there has to be one", targets);
  const Request& request = node.request();
  return {{}, {}, checked_count({targets}), request.reserved_nodes, request.reserved_trees};
}

void add_vote(Forest& forest, Forest::Node& leaf, std::int64_t target, double weight) {
  if (target < 0 || target >= forest.targets)
    refuse("leaf {} votes for target {}, but there are {}", leaf.id, target, forest.targets);
  leaf.votes.push_back({target, weight});
}

Mode mode_named(const std::string& name) {
  static const std::map<std::string, Mode> modes{{"BRANCH_LEQ", Mode::less_equal},
                                                 {"BRANCH_LT", Mode::less},
                                                 {"BRANCH_GTE", Mode::greater_equal},
                                                 {"BRANCH_GT", Mode::greater},
                                                 {"BRANCH_EQ", Mode::equal},
                                                 {"BRANCH_NEQ", Mode::not_equal},
                                                 {"LEAF", Mode::leaf}};
  const auto found = modes.find(name);
  if (found == modes.end()) refuse("{:?} in nodes_modes is not supported", name);
  return found->second;
}

// The older form, in which a node is known by its tree's id and its own. The first that is listed
// for a tree is its root. The attributes of the votes start with `prefix`.
Forest read_listed_forest(OnnxNode& node, const std::string& prefix, std::int64_t targets) {
  Forest forest = empty_forest(node, targets);
  const Integers trees = node.integers("nodes_treeids");
  const std::size_t count = trees.size();
  Forest::check_size(0, std::ssize(trees));
  const Integers ids = integer_list(node, "nodes_nodeids", count);
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> positions;
  std::set<std::int64_t> seen;
  for (std::int64_t at = 0; at < std::ssize(trees); ++at) {
    if (!positions.try_emplace({trees[at], ids[at]}, at).second)
      refuse("tree {} has node {} twice", trees[at], ids[at]);
    if (seen.insert(trees[at]).second) forest.trees.push_back({trees[at], at});
    Forest::check_size(std::ssize(seen), 0);
  }
  const auto position = [&](std::int64_t tree, std::int64_t id) {
    const auto found = positions.find({tree, id});
    if (found == positions.end()) refuse("tree {} refers to node {}, which it lacks", tree, id);
    return found->second;
  };

  const auto modes = of_length(node.texts("nodes_modes"), "nodes_modes", count);
  const auto thresholds = of_length(real_list(node, "nodes_values"), "nodes_values", count);
  const Integers features = integer_list(node, "nodes_featureids", count);
  const Integers if_true = integer_list(node, "nodes_truenodeids", count);
  const Integers if_false = integer_list(node, "nodes_falsenodeids", count);
  const Integers missing = missing_is_true(node, count);
  forest.nodes.resize(count);
  for (std::size_t at = 0; at < count; ++at) {
    forest.nodes[at].id = ids[at];
    const Mode mode = mode_named(modes[at]);
    if (mode == Mode::leaf) continue;
    forest.nodes[at] = {ids[at],
                        mode,
                        features[at],
                        {thresholds[at]},
                        missing[at] != 0,
                        position(trees[at], if_true[at]),
                        position(trees[at], if_false[at]),
                        {}};
  }

  const Integers voters = node.integers(prefix + "_treeids");
  const Integers leaves = integer_list(node, prefix + "_nodeids", voters.size());
  const Integers chosen = integer_list(node, prefix + "_ids", voters.size());
  const auto weights =
      of_length(real_list(node, prefix + "_weights"), prefix + "_weights", voters.size());
  for (std::size_t at = 0; at < voters.size(); ++at) {
    Forest::Node& leaf = forest.nodes[position(voters[at], leaves[at])];
    // Old exporters also give weights to branches, where they count for nothing.
    if (leaf.mode == Mode::leaf) add_vote(forest, leaf, chosen[at], weights[at]);
  }
  return forest;
}

// Gives each branch that tests membership the next of the sets, which end in NaN.
void read_sets(OnnxNode& node, Forest& forest) {
  const std::vector<double> members = node.has("membership_values")
                                          ? node.tensor("membership_values").doubles()
                                          : std::vector<double>{};
  auto next = members.begin();
  for (Forest::Node& branch : forest.nodes) {
    if (branch.mode != Mode::member) continue;
    if (next == members.end()) refuse("membership_values has no set for node {}", branch.id);
    const auto end = std::find_if(next, members.end(), [](double x) { return std::isnan(x); });
    branch.thresholds.assign(next, end);
    next = end == members.end() ? end : end + 1;
  }
}

// The newer form, in which branches and leaves are two lists, and are known by their positions.
Forest read_indexed_forest(OnnxNode& node) {
  Forest forest = empty_forest(node, node.integer("n_targets"));
  const Integers roots = node.integers("tree_roots");
  const Integers modes = node.tensor("nodes_modes").integers();
  const Integers targets = node.integers("leaf_targetids");
  const std::size_t count = modes.size();
  Forest::check_size(std::ssize(roots), std::ssize(modes) + std::ssize(targets));
  const auto position = [&](std::int64_t index, bool is_leaf) {
    if (index < 0 || index >= (is_leaf ? std::ssize(targets) : std::ssize(modes)))
      refuse("a tree refers to {} {}, which the ensemble lacks", is_leaf ? "leaf" : "node", index);
    return is_leaf ? std::ssize(modes) + index : index;
  };
  const auto children = [&](const std::string& side) {
    Integers list = integer_list(node, "nodes_" + side + "nodeids", count);
    const Integers are_leaves = integer_list(node, "nodes_" + side + "leafs", count);
    for (std::size_t at = 0; at < count; ++at) list[at] = position(list[at], are_leaves[at] != 0);
    return list;
  };
  const Integers if_true = children("true");
  const Integers if_false = children("false");
  const auto splits = of_length(node.tensor("nodes_splits").doubles(), "nodes_splits", count);
  const Integers features = integer_list(node, "nodes_featureids", count);
  const Integers missing = missing_is_true(node, count);
  for (std::int64_t at = 0; at < std::ssize(modes); ++at) {
    if (modes[at] < 0 || modes[at] > static_cast<int>(Mode::member))
      refuse("{} in nodes_modes is not supported", modes[at]);
    forest.nodes.push_back({at,
                            static_cast<Mode>(modes[at]),
                            features[at],
                            {splits[at]},
                            missing[at] != 0,
                            if_true[at],
                            if_false[at],
                            {}});
  }
  read_sets(node, forest);
  const auto weights =
      of_length(node.tensor("leaf_weights").doubles(), "leaf_weights", targets.size());
  for (std::int64_t at = 0; at < std::ssize(targets); ++at) {
    forest.nodes.emplace_back().id = at;
    add_vote(forest, forest.nodes.back(), targets[at], weights[at]);
  }
  for (const std::int64_t root : roots)
    forest.trees.push_back({std::ssize(forest.trees), position(root, false)});
  return forest;
}

Value* tree_features(OnnxNode& node) {
  return feature_rows(node,
                      node.input(0)->type == DType::float64 ? DType::float64 : DType::float32);
}

Value* with_base(Builder& b, Value* scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  of_length(base, "base_values", scores->shape[1].constant());
  return b.add(scores, b.constant(Constant::from(scores->type, {std::ssize(base)}, base)));
}

void tree_ensemble(OnnxNode& node) {
  Builder& b = node.builder;
  const auto code = [&](std::string_view name, std::int64_t highest) {
    const std::int64_t value = node.integer(name);
    if (value < 0 || value > highest) refuse("{} is {}, but must be 0 to {}", name, value, highest);
    return value;
  };
  const auto aggregate = static_cast<Aggregate>(code("aggregate_function", 3));
  const auto transform = static_cast<PostTransform>(code("post_transform", 4));
  Value* scores = forest_scores(b, read_indexed_forest(node), tree_features(node), aggregate);
  node.set_output(b.cast(transformed(b, scores, transform), node.input(0)->type));
}

void tree_regressor(OnnxNode& node) {
  Builder& b = node.builder;
  const std::string name = node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const Aggregate aggregate = name == "SUM"       ? Aggregate::sum
                              : name == "AVERAGE" ? Aggregate::average
                              : name == "MIN"     ? Aggregate::min
                                                  : Aggregate::max;
  const Forest forest = read_listed_forest(node, "target", node.integer("n_targets"));
  Value* scores = with_base(b, forest_scores(b, forest, tree_features(node), aggregate),
                            real_list(node, "base_values"));
  node.set_output(b.cast(transformed(b, scores, read_post_transform(node)), DType::float32));
}

// ONNX Runtime tells a class with no vote from one whose votes add up to 0, and reads the meaning
// of a binary classifier's score from the signs of the weights.
class TreeClassifier {
 public:
  explicit TreeClassifier(OnnxNode& node)
      : b_(node.builder),
        labels_(class_labels(node, "classlabels_int64s")),
        forest_(read_listed_forest(node, "class", std::ssize(labels_))),
        features_(tree_features(node)),
        base_(real_list(node, "base_values")),
        transform_(read_post_transform(node)) {
    if (labels_.size() < 2) refuse("there have to be at least two classes");
    for (const Forest::Node& leaf : forest_.nodes) {
      for (const Forest::Vote& vote : leaf.votes) {
        voted_.insert(vote.target);
        least_weight_ = std::min(least_weight_, vote.weight);
      }
    }
  }

  // The labels and the scores.
  Values results() {
    Value* sums = forest_scores(b_, forest_, features_, Aggregate::sum);
    if (labels_.size() > 2) return of_many(with_base(b_, sums, base_));
    if (base_.size() > 2) of_length(base_, "base_values", 2);
    const std::set<std::int64_t> always = always_voted();
    if (!base_.empty() && voted_.size() == 2 && always.size() < 2)
      refuse("base_values have no meaning where some leaves vote for only one of two classes");
    if (!voted_.contains(1)) return of_two(sums, false);
    if (always.contains(1)) return of_two(sums, true);
    Value* second_voted = b_.slice(has_vote(), 1, 1, 1);
    const Values with = of_two(sums, true);
    const Values without = of_two(sums, false);
    return {b_.where(b_.squeeze(second_voted, {1}), with[0], without[0]),
            b_.where(second_voted, with[1], without[1])};
  }

 private:
  // The classes for which some tree has a vote in every leaf.
  [[nodiscard]] std::set<std::int64_t> always_voted() const {
    std::set<std::int64_t> classes;
    for (const Integers& walk : forest_.walks()) {
      std::map<std::int64_t, std::int64_t> votes;
      std::int64_t leaves = 0;
      for (const std::int64_t index : walk) {
        if (forest_.nodes[index].mode != Mode::leaf) continue;
        // A class's count keeps up with the count of leaves only if every leaf votes for it.
        for (const Forest::Vote& vote : forest_.nodes[index].votes) {
          if (votes[vote.target] == leaves) ++votes[vote.target];
        }
        ++leaves;
      }
      for (const auto& [target, count] : votes) {
        if (count == leaves) classes.insert(target);
      }
    }
    return classes;
  }

  [[nodiscard]] Value* has_vote() const {
    Forest counting = forest_;
    for (Forest::Node& leaf : counting.nodes) {
      for (Forest::Vote& vote : leaf.votes) vote.weight = 1;
    }
    return b_.map(Fn::greater, {forest_scores(b_, counting, features_, Aggregate::sum), 0});
  }

  Values of_many(Value* scores) const {
    Value* ranked = scores;
    if (base_.empty() && least_weight_ <= 0 && always_voted().size() < labels_.size())
      ranked = b_.where(has_vote(), scores, std::numeric_limits<float>::lowest());
    return {best_label(b_, ranked, labels_), transformed(b_, scores, transform_)};
  }

  Values of_two(Value* sums, bool second_voted) const {
    Value* first = b_.slice(sums, 1, 0, 1);
    Value* second = b_.slice(sums, 1, 1, 1);
    if (base_.size() == 2 && second_voted) {
      second = b_.add(first, base_[1]);
      if (voted_.contains(0)) first = b_.map(Fn::negate, {second});
    } else if (!base_.empty() && voted_.contains(0)) {
      first = b_.add(first, base_[0]);
    }
    const bool is_probability = voted_.size() == 1 && least_weight_ >= 0;
    Value* label = binary_label(
        b_, b_.map(Fn::greater, {second_voted ? second : first, is_probability ? 0.5 : 0}),
        labels_);
    if (second_voted || base_.size() == 2)
      return {label, transformed(b_, b_.concat({first, second}, 1), transform_)};
    return {label, is_probability ? both_probabilities(b_, first, transform_)
                                  : both_margins(b_, first, transform_)};
  }

  Builder& b_;
  Integers labels_;
  Forest forest_;
  Value* features_;
  std::vector<double> base_;
  PostTransform transform_;
  std::set<std::int64_t> voted_;
  double least_weight_ = 1;
};

void tree_classifier(OnnxNode& node) {
  const Values results = TreeClassifier(node).results();
  node.set_outputs({results[0], node.builder.cast(results[1], DType::float32)});
}

const Family family("Classical models", {
                                            {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
                                            {"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier,
                                             "string labels become indices"},
                                            {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor},
                                        });

}  // namespace
}  // namespace etch::importer
