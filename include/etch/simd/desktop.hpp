// Exact int8 kernels for x86 and 64-bit Arm. One packing serves all their instruction sets.
#pragma once

#include "etch/simd/desktop_floats.hpp"
#include "etch/simd/desktop_lanes.hpp"
#include "etch/simd/desktop_products.hpp"
#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

struct desktop_packing {
  static constexpr byte_tile tile{"desktop_packing", 16, 4, 4, 24, 16, 32, true, false, true};
  static constexpr microkernel_cost cost{0.125F};
};
using desktop_microkernels = microkernel_table<desktop_packing>;
// One generated source serves every instruction set, so it names `native`.
inline constexpr description desktop_description = [] {
  description desktop{"desktop", "native", 16, 64, true, desktop_microkernels::list};
  desktop.uses_xsimd = true;
  desktop.has_ample_ram = true;
  desktop.widens_weights = true;
  desktop.uses_winograd = true;
  desktop.uses_planar_convolution = true;
  desktop.scales_channels_elementwise = true;
  desktop.transforms_frames_together = true;
  return desktop;
}();

}  // namespace etch::ETCH_BUILD::simd

#if defined(ETCH_HAS_DESKTOP_INTEGERS)

namespace etch::ETCH_BUILD::simd {

template <class Steps>
struct desktop_integers : portable_integers {
  using words = typename Steps::vector;
  using microkernels = desktop_microkernels;
  using packing = desktop_packing;

  using lanes = desktop_lanes<Steps>;
  using vector = int_vector<std::int32_t, lanes>;
  template <int Bits, index_t Depth, int Parts>
  using row_tile = vector_row_tile<lanes, min_of(vector::lanes, 8), Bits, Depth, Parts>;

  using int32s = vector;
  using long_int32s = int32s;

  // With its high half cleared, a weight takes no part in the second product of a pair.
  using factor = words;
  ETCH_INLINE static factor factor_at(const std::int8_t* weights) {
    return Steps::widen(weights) & 0xFFFF;
  }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    return {opaque(Steps::add_pairs(sums.raw, Steps::widen(inputs), weights))};
  }

  // Each column of inputs is widened once, its upper two rows as pairs. It starts one sum,
  // continues another and finishes a third.
  template <class Row>
  static constexpr bool slides = Row::stride == 1 && Row::width >= 4;
  template <class Row, class Result>
  ETCH_NOINLINE static void slide_3x3(const Result to, const std::int8_t* inputs,
                                      const std::int8_t* values, index_t top) {
    constexpr index_t panel = packing::tile.lanes;
    const std::int8_t* const rows[] = {inputs + top * Row::size, inputs + (top + 1) % 3 * Row::size,
                                       inputs + (top + 2) % 3 * Row::size};
    for (index_t first = 0; first < Row::channels; first += int32s::lanes) {
      const std::int8_t* const weights = values + first / panel * panel * 9 + first % panel;
      words upper[3];
      words lower[3];
      ETCH_UNROLL
      for (int tap = 0; tap < 3; ++tap) {
        upper[tap] = paired(weights + tap * panel, weights + (3 + tap) * panel);
        lower[tap] = factor_at(weights + (6 + tap) * panel);
      }
      auto columns = to.template at<int32s>(first, Row::channels);
      const words bias = to.template bias<int32s>(first).raw;
      words started{};
      words continued{};
      const auto take = [&](index_t x, bool starts, bool continues, bool finishes) ETCH_LAMBDA {
        const index_t at = x * Row::channels + first;
        const words two = paired(rows[0] + at, rows[1] + at);
        const words third = Steps::widen(rows[2] + at);
        const auto add = [&](words sums, int tap) ETCH_LAMBDA {
          return Steps::add_pairs(Steps::add_pairs(sums, two, upper[tap]), third, lower[tap]);
        };
        if (finishes) columns.write(x - 2, {add(continued, 2)});
        if (continues) continued = add(started, 1);
        if (starts) started = add(bias, 0);
      };
      take(0, true, false, false);
      take(1, true, true, false);
      for (index_t x = 2; x < Row::width; ++x) take(x, true, true, true);
      take(Row::width, false, true, true);
      take(Row::width + 1, false, false, true);
    }
  }

