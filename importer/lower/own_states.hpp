// States that the model's file declares itself, such as TensorFlow Lite's variables.
#pragma once

#include "load/source.hpp"
#include "lower/request.hpp"

namespace etch::importer {

// Returns the request as if --state had named each such state that the wanted outputs depend on.
// Applying it twice is harmless.
Request with_own_states(Request request, const source::Model& model);

}  // namespace etch::importer
