// Generates the model's computation in C++: one statement for each step of the plan.
#pragma once

#include "emit/weights.hpp"

namespace etch::importer {

// The definition of `run`, preceded by its helpers in an unnamed namespace.
std::string emit_body(const Interface& model, Weights& weights);

}  // namespace etch::importer
