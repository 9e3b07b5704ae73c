// `compile --probe`: the function that serves a model over a serial line, in the user's firmware.
#pragma once

#include "base/files.hpp"
#include "emit/interface.hpp"

namespace etch::importer {

// What the firmware reports about its model, so that the host can tell whether it has the same one.
struct Identity {
  // Words with spaces between them: a checksum of the code, the release of etch, and the options
  // that are most often forgotten. The checksum leaves out the model's name and its sections.
  std::string text;
  std::uint32_t weights_check = 0;  // of a file of weights, which may be replaced without the code
};
Identity identity_of(const Interface& model);

// Extra code for the user's firmware. It is appended to the model's own files, so that the user's
// build needs no new source.
struct Addition {
  std::string declarations;
  std::string definitions;  // these follow the binding
};

// The model has to have been emitted with probes.
Addition probe_for(const Interface& model);

void add_to_model(Files& files, const Interface& model, const std::vector<Addition>& additions);

}  // namespace etch::importer
