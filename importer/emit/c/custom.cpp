// Calls the functions that the user supplies with --custom, and declares the C types that they
// take.
#include "emit/custom.hpp"

#include <ranges>

#include "emit/c/step_writer.hpp"

namespace etch::importer::c {
namespace {

constexpr std::string_view tensor_types = R"(
/* A dense row-major tensor of `count` elements. An input that is left out has no `data`. */
typedef struct etch_input {
  const void* data;
  ptrdiff_t count;
  ptrdiff_t rank;
  const ptrdiff_t* shape;
} etch_input;
typedef struct etch_output {
  void* data;
  ptrdiff_t count;
  ptrdiff_t rank;
  const ptrdiff_t* shape;
} etch_output;
)";

// An attribute's C type and its items.
struct Member {
  std::string type;
  std::vector<std::string> items;
  bool is_list = false;

  static Member of(const Constant& numbers) {
    Member member{c_type(numbers.type()), {}, true};
    for (std::int64_t index = 0; index < numbers.count(); ++index)
      member.items.push_back(stored_literal(numbers, index));
    return member;
  }
  static Member of(const source::Tensor& tensor) { return of(tensor.get()); }
  static Member of(std::int64_t number) {
    return {"int64_t", of(Constant::from(DType::int64, {}, Integers{number})).items};
  }
  static Member of(float number) { return {"float", {real_literal(number)}}; }
  static Member of(const std::string& text) { return {"const char*", {string_literal(text)}}; }
  template <class T>
  static Member of(const std::vector<T>& list) {
    Member member{of(T{}).type, {}, true};
    for (const T& item : list) member.items.push_back(of(item).items.front());
    return member;
  }
  static Member of(const auto& /*other*/) { throw std::logic_error("an attribute has no C type"); }

  [[nodiscard]] std::string declared(const std::string& name) const {
    return is_list ? fmt::format("  {0} const* {1};\n  ptrdiff_t {1}_count;\n", type, name)
                   : fmt::format("  {} {};\n", type, name);
  }
};

// A node's attributes, by their names in C.
std::map<std::string, Member> members_of(const Custom& custom) {
  Identifiers names;
  std::map<std::string, Member> members;
  for (const auto& [name, value] : custom.given)
    members[names.fresh(name)] =
        std::visit([](const auto& each) { return Member::of(each); }, value);
  return members;
}

// Declares an `etch_input` or `etch_output` for a tensor, and gives its name.
std::string described(StepWriter& out, const Value* tensor, const std::string& type) {
  if (tensor == nullptr) return out.let(type, "{NULL, 0, 0, NULL}", "tensor");
  std::string shape = "NULL";
  if (tensor->rank() > 0) {
    std::vector<std::string> extents;
    for (const Extent& extent : tensor->shape) extents.push_back(out.size(extent));
    shape = out.fresh("shape");
    out.line("const ptrdiff_t {}[] = {{{}}};", shape, comma_separated(extents));
  }
  return out.let(
      type,
      fmt::format("{{&{}, {}, {}, {}}}", out.array_of(tensor).element(Index(tensor->rank(), "0")),
                  out.size(tensor->count()), tensor->rank(), shape),
      "tensor");
}

}  // namespace

// All of an operator's nodes share one struct, which has the attributes that any of them has.
std::string custom_declarations(const Interface& model) {
  std::map<std::string, std::map<std::string, std::string>> structs;
  std::map<std::string, std::string> checks;
  for (const Node& node : model.graph.nodes) {
    const auto* custom = node.as<Custom>();
    if (custom == nullptr) continue;
    auto& declared = structs[custom->routine];
    for (const auto& [name, member] : members_of(*custom)) {
      if (declared.try_emplace(name, member.declared(name)).first->second != member.declared(name))
        refuse(
            "the nodes of {} have different types for the attribute {}, which C cannot tell apart",
            custom->routine, name);
    }
    // The compiler has to confirm the scratch size that the importer read from the header. If none
    // was found, the name is defined here, so that a definition that was missed clashes with it.
    checks[custom->routine] = fmt::format(
        fmt::runtime(
            custom->states_scratch
                ? "typedef char {0}_scratch_has_to_be_a_plain_number[{0}_scratch <= {1} ? 1 "
                  ": -1];\n"
                : "enum {{ {0}_scratch = 0 }}; /* State it as an enum in the header. */\n"),
        custom->routine, custom->scratch);
  }
  std::string text(structs.empty() ? "" : tensor_types);
  for (const auto& [function, members] : structs) {
    text +=
        fmt::format("\ntypedef struct {0}_attributes {{\n{1}}} {0}_attributes;\n", function,
                    members.empty() ? "  char none;\n"
                                    : fmt::to_string(fmt::join(std::views::values(members), "")));
  }
  for (const auto& [file, header] : custom_headers(model))
    text += fmt::format("#include \"{}\"\n", file);
  return text + fmt::to_string(fmt::join(std::views::values(checks), ""));
}

bool write_custom(StepWriter& out, const Node& node) {
  const auto* custom = node.as<Custom>();
  if (custom == nullptr) return false;
  std::vector<std::string> arguments;
  for (const Value* output : node.outputs)
    arguments.push_back(described(out, output, "etch_output"));
  auto next = node.inputs.begin();
  for (const bool is_absent : custom->convention.absent)
    arguments.push_back(described(out, is_absent ? nullptr : *next++, "etch_input"));
  out.line("{}_attributes attributes;", custom->routine);
  out.line("(void)memset(&attributes, 0, sizeof attributes);");
  for (const auto& [name, member] : members_of(*custom)) {
    if (!member.is_list) out.line("attributes.{} = {};", name, member.items.front());
    if (!member.is_list || member.items.empty()) continue;
    const std::string list = out.fresh("list");
    out.line("static {} const {}[] = {{{}}};", member.type, list, comma_separated(member.items));
    out.line("attributes.{} = {};", name, list);
    out.line("attributes.{}_count = {};", name, member.items.size());
  }
  out.line("const int code = {}({}, &attributes, {});", custom->routine, comma_separated(arguments),
           out.scratch("void"));
  out.line("if (code != ETCH_OK) return etch_outcome(code, {});",
           string_literal(origin_name(node)));
  return true;
}

}  // namespace etch::importer::c
