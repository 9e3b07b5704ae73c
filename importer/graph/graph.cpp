// Tensor types, and the edits of a graph that keep each value's list of users up to date.
#include "graph/graph.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operation.hpp"

namespace etch::importer {
namespace {

void forget_use(Value* value, const Node* user) {
  // Search from the back, since the newest users are usually the first to be removed.
  const auto found = std::find(value->users.rbegin(), value->users.rend(), user);
  value->users.erase(std::next(found).base());
}

}  // namespace

bool TensorType::is_static() const { return std::ranges::all_of(shape, &Extent::is_constant); }

Extent TensorType::count() const {
  Extent product = 1;
  for (const Extent& extent : shape) product = product * extent;
  return product;
}

Integers TensorType::static_shape() const {
  Integers extents;
  for (const Extent& extent : shape) extents.push_back(extent.constant());
  return extents;
}

dims TensorType::declared() const {
  dims extents;
  for (const Extent& extent : shape) {
    extents.push_back(extent.is_constant() ? extent.constant() : upto(extent.bound()));
  }
  return extents;
}

std::string TensorType::text() const {
  std::vector<std::string> extents;
  for (const Extent& extent : shape) {
    extents.push_back(extent.is_constant() || extent.is_endless()
                          ? extent.text()
                          : fmt::format("{} <= {}", extent, extent.bound()));
  }
  return fmt::format("{}[{}]", type, fmt::join(extents, ", "));
}

std::string Quantisation::text() const {
  const std::string width = bits == 0 ? "" : fmt::format("{} bits, ", bits);
  if (is_per_tensor())
    return fmt::format("{}{} * (q - {})", width, static_cast<float>(scales[0]), zero_points[0]);
  return block == 0 ? fmt::format("{}per axis {}", width, axis)
                    : fmt::format("{}per {} of axis {}", width, block, axis);
}

bool provably_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Extent& x, const Extent& y) {
    // A static extent and a bounded one are different types, even where their values agree.
    return x.is_constant() == y.is_constant() && provably_equal(x, y);
  });
}

void Node::set_inputs(Values values) {
  for (Value* input : inputs) forget_use(input, this);
  inputs = std::move(values);
  for (Value* input : inputs) input->users.push_back(this);
}

void Node::set_input(std::size_t index, Value* value) {
  forget_use(inputs[index], this);
  inputs[index] = value;
  value->users.push_back(this);
}

std::vector<Symbol*> symbols_of(const Node& node) {
  Attributes all = node.operation->attributes();
  for (const Value* output : node.outputs) {
    for (const Extent& size : output->shape) all.push_back({"size", size});
    for (const Extent& size : output->sizes.value_or(Shape{})) all.push_back({"size", size});
  }
  return symbols_in(all);
}

void Graph::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  for (Node* user : std::exchange(old->users, {})) {
    *std::ranges::find(user->inputs, old) = replacement;
    replacement->users.push_back(user);
  }
  if (replacement->id > old->id) replacement->name = old->name;
}

void Graph::erase(Node& node) {
  node.set_inputs({});
  for (Value* output : node.outputs) output->producer = nullptr;
  nodes.erase(node.position);
}

void Graph::copy_to(Graph& copy) const {
  copy.values = values;
  for (Value& value : copy.values) value.users.clear();
  const auto twin = [&](const Value* value) { return &copy.values[value->id]; };
  for (const Node& node : nodes) {
    Node& added = copy.nodes.emplace_back(node);
    added.position = std::prev(copy.nodes.end());
    for (Value*& input : added.inputs) input = twin(input);
    added.set_inputs(std::exchange(added.inputs, {}));
    for (Value*& output : added.outputs) (output = twin(output))->producer = &added;
  }
  for (const auto ports : {&Graph::inputs, &Graph::outputs, &Graph::states}) {
    copy.*ports = this->*ports;
    for (Port& port : copy.*ports) port.value = twin(port.value);
  }
  copy.symbols = symbols;
  copy.given_sizes = given_sizes;
  copy.stream = stream;
  copy.has_weights_file = has_weights_file;
  if (counters != nullptr) copy.counters = twin(counters);
  copy.stored_elements = stored_elements;
  copy.made_elements = made_elements;
}

}  // namespace etch::importer
