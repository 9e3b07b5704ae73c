// Pooling with vectors along the channels, over windows that are clipped to the input. The
// arithmetic for each element type is in a *combiner*: `real_combiner` or `int8::combiner`.
#pragma once

#include "etch/kernels/walk.hpp"
#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::kernels {

enum class pooling { max, sum, average, average_with_padding };

// A kernel is compiled for as many of its geometry's numbers as are constants. For a static input
// that is all of them, and for a ring all but those of its rows.
template <const window_geometry& Geometry>
struct fixed_geometry {
  static constexpr window_geometry flat = laid_flat(Geometry);
  static constexpr index_t width = flat.axis[2].size;  // of the window
  [[nodiscard]] static constexpr const window_geometry& numbers() { return flat; }
  static constexpr bool knows_axis(int /*along*/) { return true; }
};
template <const window_geometry& Geometry>
struct ring_geometry {
  static constexpr index_t width = Geometry.axis[2].size;
  index_t origin, height, rows_before;
  [[nodiscard]] ETCH_INLINE window_geometry numbers() const {
    window_geometry all = Geometry;
    all.ring_origin = origin;
    all.input[1] = height;
    all.axis[1].before = rows_before;
    return all;
  }
  static constexpr bool knows_axis(int along) { return along != 1; }
};
struct bounded_geometry : window_geometry {
  static constexpr index_t width = INT16_MAX;
  [[nodiscard]] const window_geometry& numbers() const { return *this; }
  static constexpr bool knows_axis(int /*along*/) { return false; }
};

// Whether a combiner is for windows whose rows lie together, and has `add_run` for those.
template <class Combiner, class = void>
inline constexpr bool takes_runs = false;
template <class Combiner>
inline constexpr bool takes_runs<Combiner, std::enable_if_t<Combiner::takes_runs>> = true;

// Calls `body` with each number below `count`, which is at most 4 if it Unrolls.
template <bool Unrolls, class Body>
ETCH_INLINE void for_each_step(index_t count, Body body) {
  if constexpr (Unrolls) {
    ETCH_UNROLL
    for (index_t at = 0; at < 4; ++at) {
      if (at < count) body(at);
    }
  } else {
    for (index_t at = 0; at < count; ++at) body(at);
  }
}

// Vectors of contiguous channels are taken several at a time, which shares the loops over the taps.
// If it IsNarrow, a row of a window has at most three.
template <int Vectors, bool IsNarrow, class Epilogue, class Combiner, class T, class Writer>
ETCH_INLINE void pool_pixel(const Combiner& combiner, const T* image,
                            const window_geometry& geometry, const clipped_taps (&taps)[3],
                            const Writer& writer, index_t channels) {
  using V = typename Combiner::vector;
  constexpr int lanes = Combiner::lanes;
  const index_t inside = taps[0].count * taps[1].count * taps[2].count;
  const index_t divisor =
      Combiner::kind == pooling::average
          ? inside
          : taps[0].count_with_padding * taps[1].count_with_padding * taps[2].count_with_padding;
  const index_t channel_stride = Vectors > 1 ? 1 : geometry.channel_stride;
  const index_t step = geometry.stride[2] * geometry.axis[2].dilation;

  const auto pool_channels = [&](index_t channel, auto count) ETCH_LAMBDA {
    V totals[Vectors];
    [[maybe_unused]] V earlier[Combiner::cascades ? Vectors : 1] = {};
    [[maybe_unused]] index_t counted = 0;
    ETCH_UNROLL
    for (V& total : totals) total = combiner.identity();
    for (index_t plane = 0; plane < taps[0].count; ++plane) {
      const index_t corner =
          (taps[0].position + plane * geometry.axis[0].dilation) * geometry.stride[0] +
          taps[2].position * geometry.stride[2] + channel * channel_stride;
      for (index_t line = 0; line < taps[1].count; ++line) {
        const index_t offset =
            corner + geometry.row_offset(taps[1].position + line * geometry.axis[1].dilation);
        if constexpr (takes_runs<Combiner>) {
          // A window that is one column is a single run.
          const bool is_column = geometry.axis[2].size == 1;
          const index_t length = taps[2].count * (is_column ? taps[1].count : 1);
          totals[0] = combiner.add_run(totals[0], image + offset, length);
          if (is_column) break;
          continue;
        }
        for_each_step<IsNarrow>(taps[2].count, [&](index_t tap) ETCH_LAMBDA {
          const T* const from = image + offset + tap * step;
          ETCH_UNROLL
          for (int each = 0; each < Vectors; ++each)
            totals[each] = combiner.add(totals[each], from + each * lanes, channel_stride, count);
        });
        if constexpr (Combiner::cascades) {
          counted += taps[2].count;
          if (counted < Combiner::block) continue;
          counted = 0;
          for (int each = 0; each < Vectors; ++each)
            earlier[each] = earlier[each] + std::exchange(totals[each], combiner.identity());
        }
      }
    }
    ETCH_UNROLL
    for (int each = 0; each < Vectors; ++each) {
      if constexpr (Combiner::cascades) totals[each] = totals[each] + earlier[each];
      combiner.template put<Epilogue>(writer, channel + each * lanes, totals[each], count, inside,
                                      max_of(divisor, 1));
    }
  };
  index_t channel = 0;
  for (; channel + Vectors * lanes <= channels; channel += Vectors * lanes)
    pool_channels(channel, simd::whole{});
  if constexpr (Vectors == 1 && lanes > 1) {
    if (channel < channels) pool_channels(channel, static_cast<int>(channels - channel));
  }
}

