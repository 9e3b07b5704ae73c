#include "plan/plan.hpp"

#include "graph/views.hpp"

namespace etch::importer {

const Value* Plan::owner(const Value* value) const {
  for (;;) {
    if (const Value* home = (*this)[value].home) {
      value = home;
    } else if (value->producer != nullptr && value->producer->operation->role() == Role::view) {
      value = value->producer->inputs[0];
    } else {
      return value;
    }
  }
}

layout Plan::strides_in_owner(const Value* value) {
  if (const Value* home = (*this)[value].home) return strides_in_owner(home);
  if (const View* view = made_by<View>(value)) {
    return view->apply(*value->producer, strides_in_owner(value->producer->inputs[0])).value();
  }
  return rules::dense_layout(value->declared(), (*this)[value].order);
}

Plan make_plan(Graph& graph, const Settings& settings) {
  Plan plan;
  choose_layouts(graph, plan);
  plan.placements.resize(graph.values.size());
  fuse(graph, plan);
  find_lifetimes(graph, settings, plan);
  allocate(settings, plan);
  verify(plan);
  return plan;
}

}  // namespace etch::importer
