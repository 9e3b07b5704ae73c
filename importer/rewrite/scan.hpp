// Recognises a loop as a scan: one whose iterations each take one step of some sequences, in order.
// It matches the form that ops/repeat.cpp builds.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

// Loop-invariant code motion, if the node opens a loop. Returns whether anything moved.
bool hoist_invariants(Graph& graph, Node& node);

struct Scan {
  struct State {
    Value* variable;
    Value* initial;
    Value* before;  // its value at the start of an iteration
    Value* after;
  };
  struct Stack {
    Value* variable;  // of rank 1
    Value* part;      // what each iteration appends
  };
  Extent steps;
  std::vector<State> states;
  std::vector<Stack> stacks;
  std::vector<Node*> slices;  // the nodes that take this iteration's step of a sequence
  std::vector<Node*> body;    // the other nodes, none of which depends on the iteration number

  // None unless the node opens such a loop.
  static std::optional<Scan> at(Node& node);

  // Erases the loop. Later nodes get `stacked` as its scan outputs, each with time as the first
  // axis, and `final_states` as its states. A state that is not used afterward may be null.
  void replace(Graph& graph, const Values& stacked, const Values& final_states) const;
  // After `replace`, erases the set-up nodes in front of the loop.
  void erase_preamble(Graph& graph) const;

 private:
  bool read_round(Node& node, const std::shared_ptr<Symbol>& round);

  Node* begin_ = nullptr;
  Node* end_ = nullptr;
  std::vector<Node*> preamble_;  // from the last to the first
};

}  // namespace etch::importer
