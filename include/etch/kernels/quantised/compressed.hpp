// Kernels for int8 layers whose weights take less than a byte each. filter_bank.hpp has the
// layouts.
#pragma once

#include "etch/kernels/quantised/product.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// Gives each of `count` weights a byte, eight at a time. Both arrays are aligned to 4 bytes.
template <class Packing>
ETCH_NOINLINE auto expand_nibbles(std::int8_t* __restrict bytes,
                                  const std::int8_t* __restrict nibbles, index_t count) {
  auto* const to = static_cast<std::int8_t*>(__builtin_assume_aligned(bytes, 4));
  const auto* const from = static_cast<const std::int8_t*>(__builtin_assume_aligned(nibbles, 4));
  // Extends the sign of each byte's low half: 8 * 0x1E is 0xF0.
  const auto extended = [](std::uint32_t word) ETCH_LAMBDA {
    return (word & 0x0F0F0F0FU) + (word & 0x08080808U) * 0x1EU;
  };
  ETCH_UNROLL_BY_FOUR
  for (index_t at = 0; at < count / 2; at += 4) {
    std::uint32_t word = 0;
    __builtin_memcpy(&word, from + at, 4);
    const std::uint32_t low = extended(word);
    const std::uint32_t high = extended(word >> 4U);
    __builtin_memcpy(to + 2 * at, &low, 4);
    __builtin_memcpy(to + 2 * at + 4, &high, 4);
  }
}

// The microkernel for sparse weights. It visits only those that are not zero.
template <class Product>
ETCH_NOINLINE auto multiply_sparsely(const Product& job) {
  using W = simd::int32_array<1>;
  constexpr index_t rows = Product::max_rows;
  const std::int8_t* next = job.weights;
  for (index_t column = 0; column < Product::filters; ++column) {
    W sums[rows];
    for (W& row : sums) row = job.template bias<W>(column);
    const std::int8_t* const patches = job.patches;
    index_t k = -1;
    while (const auto gap = static_cast<std::uint8_t>(*next++)) {
      k += gap;
      const W weight = W::splat(*next++);
      ETCH_UNROLL
      for (index_t row = 0; row < rows; ++row)
        sums[row] = sums[row] + weight * W::splat(patches[row * Product::patch_stride + k]);
    }
    auto write = job.template writer<W>(column);
    ETCH_UNROLL
    for (index_t row = 0; row < rows; ++row) write(row, sums[row]);
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int8
