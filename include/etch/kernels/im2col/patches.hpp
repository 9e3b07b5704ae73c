// How the im2col driver copies values into patches.
#pragma once

#include "etch/kernels/quantised/bytes.hpp"

namespace etch::ETCH_BUILD::kernels {

template <class Integers, class T>
ETCH_INLINE void copy_elements(T* to, const T* from, index_t count) {
  // Where words have to be aligned, memcpy would often go a byte at a time.
  if constexpr (is_thumb1 && sizeof(T) == 2) {
    ETCH_UNROLL_BY_FOUR
    for (index_t at = 0; at < count; ++at) to[at] = simd::opaque(from[at]);
    return;
  }
  int8::copy<Integers>(reinterpret_cast<std::int8_t*>(to),
                       reinterpret_cast<const std::int8_t*>(from), count * index_t{sizeof(T)});
}

// Successive pixels of the input. Its buffer stops at `end`.
template <class T>
struct pixel_run {
  const T* first;
  index_t step;
  index_t channel_stride;
  const T* end;
};

template <class Integers, class T>
ETCH_INLINE void copy_pixels_densely(T* to, const pixel_run<T>& run, index_t count,
                                     index_t channels) {
  const T* const from = run.first;
  const index_t step = run.step;
  if (run.channel_stride == 1 && (step == channels || count == 1)) {
    copy_elements<Integers>(to, from, count * channels);
  } else if (run.channel_stride == 1) {
    for (index_t x = 0; x < count; ++x)
      copy_elements<Integers>(to + x * channels, from + x * step, channels);
  } else {
    for (index_t channel = 0, stride = run.channel_stride; channel < channels; ++channel) {
      ETCH_UNROLL_SCALARS
      for (index_t x = 0; x < count; ++x)
        to[x * channels + channel] = from[x * step + channel * stride];
    }
  }
}
// The same out of line, for the layers whose strides are known only at run time.
template <class Integers, class T>
ETCH_NOINLINE void copy_any_pixels(T* to, const pixel_run<T>& run, index_t count,
                                   index_t channels) {
  // For a length that is not known, memcpy is as fast as a copy by words, and smaller.
  using copier = std::conditional_t<(Integers::chunk > 4), Integers, simd::portable_integers>;
  copy_pixels_densely<copier>(to, run, count, channels);
}

// Patches that lie row after row, as (pixels, groups, padded depth). Another kind of patches has
// the same members, and may convert the values on the way.
template <class Integers, class T, const auto& Form>
struct copied_patches {
  // Whether `take_piece` is so much code that the loop over the window's rows should stay a loop.
  static constexpr bool has_long_code = false;

  T* data;

  // For a pointwise layer. `count` is a whole block, or else `fewer`.
  ETCH_INLINE void take_pixels(const pixel_run<T>& run, index_t count, index_t fewer) const {
    constexpr index_t channels = Form.geometry.channels;
    if (run.channel_stride != 1 || (run.step != channels && block > 1) ||
        depth != Form.padded_depth) {
      for (index_t row = 0; row < count; ++row) take_pixel(row, run);
    } else if (count == block) {
      copy_elements<Integers>(data, run.first, block * channels);
    } else {
      copy_elements<Integers>(data, run.first, fewer * channels);
    }
  }

  // Count values of the line buffer, for depths from `k` on.
  template <index_t Count>
  ETCH_INLINE void take_piece(index_t row, index_t group, index_t k, const T* from) const {
    copy_with_slack(data + row * row_stride + group * Form.padded_depth + k, from, Count);
  }

 private:
  static constexpr index_t block = Form.block_rows();
  static constexpr index_t depth = Form.depth();
  static constexpr index_t row_stride = Form.patch_stride();

  // Where the buffers have slack, whole vectors are copied. The next piece replaces the overshoot.
  ETCH_INLINE static void copy_with_slack(T* to, const T* from, index_t count) {
    if constexpr (sizeof(T) == 1) {
      int8::copy_loosely<Integers>(to, from, count);
    } else {
      copy_elements<Integers>(to, from, count);
    }
  }

  ETCH_INLINE void take_pixel(index_t row, const pixel_run<T>& run) const {
    T* to = data + row * row_stride;
    for (index_t group = 0; group < Form.groups; ++group, to += Form.padded_depth) {
      const T* const own = run.first + row * run.step + group * depth * run.channel_stride;
      if (run.channel_stride != 1) {
        for (index_t k = 0; k < depth; ++k) to[k] = own[k * run.channel_stride];
      } else if (run.end - own >= round_up(depth, Integers::chunk)) {
        copy_with_slack(to, own, depth);
      } else {
        copy_elements<Integers>(to, own, depth);
      }
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels
