// GRU and LSTM from integers to int8 or int16 with no floats, and with ONNX's usual activations.
// ONNX does not round a state between steps, so it is kept in units of 2^-24, and the weights read
// it in units of 2^-14. That would show in int16 results, so for those they read the remainder too.
//
// Layouts are those of recurrent.hpp, but that
//   projected   holds the int32 sums of the inputs and their weights, without a bias
//   weights     is int8 (directions, gates, units, units rounded up to 8), aligned to 4 bytes
//   terms       is int32 (directions, gates, units, 5), with the fields of `gate_terms`
//   states      are int32 in units of 2^-24, and an LSTM's cells are int64
// The hidden state has to start within (-2, 2), and its product with a row of weights has to stay
// within 2^14.
#pragma once

#include "etch/kernels/narrow/integer_cell.hpp"
#include "etch/ops/recurrent.hpp"

namespace etch::ETCH_BUILD::quantised {

// The scale and zero point between a state and its int8 or int16 values. An input's factor is its
// scale in units of 2^-40, and an output's is the reciprocal of its scale in units of 2^-16.
struct state_scaling {
  std::int64_t factor;
  std::int32_t zero;

  // Of an output: a state past this saturates the result, and would overflow its product.
  [[nodiscard]] constexpr std::int64_t reach() const { return (std::int64_t{1} << 62) / factor; }
};

// A cell grows by less than 1 in a step, so this is 2^37 steps away. A float stops growing at 2^24.
inline constexpr std::int64_t largest_cell = std::int64_t{1} << 61;

struct recurrent_scaling {
  int input_shift;
  int recurrent_shift;
  state_scaling outputs;
  std::int64_t cell_limit = largest_cell;
};

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::detail {

// T is int32, or int64 for an LSTM's cells. Its product with the factor has to fit in 64 bits.
template <class Stored, class T>
ETCH_NOINLINE void write_state(Stored* to, const T* from, index_t count,
                               const quantised::state_scaling& by) {
  constexpr std::int32_t half = 1 << (8 * sizeof(Stored) - 1);
  // Only the product's upper word counts. It takes two short products, with the factor's words.
  const auto low = static_cast<std::int32_t>(by.factor);
  const auto high = static_cast<std::int32_t>((by.factor - low) >> 32);
  const std::int32_t zero = by.zero;
  for (index_t at = 0; at < count; ++at) {
    const auto upper = static_cast<std::int32_t>(
        sizeof(T) == 4 ? (kernels::fixed_point::product(from[at], low) >> 32) + from[at] * high
                       : (from[at] * by.factor) >> 32);
    to[at] = static_cast<Stored>(
        kernels::fixed_point::clamped((((upper >> 7) + 1) >> 1) + zero, -half, half - 1));
  }
}

// Checks the tensors, and copies an initial state to the final one, where the steps then work.
template <direction Way, index_t Gates, class Outputs, class Last, class Projected, class Initial>
ETCH_INLINE auto* started(Outputs& outputs, Last& last, const Projected& projected,
                          const Initial& initial) {
  const status outcome = check_recurrence<Way, Gates>(outputs, last, projected, initial);
  if (outcome != status::ok) fault(outcome);
  const auto state = dense_output(last);
  const auto* const earlier = dense_input(initial).data;
  if (state.data != earlier) copy_elements(state.data, earlier, element_count(state.extents));
  return state.data;
}

template <class Backend, direction Way, bool Option, class Outputs, class Projected, class Weights,
          class Terms, index_t Bytes>
ETCH_INLINE void recur_on_bytes(Outputs& outputs, std::int32_t* hidden, std::int64_t* cells,
                                const Projected& projected, const Weights& weights,
                                const Terms& terms, const quantised::recurrent_scaling& scaling,
                                scratch<Bytes> room) {
  constexpr index_t ways = Way == direction::bidirectional ? 2 : 1;
  constexpr index_t gates = shape_of<Weights>::extents[1];
  constexpr index_t units = shape_of<Weights>::extents[2];
  constexpr index_t padded = shape_of<Outputs>::extents[3];
  static_assert(padded >= units, "etch: the weights are for more units than the outputs");
  using cell_type = kernels::fixed_point::cell<typename Backend::integers, gates, units, Option,
                                               sizeof(dtype_of<Outputs>)>;
  static_assert(sizeof(typename cell_type::memory) <= Bytes,
                "etch: an integer recurrent layer takes 4 bytes of scratch a unit and 40 more, "
                "or twice that for int16 results");
  const auto to = dense_output(outputs);
  const index_t steps = to.extents[0];
  const index_t batch = to.extents[2];
  for (index_t way = 0; way < ways; ++way) {
    for (index_t item = 0; item < batch; ++item) {
      const index_t at = (way * batch + item) * padded;
      const cell_type cell{
          dense_input(weights).data + way * gates * units * cell_type::pitch,
          dense_input(terms).data + way * gates * units * quantised::gate_term_count,
          scaling.input_shift,
          scaling.recurrent_shift,
          scaling.cell_limit,
          padded,
          *static_cast<typename cell_type::memory*>(room.memory),
          hidden + at,
          gates == 4 ? cells + at : nullptr};
      for (index_t done = 0; done < steps; ++done) {
        const index_t time = Way == direction::reverse || way == 1 ? steps - 1 - done : done;
        cell.step(dense_input(projected).data +
                  ((time * batch + item) * ways + way) * gates * padded);
        write_state(to.data + time * ways * batch * padded + at, hidden + at, padded,
                    scaling.outputs);
      }
    }
  }
}

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD::quantised {

template <class State, class Bytes>
ETCH_INLINE void state_from_bytes(State&& state, const Bytes& bytes, const state_scaling& by) {
  detail::require_shapes(detail::same_count, state, bytes);
  detail::require_apart(state, bytes);
  const auto to = detail::dense_output(state);
  const auto* const from = detail::dense_input(bytes).data;
  for (index_t at = 0; at < element_count(to.extents); ++at) {
    to.data[at] = static_cast<dtype_of<State>>(
        kernels::fixed_point::shifted((from[at] - by.zero) * by.factor, 16));
  }
}

template <class Bytes, class State>
ETCH_INLINE void bytes_from_state(Bytes&& bytes, const State& state, const state_scaling& by) {
  detail::require_shapes(detail::same_count, bytes, state);
  detail::require_apart(bytes, state);
  const auto to = detail::dense_output(bytes);
  const auto* const from = detail::dense_input(state).data;
  for (index_t at = 0; at < element_count(to.extents); ++at) {
    const std::int64_t within =
        kernels::fixed_point::clamped<std::int64_t>(from[at], -by.reach(), by.reach());
    detail::write_state(to.data + at, &within, 1, by);
  }
}

template <class Backend, direction Way, bool LinearBeforeReset = false, class Outputs, class Last,
          class Projected, class Weights, class Terms, class Initial, index_t Bytes>
ETCH_INLINE void gru(Outputs&& outputs, Last&& last, const Projected& projected,
                     const Weights& weights, const Terms& terms, const Initial& initial,
                     const recurrent_scaling& scaling, scratch<Bytes> room) {
  static_assert(shape_of<Weights>::extents[1] == 3, "etch: a GRU has three gates");
  detail::recur_on_bytes<Backend, Way, LinearBeforeReset>(
      outputs, detail::started<Way, 3>(outputs, last, projected, initial), nullptr, projected,
      weights, terms, scaling, room);
}

template <class Backend, direction Way, bool Coupled = false, class Outputs, class Last,
          class LastCells, class Projected, class Weights, class Terms, class Initial,
          class InitialCells, index_t Bytes>
ETCH_INLINE void lstm(Outputs&& outputs, Last&& last, LastCells&& last_cells,
                      const Projected& projected, const Weights& weights, const Terms& terms,
                      const Initial& initial, const InitialCells& initial_cells,
                      const recurrent_scaling& scaling, scratch<Bytes> room) {
  static_assert(shape_of<Weights>::extents[1] == 4, "etch: an LSTM has four gates");
  detail::recur_on_bytes<Backend, Way, Coupled>(
      outputs, detail::started<Way, 4>(outputs, last, projected, initial),
      detail::started<Way, 4>(outputs, last_cells, projected, initial_cells), projected, weights,
      terms, scaling, room);
}

}  // namespace etch::ETCH_BUILD::quantised
