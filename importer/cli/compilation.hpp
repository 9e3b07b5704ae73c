// Runs the importer's stages in order, from lowering to planning, and holds their results.
#pragma once

#include "cli/commands.hpp"
#include "cli/layers.hpp"
#include "cli/text.hpp"
#include "schedule/streamed_layer.hpp"

namespace etch::importer {

struct Compilation {
  Imported imported;
  Plan plan;
  std::vector<StreamedLayer> streamed_layers;
  std::optional<Interface> interface;  // set once the model is planned

  std::string graph_text;  // at the stage that the options ask for

  // Takes the model by value, so that its weights can be freed as they are repacked.
  void run(source::Model model, const Request& request, const Options& options);

  // The arena, the inputs, the outputs and the state together.
  [[nodiscard]] std::int64_t ram_bytes() const;
};

// The options' request, with the files on the command line as its samples.
Request request_with_files(const Options& options, const source::Model& model);

}  // namespace etch::importer
