// Takes a model's bytes through every stage of the importer. It has to end in source or a refusal.
#include "base/error.hpp"
#include "cli/footprint.hpp"
#include "load/load.hpp"
#include "mutate.hpp"

namespace {

using namespace etch::importer;

// The file's size stands in for the command line.
Options options_for(const source::Model& model, std::size_t size) {
  Options options;
  const auto choose = [&](std::size_t count) { return std::exchange(size, size / count) % count; };
  options.settings.target = targets()[choose(targets().size())];
  options.settings.io_in_arena = options.settings.reuse_inputs = choose(3) == 0;
  options.settings.verifies_passes = true;
  options.settings.workers = choose(5) == 0 ? 2 : 1;
  options.settings.schedule = choose(2) == 0 ? Schedule::chained : Schedule::balanced;
  options.request.weights_at_run_time = choose(7) == 0;
  options.request.capacity = 12;
  for (const source::Declaration& input : model.graph.inputs) {
    if (!input.shape || model.graph.initializers.contains(input.name)) continue;
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name == nullptr) continue;
      options.request.bounds[name->empty() ? fmt::format("{}:{}", input.name, axis) : *name] = 9;
    }
  }
  return options;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    source::Model model = parse_model({reinterpret_cast<const char*>(data), size}, "external");
    Options options = options_for(model, size);
    Compilation compilation;
    compilation.run(std::move(model), options.request, options);
    static_cast<void>(Footprint(compilation));
    emit(*compilation.interface);
  } catch (const Refusal&) {
    return 0;
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  onnx::ModelProto scratch;
  return etch::fuzz::mutate(scratch, {data, most}, size, seed);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second,
                                                 std::size_t second_size, std::uint8_t* result,
                                                 std::size_t most, unsigned seed) {
  return etch::fuzz::graft({first, first_size}, {second, second_size}, {result, most}, seed);
}
