// Small queries on a model's plain data.
#include "load/source.hpp"

#include "base/error.hpp"

namespace etch::importer::source {

const Constant& Tensor::get() const {
  if (!value) throw Refusal(problem);
  return *value;
}

std::vector<const Graph*> Node::subgraphs() const {
  std::vector<const Graph*> graphs;
  for (const auto& [key, attribute] : attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute))
      graphs.push_back(graph->get());
  }
  return graphs;
}

const Function* Model::function_for(const Node& node) const {
  const auto found = functions.find(function_key(node.domain, node.op, node.overload));
  return found == functions.end() ? nullptr : &found->second;
}

}  // namespace etch::importer::source
