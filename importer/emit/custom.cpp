// Prints a custom operator's call, with its ONNX attributes as the members of a struct.
#include "emit/custom.hpp"

#include "base/error.hpp"
#include "emit/names.hpp"
#include "emit/spelling.hpp"

namespace etch::importer {
namespace {

// An attribute's C++ type and initialiser.
struct Member {
  using Spelt = std::pair<std::string, std::string>;

  Spelt operator()(std::int64_t number) const {
    return {"std::int64_t", literal(Constant::from(DType::int64, {}, Integers{number}))};
  }
  Spelt operator()(float number) const { return {"float", literal(number)}; }
  Spelt operator()(const std::string& text) const { return {"const char*", string_literal(text)}; }
  template <class T>
  Spelt operator()(const std::vector<T>& list) const {
    std::vector<std::string> items;
    for (const T& item : list) items.push_back((*this)(item).second);
    return array_of((*this)(T{}).first, items);
  }
  Spelt operator()(const source::Tensor& tensor) const {
    std::vector<std::string> items;
    for (std::int64_t index = 0; index < tensor.get().count(); ++index)
      items.push_back(literal(tensor.get(), index));
    return array_of(cpp_type(tensor.get().type()), items);
  }
  Spelt operator()(const auto& /*other*/) const {
    throw std::logic_error("an attribute has no C++ type");
  }

  static Spelt array_of(const std::string& element, const std::vector<std::string>& items) {
    return {fmt::format("std::array<{}, {}>", element, items.size()),
            fmt::format("{{{}}}", comma_separated(items))};
  }
};

}  // namespace

std::string spell_custom(const Custom& custom, const Node& node, const Operands& operands) {
  const auto view_of = [&](const Value* value, const std::string& text,
                           std::string_view qualifier) {
    return fmt::format("{}(etch::address_of({}){})",
                       view_type(fmt::format("{}{}", qualifier, cpp_type(value->type)), *value,
                                 row_major_order::of(value->rank())),
                       text, bounded_sizes(value->shape, operands.symbol));
  };
  std::vector<std::string> arguments;
  for (std::size_t index = 0; index < node.outputs.size(); ++index)
    arguments.push_back(view_of(node.outputs[index], operands.outputs[index], ""));
  std::size_t next = 0;
  for (const bool is_absent : custom.convention.absent) {
    arguments.push_back(is_absent ? "etch::absent{}"
                                  : view_of(node.inputs[next], operands.inputs[next], "const "));
    next += is_absent ? 0 : 1;
  }
  return fmt::format(
      "{{\n  const struct {{\n{}  }} attributes{{}};\n  const etch::status code = ::{}({}, "
      "attributes, {}.memory);\n  if (code != etch::status::ok) return {{code, {}}};\n}}",
      attribute_members(custom), custom.routine, comma_separated(arguments), operands.scratch,
      string_literal(node.origins.front()->name));
}

std::string attribute_members(const Custom& custom) {
  Identifiers names;
  std::string members;
  for (const auto& [name, value] : custom.given) {
    const auto [type, initialiser] = std::visit(Member{}, value);
    members += fmt::format("    {} {} = {};\n", type, names.fresh(name), initialiser);
  }
  return members;
}

std::string custom_scratch_checks(const Graph& graph) {
  std::string text;
  std::set<std::string_view> seen;
  for (const Node& node : graph.nodes) {
    const auto* custom = node.as<Custom>();
    if (custom == nullptr || !seen.insert(custom->routine).second) continue;
    if (!custom->states_scratch) {
      text += fmt::format(R"(
// The check below finds this only if no header has declared that name.
namespace {{
[[maybe_unused]] constexpr int {}_scratch = 0;
}})",
                          custom->routine);
    }
    text += fmt::format(R"(
static_assert(::{0}_scratch <= {1},
              "etch reserved {1} bytes of scratch for {0}: "
              "define {0}_scratch as a plain number in the header that --custom names");
)",
                        custom->routine, custom->scratch);
  }
  return text;
}

Files custom_headers(const Interface& model) {
  const std::string_view suffix = model.settings.language == Language::c ? "h" : "hpp";
  Files files;
  std::set<std::string_view> seen;
  for (const Node& node : model.graph.nodes) {
    if (const auto* custom = node.as<Custom>();
        custom != nullptr && seen.insert(custom->header).second)
      files[fmt::format("{}_{}.{}", model.options.name, custom->routine, suffix)] = custom->header;
  }
  return files;
}

}  // namespace etch::importer
