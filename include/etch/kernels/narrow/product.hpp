// GEMV for weight-only quantisation: one row of floats times a matrix of integer or 16-bit weights.
//
// Converting each integer weight to float would cost more than its product. So the inputs are
// converted instead, once for all the matrix's rows: each block of them is put in fixed point, as
// two 13-bit parts, and summed exactly. No value moves by more than 2^-25 of its block's largest.
// Inputs that are infinite, NaN or near the ends of float's range take a slow path in float.
//
// An input far below its block's largest keeps few of its bits: beside 1e7, a step is 0.25. That
// does no harm while the large input dominates the result, but it does if a filter's weight for it
// is 0. So the *coarse* inputs, those left with under 14 bits, are counted. A result that they
// could move by more than 2^-14 of itself is computed again, in float.
#pragma once

#include "etch/kernels/narrow/plan.hpp"
#include "etch/simd/conversions.hpp"
#include "etch/simd/grouped_floats.hpp"
#include "etch/simd/portable.hpp"
#include "etch/simd/row_products.hpp"
#include "etch/simd/scalar_fpu.hpp"

namespace etch::ETCH_BUILD::kernels::narrow {

// The parts of a matrix of integers. The number of its rows is left out of the type, so that layers
// of one depth share their code.
template <class Format, index_t Depth>
struct integer_rows {
  static constexpr matrix_layout row = Format::layout(1, Depth);
  static constexpr bool shares_terms = row.has(option::per_tensor);

  const std::int8_t* values;
  const std::int8_t* scales;
  const std::int8_t* zeros;

  ETCH_INLINE static integer_rows of(const std::int8_t* data, index_t rows) {
    const matrix_layout all = Format::layout(rows, Depth);
    return {data, data + all.scales_at(), data + all.zeros_at()};
  }
  ETCH_INLINE void skip_blocks(index_t count) {
    values += count * row.block_bytes();
    scales += shares_terms ? 0 : count * row.scale_bytes();
    zeros += shares_terms || !row.has(option::zero_points) ? 0 : count;
  }
  [[nodiscard]] ETCH_INLINE integer_rows from(index_t first) const {
    integer_rows later = *this;
    later.skip_blocks(first * row.blocks());
    return later;
  }

  // Of the first block.
  [[nodiscard]] ETCH_INLINE float scale() const {
    std::conditional_t<row.has(option::half_scales), float16, float> stored;
    __builtin_memcpy(&stored, __builtin_assume_aligned(scales, sizeof stored), sizeof stored);
    return stored;
  }
  [[nodiscard]] ETCH_INLINE std::int32_t zero() const {
    return row.has(option::zero_points) ? *zeros : row.raised();
  }

  // In magnitude, along the first row.
  [[nodiscard]] ETCH_INLINE float largest_scale() const {
    integer_rows block = *this;
    float largest = simd::abs(scale());
    for (index_t left = shares_terms ? 0 : row.blocks() - 1; left > 0; --left) {
      block.skip_blocks(1);
      largest = simd::at_least(largest, simd::abs(block.scale()));
    }
    return largest;
  }

  // Calls `take(k, weight)` along the first row.
  template <class Take>
  ETCH_INLINE void read(Take take) const {
    integer_rows block = *this;
    for (index_t first = 0; first < Depth; first += row.block, block.skip_blocks(1)) {
      const float unit = block.scale();
      const std::int32_t origin = block.zero();
      for (index_t k = 0; k < min_of(row.block, Depth - first); ++k)
        take(first + k, convert<float>(simd::field_at<row.bits>(block.values, k) - origin) * unit);
    }
  }
};

template <class T, index_t Depth>
struct float_rows {
  const T* values;

