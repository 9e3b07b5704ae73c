// Turns ONNX's stored tensors into constants.
#pragma once

#include <onnx/onnx_pb.h>

#include "base/files.hpp"
#include "load/source.hpp"

namespace etch::importer {

Constant decode(const onnx::TensorProto& proto, const fs::path& folder);
Constant decode(const onnx::SparseTensorProto& proto, const fs::path& folder);

}  // namespace etch::importer
