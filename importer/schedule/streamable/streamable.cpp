// Walks the graph, following the time axis and trying each streaming rewrite on each node.
#include "schedule/streamable/streamable.hpp"

#include <ranges>

#include "rewrite/rewrite.hpp"

namespace etch::importer {

Timeline::Timeline(Graph& whole) : graph(whole) {}

void Timeline::follow(const Node& node) {
  if (node.outputs.empty()) return;
  const auto port = std::ranges::find(graph.inputs, node.output(), &Port::value);
  int axis = port != graph.inputs.end() ? port->row_axis : -1;
  if (const std::optional<RowRule> rule = rule_of(node)) {
    axis = rule->axis;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const int own = axis_of(node.inputs[input]);
      if (own >= 0 && own != rule->input_axes[input]) return;
    }
  }
  if (axis >= 0 && axes_.emplace(node.output(), axis).second) streamed_.push_back(node.output());
}

int Timeline::axis_of(const Value* value) const {
  const auto found = axes_.find(value);
  return found != axes_.end() ? found->second : -1;
}

std::optional<RowRule> Timeline::rule_of(const Node& node) const {
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (const int axis = axis_of(node.inputs[input]); axis >= 0)
      return rule_for_input(node, input, axis);
  }
  return {};
}

Value* Timeline::latest_with(const Extent& steps) const {
  for (Value* value : std::views::reverse(streamed_)) {
    if (provably_equal(value->shape[axis_of(value)], steps)) return value;
  }
  return nullptr;
}

bool Timeline::replace(Node& node, Value* result) {
  if (const auto& by = node.output()->quantisation) result = Builder(graph, node).typed(result, by);
  graph.replace(node.output(), result);
  graph.erase(node);
  return true;
}

Value* repeat_node(Builder& b, const Node& node, Values inputs, Shape shape) {
  const TensorType type{node.output()->type, std::move(shape), node.output()->quantisation};
  Value* result = b.add_node(node.operation, std::move(inputs), type);
  return type.quantisation ? b.typed(result, type.quantisation) : result;
}

void make_streamable(Graph& graph) {
  static constexpr bool (*all[])(Timeline&, Node&) = {
      recognise_border_padding, read_through_padding, stack_shifted_copies, put_time_first,
      call_for_each_step,       gather_windows,       attend_within_band,   generate_positions,
      loop_over_time,           make_time_the_height};
  overlap_and_add(graph);
  Timeline time(graph);
  // The first node reads only constants, so no rewrite applies to it.
  auto settled = graph.nodes.begin();
  time.follow(*settled);
  for (int depth = 0; std::next(settled) != graph.nodes.end();) {
    Node& node = *std::next(settled);
    if (depth == 0 && std::ranges::any_of(all, [&](auto rewrite) { return rewrite(time, node); }))
      continue;
    // A rewrite that gave up may have left nodes in front of this one, which is not tried again.
    while (&*++settled != &node) time.follow(*settled);
    if (const auto* control = node.as<Control>()) depth += control->depth_change();
    if (depth == 0) time.follow(node);
  }
  for (const Scan& scan : time.leftovers) scan.erase_preamble(graph);
  remove_dead_nodes(graph);
  renumber_regions(graph);
}

}  // namespace etch::importer
