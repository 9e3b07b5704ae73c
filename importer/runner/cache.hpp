// Programs that have been built before. The cache is only a help, so nothing that goes wrong with
// it is an error.
#pragma once

#include "base/files.hpp"

namespace etch::importer {

// Copies the program that was remembered under `key` to `program`, if there is one.
bool recall_program(const std::string& key, const fs::path& program);
void remember_program(const std::string& key, const fs::path& program);

}  // namespace etch::importer
