// Scheduling decides in what order, and in what pieces, the graph is computed.
//
// This function chooses which layers run depth-first, in chains (see chain.hpp), to save RAM.
#pragma once

#include "graph/operation.hpp"
#include "schedule/streamed_layer.hpp"

namespace etch::importer {

void schedule(Graph& graph, const Settings& settings);

// Part of `schedule`: reorders independent branches to lower peak memory.
void order_branches(Graph& graph, const Settings& settings);

// `flash_left` is what --max-flash allows beside the constants.
void use_integer_winograd(Graph& graph, const Settings& settings, std::int64_t flash_left);

// Turns a graph over whole sequences into one that takes a chunk of time steps per call. Returns
// the layers that add latency or keep state, for `etch inspect`.
std::vector<StreamedLayer> stream(Graph& graph, const Settings& settings);

}  // namespace etch::importer
