// Depthwise convolution. Vectors lie along the channels, and a tile of neighbouring pixels shares
// each input and each weight that it loads. Taps off the edge are skipped, so it needs no scratch.
#pragma once

#include "etch/expr/function.hpp"
#include "etch/kernels/tile.hpp"
#include "etch/kernels/walk.hpp"

namespace etch::ETCH_BUILD::kernels {

// What is fixed at compile time: the pixels of a tile, the stride between them, how many taps of a
// line are summed together, whether the channels are contiguous, and whether the rows are a ring.
// The pixels of a tile are Spacing apart: at the dilation, their windows share inputs again.
template <int Pixels, int Stride, int Taps, bool Contiguous, bool Ring, index_t Spacing>
struct depthwise_form {
  static constexpr index_t spacing = Spacing;
  static constexpr bool ring = Ring;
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
  for (int pixels = 7; pixels >= 6; --pixels) {
    if (ceil_div(width, pixels) * (pixels + 1) < ceil_div(width, best) * (best + 1)) best = pixels;
  }
  return best;
}

constexpr index_t depthwise_spacing(const rules::window_axis& across, index_t width) {
  return across.stride == 1 && across.size <= 7 && width >= 4 * across.dilation ? across.dilation
                                                                                : 1;
}

constexpr int depthwise_taps(const rules::window_axis& across, index_t spacing) {
  return across.dilation == spacing && across.size <= 7 ? static_cast<int>(across.size) : 1;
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
template <int Span, index_t Spacing>
ETCH_INLINE std::uint64_t positions_inside(index_t start, index_t width) {
  const auto below = [](index_t limit) {
    return (std::uint64_t{1} << min_of(ceil_div(max_of(limit, 0), Spacing), Span)) - 1;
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
    const std::uint64_t present =
        positions_inside<Form::span, Form::spacing>(left, geometry.input[2]);
    for (index_t plane = 0; plane < tile.planes.count; ++plane) {
      const index_t corner =
          (tile.planes.position + plane * geometry.axis[0].dilation) * geometry.stride[0] +
          left * pixel_stride + channel * channel_stride;
      index_t row = tile.lines.position;
      index_t offset = corner + row * geometry.stride[1];
      index_t tap =
          ((tile.planes.first + plane) * geometry.axis[1].size + tile.lines.first) * across.size +
          group;
      for (index_t line = tile.lines.count; line > 0;
           --line, offset += line_step, tap += across.size) {
        if constexpr (Form::ring) {
          offset = corner + geometry.row_offset(row);
          row += geometry.axis[1].dilation;
        }
        V weights[Form::taps];
        ETCH_UNROLL
        for (int each = 0; each < Form::taps; ++each)
          weights[each] = simd::load<V>(filters + (tap + each) * Panel);
        const auto read = [&](int position) ETCH_LAMBDA {
          return simd::gather<V>(tile.image + (offset + position * Form::spacing * pixel_stride),
                                 channel_stride, count);
        };
        add_line<Form>(sums, weights, read, present, std::make_integer_sequence<int, Form::span>{});
      }
    }
  }
}

// Calls `each(tile, first_pixel, pixels)` for the tiles of some lines.
template <class Form, class T, class Each>
ETCH_INLINE void for_each_tile(const T* input, const window_geometry& geometry,
                               const line_block& lines, Each each) {
  const index_t width = geometry.output[2];
  for (index_t line = 0; line < lines.count; ++line) {
    depthwise_tile<T> tile{input + lines.image * geometry.batch_stride,
                           clip_taps(geometry, 0, lines.plane),
                           clip_taps(geometry, 1, lines.first + line), 0};
    for (index_t phase = 0; phase < Form::spacing; ++phase) {
      for (index_t x = phase; x < width; x += Form::pixels * Form::spacing) {
        tile.left = x * geometry.axis[2].stride - geometry.axis[2].before;
        each(tile, (lines.first_line + line) * width + x,
             min_of(Form::pixels, ceil_div(width - x, Form::spacing)));
      }
    }
  }
}

// For contiguous channels and a short epilogue. Rest of them are left over from whole vectors. The
// arguments are copies, which stores cannot be taken to change.
template <class V, class Form, int Panel, int Rest, class T, class Epilogue>
ETCH_NOINLINE void depthwise_in_registers(const T* input, const window_geometry geometry,
                                          const T* filters, const line_block lines,
                                          const Epilogue epilogue) {
  for_each_tile<Form>(
      input, geometry, lines, [&](const auto& tile, index_t row, index_t pixels) ETCH_LAMBDA {
        const auto sum = [&](auto vector, index_t channel, auto count) ETCH_LAMBDA {
          decltype(vector) sums[Form::pixels];
          sum_windows<Form, Panel>(sums, tile, geometry, filters, channel, count);
          ETCH_UNROLL
          for (int pixel = 0; pixel < Form::pixels; ++pixel) {
            if (pixel < pixels)
              epilogue.row(row + pixel * Form::spacing).put(channel, sums[pixel], count);
          }
        };
        const index_t whole = geometry.channels - Rest;
        for (index_t channel = 0; channel < whole; channel += simd::lanes<V>)
          sum(V{}, channel, simd::whole{});
        using narrow = simd::fitted<V, Rest>;
        if constexpr (Rest == simd::lanes<narrow>) {
          sum(narrow{}, whole, simd::whole{});
        } else if constexpr (Rest > 0) {
          sum(narrow{}, whole, Rest);
        }
      });
}

template <class V, class Form, int Panel, bool WholeVectors, class T>
ETCH_NOINLINE void depthwise_through_buffer(const T* input, const window_geometry geometry,
                                            const T* filters, const line_block lines,
                                            const any_epilogue<T> epilogue) {
  constexpr index_t lanes = simd::lanes<V>;
  constexpr index_t columns = lanes >= 8 ? 128 : 8 * lanes;
  for_each_tile<Form>(
      input, geometry, lines, [&](const auto& tile, index_t row, index_t pixels) ETCH_LAMBDA {
        for (index_t first = 0; first < geometry.channels; first += columns) {
          const index_t channels = min_of(columns, geometry.channels - first);
          alignas(V) T buffer[Form::pixels * columns];
          for (index_t channel = 0; channel < channels; channel += lanes) {
            V sums[Form::pixels];
            std::conditional_t<WholeVectors, simd::whole, int> count{};
            if constexpr (!WholeVectors)
              count = static_cast<int>(min_of(channels - channel, lanes));
            sum_windows<Form, Panel>(sums, tile, geometry, filters, first + channel, count);
            ETCH_UNROLL
            for (int pixel = 0; pixel < Form::pixels; ++pixel)
              simd::store(buffer + pixel * columns + channel, sums[pixel]);
          }
          epilogue.drain(buffer, columns, {row, pixels, Form::spacing, first, channels});
        }
      });
}

template <int Panel, class Form, index_t Channels, class Context, class T, class Epilogue>
ETCH_INLINE void convolve_depthwise(const Context& context, const T* input,
                                    const window_geometry& geometry, const T* filters,
                                    const Epilogue& epilogue) {
  using V =
      simd::fitted<simd::vector_of<tiling_for<typename Context::backend, T, Panel>, T>, Channels>;
  constexpr bool whole_vectors = Channels % simd::lanes<V> == 0;
  const layer_cuts cuts{Channels * geometry.taps(), geometry.output[1]};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share& /*share*/) {
    if constexpr (Epilogue::cost < fn::costly && Context::backend::has_caches && Form::contiguous) {
      depthwise_in_registers<V, Form, Panel, Channels % simd::lanes<V>>(input, geometry, filters,
                                                                        lines, epilogue);
    } else {
      depthwise_through_buffer<V, Form, Panel, whole_vectors>(input, geometry, filters, lines,
                                                              erased<V, T>(epilogue));
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
