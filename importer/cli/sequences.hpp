// Runs whole sequences through a streaming model, a chunk at a time.
#pragma once

#include "runner/execute.hpp"

namespace etch::importer {

// The inputs of the call with this number. Past the end of a sequence its steps are zeros.
Inputs chunk_of(const Graph& graph, const Inputs& sequences, std::int64_t call);

// Feeds the inputs in chunks, flushes, and gives what the model would without --stream. An output
// with no time axis is that of the last call.
Outputs execute_stream(const Interface& model, const Inputs& sequences, const ToolOptions& options);

// What `execute` takes.
struct CallSequence {
  std::vector<Inputs> calls;
  std::optional<std::int64_t> length;  // of a stream
};

// The calls that take whole sequences through a stream, and flush it.
CallSequence calls_of_stream(const Graph& graph, const Inputs& sequences);

}  // namespace etch::importer
