// Depthwise convolution. Vectors lie along the channels, and a tile of neighbouring pixels shares
// each input and each weight that it loads. Taps off the edge are skipped, so it needs no scratch.
#pragma once

#include "etch/expr/function.hpp"
#include "etch/kernels/tile.hpp"
#include "etch/kernels/window_geometry.hpp"

namespace etch::kernels {

// What is fixed at compile time: the pixels of a tile, the stride between them, how many taps of a
// line are summed together, and whether the channels are contiguous.
template <int Pixels, int Stride, int Taps, bool Contiguous>
struct depthwise_form {
  static constexpr int pixels = Pixels;
  static constexpr int stride = Stride;
  static constexpr int taps = Taps;
  static constexpr bool contiguous = Contiguous;
  static constexpr int span = (Pixels - 1) * Stride + Taps;
};

// The tile that wastes least on a line of this width.
constexpr int depthwise_pixels(index_t width) {
  if (width <= 8) return static_cast<int>(max_of(width, 1));
  int best = 8;
  for (int pixels = 7; pixels >= 5; --pixels) {
    if (ceil_div(width, pixels) * (pixels + 1) < ceil_div(width, best) * (best + 1)) best = pixels;
  }
  return best;
}

constexpr int depthwise_taps(const rules::window_axis& across) {
  return across.dilation == 1 && across.size <= 7 ? static_cast<int>(across.size) : 1;
}

// Adds the input at one position of the line to each pixel whose window covers it.
template <class Form, int Position, class V>
ETCH_INLINE void add_to_windows(V (&sums)[Form::pixels], const V (&weights)[Form::taps], V input) {
  ETCH_UNROLL
  for (int pixel = 0; pixel < Form::pixels; ++pixel) {
    const int tap = Position - pixel * Form::stride;
    if (tap >= 0 && tap < Form::taps) sums[pixel] = simd::fma(input, weights[tap], sums[pixel]);
  }
}

// `read(position)` is called only for the positions whose bits are set in `present`.
template <class Form, class V, class Read, int... Position>
ETCH_INLINE void add_line(V (&sums)[Form::pixels], const V (&weights)[Form::taps], Read read,
                          std::uint64_t present, std::integer_sequence<int, Position...> /*span*/) {
  const auto add = [&](auto position) ETCH_LAMBDA {
    if constexpr (position % Form::stride < Form::taps) {
      add_to_windows<Form, position>(sums, weights, read(position));
    }
  };
  if (present == (std::uint64_t{1} << Form::span) - 1) {
    (add(std::integral_constant<int, Position>{}), ...);
  } else {
    (((present >> Position & 1U) != 0 ? add(std::integral_constant<int, Position>{}) : void()),
     ...);
  }
}

// One tile's windows, clipped to the input.
template <class T>
struct depthwise_tile {
  const T* image;
  clipped_taps planes;
  clipped_taps lines;
  index_t left;  // the input column of the first pixel's first tap
};

// The positions of a span from `start` that lie on a line of `width`, as bits.
template <int Span>
ETCH_INLINE std::uint64_t positions_inside(index_t start, index_t width) {
  const auto below = [](index_t limit) {
    return (std::uint64_t{1} << min_of(max_of(limit, 0), Span)) - 1;
  };
  return below(width - start) & ~below(-start);
}

template <class Form, int Panel, class V, class T, class Count>
ETCH_INLINE void sum_windows(V (&sums)[Form::pixels], const depthwise_tile<T>& tile,
                             const window_geometry& geometry, const T* filters, index_t channel,
                             Count count) {
  ETCH_UNROLL
  for (V& sum : sums) sum = V(T{});
  const rules::window_axis& across = geometry.axis[2];
  const index_t channel_stride = Form::contiguous ? 1 : geometry.channel_stride;
  const index_t pixel_stride = geometry.stride[2];
  const index_t line_step = geometry.stride[1] * geometry.axis[1].dilation;
  const index_t groups = Form::taps > 1 ? 1 : across.size;
  const auto own = static_cast<std::size_t>(channel);
  filters += static_cast<index_t>(own / Panel) * geometry.taps() * Panel + own % Panel;

  for (index_t group = 0; group < groups; ++group) {
    const index_t left = tile.left + group * across.dilation;
    const std::uint64_t present = positions_inside<Form::span>(left, geometry.input[2]);
    for (index_t plane = 0; plane < tile.planes.count; ++plane) {
      index_t offset = tile.planes.offset + plane * geometry.stride[0] * geometry.axis[0].dilation +
                       tile.lines.offset + left * pixel_stride + channel * channel_stride;
      index_t tap =
          ((tile.planes.first + plane) * geometry.axis[1].size + tile.lines.first) * across.size +
          group;
      for (index_t line = tile.lines.count; line > 0;
           --line, offset += line_step, tap += across.size) {
        V weights[Form::taps];
        ETCH_UNROLL
        for (int each = 0; each < Form::taps; ++each)
          weights[each] = simd::load<V>(filters + (tap + each) * Panel);
        const auto read = [&](int position) ETCH_LAMBDA {
          return simd::gather<V>(tile.image + (offset + position * pixel_stride), channel_stride,
                                 count);
        };
        add_line<Form>(sums, weights, read, present, std::make_integer_sequence<int, Form::span>{});
      }
    }
  }
}

template <class V>
inline constexpr index_t depthwise_columns = simd::lanes<V> >= 8 ? 128 : 4 * simd::lanes<V>;

// Some channels of one tile, into a buffer. All sinks share this.
template <class V, class Form, int Panel, class T>
ETCH_NOINLINE void sum_depthwise_to(T* __restrict buffer, const depthwise_tile<T>& tile,
                                    const window_geometry& geometry, const T* filters,
                                    index_t first, index_t channels) {
  simd::for_each_vector<V>(channels, [&](index_t channel, auto count) ETCH_LAMBDA {
    V sums[Form::pixels];
    sum_windows<Form, Panel>(sums, tile, geometry, filters, first + channel, count);
    ETCH_UNROLL
    for (int pixel = 0; pixel < Form::pixels; ++pixel)
      simd::store(buffer + pixel * depthwise_columns<V> + channel, sums[pixel]);
  });
}

// The arguments are copies, which stores cannot be taken to change.
template <class V, class Form, int Panel, class T, class Sink>
ETCH_NOINLINE void convolve_lines(const T* input, const window_geometry geometry, const T* filters,
                                  index_t begin, index_t end, const Sink sink) {
  constexpr index_t columns = depthwise_columns<V>;
  constexpr bool fuses = Sink::cost < fn::costly && simd::is_vector<V> && Form::contiguous;
  const index_t width = geometry.output[2];
  const index_t in_registers = fuses ? geometry.channels / simd::lanes<V> * simd::lanes<V> : 0;
  for (index_t line = begin; line < end; ++line) {
    const index_t plane = line / geometry.output[1];
    depthwise_tile<T> tile{input + plane / geometry.output[0] * geometry.batch_stride,
                           clip_taps(geometry, 0, plane % geometry.output[0]),
                           clip_taps(geometry, 1, line % geometry.output[1]), 0};
    for (index_t x = 0; x < width; x += Form::pixels) {
      tile.left = x * geometry.axis[2].stride - geometry.axis[2].before;
      const index_t row = line * width + x;
      const index_t pixels = min_of(Form::pixels, width - x);
      if constexpr (fuses) {
        for (index_t channel = 0; channel < in_registers; channel += simd::lanes<V>) {
          V sums[Form::pixels];
          sum_windows<Form, Panel>(sums, tile, geometry, filters, channel, simd::whole{});
          ETCH_UNROLL
          for (int pixel = 0; pixel < Form::pixels; ++pixel) {
            if (pixel < pixels) sink.row(row + pixel).put(channel, sums[pixel]);
          }
        }
      }
      for (index_t first = in_registers; first < geometry.channels; first += columns) {
        const index_t channels = min_of(columns, geometry.channels - first);
        alignas(V) T buffer[Form::pixels * columns];
        sum_depthwise_to<V, Form, Panel>(buffer, depthwise_tile<T>(tile), window_geometry(geometry),
                                         filters, first, channels);
        drain<V>(Sink(sink), buffer, columns, {row, pixels, 1, first, channels});
      }
    }
  }
}

template <int Panel, class Form, class Context, class T, class Sink>
ETCH_INLINE void convolve_depthwise(const Context& context, const T* input,
                                    const window_geometry& geometry, const T* filters,
                                    const Sink& sink) {
  using V = simd::vector_of<tiling_for<typename Context::backend, T, Panel>, T>;
  const float work = static_cast<float>(geometry.lines() * geometry.output[2]) *
                     static_cast<float>(geometry.channels * geometry.taps());
  context.split(geometry.lines(), work, [&](int /*worker*/, index_t begin, index_t end) {
    convolve_lines<V, Form, Panel>(input, geometry, filters, begin, end, sink);
  });
}

}  // namespace etch::kernels
