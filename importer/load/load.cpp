// Detects a model file's format and parses it, or explains what the file seems to be instead.
#include "load/load.hpp"

#include <google/protobuf/io/coded_stream.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "load/graph_proto.hpp"
#include "load/tflite/tflite.hpp"

namespace etch::importer {

namespace {

constexpr std::uintmax_t protobuf_limit = std::numeric_limits<int>::max();

// The error message for a file that does not parse, with a guess at what it is.
std::string diagnose(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty";
  refuse_lfs_pointer(bytes);
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "ORTM") {
    return "this is in ONNX Runtime's own format; use the .onnx file that it was made from";
  }
  if (bytes.starts_with("PK")) {
    return "this is a zip archive, perhaps a PyTorch or Keras checkpoint; export the model with "
           "torch.onnx.export or tf2onnx, or unpack the archive";
  }
  if (bytes.starts_with("\x89HDF"))
    return "this is an HDF5 file; convert a Keras model with tf2onnx";
  if (bytes.starts_with("\x1F\x8B")) return "this is compressed with gzip; unpack it first";
  if (bytes.starts_with("<!") || bytes.starts_with("<html") || bytes.starts_with("\n\n\n")) {
    return "this is a web page, not the model; download the raw file";
  }
  if (bytes.starts_with('\x08')) {
    return fmt::format(
        "the model is truncated or damaged, so download or export it again; or its subgraphs are "
        "nested far past the limit of {} deep",
        limits::nesting);
  }
  return "this is not an ONNX model, nor a TensorFlow Lite one";
}

source::Model read_model(const onnx::ModelProto& proto, TensorDecoder tensors) {
  if (proto.opset_import().empty()) {
    refuse("the model names no opset: it is truncated, or older than IR version 3");
  }
  if (proto.graph().node_size() > limits::nodes) {
    refuse("the model has {} nodes, and the limit is {}", proto.graph().node_size(), limits::nodes);
  }
  source::Model model;
  model.graph = GraphReader({&proto.opset_import()}, tensors).read(proto.graph());
  for (const auto& function : proto.functions()) {
    model.functions[source::function_key(plain_domain(function.domain()), function.name(),
                                         function.overload())] =
        GraphReader({&proto.opset_import(), &function.opset_import()}, tensors).read(function);
  }
  model.stored_elements = tensors.stored_elements();
  model.external_files = tensors.external_files();
  return model;
}

const source::Signature* find_signature(const std::string& op, int opset) {
  TensorDecoder tensors({});
  return &GraphReader({}, tensors).signature_of(*onnx::OpSchemaRegistry::Schema(op, opset));
}

}  // namespace

source::Model parse_model(std::string_view bytes, const fs::path& folder, const fs::path& store) {
  if (tflite::is_model(bytes)) return tflite::read_model(bytes, find_signature);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A subgraph nests three protobuf messages, so protobuf's default limit would be below etch's.
  stream.SetRecursionLimit(16 * limits::nesting);
  onnx::ModelProto proto;
  if (!proto.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() || !proto.has_graph())
    throw Refusal(diagnose(bytes));
  return read_model(proto, TensorDecoder(folder, store));
}

source::Model load_model(const fs::path& path) {
  std::error_code error;
  if (fs::file_size(path, error) > protobuf_limit && !error) {
    refuse(
        "{}: a model's file holds at most 2 GiB; save it as ONNX, with the weights as external "
        "data",
        path.string());
  }
  const std::string bytes = read_file(path);
  try {
    return parse_model(bytes, path.parent_path().empty() ? "." : path.parent_path(),
                       fs::canonical(path).parent_path());
  } catch (const Refusal& refusal) {
    refuse("{}: {}", path.string(), refusal.what());
  }
}

}  // namespace etch::importer
