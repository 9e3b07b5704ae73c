// Determinants, by Gaussian elimination with partial pivoting.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// Destroys the matrix.
template <class T>
ETCH_NOINLINE T eliminate(T* matrix, index_t size) {
  T product = 1;
  for (index_t column = 0; column < size; ++column) {
    T* const top = matrix + column * size;
    T* const end = matrix + size * size;
    T* pivot = top;
    for (T* row = top + size; row != end; row += size) {
      if (simd::abs(row[column]) > simd::abs(pivot[column]) || simd::is_nan(row[column]))
        pivot = row;
    }
    for (index_t at = column; at < size; ++at) top[at] = std::exchange(pivot[at], T{top[at]});
    product *= pivot == top ? top[column] : -top[column];
    for (T* row = top + size; row != end; row += size) {
      const T factor = top[column] == 0 ? 0 : row[column] / top[column];  // 0 still spreads a NaN
      for (index_t at = column + 1; at < size; ++at) row[at] -= factor * top[at];
    }
  }
  return product;
}

}  // namespace detail

// One result for each square matrix in the last two axes. The scratch holds one of them.
template <class Output, class Matrices, index_t Bytes>
ETCH_INLINE void determinant(Output&& output, const Matrices& matrices, scratch<Bytes> space) {
  using T = dtype_of<Matrices>;
  constexpr index_t most = bound_of(shape_of<Matrices>::extents[rank_of<Matrices> - 1]);
  static_assert(Bytes >= scratch_for<T>(most * most), "etch: the scratch is too small");
  const auto fit = [](const dims& results, const dims& all) {
    return all.rank >= 2 && all[all.rank - 2] == all[all.rank - 1] &&
           element_count(results) == detail::split_at(all, all.rank - 2).outer;
  };
  detail::require_shapes(fit, output, matrices);
  detail::require_apart(output, matrices);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(matrices);
  const index_t size = from.extents[from.extents.rank - 1];
  T* const work = static_cast<T*>(space.memory);
  for (index_t at = 0; at < element_count(to.extents); ++at) {
    detail::copy_elements(work, from.data + at * size * size, size * size);
    to.data[at] = detail::eliminate(work, size);
  }
}

}  // namespace etch::ETCH_BUILD
