// The files beside a model that hold its tensors.
#pragma once

#include <set>

#include "base/files.hpp"

namespace etch::importer {

// As the model names them, relative to its folder.
std::set<std::string> external_files(const fs::path& model);

}  // namespace etch::importer
