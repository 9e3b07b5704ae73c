// Symbolic integers, for tensor sizes that may be known only at run time.
//
// An Extent is a polynomial with integer coefficients, such as `2 * n + floor_div(n, 4) - 1`. Its
// factors (atoms) are bounded symbols, or the quotient, minimum or maximum of other extents.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace etch::importer {

// A run-time integer: an argument of the generated code, an element read from a tensor, or a loop
// counter. The code checks its range once, where it is set, so everything else may rely on that.
struct Symbol {
  int id;
  std::string name;
  std::int64_t lowest;
  std::int64_t highest;
  // It is set once, outside any branch or loop. A requirement found later can then be enforced by
  // shrinking its range, with no check of its own.
  bool narrowable = false;
  // It counts the progress of a chain or a stream (see schedule/). It is always set before the
  // tensors whose addresses depend on it are computed.
  bool is_position = false;
  // It is the total length of a stream, which is unbounded. `highest` only prevents overflow.
  bool is_endless = false;
};

struct Interval {
  std::int64_t lowest;
  std::int64_t highest;
};

// Describes an extent of one symbol that is eventually quasi-linear: once the symbol is at least
// `from`, adding `period` to it always adds the same amount to the extent. For example, max(n - 10,
// 0) / 4 has from = 10 and period = 4.
struct Regularity {
  std::int64_t from = 0;
  std::int64_t period = 1;
};

class Extent {
 public:
  Extent(std::int64_t value = 0);
  explicit Extent(const std::shared_ptr<Symbol>& symbol);

  [[nodiscard]] bool is_constant() const;
  [[nodiscard]] std::int64_t constant() const;  // refuses if it is not one
  [[nodiscard]] Interval range() const;
  [[nodiscard]] std::int64_t bound() const;  // the highest value, or 0 if that is negative
  [[nodiscard]] std::vector<Symbol*> symbols() const;
  [[nodiscard]] bool is_endless() const;  // it depends on the length of a stream

  using Valuation = std::function<std::int64_t(const Symbol&)>;
  [[nodiscard]] std::int64_t evaluate(const Valuation& value_of) const;

  // `at`, `with_symbol_as` and `regularity` need an extent with at most one symbol.
  [[nodiscard]] std::int64_t at(std::int64_t value) const;
  [[nodiscard]] Extent with_symbol_as(const Extent& value) const;
  // Empty if the extent never becomes quasi-linear, like n * n, or if its period is very long.
  [[nodiscard]] std::optional<Regularity> regularity() const;

  using Naming = std::function<std::string(const Symbol&)>;
  [[nodiscard]] std::string text() const;  // for messages
  // What `print` calls the quotient, the minimum, the maximum and `broadcast_extent`, in that
  // order.
  using Notation = std::array<std::string_view, 4>;
  [[nodiscard]] std::string print(const Naming& name_of, const Notation& functions) const;
  [[nodiscard]] std::string key() const;  // the same for extents that are `==`

  // Structural equality. `provably_equal` also recognises different formulas with equal values.
  friend bool operator==(const Extent& a, const Extent& b);

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }

  // The library's shape rules call these by name, so they work on extents too. Division by 0 gives
  // 0.
  friend Extent floor_div(const Extent& a, const Extent& b);
  friend Extent min_of(const Extent& a, const Extent& b);
  friend Extent max_of(const Extent& a, const Extent& b);
  // b where a is 1, otherwise a.
  friend Extent broadcast_extent(const Extent& a, const Extent& b);

  struct Atom;

 private:
  using Factors = std::vector<std::shared_ptr<const Atom>>;
  struct Term {
    std::int64_t coefficient;
    Factors factors;
  };

  static Extent from_terms(std::vector<Term> terms);
  static Extent from_atom(Atom atom);
  [[nodiscard]] Interval interval() const;
  [[nodiscard]] const Atom* as_atom() const;

  friend bool provably_non_negative(const Extent& value);

  std::vector<Term> terms_;  // in canonical order; none is zero
};

// True if value >= 0 for all values of its symbols. False may only mean that no proof was found.
bool provably_non_negative(const Extent& value);
inline bool provably_at_most(const Extent& a, const Extent& b) {
  if (a.is_constant() && b.is_constant()) return a.constant() <= b.constant();
  return provably_non_negative(b - a);
}
inline bool provably_equal(const Extent& a, const Extent& b) {
  return a == b || (provably_at_most(a, b) && provably_at_most(b, a));
}

// 1 where the relation holds, 0 elsewhere.
Extent is_less(const Extent& a, const Extent& b);
Extent is_equal(const Extent& a, const Extent& b);
Extent choose(const Extent& flag, const Extent& if_one, const Extent& if_zero);

using Shape = std::vector<Extent>;

}  // namespace etch::importer

// Not `format_as`, through which the extents of a shape would be quoted as strings.
template <>
struct fmt::formatter<etch::importer::Extent> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const etch::importer::Extent& extent, format_context& context) {
    return fmt::format_to(context.out(), "{}", extent.text());
  }
};
