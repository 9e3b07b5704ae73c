// uint8 tensors are carried as int8 from one layer to the next. Each flip back to uint8 is moved
// past whatever only selects elements, until it meets the flip that undoes it.
#include <algorithm>

#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

void cancel_sign_flips(Graph& graph) {
  const auto is_flipped = [](const Value* value) { return made_by<FlipSign>(value) != nullptr; };
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (node.as<FlipSign>() != nullptr)
      return is_flipped(node.inputs[0]) ? node.inputs[0]->producer->inputs[0] : nullptr;
    if (node.output()->type != DType::uint8 || !only_selects(node) ||
        !std::ranges::any_of(node.inputs, is_flipped))
      return nullptr;
    Builder b(graph, node);
    Values inputs;
    for (Value* input : node.inputs) inputs.push_back(b.flip_sign(input));
    return b.flip_sign(replay(b, node, inputs));
  });
}

}  // namespace etch::importer
