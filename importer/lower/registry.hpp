// The table of ONNX operators. Each file in ops/ adds one family to it.
#pragma once

#include "lower/onnx_node.hpp"

namespace etch::importer {

struct OperatorEntry {
  std::string name;  // with its domain in front, unless that is the default one
  // Expresses the node in the builder's operations, which infer, fold and emit it.
  std::function<void(OnnxNode&)> lower;
  std::string notes = {};  // limits that users should know
};

// Registers a group of operators at start-up. Define one at namespace scope.
struct Family {
  Family(const std::string& title, std::vector<OperatorEntry> entries);
};

// The entry for an operator that ONNX defines in terms of others.
inline void by_standard_body(OnnxNode& node) { node.expand_standard_body(node.inputs()); }

const OperatorEntry* find_operator(const std::string& domain, const std::string& op);

struct ListedOperator {
  std::string family;
  OperatorEntry entry;
};
const std::map<std::string, ListedOperator>& all_operators();

}  // namespace etch::importer
