// Walks ONNX graphs, subgraphs and function bodies, and calls the operator's entry for each node.
#pragma once

#include <set>
#include <unordered_map>

#include "lower/builder.hpp"
#include "lower/expansion.hpp"
#include "lower/import.hpp"
#include "lower/order.hpp"

namespace etch::importer {

// The tensors that one graph or function body can name.
struct Scope {
  struct Binding {
    Value* value;  // null for an optional argument that was left out
    const Origin* origin;
  };

  const source::Graph* graph;
  const Scope* parent = nullptr;                   // the enclosing graph; a function has none
  const source::Attributes* attributes = nullptr;  // of the function call that is being inlined
  const Origin* caller = nullptr;  // set while inlining the body that ONNX defines for this node
  int depth = 0;
  mutable std::unordered_map<std::string, Binding> bindings;  // initialisers are bound on first use
};

class Walker {
 public:
  Walker(const source::Model& model, const Request& request, Imported& result);

  Builder& builder() { return builder_; }
  LoweringWork& work() { return work_; }
  [[nodiscard]] const Request& request() const { return request_; }

  void bind(const Scope& scope, const std::string& name, Value* value, const Origin* origin);
  // Lowers what `outputs` need, and gives their values.
  Values run(const Scope& scope, const std::vector<std::string>& outputs);
  Values run_subgraph(const source::Graph& graph, const Scope& parent, const Values& arguments);
  Values run_function(const source::Function& function, const source::Node& call,
                      const Scope& caller, const Values& arguments);

  // One line for each operator that etch lacks among those nodes and beneath them; empty if none.
  [[nodiscard]] std::string unsupported_among(const std::vector<const source::Node*>& nodes) const;

 private:
  Scope::Binding find(const Scope& scope, const std::string& name);
  void lower(const Scope& scope, const source::Node& node);
  Values apply(const Scope& scope, const source::Node& node, const Values& inputs);

  const source::Model& model_;
  const Request& request_;
  Imported& result_;
  Builder builder_;
  const Origin* origin_ = nullptr;
  LoweringWork work_;
};

}  // namespace etch::importer
