// Rebuilds a graph over whole sequences as a chain whose rings live in the state.
#pragma once

#include "schedule/stream_timing.hpp"
#include "schedule/streamed_layer.hpp"

namespace etch::importer {

// The members have been paced. `time` is that of `graph`, and is used up.
std::vector<StreamedLayer> build_stream(Graph& graph, const TimeAxis& time,
                                        const StreamTiming& timing, const Settings& settings);

}  // namespace etch::importer
