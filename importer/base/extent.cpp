// Arithmetic on symbolic extents, and proofs about their ranges. A proof uses interval arithmetic
// first, and falls back on evaluating the extent for each value of its symbols.
#include "base/extent.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.hpp"
#include "etch/core/dims.hpp"

namespace etch::importer {

struct Extent::Atom {
  enum Kind { symbol, quotient, minimum, maximum, broadcast } kind;
  std::shared_ptr<Symbol> variable;
  Extent left;
  Extent right;
  Interval interval;
  std::string key;
  mutable std::optional<std::optional<Regularity>> regularity = {};  // a cache
};

namespace {

using Atom = Extent::Atom;

// Limits on proof by exhaustive evaluation, and on the size of a formula.
constexpr std::int64_t most_trials = 1 << 16;
constexpr std::int64_t most_work = 1 << 23;
constexpr std::size_t longest_form = 1 << 16;

[[noreturn]] void overflow() { refuse("a size computed from the shapes does not fit in 64 bits"); }

std::int64_t plus(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

std::int64_t times(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

std::int64_t divided(std::int64_t a, std::int64_t b) {
  return b == 0 ? 0 : b == -1 ? times(a, -1) : etch::floor_div(a, b);
}

Interval corners(Interval a, Interval b, std::int64_t (*f)(std::int64_t, std::int64_t)) {
  const auto [low, high] = std::minmax({f(a.lowest, b.lowest), f(a.lowest, b.highest),
                                        f(a.highest, b.lowest), f(a.highest, b.highest)});
  return {low, high};
}

bool grows(const Extent& extent, Regularity regular) {
  for (std::int64_t value = regular.from; value < regular.from + regular.period; ++value) {
    if (extent.at(value + regular.period) != extent.at(value)) return true;
  }
  return false;
}

std::optional<Regularity> both(std::optional<Regularity> a, std::optional<Regularity> b) {
  if (!a || !b || std::lcm(a->period, b->period) > most_trials) return {};
  return Regularity{std::max(a->from, b->from), std::lcm(a->period, b->period)};
}

std::optional<Regularity> regularity_of(const Atom& atom) {
  if (atom.variable) return Regularity{};
  std::optional<Regularity> result = both(atom.left.regularity(), atom.right.regularity());
  if (!result || (atom.kind == Atom::quotient && !atom.right.is_constant())) return {};
  const auto [from, period] = *result;
  if (atom.kind == Atom::quotient) {
    // The remainder repeats once the dividend has grown by a multiple of the divisor.
    std::int64_t common = atom.right.constant();
    for (std::int64_t value = from; value < from + period; ++value)
      common = std::gcd(common, atom.left.at(value + period) - atom.left.at(value));
    return both(result, Regularity{0, times(period, atom.right.constant() / common)});
  }
  // A min, max or broadcast picks one of its operands by the sign of `gap`. It is regular from the
  // point after which that sign no longer changes.
  const Extent gap = atom.left - (atom.kind == Atom::broadcast ? 1 : atom.right);
  for (std::int64_t value = from; value < from + period; ++value) {
    const std::int64_t now = gap.at(value);
    const std::int64_t growth = gap.at(value + period) - now;
    if (growth == 0 || (now != 0 && (now > 0) == (growth > 0))) continue;
    result->from = std::max(result->from, plus(value, times(std::abs(now / growth) + 1, period)));
  }
  return result;
}

// Like `try_all`, for a symbol with too many values to try. A regular extent is piecewise linear,
// so its extremes lie in the irregular start, the first regular period or the last period.
template <class Visit>
bool try_ends(const Extent& extent, const Symbol& symbol, std::int64_t affordable, Visit visit) {
  const std::optional<Regularity> regular = extent.regularity();
  if (!regular) return false;
  const std::int64_t end = std::max(regular->from, symbol.lowest) + regular->period;
  if (end - symbol.lowest + regular->period > affordable) return false;
  for (std::int64_t back = 0; back < regular->period; ++back) {
    if (!visit(extent.at(symbol.highest - back))) return false;
  }
  for (std::int64_t value = symbol.lowest; value < end; ++value) {
    if (!visit(extent.at(value))) return false;
  }
  return true;
}

// Calls `visit(value)` for enough values of the symbols to cover the extent's extremes. Returns
// false if `visit` does, or if there are too many values to try.
template <class Visit>
bool try_all(const Extent& extent, Visit visit) {
  const std::vector<Symbol*> symbols = extent.symbols();
  // A trial takes time in proportion to the length of the formula.
  const std::int64_t affordable = std::min(most_trials, most_work / (std::ssize(extent.key()) + 1));
  std::int64_t trials = 1;
  for (const Symbol* symbol : symbols) {
    trials *= std::min(symbol->highest - symbol->lowest, most_trials) + 1;
    if (trials > affordable)
      return symbols.size() == 1 && try_ends(extent, *symbol, affordable, visit);
  }
  std::int64_t trial = 0;
  const Extent::Valuation value_of = [&](const Symbol& wanted) {
    // From both ends inward, where counterexamples tend to be.
    std::int64_t rest = trial % 2 == 0 ? trial / 2 : trials - 1 - trial / 2;
    for (const Symbol* symbol : symbols) {
      const std::int64_t choices = symbol->highest - symbol->lowest + 1;
      if (symbol == &wanted) return symbol->lowest + rest % choices;
      rest /= choices;
    }
    return std::int64_t{0};
  };
  for (; trial < trials; ++trial) {
    if (!visit(extent.evaluate(value_of))) return false;
  }
  return true;
}

const auto by_key = [](const auto& a, const auto& b) { return a->key < b->key; };

}  // namespace

Extent::Extent(std::int64_t value) {
  if (value != 0) terms_.push_back({value, {}});
}

Extent::Extent(const std::shared_ptr<Symbol>& symbol)
    : terms_{{1,
              {std::make_shared<Atom>(
                  Atom{Atom::symbol, symbol, 0, 0, {}, fmt::format("s{:04}", symbol->id)})}}} {}

Extent Extent::from_terms(std::vector<Term> terms) {
  const auto before = [](const Term& a, const Term& b) {
    if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
    return std::ranges::lexicographical_compare(a.factors, b.factors, by_key);
  };
  if (terms.size() > longest_form / 64) refuse("a size computed from the shapes is too involved");
  std::ranges::sort(terms, before);
  Extent result;
  for (Term& term : terms) {
    if (!result.terms_.empty() && !before(result.terms_.back(), term)) {
      result.terms_.back().coefficient = plus(result.terms_.back().coefficient, term.coefficient);
    } else {
      result.terms_.push_back(std::move(term));
    }
  }
  std::erase_if(result.terms_, [](const Term& term) { return term.coefficient == 0; });
  return result;
}

Extent Extent::from_atom(Atom atom) {
  // A broadcast is never simplified to a constant: the library gives the broadcast of two bounded
  // extents a bounded type whatever their values, and the importer's types have to match.
  if (atom.interval.lowest == atom.interval.highest && atom.kind != Atom::broadcast)
    return atom.interval.lowest;
  atom.key =
      fmt::format("{}({},{})", static_cast<int>(atom.kind), atom.left.key(), atom.right.key());
  if (atom.key.size() > longest_form) refuse("a size computed from the shapes is too involved");
  return from_terms({{1, {std::make_shared<Atom>(std::move(atom))}}});
}

bool Extent::is_constant() const { return terms_.empty() || terms_.front().factors.empty(); }

std::int64_t Extent::constant() const {
  if (!is_constant()) {
    refuse("the size {} varies at run time, and here it must be fixed: use --dim NAME=N", text());
  }
  return terms_.empty() ? 0 : terms_.front().coefficient;
}

const Atom* Extent::as_atom() const {
  const bool single =
      terms_.size() == 1 && terms_[0].coefficient == 1 && terms_[0].factors.size() == 1;
  return single ? terms_[0].factors[0].get() : nullptr;
}

Interval Extent::interval() const {
  Interval sum{0, 0};
  for (const Term& term : terms_) {
    Interval product{term.coefficient, term.coefficient};
    for (const auto& atom : term.factors) {
      const Symbol* symbol = atom->variable.get();
      product = corners(product,
                        symbol ? Interval{symbol->lowest, symbol->highest} : atom->interval, times);
    }
    sum = {plus(sum.lowest, product.lowest), plus(sum.highest, product.highest)};
  }
  return sum;
}

Interval Extent::range() const {
  const auto varying =
      std::ranges::count_if(terms_, [](const Term& term) { return !term.factors.empty(); });
  const bool cancels = varying > 1 && std::ranges::any_of(terms_, [](const Term& term) {
                         return term.coefficient < 0 && !term.factors.empty();
                       });
  if (cancels) {
    Interval exact{std::numeric_limits<std::int64_t>::max(),
                   std::numeric_limits<std::int64_t>::min()};
    const auto widen = [&](std::int64_t value) {
      exact = {std::min(exact.lowest, value), std::max(exact.highest, value)};
      return true;
    };
    if (try_all(*this, widen)) return exact;
  }
  return interval();
}

std::int64_t Extent::bound() const { return std::max<std::int64_t>(range().highest, 0); }

std::vector<Symbol*> Extent::symbols() const {
  std::vector<Symbol*> all;
  for (const Term& term : terms_) {
    for (const auto& atom : term.factors) {
      if (atom->variable) all.push_back(atom->variable.get());
      for (const Extent* side : {&atom->left, &atom->right}) {
        std::ranges::copy(side->symbols(), std::back_inserter(all));
      }
    }
  }
  std::ranges::sort(all, {}, &Symbol::id);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

bool Extent::is_endless() const { return std::ranges::any_of(symbols(), &Symbol::is_endless); }

std::int64_t Extent::at(std::int64_t value) const {
  return evaluate([value](const Symbol& /*only*/) { return value; });
}

Extent Extent::with_symbol_as(const Extent& value) const {
  const auto replaced = [&](const Atom& atom) {
    if (atom.variable) return value;
    const Extent a = atom.left.with_symbol_as(value);
    const Extent b = atom.right.with_symbol_as(value);
    if (atom.kind == Atom::quotient) return floor_div(a, b);
    if (atom.kind == Atom::broadcast) return broadcast_extent(a, b);
    return atom.kind == Atom::minimum ? min_of(a, b) : max_of(a, b);
  };
  Extent sum;
  for (const Term& term : terms_) {
    Extent product = term.coefficient;
    for (const auto& atom : term.factors) product = product * replaced(*atom);
    sum = sum + product;
  }
  return sum;
}

std::optional<Regularity> Extent::regularity() const {
  std::optional<Regularity> all = Regularity{};
  for (const Term& term : terms_) {
    int growing = 0;
    for (const auto& atom : term.factors) {
      if (!atom->regularity) atom->regularity = regularity_of(*atom);
      all = both(all, *atom->regularity);
      if (!all) return {};
      if (term.factors.size() > 1 && grows(from_terms({{1, {atom}}}), *all)) ++growing;
    }
    if (growing > 1) return {};
  }
  return all;
}

std::int64_t Extent::evaluate(const Valuation& value_of) const {
  const auto atom_value = [&](const Atom& atom) {
    if (atom.variable) return value_of(*atom.variable);
    const std::int64_t a = atom.left.evaluate(value_of);
    const std::int64_t b = atom.right.evaluate(value_of);
    if (atom.kind == Atom::quotient) return divided(a, b);
    if (atom.kind == Atom::broadcast) return a == 1 ? b : a;
    return atom.kind == Atom::minimum ? std::min(a, b) : std::max(a, b);
  };
  std::int64_t sum = 0;
  for (const Term& term : terms_) {
    std::int64_t product = term.coefficient;
    for (const auto& atom : term.factors) product = times(product, atom_value(*atom));
    sum = plus(sum, product);
  }
  return sum;
}

std::string Extent::print(const Naming& name_of, const Notation& functions) const {
  if (is_constant()) return std::to_string(constant());
  // People write `slot - call + 3`, not `-call + slot + 3`.
  std::vector<Term> terms = terms_;
  const auto first =
      std::ranges::find_if(terms, [](const Term& term) { return term.coefficient > 0; });
  if (first != terms.end()) std::rotate(terms.begin(), first, first + 1);
  std::string text;
  for (const Term& term : terms) {
    std::vector<std::string> factors;
    const std::string magnitude =
        std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    if (magnitude != "1" || term.factors.empty()) factors.push_back(magnitude);
    for (const auto& atom : term.factors) {
      factors.push_back(atom->variable ? name_of(*atom->variable)
                                       : fmt::format("{}({}, {})", functions.at(atom->kind - 1),
                                                     atom->left.print(name_of, functions),
                                                     atom->right.print(name_of, functions)));
    }
    const char* sign =
        term.coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    text += fmt::format("{}{}", sign, fmt::join(factors, " * "));
  }
  return text;
}

std::string Extent::text() const {
  return print([](const Symbol& symbol) { return symbol.name; },
               {"floor_div", "min", "max", "broadcast"});
}

std::string Extent::key() const {
  std::string text;
  for (const Term& term : terms_) {
    text += '+' + std::to_string(term.coefficient);
    for (const auto& atom : term.factors) text += '*' + atom->key;
  }
  return text;
}

bool operator==(const Extent& a, const Extent& b) {
  return std::ranges::equal(a.terms_, b.terms_, [](const auto& x, const auto& y) {
    return x.coefficient == y.coefficient &&
           std::ranges::equal(x.factors, y.factors, {}, &Atom::key, &Atom::key);
  });
}

Extent operator+(const Extent& a, const Extent& b) {
  std::vector<Extent::Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Extent::from_terms(std::move(terms));
}

Extent operator*(const Extent& a, const Extent& b) {
  std::vector<Extent::Term> terms;
  for (const auto& x : a.terms_) {
    for (const auto& y : b.terms_) {
      terms.push_back({times(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors), by_key);
      if (terms.back().factors.size() > 64)
        refuse("a size computed from the shapes is too involved");
    }
  }
  return Extent::from_terms(std::move(terms));
}

Extent floor_div(const Extent& a, const Extent& b) {
  if (b.is_constant() && (a.is_constant() || b.constant() == 0)) {
    return divided(a.is_constant() ? a.constant() : 0, b.constant());
  }
  if (b.is_constant() && b.constant() < 0) return floor_div(a * -1, b * -1);

  // If the divisor is a single term, take out what it divides exactly: (4n + m) / 2 = 2n + m / 2.
  Extent whole;
  Extent rest = a;
  if (b.terms_.size() == 1 && b.terms_[0].coefficient > 0) {
    const auto& [coefficient, factors] = b.terms_[0];
    for (const auto& term : a.terms_) {
      if (!std::ranges::includes(term.factors, factors, by_key)) continue;
      if (term.coefficient % coefficient != 0 && !term.factors.empty()) continue;
      Extent::Term part{divided(term.coefficient, coefficient), {}};
      std::ranges::set_difference(term.factors, factors, std::back_inserter(part.factors), by_key);
      whole = whole + Extent::from_terms({part});
    }
    rest = a - whole * b;
  } else if (!a.terms_.empty() && !b.terms_.empty() &&
             a.terms_[0].coefficient % b.terms_[0].coefficient == 0) {
    const Extent ratio = a.terms_[0].coefficient / b.terms_[0].coefficient;
    if (ratio * b == a) return ratio;
  }
  if (rest == 0) return whole;

  // Cancel common factors. Interval arithmetic would otherwise assume that such a factor is large
  // in the dividend and small in the divisor, and give a loose bound.
  if (b.terms_.size() == 1) {
    for (const auto& factor : b.terms_[0].factors) {
      const auto has_it = [&](const Extent::Term& term) {
        return std::ranges::binary_search(term.factors, factor, by_key);
      };
      if (!std::ranges::all_of(rest.terms_, has_it)) continue;
      const Extent common = Extent::from_terms({{1, {factor}}});
      return whole + floor_div(floor_div(rest, common), floor_div(b, common));
    }
  }

  const Interval top = rest.range();
  const Interval bottom = b.range();
  const std::int64_t largest = std::max(times(top.lowest, -1), top.highest);
  Interval interval{-largest, largest};
  if (bottom.lowest > 0) {
    interval = corners(top, bottom, divided);
  } else if (bottom.lowest == 0 && top.lowest >= 0) {
    interval.lowest = 0;
  }
  return whole + Extent::from_atom({Atom::quotient, nullptr, rest, b, interval, {}});
}

Extent min_of(const Extent& a, const Extent& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  const auto least = [](std::int64_t x, std::int64_t y) { return std::min(x, y); };
  return Extent::from_atom(
      {Atom::minimum, nullptr, a, b, corners(a.range(), b.range(), least), {}});
}

Extent max_of(const Extent& a, const Extent& b) {
  if (provably_at_most(b, a)) return a;
  if (provably_at_most(a, b)) return b;
  const auto most = [](std::int64_t x, std::int64_t y) { return std::max(x, y); };
  return Extent::from_atom({Atom::maximum, nullptr, a, b, corners(a.range(), b.range(), most), {}});
}

Extent broadcast_extent(const Extent& a, const Extent& b) {
  const auto absorbs = [](const auto& self, const Extent& whole, const Extent& part) -> bool {
    const Atom* atom = whole.as_atom();
    return whole == part || (atom != nullptr && atom->kind == Atom::broadcast &&
                             (self(self, atom->left, part) || self(self, atom->right, part)));
  };
  if (absorbs(absorbs, a, b)) return a;
  if (absorbs(absorbs, b, a)) return b;
  const Interval x = a.range();
  const Interval y = b.range();
  const Interval interval{std::min(x.lowest, y.lowest), std::max(x.highest, y.highest)};
  return Extent::from_atom({Atom::broadcast, nullptr, a, b, interval, {}});
}

bool provably_non_negative(const Extent& value) {
  const Interval interval = value.interval();
  if (interval.lowest >= 0 || interval.highest < 0) return interval.lowest >= 0;
  return try_all(value, [](std::int64_t result) { return result >= 0; });
}

Extent is_less(const Extent& a, const Extent& b) {
  if (provably_at_most(b, a)) return 0;
  const Interval gap{a.range().highest, b.range().lowest};
  if (gap.lowest < gap.highest) return 1;
  return min_of(max_of(b - a, 0), 1);
}

Extent is_equal(const Extent& a, const Extent& b) { return 1 - is_less(a, b) - is_less(b, a); }

Extent choose(const Extent& flag, const Extent& if_one, const Extent& if_zero) {
  if (flag.is_constant()) return flag.constant() != 0 ? if_one : if_zero;
  // The min and max change no value. They let interval arithmetic see that the result lies within
  // the range of the two alternatives.
  const Interval x = if_one.range();
  const Interval y = if_zero.range();
  return min_of(max_of(if_zero + flag * (if_one - if_zero), std::min(x.lowest, y.lowest)),
                std::max(x.highest, y.highest));
}

}  // namespace etch::importer
