// The shape rule of ONNX's Pad, and which element each mode repeats. A negative amount cuts
// elements off, and what is left is then padded.
#pragma once

#include "etch/core/shape_rules.hpp"

namespace etch::ETCH_BUILD::rules {

enum class pad_mode { constant, reflect, edge, wrap };

struct pad_amounts {
  dims before;
  dims after;

  // The amounts with those of one sign set to 0.
  [[nodiscard]] constexpr pad_amounts only_with_sign(int sign) const {
    pad_amounts kept = *this;
    for (int axis = 0; axis < before.rank; ++axis) {
      if (before[axis] * sign < 0) kept.before[axis] = 0;
      if (after[axis] * sign < 0) kept.after[axis] = 0;
    }
    return kept;
  }
};

// Every mode but the constant one needs an element to repeat, on each axis that grows.
constexpr outcome pad(const dims& input, const pad_amounts& amounts, pad_mode mode) {
  outcome result{input.rank == amounts.before.rank, input};
  for (int axis = 0; result.ok && axis < input.rank; ++axis) {
    const index_t before = amounts.before[axis];
    const index_t after = amounts.after[axis];
    const index_t kept = bound_of(input[axis]) + min_of(before, 0) + min_of(after, 0);
    const index_t padded = kept + max_of(before, 0) + max_of(after, 0);
    result.ok = kept > 0 || (kept == 0 && (mode == pad_mode::constant || padded == 0));
    if (result.ok) result.extents[axis] = is_bounded(input[axis]) ? upto(padded) : padded;
  }
  return result;
}

// The index of the element that the padding repeats at `position`, which is outside [0, extent).
constexpr index_t padded_from(index_t position, index_t extent, pad_mode mode) {
  if (mode == pad_mode::edge || extent == 1) return position < 0 ? 0 : extent - 1;
  const index_t period = mode == pad_mode::wrap ? extent : 2 * (extent - 1);
  const index_t phase = position - floor_div(position, period) * period;
  return phase < extent ? phase : period - phase;
}

}  // namespace etch::ETCH_BUILD::rules
