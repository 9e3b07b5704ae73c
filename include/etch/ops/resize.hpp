// Resizing, one axis at a time. Every mode of ONNX's Resize is separable, so each is a table of
// taps per axis, and one loop applies any table to tensors in any order.
#pragma once

#include "etch/core/resize_rules.hpp"
#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

using rules::coordinates;
using rules::sampling;

// A scale that a model works out from two sizes.
ETCH_INLINE double float_ratio(index_t above, index_t below) {
  return detail::quotient(static_cast<float>(above), static_cast<float>(below));
}

namespace detail {

// One output from its taps, which lie `step` apart. A single tap is copied.
template <class V, index_t Taps, class T, class Weight, class Count>
ETCH_INLINE V blend(const T* from, index_t step, const std::int32_t* positions,
                    [[maybe_unused]] const Weight* weights, Count count) {
  V sum = simd::load<V>(from + positions[0] * step, count);
  if constexpr (Taps > 1) {
    sum = sum * V(weights[0]);
    ETCH_UNROLL_BY_FOUR
    for (index_t tap = 1; tap < Taps; ++tap) {
      sum = simd::fma(simd::load<V>(from + positions[tap] * step, count), V(weights[tap]), sum);
    }
  }
  return sum;
}

// Walks the output in its memory order, in lines that are as long as both layouts allow.
template <class V, index_t Taps, class T, class Weight>
ETCH_NOINLINE void resample_lines(const strided<T>& to, const strided<const T>& from, index_t axis,
                                  const std::int32_t* positions, const Weight* weights) {
  if (element_count(to.extents) == 0) return;
  dims outer = rules::memory_order({to.strides});
  const index_t inner = outer[--outer.rank];
  const index_t to_step = to.strides[inner];
  const index_t from_step = from.strides[inner];
  index_t length = to.extents[inner];
  for (; inner != axis && outer.rank > 0; --outer.rank) {
    const index_t next = outer[outer.rank - 1];
    if (next == axis || to.strides[next] != to_step * length ||
        from.strides[next] != from_step * length)
      break;
    length *= to.extents[next];
  }

  const index_t step = from.strides[axis];
  dims position{to.extents.rank};
  do {
    T* line = to.data;
    const T* source = from.data;
    for (const index_t each : outer) {
      line += position[each] * to.strides[each];
      if (each != axis) source += position[each] * from.strides[each];
    }
    const std::int32_t* taps = positions + position[axis] * Taps;
    const Weight* shares = Taps > 1 ? weights + position[axis] * Taps : weights;
    if (inner != axis && to_step == 1 && from_step == 1) {
      simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
        simd::store(line + at, blend<V, Taps>(source + at, step, taps, shares, count), count);
      });
      continue;
    }
    const index_t tap_step = inner == axis ? Taps : 0;
    const index_t source_step = inner == axis ? 0 : from_step;
    for (index_t at = 0; at < length; ++at) {
      line[at * to_step] =
          blend<T, Taps>(source + at * source_step, step, taps + at * tap_step,
                         Taps > 1 ? shares + at * tap_step : shares, simd::whole{});
    }
  } while (advance(position, to.extents, outer));
}

}  // namespace detail

// Fills the tables of an axis of `inputs` elements, which is at least 1. `positions` (int32) and
// `weights` are (outputs, rule.taps()), and `outside` (bool) is (outputs).
template <class Positions, class Weights, class Outside>
void resize_taps(Positions&& positions, Weights&& weights, Outside&& outside, index_t inputs,
                 const rules::resize_axis& rule) {
  const auto flags = detail::dense_output(outside);
  if (min_of(positions.size(), weights.size()) < outside.size() * rule.taps())
    fault(status::size_mismatch);
  detail::require_apart(positions, weights, outside);
  detail::require_apart(weights, outside);
  rules::tabulate_taps(rule, inputs, outside.size(), detail::dense_output(positions).data,
                       detail::dense_output(weights).data, flags.data);
}

// Applies the tables of `resize_taps` along Axis. Nearest sampling takes any element type and no
// weights. The input and the output may have any strides.
template <class Backend, index_t Axis, class Output, class Input, class Positions,
          class Weights = absent>
ETCH_INLINE void resample(Output&& output, const Input& input, const Positions& positions,
                          const Weights& weights = {}) {
  using T = dtype_of<Input>;
  const auto fit = [](const dims& resized, dims source, const dims& taps) {
    source[rules::from_front(Axis, rank_of<Input>)] = taps[0];
    return taps.rank == 2 && resized == source;
  };
  detail::require_shapes(fit, output, input, positions);
  if constexpr (shape_of<Positions>::extents[1] > 1)
    detail::require_shapes(detail::same_count, weights, positions);
  const auto to = detail::strided_span_of<T>(output);
  const auto from = detail::strided_span_of<const T>(input);
  if (detail::overlaps(detail::first_element(to), detail::first_element(from)))
    fault(status::invalid_value);
  detail::resample_lines<simd::vector_of<Backend, T>, shape_of<Positions>::extents[1]>(
      to, from, rules::from_front(Axis, rank_of<Input>), detail::dense_input(positions).data,
      detail::optional_data<T>(weights));
}

}  // namespace etch::ETCH_BUILD