  static constexpr index_t chunk = 16;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    __builtin_memcpy(to, from, chunk);
  }

  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    constexpr index_t depth = Product::padded_depth;
    // Few rows leave registers for more columns, and a panel is then read in one pass.
    constexpr int vectors = Product::max_rows <= 3 ? 2 * tiles::vectors : tiles::vectors;
    constexpr index_t step = vectors * int32s::lanes;
    constexpr index_t whole = Product::filters / step * step;
    const index_t runs = Product::patch_stride == depth ? 1 : job.rows();
    const index_t length = Product::patch_stride == depth ? job.rows() * depth : depth;
    auto* const inputs = static_cast<input*>(static_cast<void*>(job.widened));
    const std::int8_t* const patches = job.patches;
    for (index_t run = 0; run < runs; ++run) {
      for (index_t k = 0; k < length; k += tiles::prepared)
        tiles::prepare(inputs + run * depth + k, patches + run * Product::patch_stride + k);
    }
    for (index_t column = 0; column < whole; column += step)
      multiply_columns<vectors>(job, inputs, column);
    if constexpr (whole < Product::filters)
      multiply_columns<ceil_div(Product::filters - whole, int32s::lanes)>(job, inputs, whole);
  }

  // With few filters, copying patches would take nearly as long as multiplying them. So the tiles
  // that take bytes read windows where they lie in the line buffer.
  template <class Product, class Window>
  static constexpr bool reads_windows =
      std::is_same_v<byte_tiles<Steps>, quad_tiles<Steps>> && Product::filters <= 64 &&
      Window::piece % 4 == 0 && Product::filters * Product::depth <= 48 * 1024;

  ETCH_INLINE static void prepare_row(std::int8_t* bytes, index_t count) {
    for (index_t at = 0; tiles::raises && at < count; ++at)
      bytes[at] = static_cast<std::int8_t>(bytes[at] ^ 0x80);
  }

  template <class Window, class Product>
  ETCH_NOINLINE static void multiply_windows(const Product job, const std::int8_t* const* rows) {
    constexpr index_t step = tiles::vectors * int32s::lanes;
    simd::for_each_piece<Product::filters, step>([&](index_t column, auto size) ETCH_LAMBDA {
      constexpr int vectors = ceil_div(decltype(size)::value, int32s::lanes);
      constexpr index_t tallest = min_of(6 * tiles::vectors / vectors, 16);
      constexpr index_t tall = ceil_div(Product::max_rows, ceil_div(Product::max_rows, tallest));
      simd::for_each_piece<Product::max_rows, tall>([&](index_t first, auto count) ETCH_LAMBDA {
        constexpr int pixels = decltype(count)::value;
        words sums[pixels][vectors];
        ETCH_UNROLL
        for (int at = 0; at < pixels * vectors; ++at)
          sums[at % pixels][at / pixels] = bias_of(job, column + at / pixels * int32s::lanes);
        tiles::template add_windows<Product::padded_depth, Window>(sums, rows, first * Window::step,
                                                                   weights_of(job, column));
        write(job, first, column, sums);
      });
    });
  }

 private:
  using tiles = byte_tiles<Steps>;
  using input = typename tiles::input;

  ETCH_INLINE static words paired(const std::int8_t* low, const std::int8_t* high) {
    return factor_at(low) | Steps::widen(high) * 0x10000;
  }

  template <class Product>
  ETCH_INLINE static words bias_of(const Product& job, index_t column) {
    return tiles::raises ? job.output.template raised_bias<int32s>(column).raw
                         : job.template bias<int32s>(column).raw;
  }
  template <class Product>
  ETCH_INLINE static const std::int8_t* weights_of(const Product& job, index_t column) {
    return job.weights + quad_offset<Product::padded_depth>(0, column);
  }
  template <class Product, int Rows, int Vectors>
  ETCH_INLINE static void write(const Product& job, index_t first, index_t column,
                                const words (&sums)[Rows][Vectors]) {
    ETCH_UNROLL
    for (int at = 0; at < Vectors; ++at) {
      auto put = job.template writer<int32s>(column + at * int32s::lanes);
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) put(first + row, {sums[row][at]});
    }
  }

  template <int Vectors, class Product>
  ETCH_INLINE static void multiply_columns(const Product& job, const input* inputs,
                                           index_t column) {
    constexpr index_t depth = Product::padded_depth;
    constexpr index_t tallest =
        2 * Vectors <= tiles::vectors && Product::max_rows % 12 == 0 ? 12 : 6;
    constexpr auto rows =
        static_cast<int>(ceil_div(Product::max_rows, ceil_div(Product::max_rows, tallest)));
    const std::int8_t* const weights = weights_of(job, column);
    for (index_t first = 0; first < job.rows(); first += rows) {
      words biases[Vectors];
      ETCH_UNROLL
      for (int at = 0; at < Vectors; ++at) biases[at] = bias_of(job, column + at * int32s::lanes);
      words sums[rows][Vectors];
      tiles::template sum<depth>(sums, biases, inputs + first * depth, weights);
      write(job, first, column, sums);
    }
  }
};

// Floats as in the given back end, with these integers.
template <class Floats, class Steps = desktop_steps>
struct desktop : Floats {
  static constexpr bool has_caches = desktop_description.has_caches;
  using integers = desktop_integers<Steps>;
};

}  // namespace etch::ETCH_BUILD::simd
#endif
