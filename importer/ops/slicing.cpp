// Operators that take parts of tensors and put them together.
#include "ops/slicing.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "lower/registry.hpp"

namespace etch::importer {
namespace {

std::int64_t longest_axis(const Value* x) {
  std::int64_t longest = 0;
  for (const Extent& extent : x->shape) longest = std::max(longest, extent.bound());
  return longest;
}

Extent from_front(const Extent& position, const Extent& extent) {
  if (!position.is_constant()) return position + is_less(position, 0) * extent;
  // Exporters write "to the end" as some very large number, which a stream's length could exceed.
  if (extent.is_endless() && position.constant() > limits::proved_length) return extent;
  const std::int64_t near = rules::saturate(position.constant(), extent.bound());
  return near < 0 ? extent + near : near;
}

void slice(OnnxNode& node) {
  Value* x = node.input(0);
  const std::int64_t longest = longest_axis(x);
  const auto positions = [&](std::string_view name, int index) {
    return node.opset() < 10 ? to_shape(node.integers(name))
                             : node.sizes_input(index, -longest - 1, longest + 1, true);
  };
  const std::vector<Extent> starts = positions("starts", 1);
  const std::vector<Extent> ends = positions("ends", 2);
  const Integers axes =
      node.attribute_or_input("axes", 3).value_or(sequence(0, std::ssize(starts)));
  const Integers steps = node.attribute_or_input("steps", 4).value_or(Integers(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    refuse("starts, ends, axes and steps have {}, {}, {} and {} entries, and need equally many",
           starts.size(), ends.size(), axes.size(), steps.size());
  }
  checked_axes(axes, x->rank());
  for (std::size_t index = 0; index < axes.size(); ++index) {
    if (steps[index] == 0) refuse("a step is 0");
    const Extent extent = x->shape[checked_axis(axes[index], x->rank())];
    const std::int64_t step = rules::saturate(steps[index], extent.bound());
    const Extent first = from_front(starts[index], extent);
    const Extent end = from_front(ends[index], extent);
    // The latest steps of a stream are a window of a fixed length, even before it has filled.
    const bool takes_latest = extent.is_endless() && step > 0 && (extent - first).is_constant() &&
                              (extent - end).is_constant();
    const auto [start, count] =
        takes_latest ? rules::slice_range<Extent>{first, ceil_div(max_of(end - first, 0), step)}
                     : rules::clamp_slice(extent, first, end, step);
    x = node.builder.slice(x, axes[index], start, count, step);
  }
  node.set_output(x);
}

void split(OnnxNode& node) {
  Value* x = node.input(0);
  const int axis = checked_axis(node.integer("axis", 0), x->rank());
  const Extent extent = x->shape[axis];
  const std::int64_t parts = node.output_count();
  std::vector<Extent> lengths;
  if (node.has("split")) {
    lengths = to_shape(node.integers("split"));
  } else if (node.optional_input(1) != nullptr && node.input(1)->count() != 0) {
    lengths = node.lengths_input(1, extent.bound());
  } else {
    if (node.integer("num_outputs", parts) != parts)
      refuse("num_outputs differs from the {} outputs", parts);
    // Only from opset 18 may the last part be shorter.
    lengths.assign(parts, ceil_div(extent, parts));
    if (node.opset() >= 18) lengths.back() = extent - lengths.front() * (parts - 1);
  }
  if (std::ssize(lengths) != parts)
    refuse("there are {} lengths for {} outputs", lengths.size(), parts);
  node.set_outputs(split_into(node.builder, x, axis, lengths));
}

void concat(OnnxNode& node) {
  Values parts;
  for (int index = 0; index < std::ssize(node.inputs()); ++index)
    parts.push_back(node.input(index));
  node.set_output(node.builder.concat(parts, node.integer("axis")));
}

// Edge, reflect and wrap padding, as a concatenation of the tensor with slices of itself.
Value* pad_from_inside(Builder& b, Value* x, int axis, const std::string& mode, Extent before,
                       Extent after) {
  x = b.pad(x, axis, min_of(before, 0), min_of(after, 0), 0);
  before = max_of(before, 0);
  after = max_of(after, 0);
  if (before == 0 && after == 0) return x;
  const Extent original = x->shape[axis];
  b.require_at_most(1, original,
                    fmt::format("{} padding needs at least one element on axis {}", mode, axis));
  if (mode == "edge" || original == 1) {
    const auto repeated = [&](const Extent& position, const Extent& count) {
      Shape shape = x->shape;
      shape[axis] = count;
      return b.expand(b.slice(x, axis, position, 1), shape);
    };
    return b.concat({repeated(0, before), x, repeated(original - 1, after)}, axis);
  }
  const bool reflects = mode == "reflect";
  const Extent room = reflects ? original - 1 : original;
  if (const Extent total = original + before + after;
      total.is_constant() && original.is_constant() &&
      !provably_at_most(max_of(before, after), room)) {
    const std::int64_t period = (reflects ? room * 2 : room).constant();
    b.require_room(total.constant());
    Integers positions(checked_count({total.constant()}));
    std::int64_t position = -before.constant();
    for (std::int64_t& each : positions) {
      each = position - floor_div(position, period) * period;
      if (each >= original.constant()) each = period - each;
      ++position;
    }
    return b.gather(x, b.integers(positions), axis);
  }
  b.require_at_most(max_of(before, after), room,
                    fmt::format("{} padding by {} and {} needs a longer axis than {}", mode, before,
                                after, original));
  return reflects ? b.concat({b.slice(x, axis, before, before, -1), x,
                              b.slice(x, axis, original - 2, after, -1)},
                             axis)
                  : b.concat({b.slice(x, axis, original - before, before), x,
                              b.slice(x, axis, 0, after)},
                             axis);
}

void pad(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const std::int64_t longest = longest_axis(x);
  const std::vector<Extent> amounts =
      node.opset() < 11 ? to_shape(node.integers("pads")) : node.sizes_input(1, -longest);
  const Integers axes = node.attribute_or_input("axes", 3).value_or(sequence(0, x->rank()));
  if (amounts.size() != 2 * axes.size())
    refuse("there are {} pads for {} axes, and each axis needs two", amounts.size(), axes.size());
  checked_axes(axes, x->rank());
  Operand filler = node.opset() < 11 ? node.real("value") : 0;
  if (node.optional_input(2) != nullptr && node.input(2)->count() != 0) filler = node.input(2);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Extent& before = amounts[index];
    const Extent& after = amounts[index + axes.size()];
    const int axis = checked_axis(axes[index], x->rank());
    if (before == 0 && after == 0) continue;
    x = mode == "constant" ? b.pad(x, axis, before, after, filler)
                           : pad_from_inside(b, x, axis, mode, before, after);
  }
  node.set_output(x);
}

void gather(OnnxNode& node) {
  node.set_output(node.builder.gather(node.input(0), node.input(1), node.integer("axis", 0)));
}

// The function body takes only the int64 form of the shape.
void center_crop_pad(OnnxNode& node) {
  node.expand_standard_body({node.input(0), node.builder.cast(node.input(1), DType::int64)});
}

const Family family("Slicing and joining", {
                                               {"CenterCropPad", center_crop_pad},
                                               {"Concat", concat},
                                               {"Gather", gather},
                                               {"Pad", pad},
                                               {"Slice", slice},
                                               {"Split", split},
                                           });

}  // namespace

Values split_into(Builder& builder, Value* x, int axis, const Shape& lengths) {
  const Extent extent = x->shape[axis];
  const std::string rule =
      fmt::format("the parts {} must make up the {} elements of axis {}", lengths, extent, axis);
  Extent total = 0;
  for (const Extent& length : lengths) {
    builder.require_at_most(0, length, rule);
    total = total + length;
  }
  builder.require_equal(total, extent, rule);
  Values parts;
  Extent start = 0;
  for (const Extent& length : lengths) {
    parts.push_back(builder.slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

}  // namespace etch::importer
