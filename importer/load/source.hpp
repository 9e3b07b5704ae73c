// An ONNX model as plain data. Protobuf's types stop at this folder.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "base/constant.hpp"

namespace etch::importer::source {

struct Graph;

// A constant from the file. If it cannot be read, the error is kept, and reported only if it is
// used.
struct Tensor {
  std::optional<Constant> value;
  std::string problem;

  [[nodiscard]] const Constant& get() const;
};

// In a function's body: the caller's attribute of this name.
struct Reference {
  std::string name;
};

using Attribute = std::variant<std::monostate, std::int64_t, float, std::string, Tensor, Integers,
                               std::vector<float>, std::vector<std::string>,
                               std::shared_ptr<const Graph>, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// What an operator's schema says about one input.
struct Parameter {
  std::string name;
  std::string type_variable;  // inputs that share one have one element type
  std::vector<DType> types;
  bool takes_containers = false;  // sequences or optionals
};

struct Signature {
  std::vector<Parameter> inputs;  // the last may repeat
  Attributes defaults;
};

struct Node {
  std::string name;
  std::string op;
  std::string domain;  // empty for the default one
  std::string overload;
  int opset = 0;
  std::vector<std::string> inputs;  // an empty name leaves an optional one out
  std::vector<std::string> outputs;
  Attributes attributes;
  const Signature* signature = nullptr;  // if libonnx has a schema for it
  std::string problem;                   // if not empty, the error to report if the node is needed

  // Its name, or failing that its first output's.
  [[nodiscard]] const std::string& label() const {
    return name.empty() && !outputs.empty() ? outputs.front() : name;
  }
  [[nodiscard]] std::vector<const Graph*> subgraphs() const;
};

// A number, or a symbol, whose name may be empty.
using Dimension = std::variant<std::int64_t, std::string>;

struct Declaration {
  std::string name;
  std::int64_t element_type = 0;  // 0 if it is not a tensor, or the file does not say
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> intermediates;  // exporters' claims, which may be stale
  std::map<std::string, Tensor> initializers;
  std::vector<Node> nodes;
};

struct Function {
  Graph body;
  Attributes defaults;
};

struct Model {
  Graph graph;
  std::map<std::string, Function> functions;  // by `function_key`
  // The states that the file declares: each state's input name, with its output name.
  std::map<std::string, std::string> states;
  std::int64_t stored_elements = 0;
  std::set<std::string> external_files;  // as the model names them, relative to its folder

  // The model's own definition of the node's operator, if it has one.
  [[nodiscard]] const Function* function_for(const Node& node) const;
};

inline std::string function_key(const std::string& domain, const std::string& op,
                                const std::string& overload) {
  return domain + '\0' + op + '\0' + overload;
}

}  // namespace etch::importer::source
