// The model's computation: one statement for each step of the plan.
#pragma once

#include "emit/weights.hpp"

namespace etch::importer {

// The definition of `run`, after whatever it needs in an unnamed namespace.
std::string emit_body(const Interface& model, Weights& weights);

// The ONNX nodes that a step comes from, in the model's order.
std::vector<const Origin*> origins_of(const Step& step);

}  // namespace etch::importer
