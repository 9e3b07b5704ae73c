// Reads models and tensors from files.
#pragma once

#include "base/files.hpp"
#include "load/source.hpp"

namespace etch::importer {

source::Model load_model(const fs::path& path);
// External data is looked for in `folder`.
source::Model parse_model(std::string_view bytes, const fs::path& folder);
source::Model parse_model_text(const std::string& text);

// The body that ONNX defines for a node, given its inputs' types. Refuses if there is none.
source::Function standard_body(const source::Node& node,
                               const std::vector<std::optional<source::Declaration>>& inputs);

// A `.npy` file or a serialised TensorProto.
Constant load_tensor(const fs::path& path);
Constant parse_tensor(std::string_view bytes, const fs::path& folder);

}  // namespace etch::importer
