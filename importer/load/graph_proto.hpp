// Turns ONNX's graphs and functions into plain data, checking each node against its schema.
#pragma once

#include <onnx/defs/schema.h>

#include "load/tensor_proto.hpp"

namespace etch::importer {

class GraphReader {
 public:
  using OpsetList = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

  // Later lists override earlier ones.
  GraphReader(std::initializer_list<const OpsetList*> opsets, TensorDecoder& tensors);

  [[nodiscard]] source::Graph read(const onnx::GraphProto& proto) const;
  [[nodiscard]] source::Function read(const onnx::FunctionProto& proto) const;
  [[nodiscard]] const source::Signature& signature_of(const onnx::OpSchema& schema) const;

 private:
  [[nodiscard]] source::Node read(const onnx::NodeProto& proto) const;
  [[nodiscard]] source::Attribute read(const onnx::AttributeProto& proto) const;
  template <class Proto>
  [[nodiscard]] source::Tensor read_tensor(const Proto& proto, const std::string& name) const;

  std::map<std::string, int> opsets_;
  TensorDecoder& tensors_;
};

inline std::string plain_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

}  // namespace etch::importer
