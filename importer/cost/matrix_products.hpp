// The work of convolutions and MatMuls, which are most of what a model costs.
#pragma once

#include "cost/work.hpp"

namespace etch::importer {

// The kind of number that a layer works on: "float", "int8", "int16", or "narrow" for float
// activations with weight-only quantisation.
std::string numbers_of(const Node& node);

// As `kernel_of`, for a Conv or a MatMul.
std::string product_kernel(const Node& node);
// The quantities of that kernel's work. Their names do not yet start with the kernel's.
Work product_work(const Node& node, const Settings& settings);

// Adds a quantity for the products whose weights are not stored as bytes, and so are unpacked.
void add_unpacking(Work& work, const Value* weights);

}  // namespace etch::importer
