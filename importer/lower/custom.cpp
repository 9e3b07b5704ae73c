// Finds a custom operator's output types and scratch size, and adds the call of the user's
// function.
#include "lower/custom.hpp"

#include <algorithm>
#include <ranges>
#include <regex>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "graph/container.hpp"
#include "graph/custom.hpp"

namespace etch::importer {
namespace {

std::string function_for(const source::Node& node) {
  std::string name = "custom_";
  for (const unsigned char letter : qualified_op(node))
    name += std::isalnum(letter) != 0 ? static_cast<char>(std::tolower(letter)) : '_';
  return name;
}

// From text such as float[1,n,4].
source::Declaration parse_declaration(const std::string& name, std::string text) {
  std::erase(text, ' ');
  const std::size_t open = text.find('[');
  source::Declaration result{name, 0, std::vector<source::Dimension>{}};
  for (std::int64_t code = 1; code < 32; ++code) {
    if (supported_type(code) && name_of(*supported_type(code)) == text.substr(0, open))
      result.element_type = code;
  }
  if (result.element_type == 0 || open == std::string::npos || !text.ends_with(']'))
    refuse("--custom-output {}={}: that is not a type and a shape, as in float[1,8]", name, text);
  for (const auto part :
       std::views::split(std::string_view(text).substr(open + 1, text.size() - open - 2), ',')) {
    const std::string word(part.begin(), part.end());
    result.shape->push_back(whole_number(word) ? source::Dimension(*whole_number(word)) : word);
  }
  return result;
}

// The extent that the model's inputs have for a symbolic dimension.
std::optional<Extent> extent_called(const Scope& innermost, const std::string& name) {
  for (const Scope* scope = &innermost; scope != nullptr && !name.empty(); scope = scope->parent) {
    for (const source::Declaration& input : scope->graph->inputs) {
      const auto bound = scope->bindings.find(input.name);
      if (!input.shape || bound == scope->bindings.end() || bound->second.value == nullptr)
        continue;
      const auto axis =
          std::ranges::find(*input.shape, source::Dimension(name)) - input.shape->begin();
      if (axis < std::ssize(*input.shape) && axis < bound->second.value->rank())
        return bound->second.value->shape[axis];
    }
  }
  return {};
}

TensorType type_of_result(const Request& request, const Scope& scope, const std::string& name) {
  std::optional<source::Declaration> declared;
  for (const auto* list : {&scope.graph->intermediates, &scope.graph->outputs}) {
    if (const auto found = std::ranges::find(*list, name, &source::Declaration::name);
        found != list->end())
      declared = *found;
  }
  if (request.results.contains(name)) declared = parse_declaration(name, request.results.at(name));
  const std::string advice = fmt::format("give it as in --custom-output {}=float[1,8]", name);
  if (!declared || !declared->shape || declared->element_type == 0)
    refuse("the file has no type and shape for the output {:?}: {}", name, advice);
  TensorType type{type_from_onnx(declared->element_type), {}};
  for (const source::Dimension& dimension : *declared->shape) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    const std::optional<Extent> extent =
        size != nullptr ? *size : extent_called(scope, std::get<std::string>(dimension));
    if (!extent)
      refuse("axis {} of the output {:?} is no dimension of the model's inputs: {}", type.rank(),
             name, advice);
    type.shape.push_back(*extent);
  }
  return type;
}

// Each run of comments and white space becomes one space.
std::string without_comments(std::string_view text) {
  std::string code;
  while (!text.empty()) {
    const auto length_through = [&](std::string_view end) {
      return std::min(text.find(end, 2), text.size()) + end.size();
    };
    std::size_t length = 1;
    bool is_blank = std::isspace(static_cast<unsigned char>(text[0])) != 0;
    if (text.starts_with("//") || text.starts_with("/*")) {
      length = length_through(text[1] == '/' ? "\n" : "*/");
      is_blank = true;
    } else if (text[0] == '"' && !code.ends_with('\'') && !code.ends_with('\\')) {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      ++length;
    }
    if (!is_blank) code += text.substr(0, length);
    if (is_blank && !code.ends_with(' ')) code += ' ';
    text.remove_prefix(std::min(length, text.size()));
  }
  return code;
}

// Reads FUNCTION_scratch from the header's text, since the arena is planned before any compiler
// runs. If #if chooses between several definitions, the largest counts. The text can mislead, so
// the generated code also checks the number with a static_assert.
std::optional<std::int64_t> stated_scratch(const std::string& code, const std::string& function) {
  const std::regex definition(function + R"(_scratch ?(?:=(?!=)|(?=[{(]))([^;,]{0,80})[;,])");
  const std::regex plain(R"([ {(]*(0|[1-9][0-9]{0,8})[uUlL]*[ })]*)");
  std::optional<std::int64_t> most;
  for (std::sregex_iterator found(code.begin(), code.end(), definition), end; found != end;
       ++found) {
    std::string value = found->str(1);
    std::erase(value, '\'');
    std::smatch number;
    if (!std::regex_match(value, number, plain))
      refuse("{}_scratch has to be a plain number of bytes, not {}", function,
             value.substr(value.starts_with(' ') ? 1 : 0));
    most = std::max(most, whole_number(number.str(1)));
  }
  return most;
}

}  // namespace

