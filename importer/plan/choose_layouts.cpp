// Layout assignment: gives every value its strides. Layers choose the axis order of their results,
// element-wise work keeps the order of its operands, and views only change strides. A copy is
// inserted only where an operation requires an order that its input does not have.
#include <algorithm>

#include "graph/elementwise.hpp"
#include "graph/views.hpp"
#include "lower/builder.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

namespace {

// The axes with a non-zero stride, outermost first, numbered as after broadcasting to `rank` axes.
Integers strided_axes(const layout& strides, int rank) {
  Integers axes;
  for (const index_t axis : rules::memory_order(strides)) {
    if (strides.strides[axis] != 0) axes.push_back(axis + rank - strides.strides.rank);
  }
  return axes;
}

// An order of all axes that is consistent with `moving`, preferring row-major and then
// channels-last.
dims order_like(const Integers& moving, int rank) {
  const auto is_moving = [&](index_t axis) { return std::ranges::count(moving, axis) > 0; };
  for (const dims& order : {row_major_order::of(rank), channels_last_order::of(rank)}) {
    Integers kept;
    std::ranges::copy_if(order, std::back_inserter(kept), is_moving);
    if (kept == moving) return order;
  }
  Integers order = sequence(0, rank);
  std::erase_if(order, is_moving);
  order.insert(order.end(), moving.begin(), moving.end());
  return to_dims(order);
}

class Layouts {
 public:
  Layouts(Graph& graph, Plan& plan) : graph_(graph), plan_(plan) {}

  // Runs twice. The first pass only decides the order of each concatenation, and inserts no copies.
  void propagate(bool is_final) {
    is_final_ = is_final;
    for (auto next = graph_.nodes.begin(); next != graph_.nodes.end();) visit(*next++);
  }

 private:
  const layout& strides_of(const Value* value) {
    if (value->producer == nullptr) set_order(value, row_major_order::of(value->rank()));
    return plan_[value].strides;
  }

  void set_order(const Value* value, const dims& order) {
    plan_[value].order = order;
    plan_[value].strides = rules::dense_layout(value->declared(), order);
  }

  // The axis order for an element-wise result: that of the operand with the most non-zero strides.
  // On a tie, an operand that is not row-major wins, since a layer has chosen its order.
  dims followed_order(const Node& node) {
    const int rank = node.output()->rank();
    Integers best;
    for (const Value* input : node.inputs) {
      if (input->constant) continue;
      const Integers moving = strided_axes(strides_of(input), rank);
      const bool reordered = std::ranges::is_sorted(best) && !std::ranges::is_sorted(moving);
      if (moving.size() > best.size() || (moving.size() == best.size() && reordered)) best = moving;
    }
    return order_like(best, rank);
  }

  layout copy_input(Node& node, int index, const dims& order) {
    Value* input = node.inputs[index];
    if (!is_final_) return rules::dense_layout(input->declared(), order);
    const auto earlier = std::ranges::find_if(input->users, [&](const Node* user) {
      return user->as<Copy>() != nullptr && user->as<Copy>()->order == order &&
             user->region == node.region;
    });
    Value* copy = earlier != input->users.end()
                      ? (*earlier)->output()
                      : Builder(graph_, node).add_node(Copy(order), {input}, *input);
    copy->name = input->name;
    set_order(copy, order);
    node.set_input(index, copy);
    return plan_[copy].strides;
  }

  // The order in which to copy the input of a reshape that cannot be a view. If the channels were
  // innermost they stay so, which suits a channel shuffle.
  dims order_before_reshape(const Node& node) {
    const Value& from = *node.inputs[0];
    const Value& to = *node.output();
    const layout wanted = rules::dense_layout(to.declared(), channels_last_order::of(to.rank()));
    const auto [is_view, back] = rules::reshaped_layout(wanted, to.declared(), from.declared());
    const Integers moving = strided_axes(strides_of(&from), from.rank());
    // Nearest-neighbour upsampling is an Expand and a Reshape, which leave the channels alone.
    const bool upsamples = made_by<Expand>(&from) != nullptr;
    const bool spatial =
        to.rank() >= 3 && to.is_static() && from.is_static() &&
        (upsamples ? !moving.empty() && moving.back() == 1 : to.shape.back() == from.shape.back());
    if (spatial && is_view && !moving.empty() && moving.back() != from.rank() - 1) {
      return order_like(strided_axes(back, from.rank()), from.rank());
    }
    return row_major_order::of(from.rank());
  }

