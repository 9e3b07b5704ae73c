// Builds a model and runs it once, on the host or in an emulator.
#pragma once

#include "emit/emit.hpp"
#include "runner/toolchain.hpp"

namespace etch::importer {

struct Execution {
  std::vector<Constant> outputs;
  // Costs are instructions where the toolchain counts them, and otherwise nanoseconds.
  bool counts_instructions = false;
  std::int64_t cost = 0;
  std::vector<std::int64_t> step_costs;  // if the model has probes
  std::int64_t stack_bytes = 0;
  std::int64_t flash_bytes = 0;
};

// `inputs` holds a tensor for each of the model's, by name, that has been checked against it.
Execution execute(const Interface& model, const std::map<std::string, Constant>& inputs,
                  const ToolOptions& options);

}  // namespace etch::importer
