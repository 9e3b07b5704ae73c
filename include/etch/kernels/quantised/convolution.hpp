// The product of int8 convolutions. Input is copied once into scratch, which is what lets the inner
// loops ignore padding, layout and the ends of buffers, and the output overwrite the input. Unlike
// the float product it is compiled for each layer's sizes, as far as those are known.
#pragma once

#include "etch/kernels/epilogue.hpp"
#include "etch/kernels/quantised/plan.hpp"
#include "etch/kernels/quantised/product.hpp"
#include "etch/kernels/walk.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {

// What a layer is compiled for beside its plan.
struct convolution_form : convolution_plan {
  image_strides result;  // with an epilogue, those of its buffer
  bool is_split;         // between workers
  // Whether a block is always a whole plane, and whether nothing else is left to run time either.
  [[nodiscard]] constexpr bool takes_planes() const { return !is_split && !is_bounded; }
  [[nodiscard]] constexpr bool is_fixed() const {
    return takes_planes() && geometry.ring_rows == 0 && geometry.input[0] * geometry.output[0] == 1;
  }
};

// What only the running program knows about a block: nothing, its rows, or all its geometry.
struct fixed_block {};
struct rows_block {
  const line_block& lines;
  index_t rows_before;  // the padding above line 0
  index_t height;
  index_t ring_origin;
};
struct bounded_block {
  const window_geometry& geometry;
  const line_block& lines;
  index_t result_row_stride;
};

template <class T>
struct block_epilogue {
  const any_epilogue<T>& epilogue;
  index_t first_pixel;
};

// A row of a depthwise layer, in bytes. Layers that agree share the code for it.
template <index_t Size, index_t Width, index_t Channels, index_t Stride, index_t PixelStep,
          index_t ChannelStep, index_t ParameterStride>
struct depthwise_sizes {
  static constexpr index_t size = Size;  // of a row of the line buffer
  static constexpr index_t width = Width;
  static constexpr index_t channels = Channels;
  static constexpr index_t stride = Stride;
  static constexpr index_t pixel_step = PixelStep;  // these two in the result
  static constexpr index_t channel_step = ChannelStep;
  static constexpr index_t parameter_stride = ParameterStride;
};

template <class Result, class... Arguments>
Result result_of(Result (*function)(Arguments...));

template <class BackendIntegers, class Packing, const convolution_form& Form>
class convolution {
  static constexpr const window_geometry& largest = Form.geometry;
  static constexpr filter_bank bank = Form.bank;
  static constexpr rules::window_axis deep = largest.axis[0];
  static constexpr rules::window_axis down = largest.axis[1];
  static constexpr rules::window_axis across = largest.axis[2];
  static constexpr index_t row_taps = deep.size * down.size;
  static constexpr index_t block = Form.block_rows();
  static constexpr index_t depth = bank.depth();
  static constexpr index_t padded_depth = bank.padded_depth();
  static constexpr index_t patch_stride = Form.patch_stride();
  static constexpr index_t buffered_rows = Form.buffered_rows();
  static constexpr index_t channels = largest.channels;

  // Blocks of pixels run on from line to line where memory allows, as it always does down a column.
  static constexpr bool is_column = largest.output[2] == 1;
  static constexpr index_t pixel_step =
      Form.has_epilogue ? bank.filters : Form.result.spatial[is_column ? 1 : 2];
  static constexpr bool is_flat(const index_t (&strides)[3]) {
    return (is_column && (!Form.is_bounded || largest.stood_on_end || largest.stride[2] == 0)) ||
           (!Form.is_bounded &&
            (largest.output[1] == 1 || strides[1] == largest.output[2] * strides[2]));
  }
  static constexpr bool joins_lines = (Form.has_epilogue || is_flat(Form.result.spatial)) &&
                                      (!Form.is_pointwise() || is_flat(largest.stride));
  static constexpr index_t run_pixels = largest.output[2] * (joins_lines ? largest.output[1] : 1);
  static constexpr bool is_ragged = !Form.takes_planes() || run_pixels % block != 0;

