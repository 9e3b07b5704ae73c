// Products of doubles, whose sums have vectors of their own, against plain loops.
#include "support.hpp"

namespace {

using etch::index_t;

// The values are small whole numbers, so every order of the sums gives the same bits.
template <index_t Rows, index_t Depth, index_t Columns>
void check_product() {
  static const etch::tensor<double, Rows, Depth> a = etch::iota<double, Rows, Depth>() % 7 - 3;
  static const etch::tensor<double, Depth, Columns> b =
      etch::iota<double, Depth, Columns>() % 11 - 5;
  static const etch::tensor<double, Columns, Depth> turned = transpose(b);
  static const etch::tensor<double, Rows, Columns> got = relu(matmul(a, b) + 1);
  static const etch::tensor<double, Rows, Columns> from_turned = matmul(a, transpose(turned));
  std::vector<double> sums(Rows * Columns);
  for (index_t at = 0; at < Rows * Columns; ++at) {
    double& sum = sums[static_cast<std::size_t>(at)];
    for (index_t k = 0; k < Depth; ++k) sum += a(at / Columns, k) * b(k, at % Columns);
  }
  CHECK(support::values_of(from_turned) == sums);
  for (double& sum : sums) sum = std::max(sum + 1, 0.0);
  CHECK(support::values_of(got) == sums);
}

TEST_CASE("products of doubles are right with rows that are no whole number of vectors") {
  check_product<13, 9, 11>();
  check_product<1, 38, 21>();
  check_product<37, 19, 1>();
  check_product<43, 70, 45>();
}

}  // namespace
