// Training leaves channels that hold one value whatever the input, or that the next layer weighs
// by zero. Such a channel is removed from the layer that makes it, from the depthwise layers and
// pools that carry it, and from the layer that reads it, whose bias takes over its constant part.
#include <algorithm>
#include <ranges>

#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

namespace int8 = kernels::int8;

// A channel's one value, if it has only one.
using Known = std::optional<std::int32_t>;

const IntegerLayer* layer_of(const Node& node) {
  return node.as<IntegerConv>() != nullptr ? &node.as<IntegerConv>()->layer : nullptr;
}

bool is_padded(const rules::window& window) {
  return window.padding != rules::auto_pad::none ||
         std::ranges::any_of(window.axis,
                             [](const auto& along) { return along.before + along.after > 0; });
}

// Whether every tap of every window sees `value`. Padding is the zero point.
bool sees_only(const IntegerLayer& layer, Known value) {
  return value && (*value == layer.input_zero || !is_padded(layer.window));
}

// Elements [index * length, (index + 1) * length) of the weights.
std::span<const std::int8_t> weights_at(const IntegerLayer& layer, std::int64_t index,
                                        std::int64_t length) {
  return layer.weights.elements<std::int8_t>().subspan(index * length, length);
}

std::int64_t sum_for(std::span<const std::int8_t> weights, const int8::filter_terms& terms,
                     std::int32_t centred_input) {
  std::int64_t sum = 0;
  for (const std::int8_t weight : weights)
    sum += std::int64_t{centred_input} * (weight - terms.zero);
  return sum;
}

Known output_of(const IntegerLayer& layer, std::int64_t filter, Known input = {}) {
  const auto weights = weights_at(layer, filter, layer.weights.count() / std::ssize(layer.terms));
  const int8::filter_terms& terms = layer.terms[filter];
  int8::sum_range sums =
      int8::range_of_sums(weights.data(), std::ssize(weights), terms, layer.input_zero);
  if (sees_only(layer, input))
    sums.low = sums.high = terms.bias + sum_for(weights, terms, *input - layer.input_zero);
  const quantised::range outputs = int8::range_of_outputs(sums, terms.factor, layer.stage);
  return outputs.low == outputs.high ? Known(outputs.low) : std::nullopt;
}

// Whether a node treats each channel apart, and keeps it on axis 1.
bool carries_channels(const Node& node) {
  if (const IntegerConv* conv = node.as<IntegerConv>())
    return conv->bank.depthwise() && !conv->layer.gives_sums;
  if (node.as<IntegerPool>() != nullptr) return true;
  if (node.outputs.empty() || node.output()->rank() < 2) return false;
  if (const Rearrange* rearrange = node.as<Rearrange>()) return rearrange->sources[1] == 1;
  return node.as<Reshape>() != nullptr &&
         part_of(node.output()->shape, 0, 2) == part_of(node.inputs[0]->shape, 0, 2);
}

Known carried(const Node& node, std::int64_t channel, Known value) {
  if (const IntegerLayer* layer = layer_of(node)) return output_of(*layer, channel, value);
  const IntegerPool* pool = node.as<IntegerPool>();
  if (pool == nullptr || !value) return value;
  if (is_padded(pool->window)) return std::nullopt;
  return pool->mean ? int8::average<1>(*value - pool->mean->input_zero, 1, *pool->mean) : value;
}

Constant kept_along(Builder& b, const Constant& weights, const Integers& kept, int axis) {
  return b.gather(b.constant(weights), b.integers(kept), axis)->constant.value();
}

IntegerLayer with_filters(Builder& b, IntegerLayer layer, const Integers& kept) {
  std::vector<int8::filter_terms> terms;
  for (const std::int64_t filter : kept) terms.push_back(layer.terms[filter]);
  layer.terms = terms;
  layer.weights = kept_along(b, layer.weights, kept, 0);
  if (layer.groups > 1) layer.groups = std::ssize(kept);
  return layer;
}

// Takes a channel's part out of the reader's sums and into its bias, if that part is constant.
bool absorb(IntegerLayer& reader, std::int64_t channel, Known value) {
  const std::int64_t channels = reader.weights.shape()[1];
  const std::int64_t taps = reader.weights.count() / channels / std::ssize(reader.terms);
  for (std::int64_t filter = 0; filter < std::ssize(reader.terms); ++filter) {
    int8::filter_terms& terms = reader.terms[filter];
    const auto weights = weights_at(reader, filter * channels + channel, taps);
    if (sees_only(reader, value)) {
      terms.bias += sum_for(weights, terms, *value - reader.input_zero);
    } else if (std::ranges::count(weights, terms.zero) != taps) {
      return false;
    }
  }
  return true;
}

bool narrow_from(Graph& graph, Node& maker) {
  const IntegerLayer* made = layer_of(maker);
  if (made == nullptr || made->groups != 1 || made->gives_sums) return false;
  std::vector<Node*> chain{&maker};
  Node* last = maker.output()->sole_user();
  for (; last != nullptr && carries_channels(*last); last = last->output()->sole_user())
    chain.push_back(last);
  if (last == nullptr || layer_of(*last) == nullptr || layer_of(*last)->groups != 1) return false;

  IntegerLayer reader = *layer_of(*last);
  Integers kept;
  const std::int64_t channels = std::ssize(made->terms);
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    Known value = output_of(*made, channel);
    for (const Node* node : chain | std::views::drop(1)) value = carried(*node, channel, value);
    const bool is_last_left = kept.empty() && channel + 1 == channels;
    if (is_last_left || !absorb(reader, channel, value)) kept.push_back(channel);
  }
  if (std::ssize(kept) == channels) return false;

  Builder b(graph, maker);
  reader.weights = kept_along(b, reader.weights, kept, 1);
  if (!reader.pack(reader.bank(quantised::packing::portable, false)).outcome.fits) return false;
  last->operation = std::make_shared<IntegerConv>(std::move(reader));
  for (Node* node : chain) {
    node->output()->shape[1] = std::ssize(kept);
    if (const IntegerLayer* layer = layer_of(*node))
      node->operation = std::make_shared<IntegerConv>(with_filters(b, *layer, kept));
  }
  return true;
}

}  // namespace

void drop_idle_channels(Graph& graph) {
  // Removing a filter can leave an earlier channel unread, and removing an input a filter constant.
  for (bool changed = true; changed;) {
    changed = false;
    for (Node& node : graph.nodes) changed = narrow_from(graph, node) || changed;
  }
}

}  // namespace etch::importer
