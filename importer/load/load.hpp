// Reads a model from its file, which is ONNX or TensorFlow Lite.
#pragma once

#include "base/files.hpp"
#include "load/source.hpp"

namespace etch::importer {

source::Model load_model(const fs::path& path);
// `folder` and `store` are as for TensorDecoder.
source::Model parse_model(std::string_view bytes, const fs::path& folder,
                          const fs::path& store = {});

}  // namespace etch::importer
