// Convolution, matmul and pooling on each back end, against loops written from ONNX's definitions.
#include <algorithm>
#include <catch2/catch_template_test_macros.hpp>

#include "support.hpp"

namespace {

using etch::index_t;
using support::assign_tightly;
using support::is_close;
using support::randomise;

template <class Backend, index_t Channels, index_t Filters, index_t Size, index_t Kernel,
          index_t Stride, index_t Pad, index_t Dilation, index_t Groups>
void check_conv() {
  static etch::tensor<float, 2, Channels, Size, Size + 1> x;
  static etch::tensor<float, Filters, Channels / Groups, Kernel, Kernel> w;
  static etch::tensor<float, Filters> bias;
  randomise(x, 1);
  randomise(w, 2);
  randomise(bias, 3);
  const auto layer = [](const auto& input) {
    return etch::relu(
        etch::conv<etch::strides<Stride, Stride>, etch::pads<Pad, Pad, Pad, Pad>,
                   etch::dilations<Dilation, Dilation>, etch::groups<Groups>>(input, w, bias));
  };
  using result_shape = etch::shape_of<decltype(layer(x))>;
  static etch::tensor_for<decltype(layer(x))> planar;
  assign_tightly<Backend>(planar, layer(x));

  std::vector<float> input_storage(static_cast<std::size_t>(x.size()));
  std::vector<float> output_storage(static_cast<std::size_t>(planar.size()));
  etch::channels_last<float, 2, Channels, Size, Size + 1> input(input_storage.data());
  etch::basic_view<float, result_shape, etch::channels_last_order> interleaved(
      output_storage.data());
  input = x;
  assign_tightly<Backend>(interleaved, layer(input));

  int wrong = 0;
  for (index_t at = 0; at < planar.size(); ++at) {
    const index_t column = at % planar.extent(3);
    const index_t row = at / planar.extent(3) % planar.extent(2);
    const index_t filter = at / planar.extent(3) / planar.extent(2) % Filters;
    const index_t image = at / planar.extent(3) / planar.extent(2) / Filters;
    double sum = bias(filter);
    for (index_t tap = 0; tap < Channels / Groups * Kernel * Kernel; ++tap) {
      const index_t channel = tap / (Kernel * Kernel);
      const index_t i = row * Stride - Pad + tap / Kernel % Kernel * Dilation;
      const index_t j = column * Stride - Pad + tap % Kernel * Dilation;
      if (i < 0 || i >= Size || j < 0 || j > Size) continue;
      sum += x(image, filter / (Filters / Groups) * (Channels / Groups) + channel, i, j) *
             w(filter, channel, tap / Kernel % Kernel, tap % Kernel);
    }
    sum = std::max(sum, 0.0);
    const bool right = is_close(planar(image, filter, row, column), sum) &&
                       is_close(interleaved(image, filter, row, column), sum);
    wrong += right ? 0 : 1;
  }
  CAPTURE(Channels, Filters, Size, Kernel, Stride, Pad, Dilation, Groups);
  CHECK(wrong == 0);
}

template <class Backend, index_t Rows, index_t Depth, index_t Columns>
void check_matmul() {
  static etch::tensor<float, 2, Rows, Depth> a;
  static etch::tensor<float, Depth, Columns> b;
  static etch::tensor<float, Columns, Depth> flipped;
  static etch::tensor<float, 2, Rows, Columns> residual;
  static etch::tensor<float, 2, Rows, Columns> results[3];
  randomise(a, 4);
  randomise(b, 5);
  randomise(residual, 6);
  flipped = etch::transpose(b);
  std::vector<float> panels(
      static_cast<std::size_t>(etch::kernels::packed_count(Depth, Columns, 16)));
  etch::kernels::pack(panels.data(), Depth, Columns, 16,
                      [](index_t k, index_t j) { return b(k, j); });

  assign_tightly<Backend>(results[0], etch::matmul(a, b) + residual);
  assign_tightly<Backend>(results[1], etch::matmul(a, etch::transpose(flipped)) + residual);
  const etch::packed<float, 16, Depth, Columns> packed{panels.data()};
  assign_tightly<Backend>(results[2], etch::matmul(a, packed) + residual);

  int wrong = 0;
  for (index_t row = 0; row < 2 * Rows; ++row) {
    for (index_t column = 0; column < Columns; ++column) {
      double sum = residual(row / Rows, row % Rows, column);
      for (index_t k = 0; k < Depth; ++k) sum += a(row / Rows, row % Rows, k) * b(k, column);
      for (const auto& result : results)
        wrong += is_close(result(row / Rows, row % Rows, column), sum) ? 0 : 1;
    }
  }
  CAPTURE(Rows, Depth, Columns);
  CHECK(wrong == 0);
}

using three_workers = etch::simd::threaded<etch::simd::native, 3>;

}  // namespace

