// Reads scales from quantised operators, and propagates them through those that only move elements.
#include "load/port_scales.hpp"

#include <cmath>
#include <ranges>
#include <set>
#include <span>

#include "load/source.hpp"

namespace etch::importer {

namespace {

// Which input holds the scale of the node's result. Its zero point follows.
std::optional<std::size_t> result_scale(const std::string& op) {
  static const std::map<std::string, std::size_t> positions = {
      {"QuantizeLinear", 1}, {"QLinearConcat", 0}, {"QLinearConv", 6}, {"QLinearMatMul", 6},
      {"QLinearAdd", 6},     {"QLinearMul", 6},    {"QGemm", 7},       {"QLinearWhere", 7}};
  if (positions.contains(op)) return positions.at(op);
  return op.starts_with("QLinear") ? std::optional<std::size_t>(3) : std::nullopt;
}

// Which inputs are quantised tensors, each followed by its scale and zero point.
std::vector<std::size_t> quantised_operands(const source::Node& node) {
  if (node.op == "DequantizeLinear") return {0};
  std::vector<std::size_t> operands;
  const auto result = result_scale(node.op);
  if (!result) return operands;
  const std::size_t first = node.op == "QLinearConcat" ? 2 : node.op == "QLinearWhere" ? 1 : 0;
  const std::size_t end = node.op == "QLinearConcat" ? node.inputs.size() : *result;
  for (std::size_t index = first; index + 3 <= end; index += 3) operands.push_back(index);
  return operands;
}

// The inputs whose elements the node only moves or selects, so that their scale is its results'.
std::span<const std::string> moved_inputs(const source::Node& node) {
  static const std::set<std::string> of_first = {"CenterCropPad",
                                                 "Clip",
                                                 "Compress",
                                                 "DepthToSpace",
                                                 "Expand",
                                                 "Flatten",
                                                 "Gather",
                                                 "GatherElements",
                                                 "GatherND",
                                                 "Identity",
                                                 "MaxPool",
                                                 "Pad",
                                                 "ReduceMax",
                                                 "ReduceMin",
                                                 "Reshape",
                                                 "Resize",
                                                 "ReverseSequence",
                                                 "ScatterElements",
                                                 "ScatterND",
                                                 "Slice",
                                                 "SpaceToDepth",
                                                 "Split",
                                                 "Squeeze",
                                                 "TensorScatter",
                                                 "Tile",
                                                 "Transpose",
                                                 "Trilu",
                                                 "Unsqueeze"};
  const std::span inputs(node.inputs);
  if (inputs.empty() || node.outputs.empty()) return {};
  if (node.op == "Concat" || node.op == "Max" || node.op == "Min") return inputs;
  if (node.op == "Where") return inputs.subspan(1);
  return inputs.first(of_first.contains(node.op) ? 1 : 0);
}

// MaxPool's second output holds indices.
std::span<const std::string> moved_outputs(const source::Node& node) {
  return std::span(node.outputs).first(node.op == "Split" ? node.outputs.size() : 1);
}

// Propagates scales to tensors that have none: first forward through the graph, and then backward.
void spread(const source::Graph& graph, PortScales& scales) {
  PortScales settled = scales;
  const auto carry = [&](std::span<const std::string> from, std::span<const std::string> to) {
    for (const std::string& target : to) {
      for (const std::string& source : from) {
        if (settled.contains(target) || !scales.contains(source)) continue;
        std::optional<PortScale>& own = scales.try_emplace(target, scales[source]).first->second;
        if (own != scales[source]) own.reset();
      }
    }
  };
  for (const source::Node& node : graph.nodes) {
    if (!moved_inputs(node).empty()) carry(moved_inputs(node), moved_outputs(node));
  }
  settled = scales;
  for (const source::Node& node : std::views::reverse(graph.nodes)) {
    if (!moved_inputs(node).empty()) carry(moved_outputs(node), moved_inputs(node));
  }
}

std::map<std::string, double> stored_scalars(const source::Graph& graph) {
  std::map<std::string, double> scalars;
  const auto add = [&](const std::string& name, const source::Tensor& tensor) {
    if (tensor.value && tensor.value->count() == 1) scalars[name] = tensor.value->doubles().front();
  };
  for (const auto& [name, tensor] : graph.initializers) add(name, tensor);
  for (const source::Node& node : graph.nodes) {
    if (node.op != "Constant" || node.outputs.empty()) continue;
    for (const source::Attribute& attribute : std::views::values(node.attributes)) {
      if (const auto* tensor = std::get_if<source::Tensor>(&attribute))
        add(node.outputs.front(), *tensor);
      if (const auto* real = std::get_if<float>(&attribute)) scalars[node.outputs.front()] = *real;
    }
  }
  return scalars;
}

}  // namespace

PortScales find_port_scales(const source::Graph& graph) {
  const std::map<std::string, double> scalars = stored_scalars(graph);
  PortScales scales;
  for (const source::Node& node : graph.nodes) {
    const auto input = [&](std::size_t index) {
      return index < node.inputs.size() ? node.inputs[index] : "";
    };
    const auto add = [&](const std::string& tensor, std::size_t position) {
      const auto scale = scalars.find(input(position));
      const auto zero = scalars.find(input(position + 1));
      if (scale == scalars.end() || !std::isfinite(static_cast<float>(scale->second))) return;
      if (zero == scalars.end() && !input(position + 1).empty()) return;
      scales.try_emplace(
          tensor, PortScale{static_cast<float>(scale->second),
                            zero == scalars.end() ? 0 : convert<std::int64_t>(zero->second)});
    };
    for (const std::size_t operand : quantised_operands(node)) add(input(operand), operand + 1);
    if (const auto position = result_scale(node.op); position && !node.outputs.empty())
      add(node.outputs.front(), *position);
  }
  spread(graph, scales);
  return scales;
}

std::map<std::string, float> find_float_steps(const source::Graph& graph) {
  const std::map<std::string, double> scalars = stored_scalars(graph);
  std::map<std::string, float> steps;
  for (const source::Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    if (node.op == "DequantizeLinear" && node.inputs.size() > 1 && scalars.contains(node.inputs[1]))
      steps[node.outputs.front()] = std::abs(static_cast<float>(scalars.at(node.inputs[1])));
    for (const std::string& input : moved_inputs(node)) {
      if (!steps.contains(input)) continue;
      for (const std::string& output : moved_outputs(node))
        steps[output] = std::max(steps[output], steps.at(input));
    }
  }
  return steps;
}

}  // namespace etch::importer
