// Computes, on the host, the expected outputs for the inputs of `compile --self-test`.
#pragma once

#include "cli/compilation.hpp"
#include "emit/self_test.hpp"

namespace etch::importer {

// The options' files, divided into cases: a .npz file, or else one file for each input.
std::vector<std::vector<std::string>> cases_in(const Options& options, const source::Model& model);

// The request with a case's files as samples, since their shapes may fix dimensions.
Request request_for_case(Options options, const std::vector<std::string>& files,
                         const source::Model& model);

// Runs the case on this machine. `firmware` is the model that will be tested.
std::vector<KnownCall> known_calls(Options options, const std::vector<std::string>& files,
                                   const Interface& firmware);

}  // namespace etch::importer
