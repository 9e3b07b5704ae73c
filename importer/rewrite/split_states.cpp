// Models that were made streaming by hand often stack every layer's cache in one tensor: each layer
// reads its slice, and the new slices are concatenated at the end. This rewrite makes each slice a
// state of its own, which can then be updated in place.
#include <algorithm>

#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

// For each part of the concatenation, the Slice that reads that part of the old state, or null.
// Empty if anything else reads the old state.
std::optional<std::vector<Node*>> readers_of_parts(const Value* held, const Node& concat) {
  const int axis = concat.as<Concat>()->axis;
  std::vector<Node*> readers;
  Extent start = 0;
  for (const Value* part : concat.inputs) {
    const auto found = std::ranges::find_if(held->users, [&](const Node* user) {
      const auto* slice = user->as<Slice>();
      return slice != nullptr && slice->axis == axis && slice->start == start && slice->step == 1 &&
             user->output()->shape == part->shape;
    });
    readers.push_back(found != held->users.end() ? *found : nullptr);
    start = start + part->shape[axis];
  }
  const auto is_reader = [&](Node* user) { return std::ranges::count(readers, user) > 0; };
  if (!std::ranges::all_of(held->users, is_reader)) return {};
  return readers;
}

// A part is held in the shape that its layer uses, without the axis of the stack.
Value* as_used(Value* part) {
  const Node* user = part->sole_user();
  const auto* view = user != nullptr ? user->as<Rearrange>() : nullptr;
  return view != nullptr && std::ranges::is_sorted(view->kept_axes()) ? user->output() : part;
}

bool split(Graph& graph, const Port& state) {
  Value* variable = state.value;
  const auto user_that_is = [&]<class Kind>() {
    const auto found = std::ranges::find_if(
        variable->users, [](const Node* user) { return user->as<Kind>() != nullptr; });
    return found != variable->users.end() ? *found : nullptr;
  };
  Node* load = user_that_is.operator()<Load>();
  Node* store = user_that_is.operator()<Store>();
  if (load == nullptr || store == nullptr || variable->users.size() != 2 ||
      made_by<Concat>(store->inputs[1]) == nullptr)
    return false;
  Value* next = store->inputs[1];
  const auto readers = readers_of_parts(load->output(), *next->producer);
  if (!readers) return false;

  Builder first(graph, *load);
  Builder last(graph, *store);
  for (std::size_t index = 0; index < readers->size(); ++index) {
    if ((*readers)[index] == nullptr) continue;
    Value* old = as_used((*readers)[index]->output());
    const std::string name = fmt::format("{} {}", state.name, index);
    first.set_origins(load->origins, name);
    Value* own = first.variable(Variable::Kind::state, {old->type, old->shape});
    graph.states.push_back({name, own});
    Value* held = first.load(own);
    held->quantisation = old->quantisation;
    last.store(own, last.reshape(next->producer->inputs[index], old->shape));
    graph.replace(old, held);
    prune(graph, old);
  }
  graph.erase(*store);
  prune(graph, next);
  graph.erase(*load);
  graph.erase(*variable->producer);
  return true;
}

}  // namespace

void split_states(Graph& graph) {
  // The parts go to the end of the list, and may be stacks themselves.
  for (std::size_t index = 0; index < graph.states.size();) {
    if (split(graph, Port(graph.states[index]))) {
      graph.states.erase(graph.states.begin() + static_cast<std::ptrdiff_t>(index));
    } else {
      ++index;
    }
  }
}

}  // namespace etch::importer
