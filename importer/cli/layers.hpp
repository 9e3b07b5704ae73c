// What tables say about each step of a plan.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

struct LayerSummary {
  std::size_t step;
  std::string name;  // as in the generated code
  std::string node;  // its main ONNX node
  std::string operation;
  std::vector<std::string> nodes;
  std::string tensor;  // its result's name
  std::string result;  // its type and shape
  std::int64_t multiply_accumulates;
  std::int64_t weight_bytes;
  std::string float_reason = {};  // if it computes in float on quantised values, why
  std::int64_t live_bytes = 0;    // of the arena
};
std::vector<LayerSummary> summarise_layers(const Graph& graph, const Plan& plan);

}  // namespace etch::importer
