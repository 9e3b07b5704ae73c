// Common subexpression elimination, done as the graph is built. The Builder looks up each new node,
// size read and check here, and reuses an identical earlier one.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "graph/operation.hpp"

namespace etch::importer {

// The table is scoped: only enclosing blocks are searched, since other blocks may not have run.
class CommonSubexpressions {
 public:
  // The arguments of `Builder::read_size`: a scalar, its range, and whether it saturates.
  using SizeRead = std::tuple<const Value*, std::int64_t, std::int64_t, bool>;
  // A run-time check. For each alternative: the key of right - left, and whether it is <= or ==.
  using Condition = std::vector<std::pair<std::string, bool>>;

  // The outputs of an identical earlier node. If there is none, records `node` and returns null.
  const Values* find_or_add(const Node& node);
  [[nodiscard]] const Extent* find(const SizeRead& read) const;
  void add(const SizeRead& read, const Extent& size) { blocks_.back().sizes.emplace(read, size); }
  [[nodiscard]] bool is_checked(const Condition& condition) const;
  void add(const Condition& condition) { blocks_.back().checks.insert(condition); }

  void open_block() { blocks_.emplace_back(); }
  void close_block() { blocks_.pop_back(); }
  [[nodiscard]] bool is_outermost() const { return blocks_.size() == 1; }

 private:
  struct Block {
    // These are copies, since the graph's own node may be erased.
    std::unordered_multimap<std::size_t, Node> nodes;
    std::map<SizeRead, Extent> sizes;
    std::set<Condition> checks;
  };
  std::vector<Block> blocks_{1};
};

}  // namespace etch::importer
