// Ensembles of decision trees, as constant tables. Features are compared as integers, which is
// exact, needs no FPU, and finds a missing value whatever the compiler assumes about NaN.
//
// The nodes are a list of 32-bit words. A branch either goes on to the node that follows it or
// jumps forward, so every walk ends. The low two bits of a node's first word are its `tree_node`:
//
//   leaf            the other 30 bits are the position of its values
//   above, equal    a threshold follows; the branch jumps if the feature is above, or equals, it
//   among           a count and as many thresholds follow; it jumps if the feature is one of them
//
// A branch's first word goes on with one bit that says whether NaN jumps, `FeatureBits` of the
// feature's index, and the length of the jump in words. A threshold is a `tree_key`, low word
// first. So a leaf takes 4 bytes and a branch 8, or 12 for features in double.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

enum class tree_node : std::uint32_t { leaf, above, equal, among };

// An integer that is ordered as the float or double is. Both zeros give 0, and a NaN lies beyond
// the infinity of its sign.
template <class Feature>
ETCH_INLINE auto tree_key(Feature value) {
  static_assert(std::is_floating_point_v<Feature>, "etch: a tree's features are float or double");
  using key = std::conditional_t<sizeof(Feature) == 4, std::int32_t, std::int64_t>;
  const auto bits = bit_cast<key>(value);
  return bits < 0 ? -(bits & std::numeric_limits<key>::max()) : bits;
}

// The first word of a branch. The jump is counted from that word.
constexpr std::uint32_t tree_branch(tree_node kind, bool missing_jumps, std::uint32_t feature,
                                    int feature_bits, std::uint32_t jump) {
  return static_cast<std::uint32_t>(kind) | (missing_jumps ? 4U : 0U) | feature << 3 |
         jump << (3 + feature_bits);
}

constexpr std::uint32_t tree_leaf(std::uint32_t position) { return position << 2; }

namespace detail {

template <class Key>
ETCH_INLINE Key read_tree_key(const std::uint32_t* words) {
  if constexpr (sizeof(Key) == 4) {
    return static_cast<Key>(words[0]);
  } else {
    return static_cast<Key>(std::uint64_t{words[1]} << 32 | words[0]);
  }
}

// The position of the values of the leaf that the features lead to.
template <int FeatureBits, class Feature>
ETCH_INLINE std::uint32_t find_leaf(const std::uint32_t* node, const Feature* features) {
  using key = decltype(tree_key(Feature{}));
  constexpr std::uint32_t key_words = sizeof(key) / 4;
  constexpr auto infinite = static_cast<key>(key_words == 1 ? 0x7F800000 : 0x7FF0000000000000);
  for (;;) {
    const std::uint32_t word = *node;
    const auto kind = static_cast<tree_node>(word & 3U);
    if (kind == tree_node::leaf) return word >> 2;
    const key value = tree_key(features[word >> 3 & ((1U << FeatureBits) - 1)]);
    const std::uint32_t* next = node + 1 + key_words;
    bool jumps = false;
    if (kind == tree_node::above) {
      jumps = value > read_tree_key<key>(node + 1);
    } else if (kind == tree_node::equal) {
      jumps = value == read_tree_key<key>(node + 1);
    } else {
      next = node + 2;
      for (std::uint32_t left = node[1]; left > 0; --left, next += key_words)
        jumps = jumps || value == read_tree_key<key>(next);
    }
    if (value > infinite || value < -infinite) jumps = (word & 4U) != 0;
    node = jumps ? node + (word >> (3 + FeatureBits)) : next;
  }
}

template <int FeatureBits, bool Sums, class Score, class Feature>
void combine_trees(const dense_span<Score>& scores, const dense_span<const Feature>& features,
                   const dense_span<const std::int32_t>& trees, const std::uint32_t* nodes,
                   const Score* values) {
  static_assert(FeatureBits >= 0 && FeatureBits < 29, "etch: a branch has no room for its jump");
  fill_elements(scores.data, Sums ? Score{} : std::numeric_limits<Score>::lowest(),
                element_count(scores.extents));
  // A tree stays in the cache while all the rows walk it.
  for (index_t index = 0; index < trees.extents[0]; ++index) {
    const std::int32_t* tree = trees.data + 3 * index;
    if (tree[1] + tree[2] > scores.extents[1]) fault(status::size_mismatch);
    for (index_t row = 0; row < scores.extents[0]; ++row) {
      const Score* leaf = values + find_leaf<FeatureBits>(
                                       nodes + tree[0], features.data + row * features.extents[1]);
      Score* to = scores.data + row * scores.extents[1] + tree[1];
      for (std::int32_t at = 0; at < tree[2]; ++at)
        to[at] = Sums ? to[at] + leaf[at] : leaf[at] > to[at] ? leaf[at] : to[at];
    }
  }
}

template <class Scores, class Features>
ETCH_INLINE void check_scores(Scores& scores, const Features& features) {
  const auto fit = [](const dims& targets, const dims& rows) {
    return targets.rank == 2 && rows.rank == 2 && targets[0] == rows[0];
  };
  require_shapes(fit, scores, features);
  require_apart(scores, features);
}

}  // namespace detail

// Adds up the leaves that each row reaches, in the order of the trees. The tables are trusted.
//   scores     (rows, targets)
//   features   (rows, features) of float or double
//   trees      (trees, 3) of int32: the root's word, the first target that the tree scores, and how
//              many neighbouring targets each of its leaves has a value for
//   nodes      (words) of uint32
//   values     the leaves' values, of the scores' type
template <int FeatureBits, class Scores, class Features, class Trees, class Nodes, class Values>
void sum_trees(Scores&& scores, const Features& features, const Trees& trees, const Nodes& nodes,
               const Values& values) {
  detail::check_scores(scores, features);
  detail::combine_trees<FeatureBits, true>(
      detail::dense_output(scores), detail::dense_input(features), detail::dense_input(trees),
      detail::dense_input(nodes).data, detail::dense_input(values).data);
}

// The same, but keeps the largest. A target that no tree scores gets its type's lowest finite
// value.
template <int FeatureBits, class Scores, class Features, class Trees, class Nodes, class Values>
void max_trees(Scores&& scores, const Features& features, const Trees& trees, const Nodes& nodes,
               const Values& values) {
  detail::check_scores(scores, features);
  detail::combine_trees<FeatureBits, false>(
      detail::dense_output(scores), detail::dense_input(features), detail::dense_input(trees),
      detail::dense_input(nodes).data, detail::dense_input(values).data);
}

}  // namespace etch::ETCH_BUILD
