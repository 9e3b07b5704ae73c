// The part of a layer that one call of its kernel makes, and where the results go. A kernel is
// compiled for its layer's sizes. These classes hide which of them are left to run time.
#pragma once

#include "etch/kernels/epilogue.hpp"
#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/walk.hpp"

namespace etch::ETCH_BUILD::kernels {

// What only the running program knows about a call: nothing, its rows, or all its geometry.
struct fixed_part {};
struct rows_part {
  const line_block& lines;
  index_t rows_before;  // the padding above line 0
  index_t height;
  index_t ring_origin;
};
struct bounded_part {
  const window_geometry& geometry;
  const line_block& lines;
  index_t result_row_stride;
};

// Form is a `layer_form`.
template <const auto& Form>
class layer_part {
  static constexpr const window_geometry& largest = Form.geometry;
  static constexpr bool has_own_rows = !Form.is_bounded && !Form.is_fixed();

 public:
  using known_late = std::conditional_t<Form.is_bounded, bounded_part,
                                        std::conditional_t<has_own_rows, rows_part, fixed_part>>;

  ETCH_INLINE explicit layer_part(known_late part = {}) : part_(part) {}

  // With a `rows_part`, its padding above, its height and its ring's origin are not the call's.
  [[nodiscard]] ETCH_INLINE const window_geometry& geometry() const {
    if constexpr (Form.is_bounded) {
      return part_.geometry;
    } else {
      return largest;
    }
  }
  [[nodiscard]] ETCH_INLINE index_t rows_before() const {
    if constexpr (has_own_rows) {
      return part_.rows_before;
    } else {
      return geometry().axis[1].before;
    }
  }
  // Null for a row of padding.
  template <class T>
  [[nodiscard]] ETCH_INLINE const T* row_of(const T* image, index_t plane, index_t row) const {
    if constexpr (has_own_rows) {
      if (plane < 0 || plane >= largest.input[0] || row < 0 || row >= part_.height) return nullptr;
      return image + plane * largest.stride[0] + largest.row_offset(row + part_.ring_origin);
    } else {
      return input_row(image, geometry(), plane, row);
    }
  }
  // How many rows from this one on follow each other in memory, until the image or its ring ends.
  [[nodiscard]] ETCH_INLINE index_t rows_together(index_t row) const {
    index_t height = geometry().input[1];
    index_t origin = geometry().ring_origin;
    if constexpr (has_own_rows) {
      height = part_.height;
      origin = part_.ring_origin;
    }
    const index_t ring = largest.ring_rows == 0 ? 0 : geometry().ring_rows;
    return ring == 0 ? height - row : min_of(height - row, ring - (row + origin) % ring);
  }
  [[nodiscard]] ETCH_INLINE line_block lines() const {
    line_block all{0, 0, 0, largest.output[1], 0};
    if constexpr (!Form.takes_planes()) all = part_.lines;
    if constexpr (!Form.is_fixed()) all.plane = part_.lines.plane;
    return all;
  }
  [[nodiscard]] ETCH_INLINE auto width() const {
    if constexpr (Form.is_bounded && !Form.is_column()) {
      return geometry().output[2];
    } else {
      return std::integral_constant<index_t, largest.output[2]>{};
    }
  }

  // Where a pixel's results go, as `result_sink::take` wants it.
  [[nodiscard]] ETCH_INLINE index_t place_of(index_t line, index_t pixel) const {
    constexpr index_t pixel_step = Form.pixel_step();
    if constexpr (Form.has_epilogue) {
      return line * width() + pixel;
    } else if constexpr (Form.is_bounded) {
      return line * part_.result_row_stride + pixel * pixel_step;
    } else {
      return line * Form.result.spatial[1] + pixel * pixel_step;
    }
  }

 private:
  known_late part_;
};

template <class T>
struct block_epilogue {
  const any_epilogue<T>& epilogue;
  index_t first_pixel;
};

// Where the results of a call's first pixel go.
template <const auto& Form, class T>
using output_for = std::conditional_t<Form.has_epilogue, block_epilogue<T>, T*>;

// Takes results straight to their places or, through `buffer`, to the epilogue.
template <const auto& Form, class T>
struct result_sink {
  output_for<Form, T> output;
  T* buffer;

  // `compute(to)` stores the results of `count` pixels, from `place` on.
  template <class Compute>
  ETCH_INLINE void take(index_t place, [[maybe_unused]] index_t count, Compute compute) const {
    if constexpr (Form.has_epilogue) {
      compute(buffer);
      output.epilogue.drain(buffer, Form.filters,
                            {output.first_pixel + place, count, 1, 0, Form.filters});
    } else {
      compute(output + place);
    }
  }
};

// The piece of a worker's scratch that starts Offset bytes in.
template <class T, index_t Offset>
ETCH_INLINE T* scratch_piece(unsigned char* scratch) {
  return static_cast<T*>(static_cast<void*>(scratch + Offset));
}

}  // namespace etch::ETCH_BUILD::kernels
