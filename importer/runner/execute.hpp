// Builds a model and calls it, on the host or in an emulator, or calls it on the user's board.
#pragma once

#include "emit/binding.hpp"
#include "emit/emit.hpp"
#include "runner/cycles/estimate.hpp"

namespace etch::importer {

struct Execution {
  std::vector<Outputs> calls;

  // The rest is of the last call, and is measured only if the model has probes. Costs are cycles
  // on a board, instructions where the toolchain counts them, and otherwise nanoseconds.
  bool counts_instructions = false;
  std::int64_t cost = 0;
  std::vector<std::int64_t> step_costs;
  std::int64_t stack_bytes = 0;
  bool stack_may_be_more = false;  // the call used all that was watched
  std::int64_t flash_bytes = 0;
  std::optional<Cycles> cycles;
  std::string why_no_cycles;  // if the core has timings and this machine cannot use them
};

// Makes the calls in order in one start of the program, so each finds the state that the last left.
// A stream is flushed after `length` steps.
Execution execute(const Interface& model, std::span<const Inputs> calls, const ToolOptions& options,
                  std::optional<std::int64_t> length = {});

// The steps of its chunk that one of those calls lacks.
std::int64_t missing_steps(const Graph& graph, std::size_t call,
                           std::optional<std::int64_t> length);

}  // namespace etch::importer
