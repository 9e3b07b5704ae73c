// A common form for the tree ensemble operators, and its packing into the library's tables.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

struct Forest {
  static constexpr std::int64_t most_trees = 1 << 16;
  static constexpr std::int64_t most_nodes = 1 << 22;  // leaves included

  // The branches are in the order of TreeEnsemble's codes.
  enum class Mode { less_equal, less, greater_equal, greater, equal, not_equal, member, leaf };

  struct Vote {
    std::int64_t target;
    double weight;
  };

  struct Node {
    std::int64_t id = 0;  // the file's, for messages
    Mode mode = Mode::leaf;
    std::int64_t feature = 0;
    std::vector<double> thresholds;  // one, but for `member`
    bool missing_is_true = false;
    std::int64_t if_true = 0;  // positions in `nodes`
    std::int64_t if_false = 0;
    std::vector<Vote> votes;
  };

  struct Tree {
    std::int64_t id;
    std::int64_t root;
  };

  std::vector<Node> nodes;  // a node may have several parents
  std::vector<Tree> trees;
  std::int64_t targets = 0;
  // Set by --reserve-nodes and --reserve-trees. The tables are then padded to the same sizes for
  // any forest that fits.
  std::int64_t room_for_nodes = 0;
  std::int64_t room_for_trees = 0;

  static void check_size(std::int64_t trees, std::int64_t nodes);

  // For each tree, the nodes that it reaches, each after its children. Refuses a cycle.
  [[nodiscard]] std::vector<Integers> walks() const;
};

// In the order of TreeEnsemble's codes.
enum class Aggregate { average, sum, min, max };

// (rows, targets), in the type of the features, which is float or double. A target with no vote
// scores 0.
Value* forest_scores(Builder& b, const Forest& forest, Value* features, Aggregate aggregate);

}  // namespace etch::importer
