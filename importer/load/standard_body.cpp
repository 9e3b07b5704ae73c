// Asks libonnx for an operator's function body, which may depend on its attributes and input types.
#include "load/standard_body.hpp"

#include "base/error.hpp"
#include "load/graph_proto.hpp"

namespace etch::importer {

namespace {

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

source::Function standard_body(const source::Node& node,
                               const std::vector<std::optional<source::Declaration>>& inputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op, node.opset, node.domain);
  if (schema == nullptr) refuse("opset {} does not define {}", node.opset, node.op);

  // An operator's body may be defined only from a later opset than the operator itself.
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
  TensorDecoder tensors({});
  source::Function function = GraphReader({&body.opset_import()}, tensors).read(body);
  function.defaults = node.signature->defaults;
  return function;
}

}  // namespace etch::importer
