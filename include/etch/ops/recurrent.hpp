// The part of LSTM, GRU and RNN that has to go step by step. The product of the inputs and their
// weights does not, so the caller computes it for all steps at once.
//
// The hidden units are padded to whole panels, so that no vector is partial:
//   projected   (steps, batch, directions, gates, padded units), with the biases added
//   weights     (directions, panels, units, gates, panel), so that a panel is read straight through
//   outputs     (steps, directions, batch, padded units)
//   states      (directions, batch, padded units)
//   lengths     (batch) of int32, or `absent`
// The weights may instead be `narrow::weights` of (directions * gates * padded units, units).
// Gates are in ONNX's order. A step reads the step before it from `outputs`, so there is no
// scratch.
#pragma once

#include "etch/expr/activation.hpp"
#include "etch/expr/elementary.hpp"
#include "etch/kernels/tile.hpp"
#include "etch/ops/narrow.hpp"
#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

enum class direction { forward, reverse, bidirectional };

namespace fn {

struct affine : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a, V slope, V offset) {
    return simd::fma(a, slope, offset);
  }
};

struct scaled_tanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a, V height, V slope) {
    return height * simd::tanh(slope * a);
  }
};

struct zero_below : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a, V threshold) {
    return simd::select(a < threshold, V(0.0F), a);
  }
};

}  // namespace fn

namespace detail {

// On grouped floats an activation is long, so all gates and layers share one copy.
template <class Function, class V>
ETCH_NOINLINE V apply_shared(V x) {
  return Function::apply(x);
}

}  // namespace detail

// A gate's activation: a function of etch::fn with its first Parameters of `alpha` and `beta`.
template <class Function, int Parameters = 0>
struct gate {
  float alpha = 0;
  float beta = 0;

  template <class V>
  ETCH_INLINE V operator()(V x) const {
    if constexpr (Parameters == 0 && Function::cost >= fn::costly && simd::is_vector<V> &&
                  !simd::has_quick_parts<V>) {
      return detail::apply_shared<Function>(x);
    } else if constexpr (Parameters == 0) {
      return Function::apply(x);
    } else if constexpr (Parameters == 1) {
      return Function::apply(x, V(alpha));
    } else {
      return Function::apply(x, V(alpha), V(beta));
    }
  }
};

template <class Gate>
struct clipped_gate {
  Gate inner;
  float limit;

  template <class V>
  ETCH_INLINE V operator()(V x) const {
    return inner(simd::clamp(x, -limit, limit));
  }
};
template <class Gate>
clipped_gate(Gate, float) -> clipped_gate<Gate>;

namespace detail {

// One step of one sequence in one direction. Each pointer is to the first of the padded units.
template <class Backend, class T, class WeightShape, class Weights = const T*>
struct recurrent_step {
  using weights_type = Weights;
  static constexpr index_t units = WeightShape::extents[2];
  static constexpr index_t gates = WeightShape::extents[3];
  static constexpr index_t panel = WeightShape::extents[4];
  static constexpr index_t padded = WeightShape::extents[1] * panel;
  using narrowest = simd::fitted<simd::row_vector_of<Backend, T>, panel>;
  using V = std::conditional_t<panel % simd::lanes<narrowest> == 0, narrowest, T>;
  static constexpr int lanes = simd::lanes<V>;

  Weights weights;
  const T* projected;
  const T* previous;
  T* next;
  index_t state;  // the offset of this sequence in a state
  index_t way;

  ETCH_INLINE static V load(const T* from) { return simd::load<V>(from); }
  [[nodiscard]] ETCH_INLINE V input(int gate, index_t unit) const {
    return load(projected + gate * padded + unit);
  }

  // Calls `finish(unit, sums)` for each vector of units, with the products of `hidden` and the
  // weights of Count gates from First on.
  template <int First, int Count, class Finish>
  ETCH_INLINE void multiply(const T* hidden, Finish finish) const {
    if constexpr (is_narrow<Weights>) {
      multiply_rows<First, Count>(hidden, finish);
    } else {
      multiply_panels<First, Count>(hidden, finish);
    }
  }

