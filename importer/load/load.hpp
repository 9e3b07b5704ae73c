// Reads a model from its file.
#pragma once

#include "base/files.hpp"
#include "load/source.hpp"

namespace etch::importer {

source::Model load_model(const fs::path& path);
// External data is looked for in `folder`.
source::Model parse_model(std::string_view bytes, const fs::path& folder);

}  // namespace etch::importer
