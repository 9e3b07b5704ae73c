// The entry point of the C printer. It writes the same plan as the C++ printer does, as C99 that
// needs none of the library's headers.
#pragma once

#include "base/files.hpp"
#include "emit/interface.hpp"

namespace etch::importer {

Files emit_c(const Interface& model);

}  // namespace etch::importer
