// Strength reduction: replaces the division of a small integer by a constant with two
// multiplications. Pixels and samples are usually scaled as in `float(x) / 255`, and a division
// takes 14 cycles on a Cortex-M. Multiplying by the reciprocal would change the last bit of some
// results. But there are few enough 16-bit integers to try them all, so a pair of factors can be
// found that gives every quotient exactly: `float(x) * 3 * (1 / 765)`.
#include <algorithm>
#include <cmath>

#include "graph/elementwise.hpp"
#include "graph/views.hpp"
#include "rewrite/integer_ranges.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

bool gives_every_quotient(Interval dividends, float divisor, float first, float second) {
  for (std::int64_t whole = dividends.highest; whole >= dividends.lowest; --whole) {
    const auto x = static_cast<float>(whole);
    if (x * first * second != x / divisor) return false;
  }
  return true;
}

// A compiler may contract a product and the addition after it into an FMA, which skips the
// product's rounding. `1 - float(x) / 255` could then come out just below 0.
bool may_be_added(const Value* value) {
  return std::ranges::any_of(value->users, [](const Node* user) {
    if (user->as<Reduce>() != nullptr) return true;
    if (user->as<View>() != nullptr) return may_be_added(user->output());
    const Map* map = user->as<Map>();
    return map != nullptr && map->function != Fn::multiply && map->function != Fn::divide;
  });
}

}  // namespace

void multiply_for_division(Graph& graph) {
  constexpr std::int64_t largest_dividend = 1 << 16;
  // Up to here, the first product has at most 24 bits, and so is exact.
  constexpr int largest_factor = 255;
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (mapped_by(node.output(), Fn::divide) == nullptr || node.output()->type != DType::float32)
      return nullptr;
    const std::optional<double> number = number_in(node.inputs[1]);
    const Value* converted = beneath_views(node.inputs[0]);
    if (!number || node.inputs[1]->rank() > 0 || made_by<Cast>(converted) == nullptr ||
        !fits_int64(converted->producer->inputs[0]->type))
      return nullptr;
    if (may_be_added(node.output())) return nullptr;
    const Interval dividends = range_of(converted->producer->inputs[0]);
    if (dividends.lowest < -largest_dividend || dividends.highest > largest_dividend)
      return nullptr;
    for (int first = 1; first <= largest_factor; first += 2) {
      const auto second = static_cast<float>(1 / (*number * first));
      if (!std::isnormal(second)) break;
      if (!gives_every_quotient(dividends, static_cast<float>(*number), static_cast<float>(first),
                                second))
        continue;
      Builder b(graph, node);
      return b.multiply(b.multiply(node.inputs[0], first), double{second});
    }
    return nullptr;
  });
}

}  // namespace etch::importer
