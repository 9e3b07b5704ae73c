// Error messages for nodes that cannot be streamed. Each says what the node does along time and,
// where known, which setting in PyTorch or Keras causes it.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

// The ONNX node to name in a message, or null.
const Origin* known_as(const Node& node);

[[noreturn]] void cannot_stream(const Node& node, std::string_view reason);

// The reason for a node that cannot be split along this axis of this input.
std::string obstacle_in(const Node& node, int input, int axis);
// The reason for a node that reduces over time, when later per-step work depends on its result.
std::string obstacle_in_head(const Node& node);
// Advice to fix the length with --dim; empty if it is already fixed.
std::string how_to_fix(const Extent& length);

}  // namespace etch::importer
