// Unrolled products, and the solvers.
#include "support.hpp"

namespace {

using etch::index_t;
using etch::matmul;
using etch::status;
using etch::tensor;
using etch::transpose;
using support::values_of;

template <class T, index_t... Extents>
tensor<T, Extents...> small(unsigned seed) {
  tensor<T, Extents...> values;
  support::fill_small(values.data(), values.size(), seed);
  return values;
}

template <class T, index_t Rows, index_t Depth, index_t Columns>
auto by_loops(const tensor<T, Rows, Depth>& a, const tensor<T, Depth, Columns>& b) {
  tensor<T, Rows, Columns> sums;
  for (index_t at = 0; at < Rows * Columns; ++at) {
    for (index_t k = 0; k < Depth; ++k) sums.data()[at] += a(at / Columns, k) * b(k, at % Columns);
  }
  return sums;
}

template <class T, index_t N, index_t M>
void check_products() {
  CAPTURE(N, M);
  const auto f = small<T, N, N>(1);
  const auto h = small<T, M, N>(2);
  auto p = small<T, N, N>(3);
  auto x = small<T, N>(4);
  const auto spread =
      etch::eval(by_loops(by_loops(f, p), etch::eval(transpose(f))) + transpose(p) + x);
  const auto moved = by_loops(f, etch::eval(etch::unsqueeze<1>(x)));
  p = matmul(matmul(f, p), transpose(f)) + transpose(p) + x;
  x = matmul(f, x);
  CHECK(values_of(p) == values_of(spread));
  CHECK(values_of(x) == values_of(moved));

  tensor<T, M, N> gain;
  transpose(gain) = matmul(f - etch::identity<T, N>(), transpose(h));
  auto less = f;
  for (index_t at = 0; at < N; ++at) less(at, at) -= 1;
  CHECK(values_of(transpose(gain)) == values_of(by_loops(less, etch::eval(transpose(h)))));
  etch::assign(gain, matmul(h, transpose(f)));
  CHECK(values_of(gain) == values_of(by_loops(h, etch::eval(transpose(f)))));
}

template <class T, index_t N>
void check_solvers() {
  std::minstd_rand generator(N);
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(N, seed);
    // Far from singular, with its rows out of order.
    auto a = small<T, N, N>(seed);
    for (index_t row = 0; row < N; ++row) a(row, (row + seed) % N) = 10 * N;
    const auto x = small<T, N, 2>(seed + 1);
    auto b = by_loops(a, x);
    // The units of a row or a column make no difference.
    tensor<T, N, 1> rows;
    tensor<T, N, 1> columns;
    for (T& each : rows) each = std::ldexp(T{1}, seed % 2 * (generator() % 60) - 30.0);
    for (T& each : columns) each = std::ldexp(T{1}, seed % 2 * (generator() % 6) - 3.0);
    const tensor<T, N, N> scaled = a * rows * transpose(columns);
    REQUIRE(etch::solve(b, scaled, b * rows) == status::ok);
    constexpr T tolerance = 2000 * std::numeric_limits<T>::epsilon();
    CHECK(etch::item(etch::reduce_max(etch::abs(b * columns - x))) < tolerance);
    auto inverted = a;
    REQUIRE(etch::inverse(inverted, inverted) == status::ok);
    CHECK(etch::item(etch::reduce_max(etch::abs(by_loops(a, inverted) - etch::identity<T, N>()))) <
          tolerance / 100);

    auto lower = small<T, N, N>(seed);
    for (index_t row = 0; row < N; ++row) {
      lower(row, row) = std::abs(lower(row, row)) + 1;
      for (index_t column = row + 1; column < N; ++column) lower(row, column) = 0;
    }
    auto factor = by_loops(lower, etch::eval(transpose(lower)));
    if (N > 1) factor(0, N - 1) = NAN;
    REQUIRE(etch::cholesky(factor, factor) == status::ok);
    CHECK(values_of(factor) == values_of(lower));
  }
}

// One row is a sum of multiples of the others. Some matrices are sparse, and some are rounded.
template <class T, index_t N>
void check_singular() {
  std::minstd_rand generator(N);
  int accepted = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    auto a = small<T, N, N>(seed);
    for (T& each : a) each = generator() % 3 < seed % 3 ? 0 : each;
    const auto weights = small<T, N>(seed + 7);
    const index_t sum = seed % N;
    for (index_t column = 0; column < N; ++column) {
      a(sum, column) = 0;
      for (index_t row = 0; row < N; ++row)
        a(sum, column) += row == sum ? 0 : weights(row) * a(row, column);
    }
    for (T& each : a) each /= seed % 2 == 0 ? 1 : 7;
    accepted += etch::inverse(a, a) == status::ok ? 1 : 0;
  }
  CAPTURE(N);
  CHECK(accepted == 0);
}

}  // namespace

TEST_CASE("tiny products equal plain loops, nested, transposed and over their own operands") {
  check_products<float, 4, 2>();
  check_products<float, 6, 3>();
  check_products<float, 8, 1>();
  check_products<double, 3, 2>();
}

TEST_CASE("solve, inverse and cholesky find what a system was made from") {
  check_solvers<float, 1>();
  check_solvers<float, 2>();
  check_solvers<float, 3>();
  check_solvers<double, 6>();
}

TEST_CASE("singular matrices are refused, though rounding leaves their pivots above 0") {
  check_singular<float, 2>();
  check_singular<float, 3>();
  check_singular<float, 5>();
  check_singular<double, 6>();
}

TEST_CASE("a refused matrix leaves the destination as it was") {
  using matrix = tensor<float, 2, 2>;
  matrix kept{5, 6, 7, 8};
  tensor<float, 2> x{3, 4};
  for (const matrix& bad :
       {matrix{}, matrix{1, 1, 1, 1}, matrix{1, 0, NAN, 1}, matrix{INFINITY, 0, 0, 1}}) {
    CHECK(etch::inverse(kept, bad) == status::invalid_value);
    CHECK(etch::solve(x, bad, x) == status::invalid_value);
    CHECK(etch::cholesky(kept, bad) == status::invalid_value);
  }
  CHECK(etch::cholesky(kept, matrix{1, 2, 2, 1}) == status::invalid_value);
  CHECK(values_of(kept) == std::vector<float>{5, 6, 7, 8});
  CHECK(values_of(x) == std::vector<float>{3, 4});
}

TEST_CASE("extreme scales are no reason to refuse a matrix, or to lose digits") {
  using matrix = tensor<float, 2, 2>;
  matrix a;
  for (const float scale : {0x1p-100F, 0x1p100F}) {
    REQUIRE(etch::inverse(a, matrix{2, 1, 1, 1} * scale) == status::ok);
    CHECK(values_of(a * scale) == std::vector<float>{1, -1, -1, 2});
  }
  REQUIRE(etch::inverse(a, matrix{0x1p81F, 1, 1, 0x1p-80F}) == status::ok);
  CHECK(values_of(a) == std::vector<float>{0x1p-80F, -1, -1, 0x1p81F});
  tensor<float, 2> x;
  REQUIRE(etch::solve(x, matrix{2, 2e10F, 1, 1}, tensor<float, 2>{2e10F, 2}) == status::ok);
  CHECK(values_of(x) == std::vector<float>{1, 1});
}
