// Derives the row rule of each kind of primitive operation.
#include "schedule/row_rule.hpp"

#include <algorithm>
#include <numeric>

#include "graph/packing.hpp"
#include "graph/quantised.hpp"
#include "graph/views.hpp"
#include "schedule/macro_operation.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;
using Rule = std::optional<RowRule>;

Constant element(DType type, double number) {
  return Constant::from(type, {}, std::vector{number});
}

// Streamed lengths count as equal even if their formulas differ, like n and 2 * (n / 2).
bool are_same_rows(const Extent& a, const Extent& b) {
  return (a.is_endless() && b.is_endless()) || provably_equal(a, b);
}

// The constant that `size` equals for every stream long enough to have any `rows`; empty if there
// is none. For example, ONNX starts x[32:] at min(32, length), but that is 32 whenever the slice is
// not empty.
std::optional<std::int64_t> value_in_long_stream(const Extent& size, const Extent& rows) {
  if (size.is_constant()) return size.constant();
  if (!size.is_endless() || size.symbols().size() > 1) return {};
  const std::int64_t settled = size.at(size.symbols().front()->highest);
  if (!provably_equal((size - settled) * min_of(max_of(rows, 0), 1), 0)) return {};
  return settled;
}

RowRule aligned(const Node& node, int axis, Integers input_axes) {
  input_axes.resize(node.inputs.size(), -1);
  return {.axis = axis, .input_axes = std::move(input_axes), .operation = node.operation};
}

RowRule sliding(const Node& node, int axis, Integers input_axes, const rules::window_axis& along) {
  RowRule rule = aligned(node, axis, std::move(input_axes));
  rule.kind = Kind::window;
  rule.window.axis[0] = along;
  rule.fill = zero_of(*node.inputs[0]);
  return rule;
}

// The inputs from `first` to `end` broadcast against the result.
Rule broadcasting(const Node& node, int axis, std::size_t first, std::size_t end) {
  const Value& result = *node.output();
  Integers axes(node.inputs.size(), -1);
  for (std::size_t index = first; index < end; ++index) {
    const Value& input = *node.inputs[index];
    const int own = axis - (result.rank() - input.rank());
    if (own < 0 || input.shape[own] == 1) continue;
    if (input.packing != nullptr || !are_same_rows(input.shape[own], result.shape[axis])) return {};
    axes[index] = own;
  }
  return aligned(node, axis, axes);
}

Rule of_reshape(const Node& node, int axis) {
  const Shape& from = node.inputs[0]->shape;
  const Shape& to = node.output()->shape;
  for (int own = 0; own < std::ssize(from); ++own) {
    if (from[own] == 1 || !provably_equal(product_of(from, 0, own), product_of(to, 0, axis)))
      continue;
    const Extent before = product_of(from, own + 1, node.inputs[0]->rank());
    const Extent after = product_of(to, axis + 1, node.output()->rank());
    if (provably_equal(from[own], to[axis]) || (from[own].is_endless() && before == after))
      return aligned(node, axis, {own});
    if (!before.is_constant() || !after.is_constant() || before == 0 || after == 0) return {};
    if (const std::int64_t rows = after.constant() / before.constant(); before * rows == after)
      return sliding(node, axis, {own}, {rows, rows});
    RowRule rule = aligned(node, axis, {own});
    rule.kind = Kind::merge;
    rule.copies = before.constant() / after.constant();
    return after * rule.copies == before ? Rule(rule) : Rule();
  }
  return {};
}

Rule of_slice(const Node& node, const Slice& slice, int axis) {
  if (slice.axis != axis) return aligned(node, axis, {axis});
  const Extent& rows = node.inputs[0]->shape[axis];
  const Extent& count = node.output()->shape[axis];
  const std::optional<std::int64_t> start = value_in_long_stream(slice.start, count);
  if (slice.step < 1 || !start || (rows.is_endless() && !count.is_endless())) return {};
  // The positions dropped at the end. A stream takes its length from `count`, so this need not be
  // exact.
  const Extent available = ceil_div(rows - *start, slice.step);
  const std::int64_t dropped =
      (available - count).evaluate([](const Symbol& symbol) { return symbol.highest; });
  if (!rows.is_endless() && !provably_equal(max_of(available - dropped, 0), count)) return {};
  RowRule rule = sliding(node, axis, {axis}, {1, slice.step, 1, -*start, -dropped * slice.step});
  rule.operation = std::make_shared<Slice>(axis, 0, slice.step);
  if (slice.step == 1) rule.kind = Kind::crop;
  return rule;
}

