// A convolution of int16 inputs by int8 or int16 weights. The im2col driver brings two pixels at a
// time, and `row_product` multiplies them.
#pragma once

#include "etch/kernels/im2col/driver.hpp"
#include "etch/kernels/quantised/int16_requantisation.hpp"

namespace etch::ETCH_BUILD::kernels::int16 {

// Form is a `layer_form<convolution_plan>`.
template <class Integers, const auto& Form>
class convolution {
  static constexpr filter_bank bank = Form.bank;
  static constexpr rules::window_axis across = Form.across();
  static constexpr index_t row_taps = Form.row_taps();
  static constexpr index_t pixel_step = Form.pixel_step();
  static constexpr index_t depth = bank.depth();
  static constexpr index_t pitch = bank.pitch();
  static constexpr index_t patch_stride = Form.patch_stride();
  static constexpr int parts = Form.block_rows();
  // How far the low bytes of 16-bit weights lie after the high ones.
  static constexpr index_t low_plane = bank.weight_bytes == 2 ? bank.plane_values() : 0;
  using product = simd::row_product<Integers, 8, pitch, parts>;
  static constexpr index_t used_depth = product::count_for(depth);
  // The filters whose sums are made together.
  static constexpr index_t together = bank.depthwise() ? bank.filters : bank.filters / bank.groups;
  using output_stage = requantiser<Integers, bank.filters, (together <= held_sums ? together : 0),
                                   pixel_step, Form.channel_step()>;

 public:
  template <class... Part>
  ETCH_NOINLINE static void run(output_for<Form, std::int16_t> output, const std::int16_t* image,
                                const std::int8_t* values, const std::int32_t* parameters,
                                unsigned char* scratch, Part... known_late) {
    const layer_part<Form> part{known_late...};
    const im2col<Integers, std::int16_t, Form> driver(part, image, scratch,
                                                      parameters + header::input_zero);
    const result_sink<Form, std::int16_t> sink{
        output, scratch_piece<std::int16_t, Form.results_offset()>(scratch)};
    if constexpr (bank.depthwise()) {
      driver.for_each_line([&](index_t y, const std::int16_t* const* rows, auto width) ETCH_LAMBDA {
        sink.take(part.place_of(y, 0), width, [&](std::int16_t* results) ETCH_LAMBDA {
          for (index_t x = 0; x < width; ++x)
            depthwise_pixel({results + x * pixel_step, parameters}, rows, x, values);
        });
      });
    } else {
      std::int16_t* const patches = scratch_piece<std::int16_t, Form.patches_offset()>(scratch);
      driver.for_each_block(copied_patches<Integers, std::int16_t, Form>{patches},
                            [&](index_t place, index_t count) ETCH_LAMBDA {
                              sink.take(place, count, [&](std::int16_t* results) ETCH_LAMBDA {
                                for (index_t group = 0; group < bank.groups; ++group)
                                  multiply_group({results, parameters}, group, count, values,
                                                 scratch);
                              });
                            });
    }
  }

