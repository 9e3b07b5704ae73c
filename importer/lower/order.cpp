// Sorts ONNX nodes by Kahn's algorithm, and refuses cycles and tensors that are defined twice.
#include "lower/order.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {

std::vector<std::string> names_read(const source::Node& node) {
  std::vector<std::string> names = node.inputs;
  for (const source::Graph* subgraph : node.subgraphs()) {
    const source::Graph& graph = *subgraph;
    std::set<std::string> own;
    std::vector<std::string> read;
    for (const auto& input : graph.inputs) own.insert(input.name);
    for (const auto& output : graph.outputs) read.push_back(output.name);
    for (const source::Node& inner : graph.nodes) {
      own.insert(inner.outputs.begin(), inner.outputs.end());
      std::ranges::move(names_read(inner), std::back_inserter(read));
    }
    std::ranges::copy_if(read, std::back_inserter(names), [&](const std::string& name) {
      return !own.contains(name) && !graph.initializers.contains(name);
    });
  }
  return names;
}

std::vector<const source::Node*> needed_nodes(const source::Graph& graph,
                                              const std::vector<std::string>& outputs,
                                              const std::set<std::string>& given) {
  std::set<std::string_view> inputs;
  for (const auto& input : graph.inputs) inputs.insert(input.name);
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (name.empty()) continue;
      if (inputs.contains(name) || graph.initializers.contains(name)) {
        refuse("node {:?} makes the tensor {:?}, which is already an input or a stored tensor",
               graph.nodes[index].label(), name);
      }
      if (given.contains(name)) continue;
      if (!producers.emplace(name, index).second)
        refuse("more than one node makes the tensor {:?}", name);
    }
  }

  // From the outputs backward, counting for each node the results that it waits for.
  std::vector<int> waiting(graph.nodes.size(), -1);
  std::vector<std::vector<std::size_t>> followers(graph.nodes.size());
  std::vector<std::size_t> needed;
  const auto need = [&](const std::string& name) -> std::optional<std::size_t> {
    const auto found = producers.find(name);
    if (found == producers.end()) return std::nullopt;
    if (waiting[found->second] < 0) {
      waiting[found->second] = 0;
      needed.push_back(found->second);
    }
    return found->second;
  };
  std::ranges::for_each(outputs, need);
  std::set<std::size_t> ready;
  for (std::size_t next = 0; next < needed.size(); ++next) {
    const std::size_t index = needed[next];
    for (const std::string& name : names_read(graph.nodes[index])) {
      if (const auto producer = need(name)) {
        followers[*producer].push_back(index);
        ++waiting[index];
      }
    }
    if (waiting[index] == 0) ready.insert(index);
  }

  // Taking the earliest node that is ready keeps the file's order wherever that is a valid one.
  std::vector<const source::Node*> order;
  while (!ready.empty()) {
    const std::size_t index = ready.extract(ready.begin()).value();
    order.push_back(&graph.nodes[index]);
    for (const std::size_t follower : followers[index]) {
      if (--waiting[follower] == 0) ready.insert(follower);
    }
  }
  for (const std::size_t index : needed) {
    if (waiting[index] > 0)
      refuse("the graph has a cycle, on which the node {:?} depends", graph.nodes[index].label());
  }
  return order;
}

}  // namespace etch::importer
