// Estimates a call's cycles from the basic blocks that QEMU executed.
#pragma once

#include "runner/image.hpp"
#include "runner/toolchain.hpp"

namespace etch::importer {

struct Cycles {
  std::int64_t call = 0;
  std::vector<std::int64_t> steps;
};

// Why this machine cannot make the estimate; empty if it can.
std::string obstacle_to_tracing(const Toolchain& tools, const Image& image);

// The emulator's arguments for tracing a program in `folder`.
std::vector<std::string> prepare_trace(const Image& image, int wait_states,
                                       const TemporaryFolder& folder);

// The same for a run that only checks alignment. There are none if QEMU cannot load the tracer.
std::vector<std::string> prepare_alignment_check(const Toolchain& tools,
                                                 const TemporaryFolder& folder);

// Once a traced program has run.
Cycles estimate_cycles(const fs::path& program, const Image& image, const Toolchain& tools,
                       int wait_states, const TemporaryFolder& folder);

}  // namespace etch::importer
