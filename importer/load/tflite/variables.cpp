// Tracks each variable's current value, and writes the states and their initial values at the end.
#include "load/tflite/variables.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer::tflite {

Variables::Variable& Variables::declare(const std::string& key, const Tensor& tensor) {
  auto found = all_.find(key);
  if (found == all_.end())
    found = all_.emplace(key, Variable{tensor, w_.fresh(key + "/start")}).first;
  const Tensor& like = found->second.like;
  if (like.type() != tensor.type() || checked_count(like.shape) != checked_count(tensor.shape)) {
    refuse("the variable {:?} is both {}{} and {}{}", key, like.type(), like.shape, tensor.type(),
           tensor.shape);
  }
  return found->second;
}

Name Variables::read(const std::string& key, const Tensor& tensor) {
  declare(key, tensor);
  if (is_initialising) refuse("the variable {:?} is read while the variables are initialised", key);
  return current(key);
}

Name Variables::current(const std::string& key) {
  if (assigned.contains(key)) return assigned.at(key);
  all_.at(key).is_read = true;
  return all_.at(key).start;
}

void Variables::assign(const std::string& key, const Tensor& tensor, const Name& value) {
  Variable& variable = declare(key, tensor);
  if (!is_initialising) {
    assigned[key] = value;
    return;
  }
  if (variable.is_read || assigned.contains(key))
    refuse("the variable {:?} is initialised after it is used", key);
  const auto zero = static_cast<double>(variable.like.zero());
  variable.initial = tensor.data && tensor.data->get().is_all(zero) ? "" : value;
}

Name Variables::add_state(const std::string& key, const Tensor& like, const Name& next) {
  const Integers order = is_image(like) ? Integers{0, 3, 1, 2} : sequence(0, like.rank());
  const Name input = w_.fresh(key + "/kept");
  const Name output = w_.rename(w_.transpose(next, order), w_.fresh(key + "/next"));
  Tensor held = like;
  held.signature.clear();
  std::ranges::transform(order, held.shape.begin(), [&](auto axis) { return like.shape[axis]; });
  w_.model.graph.inputs.push_back(held.declared_as(input));
  w_.model.graph.outputs.push_back(held.declared_as(output));
  w_.model.states[input] = output;
  // Nothing reads these two. They state the zero point at which the state starts, and that its
  // bytes are stored as they are.
  if (is_integral(like.type()) && size_of(like.type()) <= 2) {
    const Quantisation by{{like.is_quantised() ? like.quantisation.scales.front() : 1},
                          {like.zero()}};
    for (const Name& port : {input, output}) w_.dequantise(port, like.type(), by);
  }
  return is_image(like) ? w_.transpose(input, {0, 2, 3, 1}) : input;
}

void Variables::finish() {
  std::vector<source::Node>& nodes = w_.model.graph.nodes;
  const auto others = std::ssize(nodes);
  Name has_run;
  for (const auto& [key, variable] : all_) {
    if (!variable.is_read) continue;
    w_.set_label(key);
    const Tensor& like = variable.like;
    const auto initial = [&] {
      const Name given = variable.initial.empty()
                             ? w_.scalar(like.type(), static_cast<double>(like.zero()))
                             : variable.initial;
      return w_.add("Expand", {given, w_.list(like.shape)});
    };
    Name start = assigned.contains(key) ? add_state(key, like, assigned.at(key)) : initial();
    // A state always starts at zero. For other initial values, an extra flag marks the first call.
    if (assigned.contains(key) && !variable.initial.empty()) {
      if (has_run.empty()) {
        Tensor flag;
        flag.element_type = static_cast<std::int64_t>(DType::boolean);
        has_run = add_state("has_run", flag, w_.scalar(DType::boolean, 1));
      }
      start = w_.add("Where", {has_run, start, initial()});
    }
    w_.rename(start, variable.start);
  }
  // At the front, these leave the order of the other nodes as the file has it.
  std::ranges::rotate(nodes, nodes.begin() + others);
}

}  // namespace etch::importer::tflite
