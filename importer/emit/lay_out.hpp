// Indents generated code and breaks its long lines.
#pragma once

#include <string>

namespace etch::importer {

// Indents each line of `code`, and breaks those that would pass 100 columns.
std::string lay_out(std::string_view code, int indent);

}  // namespace etch::importer
