// The attributes of an operation, as plain data. Common subexpression elimination compares them,
// the graph printer prints them, and a `Call` passes them as arguments.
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

// Stands for the value of one of the node's inputs, which is a scalar.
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

// A run-time size converted to a double or, with a `divisor`, their quotient rounded to a float.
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

// Space-separated "name=value" pairs. A window's fields are left out where they have their
// defaults.
std::string to_text(const Attributes& attributes);
// The symbols that any of the attributes depend on.
std::vector<Symbol*> symbols_in(const Attributes& attributes);
// Equal attributes have equal hashes.
std::size_t hash_of(const Attributes& attributes);

// A window's size, then its strides, pads and dilations where they are not the default.
std::vector<std::pair<std::string_view, Integers>> fields_of(const rules::window& window);
std::vector<std::string_view> flags_of(const rules::window& window);

}  // namespace etch::importer
