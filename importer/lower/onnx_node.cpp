// Checked access to an ONNX node's inputs and attributes, with errors that say how to fix them.
#include "lower/onnx_node.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/limits.hpp"
#include "graph/elementwise.hpp"
#include "load/standard_body.hpp"
#include "lower/walker.hpp"

namespace etch::importer {

namespace {

// "--const a=VALUE --const b=VALUE", for the model's inputs whose data reaches `values`.
std::string pinning_options(const Graph& graph, Values pending) {
  std::unordered_set<const Value*> seen;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !seen.insert(value).second || value->producer == nullptr) continue;
    pending.insert(pending.end(), value->producer->inputs.begin(), value->producer->inputs.end());
  }
  std::vector<std::string> options;
  for (const Port& input : graph.inputs) {
    if (seen.contains(input.value)) options.push_back(fmt::format("--const {}=VALUE", input.name));
  }
  return fmt::to_string(fmt::join(options, " "));
}

}  // namespace

OnnxNode::OnnxNode(Walker& walker, const Scope& scope, const source::Node& node, Values inputs)
    : builder(walker.builder()),
      walker_(walker),
      scope_(scope),
      node_(node),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size()) {}

std::string OnnxNode::input_label(int index) const {
  const bool named = node_.signature != nullptr && index < std::ssize(node_.signature->inputs);
  return named ? fmt::format("input {} ({})", index, node_.signature->inputs[index].name)
               : fmt::format("input {}", index);
}

Value* OnnxNode::optional_input(int index) const {
  return index < std::ssize(inputs_) ? inputs_[index] : nullptr;
}

const Request& OnnxNode::request() const { return walker_.request(); }

Value* OnnxNode::input(int index) const {
  if (optional_input(index) == nullptr) refuse("{} is missing", input_label(index));
  return inputs_[index];
}

const Constant& OnnxNode::constant_input(int index) const {
  Value* value = input(index);
  if (value->constant) return *value->constant;
  if (builder.graph().symbols.empty() && pinning_options(builder.graph(), {value}).empty()) {
    refuse(
        "{} has to be constant, but it comes from an operator that etch does not fold, or is past "
        "the limit on folding: store it in the model",
        input_label(index));
  }
  refuse("{} has to be constant, but is known only at run time: pin it with {}", input_label(index),
         how_to_pin(index));
}

std::string OnnxNode::how_to_pin(int index) const {
  const std::string options = pinning_options(builder.graph(), {input(index)});
  return options.empty() ? "--dim NAME=N, since it depends on a size that varies" : options;
}

std::optional<std::int64_t> OnnxNode::optional_capacity() const {
  return walker_.request().capacity;
}

std::int64_t OnnxNode::capacity(const Values& causes) const {
  if (const auto given = optional_capacity()) return *given;
  const std::string options = pinning_options(builder.graph(), causes);
  refuse(
      "the size of the result depends on run-time data and has no bound: give it a capacity with "
      "--max N{}",
      options.empty() ? "" : ", or pin the data with " + options);
}

std::vector<Extent> OnnxNode::sizes_input(int index, std::int64_t lowest,
                                          std::optional<std::int64_t> highest,
                                          bool saturates) const {
  // Pad takes two for each axis.
  if (const std::int64_t count = input(index)->count().bound(); count > std::int64_t{2} * max_rank)
    refuse("{} has {} entries, too many for a tensor's axes: the limit is {} axes",
           input_label(index), count, max_rank);
  return read_sizes(index, lowest, highest, saturates);
}

std::vector<Extent> OnnxNode::lengths_input(int index, std::int64_t highest) const {
  if (const std::int64_t count = input(index)->count().bound(); count > limits::list_items)
    refuse("{} has {} entries, and the limit is {}", input_label(index), count, limits::list_items);
  return read_sizes(index, 0, highest, false);
}

