// Chooses which layers run row by row, in chains, to save RAM.
#pragma once

#include "graph/operation.hpp"
#include "schedule/streamed_layer.hpp"

namespace etch::importer {

void schedule(Graph& graph, const Settings& settings);

// Part of `schedule`: of independent branches, the one that needs most beyond its result runs
// first.
void order_branches(Graph& graph, const Settings& settings);

// `flash_left` is what --max-flash allows beside the constants.
void use_integer_winograd(Graph& graph, const Settings& settings, std::int64_t flash_left);

// Turns a graph over whole sequences into one that takes a chunk at a time. Gives the layers
// that look ahead or keep anything.
std::vector<StreamedLayer> stream(Graph& graph, const Settings& settings);

}  // namespace etch::importer
