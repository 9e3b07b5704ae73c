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

}  // namespace

entries with_eigen() {
  entries all;
  add_sizes<4, 6>(all, "Kalman", [](auto size) { return kalman<size>; });
  return all;
}

}  // namespace cases
