// Streams sliding windows that are written in other ways: as a Gather, which is how exporters write
// `unfold` and `frame`, or as a 2-D convolution with time as its width.
#include <cmath>

#include "graph/elementwise.hpp"
#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "lower/ring.hpp"
#include "rewrite/rewrite.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

// An affine tensor of indices: element (i, j, ...) is offset + i * steps[0] + j * steps[1] + ...
struct Grid {
  std::int64_t offset = 0;
  Integers steps;
};

std::optional<Grid> grid_in(const Constant& constant) {
  const Integers list = constant.integers();
  const dims strides = constant.strides();
  Grid grid{list.front(), {}};
  for (int axis = 0; axis < strides.rank; ++axis)
    grid.steps.push_back(constant.shape()[axis] > 1 ? list[strides[axis]] - list.front() : 0);
  for (std::int64_t at = 0; at < std::ssize(list); ++at) {
    std::int64_t expected = grid.offset;
    for (int axis = 0; axis < strides.rank; ++axis) {
      if (grid.steps[axis] != 0)
        expected += at / strides[axis] % constant.shape()[axis] * grid.steps[axis];
    }
    if (list[at] != expected) return {};
  }
  return grid;
}

// If the length is symbolic the indices are not a constant, so this also follows sums of ranges.
std::optional<Grid> grid_of(const Value* indices, int depth = 0) {
  if (!is_integral(indices->type) || indices->count() == 0 || depth > most_nested_views) return {};
  if (indices->constant) {
    return is_ordinary(indices, 0x1p31) ? grid_in(*indices->constant) : std::nullopt;
  }
  if (made_by<Iota>(indices) != nullptr) return Grid{0, {1}};
  const Node& node = *indices->producer;
  const auto* view = node.as<Rearrange>();
  const bool adds = mapped_by(indices, Fn::add) != nullptr;
  const auto [factor, rest] = split_operands(mapped_by(indices, Fn::multiply), is_number);
  const bool widens = node.as<Cast>() != nullptr && size_of(indices->type) >= 4;
  if (view == nullptr && !adds && factor == nullptr && !widens && node.as<Expand>() == nullptr)
    return {};
  if (factor != nullptr && !is_ordinary(factor, 0x1p16)) return {};
  const std::int64_t scale = factor != nullptr ? factor->constant->integers().front() : 1;
  Grid sum{0, Integers(indices->rank())};
  for (const Value* input : factor != nullptr ? Values{rest} : node.inputs) {
    const std::optional<Grid> term = grid_of(input, depth + 1);
    if (!term) return {};
    sum.offset += term->offset * scale;
    for (int axis = 0; axis < indices->rank(); ++axis) {
      const auto own =
          view != nullptr ? view->sources[axis] : axis - indices->rank() + input->rank();
      if (own >= 0) sum.steps[axis] += term->steps[own] * scale;
    }
  }
  const auto is_small = [](std::int64_t number) { return std::abs(number) < (1LL << 31); };
  if (!is_small(sum.offset) || !std::ranges::all_of(sum.steps, is_small)) return {};
  return sum;
}

}  // namespace

Value* unfold(Builder& b, Value* x, int axis, const rules::window_axis& window, const Extent& count,
              const Constant& fill) {
  RowRule rule{.kind = RowRule::Kind::window, .axis = axis, .input_axes = {axis}, .fill = fill};
  rule.window.axis[0] = window;
  const auto make = [=](Builder& inner, const MacroOperation::Block& block) {
    const std::int64_t windows = block.results[0].shape[axis].constant();
    // Whichever takes fewer copies: one for each window, or one for each tap.
    const bool by_taps = window.size < windows;
    Values parts;
    for (std::int64_t at = 0; at < std::min(windows, window.size); ++at) {
      Value* rows = block.inputs[0];
      Value* part = by_taps
                        ? inner.slice(rows, axis, at * window.dilation, windows, window.stride)
                        : inner.slice(rows, axis, at * window.stride, window.size, window.dilation);
      parts.push_back(inner.unsqueeze(part, {by_taps ? axis + 1 : axis}));
    }
    return Values{inner.concat(parts, by_taps ? axis + 1 : axis)};
  };
  TensorType result = with_rows(*x, axis, window.size);
  result.shape.insert(result.shape.begin() + axis, count);
  return b.add_node(MacroOperation("unfold", rule, make), {x}, result);
}

