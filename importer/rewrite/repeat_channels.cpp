// A depthwise convolution with a depth multiplier has a few filters for each channel. As a grouped
// convolution it would be many tiny matrix products. This rewrite repeats each channel of the input
// instead, so that the depthwise kernels serve.
#include "graph/layers.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void repeat_channels(Graph& graph, const Settings& settings) {
  // With more filters than this, a group fills a microkernel's tile.
  constexpr std::int64_t most_copies = 4;
  // The copy takes RAM.
  if (settings.schedule == Schedule::smallest || settings.max_ram || !settings.memories.empty())
    return;
  replace_nodes(graph, [&](Node& node) -> Value* {
    const Conv* conv = node.as<Conv>();
    if (conv == nullptr || conv->rows || conv->groups == 1 || node.inputs[1]->packing != nullptr ||
        (settings.target.backend->uses_planar_convolution && !is_integer_layer(node)))
      return nullptr;
    const Integers filters = Conv::filter_shape(node);
    const std::int64_t copies = filters[0] / conv->groups;
    Value* image = node.inputs[0];
    if (filters[1] != 1 || copies < 2 || copies > most_copies ||
        copies * image->count().bound() > 2 * node.output()->count().bound())
      return nullptr;

    Builder b(graph, node);
    Value* pixels = b.move_axis(image, 1, -1);
    const Shape places = part_of(pixels->shape, 0, pixels->rank() - 1);
    Value* repeated = b.expand(b.unsqueeze(pixels, {-1}), joined({pixels->shape, {copies}}));
    Values inputs = node.inputs;
    inputs[0] = b.move_axis(b.reshape(repeated, joined({places, {filters[0]}})), -1, 1);
    if (image->quantisation) inputs[0] = b.typed(inputs[0], image->quantisation);
    Conv depthwise = *conv;
    depthwise.groups = filters[0];
    return b.add_node(depthwise, inputs, *node.output());
  });
}

}  // namespace etch::importer
