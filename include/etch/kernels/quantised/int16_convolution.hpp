// The product of int16 inputs by int8 or int16 weights, one or two pixels at a time. The gathering
// of patches is compiled for each layer's sizes, and the layers share the rest.
#pragma once

#include "etch/kernels/epilogue.hpp"
#include "etch/kernels/patch.hpp"
#include "etch/kernels/quantised/int16_packing.hpp"

namespace etch::ETCH_BUILD::kernels::int16 {

struct layer {
  const window_geometry& geometry;
  const std::int16_t* image;
  const std::int8_t* values;
  const std::int32_t* parameters;
  // Results go to the epilogue if there is one.
  const any_epilogue<std::int16_t>* epilogue;
  std::int16_t* result;
  image_strides result_strides;
};

// Where the results of successive filters go.
struct requantiser {
  const std::int32_t* header;
  const std::int32_t* records;
  std::int16_t* to;
  index_t stride;
};

enum class finish { saturated, limited, to_even };

// Sums are of 32 bits, or of 64 for a deep filter. There is at least one.
template <class Integers, finish Kind, class Sum>
ETCH_NOINLINE void requantise(const requantiser& output, const Sum* sums, index_t count) {
  using W = typename Integers::scalar;
  const quantised::range limits{output.header[header::low], output.header[header::high]};
  const std::int32_t* own = output.records;
  std::int16_t* to = output.to;
  const index_t stride = output.stride;
  const Sum* const end = sums + count;
  do {
    const auto offset = static_cast<std::int64_t>(
        std::uint64_t{static_cast<std::uint32_t>(own[record::offset_high])} << 32U |
        static_cast<std::uint32_t>(own[record::offset_low]));
    const std::int64_t product =
        offset + (sizeof(Sum) == 4 ? detail::long_product(static_cast<std::int32_t>(*sums),
                                                          own[record::multiplier])
                                   : std::int64_t{*sums} * own[record::multiplier]);
    if constexpr (Kind == finish::to_even) {
      const std::int64_t steps = int8::shift_to_even(product, own[record::bits]);
      W::splat(limits.clamp(steps + output.header[header::output_zero])).store(to);
    } else if (const W steps =
                   W::splat(static_cast<std::int32_t>(product >> 32)) >> own[record::bits];
               Kind == finish::saturated) {
      steps.store_saturated(to);
    } else {
      W::min(W::max(steps, W::splat(limits.low)), W::splat(limits.high)).store(to);
    }
    own += record::size;
    to += stride;
  } while (++sums != end);
}

template <class Integers, class Sum>
ETCH_INLINE void write_results(requantiser& output, const Sum* sums, index_t count) {
  if (output.header[header::to_even] != 0) {
    requantise<Integers, finish::to_even>(output, sums, count);
  } else if (output.header[header::high] - output.header[header::low] == UINT16_MAX) {
    requantise<Integers, finish::saturated>(output, sums, count);
  } else {
    requantise<Integers, finish::limited>(output, sums, count);
  }
  output.records += count * record::size;
  output.to += count * output.stride;
}

// Filters whose sums are on the stack at once.
inline constexpr index_t held_sums = 32;

template <class Integers, const filter_bank& Bank>
ETCH_INLINE void apply_depthwise(requantiser& output, const std::int16_t* patch,
                                 const std::int8_t* values, index_t count) {
  if constexpr (Bank.weight_bytes == 2) {
    constexpr index_t plane = Bank.plane_values();
    std::int64_t totals[held_sums] = {};
    for (index_t tap = 0; tap < Bank.taps; ++tap) {
      for (index_t at = 0, place = tap * Bank.filters; at < count; ++at, ++place)
        totals[at] +=
            std::int64_t{patch[place]} * (256 * values[place] + values[plane + place] + 128);
    }
    return write_results<Integers>(output, totals, count);
  }
  std::int32_t sums[held_sums];
  fixed::along_row<Integers>(count, [&](auto lanes, index_t at, auto used) ETCH_LAMBDA {
    using W = decltype(lanes);
    W sum = W::splat(0);
    ETCH_UNROLL_BY_FOUR
    for (index_t tap = 0; tap < Bank.taps; ++tap) {
      const index_t place = tap * Bank.filters + at;
      sum = sum + W::load(patch + place, used) * W::load(values + place, used);
    }
    sum.store(sums + at, used);
  });
  write_results<Integers>(output, sums, count);
}

// For the first `pixels` of Parts. The low bytes of 16-bit weights lie LowPlane after the high
// ones, and only such weights need the total of each patch.
template <class Integers, index_t Pitch, index_t LowPlane, int Parts>
ETCH_INLINE void apply_filters(requantiser (&outputs)[Parts], int pixels,
                               const std::int16_t* patches,
                               [[maybe_unused]] const std::int64_t (&patch_totals)[Parts],
                               const std::int8_t* values, index_t count) {
  using product = simd::row_product<Integers, 8, Pitch, Parts>;
  std::int32_t sums[Parts][held_sums];
  const auto finish = [&](const auto& all) ETCH_LAMBDA {
    for (int part = 0; part < pixels; ++part)
      write_results<Integers>(outputs[part], all[part], count);
  };
  if constexpr (Pitch <= safe_depth && LowPlane == 0) {
    product::multiply(sums[0], held_sums, {values, Pitch, count}, patches);
    finish(sums);
  } else {
    // Whole vectors on every back end.
    constexpr index_t piece = safe_depth / 64 * 64;
    std::int64_t totals[Parts][held_sums] = {};
    const auto add = [&](index_t first, auto size) ETCH_LAMBDA {
      product::template multiply<decltype(size)::value>(
          sums[0], held_sums, {values + first, Pitch, count}, patches + product::position(first));
      for (int part = 0; part < Parts; ++part) {
        for (index_t at = 0; at < count; ++at) totals[part][at] += sums[part][at];
      }
    };
    simd::for_each_piece<Pitch, piece>(add);
    if constexpr (LowPlane != 0) {
      for (int part = 0; part < Parts; ++part) {
        for (index_t at = 0; at < count; ++at)
          totals[part][at] = 256 * totals[part][at] + 128 * patch_totals[part];
      }
      values += LowPlane;
      simd::for_each_piece<Pitch, piece>(add);
    }
    finish(totals);
  }
}

// `Largest` is the geometry at its bounds, and if IsFixed it is the actual one.
template <class Integers, const filter_bank& Bank, const window_geometry& Largest, bool IsFixed>
ETCH_NOINLINE void convolve(const layer& job, const line_block& lines, void* scratch) {
  constexpr index_t groups = Bank.depthwise() ? 1 : Bank.groups;
  constexpr index_t channels = Largest.channels / groups;
  constexpr index_t filters = Bank.filters / groups;
  constexpr index_t pitch = Bank.pitch();
  constexpr int parts = Bank.pixels_at_once(Largest);
  constexpr index_t patches_bytes = Bank.patches_bytes(parts);
  using product = simd::row_product<Integers, 8, pitch, parts>;
  constexpr index_t low_plane = Bank.weight_bytes == 2 ? Bank.plane_values() : 0;
  const window_geometry& g = IsFixed ? Largest : job.geometry;
  const image_strides& steps = job.result_strides;
  const auto padding = static_cast<std::int16_t>(job.parameters[header::input_zero]);
  auto* const patches = static_cast<std::int16_t*>(scratch);
  std::int16_t* const buffer = patches + patches_bytes / 2;
  const std::int16_t* const image = job.image + lines.image * g.batch_stride;
  const index_t start =
      lines.image * steps.batch + lines.plane * steps.spatial[0] + lines.first * steps.spatial[1];

  for (pixel_place next; next.line < lines.count && g.output[2] > 0;) {
    pixel_place places[parts];
    requantiser outputs[parts];
    int pixels = 0;
    for (; pixels < parts && next.line < lines.count; ++pixels, next.advance(g.output[2])) {
      places[pixels] = next;
      outputs[pixels] = {
          job.parameters, job.parameters + header::size,
          job.epilogue != nullptr
              ? buffer + pixels * Bank.filters
              : job.result + start + next.line * steps.spatial[1] + next.column * steps.spatial[2],
          steps.channel};
    }
    for (index_t group = 0; group < groups; ++group) {
      std::int64_t totals[parts] = {};
      for (int part = 0; part < pixels; ++part) {
        std::int16_t* const patch =
            patches + (product::keeps_order || parts == 1 ? part : 2) * pitch;
        gather_patch(patch, image + group * channels * g.channel_stride, g, lines, places[part],
                     channels, padding);
        if constexpr (low_plane != 0 && !Bank.depthwise()) {
          for (index_t k = 0; k < Bank.taps * Bank.channels; ++k) totals[part] += patch[k];
        }
        if constexpr (!Bank.depthwise()) product::arrange(patches, part, patch);
      }
      for (index_t first = 0; first < filters; first += held_sums) {
        const index_t count = min_of(held_sums, filters - first);
        if constexpr (Bank.depthwise()) {
          apply_depthwise<Integers, Bank>(outputs[0], patches + first, job.values + first, count);
        } else {
          apply_filters<Integers, pitch, low_plane>(outputs, pixels, patches, totals,
                                                    job.values + (group * filters + first) * pitch,
                                                    count);
        }
      }
    }
    if (job.epilogue == nullptr) continue;
    const index_t first_pixel =
        (lines.first_line + places[0].line) * g.output[2] + places[0].column;
    job.epilogue->drain(buffer, Bank.filters, {first_pixel, pixels, 1, 0, Bank.filters});
  }
}

}  // namespace etch::ETCH_BUILD::kernels::int16
