// Prints operations as the library's expressions, such as `etch::relu(x + bias)`.
#include <algorithm>

#include "emit/operations.hpp"
#include "emit/spelling.hpp"
#include "graph/requantisation.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

// Whether an expression has an operator outside all brackets.
bool is_compound(std::string_view text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool spaced = at > 0 && text[at - 1] == ' ';
    if (text[at] == '(' || text[at] == '{') ++depth;
    if (text[at] == ')' || text[at] == '}') --depth;
    // The only other spaces outside brackets follow the commas of template arguments.
    if (depth == 0 && spaced && at > 1 && text[at - 2] != ',') return true;
  }
  return text.starts_with('-');
}

std::string_view symbol_of(Fn function) {
  static const std::map<Fn, std::string_view> symbols{
      {Fn::negate, "-"},         {Fn::logical_not, "!"},
      {Fn::bitwise_not, "~"},    {Fn::add, "+"},
      {Fn::subtract, "-"},       {Fn::multiply, "*"},
      {Fn::divide, "/"},         {Fn::equal, "=="},
      {Fn::not_equal, "!="},     {Fn::less, "<"},
      {Fn::less_equal, "<="},    {Fn::greater, ">"},
      {Fn::greater_equal, ">="}, {Fn::logical_and, "&&"},
      {Fn::logical_or, "||"},    {Fn::bitwise_and, "&"},
      {Fn::bitwise_or, "|"},     {Fn::bitwise_xor, "^"},
      {Fn::shift_left, "<<"},    {Fn::shift_right, ">>"}};
  return symbols.contains(function) ? symbols.at(function) : "";
}

std::vector<std::string> spelt(axis_set axes) {
  std::vector<std::string> list;
  for (const std::int64_t axis : listed(axes)) list.push_back(std::to_string(axis));
  return list;
}

class Expression {
 public:
  Expression(const Node& node, const Operands& operands)
      : node_(node), in_(operands.inputs), operands_(operands) {}

  template <class... Kinds>
  [[nodiscard]] std::string as_one_of() const {
    std::string text;
    const bool is_known =
        ((node_.as<Kinds>() != nullptr && (text = of(*node_.as<Kinds>()), true)) || ...);
    if (!is_known) throw std::logic_error("there is no C++ for " + name());
    return text;
  }

 private:
  // Most operations have the name of their function in the library.
  [[nodiscard]] std::string name() const { return node_.operation->name(node_); }
  [[nodiscard]] std::string size(const Extent& extent) const {
    return size_code(extent, operands_.symbol);
  }
  // The template argument of a function whose result is otherwise of the `usual` type.
  [[nodiscard]] std::vector<std::string> result_type(DType usual) const {
    if (node_.output()->type == usual) return {};
    return {cpp_type(node_.output()->type)};
  }
  [[nodiscard]] std::string scaling_in(const Value* stored) const {
    return spell_terms(scaling_terms(scaling_of(stored)), operands_);
  }
  [[nodiscard]] std::string resized() const {
    return fmt::format("etch::{}<{}>({}{})", name(), template_extents(node_.output()->declared()),
                       in_[0], bounded_sizes(node_.output()->shape, operands_.symbol));
  }

  [[nodiscard]] std::string of(const Map& map) const {
    const std::string_view symbol = symbol_of(map.function);
    if (symbol.empty()) return library_call(name(), {}, in_);
    const auto operand = [&](std::size_t index) {
      return is_compound(in_[index]) ? fmt::format("({})", in_[index]) : in_[index];
    };
    if (in_.size() == 1) return fmt::format("{}{}", symbol, operand(0));
    return fmt::format("{} {} {}", operand(0), symbol, operand(1));
  }
  [[nodiscard]] std::string of(const Cast& /*cast*/) const {
    return library_call(name(), {cpp_type(node_.output()->type)}, in_);
  }
  [[nodiscard]] std::string of(const Composite& /*function*/) const {
    return library_call("apply", {operands_.function}, in_);
  }
  [[nodiscard]] std::string of(const Copy& /*copy*/) const { return in_[0]; }
  [[nodiscard]] std::string of(const Load& /*load*/) const { return in_[0]; }
  [[nodiscard]] std::string of(const Store& /*store*/) const { return in_[1]; }

