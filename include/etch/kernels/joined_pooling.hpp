// Pooling of pixels whose channels do not fill a vector. With channels last, a row of pixels is one
// run of memory, and the same tap of neighbouring windows lies side by side. So the row is pooled
// as if it were a single pixel with very many channels. With a stride, that also gives the windows
// in between, which are then dropped.
#pragma once

#include "etch/kernels/pooling.hpp"
#include "etch/simd/copy_rows.hpp"

namespace etch::ETCH_BUILD::kernels {

// Stands for both an epilogue that only stores, and its writer.
template <class T>
struct plain_row {
  static constexpr bool is_plain = true;
  static constexpr bool contiguous = true;

  T* data;

  template <class V, class Count = simd::whole>
  ETCH_INLINE void put(index_t at, V values, Count count = {}) const {
    simd::store(data + at, values, count);
  }
};

template <class Integers, const window_geometry& Geometry>
struct joined_pooling {
  static constexpr window_geometry row = laid_flat(Geometry);
  static constexpr rules::window_axis across = row.axis[2];
  // The pixels whose windows have no padding along the row.
  static constexpr index_t begin = min_of(ceil_div(across.before, across.stride), row.output[2]);
  static constexpr index_t end = min_of(
      max_of(ceil_div(row.input[2] + across.before - across.span() + 1, across.stride), begin),
      row.output[2]);

  // Pools those pixels of the line that starts at result `first`. It does nothing, and returns
  // false, unless their results lie end to end.
  template <class Combiner, class T, class Epilogue>
  ETCH_INLINE static bool run(const Combiner& combiner, const T* image,
                              const window_geometry& geometry, clipped_taps (&taps)[3],
                              const Epilogue& epilogue, index_t first) {
    constexpr index_t channels = row.channels;
    T* const results = epilogue.row(first).data;
    if (epilogue.row(first + 1).data != results + channels) return false;
    const auto pool_into = [&](T* to, index_t pixel, index_t count) ETCH_LAMBDA {
      taps[2] = {0, (begin + pixel) * across.stride - across.before, across.size, across.size};
      pool_pixel<1, across.size <= 3, plain_row<T>>(combiner, image, geometry, taps,
                                                    plain_row<T>{to},
                                                    ((count - 1) * across.stride + 1) * channels);
    };
    if constexpr (across.stride == 1) {
      pool_into(results + begin * channels, 0, end - begin);
    } else {
      constexpr index_t pitch = across.stride * channels;
      constexpr index_t piece = max_of(4 * Combiner::lanes / pitch, 1);
      constexpr index_t size = sizeof(T);
      T all[piece * pitch];
      simd::for_each_piece<end - begin, piece>([&](index_t pixel, auto count) ETCH_LAMBDA {
        pool_into(all, pixel, count);
        simd::copy_rows<Integers, size, channels, channels * size, pitch * size, size>(
            reinterpret_cast<char*>(results + (begin + pixel) * channels),
            reinterpret_cast<const char*>(all), count);
      });
    }
    return true;
  }
};

}  // namespace etch::ETCH_BUILD::kernels
