// Says why a node cannot be streamed: what it does along time and, where we know it, which setting
// of the framework made it so.
#pragma once

#include "graph/graph.hpp"

namespace etch::importer {

// The ONNX node that the user knows it by, or null.
const Origin* known_as(const Node& node);

[[noreturn]] void cannot_stream(const Node& node, std::string_view reason);

// For a node that has no rule for time along this axis of an input.
std::string obstacle_in(const Node& node, int input, int axis);
// For one that makes a single result of all the steps, which the steps then use.
std::string obstacle_in_head(const Node& node);
// Empty for a length that is fixed.
std::string how_to_fix(const Extent& length);

}  // namespace etch::importer
