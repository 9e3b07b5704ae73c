// The graph verifier, which checks the invariants that every pass relies on.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

// Throws an internal error that names `pass` and the node at fault.
void verify(const Graph& graph, std::string_view pass);

}  // namespace etch::importer
