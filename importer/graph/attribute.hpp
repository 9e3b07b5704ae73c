// What tells one operation from another of its kind. Equal nodes are found by these, the graph is
// printed with them, and a `Call` is made of them.
#pragma once

#include <variant>

#include "base/extent.hpp"
#include "etch/core/window_rules.hpp"
#include "graph/functions.hpp"

namespace etch::importer {

// A value of one of the library's enumerations, as in {"direction", "reverse"}.
struct Enumerator {
  std::string type;
  std::string name;
  bool operator==(const Enumerator&) const = default;
};

// The one element of one of the node's inputs.
struct ElementOf {
  int input;
  bool operator==(const ElementOf&) const = default;
};

// An activation inside a recurrent cell.
struct Gate {
  Fn function;
  std::vector<float> parameters;
  std::optional<float> clip;
  bool operator==(const Gate&) const = default;
};

// A size as a double; with a `divisor`, their quotient as a float gives it.
struct RealSize {
  Extent size;
  std::optional<Extent> divisor = {};
  bool operator==(const RealSize&) const = default;
};

struct Attribute;
using Attributes = std::vector<Attribute>;

struct Attribute {
  std::string_view name;
  std::variant<bool, std::int64_t, float, double, Extent, Integers, Fn, Enumerator, ElementOf, Gate,
               RealSize, rules::window, Attributes>
      value;
  bool operator==(const Attribute&) const = default;
};

// The axes of a set, in order.
Integers listed(axis_set axes);

// As "name=value", between spaces. A window's fields are each named, but for their defaults.
std::string to_text(const Attributes& attributes);
// Those of every size among them.
std::vector<Symbol*> symbols_in(const Attributes& attributes);
// Equal attributes have equal hashes.
std::size_t hash_of(const Attributes& attributes);

// A window's size, then its strides, pads and dilations where they are not the default.
std::vector<std::pair<std::string_view, Integers>> fields_of(const rules::window& window);
std::vector<std::string_view> flags_of(const rules::window& window);

}  // namespace etch::importer
