// Compares tensors element by element, and finds the largest error.
#include "cli/compare.hpp"

#include <cmath>

#include "base/error.hpp"

namespace etch::importer {

namespace {

Integers position_of(std::int64_t index, Integers shape) {
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent)
    index /= std::exchange(*extent, index % *extent);
  return shape;
}

}  // namespace

double typical_magnitude(const std::vector<double>& values) {
  std::vector<double> sizes;
  double count = 0;
  for (const double value : values) {
    count += value == 0 ? 1 : 0;
    if (std::isfinite(value) && value != 0) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 0;
  std::ranges::sort(sizes);
  // If nearly every value is a mask, use the last value before a large gap instead of the
  // percentile.
  const auto gap = std::ranges::adjacent_find(
      sizes, [](double size, double next) { return next >= 1e4 && next > 1e3 * size; });
  const double limit = std::max(
      1e4, 1e3 * std::min(sizes[(sizes.size() - 1) / 10], gap != sizes.end() ? *gap : HUGE_VAL));
  double total = 0;
  for (const double size : sizes) {
    if (size >= limit) break;
    total += size;
    ++count;
  }
  return total / count;
}

Comparison compare(const Constant& got, const Constant& expected, double step,
                   const Options& options) {
  Comparison result;
  if (got.type() != expected.type() || got.shape() != expected.shape()) {
    result.passed = false;
    result.problem = fmt::format("is {}{}, expected {}{}", got.type(), got.shape(), expected.type(),
                                 expected.shape());
    return result;
  }
  const std::vector<double> ours = got.doubles();
  const std::vector<double> theirs = expected.doubles();
  const double typical = typical_magnitude(theirs);
  const std::int64_t width = size_of(got.type());
  for (std::int64_t index = 0; index < got.count(); ++index) {
    double error = std::abs(ours[index] - theirs[index]);
    if (std::isnan(error))
      error = ours[index] == theirs[index] || (std::isnan(ours[index]) && std::isnan(theirs[index]))
                  ? 0
                  : HUGE_VAL;
    double allowed = options.steps * step;
    if (is_floating(got.type())) {
      allowed = std::isfinite(theirs[index])
                    ? allowed + options.tolerance * (std::abs(theirs[index]) + typical)
                    : 0;
    } else if (!std::ranges::equal(got.bytes().subspan(index * width, width),
                                   expected.bytes().subspan(index * width, width))) {
      error = std::max(error, 1.0);  // 64-bit integers can differ by less than a double shows
    }
    result.passed = result.passed && error <= allowed;
    if (error > result.largest_error || index == 0) {
      result = {result.passed, {},           error, position_of(index, got.shape()),
                ours[index],   theirs[index]};
    }
  }
  return result;
}

}  // namespace etch::importer
