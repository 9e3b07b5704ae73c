// The stack, code and cycles of a compiled model. The cost model estimates them on any machine.
// Where the core's compiler and emulator are installed they can be measured, as `bench` does.
#pragma once

#include "cli/commands.hpp"
#include "emit/binding.hpp"
#include "plan/cost.hpp"

namespace etch::importer {

struct Compilation;

template <class T>
struct Figure {
  T value{};
  bool is_measured = false;
};

struct CallCosts {
  // In bytes, with a safety margin. Both are 0 on a target that does not count them.
  Figure<std::int64_t> stack;
  Figure<std::int64_t> code;
  // On a core with no cycle timings these are instructions, which serve only to rank the layers.
  Figure<double> cycles;
  std::vector<double> step_cycles = {};
  std::string why_estimated = {};  // if a measurement was tried, what kept it from being complete
};

CallCosts estimate_costs(const Compilation& compilation);
// Builds the model and runs it. A figure that cannot be measured keeps its estimate.
CallCosts measure_costs(const Compilation& compilation, const Options& options);

// The inputs of the calls that lead up to a measurement, which is of the last call. Inputs that the
// user gave no file for are made up.
std::vector<Inputs> calls_to_measure(const Imported& model);

}  // namespace etch::importer
