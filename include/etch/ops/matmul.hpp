// MatMul as ONNX and NumPy define it. Element-wise work on the result runs as its epilogue.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/kernels/matmul.hpp"
#include "etch/kernels/matrix_vector.hpp"
#include "etch/kernels/one_position.hpp"
#include "etch/ops/conv.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class Left, class Right>
struct matmul_operator : operator_defaults {
  static constexpr dims declared =
      rules::matmul(shape_of<Left>::extents, shape_of<Right>::extents).extents;
  static constexpr index_t depth = bound_of(shape_of<Right>::extents[rank_of<Right> - 2]);

  using value_type = dtype_of<Left>;
  using shape_type = shape_from<declared>;
  static constexpr int column_axis = declared.rank - 1;

  static constexpr index_t scratch(int workers) {
    const bool packs = !is_packed_operand<Right> && !is_small(workers);
    return Left::scratch(workers) + Right::scratch(workers) +
           (is_fixed<value_type> ? scratch_for<value_type>(depth * workers)
            : packs ? kernels::matmul_scratch<value_type>(depth, workers, kernels::room::least)
                    : 0);
  }
  static dims extents(const Left& left, const Right& right) {
    return rules::matmul(extents_of(left), extents_of(right)).extents;
  }
  static status check(const Left& left, const Right& right) {
    constexpr bool settled = shape_of<Left>::is_static && shape_of<Right>::is_static;
    return require(settled || rules::matmul(extents_of(left), extents_of(right)).ok);
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Left& left,
                                  const Right& right) {
    const auto rows = locate<const value_type>(context, left);
    if constexpr (is_fixed<value_type>) {
      multiply_fixed(context, rows, locate<const value_type>(context, right), epilogue);
    } else if constexpr (is_one_packed_row<typename Context::backend>()) {
      kernels::multiply_one_position<typename Context::backend, Right::panel, depth, 1,
                                     declared[column_axis]>({rows.data}, right.data, epilogue);
    } else if constexpr (is_packed_operand<Right>) {
      kernels::matmul_packed<Right::panel>(context, rows, right.data, declared[column_axis],
                                           sums_for<Context, Right::panel>(epilogue));
    } else if constexpr (is_small(Context::backend::workers)) {
      each_matrix(
          rows.data, locate<const value_type>(context, right).data,
          [&](const value_type* a, const value_type* b, index_t first_row) ETCH_LAMBDA {
            kernels::small_product<typename Context::backend, declared[batch_rank], depth,
                                   declared[column_axis],
                                   declared[column_axis] == 1 ? 1 : strides_of<Right>[column_axis]>(
                a, strides_of<Left>[batch_rank], strides_of<Left>[column_axis], b,
                strides_of<Right>[batch_rank], epilogue, first_row);
          });
    } else {
      const auto columns = locate<const value_type>(context, right);
      kernels::matmul(context, rows, columns, sums_for<Context, wide_panel>(epilogue));
    }
  }

  static constexpr bool unrolls = !is_packed_operand<Right>;

  template <class Context, class Destination>
  ETCH_INLINE static void compute_unrolled(Context& context, const Destination& destination,
                                           const Left& left, const Right& right) {
    const value_type* const rows = locate<const value_type>(context, left).data;
    const value_type* const columns = locate<const value_type>(context, right).data;
    constexpr dims to = Destination::layouts[0].strides;
    constexpr dims a = Left::layouts[0].strides;
    constexpr dims b = Right::layouts[0].strides;
    using V = row_vector<typename Context::backend, value_type, declared[1]>;
    kernels::product_in_registers<V, declared[0], depth, declared[1]>(rows, a[0], a[1], columns,
                                                                      b[0], b[1])
        .store(locate<value_type>(context, destination).data, to[0], to[1]);
  }

 private:
  template <class Context, int Panel, class Epilogue>
  ETCH_INLINE static auto sums_for(const Epilogue& epilogue) {
    constexpr index_t rows = element_count(rules::reduce(declared, only(column_axis)));
    return kernels::epilogue_for<typename Context::backend, Panel, kernels::single_run, rows,
                                 bound_of(declared[column_axis]), value_type>(epilogue);
  }

  static constexpr int batch_rank = declared.rank - 2;
  static constexpr index_t batches = element_count(rules::reduce(declared, ~all_axes(batch_rank)));

  static constexpr bool is_small([[maybe_unused]] int workers) {
    if constexpr (is_packed_operand<Right> || Left::dynamic || Right::dynamic) {
      return false;
    } else {
      const index_t columns = declared[column_axis];
      const bool worth_splitting = workers > 1 && batches > 8;
      const index_t longest = max_of(max_of(declared[batch_rank], depth), columns);
      // Beyond a few products, gathering the right operand's rows costs more than packing them.
      const bool gathers = columns > 1 && Right::layouts[0].strides[rank_of<Right> - 1] != 1;
      return !worth_splitting && (gathers ? batches == 1 && longest <= most_unrolled
                                          : longest <= kernels::small_matrix_extent);
    }
  }