  // A back end's vectors serve a layer whose packing has left room for them.
  using integers = std::conditional_t<BackendIntegers::template multiplies<Packing>,
                                      BackendIntegers, simd::portable_integers>;
  using result_type = output_of<bank.kind>;
  using requantiser_type = requantiser<bank.kind, bank.parameter_stride(), pixel_step,
                                       Form.has_epilogue ? 1 : Form.result.channel>;
  static constexpr bool widens_directly = Form.widens_directly() && integers::widens_pieces;
  template <index_t Filters>
  using product_type =
      product<Packing, depth, Filters, patch_stride, block, is_ragged, requantiser_type,
              Form.takes_planes() ? run_pixels % block : 0, widens_directly>;
  using row_sizes =
      depthwise_sizes<buffer_row_size(largest), largest.output[2], channels, across.stride,
                      pixel_step, requantiser_type::column_stride, bank.parameter_stride()>;
  static constexpr bool slides = requantiser_type::rounds_plainly && !Form.is_bounded &&
                                 row_taps == 3 && buffered_rows == 3 && across.size == 3 &&
                                 across.dilation == 1 && integers::template slides<row_sizes>;

 public:
  using block_type =
      std::conditional_t<Form.is_bounded, bounded_block,
                         std::conditional_t<Form.is_fixed(), fixed_block, rows_block>>;
  // Where the block's first pixel goes.
  using output_type =
      std::conditional_t<Form.has_epilogue, block_epilogue<result_type>, result_type*>;

  // A fixed layer takes no `part`, which would cost its callers a word of stack even when empty.
  template <class... Part>
  ETCH_NOINLINE static void run(output_type output, const std::int8_t* image,
                                const std::int8_t* values, const std::int32_t* parameters,
                                unsigned char* scratch, Part... part) {
    const convolution layer(output, values, parameters, scratch, block_type{part...});
    if constexpr (Form.is_pointwise()) {
      layer.pointwise(image);
    } else {
      layer.windowed(image);
    }
  }

 private:
  ETCH_INLINE convolution(output_type output, const std::int8_t* values,
                          const std::int32_t* parameters, void* scratch, block_type part)
      : output_(output),
        values_(values),
        parameters_(parameters),
        scratch_(static_cast<std::int8_t*>(scratch)),
        part_(part) {}

  // Right in all but what a `rows_block` holds.
  [[nodiscard]] ETCH_INLINE const window_geometry& geometry() const {
    if constexpr (Form.is_bounded) {
      return part_.geometry;
    } else {
      return largest;
    }
  }
  static constexpr bool has_rows_block = std::is_same_v<block_type, rows_block>;
  [[nodiscard]] ETCH_INLINE index_t rows_before() const {
    if constexpr (has_rows_block) {
      return part_.rows_before;
    } else {
      return geometry().axis[1].before;
    }
  }
  // Null for a row of padding.
  [[nodiscard]] ETCH_INLINE const std::int8_t* row_of(const std::int8_t* image, index_t plane,
                                                      index_t row) const {
    if constexpr (has_rows_block) {
      if (plane < 0 || plane >= largest.input[0] || row < 0 || row >= part_.height) return nullptr;
      return image + plane * largest.stride[0] + largest.row_offset(row + part_.ring_origin);
    } else {
      return input_row(image, geometry(), plane, row);
    }
  }
  [[nodiscard]] ETCH_INLINE line_block lines() const {
    line_block all{0, 0, 0, largest.output[1], 0};
    if constexpr (!Form.takes_planes()) all = part_.lines;
    if constexpr (!Form.is_fixed()) all.plane = part_.lines.plane;
    return all;
  }
  [[nodiscard]] ETCH_INLINE auto width() const {
    if constexpr (Form.is_bounded && !is_column) {
      return geometry().output[2];
    } else {
      return std::integral_constant<index_t, largest.output[2]>{};
    }
  }
  template <class T>
  [[nodiscard]] ETCH_INLINE T* scratch_at(index_t offset) const {
    return static_cast<T*>(static_cast<void*>(scratch_ + offset));
  }
  [[nodiscard]] ETCH_INLINE std::int8_t* patches() const {
    return scratch_ + std::integral_constant<index_t, Form.patches_offset()>::value;
  }
  [[nodiscard]] ETCH_INLINE std::int16_t* widened() const {
    return scratch_at<std::int16_t>(std::integral_constant<index_t, Form.widened_offset()>::value);
  }

  // A pixel of the block, as `finish` takes it.
  [[nodiscard]] ETCH_INLINE index_t place_of(index_t line, index_t pixel) const {
    if constexpr (Form.has_epilogue) {
      return line * width() + pixel;
    } else if constexpr (Form.is_bounded) {
      return line * part_.result_row_stride + pixel * pixel_step;
    } else {
      return line * Form.result.spatial[1] + pixel * pixel_step;
    }
  }

