// An expression is a tree, so a result that is used twice would have to be stored. Where a group of
// float functions uses one twice, as a spelt-out GELU does, the group becomes a single function.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/elementwise.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t most_steps = 32;

using Group = std::vector<Node*>;  // the last to run comes first

bool may_join(const Node& node) {
  const Map* map = node.as<Map>();
  return map != nullptr && map->function.on_float_vectors && node.output()->type == DType::float32;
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

// Whether the group uses twice something that need not otherwise be stored.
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

// The members of the function's struct. Fills `operands` in the order of its parameters.
std::string members_of(const Group& group, Values& operands) {
  std::unordered_map<const Value*, std::string> names;
  std::vector<std::string> parameters;
  std::string steps;
  int cost = 0;
  for (std::size_t step = 0; step < group.size(); ++step) {
    const Node& node = *group[group.size() - 1 - step];
    std::vector<std::string> arguments;
    for (Value* input : node.inputs) {
      if (is_number(input) && input->rank() == 0)
        names[input] = fmt::format("V({})", literal(*input->constant));
      if (names.try_emplace(input, fmt::format("x{}", operands.size())).second) {
        parameters.push_back("V " + names[input]);
        operands.push_back(input);
      }
      arguments.push_back(names[input]);
    }
    const Function& function = node.as<Map>()->function;
    names[node.output()] = fmt::format("t{}", step);
    steps += fmt::format("    {} etch::fn::{}::apply({});\n",
                         step + 1 == group.size() ? "return" : fmt::format("const V t{} =", step),
                         function.name, fmt::join(arguments, ", "));
    cost += function.cost;
  }
  return fmt::format(
      "  static constexpr int cost = {};\n  template <class V>\n  ETCH_INLINE static V apply({}) "
      "{{\n{}  }}\n",
      cost, fmt::join(parameters, ", "), steps);
}

}  // namespace

void compose_functions(Graph& graph) {
  const auto groups = groups_by_last_node(graph);
  std::map<std::string, std::shared_ptr<const Operation>> known;
  replace_nodes(graph, [&](Node& node) -> Value* {
    const auto group = groups.find(&node);
    if (node.as<Map>() == nullptr || group == groups.end() || !repeats_a_result(group->second))
      return nullptr;
    Values operands;
    const std::string members = members_of(group->second, operands);
    auto& function = known[members];
    if (function == nullptr) {
      const std::string name = fmt::format("Function{}", known.size());
      function = std::make_shared<Composite>(
          name, fmt::format("struct {} : etch::fn::on_floats {{\n{}}};\n", name, members));
    }
    return Builder(graph, node)
        .add_node(function, operands, std::vector<TensorType>{*node.output()})
        .front();
  });
}

}  // namespace etch::importer
