// A convolution or dense layer that visits only the weights which are not zero. The inputs of four
// pixels are interleaved, so that each weight multiplies one vector.
//
// Zero times infinity or NaN is NaN. To give what the dense layer does, each pixel's inputs are
// searched for those, which costs little beside the products.
#pragma once

#include "etch/kernels/im2col/driver.hpp"
#include "etch/kernels/sparse/layout.hpp"
#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::kernels::sparse {

// The top bit is set if the float is infinite or NaN, whose exponent is all ones and so carries.
ETCH_INLINE std::uint32_t non_finite_mark(float value) {
  return (bit_cast<std::uint32_t>(value) & 0x7F800000U) + 0x00800000U;
}

// Calls `visit(position, weight)` for each weight of a filter, and returns the next filter.
template <class Visit>
ETCH_INLINE const std::uint32_t* for_each_weight(const std::uint32_t* words, Visit visit) {
  const std::uint32_t count = *words++;
  for (const std::uint32_t* const end = words + count / 2 * 3; words != end; words += 3) {
    visit(words[0] & 0xFFFFU, bit_cast<float>(words[1]));
    visit(words[0] >> 16, bit_cast<float>(words[2]));
  }
  if (count % 2 == 0) return words;
  visit(words[0], bit_cast<float>(words[1]));
  return words + 2;
}

// The inputs are (depth, Pixels), and the sums are (Pixels, filters).
template <class V, int Pixels>
ETCH_NOINLINE void multiply(float* sums, const float* inputs, const std::uint32_t* words,
                            index_t filters) {
  constexpr int lanes = min_of(simd::lanes<V>, Pixels);
  constexpr auto count = [] {
    if constexpr (lanes == simd::lanes<V>) {
      return simd::whole{};
    } else {
      return lanes;
    }
  }();
  for (float* const end = sums + filters; sums != end; ++sums) {
    V totals[Pixels / lanes];
    for (V& total : totals) total = V(0.0F);
    words = for_each_weight(words, [&](std::uint32_t position, float weight) ETCH_LAMBDA {
      const float* const column = inputs + position * Pixels;
      ETCH_UNROLL
      for (int part = 0; part < Pixels / lanes; ++part)
        totals[part] =
            simd::fma(simd::load<V>(column + part * lanes, count), V(weight), totals[part]);
    });
    float results[Pixels];
    ETCH_UNROLL
    for (int part = 0; part < Pixels / lanes; ++part)
      simd::store(results + part * lanes, totals[part], count);
    ETCH_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) sums[pixel * filters] = results[pixel];
  }
}

// Makes NaN of each sum of one pixel that skipped an input which is not finite.
template <int Pixels>
ETCH_NOINLINE void spread_nans(float* sums, const float* inputs, const std::uint32_t* words,
                               index_t filters, index_t depth) {
  const auto is_special = [&](index_t position) {
    return non_finite_mark(inputs[position * Pixels]) >> 31;
  };
  std::uint32_t specials = 0;
  for (index_t position = 0; position < depth; ++position) specials += is_special(position);
  for (index_t filter = 0; filter < filters; ++filter) {
    std::uint32_t visited = 0;
    words = for_each_weight(words, [&](std::uint32_t position, float /*weight*/) ETCH_LAMBDA {
      visited += is_special(static_cast<index_t>(position));
    });
    if (visited < specials) sums[filter] = detail::not_a_number();
  }
}

// The im2col driver's patches, as (depth, pixels). `marks` collects each input's `non_finite_mark`.
template <const auto& Form>
struct interleaved_patches {
  static constexpr bool has_long_code = true;

  float* data;
  const float*& inputs;  // `data`, unless the pixel is read where it lies
  std::uint32_t& marks;

  ETCH_INLINE void take_pixels(const pixel_run<float>& run, index_t count,
                               index_t /*fewer*/) const {
    if constexpr (Form.reads_directly()) inputs = run.first;
    for (index_t row = 0; row < count; ++row)
      take(row, run.first + row * run.step, run.channel_stride, Form.padded_depth);
  }
  template <index_t Count>
  ETCH_INLINE void take_piece(index_t row, index_t /*group*/, index_t k, const float* from) const {
    take(k * Form.tile_rows + row, from, 1, Count);
  }

 private:
  ETCH_INLINE void take([[maybe_unused]] index_t first, const float* from, index_t stride,
                        index_t count) const {
    std::uint32_t found = 0;
    ETCH_UNROLL_BY_FOUR
    for (index_t k = 0; k < count; ++k) {
      const float input = from[k * stride];
      found |= non_finite_mark(input);
      if constexpr (!Form.reads_directly()) data[first + k * Form.tile_rows] = input;
    }
    marks |= found;
  }
};

// Form is a `layer_form<layer_plan>`.
template <class Backend, const auto& Form, class... Part>
ETCH_INLINE void convolve(block_epilogue<float> output, const float* image,
                          const std::uint32_t* words, unsigned char* scratch, Part... known_late) {
  constexpr int pixels = Form.tile_rows;
  using V = std::conditional_t<pixels == 1, float,
                               simd::fitted<simd::row_vector_of<Backend, float>, pixels>>;
  static constexpr std::int32_t padding = 0;
  const layer_part<Form> part{known_late...};
  const im2col<typename Backend::integers, float, Form> driver(part, image, scratch, &padding);
  const result_sink<Form, float> sink{output, scratch_piece<float, Form.results_offset()>(scratch)};
  float* const patches = scratch_piece<float, Form.patch_offset()>(scratch);
  // Lanes with no pixel are multiplied too, and a stray denormal there could be slow.
  if constexpr (pixels > 1) fill_padding(patches, 0, pixels * Form.padded_depth);
  const float* inputs = patches;
  std::uint32_t marks = 0;
  const auto multiply_block = [&](index_t place, index_t count) ETCH_LAMBDA {
    sink.take(place, count, [&](float* sums) ETCH_LAMBDA {
      multiply<V, pixels>(sums, inputs, words, Form.filters);
      for (index_t row = 0; marks >> 31 != 0 && row < count; ++row) {
        spread_nans<pixels>(sums + row * Form.filters, inputs + row, words, Form.filters,
                            Form.padded_depth);
      }
      marks = 0;
    });
  };
  driver.for_each_block(interleaved_patches<Form>{patches, inputs, marks}, multiply_block);
}

}  // namespace etch::ETCH_BUILD::kernels::sparse
