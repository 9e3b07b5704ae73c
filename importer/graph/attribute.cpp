// Printing and hashing of attributes.
#include "graph/attribute.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer {
namespace {

struct Text {
  template <class T>
  std::string operator()(const T& value) const {
    return fmt::to_string(value);
  }
  std::string operator()(const Enumerator& value) const { return value.name; }
  std::string operator()(const ElementOf& value) const {
    return fmt::format("input {}", value.input);
  }
  std::string operator()(const Gate& gate) const {
    return fmt::format("{}({}){}", gate.function, fmt::join(gate.parameters, ", "),
                       gate.clip ? fmt::format(" within {}", *gate.clip) : "");
  }
  std::string operator()(const RealSize& real) const {
    return real.divisor ? fmt::format("({}) / ({})", real.size, *real.divisor) : real.size.text();
  }
  std::string operator()(const rules::window& window) const {
    std::vector<std::string> words;
    for (const auto& [name, values] : fields_of(window))
      words.push_back(words.empty() ? fmt::to_string(values) : fmt::format("{}={}", name, values));
    for (const std::string_view flag : flags_of(window)) words.emplace_back(flag);
    return fmt::to_string(fmt::join(words, " "));
  }
  std::string operator()(const Attributes& inner) const { return '{' + to_text(inner) + '}'; }
};

}  // namespace

Integers listed(axis_set axes) {
  Integers list;
  for (int axis = 0; axis < max_rank; ++axis) {
    if (contains(axes, axis)) list.push_back(axis);
  }
  return list;
}

std::string to_text(const Attributes& attributes) {
  std::vector<std::string> words;
  for (const auto& [name, value] : attributes)
    words.push_back(fmt::format("{}={}", name, std::visit(Text{}, value)));
  return fmt::to_string(fmt::join(words, " "));
}

std::vector<Symbol*> symbols_in(const Attributes& attributes) {
  std::vector<Symbol*> all;
  const auto add = [&](const std::vector<Symbol*>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  for (const auto& [name, value] : attributes) {
    if (const auto* size = std::get_if<Extent>(&value)) add(size->symbols());
    if (const auto* inner = std::get_if<Attributes>(&value)) add(symbols_in(*inner));
    if (const auto* real = std::get_if<RealSize>(&value))
      add(symbols_in({{"size", real->size}, {"divisor", real->divisor.value_or(1)}}));
  }
  return all;
}

std::size_t hash_of(const Attributes& attributes) {
  std::size_t hash = 0;
  const auto add = [&](auto number) { hash = hash * 31 + std::hash<decltype(number)>{}(number); };
  for (const Attribute& attribute : attributes) {
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_scalar_v<T>) add(value);
          if constexpr (std::is_same_v<T, Integers>) std::ranges::for_each(value, add);
          if constexpr (std::is_same_v<T, Extent>) add(value.key());
          if constexpr (std::is_same_v<T, Attributes>) add(hash_of(value));
        },
        attribute.value);
  }
  return hash;
}

std::vector<std::pair<std::string_view, Integers>> fields_of(const rules::window& window) {
  using Axis = rules::window_axis;
  std::vector<std::pair<std::string_view, Integers>> fields;
  const auto add = [&](std::string_view name, std::initializer_list<index_t Axis::*> members,
                       std::int64_t usual) {
    Integers values;
    for (const auto member : members) {
      for (int axis = 0; axis < window.rank; ++axis) values.push_back(window.axis[axis].*member);
    }
    if (fields.empty() || std::ranges::count(values, usual) != std::ssize(values))
      fields.emplace_back(name, values);
  };
  add("window", {&Axis::size}, 1);
  add("strides", {&Axis::stride}, 1);
  add("pads", {&Axis::before, &Axis::after}, 0);
  add("dilations", {&Axis::dilation}, 1);
  return fields;
}

std::vector<std::string_view> flags_of(const rules::window& window) {
  std::vector<std::string_view> flags;
  if (window.padding == rules::auto_pad::same_upper) flags.emplace_back("same_upper");
  if (window.padding == rules::auto_pad::same_lower) flags.emplace_back("same_lower");
  if (window.ceil_mode) flags.emplace_back("ceil_mode");
  return flags;
}

}  // namespace etch::importer