std::string qualified_op(const source::Node& node) {
  return node.domain.empty() ? node.op : node.domain + '.' + node.op;
}

Values lower_custom(Walker& walker, const Scope& scope, const source::Node& node,
                    const Values& inputs, const Values& known) {
  const Request& request = walker.request();
  const auto custom = std::make_shared<Custom>(function_for(node));
  custom->header = read_file(request.customs.at(qualified_op(node)));
  custom->code = without_comments(custom->header);
  const std::optional<std::int64_t> scratch = stated_scratch(custom->code, custom->routine);
  custom->states_scratch = scratch.has_value();
  custom->scratch = scratch.value_or(0);
  custom->given = node.attributes;
  if (node.signature != nullptr)
    custom->given.insert(node.signature->defaults.begin(), node.signature->defaults.end());
  for (const auto& [name, value] : custom->given) {
    if (std::holds_alternative<std::shared_ptr<const source::Graph>>(value) ||
        std::holds_alternative<std::monostate>(value))
      refuse(
          "the attribute {:?} is not a number, a string, a tensor or a list, so a function cannot "
          "be given it",
          name);
  }
  Values present;
  for (Value* input : inputs) {
    custom->convention.absent.push_back(input == nullptr);
    if (input != nullptr && is_container(input)) refuse("a custom operator takes only tensors");
    if (input != nullptr) present.push_back(input);
  }
  std::vector<TensorType> types;
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    const std::string& name = node.outputs[index];
    const bool is_known =
        index < known.size() && known[index] != nullptr && !request.results.contains(name);
    if (!name.empty())
      types.push_back(is_known ? *known[index] : type_of_result(request, scope, name));
  }
  const Values made = walker.builder().add_node(custom, present, types);
  Values outputs;
  auto next = made.begin();
  for (const std::string& name : node.outputs) outputs.push_back(name.empty() ? nullptr : *next++);
  return outputs;
}

std::string how_to_supply(const source::Node& node, const Values& inputs) {
  std::vector<std::string> types;
  std::vector<std::string> parameters;
  std::vector<std::string> in_c;
  for (std::size_t index = 0; index < node.outputs.size() + inputs.size(); ++index) {
    const bool is_output = index < node.outputs.size();
    const std::size_t number = is_output ? index : index - node.outputs.size();
    types.push_back(fmt::format("class {}{}", is_output ? 'Y' : 'X', number));
    parameters.push_back(
        fmt::format("{}{} {}{}", is_output ? 'Y' : 'X', number, is_output ? 'y' : 'x', number));
    in_c.push_back(fmt::format("{}{}", is_output ? "etch_output y" : "etch_input x", number));
  }
  return fmt::format(
      "To supply it, pass --custom {0:?}, with this in the header:\n    template <{1}, class "
      "Attributes>\n    etch::status {2}({3}, const Attributes& attributes, void* scratch);\n"
      "  or, for --language c:\n    static int {2}({4}, const {2}_attributes* attributes, void* "
      "scratch);",
      qualified_op(node) + "=FILE.hpp", fmt::join(types, ", "), function_for(node),
      fmt::join(parameters, ", "), fmt::join(in_c, ", "));
}

}  // namespace etch::importer
