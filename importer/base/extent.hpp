// Integers that may be known only at run time: polynomials over bounded symbols, and over
// quotients, minima and maxima of other such integers.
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

// A number that generated code is given, reads from a tensor, or counts. It is checked against its
// range where it gets its value, so everything else may rely on that range.
struct Symbol {
  int id;
  std::string name;
  std::int64_t lowest;
  std::int64_t highest;
  // Set once, outside any block, so that a later requirement can be checked right there.
  bool narrowable = false;
  // Says where a chain or a stream has got to, and is set before anything that it places.
  bool is_position = false;
  // The length of a stream, which nobody knows. `highest` only keeps the arithmetic finite.
  bool is_endless = false;
};

struct Interval {
  std::int64_t lowest;
  std::int64_t highest;
};

// From the value `from` of its one symbol on, an extent is regular: whenever the symbol grows by
// `period`, the extent grows by as much as it did the time before. So max(n - 10, 0) / 4 is regular
// from 10 on, with a period of 4.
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

  // These three are for an extent with at most one symbol.
  [[nodiscard]] std::int64_t at(std::int64_t value) const;
  [[nodiscard]] Extent with_symbol_as(const Extent& value) const;
  // None if it is not linear in the end, as n * n is not, or if its period is very long.
  [[nodiscard]] std::optional<Regularity> regularity() const;

  using Naming = std::function<std::string(const Symbol&)>;
  [[nodiscard]] std::string text() const;  // for people
  // With these names for the quotient, the minimum, the maximum and `broadcast_extent`.
  using Notation = std::array<std::string_view, 4>;
  [[nodiscard]] std::string print(const Naming& name_of, const Notation& functions) const;
  [[nodiscard]] std::string key() const;  // equal for equal forms

  // Equality of form. `provably_equal` also finds equal values.
  friend bool operator==(const Extent& a, const Extent& b);

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }

  // These have the names that the library's shape rules call. Division by 0 gives 0.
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

// True only if it holds for every value of the symbols.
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
