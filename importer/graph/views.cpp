#include "graph/views.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {

namespace {

std::string resized(std::string_view function, const Node& node, const Spelling& spelling) {
  return fmt::format("etch::{}<{}>({}{})", function, template_extents(node.output()->declared()),
                     spelling.inputs[0], spelling.bounded_sizes(node.output()->shape));
}

}  // namespace

std::string Rearrange::code(const Node& node, const Spelling& spelling) const {
  Integers dropped;
  Integers added;
  Integers kept;
  for (int axis = 0; axis < node.inputs[0]->rank(); ++axis) {
    if (std::ranges::count(sources, axis) == 0) dropped.push_back(axis);
  }
  for (int axis = 0; axis < sources.rank; ++axis) {
    const index_t source = sources[axis];
    if (source < 0) {
      added.push_back(axis);
    } else {
      kept.push_back(source -
                     std::ranges::count_if(dropped, [&](auto gone) { return gone < source; }));
    }
  }
  std::string text = spelling.inputs[0];
  const auto wrap = [&](std::string_view function, const Integers& axes) {
    text = fmt::format("etch::{}<{}>({})", function, fmt::join(axes, ", "), text);
  };
  if (!dropped.empty()) wrap("squeeze", dropped);
  if (!std::ranges::is_sorted(kept)) wrap("transpose", kept);
  if (!added.empty()) wrap("unsqueeze", added);
  return text;
}

std::optional<layout> Rearrange::apply(const Node& /*node*/, const layout& operand) const {
  return rules::rearranged_layout(operand, sources);
}

std::string Reshape::code(const Node& node, const Spelling& spelling) const {
  return resized("reshape", node, spelling);
}

std::optional<layout> Reshape::apply(const Node& node, const layout& operand) const {
  const auto [is_view, result] =
      rules::reshaped_layout(operand, node.inputs[0]->declared(), node.output()->declared());
  return is_view ? std::optional(result) : std::nullopt;
}

std::string Slice::code(const Node& node, const Spelling& spelling) const {
  const Extent& count = node.output()->shape[axis];
  const std::string stride = step == 1 ? "" : fmt::format(", {}", step);
  if (step > 0 && start.is_constant() && count.is_constant() &&
      node.inputs[0]->shape[axis].is_constant()) {
    return fmt::format("etch::slice<{}, {}, {}{}>({})", axis, start, start + count * step, stride,
                       spelling.inputs[0]);
  }
  return fmt::format("etch::subrange<{}, {}{}>({}, {}{})", axis,
                     template_extents({1, {node.output()->declared()[axis]}}), stride,
                     spelling.inputs[0], spelling.size(start), spelling.bounded_sizes({count}));
}

std::optional<layout> Slice::apply(const Node& node, const layout& operand) const {
  return rules::sliced_layout(operand, axis, node.output()->declared()[axis], step);
}

std::string Expand::code(const Node& node, const Spelling& spelling) const {
  return resized("broadcast", node, spelling);
}

std::optional<layout> Expand::apply(const Node& node, const layout& operand) const {
  return rules::stretched_layout(operand, node.inputs[0]->declared(), node.output()->declared(),
                                 ~0U);
}

}  // namespace etch::importer
