// Moves a crop, or any other selection of fewer elements, in front of the element-wise work that
// feeds it, so that nothing is computed only to be thrown away:
//
//   slice(concat(f(x), g(x)))   becomes   concat(f(slice(x)), g(slice(x)))
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/resample.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {
namespace {

// The axis along which the node keeps some positions of its first input and drops the others.
std::optional<int> selected_axis(const Node& node) {
  std::optional<int> axis;
  if (const Slice* slice = node.as<Slice>(); slice != nullptr && !slice->wraps) axis = slice->axis;
  if (picks(node) && node.output()->rank() == node.inputs[0]->rank())
    axis = node.as<Picking>()->axis;
  if (!axis || !node.inputs[0]->shape[*axis].is_constant()) return {};
  const std::int64_t kept = node.output()->shape[*axis].bound();
  return kept > 0 && kept < node.inputs[0]->shape[*axis].bound() ? axis : std::nullopt;
}

// Whether a selection along this axis of the node's result may be made on its inputs instead.
bool commutes_with_selection(const Node& node, int axis) {
  if (const Concat* concat = node.as<Concat>()) return concat->axis != axis;
  // A bounded extent may turn out to be 1, and then it broadcasts.
  const auto is_static_there = [&](const Value* input) {
    const int own = axis - (node.output()->rank() - input->rank());
    return own < 0 || input->shape[own].is_constant();
  };
  const bool has_one_scale =
      !node.inputs.empty() &&
      (!node.inputs[0]->quantisation || node.inputs[0]->quantisation->is_per_tensor());
  return node.as<Rearrange>() != nullptr ||
         (node.operation->role() == Role::elementwise && has_one_scale &&
          std::ranges::all_of(node.inputs, is_static_there));
}

// The axis of `input` that becomes this axis of the node's result; none where it is broadcast.
std::optional<int> axis_in(const Node& node, const Value* input, int axis) {
  const Rearrange* view = node.as<Rearrange>();
  const int own = view != nullptr ? static_cast<int>(view->sources[axis])
                                  : axis - (node.output()->rank() - input->rank());
  return own < 0 || input->shape[own] == 1 ? std::nullopt : std::optional(own);
}

// The nodes whose results go nowhere but into one selection.
class Feeders {
 public:
  Feeders(Node& selection, int axis) : selection_(selection) {
    reach(selection.inputs[0], axis);
    // A node is listed once all its users have been, and the list grows as it is read.
    for (std::size_t next = 0; next < nodes_.size(); ++next) {
      const Node& node = *nodes_[next];
      for (Value* input : node.inputs) {
        if (const auto own = axis_in(node, input, reached_[node.output()].axis)) reach(input, *own);
      }
    }
  }

  [[nodiscard]] bool gain_by_moving(int axis) const {
    const std::int64_t computed = std::ranges::count_if(
        nodes_, [](const Node* node) { return node->operation->role() == Role::elementwise; });
    std::int64_t sources = 0;
    for (const auto& [value, use] : reached_) {
      if (use.has_two_axes) return false;
      if (use.is_inside || is_constant(value)) continue;
      ++sources;
      // This work would be fused into the layer's epilogue, which is cheaper than a separate pass.
      if (value->producer->operation->role() == Role::producer &&
          use.count == std::ssize(value->users))
        return false;
    }
    // A slice is only a view. Any other selection copies each source, at the price of a few steps.
    constexpr std::int64_t steps_for_a_copy = 4;
    const std::int64_t more_copies = selection_.as<Slice>() != nullptr ? 0 : sources - 1;
    const std::int64_t kept = selection_.output()->shape[axis].bound();
    const std::int64_t dropped = selection_.inputs[0]->shape[axis].bound() - kept;
    return computed > 0 && computed * dropped > more_copies * steps_for_a_copy * kept;
  }

  // Builds the same nodes on the selected elements, and gives the selection's result.
  Value* on_selected_elements(Builder& b, int selected) {
    const Extent count = selection_.output()->shape[selected];
    for (const Node* node : std::views::reverse(nodes_)) {
      Use& result = reached_[node->output()];
      Values inputs = node->inputs;
      for (Value*& input : inputs) {
        if (!axis_in(*node, input, result.axis)) continue;
        Use& use = reached_[input];
        b.set_origins(selection_.origins, input->name);
        if (use.selected == nullptr) use.selected = select(b, input, use.axis, count);
        input = use.selected;
      }
      TensorType type = *node->output();
      type.shape[result.axis] = count;
      b.set_origins(node->origins, node->output()->name);
      result.selected = b.add_node(node->operation, inputs, std::vector{type}).front();
      result.selected->quantisation = type.quantisation;
    }
    return reached_[selection_.inputs[0]].selected;
  }

 private:
  struct Use {
    int axis = 0;
    std::int64_t count = 0;
    bool has_two_axes = false;  // as x has in x + transpose(x)
    bool is_inside = false;
    Value* selected = nullptr;
  };

  void reach(Value* value, int axis) {
    Use& use = reached_.try_emplace(value, axis).first->second;
    use.has_two_axes = use.has_two_axes || use.axis != axis;
    use.is_inside = ++use.count == std::ssize(value->users) && !is_constant(value) &&
                    std::ssize(nodes_) < longest_search &&
                    value->producer->region == selection_.region &&
                    commutes_with_selection(*value->producer, axis);
    if (use.is_inside) nodes_.push_back(value->producer);
  }

  Value* select(Builder& b, Value* source, int axis, const Extent& count) const {
    Value* result = nullptr;
    if (const Slice* slice = selection_.as<Slice>()) {
      result = b.slice(source, axis, slice->start, count, slice->step);
    } else if (selection_.as<Gather>() != nullptr || is_constant(source)) {
      result = b.gather(source, b.reshape(selection_.inputs[1], {count}), axis);
    } else {
      TensorType type = *source;
      type.shape[axis] = count;
      result = b.add_node(Resample(axis, true), {source, selection_.inputs[1]}, type);
    }
    return source->quantisation ? b.typed(result, source->quantisation) : result;
  }

  Node& selection_;
  std::vector<const Node*> nodes_;  // each after its users
  std::unordered_map<const Value*, Use> reached_;
};

}  // namespace

void select_early(Graph& graph) {
  // Streaming recognises a causal layer by the crop that follows it, so crops must stay put.
  if (graph.stream) return;
  replace_nodes(graph, [&](Node& node) -> Value* {
    const std::optional<int> axis = selected_axis(node);
    if (!axis) return nullptr;
    Feeders feeders(node, *axis);
    if (!feeders.gain_by_moving(*axis)) return nullptr;
    Builder b(graph, node);
    return feeders.on_selected_elements(b, *axis);
  });
}

}  // namespace etch::importer
