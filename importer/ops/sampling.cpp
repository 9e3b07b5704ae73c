// Operators that sample an image at run-time coordinates, such as GridSample and RoiAlign.
#include <algorithm>

#include "ops/indexing.hpp"
#include "ops/window.hpp"

namespace etch::importer {
namespace {

// From an image with its channels last, at `points` of (batch, places..., spatial axes) in pixels.
// The result is (batch, places..., channels).
Value* sample(Builder& b, Value* image, Value* points, std::string_view mode,
              std::string_view outside) {
  const Shape places = part_of(points->shape, 0, points->rank() - 1);
  const Extent count = product_of(places, 1, points->rank() - 1);
  const Call call("sample",
                  {{"mode", Enumerator{"interpolation", std::string(mode)}},
                   {"outside", Enumerator{"outside", std::string(outside)}}},
                  {}, {.takes_backend = true});
  const Values operands{image, b.reshape(points, {places[0], count, points->shape.back()})};
  const TensorType result{image->type, {places[0], count, image->shape.back()}};
  return b.reshape(b.add_node(call, operands, result), joined({places, {image->shape.back()}}));
}

void affine_grid(OnnxNode& node) {
  Builder& b = node.builder;
  const Shape size = node.sizes_input(1);
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) refuse("size has {} entries, but needs 4 or 5", size.size());
  Value* theta = b.widened(node.input(0));
  require_shape(b, theta, {size[0], rank, rank + 1}, "theta");
  const auto column = [&](int index) {
    return b.reshape(b.slice(theta, 2, index, 1), joined({{size[0]}, Shape(rank, 1), {rank}}));
  };
  const auto number = [&](const Extent& extent) {
    return b.cast(b.sizes({extent}, {}), theta->type);
  };
  const bool corners = node.flag("align_corners");
  Value* grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Extent& count = size[axis + 2];
    b.require_at_most(0, count, fmt::format("the size {} must not be negative", size));
    Value* centred = b.subtract(b.multiply(b.iota(theta->type, count), 2), number(count - 1));
    Value* places = b.divide(centred, number(corners ? max_of(count - 1, 1) : count));
    places = b.reshape(places, joined({{count}, Shape(rank - axis, 1)}));
    grid = b.add(grid, b.multiply(places, column(rank - 1 - axis)));
  }
  node.set_output(b.cast(grid, node.input(0)->type));
}

void grid_sample(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* grid = node.input(1);
  const int axes = x->rank() - 2;
  if (axes < 1 || grid->rank() != x->rank())
    refuse("the input and the grid need one rank, of at least 3");
  require_shape(b, grid, joined({{x->shape[0]}, part_of(grid->shape, 1, axes + 1), {axes}}),
                "grid");
  if (is_integral(x->type) && size_of(x->type) == 8)
    refuse("{} cannot be sampled exactly", x->type);
  std::string mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.erase(0, 2);
  const bool corners = node.flag("align_corners");
  std::string outside = node.choice("padding_mode", {"zeros", "border", "reflection"});
  if (outside == "reflection") outside = corners ? "reflect_at_centres" : "reflect_at_edges";

  const bool wide = size_of(x->type) >= 4 && x->type != DType::float32;
  const DType real = wide ? DType::float64 : DType::float32;
  Shape spans = part_of(x->shape, 2, x->rank());
  for (Extent& span : spans) span = span - (corners ? 1 : 0);
  // The grid lists the innermost axis first, and runs from -1 to 1.
  Value* points = b.add(b.cast(b.slice(grid, -1, axes - 1, axes, -1), real), 1);
  points = b.multiply(points, b.cast(b.sizes(spans, {axes}), real));
  points = b.multiply(corners ? points : b.subtract(points, 1), 0.5);
  Value* samples = sample(b, b.cast(b.move_axis(x, 1, -1), real), points, mode, outside);
  node.set_output(b.move_axis(b.cast(samples, x->type), -1, 1));
}

// The places that an ordinary convolution would read: (outputs..., taps, spatial axes).
Value* regular_points(Builder& b, const rules::window& window, const Shape& outputs,
                      const Shape& taps, DType type) {
  const Shape shape = joined({outputs, {product_of(taps, 0, window.rank), 1}});
  Values coordinates;
  for (int axis = 0; axis < window.rank; ++axis) {
    const rules::window_axis& along = window.axis[axis];
    Value* within = b.reshape(b.expand(positions_along(b, taps, axis, type), taps),
                              part_of(shape, window.rank, window.rank + 2));
    Value* starts =
        b.multiply(positions_along(b, shape, axis, type), static_cast<double>(along.stride));
    Value* offsets = b.subtract(b.multiply(within, static_cast<double>(along.dilation)),
                                static_cast<double>(along.before));
    coordinates.push_back(b.expand(b.add(starts, offsets), shape));
  }
  return b.concat(coordinates, -1);
}

