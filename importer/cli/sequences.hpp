// Whole sequences through a model that takes a chunk at a time.
#pragma once

#include "runner/execute.hpp"

namespace etch::importer {

// The inputs of the call with this number. Past the end of a sequence its steps are zeros.
Inputs chunk_of(const Graph& graph, const Inputs& sequences, std::int64_t call);

// Feeds the inputs in chunks, flushes, and gives what the model would without --stream. An output
// with no time axis is that of the last call.
Outputs execute_stream(const Interface& model, const Inputs& sequences, const ToolOptions& options);

}  // namespace etch::importer
