// Lowering: turns an ONNX model into the importer's graph. One walk over the nodes translates the
// operators, infers shapes and folds constants.
#pragma once

#include "graph/graph.hpp"
#include "load/source.hpp"
#include "lower/request.hpp"

namespace etch::importer {

// A tensor of the ONNX model, as `etch inspect` lists it.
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

// The names of the model's inputs after --inputs and --outputs have cut it, in order. This includes
// those that --state and --const will take.
std::vector<std::string> remaining_inputs(const source::Model& model, const Request& request);

// After a refusal, `result.tensors` holds everything up to the fault.
void import_model(const source::Model& model, const Request& request, Imported& result);

}  // namespace etch::importer
