#include "cli/rough_cycles.hpp"

#include <algorithm>
#include <cmath>

namespace etch::importer {

namespace {

// Cycles for each of these. A layer that uses its weights once pays for their bytes, and one with
// short sums, such as a depthwise convolution, for its results.
struct Rates {
  double multiply_accumulate;
  double weight_byte;
  double result;
};

struct Core {
  std::string_view target;
  Rates integer;
  Rates wide;  // int16
  Rates real;
};

// Fitted to the estimates of `etch bench`, but for int16, whose rates are only set between the
// others.
constexpr Core cores[] = {
    {"cortex-m0", {8.2, 0, 120}, {10, 0, 150}, {220, 3, 250}},
    {"cortex-m4", {1.15, 0.35, 12}, {1.8, 0.35, 25}, {2.9, 0.4, 25}},
    {"cortex-m55", {0.14, 0, 9}, {0.4, 0, 20}, {0.72, 0.1, 12}},
};

}  // namespace

std::optional<std::int64_t> rough_cycles(const LayerSummary& layer, std::string_view target) {
  const Core* const core = std::ranges::find(cores, target, &Core::target);
  if (core == std::end(cores)) return std::nullopt;
  const Rates& rates = layer.is_real ? core->real : layer.is_wide ? core->wide : core->integer;
  const auto products = static_cast<double>(layer.multiply_accumulates);
  // A table that is only indexed is not read whole.
  const double weights = products > 0 ? static_cast<double>(layer.weight_bytes) : 0;
  return std::llround(rates.multiply_accumulate * products + rates.weight_byte * weights +
                      rates.result * static_cast<double>(layer.elements));
}

std::optional<std::int64_t> rough_cycles(std::span<const LayerSummary> layers,
                                         std::string_view target) {
  if (std::ranges::count(cores, target, &Core::target) == 0) return std::nullopt;
  double cycles = 1;
  for (const LayerSummary& layer : layers)
    cycles += static_cast<double>(rough_cycles(layer, target).value_or(0));
  const double unit = std::pow(10.0, std::max(std::floor(std::log10(cycles)) - 1, 0.0));
  return std::llround(std::round(cycles / unit) * unit);
}

}  // namespace etch::importer
