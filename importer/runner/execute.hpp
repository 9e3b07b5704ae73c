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
  bool stack_may_be_more = false;  // the call used all of the painted stack
  std::int64_t flash_bytes = 0;
  std::optional<Cycles> cycles;
  std::string why_no_cycles;  // set if the core has timings but tracing is unavailable here
};

// Makes the calls in order in one run of the program, so that the state carries over between them.
// A stream is flushed after `length` steps.
Execution execute(const Interface& model, std::span<const Inputs> calls, const ToolOptions& options,
                  std::optional<std::int64_t> length = {});

// By how many steps that call of a stream falls short of a whole chunk.
std::int64_t missing_steps(const Graph& graph, std::size_t call,
                           std::optional<std::int64_t> length);

}  // namespace etch::importer
