// QuantizeLinear with a run-time scale is lowered to a division, a rounding, an addition and a
// cast. This rewrite fuses them again, since the library does all four in a third of the
// instructions.
#include "graph/quantised.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void fuse_quantising(Graph& graph, const Settings& /*settings*/) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    const bool flips = node.as<FlipSign>() != nullptr;
    const Value* stored = flips ? node.inputs[0] : node.output();
    if (node.output()->type != DType::int8 || made_by<Cast>(stored) == nullptr) return nullptr;
    const Node* sum = mapped_by(stored->producer->inputs[0], Fn::add);
    const Node* rounding = sum != nullptr ? mapped_by(sum->inputs[0], Fn::round) : nullptr;
    const Node* steps = rounding != nullptr ? mapped_by(rounding->inputs[0], Fn::divide) : nullptr;
    if (steps == nullptr || steps->output()->type != DType::float32) return nullptr;
    // Only a whole number within the type's range will do as a zero point.
    Value* zero = sum->inputs[1];
    if (made_by<Cast>(zero) == nullptr || zero->producer->inputs[0]->type != stored->type)
      return nullptr;
    Builder b(graph, node);
    b.set_origins(stored->producer->origins, node.output()->name);
    return b.typed(
        b.add_node(QuantiseBy{},
                   {steps->inputs[0], steps->inputs[1], flips ? b.subtract(zero, 128) : zero},
                   {DType::int8, node.output()->shape}),
        node.output()->quantisation);
  });
}

}  // namespace etch::importer