  template <int First, int Count, class Finish>
  ETCH_INLINE void multiply_rows(const T* hidden, Finish finish) const {
    using product = kernels::narrow::multiplier<Backend, typename Weights::narrow_format, units>;
    typename product::memory room;
    const product by_hidden(hidden, &room);
    constexpr index_t held = min_of(padded, product::rows_at_once);
    static_assert(held % lanes == 0);
    for (index_t first = 0; first < padded; first += held) {
      const index_t count = min_of(held, padded - first);
      T products[Count][held];
      for (int gate = 0; gate < Count; ++gate) {
        by_hidden.multiply(products[gate],
                           weights.rows().from((way * gates + First + gate) * padded + first),
                           count);
      }
      for (index_t unit = 0; unit < count; unit += lanes) {
        V sums[Count];
        ETCH_UNROLL
        for (int gate = 0; gate < Count; ++gate) sums[gate] = load(products[gate] + unit);
        finish(first + unit, sums);
      }
    }
  }

  template <int First, int Count, class Finish>
  ETCH_INLINE void multiply_panels(const T* hidden, Finish finish) const {
    const T* const own = weights + way * units * gates * padded;
    constexpr int vectors = panel % (2 * lanes) == 0 && 2 * Count <= simd::accumulators<V> ? 2 : 1;
    for (index_t unit = 0; unit < padded; unit += vectors * lanes) {
      const T* line[] = {own + (unit / panel * units * gates + First) * panel + unit % panel};
      V sums[1][Count * vectors];
      kernels::clear_tile(sums);
      kernels::add_vector_product<units, gates * panel>(
          sums, hidden, line,
          [](int vector) ETCH_LAMBDA { return vector % Count * panel + vector / Count * lanes; });
      ETCH_UNROLL
      for (int vector = 0; vector < vectors; ++vector)
        finish(unit + vector * lanes, sums[0] + vector * Count);
    }
  }
};

// Sequences and directions take their steps in turn, so that a core can overlap their latencies.
template <class Step, direction Way, class T, class Cell>
ETCH_NOINLINE status run_sequences(const dense_span<T>& outputs, T* last, const T* projected,
                                   typename Step::weights_type weights, const T* initial,
                                   const std::int32_t* lengths, const Cell& cell) {
  constexpr index_t ways = Way == direction::bidirectional ? 2 : 1;
  constexpr index_t padded = Step::padded;
  const index_t steps = outputs.extents[0];
  const index_t batch = outputs.extents[2];
  for (index_t item = 0; lengths != nullptr && item < batch; ++item) {
    if (lengths[item] < 0 || lengths[item] > steps) return status::invalid_value;
  }
  const index_t pitch = ways * batch * padded;
  const auto each_sequence = [&](auto body) ETCH_LAMBDA {
    for (index_t item = 0; item < batch; ++item) {
      const index_t length = lengths != nullptr ? lengths[item] : steps;
      for (index_t way = 0; way < ways; ++way)
        body(item, way, length, Way == direction::reverse || way == 1,
             (way * batch + item) * padded);
    }
  };
  for (index_t done = 0; done < steps; ++done) {
    each_sequence([&](index_t item, index_t way, index_t length, bool backward,
                      index_t state) ETCH_LAMBDA {
      if (done >= length) return;
      const index_t time = backward ? length - 1 - done : done;
      T* const next = outputs.data + state + time * pitch;
      const T* const previous = done == 0  ? initial + state
                                : backward ? next + pitch
                                           : next - pitch;
      cell(Step{weights, projected + ((time * batch + item) * ways + way) * Step::gates * padded,
                previous, next, state, way});
    });
  }
  each_sequence([&](index_t /*item*/, index_t /*way*/, index_t length, bool backward,
                    index_t state) ETCH_LAMBDA {
    T* const line = outputs.data + state;
    for (index_t time = length; time < steps; ++time)
      fill_elements(line + time * pitch, T{}, padded);
    const T* const newest =
        length == 0 ? initial + state : line + (backward ? 0 : length - 1) * pitch;
    if (newest != last + state) copy_elements(last + state, newest, padded);
  });
  return status::ok;
}

template <class Activation>
struct rnn_cell {
  Activation f;

  template <class Step>
  ETCH_INLINE void operator()(const Step& step) const {
    step.template multiply<0, 1>(step.previous, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
      simd::store(step.next + unit, f(sums[0] + step.input(0, unit)));
    });
  }
};

template <class T, bool LinearBeforeReset, class Gate, class Candidate>
struct gru_cell {
  Gate f;
  Candidate g;
  const T* candidate_bias;
  T* spare;  // the final state, which is free until the sequence ends

