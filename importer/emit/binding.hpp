// Generates the binding: glue code that gives every model the same C functions, so that the test
// harness, --probe and --self-test can call any model. It is in the model's own language.
// Everything in it is static and starts with `probe_`.
#pragma once

#include "emit/interface.hpp"

namespace etch::importer {

// A header for the program that etch builds, with an arena and weights of its own.
std::string binding_for_harness(const Interface& model);

// For the model's own source file, in the user's firmware. The firmware supplies the arena and the
// weights: its entry points declare `memory_parameters`, and begin by passing `memory_arguments` to
// `probe_take_memory`.
std::string binding_for_firmware(const Interface& model);
std::string memory_parameters(const Interface& model);
std::string memory_arguments(const Interface& model);

// A tensor for each of the model's inputs, by name, that has been checked against it.
using Inputs = std::map<std::string, Constant>;
using Outputs = std::vector<Constant>;

// The arguments of `probe_call_model`: how many steps short of a whole chunk a stream's call is,
// and then the run-time sizes, taken from the inputs' shapes.
Integers call_arguments(const Interface& model, const Inputs& inputs, std::int64_t missing_steps);

// How many extents `probe_call_model` returns: the ranks of the outputs that have run-time shapes.
int extent_count(const Interface& model);

}  // namespace etch::importer
