// Prints one node as C++. In this folder, to "spell" something is to give its source text.
#pragma once

#include "graph/elementwise.hpp"

namespace etch::importer {

// The source text of a node's operands, in the statement that is being printed.
struct Operands {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string scratch;
  std::string function;  // the struct of a Composite
  Extent::Naming symbol;
  // Set if there is a weights file. It adds a scalar to that file, and returns the arguments that
  // locate it there.
  std::function<std::string(const Constant&)> place_of_number = {};
};

// An expression, or for a statement or a control whole lines.
std::string spell(const Node& node, const Operands& operands);
// Whether the node's scalar constant inputs may be written as literals.
bool takes_literals(const Node& node);
std::string define(const Composite& function, std::size_t inputs, const std::string& name);

// Parts of `spell`.
std::optional<std::string> spell_statement(const Node& node, const Operands& operands);
// Requantisation parameters as a braced initialiser. With a weights file, they are read from that.
std::string spell_terms(const Attributes& terms, const Operands& operands);
std::vector<std::string> window_options(const rules::window& window, bool with_size);

}  // namespace etch::importer
