// Prunes dead channels: those that are constant whatever the input, or that the next layer
// multiplies by zero. Such a channel is removed from the layer that produces it, from the depthwise
// layers and pools that it passes through, and from the layer that reads it, whose bias absorbs its
// constant contribution.
#include <algorithm>
#include <ranges>

#include "etch/kernels/quantised/pooling.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/integer_layer.hpp"

namespace etch::importer {

namespace {

namespace int8 = kernels::int8;

// A channel's one value, if it has only one.
using Known = std::optional<std::int32_t>;

std::optional<IntegerLayer> layer_of(const Node& node) {
  return is_integer_conv(node) ? std::optional(IntegerLayer::of(node)) : std::nullopt;
}

// Whether every tap of every window sees `value`. Padding is the zero point.
bool sees_only(const IntegerLayer& layer, Known value) {
  return value && (*value == layer.input.zero || !is_padded(layer.conv.window));
}

// Elements [index * length, (index + 1) * length) of the weights.
std::span<const std::int8_t> weights_at(const IntegerLayer& layer, std::int64_t index,
                                        std::int64_t length) {
  return layer.weights.elements<std::int8_t>().subspan(index * length, length);
}

std::int64_t sum_for(std::span<const std::int8_t> weights, const int8::filter_parameters& own,
                     std::int32_t centred_input) {
  std::int64_t sum = 0;
  for (const std::int8_t weight : weights) sum += std::int64_t{centred_input} * (weight - own.zero);
  return sum;
}

Known output_of(const IntegerLayer& layer, std::int64_t filter, Known input = {}) {
  const auto weights = weights_at(layer, filter, layer.weights.count() / layer.filter_count());
  const int8::filter_parameters own = layer.parameters(filter);
  int8::sum_range sums =
      int8::range_of_sums(weights.data(), std::ssize(weights), own, layer.input.zero);
  if (sees_only(layer, input))
    sums.low = sums.high = own.bias + sum_for(weights, own, *input - layer.input.zero);
  const quantised::range outputs = int8::range_of_outputs(sums, own.factor, layer.stage());
  return outputs.low == outputs.high ? Known(outputs.low) : std::nullopt;
}

// Whether a node treats each channel apart, and keeps it on axis 1.
bool carries_channels(const Node& node) {
  if (is_integer_conv(node))
    return node.as<Conv>()->is_depthwise(node) && node.output()->type == DType::int8;
  if (const Pool* pool = node.as<Pool>()) return pool->kind != Pool::Kind::sum;
  if (node.outputs.empty() || node.output()->rank() < 2) return false;
  if (const Rearrange* rearrange = node.as<Rearrange>()) return rearrange->sources[1] == 1;
  return node.as<Reshape>() != nullptr &&
         part_of(node.output()->shape, 0, 2) == part_of(node.inputs[0]->shape, 0, 2);
}

Known pooled(const Node& node, Known value) {
  const Pool* pool = node.as<Pool>();
  if (pool == nullptr || !value) return value;
  if (is_padded(pool->window)) return std::nullopt;
  if (pool->kind == Pool::Kind::max) return value;
  const auto mean =
      quantised::averaging_for(scaling_of(node.inputs[0]), scaling_of(node.output()), pool->limits);
  return int8::average<1>(*value - mean.input_zero, 1, mean);
}

Constant kept_along(Builder& b, const Constant& weights, const Integers& kept, int axis) {
  return b.gather(b.constant(weights), b.integers(kept), axis)->constant.value();
}

IntegerLayer with_filters(Builder& b, IntegerLayer layer, const Integers& kept) {
  const auto keep = [&](auto& list) {
    for (std::size_t index = 0; index < kept.size(); ++index) list[index] = list[kept[index]];
    list.resize(kept.size());
  };
  keep(layer.scales);
  keep(layer.zero_points);
  keep(layer.bias);
  layer.weights = kept_along(b, layer.weights, kept, 0);
  if (layer.conv.groups > 1) layer.conv.groups = std::ssize(kept);
  return layer;
}

// Moves a channel's contribution into the reader's bias. Returns false if that is not constant.
bool absorb(IntegerLayer& reader, std::int64_t channel, Known value) {
  const std::int64_t channels = reader.weights.shape()[1];
  const std::int64_t taps = reader.weights.count() / channels / reader.filter_count();
  for (std::int64_t filter = 0; filter < reader.filter_count(); ++filter) {
    const int8::filter_parameters own = reader.parameters(filter);
    const auto weights = weights_at(reader, filter * channels + channel, taps);
    if (sees_only(reader, value)) {
      reader.bias[filter] += sum_for(weights, own, *value - reader.input.zero);
    } else if (std::ranges::count(weights, own.zero) != taps) {
      return false;
    }
  }
  return true;
}

void rebuild(Builder& b, Node& node, const IntegerLayer& layer) {
  node.operation = std::make_shared<Conv>(layer.conv);
  node.set_inputs(layer.operands(b, node.inputs[0]));
}

bool prune_channels_of(Graph& graph, Node& maker) {
  const auto mixes_channels = [](const Node* node) {
    return node != nullptr && is_integer_conv(*node) && node->as<Conv>()->groups == 1 &&
           node->inputs[1]->fixed() != nullptr;
  };
  if (!mixes_channels(&maker) || maker.output()->type != DType::int8) return false;
  std::vector<Node*> chain{&maker};
  Node* last = maker.output()->sole_user();
  for (; last != nullptr && carries_channels(*last); last = last->output()->sole_user())
    chain.push_back(last);
  if (!mixes_channels(last)) return false;

  std::vector<std::optional<IntegerLayer>> layers;
  for (const Node* node : chain) layers.push_back(layer_of(*node));
  IntegerLayer reader = IntegerLayer::of(*last);
  Integers kept;
  const std::int64_t channels = layers.front()->filter_count();
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    Known value;
    for (std::size_t link = 0; link < chain.size(); ++link)
      value = layers[link] ? output_of(*layers[link], channel, value) : pooled(*chain[link], value);
    const bool is_last_left = kept.empty() && channel + 1 == channels;
    if (is_last_left || !absorb(reader, channel, value)) kept.push_back(channel);
  }
  if (std::ssize(kept) == channels) return false;

  Builder b(graph, maker);
  reader.weights = kept_along(b, reader.weights, kept, 1);
  if (!reader.pack().outcome.fits) return false;
  rebuild(b, *last, reader);
  for (std::size_t link = 0; link < chain.size(); ++link) {
    chain[link]->output()->shape[1] = std::ssize(kept);
    if (layers[link]) rebuild(b, *chain[link], with_filters(b, *layers[link], kept));
  }
  return true;
}

}  // namespace

void drop_dead_channels(Graph& graph) {
  // Repeat, since removing a filter can leave an earlier channel unused, and removing an input can
  // make a filter constant.
  for (bool changed = true; changed;) {
    changed = false;
    for (Node& node : graph.nodes) changed = prune_channels_of(graph, node) || changed;
  }
}

}  // namespace etch::importer
