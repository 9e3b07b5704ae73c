// Turns ONNX's stored tensors into constants.
#pragma once

#include <onnx/onnx_pb.h>

#include "base/files.hpp"
#include "load/source.hpp"

namespace etch::importer {

// Use one decoder for all the tensors of a file. It keeps a budget, so that a small file cannot
// expand to fill the memory.
class TensorDecoder {
 public:
  // External data is looked for in `folder`. It may be a link to a file in `store`, the folder in
  // which the model really lies, as in Hugging Face's cache.
  explicit TensorDecoder(fs::path folder, fs::path store = {})
      : folder_(std::move(folder)), store_(std::move(store)) {}

  Constant decode(const onnx::TensorProto& proto);
  Constant decode(const onnx::SparseTensorProto& proto);

  [[nodiscard]] std::int64_t stored_elements() const { return stored_elements_; }
  [[nodiscard]] const std::set<std::string>& external_files() const { return external_files_; }

 private:
  Constant read_external(const onnx::TensorProto& proto, DType type, const Integers& shape);
  // Charges the budget for elements that take no space in any file, as in a sparse tensor.
  void charge(std::int64_t elements, std::string_view cause);

  fs::path folder_;
  fs::path store_;
  std::int64_t stored_elements_ = 0;
  std::int64_t unstored_elements_ = 0;
  std::set<std::string> external_files_;
  std::map<fs::path, std::uint64_t> bytes_read_;
};

}  // namespace etch::importer
