// Prints the operations that are whole statements: calls of routines, checks and control flow.
#include <ranges>
#include <set>

#include "emit/custom.hpp"
#include "emit/operations.hpp"
#include "emit/spelling.hpp"
#include "graph/call.hpp"

namespace etch::importer {
namespace {

// Prints attributes as arguments.
class Arguments {
 public:
  explicit Arguments(const Operands& operands) : operands_(operands) {}

  // The numbers from here on depend on the weights. If there is a weights file, they go into it.
  void take_weights() { is_stored_ = static_cast<bool>(operands_.place_of_number); }

  std::vector<std::string> of(const Attributes& attributes) {
    std::vector<std::string> list;
    for (const Attribute& attribute : attributes)
      list.push_back(std::visit(*this, attribute.value));
    return list;
  }
  [[nodiscard]] bool reads(std::size_t input) const { return read_.contains(input); }

  std::string operator()(bool flag) const {
    return is_stored_ ? (*this)(std::int64_t{flag ? 1 : 0}) : fmt::to_string(flag);
  }
  std::string operator()(std::int64_t number) const {
    return is_stored_ ? stored("integer_at", DType::int64, number) : fmt::to_string(number);
  }
  std::string operator()(float number) const {
    return is_stored_ ? stored("value_at<float>", DType::float32, number) : literal(number);
  }
  std::string operator()(double number) const { return literal(number); }
  std::string operator()(const Extent& size) const { return size_code(size, operands_.symbol); }
  std::string operator()(const Integers& list) const {
    return fmt::to_string(fmt::join(list, ", "));
  }
  std::string operator()(Fn function) const { return fmt::format("etch::fn::{}", function); }
  std::string operator()(const Enumerator& value) const {
    return fmt::format("etch::{}::{}", value.type, value.name);
  }
  std::string operator()(const rules::window& window) const {
    return comma_separated(window_options(window, true));
  }
  // C++17 has no designated initialisers, so each field is named in a comment.
  std::string operator()(const Attributes& fields) {
    std::vector<std::string> list = of(fields);
    for (std::size_t index = 0; index < list.size(); ++index)
      list[index] = fmt::format("/*{}=*/{}", fields[index].name, list[index]);
    return '{' + comma_separated(list) + '}';
  }
  std::string operator()(ElementOf element) {
    read_.insert(element.input);
    return operands_.inputs[element.input] + "()";
  }
  std::string operator()(const RealSize& real) const {
    if (!real.divisor) return fmt::format("static_cast<double>({})", (*this)(real.size));
    return fmt::format("etch::float_ratio({}, {})", (*this)(real.size), (*this)(*real.divisor));
  }
  std::string operator()(const Gate& gate) const {
    std::vector<std::string> numbers;
    for (const float parameter : gate.parameters) numbers.push_back(literal(parameter));
    const std::string plain = fmt::format(
        "etch::gate<{}{}>{{{}}}", (*this)(gate.function),
        numbers.empty() ? "" : fmt::format(", {}", numbers.size()), comma_separated(numbers));
    return gate.clip ? fmt::format("etch::clipped_gate{{{}, {}}}", plain, literal(*gate.clip))
                     : plain;
  }

 private:
  template <class T>
  [[nodiscard]] std::string stored(std::string_view reader, DType type, T number) const {
    return library_call(reader, {},
                        {operands_.place_of_number(Constant::from(type, {}, std::vector{number}))});
  }

