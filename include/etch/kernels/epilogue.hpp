// An epilogue is the element-wise work that is fused into a layer, such as its bias and activation.
// A kernel either applies it to sums that are still in registers, or leaves a block of sums in a
// buffer for it to *drain*: to finish and store.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::kernels {

// Rows and columns of a result.
struct result_block {
  index_t first_row;
  index_t rows;
  index_t row_step;
  index_t first_column;
  index_t columns;
};

// The vector in which an epilogue is computed, given sums in V. Grouped floats take up to five
// times the code of single ones, and two thirds of the time.
template <class Backend, class V, class Epilogue,
          bool Groups = std::is_same_v<V, float> && Epilogue::gains_from_groups && !spares_code>
using epilogue_vector =
    std::conditional_t<Groups, typename simd::floats_for<Backend, Groups>::type, V>;

// With WholeVectors, the block has a multiple of the lanes of V as its columns.
template <class V, bool WholeVectors, class T, class Epilogue>
ETCH_NOINLINE void drain_into(const void* epilogue, const T* buffer, index_t buffer_stride,
                              const result_block& where) {
  // Local copies, so that the compiler knows that stores cannot change them.
  const Epilogue local = *static_cast<const Epilogue*>(epilogue);
  const result_block block = where;
  for (index_t row = 0; row < block.rows; ++row, buffer += buffer_stride) {
    const auto writer = local.row(block.first_row + row * block.row_step);
    const auto put = [&](auto kind, index_t column, auto count) ETCH_LAMBDA {
      using W = decltype(kind);
      if constexpr (std::is_floating_point_v<T>) {
        writer.put(block.first_column + column, simd::load<W>(buffer + column), count);
      } else {
        writer.template write<W>(block.first_column + column, count, buffer - block.first_column);
      }
    };
    if constexpr (WholeVectors) {
      for (index_t column = 0; column < block.columns; column += simd::lanes<V>)
        put(V{}, column, simd::whole{});
    } else {
      simd::along_row<V, T>(block.columns, put);
    }
  }
}

// A type-erased epilogue, so that the loops around it are compiled once for all epilogues.
template <class T>
struct any_epilogue {
  const void* epilogue;
  void (*take)(const void*, const T*, index_t, const result_block&);

  // The buffer is readable up to a whole number of vectors.
  ETCH_INLINE void drain(const T* buffer, index_t buffer_stride, const result_block& where) const {
    take(epilogue, buffer, buffer_stride, where);
  }
};

// Columns is what the blocks are cut from, at multiples of the lanes, if that is known.
template <class V, class T, index_t Columns = 1, class Epilogue>
ETCH_INLINE any_epilogue<T> erased(const Epilogue& epilogue) {
  return {&epilogue, drain_into<V, Columns % simd::lanes<V> == 0, T, Epilogue>};
}

}  // namespace etch::ETCH_BUILD::kernels
