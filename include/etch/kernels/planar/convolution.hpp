// Float convolution with vectors along the pixels rather than the filters. plan.hpp explains the
// layout.
#pragma once

#include "etch/kernels/line_buffer.hpp"
#include "etch/kernels/planar/plan.hpp"
#include "etch/kernels/tile.hpp"
#include "etch/kernels/walk.hpp"
#include "etch/simd/transpose.hpp"

namespace etch::ETCH_BUILD::kernels {

// A block's first output.
struct planar_corner {
  index_t image;
  index_t plane;
  index_t line;
  index_t pixel;
};

// Copies `count` pixels that lie `step` apart to a row of each channel's plane.
template <class V>
ETCH_INLINE void spread_pixels(float* to, index_t channel_size, const float* from,
                               const window_geometry& geometry, index_t step, index_t count) {
  if (step != 1) {
    return simd::copy_matrix<V>(to, channel_size, from, geometry.channel_stride, step,
                                geometry.channels, count);
  }
  for (index_t channel = 0; channel < geometry.channels; ++channel) {
    float* const row = to + channel * channel_size;
    const float* const own = from + channel * geometry.channel_stride;
    simd::for_each_vector<V>(count, [&](index_t at, auto some) ETCH_LAMBDA {
      simd::store(row + at, simd::load<V>(own + at, some), some);
    });
  }
}

template <class V>
ETCH_NOINLINE void load_planes(float* to, const float* input, const window_geometry& geometry,
                               const planar_block& block, const planar_corner& corner) {
  const rules::window_axis& deep = geometry.axis[0];
  const rules::window_axis& down = geometry.axis[1];
  const rules::window_axis& across = geometry.axis[2];
  const float* const image = input + corner.image * geometry.batch_stride;
  // With no padding, all that is left unset goes into the sums that are dropped.
  if (geometry.padded) fill_padding(to, 0, block.input_size(geometry.channels));
  for (index_t phase = 0; phase < block.phases[1]; ++phase) {
    const index_t left = corner.pixel * across.stride - across.before + phase;
    const index_t first = ceil_div(max_of(-left, 0), across.stride);
    const index_t end =
        min_of(ceil_div(max_of(geometry.input[2] - left, 0), across.stride), block.pitch);
    for (index_t part = 0; first < end && part < deep.size * block.phases[0]; ++part) {
      const index_t plane =
          corner.plane * deep.stride - deep.before + part / block.phases[0] * deep.dilation;
      const index_t top = corner.line * down.stride - down.before + part % block.phases[0];
      // A ring holds no row past the last window.
      const index_t rows = block.lines + (down.span() - 1 - part % block.phases[0]) / down.stride;
      float* const own = to + (part * block.phases[1] + phase) * block.plane_size + first;
      for (index_t row = 0; row < rows; ++row) {
        const float* const from = input_row(image, geometry, plane, top + row * down.stride);
        if (from == nullptr) continue;
        spread_pixels<V>(own + row * block.pitch, block.channel_size,
                         from + (left + first * across.stride) * geometry.stride[2], geometry,
                         across.stride * geometry.stride[2], end - first);
      }
    }
  }
}

// Where each weight of a filter finds its input, from the group's first plane.
ETCH_NOINLINE inline void find_offsets(index_t* to, const window_geometry& geometry,
                                       const planar_block& block, index_t channels) {
  const rules::window_axis& down = geometry.axis[1];
  const rules::window_axis& across = geometry.axis[2];
  for (index_t deep = 0; deep < geometry.axis[0].size; ++deep) {
    for (index_t y = 0; y < down.span(); y += down.dilation) {
      for (index_t x = 0; x < across.span(); x += across.dilation) {
        const index_t plane =
            (deep * block.phases[0] + y % down.stride) * block.phases[1] + x % across.stride;
        const index_t offset =
            plane * block.plane_size + y / down.stride * block.pitch + x / across.stride;
        for (index_t channel = 0; channel < channels; ++channel)
          *to++ = offset + channel * block.channel_size;
      }
    }
  }
}

struct planar_product {
  const index_t* offsets;
  index_t channels;
  index_t depth;
  index_t run;
  index_t result_size;
};

template <int Shift>
struct shift_pattern {
  static constexpr int source(int lane) { return lane + Shift; }
};

// Neighbouring taps of a line, whose inputs are loaded once and shifted in registers.
template <class V, int Filters, int Vectors, int... Tap>
ETCH_INLINE void add_neighbours(V (&sums)[Filters][Vectors], const float* const (&filters)[Filters],
                                index_t k, index_t step, const float* from,
                                std::integer_sequence<int, Tap...> /*taps*/) {
  V inputs[Vectors + 1];
  ETCH_UNROLL
  for (int at = 0; at <= Vectors; ++at) inputs[at] = simd::load<V>(from + at * simd::lanes<V>);
  const auto add = [&](auto tap) ETCH_LAMBDA {
    ETCH_UNROLL
    for (int at = 0; at < Vectors; ++at) {
      const V input =
          simd::detail::shuffled<shift_pattern<decltype(tap)::value>>(inputs[at], inputs[at + 1]);
      ETCH_UNROLL
      for (int filter = 0; filter < Filters; ++filter)
        sums[filter][at] = simd::fma(input, V(filters[filter][k + tap * step]), sums[filter][at]);
    }
  };
  (add(std::integral_constant<int, Tap>{}), ...);
}

// How many taps are taken as neighbours. Nearly every load of 16 floats straddles two cache lines,
// which few filters cannot hide. Narrower vectors load faster than they shift.
constexpr int neighbouring_taps(const rules::window_axis& across, index_t columns, int lanes) {
  int taps = lanes == 16 && columns == 1 && across.stride * across.dilation == 1 ? 9 : 1;
  while (across.size % taps != 0) --taps;
  return taps;
}

template <class V, int Filters, int Vectors, int Neighbours>
ETCH_NOINLINE void sum_planes(float* results, const float* planes, const float* weights,
                              const planar_product job) {
  constexpr index_t lanes = simd::lanes<V>;
  for (index_t first = 0; first < job.run; first += Vectors * lanes) {
    V sums[Filters][Vectors];
    const float* filters[Filters];
    ETCH_UNROLL
    for (int filter = 0; filter < Filters; ++filter) {
      filters[filter] = weights + filter * job.depth;
      ETCH_UNROLL
      for (V& sum : sums[filter]) sum = V(0.0F);
    }
    if constexpr (Neighbours > 1) {
      for (index_t start = 0; start < job.depth; start += Neighbours * job.channels) {
        for (index_t k = start; k < start + job.channels; ++k) {
          add_neighbours(sums, filters, k, job.channels, planes + first + job.offsets[k],
                         std::make_integer_sequence<int, Neighbours>{});
        }
      }
    } else {
      for (index_t k = 0; k < job.depth; ++k)
        add_outer_product(sums, filters, k,
                          across_panels<V, lanes>(planes + first + job.offsets[k], lanes));
    }
    store_tile(results + first, job.result_size, sums);
  }
}

// The sums of one group of Columns filters. Run is the usual length of a run.
template <class Backend, index_t Columns, index_t Run, int Neighbours>
ETCH_INLINE void sum_group(float* results, const float* planes, const float* weights,
                           const planar_product& job) {
  using V = typename Backend::floats;
  constexpr index_t sums = Backend::tile_rows * Backend::tile_vectors;
  constexpr auto evenly = [](index_t count, index_t most) {
    return static_cast<int>(ceil_div(count, ceil_div(count, most)));
  };
  constexpr int tall = evenly(Columns, sums / 3);
  constexpr index_t vectors = ceil_div(Run, simd::lanes<V>);
  // The registers that the sums leave hold the inputs and a weight.
  constexpr auto widest = [](index_t filters) {
    return filters == 1 ? 8 : min_of(min_of(sums / filters, (sums * 4 / 3 - 1) / (filters + 1)), 8);
  };
  index_t filter = 0;
  for (; filter + tall <= Columns; filter += tall) {
    sum_planes<V, tall, evenly(vectors, widest(tall)), Neighbours>(
        results + filter * job.result_size, planes, weights + filter * job.depth, job);
  }
  if constexpr (constexpr int rest = Columns % tall; rest > 0) {
    sum_planes<V, rest, evenly(vectors, widest(rest)), Neighbours>(
        results + filter * job.result_size, planes, weights + filter * job.depth, job);
  }
}

// Passes a block of sums to an epilogue whose columns are the last axis. Its rows count through all
// the others.
ETCH_NOINLINE inline void drain_along_lines(const float* results, const window_geometry& geometry,
                                            const planar_block& block, const planar_corner& corner,
                                            index_t filters, const any_epilogue<float>& epilogue) {
  for (index_t filter = 0; filter < filters; ++filter, results += block.result_size()) {
    const index_t plane = (corner.image * filters + filter) * geometry.output[0] + corner.plane;
    epilogue.drain(results, block.pitch,
                   geometry.stood_on_end ? result_block{plane, 1, 1, corner.line, block.lines}
                                         : result_block{plane * geometry.output[1] + corner.line,
                                                        block.lines, 1, corner.pixel, block.width});
  }
}

// The same for an epilogue whose columns are the filters, which takes a transposition.
template <class V>
ETCH_NOINLINE void drain_by_pixels(const float* results, const window_geometry& geometry,
                                   const planar_block& block, const planar_corner& corner,
                                   index_t filters, const any_epilogue<float>& epilogue) {
  constexpr index_t side = 64;
  alignas(V) float turned[side * side];
  const index_t plane = corner.image * geometry.output[0] + corner.plane;
  const index_t stride = min_of(round_up(filters, simd::lanes<V>), side);
  for (index_t line = 0; line < block.lines; ++line) {
    const index_t start =
        (plane * geometry.output[1] + corner.line + line) * geometry.output[2] + corner.pixel;
    for (index_t pixel = 0; pixel < block.width; pixel += side) {
      const index_t pixels = min_of(side, block.width - pixel);
      for (index_t filter = 0; filter < filters; filter += side) {
        const index_t columns = min_of(side, filters - filter);
        simd::copy_matrix<V>(turned, stride,
                             results + filter * block.result_size() + line * block.pitch + pixel, 1,
                             block.result_size(), round_up(pixels, simd::lanes<V>), columns);
        epilogue.drain(turned, stride, {start + pixel, pixels, 1, filter, columns});
      }
    }
  }
}

// The geometry is flat. `largest` is the block that the scratch has room for.
template <index_t Columns, index_t Run, int Neighbours, bool AlongLines, class Context>
ETCH_NOINLINE void convolve_planar(const Context& context, const float* input,
                                   const window_geometry& geometry, const planar_block& largest,
                                   const float* weights, index_t groups,
                                   const any_epilogue<float>& epilogue) {
  using backend = typename Context::backend;
  using V = typename backend::floats;
  const index_t channels = geometry.channels / groups;
  const index_t depth = geometry.taps() * channels;
  const index_t filters = groups * Columns;
  const index_t down = ceil_div(geometry.output[1], largest.lines);
  const index_t across = ceil_div(geometry.output[2], largest.width);
  const float work = static_cast<float>(geometry.lines() * geometry.output[2]) *
                     static_cast<float>(depth * filters);
  const auto share = [&](int worker, index_t begin, index_t end) {
    Context own = context;
    own.scratch += worker * scratch_per_worker(context);
    auto* const offsets = own.template take<index_t>(depth);
    auto* const planes = own.template take<float>(0);
    for (index_t at = begin; at < end; ++at) {
      const index_t plane = at / across / down;
      const planar_corner corner{plane / geometry.output[0], plane % geometry.output[0],
                                 at / across % down * largest.lines, at % across * largest.width};
      const planar_block block(geometry, min_of(largest.lines, geometry.output[1] - corner.line),
                               min_of(largest.width, geometry.output[2] - corner.pixel));
      float* const results = planes + block.input_size(geometry.channels);
      load_planes<V>(planes, input, geometry, block, corner);
      find_offsets(offsets, geometry, block, channels);
      for (index_t group = 0; group < groups; ++group) {
        sum_group<backend, Columns, Run, Neighbours>(
            results + group * Columns * block.result_size(),
            planes + group * channels * block.channel_size, weights + group * Columns * depth,
            {offsets, channels, depth, block.run(), block.result_size()});
      }
      if constexpr (AlongLines) {
        drain_along_lines(results, geometry, block, corner, filters, epilogue);
      } else {
        drain_by_pixels<V>(results, geometry, block, corner, filters, epilogue);
      }
    }
  };
  context.split(geometry.batch * geometry.output[0] * down * across, work, share);
}

}  // namespace etch::ETCH_BUILD::kernels
