// An epilogue is the element-wise work on a layer's result. A kernel either applies it to sums that
// are still in registers, or leaves a block of sums in a buffer for it to drain.
#pragma once

#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::kernels {

// Rows and columns of a result.
struct result_block {
  index_t first_row;
  index_t rows;
  index_t row_step;
  index_t first_column;
  index_t columns;
};

template <class V, class T, class Epilogue>
ETCH_NOINLINE void drain_into(const void* epilogue, const T* buffer, index_t buffer_stride,
                              const result_block& where) {
  // Copies, which the stores cannot be taken to change.
  const Epilogue local = *static_cast<const Epilogue*>(epilogue);
  const result_block block = where;
  for (index_t row = 0; row < block.rows; ++row, buffer += buffer_stride) {
    const auto writer = local.row(block.first_row + row * block.row_step);
    simd::for_each_vector<V>(block.columns, [&](index_t column, auto count) ETCH_LAMBDA {
      if constexpr (std::is_floating_point_v<T>) {
        writer.put(block.first_column + column, simd::load<V>(buffer + column), count);
      } else {
        writer.template write<V>(block.first_column + column, count, buffer - block.first_column);
      }
    });
  }
}

// An epilogue without its type, so that the loops around it are compiled once for all epilogues.
template <class T>
struct any_epilogue {
  const void* epilogue;
  void (*take)(const void*, const T*, index_t, const result_block&);

  // The buffer is readable up to a whole number of vectors.
  ETCH_INLINE void drain(const T* buffer, index_t buffer_stride, const result_block& where) const {
    take(epilogue, buffer, buffer_stride, where);
  }
};

template <class V, class T, class Epilogue>
ETCH_INLINE any_epilogue<T> erased(const Epilogue& epilogue) {
  return {&epilogue, drain_into<V, T, Epilogue>};
}

}  // namespace etch::ETCH_BUILD::kernels
