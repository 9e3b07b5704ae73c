// Operators that etch lacks, which a user may supply with --custom.
#include <flatbuffers/flexbuffers.h>

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {
namespace {

// A custom operator's options are bytes of its own. Converters write them as a FlexBuffers map,
// whose numbers and strings are then attributes too.
source::Attributes attributes_from(std::string_view options) {
  if (options.empty()) return {};
  const std::vector<std::uint8_t> bytes(options.begin(), options.end());
  source::Attributes attributes{
      {"custom_options",
       source::Tensor{Constant::from(DType::uint8, {std::ssize(bytes)}, bytes), {}}}};
  std::vector<std::uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited)) return attributes;
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  for (std::size_t index = 0; index < std::min({map.size(), keys.size(), std::size_t{256}});
       ++index) {
    const flexbuffers::Reference value = map.Values()[index];
    const std::string key = keys[index].AsKey();
    if (value.IsIntOrUint() || value.IsBool()) attributes.emplace(key, value.AsInt64());
    if (value.IsFloat()) attributes.emplace(key, value.AsFloat());
    if (value.IsString()) attributes.emplace(key, value.AsString().str());
  }
  return attributes;
}

}  // namespace

void pass_on(Operation& op, const Operator& unknown) {
  // A node is lowered only if its results are needed, so a side effect would be silently lost.
  const auto check = [](bool has_effects) {
    if (has_effects)
      refuse("etch does not have this operator, and --custom supplies only those without a state");
  };
  check(op.output_count() == 0);
  source::Node node;
  node.domain = "tflite";
  node.op = unknown.name;
  node.attributes = attributes_from(unknown.custom_options);
  op.w.charge(unknown.custom_options.size() / 16);
  for (int index = 0; index < op.input_count(); ++index) {
    check(op.has(index) && (op.input(index).is_variable || op.input(index).element_type == 0));
    node.inputs.push_back(op.has(index) ? op.raw(index) : "");
  }
  for (int index = 0; index < op.output_count(); ++index) {
    const Tensor& result = op.output(index);
    check(result.is_variable);
    const Name& name = node.outputs.emplace_back(op.translator.name_for(result));
    op.w.graph->intermediates.push_back(result.declared_as(name));
    op.alias(name, index);
  }
  op.w.add(std::move(node));
}

}  // namespace etch::importer::tflite
