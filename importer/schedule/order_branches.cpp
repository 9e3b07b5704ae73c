// Reorders independent branches of the graph to lower peak memory, by Sethi-Ullman numbering with
// bytes in place of registers. That is optimal only for trees, so the new order is kept only if its
// plan is smaller.
#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "plan/plan.hpp"
#include "schedule/block_builder.hpp"
#include "schedule/schedule.hpp"

namespace etch::importer {
namespace {

using Order = std::vector<Node*>;

bool may_move(const Node& node) {
  const Operation& operation = *node.operation;
  return !node.outputs.empty() && !operation.has_effects() && !operation.can_fail() &&
         operation.defines().empty();
}

bool is_view(const Node& node) { return node.operation->role() == Role::view; }

// A run of nodes that may be reordered, between two that may not.
class Stretch {
 public:
  explicit Stretch(std::span<Node* const> nodes) : nodes_(nodes) {
    for (Node* node : nodes) measure(node);
  }

  void append_to(Order& order) const {
    std::unordered_set<const Node*> placed;
    for (Node* last : nodes_) {
      if (is_read_inside(*last)) continue;
      std::vector<std::pair<Node*, std::size_t>> path{{last, 0}};
      while (!path.empty()) {
        const auto [node, next] = path.back();
        const Order& operands = branches_.at(node).operands;
        if (next == operands.size()) {
          order.push_back(node);
          path.pop_back();
          continue;
        }
        ++path.back().second;
        if (placed.insert(operands[next]).second) path.emplace_back(operands[next], 0);
      }
    }
  }

 private:
  // The subtree that feeds one node: its peak memory, and the size of its result.
  struct Branch {
    Order operands;  // in the order in which they are to run
    std::int64_t peak = 0;
    std::int64_t result = 0;
  };

  [[nodiscard]] bool is_read_inside(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](const Value* output) {
      return std::ranges::any_of(output->users,
                                 [&](const Node* user) { return branches_.contains(user); });
    });
  }

  void measure(Node* node) {
    Branch branch;
    for (const Value* input : node->inputs) {
      if (!branches_.contains(input->producer)) continue;
      // A shared value costs the same whichever branch runs first, so count it as 0.
      const bool is_shared = input->users.size() > 1 || input->producer->outputs.size() > 1;
      if (is_shared) branches_[input->producer].peak = branches_[input->producer].result = 0;
      branch.operands.push_back(input->producer);
    }
    std::ranges::stable_sort(branch.operands, std::greater{}, [&](const Node* operand) {
      return branches_.at(operand).peak - branches_.at(operand).result;
    });
    std::int64_t held = 0;
    for (const Node* operand : branch.operands) {
      branch.peak = std::max(branch.peak, held + branches_.at(operand).peak);
      held += branches_.at(operand).result;
    }
    branch.result = is_view(*node) ? held : node->output()->bytes();
    if (!is_view(*node)) branch.peak = std::max(branch.peak, held + branch.result);
    branches_.emplace(node, std::move(branch));
  }

  std::span<Node* const> nodes_;
  std::unordered_map<const Node*, Branch> branches_;
};

// A quick estimate of peak memory, which ignores fusion and in-place results.
std::int64_t rough_peak(const Order& order, std::size_t values) {
  std::vector<const Value*> owners(values);
  for (const Node* node : order) {
    for (const Value* output : node->outputs)
      owners[output->id] = is_view(*node) ? owners[node->inputs[0]->id] : output;
  }
  std::vector<bool> is_live(values);
  std::int64_t live = 0;
  std::int64_t peak = 0;
  for (const Node* node : std::views::reverse(order)) {
    for (const Value* input : node->inputs) {
      const Value* owner = owners[input->id];
      if (owner == nullptr || is_live[owner->id]) continue;
      is_live[owner->id] = true;
      live += owner->bytes();
    }
    if (may_move(*node)) peak = std::max(peak, live);
    for (const Value* output : node->outputs) live -= is_live[output->id] ? output->bytes() : 0;
  }
  return peak;
}

void run_in(const Order& order, Graph& graph) {
  for (const Node* node : order) graph.nodes.splice(graph.nodes.end(), graph.nodes, node->position);
}

std::int64_t arena_in(const Order& order, Graph& graph, const Settings& settings) {
  run_in(order, graph);
  Graph copy;
  graph.copy_to(copy);
  return make_plan(copy, settings).arena_bytes;
}

}  // namespace

void order_branches(Graph& graph, const Settings& settings) {
  const Order given = numbered(graph);
  Order order;
  for (auto first = given.begin(); first != given.end();) {
    const auto fixed =
        std::find_if(first, given.end(), [](const Node* node) { return !may_move(*node); });
    Stretch({first, fixed}).append_to(order);
    first = fixed;
    if (first != given.end()) order.push_back(*first++);
  }
  if (rough_peak(order, graph.values.size()) >= rough_peak(given, graph.values.size())) return;
  const std::int64_t before = arena_in(given, graph, settings);
  if (arena_in(order, graph, settings) >= before) run_in(given, graph);
}

}  // namespace etch::importer