  // `compute(to)` stores the results of `count` pixels, from `place` on.
  template <class Compute>
  ETCH_INLINE void finish(index_t place, [[maybe_unused]] index_t count, Compute compute) const {
    if constexpr (Form.has_epilogue) {
      constexpr index_t offset = Form.results_offset();
      compute(scratch_at<result_type>(offset));
      output_.epilogue.drain(scratch_at<result_type>(offset), bank.filters,
                             {output_.first_pixel + place, count, 1, 0, bank.filters});
    } else {
      compute(output_ + place);
    }
  }

  ETCH_INLINE void multiply_block(index_t place, const std::int8_t* from, index_t count) const {
    constexpr index_t filters = bank.group_filters();
    constexpr index_t group_stride = bank.group_stride();
    finish(place, count, [&](result_type* results) ETCH_LAMBDA {
      for (index_t group = 0; group < bank.groups; ++group) {
        const auto apply = [&](auto some, index_t first, const std::int8_t* weights) ETCH_LAMBDA {
          const index_t column = group * filters + first;
          const requantiser_type to{results + column * requantiser_type::column_stride, parameters_,
                                    parameters_ + header::size + column};
          multiply<integers, bank.stored == encoding::sparse>(product_type<decltype(some)::value>{
              from + group * padded_depth, widened(), weights, nullptr, count, to});
        };
        if constexpr (bank.stored == encoding::nibbles) {
          for_each_slab(values_ + group * group_stride, apply);
        } else {
          apply(std::integral_constant<index_t, filters>{}, 0, values_ + group * group_stride);
        }
      }
    });
  }

  // Calls `apply(filters, first, bytes)` for each slab of a group's filters, once it is expanded.
  template <class Apply>
  ETCH_INLINE void for_each_slab(const std::int8_t* nibbles, Apply apply) const {
    constexpr index_t slab = Form.slab_filters();
    constexpr index_t rest = bank.group_filters() % slab;
    constexpr index_t whole = bank.group_filters() - rest;
    constexpr index_t offset = Form.slab_offset();
    const auto expand = [&](auto filters, index_t first) ETCH_LAMBDA {
      constexpr index_t bytes = Form.slab_bytes(decltype(filters)::value);
      expand_nibbles(scratch_ + offset, nibbles + first * padded_depth / 2, bytes);
      apply(filters, first, scratch_ + offset);
    };
    for (index_t first = 0; first < whole; first += slab)
      expand(std::integral_constant<index_t, slab>{}, first);
    if constexpr (rest > 0) expand(std::integral_constant<index_t, rest>{}, whole);
  }

  ETCH_INLINE void pointwise(const std::int8_t* image) const {
    const window_geometry& g = geometry();
    const line_block part = lines();
    const std::int8_t* const start = image + part.plane * g.stride[0] + part.first * g.stride[1];
    if constexpr (Form.reads_directly()) return multiply_block(0, start, 1);
    const index_t step = g.stride[is_column ? 1 : 2];
    const index_t pixels = width() * (joins_lines ? part.count : 1);
    const std::int8_t* const end = start + max_of(g.stride[1], 0) * (part.count - 1) +
                                   max_of(g.stride[2], 0) * (width() - 1) + channels;
    const index_t blocks = ceil_div(pixels, block);
    for (index_t line = 0; line < (joins_lines ? 1 : part.count); ++line) {
      for (index_t each = 0; each < blocks; ++each) {
        const index_t first = (bank.filters > channels ? blocks - 1 - each : each) * block;
        const index_t count = min_of(block, pixels - first);
        const std::int8_t* const from = start + line * g.stride[1] + first * step;
        if constexpr (widens_directly) {
          widen_pixels(from, step, is_ragged ? count : block);
        } else if (g.channel_stride != 1 || (step != channels && block > 1) ||
                   depth != padded_depth) {
          for (index_t row = 0; row < count; ++row)
            gather_pixel(patches() + row * patch_stride, from + row * step, end);
        } else if (!is_ragged || count == block) {
          copy<integers>(patches(), from, block * channels);
        } else {
          copy<integers>(patches(), from, pixels % block * channels);
        }
        multiply_block(place_of(line, first), patches(), count);
      }
    }
  }

