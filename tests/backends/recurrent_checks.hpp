// The integer GRU and LSTM against their definition in 64 bits, one unit at a time. Every core has
// to give these very bits, whether or not the sums are small enough for its lanes.
#pragma once

#include <new>

#include "checks.hpp"

namespace checks::recurrent {

using number = std::int64_t;
inline constexpr number one = 1 << 24;

constexpr number shifted(number value, int bits) {
  return (value + (number{1} << (bits - 1))) >> bits;
}
constexpr number times(number a, number b) { return shifted(a * b, 24); }
constexpr number limited(number value, number limit) {
  return value < -limit ? -limit : value > limit ? limit : value;
}

ETCH_NOINLINE inline number sigmoid(number x) {
  const number size = limited(x < 0 ? -x : x, 18 * one);
  const number entry = shifted(size, 21);
  const number step = size - (entry << 21);
  const number s = etch::kernels::fixed_point::sigmoid_table[static_cast<std::size_t>(entry)];
  const number slope = times(s, one - s);
  const number bend = one / 2 - s + times(step, one / 6 - slope);
  const number result = s + times(times(slope, step), one + times(step, bend));
  return x < 0 ? one - result : result;
}
inline number tanh(number x) { return 2 * sigmoid(2 * x) - one; }

inline int32_t random_within(int bits) {
  return static_cast<int32_t>(random_bits() << 8U ^ random_bits()) >> (31 - bits);
}

// Option is linear_before_reset or input_forget. Stored is the type of the results.
template <index_t Gates, index_t Units, bool Option, class Stored>
class layer {
 public:
  // Each call takes one step from new random values. Those of the terms have about `gain` more bits
  // than trained layers have.
  ETCH_NOINLINE bool agrees(int gain, const etch::quantised::recurrent_scaling& by) {
    by_ = by;
    for (index_t at = 0; at < weights_.size(); ++at)
      weights_.data()[at] = at % pitch < Units ? random_byte() : int8_t{0};
    for (index_t at = 0; at < terms_.size(); ++at) {
      const int bits[] = {26, Units > 64 ? 23 : 25, 24 + gain, 24 + gain, 2};
      terms_.data()[at] = random_within(bits[at % 5]);
    }
    for (int32_t& sum : projected_) sum = random_within(by.input_shift + gain);
    for (int32_t& value : hidden_) value = random_within(24);
    for (number& value : cells_) value = number{random_within(26)} * (1 << 2 * gain);
    using etch::direction;
    const etch::scratch<room> scratch{fenced::buffer<int8_t, room>(4, fenced::side::end)};
    if constexpr (Gates == 3) {
      etch::quantised::gru<tested, direction::forward, Option>(
          outputs_, last_, projected_, weights_, terms_, hidden_, by, scratch);
    } else {
      etch::quantised::lstm<tested, direction::forward, Option>(
          outputs_, last_, last_cells_, projected_, weights_, terms_, hidden_, cells_, by, scratch);
    }
    for (index_t unit = 0; unit < Units; ++unit) state_[unit] = hidden_(0, 0, unit);
    for (index_t unit = 0; unit < Units; ++unit) reset_[unit] = times(gate(1, unit), state_[unit]);
    bool holds = true;
    for (index_t unit = 0; unit < Units; ++unit) holds = holds && unit_agrees(unit);
    return holds;
  }

 private:
  static constexpr index_t pitch = etch::round_up(Units, 8);
  static constexpr index_t room = (4 * Units + 40) * index_t{sizeof(Stored)};

