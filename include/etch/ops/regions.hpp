// Pooling over regions of interest. The channels are last:
//   pooled    (regions, height, width, channels)
//   image     (batch, height, width, channels)
//   boxes     (regions, 4): left, top, right and bottom, in the image's pixels
//   items     (regions): the image of the batch that each region is in
#pragma once

#include "etch/ops/sample.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// Calls `pool(bin, image, box, row, column)` for each bin, which has been set to zero.
template <class T, class Pool>
ETCH_INLINE status for_each_bin(const dense_span<T>& to, const dense_span<const T>& image,
                                const T* boxes, const std::int64_t* items, Pool pool) {
  // A box this far out is a fault upstream, and sampling it would take all but for ever.
  constexpr T farthest = 0x1p14;
  fill_elements(to.data, T{}, element_count(to.extents));
  T* bin = to.data;
  for (index_t region = 0; region < to.extents[0]; ++region, boxes += 4) {
    if (items[region] < 0 || items[region] >= image.extents[0]) return status::index_out_of_range;
    for (int edge = 0; edge < 4; ++edge) {
      if (!(simd::abs(boxes[edge]) <= farthest)) return status::invalid_value;
    }
    const T* own = image.data + items[region] * split_at(image.extents, 0).inner;
    for (index_t row = 0; row < to.extents[1]; ++row) {
      for (index_t column = 0; column < to.extents[2]; ++column, bin += to.extents[3])
        pool(bin, own, boxes, row, column);
    }
  }
  return status::ok;
}

// One axis of a bin of RoiAlign.
template <class T>
struct aligned_bin {
  T start;
  T size;
  index_t samples;
  index_t extent;

  aligned_bin(T low, T high, index_t bin, index_t bins, index_t pixels, index_t ratio, bool centred)
      : size(quotient(centred ? high - low : simd::at_least(high - low, T{1}),
                      static_cast<T>(bins))),
        samples(ratio > 0 ? ratio : max_of(-whole_coordinate(-size), 0)),
        extent(pixels) {
    start = low - (centred ? T{0.5} : T{0}) + static_cast<T>(bin) * size;
  }

  struct taps {
    index_t pixels[2];
    T weights[2];
  };

  // A sample within a pixel of the image takes the border's value; one further out is zero.
  [[nodiscard]] taps operator[](index_t sample) const {
    const T at = start + (static_cast<T>(sample) + T{0.5}) * size / static_cast<T>(samples);
    if (at < -1 || at > static_cast<T>(extent)) return {};
    const T inside = simd::at_most(simd::at_least(at, T{0}), static_cast<T>(extent - 1));
    const index_t low = min_of(whole_coordinate(inside), extent - 1);
    const T fraction = inside - static_cast<T>(low);
    return {{low, min_of(low + 1, extent - 1)}, {1 - fraction, fraction}};
  }
};

template <bool Max, class T>
ETCH_NOINLINE status align_regions(const dense_span<T>& to, const dense_span<const T>& image,
                                   const T* boxes, const std::int64_t* items, index_t ratio,
                                   bool centred) {
  const index_t channels = image.extents[3];
  const auto pool = [&](T* bin, const T* pixels, const T* box, index_t row, index_t column) {
    const aligned_bin<T> rows(box[1], box[3], row, to.extents[1], image.extents[1], ratio, centred);
    const aligned_bin<T> columns(box[0], box[2], column, to.extents[2], image.extents[2], ratio,
                                 centred);
    const index_t samples = rows.extent * columns.extent == 0 ? 0 : rows.samples * columns.samples;
    for (index_t sample = 0; sample < samples; ++sample) {
      const auto down = rows[sample / columns.samples];
      const auto across = columns[sample % columns.samples];
      for (int corner = 0; corner < 4; ++corner) {
        const T weight = down.weights[corner / 2] * across.weights[corner % 2] /
                         static_cast<T>(Max ? 1 : samples);
        const T* source =
            pixels +
            (down.pixels[corner / 2] * columns.extent + across.pixels[corner % 2]) * channels;
        const bool first = sample == 0 && corner == 0;
        for (index_t at = 0; at < channels; ++at) {
          const T term = source[at] * weight;
          bin[at] = !Max ? bin[at] + term : first ? term : simd::at_least(bin[at], term);
        }
      }
    }
  };
  return for_each_bin(to, image, boxes, items, pool);
}

