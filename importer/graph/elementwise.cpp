// Verification and printing of element-wise operations.
#include "graph/elementwise.hpp"

#include <algorithm>

namespace etch::importer {

std::string_view Elementwise::fault(const Node& node) const {
  const auto stretches = [&](const Value* input) {
    // Bounded extents are compared when the model runs.
    if (!input->is_static() || !node.output()->is_static())
      return input->rank() <= node.output()->rank();
    return rules::stretches_to(input->declared(), node.output()->declared());
  };
  return std::ranges::all_of(node.inputs, stretches) ? "" : "an input does not broadcast to it";
}

Node* mapped_by(const Value* value, Fn function) {
  const Map* map = made_by<Map>(value);
  return map != nullptr && map->function == function ? value->producer : nullptr;
}

const Value* squared_by(const Value* square) {
  const Node* node =
      mapped_by(square, Fn::square) != nullptr ? square->producer : mapped_by(square, Fn::multiply);
  return node != nullptr && node->inputs.front() == node->inputs.back() ? node->inputs[0] : nullptr;
}

std::string Composite::name(const Node& /*node*/) const {
  const auto cost = [](const Step& step) { return describe(step.function).cost; };
  return fmt::format("composed_{}", std::ranges::max(steps, {}, cost).function);
}

Attributes Composite::attributes() const {
  Attributes all;
  for (const Step& step : steps) {
    Attributes arguments;
    for (const auto& [kind, index, number] : step.arguments) {
      arguments.push_back(
          kind == Argument::Kind::number
              ? Attribute{"number", number}
              : Attribute{kind == Argument::Kind::step ? "step" : "input", std::int64_t{index}});
    }
    all.push_back({describe(step.function).name, arguments});
  }
  return all;
}

}  // namespace etch::importer