  template <class Node>
  static constexpr dims strides_of =
      rules::with_inserted(Node::layouts[0].strides, all_axes(declared.rank - rank_of<Node>), 0);

  // Whether to use the GEMV kernel for packed weights. On a core with caches, a large layer does
  // better in the GEMM, which prefetches.
  template <class Backend>
  static constexpr bool is_one_packed_row() {
    if constexpr (is_packed_operand<Right> && !Left::dynamic) {
      return batches * declared[batch_rank] == 1 && depth > 0 &&
             strides_of<Left>[column_axis] == 1 &&
             (!Backend::has_caches || depth * declared[column_axis] <= 4096);
    }
    return false;
  }

  template <class Context, class Epilogue>
  ETCH_INLINE static void multiply_fixed(Context& context, const strided<const value_type>& left,
                                         const strided<const value_type>& right,
                                         const Epilogue& epilogue) {
    using backend = typename Context::backend;
    constexpr index_t tallest = bound_of(declared[batch_rank]);
    constexpr bool is_contiguous = strides_of<Left>[column_axis] == 1;
    value_type* const columns = context.template take<value_type>(depth * backend::workers);
    if constexpr (!Left::dynamic && !Right::dynamic && backend::workers == 1) {
      each_matrix(left.data, right.data,
                  [&](const value_type* a, const value_type* b, index_t first_row) ETCH_LAMBDA {
                    kernels::multiply_fixed<backend, is_contiguous, tallest, depth>(
                        {a, strides_of<Left>[column_axis], strides_of<Left>[batch_rank]}, tallest,
                        {b, strides_of<Right>[batch_rank], strides_of<Right>[column_axis]}, 0,
                        declared[column_axis], std::integral_constant<index_t, depth>{}, columns,
                        epilogue, first_row);
                  });
    } else {
      const int last = right.extents.rank - 1;
      kernels::for_each_product(
          context, left, right.extents, right.strides,
          [&](const kernels::product<value_type>& job, index_t offset, int worker) {
            kernels::multiply_fixed<
                backend, is_contiguous && !contains(Left::layouts[0].dynamic, rank_of<Left> - 1), 4,
                depth>({job.left.start, job.runs.step, job.left.step}, job.rows,
                       {right.data + offset, right.strides[last - 1], right.strides[last]},
                       job.column_begin, job.column_end, job.runs.length, columns + worker * depth,
                       epilogue, job.result_row);
          });
    }
  }

  // Calls `body(left, right, first_row)` for each pair of matrices, if all sizes are static.
  template <class Body>
  ETCH_INLINE static void each_matrix(const value_type* left, const value_type* right, Body body) {
    for (index_t batch = 0; batch < batches; ++batch) {
      index_t left_offset = 0;
      index_t right_offset = 0;
      index_t rest = batch;
      ETCH_UNROLL
      for (int axis = batch_rank - 1; axis >= 0; --axis) {
        left_offset += rest % declared[axis] * strides_of<Left>[axis];
        right_offset += rest % declared[axis] * strides_of<Right>[axis];
        rest /= declared[axis];
      }
      body(left + left_offset, right + right_offset, batch * declared[batch_rank]);
    }
  }
};

// GEMV: a product of static sizes whose result has a single row or a single column.
template <class Left, class Right>
struct vector_product : operator_defaults {
  static constexpr dims a = shape_of<Left>::extents;
  static constexpr dims b = shape_of<Right>::extents;
  static constexpr index_t depth = a[a.rank - 1];
  static constexpr index_t rows = a.rank == 1 ? 1 : a[max_of(a.rank - 2, 0)];
  static constexpr index_t columns = b.rank == 1 ? 1 : b[b.rank - 1];
  static constexpr bool applies = !Left::dynamic && !Right::dynamic && depth > 0 &&
                                  rows* columns > 0 && (rows == 1 || columns == 1) &&
                                  element_count(a) == rows * depth &&
                                  element_count(b) == columns* depth;
  static constexpr dims declared = [] {
    dims result;
    while (result.rank < max_of(a.rank, b.rank) - 2) result.push_back(1);
    if (a.rank > 1) result.push_back(rows);
    if (b.rank > 1) result.push_back(columns);
    return result;
  }();

  using value_type = dtype_of<Left>;
  using shape_type = shape_from<declared>;
  static constexpr int column_axis = declared.rank - (rows > 1 && b.rank > 1 ? 2 : 1);

  static constexpr index_t scratch(int workers) {
    return Left::scratch(workers) + Right::scratch(workers);
  }
  static dims extents(const Left& /*left*/, const Right& /*right*/) { return declared; }

