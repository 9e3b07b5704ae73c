// Rematerialises widening integer casts: each element-wise user gets its own copy to fuse with. A
// shared result would be stored in memory, whereas the cast costs no more than loading its operand.
// This arises when the fields of a packed pixel are extracted.
#include <algorithm>

#include "graph/elementwise.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

bool widens_integers(const Node& node) {
  return node.as<Cast>() != nullptr && is_integral(node.inputs[0]->type) &&
         is_integral(node.output()->type) &&
         size_of(node.inputs[0]->type) <= size_of(node.output()->type);
}

}  // namespace

void repeat_integer_casts(Graph& graph) {
  constexpr std::size_t most_copies = 8;
  // From the last node to the first, so that a cast of a cast is repeated whole.
  for (auto next = graph.nodes.end(); next != graph.nodes.begin();) {
    const Node& cast = *--next;
    if (!widens_integers(cast)) continue;
    const std::vector<Node*> users = cast.output()->users;
    const auto can_fuse = [&](const Node* user) {
      return user->operation->role() == Role::elementwise && user->region == cast.region;
    };
    if (users.size() < 2 || users.size() > most_copies || cast.output()->quantisation ||
        !std::ranges::all_of(users, can_fuse))
      continue;
    for (Node* user : std::span(users).subspan(1)) {
      Value* own = Builder(graph, *next).add_node(Cast{}, cast.inputs, *cast.output());
      user->set_input(std::ranges::find(user->inputs, cast.output()) - user->inputs.begin(), own);
    }
  }
}

}  // namespace etch::importer
