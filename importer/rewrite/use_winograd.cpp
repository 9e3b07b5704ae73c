// Switches a stride-1 convolution to Winograd's algorithm, where the cost model says that the saved
// multiplications outweigh the transforms and justify the larger weights.
#include <algorithm>

#include "cost/desktop_convolution.hpp"
#include "graph/packing.hpp"
#include "rewrite/exactness.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

using kernels::winograd_sizes;

constexpr index_t most_weight_bytes = index_t{320} << 20;
// A layer may double the model's constants only if it saves this share of the model's time.
constexpr double saving_for_doubling = 0.05;
// A smaller model is treated as having this size, since its growth hardly matters.
constexpr double least_model_bytes = 16 << 20;

// The cycles that each added byte has to save.
double price_of_byte(const Graph& graph) {
  double products = 0;
  for (const Node& node : graph.nodes)
    products += static_cast<double>(node.operation->multiply_accumulates(node));
  double bytes = 0;
  for (const Value& value : graph.values) {
    if (value.producer == nullptr && value.constant && !value.users.empty())
      bytes += static_cast<double>(value.bytes());
  }
  return saving_for_doubling * products / multiplications_per_cycle /
         std::max(bytes, least_model_bytes);
}

// Eight points are accurate enough along one axis, but not along two.
std::vector<int> point_choices(index_t taps, bool alone) {
  if (taps == 1) return {1};
  std::vector<int> choices;
  for (const int points : {4, 6, 8}) {
    if (points > taps && (alone || points < 8)) choices.push_back(points);
  }
  return choices;
}

std::optional<winograd_sizes> best_transform(const Node& node,
                                             const kernels::window_geometry& geometry,
                                             double byte_price) {
  const dims filters = node.inputs[1]->declared();
  const winograd_sizes direct = kernels::winograd_sizes_of(filters, 1, 1);
  const auto depth = static_cast<double>(geometry.taps() * direct.channels);
  // The planar estimate is for vectors twice as wide.
  double least =
      std::min(gemm_cycles(static_cast<double>(geometry.lines() * geometry.output[2]), depth,
                           direct.filters, 4 * depth * static_cast<double>(direct.filters)),
               2 * ConvolutionCycles(node).planar);
  const double sure_gain = 0.85 * least;
  std::optional<winograd_sizes> best;
  for (const int down : point_choices(direct.taps[0], direct.taps[1] == 1)) {
    for (const int across : point_choices(direct.taps[1], direct.taps[0] == 1)) {
      const winograd_sizes sizes = kernels::winograd_sizes_of(filters, down, across);
      const double cycles = winograd_cycles(sizes, sizes.all_tiles(geometry));
      const index_t bytes = sizes.transformed_size() * index_t{sizeof(float)};
      const double cost = cycles + byte_price * static_cast<double>(bytes);
      if (cycles >= sure_gain || cost >= least || bytes > most_weight_bytes) continue;
      least = cost;
      best = sizes;
    }
  }
  return best;
}

Value* transformed_weights(Builder& b, const Value* weights, const winograd_sizes& sizes) {
  if (!is_ordinary(weights) || !b.may_fold({DType::float32, {sizes.packed_size()}})) return nullptr;
  Constant elements(DType::float32, {sizes.packed_size()});
  kernels::pack_winograd(elements.writable<float>().data(),
                         weights->constant->elements<float>().data(), sizes);
  Value* transformed = b.constant(std::move(elements));
  transformed->name = weights->name;
  transformed->packing = std::make_shared<Packing>(weights->static_shape(), sizes);
  return transformed;
}

}  // namespace

void use_winograd(Graph& graph, const Settings& settings) {
  if (!settings.target.backend->uses_winograd || settings.direct_convolution) return;
  std::map<std::tuple<int, int, int>, Value*> done;  // by weights and points
  const double byte_price = price_of_byte(graph);
  const auto rounding_sensitive = rounding_sensitive_values(graph);
  replace_nodes(graph, [&](Node& node) -> Value* {
    const Conv* conv = node.as<Conv>();
    if (conv == nullptr || conv->groups != 1 || conv->rows || conv->window.rank > 2 ||
        node.output()->type != DType::float32)
      return nullptr;
    const Value* weights = node.inputs[1];
    const auto is_strided = [](const rules::window_axis& axis) { return axis.stride != 1; };
    if (!is_constant(weights) || weights->packing != nullptr ||
        std::ranges::any_of(conv->window.axis, is_strided))
      return nullptr;
    if (rounding_sensitive.contains(node.output()) || have_few_bits(*weights->constant))
      return nullptr;
    const dims extents = bounds_of(node.inputs[0]->declared());
    const auto geometry = kernels::laid_flat(kernels::geometry_of(extents, extents, conv->window));
    const auto sizes =
        geometry.taps() > 1 ? best_transform(node, geometry, byte_price) : std::nullopt;
    if (!sizes) return nullptr;

    Builder b(graph, node);
    Value*& transformed = done[{weights->id, sizes->points[0], sizes->points[1]}];
    if (transformed == nullptr) transformed = transformed_weights(b, weights, *sizes);
    if (transformed == nullptr) return nullptr;
    return b.add_node(*conv, {node.inputs[0], transformed}, *node.output());
  });
}

}  // namespace etch::importer