// Along its own axis, a concatenation can be split only if it pads one tensor with constants.
Rule of_concat(const Node& node, const Concat& concat, int axis) {
  if (concat.axis != axis) return aligned(node, axis, Integers(node.inputs.size(), axis));
  RowRule rule = aligned(node, axis, {});
  rule.kind = Kind::pad;
  std::int64_t rules::window_axis::* side = &rules::window_axis::before;
  const auto padded =
      std::ranges::find_if(node.inputs, [](const Value* input) { return !uniform_element(input); });
  if (padded == node.inputs.end()) return {};
  const Extent& padded_rows = (*padded)->shape[axis];
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    const Extent& rows = node.inputs[index]->shape[axis];
    const std::optional<Constant> filler = uniform_element(node.inputs[index]);
    if (!filler) {
      if (std::exchange(side, &rules::window_axis::after) != &rules::window_axis::before) return {};
      rule.input_axes[index] = axis;
      continue;
    }
    if (rule.fill && !std::ranges::equal(rule.fill->bytes(), filler->bytes())) return {};
    rule.fill = filler;
    // The end of a stream may be padded by an amount that depends on where it falls.
    const bool ends_stream = rows.is_endless() && side == &rules::window_axis::after;
    const auto amount = ends_stream ? rows.bound() : value_in_long_stream(rows, padded_rows);
    if (!amount) return {};
    rule.window.axis[0].*side += *amount;
  }
  return rule.fill ? Rule(rule) : Rule();
}

template <class Layer>
Rule of_window_layer(const Node& node, const Layer& layer, int axis) {
  if (axis == 0) return aligned(node, 0, {0});
  if (axis == 1 || layer.rows || layer.window.padding != rules::auto_pad::none) return {};
  const rules::window_axis& along = layer.window.axis[axis - 2];
  if (along.size == 1 && along.stride == 1 && along.before + along.after == 0)
    return aligned(node, axis, {axis});
  RowRule rule = sliding(node, axis, {axis}, along);
  rule.window.ceil_mode = layer.window.ceil_mode;
  const auto unpadded = std::make_shared<Layer>(layer);
  unpadded->window.axis[axis - 2].before = unpadded->window.axis[axis - 2].after = 0;
  rule.operation = unpadded;
  rule.reads_rings = layer.reads_rings(*node.inputs[0], axis);
  if constexpr (std::is_same_v<Layer, Conv>) {
    if (packed_as<kernels::winograd_sizes>(node.inputs[1]) != nullptr) rule.reads_rings = false;
  } else if (layer.kind == Pool::Kind::max) {
    rule.fill = element(node.inputs[0]->type, -std::numeric_limits<double>::infinity());
  } else if (layer.kind == Pool::Kind::average ? rule.pads() : layer.window.ceil_mode) {
    rule.fill.reset();
  }
  return rule.fill || rule.reads_rings ? Rule(rule) : Rule();
}

// For a resize. Every `stride` input rows give `copies` output rows, and the window is the smallest
// that covers all the taps.
Rule of_tables(const Node& node, const CallAxis& along, int axis) {
  constexpr std::int64_t longest_period = 8;
  const Value& positions = *node.inputs[along.tables.front()];
  const auto is_known = [&](int table) { return node.inputs[table]->constant.has_value(); };
  if (!std::ranges::all_of(along.tables, is_known) || !node.inputs[0]->is_static()) return {};
  const std::int64_t from = node.inputs[0]->shape[along.inputs[0]].constant();
  const std::int64_t to = positions.shape[0].constant();
  const std::int64_t stride = from / std::gcd(from, to);
  const std::int64_t copies = to / std::gcd(from, to);
  if (std::max(stride, copies) > longest_period) return {};
  Integers offsets = positions.constant->integers();
  for (std::int64_t at = 0; at < std::ssize(offsets); ++at)
    offsets[at] -= at / positions.shape[1].constant() / copies * stride;
  const auto [first, last] = std::ranges::minmax(offsets);
  const std::int64_t before = std::max<std::int64_t>(-first, 0);
  RowRule rule = sliding(node, axis, along.inputs, {before + last + 1, stride, 1, before});
  rule.copies = copies;
  rule.reads_rings = true;
  rule.call = along;
  return rule;
}

