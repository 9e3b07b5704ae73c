// Builds a generated model into a program, or finds the one that was built from the same source.
#pragma once

#include "emit/emit.hpp"
#include "runner/toolchain.hpp"

namespace etch::importer {

// Leaves the program in `folder`, and gives its path.
fs::path build_program(const Interface& model, const Toolchain& tools,
                       const TemporaryFolder& folder);

// The bytes of code and constants in a bare-metal program, without the harness's.
std::int64_t flash_bytes(const fs::path& program);

}  // namespace etch::importer
