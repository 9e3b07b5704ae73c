// Copies protobuf graphs, nodes and attributes into the structs of source.hpp.
#include "load/graph_proto.hpp"

#include "base/error.hpp"
#include "load/later_opsets.hpp"
#include "load/string_labels.hpp"

namespace etch::importer {

namespace {

source::Declaration declared(const onnx::ValueInfoProto& proto) {
  const auto& tensor = proto.type().tensor_type();
  source::Declaration result{proto.name(), tensor.elem_type(), {}};
  if (!tensor.has_shape()) return result;
  result.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Exporters also write an unknown size as -1 or "?".
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
      result.shape->emplace_back(dimension.dim_value());
    } else {
      const std::string& name = dimension.dim_param();
      result.shape->emplace_back(name == "?" || name == "-1" || name == "None" ? "" : name);
    }
  }
  return result;
}

template <class T, class Field>
std::vector<T> listed(const Field& field) {
  return {field.begin(), field.end()};
}

// The element types that an input may have. Exporters often use a type before their opset allows
// it. Its meaning is clear, so the types of the operator's newest version are accepted too.
std::vector<DType> types_of(const onnx::OpSchema& schema,
                            const onnx::OpSchema::FormalParameter& formal) {
  std::set<std::string> allowed;
  for (const auto* version :
       {&schema, onnx::OpSchemaRegistry::Schema(schema.Name(), schema.domain())}) {
    for (const auto& input : version->inputs()) {
      if (input.GetName() != formal.GetName()) continue;
      for (const onnx::DataType type : input.GetTypes()) allowed.insert(*type);
    }
  }
  const bool is_data = allowed.contains("tensor(float)") || schema.Name() == "BitShift";
  const std::vector<DType> later = is_data ? later_types(schema.Name()) : std::vector<DType>{};
  std::vector<DType> types;
  for (int code = 1; code <= static_cast<int>(DType::int2); ++code) {
    const std::optional<DType> type = supported_type(code);
    if (type && (allowed.contains(fmt::format("tensor({})", *type)) ||
                 std::ranges::count(later, *type) > 0))
      types.push_back(*type);
  }
  return types;
}

// Throws if the node breaks the schema.
void verify(const onnx::OpSchema& schema, const onnx::NodeProto& proto, const source::Node& node) {
  const auto is_later = [&](const auto& attribute) {
    return is_later_attribute(node, attribute.name());
  };
  if (std::ranges::none_of(proto.attribute(), is_later)) return schema.Verify(proto);
  onnx::NodeProto earlier = proto;
  auto& attributes = *earlier.mutable_attribute();
  attributes.erase(std::remove_if(attributes.begin(), attributes.end(), is_later),
                   attributes.end());
  schema.Verify(earlier);
}

}  // namespace

GraphReader::GraphReader(std::initializer_list<const OpsetList*> opsets, TensorDecoder& tensors)
    : tensors_(tensors) {
  for (const OpsetList* list : opsets) {
    for (const auto& opset : *list) {
      opsets_[plain_domain(opset.domain())] =
          static_cast<int>(std::clamp<std::int64_t>(opset.version(), 0, 1 << 20));
    }
  }
}

template <class Proto>
source::Tensor GraphReader::read_tensor(const Proto& proto, const std::string& name) const {
  try {
    return {tensors_.decode(proto), {}};
  } catch (const Refusal& refusal) {
    return {{}, fmt::format("the stored tensor {:?} cannot be used: {}", name, refusal.what())};
  }
}

source::Attribute GraphReader::read(const onnx::AttributeProto& proto) const {
  using Proto = onnx::AttributeProto;
  if (!proto.ref_attr_name().empty()) return source::Reference{proto.ref_attr_name()};
  switch (proto.type()) {
    case Proto::INT:
      return proto.i();
    case Proto::FLOAT:
      return proto.f();
    case Proto::STRING:
      return proto.s();
    case Proto::TENSOR:
      return read_tensor(proto.t(), proto.name());
    case Proto::SPARSE_TENSOR:
      return read_tensor(proto.sparse_tensor(), proto.name());
    case Proto::INTS:
      return listed<std::int64_t>(proto.ints());
    case Proto::FLOATS:
      return listed<float>(proto.floats());
    case Proto::STRINGS:
      return listed<std::string>(proto.strings());
    case Proto::GRAPH:
      return std::make_shared<const source::Graph>(read(proto.g()));
    default:
      return std::monostate{};
  }
}

