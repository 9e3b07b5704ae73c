// For operators that are one of the library's element-wise functions.
#pragma once

#include "lower/registry.hpp"

namespace etch::importer {

// Applies the function to the node's inputs.
std::function<void(OnnxNode&)> mapped(Fn function);

// A power of floats. A small exponent that is whole, or a whole number of halves, needs no `pow`.
Value* raised(Builder& b, Value* base, double exponent);

}  // namespace etch::importer
