// Reads a TensorFlow Lite file. It has to end in a refusal, or in a model in which no tensor is
// made twice. This links only the reader, so it builds in a minute.
#include "load/tflite/tflite.hpp"

#include "base/error.hpp"

namespace {

using namespace etch::importer;

void claim_names(const source::Graph& graph, std::set<std::string>& taken) {
  const auto claim = [&](const std::string& name) {
    if (!taken.insert(name).second) throw std::logic_error("two tensors are called " + name);
  };
  for (const source::Declaration& input : graph.inputs) claim(input.name);
  for (const auto& [name, tensor] : graph.initializers) claim(name);
  for (const source::Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) claim(name);
    for (const source::Graph* inner : node.subgraphs()) claim_names(*inner, taken);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (!tflite::is_model(bytes)) return -1;
  try {
    std::set<std::string> taken;
    claim_names(tflite::read_model(bytes, [](const std::string&, int) { return nullptr; }).graph,
                taken);
  } catch (const Refusal&) {
    return 0;
  }
  return 0;
}
