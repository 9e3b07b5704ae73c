// The function bodies with which ONNX defines some operators in terms of others.
#pragma once

#include "load/source.hpp"

namespace etch::importer {

// The body for a node, given its inputs' types. Refuses if there is none.
source::Function standard_body(const source::Node& node,
                               const std::vector<std::optional<source::Declaration>>& inputs);

}  // namespace etch::importer
