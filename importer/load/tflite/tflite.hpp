// Reads a TensorFlow Lite file as a model of plain ONNX nodes, so that nothing after `load/` knows
// of the format.
//
// `table.hpp` reads FlatBuffers, and `file.cpp` the file's tensors and operators from those.
// `translator.cpp` then looks each operator up in a table, whose entry writes its ONNX nodes. The
// entries are in arithmetic.cpp, movement.cpp, layers.cpp, recurrent.cpp and control.cpp.
#pragma once

#include <functional>

#include "load/source.hpp"

namespace etch::importer::tflite {

// Finds what ONNX's schema says of an operator at an opset.
using SignatureFinder = std::function<const source::Signature*(const std::string& op, int opset)>;

inline bool is_model(std::string_view bytes) {
  return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3";
}

source::Model read_model(std::string_view bytes, const SignatureFinder& find_signature);

}  // namespace etch::importer::tflite
