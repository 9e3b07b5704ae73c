// MatMul of two computed tensors, normalisation and Resize in integers. They write to
// row-major destinations, which must not overlap their operands unless it says so.
#pragma once

#include "etch/kernels/quantised/layer_norm.hpp"
#include "etch/kernels/quantised/packed_matmul.hpp"
#include "etch/kernels/quantised/pooling.hpp"
#include "etch/kernels/quantised/resize.hpp"
#include "etch/ops/quantised/operands.hpp"
#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD::quantised {

// Enough for any back end, and for Backend to take the product through its int8 microkernel.
template <class Backend = simd::native>
constexpr index_t matmul_scratch(index_t depth, index_t columns) {
  return max_of(kernels::int8::matmul_sizes{1, depth, columns}.scratch(),
                kernels::int8::packed_matmul_plan(Backend::integers::packing::tile, depth, columns)
                    .scratch());
}

// The int8 operands have the result's rank and any strides. Their leading axes broadcast.
template <class Backend = simd::native, class Output, class Left, class Right, index_t Bytes>
void matmul(Output&& output, const Left& left, const Right& right, const matrix_product& terms,
            scratch<Bytes> space) {
  constexpr int down = rank_of<Output> - 2;
  constexpr int across = down + 1;
  static_assert(down >= 0 && rank_of<Left> == down + 2 && rank_of<Right> == down + 2,
                "etch: quantised::matmul takes tensors of one rank, which is at least 2");
  static_assert(detail::are_bytes<Output, Left, Right>());
  constexpr index_t depth = shape_of<Right>::extents[down];
  constexpr kernels::int8::matmul_sizes largest{1, bound_of(depth),
                                                bound_of(shape_of<Right>::extents[across])};
  static_assert(Bytes >= largest.scratch(), "etch: the scratch is too small");
  constexpr index_t piece = is_bounded(depth) ? min_of(largest.pitch(), 32) : largest.pitch();

  auto result = detail::dense_output(output);
  const auto a = detail::strided_span_of<const std::int8_t>(left);
  const auto b = detail::strided_span_of<const std::int8_t>(right);
  const auto fit = [](const dims& product, const dims& first, const dims& second) {
    const rules::outcome expected = rules::matmul(first, second);
    return expected.ok && expected.extents == product;
  };
  detail::require_shapes(fit, output, left, right);
  if (!terms.result.is_fine()) fault(status::invalid_value);
  if (detail::overlaps(result, detail::first_element(a), detail::first_element(b)))
    fault(status::invalid_value);
  if (element_count(result.extents) == 0) return;
  const kernels::int8::matmul_sizes sizes{a.extents[down], a.extents[across], b.extents[across]};
  dims position{across + 1};
  const auto matrix_of = [&](const detail::strided<const std::int8_t>& all) {
    const std::int8_t* data = all.data;
    for (int axis = 0; axis < down; ++axis)
      data += all.extents[axis] == 1 ? 0 : position[axis] * all.strides[axis];
    return kernels::int8::matrix{data, all.strides[down], all.strides[across]};
  };
  constexpr dims batch_axes = row_major_order::of(down);
  using integers = typename Backend::integers;
  using left_node = detail::node_of<const Left&>;
  using right_node = detail::node_of<const Right&>;
  constexpr dims left_strides = left_node::layouts[0].strides;
  constexpr dims right_strides = right_node::layouts[0].strides;
  constexpr index_t rows = shape_of<Left>::extents[down];
  constexpr kernels::int8::packed_matmul_plan packed(integers::packing::tile, largest.depth,
                                                     largest.columns);
  constexpr bool packs = !left_node::dynamic && !right_node::dynamic && depth > 0 &&
                         largest.columns > 0 && rows >= packed.fewest_rows &&
                         Bytes >= packed.scratch() && left_strides[down] >= 0 &&
                         left_strides[across] >= 0;
  do {
    if constexpr (packs) {
      using kernels::int8::fixed_matrix;
      kernels::int8::packed_matmul<
          integers, fixed_matrix<rows, depth, left_strides[down], left_strides[across]>,
          fixed_matrix<depth, largest.columns, right_strides[down], right_strides[across]>>::
          run(result.data, matrix_of(a).data, matrix_of(b).data, terms, space.memory);
    } else if constexpr (rows == 1 && right_strides[across] == 1 &&
                         !contains(right_node::layouts[0].dynamic, across)) {
      kernels::int8::multiply_row<integers>(result.data, matrix_of(a), matrix_of(b), sizes, terms);
    } else {
      kernels::int8::multiply_matrices<integers, largest.pitch(), piece>(
          result.data, matrix_of(a), matrix_of(b), sizes, terms, space.memory);
    }
    result.data += sizes.rows * sizes.columns;
  } while (detail::advance(position, result.extents, batch_axes));
}

