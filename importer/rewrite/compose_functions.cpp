// An expression is a tree, so a result that is used twice would have to be stored. Where a group of
// float functions reuses one, as a GELU written out in primitives does, this rewrite merges the
// group into a single Composite function.
#include <algorithm>
#include <unordered_map>

#include "graph/elementwise.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t most_steps = 32;

using Group = std::vector<Node*>;  // the last to run comes first

bool may_join(const Node& node) {
  const Map* map = node.as<Map>();
  return map != nullptr && describe(map->function).on_float_vectors &&
         node.output()->type == DType::float32;
}

// A node joins the group that all of its users are in.
std::unordered_map<const Node*, Group> groups_by_last_node(Graph& graph) {
  std::unordered_map<const Node*, Group> groups;
  std::unordered_map<const Node*, const Node*> last_of;
  for (auto next = graph.nodes.rbegin(); next != graph.nodes.rend(); ++next) {
    Node& node = *next;
    if (!may_join(node)) continue;
    const std::vector<Node*>& users = node.output()->users;
    const Node* last = users.empty() ? nullptr : last_of[users.front()];
    const bool joins =
        last != nullptr && last->region == node.region && groups[last].size() < most_steps &&
        last->output()->shape == node.output()->shape &&
        std::ranges::all_of(users, [&](const Node* user) { return last_of[user] == last; });
    last_of[&node] = joins ? last : &node;
    groups[last_of[&node]].push_back(&node);
  }
  return groups;
}

// Whether the group has a shared result that would not otherwise need storing.
bool repeats_a_result(const Group& group) {
  const auto inside = [&](const Node* node) { return std::ranges::count(group, node) > 0; };
  for (const Node* node : group) {
    for (const Value* input : node->inputs) {
      const bool fusible =
          input->producer != nullptr &&
          (inside(input->producer) || input->producer->operation->role() == Role::producer);
      if (fusible && input->users.size() > 1 && std::ranges::all_of(input->users, inside))
        return true;
    }
  }
  return false;
}

// Fills `operands` in the order of the function's inputs.
Composite composed(const Group& group, Values& operands) {
  using Argument = Composite::Argument;
  std::unordered_map<const Value*, Argument> known;
  std::vector<Composite::Step> steps;
  for (const Node* node : std::views::reverse(group)) {
    Composite::Step step{node->as<Map>()->function, {}};
    for (Value* input : node->inputs) {
      if (const auto number = number_in(input); number && input->rank() == 0)
        known[input] = {Argument::Kind::number, 0, static_cast<float>(*number)};
      if (known.try_emplace(input, Argument::Kind::input, static_cast<int>(operands.size())).second)
        operands.push_back(input);
      step.arguments.push_back(known[input]);
    }
    known[node->output()] = {Argument::Kind::step, static_cast<int>(steps.size())};
    steps.push_back(std::move(step));
  }
  return Composite(std::move(steps));
}

}  // namespace

void compose_functions(Graph& graph) {
  const auto groups = groups_by_last_node(graph);
  replace_nodes(graph, [&](Node& node) -> Value* {
    const auto group = groups.find(&node);
    if (node.as<Map>() == nullptr || group == groups.end() || !repeats_a_result(group->second))
      return nullptr;
    Values operands;
    Composite function = composed(group->second, operands);
    return Builder(graph, node).add_node(std::move(function), operands, *node.output());
  });
}

}  // namespace etch::importer