  [[nodiscard]] number from_inputs(index_t which, index_t unit) const {
    return terms_(0, which, unit, 2) +
           shifted(number{projected_(0, 0, 0, which, unit)} * terms_(0, which, unit, 0),
                   by_.input_shift);
  }
  [[nodiscard]] number from_state(const number* state, index_t which, index_t unit) const {
    number total = 0;
    number remainders = 0;
    for (index_t k = 0; k < Units; ++k) {
      const number weight = weights_(0, which, unit, k) - terms_(0, which, unit, 4);
      total += weight * shifted(state[k], 10);
      remainders += weight * (state[k] - shifted(state[k], 10) * 1024);
    }
    if (sizeof(Stored) == 2) total += shifted(remainders, 10);
    return terms_(0, which, unit, 3) +
           shifted(total * terms_(0, which, unit, 1), by_.recurrent_shift);
  }
  [[nodiscard]] number gate(index_t which, index_t unit) const {
    return sigmoid(from_inputs(which, unit) + from_state(state_, which, unit));
  }

  [[nodiscard]] bool unit_agrees(index_t unit) const {
    number next = 0;
    if constexpr (Gates == 3) {
      const number past =
          Option ? times(gate(1, unit), from_state(state_, 2, unit)) : from_state(reset_, 2, unit);
      const number candidate = tanh(from_inputs(2, unit) + past);
      next = candidate + times(gate(0, unit), state_[unit] - candidate);
    } else {
      const number candidate = tanh(from_inputs(3, unit) + from_state(state_, 3, unit));
      const number cell =
          limited(times(Option ? one - gate(0, unit) : gate(2, unit), cells_(0, 0, unit)) +
                      times(gate(0, unit), candidate),
                  by_.cell_limit);
      if (last_cells_(0, 0, unit) != cell) return false;
      next = times(gate(1, unit), tanh(cell));
    }
    constexpr number half = number{1} << (8 * sizeof(Stored) - 1);
    const number stored = limited(shifted(next * by_.outputs.factor, 40) + by_.outputs.zero, half);
    return last_(0, 0, unit) == next &&
           outputs_(0, 0, 0, unit) == (stored == half ? half - 1 : stored);
  }

  etch::quantised::recurrent_scaling by_{};
  alignas(4) etch::tensor<int8_t, 1, Gates, Units, pitch> weights_;
  etch::view<int32_t, 1, Gates, Units, 5> terms_{
      fenced::buffer<int32_t, Gates * Units * 5>(1, fenced::side::end)};
  etch::view<int32_t, 1, 1, 1, Gates, Units> projected_{
      fenced::buffer<int32_t, Gates * Units>(2, fenced::side::end)};
  etch::view<int32_t, 1, 1, Units> last_{fenced::buffer<int32_t, Units>(3, fenced::side::end)};
  etch::view<Stored, 1, 1, 1, Units> outputs_{fenced::buffer<Stored, Units>(0, fenced::side::end)};
  etch::tensor<int32_t, 1, 1, Units> hidden_;
  etch::tensor<number, 1, 1, Units> cells_;
  etch::tensor<number, 1, 1, Units> last_cells_;
  number state_[Units] = {};
  number reset_[Units] = {};
};

template <index_t Gates, index_t Units, bool Option, class Stored>
ETCH_NOINLINE void check_layer(const char* name) {
  using tried = layer<Gates, Units, Option, Stored>;
  // A static object with a constructor would need a guard, which a bare core has no library for.
  alignas(tried) static unsigned char place[sizeof(tried)];
  tried& each = *new (place) tried;
  const number factor = number{141} << (8 * sizeof(Stored) + 8);
  bool holds = true;
  for (int round = 0; round < (Units > 64 ? 1 : 4); ++round) {
    for (const int gain : {0, 3, 4, 6}) {
      holds = holds && each.agrees(gain, {14, 23, {factor, -3}}) &&
              each.agrees(gain, {22, 20, {factor / 3, 5}, 3 * one});
    }
    holds = holds && each.agrees(0, {3, 35, {factor, 0}});
  }
  report(name, "has the bits of its definition", holds);
}

inline void check_layers() {
  check_layer<4, 37, false, int8_t>("an LSTM");
  check_layer<4, 5, true, std::int16_t>("a coupled LSTM of int16");
  check_layer<3, 32, true, std::int16_t>("a GRU of int16");
  check_layer<3, 259, false, int8_t>("a wide GRU that resets first");
}

}  // namespace checks::recurrent