  const Operands& operands_;
  std::set<std::size_t> read_;
  bool is_stored_ = false;
};

std::string spell_call(const Call& call, const Node& node, const Operands& operands) {
  Arguments spelt(operands);
  std::vector<std::string> options = spelt.of(call.options);
  const Convention& convention = call.convention;
  if (convention.takes_backend) options.insert(options.begin(), "backend");
  if (convention.has_stored_parameters) spelt.take_weights();
  const std::vector<std::string> parameters = spelt.of(call.parameters);

  std::vector<std::string> arguments = operands.outputs;
  for (const Symbol* count : call.defines()) arguments.push_back(operands.symbol(*count));
  for (std::size_t place = 0, input = 0;
       place < convention.absent.size() || input < node.inputs.size(); ++place) {
    if (place < convention.absent.size() && convention.absent[place]) {
      arguments.emplace_back("etch::absent{}");
    } else if (!spelt.reads(input++)) {
      arguments.push_back(operands.inputs[input - 1]);
    }
  }
  arguments.insert(arguments.end(), parameters.begin(), parameters.end());
  if (convention.takes_scratch) arguments.push_back(operands.scratch);

  const std::string text = library_call(call.routine, options, arguments);
  if (convention.status == Convention::Status::none) return text + ';';
  if (!call.can_fail()) return fmt::format("static_cast<void>({});", text);
  return fmt::format(
      "if (const etch::status code = {}; code != etch::status::ok) {{\n  return {{code, {}}};\n}}",
      text, string_literal(node.origins.empty() ? "" : node.origins.front()->name));
}

std::string spell_size(const SetSize& set, const Operands& operands) {
  const std::string name = operands.symbol(*set.symbol);
  const std::string value =
      operands.inputs.empty() ? size_code(set.value, operands.symbol) : operands.inputs[0] + "()";
  if (operands.inputs.empty() && set.saturates) return fmt::format("{} = {};", name, value);
  const std::string call = fmt::format("etch::set_size({}, {}, {}, {})", name, value,
                                       set.symbol->lowest, set.symbol->highest);
  return set.saturates ? call + ';'
                       : fail_if('!' + call, status::size_past_bound, range_rule(*set.symbol));
}

}  // namespace

std::string spell_terms(const Attributes& terms, const Operands& operands) {
  Arguments spelt(operands);
  spelt.take_weights();
  return spelt(terms);
}

std::optional<std::string> spell_statement(const Node& node, const Operands& operands) {
  const auto size = [&](const Extent& extent) { return size_code(extent, operands.symbol); };
  if (const Custom* custom = node.as<Custom>()) return spell_custom(*custom, node, operands);
  if (const Call* call = node.as<Call>()) return spell_call(*call, node, operands);
  if (const SetSize* set = node.as<SetSize>()) return spell_size(*set, operands);
  if (const auto* load = node.as<LoadCounter>()) {
    return fmt::format("etch::set_size({}, {}({}), 0, {});", operands.symbol(*load->symbol),
                       operands.inputs[0], load->index, load->symbol->highest);
  }
  if (const auto* store = node.as<StoreCounter>()) {
    return fmt::format("{}({}) = static_cast<std::int32_t>({});", operands.inputs[0], store->index,
                       store->spelt(size(store->value)));
  }
  if (node.as<WriteSizes>() != nullptr) {
    return fmt::format("etch::write_sizes({}, {{{}}});", operands.outputs[0],
                       fmt::join(*node.output()->sizes | std::views::transform(size), ", "));
  }
  if (const FetchRow* fetch = node.as<FetchRow>()) {
    return fail_if(
        fmt::format("frame.source.read(frame.source.self, {}, etch::address_of({})) != 0",
                    size(fetch->row), operands.outputs[0]),
        status::cancelled, "a row of the input was not delivered");
  }
  if (const Check* check = node.as<Check>()) {
    std::vector<std::string> broken;
    for (const auto& [left, or_less, right] : check->alternatives)
      broken.push_back(fmt::format("{} {} {}", size(left), or_less ? ">" : "!=", size(right)));
    return fail_if(fmt::to_string(fmt::join(broken, " && ")), check->code, check->message);
  }
  if (const Control* control = node.as<Control>()) {
    if (control->closes()) return control->opens() ? "} else {" : "}";
    if (control->counts_ticks()) {
      return fmt::format("for ({0} = 0; {0} < {1}; ++{0}) {{", operands.symbol(*control->tick),
                         size(control->condition));
    }
    if (control->kind == Control::Kind::begin_stage) {
      return fmt::format("if (etch::is_due({}, {}, {{{}, {}, {}}})) {{",
                         operands.symbol(*control->block), operands.symbol(*control->tick),
                         control->offset, control->period, size(control->condition));
    }
    return fmt::format("{} ({} != 0) {{", control->name(node), size(control->condition));
  }
  return std::nullopt;
}

}  // namespace etch::importer
