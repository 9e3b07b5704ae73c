// Depthwise convolution. Vectors lie along the channels, and a tile of pixels shares each weight.
#pragma once

#include "etch/kernels/band.hpp"

namespace etch::kernels {

inline constexpr int depthwise_pixels = 8;

template <class V, int Panel, int Pixels, class T, class Count>
ETCH_INLINE void sum_taps(V (&sums)[Pixels], const T* const (&pixels)[Pixels],
                          const window_block<T>& block, const window_geometry& geometry,
                          const T* weights, index_t channel, Count count) {
  ETCH_UNROLL
  for (V& sum : sums) sum = V(T{});
  weights += channel / Panel * geometry.taps() * Panel + channel % Panel;
  for (index_t plane = 0; plane < geometry.axis[0].size; ++plane) {
    for (index_t line = 0; line < geometry.axis[1].size; ++line) {
      index_t offset = channel + plane * block.tap_stride[0] + line * block.tap_stride[1];
      for (index_t tap = geometry.axis[2].size; tap > 0; --tap) {
        const V weight = simd::load<V>(weights);
        ETCH_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel) {
          sums[pixel] =
              simd::fma(simd::load<V>(pixels[pixel] + offset, count), weight, sums[pixel]);
        }
        weights += Panel;
        offset += block.tap_stride[2];
      }
    }
  }
}

// Channels summed before the sink takes them, so that it works along rows.
template <class V>
inline constexpr index_t depthwise_columns = simd::is_vector<V> ? 128 : 8;

template <class V, int Panel, class T>
ETCH_NOINLINE void sum_depthwise_to(T* buffer, const T* const (&pixels)[depthwise_pixels],
                                    const window_block<T>& block, const window_geometry& geometry,
                                    const T* weights, index_t first, index_t channels) {
  simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
    V sums[depthwise_pixels];
    sum_taps<V, Panel>(sums, pixels, block, geometry, weights, first + channel, count);
    ETCH_UNROLL
    for (int pixel = 0; pixel < depthwise_pixels; ++pixel) {
      simd::store(buffer + pixel * depthwise_columns<V> + channel, sums[pixel]);
    }
  });
}

template <int Panel, class Context, class T, class Sink>
ETCH_NOINLINE void convolve_depthwise(const Context& context, const T* input,
                                      const window_geometry& geometry, const T* weights,
                                      const Sink& sink) {
  using V = simd::vector_of<tiling_for<typename Context::backend, T, Panel>, T>;
  constexpr index_t columns = depthwise_columns<V>;
  const worker_bands<T> bands(context);
  const float work = static_cast<float>(geometry.lines() * geometry.output[2]) *
                     static_cast<float>(geometry.channels * geometry.taps());

  context.split(geometry.lines(), work, [&](int worker, index_t begin, index_t end) {
    for_each_block(
        input, geometry, begin, end, bands.of(worker), bands.capacity,
        [&](const window_block<T>& block) {
          row_walker<T> walker(block.pixels, 0);
          for (index_t done = 0; done < block.pixel_count; done += depthwise_pixels) {
            const T* pixels[depthwise_pixels];
            const index_t count = min_of(depthwise_pixels, block.pixel_count - done);
            walker.take(pixels, count);
            for (index_t first = 0; first < geometry.channels; first += columns) {
              const index_t channels = min_of(columns, geometry.channels - first);
              alignas(V) T buffer[depthwise_pixels * columns];
              sum_depthwise_to<V, Panel>(buffer, pixels, block, geometry, weights, first, channels);
              drain<V>(sink, buffer, columns, block.first_pixel + done, count, first, channels);
            }
          }
        });
  });
}

}  // namespace etch::kernels
