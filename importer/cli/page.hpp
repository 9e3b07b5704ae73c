// The page that `etch inspect --html` writes: one file, with no script and no outside resource.
#pragma once

#include "cli/compilation.hpp"
#include "cli/measurement.hpp"

namespace etch::importer {

// Refuses to replace a file that is not such a page.
void write_page(const Compilation& compilation, const CallCosts& costs, const Options& options);

}  // namespace etch::importer
