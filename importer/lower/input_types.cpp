// Enforces ONNX's type constraints, apart from a few harmless mistakes that exporters make.
#include "lower/input_types.hpp"

#include <algorithm>

#include "graph/container.hpp"

namespace etch::importer {
namespace {

bool allows(const source::Parameter& parameter, DType type) {
  return std::ranges::count(parameter.types, type) > 0;
}

// Whether the parameter holds indices, axes or sizes, so that its integer width cannot matter.
bool is_index(const source::Parameter& parameter) {
  return allows(parameter, DType::int64) && std::ranges::all_of(parameter.types, [](DType type) {
           return type == DType::int32 || type == DType::int64;
         });
}

std::optional<DType> meant_type(const source::Node& node, const source::Parameter& parameter,
                                DType given) {
  if (is_index(parameter) && is_integral(given) && size_of(given) < 8) return DType::int64;
  // PyTorch counts flags in int64, and its masks were once uint8.
  if (node.op == "CumSum" && parameter.name == "x" && given == DType::boolean) return DType::int64;
  if (node.op == "Where" && parameter.name == "condition" && given == DType::uint8)
    return DType::boolean;
  return std::nullopt;
}

}  // namespace

Values checked_inputs(Builder& builder, const source::Node& node, Values inputs) {
  if (node.signature == nullptr || node.signature->inputs.empty()) return inputs;
  const auto& parameters = node.signature->inputs;
  std::map<std::string_view, DType> bound;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    Value*& input = inputs[index];
    if (input == nullptr) continue;
    const source::Parameter& parameter = parameters[std::min(index, parameters.size() - 1)];
    if (is_container(input) && !parameter.takes_containers)
      refuse("input {} ({}) has to be a tensor", index, parameter.name);
    // An optional that holds a tensor is that tensor.
    if (is_container(input) || (parameter.takes_containers && parameter.types.empty())) continue;
    if (!allows(parameter, input->type)) {
      const std::optional<DType> meant = meant_type(node, parameter, input->type);
      if (!meant) {
        refuse("input {} ({}) is {}, but has to be one of: {}", index, parameter.name, input->type,
               fmt::join(parameter.types, ", "));
      }
      input = builder.cast(input, *meant);
    }
    const DType earlier = bound.try_emplace(parameter.type_variable, input->type).first->second;
    if (earlier != input->type && !parameter.type_variable.empty() && !is_index(parameter)) {
      refuse(
          "the inputs are {} and {}, but need one element type; ONNX never promotes, so the model "
          "needs a Cast",
          earlier, input->type);
    }
  }
  return inputs;
}

}  // namespace etch::importer
