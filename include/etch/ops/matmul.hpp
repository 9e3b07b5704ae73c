// MatMul as ONNX and NumPy define it. Element-wise work on the result runs as its epilogue.
#pragma once

#include "etch/kernels/matmul.hpp"
#include "etch/kernels/small_product.hpp"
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
           (packs ? kernels::matmul_scratch<value_type>(depth, workers, kernels::room::least) : 0);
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
    if constexpr (is_packed_operand<Right>) {
      kernels::matmul_packed<Right::panel>(context, rows, right.data, declared[column_axis],
                                           sums_for<Context, Right::panel>(epilogue));
    } else if constexpr (is_small(Context::backend::workers)) {
      multiply_small<typename Context::backend>(
          rows.data, locate<const value_type>(context, right).data, epilogue);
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

  template <class Backend, class Epilogue>
  ETCH_INLINE static void multiply_small(const value_type* left, const value_type* right,
                                         const Epilogue& epilogue) {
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
      kernels::small_product<Backend, declared[batch_rank], depth, declared[column_axis],
                             declared[column_axis] == 1 ? 1 : strides_of<Right>[column_axis]>(
          left + left_offset, strides_of<Left>[batch_rank], strides_of<Left>[column_axis],
          right + right_offset, strides_of<Right>[batch_rank], epilogue,
          batch * declared[batch_rank]);
    }
  }
};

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

}  // namespace etch::ETCH_BUILD
