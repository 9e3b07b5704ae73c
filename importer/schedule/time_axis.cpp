#include "schedule/time_axis.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/layers.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

[[noreturn]] void cannot_stream(const Node& node, std::string_view reason) {
  if (node.origins.empty()) refuse("--stream: {}", reason);
  // A conversion that has been fused into a layer is not what the user knows it by.
  const Origin* origin = std::ranges::min(node.origins, {}, &Origin::converts);
  refuse("node {:?} ({}) cannot be streamed: {}", origin->name, origin->op, reason);
}

bool is_timed(int source) { return source >= 0; }

bool ends_time(const Node& node, int axis) {
  if (node.as<WindowLayer>() != nullptr) return axis == 1 || node.output()->shape[axis] == 1;
  if (const auto* slice = node.as<Slice>())
    return node.output()->shape[axis] == 1 && slice->start.is_constant();
  return node.as<Reduce>() != nullptr || node.as<Reshape>() != nullptr ||
         node.as<MatMul>() != nullptr;
}

std::string obstacle_in(const Node& node, int input, int axis) {
  if (const auto* call = node.as<Call>()) {
    for (const CallAxis& each : call->row_axes) {
      if (each.inputs[input] == axis && !each.obstacle.empty()) return each.obstacle;
    }
  }
  if (node.as<Softmax>() != nullptr || node.as<LayerNorm>() != nullptr)
    return "it normalises over all of time";
  if (node.as<Concat>() != nullptr) return "along time it may only pad one tensor with a constant";
  if (node.as<Slice>() != nullptr)
    return "it runs backward in time, or from a step that is not fixed";
  if (node.as<Store>() != nullptr)
    return "it keeps a whole sequence, in a state, a branch or a loop";
  return "it needs the whole sequence at once";
}

}  // namespace

TimeAxis::TimeAxis(const Graph& graph, const std::vector<Node*>& nodes)
    : member_of_(graph.values.size(), -1), head_of_(graph.values.size()) {
  int depth = 0;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = *nodes[index];
    if (const auto* control = node.as<Control>()) depth += control->depth_change();
    const auto port = node.outputs.empty()
                          ? graph.inputs.end()
                          : std::ranges::find(graph.inputs, node.output(), &Port::value);
    if (port != graph.inputs.end() && port->row_axis >= 0) {
      open_length_ = port->open_length;
      add_member(index, node, {RowRule::Kind::source, port->row_axis, {}}, {});
      if (members.back().height != members.front().height || members.back().height < 2)
        refuse("--stream: the input {:?} is {}, but streamed inputs need one length, of at least 2",
               port->name, port->value->text());
      continue;
    }
    std::vector<int> sources;
    const Node* head = nullptr;
    for (const Value* input : node.inputs) {
      sources.push_back(member_of_[input->id]);
      if (head_of_[input->id] != nullptr) head = head_of_[input->id];
    }
    if (std::ranges::none_of(sources, is_timed)) {
      for (const Value* output : node.outputs) head_of_[output->id] = head;
      continue;
    }
    if (head != nullptr)
      cannot_stream(*head, "it needs the whole sequence, and its result feeds every step");
    if (depth > 0) cannot_stream(node, "it is inside a branch or a loop");
    follow(index, node, std::move(sources));
  }
}

void TimeAxis::follow(int index, const Node& node, std::vector<int> sources) {
  if (node.as<Store>() != nullptr && made_by<Variable>(node.inputs[0]) != nullptr &&
      made_by<Variable>(node.inputs[0])->kind == Variable::Kind::output)
    return void(outputs.emplace_back(index, sources[1]));
  const auto first = static_cast<int>(std::ranges::find_if(sources, is_timed) - sources.begin());
  const int axis = members[sources[first]].rule->axis;
  std::optional<RowRule> rule = rule_for_input(node, first, axis);
  if (rule && rule->has_tables()) rule.reset();  // they end with the sequence
  for (std::size_t input = 0; rule && input < sources.size(); ++input) {
    const std::int64_t wanted = rule->input_axes[input];
    if (!is_timed(sources[input]) && wanted >= 0 && !uniform_element(node.inputs[input]))
      cannot_stream(node, fmt::format("its operand {:?} varies in time, but is not streamed",
                                      node.inputs[input]->name));
    if (is_timed(sources[input]) && wanted != members[sources[input]].rule->axis) rule.reset();
  }
  if (rule) return add_member(index, node, *rule, std::move(sources));
  if (!ends_time(node, axis)) cannot_stream(node, obstacle_in(node, first, axis));
  add_heads(index, node, sources);
}

void TimeAxis::add_member(int index, const Node& node, RowRule rule, std::vector<int> sources) {
  if (!node.output()->is_static())
    cannot_stream(node, fmt::format("a stream's other axes need fixed sizes, but {:?} is {}",
                                    node.output()->name, node.output()->text()));
  const std::int64_t height = node.output()->shape[rule.axis].constant();
  for (const Value* output : node.outputs) head_of_[output->id] = &node;
  head_of_[node.output()->id] = nullptr;
  member_of_[node.output()->id] = static_cast<int>(members.size());
  members.push_back({index, &rules.emplace_back(std::move(rule)), height, std::move(sources)});
}

void TimeAxis::add_heads(int index, const Node& node, const std::vector<int>& sources) {
  for (int input = 0; input < std::ssize(sources); ++input) {
    if (!is_timed(sources[input])) continue;
    const auto* slice = node.as<Slice>();
    const std::int64_t window =
        members[sources[input]].height - (slice != nullptr ? slice->start.constant() : 0);
    if (!open_length_.empty() && window * 2 > members[sources[input]].height)
      cannot_stream(node, fmt::format("it needs all the steps of a window. If that is what you "
                                      "want, give its length with --dim {}=N",
                                      open_length_));
    heads.push_back({index, input, sources[input], window});
  }
  head_of_[node.output()->id] = &node;
}

}  // namespace etch::importer