  [[nodiscard]] std::string of(const Reinterpret& /*view*/) const { return in_[0]; }
  [[nodiscard]] std::string of(const Reshape& /*view*/) const { return resized(); }
  [[nodiscard]] std::string of(const Expand& /*view*/) const { return resized(); }
  [[nodiscard]] std::string of(const Rearrange& view) const {
    const dims& sources = view.sources;
    Integers dropped;
    Integers added;
    Integers kept;
    for (int axis = 0; axis < node_.inputs[0]->rank(); ++axis) {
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
    std::string text = in_[0];
    const auto wrap = [&](std::string_view function, const Integers& axes) {
      text = fmt::format("etch::{}<{}>({})", function, fmt::join(axes, ", "), text);
    };
    if (!dropped.empty()) wrap("squeeze", dropped);
    if (!std::ranges::is_sorted(kept)) wrap("transpose", kept);
    if (!added.empty()) wrap("unsqueeze", added);
    return text;
  }
  [[nodiscard]] std::string of(const Slice& view) const {
    const Extent& count = node_.output()->shape[view.axis];
    if (view.wraps) {
      // The position is taken modulo the ring's size, so drop a whole turn to simplify the formula.
      const Extent& turn = node_.inputs[0]->shape[view.axis];
      return fmt::format("etch::ring_slice<{}, {}>({}, {})", view.axis, count, in_[0],
                         size(view.start - (provably_at_most(turn, view.start) ? turn : 0)));
    }
    const std::string stride = view.step == 1 ? "" : fmt::format(", {}", view.step);
    if (view.step > 0 && view.start.is_constant() && count.is_constant() &&
        node_.inputs[0]->shape[view.axis].is_constant()) {
      return fmt::format("etch::slice<{}, {}, {}{}>({})", view.axis, view.start,
                         view.start + count * view.step, stride, in_[0]);
    }
    return fmt::format("etch::subrange<{}, {}{}>({}, {}{})", view.axis,
                       template_extents({1, {node_.output()->declared()[view.axis]}}), stride,
                       in_[0], size(view.start), bounded_sizes({count}, operands_.symbol));
  }

  [[nodiscard]] std::string image_of(const WindowLayer& layer) const {
    if (!layer.rows) return in_[0];
    std::vector<std::string> arguments{in_[0], size(layer.rows->first), size(layer.rows->height)};
    if (layer.rows->origin != 0) arguments.push_back(size(layer.rows->origin));
    return library_call("rows", {node_.output()->shape[2].text()}, arguments);
  }
  [[nodiscard]] std::string of(const Conv& conv) const {
    std::vector<std::string> options = window_options(conv.window, false);
    // Quantised filters know their groups.
    if (conv.groups != 1 && !is_integer_layer(node_))
      options.push_back(fmt::format("etch::groups<{}>", conv.groups));
    const char* const dense = is_integer_layer(node_) ? "quantised::dense" : "matmul";
    return library_call(conv.window.rank > 0 ? "conv" : dense, options, {image_of(conv), in_[1]});
  }
  [[nodiscard]] std::string of(const Pool& pool) const {
    std::vector<std::string> options = window_options(pool.window, true);
    if (pool.kind == Pool::Kind::average_with_padding)
      options.emplace_back("etch::count_include_pad");
    std::vector<std::string> arguments{image_of(pool)};
    if (is_integer_layer(node_) && pool.kind != Pool::Kind::max)
      arguments.push_back(spell_terms(averaging_terms(node_), operands_));
    return library_call(name(), options, arguments);
  }
  [[nodiscard]] std::string of(const MatMul& /*product*/) const {
    return library_call(name(), {}, in_);
  }
  [[nodiscard]] std::string of(const Reduce& reduce) const {
    return library_call(name(), spelt(reduce.axes), in_);
  }
  [[nodiscard]] std::string of(const Softmax& softmax) const {
    if (!is_integer_layer(node_)) return library_call(name(), spelt(softmax.axes), in_);
    return library_call("quantised::softmax", spelt(softmax.axes), {in_[0], in_[1] + ".data()"});
  }
  [[nodiscard]] std::string of(const LayerNorm& norm) const {
    return library_call(name(), spelt(norm.axes), {in_[0], in_[1], in_[2], literal(norm.epsilon)});
  }

  [[nodiscard]] std::string of(const Quantise& /*step*/) const {
    return library_call("quantised::quantise", result_type(DType::int8),
                        {in_[0], scaling_in(node_.output())});
  }
  [[nodiscard]] std::string of(const QuantiseBy& /*step*/) const {
    return library_call("quantised::quantise", {}, in_);
  }
  [[nodiscard]] std::string of(const Dequantise& /*step*/) const {
    return library_call("quantised::dequantise", {}, {in_[0], scaling_in(node_.inputs[0])});
  }
  [[nodiscard]] std::string of(const FlipSign& /*step*/) const {
    const bool to_signed =
        node_.output()->type == DType::int8 || node_.output()->type == DType::int16;
    return library_call(to_signed ? "quantised::to_signed" : "quantised::to_unsigned", {}, in_);
  }
  [[nodiscard]] std::string of(const Lookup& /*layer*/) const {
    if (node_.inputs[1]->rank() > 1) return library_call("quantised::lookup_each", {}, in_);
    if (node_.inputs[0]->type == DType::int16) {
      return library_call("quantised::wide::interpolate", result_type(DType::int16),
                          {in_[0], in_[1] + ".data()"});
    }
    return library_call("quantised::lookup", {}, {in_[0], in_[1] + ".data()"});
  }
  [[nodiscard]] std::string of(const QuantisedArithmetic& /*layer*/) const {
    const std::vector arguments{in_[0], in_[1], spell_terms(arithmetic_terms(node_), operands_)};
    return is_wide(node_)
               ? library_call("quantised::wide::" + name(), result_type(DType::int16), arguments)
               : library_call("quantised::" + name(), {}, arguments);
  }

  const Node& node_;
  const std::vector<std::string>& in_;
  const Operands& operands_;
};

}  // namespace

