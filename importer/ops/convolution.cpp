// Convolution, and its transpose.
#include "etch/ops/dense.hpp"
#include "ops/window.hpp"

namespace etch::importer {
namespace {

void conv(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* filters = node.input(1);
  Value* result = b.conv(b.widened(x), b.widened(filters), read_window(node, x, filters),
                         node.integer("group"));
  if (Value* bias = node.optional_input(2))
    result = b.add(result, per_channel(b, b.widened(bias), result));
  node.set_output(b.cast(result, x->type));
}

// One axis of a transposed convolution, as an ordinary one that gives `stride` outputs at each
// place: its phases. Each phase has only the taps that reach it, so no zeros are put in the input.
struct PhasedAxis {
  rules::window_axis window;
  std::int64_t start;  // of the result, in the interleaved phases

  PhasedAxis(const rules::window_axis& along, std::int64_t cropped, std::int64_t extra) {
    window.dilation = along.stride == 1 ? along.dilation : 1;
    window.size = (along.span() - 1) / (along.stride * window.dilation) + 1;
    const std::int64_t reach = window.span() - 1;
    const std::int64_t skipped = std::min(cropped / along.stride, reach);
    start = cropped - skipped * along.stride;
    window.before = reach - skipped;
    window.after = std::max<std::int64_t>(ceil_div(start + extra, along.stride) + skipped, 0);
  }

