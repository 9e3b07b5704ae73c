// The code through which the harness, the probe and the self-test call any model alike. It is in
// the model's language, and everything in it is static and starts with `probe_`.
#pragma once

#include "emit/interface.hpp"

namespace etch::importer {

// A header for the program that etch builds, with an arena and weights of its own.
std::string binding_for_harness(const Interface& model);

// For the model's own source file, in the user's firmware. The functions there take the arena and
// the weights as `memory_parameters`, and first pass on `memory_arguments` to `probe_take_memory`.
std::string binding_for_firmware(const Interface& model);
std::string memory_parameters(const Interface& model);
std::string memory_arguments(const Interface& model);

// A tensor for each of the model's inputs, by name, that has been checked against it.
using Inputs = std::map<std::string, Constant>;
using Outputs = std::vector<Constant>;

// What `probe_call_model` takes: the steps of its chunk that a stream's call lacks, and then the
// sizes that the inputs' shapes give.
Integers call_arguments(const Interface& model, const Inputs& inputs, std::int64_t missing_steps);

// How many extents it gives: all those of each output whose shape varies.
int extent_count(const Interface& model);

}  // namespace etch::importer