std::string spell(const Node& node, const Operands& operands) {
  if (auto lines = spell_statement(node, operands)) return *lines;
  return Expression(node, operands)
      .as_one_of<Map, Cast, Composite, Copy, Load, Store, Reinterpret, Reshape, Expand, Rearrange,
                 Slice, Conv, Pool, MatMul, Reduce, Softmax, LayerNorm, Quantise, QuantiseBy,
                 Dequantise, FlipSign, Lookup, QuantisedArithmetic>();
}

bool takes_literals(const Node& node) {
  // A literal takes its type from the other operands, so at least one must be a tensor.
  if (node.operation->role() == Role::elementwise) {
    return std::ranges::any_of(node.inputs, [](const Value* input) {
      return input->producer != nullptr || input->rank() > 0;
    });
  }
  return node.as<Expand>() != nullptr || node.as<Store>() != nullptr ||
         node.as<LayerNorm>() != nullptr;
}

std::string define(const Composite& function, std::size_t inputs, const std::string& name) {
  using Kind = Composite::Argument::Kind;
  std::vector<std::string> parameters;
  while (parameters.size() < inputs) parameters.push_back(fmt::format("V x{}", parameters.size()));
  std::string steps;
  int cost = 0;
  for (std::size_t index = 0; index < function.steps.size(); ++index) {
    const Composite::Step& step = function.steps[index];
    std::vector<std::string> arguments;
    for (const Composite::Argument& each : step.arguments) {
      arguments.push_back(
          each.kind == Kind::number
              ? fmt::format("V({})", literal(each.number))
              : fmt::format("{}{}", each.kind == Kind::step ? 't' : 'x', each.index));
    }
    steps += fmt::format(
        "    {} etch::fn::{}::apply({});\n",
        index + 1 == function.steps.size() ? "return" : fmt::format("const V t{} =", index),
        step.function, comma_separated(arguments));
    cost += describe(step.function).cost;
  }
  return fmt::format(
      "struct {} : etch::fn::on_floats {{\n  static constexpr int cost = {};\n"
      "  template <class V>\n  ETCH_INLINE static V apply({}) {{\n{}  }}\n}};",
      name, cost, comma_separated(parameters), steps);
}

std::vector<std::string> window_options(const rules::window& window, bool with_size) {
  std::vector<std::string> options;
  for (const auto& [name, values] : fields_of(window))
    options.push_back(fmt::format("etch::{}<{}>", name, fmt::join(values, ", ")));
  if (!with_size) options.erase(options.begin());
  for (const std::string_view flag : flags_of(window))
    options.push_back(fmt::format("etch::{}", flag));
  return options;
}

}  // namespace etch::importer
