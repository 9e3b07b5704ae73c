// The compiler and the emulator for a target, as harness/toolchains.json describes them.
#pragma once

#include <memory>
#include <vector>

#include "base/files.hpp"
#include "base/settings.hpp"

namespace etch::importer {

class Board;

struct ToolOptions {
  std::string compiler;            // in place of the best one that is installed
  std::vector<std::string> flags;  // added to both compiling and linking
  std::string float_abi;           // in place of the target's usual one
  int wait_states = 0;             // of flash, for the estimate of cycles
  std::shared_ptr<Board> board;    // that runs the model, in place of a program built here

  // Whether the user has asked for another compiler or other flags than the target's usual ones.
  [[nodiscard]] bool are_chosen() const {
    return !(compiler.empty() && flags.empty() && float_abi.empty());
  }
};

struct Toolchain {
  std::string platform_source;
  std::vector<std::string> compile;  // the compiler and its flags
  std::vector<std::string> link;
  std::vector<std::string> emulator;  // takes the program last; empty on the host
  bool counts_instructions = false;
  bool forgives_misalignment = false;  // QEMU allows accesses that the core would fault on
  std::string timings;    // the core in cycles/timings.cpp, if its cycles can be estimated
  std::string float_abi;  // empty where there is only one
};

// Refuses, naming the Debian package, if a program is missing.
Toolchain find_toolchain(const Settings& settings, const ToolOptions& options);
// The same with no emulator, for a program that is linked and not run.
Toolchain find_linker(const Settings& settings, const ToolOptions& options);
// The compiler alone, for code that is not linked.
Toolchain find_compiler(const Settings& settings, const ToolOptions& options);

}  // namespace etch::importer
