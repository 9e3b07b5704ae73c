// Unstacks input files into calls, and stacks the calls' outputs again.
#include "cli/calls.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {

namespace {

Constant item_of(const Constant& stack, std::int64_t index) {
  Constant item(stack.type(), Integers(stack.shape().begin() + 1, stack.shape().end()));
  const std::span<std::byte> bytes = item.writable<std::byte>();
  std::ranges::copy(stack.bytes().subspan(index * bytes.size(), bytes.size()), bytes.begin());
  return item;
}

Constant stack_of(const std::vector<Outputs>& calls, std::size_t output, const std::string& name) {
  const Constant& first = calls.front()[output];
  Integers shape = first.shape();
  shape.insert(shape.begin(), std::ssize(calls));
  Constant stack(first.type(), shape);
  auto next = stack.writable<std::byte>().begin();
  for (const Outputs& call : calls) {
    if (call[output].shape() != first.shape()) {
      refuse("the output {:?} cannot be stacked: it is {} in call 1 and {} in call {}", name,
             first.shape(), call[output].shape(), &call - calls.data() + 1);
    }
    next = std::ranges::copy(call[output].bytes(), next).out;
  }
  return stack;
}

std::optional<std::size_t> rank_of(const std::string& input, const Request& request,
                                   const source::Model& model) {
  if (request.shapes.contains(input)) return request.shapes.at(input).size();
  const auto found = std::ranges::find(model.graph.inputs, input, &source::Declaration::name);
  if (found == model.graph.inputs.end() || !found->shape) return std::nullopt;
  return found->shape->size();
}

}  // namespace

Calls::Calls(Request& request, const source::Model& model) {
  if (request.states.empty() || !request.streams.empty()) return;
  std::vector<std::string> unnamed = remaining_inputs(model, request);
  std::erase_if(unnamed, [&](const std::string& name) {
    return request.states.contains(name) || request.constants.contains(name) ||
           std::ranges::count(request.samples, name, &Request::Sample::input) > 0;
  });
  auto next = unnamed.begin();
  std::string first_file;
  for (Request::Sample& sample : request.samples) {
    if (sample.input.empty() && next != unnamed.end()) sample.input = *next++;
    const Integers shape = sample.data.shape();
    if (shape.empty() || rank_of(sample.input, request, model) != shape.size() - 1) continue;
    if (shape[0] == 0) refuse("{} is {}, which is a stack of no calls", sample.file, shape);
    if (stacked_.empty()) first_file = sample.file;
    if (!stacked_.empty() && shape[0] != count_)
      refuse("{} holds {} calls, but {} holds {}", sample.file, shape[0], first_file, count_);
    count_ = shape[0];
    stacked_.emplace(sample.input, std::exchange(sample.data, item_of(sample.data, 0)));
  }
}

CallSequence Calls::sequence(const Compilation& compilation) const {
  const Imported& model = compilation.imported;
  if (model.graph.stream) return calls_of_stream(model.graph, model.samples);
  std::vector<Inputs> calls(count_, model.samples);
  for (const auto& [name, stack] : stacked_) {
    for (std::int64_t index = 0; index < count_; ++index)
      calls[index].insert_or_assign(name, item_of(stack, index));
  }
  return {calls, std::nullopt};
}

Outputs Calls::execute(const Compilation& compilation, const ToolOptions& options) const {
  if (compilation.imported.graph.stream)
    return execute_stream(*compilation.interface, compilation.imported.samples, options);
  Execution execution =
      importer::execute(*compilation.interface, sequence(compilation).calls, options);
  if (stacked_.empty()) return std::move(execution.calls.front());
  Outputs outputs;
  for (const Port& port : compilation.imported.graph.outputs)
    outputs.push_back(stack_of(execution.calls, outputs.size(), port.name));
  return outputs;
}

void refuse_missing_inputs(const Imported& model) {
  for (const Port& input : model.graph.inputs) {
    if (!model.samples.contains(input.name)) {
      refuse("no file is given for the input {:?}, {}: add {}=FILE", input.name,
             input.value->text(), input.name);
    }
  }
}

}  // namespace etch::importer
