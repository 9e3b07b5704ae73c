// An int8 convolution: the im2col driver brings the inputs, and the weights' packing chooses the
// microkernel. Unlike a float layer, it is compiled for its own sizes, as far as those are known.
#pragma once

#include "etch/kernels/im2col/driver.hpp"
#include "etch/kernels/quantised/depthwise.hpp"
#include "etch/kernels/quantised/plan.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// Patches that the back end widens to int16 as it takes them, in the order that it likes.
template <class Integers, class Product>
struct widened_patches {
  static constexpr bool has_long_code = Product::depth > 64;

  std::int16_t* data;

  ETCH_INLINE void take_pixels(const pixel_run<std::int8_t>& run, index_t count,
                               index_t /*fewer*/) const {
    const auto take = [&](index_t row) ETCH_LAMBDA {
      take_piece<Product::depth>(row, 0, 0, run.first + row * run.step);
    };
    if constexpr (Product::depth <= 16) {
      ETCH_UNROLL
      for (index_t row = 0; row < Product::max_rows; ++row) {
        if (row < count) take(row);
      }
    } else {
      for (index_t row = 0; row < count; ++row) take(row);
    }
  }

  template <index_t Count>
  ETCH_INLINE void take_piece(index_t row, index_t /*group*/, index_t k,
                              const std::int8_t* from) const {
    Integers::template widen_piece<Product, Count>(data, row, k, from);
  }
};

// A window in the line buffer: so many pieces of so many bytes, and the step to the next pixel's.
template <index_t Pieces, index_t Piece, index_t Step>
struct window_pieces {
  static constexpr index_t pieces = Pieces;
  static constexpr index_t piece = Piece;
  static constexpr index_t step = Step;
};

// winograd.hpp defines it.
template <class Integers, const auto& Form>
struct winograd_lines;

// Form is a `layer_form<convolution_plan>`.
template <class BackendIntegers, class Packing, const auto& Form>
class convolution {
  static constexpr filter_bank bank = Form.bank;
  // A back end's vectors serve a layer whose packing has left room for them.
  using integers = std::conditional_t<BackendIntegers::microkernels::template has<Packing>,
                                      BackendIntegers, simd::portable_integers>;
  using result_type = output_of<bank.kind>;
  using output_stage =
      requantiser<bank.kind, bank.parameter_stride(), Form.pixel_step(), Form.channel_step()>;
  static constexpr bool widens_directly = Form.widens_directly() && integers::widens_pieces;
  template <index_t Filters>
  using product_type =
      product<Packing, bank.depth(), Filters, Form.patch_stride(), Form.block_rows(),
              Form.has_short_blocks(), output_stage, Form.short_block(), widens_directly>;
  using window = window_pieces<Form.row_taps(), Form.across().size * bank.channels,
                               Form.across().stride * bank.channels>;
  static constexpr bool reads_windows =
      Form.may_read_windows() &&
      integers::template reads_windows<product_type<bank.filters>, window>;

 public:
  template <class... Part>
  ETCH_NOINLINE static void run(output_for<Form, result_type> output, const std::int8_t* image,
                                const std::int8_t* values, const std::int32_t* parameters,
                                unsigned char* scratch, Part... known_late) {
    const layer_part<Form> part{known_late...};
    const im2col<integers, std::int8_t, Form> driver(part, image, scratch,
                                                     parameters + header::input_zero);
    const result_sink<Form, result_type> sink{
        output, scratch_piece<result_type, Form.results_offset()>(scratch)};
    const convolution layer(values, parameters, scratch);
    if constexpr (reads_windows) {
      layer.multiply_windows(part, image, sink);
    } else if constexpr (Form.gathers_patches()) {
      layer.multiply_blocks(driver, sink);
    } else {
      driver.for_each_line([&](index_t y, const std::int8_t* const* rows, auto width) ETCH_LAMBDA {
        const index_t lines =
            Form.lines_at_once > 1 ? min_of(Form.lines_at_once, part.lines().count - y) : 1;
        sink.take(part.place_of(y, 0), lines * width, [&](result_type* results) ETCH_LAMBDA {
          if constexpr (bank.stored == encoding::winograd) {
            winograd_lines<BackendIntegers, Form>::make(layer.stage_for(results, 0), rows, values,
                                                        layer.widened(), part, lines);
          } else {
            depthwise_line<integers, Form, output_stage>::make(
                layer.stage_for(results, 0), rows, scratch_piece<std::int8_t, 0>(scratch), values,
                width);
          }
        });
      });
    }
  }

 private:
  ETCH_INLINE convolution(const std::int8_t* values, const std::int32_t* parameters,
                          unsigned char* scratch)
      : values_(values), parameters_(parameters), scratch_(scratch) {}

