// Float depthwise convolution. Vectors lie along the channels, and a tile of neighbouring pixels
// shares each input and each weight that it loads. Taps outside the image are skipped, so it needs
// no scratch.
#pragma once

#include "etch/expr/function.hpp"
#include "etch/kernels/tile.hpp"
#include "etch/kernels/walk.hpp"

namespace etch::ETCH_BUILD::kernels {

// What is fixed at compile time. The pixels of a tile are `spacing` apart: at the dilation, their
// windows share inputs again. Along a line, a tile reads a span of positions with that spacing.
struct depthwise_shape {
  int pixels;
  int stride;  // between pixels
  int taps;    // of a line, that are summed together
  index_t spacing;
  // No tile has padding from the first of these positions up to the second.
  int inside_begin;
  int inside_end;
};

// Contiguous is about the channels, Ring about the rows, and Planes says whether a window may have
// any number of planes but one.
template <int Pixels, int Stride, int Taps, index_t Spacing, int InsideBegin, int InsideEnd,
          bool Contiguous, bool Ring, bool Planes>
struct depthwise_form {
  static constexpr int pixels = Pixels;
  static constexpr int stride = Stride;
  static constexpr int taps = Taps;
  static constexpr index_t spacing = Spacing;
  static constexpr bool contiguous = Contiguous;
  static constexpr bool ring = Ring;
  static constexpr bool has_planes = Planes;
  static constexpr int span = (Pixels - 1) * Stride + Taps;
  static constexpr bool knows_edges = InsideBegin < InsideEnd;
  using positions = std::conditional_t<(span < 32), std::uint32_t, std::uint64_t>;  // as bits

  static constexpr bool is_always_inside(int position) {
    if (position < InsideBegin) return false;
    return position < InsideEnd;
  }
};

// The tile of at most `most` pixels that wastes least on a line of this width.
constexpr int depthwise_pixels(index_t width, int most) {
  if (width <= most) return static_cast<int>(max_of(width, 1));
  int best = most;
  for (int pixels = most - 1; pixels >= most * 3 / 4; --pixels) {
    if (ceil_div(width, pixels) * (pixels + 1) < ceil_div(width, best) * (best + 1)) best = pixels;
  }
  return best;
}

// With `finds_edges` the width is the actual one, and a tile tests only the positions that can be
// padding. Otherwise it has a second copy of its code, for tiles with no padding at all.
constexpr depthwise_shape depthwise_shape_for(const window_geometry& flat, int most_pixels,
                                              bool finds_edges) {
  const rules::window_axis& across = flat.axis[2];
  const index_t width = flat.output[2];
  depthwise_shape shape{1, 1, 1, 1, 0, 0};
  if (across.stride == 1 && across.size <= 7 && width >= 4 * across.dilation)
    shape.spacing = across.dilation;
  if (across.dilation == shape.spacing && across.size <= 7)
    shape.taps = static_cast<int>(across.size);
  if (across.stride <= 4 && width > 1) {
    shape.pixels = depthwise_pixels(ceil_div(width, shape.spacing), most_pixels);
    shape.stride = static_cast<int>(across.stride);
  }
  if (!finds_edges) return shape;
  const index_t tile = shape.pixels * shape.spacing;
  const index_t last_pixel = min_of((width - 1) / tile * tile + shape.spacing - 1, width - 1);
  const index_t last_start =
      last_pixel * across.stride - across.before + (across.size - shape.taps) * across.dilation;
  const index_t span = (shape.pixels - 1) * shape.stride + shape.taps;
  const index_t begin = ceil_div(max_of(across.before, 0), shape.spacing);
  const index_t end = min_of(ceil_div(max_of(flat.input[2] - last_start, 0), shape.spacing), span);
  if (begin < end) {
    shape.inside_begin = static_cast<int>(begin);
    shape.inside_end = static_cast<int>(end);
  }
  return shape;
}

// Adds the input at one position of the line to each pixel whose window covers it.
template <class Form, int Position, class V>
ETCH_INLINE void add_to_windows(V (&sums)[Form::pixels], const V (&weights)[Form::taps], V input) {
  ETCH_UNROLL
  for (int pixel = 0; pixel < Form::pixels; ++pixel) {
    const int tap = Position - pixel * Form::stride;
    if (tap < 0 || tap >= Form::taps) continue;
    sums[pixel] = simd::fma(input, weights[tap], sums[pixel]);
    simd::float_microkernel<V>::finish_here(sums[pixel]);
  }
}

// The inputs of one line, which are `step` bytes apart. Addresses are numbers, since those of
// padding may lie outside the image.
template <class Form, class V, class T, class Count>
struct line_reader {
  std::uintptr_t address;
  std::uintptr_t step;
  index_t channel_stride;
  Count count;

