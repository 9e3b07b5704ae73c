// Verification and printing of statements, and the numbering of basic blocks.
#include "graph/statements.hpp"

#include "base/error.hpp"
#include "graph/views.hpp"

namespace etch::importer {

std::string_view Store::fault(const Node& node) const {
  if (made_by<Variable>(beneath_views(node.inputs[0])) == nullptr)
    return "it writes to something that is no variable";
  return node.inputs[0]->type == node.inputs[1]->type ? "" : "it changes the element type";
}

Attributes Check::attributes() const {
  Attributes all;
  for (const auto& [left, or_less, right] : alternatives)
    all.push_back({or_less ? "at_most" : "equal", Attributes{{"left", left}, {"right", right}}});
  return all;
}

std::string StoreCounter::spelt(const std::string& value_text) const {
  return period == 0 ? value_text : fmt::format("({}) % {}", value_text, period);
}

Attributes Control::attributes() const {
  if (closes()) return {};
  if (counts_ticks()) return {{"ticks", condition}};
  if (kind != Kind::begin_stage) return {{"condition", condition}};
  return {{"offset", offset}, {"period", period}, {"blocks", condition}};
}

void renumber_regions(Graph& graph) {
  int region = 0;
  int regions = 1;
  std::vector<int> resumed;  // for each open block, the region that continues after it, or -1
  for (Node& node : graph.nodes) {
    node.region = region;
    const auto* control = node.as<Control>();
    if (control == nullptr) continue;
    if (!control->closes())
      resumed.push_back(control->kind == Control::Kind::begin_chain ? region : -1);
    region = !control->opens() && resumed.back() >= 0 ? resumed.back() : regions++;
    if (!control->opens()) resumed.pop_back();
  }
}

std::string range_rule(const Symbol& symbol) {
  return fmt::format("{} must be from {} to {}", symbol.name, symbol.lowest, symbol.highest);
}

}  // namespace etch::importer