  // The original tap that a tap of a phase stands for, or -1.
  [[nodiscard]] std::int64_t original_tap(const rules::window_axis& along, std::int64_t phase,
                                          std::int64_t tap) const {
    const std::int64_t offset = (window.size - 1 - tap) * window.dilation * along.stride + phase;
    return offset % along.dilation == 0 && offset < along.span() ? offset / along.dilation : -1;
  }
};

// From (channels, filters / groups, window...) to (groups * phases * filters / groups, ...).
Value* phase_filters(Builder& b, Value* filters, std::int64_t groups, const rules::window& window,
                     const std::vector<PhasedAxis>& axes) {
  const Integers sizes = filters->static_shape();
  const std::int64_t taps = product_of(filters->shape, 2, filters->rank()).constant();
  Integers table_shape;
  for (int axis = 0; axis < window.rank; ++axis) table_shape.push_back(window.axis[axis].stride);
  const std::int64_t phases = checked_count(table_shape);
  Shape phased_window;
  for (const PhasedAxis& axis : axes) {
    table_shape.push_back(axis.window.size);
    phased_window.emplace_back(axis.window.size);
  }
  constexpr std::int64_t most_taps = 1 << 22;
  if (checked_count(table_shape) > most_taps)
    refuse("the strides and the window make more than {} taps", most_taps);

  Integers table;
  dims position{2 * window.rank};
  do {
    std::int64_t tap = 0;
    for (int axis = 0; axis < window.rank && tap >= 0; ++axis) {
      const std::int64_t own =
          axes[axis].original_tap(window.axis[axis], position[axis], position[window.rank + axis]);
      tap = own < 0 ? -1 : tap * window.axis[axis].size + own;
    }
    table.push_back(tap);  // -1 counts from the end, where a zero is put
  } while (detail::advance(position, to_dims(table_shape), row_major_order::of(position.rank)));

  const std::int64_t channels = sizes[0] / groups;
  Value* flat = b.pad(b.reshape(filters, {groups, channels, sizes[1], taps}), 3, 0, 1, 0);
  Value* picked =
      b.gather(flat, b.reshape(b.integers(table), {phases, std::ssize(table) / phases}), 3);
  Value* result = b.reshape(b.transpose(picked, {0, 3, 2, 1, 4}),
                            joined({{groups * phases * sizes[1], channels}, phased_window}));
  result->name = filters->name;
  return result;
}

// Moves the phases from the channels into the spatial axes. It is all done with the channels last,
// as the convolution leaves them, so that along one axis nothing is copied.
Value* interleave_phases(Builder& b, Value* phased, std::int64_t groups, const Extent& filters,
                         const rules::window& window) {
  Value* x = b.move_axis(phased, 1, -1);
  const Shape places = part_of(x->shape, 0, window.rank + 1);
  Shape phases;
  Shape merged{places[0]};
  Integers order{0};
  for (int axis = 0; axis < window.rank; ++axis) {
    phases.emplace_back(window.axis[axis].stride);
    merged.push_back(places[axis + 1] * phases.back());
    order.insert(order.end(), {1 + axis, 1 + window.rank + axis});
  }
  order.push_back(2 * window.rank + 1);
  const Extent phase_count = product_of(phases, 0, window.rank);
  if (phase_count == 1) return phased;
  if (groups > 1)
    x = b.move_axis(b.reshape(x, joined({places, {groups, phase_count, filters}})), -3, -2);
  const Shape channels{filters * groups};
  x = b.transpose(b.reshape(x, joined({places, phases, channels})), order);
  return b.move_axis(b.reshape(x, joined({merged, channels})), -1, 1);
}

void conv_transpose(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* filters = b.widened(node.input(1));
  const rules::window window = read_window_attributes(node, x, filters);
  const std::int64_t groups = node.integer("group");
  if (groups < 1 || filters->shape[0].constant() % groups != 0)
    refuse("the weights' {} channels do not divide into {} groups", filters->shape[0], groups);
  const Integers added = read_list(node, "output_padding", window.rank, 0, Integers(window.rank));
  Integers asked = node.integers("output_shape", Integers{});
  if (std::ssize(asked) == x->rank()) asked.erase(asked.begin(), asked.begin() + 2);
  if (!asked.empty() && std::ssize(asked) != window.rank)
    refuse("output_shape is {}, but needs {} entries", asked, window.rank);
  checked_count(asked);

  rules::window phased{window.rank};
  std::vector<PhasedAxis> axes;
  Shape lengths;
  for (int axis = 0; axis < window.rank; ++axis) {
    const rules::window_axis& along = window.axis[axis];
    const Extent stretched = x->shape[axis + 2] * along.stride;
    // Lengths are counted from `stretched`, which makes them constant even for a bounded input.
    const std::int64_t uncropped = along.span() + added[axis] - along.stride;
    std::int64_t extra = uncropped - along.before - along.after;
    std::int64_t cropped = along.before;
    if (!asked.empty() || window.padding != rules::auto_pad::none) {
      extra = asked.empty() ? 0 : asked[axis] - stretched.constant();
      const std::int64_t total = std::max<std::int64_t>(uncropped - extra, 0);
      cropped = window.padding == rules::auto_pad::same_upper ? total / 2 : total - total / 2;
    }
    lengths.push_back(stretched + extra);
    b.require_at_most(1, lengths.back(),
                      fmt::format("the pads leave nothing of spatial axis {}", axis));
    phased.axis[axis] = axes.emplace_back(along, cropped, extra).window;
  }

  const Extent own_filters = filters->shape[1];
  Value* result =
      b.conv(b.widened(x), phase_filters(b, filters, groups, window, axes), phased, groups);
  if (Value* bias = node.optional_input(2)) {
    const Extent phases = floor_div(result->shape[1], own_filters * groups);
    Value* repeated = b.expand(b.reshape(b.widened(bias), {groups, 1, own_filters}),
                               {groups, phases, own_filters});
    result = b.add(result, per_channel(b, repeated, result));
  }
  result = interleave_phases(b, b.cast(result, x->type), groups, own_filters, window);
  for (int axis = 0; axis < window.rank; ++axis)
    result = b.slice(result, axis + 2, axes[axis].start, lengths[axis]);
  node.set_output(result);
}

const Family family("Convolution", {
                                       {"Conv", conv, "1 to 3 spatial axes"},
                                       {"ConvTranspose", conv_transpose, "1 to 3 spatial axes"},
                                   });

}  // namespace
}  // namespace etch::importer