const source::Signature& GraphReader::signature_of(const onnx::OpSchema& schema) const {
  static std::map<const onnx::OpSchema*, source::Signature> known;
  const auto [entry, is_new] = known.try_emplace(&schema);
  source::Signature& signature = entry->second;
  if (!is_new) return signature;
  for (const auto& formal : schema.inputs()) {
    source::Parameter& parameter = signature.inputs.emplace_back();
    parameter.name = formal.GetName();
    if (formal.GetIsHomogeneous()) parameter.type_variable = formal.GetTypeStr();
    parameter.takes_containers = std::ranges::any_of(
        formal.GetTypes(), [](onnx::DataType allowed) { return !allowed->starts_with("tensor"); });
    parameter.types = types_of(schema, formal);
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type())
      signature.defaults[name] = read(attribute.default_value);
  }
  return signature;
}

source::Node GraphReader::read(const onnx::NodeProto& proto) const {
  source::Node node;
  node.name = proto.name();
  node.op = proto.op_type();
  node.domain = plain_domain(proto.domain());
  node.overload = proto.overload();
  node.inputs = listed<std::string>(proto.input());
  node.outputs = listed<std::string>(proto.output());
  for (const auto& attribute : proto.attribute())
    node.attributes[attribute.name()] = read(attribute);
  if (const auto opset = opsets_.find(node.domain); opset != opsets_.end())
    node.opset = opset->second;
  // ONNX Runtime had this operator first, and its optimiser still writes it at earlier opsets.
  if (node.domain.empty() && node.op == "LayerNormalization") node.opset = std::max(node.opset, 17);

  if (node.domain.empty() && node.opset > newest_opset) {
    // Refuse, since an operator's meaning can change while its nodes look the same, as
    // HammingWindow's did at opset 29.
    node.problem = fmt::format(
        "the model uses opset {}, and etch knows up to {}, so it cannot tell whether {} has "
        "changed "
        "since; export the model at opset {} or earlier",
        node.opset, newest_opset, node.op, newest_opset);
  } else if (const auto* schema =
                 onnx::OpSchemaRegistry::Schema(node.op, node.opset, node.domain)) {
    node.signature = &signature_of(*schema);
    try {
      // Verify rejects a deprecated operator outright, though files that use one still run
      // elsewhere.
      if (!schema->Deprecated()) verify(*schema, proto, node);
    } catch (const std::exception& error) {
      node.problem = fmt::format("the node breaks ONNX's schema: {}", error.what());
    }
  } else if (node.domain.empty() && onnx::OpSchemaRegistry::Schema(node.op) != nullptr) {
    node.problem = fmt::format("the node breaks ONNX's schema: opset {} has no operator {}",
                               node.opset, node.op);
  }
  return node;
}

source::Graph GraphReader::read(const onnx::GraphProto& proto) const {
  source::Graph graph;
  for (const auto& input : proto.input()) graph.inputs.push_back(declared(input));
  for (const auto& output : proto.output()) graph.outputs.push_back(declared(output));
  for (const auto& info : proto.value_info()) graph.intermediates.push_back(declared(info));
  std::map<std::string, std::vector<std::string>> string_lists;
  for (const auto& tensor : proto.initializer()) {
    graph.initializers[tensor.name()] = read_tensor(tensor, tensor.name());
    if (tensor.data_type() == onnx::TensorProto::STRING && tensor.dims_size() == 1)
      string_lists[tensor.name()] = listed<std::string>(tensor.string_data());
  }
  for (const auto& sparse : proto.sparse_initializer()) {
    graph.initializers[sparse.values().name()] = read_tensor(sparse, sparse.values().name());
  }
  for (const auto& node : proto.node()) graph.nodes.push_back(read(node));
  replace_string_labels(graph, string_lists);
  return graph;
}

source::Function GraphReader::read(const onnx::FunctionProto& proto) const {
  source::Function function;
  for (const auto& name : proto.input()) function.body.inputs.push_back({name, 0, {}});
  for (const auto& name : proto.output()) function.body.outputs.push_back({name, 0, {}});
  for (const auto& node : proto.node()) function.body.nodes.push_back(read(node));
  for (const auto& attribute : proto.attribute_proto())
    function.defaults[attribute.name()] = read(attribute);
  return function;
}

}  // namespace etch::importer
