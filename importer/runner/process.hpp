// Runs other programs, without a shell.
#pragma once

#include <optional>
#include <vector>

#include "base/files.hpp"

namespace etch::importer {

struct Finished {
  bool succeeded;
  std::string how;     // "exit status 1", "Segmentation fault"
  std::string output;  // standard output and standard error together
};

// The program works in `folder`, which also takes its output.
Finished run_process(const std::vector<std::string>& command, const TemporaryFolder& folder);

// A program's full path, from its own path or its name on PATH.
std::optional<fs::path> find_program(const std::string& name);

}  // namespace etch::importer
