// Compiles a generated model and the harness into a program, or finds that in the cache.
#pragma once

#include "emit/emit.hpp"
#include "runner/toolchain.hpp"

namespace etch::importer {

// Leaves the program in `folder`, and gives its path.
fs::path build_program(const Interface& model, const Toolchain& tools,
                       const TemporaryFolder& folder);
// The same for a library with the functions of harness/in_process.cpp.
fs::path build_shared_library(const Interface& model, Toolchain tools,
                              const TemporaryFolder& folder);

// The bytes of a static archive of these sources.
std::string build_archive(Files sources, const Toolchain& tools);

// The files that a compiler has to be given, in whichever language.
std::vector<std::string> translation_units(const Files& sources);

}  // namespace etch::importer