  ETCH_INLINE static float_rows of(const T* data, index_t /*rows*/) { return {data}; }
  [[nodiscard]] ETCH_INLINE float_rows from(index_t first) const {
    return {values + first * Depth};
  }
  template <class Take>
  ETCH_INLINE void read(Take take) const {
    for (index_t k = 0; k < Depth; ++k) take(k, static_cast<float>(values[k]));
  }
};

template <class Format, index_t Depth>
using rows_of =
    std::conditional_t<is_float<Format>, float_rows<Format, Depth>, integer_rows<Format, Depth>>;

// A row of inputs, ready for integer weights.
template <class Backend, class Format, index_t Depth, bool = is_float<Format>>
class multiplier {
  static constexpr matrix_layout row = Format::layout(1, Depth);
  static constexpr int parts = row.has(option::byte_inputs) ? 1 : 2;
  using product =
      simd::row_product<typename Backend::integers, row.bits, row.padded_block(), parts>;
  static constexpr int part_bits = 13;
  static constexpr int trusted_bits = 14;
  static constexpr index_t block_size = parts * row.padded_block();
  static constexpr index_t stride = row.blocks() * row.block_bytes();
  static constexpr bool centres = row.bits < 8 || row.has(option::zero_points);

 public:
  // A whole number of the microkernel's tiles.
  static constexpr index_t rows_at_once =
      simd::has_gemv<typename product::tile, stride> ? 36 : simd::most_tile_rows;

  struct memory {
    block_summary summaries[row.blocks()];
    std::int16_t values[row.blocks()][block_size];
  };

  // `inputs` has to outlive this.
  ETCH_INLINE multiplier(const float* inputs, memory* room)
      : inputs_(inputs), fixed_(fix(inputs, *room, coarse_error_) ? room : nullptr) {}

  ETCH_INLINE void multiply(float* sums, const integer_rows<Format, Depth>& weights,
                            index_t count) const {
    if (fixed_ == nullptr) return in_floats(sums, inputs_, weights, count);
    in_integers(sums, *fixed_, weights, count);
    if constexpr (parts == 2) {
      if (coarse_error_ > 0) redo_doubtful(sums, inputs_, weights, count, coarse_error_);
    }
  }

 private:
  // The biased exponent of the largest magnitude, or 127 if all are zero.
  ETCH_INLINE static std::uint32_t top_exponent(const float* inputs, index_t count) {
    std::uint32_t top = 0;
    ETCH_UNROLL_SCALARS
    for (index_t at = 0; at < count; ++at) {
      const std::uint32_t doubled = bit_cast<std::uint32_t>(inputs[at]) << 1U;
      top = doubled > top ? doubled : top;
    }
    return top == 0 ? 127 : top >> 24U;
  }
  static constexpr bool is_ordinary(std::uint32_t exponent) {
    return exponent >= 127 - 90 && exponent <= 127 + 90;
  }

  // A number in fixed point: upper * 2^13 + lower, or with one part just `upper`.
  struct split_number {
    std::int16_t upper, lower;
  };

  // Stores `split(input)` of each, in the order in which the back end reads them.
  template <class Split>
  ETCH_INLINE static void fill(memory& to, index_t block, const float* inputs, index_t count,
                               Split split) {
    // Within a short load's worth of inputs, the positions are constants.
    constexpr index_t loaded = product::loaded;
    constexpr bool unrolls = loaded <= 8 && row.block % loaded == 0 && Depth % loaded == 0;
    constexpr index_t group = unrolls ? loaded : 1;
    std::int16_t* const values = to.values[block];
    if (count < row.padded_block()) __builtin_memset(values, 0, sizeof to.values[block]);
    std::int32_t high = 0;
    std::int32_t low = 0;
    for (index_t first = 0; first < count; first += group) {
      ETCH_UNROLL
      for (index_t k = 0; k < group; ++k) {
        std::int16_t* const place = unrolls ? values + first * parts + product::position(k)
                                            : values + product::position(first);
        const auto [upper, lower] = split(inputs[first + k]);
        place[0] = upper;
        if constexpr (parts == 2) place[product::part_step] = lower;
        high += upper;
        low += lower;
      }
    }
    if constexpr (centres) {
      to.summaries[block].sums[0] = high;
      to.summaries[block].sums[1] = low;
    }
  }

