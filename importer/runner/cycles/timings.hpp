// Pipeline models of the Cortex-M cores, assuming memory with no wait states. docs/targets.md has
// the rules as tables, and their sources.
#pragma once

#include <span>

#include "runner/cycles/thumb.hpp"

namespace etch::importer {

struct Executed {
  const Instruction* instruction;
  bool jumps = false;  // it is a taken branch
};

// The cycles from the first instruction's issue until the core could issue one after the last.
std::int64_t cycles_on(std::string_view core, std::span<const Executed> path);

}  // namespace etch::importer
