#include "rewrite/integer_ranges.hpp"

#include <algorithm>
#include <ranges>

#include "graph/elementwise.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

Interval limits_of(DType type) {
  return with_type(type, []<class T>(T) -> Interval {
    if constexpr (std::is_integral_v<T> && sizeof(T) < 8)
      return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    return {INT64_MIN, INT64_MAX};
  });
}

}  // namespace

Interval range_of(const Value* value, int depth) {
  constexpr int deepest = 8;
  const Interval of_type = limits_of(value->type);
  if (value->fixed() != nullptr && value->count() != 0) {
    const auto [lowest, highest] = std::ranges::minmax(value->fixed()->integers());
    return {lowest, highest};
  }
  if (value->producer == nullptr || depth == deepest) return of_type;
  const Values& inputs = value->producer->inputs;
  if (made_by<View>(value) != nullptr ||
      (made_by<Cast>(value) != nullptr && fits_int64(inputs[0]->type))) {
    const Interval source = range_of(inputs[0], depth + 1);
    return source.lowest >= of_type.lowest && source.highest <= of_type.highest ? source : of_type;
  }
  if (mapped_by(value, Fn::bitwise_and) != nullptr) {
    for (const Value* input : std::views::reverse(inputs)) {
      if (const Interval mask = range_of(input, depth + 1); mask.lowest >= 0)
        return {0, mask.highest};
    }
  }
  return of_type;
}

}  // namespace etch::importer