Rule of_call(const Node& node, const Call& call, int axis) {
  const std::optional<CallAxis> found = call.along(node, axis);
  if (!found || !found->obstacle.empty()) return {};
  if (!found->tables.empty()) return of_tables(node, *found, axis);
  const bool slides = found->window.span() > 1 || found->window.stride > 1;
  RowRule rule = slides ? sliding(node, axis, found->inputs, found->window)
                        : aligned(node, axis, found->inputs);
  if (!found->carried.empty()) rule.kind = Kind::recurrence;
  if (found->accumulates) rule.kind = Kind::running_sum;
  rule.call = found;
  return rule;
}

Rule of_view(const Node& node, int axis) {
  if (const auto* view = node.as<Rearrange>())
    return view->sources[axis] < 0 ? Rule() : aligned(node, axis, {view->sources[axis]});
  if (const auto* slice = node.as<Slice>()) return of_slice(node, *slice, axis);
  return node.as<Reshape>() != nullptr ? of_reshape(node, axis) : broadcasting(node, axis, 0, 1);
}

Rule find_rule(const Node& node, int axis) {
  const std::size_t inputs = node.inputs.size();
  const int rank = node.output()->rank();
  const auto across = [&](axis_set axes, std::size_t broadcast_inputs) {
    return (axes & only(axis)) != 0 ? Rule() : broadcasting(node, axis, 0, broadcast_inputs);
  };
  if (const auto* macro = node.as<MacroOperation>()) {
    RowRule rule = macro->rule;
    rule.operation = node.operation;
    return axis == rule.axis ? Rule(rule) : Rule();
  }
  if (node.operation->role() == Role::view) return of_view(node, axis);
  if (node.operation->role() == Role::elementwise || node.as<QuantisedArithmetic>() != nullptr)
    return broadcasting(node, axis, 0, inputs);
  if (const auto* conv = node.as<Conv>()) return of_window_layer(node, *conv, axis);
  if (const auto* pool = node.as<Pool>()) return of_window_layer(node, *pool, axis);
  if (const auto* concat = node.as<Concat>()) return of_concat(node, *concat, axis);
  if (const auto* call = node.as<Call>()) return of_call(node, *call, axis);
  if (const auto* reduce = node.as<Reduce>()) return across(reduce->axes, 1);
  if (const auto* softmax = node.as<Softmax>()) return across(softmax->axes, 1);
  if (const auto* norm = node.as<LayerNorm>()) return across(norm->axes, inputs);
  if (node.as<Lookup>() != nullptr) {
    const Value& tables = *node.inputs[1];
    return tables.rank() > 1 && tables.shape[axis] != 1 ? Rule() : across(0, 1);
  }
  if (node.as<MatMul>() == nullptr) return {};
  if (axis == rank - 1) return broadcasting(node, axis, 1, 2);
  return broadcasting(node, axis, 0, axis == rank - 2 ? 1 : 2);
}

}  // namespace

Extent RowRule::height(const Extent& input) const {
  return rules::window_count(input, window, 0) * copies;
}

std::optional<RowRule> rule_for_result(const Node& node, int axis) {
  if (node.outputs.empty() || node.output()->shape[axis].bound() < 2 || node.output()->bytes() == 0)
    return {};
  Rule rule = find_rule(node, axis);
  bool reads_rows = false;
  for (std::size_t input = 0; rule && input < rule->input_axes.size(); ++input) {
    const std::int64_t own = rule->input_axes[input];
    if (own >= 0 && node.inputs[input]->shape[own].bound() == 0) return {};
    reads_rows = reads_rows || own >= 0;
  }
  return reads_rows ? rule : Rule();
}

std::optional<RowRule> rule_for_input(const Node& node, int index, int axis) {
  for (int result = 0; !node.outputs.empty() && result < node.output()->rank(); ++result) {
    if (Rule rule = rule_for_result(node, result); rule && rule->input_axes[index] == axis)
      return rule;
  }
  return {};
}

std::optional<Constant> uniform_element(const Value* value) {
  value = beneath_views(value);
  if (!value->constant || value->packing != nullptr || value->constant->count() == 0) return {};
  const auto bytes = value->constant->bytes();
  if (!std::equal(bytes.begin() + size_of(value->type), bytes.end(), bytes.begin())) return {};
  return value->constant->strided({}, {});
}

Constant zero_of(const TensorType& type) {
  return element(type.type, type.quantisation
                                ? static_cast<double>(type.quantisation->zero_points.front())
                                : 0);
}

}  // namespace etch::importer