  template <class Step>
  ETCH_INLINE void operator()(const Step& step) const {
    const auto finish = [&](index_t unit, auto update, auto recurrent) ETCH_LAMBDA {
      const auto candidate = g(recurrent + step.input(2, unit));
      simd::store(step.next + unit,
                  simd::fma(update, Step::load(step.previous + unit) - candidate, candidate));
    };
    const auto bias = [&](index_t unit) ETCH_LAMBDA {
      return Step::load(candidate_bias + step.way * Step::padded + unit);
    };
    const auto gate = [&](int which, index_t unit, const auto* sums)
                          ETCH_LAMBDA { return f(sums[which] + step.input(which, unit)); };
    if constexpr (LinearBeforeReset) {
      step.template multiply<0, 3>(step.previous, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
        finish(unit, gate(0, unit, sums), gate(1, unit, sums) * (sums[2] + bias(unit)));
      });
    } else {
      T* const reset = spare + step.state;
      step.template multiply<0, 2>(step.previous, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
        simd::store(step.next + unit, gate(0, unit, sums));
        simd::store(reset + unit, gate(1, unit, sums) * Step::load(step.previous + unit));
      });
      step.template multiply<2, 1>(reset, [&](index_t unit, const auto* sums) ETCH_LAMBDA {
        finish(unit, Step::load(step.next + unit), sums[0] + bias(unit));
      });
    }
  }
};

template <class T, bool Coupled, class Gate, class Candidate, class Output, class Limit>
struct lstm_cell {
  Gate f;
  Candidate g;
  Output h;
  Limit limit;
  const T* peepholes;
  T* cells;

  template <class Step>
  ETCH_INLINE void operator()(const Step& step) const {
    using V = typename Step::V;
    step.template multiply<0, 4>(step.previous, [&](index_t unit, const V* sums) ETCH_LAMBDA {
      const auto gate = [&](int which, V cell) ETCH_LAMBDA {
        const V sum = sums[which] + step.input(which, unit);
        const index_t peephole = (step.way * 3 + which) * Step::padded + unit;
        return f(peepholes == nullptr ? sum
                                      : simd::fma(Step::load(peepholes + peephole), cell, sum));
      };
      const V old = Step::load(cells + step.state + unit);
      const V admitted = gate(0, old);
      const V kept = Coupled ? V(1.0F) - admitted : gate(2, old);
      V cell = simd::fma(kept, old, admitted * g(sums[3] + step.input(3, unit)));
      if constexpr (!std::is_same_v<Limit, absent>) cell = simd::clamp(cell, -limit, limit);
      simd::store(cells + step.state + unit, cell);
      simd::store(step.next + unit, gate(1, cell) * h(cell));
    });
  }
};

// Checks the tensors of a layer with one of its states. A final state may be the initial one's
// memory.
template <direction Way, index_t Gates, class Outputs, class Last, class Projected, class Initial>
ETCH_INLINE status check_recurrence(Outputs& outputs, Last& last, const Projected& projected,
                                    const Initial& initial) {
  const auto fit = [](const dims& steps, const dims& after, const dims& sums, const dims& before) {
    const index_t state = split_at(steps, 0).inner;
    return steps.rank == 4 && steps[1] == (Way == direction::bidirectional ? 2 : 1) &&
           element_count(after) == state && element_count(before) == state &&
           element_count(sums) == Gates * element_count(steps);
  };
  if (!shapes_fit(fit, outputs, last, projected, initial)) return status::size_mismatch;
  const auto state = dense_output(last);
  return require(
      !overlaps(dense_output(outputs), state, dense_input(projected), dense_input(initial)) &&
          !overlaps(state, dense_input(projected)) &&
          !overlaps_in_part(state, dense_input(initial)),
      status::invalid_value);
}

template <class Backend, direction Way, index_t Gates, class Outputs, class Last, class Projected,
          class Weights, class Initial, class Lengths, class Cell>