  [[nodiscard]] ETCH_INLINE std::int16_t* widened() const {
    return scratch_piece<std::int16_t, Form.widened_offset()>(scratch_);
  }
  [[nodiscard]] ETCH_INLINE output_stage stage_for(result_type* results, index_t filter) const {
    return {results + filter * output_stage::column_stride, parameters_,
            parameters_ + header::size + filter};
  }

  template <class Sink>
  ETCH_INLINE void multiply_windows(const layer_part<Form>& part, const std::int8_t* image,
                                    const Sink& sink) const {
    constexpr index_t width = Form.line_width();
    // An epilogue's buffer holds a block.
    constexpr index_t most = width % 16 == 0 ? min_of(Form.block_rows(), 16) : Form.block_rows();
    auto zero = static_cast<std::int8_t>(parameters_[header::input_zero]);
    integers::prepare_row(&zero, 1);
    const std::int32_t padding = zero;
    const im2col<integers, std::int8_t, Form, true> driver(part, image, scratch_, &padding);
    driver.for_each_line(
        [&](index_t y, const std::int8_t* const* rows, auto /*width*/) ETCH_LAMBDA {
          simd::for_each_piece<width, most>([&](index_t x, auto count) ETCH_LAMBDA {
            const std::int8_t* own[window::pieces];
            for (index_t tap = 0; tap < window::pieces; ++tap)
              own[tap] = rows[tap] + x * window::step;
            sink.take(part.place_of(y, x), count, [&](result_type* results) ETCH_LAMBDA {
              using job = product<Packing, bank.depth(), bank.filters, 0, decltype(count)::value,
                                  false, output_stage>;
              integers::template multiply_windows<window>(
                  job{nullptr, nullptr, values_, nullptr, count, stage_for(results, 0)}, own);
            });
          });
        });
  }

  template <class Driver, class Sink>
  ETCH_INLINE void multiply_blocks(const Driver& driver, const Sink& sink) const {
    std::int8_t* const copies = scratch_piece<std::int8_t, Form.patches_offset()>(scratch_);
    const auto multiply = [&](index_t place, index_t count) ETCH_LAMBDA {
      sink.take(place, count,
                [&](result_type* results) ETCH_LAMBDA { multiply_groups(results, copies, count); });
    };
    if constexpr (Form.reads_directly()) {
      sink.take(0, 1, [&](result_type* results) ETCH_LAMBDA {
        multiply_groups(results, driver.first_pixel(), 1);
      });
    } else if constexpr (widens_directly) {
      driver.for_each_block(widened_patches<integers, product_type<bank.filters>>{widened()},
                            multiply);
    } else {
      driver.for_each_block(copied_patches<integers, std::int8_t, Form>{copies}, multiply);
    }
  }

  ETCH_INLINE void multiply_groups(result_type* results, const std::int8_t* patches,
                                   index_t count) const {
    constexpr index_t filters = bank.group_filters();
    constexpr index_t group_stride = bank.group_stride();
    for (index_t group = 0; group < bank.groups; ++group) {
      const auto apply = [&](auto some, index_t first, const std::int8_t* weights) ETCH_LAMBDA {
        multiply<integers, bank.stored == encoding::sparse>(product_type<decltype(some)::value>{
            patches + group * Form.padded_depth, widened(), weights, nullptr, count,
            stage_for(results, group * filters + first)});
      };
      if constexpr (bank.stored == encoding::nibbles) {
        for_each_slab(values_ + group * group_stride, apply);
      } else {
        apply(std::integral_constant<index_t, filters>{}, 0, values_ + group * group_stride);
      }
    }
  }

  // Calls `apply(filters, first, bytes)` for each slab of a group's filters, once it is expanded.
  template <class Apply>
  ETCH_INLINE void for_each_slab(const std::int8_t* nibbles, Apply apply) const {
    constexpr index_t slab = Form.slab_filters();
    constexpr index_t rest = bank.group_filters() % slab;
    constexpr index_t whole = bank.group_filters() - rest;
    std::int8_t* const expanded = scratch_piece<std::int8_t, Form.slab_offset()>(scratch_);
    const auto expand = [&](auto filters, index_t first) ETCH_LAMBDA {
      constexpr index_t bytes = Form.slab_bytes(decltype(filters)::value);
      expand_nibbles<Packing>(expanded, nibbles + first * Form.padded_depth / 2, bytes);
      apply(filters, first, expanded);
    };
    for (index_t first = 0; first < whole; first += slab)
      expand(std::integral_constant<index_t, slab>{}, first);
    if constexpr (rest > 0) expand(std::integral_constant<index_t, rest>{}, whole);
  }

  const std::int8_t* values_;
  const std::int32_t* parameters_;
  unsigned char* scratch_;
};

}  // namespace etch::ETCH_BUILD::kernels::int8
