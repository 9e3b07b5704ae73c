// A 1x1 depthwise convolution only scales each channel. This rewrite makes it a multiplication,
// which can fuse with its neighbours in any layout.
#include <algorithm>

#include "graph/layers.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void scale_channels(Graph& graph, const Settings& settings) {
  // With --by-rows, such a layer may be the only evidence of which axis holds the rows.
  if (!settings.target.backend->scales_channels_elementwise || !settings.by_rows.empty()) return;
  replace_nodes(graph, [&](Node& node) -> Value* {
    const Conv* conv = node.as<Conv>();
    if (conv == nullptr || conv->rows || node.output()->type != DType::float32) return nullptr;
    Value* weights = node.inputs[1];
    const auto is_trivial = [](const rules::window_axis& axis) {
      return axis.size == 1 && axis.stride == 1 && axis.before + axis.after == 0;
    };
    if (!is_constant(weights) || weights->packing != nullptr || weights->count() != conv->groups ||
        !std::ranges::all_of(conv->window.axis, is_trivial))
      return nullptr;
    Builder b(graph, node);
    Shape per_channel(weights->rank() - 1, 1);
    per_channel.front() = conv->groups;
    return b.multiply(node.inputs[0], b.reshape(weights, per_channel));
  });
}

}  // namespace etch::importer