// The pixels of one axis of a bin of MaxRoiPool. A box's edges are rounded, and both are inside it.
struct whole_bin {
  index_t begin;
  index_t end;

  template <class T>
  whole_bin(T low, T high, index_t bin, index_t bins, index_t pixels) {
    const auto rounded = [](T edge) {
      return whole_coordinate(simd::abs(edge) + T{0.5}) * (edge < 0 ? -1 : 1);
    };
    const index_t size = max_of(rounded(high) - rounded(low) + 1, 1);
    begin = max_of(rounded(low) + bin * size / bins, 0);
    end = min_of(rounded(low) + ceil_div((bin + 1) * size, bins), pixels);
  }
};

template <class T>
ETCH_NOINLINE status pool_regions(const dense_span<T>& to, const dense_span<const T>& image,
                                  const T* boxes, const std::int64_t* items) {
  const index_t channels = image.extents[3];
  const auto pool = [&](T* bin, const T* pixels, const T* box, index_t row, index_t column) {
    const whole_bin rows(box[1], box[3], row, to.extents[1], image.extents[1]);
    const whole_bin columns(box[0], box[2], column, to.extents[2], image.extents[2]);
    for (index_t y = rows.begin; y < rows.end; ++y) {
      for (index_t x = columns.begin; x < columns.end; ++x) {
        const T* source = pixels + (y * image.extents[2] + x) * channels;
        const bool first = y == rows.begin && x == columns.begin;
        for (index_t at = 0; at < channels; ++at)
          bin[at] = first ? source[at] : simd::at_least(bin[at], source[at]);
      }
    }
  };
  return for_each_bin(to, image, boxes, items, pool);
}

template <class Pooled, class Image, class Boxes, class Items>
ETCH_INLINE status check_regions(Pooled& pooled, const Image& image, const Boxes& boxes,
                                 const Items& items) {
  const auto fit = [](const dims& bins, const dims& pixels, const dims& edges, const dims& owners) {
    return bins.rank == 4 && pixels.rank == 4 && bins[3] == pixels[3] &&
           edges == dims{2, {bins[0], 4}} && element_count(owners) == bins[0];
  };
  if (!shapes_fit(fit, pooled, image, boxes, items)) return status::size_mismatch;
  return require(
      !overlaps(dense_output(pooled), dense_input(image), dense_input(boxes), dense_input(items)),
      status::invalid_value);
}

}  // namespace detail

// Each bin takes `ratio` samples along each axis, or about one per pixel if that is 0. If
// `centred`, a pixel's centre is half a pixel past its index. Max takes the largest of the samples'
// four weighted corners, as ONNX's tests do.
template <bool Max, class Pooled, class Image, class Boxes, class Items>
[[nodiscard]] ETCH_INLINE status roi_align(Pooled&& pooled, const Image& image, const Boxes& boxes,
                                           const Items& items, index_t ratio, bool centred) {
  if (const status outcome = detail::check_regions(pooled, image, boxes, items);
      outcome != status::ok)
    return outcome;
  return detail::align_regions<Max>(detail::dense_output(pooled), detail::dense_input(image),
                                    detail::dense_input(boxes).data,
                                    detail::dense_input(items).data, ratio, centred);
}

// A bin that holds no pixel is zero.
template <class Pooled, class Image, class Boxes, class Items>
[[nodiscard]] ETCH_INLINE status max_roi_pool(Pooled&& pooled, const Image& image,
                                              const Boxes& boxes, const Items& items) {
  if (const status outcome = detail::check_regions(pooled, image, boxes, items);
      outcome != status::ok)
    return outcome;
  return detail::pool_regions(detail::dense_output(pooled), detail::dense_input(image),
                              detail::dense_input(boxes).data, detail::dense_input(items).data);
}

}  // namespace etch::ETCH_BUILD