  ETCH_INLINE void widen_pixels(const std::int8_t* from, index_t step, index_t count) const {
    const auto widen = [&](index_t row) ETCH_LAMBDA {
      integers::template widen_piece<block, depth>(widened(), row, 0, from + row * step);
    };
    if constexpr (depth <= 16) {
      ETCH_UNROLL
      for (index_t row = 0; row < block; ++row) {
        if (row < count) widen(row);
      }
    } else {
      for (index_t row = 0; row < count; ++row) widen(row);
    }
  }

  ETCH_INLINE void gather_pixel(std::int8_t* to, const std::int8_t* from,
                                const std::int8_t* end) const {
    const index_t stride = geometry().channel_stride;
    for (index_t group = 0; group < bank.groups; ++group, to += padded_depth) {
      const std::int8_t* const own = from + group * depth * stride;
      if (stride != 1) {
        for (index_t k = 0; k < depth; ++k) to[k] = own[k * stride];
      } else if (end - own >= round_up(depth, integers::chunk)) {
        copy_loosely<integers>(to, own, depth);
      } else {
        copy<integers>(to, own, depth);
      }
    }
  }

  ETCH_INLINE void copy_pixels(std::int8_t* to, const std::int8_t* from, index_t count) const {
    const index_t channel_stride = geometry().channel_stride;
    const index_t pixel_stride = geometry().stride[2];
    if (largest.input[2] == 1 && Form.is_bounded && count > 0) count = 1;
    if (channel_stride == 1 && (pixel_stride == channels || count == 1)) {
      copy<integers>(to, from, count * channels);
    } else if (channel_stride == 1) {
      for (index_t x = 0; x < count; ++x)
        copy<integers>(to + x * channels, from + x * pixel_stride, channels);
    } else {
      for (index_t channel = 0; channel < channels; ++channel) {
        for (index_t x = 0; x < count; ++x)
          to[x * channels + channel] = from[x * pixel_stride + channel * channel_stride];
      }
    }
  }

  [[nodiscard]] ETCH_INLINE std::int8_t* buffer_row(index_t index) const {
    return scratch_ + static_cast<index_t>(static_cast<std::size_t>(index) % buffered_rows) *
                          buffer_row_size(geometry());
  }

  ETCH_INLINE void windowed(const std::int8_t* image) const {
    const line_block part = lines();
    const index_t front = part.plane * deep.stride - geometry().axis[0].before;
    const index_t first_row = part.first * down.stride - rows_before();
    const auto take = [&](index_t slot, index_t plane, index_t row) ETCH_LAMBDA {
      load_row(buffer_row(slot), row_of(image, front + plane, first_row + row), geometry(),
               parameters_[header::input_zero],
               [&](std::int8_t* to, const std::int8_t* from, index_t count)
                   ETCH_LAMBDA { copy_pixels(to, from, count); });
    };
    pad_row_ends(scratch_, geometry(), buffered_rows, parameters_[header::input_zero]);
    [[maybe_unused]] index_t taken = 0;
    [[maybe_unused]] index_t gathered = 0;
    [[maybe_unused]] index_t pending = 0;
    for (index_t y = 0; y < part.count; ++y) {
      const index_t top = y * down.stride;
      const std::int8_t* taps[row_taps];
      if constexpr (Form.reuses_rows()) {
        for (taken = max_of(taken, top); taken < top + buffered_rows; ++taken)
          take(taken, 0, taken);
        for (index_t tap = 0; tap < row_taps; ++tap)
          taps[tap] = buffer_row(top + tap * down.dilation);
      } else {
        for (index_t tap = 0; tap < row_taps; ++tap) {
          take(tap, tap / down.size * deep.dilation, top + tap % down.size * down.dilation);
          taps[tap] = buffer_row(tap);
        }
      }
      if constexpr (bank.depthwise()) {
        finish(place_of(y, 0), width(), [&](result_type* results) ETCH_LAMBDA {
          const requantiser_type to{results, parameters_, parameters_ + header::size};
          if constexpr (slides) {
            const index_t slot = (taps[0] - scratch_) / row_sizes::size;
            integers::template slide_3x3<row_sizes>(to, scratch_, values_, slot);
          } else {
            depthwise_row(to, taps, values_, width());
          }
        });
      } else {
        for (index_t x = 0; x < width(); ++x) {
          if (gathered == 0) pending = place_of(y, x);
          gather_window(gathered, taps, x * across.stride * channels);
          const bool ends_run = x + 1 == width() && (!joins_lines || y + 1 == part.count);
          if (++gathered < block && (!is_ragged || !ends_run)) continue;
          multiply_block(pending, patches(), gathered);
          gathered = 0;
        }
      }
    }
  }