  // False if the inputs have no fixed-point form. Adds to `coarse_error` the most by which the
  // coarse ones move, all together.
  ETCH_NOINLINE static bool fix(const float* inputs, memory& to, float& coarse_error) {
    if constexpr (parts == 1) return round_to_bytes(inputs, to);
    for (index_t block = 0; block < row.blocks(); ++block, inputs += row.block) {
      const index_t count = min_of(row.block, Depth - block * row.block);
      const std::uint32_t top = top_exponent(inputs, count);
      if (!is_ordinary(top)) return false;
      const std::uint32_t unit = top + 1 - 2 * part_bits;
      to.summaries[block].unit = bit_cast<float>(unit << 23U);
      // Floats near these are one unit of a part apart. So adding one rounds a smaller float to
      // that unit, and leaves the number of units in the low bits.
      const float lower_offset = simd::as_written(to.summaries[block].unit * simd::rounding_offset);
      const float upper_offset = simd::as_written(lower_offset * float{1 << part_bits});
      // Doubling drops the sign. Zero is exact, and the subtraction wraps it past the limit.
      const std::uint32_t coarse_limit = ((unit + trusted_bits) << 24U) - 1;
      std::int32_t coarse = 0;
      fill(to, block, inputs, count, [&](float x) ETCH_LAMBDA {
        coarse += (bit_cast<std::uint32_t>(x) << 1U) - 1 < coarse_limit ? 1 : 0;
        const float upper = simd::as_written(x + upper_offset);
        const float rest = simd::as_written(x - simd::as_written(upper - upper_offset));
        const float lower = simd::as_written(rest + lower_offset);
        return split_number{static_cast<std::int16_t>(bit_cast<std::uint32_t>(upper)),
                            static_cast<std::int16_t>(bit_cast<std::uint32_t>(lower))};
      });
      if (coarse > 0) coarse_error += convert<float>(coarse) * to.summaries[block].unit;
    }
    return true;
  }

  ETCH_INLINE static bool round_to_bytes(const float* inputs, memory& to) {
    // As signed integers the positive floats are the largest, and as unsigned ones the negative.
    std::int32_t positive = 0;
    std::uint32_t negative = 0x80000000U;
    ETCH_UNROLL_BY_FOUR
    for (index_t k = 0; k < Depth; ++k) {
      const auto bits = bit_cast<std::uint32_t>(inputs[k]);
      positive = bit_cast<std::int32_t>(bits) > positive ? bit_cast<std::int32_t>(bits) : positive;
      negative = bits > negative ? bits : negative;
    }
    const float extremes[] = {bit_cast<float>(negative), bit_cast<float>(positive)};
    if (!is_ordinary(top_exponent(extremes, 2))) return false;
    const float least = extremes[0];
    const float most = extremes[1];
    const float scale = most > least ? simd::quotient(most - least, 255.0F) : 1;
    // Where a float's step is 1, the addition rounds to even.
    const auto steps_of = [&](float x) ETCH_LAMBDA {
      return bit_cast<std::int32_t>(simd::quotient(x, scale) + 0x1.8p23F) - 0x4B400000;
    };
    const std::int32_t highest = 255 + steps_of(least);
    for (index_t block = 0; block < row.blocks(); ++block, inputs += row.block) {
      to.summaries[block].unit = scale;
      fill(to, block, inputs, min_of(row.block, Depth - block * row.block),
           [&](float x) ETCH_LAMBDA {
             const std::int32_t whole = steps_of(x);
             return split_number{static_cast<std::int16_t>(whole < highest ? whole : highest), 0};
           });
    }
    return true;
  }

