// What lets a desktop model's source be built again for newer CPUs, as etch/interop/levels.hpp
// says.
#pragma once

#include <string>

#include "emit/interface.hpp"

namespace etch::importer {

// Not with custom operators: a linker would mix up the copies of the user's inline functions.
bool has_levels(const Interface& model);

// The model's entry point, which calls the best copy of `run_layers`, and then `others`.
std::string emit_choice_of_level(const Interface& model, const std::string& others);

// `text`, for the plain build alone.
std::string outside_copies(const Interface& model, const std::string& text);

}  // namespace etch::importer