  template <class Context, class Epilogue>
  ETCH_INLINE static void produce(Context& context, const Epilogue& epilogue, const Left& left,
                                  const Right& right) {
    using backend = typename Context::backend;
    constexpr dims by_left = Left::layouts[0].strides;
    constexpr dims by_right = Right::layouts[0].strides;
    constexpr index_t left_step = by_left[a.rank - 1];
    constexpr index_t right_step = by_right[max_of(b.rank - 2, 0)];
    const value_type* const first = locate<const value_type>(context, left).data;
    const value_type* const second = locate<const value_type>(context, right).data;
    if constexpr (rows > 1) {
      kernels::multiply_vector<backend, rows, depth, left_step, by_left[a.rank - 2], right_step>(
          first, second, epilogue);
    } else {
      kernels::multiply_vector<backend, columns, depth, right_step,
                               columns == 1 ? 0 : by_right[b.rank - 1], left_step>(second, first,
                                                                                   epilogue);
    }
  }

  // The dot product of two vectors has no axis for an epilogue.
  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Left& left, const Right& right) {
    produce(context, lone_result{locate<value_type>(context, destination).data}, left, right);
  }

 private:
  struct lone_result {
    value_type* place;

    [[nodiscard]] ETCH_INLINE lone_result row(index_t /*only*/) const { return *this; }
    ETCH_INLINE void put(index_t /*only*/, value_type result) const { *place = result; }
  };
};

template <class Left, class Right>
constexpr bool has_vector_product() {
  if constexpr (is_packed<std::decay_t<Right>>) {
    return false;
  } else {
    using product = vector_product<decltype(in_memory(std::declval<Left>())),
                                   decltype(in_memory(std::declval<Right>()))>;
    // Tiny matrices of floats are unrolled into the statement around them.
    return product::applies &&
           (!is_float<dtype_of<Left>> || product::declared.rank == 0 ||
            max_of(product::depth, product::rows * product::columns) > most_unrolled);
  }
}

constexpr bool can_multiply(dims left, dims right) {
  if (left.rank == 0 || right.rank == 0) return false;
  if (left.rank == 1) left = {2, {1, left[0]}};
  if (right.rank == 1) right = {2, {right[0], 1}};
  return rules::matmul(left, right).ok;
}

template <class Left, class Right>
constexpr void cannot_multiply() {
  static_assert(never<Left>,
                "etch: matmul needs the left operand's last extent to equal the right one's last "
                "but one, and the axes before the matrices to broadcast");
}

}  // namespace detail

// The right operand may also be the `quantised::filters` or `narrow::weights` of a dense layer.
template <class Left, class Right, detail::if_operands<Left> = 0>
ETCH_INLINE auto matmul(Left&& left, Right&& right) {
  if constexpr (detail::is_quantised<std::decay_t<Right>> ||
                detail::is_narrow<std::decay_t<Right>>) {
    return conv(static_cast<Left&&>(left), right);
  } else if constexpr (!detail::keeps_product_dtypes<Left, Right>()) {
    return detail::ill_formed{};
  } else if constexpr (!detail::can_multiply(shape_of<Left>::extents, shape_of<Right>::extents)) {
    detail::cannot_multiply<shape_of<Left>, shape_of<Right>>();
    return detail::ill_formed{};
  } else if constexpr (is_half<dtype_of<Left>>) {
    return cast<dtype_of<Left>>(
        matmul(cast<float>(static_cast<Left&&>(left)), cast<float>(static_cast<Right&&>(right))));
  } else if constexpr (is_complex<dtype_of<Left>> && is_fixed<real_of<dtype_of<Left>>>) {
    detail::not_defined_for<fn::multiply, dtype_of<Left>>();
    return detail::ill_formed{};
  } else if constexpr (detail::has_vector_product<Left, Right>()) {
    auto first = detail::in_memory(static_cast<Left&&>(left));
    auto second = detail::in_memory(static_cast<Right&&>(right));
    using product = detail::vector_product<decltype(first), decltype(second)>;
    return detail::computed<product, decltype(first), decltype(second)>(first, second);
  } else if constexpr (rank_of<Right> == 1) {
    return squeeze<-1>(
        matmul(static_cast<Left&&>(left), unsqueeze<1>(static_cast<Right&&>(right))));
  } else if constexpr (rank_of<Left> == 1) {
    return squeeze<-2>(
        matmul(unsqueeze<0>(static_cast<Left&&>(left)), static_cast<Right&&>(right)));
  } else {
    auto rows = detail::in_memory(static_cast<Left&&>(left));
    auto columns = detail::weights_node(static_cast<Right&&>(right));
    using matmul_operator = detail::matmul_operator<decltype(rows), decltype(columns)>;
    return detail::computed<matmul_operator, decltype(rows), decltype(columns)>(rows, columns);
  }
}

// Of two vectors. In fixed point it is exact until it is rounded, which `sum(a * b)` is not.
template <class Left, class Right, detail::if_operands<Left, Right> = 0>
ETCH_INLINE auto dot(Left&& left, Right&& right) {
  static_assert(rank_of<Left> == 1 && rank_of<Right> == 1,
                "etch: dot takes two vectors; matmul takes matrices");
  return matmul(static_cast<Left&&>(left), static_cast<Right&&>(right));
}

}  // namespace etch::ETCH_BUILD
