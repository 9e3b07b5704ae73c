// `compile --self-test`: known inputs and answers in the firmware, and the function that tries
// them.
#pragma once

#include "emit/binding.hpp"
#include "emit/probe.hpp"

namespace etch::importer {

struct KnownCall {
  // Each element of an output has to lie between these bounds.
  struct Range {
    Constant lowest;
    Constant highest;
  };

  bool starts_afresh;  // the state is reset before this call
  std::int64_t missing_steps;
  Inputs inputs;
  std::vector<Range> outputs;
};

Addition self_test_for(const Interface& model, const std::vector<KnownCall>& calls);

}  // namespace etch::importer
