// Cache tiling for element-wise statements. An operand that is transposed, or has very short rows,
// is first copied ("staged") into a contiguous buffer, a tile at a time. The usual contiguous
// kernel then runs on the tile.
#pragma once

#include "etch/expr/elementwise.hpp"
#include "etch/simd/transpose.hpp"

namespace etch::ETCH_BUILD::detail {

inline constexpr index_t staging_bytes = 16 * 1024;

// For short rows whose staged operands are the same in every row, as with a bias for each colour.
// They are repeated into a strip of many rows, which the kernel takes as one long row.
template <class V, int Slots, int Rank>
ETCH_NOINLINE auto run_strips(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                              slot_set staged, loop_kernel<Slots, 2>* kernel) {
  constexpr index_t area = staging_bytes / sizeof(float) / most_staged;
  constexpr index_t bytes = sizeof(float);
  alignas(scratch_alignment) float buffers[most_staged][area];
  const index_t* const across = nest.byte_stride[Rank - 1];
  const index_t rows = nest.extent[Rank - 2];
  const index_t columns = nest.extent[Rank - 1];
  if (nest.size() == 0) return;

  // A power of two, so that a strip is a whole number of vectors and can be staged by doubling.
  index_t height = 16;
  while (2 * height * columns <= area && 8 * height <= rows) height *= 2;
  nest.template for_each<0, Rank - 2>(start, [&](addresses<Slots> at) ETCH_LAMBDA {
    loop_nest<Slots, 2> strips{{rows / height, height * columns}, {}};
    for (int slot = 0, used = 0; slot < Slots; ++slot) {
      strips.byte_stride[0][slot] = nest.byte_stride[Rank - 2][slot] * height;
      strips.byte_stride[1][slot] = across[slot];
      if (!contains(staged, slot)) continue;
      float* const strip = buffers[used++];
      simd::copy_matrix<V>(strip, columns, at.template as<const float>(slot), 0,
                           across[slot] / bytes, 16, columns);
      for (index_t done = 16 * columns; done < height * columns; done *= 2) {
        __builtin_memcpy(strip + done, strip, static_cast<std::size_t>(done * bytes));
      }
      at.of[slot] = untyped(strip);
    }
    kernel(strips, at);
    at = at.advanced(strips.byte_stride[0], strips.extent[0]);
    strips.extent[0] = 1;
    strips.extent[1] = rows % height * columns;
    kernel(strips, at);
  });
}

// With no `kernel`, the statement is a plain copy and is staged straight into its destination.
template <class V, class T, int Slots, int Rank>
ETCH_NOINLINE auto run_tiles(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                             slot_set staged, bool flat, loop_kernel<Slots, 2>* kernel) {
  constexpr index_t bytes = sizeof(T);
  constexpr index_t tall_enough = 32;
  alignas(scratch_alignment) T buffer[staging_bytes / bytes];
  const index_t* const down = nest.byte_stride[Rank - 2];
  const index_t* const across = nest.byte_stride[Rank - 1];
  const index_t rows = nest.extent[Rank - 2];
  const index_t columns = nest.extent[Rank - 1];
  if (nest.size() == 0) return;

  const index_t area = staging_bytes / bytes / (__builtin_popcount(staged) > 2 ? most_staged : 2);
  const auto fitting = [area](index_t other) { return area / other / short_row * short_row; };
  // A copy of so few channels is one pass over as few streams, and gains nothing from tiles.
  const bool one_pass = simd::is_vector<V> && kernel == nullptr && min_of(rows, columns) <= 4;
  const index_t width = one_pass ? columns : min_of(columns, fitting(min_of(rows, tall_enough)));
  const index_t height = one_pass || rows < tall_enough ? rows : min_of(rows, fitting(width));
  const T* held[Slots] = {};  // where each full buffer came from, since a repeated operand can stay

  const auto run_tile = [&](addresses<Slots> at, index_t tall, index_t wide) ETCH_LAMBDA {
    loop_nest<Slots, 2> tile{{flat ? 1 : tall, flat ? tall * wide : wide}, {}};
    T* next = buffer;
    for (int slot = 0; slot < Slots; ++slot) {
      tile.byte_stride[0][slot] = down[slot];
      tile.byte_stride[1][slot] = across[slot];
      if (!contains(staged, slot)) continue;
      const T* const from = at.template as<const T>(slot);
      if (held[slot] != from) {
        simd::copy_matrix<V>(kernel != nullptr ? next : at.template as<T>(0),
                             kernel != nullptr ? width : down[0] / bytes, from, down[slot] / bytes,
                             across[slot] / bytes, tall, wide);
      }
      held[slot] = kernel != nullptr && tall == height && wide == width ? from : nullptr;
      at.of[slot] = untyped(next);
      tile.byte_stride[0][slot] = width * bytes;
      next += area;
    }
    if (kernel != nullptr) kernel(tile, at);
  };
  nest.template for_each<0, Rank - 2>(start, [&](const addresses<Slots>& matrix) ETCH_LAMBDA {
    for (index_t top = 0; top < rows; top += height) {
      for (index_t left = 0; left < columns; left += width) {
        run_tile(matrix.advanced(down, top).advanced(across, left), min_of(height, rows - top),
                 min_of(width, columns - left));
      }
    }
  });
}

}  // namespace etch::ETCH_BUILD::detail