  // Writes in rising order, so each loose copy's overshoot is replaced by the next.
  ETCH_INLINE void gather_window(index_t row, const std::int8_t* const* rows,
                                 index_t offset) const {
    constexpr bool joined = bank.groups == 1 && across.dilation == 1;
    constexpr index_t pieces = joined ? 1 : across.size;
    constexpr index_t piece = bank.channels * across.size / pieces;
    for (index_t group = 0; group < bank.groups; ++group) {
      const auto gather = [&](index_t tap) ETCH_LAMBDA {
        for (index_t at = 0; at < pieces; ++at) {
          const std::int8_t* const from =
              rows[tap] + offset + group * bank.channels + at * across.dilation * channels;
          const index_t k = (tap * pieces + at) * piece;
          if constexpr (widens_directly) {
            integers::template widen_piece<block, piece>(widened(), row, k, from);
          } else {
            copy_loosely<integers>(patches() + row * patch_stride + group * padded_depth + k, from,
                                   piece);
          }
        }
      };
      if constexpr (widens_directly && depth > 64) {
        for (index_t tap = 0; tap < row_taps; ++tap) gather(tap);
      } else {
        ETCH_UNROLL
        for (index_t tap = 0; tap < row_taps; ++tap) gather(tap);
      }
    }
  }

  template <class Width>
  ETCH_NOINLINE static void depthwise_row(const requantiser_type to,
                                          const std::int8_t* const* buffered,
                                          const std::int8_t* values, const Width width) {
    using W = decltype(result_of(integers::multiply_add));
    const std::int8_t* rows[row_taps];
    for (index_t tap = 0; tap < row_taps; ++tap) rows[tap] = buffered[tap];
    constexpr index_t panel = bank.tile.lanes;
    // A small window's weights are widened once for the row; a large one's would fill the stack.
    constexpr bool holds_weights =
        bank.taps <= 25 && largest.output[2] > 1 && !std::is_pointer_v<typename integers::factor>;
    for (index_t first = 0; first < channels; first += W::lanes) {
      const index_t lane = first % panel;
      const std::int8_t* const weights = values + (first - lane) * bank.taps + lane;
      typename integers::factor held[holds_weights ? bank.taps : 1];
      if constexpr (holds_weights) {
        ETCH_UNROLL
        for (index_t tap = 0; tap < bank.taps; ++tap) {
          held[tap] = integers::factor_at(weights + tap * panel);
        }
      }
      auto columns = to.template at<W>(first, channels);
      W bias = to.template bias<W>(first);
      for (index_t x = 0; x < width; ++x) {
        W sums = bias;
        const index_t offset = x * across.stride * channels + first;
        for_each_tap(rows, offset, [&](index_t tap, const std::int8_t* inputs) ETCH_LAMBDA {
          if constexpr (holds_weights) {
            sums = integers::multiply_add(sums, inputs, held[tap]);
          } else {
            sums = integers::multiply_add(sums, inputs, integers::factor_at(weights + tap * panel));
          }
        });
        if (to.asymmetric()) {
          W total = W::splat(0);
          for_each_tap(rows, offset, [&](index_t /*tap*/, const std::int8_t* inputs) ETCH_LAMBDA {
            total = total + W::widen(inputs);
          });
          sums = sums + columns.correction(total);
        }
        columns.write(x, sums);
      }
    }
  }

  template <class Body>
  ETCH_INLINE static void for_each_tap(const std::int8_t* const* rows, index_t offset, Body body) {
    const auto along = [&](index_t y) ETCH_LAMBDA {
      const std::int8_t* const first = detail::opaque(rows[y] + offset);
      ETCH_UNROLL
      for (index_t x = 0; x < across.size; ++x) {
        body(y * across.size + x, first + x * across.dilation * channels);
      }
    };
    if constexpr (bank.taps <= 25) {
      ETCH_UNROLL
      for (index_t y = 0; y < row_taps; ++y) along(y);
    } else {
      for (index_t y = 0; y < row_taps; ++y) along(y);
    }
  }

  output_type output_;
  const std::int8_t* values_;
  const std::int32_t* parameters_;
  std::int8_t* scratch_;
  block_type part_;
};

}  // namespace etch::ETCH_BUILD::kernels::int8