bool gather_windows(Timeline& time, Node& node) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || time.axis_of(node.inputs[0]) != gather->axis) return false;
  Value* x = node.inputs[0];
  const Value* indices = node.inputs[1];
  const int axis = gather->axis;
  const std::optional<Grid> grid = indices->rank() == 2 ? grid_of(indices) : std::nullopt;
  if (!grid || grid->offset < 0 || std::ranges::min(grid->steps) < 1) return false;
  // Of the two axes of the indices, the one that spans more of the input counts the windows.
  const auto reach = [&](int own) { return indices->shape[own].bound() * grid->steps[own]; };
  const int along = reach(1) > reach(0) ? 1 : 0;
  const Extent& count = indices->shape[along];
  const Extent& taps = indices->shape[1 - along];
  const Extent& rows = x->shape[axis];
  if (!taps.is_constant() || count.is_endless() != rows.is_endless()) return false;
  rules::window_axis window{taps.constant(), grid->steps[along], grid->steps[1 - along],
                            -grid->offset};
  // Crop whole windows that are left out at the end. With a symbolic length, `count` does that.
  if (rows.is_constant() && count.is_constant()) {
    const std::int64_t room = rows.constant() - grid->offset - window.span();
    window.after = (count.constant() - 1 - floor_div(room, window.stride)) * window.stride;
  }
  Builder b(time.graph, node);
  return time.replace(
      node, b.move_axis(unfold(b, x, axis, window, count, zero_of(*x)), axis, axis + along));
}

// Transposes a 2-D convolution so that time is its height, since only then can it read a ring in
// place. Keras exports Conv1D with time as the width, and spectrograms often have it there too.
bool make_time_the_height(Timeline& time, Node& node) {
  if (node.as<Conv>() == nullptr || node.as<Conv>()->window.rank != 2 ||
      time.axis_of(node.inputs[0]) != 3)
    return false;
  const std::optional<RowRule> rule = time.rule_of(node);
  Value* filters = node.inputs[1];
  const SharedQuantisation by = filters->quantisation;
  Builder b(time.graph, node);
  if (!rule || rule->kind != RowRule::Kind::window || !filters->constant ||
      filters->packing != nullptr || (by && (by->block != 0 || by->axis > 1)) ||
      !b.may_fold(*filters))
    return false;
  const Integers turned{0, 1, 3, 2};
  Conv conv = *node.as<Conv>();
  std::swap(conv.window.axis[0], conv.window.axis[1]);
  Values inputs = node.inputs;
  for (const int index : {0, 1}) {
    inputs[index] = b.transpose(inputs[index], turned);
    if (const auto& own = node.inputs[index]->quantisation)
      inputs[index] = b.typed(inputs[index], own);
  }
  TensorType result = *node.output();
  std::swap(result.shape[2], result.shape[3]);
  return time.replace(node, b.transpose(b.add_node(conv, inputs, result), turned));
}

// A Gather with a few rows of indices was lowered to slices, a Concat along time and a Reshape.
// This stacks the slices on a new axis instead, which can be streamed.
bool stack_shifted_copies(Timeline& time, Node& node) {
  const auto* concat = node.as<Reshape>() != nullptr ? made_by<Concat>(node.inputs[0]) : nullptr;
  if (concat == nullptr) return false;
  Values parts = node.inputs[0]->producer->inputs;
  const auto is_alike = [&](const Value* part) {
    return time.axis_of(part) == concat->axis && part->shape == parts.front()->shape;
  };
  if (!std::ranges::all_of(parts, is_alike)) return false;
  Builder b(time.graph, node);
  for (Value*& part : parts) part = b.unsqueeze(part, {concat->axis});
  return time.replace(node, b.reshape(b.concat(parts, concat->axis), node.output()->shape));
}

}  // namespace etch::importer
