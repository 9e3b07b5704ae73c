// Reads an image between its pixels, at points that are data: the core of GridSample and of
// deformable convolution. The channels are last, so each tap is a run of vectors.
#pragma once

#include "etch/ops/row_major.hpp"
#include "etch/simd/math.hpp"

namespace etch::ETCH_BUILD {

// Each enumerator's value is its number of taps along an axis.
enum class interpolation { nearest = 1, linear = 2, cubic = 4 };

// What lies outside the image. A reflection is about the outer pixels' centres or their far edges.
enum class outside { zeros, border, reflect_at_centres, reflect_at_edges };

namespace detail {

// The floor of a coordinate. One that is huge or NaN gives a place far outside any image.
template <class T>
ETCH_INLINE index_t whole_coordinate(T value) {
  constexpr T far = 0x1p29;
  const T near = value > far ? far : value > -far ? value : -far;
  const auto whole = static_cast<index_t>(near);
  return whole - (static_cast<T>(whole) > near ? 1 : 0);
}

// The pixel that stands at `position`, or -1 for a zero.
constexpr index_t pixel_at(index_t position, index_t extent, outside rule) {
  if (position >= 0 && position < extent) return position;
  if (rule == outside::zeros || extent == 0) return -1;
  if (rule == outside::border || extent == 1) return position < 0 ? 0 : extent - 1;
  const index_t doubled = rule == outside::reflect_at_edges ? 1 : 0;
  const index_t period = 2 * (extent - 1 + doubled);
  const index_t phase = position - floor_div(position, period) * period;
  return phase < extent ? phase : period - doubled - phase;
}

template <int Taps, class T>
ETCH_INLINE T tap_weight(T distance) {
  if constexpr (Taps == 1) {
    return 1;
  } else if constexpr (Taps == 2) {
    return 1 - distance;
  } else {
    constexpr T a = -0.75;
    return distance < 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                        : a * (distance - 1) * (distance - 2) * (distance - 2);
  }
}

template <class V, int Taps, int Axes, class T>
ETCH_NOINLINE void sample_points(const dense_span<T>& to, const dense_span<const T>& image,
                                 const T* points, outside rule) {
  const index_t channels = image.extents[Axes + 1];
  const index_t image_size = split_at(image.extents, 0).inner;
  int corners = 1;
  for (int axis = 0; axis < Axes; ++axis) corners *= Taps;
  for (index_t point = 0; point < to.extents[0] * to.extents[1]; ++point) {
    index_t pixels[Axes][Taps];
    T weights[Axes][Taps];
    for (int axis = 0; axis < Axes; ++axis) {
      const T coordinate = Taps == 1 ? simd::nearest(*points++) : *points++;
      const index_t whole = whole_coordinate(coordinate);
      const T fraction = simd::clamp(coordinate - static_cast<T>(whole), 0.0F, 1.0F);
      for (int tap = 0; tap < Taps; ++tap) {
        const int offset = tap - (Taps - 1) / 2;
        pixels[axis][tap] = pixel_at(whole + offset, image.extents[axis + 1], rule);
        weights[axis][tap] = tap_weight<Taps>(simd::abs(static_cast<T>(offset) - fraction));
      }
    }
    T* const sums = to.data + point * channels;
    fill_elements(sums, T{}, channels);
    for (int corner = 0; corner < corners; ++corner) {
      index_t pixel = 0;
      T weight = 1;
      for (int axis = 0, rest = corner; axis < Axes && pixel >= 0; ++axis, rest /= Taps) {
        const index_t own = pixels[axis][rest % Taps];
        pixel = own < 0 ? -1 : pixel * image.extents[axis + 1] + own;
        weight *= weights[axis][rest % Taps];
      }
      if (pixel < 0) continue;
      const T* const source = image.data + point / to.extents[1] * image_size + pixel * channels;
      simd::for_each_vector<V>(channels, [&](index_t at, auto count) ETCH_LAMBDA {
        const V sum = simd::load<V>(sums + at, count);
        simd::store(sums + at, simd::fma(simd::load<V>(source + at, count), V(weight), sum), count);
      });
    }
  }
}

}  // namespace detail

//   samples   (batch, points, channels)
//   image     (batch, spatial..., channels)
//   points    (batch, points, spatial axes), in pixels, with 0 at the centre of the first
template <class Backend, interpolation Mode, outside Rule, class Samples, class Image, class Points>
ETCH_INLINE void sample(Samples&& samples, const Image& image, const Points& points) {
  using V = simd::vector_of<Backend, dtype_of<Image>>;
  const auto fit = [](const dims& read, const dims& pixels, const dims& places) {
    return places == dims{3, {pixels[0], places[1], pixels.rank - 2}} &&
           read == dims{3, {pixels[0], places[1], pixels[pixels.rank - 1]}};
  };
  detail::require_shapes(fit, samples, image, points);
  detail::require_apart(samples, image, points);
  detail::sample_points<V, static_cast<int>(Mode), rank_of<Image> - 2>(
      detail::dense_output(samples), detail::dense_input(image), detail::dense_input(points).data,
      Rule);
}

}  // namespace etch::ETCH_BUILD
