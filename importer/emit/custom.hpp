// Calls of the user's own functions, and the headers that they are in.
#pragma once

#include "base/files.hpp"
#include "emit/interface.hpp"
#include "emit/operations.hpp"
#include "graph/custom.hpp"

namespace etch::importer {

std::string spell_custom(const Custom& custom, const Node& node, const Operands& operands);
// The members of the struct that the function is given.
std::string attribute_members(const Custom& custom);

// Code to follow the headers. It does not compile if a function asks for more scratch than it gets.
std::string custom_scratch_checks(const Graph& graph);

// Copies, so that the generated folder stays whole.
Files custom_headers(const Interface& model);

}  // namespace etch::importer