 private:
  ETCH_INLINE static void multiply_group(const output_stage& stage, index_t group, index_t pixels,
                                         const std::int8_t* values, unsigned char* scratch) {
    constexpr index_t filters = bank.filters / bank.groups;
    constexpr bool is_arranged = product::keeps_order && (bank.groups == 1 || parts == 1);
    std::int16_t* const patches =
        scratch_piece<std::int16_t, Form.patches_offset()>(scratch) + group * pitch;
    std::int16_t* const inputs = is_arranged || parts == 1
                                     ? patches
                                     : scratch_piece<std::int16_t, Form.arranged_offset()>(scratch);
    std::int64_t patch_totals[parts] = {};
    for (int part = 0; part < pixels; ++part) {
      const std::int16_t* const patch = patches + part * patch_stride;
      for (index_t k = 0; low_plane != 0 && k < depth; ++k) patch_totals[part] += patch[k];
      if constexpr (!product::keeps_order) {
        product::template arrange<used_depth>(inputs, part, patch);
      } else if constexpr (!is_arranged) {
        copy_elements<Integers>(inputs + part * pitch, patch, pitch);
      }
    }
    for (index_t first = group * filters; first < (group + 1) * filters; first += held_sums) {
      const simd::weight_rows weights{values + first * pitch, pitch,
                                      min_of(held_sums, (group + 1) * filters - first)};
      if constexpr (pitch <= safe_depth && low_plane == 0) {
        std::int32_t sums[parts][held_sums];
        product::template multiply<used_depth>(sums[0], held_sums, weights, inputs);
        stage.write(sums, first, weights.count, pixels > 1);
      } else {
        std::int64_t totals[parts][held_sums] = {};
        add_in_pieces(totals, weights, inputs);
        if constexpr (low_plane != 0) {
          for (int part = 0; part < parts; ++part) {
            for (index_t at = 0; at < weights.count; ++at)
              totals[part][at] = 256 * totals[part][at] + 128 * patch_totals[part];
          }
          add_in_pieces(totals, {weights.first + low_plane, pitch, weights.count}, inputs);
        }
        stage.write(totals, first, weights.count, pixels > 1);
      }
    }
  }

  // Each piece of a deep filter sums within 32 bits, and is whole vectors on every back end.
  ETCH_INLINE static void add_in_pieces(std::int64_t (&totals)[parts][held_sums],
                                        const simd::weight_rows& weights,
                                        const std::int16_t* inputs) {
    simd::for_each_piece<used_depth, safe_depth / 64 * 64>(
        [&](index_t first, auto size) ETCH_LAMBDA {
          std::int32_t sums[parts][held_sums];
          product::template multiply<decltype(size)::value>(
              sums[0], held_sums, {weights.first + first, pitch, weights.count},
              inputs + product::position(first));
          for (int part = 0; part < parts; ++part) {
            for (index_t at = 0; at < weights.count; ++at) totals[part][at] += sums[part][at];
          }
        });
  }

  ETCH_INLINE static void depthwise_pixel(const output_stage& stage,
                                          const std::int16_t* const* rows, index_t x,
                                          const std::int8_t* values) {
    for (index_t first = 0; first < bank.filters; first += held_sums) {
      const index_t count = min_of(held_sums, bank.filters - first);
      const auto each_tap = [&](index_t at, auto body) ETCH_LAMBDA {
        for (index_t y = 0; y < row_taps; ++y) {
          const std::int16_t* const inputs =
              simd::opaque(rows[y] + x * across.stride * bank.filters + first + at);
          const std::int8_t* const weights = values + y * across.size * bank.filters + first + at;
          _Pragma("GCC unroll 5") for (index_t tap = 0; tap < across.size; ++tap)
              body(inputs + tap * across.dilation * bank.filters, weights + tap * bank.filters);
        }
      };
      std::conditional_t<low_plane == 0, std::int32_t, std::int64_t> sums[1][held_sums];
      using scalar = typename Integers::scalar;
      using V = std::conditional_t<Integers::vector::lanes == 1, typename Integers::int32s,
                                   typename Integers::vector>;
      simd::along_row<std::conditional_t<low_plane == 0, V, scalar>, scalar>(
          count, [&](auto lanes, index_t at, auto used) ETCH_LAMBDA {
            using W = decltype(lanes);
            if constexpr (low_plane == 0) {
              W sum = W::splat(0);
              each_tap(at, [&](const std::int16_t* input, const std::int8_t* weight) ETCH_LAMBDA {
                sum = simd::add_lane_products(sum, input, weight, used);
              });
              sum.store(sums[0] + at, used);
            } else {
              sums[0][at] = 0;
              each_tap(at, [&](const std::int16_t* input, const std::int8_t* weight) ETCH_LAMBDA {
                sums[0][at] += *input * (256 * *weight + weight[low_plane] + 128);
              });
            }
          });
      stage.write(sums, first, count, false);
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int16
