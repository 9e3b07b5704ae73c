// The library's headers: those that generated code includes, and those that go into its folder.
#pragma once

#include "base/files.hpp"
#include "graph/graph.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

// The #include lines for what `code` names.
std::string includes_for(std::string_view code, const Target& target);
// The same for a model's statements. It adds the convolution kernels that their weights are packed
// for.
std::string includes_for(std::string_view code, const Target& target, const Graph& graph);

// The headers, their licences and the CMake function that make a folder self-contained.
Files library_files(const Target& target);
// Only those of the headers that `sources` include, directly or not.
Files used_library_files(const Target& target, const Files& sources);

}  // namespace etch::importer
