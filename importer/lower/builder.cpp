// The core of the Builder: adding nodes, constants, variables and control flow.
#include "lower/builder.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "graph/container.hpp"

namespace etch::importer {

namespace {

SharedQuantisation quantisation_of(const Node& node, const TensorType& stated) {
  const Operation::Quantises rule = node.operation->quantises();
  if (rule != Operation::Quantises::as_inputs)
    return rule == Operation::Quantises::as_stated && is_integral(stated.type) ? stated.quantisation
                                                                               : nullptr;
  const SharedQuantisation& first = node.inputs.front()->quantisation;
  const auto agrees = [&](const Value* input) {
    return same_quantisation(input->quantisation, first);
  };
  return first && first->is_per_tensor() && std::ranges::all_of(node.inputs, agrees) ? first
                                                                                     : nullptr;
}

}  // namespace

Builder::Builder(Graph& graph)
    : graph_(graph), position_(graph.nodes.end()), subexpressions_(std::in_place) {}

Builder::Builder(Graph& graph, Node& node)
    : graph_(graph), position_(node.position), origins_(node.origins), region_(node.region) {
  if (!node.outputs.empty()) name_ = node.output()->name;
}

void Builder::set_origin(const Origin* origin, std::string name) {
  origins_.assign(origin != nullptr ? 1 : 0, origin);
  name_ = std::move(name);
}

Value* Builder::new_value(const TensorType& type) {
  Integers bounds;
  for (const Extent& extent : type.shape) {
    // A streamed tensor never exists whole, so its length does not count toward the size limit.
    bounds.push_back(extent.is_constant()  ? extent.constant()
                     : extent.is_endless() ? 1
                                           : extent.bound());
  }
  checked_count(bounds);
  Value& value = graph_.values.emplace_back();
  static_cast<TensorType&>(value) = type;
  value.id = static_cast<int>(graph_.values.size()) - 1;
  value.name = name_;
  // Scalar indices and flags are part of the network's structure, so a weights file cannot change
  // them.
  value.varies = graph_.has_weights_file &&
                 (type.rank() > 0 || (type.type != DType::int64 && type.type != DType::boolean));
  value.origin = origins_.empty() ? nullptr : origins_.back();
  return &value;
}

Value* Builder::constant(Constant elements) {
  if (!elements.shares_elements()) charge(elements.count());
  Value* value = new_value({elements.type(), to_shape(elements.shape())});
  value->constant = std::move(elements);
  return value;
}

Value* Builder::scalar(DType type, double number) {
  return constant(Constant::from(type, {}, std::vector{number}));
}

Value* Builder::integers(const Integers& list) {
  return constant(Constant::from(DType::int64, {std::ssize(list)}, list));
}

void Builder::require_room(std::int64_t elements) const {
  const std::int64_t most = limits::made_elements(graph_.stored_elements);
  if (elements <= most - graph_.made_elements) return;
  refuse("with those for {:?}, the constants that etch works out pass the limit of {} elements",
         name_, most);
}

void Builder::charge(std::int64_t elements) {
  require_room(elements);
  graph_.made_elements += elements;
}

bool Builder::may_fold(const TensorType& result) const {
  if (!result.is_static()) return false;
  const std::int64_t count = checked_count(result.static_shape());
  // Small tensors may be shapes, which always have to fold, so they are exempt from the budget.
  return count <= limits::list_items ||
         graph_.made_elements + count <= limits::folded_elements(graph_.stored_elements);
}

Values Builder::add_node(std::shared_ptr<const Operation> operation, Values inputs,
                         const std::vector<TensorType>& outputs) {
  if (std::ssize(graph_.nodes) >= 8 * limits::nodes) {
    refuse("the model expands past the limit of {} operations", 8 * limits::nodes);
  }
  Node node{std::move(operation), std::move(inputs), {}, {}, region_, {}};
  for (const TensorType& type : outputs)
    node.outputs.push_back(new_value({type.type, type.shape, quantisation_of(node, type)}));
  const bool pure = !node.operation->has_effects();
  if (pure && std::ranges::all_of(outputs, [](const auto& type) {
        return type.is_static() && type.count() == 0;
      })) {
    for (Value* output : node.outputs)
      output->constant = Constant(output->type, output->static_shape());
    return node.outputs;
  }
  if (pure && subexpressions_ && node.as<WriteSizes>() == nullptr &&
      node.as<Container>() == nullptr) {
    if (const Values* earlier = subexpressions_->find_or_add(node)) return *earlier;
  }
  const auto position = graph_.nodes.insert(position_, std::move(node));
  position->position = position;
  position->origins = origins_;
  position->set_inputs(std::exchange(position->inputs, {}));
  for (Value* output : position->outputs) output->producer = &*position;
  return position->outputs;
}

Value* Builder::variable(Variable::Kind kind, const TensorType& type, std::optional<dims> order) {
  return add_node(Variable(kind, order), {}, type);
}

void Builder::store(Value* destination, Value* value, Store::Effect effect) {
  if (destination->type != value->type)
    refuse("{} cannot be stored as {}", value->text(), destination->text());
  if (destination->count() == 0) return;
  add_statement(Store(effect), {destination, expand(value, destination->shape)});
}

Value* Builder::load(Value* variable) { return add_node(Load{}, {variable}, *variable); }

void Builder::set_size(const std::shared_ptr<Symbol>& symbol, const Extent& value) {
  // Expressions can be fused across this assignment. The caller must make sure that no earlier
  // value in this block has the symbol in its shape.
  SetSize assignment(symbol, value);
  assignment.saturates =
      provably_at_most(symbol->lowest, value) && provably_at_most(value, symbol->highest);
  add_statement(assignment);
}

Extent Builder::named_size(const Extent& size) {
  if (size.symbols().size() < 2) return size;
  const auto symbol = new_symbol(name_ + " length", {max_of(size.range().lowest, 0), size.bound()});
  set_size(symbol, size);
  return Extent(symbol);
}

void Builder::control(Control::Kind kind, const Extent& condition) {
  const Control marker(kind, condition);
  if (subexpressions_ && marker.closes()) subexpressions_->close_block();
  if (subexpressions_ && marker.opens()) subexpressions_->open_block();
  add_statement(marker);
  ++region_;
}

int checked_axis(std::int64_t axis, int rank) {
  if (!rules::is_axis(axis, rank))
    refuse("axis {} is out of range for a tensor of rank {}", axis, rank);
  return rules::from_front(axis, rank);
}

axis_set checked_axes(const Integers& axes, int rank) {
  if (rank > max_rank) refuse("the result would have {} axes, and the limit is {}", rank, max_rank);
  axis_set set = 0;
  for (const std::int64_t axis : axes) {
    if (contains(set, checked_axis(axis, rank))) refuse("the axes {} name one axis twice", axes);
    set |= only(checked_axis(axis, rank));
  }
  return set;
}

Shape part_of(const Shape& shape, int first, int end) {
  if (first < 0 || first > end || end > std::ssize(shape))
    refuse("the shape {} has too few axes", shape);
  return {shape.begin() + first, shape.begin() + end};
}

Extent product_of(const Shape& shape, int first, int end) {
  return TensorType{DType::boolean, part_of(shape, first, end)}.count();
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace etch::importer
