#include "load/load.hpp"

#include <onnx/defs/parser.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "load/graph_proto.hpp"

namespace etch::importer {

namespace {

constexpr std::uintmax_t protobuf_limit = std::numeric_limits<int>::max();

// What a file that is not a model most likely is instead.
std::string diagnose(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty";
  if (bytes.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`";
  }
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3") {
    return "this is a TensorFlow Lite model; convert it with `python -m tf2onnx.convert --tflite "
           "FILE --output model.onnx`";
  }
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
  if (bytes.starts_with('\x08'))
    return "the model is truncated or damaged; download or export it again";
  return "this is not an ONNX model";
}

source::Model read_model(const onnx::ModelProto& proto, const fs::path& folder) {
  if (proto.opset_import().empty()) {
    refuse("the model names no opset: it is truncated, or older than IR version 3");
  }
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  for (const auto& opset : proto.opset_import()) {
    if (plain_domain(opset.domain()).empty() && opset.version() > newest) {
      refuse("the model uses opset {}, and etch knows up to {}; export it with an earlier one",
             opset.version(), newest);
    }
  }
  if (proto.graph().node_size() > limits::nodes) {
    refuse("the model has {} nodes, and the limit is {}", proto.graph().node_size(), limits::nodes);
  }
  source::Model model{GraphReader({&proto.opset_import()}, folder).read(proto.graph()), {}};
  for (const auto& function : proto.functions()) {
    model.functions[source::function_key(plain_domain(function.domain()), function.name(),
                                         function.overload())] =
        GraphReader({&proto.opset_import(), &function.opset_import()}, folder).read(function);
  }
  return model;
}

void set_attribute(onnx::AttributeProto& proto, const source::Attribute& value) {
  using Proto = onnx::AttributeProto;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    proto.set_type(Proto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto.set_type(Proto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(Proto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Integers>(&value)) {
    proto.set_type(Proto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    proto.set_type(Proto::FLOATS);
    proto.mutable_floats()->Add(reals->begin(), reals->end());
  }
}

onnx::TypeProto to_type(const std::optional<source::Declaration>& declaration) {
  onnx::TypeProto type;
  if (!declaration) return type;
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(declaration->element_type));
  auto* shape = type.mutable_tensor_type()->mutable_shape();
  for (const source::Dimension& dimension : *declaration->shape) {
    auto* added = shape->add_dim();
    if (const auto* size = std::get_if<std::int64_t>(&dimension)) added->set_dim_value(*size);
  }
  return type;
}

}  // namespace

source::Model parse_model(std::string_view bytes, const fs::path& folder) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(bytes) || !proto.has_graph()) throw Refusal(diagnose(bytes));
  return read_model(proto, folder);
}

source::Model parse_model_text(const std::string& text) {
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  if (!status.IsOK()) throw Refusal(status.ErrorMessage());
  return read_model(proto, ".");
}

source::Model load_model(const fs::path& path) {
  std::error_code error;
  if (fs::file_size(path, error) > protobuf_limit && !error) {
    refuse("{}: an ONNX file holds at most 2 GiB; save the weights as external data",
           path.string());
  }
  const std::string bytes = read_file(path);
  try {
    return parse_model(bytes, path.parent_path().empty() ? "." : path.parent_path());
  } catch (const Refusal& refusal) {
    refuse("{}: {}", path.string(), refusal.what());
  }
}

source::Function standard_body(const source::Node& node,
                               const std::vector<std::optional<source::Declaration>>& inputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op, node.opset, node.domain);
  if (schema == nullptr) refuse("opset {} does not define {}", node.opset, node.op);

  // A body may be written only in a later opset than the operator that it explains.
  const auto version_among = [&](const std::vector<int>& versions) {
    return std::max(node.opset, std::ranges::min(versions));
  };
  onnx::FunctionProto body;
  if (schema->HasContextDependentFunction()) {
    onnx::NodeProto proto;
    proto.set_op_type(node.op);
    for (const std::string& name : node.inputs) proto.add_input(name);
    for (const std::string& name : node.outputs) proto.add_output(name);
    for (const auto& [name, value] : node.attributes) {
      auto& attribute = *proto.add_attribute();
      attribute.set_name(name);
      set_attribute(attribute, value);
    }
    std::vector<onnx::TypeProto> types;
    std::ranges::transform(inputs, std::back_inserter(types), to_type);
    const onnx::FunctionBodyBuildContextImpl context(proto, types);
    bool built = false;
    try {
      built = schema->BuildContextDependentFunction(
          context, body, version_among(schema->context_dependent_function_opset_versions()));
    } catch (const std::exception& error) {
      throw Refusal(error.what());
    }
    if (!built)
      refuse("ONNX's definition of {} does not cover these inputs and attributes", node.op);
  } else if (schema->HasFunction()) {
    body = *schema->GetFunction(version_among(schema->function_opset_versions()));
  } else {
    refuse("{} is not supported at opset {}", node.op, node.opset);
  }
  source::Function function = GraphReader({&body.opset_import()}, {}).read(body);
  function.defaults = node.signature->defaults;
  return function;
}

}  // namespace etch::importer