ETCH_INLINE status recur(Outputs& outputs, Last& last, const Projected& projected,
                         const Weights& weights, const Initial& initial, const Lengths& lengths,
                         const Cell& cell) {
  const status outcome = check_recurrence<Way, Gates>(outputs, last, projected, initial);
  if (outcome != status::ok) return outcome;
  if constexpr (!std::is_same_v<Lengths, absent>) {
    if (lengths.size() != outputs.extent(2)) return status::size_mismatch;
  }
  const auto run = [&](auto panels, auto stored) ETCH_LAMBDA {
    using step = recurrent_step<Backend, dtype_of<Weights>, decltype(panels), decltype(stored)>;
    static_assert(step::gates == Gates && step::padded == shape_of<Outputs>::extents[3],
                  "etch: the weights are for other gates or units than the outputs");
    return run_sequences<step, Way>(dense_output(outputs), dense_output(last).data,
                                    dense_input(projected).data, stored, dense_input(initial).data,
                                    optional_data<std::int32_t>(lengths), cell);
  };
  if constexpr (is_narrow<Weights>) {
    constexpr index_t ways = Way == direction::bidirectional ? 2 : 1;
    constexpr index_t padded = shape_of<Last>::extents[2];
    constexpr index_t panel = min_of(padded & -padded, wide_panel);
    return run(shape<ways, padded / panel, Weights::depth, Weights::count / ways / padded, panel>{},
               weights);
  } else {
    return run(shape_of<Weights>{}, dense_input(weights).data);
  }
}

}  // namespace detail

// Each of these returns `invalid_value` for a length that is negative or past the steps.
template <class Backend, direction Way, class Outputs, class Last, class Projected, class Weights,
          class Lengths, class Initial, class F = gate<fn::tanh>>
[[nodiscard]] ETCH_INLINE status rnn(Outputs&& outputs, Last&& last, const Projected& projected,
                                     const Weights& weights, const Lengths& lengths,
                                     const Initial& initial, F f = {}) {
  return detail::recur<Backend, Way, 1>(outputs, last, projected, weights, initial, lengths,
                                        detail::rnn_cell<F>{f});
}

// `candidate_bias` (directions, padded units) is the recurrent bias of the third gate, which
// `projected` leaves out.
template <class Backend, direction Way, bool LinearBeforeReset = false, class Outputs, class Last,
          class Projected, class Weights, class Lengths, class Initial, class Bias,
          class F = gate<fn::sigmoid>, class G = gate<fn::tanh>>
[[nodiscard]] ETCH_INLINE status gru(Outputs&& outputs, Last&& last, const Projected& projected,
                                     const Weights& weights, const Lengths& lengths,
                                     const Initial& initial, const Bias& candidate_bias, F f = {},
                                     G g = {}) {
  const detail::gru_cell<dtype_of<Weights>, LinearBeforeReset, F, G> cell{
      f, g, detail::dense_input(candidate_bias).data, detail::dense_output(last).data};
  // This form works in the final state while it still reads the initial one.
  if (!LinearBeforeReset &&
      detail::overlaps(detail::dense_output(last), detail::dense_input(initial)))
    return status::invalid_value;
  return detail::recur<Backend, Way, 3>(outputs, last, projected, weights, initial, lengths, cell);
}

// `peepholes` is (directions, 3, padded units), or `absent`. If Coupled, the forget gate is one
// minus the input gate. With a float `cell_limit`, each step clamps the cells to that magnitude.
template <class Backend, direction Way, bool Coupled = false, class Outputs, class Last,
          class LastCells, class Projected, class Weights, class Lengths, class Initial,
          class InitialCells, class Peepholes, class F = gate<fn::sigmoid>,
          class G = gate<fn::tanh>, class H = gate<fn::tanh>, class Limit = absent>
[[nodiscard]] ETCH_INLINE status lstm(Outputs&& outputs, Last&& last, LastCells&& last_cells,
                                      const Projected& projected, const Weights& weights,
                                      const Lengths& lengths, const Initial& initial,
                                      const InitialCells& initial_cells, const Peepholes& peepholes,
                                      F f = {}, G g = {}, H h = {}, Limit cell_limit = {}) {
  using T = dtype_of<Weights>;
  const auto cells = detail::dense_output(last_cells);
  const status outcome =
      detail::check_recurrence<Way, 4>(outputs, last_cells, projected, initial_cells);
  if (outcome != status::ok) return outcome;
  if (detail::overlaps(cells, detail::dense_output(last), detail::dense_input(initial)))
    return status::invalid_value;
  const T* const earlier = detail::dense_input(initial_cells).data;
  if (cells.data != earlier)
    detail::copy_elements(cells.data, earlier, element_count(cells.extents));
  const detail::lstm_cell<T, Coupled, F, G, H, Limit> cell{
      f, g, h, cell_limit, detail::optional_data<T>(peepholes), cells.data};
  return detail::recur<Backend, Way, 4>(outputs, last, projected, weights, initial, lengths, cell);
}

}  // namespace etch::ETCH_BUILD