// Samples every tap, as im2col would, and then applies a pointwise convolution to those samples.
void deform_conv(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  Value* filters = b.widened(node.input(1));
  const rules::window window = read_window(node, x, filters);
  const Shape outputs = part_of(b.slide(x, window), 2, x->rank());
  const Shape window_shape = part_of(filters->shape, 2, filters->rank());
  const Extent taps = product_of(window_shape, 0, window.rank);
  const Extent batch = x->shape[0];
  const std::int64_t channels = x->shape[1].constant();
  const std::int64_t sets = node.integer("offset_group", 1);
  if (sets < 1 || sets > channels || channels % sets != 0)
    refuse("{} channels do not divide into {} offset groups", channels, sets);

  // Each offset group becomes an item of the batch: (batch * sets, outputs..., taps, parts).
  const auto per_tap = [&](int index, std::int64_t parts, std::string_view name) {
    Value* value = b.widened(node.input(index));
    require_shape(b, value, joined({{batch, taps * sets * parts}, outputs}), name);
    value = b.reshape(value, joined({{batch * sets, taps, parts}, outputs}));
    return b.move_axis(b.move_axis(value, 1, -1), 1, -1);
  };
  Value* points = b.add(per_tap(2, window.rank, "offset"),
                        regular_points(b, window, outputs, window_shape, x->type));
  x = b.reshape(x, joined({{batch * sets, channels / sets}, part_of(x->shape, 2, x->rank())}));
  Value* samples = sample(b, b.move_axis(x, 1, -1), points, "linear", "zeros");
  if (node.optional_input(4) != nullptr) samples = b.multiply(samples, per_tap(4, 1, "mask"));

  const Extent places = product_of(outputs, 0, window.rank);
  samples = b.reshape(samples, {batch, sets, places, taps, channels / sets});
  samples = b.reshape(b.transpose(samples, {0, 2, 1, 4, 3}), {batch, places, taps * channels});
  Value* result = b.conv(b.move_axis(samples, -1, 1),
                         b.reshape(filters, {filters->shape[0], filters->shape[1] * taps, 1}), {1},
                         node.integer("group", 1));
  if (Value* bias = node.optional_input(3))
    result = b.add(result, per_channel(b, b.widened(bias), result));
  result = b.reshape(result, joined({{batch, filters->shape[0]}, outputs}));
  node.set_output(b.cast(result, node.input(0)->type));
}

void pool_regions(OnnxNode& node, Call call, Value* boxes, Value* items, const Integers& bins) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  if (x->rank() != 4) refuse("the input needs rank 4");
  constexpr std::int64_t most_bins = 1 << 14;
  if (bins.size() != 2 || std::ranges::min(bins) < 1 || std::ranges::max(bins) > most_bins)
    refuse("the pooled shape is {}, but needs a height and a width from 1 to {}", bins, most_bins);
  Value* image = b.widened(b.move_axis(x, 1, -1));
  call.convention = returns_status;
  const Values operands{image, b.multiply(b.widened(boxes), node.real("spatial_scale")), items};
  const TensorType result{image->type, {boxes->shape[0], bins[0], bins[1], x->shape[1]}};
  node.set_output(b.move_axis(b.cast(b.add_node(call, operands, result), x->type), -1, 1));
}

void roi_align(OnnxNode& node) {
  Value* items = node.input(2);
  require_shape(node.builder, items, {items->count()}, "batch_indices");
  require_shape(node.builder, node.input(1), {items->count(), 4}, "rois");
  const std::int64_t ratio = node.integer("sampling_ratio");
  constexpr std::int64_t most_samples = 1 << 15;
  if (ratio < 0 || ratio > most_samples)
    refuse("sampling_ratio is {}, but must be from 0 to {}", ratio, most_samples);
  // Before opset 16 there is no attribute, and no shift.
  const bool centred = node.choice("coordinate_transformation_mode",
                                   {"output_half_pixel", "half_pixel"}) == "half_pixel";
  const Call call("roi_align", {{"takes_max", node.choice("mode", {"avg", "max"}) == "max"}},
                  {{"ratio", ratio}, {"centred", centred}});
  pool_regions(node, call, node.input(1), items,
               {node.integer("output_height"), node.integer("output_width")});
}

void max_roi_pool(OnnxNode& node) {
  Builder& b = node.builder;
  Value* regions = node.input(1);
  require_shape(b, regions, {product_of(regions->shape, 0, 1), 5}, "rois");
  pool_regions(node, Call("max_roi_pool"), b.slice(regions, 1, 1, 4),
               b.cast(b.squeeze(b.slice(regions, 1, 0, 1), {1}), DType::int64),
               node.integers("pooled_shape"));
}

const Family family("Sampling", {
                                    {"AffineGrid", affine_grid},
                                    {"DeformConv", deform_conv, "1 to 3 spatial axes"},
                                    {"GridSample", grid_sample, "no 64-bit integers"},
                                    {"MaxRoiPool", max_roi_pool},
                                    {"RoiAlign", roi_align},
                                });

}  // namespace
}  // namespace etch::importer
