// A model on its way through the importer's stages.
#pragma once

#include "cli/commands.hpp"

namespace etch::importer {

struct Compilation {
  Imported imported;
  Plan plan;
  std::optional<Interface> interface;  // there once the model is planned

  // Takes the model by value, so that its weights can be freed as they are repacked.
  void run(source::Model model, const Request& request, const Options& options);

  // The arena, the inputs, the outputs and the state together.
  [[nodiscard]] std::int64_t ram_bytes() const;
};

// The options' request, with the files on the command line as its samples.
Request request_with_files(const Options& options, const source::Model& model);

// What tables say about one step.
struct LayerSummary {
  std::size_t step;
  std::string name;  // of its first ONNX node
  std::string operation;
  std::vector<std::string> nodes;
  std::string tensor;  // its result's name
  std::string result;  // its type and shape
  std::int64_t multiply_accumulates;
  std::int64_t weight_bytes;
  bool through_float = false;  // it computes on dequantised values, as no integer layer fitted
};
std::vector<LayerSummary> summarise_layers(const Plan& plan);

// Tells the user, once, of something that was assumed or left alone.
void note(const std::string& text);
// User text that cannot move a terminal's cursor.
std::string printable(std::string_view text);
// 1234567 as 1,234,567
std::string grouped(std::int64_t number);

}  // namespace etch::importer
