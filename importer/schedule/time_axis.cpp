// Sorts a graph's nodes into those that work step by step, heads, and those that follow a head.
#include "schedule/time_axis.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "graph/layers.hpp"
#include "graph/views.hpp"
#include "schedule/block_builder.hpp"

namespace etch::importer {
namespace {

bool is_timed(int source) { return source >= 0; }

bool ends_time(const Node& node, int axis) {
  if (node.as<WindowLayer>() != nullptr) return axis == 1 || node.output()->shape[axis] == 1;
  if (const auto* slice = node.as<Slice>())
    return slice->step > 0 && node.output()->shape[axis].is_constant() &&
           (slice->start.is_constant() || slice->start.is_endless());
  return node.as<Reduce>() != nullptr || node.as<Reshape>() != nullptr ||
         node.as<MatMul>() != nullptr;
}

}  // namespace

TimeAxis::TimeAxis(Graph& graph)
    : nodes(numbered(graph)), member_of_(graph.values.size(), -1), head_of_(graph.values.size()) {
  int depth = 0;
  int first = 0;  // the start of the current statement: one node, or a whole branch or loop
  const Node* head = nullptr;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = *nodes[index];
    if (depth == 0) std::tie(first, head) = std::pair(index, nullptr);
    if (const auto* control = node.as<Control>()) depth += control->depth_change();
    const auto port = node.outputs.empty()
                          ? graph.inputs.end()
                          : std::ranges::find(graph.inputs, node.output(), &Port::value);
    if (port != graph.inputs.end() && port->row_axis >= 0) {
      add_member(index, node, {RowRule::Kind::source, port->row_axis, {}}, {});
      if (members.back().height != members.front().height || members.back().height < 2)
        refuse("--stream: the input {:?} is {}, but streamed inputs need one length, of at least 2",
               port->name, port->value->text());
      continue;
    }
    std::vector<int> sources;
    for (const Value* input : node.inputs) sources.push_back(member_of_[input->id]);
    if (head == nullptr) head = head_behind(node);
    if (std::ranges::none_of(sources, is_timed)) {
      if (head != nullptr && depth == 0)
        put_afterward(std::span(nodes).subspan(first, index + 1 - first), *head);
      continue;
    }
    if (depth > 0)
      cannot_stream(node,
                    "it is inside a branch, or a loop that does not simply take one step of time "
                    "in each round, from the first to the last");
    if (head != nullptr) cannot_stream(*head, obstacle_in_head(*head));
    follow(index, node, std::move(sources));
  }
}

bool TimeAxis::has_final_state(const Member& member) const {
  return std::ranges::any_of(node_of(member).outputs | std::views::drop(1),
                             [](const Value* output) { return !output->users.empty(); });
}

const Node* TimeAxis::head_behind(const Node& node) const {
  for (const Value* input : node.inputs) {
    for (const Value* each : {input, beneath_views(input)}) {
      if (head_of_[each->id] != nullptr) return head_of_[each->id];
    }
  }
  for (const Symbol* symbol : symbols_of(node)) {
    if (head_of_size_.contains(symbol)) return head_of_size_.at(symbol);
  }
  return nullptr;
}

void TimeAxis::put_afterward(std::span<Node* const> statement, const Node& head) {
  for (Node* node : statement) {
    afterward.push_back(node);
    for (const Value* output : node->outputs) head_of_[output->id] = &head;
    for (const Symbol* symbol : node->operation->defines()) head_of_size_[symbol] = &head;
    if (node->as<Store>() != nullptr) head_of_[beneath_views(node->inputs[0])->id] = &head;
  }
}

void TimeAxis::follow(int index, const Node& node, std::vector<int> sources) {
  if (node.as<Store>() != nullptr && is_variable(node.inputs[0], Variable::Kind::output))
    return void(outputs.emplace_back(index, sources[1]));
  const auto first = static_cast<int>(std::ranges::find_if(sources, is_timed) - sources.begin());
  const int axis = members[sources[first]].rule->axis;
  std::optional<RowRule> rule = rule_for_input(node, first, axis);
  if (rule && rule->has_tables()) rule.reset();  // a resize's tables have a fixed length
  for (std::size_t input = 0; rule && input < sources.size(); ++input) {
    const std::int64_t wanted = rule->input_axes[input];
    if (!is_timed(sources[input]) && wanted >= 0 && !uniform_element(node.inputs[input]))
      cannot_stream(node, fmt::format("its operand {:?} varies in time, but is not streamed, and "
                                      "neither counts the steps nor repeats",
                                      node.inputs[input]->name));
    if (is_timed(sources[input]) && wanted != members[sources[input]].rule->axis) rule.reset();
  }
  if (rule) return add_member(index, node, *rule, std::move(sources));
  if (!ends_time(node, axis)) cannot_stream(node, obstacle_in(node, first, axis));
  add_heads(index, node, sources);
}

void TimeAxis::add_member(int index, const Node& node, RowRule rule, std::vector<int> sources) {
  const Extent& rows = node.output()->shape[rule.axis];
  if (!with_rows(*node.output(), rule.axis, 1).is_static() ||
      !std::ranges::all_of(rows.symbols(), &Symbol::is_endless))
    cannot_stream(node, fmt::format("a stream's other axes need fixed sizes, but {:?} is {}",
                                    node.output()->name, node.output()->text()));
  const std::int64_t height = rows.bound();
  for (const Value* output : node.outputs) head_of_[output->id] = &node;
  head_of_[node.output()->id] = nullptr;
  member_of_[node.output()->id] = static_cast<int>(members.size());
  members.push_back({index, &rules.emplace_back(std::move(rule)), height, std::move(sources)});
}

void TimeAxis::add_heads(int index, const Node& node, const std::vector<int>& sources) {
  for (int input = 0; input < std::ssize(sources); ++input) {
    if (!is_timed(sources[input])) continue;
    const auto* slice = node.as<Slice>();
    const Extent& height = node.inputs[input]->shape[members[sources[input]].rule->axis];
    const Extent window = height - (slice != nullptr ? slice->start : 0);
    if (!window.is_constant())
      cannot_stream(node, "it needs all the steps of a window. " + how_to_fix(height));
    heads.push_back({index, input, sources[input], window.constant()});
  }
  put_afterward(std::span(nodes).subspan(index, 1), node);
}

}  // namespace etch::importer
