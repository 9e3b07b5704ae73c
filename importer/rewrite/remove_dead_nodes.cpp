// Dead code elimination: removes nodes whose results are unused, and frees their constants.
#include <algorithm>
#include <unordered_set>

#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

bool is_dead(const Node& node) {
  return !node.operation->has_effects() && node.operation->defines().empty() &&
         std::ranges::all_of(node.outputs,
                             [](const Value* output) { return output->users.empty(); });
}

}  // namespace

void prune(Graph& graph, Value* value, Node* heir) {
  std::vector<const Origin*> origins;
  // Many nodes can share an origin. With repeats, the list could double at every rewrite.
  std::unordered_set<const Origin*> seen;
  for (Values pending{value}; !pending.empty();) {
    Value* next = pending.back();
    pending.pop_back();
    if (next->users.empty()) next->constant.reset();
    if (next->producer == nullptr || !is_dead(*next->producer)) continue;
    Node& node = *next->producer;
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    for (const Origin* origin : node.origins) {
      if (seen.insert(origin).second) origins.push_back(origin);
    }
    graph.erase(node);
  }
  if (heir != nullptr) heir->origins.insert(heir->origins.begin(), origins.begin(), origins.end());
}

void remove_dead_nodes(Graph& graph) {
  for (auto next = graph.nodes.end(); next != graph.nodes.begin();) {
    if (Node& node = *std::prev(next); is_dead(node)) {
      graph.erase(node);
    } else {
      --next;
    }
  }
  for (Value& value : graph.values) {
    if (value.users.empty()) value.constant.reset();
  }
}

void replace_nodes(Graph& graph, const std::function<Value*(Node&)>& improve) {
  for (auto next = graph.nodes.begin(); next != graph.nodes.end();) {
    Node& node = *next++;
    if (node.outputs.empty()) continue;
    Value* replacement = improve(node);
    if (replacement == nullptr || replacement == node.output()) continue;
    if (const auto& by = node.output()->quantisation)
      replacement = Builder(graph, node).typed(replacement, by);
    graph.replace(node.output(), replacement);
    prune(graph, node.output(), replacement->producer);
  }
}

}  // namespace etch::importer
