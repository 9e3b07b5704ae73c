// Topological sorting of an ONNX graph, which also drops the nodes that no output needs.
#pragma once

#include "load/source.hpp"

namespace etch::importer {

// A node's inputs, and whatever its subgraphs take from outside themselves.
std::vector<std::string> names_read(const source::Node& node);
// The nodes that `outputs` depend on, in an order in which they can run, stopping at `given`.
std::vector<const source::Node*> needed_nodes(const source::Graph& graph,
                                              const std::vector<std::string>& outputs,
                                              const std::set<std::string>& given);

}  // namespace etch::importer