TEMPLATE_TEST_CASE("conv matches its definition", "", etch::simd::portable, three_workers) {
  check_conv<TestType, 3, 8, 9, 3, 2, 1, 1, 1>();
  check_conv<TestType, 16, 37, 12, 3, 1, 1, 1, 1>();
  check_conv<TestType, 5, 256, 4, 1, 1, 0, 1, 1>();
  check_conv<TestType, 6, 10, 8, 3, 1, 3, 2, 2>();
  check_conv<TestType, 139, 139, 7, 5, 2, 2, 1, 139>();
}

TEMPLATE_TEST_CASE("matmul matches its definition", "", etch::simd::portable, three_workers) {
  check_matmul<TestType, 1, 7, 1>();
  check_matmul<TestType, 4, 33, 21>();
  check_matmul<TestType, 13, 300, 290>();
}

TEST_CASE("small static products broadcast their batches") {
  const support::sample<float, etch::shape<2, 1, 9, 5>, etch::order<0, 1, 3, 2>> a(1);
  const support::sample<float, etch::shape<3, 5, 19>> b(2);
  const auto columns = etch::unsqueeze<1>(b.view);
  CHECK(support::values_of(etch::matmul(a.view, b.view)) ==
        support::values_of(etch::sum<3>(etch::unsqueeze<-1>(a.view) * columns)));
  const auto narrow = etch::slice<2, 0, 3>(b.view);
  CHECK(support::values_of(etch::matmul(a.view, narrow)) ==
        support::values_of(etch::slice<3, 0, 3>(etch::matmul(a.view, b.view))));
}

TEST_CASE("matmul drops the axes that it added to vectors") {
  const etch::tensor<int, 2, 3> matrix{{1, 2, 3}, {4, 5, 6}};
  const etch::tensor<int, 3> column{1, 0, -1};
  const etch::tensor<int, 2> row{1, 10};
  CHECK(support::values_of(etch::matmul(matrix, column)) == std::vector{-2, -2});
  CHECK(support::values_of(etch::matmul(row, matrix)) == std::vector{41, 52, 63});
  CHECK(etch::matmul(column, column)() == 2);
}

TEST_CASE("pooling clips its windows to the input") {
  const etch::tensor<float, 1, 1, 5> x{-1, -2, -3, -4, -5};
  using window = etch::window<2>;
  using stride = etch::strides<2>;
  CHECK(support::values_of(etch::max_pool<window, stride, etch::ceil_mode>(x)) ==
        std::vector<float>{-1, -3, -5});
  CHECK(support::values_of(etch::average_pool<window, stride, etch::pads<1, 0>>(x)) ==
        std::vector<float>{-1, -2.5, -4.5});
  CHECK(support::values_of(
            etch::average_pool<window, stride, etch::pads<1, 0>, etch::count_include_pad>(x)) ==
        std::vector<float>{-0.5, -2.5, -4.5});
}

TEST_CASE("a convolution follows a bounded length") {
  etch::tensor<float, 1, 1, etch::upto(8)> x{{{1, 2, 3}}};
  const etch::tensor<float, 1, 1, 3> w{1, 10, 100};
  x = etch::conv<etch::pads<1, 1>>(x, w) + x;
  CHECK(support::values_of(x) == std::vector<float>{211, 323, 35});
}

TEST_CASE("a sum down the rows rounds as a plain loop does") {
  static etch::tensor<float, 100, 37> x;
  randomise(x, 8);
  std::vector<float> wanted(37);
  for (index_t at = 0; at < x.size(); ++at)
    wanted[static_cast<std::size_t>(at % 37)] += x.data()[at];
  CHECK(support::values_of(etch::sum<0>(x)) == wanted);
}
