// Run-time CPU dispatch on x86-64. A desktop model's source is compiled once for each instruction
// set level, and the best copy is chosen when it runs. See etch/interop/levels.hpp.
#pragma once

#include <string>

#include "emit/interface.hpp"

namespace etch::importer {

// Whether the model is built for several levels. One with custom operators is not: the linker would
// merge the differently compiled copies of the user's inline functions.
bool has_levels(const Interface& model);

// The model's entry point, which calls the best copy of `run_layers`, and then `others`.
std::string emit_choice_of_level(const Interface& model, const std::string& others);

// Guards `text` so that it is compiled only in the baseline copy.
std::string outside_copies(const Interface& model, const std::string& text);

}  // namespace etch::importer
