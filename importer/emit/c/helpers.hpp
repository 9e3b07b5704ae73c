// The small functions that generated C calls. A source gets only those that it needs.
#pragma once

#include <string>
#include <string_view>

namespace etch::importer::c {

// The definitions of the helpers that `code` calls, directly or through other helpers.
std::string helpers_for(const std::string& code);

// C text. A blank line separates the definitions, and each may call only those before it.
std::string_view float_functions();
std::string_view fourier_functions();

}  // namespace etch::importer::c