std::vector<Extent> OnnxNode::read_sizes(int index, std::int64_t lowest,
                                         std::optional<std::int64_t> highest,
                                         bool saturates) const {
  std::vector<Extent> sizes;
  // A shape is often a Concat of known and unknown parts. Only the unknown ones are read at run
  // time.
  const auto collect = [&](const auto& self, Value* value) -> void {
    const Node* producer = value->producer;
    if (value->constant) {
      std::ranges::copy(value->constant->integers(), std::back_inserter(sizes));
    } else if (value->sizes) {
      std::ranges::copy(*value->sizes, std::back_inserter(sizes));
    } else if (made_by<Concat>(value) != nullptr && value->rank() == 1) {
      for (Value* part : producer->inputs) self(self, part);
    } else if (made_by<Cast>(value) != nullptr && value->type == DType::int64 &&
               producer->inputs[0]->type == DType::int32) {
      self(self, producer->inputs[0]);
    } else {
      const Interval range{lowest, highest ? *highest : capacity({value})};
      Value* list = builder.reshape(value, {value->count()});
      for (std::int64_t at = 0; at < value->count().constant(); ++at) {
        const std::string name =
            value->count() == 1 ? value->name : fmt::format("{}[{}]", value->name, at);
        sizes.push_back(builder.read_size(builder.slice(list, 0, at, 1), name, range, saturates));
      }
    }
  };

  collect(collect, input(index));
  return sizes;
}

bool OnnxNode::has(std::string_view name) const { return node_.attributes.contains(name); }

template <class T>
T OnnxNode::attribute(std::string_view name, std::optional<T> fallback) {
  ignore(name);
  const source::Attributes& from =
      has(name) || node_.signature == nullptr ? node_.attributes : node_.signature->defaults;
  const auto found = from.find(name);
  if (found == from.end()) {
    if (!fallback) refuse("the attribute {} is missing", name);
    return *fallback;
  }
  if (!std::holds_alternative<T>(found->second))
    refuse("the attribute {} has the wrong type", name);
  return std::get<T>(found->second);
}

std::int64_t OnnxNode::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  return attribute(name, fallback);
}
float OnnxNode::real(std::string_view name, std::optional<float> fallback) {
  return attribute(name, fallback);
}
std::string OnnxNode::text(std::string_view name, std::optional<std::string> fallback) {
  return attribute(name, std::move(fallback));
}
Integers OnnxNode::integers(std::string_view name, std::optional<Integers> fallback) {
  return attribute(name, std::move(fallback));
}
std::vector<float> OnnxNode::reals(std::string_view name,
                                   std::optional<std::vector<float>> fallback) {
  return attribute(name, std::move(fallback));
}
std::vector<std::string> OnnxNode::texts(std::string_view name,
                                         std::optional<std::vector<std::string>> fallback) {
  return attribute(name, std::move(fallback));
}
Constant OnnxNode::tensor(std::string_view name) {
  return attribute<source::Tensor>(name, {}).get();
}
std::shared_ptr<const source::Graph> OnnxNode::subgraph(std::string_view name) {
  return attribute<std::shared_ptr<const source::Graph>>(name, {});
}

std::string OnnxNode::choice(std::string_view name, const std::vector<std::string>& allowed) {
  std::string chosen = text(name, allowed.front());
  if (std::ranges::count(allowed, chosen) == 0) {
    refuse("{} = {:?} is not supported; it can be {}", name, chosen, fmt::join(allowed, ", "));
  }
  return chosen;
}

std::optional<Integers> OnnxNode::attribute_or_input(std::string_view name, int index) {
  if (has(name)) return integers(name);
  if (optional_input(index) == nullptr) return std::nullopt;
  return input(index)->count() == 0 ? Integers{} : constant_input(index).integers();
}

void OnnxNode::set_output(int index, Value* value) {
  if (index < output_count()) outputs_[index] = value;
}

void OnnxNode::set_outputs(const Values& values) {
  for (int index = 0; index < std::ssize(values); ++index) set_output(index, values[index]);
}

LoweringWork& OnnxNode::work() const { return walker_.work(); }

Values OnnxNode::run(const source::Graph& graph, const Values& arguments) {
  return walker_.run_subgraph(graph, scope_, arguments);
}

void OnnxNode::expand_standard_body(const Values& inputs) {
  std::vector<std::optional<source::Declaration>> types;
  for (const Value* value : inputs) {
    auto& type = types.emplace_back();
    if (value == nullptr) continue;
    type = {"", static_cast<std::int64_t>(value->type), std::vector<source::Dimension>{}};
    for (const Extent& extent : value->shape) {
      type->shape->push_back(extent.is_constant() ? source::Dimension(extent.constant()) : "");
    }
  }
  outputs_ = walker_.run_function(standard_body(node_, types), node_, scope_, inputs);
  for (const auto& [name, value] : node_.attributes) ignore(name);
}

void OnnxNode::check_attributes_were_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) refuse("the attribute {:?} is not supported here", name);
  }
}

}  // namespace etch::importer
