#include "cost/desktop_convolution.hpp"

#include <algorithm>
#include <limits>

#include "cost/work.hpp"
#include "etch/kernels/planar/plan.hpp"
#include "graph/planar.hpp"

namespace etch::importer {
namespace {

using kernels::winograd_sizes;

constexpr index_t lanes = 16;
constexpr double streamed_bytes_per_cycle = 5;
constexpr double cycles_per_transformed_value = 0.45;

// The planar algorithm copies a block of each input channel into scratch, and then multiplies.
double planar_cycles(const auto& geometry, const auto& matrices, bool is_planar,
                     bool stays_planar) {
  const index_t filters = matrices.count * matrices.columns;
  const double depth = real(matrices.depth());
  const auto& across = geometry.axis[2];
  const kernels::planar_block block = kernels::planar_block_for(geometry, filters);

  const bool is_compact = across.stride * across.dilation == 1;
  const double per_product = matrices.columns > 1 ? 0.58 : is_compact ? 0.75 : 1.4;
  const double vectors =
      real(std::max<index_t>(ceil_div(block.run(), lanes), 8 / matrices.columns));
  const double multiplying =
      vectors * real(filters) * (depth * per_product + (stays_planar ? 2 : 6));

  const bool is_scalar = !is_planar && geometry.channels < 4 && across.stride > 1;
  const double per_element = is_scalar ? 1.0 : is_planar ? 0.15 : 0.3;
  const double rows = real(block.channel_size) / real(block.pitch) *
                      (is_planar ? 1 + 0.4 * real(geometry.channels) : 1);
  const double copying = real(block.input_size(geometry.channels)) * per_element + rows * 25;

  const double storing = real(block.lines * (stays_planar ? filters : 3)) * 6;
  const double blocks =
      real(geometry.lines() * geometry.output[2]) / real(block.lines * block.width);
  return blocks * (multiplying + copying + storing + depth + 100);
}

}  // namespace

double gemm_cycles(double rows, double depth, index_t filters, double weight_bytes) {
  // A tile that is one vector wide has too few accumulators to hide the latency of an FMA.
  const double columns = static_cast<double>(filters <= 8 ? 11 : round_up(filters, 8));
  const double multiplying = rows * depth * columns / multiplications_per_cycle;
  const double streaming =
      weight_bytes > winograd_sizes::cached_bytes ? weight_bytes / streamed_bytes_per_cycle : 0;
  return std::max(multiplying, streaming) + 0.25 * std::min(multiplying, streaming);
}

double winograd_cycles(const winograd_sizes& sizes, index_t tiles) {
  const auto values = static_cast<double>(tiles * sizes.all_points());
  const auto rows =
      static_cast<double>(round_up(std::max<index_t>(tiles, 4), 2) * sizes.all_points());
  // Storing a tile's accumulators costs about as much as three more input channels.
  return gemm_cycles(rows, static_cast<double>(sizes.channels + 3), sizes.filters,
                     4.0 * static_cast<double>(sizes.transformed_size())) +
         values *
             static_cast<double>(round_up(sizes.channels, 8) + round_up(sizes.filters, 8) + 8) *
             cycles_per_transformed_value;
}

ConvolutionCycles::ConvolutionCycles(const Node& node)
    : along_filters(0), planar(std::numeric_limits<double>::infinity()) {
  const Conv& conv = *node.as<Conv>();
  const dims extents = bounds_of(node.inputs[0]->declared());
  const auto geometry = kernels::laid_flat(kernels::geometry_of(extents, extents, conv.window));
  const auto matrices = kernels::matrices_of(to_dims(Conv::filter_shape(node)), conv.groups);
  const index_t filters = matrices.count * matrices.columns;
  const double pixels = real(geometry.lines() * geometry.output[2]);
  const double depth = real(matrices.depth());
  const bool is_planar = geometry.channels == 1 || will_be_planar(node.inputs[0]);

  // A tile that is one vector wide has too few accumulators to hide the latency of an FMA.
  const double vectors = real(ceil_div(matrices.columns, lanes));
  along_filters =
      pixels * real(matrices.count) * vectors * (depth * (vectors > 1 ? 0.52 : 0.65) + 2);
  const bool scatters = is_copied_to_planes(node.output());
  const bool stays_planar = filters == 1 || scatters || planar_store(node.output()) != nullptr;
  if (stays_planar) along_filters += pixels * real(filters) * (filters < 4 || scatters ? 1.5 : 0.5);
  const double steps = real(geometry.axis[1].stride * geometry.axis[2].stride);
  if (is_planar) along_filters += pixels * steps * real(geometry.channels) * 0.35;

  const index_t columns = filters / conv.groups;
  if (node.output()->type != DType::float32 || conv.rows || conv.window.rank == 0 ||
      (columns >= lanes && !stays_planar) || pixels == 0 || depth == 0)
    return;
  planar = planar_cycles(geometry, matrices, is_planar, stays_planar);
}

}  // namespace etch::importer
