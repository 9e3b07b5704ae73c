// Cuts sequences into chunks, and joins the output chunks again with the stream's delay removed.
#include "cli/sequences.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {
namespace {

// Copies the steps where the two overlap, if step 0 of `to` is step `first` of `from`.
void copy_steps(Constant& to, const Constant& from, int axis, std::int64_t first) {
  const std::int64_t lines = checked_count({to.shape().begin(), to.shape().begin() + axis});
  const std::int64_t step =
      checked_count({to.shape().begin() + axis + 1, to.shape().end()}) * size_of(to.type());
  const std::int64_t begin = std::max<std::int64_t>(-first, 0);
  const std::int64_t end = std::min(to.shape()[axis], from.shape()[axis] - first);
  for (std::int64_t line = 0; begin < end && line < lines; ++line) {
    std::ranges::copy(from.bytes().subspan((line * from.shape()[axis] + first + begin) * step,
                                           (end - begin) * step),
                      to.writable<std::byte>().begin() + (line * to.shape()[axis] + begin) * step);
  }
}

std::int64_t length_of(const Graph& graph, const Inputs& sequences) {
  std::optional<std::int64_t> length;
  for (const Port& port : graph.inputs) {
    if (port.row_axis < 0) continue;
    const std::int64_t own = sequences.at(port.name).shape()[port.row_axis];
    if (own == 0 || own != length.value_or(own))
      refuse("the input {:?} has {} steps, but the streamed inputs need one length that is not 0",
             port.name, own);
    length = own;
  }
  return length.value();
}

}  // namespace

Inputs chunk_of(const Graph& graph, const Inputs& sequences, std::int64_t call) {
  Inputs inputs = sequences;
  for (const Port& port : graph.inputs) {
    if (port.row_axis < 0) continue;
    Constant chunk(port.value->type, port.value->static_shape());
    copy_steps(chunk, sequences.at(port.name), port.row_axis, call * graph.stream->chunk);
    inputs.insert_or_assign(port.name, chunk);
  }
  return inputs;
}

CallSequence calls_of_stream(const Graph& graph, const Inputs& sequences) {
  const Stream& stream = *graph.stream;
  const std::int64_t length = length_of(graph, sequences);
  std::vector<Inputs> calls;
  while (std::ssize(calls) < length / stream.chunk + stream.flush_calls)
    calls.push_back(chunk_of(graph, sequences, std::ssize(calls)));
  if (calls.empty()) refuse("{} steps are too few for this model to give a result", length);
  return {calls, length};
}

Outputs execute_stream(const Interface& model, const Inputs& sequences,
                       const ToolOptions& options) {
  const auto [calls, length] = calls_of_stream(model.graph, sequences);
  const Execution execution = execute(model, calls, options, length);
  Outputs outputs = execution.calls.back();
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Port& port = model.graph.outputs[index];
    if (port.row_axis < 0) continue;
    Integers shape = port.value->static_shape();
    const std::int64_t rows = shape[port.row_axis];
    shape[port.row_axis] = std::max<std::int64_t>(port.length.at(*length), 0);
    outputs[index] = Constant(port.value->type, shape);
    for (std::int64_t call = 0; call < std::ssize(calls); ++call)
      copy_steps(outputs[index], execution.calls[call][index], port.row_axis,
                 port.delay - call * rows);
  }
  return outputs;
}

}  // namespace etch::importer
