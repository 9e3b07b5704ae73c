// Some files say for themselves which of their inputs and outputs are pairs of a state.
#pragma once

#include "load/source.hpp"
#include "lower/request.hpp"

namespace etch::importer {

// The request as if --state had named each such pair that its outputs depend on. Applying this a
// second time changes nothing.
Request with_own_states(Request request, const source::Model& model);

}  // namespace etch::importer
