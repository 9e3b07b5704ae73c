#include "graph/statements.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/views.hpp"

namespace etch::importer {

Attributes Call::attributes() const {
  Attributes all = options;
  all.insert(all.end(), parameters.begin(), parameters.end());
  if (std::ranges::count(absent, true) > 0)
    all.push_back({"absent", Integers(absent.begin(), absent.end())});
  return all;
}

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

std::vector<Symbol*> Call::defines() const {
  std::vector<Symbol*> symbols;
  for (const auto& count : counts) symbols.push_back(count.get());
  return symbols;
}

std::optional<dims> Call::input_order(const Node& node, int index) const {
  if (index < std::ssize(input_orders)) return input_orders[index];
  return row_major_order::of(node.inputs[index]->rank());
}

std::optional<dims> Call::output_order(const Node& node, int index) const {
  if (index < std::ssize(output_orders)) return output_orders[index];
  return row_major_order::of(node.outputs[index]->rank());
}

bool Call::may_overwrite(int index) const { return std::ranges::count(overwritable, index) > 0; }

ReadRows::ReadRows(int along, RingRows range)
    : Call("read_rows", {{"axis", std::int64_t{along}}}, range.attributes()),
      axis(along),
      rows(std::move(range)) {
  parameters.push_back({"fill", ElementOf{1}});
  input_orders = {std::nullopt, std::nullopt};
  is_vectorised = true;
}

Attributes Control::attributes() const {
  if (closes()) return {};
  if (kind == Kind::begin_chain) return {{"ticks", condition}};
  if (kind != Kind::begin_stage) return {{"condition", condition}};
  return {{"offset", offset}, {"period", period}, {"blocks", condition}};
}

void renumber_regions(Graph& graph) {
  int region = 0;
  int regions = 1;
  std::vector<int> resumed;  // for each open block, the region that goes on after it, or -1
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
