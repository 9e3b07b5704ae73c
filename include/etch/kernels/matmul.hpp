// Batched float matmul: loops over the broadcast batch axes, packs a right operand that needs it,
// and calls the GEMM.
#pragma once

#include "etch/expr/computed.hpp"
#include "etch/kernels/gemm.hpp"
#include "etch/simd/transpose.hpp"

namespace etch::ETCH_BUILD::kernels {

// The scratch for a right operand that is not packed: one panel per worker. With room for four, the
// left operand is read less often.
template <class T>
constexpr index_t matmul_scratch(index_t depth, int workers, room given) {
  return scratch_for<T>(depth * wide_panel * (given == room::ample_with_caches ? 4 : 1) * workers);
}

// Rows of the left operand that share one right matrix and can be summed as one product.
struct matrix_batches {
  dims extents;
  dims left_strides;
  dims right_strides;
  index_t rows;
  index_t row_stride;
};

template <class T>
matrix_batches batches_of(const detail::strided<const T>& left, dims right_extents,
                          const dims& right_strides) {
  const int last = left.extents.rank - 1;
  dims left_extents = left.extents;
  left_extents.rank -= 2;
  right_extents.rank -= 2;
  matrix_batches batches{rules::broadcast(left_extents, right_extents).extents,
                         {},
                         {},
                         left.extents[last - 1],
                         left.strides[last - 1]};
  batches.left_strides =
      rules::stretched_layout({left.strides}, left_extents, batches.extents, 0).strides;
  batches.right_strides =
      rules::stretched_layout({right_strides}, right_extents, batches.extents, 0).strides;
  for (int axis = batches.extents.rank - 1; axis >= 0; --axis, --batches.extents.rank) {
    if (batches.extents[axis] == 1) continue;
    if (batches.right_strides[axis] != 0) break;
    if (batches.rows == 1) batches.row_stride = batches.left_strides[axis];
    if (batches.left_strides[axis] != batches.row_stride * batches.rows) break;
    batches.rows *= batches.extents[axis];
  }
  return batches;
}

// Calls `each(job, right_offset, worker)` for shares of the work that together make the product.
template <class Context, class T, class Each>
ETCH_INLINE void for_each_product(const Context& context, const detail::strided<const T>& left,
                                  const dims& right_extents, const dims& right_strides, Each each) {
  const matrix_batches batches = batches_of(left, right_extents, right_strides);
  const index_t depth = left.extents[left.extents.rank - 1];
  const index_t columns = right_extents[right_extents.rank - 1];
  const index_t count = element_count(batches.extents);
  const bool by_columns = count == 1 && columns > column_share && columns >= batches.rows;
  const index_t units = by_columns ? ceil_div(columns, column_share) : count * batches.rows;
  const float work = static_cast<float>(count * batches.rows) * static_cast<float>(depth * columns);

  context.split(units, work, [&](int worker, index_t begin, index_t end) {
    product<T> job{};
    job.runs.length = depth;
    job.runs.step = left.strides[left.extents.rank - 1];
    job.column_begin = by_columns ? begin * column_share : 0;
    job.column_end = by_columns ? min_of(end * column_share, columns) : columns;
    const index_t last_row = by_columns ? batches.rows : end;
    for (index_t row = by_columns ? 0 : begin; row < last_row; row += job.rows) {
      index_t left_offset = row % batches.rows * batches.row_stride;
      index_t right_offset = 0;
      index_t batch = row / batches.rows;
      for (int axis = batches.extents.rank - 1; axis >= 0; batch /= batches.extents[axis--]) {
        left_offset += batch % batches.extents[axis] * batches.left_strides[axis];
        right_offset += batch % batches.extents[axis] * batches.right_strides[axis];
      }
      job.rows = min_of(batches.rows - row % batches.rows, last_row - row);
      job.left = {left.data + left_offset, job.rows, batches.row_stride, 0};
      job.result_row = row;
      each(job, right_offset, worker);
    }
  });
}

template <int Panel, class Context, class T>
ETCH_NOINLINE void matmul_packed(const Context& context, const detail::strided<const T>& left,
                                 const T* right, index_t columns,
                                 const product_epilogue<T>& epilogue) {
  const index_t depth = left.extents[left.extents.rank - 1];
  for_each_product(context, left, dims{2, {depth, columns}}, dims{2, {}},
                   [&](product<T> job, index_t /*right_offset*/, int /*worker*/) {
                     job.right = {right, Panel, depth * Panel, round_up(columns, Panel)};
                     multiply<typename Context::backend, Panel>(job, epilogue);
                   });
}

template <class V, class T>
ETCH_NOINLINE void pack_matrix(T* to, const T* from, index_t depth, index_t columns,
                               index_t depth_stride, index_t column_stride) {
  for (index_t first = 0; first < columns; first += wide_panel, to += depth * wide_panel) {
    const index_t width = min_of(wide_panel, columns - first);
    const T* const panel = from + first * column_stride;
    if (width < wide_panel)
      __builtin_memset(to, 0, static_cast<std::size_t>(depth * wide_panel) * sizeof(T));
    if (width == wide_panel && column_stride == 1) {
      for (index_t k = 0; k < depth; ++k)
        __builtin_memcpy(to + k * wide_panel, panel + k * depth_stride, wide_panel * sizeof(T));
    } else {
      simd::copy_matrix<V>(to, wide_panel, panel, depth_stride, column_stride, depth, width);
    }
  }
}

template <class Context, class T>
ETCH_NOINLINE void matmul(Context context, const detail::strided<const T>& left,
                          const detail::strided<const T>& right,
                          const product_epilogue<T>& epilogue) {
  using backend = typename Context::backend;
  constexpr index_t lanes = simd::lanes<simd::sum_vector_of<backend, T>>;
  constexpr index_t first_level_cache = 16 * 1024;
  const int last = right.extents.rank - 1;
  const index_t depth = right.extents[last - 1];
  const index_t columns = right.extents[last];
  const index_t depth_stride = right.strides[last - 1];
  const index_t column_stride = right.strides[last];
  const index_t panels =
      context.scratch_left >= matmul_scratch<T>(depth, backend::workers, room::ample_with_caches)
          ? 4
          : 1;
  T* const space = context.template take<T>(depth * wide_panel * panels * backend::workers);

  for_each_product(
      context, left, right.extents, right.strides,
      [&](product<T> job, index_t right_offset, int worker) {
        const T* const matrix = right.data + right_offset;
        const index_t end = job.column_end;
        const bool little_reuse = job.rows <= 2 * backend::tile_rows ||
                                  depth * depth_stride * index_t{sizeof(T)} <= first_level_cache;
        if (column_stride == 1 && little_reuse) {
          job.right = {matrix, depth_stride, wide_panel, columns};
          job.column_end = end / lanes * lanes;
          multiply<backend, wide_panel>(job, epilogue);
          job.column_begin = job.column_end;
        }
        T* const block = space + worker * depth * wide_panel * panels;
        for (index_t first = job.column_begin; first < end; first += panels * wide_panel) {
          const index_t width = min_of(panels * wide_panel, end - first);
          pack_matrix<simd::vector_of<backend, T>>(block, matrix + first * column_stride, depth,
                                                   width, depth_stride, column_stride);
          job.right = {block, wide_panel, depth * wide_panel, round_up(width, wide_panel)};
          job.column_begin = 0;
          job.column_end = width;
          job.result_column = first;
          multiply<backend, wide_panel>(job, epilogue);
        }
      });
}

}  // namespace etch::ETCH_BUILD::kernels
