// The strides of each kind of view, computed by the library's layout rules.
#include "graph/views.hpp"

#include "base/error.hpp"

namespace etch::importer {

std::optional<layout> Rearrange::apply(const Node& /*node*/, const layout& operand) const {
  return rules::rearranged_layout(operand, sources);
}

std::optional<layout> Reshape::apply(const Node& node, const layout& operand) const {
  const auto [is_view, result] =
      rules::reshaped_layout(operand, node.inputs[0]->declared(), node.output()->declared());
  return is_view ? std::optional(result) : std::nullopt;
}

std::optional<layout> Slice::apply(const Node& node, const layout& operand) const {
  return rules::sliced_layout(operand, axis, node.output()->declared()[axis], step);
}

std::optional<layout> Expand::apply(const Node& node, const layout& operand) const {
  return rules::stretched_layout(operand, node.inputs[0]->declared(), node.output()->declared(),
                                 ~0U);
}

}  // namespace etch::importer