// How many vectors to take at a time, given the count of contiguous channels, or else 0.
constexpr int pooled_vectors(index_t channels, index_t lanes, int most = 4) {
  int vectors = channels > 0 ? most : 1;
  while (vectors > 1 && channels % (vectors * lanes) != 0) --vectors;
  return vectors;
}

// For pixels whose channels do not fill a vector; joined_pooling.hpp defines it.
template <class Integers, const window_geometry& Geometry>
struct joined_pooling;

// Whether it pays to take the pixels of a row together. With a stride, the windows in between are
// computed too, so a vector has to hold at least two that are wanted.
constexpr bool joins_pixels(const window_geometry& row, index_t lanes) {
  return row.output[2] >= 4 && row.channel_stride == 1 && row.stride[2] == row.channels &&
         row.channels % lanes != 0 &&
         (row.axis[2].stride == 1 || 2 * row.axis[2].stride * row.channels <= lanes);
}

// Geometry is one of the three above. It is passed by value, so that the compiler knows that stores
// cannot change it. Joined is a `joined_pooling`, or void.
template <int Vectors, class Joined, class Context, class Combiner, class T, class Geometry,
          class Epilogue>
ETCH_NOINLINE void pool(const Context& context, const Combiner& given, const T* input,
                        const Geometry sizes, const Epilogue& epilogue) {
  const window_geometry& geometry = sizes.numbers();
  const Combiner combiner = given;  // NOLINT(performance-unnecessary-copy-initialization)
  // Where no window is clipped, the number of taps is a constant.
  const auto taps_along = [&](int along, index_t position) ETCH_LAMBDA {
    const rules::window_axis& axis = geometry.axis[along];
    const bool is_whole =
        Geometry::knows_axis(along) && axis.before == 0 &&
        (geometry.output[along] - 1) * axis.stride + axis.span() <= geometry.input[along];
    return is_whole ? clipped_taps{0, position * axis.stride, axis.size, axis.size}
                    : clip_taps(geometry, along, position);
  };
  const layer_cuts cuts{geometry.channels * geometry.taps(), geometry.output[1]};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share&) ETCH_LAMBDA {
    const T* const image = input + lines.image * geometry.batch_stride;
    for (index_t line = 0; line < lines.count; ++line) {
      const index_t first = (lines.first_line + line) * geometry.output[2];
      clipped_taps taps[3] = {taps_along(0, lines.plane), taps_along(1, lines.first + line), {}};
      for (index_t pixel = 0; pixel < geometry.output[2]; ++pixel) {
        if constexpr (!std::is_void_v<Joined>) {
          if (pixel == Joined::begin &&
              Joined::run(combiner, image, geometry, taps, epilogue, first))
            pixel = Joined::end;
          if (pixel == geometry.output[2]) break;
        }
        taps[2] = taps_along(2, pixel);
        pool_pixel<Vectors, Geometry::width <= 3 && !spares_code, Epilogue>(
            combiner, image, geometry, taps, epilogue.row(first + pixel), geometry.channels);
      }
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
