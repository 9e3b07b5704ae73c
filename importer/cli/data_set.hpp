// A folder of ONNX test data, matched to the tensors of a model that options may have cut.
#pragma once

#include "load/source.hpp"
#include "load/tensor_file.hpp"
#include "lower/request.hpp"

namespace etch::importer {

// `folder` itself, or its test_data_set_* folders.
std::vector<fs::path> data_sets_in(const fs::path& folder);

class DataSet {
 public:
  DataSet(fs::path folder, const source::Model& model, Request request);

  // The request, with the input files as its samples. If a file gives a state a value other than
  // its initial one, that state becomes an ordinary input and output.
  [[nodiscard]] const Request& request() const { return request_; }
  // Refuses if there is no file for it.
  [[nodiscard]] const Constant& expected(const std::string& output) const;

 private:
  fs::path folder_;
  Request request_;
  std::map<std::string, Request::Sample> outputs_;
};

}  // namespace etch::importer
