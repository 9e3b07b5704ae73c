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

// The taps of one position along the resized axis. The first four are copied, so that they stay in
// registers while results are stored. Only antialiasing has more.
template <index_t Taps, class T, class Weight>
class output_taps {
 public:
  // The positions along the axis lie `step` elements apart.
  ETCH_INLINE output_taps(const T* from, index_t step, const std::int32_t* positions,
                          const Weight* weights, index_t output)
      : from_(from),
        step_(step),
        positions_(positions + output * Taps),
        weights_(Taps > 1 ? weights + output * Taps : weights) {
    ETCH_UNROLL
    for (index_t tap = 0; tap < copied; ++tap) {
      sources_[tap] = from + positions_[tap] * step;
      if constexpr (Taps > 1) shares_[tap] = weights_[tap];
    }
  }

  [[nodiscard]] const T* first_source() const { return sources_[0]; }

  // A single tap has no weight.
  template <class V, class Count = simd::whole>
  [[nodiscard]] ETCH_INLINE V blend(index_t offset, Count count = {}) const {
    V sum = simd::load<V>(sources_[0] + offset, count);
    if constexpr (Taps > 1) {
      sum = sum * V(shares_[0]);
      ETCH_UNROLL
      for (index_t tap = 1; tap < copied; ++tap)
        sum = simd::fma(simd::load<V>(sources_[tap] + offset, count), V(shares_[tap]), sum);
      for (index_t tap = copied; tap < Taps; ++tap) {
        const T* const source = from_ + positions_[tap] * step_;
        sum = simd::fma(simd::load<V>(source + offset, count), V(weights_[tap]), sum);
      }
    }
    return sum;
  }

 private:
  static constexpr index_t copied = min_of(Taps, 4);

  const T* from_;
  index_t step_;
  const std::int32_t* positions_;
  const Weight* weights_;
  const T* sources_[copied] = {};
  Weight shares_[copied] = {};
};

// One loop over both tensors: how many elements, and how far apart they lie in each.
struct paired_loop {
  index_t count = 1;
  index_t to_step = 0;
  index_t from_step = 0;
};

// Resizes a plane: each position `along` the axis has a line of elements `across` it.
template <class V, index_t Taps, class T, class Weight>
ETCH_NOINLINE void resample_plane(T* to, const T* from, const paired_loop along,
                                  const paired_loop across, const std::int32_t* positions,
                                  const Weight* weights) {
  const auto for_each_output = [&](auto fill_line) ETCH_LAMBDA {
    for (index_t output = 0; output < along.count; ++output, to += along.to_step)
      fill_line(output_taps<Taps, T, Weight>(from, along.from_step, positions, weights, output));
  };
  if (across.to_step == 1 && across.from_step == 1) {
    for_each_output([&](const auto& taps) ETCH_LAMBDA {
      // The C library copies small elements a word at a time.
      if constexpr (Taps == 1 && sizeof(T) < 4 && !simd::is_vector<V>) {
        if (across.count >= 16) return copy_elements(to, taps.first_source(), across.count);
      }
      simd::along_row<V, T>(across.count, [&](auto unit, index_t at, auto count) ETCH_LAMBDA {
        simd::store(to + at, taps.template blend<decltype(unit)>(at, count), count);
      });
    });
  } else if (across.count == 1) {
    for_each_output([&](const auto& taps) ETCH_LAMBDA { *to = taps.template blend<T>(0); });
  } else {
    for_each_output([&](const auto& taps) ETCH_LAMBDA {
      for (index_t at = 0; at < across.count; ++at)
        to[at * across.to_step] = taps.template blend<T>(at * across.from_step);
    });
  }
}

// Cuts the tensors into planes, whose lines are as long as both layouts allow.
template <class V, index_t Taps, class T, class Weight>
ETCH_NOINLINE void resample_lines(const strided<T>& to, const strided<const T>& from, index_t axis,
                                  const std::int32_t* positions, const Weight* weights) {
  if (element_count(to.extents) == 0) return;
  const auto loop_over = [&](index_t each) {
    return paired_loop{to.extents[each], to.strides[each], from.strides[each]};
  };
  const paired_loop along = loop_over(axis);
  dims outer;
  for (const index_t each : rules::memory_order({to.strides})) {
    if (each != axis && to.extents[each] > 1) outer.push_back(each);
  }
  paired_loop across;
  if (outer.rank > 0) across = loop_over(outer[--outer.rank]);
  for (; outer.rank > 0; --outer.rank) {
    const paired_loop next = loop_over(outer[outer.rank - 1]);
    if (next.to_step != across.to_step * across.count ||
        next.from_step != across.from_step * across.count)
      break;
    across.count *= next.count;
  }
  // Where the resized axis is the innermost, a few lines share the loads of the taps. More than a
  // few would push each other out of the cache.
  constexpr index_t few_lines = 8;
  const index_t lines = along.to_step < across.to_step ? few_lines : across.count;

  dims position{to.extents.rank};
  do {
    T* plane = to.data;
    const T* source = from.data;
    for (const index_t each : outer) {
      plane += position[each] * to.strides[each];
      source += position[each] * from.strides[each];
    }
    for (index_t first = 0; first < across.count; first += lines) {
      resample_plane<V, Taps>(
          plane + first * across.to_step, source + first * across.from_step, along,
          {min_of(across.count - first, lines), across.to_step, across.from_step}, positions,
          weights);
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
  detail::resample_lines<simd::row_vector_of<Backend, T>, shape_of<Positions>::extents[1]>(
      to, from, rules::from_front(Axis, rank_of<Input>), detail::dense_input(positions).data,
      detail::optional_data<T>(weights));
}

}  // namespace etch::ETCH_BUILD