  [[nodiscard]] ETCH_INLINE V read() const {
    return simd::gather<V>(bit_cast<const T*>(address), Form::contiguous ? 1 : channel_stride,
                           count);
  }
  // A small core has too few registers for the offset of each position, which compilers would keep.
  ETCH_INLINE void advance() {
    address = Form::knows_edges ? simd::opaque(address + step) : address + step;
  }
};

// Reads only the positions whose bits are set in `present`.
template <class Form, class V, class Reader, int... Position>
ETCH_INLINE void add_line(V (&sums)[Form::pixels], const V (&weights)[Form::taps], Reader line,
                          typename Form::positions present,
                          std::integer_sequence<int, Position...> /*span*/) {
  const auto add = [&](auto position, bool is_present) ETCH_LAMBDA {
    if constexpr (position > 0) line.advance();
    if constexpr (position % Form::stride < Form::taps) {
      if (is_present) add_to_windows<Form, position>(sums, weights, line.read());
    }
  };
  if (!Form::knows_edges && present == (typename Form::positions{1} << Form::span) - 1) {
    (add(std::integral_constant<int, Position>{}, true), ...);
  } else {
    (add(std::integral_constant<int, Position>{},
         Form::is_always_inside(Position) || (present >> Position & 1U) != 0),
     ...);
  }
}

// One tile's windows, clipped to the input.
template <class T>
struct depthwise_tile {
  const T* image;
  clipped_taps planes;
  clipped_taps lines;
  index_t left;       // the input column of the first pixel's first tap
  index_t first_row;  // the offset of the first line in a plane
  // From one line to the next. In a ring, offsets wrap at `ring_size`, which this is less than.
  index_t line_step;
  index_t ring_size;
};

template <class T>
ETCH_INLINE std::uintptr_t bytes_of(index_t elements) {
  return static_cast<std::uintptr_t>(elements) * sizeof(T);
}

// The positions of a span from `start` that lie on a line of `width`, as bits.
template <class Form>
ETCH_INLINE auto positions_inside(index_t start, index_t width) {
  const auto below = [](index_t limit) ETCH_LAMBDA {
    return (typename Form::positions{1}
            << min_of(ceil_div(max_of(limit, 0), Form::spacing), Form::span)) -
           1;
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
  const index_t groups = Form::taps > 1 ? 1 : across.size;
  const index_t taps_across = Form::taps > 1 ? Form::taps : across.size;
  const auto own = static_cast<std::size_t>(channel);
  filters += static_cast<index_t>(own / Panel) * geometry.taps() * Panel + own % Panel;

  for (index_t group = 0; group < groups; ++group) {
    const index_t left = tile.left + group * across.dilation;
    const auto present = positions_inside<Form>(left, geometry.input[2]);
    for (index_t plane = 0; plane < (Form::has_planes ? tile.planes.count : 1); ++plane) {
      const index_t corner =
          (tile.planes.position + plane * geometry.axis[0].dilation) * geometry.stride[0] +
          left * pixel_stride + channel * channel_stride;
      const std::uintptr_t start = bit_cast<std::uintptr_t>(tile.image) + bytes_of<T>(corner);
      index_t row = tile.first_row;
      index_t tap =
          ((tile.planes.first + plane) * geometry.axis[1].size + tile.lines.first) * taps_across +
          group;
      for (index_t line = tile.lines.count; line > 0; --line, tap += taps_across) {
        V weights[Form::taps];
        ETCH_UNROLL
        for (int each = 0; each < Form::taps; ++each)
          weights[each] = simd::load<V>(filters + tap * Panel + each * Panel);
        const line_reader<Form, V, T, Count> reader{start + bytes_of<T>(row),
                                                    bytes_of<T>(Form::spacing * pixel_stride),
                                                    channel_stride, count};
        add_line<Form>(sums, weights, reader, present,
                       std::make_integer_sequence<int, Form::span>{});
        row += tile.line_step;
        if (Form::ring && row >= tile.ring_size) row -= tile.ring_size;
      }
    }
  }
}

// Calls `each(tile, first_pixel, pixels)` for the tiles of some lines.
template <class Form, class T, class Each>
ETCH_INLINE void for_each_tile(const T* input, const window_geometry& geometry,
                               const line_block& lines, Each each) {
  const index_t width = geometry.output[2];
  const index_t dilation = geometry.axis[1].dilation;
  for (index_t line = 0; line < lines.count; ++line) {
    const clipped_taps down = clip_taps(geometry, 1, lines.first + line);
    depthwise_tile<T> tile{
        input + lines.image * geometry.batch_stride,
        clip_taps(geometry, 0, lines.plane),
        down,
        0,
        Form::ring ? geometry.row_offset(down.position) : down.position * geometry.stride[1],
        (Form::ring ? dilation % geometry.ring_rows : dilation) * geometry.stride[1],
        geometry.ring_rows * geometry.stride[1]};
    for (index_t phase = 0; phase < Form::spacing; ++phase) {
      for (index_t x = phase; x < width; x += Form::pixels * Form::spacing) {
        tile.left = x * geometry.axis[2].stride - geometry.axis[2].before;
        each(tile, (lines.first_line + line) * width + x,
             min_of(Form::pixels, ceil_div(width - x, Form::spacing)));
      }
    }
  }
}

// For contiguous channels and a cheap epilogue, which is applied in registers. Rest is the number
// of channels that do not fill a vector. The arguments are passed by value, so that the compiler
// knows that stores cannot change them.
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

template <class V>
inline constexpr index_t buffered_channels = simd::lanes<V> >= 8   ? 128
                                             : simd::lanes<V> == 4 ? 32
                                                                   : 16;

// Sums some channels of one tile. Out of line, its loops have the registers to themselves.
template <class V, class Form, int Panel, bool WholeVectors, class T>
ETCH_NOINLINE void sum_channels(T* __restrict buffer, const depthwise_tile<T>& given_tile,
                                const window_geometry& given_geometry, const T* filters,
                                index_t first, index_t end) {
  // With local copies, compilers work out what all channels share ahead of the loop.
  const depthwise_tile<T> tile = given_tile;
  const window_geometry geometry = given_geometry;
  constexpr index_t lanes = simd::lanes<V>;
  do {
    V sums[Form::pixels];
    std::conditional_t<WholeVectors, simd::whole, int> count{};
    if constexpr (!WholeVectors) count = static_cast<int>(min_of(end - first, lanes));
    sum_windows<Form, Panel>(sums, tile, geometry, filters, first, count);
    ETCH_UNROLL
    for (int pixel = 0; pixel < Form::pixels; ++pixel)
      simd::store(buffer + pixel * buffered_channels<V>, sums[pixel]);
    buffer += lanes;
  } while ((first += lanes) < end);
}

template <class V, class Form, int Panel, bool WholeVectors, class T>
ETCH_NOINLINE void depthwise_through_buffer(const T* input, const window_geometry& geometry,
                                            const T* filters, const line_block& lines,
                                            const any_epilogue<T> epilogue) {
  constexpr index_t columns = buffered_channels<V>;
  for_each_tile<Form>(
      input, geometry, lines, [&](const auto& tile, index_t row, index_t pixels) ETCH_LAMBDA {
        for (index_t first = 0; first < geometry.channels; first += columns) {
          const index_t channels = min_of(columns, geometry.channels - first);
          alignas(V) T buffer[Form::pixels * columns];
          sum_channels<V, Form, Panel, WholeVectors>(buffer, tile, geometry, filters, first,
                                                     first + channels);
          epilogue.drain(buffer, columns, {row, pixels, Form::spacing, first, channels});
        }
      });
}

// `Largest` is the geometry at its bounds. If IsStatic, its width is the actual one.
template <int Panel, index_t Channels, const window_geometry& Largest, bool IsStatic,
          bool IsContiguous, class Context, class T, class Epilogue>
ETCH_INLINE void convolve_depthwise(const Context& context, const T* input,
                                    const window_geometry& actual, const T* filters,
                                    const Epilogue& epilogue) {
  using backend = typename Context::backend;
  using plain = simd::fitted<simd::vector_of<tiling_for<backend, T, Panel>, T>, Channels>;
  using V = std::conditional_t<multiplies_unfused<plain> && Channels % 2 == 0 && Panel % 2 == 0,
                               simd::float_pair, plain>;
  constexpr window_geometry flat = laid_flat(Largest);
  constexpr int most_pixels = simd::accumulators<V> >= 8 && !spares_code ? 8 : IsContiguous ? 4 : 3;
  constexpr depthwise_shape shape =
      depthwise_shape_for(flat, most_pixels, IsStatic && !backend::has_caches);
  using form =
      depthwise_form<shape.pixels, shape.stride, shape.taps, shape.spacing, shape.inside_begin,
                     shape.inside_end, IsContiguous, (flat.ring_rows > 0),
                     flat.axis[0].size != 1 || flat.axis[0].before != 0 || flat.axis[0].after != 0>;
  const window_geometry geometry = laid_flat(actual);
  const layer_cuts cuts{Channels * geometry.taps(), geometry.output[1]};
  walk(context, geometry, cuts, [&](const line_block& lines, const worker_share& /*share*/) {
    if constexpr (Epilogue::cost < fn::costly && backend::has_caches && IsContiguous) {
      depthwise_in_registers<V, form, Panel, Channels % simd::lanes<V>>(input, geometry, filters,
                                                                        lines, epilogue);
    } else {
      depthwise_through_buffer<V, form, Panel, Channels % simd::lanes<V> == 0>(
          input, geometry, filters, lines,
          erased<epilogue_vector<backend, plain, Epilogue>, T, Channels>(epilogue));
    }
  });
}

}  // namespace etch::ETCH_BUILD::kernels
