// Supports string class labels, the one use of strings that etch accepts. The model outputs indices
// in their place, and the generated header lists the strings.
#pragma once

#include "load/source.hpp"

namespace etch::importer {

// Attributes that the pass below adds to a node that produces labels. The first lists the tensors
// that carry them. The second holds the constant list of labels that the node picks from.
inline constexpr const char* label_tensors_attribute = "etch.label_tensors";
inline constexpr const char* label_names_attribute = "etch.label_names";

// Replaces the labels with their indices. Any other use of them will be refused if it is needed.
// `lists` are the graph's 1-D constant tensors of strings.
void replace_string_labels(source::Graph& graph,
                           const std::map<std::string, std::vector<std::string>>& lists);

}  // namespace etch::importer
