// Matches, hoists from and erases the loops that scan.hpp describes.
#include "rewrite/scan.hpp"

#include <algorithm>
#include <set>

#include "graph/views.hpp"

namespace etch::importer {
namespace {

bool opens_loop(const Node& node) {
  return node.as<Control>() != nullptr && node.as<Control>()->kind == Control::Kind::begin_while;
}

// Whether the node has a size or an attribute that may change while the model runs.
bool has_run_time_size(const Node& node) {
  return !std::ranges::all_of(symbols_of(node), &Symbol::is_endless);
}

}  // namespace

bool hoist_invariants(Graph& graph, Node& node) {
  if (!opens_loop(node)) return false;
  std::set<const Node*> inside;
  bool has_moved = false;
  for (auto next = std::next(node.position); next->as<Control>() == nullptr;) {
    Node& each = *next++;
    const auto changes = [&](const Value* input) { return inside.contains(input->producer); };
    if (each.operation->has_effects() || each.operation->can_fail() || has_run_time_size(each) ||
        std::ranges::any_of(each.inputs, changes)) {
      inside.insert(&each);
      continue;
    }
    graph.nodes.splice(node.position, graph.nodes, each.position);
    each.region = node.region;
    has_moved = true;
  }
  return has_moved;
}

std::optional<Scan> Scan::at(Node& node) {
  if (!opens_loop(node)) return {};
  Scan scan;
  scan.begin_ = &node;
  auto end = std::next(node.position);
  while (end->as<Control>() == nullptr) ++end;
  scan.end_ = &*end;
  const auto* first = std::next(node.position)->as<SetSize>();
  const auto* last = std::prev(end)->as<SetSize>();
  if (end->as<Control>()->opens() || first == nullptr || last == nullptr ||
      first->value != Extent(last->symbol))
    return {};
  for (auto each = std::next(node.position, 2); each != std::prev(end); ++each) {
    if (!scan.read_round(*each, first->symbol)) return {};
  }
  if (scan.slices.empty()) return {};

  // Walk back to where the iteration count is initialised. Only one other size may be set on the
  // way: the loop's condition.
  const auto is_own = [&](const Value* variable) {
    return std::ranges::count(scan.states, variable, &State::variable) +
               std::ranges::count(scan.stacks, variable, &Stack::variable) >
           0;
  };
  const SetSize* going = nullptr;
  for (auto each = std::prev(node.position);; --each) {
    const auto* size = each->as<SetSize>();
    if (size != nullptr || (each->as<Variable>() != nullptr && is_own(each->output())))
      scan.preamble_.push_back(&*each);
    if (size != nullptr && size->symbol == last->symbol) break;
    if (size != nullptr && std::exchange(going, size) != nullptr) return {};
    if (each->as<Store>() == nullptr) continue;
    const auto state = std::ranges::find(scan.states, each->inputs[0], &State::variable);
    if (state == scan.states.end()) return {};
    state->initial = each->inputs[1];
    scan.preamble_.push_back(&*each);
  }
  const auto is_whole = [](const State& state) {
    return state.initial != nullptr && state.after != nullptr;
  };
  const auto is_full = [&](const Stack& stack) {
    return provably_equal(stack.variable->count(), scan.steps * stack.part->count());
  };
  if (going == nullptr || going->value != 1 || !std::ranges::all_of(scan.states, is_whole) ||
      !std::ranges::all_of(scan.stacks, is_full) ||
      !provably_equal(node.as<Control>()->condition,
                      min_of(scan.steps - Extent(last->symbol), Extent(going->symbol))))
    return {};
  return scan;
}

// False if the node has no place in a scan.
bool Scan::read_round(Node& node, const std::shared_ptr<Symbol>& round) {
  const auto is_made_here = [&](const Value* value) {
    return std::ranges::count(body, beneath_views(value)->producer) > 0;
  };
  // Accept the check that a step is within its sequence, which the trip count already ensures.
  if (const auto* check = node.as<Check>()) {
    const auto& [left, or_less, right] = check->alternatives.front();
    return or_less && left == Extent(round) + 1 && right.is_endless();
  }
  if (node.as<Load>() != nullptr && made_by<Variable>(node.inputs[0]) != nullptr) {
    states.push_back({node.inputs[0], nullptr, node.output(), nullptr});
    return true;
  }
  if (node.as<Store>() != nullptr && !is_made_here(node.inputs[0])) {
    Value* variable = beneath_views(node.inputs[0]);
    const auto state = std::ranges::find(states, variable, &State::variable);
    if (state != states.end()) state->after = node.inputs[1];
    if (state == states.end()) stacks.push_back({variable, node.inputs[1]});
    return node.inputs[1]->is_static();
  }
  // The views through which a stack is written lead only to its Store.
  const auto leads_to_store = [](const Value* value) {
    while (value->sole_user() != nullptr && value->sole_user()->as<View>() != nullptr)
      value = value->sole_user()->output();
    const Node* user = value->sole_user();
    return user != nullptr && user->as<Store>() != nullptr && user->inputs[0] == value;
  };
  if (node.as<View>() != nullptr &&
      is_variable(beneath_views(node.output()), Variable::Kind::mutated) &&
      leads_to_store(node.output()))
    return true;
  if (const auto* slice = node.as<Slice>(); slice != nullptr && slice->start == Extent(round)) {
    const Value* sequence = node.inputs[0];
    if (slices.empty()) steps = sequence->shape[slice->axis];
    slices.push_back(&node);
    const auto is_state = [&](const State& state) {
      return state.before == beneath_views(sequence);
    };
    const bool is_outer = std::ranges::count(body, sequence->producer) +
                              std::ranges::count(slices, sequence->producer) ==
                          0;
    return is_outer && std::ranges::none_of(states, is_state) && node.output()->is_static() &&
           node.output()->shape[slice->axis] == 1 &&
           provably_equal(sequence->shape[slice->axis], steps);
  }
  body.push_back(&node);
  return !has_run_time_size(node) && node.operation->defines().empty();
}

void Scan::replace(Graph& graph, const Values& stacked, const Values& final_states) const {
  Builder b(graph, *std::next(end_->position));
  for (bool is_done = false; !is_done;) {
    Node& node = *std::prev(end_->position);
    is_done = &node == begin_;
    for (const Symbol* symbol : node.operation->defines())
      std::erase_if(graph.symbols, [&](const auto& each) { return each.get() == symbol; });
    graph.erase(node);
  }
  graph.erase(*end_);
  for (Node* node : preamble_) {
    if (node->as<Store>() != nullptr) node->set_inputs({});
  }
  for (std::size_t index = 0; index < states.size(); ++index) {
    if (final_states[index] != nullptr) graph.replace(states[index].variable, final_states[index]);
  }
  for (std::size_t index = 0; index < stacks.size(); ++index) {
    Value* flat = stacks[index].variable;
    for (Node* user : std::vector(flat->users)) {
      if (user->as<Reshape>() != nullptr) user->set_input(0, stacked[index]);
    }
    graph.replace(flat, b.reshape(stacked[index], flat->shape));
  }
}

void Scan::erase_preamble(Graph& graph) const {
  for (Node* node : preamble_) {
    for (const Symbol* symbol : node->operation->defines())
      std::erase_if(graph.symbols, [&](const auto& each) { return each.get() == symbol; });
    graph.erase(*node);
  }
}

}  // namespace etch::importer
