// Follows the time axis of streamed inputs through a graph, and refuses what cannot stream.
#pragma once

#include "schedule/obstacles.hpp"
#include "schedule/timetable.hpp"

namespace etch::importer {

// A node that reduces many time steps to one result, like the pooling in a classifier's head. In a
// stream it runs once per call, over a sliding window of the latest steps.
struct Head {
  int node;
  int input;
  int source;
  std::int64_t window;  // the number of steps that it reads
};

struct TimeAxis {
  std::vector<Node*> nodes;
  std::deque<RowRule> rules;
  Timetable members;
  std::vector<Head> heads;
  std::vector<std::pair<int, int>> outputs;  // (the Store to an output, the member that it stores)
  // The other nodes that depend on the members. They run once in a call, after its last block.
  std::vector<Node*> afterward;

  explicit TimeAxis(Graph& graph);

  [[nodiscard]] Node& node_of(const Member& member) const { return *nodes[member.node]; }
  // Whether a recurrent layer's last state is used.
  [[nodiscard]] bool has_final_state(const Member& member) const;

 private:
  // The head that the node depends on, through a tensor, a variable or a size; null if none.
  [[nodiscard]] const Node* head_behind(const Node& node) const;
  void put_afterward(std::span<Node* const> statement, const Node& head);
  void follow(int index, const Node& node, std::vector<int> sources);
  void add_member(int index, const Node& node, RowRule rule, std::vector<int> sources);
  void add_heads(int index, const Node& node, const std::vector<int>& sources);

  std::vector<int> member_of_;        // by value id
  std::vector<const Node*> head_of_;  // the head that a value depends on
  std::map<const Symbol*, const Node*> head_of_size_;
};

}  // namespace etch::importer
