// Runs a stateful model over several calls. An input file with one more axis than its input holds a
// value for each call, stacked along the first axis.
#pragma once

#include "cli/compilation.hpp"
#include "cli/sequences.hpp"

namespace etch::importer {

class Calls {
 public:
  // Leaves the first call's inputs as the request's samples.
  Calls(Request& request, const source::Model& model);

  [[nodiscard]] CallSequence sequence(const Compilation& compilation) const;
  // Makes every call, and gives the outputs stacked as the inputs were.
  [[nodiscard]] Outputs execute(const Compilation& compilation, const ToolOptions& options) const;

 private:
  Inputs stacked_;  // any other input is the same in every call
  std::int64_t count_ = 1;
};

// Refuses unless the command line has given a file for each input.
void refuse_missing_inputs(const Imported& model);

}  // namespace etch::importer
