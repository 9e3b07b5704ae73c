// Counts a model's nodes before and during lowering, so that a huge one is refused quickly.
#include "lower/expansion.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace etch::importer {

namespace {

class Counter {
 public:
  explicit Counter(const source::Model& model) : model_(model) {}

  std::int64_t count(const source::Graph& graph, int depth) {
    if (const auto known = counts_.find({&graph, depth}); known != counts_.end())
      return known->second;
    std::int64_t nodes = 0;
    for (const source::Node& node : graph.nodes) {
      const auto add = [&](const source::Graph& inner) {
        if (depth == limits::nesting) {
          refuse(
              "node {:?} ({}): subgraphs and function calls are nested past the limit, more than "
              "{} deep, or a function calls itself",
              node.label(), node.op, limits::nesting);
        }
        nodes += count(inner, depth + 1);
      };
      ++nodes;
      if (const source::Function* function = model_.function_for(node)) add(function->body);
      for (const source::Graph* subgraph : node.subgraphs()) add(*subgraph);
      if (nodes > limits::nodes) {
        refuse(
            "node {:?} ({}): with its functions expanded, the model is past the limit of {} nodes",
            node.label(), node.op, limits::nodes);
      }
    }
    return counts_[{&graph, depth}] = nodes;
  }

 private:
  const source::Model& model_;
  std::map<std::pair<const source::Graph*, int>, std::int64_t> counts_;  // by depth as well
};

}  // namespace

LoweringWork::LoweringWork(const source::Model& model)
    : model_nodes_(Counter(model).count(model.graph, 0)) {}

void LoweringWork::count_node() {
  expect(1);
  ++kept_;
}

void LoweringWork::expect(std::int64_t more_nodes) const {
  if (kept_ + more_nodes > limits::nodes)
    refuse("with its loops unrolled, the model is past the limit of {} nodes", limits::nodes);
}

void LoweringWork::take_back_to(std::int64_t kept) {
  taken_back_ += std::exchange(kept_, kept) - kept;
  const std::int64_t most = limits::repeated_nodes(std::max(model_nodes_, kept_));
  if (taken_back_ > most)
    refuse("settling the shapes that the model's loops carry goes past the limit of {} nodes",
           most);
}

}  // namespace etch::importer
