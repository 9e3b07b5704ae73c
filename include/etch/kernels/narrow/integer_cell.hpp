// One step of a GRU or an LSTM with no floats. ops/integer_recurrent.hpp has the layouts.
//
// It takes a block of units through each stage in turn: the GEMV with the state, the requantisation
// of each gate's sums, the activations, and the new state. So each stage is one tight loop.
#pragma once

#include "etch/kernels/narrow/fixed_point.hpp"
#include "etch/simd/row_products.hpp"

namespace etch::ETCH_BUILD::quantised {

enum gate_terms : index_t {
  input_multiplier,      // takes a projected sum to units of 2^-(24 + input_shift)
  recurrent_multiplier,  // likewise
  input_bias,            // in units of 2^-24
  recurrent_bias,
  weight_zero,
  gate_term_count,
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::fixed_point {

// Calls `body(offset, count)` along `length` units. With WholeVectors there is no code for a part.
template <class W, bool WholeVectors, class Body>
ETCH_INLINE void each_vector(index_t length, Body body) {
  index_t at = 0;
  for (; WholeVectors ? at < length : at + W::lanes <= length; at += W::lanes)
    body(at, simd::whole{});
  if constexpr (!WholeVectors) {
    if (at < length) body(at, static_cast<int>(length - at));
  }
}

// The sums of one gate for some units, and what takes them to real numbers.
template <class Sum>
struct gate_sums {
  const std::int32_t* projected;
  const Sum* recurrent;
  const std::int32_t* terms;
  const std::int32_t* reset;  // the gate that multiplies the recurrent part, if there is one
  std::int32_t state_sum;     // which the weights' zero point multiplies
  int input_shift;
  int recurrent_shift;
  index_t count;
};

// Gives each unit's argument for its activation. It works in 64 bits, and so takes any sums.
template <class Sum>
ETCH_NOINLINE void requantise_gate(std::int32_t* __restrict to, const gate_sums<Sum>& gate) {
  const std::int32_t* own = gate.terms;
  for (index_t at = 0; at < gate.count; ++at, own += quantised::gate_term_count) {
    const Sum total = gate.recurrent[at] - Sum{own[quantised::weight_zero]} * gate.state_sum;
    number past =
        own[quantised::recurrent_bias] +
        shifted(product(total, own[quantised::recurrent_multiplier]), gate.recurrent_shift);
    if (gate.reset != nullptr) past = gated(gate.reset[at], past);
    to[at] = argument(
        past + own[quantised::input_bias] +
        shifted(product(gate.projected[at], own[quantised::input_multiplier]), gate.input_shift));
  }
}

// The same in lanes of 32 bits, to the end of a vector. It returns false if a unit's part from the
// inputs or from the state is past about 32, since then the results may have wrapped.
template <class W, bool WholeVectors, bool Resets>
ETCH_NOINLINE bool requantise_gate_in_lanes(std::int32_t* to, const gate_sums<std::int32_t> gate) {
  const auto is_usual = [](int shift) { return shift >= 5 && shift <= 31; };
  if (!is_usual(gate.input_shift) || !is_usual(gate.recurrent_shift)) return false;
  static constexpr auto records = [] {
    std::array<std::int32_t, W::lanes> offsets{};
    for (std::size_t lane = 0; lane < offsets.size(); ++lane)
      offsets[lane] = static_cast<std::int32_t>(lane * quantised::gate_term_count);
    return offsets;
  }();
  W in_range = W::splat(-1);
  const auto requantise = [&](index_t at, auto count) ETCH_LAMBDA {
    W offsets = W::lanes == 1 ? W::splat(0) : W::load(records.data());
    if constexpr (!std::is_same_v<decltype(count), simd::whole>)
      offsets = W::min(offsets, W::splat((count - 1) * std::int32_t{quantised::gate_term_count}));
    const auto term = [&](index_t which) ETCH_LAMBDA {
      return W::gather(gate.terms + at * quantised::gate_term_count + which, offsets);
    };
    const auto real = [&](W sums, index_t multipliers, index_t biases, int shift) ETCH_LAMBDA {
      const W multiplier = term(multipliers);
      const W upper = W::high(sums, multiplier);
      const W scaled = shifted_product(sums, multiplier, upper, shift);
      const W bias = term(biases);
      // The result's leading bits, which cannot wrap, are -1 or 0 if it is within 2^29. Only then
      // does -2 less those bits have every bit but the last set.
      const W leading = (upper + (bias >> (32 - shift))) >> (shift - 3);
      in_range = in_range & (W::splat(-2) - leading);
      return scaled + bias;
    };
    const W total = W::load(gate.recurrent + at, count) -
                    term(quantised::weight_zero) * W::splat(gate.state_sum);
    W past = real(total, quantised::recurrent_multiplier, quantised::recurrent_bias,
                  gate.recurrent_shift);
    if (Resets && gate.reset != nullptr) past = times_in_lanes(W::load(gate.reset + at), past);
    (past + real(W::load(gate.projected + at, count), quantised::input_multiplier,
                 quantised::input_bias, gate.input_shift))
        .store(to + at);
  };
  each_vector<W, WholeVectors>(gate.count, requantise);
  std::int32_t all = 0;
  if constexpr (W::lanes == 1) {
    in_range.store(&all);
  } else {
    all = simd::fold(in_range, [](auto a, auto b) ETCH_LAMBDA { return a & b; });
  }
  return (all >> 1) == -1;
}

// Option is a GRU's linear_before_reset, or an LSTM's input_forget. The weights read a state in
// Parts parts. `Integers` are a back end's.
template <class Integers, index_t Gates, index_t Units, bool Option, index_t Parts>
struct cell {
  using W = typename Integers::vector;
  static constexpr index_t pitch = round_up(Units, simd::row_step);
  using microkernel = simd::row_product<Integers, 8, pitch, 1>;
  // The most products whose sum surely fits in 32 bits.
  static constexpr index_t run = 256;
  using sum = std::conditional_t<(Units <= run), std::int32_t, number>;
  // The units whose gates are on the stack at once.
  static constexpr index_t held = min_of(round_up(Units, W::lanes), 32);
  static constexpr bool fills_vectors = Units % W::lanes == 0;
  using block = std::int32_t[held];

  struct part {
    std::int32_t sum;
    std::int16_t values[pitch];
  };
  using operand = part[Parts];
  struct memory {
    operand previous, reset;
  };

  const std::int8_t* weights;
  const std::int32_t* terms;
  int input_shift;
  int recurrent_shift;
  number cell_limit;
  index_t padded;
  memory& state;
  std::int32_t* hidden;
  number* cells;

  ETCH_NOINLINE void step(const std::int32_t* projected) const {
    constexpr bool resets_first = Gates == 3 && !Option;
    block gates[Gates];
    const auto each_block = [&](auto body) ETCH_LAMBDA {
      for (index_t first = 0; first < Units; first += held)
        body(first, min_of(held, Units - first));
    };
    const auto sigmoid_gate = [&](index_t which, index_t first) ETCH_LAMBDA {
      find_gate(gates[which], projected, state.previous, which, first, nullptr,
                activate<W, activation::sigmoid>);
    };
    clear(state.previous);
    add_to(state.previous, 0, Units, hidden);
    if constexpr (resets_first) {
      clear(state.reset);
      each_block([&](index_t first, index_t count) ETCH_LAMBDA {
        sigmoid_gate(1, first);
        for (index_t at = 0; at < count; ++at)
          gates[1][at] = word(times(gates[1][at], hidden[first + at]));
        add_to(state.reset, first, count, gates[1]);
      });
    }
    each_block([&](index_t first, index_t count) ETCH_LAMBDA {
      sigmoid_gate(0, first);
      if constexpr (!resets_first) sigmoid_gate(1, first);
      if constexpr (Gates == 4 && !Option) sigmoid_gate(2, first);
      block& candidates = gates[Gates - 1];
      find_gate(candidates, projected, resets_first ? state.reset : state.previous, Gates - 1,
                first, Gates == 3 && Option ? gates[1] : nullptr, activate<W, activation::tanh>);
      std::int32_t* const next = hidden + first;
      if constexpr (Gates == 4) {
        update_cells(gates, cells + first, count);
        activate<W, activation::tanh>(candidates, round_up(count, W::lanes));
      }
      each_vector<W, fills_vectors>(count, [&](index_t at, auto used) ETCH_LAMBDA {
        const W candidate = W::load(candidates + at);
        if constexpr (Gates == 3) {
          (candidate + times_in_lanes(W::load(gates[0] + at), W::load(next + at, used) - candidate))
              .store(next + at, used);
        } else {
          times_in_lanes(W::load(gates[1] + at), candidate).store(next + at, used);
        }
      });
    });
  }

 private:
  ETCH_INLINE static std::int32_t word(number value) { return static_cast<std::int32_t>(value); }

  ETCH_INLINE static void clear(operand& to) {
    for (part& each : to) {
      each.sum = 0;
      for (index_t unit = Units; unit < pitch; ++unit) each.values[microkernel::position(unit)] = 0;
    }
  }

  // Puts some units of a state where the microkernel reads them.
  ETCH_INLINE static void add_to(operand& to, index_t first, index_t count,
                                 const std::int32_t* from) {
    std::int32_t sums[2] = {0, 0};
    ETCH_UNROLL_SCALARS
    for (index_t unit = 0; unit < count; ++unit) {
      const std::int32_t value = ((from[unit] >> 9) + 1) >> 1;
      const index_t at = microkernel::position(first + unit);
      sums[0] += to[0].values[at] = static_cast<std::int16_t>(value);
      if constexpr (Parts == 2)
        sums[1] += to[1].values[at] = static_cast<std::int16_t>(from[unit] - value * 1024);
    }
    for (index_t each = 0; each < Parts; ++each) to[each].sum += sums[each];
  }

  ETCH_INLINE static void multiply(sum* to, const simd::weight_rows& rows, const part& by) {
    if constexpr (Units <= run) {
      microkernel::multiply(to, 0, rows, by.values);
    } else {
      std::int32_t sums[round_up(held, simd::most_tile_rows)];
      simd::for_each_piece<pitch, run>([&](index_t k, auto size) ETCH_LAMBDA {
        microkernel::template multiply<decltype(size)::value>(
            sums, 0, {rows.first + k, pitch, rows.count}, by.values + k);
        for (index_t at = 0; at < rows.count; ++at) to[at] = (k > 0 ? to[at] : 0) + sums[at];
      });
    }
  }

  // One gate's values, for a block of units from `first` on.
  ETCH_NOINLINE void find_gate(block& to, const std::int32_t* projected, const operand& x,
                               index_t gate, index_t first, const std::int32_t* reset,
                               void (*finish)(std::int32_t*, index_t)) const {
    const index_t count = min_of(held, Units - first);
    const simd::weight_rows rows{weights + (gate * Units + first) * pitch, pitch, count};
    const std::int32_t* const own = terms + (gate * Units + first) * quantised::gate_term_count;
    sum totals[Parts][round_up(held, simd::most_tile_rows)];
    multiply(totals[0], rows, x[0]);
    if constexpr (Parts == 2) {
      multiply(totals[1], rows, x[1]);
      for (index_t at = 0; at < count; ++at) {
        // For Helium, Clang 19 would vectorise this load as a gather with four times the stride.
        const sum zero =
            simd::opaque(own + at * quantised::gate_term_count)[quantised::weight_zero];
        totals[0][at] += (totals[1][at] - zero * x[1].sum + 512) >> 10;
      }
    }
    const gate_sums<sum> sums{projected + gate * padded + first,
                              totals[0],
                              own,
                              reset,
                              x[0].sum,
                              input_shift,
                              recurrent_shift,
                              count};
    const index_t in_vectors = round_up(count, W::lanes);
    bool is_done = false;
    if constexpr (Units <= run)
      is_done = requantise_gate_in_lanes < W, fills_vectors, Gates == 3 && Option > (to, sums);
    if (!is_done) {
      requantise_gate(to, sums);
      for (index_t at = count; at < in_vectors; ++at) to[at] = 0;
    }
    finish(to, in_vectors);
  }

  // Also replaces the candidates by the new cells, as arguments for their activation.
  ETCH_INLINE void update_cells(block (&gates)[Gates], number* own, index_t count) const {
    // Cells are nearly always so small that words will do.
    const auto limit = word(cell_limit < INT32_MAX ? cell_limit : INT32_MAX);
    for (index_t at = 0; at < count; ++at) {
      const std::int32_t admitted = gates[0][at];
      const std::int32_t kept = Option ? one - admitted : gates[2][at];
      const std::int32_t added = word(times(admitted, gates[3][at]));
      if (__builtin_expect(static_cast<std::uint64_t>(own[at] + (1 << 30)) >> 31U == 0, 1)) {
        own[at] = gates[3][at] = clamped(
            word(times(simd::opaque(kept), simd::opaque(word(own[at])))) + added, -limit, limit);
      } else {
        own[at] = clamped(gated(kept, own[at]) + added, -cell_limit, cell_limit);
        gates[3][at] = argument(own[at]);
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::fixed_point
