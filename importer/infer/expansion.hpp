// How large a model is once its functions are expanded, found without expanding them.
#pragma once

#include "load/source.hpp"

namespace etch::importer {

// Counts the nodes of subgraphs too. Refuses a model that is past the limit on nodes or on nesting.
std::int64_t expanded_node_count(const source::Model& model);

}  // namespace etch::importer
