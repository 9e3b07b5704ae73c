// Streams padding along time, by merging it into the window layer that reads it.
//
// Streamed on its own, a Pad would output its border first, at one row per row of input, and so
// delay everything after it by the border's length. A window that supplies the padding itself adds
// no such delay.
#include "graph/elementwise.hpp"
#include "graph/quantised.hpp"
#include "graph/views.hpp"
#include "lower/ring.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

using Border = RowRule::Border;

// Whether `part` is edge or reflection padding for the start or the end of `inside`.
std::optional<Border> border_of(const Value* part, const Value* inside, int axis, bool is_start) {
  const Extent count = part->shape[axis];
  const Extent last = inside->shape[axis] - 1;
  part = beneath_reinterprets(part);
  if (made_by<Expand>(part) != nullptr && part->producer->inputs[0]->rank() == part->rank())
    part = beneath_reinterprets(part->producer->inputs[0]);
  const Slice* slice = made_by<Slice>(part);
  if (slice == nullptr || slice->axis != axis || !count.is_constant() ||
      beneath_reinterprets(part->producer->inputs[0]) != beneath_reinterprets(inside))
    return {};
  if (part->shape[axis] == 1 && provably_equal(slice->start, is_start ? 0 : last))
    return Border::edge;
  if (part->shape[axis] == count && (slice->step == -1 || count == 1) &&
      provably_equal(slice->start, is_start ? count : last - 1))
    return Border::reflect;
  return {};
}

struct Padded {
  Value* inside;
  RowRule rule;
  bool has_fixed_amounts;
};

bool are_equal(const std::optional<Constant>& a, const std::optional<Constant>& b) {
  return a && b && std::ranges::equal(a->bytes(), b->bytes());
}

// Looks back from `value` for padding along `axis`, and returns the same tensor without it. Views
// and conversions in between are rebuilt on the unpadded tensor, provided that they preserve the
// border.
std::optional<Padded> unpadded(Builder& b, const Value* value, int axis, int depth = 0) {
  if (value->producer == nullptr || depth > most_nested_views) return {};
  const Node& node = *value->producer;
  const std::optional<RowRule> rule = rule_for_result(node, axis);
  if (!rule) return {};
  const auto varies = [](const Value* input) { return !uniform_element(input); };
  if (std::ranges::count_if(node.inputs, varies) != 1) return {};
  const auto main = std::ranges::find_if(node.inputs, varies) - node.inputs.begin();
  const auto own = static_cast<int>(rule->input_axes[main]);
  if (rule->kind == RowRule::Kind::pad) {
    if (rule->along().before == 0 && rule->border == Border::constant) return {};
    Value* inside = node.inputs[main];
    return Padded{inside, *rule, (value->shape[axis] - inside->shape[own]).is_constant()};
  }
  const bool converts = node.as<Quantise>() != nullptr || node.as<Dequantise>() != nullptr;
  const bool moves = node.as<View>() != nullptr || node.as<Concat>() != nullptr;
  if (rule->kind != RowRule::Kind::aligned || own < 0 || !(converts || moves)) return {};
  std::optional<Padded> padded = unpadded(b, node.inputs[main], own, depth + 1);
  if (!padded) return {};
  const bool is_filled = padded->rule.border == Border::constant;
  if (converts) {
    const auto& by = (value->quantisation ? value : node.inputs[0])->quantisation;
    if (!by->is_per_tensor() ||
        (is_filled && !are_equal(padded->rule.fill, zero_of(*node.inputs[0]))))
      return {};
    padded->rule.fill = zero_of(*value);
  }
  const Extent rows = padded->inside->shape[own];
  Values inputs = node.inputs;
  for (Value*& input : inputs) {
    const std::optional<Constant> filler = uniform_element(input);
    if (filler && is_filled && !are_equal(filler, padded->rule.fill)) return {};
    const SharedQuantisation by = input->quantisation;
    input =
        filler ? b.expand(b.constant(*filler), with_rows(*input, own, rows).shape) : padded->inside;
    if (by) input = b.typed(input, by);
  }
  padded->inside = repeat_node(b, node, inputs, with_rows(*value, axis, rows).shape);
  return padded;
}

}  // namespace

// Recognises reflection and edge padding, which were lowered to a Concat of a tensor and its
// slices.
bool recognise_border_padding(Timeline& time, Node& node) {
  const auto* concat = node.as<Concat>();
  if (concat == nullptr || node.inputs.size() > 3) return false;
  const int axis = concat->axis;
  const auto inside = std::ranges::find_if(
      node.inputs, [&](const Value* part) { return time.axis_of(part) == axis; });
  if (inside == node.inputs.end() || inside - node.inputs.begin() > 1 ||
      node.inputs.end() - inside > 2)
    return false;
  RowRule rule{.kind = RowRule::Kind::pad, .axis = axis, .input_axes = {axis}};
  rule.fill = zero_of(**inside);
  for (auto part = node.inputs.begin(); part != node.inputs.end(); ++part) {
    if (part == inside) continue;
    const std::optional<Border> border = border_of(*part, *inside, axis, part < inside);
    if (!border || (rule.border != Border::constant && rule.border != border)) return false;
    rule.border = *border;
    rules::window_axis& along = rule.window.axis[0];
    (part < inside ? along.before : along.after) = (*part)->shape[axis].constant();
  }
  const auto as_read = [](Builder& /*b*/, const MacroOperation::Block& block) {
    return block.inputs;
  };
  Builder b(time.graph, node);
  return time.replace(node,
                      b.add_node(MacroOperation("pad", rule, as_read), {*inside}, *node.output()));
}

bool read_through_padding(Timeline& time, Node& node) {
  if (node.inputs.empty() || time.axis_of(node.inputs[0]) < 0) return false;
  std::optional<RowRule> rule = time.rule_of(node);
  if (!rule || rule->kind != RowRule::Kind::window || rule->has_tables() ||
      rule->window.ceil_mode || rule->border != Border::constant)
    return false;
  const int axis = time.axis_of(node.inputs[0]);
  Builder b(time.graph, node);
  const std::optional<Padded> padded = unpadded(b, node.inputs[0], axis);
  if (!padded) return false;
  const bool has_own_fill =
      padded->rule.border == Border::constant && are_equal(rule->fill, padded->rule.fill);
  if (rule->pads() && !has_own_fill) return false;
  rules::window_axis& along = rule->window.axis[0];
  along.before += padded->rule.along().before;
  along.after += padded->rule.along().after;
  Values inputs = node.inputs;
  inputs[0] = padded->inside;
  if (const auto& by = node.inputs[0]->quantisation) inputs[0] = b.typed(inputs[0], by);

  // A convolution that pads for itself reads its ring with no copy.
  if (node.as<Conv>() != nullptr && has_own_fill && padded->has_fixed_amounts) {
    Conv conv = *node.as<Conv>();
    conv.window.axis[axis - 2] = along;
    return time.replace(node, b.add_node(conv, inputs, *node.output()));
  }
  rule->fill = padded->rule.fill;
  rule->border = padded->rule.border;
  rule->reads_rings = false;
  const MacroOperation::Maker make =
      node.as<MacroOperation>() != nullptr
          ? node.as<MacroOperation>()->make
          : [operation = rule->operation](Builder& inner, const MacroOperation::Block& block) {
              return inner.add_node(operation, block.inputs, block.results);
            };
  return time.replace(node, b.add_node(MacroOperation(node.operation->name(node), *rule, make),
                                       inputs, *node.output()));
}

}  // namespace etch::importer
