// The storage of weight-only quantised ("narrow") weights. On every target they are a matrix with
// one row for each filter, so that the same bytes can also be an embedding table. A row runs over
// the window's taps, and within a tap over the channels.
//
// Rows of floats are dense. Rows of integers are cut into blocks, each with a scale and a zero
// point. First come all the blocks, each padded to 8 bytes, then the scales, then the zero points.
// Values of under 8 bits share bytes, low bits first, and are offset so that none is negative:
// 4-bit weights from -8 to 7 are stored as 0 to 15.
#pragma once

#include "etch/core/dims.hpp"
#include "etch/core/element.hpp"

namespace etch::ETCH_BUILD {

namespace narrow {

enum class option {
  zero_points,  // they are not all 0
  half_scales,  // scales are stored as float16
  per_tensor,   // all blocks share one scale and zero point
  byte_inputs,  // each row of inputs is first rounded as by DynamicQuantizeLinear
};

// real = scale * (value - zero)
struct terms {
  float scale;
  std::int32_t zero;
  constexpr bool operator==(const terms& other) const {
    return bit_cast<std::uint32_t>(scale) == bit_cast<std::uint32_t>(other.scale) &&
           zero == other.zero;
  }
};

}  // namespace narrow

namespace kernels::narrow {

using etch::narrow::option;
using etch::narrow::terms;

// The sums of a longer block could overflow.
inline constexpr index_t longest_block = 512;

struct matrix_layout {
  index_t rows = 0;
  index_t depth = 0;
  int bits = 0;  // 0 for floats
  index_t block = 0;
  unsigned options = 0;

  [[nodiscard]] constexpr bool has(option which) const {
    return ((options >> static_cast<unsigned>(which)) & 1U) != 0;
  }
  constexpr void set(option which) { options |= 1U << static_cast<unsigned>(which); }

  [[nodiscard]] constexpr index_t blocks() const { return ceil_div(depth, block); }
  [[nodiscard]] constexpr index_t padded_block() const { return round_up(block, 64 / bits); }
  [[nodiscard]] constexpr index_t block_bytes() const { return padded_block() * bits / 8; }
  [[nodiscard]] constexpr index_t term_count() const {
    return has(option::per_tensor) ? 1 : rows * blocks();
  }
  [[nodiscard]] constexpr index_t scale_bytes() const { return has(option::half_scales) ? 2 : 4; }
  [[nodiscard]] constexpr index_t scales_at() const { return rows * blocks() * block_bytes(); }
  [[nodiscard]] constexpr index_t zeros_at() const {
    return scales_at() + term_count() * scale_bytes();
  }
  [[nodiscard]] constexpr index_t bytes() const {
    return zeros_at() + (has(option::zero_points) ? term_count() : 0);
  }
  // What is added to each value and zero point.
  [[nodiscard]] constexpr std::int32_t raised() const { return bits == 8 ? 0 : 1 << (bits - 1); }
};

// Packs signed integers `value(row, k)` and their `terms_of(row, block)` into bytes that are all 0.
template <class Value, class Terms>
constexpr void pack(const matrix_layout& layout, std::int8_t* to, Value value, Terms terms_of) {
  const auto merge = [&](index_t at, std::uint32_t field) {
    to[at] = static_cast<std::int8_t>(static_cast<std::uint8_t>(to[at]) | field);
  };
  for (index_t row = 0; row < layout.rows; ++row) {
    for (index_t k = 0; k < layout.depth; ++k) {
      const index_t bit = k % layout.block * layout.bits;
      merge((row * layout.blocks() + k / layout.block) * layout.block_bytes() + bit / 8,
            static_cast<std::uint32_t>(value(row, k) + layout.raised()) << (bit % 8));
    }
  }
  for (index_t at = 0; at < layout.term_count(); ++at) {
    const terms own = terms_of(at / layout.blocks(), at % layout.blocks());
    const std::uint32_t scale = layout.has(option::half_scales)
                                    ? std::uint32_t{float16(own.scale).bits}
                                    : bit_cast<std::uint32_t>(own.scale);
    for (index_t byte = 0; byte < layout.scale_bytes(); ++byte)
      merge(layout.scales_at() + at * layout.scale_bytes() + byte, scale >> (8 * byte));
    if (layout.has(option::zero_points))
      merge(layout.zeros_at() + at, static_cast<std::uint32_t>(own.zero + layout.raised()));
  }
}

}  // namespace kernels::narrow
}  // namespace etch::ETCH_BUILD
