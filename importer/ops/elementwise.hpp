// For operators that are one of the library's element-wise functions.
#pragma once

#include "infer/registry.hpp"

namespace etch::importer {

// Applies the function to the node's inputs.
std::function<void(OnnxNode&)> mapped(std::string_view function);

}  // namespace etch::importer
