// How each operation is written in C++.
#pragma once

#include "graph/elementwise.hpp"

namespace etch::importer {

// How the statement at hand writes what a node refers to.
struct Operands {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string scratch;
  std::string function;  // the struct of a Composite
  Extent::Naming symbol;
  // Where weights come at run time, this stores a number with them and gives its place there.
  std::function<std::string(const Constant&)> place_of_number = {};
};

// An expression, or for a statement or a control whole lines.
std::string spell(const Node& node, const Operands& operands);
// Whether a constant with no axes may be written as a number among the node's inputs.
bool takes_literals(const Node& node);
std::string define(const Composite& function, std::size_t inputs, const std::string& name);

// Parts of `spell`.
std::optional<std::string> spell_statement(const Node& node, const Operands& operands);
// In braces. They are made from weights, or from their scales.
std::string spell_terms(const Attributes& terms, const Operands& operands);
std::vector<std::string> window_options(const rules::window& window, bool with_size);

}  // namespace etch::importer