// Along the last axis, of int8 or int16. `gains` and `offsets` have what `terms.gain` and
// `terms.offset` give for each position or, if there are fewer, for equal runs of positions. With
// two axes they have such a list for each group, which is the input's last axis but one. The output
// may be the input itself.
template <class Backend = simd::native, class Output, class Input, class Gains, class Offsets>
void layer_norm(Output&& output, const Input& input, const Gains& gains, const Offsets& offsets,
                const normalisation& terms) {
  constexpr index_t length = shape_of<Input>::extents[rank_of<Input> - 1];
  constexpr index_t gain_count = shape_of<Gains>::extents[rank_of<Gains> - 1];
  constexpr index_t groups = shape_of<Gains>::capacity / max_of(gain_count, 1);
  static_assert(detail::is_stored<dtype_of<Output>> && detail::is_stored<dtype_of<Input>>,
                "etch: this operator takes int8 or int16");
  static_assert(length > 0 && gain_count > 0 && length % gain_count == 0 &&
                    shape_of<Offsets>::capacity == groups * gain_count &&
                    (groups == 1 || groups == shape_of<Input>::extents[rank_of<Input> - 2]),
                "etch: quantised::layer_norm takes a gain and an offset for each position");
  detail::require_shapes(detail::same_extents, output, input);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(input);
  if (!terms.result.is_fine() || detail::overlaps_in_part(to, from)) fault(status::invalid_value);
  for (index_t row = 0, rows = element_count(from.extents) / length; row < rows; ++row) {
    const index_t own = row % groups * gain_count;
    kernels::fixed::normalise_row<typename Backend::integers, length, length / gain_count>(
        to.data + row * length, from.data + row * length, detail::dense_input(gains).data + own,
        detail::dense_input(offsets).data + own, terms);
  }
}

// The int8 averages, as `average_pool` gives them, of Count values whose sums are in `sums`.
template <index_t Count, class Output, class Sums>
void mean_of_sums(Output&& output, const Sums& sums, const averaging& terms) {
  detail::require_shapes(detail::same_extents, output, sums);
  detail::require_apart(output, sums);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(sums);
  constexpr auto count = static_cast<std::int32_t>(Count);
  for (index_t at = 0, end = element_count(from.extents); at < end; ++at) {
    to.data[at] = static_cast<std::int8_t>(
        kernels::int8::average<Count>(from.data[at] - count * terms.input_zero, count, terms));
  }
}

constexpr index_t resize_scratch(index_t width, index_t channels) {
  return scratch_for<std::int32_t>(width * channels);
}

// Of int8 or int16 (batch, height, width, channels). Each axis has the positions that `resize_taps`
// gives, and its weights as `terms.row_weight` or `terms.column_weight` gives them.
template <class Backend = simd::native, class Output, class Input, class Rows, class RowWeights,
          class Columns, class ColumnWeights, index_t Bytes>
void resize(Output&& output, const Input& input, const Rows& rows, const RowWeights& row_weights,
            const Columns& columns, const ColumnWeights& column_weights, const resizing& terms,
            scratch<Bytes> space) {
  constexpr dims declared = shape_of<Input>::extents;
  static_assert(detail::is_stored<dtype_of<Output>> && detail::is_stored<dtype_of<Input>>,
                "etch: this operator takes int8 or int16");
  static_assert(declared.rank == 4 && !is_bounded(declared[2]) && !is_bounded(declared[3]),
                "etch: quantised::resize takes four axes, of which the last two are static");
  static_assert(Bytes >= resize_scratch(declared[2], declared[3]),
                "etch: the scratch is too small");
  const auto taps_of = [](const auto& positions, const auto& weights) {
    const auto table = detail::dense_input(positions);
    return kernels::fixed::taps<shape_of<decltype(positions)>::extents[1]>{
        table.data, detail::dense_input(weights).data, table.extents[0]};
  };
  const auto down = taps_of(rows, row_weights);
  const auto across = taps_of(columns, column_weights);
  const auto to = detail::dense_output(output);
  const auto from = detail::dense_input(input);
  const auto fit = [](const dims& resized, const dims& image, const dims& high, const dims& wide) {
    return resized == dims{4, {image[0], high[0], wide[0], image[3]}};
  };
  detail::require_shapes(fit, output, input, rows, columns);
  detail::require_shapes(detail::same_count, rows, row_weights);
  detail::require_shapes(detail::same_count, columns, column_weights);
  detail::require_apart(output, input);
  if (!terms.result.is_fine()) fault(status::invalid_value);
  constexpr bool shrinks = shape_of<Columns>::capacity <= declared[2];
  for (index_t image = 0; image < from.extents[0]; ++image) {
    kernels::fixed::resize_image<typename Backend::integers, declared[2], declared[3], shrinks>(
        to.data + image * down.outputs * across.outputs * declared[3],
        from.data + image * from.extents[1] * declared[2] * declared[3], down, across, terms,
        static_cast<std::int32_t*>(space.memory));
  }
}

}  // namespace etch::ETCH_BUILD::quantised
