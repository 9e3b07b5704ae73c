#include "graph/statements.hpp"

#include <fmt/args.h>

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {

namespace {

std::string origin_name(const Node& node) {
  return node.origins.empty() ? "" : node.origins.front()->name;
}

}  // namespace

std::string Call::code(const Node& node, const Spelling& spelling) const {
  fmt::dynamic_format_arg_store<fmt::format_context> named;
  const auto add = [&](std::string_view stem, const auto& items, auto spell) {
    for (std::size_t index = 0; index < items.size(); ++index) {
      named.push_back(fmt::arg(fmt::format("{}{}", stem, index).c_str(), spell(items[index])));
    }
  };
  add("in", spelling.inputs, std::identity{});
  add("out", spelling.outputs, std::identity{});
  add("size", sizes, [&](const Extent& extent) { return spelling.size(extent); });
  add("count", counts, [&](const auto& symbol) { return spelling.symbol(*symbol); });
  named.push_back(fmt::arg("scratch", spelling.scratch));
  const std::string call = fmt::vformat(text, named);
  if (!returns_status) return call + ';';
  return fmt::format(
      "if (const etch::status code = {}; code != etch::status::ok) {{\n  return {{code, {}}};\n}}",
      call, string_literal(origin_name(node)));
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

std::string WriteSizes::code(const Node& node, const Spelling& spelling) const {
  std::vector<std::string> sizes;
  for (const Extent& size : *node.output()->sizes) {
    sizes.push_back(size == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN"
                                                                     : spelling.size(size));
  }
  return fmt::format("etch::write_sizes({}, {{{}}});", spelling.outputs[0], fmt::join(sizes, ", "));
}

std::string range_rule(const Symbol& symbol) {
  return fmt::format("{} must be from {} to {}", symbol.name, symbol.lowest, symbol.highest);
}

std::string SetSize::code(const Node& node, const Spelling& spelling) const {
  if (node.inputs.empty() && saturates)
    return fmt::format("{} = {};", spelling.symbol(*symbol), spelling.size(value));
  const std::string arguments =
      fmt::format("{}, {}, {}, {}", spelling.symbol(*symbol),
                  node.inputs.empty() ? spelling.size(value) : spelling.inputs[0] + "()",
                  symbol->lowest, symbol->highest);
  const std::string call = fmt::format("etch::set_size({})", arguments);
  return saturates ? call + ';' : fail_if('!' + call, "size_past_bound", range_rule(*symbol));
}

std::string Check::code(const Node& /*node*/, const Spelling& spelling) const {
  std::vector<std::string> broken;
  for (const auto& [left, or_less, right] : alternatives) {
    broken.push_back(
        fmt::format("{} {} {}", spelling.size(left), or_less ? ">" : "!=", spelling.size(right)));
  }
  return fail_if(fmt::to_string(fmt::join(broken, " && ")), status, message);
}

std::string Control::code(const Node& /*node*/, const Spelling& spelling) const {
  if (kind == Kind::begin_else) return "} else {";
  if (kind == Kind::end) return "}";
  return fmt::format("{} ({} != 0) {{", kind == Kind::begin_if ? "if" : "while",
                     spelling.size(condition));
}

}  // namespace etch::importer
