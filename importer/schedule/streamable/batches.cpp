// Streams work that treats each time step independently, where time is a batch axis or has been
// merged into one.
#include <set>

#include "graph/recurrent.hpp"
#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

// A recurrent layer's final states lack its first axis, of steps.
int other_outputs_axis(const Node& node, const RowRule& rule) {
  return rule.axis - (node.as<RecurrentCall>() != nullptr ? 1 : 0);
}

// The node's rule, if it treats each position along this axis of an input alone.
std::optional<RowRule> rule_across_batch(const Node& node, int input, int axis) {
  if (std::optional<RowRule> rule = rule_for_input(node, input, axis))
    return rule->kind == RowRule::Kind::aligned ? rule : std::nullopt;
  if (input != 0) return {};
  RowRule rule{.axis = axis, .input_axes = Integers(node.inputs.size(), -1)};
  rule.input_axes[0] = axis;
  if (const auto* layer = node.as<RecurrentCall>(); layer != nullptr && axis == 1) {
    rule.axis = 2;
    std::fill_n(rule.input_axes.begin() + layer->first_state, node.outputs.size() - 1, 1);
    if (node.as<Recurrent>() != nullptr && node.as<Recurrent>()->has_lengths())
      rule.input_axes[2] = 0;
    return rule;
  }
  if (node.as<TopK>() != nullptr && axis < node.output()->rank() - 1) return rule;
  const auto* access = node.as<IndexedAccess>();
  if (access == nullptr || access->axis.value_or(axis) == axis ||
      !provably_equal(node.inputs[0]->shape[axis], node.inputs[1]->shape[axis]))
    return {};
  std::ranges::fill(rule.input_axes, axis);
  return rule;
}

// A merged axis that holds `outer` copies of the time axis, one after another.
struct Fold {
  int axis;
  Extent outer;
};

std::optional<Fold> fold_in(const Node& reshape, int time_axis) {
  const Shape& from = reshape.inputs[0]->shape;
  const Shape& to = reshape.output()->shape;
  const Extent before = product_of(from, 0, time_axis);
  const Extent after = product_of(from, time_axis + 1, static_cast<int>(from.size()));
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    const Extent front = product_of(to, 0, axis);
    const Extent back = product_of(to, axis + 1, static_cast<int>(to.size()));
    const auto divides = [](const Extent& part, const Extent& whole) {
      return part.is_constant() && whole.is_constant() && part != 0 &&
             whole.constant() % part.constant() == 0;
    };
    if (divides(front, before) && divides(back, after) && front != before)
      return Fold{axis, floor_div(before, front)};
  }
  return {};
}

// Finds the reshapes that split the merged axis again, each with that axis's position in its input.
// Empty if any node before them depends on the order along it.
std::optional<std::vector<std::pair<Node*, int>>> unfoldings(Node& fold, int axis) {
  std::map<const Value*, int> folded{{fold.output(), axis}};
  std::set<const Node*> pending(fold.output()->users.begin(), fold.output()->users.end());
  std::vector<std::pair<Node*, int>> exits;
  for (auto node = std::next(fold.position); !pending.empty(); ++node) {
    if (pending.erase(&*node) == 0) continue;
    const auto is_folded = [&](const Value* input) { return folded.contains(input); };
    const auto first = std::ranges::find_if(node->inputs, is_folded);
    const std::optional<RowRule> rule =
        rule_across_batch(*node, static_cast<int>(first - node->inputs.begin()), folded[*first]);
    if (!rule && node->as<Reshape>() == nullptr) return {};
    if (!rule) {
      exits.emplace_back(&*node, folded[*first]);
      continue;
    }
    for (std::size_t index = 0; index < node->inputs.size(); ++index) {
      const Value* input = node->inputs[index];
      const std::int64_t wanted = rule->input_axes[index];
      if (is_folded(input) ? wanted != folded[input] : wanted >= 0 && !uniform_element(input))
        return {};
    }
    for (const Value* output : node->outputs) {
      folded[output] = output == node->output() ? rule->axis : other_outputs_axis(*node, *rule);
      pending.insert(output->users.begin(), output->users.end());
    }
  }
  return exits;
}

// Views `x` as (front, first, second, back), and swaps the two middle axes.
Value* exchanged(Builder& b, Value* x, const Extent& front, const Extent& first,
                 const Extent& second, const Extent& back) {
  return b.transpose(b.reshape(x, {front, first, second, back}), {0, 2, 1, 3});
}

}  // namespace

// A reshape to (channels * steps, ...) cannot be streamed, since the rows of one step lie far
// apart. If all rows are then treated alike, (steps * channels, ...) gives the same result, and can
// be.
bool put_time_first(Timeline& time, Node& node) {
  if (node.as<Reshape>() == nullptr) return false;
  Value* x = node.inputs[0];
  const int axis = time.axis_of(x);
  if (axis < 0 || time.rule_of(node)) return false;
  const std::optional<Fold> fold = fold_in(node, axis);
  const auto exits = fold ? unfoldings(node, fold->axis) : std::nullopt;
  if (!exits) return false;
  const Shape& shape = node.output()->shape;
  const Extent steps = x->shape[axis];
  const Extent after = product_of(x->shape, axis + 1, x->rank());
  const Extent inner = floor_div(after, product_of(shape, fold->axis + 1, node.output()->rank()));
  for (const auto& [exit, own] : *exits) {
    Builder b(time.graph, *exit);
    Value* y = exit->inputs[0];
    exit->set_input(0, exchanged(b, y, product_of(y->shape, 0, own), steps, fold->outer,
                                 inner * product_of(y->shape, own + 1, y->rank())));
  }
  Builder b(time.graph, node);
  return time.replace(
      node, b.reshape(exchanged(b, x, product_of(shape, 0, fold->axis), fold->outer, steps, after),
                      shape));
}

// A member of a stream has one result, so a routine with several is repeated for each that is used.
bool call_for_each_step(Timeline& time, Node& node) {
  if (node.as<Call>() == nullptr || node.inputs.empty() || time.rule_of(node)) return false;
  const int axis = time.axis_of(node.inputs[0]);
  const std::optional<RowRule> rule = axis < 0 ? std::nullopt : rule_across_batch(node, 0, axis);
  if (!rule) return false;
  std::vector<TensorType> types;
  std::vector<int> axes;
  for (const Value* output : node.outputs) {
    axes.push_back(types.empty() ? rule->axis : other_outputs_axis(node, *rule));
    types.push_back(*output);
  }
  Builder b(time.graph, node);
  for (std::size_t used = 0; used < types.size(); ++used) {
    if (node.outputs[used]->users.empty()) continue;
    const auto make = [=, operation = node.operation](Builder& inner,
                                                      const MacroOperation::Block& block) {
      std::vector<TensorType> parts = types;
      for (std::size_t index = 0; index < parts.size(); ++index)
        parts[index].shape[axes[index]] = block.results[0].shape[axes[used]];
      return Values{inner.add_node(operation, block.inputs, parts)[used]};
    };
    MacroOperation macro(node.operation->name(node), *rule, make);
    macro.rule.axis = axes[used];
    macro.looks_up_indices = node.as<IndexedAccess>() != nullptr;
    time.graph.replace(node.outputs[used], b.add_node(macro, node.inputs, types[used]));
  }
  time.graph.erase(node);
  return true;
}

}  // namespace etch::importer
