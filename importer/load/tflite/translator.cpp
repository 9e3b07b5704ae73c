// Walks a file's subgraphs, calls each operator's entry, and declares the model's inputs and
// outputs.
#include "load/tflite/translator.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace etch::importer::tflite {
namespace {

const Entry* find_entry(const Operator& op) {
  static const std::map<std::string_view, Entry> table = [] {
    std::map<std::string_view, Entry> all;
    for (const auto family : {arithmetic_entries, movement_entries, layer_entries,
                              recurrent_entries, control_entries}) {
      for (const Entry& entry : family()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  const auto found = table.find(op.name);
  return op.is_custom || found == table.end() ? nullptr : &found->second;
}

bool takes_images(const Operator& op) {
  const Entry* entry = find_entry(op);
  return entry != nullptr && entry->layout == Layout::channels_first;
}

}  // namespace

source::Model read_model(std::string_view bytes, const SignatureFinder& find_signature) {
  return Translator(read_subgraphs(bytes), find_signature).translate();
}

Translator::Translator(std::vector<Subgraph> subgraphs, const SignatureFinder& find_signature)
    : writer(find_signature),
      variables(writer, std::ranges::any_of(subgraphs.front().operators, takes_images)),
      subgraphs_(std::move(subgraphs)) {}

const Subgraph& Translator::subgraph(int index) const {
  if (index < 0 || index >= std::ssize(subgraphs_))
    refuse("the file has no subgraph {}, so it is damaged", index);
  return subgraphs_[index];
}

Name Translator::name_for(const Tensor& tensor) {
  if (auto reserved = reserved_.extract(&tensor)) return reserved.mapped();
  return writer.fresh(tensor.name.empty() ? "tensor" : tensor.name);
}

const std::string& Translator::variable_key(const Tensor& tensor) {
  if (!keys_.contains(&tensor)) keys_[&tensor] = writer.fresh(tensor.name + "/variable");
  return keys_.at(&tensor);
}

Name Translator::value_of(const Scope& scope, int index) {
  const Tensor& tensor = scope.graph.tensors[index];
  if (const auto found = scope.values.find(index); found != scope.values.end())
    return found->second;
  if (tensor.is_variable) return variables.read(variable_key(tensor), tensor);
  if (!tensor.data) refuse("the tensor {:?} is read before anything makes it", tensor.name);
  if (!constants_.contains(&tensor)) {
    writer.model.graph.initializers[constants_[&tensor] = name_for(tensor)] = *tensor.data;
    if (tensor.data->value) writer.model.stored_elements += tensor.data->value->count();
  }
  return constants_.at(&tensor);
}

Names Translator::call(const Subgraph& graph, const Names& arguments) {
  if (++depth_ > limits::nesting)
    refuse("subgraphs are nested more than {} deep, or one calls itself", limits::nesting);
  if (arguments.size() != graph.inputs.size())
    refuse("a subgraph takes {} inputs, but is given {}", graph.inputs.size(), arguments.size());
  writer.charge(1 + arguments.size() + graph.outputs.size() + graph.operators.size());
  Scope scope{graph};
  for (std::size_t index = 0; index < arguments.size(); ++index)
    scope.values[graph.inputs[index]] = arguments[index];
  for (const Operator& op : graph.operators) {
    writer.charge((op.inputs.size() + op.outputs.size()) / 8);
    // Mark images in advance, so that the operator that produces one, often a PAD, is
    // channels-first too.
    const std::size_t image = op.name == "TRANSPOSE_CONV" ? 2 : 0;
    if (takes_images(op) && image < op.inputs.size() && op.inputs[image] >= 0)
      scope.images.insert(op.inputs[image]);
  }
  const std::string caller = writer.label();
  for (const Operator& op : graph.operators) {
    const std::string& result = op.outputs.empty() ? "" : graph.tensors[op.outputs.front()].name;
    const std::string label = result.empty() ? op.name : result;
    writer.set_label(label);
    const Entry* entry = find_entry(op);
    try {
      Operation operation(*this, scope, op, entry ? entry->layout : Layout::channels_last);
      entry != nullptr ? entry->translate(operation) : pass_on(operation, op);
    } catch (const Refusal& refusal) {
      refuse("operator {:?} ({:?}): {}", label, op.name, refusal.what());
    }
  }
  writer.set_label(caller);
  Names results;
  for (const int index : graph.outputs) results.push_back(value_of(scope, index));
  --depth_;
  return results;
}

source::Model Translator::translate() {
  const Subgraph& main = subgraphs_.front();
  source::Graph& graph = writer.model.graph;
  // Names in a file may be missing or repeated. Inputs and outputs have the first claim to theirs.
  const auto reserve = [&](std::int64_t index) {
    const Tensor& tensor = main.tensors[index];
    if (!reserved_.contains(&tensor))
      reserved_[&tensor] =
          writer.fresh(tensor.name.empty() ? fmt::format("tensor_{}", index) : tensor.name);
  };
  std::ranges::for_each(main.inputs, reserve);
  std::ranges::for_each(main.outputs, reserve);
  std::ranges::for_each(sequence(0, std::ssize(main.tensors)), reserve);

  const auto declare = [&](const Tensor& port, const Name& name) {
    // Nothing reads this node. It states the port's scale, which the generated header gives.
    writer.set_label(name);
    if (port.quantisation.scales.size() == 1)
      writer.dequantise(name, port.type(), port.quantisation);
    return port.declared_as(name);
  };
  Names inputs;
  for (const int index : main.inputs) {
    inputs.push_back(name_for(main.tensors[index]));
    graph.inputs.push_back(declare(main.tensors[index], inputs.back()));
  }
  const Names outputs = call(main, inputs);
  for (std::size_t index = 0; index < outputs.size(); ++index)
    graph.outputs.push_back(declare(main.tensors[main.outputs[index]], outputs[index]));
  variables.finish();
  return std::move(writer.model);
}

}  // namespace etch::importer::tflite
