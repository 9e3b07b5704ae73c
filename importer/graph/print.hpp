// The graph as text, for `etch inspect --graph` and for tests.
#pragma once

#include <unordered_map>

#include "graph/operation.hpp"

namespace etch::importer {

// Numbers values in the order in which they are first printed, so that equal graphs print alike.
class GraphPrinter {
 public:
  // %3 = conv(%1, float[8, 4, 3]) window=[3] : float[1, 8, 6]
  std::string line(const Node& node);
  std::string reference(const Value* value);

 private:
  std::unordered_map<const Value*, std::size_t> numbers_;
};

std::string to_text(const Graph& graph);

// An operation's name, with "int8" or "int16" in front if it is an integer layer.
std::string label_of(const Node& node);

}  // namespace etch::importer
