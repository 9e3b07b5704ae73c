// Rebuilds a graph over whole sequences as a stream: a chain whose ring buffers are kept in the
// state between calls.
#pragma once

#include "schedule/stream_timing.hpp"
#include "schedule/streamed_layer.hpp"

namespace etch::importer {

// `pace_stream` must have run on the members. `time` describes `graph`, and is invalid afterward.
std::vector<StreamedLayer> build_stream(Graph& graph, const TimeAxis& time,
                                        const StreamTiming& timing, const Settings& settings);

}  // namespace etch::importer
