// Generates the calls of custom operators, which are functions in the user's own headers.
#pragma once

#include "base/files.hpp"
#include "emit/interface.hpp"
#include "emit/operations.hpp"
#include "graph/custom.hpp"

namespace etch::importer {

std::string spell_custom(const Custom& custom, const Node& node, const Operands& operands);
// The members of the `attributes` struct that is passed to the function.
std::string attribute_members(const Custom& custom);

// static_asserts, to follow the #includes, that no function needs more scratch than was reserved.
std::string custom_scratch_checks(const Graph& graph);

// Copies of the user's headers, so that the generated folder is self-contained.
Files custom_headers(const Interface& model);

}  // namespace etch::importer
