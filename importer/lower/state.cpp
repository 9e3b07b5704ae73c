// Builds the loads and stores of --state variables, including growing caches and quantised states.
#include "lower/state.hpp"

#include <algorithm>

#include "graph/quantised.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

Value* as_held(Builder& b, const Port& state, Value* value) {
  return is_integral(value->type) && state.scale
             ? about_zero_point(b, value, state.scale->zero_point)
             : value;
}

Value* requantised(Builder& b, Value* value, const PortScale& from, const PortScale& to) {
  if (size_of(value->type) > 1) {
    Value* centred =
        b.subtract(b.cast(value, DType::float32), static_cast<double>(from.zero_point));
    Value* steps = b.map(Fn::round, {b.divide(b.multiply(centred, from.scale), to.scale)});
    return b.cast(b.add(steps, static_cast<double>(to.zero_point)), value->type);
  }
  // A later rewrite turns this Dequantise and Quantise pair into a lookup table.
  const bool flips = value->type == DType::uint8;
  const auto signed_form = [&](const PortScale& by) {
    return per_tensor({by.scale, static_cast<std::int32_t>(by.zero_point - (flips ? 128 : 0))});
  };
  Value* real =
      b.add_node(Dequantise{}, {b.typed(flips ? b.flip_sign(value) : value, signed_form(from))},
                 {DType::float32, value->shape});
  Value* bytes = b.add_node(Quantise{}, {real}, {DType::int8, value->shape, signed_form(to)});
  return flips ? b.flip_sign(bytes) : bytes;
}

// Traces views and concatenations. For each element of `tensor`, gives its index in `state`, or -1.
// Empty if no element comes from the state.
std::optional<Constant> elements_of_state(const Value* tensor, const Value* state, int depth = 0) {
  if (!tensor->is_static() || tensor->producer == nullptr || depth > most_nested_views) return {};
  const Integers shape = tensor->static_shape();
  if (tensor == state)
    return Constant::from(DType::int32, shape, sequence(0, checked_count(shape)));
  const Node& node = *tensor->producer;
  if (const auto* view = node.as<View>()) {
    const auto whole = elements_of_state(node.inputs[0], state, depth + 1);
    const Slice* slice = node.as<Slice>();
    if (!whole || (slice != nullptr && !slice->start.is_constant())) return {};
    return whole->strided(
        shape, view->apply(node, {whole->strides()}).value().strides,
        slice != nullptr ? slice->start.constant() * whole->strides()[slice->axis] : 0);
  }
  if (node.as<Concat>() == nullptr) return {};
  std::vector<Constant> parts;
  bool has_any = false;
  for (const Value* part : node.inputs) {
    if (!part->is_static()) return {};
    const auto own = elements_of_state(part, state, depth + 1);
    has_any = has_any || own;
    parts.push_back(own.value_or(Constant::from(DType::int32, {}, Integers{-1})
                                     .strided(part->static_shape(), {part->rank()})));
  }
  if (!has_any) return {};
  return concatenated(parts, node.as<Concat>()->axis, {DType::int32, tensor->shape});
}

}  // namespace

Value* about_zero_point(Builder& b, Value* stored, std::int64_t zero_point) {
  if (zero_point == 0 && !stored->varies) return stored;
  return b.map(Fn::bitwise_xor, {stored, static_cast<double>(zero_point)});
}

// `Builder::slice` would drop a slice that covers the whole variable, but the variable may grow
// later.
Value* States::part_of_state(Value* variable, int axis, const Extent& count) const {
  TensorType part = *variable;
  part.shape[axis] = count;
  return b_.add_node(Slice(axis, 0, 1), {variable}, part);
}

Value* States::read(Port state, const TensorType& type) {
  Graph& graph = b_.graph();
  Value* held = state.value = b_.variable(
      Variable::Kind::state, {type.type, to_shape(to_integers(bounds_of(type.declared())))});
  graph.states.push_back(state);
  if (!type.is_static()) {
    const auto axis = static_cast<int>(std::ranges::find_if_not(type.shape, &Extent::is_constant) -
                                       type.shape.begin());
    if (bounded_count(type.declared()) > 1)
      refuse("--state {} is {}, but only one of its extents may vary", state.name, type.text());
    const auto is_own = [&](const auto& symbol) { return Extent(symbol) == type.shape[axis]; };
    auto length = std::ranges::find_if(lengths_, is_own, &Length::symbol);
    if (length == lengths_.end()) {
      length = lengths_.insert(length, {*std::ranges::find_if(graph.given_sizes, is_own),
                                        b_.variable(Variable::Kind::state, {DType::int32, {}})});
      graph.states.push_back({length->symbol->name, length->kept});
    }
    growing_[state.name] = {axis, length - lengths_.begin()};
    held = part_of_state(held, axis, type.shape[axis]);
  }
  Value* loaded = b_.load(held);
  if (is_integral(type.type) && size_of(type.type) <= 2 && !state.scale)
    mixed_.push_back({state.value, loaded});
  return as_held(b_, state, loaded);
}

