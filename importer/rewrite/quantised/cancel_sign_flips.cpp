// Integer layers hold uint8 tensors as int8, and uint16 as int16. This rewrite moves each
// conversion back to unsigned past nodes that only select elements, until it cancels with its
// inverse.
#include <algorithm>

#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

void cancel_sign_flips(Graph& graph) {
  const auto is_flipped = [](const Value* value) { return made_by<FlipSign>(value) != nullptr; };
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (node.as<FlipSign>() != nullptr)
      return is_flipped(node.inputs[0]) ? node.inputs[0]->producer->inputs[0] : nullptr;
    const DType type = node.output()->type;
    if ((type != DType::uint8 && type != DType::uint16) || !(only_selects(node) || picks(node)))
      return nullptr;
    Values inputs = node.inputs;
    const auto moved = std::span(inputs).first(picks(node) ? 1 : inputs.size());
    if (!std::ranges::any_of(moved, is_flipped)) return nullptr;
    Builder b(graph, node);
    for (Value*& input : moved) input = b.flip_sign(input);
    return b.flip_sign(replay(b, node, inputs));
  });
}

}  // namespace etch::importer
