// Reads a loop of the graph as a scan: it takes one step of some sequences in each round, from the
// first step to the last. ops/repeat.cpp writes the form that is read here.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

// If the node opens a loop, moves in front of it whatever is the same in every round. Says whether
// there was any.
bool hoist_invariants(Graph& graph, Node& node);

struct Scan {
  struct State {
    Value* variable;
    Value* initial;
    Value* before;  // a round
    Value* after;
  };
  struct Stack {
    Value* variable;  // of rank 1
    Value* part;      // that a round appends
  };
  Extent steps;
  std::vector<State> states;
  std::vector<Stack> stacks;
  std::vector<Node*> slices;  // that take a round's step of a sequence
  std::vector<Node*> body;    // the nodes that compute, none of which knows the round's number

  // None unless the node opens such a loop.
  static std::optional<Scan> at(Node& node);

  // Erases the loop, and gives the nodes after it these values of the stacks, each with the steps
  // as its first axis, and of the states. A state that nothing reads afterward may have a null.
  void replace(Graph& graph, const Values& stacked, const Values& final_states) const;
  // Then erases what stood in front of the loop.
  void erase_preamble(Graph& graph) const;

 private:
  bool read_round(Node& node, const std::shared_ptr<Symbol>& round);

  Node* begin_ = nullptr;
  Node* end_ = nullptr;
  std::vector<Node*> preamble_;  // from the last to the first
};

}  // namespace etch::importer
