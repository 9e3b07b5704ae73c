// The small functions that generated C calls. A source gets only those that it needs.
#pragma once

#include <string>
#include <string_view>

namespace etch::importer::c {

// The definitions of those that `code` uses.
std::string helpers_for(const std::string& code);

// In this text a blank line comes between definitions, and each may use those before it.
std::string_view float_functions();
std::string_view fourier_functions();

}  // namespace etch::importer::c
