// Recognises SiLU and hard swish where an exporter has written them as x * gate(x).
#include "graph/elementwise.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

bool is_sigmoid_of(const Value* gate, const Value* x) {
  const Node* node = mapped_by(gate, Fn::sigmoid);
  return node != nullptr && node->inputs[0] == x;
}

bool is_hard_gate_of(const Value* gate, const Value* x) {
  const Node* node = mapped_by(gate, Fn::hard_sigmoid);
  return node != nullptr && node->inputs[0] == x &&
         current_number_in(node->inputs[1]) == 1.0F / 6 &&
         current_number_in(node->inputs[2]) == 0.5;
}

}  // namespace

void fuse_activations(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (mapped_by(node.output(), Fn::multiply) == nullptr) return nullptr;
    for (const int side : {0, 1}) {
      Value* x = node.inputs[side];
      const Value* gate = node.inputs[1 - side];
      if (gate->sole_user() == nullptr) continue;
      if (is_sigmoid_of(gate, x)) return Builder(graph, node).map(Fn::silu, {x});
      if (is_hard_gate_of(gate, x)) return Builder(graph, node).map(Fn::hard_swish, {x});
    }
    return nullptr;
  });
}

}  // namespace etch::importer
