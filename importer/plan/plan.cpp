// Runs the stages of planning in order, and answers questions about a finished plan.
#include "plan/plan.hpp"

#include <numeric>

#include "graph/verify.hpp"
#include "graph/views.hpp"
#include "plan/boundary.hpp"

namespace etch::importer {

std::int64_t Plan::ram_bytes() const {
  std::int64_t bytes = arena_bytes + state_bytes;
  for (const Buffer& buffer : buffers)
    bytes += buffer.space == Buffer::Space::caller ? buffer.bytes : 0;
  return bytes;
}

std::int64_t Plan::own_steps() const {
  return std::ranges::count(steps, nullptr,
                            [](const Step& step) { return step.root().as<Boundary>(); });
}

Integers Plan::live_bytes() const {
  Integers live(steps.size() + 2);
  for (const Buffer& buffer : buffers) {
    if (buffer.space != Buffer::Space::arena) continue;
    live[std::max(buffer.first, 0)] += buffer.bytes;
    live[buffer.last + 1] -= buffer.bytes;
    if (buffer.overwrites < 0) continue;
    const Buffer& replaced = buffers[buffer.overwrites];
    const std::int64_t shared = std::min(buffer.bytes, replaced.bytes);
    live[std::max(buffer.first, 0)] -= shared;
    live[std::max(replaced.last, buffer.first) + 1] += shared;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.resize(std::max<std::size_t>(steps.size(), 1));
  return live;
}

const Value* Plan::owner(const Value* value) const {
  for (;;) {
    if (const Value* destination = (*this)[value].destination) {
      value = destination;
    } else if (value->producer != nullptr && value->producer->operation->role() == Role::view) {
      value = value->producer->inputs[0];
    } else {
      return value;
    }
  }
}

layout Plan::strides_in_owner(const Value* value) {
  if (const Value* destination = (*this)[value].destination) return strides_in_owner(destination);
  if (const View* view = made_by<View>(value)) {
    return view->apply(*value->producer, strides_in_owner(value->producer->inputs[0])).value();
  }
  return rules::dense_layout(value->declared(), (*this)[value].order);
}

Surroundings Plan::surroundings(const Node& node) const {
  Surroundings around;
  for (const Value* input : node.inputs) around.inputs.push_back((*this)[input].strides);
  for (const Value* part = node.inputs.empty() ? nullptr : node.inputs[0]; part != nullptr;) {
    around.input_is_bounded = around.input_is_bounded || !part->is_static();
    const Value* destination = (*this)[part].destination;
    part = destination != nullptr || made_by<View>(part) == nullptr ? destination
                                                                    : part->producer->inputs[0];
  }
  if (node.outputs.empty()) return around;
  const Value* result = node.output();
  if ((*this)[result].fused) {
    const Node& user = *result->sole_user();
    around.has_epilogue = user.as<Store>() == nullptr;
    if (!around.has_epilogue) result = user.inputs[0];
  }
  around.result = (*this)[result].strides;
  return around;
}

Plan make_plan(Graph& graph, const Settings& settings) {
  Plan plan;
  choose_layouts(graph, plan);
  plan.placements.resize(graph.values.size());
  if (settings.verifies_passes) verify(graph, "choose_layouts");
  fuse(graph, settings, plan);
  add_boundary(graph, settings, plan);
  find_lifetimes(graph, settings, plan);
  allocate(settings, plan);
  name_steps(plan);
  verify(plan);
  return plan;
}

}  // namespace etch::importer
