// Symbolic shape arithmetic: the Builder's tensors of sizes, and its requirements on sizes.
#include <algorithm>
#include <cmath>

#include "graph/routines.hpp"
#include "lower/builder.hpp"

namespace etch::importer {

namespace {

constexpr std::int64_t most_sizes = 64;
constexpr std::int64_t exact_in_float = 1 << 24;

// The whole numbers that both the type and a 32-bit core's sizes hold exactly.
Interval exact_range(DType type) {
  return with_type(type, []<class T>(T) -> Interval {
    constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
    if constexpr (is_storage<T>) {
      return {1, 0};
    } else if constexpr (is_float<T>) {
      return is_half<T> ? Interval{-256, 256} : Interval{-exact_in_float, exact_in_float};
    } else {
      return {
          std::is_signed_v<T> ? std::max<std::int64_t>(std::numeric_limits<T>::min(), -most) : 0,
          sizeof(T) < 4 ? static_cast<std::int64_t>(std::numeric_limits<T>::max()) : most};
    }
  });
}

std::optional<Extent> apply(Fn function, const std::vector<Extent>& x, bool integral) {
  if (function == Fn::add) return x[0] + x[1];
  if (function == Fn::subtract) return x[0] - x[1];
  if (function == Fn::multiply) return x[0] * x[1];
  if (function == Fn::square) return x[0] * x[0];
  if (function == Fn::negate) return x[0] * -1;
  if (function == Fn::abs) return max_of(x[0], x[0] * -1);
  if (function == Fn::max || function == Fn::logical_or) return max_of(x[0], x[1]);
  if (function == Fn::min || function == Fn::logical_and) return min_of(x[0], x[1]);
  if (function == Fn::relu) return max_of(x[0], 0);
  if (function == Fn::clip) return min_of(max_of(x[0], x[1]), x[2]);
  if (function == Fn::floor || function == Fn::ceil || function == Fn::round) return x[0];
  if (function == Fn::equal) return is_equal(x[0], x[1]);
  if (function == Fn::less) return is_less(x[0], x[1]);
  if (function == Fn::greater) return is_less(x[1], x[0]);
  if (function == Fn::less_equal) return 1 - is_less(x[1], x[0]);
  if (function == Fn::greater_equal) return 1 - is_less(x[0], x[1]);
  if (function == Fn::logical_not) return 1 - x[0];
  if (function == Fn::where) return choose(x[0], x[1], x[2]);
  if (!integral || x.size() != 2 || !provably_at_most(1, x[1])) return std::nullopt;
  // Div truncates toward zero, and Mod without fmod rounds down.
  const auto truncated = [&] {
    return floor_div(max_of(x[0], 0), x[1]) - floor_div(max_of(x[0] * -1, 0), x[1]);
  };
  if (function == Fn::divide) return truncated();
  if (function == Fn::fmod) return x[0] - truncated() * x[1];
  if (function == Fn::mod) return x[0] - floor_div(x[0], x[1]) * x[1];
  return std::nullopt;
}

bool may_be_minus_zero(Fn function, const std::vector<Extent>& x, const Extent& result) {
  if (result.range().lowest > 0 || result.range().highest < 0) return false;
  return function == Fn::negate ||
         (function == Fn::multiply && (x[0].range().lowest < 0 || x[1].range().lowest < 0));
}

}  // namespace

std::optional<std::vector<Extent>> Builder::known_sizes(const Value* value) {
  if (value->sizes) return value->sizes;
  if (!value->constant || value->constant->count() > most_sizes) return std::nullopt;
  const auto whole = [&](double number) {
    if (value->type == DType::uint64) return number < 0x1p63;
    return !is_floating(value->type) ||
           (std::trunc(number) == number && std::abs(number) <= exact_in_float &&
            (number != 0 || !std::signbit(number)));
  };
  if (!std::ranges::all_of(value->constant->doubles(), whole)) return std::nullopt;
  return to_shape(value->constant->integers());
}

Value* Builder::sizes(const std::vector<Extent>& elements, const Integers& shape, DType type) {
  if (const TensorType list{type, elements}; list.is_static()) {
    return constant(Constant::from(type, shape, list.static_shape()));
  }
  Value* value = add_node(WriteSizes{}, {}, {type, to_shape(shape)});
  value->sizes = elements;
  return value;
}

Value* Builder::checked_sizes(const std::vector<Extent>& elements, const TensorType& type) {
  const Interval exact = exact_range(type.type);
  for (const Extent& element : elements) {
    const Interval range = element.range();
    const bool fits = element.is_constant() ? type.type == DType::int64
                                            : element.is_endless() && size_of(type.type) >= 4;
    if (!fits && (range.lowest < exact.lowest || range.highest > exact.highest)) return nullptr;
  }
  return sizes(elements, type.static_shape(), type.type);
}

Value* Builder::fold_sizes(std::optional<Fn> function, const Values& operands,
                           const TensorType& result) {
  if (!result.is_static() || result.count().constant() > most_sizes) return nullptr;
  std::vector<std::vector<Extent>> elements(result.count().constant());
  for (const Value* operand : operands) {
    const auto known = known_sizes(operand);
    if (!known) return nullptr;
    const Constant order =
        Constant::from(DType::int64, operand->static_shape(), sequence(0, std::ssize(*known)));
    const layout stretched =
        rules::stretched_layout({order.strides()}, operand->declared(), result.declared(), 0);
    auto next = elements.begin();
    for (const std::int64_t index :
         order.strided(result.static_shape(), stretched.strides).integers()) {
      next++->push_back((*known)[index]);
    }
  }
  std::vector<Extent> results;
  for (const std::vector<Extent>& each : elements) {
    // Left to run time, arithmetic on a number as large as INT64_MAX wraps as it should.
    const auto huge = [](const Extent& x) {
      return !x.is_endless() && (x.range().highest > INT32_MAX || x.range().lowest < INT32_MIN);
    };
    if (!function) {
      results.push_back(each[0]);
      continue;
    }
    if (std::ranges::any_of(each, huge)) return nullptr;
    const auto folded = apply(*function, each, is_integral(result.type));
    if (!folded) return nullptr;
    if (is_floating(result.type) && may_be_minus_zero(*function, each, *folded)) return nullptr;
    results.push_back(*folded);
  }
  return checked_sizes(results, result);
}

Value* Builder::fold_movement(Value* value, const TensorType& result,
                              const std::function<Constant(const Constant&)>& move) {
  if (value->constant && may_fold(result)) {
    Value* moved = constant(move(*value->constant));
    moved->name = value->name;
    return moved;
  }
  if (!value->sizes || !result.is_static() || result.count().constant() > most_sizes)
    return nullptr;
  const Constant order =
      Constant::from(DType::int64, value->static_shape(), sequence(0, std::ssize(*value->sizes)));
  std::vector<Extent> moved;
  for (const std::int64_t index : move(order).integers()) moved.push_back((*value->sizes)[index]);
  return sizes(moved, result.static_shape(), result.type);
}

Value* Builder::iota(DType type, const Extent& count) {
  if (const TensorType result{type, {count}}; may_fold(result)) {
    return constant(Constant::from(type, {count.constant()}, sequence(0, count.constant())));
  }
  return add_node(Iota{}, {}, {type, {count}});
}

std::shared_ptr<Symbol> Builder::new_symbol(const std::string& name, Interval range) {
  const int id = graph_.symbols.empty() ? 0 : graph_.symbols.back()->id + 1;
  return graph_.symbols.emplace_back(
      std::make_shared<Symbol>(Symbol{id, name, range.lowest, range.highest}));
}

std::shared_ptr<Symbol> Builder::new_position(const std::string& name, Interval range) {
  auto symbol = new_symbol(name, range);
  symbol->is_position = true;
  return symbol;
}

Extent Builder::read_size(Value* value, const std::string& name, Interval range, bool saturates) {
  if (value->count() != 1)
    refuse("{} must have exactly one element, not be {}", name, value->text());
  if (const auto known = known_sizes(value)) return known->front();
  value = reshape(value, {});
  const CommonSubexpressions::SizeRead key{value, range.lowest, range.highest, saturates};
  if (const Extent* earlier = subexpressions_ ? subexpressions_->find(key) : nullptr)
    return *earlier;
  SetSize read(new_symbol(name, range));
  read.saturates = saturates;
  read.symbol->narrowable = subexpressions_ && subexpressions_->is_outermost() && !saturates;
  Extent size(read.symbol);
  add_statement(read, {value});
  if (subexpressions_) subexpressions_->add(key, size);
  return size;
}

void Builder::require(const std::vector<Check::Relation>& alternatives, const std::string& rule,
                      status code) {
  std::vector<Check::Relation> possible;
  std::vector<Symbol*> symbols;
  CommonSubexpressions::Condition key;
  for (const Check::Relation& relation : alternatives) {
    const auto& [left, or_less, right] = relation;
    if (or_less ? provably_at_most(left, right) : provably_equal(left, right)) return;
    if (provably_at_most(right + 1, left) || (!or_less && provably_at_most(left + 1, right)))
      continue;
    possible.push_back(relation);
    std::ranges::copy((right - left).symbols(), std::back_inserter(symbols));
    key.emplace_back((right - left).key(), or_less);
  }
  if (possible.empty()) throw Refusal(rule);
  if (subexpressions_ && subexpressions_->is_checked(key)) return;

  // If the requirement only rules out a symbol's smallest values, raise the symbol's lower bound
  // instead. That makes this check, and often later ones, provable.
  Symbol& only_symbol = *symbols.front();
  if (subexpressions_ && subexpressions_->is_outermost() && only_symbol.narrowable &&
      std::ranges::count(symbols, &only_symbol) == std::ssize(symbols)) {
    const auto holds_at = [&](std::int64_t size) {
      return std::ranges::any_of(possible, [&](const Check::Relation& relation) {
        const std::int64_t room =
            (relation.right - relation.left).evaluate([&](const Symbol&) { return size; });
        return room == 0 || (relation.or_less && room > 0);
      });
    };
    std::int64_t lowest = only_symbol.lowest;
    const std::int64_t last = std::min(only_symbol.highest, lowest + 4096);
    while (lowest <= last && !holds_at(lowest)) ++lowest;
    if (lowest > only_symbol.highest) throw Refusal(rule);
    if (std::exchange(only_symbol.lowest, lowest) != lowest && lowest <= last)
      return require(possible, rule, code);
  }
  const std::string message =
      origins_.empty() ? rule : fmt::format("{}: {}", origins_.front()->name, rule);
  add_statement(Check(possible, code, message));
  if (subexpressions_) subexpressions_->add(key);
}

void Builder::require_equal(const Extent& a, const Extent& b, const std::string& rule) {
  require({{a, false, b}}, rule, status::size_mismatch);
}

void Builder::require_at_most(const Extent& a, const Extent& b, const std::string& rule,
                              status code) {
  require({{a, true, b}}, rule, code);
}

Shape Builder::broadcast_shape(const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (std::size_t back = 1; back <= result.size(); ++back) {
    const Extent left = back <= a.size() ? a[a.size() - back] : 1;
    const Extent right = back <= b.size() ? b[b.size() - back] : 1;
    Extent& extent = result[result.size() - back];
    if (left == 1 || right == 1 || left == right) {
      extent = left == 1 ? right : left;
      continue;
    }
    // Two streamed sequences must have the same length, even if their formulas differ.
    if (left.is_endless() && right.is_endless()) {
      extent = left;
      continue;
    }
    extent = right.is_constant()                                 ? right
             : left.is_constant() || provably_equal(left, right) ? left
                                                                 : broadcast_extent(left, right);
    if (extent == broadcast_extent(extent, left) && extent == broadcast_extent(extent, right) &&
        !extent.is_constant() && (extent == left || extent == right)) {
      continue;  // one side has been broadcast against the other before
    }
    require({{left, false, right}, {left, false, 1}, {right, false, 1}},
            fmt::format("the shapes {} and {} do not broadcast: on axis {}, {} and {} must be "
                        "equal or one of them 1",
                        a, b, result.size() - back, left, right),
            status::size_mismatch);
  }
  return result;
}

}  // namespace etch::importer
