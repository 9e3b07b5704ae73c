// An on-disk cache of built programs. It only saves time, so any failure in it is ignored.
#pragma once

#include "base/files.hpp"

namespace etch::importer {

// Copies the program that was remembered under `key` to `program`, if there is one.
bool recall_program(const std::string& key, const fs::path& program);
void remember_program(const std::string& key, const fs::path& program);

}  // namespace etch::importer
