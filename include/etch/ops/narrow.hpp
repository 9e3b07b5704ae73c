// Weight-only quantisation: weights that stay as small integers or 16-bit floats while the
// activations are floats. `conv`, `matmul`, `rnn`, `gru` and `lstm` take them in place of float
// weights. kernels/narrow/layout.hpp has their layout.
#pragma once

#include "etch/core/tensor.hpp"
#include "etch/expr/operators.hpp"
#include "etch/kernels/narrow/product.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/ops/gather.hpp"
#include "etch/ops/weights.hpp"

namespace etch::ETCH_BUILD {

namespace narrow {

// Signed integers of 8, 4 or 2 bits, with a scale for each Block of them along a filter.
template <int Bits, index_t Block, option... Options>
struct integers {
  static_assert(Bits == 8 || Bits == 4 || Bits == 2, "etch: narrow integers have 8, 4 or 2 bits");
  static_assert(Block >= 1 && Block <= kernels::narrow::longest_block,
                "etch: a block has from 1 to 512 weights");

  static constexpr kernels::narrow::matrix_layout layout(index_t rows, index_t depth) {
    kernels::narrow::matrix_layout result{rows, depth, Bits, Block};
    (result.set(Options), ...);
    return result;
  }
};

// Filters of (count, channels / groups, window...); those of a dense layer are (outputs, inputs).
// Format is `integers`, whose data is aligned to 4 bytes, or float16, bfloat16 or float.
template <class Format, index_t... Extents>
struct weights {
  using value_type = float;
  using shape_type = shape<Extents...>;
  using narrow_format = Format;
  using widened = packed<float, wide_panel, Extents...>;
  static constexpr index_t count = shape_type::extents[0];
  static constexpr index_t depth = shape_type::capacity / count;
  static constexpr kernels::narrow::matrix_layout layout = [] {
    if constexpr (is_float<Format>) {
      return kernels::narrow::matrix_layout{count, depth};
    } else {
      return Format::layout(count, depth);
    }
  }();

  const std::conditional_t<is_float<Format>, Format, std::int8_t>* data;

  [[nodiscard]] ETCH_INLINE auto rows() const {
    return kernels::narrow::rows_of<Format, depth>::of(data, count);
  }
};

// Packs integers and owns the result. A `constexpr` one is packed by the compiler and stays in
// flash.
template <class Format, index_t... Extents>
class packed_weights {
 public:
  using view_type = weights<Format, Extents...>;

  // `block_terms` has a scale and a zero point for each block of each filter, or just one if
  // `per_tensor`. Faults if a value or a zero point does not fit the format.
  constexpr packed_weights(const tensor<std::int8_t, Extents...>& values,
                           const terms* block_terms) {
    constexpr kernels::narrow::matrix_layout layout = view_type::layout;
    constexpr index_t channels = view_type::shape_type::extents[1];
    const auto checked = [](std::int32_t value) {
      constexpr std::int32_t limit = 1 << (view_type::layout.bits - 1);
      if (value < -limit || value >= limit) fault(status::invalid_value);
      return value;
    };
    const auto value = [&](index_t row, index_t k) {
      return checked(values.data()[(row * channels + k % channels) * (layout.depth / channels) +
                                   k / channels]);
    };
    kernels::narrow::pack(layout, bytes_, value, [&](index_t row, index_t block) {
      const terms own = block_terms[row * layout.blocks() + block];
      if (checked(own.zero) != 0 && !layout.has(option::zero_points)) fault(status::invalid_value);
      return own;
    });
  }

  [[nodiscard]] constexpr view_type view() const& { return {bytes_}; }
  void view() const&& = delete;

 private:
  alignas(4) std::int8_t bytes_[view_type::layout.bytes()] = {};
};

// Looks up rows of a table of (rows, width), as floats. Indices may count from the end.
template <class Result, class Format, index_t Rows, index_t Width, class Indices>
[[nodiscard]] ETCH_INLINE status gather(Result&& result, const weights<Format, Rows, Width>& table,
                                        const Indices& indices) {
  const auto to = detail::dense_output(result);
  const auto wanted = detail::dense_input(indices);
  const index_t count = element_count(wanted.extents);
  if (element_count(to.extents) != count * Width) return status::size_mismatch;
  if (detail::overlaps(to, wanted)) return status::invalid_value;
  for (index_t at = 0; at < count; ++at) {
    const index_t row = detail::resolve_index(wanted.data[at], Rows);
    if (row < 0) return status::index_out_of_range;
    table.rows().from(row).read([&](index_t k, float value)
                                    ETCH_LAMBDA { to.data[at * Width + k] = value; });
  }
  return status::ok;
}

}  // namespace narrow

template <class Format, index_t... Extents>
inline constexpr bool is_packed<narrow::weights<Format, Extents...>> = true;

}  // namespace etch::ETCH_BUILD