  // Whether a reshape only splits or merges the channel axes of a channels-last sequence of bounded
  // length. The library cannot express that as one view, but can if the length axis is first moved
  // in front of the channels, which `reshape_behind_length` does.
  bool regroups_inner_channels(const Node& node) {
    const Value& from = *node.inputs[0];
    const Value& to = *node.output();
    const auto is_sequence = [](const Value& value) {
      return value.rank() >= 3 && !value.shape.back().is_constant() &&
             bounded_count(value.declared()) == 1;
    };
    if (!is_sequence(from) || !is_sequence(to) || from.shape.back() != to.shape.back() ||
        from.shape[0] != to.shape[0])
      return false;
    const Integers moving = strided_axes(strides_of(&from), from.rank());
    return !moving.empty() && moving.back() != from.rank() - 1;
  }

  void reshape_behind_length(Node& node) {
    const auto before = std::prev(node.position);
    Builder builder(graph_, node);
    const Shape& shape = node.output()->shape;
    Value* regrouped = builder.reshape(
        builder.move_axis(node.inputs[0], -1, 1),
        joined({{shape.front(), shape.back()}, part_of(shape, 1, node.output()->rank() - 1)}));
    graph_.replace(node.output(), builder.move_axis(regrouped, 1, -1));
    for (auto added = std::next(before); added != node.position;) visit(*added++);
    graph_.erase(node);
  }

  // Stores a constant operand in the order in which the loop will read it.
  void align_constant(Node& node, int index, const dims& order) {
    Value* input = node.inputs[index];
    const int missing = order.rank - input->rank();
    dims own;
    for (const index_t axis : order) {
      if (axis >= missing) own.push_back(axis - missing);
    }
    if (input->sole_user() == nullptr || rules::is_dense(strides_of(input), input->declared(), own))
      return;
    Builder builder(graph_, node);
    Value* stored = builder.constant(input->constant->transposed(own));
    stored->name = input->name;
    stored->quantisation = input->quantisation;
    Value* view = builder.add_node(Rearrange(rules::inverse_permutation(own)), {stored}, *input);
    visit(*view->producer);
    node.set_input(index, view);
  }

  void assemble(Node& node, int axis) {
    Builder builder(graph_, node);
    const dims order = followed_order(node);
    Value* whole = builder.variable(Variable::Kind::assembled, *node.output(), order);
    set_order(whole, order);
    Extent start = 0;
    for (Value* part : node.inputs) {
      builder.store(builder.slice(whole, axis, start, part->shape[axis]), part);
      start = start + part->shape[axis];
    }
    graph_.replace(node.output(), whole);
    graph_.erase(node);
  }

  void visit(Node& node) {
    const Operation& operation = *node.operation;
    if (const Concat* concat = node.as<Concat>()) return assemble(node, concat->axis);
    if (const View* view = node.as<View>()) {
      auto strides = view->apply(node, strides_of(node.inputs[0]));
      if (!strides && !is_final_ && regroups_inner_channels(node))
        return reshape_behind_length(node);
      if (!strides) strides = view->apply(node, copy_input(node, 0, order_before_reshape(node)));
      plan_[node.output()].strides = strides.value();
      return;
    }
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const Value* input = node.inputs[index];
      const layout& strides = strides_of(input);
      const auto order = operation.input_order(node, index);
      if (order && input->packing == nullptr &&
          !rules::is_dense(strides, input->declared(), *order)) {
        copy_input(node, index, *order);
      }
    }
    for (int index = 0; index < std::ssize(node.outputs); ++index) {
      const Value* output = node.outputs[index];
      const auto wanted = operation.output_order(node, index);
      set_order(output, wanted ? *wanted : followed_order(node));
      if (plan_[output].destination != nullptr)
        plan_[output].strides = plan_.strides_in_owner(output);
    }
    for (int index = 0;
         is_final_ && operation.role() == Role::elementwise && index < std::ssize(node.inputs);
         ++index) {
      if (node.inputs[index]->constant) align_constant(node, index, plan_[node.output()].order);
    }
  }

  Graph& graph_;
  Plan& plan_;
  bool is_final_ = false;
};

}  // namespace

dims order_like(const layout& strides, int rank) {
  return order_like(strided_axes(strides, rank), rank);
}

void choose_layouts(Graph& graph, Plan& plan) {
  Layouts layouts(graph, plan);
  layouts.propagate(false);
  place_results(graph, plan);
  layouts.propagate(true);
}

}  // namespace etch::importer
