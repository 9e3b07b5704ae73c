#include "load/external_files.hpp"

#include <onnx/onnx_pb.h>

namespace etch::importer {

namespace {

using Names = std::set<std::string>;

void collect(const onnx::GraphProto& graph, Names& files);

void collect(const onnx::TensorProto& tensor, Names& files) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") files.insert(entry.value());
  }
}

void collect(const onnx::SparseTensorProto& tensor, Names& files) {
  collect(tensor.values(), files);
  collect(tensor.indices(), files);
}

void collect(const onnx::NodeProto& node, Names& files) {
  for (const auto& attribute : node.attribute()) {
    collect(attribute.t(), files);
    collect(attribute.sparse_tensor(), files);
    collect(attribute.g(), files);
  }
}

void collect(const onnx::GraphProto& graph, Names& files) {
  for (const auto& tensor : graph.initializer()) collect(tensor, files);
  for (const auto& tensor : graph.sparse_initializer()) collect(tensor, files);
  for (const auto& node : graph.node()) collect(node, files);
}

}  // namespace

std::set<std::string> external_files(const fs::path& model) {
  Names files;
  onnx::ModelProto proto;
  if (!proto.ParseFromString(read_file(model))) return files;
  collect(proto.graph(), files);
  for (const auto& function : proto.functions()) {
    for (const auto& node : function.node()) collect(node, files);
  }
  return files;
}

}  // namespace etch::importer
