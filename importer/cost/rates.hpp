// What each quantity of work costs on a core. `./dev fit` measures models and writes the numbers,
// which are in rates.inc.
#pragma once

#include "cost/work.hpp"

namespace etch::importer {

enum class Resource {
  time,   // in cycles on a core whose timings are known, and otherwise in instructions
  stack,  // in bytes, too high rather than too low
  code,   // likewise
};

double cost_of(Resource resource, const Work& work, const Settings& settings);

}  // namespace etch::importer