void States::settle_lengths() {
  Graph& graph = b_.graph();
  for (const auto& [symbol, kept, next] : lengths_) {
    const bool is_given = std::ranges::any_of(graph.inputs, [&](const Port& input) {
      return std::ranges::count(input.value->shape, Extent(symbol)) > 0;
    });
    if (is_given) {
      b_.require_equal(Extent(symbol),
                       b_.read_size(kept, "kept " + symbol->name,
                                    {0, std::numeric_limits<std::int32_t>::max()}, true),
                       symbol->name + " must be the length of the state");
    } else {
      std::erase(graph.given_sizes, symbol);
      Builder(graph, *std::next(kept->producer->position)).add_statement(SetSize(symbol), {kept});
    }
  }
}

void States::write(const std::string& name, const Port& next) {
  const auto state = std::ranges::find(b_.graph().states, name, &Port::name);
  if (state == b_.graph().states.end())
    refuse("--state names {:?}, which is not an input of the model", name);
  Value* value = next.value;
  Value* destination = state->value;
  if (const auto found = growing_.find(name);
      found != growing_.end() && value->rank() == destination->rank()) {
    const auto [axis, index] = found->second;
    const Extent& length = value->shape[axis];
    if (!provably_equal(length, lengths_[index].next.value_or(length)))
      refuse("--state {}={}: states that share {} have to grow alike", name, next.name,
             lengths_[index].symbol->name);
    lengths_[index].next = length;
    destination->shape[axis] = std::max(destination->shape[axis].constant(), length.bound());
    destination = part_of_state(destination, axis, length);
  }
  if (value->type != destination->type || value->shape != destination->shape) {
    refuse(
        "--state {}={} needs one type and shape, but they are {} and {}. A cache may grow along an "
        "axis that --max bounds",
        name, next.name, state->value->text(), value->text());
  }
  if (is_integral(value->type) && state->scale && next.scale && state->scale != next.scale) {
    if (!(state->scale->scale > 0 && next.scale->scale > 0))
      refuse("--state {}={} needs scales that are equal or positive", name, next.name);
    value = requantised(b_, value, *next.scale, *state->scale);
  }
  stores_.emplace_back(destination, as_held(b_, *state, value));
}

void States::note_zero_point(const Value* tensor, std::int64_t zero_point) {
  for (Mixed& state : mixed_) {
    if (tensor == nullptr || tensor->type != state.loaded->type || zero_point == 0) continue;
    if (!state.loaded->is_static() && beneath_views(tensor) == state.loaded)
      refuse("--state {}: its parts have different scales, so it needs a fixed shape",
             state.variable->name);
    const auto elements = elements_of_state(tensor, state.loaded);
    if (!elements) continue;
    state.zero_points.resize(state.loaded->count().constant());
    for (const std::int64_t element : elements->integers()) {
      if (element >= 0) state.zero_points[element] = zero_point;
    }
  }
}

void States::start_at_zero_points(const Mixed& state) {
  Value* loaded = state.loaded;
  Builder first(b_.graph(), *std::next(loaded->producer->position));
  const bool is_uniform = std::ranges::count(state.zero_points, state.zero_points.front()) ==
                          std::ssize(state.zero_points);
  Value* zeros = first.constant(Constant::from(
      loaded->type, is_uniform ? Integers{} : loaded->static_shape(), state.zero_points));
  const std::vector<Node*> readers = loaded->users;
  Value* held = first.map(Fn::bitwise_xor, {loaded, zeros});
  held->quantisation = std::exchange(loaded->quantisation, nullptr);
  for (Node* reader : readers)
    reader->set_input(std::ranges::find(reader->inputs, loaded) - reader->inputs.begin(), held);
  for (auto& [destination, value] : stores_) {
    if (value == loaded) value = held;
    if (destination == state.variable) value = b_.map(Fn::bitwise_xor, {value, zeros});
  }
}

void States::commit() {
  for (const Mixed& state : mixed_) {
    if (!state.zero_points.empty()) start_at_zero_points(state);
  }
  for (const Length& length : lengths_)
    stores_.emplace_back(length.kept, b_.sizes({length.next.value()}, {}, DType::int32));
  for (const auto& [destination, value] : stores_) b_.store(destination, value);
}

}  // namespace etch::importer
