// Follows string labels from the nodes that produce them to the model's outputs.
#include "load/string_labels.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {

namespace {

using Names = std::vector<std::string>;
using Makers = std::map<std::string, source::Node*>;  // of each tensor of labels

constexpr std::int64_t string_type = 8;

bool makes_labels(const source::Node& node) {
  const auto has = [&](std::string_view name) { return node.attributes.contains(name); };
  if (node.domain != "ai.onnx.ml" || node.outputs.empty()) return false;
  return has(label_names_attribute) || (node.op == "LabelEncoder" && has("values_strings")) ||
         (node.op.ends_with("Classifier") && has("classlabels_strings"));
}

bool is_cast_to_string(const source::Node& node) {
  const auto to = node.attributes.find("to");
  if (!node.domain.empty() || node.op != "Cast" || to == node.attributes.end()) return false;
  const auto* type = std::get_if<std::int64_t>(&to->second);
  return type != nullptr && *type == string_type;
}

bool only_moves(const source::Node& node) {
  static const std::set<std::string> moves{"Flatten", "Identity", "Reshape", "Squeeze",
                                           "Unsqueeze"};
  return node.domain.empty() && moves.contains(node.op);
}

bool subgraphs_touch_labels(const source::Node& node, const Makers& makers) {
  const auto is_label = [&](const std::string& name) { return makers.contains(name); };
  return std::ranges::any_of(node.subgraphs(), [&](const source::Graph* graph) {
    return std::ranges::any_of(graph->outputs, is_label, &source::Declaration::name) ||
           std::ranges::any_of(graph->nodes, [&](const source::Node& inner) {
             return makes_labels(inner) || std::ranges::any_of(inner.inputs, is_label) ||
                    subgraphs_touch_labels(inner, makers);
           });
  });
}

// Adds a placeholder tensor, which gives an error if lowering ever reads it.
std::string unusable(source::Graph& graph, const std::string& name) {
  std::string alias = name + " (strings)";
  graph.initializers[alias].problem = fmt::format(
      "{:?} works with strings, which are supported only as class labels that go straight to an "
      "output of the model",
      name);
  return alias;
}

void pick_from_indices(source::Graph& graph, source::Node& node, const Names& names) {
  node.attributes[label_names_attribute] = names;
  node.inputs[0] += " (indices)";
  graph.initializers[node.inputs[0]].value =
      Constant::from(DType::int64, {std::ssize(names)}, sequence(0, std::ssize(names)));
}

// Extends `makers` through the nodes that only pass labels on, in whatever order they are listed.
void follow_moves(source::Graph& graph, Makers& makers) {
  std::multimap<std::string, source::Node*> movers;
  for (source::Node& node : graph.nodes) {
    if ((only_moves(node) || is_cast_to_string(node)) && !node.inputs.empty() &&
        node.outputs.size() == 1)
      movers.emplace(node.inputs[0], &node);
  }
  Names pending;
  for (const auto& [name, maker] : makers) pending.push_back(name);
  while (!pending.empty()) {
    source::Node* maker = makers.at(pending.back());
    const auto [first, end] = movers.equal_range(pending.back());
    pending.pop_back();
    for (auto each = first; each != end; ++each) {
      source::Node& node = *each->second;
      if (node.op == "Cast") node.attributes["to"] = static_cast<std::int64_t>(DType::int64);
      if (makers.emplace(node.outputs[0], maker).second) pending.push_back(node.outputs[0]);
    }
  }
}

}  // namespace

void replace_string_labels(source::Graph& graph, const std::map<std::string, Names>& lists) {
  Makers makers;
  for (source::Node& node : graph.nodes) {
    if (node.op == "ArrayFeatureExtractor" && !node.inputs.empty() &&
        lists.contains(node.inputs[0]))
      pick_from_indices(graph, node, lists.at(node.inputs[0]));
    if (!makes_labels(node)) continue;
    node.attributes[label_tensors_attribute] = Names{};
    if (!node.outputs[0].empty()) makers[node.outputs[0]] = &node;
  }
  follow_moves(graph, makers);
  for (const auto& [name, maker] : makers)
    std::get<Names>(maker->attributes[label_tensors_attribute]).push_back(name);

  for (source::Node& node : graph.nodes) {
    const bool passes_on =
        !node.outputs.empty() && makers.contains(node.outputs[0]) && !makes_labels(node);
    for (std::size_t index = passes_on ? 1 : 0; index < node.inputs.size(); ++index) {
      if (makers.contains(node.inputs[index]))
        node.inputs[index] = unusable(graph, node.inputs[index]);
    }
    if (subgraphs_touch_labels(node, makers)) node.inputs.push_back(unusable(graph, node.label()));
  }
}

}  // namespace etch::importer
