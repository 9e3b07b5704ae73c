// Prints a graph with one line per node, indented by block.
#include "graph/print.hpp"

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/packing.hpp"
#include "graph/quantised.hpp"
#include "graph/statements.hpp"

namespace etch::importer {
namespace {

std::string full_type(const Value& value) {
  if (value.packing != nullptr) return fmt::format("{}{}", value.type, value.packing->text());
  return value.text() + (value.quantisation ? '{' + value.quantisation->text() + '}' : "");
}

}  // namespace

std::string label_of(const Node& node) {
  const std::string name = node.operation->name(node);
  const bool is_integer = is_integer_layer(node) || node.as<QuantisedCall>() != nullptr;
  return is_integer ? fmt::format("{} {}", node.inputs[0]->type, name) : name;
}

std::string GraphPrinter::reference(const Value* value) {
  if (value->producer != nullptr || !value->constant)
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  if (value->rank() > 0 || value->quantisation) return full_type(*value);
  const double number = value->constant->doubles().front();
  return value->type == DType::float32 ? fmt::to_string(static_cast<float>(number))
                                       : fmt::to_string(number);
}

std::string GraphPrinter::line(const Node& node) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> types;
  for (const Value* input : node.inputs) inputs.push_back(reference(input));
  for (const Value* output : node.outputs) {
    outputs.push_back(reference(output));
    types.push_back(full_type(*output));
  }
  std::string text = outputs.empty() ? "" : fmt::format("{} = ", fmt::join(outputs, ", "));
  text += label_of(node);
  if (!inputs.empty()) text += fmt::format("({})", fmt::join(inputs, ", "));
  // A Map's one attribute is its name.
  if (const Attributes all = node.operation->attributes();
      !all.empty() && node.as<Map>() == nullptr)
    text += ' ' + to_text(all);
  return types.empty() ? text : fmt::format("{} : {}", text, fmt::join(types, ", "));
}

std::string to_text(const Graph& graph) {
  GraphPrinter printer;
  std::string text;
  std::size_t depth = 0;
  for (const Node& node : graph.nodes) {
    const Control* control = node.as<Control>();
    if (control != nullptr && control->closes()) --depth;
    text += std::string(2 * depth, ' ') + printer.line(node) + '\n';
    if (control != nullptr && control->opens()) ++depth;
  }
  return text;
}

}  // namespace etch::importer
