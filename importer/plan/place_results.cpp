// Copy elision. A value that would be copied into an output, a concatenation or a ring is computed
// directly in that place, its destination, and the Store is removed.
#include <algorithm>

#include "graph/views.hpp"
#include "lower/builder.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

namespace {

bool is_written_once(const Value* variable) {
  const Variable::Kind kind = made_by<Variable>(variable)->kind;
  return kind == Variable::Kind::assembled || kind == Variable::Kind::output ||
         kind == Variable::Kind::ring || kind == Variable::Kind::kept_ring;
}

// The view of `destination` that undoes the view `node`, or null if there is none.
Value* inverse_view(Builder& builder, Plan& plan, const Node& node, Value* destination) {
  const Value& source = *node.inputs[0];
  if (source.count() == 0) return nullptr;  // it would fold to a constant
  if (node.as<Reinterpret>() != nullptr) return destination;
  if (const Rearrange* rearrange = node.as<Rearrange>()) {
    dims inverse = row_major_order::of(source.rank());
    for (int axis = 0; axis < source.rank(); ++axis) {
      const auto* found = std::ranges::find(rearrange->sources, axis);
      if (found == rearrange->sources.end() && source.shape[axis] != 1) return nullptr;
      inverse[axis] = found == rearrange->sources.end() ? -1 : found - rearrange->sources.begin();
    }
    return builder.add_node(Rearrange(inverse), {destination}, source);
  }
  const bool reshapes = node.as<Reshape>() != nullptr &&
                        rules::reshaped_layout(plan.strides_in_owner(destination),
                                               destination->declared(), source.declared())
                            .is_view;
  return reshapes ? builder.add_node(Reshape{}, {destination}, source) : nullptr;
}

// Whether `sizes` are known when `value` is computed.
bool sizes_are_ready(const Graph& graph, const Shape& sizes, const Value* value) {
  std::vector<Symbol*> ready;
  for (const auto& symbol : graph.given_sizes) ready.push_back(symbol.get());
  for (const Extent& extent : value->shape)
    std::ranges::copy(extent.symbols(), std::back_inserter(ready));
  for (Symbol* defined : value->producer->operation->defines()) std::erase(ready, defined);
  const auto is_ready = [&](const Extent& extent) {
    return std::ranges::all_of(extent.symbols(), [&](Symbol* symbol) {
      return symbol->is_position || std::ranges::count(ready, symbol) > 0;
    });
  };
  return std::ranges::all_of(sizes, is_ready);
}

index_t innermost_axis(const layout& strides) {
  return strides.strides.rank == 0 ? 0 : rules::memory_order(strides)[strides.strides.rank - 1];
}

bool can_live_in(const Graph& graph, Plan& plan, const Value* value, const Value* destination,
                 const Node& store) {
  if (value->producer == nullptr || value->producer->region != store.region ||
      plan[value].destination != nullptr || value->declared() != destination->declared() ||
      value->constant) {
    return false;
  }
  int depth = 0;
  for (const Value* part = destination;; part = plan[part].destination != nullptr
                                                    ? plan[part].destination
                                                    : part->producer->inputs[0]) {
    if (++depth > 2 * most_nested_views) return false;
    const Slice* slice = made_by<Slice>(part);
    if (!sizes_are_ready(graph, joined({part->shape, {slice != nullptr ? slice->start : 0}}),
                         value))
      return false;
    if (made_by<Variable>(part) != nullptr && plan[part].destination == nullptr) break;
  }
  const layout strides = plan.strides_in_owner(destination);
  const bool same_inner_axis = innermost_axis(strides) == innermost_axis(plan[value].strides);
  switch (value->producer->operation->role()) {
    case Role::elementwise:
    case Role::producer:
    case Role::standalone:
      return same_inner_axis || value->sole_user() != nullptr;
    case Role::variable: {
      const Variable::Kind kind = made_by<Variable>(value)->kind;
      // A patched variable may be written through reshapes, which need it dense.
      return (kind == Variable::Kind::assembled && same_inner_axis) ||
             (kind == Variable::Kind::patched &&
              rules::is_dense(strides, value->declared(), plan[value].order));
    }
    case Role::statement:
      return (made_by<FetchRow>(value) != nullptr || (made_by<Variable>(destination) != nullptr &&
                                                      plan[destination].destination == nullptr)) &&
             rules::is_dense(strides, value->declared(), plan[value].order);
    default:
      return false;
  }
}

}  // namespace

void place_results(Graph& graph, Plan& plan) {
  std::vector<Node*> stores;
  for (Node& node : graph.nodes) {
    if (node.as<Store>() != nullptr) stores.push_back(&node);
  }
  // Go backward, so that a variable's own destination is settled before values are placed in it.
  std::ranges::reverse(stores);
  for (Node* store : stores) {
    const Value* variable = beneath_views(store->inputs[0]);
    if (!is_written_once(variable)) continue;

    Builder builder(graph, *store);
    while (made_by<View>(store->inputs[1]) != nullptr && store->inputs[1]->sole_user() != nullptr) {
      Node& view = *store->inputs[1]->producer;
      Value* destination = inverse_view(builder, plan, view, store->inputs[0]);
      if (destination == nullptr) break;
      store->set_inputs({destination, view.inputs[0]});
      store->origins.insert(store->origins.end(), view.origins.begin(), view.origins.end());
      graph.erase(view);
    }
    Value* value = store->inputs[1];
    if (!can_live_in(graph, plan, value, store->inputs[0], *store)) continue;
    plan[value].destination = store->inputs[0];
    std::ranges::copy(store->origins, std::back_inserter(value->producer->origins));
    graph.erase(*store);
  }
}

}  // namespace etch::importer
