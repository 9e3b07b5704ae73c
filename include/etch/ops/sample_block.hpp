// How FIR and biquad filters take their input and output: as blocks of (samples) or (samples,
// channels), with any strides, which may overlap.
#pragma once

#include "etch/expr/assign.hpp"
#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD::detail {

template <class T>
struct sample_block {
  T* data;
  index_t length;
  index_t step;  // from one sample to the next
  index_t channel_step;

  [[nodiscard]] ETCH_INLINE sample_block part(index_t first, index_t count) const {
    return {data + first * step, count, step, channel_step};
  }
  [[nodiscard]] ETCH_INLINE address_range range(index_t channels) const {
    const index_t along = (length - 1) * step;
    const index_t across = (channels - 1) * channel_step;
    const index_t lowest = min_of(along, 0) + min_of(across, 0);
    return range_of(data + lowest, max_of(along, 0) + max_of(across, 0) - lowest + 1);
  }
};

template <class T, class Operand>
ETCH_INLINE sample_block<T> sample_block_of(Operand& operand) {
  const strided<T> where = strided_span_of<T>(operand);
  constexpr bool has_channels = rank_of<Operand> == 2 && shape_of<Operand>::extents[1] > 1;
  if constexpr (node_of<Operand&>::dynamic) {
    return {where.data, operand.extent(0), where.strides[0], has_channels ? where.strides[1] : 1};
  } else {
    // GCC would copy all the strides at run time to read these.
    constexpr index_t step = node_of<Operand&>::layouts[0].strides[0];
    constexpr index_t channel_step = has_channels ? node_of<Operand&>::layouts[0].strides[1] : 1;
    return {where.data, operand.extent(0), step, channel_step};
  }
}

template <class Operand, index_t Channels>
inline constexpr bool is_block_of =
    rank_of<Operand> == 2 ? shape_of<Operand>::extents[1] == Channels
                          : rank_of<Operand> == 1 && Channels == 1;

// Calls `filter(to, from)` with blocks that either do not overlap or are the very same. An input
// that is an expression, or that overlaps the output in another way, is assigned to the output
// first.
template <class T, index_t Channels, class Output, class Input, class Filter>
ETCH_INLINE void filter_block(Output& output, const Input& input, Filter filter) {
  if constexpr (keeps_dtype_rules<fn::on_reals, T, Output, Input, tensor<T>>()) {
    static_assert(is_block_of<Output, Channels> && is_block_of<Input, Channels> &&
                      rank_of<Output> == rank_of<Input> &&
                      rules::may_equal(shape_of<Output>::extents[0], shape_of<Input>::extents[0]),
                  "etch: a filter takes and gives blocks of one shape: (samples, channels), or "
                  "(samples) for one channel");
    using source = node_of<const Input&>;
    check_or_fault(as_node(input));
    const index_t length = input.extent(0);
    if constexpr (is_in_memory<source> && source::scratch(1) == 0) {
      const auto to = sample_block_of<T>(output);
      const auto from = sample_block_of<const T>(input);
      if (to.length == length) {
        if (length == 0) return;
        const bool same =
            to.data == from.data && to.step == from.step && to.channel_step == from.channel_step;
        if (same || !to.range(Channels).overlaps(from.range(Channels))) return filter(to, from);
      }
    }
    if (!resizes<Output> && output.extent(0) != length) fault(status::size_mismatch);
    checked_assign(output, input);
    filter(sample_block_of<T>(output), sample_block_of<const T>(output));
  }
}

template <class Input, class Filter>
ETCH_NOINLINE void filter_a_copy(const Input& input, Filter filter) {
  const tensor_for<Input> copy(input);
  filter(sample_block_of<const dtype_of<Input>>(copy));
}

// The same for a filter that gives `length` samples, and so cannot work in its output. An input
// that is an expression, or that overlaps the output, is copied to the stack.
template <class T, index_t Channels, class Output, class Input, class Filter>
ETCH_INLINE void resample_block(Output& output, const Input& input, index_t length, Filter filter) {
  if constexpr (keeps_dtype_rules<fn::on_reals, T, Output, Input, tensor<T>>()) {
    static_assert(is_block_of<Output, Channels> && is_block_of<Input, Channels>,
                  "etch: a filter takes and gives blocks of (samples, channels), or (samples) for "
                  "one channel");
    using source = node_of<const Input&>;
    const auto into_output = [&](const sample_block<const T>& from) ETCH_LAMBDA {
      if constexpr (resizes<Output>) output.resize(length);
      if (output.extent(0) != length) fault(status::size_mismatch);
      filter(sample_block_of<T>(output), from);
    };
    if constexpr (is_in_memory<source> && source::scratch(1) == 0) {
      const auto from = sample_block_of<const T>(input);
      if (length == 0 || !sample_block_of<T>(output).part(0, length).range(Channels).overlaps(
                             from.range(Channels)))
        return into_output(from);
    }
    filter_a_copy(input, into_output);
  }
}

}  // namespace etch::ETCH_BUILD::detail
