// From an ONNX model to the importer's graph: operators are lowered, with their shapes inferred and
// their constants folded, in one walk.
#pragma once

#include "graph/graph.hpp"
#include "load/source.hpp"
#include "lower/request.hpp"

namespace etch::importer {

// One of the model's own tensors.
struct TensorRecord {
  std::string name;
  TensorType type;
  const Origin* origin;  // none for an input or a stored tensor
  bool is_constant;
};

struct Imported {
  Graph graph;
  std::vector<TensorRecord> tensors;
  std::map<std::string, Constant> samples;  // by input
  std::vector<std::string> notes;           // what was assumed, for the user
};

// The inputs that are left once the model is cut, in order, with states and pinned ones among them.
std::vector<std::string> remaining_inputs(const source::Model& model, const Request& request);

// After a refusal, `result.tensors` holds everything up to the fault.
void import_model(const source::Model& model, const Request& request, Imported& result);

}  // namespace etch::importer
