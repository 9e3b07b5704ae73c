// Which inputs each output of a resized axis is made from, and with what weights. The importer
// tabulates these where the lengths are fixed, and the running model does where they are not.
#pragma once

#include "etch/core/dims.hpp"
#include "etch/core/element.hpp"

namespace etch::ETCH_BUILD::rules {

// The names are those of the attributes of ONNX's Resize.
enum class coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel_for_nn,
  align_corners,
  asymmetric,
  tf_crop_and_resize,
};

enum class sampling { round_prefer_floor, round_prefer_ceil, floor, ceil, linear, cubic };

constexpr index_t floor_of(double value) {
  constexpr double far = 0x1p30 * 1.9;
  const auto whole = detail::truncated<index_t>(value > far ? far : value > -far ? value : -far);
  return whole - (static_cast<double>(whole) > value ? 1 : 0);
}

struct resize_axis {
  sampling filter = sampling::linear;
  coordinates mapping = coordinates::half_pixel;
  // The scale is `grown / original`. As a fraction, a ratio of lengths lands exactly on ties.
  double grown = 1;
  double original = 1;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = -0.75;
  double crop_start = 0;
  double crop_end = 1;

  [[nodiscard]] constexpr bool is_nearest() const { return filter < sampling::linear; }

  // Antialiasing widens the filter by this factor.
  [[nodiscard]] constexpr double stretch() const {
    return antialias && grown < original ? original / grown : 1;
  }

  [[nodiscard]] constexpr index_t taps() const {
    return is_nearest() ? 1 : -2 * floor_of((filter == sampling::cubic ? -2 : -1) * stretch());
  }

  // Divides a position by the scale. A scale that was given as a float only approximates a number
  // such as 1/3. Rounding the quotient to float as well brings it back to the whole numbers that
  // nearest sampling has to hit.
  [[nodiscard]] constexpr double unscaled(double position) const {
    const double exact = detail::quotient(position * original, grown);
    return is_nearest() && original == 1 && exact < 0x1p22 ? static_cast<float>(exact) : exact;
  }

  [[nodiscard]] constexpr double source(index_t output, index_t inputs, index_t outputs) const {
    const auto at = static_cast<double>(output);
    const auto last_input = static_cast<double>(inputs - 1);
    const auto last_output = static_cast<double>(outputs - 1);
    const double centred = unscaled(at + 0.5) - 0.5;
    switch (mapping) {
      case coordinates::half_pixel:
        return centred;
      case coordinates::half_pixel_symmetric:
        // One quotient, so that a tie stays a tie.
        return unscaled(at - last_output / 2) + last_input / 2;
      case coordinates::pytorch_half_pixel:
        return outputs > 1 ? centred : 0;
      case coordinates::tf_half_pixel_for_nn:
        return centred + 0.5;
      case coordinates::align_corners:
        return outputs > 1 ? detail::quotient(at * last_input, last_output) : 0;
      case coordinates::asymmetric:
        return unscaled(at);
      case coordinates::tf_crop_and_resize:
        break;
    }
    const double share = outputs > 1 ? detail::quotient(at, last_output) : 0.5;
    return (crop_start * (1 - share) + crop_end * share) * last_input;
  }

  [[nodiscard]] constexpr index_t first_tap(double position) const {
    switch (filter) {
      case sampling::round_prefer_floor:
        return -floor_of(0.5 - position);
      case sampling::round_prefer_ceil:
        return floor_of(position + 0.5);
      case sampling::ceil:
        return -floor_of(-position);
      default:
        return floor_of(position) - (taps() - 1) / 2;
    }
  }

  [[nodiscard]] constexpr double weight(index_t input, double position, index_t inputs) const {
    if (is_nearest()) return 1;
    if (exclude_outside && (input < 0 || input >= inputs)) return 0;
    const double offset = (static_cast<double>(input) - position) / stretch();
    const double x = offset < 0 ? -offset : offset;
    if (filter == sampling::linear) return x < 1 ? 1 - x : 0;
    const double a = cubic_coefficient;
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
  }
};

// Writes `taps()` positions and weights for each output, and whether it lies outside the input.
// Every position is within the input, which must not be empty.
template <class Weight>
constexpr void tabulate_taps(const resize_axis& rule, index_t inputs, index_t outputs,
                             std::int32_t* positions, Weight* weights, bool* outside) {
  const index_t taps = rule.taps();
  for (index_t output = 0; output < outputs; ++output) {
    const double position = rule.source(output, inputs, outputs);
    outside[output] = !(position >= 0 && position <= static_cast<double>(inputs - 1));
    const index_t first = rule.first_tap(position);
    double total = 0;
    for (index_t tap = first; tap < first + taps; ++tap)
      total += rule.weight(tap, position, inputs);
    for (index_t tap = first; tap < first + taps; ++tap) {
      *positions++ = static_cast<std::int32_t>(max_of(min_of(tap, inputs - 1), 0));
      *weights++ = static_cast<Weight>(total == 0 ? 0 : rule.weight(tap, position, inputs) / total);
    }
  }
}

}  // namespace etch::ETCH_BUILD::rules
