// What the user has said about a model's inputs and outputs.
#pragma once

#include <map>
#include <set>

#include "base/constant.hpp"

namespace etch::importer {

struct Request {
  std::map<std::string, std::int64_t> dimensions;  // --dim
  std::map<std::string, std::int64_t> bounds;      // --max NAME=N
  std::optional<std::int64_t> capacity;            // --max N
  std::map<std::string, Integers> shapes;          // --shape
  std::map<std::string, std::string> constants;    // --const: a list of numbers, or a file
  std::map<std::string, std::string> states;       // --state: each input's output
  std::map<std::string, std::int64_t> streams;     // --stream: each input's time axis
  std::map<std::string, std::string> customs;      // --custom: each operator's header
  std::map<std::string, std::string> results;      // --custom-output: a tensor's type and shape
  std::vector<std::string> inputs;                 // --inputs
  std::vector<std::string> outputs;                // --outputs
  bool weights_at_run_time = false;
  // --reserve-nodes and --reserve-trees: the room in each ensemble's tables; 0 for just enough.
  std::int64_t reserved_nodes = 0;
  std::int64_t reserved_trees = 0;

  std::set<std::string> cut_dimensions;  // of the inputs that --inputs cuts off

  // Data that the model will be run on. Its shapes fix the dimensions that no option names.
  struct Sample {
    std::string input;  // empty: the next in graph order
    std::string file;
    Constant data;
  };
  std::vector<Sample> samples;
};

}  // namespace etch::importer
