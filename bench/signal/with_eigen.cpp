// Eigen's fixed-size matrices in their own column-major order, with its unchecked `inverse`.
#include <Eigen/Dense>

#include "sizes.hpp"

namespace cases {
namespace {

template <int Rows, int Columns>
using matrix = Eigen::Matrix<float, Rows, Columns>;
template <int Rows, int Columns>
using in_rows = Eigen::Matrix<float, Rows, Columns, Eigen::RowMajor>;

template <int N, int M = N / 2>
void kalman(const float* a, const float* b, const float* c, float* result) {
  const matrix<N, N> f = in_rows<N, N>::Map(a) * 0.25F;
  const matrix<M, N> h = in_rows<M, N>::Map(b);
  const matrix<N, N> q = matrix<N, N>::Identity() * 0.1F;
  const matrix<M, M> r = matrix<M, M>::Identity();
  matrix<N, N> p = matrix<N, N>::Identity();
  matrix<N, 1> x = matrix<N, 1>::Zero();
  for (int step = 0; step < kalman_steps; ++step) {
    x = f * x;
    p = f * p * f.transpose() + q;
    const matrix<N, M> cross = p * h.transpose();
    const matrix<M, M> weights = (h * cross + r).inverse();
    const matrix<N, M> gain = cross * weights;
    x += gain * (matrix<M, 1>::Map(c + step * M) - h * x);
    p -= gain * (h * p);
  }
  in_rows<N, N>::Map(result) = p;
  matrix<N, 1>::Map(result + N * N) = x;
}

template <int Units, int Layout>
void gru(const float* a, const float* b, const float* c, float* result) {
  using gates = Eigen::Array<float, 3 * Units, 1>;
  static const Eigen::Matrix<float, 3 * Units, Units, Layout> weights =
      decltype(weights)::Map(a) * 0.1F;
  static const gates input_weights = gates::Map(b);
  matrix<Units, 1> h = matrix<Units, 1>::Zero();
  for (int step = 0; step < gru_steps; ++step) {
    const gates given = input_weights * c[step];
    const gates fed = weights.lazyProduct(h);
    const Eigen::Array<float, 2 * Units, 1> open =
        (given + fed).template head<2 * Units>().logistic();
    const Eigen::Array<float, Units, 1> next =
        (given.template tail<Units>() + open.template head<Units>() * fed.template tail<Units>())
            .tanh();
    h = next + open.template tail<Units>() * (h.array() - next);
  }
  matrix<Units, 1>::Map(result) = h;
}

template <int N>
using doubles = Eigen::Matrix<double, N, N, Eigen::RowMajor>;

// The operands are converted once, and one element of the result is compared.
template <int N, class Body>
void with_doubles(const float* a, const float* b, float* result, Body body) {
  static const doubles<N> x = in_rows<N, N>::Map(a).template cast<double>();
  static const doubles<N> y = in_rows<N, N>::Map(b).template cast<double>();
  static doubles<N> z;
  body(z, x, y);
  *result = static_cast<float>(z(N - 1, N / 2));
}
template <int N>
void double_product(const float* a, const float* b, const float* /*c*/, float* result) {
  with_doubles<N>(a, b, result, [](auto& z, const auto& x, const auto& y) { z.noalias() = x * y; });
}
template <int N>
void double_chain(const float* a, const float* b, const float* /*c*/, float* result) {
  with_doubles<N>(a, b, result, [](auto& z, const auto& x, const auto& y) {
    z = (x.array() * y.array() + x.array()).max(0);
  });
}

}  // namespace

entries with_eigen() {
  entries all;
  add_sizes<4, 6>(all, "Kalman", [](auto size) { return kalman<size>; });
  add_sizes<16, 40>(all, "GRU by rows", [](auto size) { return gru<size, Eigen::RowMajor>; });
  add_sizes<16, 40>(all, "GRU by columns", [](auto size) { return gru<size, Eigen::ColMajor>; });
  add_sizes<12, 32, 100>(all, "double matmul", [](auto size) { return double_product<size>; });
  add_sizes<12, 100>(all, "double chain", [](auto size) { return double_chain<size>; });
  return all;
}

}  // namespace cases