  ETCH_NOINLINE static void in_integers(float* to, const memory& inputs,
                                        const integer_rows<Format, Depth>& rows, index_t count) {
    constexpr index_t held = rows_at_once;
    for (index_t first = 0; first < count; first += held, to += held) {
      const index_t used = min_of(held, count - first);
      integer_rows<Format, Depth> blocks = rows.from(first);
      for (index_t block = 0; block < row.blocks(); ++block, blocks.skip_blocks(1)) {
        std::int32_t sums[parts][held];
        product::template multiply<row.padded_block(), stride>(
            sums[0], held, {blocks.values, stride, used}, inputs.values[block]);
        add_block(to, block == 0, sums, used, inputs.summaries[block], blocks);
      }
    }
  }

  // Scales one block's sums for `count` rows, and adds them to those of the blocks before it.
  ETCH_INLINE static void add_block(float* to, bool is_first,
                                    std::int32_t (&sums)[parts][rows_at_once], index_t count,
                                    const block_summary summary,
                                    const integer_rows<Format, Depth> weights) {
    constexpr bool widens_scales = row.has(option::half_scales) && !row.has(option::per_tensor);
    [[maybe_unused]] float widened[rows_at_once];
    if constexpr (centres || widens_scales) {
      integer_rows<Format, Depth> own = weights;
      for (index_t at = 0; at < count; ++at, own.skip_blocks(row.blocks())) {
        if constexpr (centres) sums[0][at] -= own.zero() * summary.sums[0];
        if constexpr (centres && parts == 2) sums[1][at] -= own.zero() * summary.sums[1];
        if constexpr (widens_scales) widened[at] = own.scale();
      }
    }
    const float shared_scale = weights.scale();
    const auto* const scales = static_cast<const float*>(static_cast<const void*>(weights.scales));
    using V = std::conditional_t<spares_code, float, simd::row_vector_of<Backend, float>>;
    const auto add = [&](auto kind, index_t at) ETCH_LAMBDA {
      using W = decltype(kind);
      const auto part = [&](int which) ETCH_LAMBDA {
        if constexpr (simd::is_vector<W>) {
          return simd::widening<W>::load(sums[which] + at, 1, simd::whole{});
        } else {
          return convert<float>(sums[which][at]);
        }
      };
      W sum = part(0);
      if constexpr (parts == 2) sum = simd::fma(sum, W(float{1 << part_bits}), part(1));
      sum = simd::as_written(sum * W(summary.unit));
      W scale(shared_scale);
      if constexpr (widens_scales) {
        scale = simd::load<W>(widened + at);
      } else if constexpr (!row.has(option::per_tensor)) {
        scale = simd::gather<W>(scales + at * row.blocks(), row.blocks(), simd::whole{});
      }
      simd::store(to + at, is_first ? sum * scale : simd::fma(sum, scale, simd::load<W>(to + at)));
    };
    const index_t in_vectors = count & -simd::lanes<V>;
    for (index_t at = 0; at != in_vectors; at += simd::lanes<V>) add(V{}, at);
    for (index_t at = in_vectors; at < count; ++at) add(0.0F, at);
  }

  ETCH_NOINLINE static void in_floats(float* to, const float* inputs,
                                      const integer_rows<Format, Depth>& weights, index_t count) {
    for (index_t at = 0; at < count; ++at) {
      float total = 0;
      weights.from(at).read([&](index_t k, float weight)
                                ETCH_LAMBDA { total = simd::fma(inputs[k], weight, total); });
      to[at] = total;
    }
  }

  // Replaces the results in which the error of the coarse inputs could show.
  ETCH_NOINLINE static void redo_doubtful(float* to, const float* inputs,
                                          const integer_rows<Format, Depth>& weights, index_t count,
                                          float coarse_error) {
    constexpr int largest_weight = 1 << (row.has(option::zero_points) ? row.bits : row.bits - 1);
    const float least_trusted = coarse_error * float{largest_weight << trusted_bits};
    for (index_t at = 0; at < count; ++at) {
      if (simd::abs(to[at]) < least_trusted * weights.from(at).largest_scale())
        in_floats(to + at, inputs, weights.from(at), 1);
    }
  }

  const float* inputs_;
  float coarse_error_ = 0;
  const memory* fixed_;
};

// For weights that are floats, the inputs stay as they are.
template <class Backend, class T, index_t Depth>
class multiplier<Backend, T, Depth, true> {
 public:
  static constexpr index_t rows_at_once = 16;
  struct memory {};

  ETCH_INLINE multiplier(const float* inputs, memory* /*room*/) : inputs_(inputs) {}

  ETCH_INLINE void multiply(float* sums, const float_rows<T, Depth>& weights, index_t count) const {
    index_t at = 0;
    // Pairs of halves load faster from whole words.
    const bool is_aligned = Depth % 2 != 0 || bit_cast<std::uintptr_t>(weights.values) % 4 == 0;
    const auto by_tiles = [&](auto rows) ETCH_LAMBDA {
      for (; is_aligned && at + rows <= count; at += rows)
        sum_rows<decltype(rows)::value, Depth % 2 == 0>(sums + at, inputs_,
                                                        weights.from(at).values);
    };
    // An FPU with no vectors has registers for more rows, which share each load of an input.
    if constexpr (simd::has_slow_fma && !spares_code) by_tiles(std::integral_constant<int, 8>{});
    by_tiles(std::integral_constant<int, 4>{});
    for (; at < count; ++at) sum_rows<1, false>(sums + at, inputs_, weights.from(at).values);
  }

 private:
  template <int Rows, bool IsAligned>
  ETCH_NOINLINE static void sum_rows(float* to, const float* inputs, const T* weights) {
    using V = typename Backend::floats;
    constexpr index_t lanes = simd::lanes<V>;
    constexpr index_t whole = Depth / (2 * lanes) * (2 * lanes);
    constexpr bool is_unfused = simd::has_slow_fma && std::is_same_v<V, float> && Rows > 1;
    V sums[1][Rows];
    ETCH_UNROLL
    for (V& sum : sums[0]) sum = V(0.0F);
    // GCC ignores the pragma for a body as long as that of eight rows, so that is doubled here.
    constexpr index_t steps = Rows > 4 && whole % (4 * lanes) == 0 ? 2 : 1;
    ETCH_UNROLL_BY_FOUR
    for (index_t first = 0; first < whole; first += steps * 2 * lanes) {
      ETCH_UNROLL
      for (index_t k = first; k < first + steps * 2 * lanes; k += 2 * lanes) {
        const V x[] = {simd::load<V>(inputs + k), simd::load<V>(inputs + k + lanes)};
        [[maybe_unused]] V wide[2][Rows];
        ETCH_UNROLL
        for (int row = 0; row < Rows; ++row) {
          V pair[2];
          simd::float_pairs<V, T>::template load<IsAligned>(pair, weights + row * Depth + k);
          if constexpr (is_unfused) {
            wide[0][row] = pair[0];
            wide[1][row] = pair[1];
          } else {
            sums[0][row] = simd::fma(x[1], pair[1], simd::fma(x[0], pair[0], sums[0][row]));
          }
        }
        if constexpr (is_unfused) {
          const V factors[2][1] = {{x[0]}, {x[1]}};
          simd::add_products_unfused<0>(sums, factors[0], wide[0]);
          simd::add_products_unfused<0>(sums, factors[1], wide[1]);
        }
      }
    }
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      float total = simd::fold(sums[0][row], [](auto a, auto b) { return a + b; });
      for (index_t k = whole; k < Depth; ++k)
        total = simd::fma(inputs[k], static_cast<float>(weights[row * Depth + k]), total);
      to[row] = total;
    }
  }

  const float* inputs_;
};

}  // namespace etch::ETCH_BUILD::kernels::narrow
