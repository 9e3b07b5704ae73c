// Hand-written etch: plain `=`, with its checks for aliasing.
#include "etch/etch.hpp"
#include "sizes.hpp"

namespace cases {
namespace {

using etch::matmul;
using etch::tensor;
using etch::transpose;
using etch::view;

template <int Channels>
void fir(const float* a, const float* b, const float* /*c*/, float* result) {
  static etch::fir<float, taps, Channels> filter{view<const float, taps>(b)};
  filter.process(view<float, block, Channels>(result), view<const float, block, Channels>(a));
}

template <int Channels>
void biquads(const float* a, const float* /*b*/, const float* /*c*/, float* result) {
  static etch::biquad_cascade<float, 4, Channels> filter{view<const float, 4, 6>(&sections[0][0])};
  filter.process(view<float, block, Channels>(result), view<const float, block, Channels>(a));
}

template <int N, int M = N / 2>
void kalman(const float* a, const float* b, const float* c, float* result) {
  const tensor<float, N, N> f = view<const float, N, N>(a) * 0.25;
  const tensor<float, M, N> h = view<const float, M, N>(b);
  const tensor<float, N, N> q = etch::identity<float, N>() * 0.1;
  const tensor<float, M, M> r = etch::identity<float, M>();
  tensor<float, N, N> p = etch::identity<float, N>();
  tensor<float, N> x;
  for (int step = 0; step < kalman_steps; ++step) {
    x = matmul(f, x);
    p = matmul(matmul(f, p), transpose(f)) + q;
    const tensor<float, N, M> cross = matmul(p, transpose(h));
    tensor<float, M, M> weights;
    if (etch::inverse(weights, matmul(h, cross) + r) != etch::status::ok) return;
    const tensor<float, N, M> gain = matmul(cross, weights);
    x += matmul(gain, view<const float, M>(c + step * M) - matmul(h, x));
    p -= matmul(gain, matmul(h, p));
  }
  view<float, N, N>{result} = p;
  view<float, N>{result + N* N} = x;
}

// A row of weights is for one gate's unit if ByRows, as in PyTorch, and otherwise for one input.
template <int Units, bool ByRows>
void gru(const float* a, const float* b, const float* c, float* result) {
  constexpr int rows = ByRows ? 3 * Units : Units;
  constexpr int columns = ByRows ? Units : 3 * Units;
  static const tensor<float, rows, columns> weights = view<const float, rows, columns>(a) * 0.1;
  static const tensor<float, 3, Units> input_weights = view<const float, 3, Units>(b);
  tensor<float, Units> h;
  tensor<float, 3, Units> fed;
  tensor<float, 2, Units> open;
  tensor<float, Units> next;
  for (int step = 0; step < gru_steps; ++step) {
    if constexpr (ByRows) {
      etch::reshape<3 * Units>(fed) = matmul(weights, h);
    } else {
      etch::reshape<3 * Units>(fed) = matmul(h, weights);
    }
    open = sigmoid(etch::slice<0, 0, 2>(input_weights) * c[step] + etch::slice<0, 0, 2>(fed));
    next = tanh(input_weights(2) * c[step] + open(0) * fed(2));
    h = next + open(1) * (h - next);
  }
  view<float, Units>{result} = h;
}

// The operands are converted once, and one element of the result is compared.
template <int N, class Body>
void with_doubles(const float* a, const float* b, float* result, Body body) {
  static const tensor<double, N, N> x = etch::cast<double>(view<const float, N, N>(a));
  static const tensor<double, N, N> y = etch::cast<double>(view<const float, N, N>(b));
  static tensor<double, N, N> z;
  body(z, x, y);
  *result = static_cast<float>(z(N - 1, N / 2));
}
template <int N>
void double_product(const float* a, const float* b, const float* /*c*/, float* result) {
  with_doubles<N>(a, b, result, [](auto& z, const auto& x, const auto& y) { z = matmul(x, y); });
}
template <int N>
void double_chain(const float* a, const float* b, const float* /*c*/, float* result) {
  with_doubles<N>(a, b, result, [](auto& z, const auto& x, const auto& y) { z = relu(x * y + x); });
}

template <int Length>
void rfft(const float* a, const float* /*b*/, const float* /*c*/, float* result) {
  view<float, Length / 2 + 1, 2>{result} = etch::rfft(view<const float, Length>(a));
}

template <int Length>
void irfft(const float* a, const float* /*b*/, const float* /*c*/, float* result) {
  view<float, Length>{result} = etch::irfft(view<const float, Length / 2 + 1, 2>(a));
}

template <int Length>
void row_sums(const float* a, const float* /*b*/, const float* /*c*/, float* result) {
  view<float, lines>{result} = etch::sum<1>(view<const float, lines, Length>(a));
}

}  // namespace

entries with_etch() {
  entries all;
  add_sizes<1, 2, 3, 4, 5, 6, 7, 8>(all, "FIR", [](auto size) { return fir<size>; });
  add_sizes<1, 2, 8>(all, "biquads", [](auto size) { return biquads<size>; });
  add_sizes<4, 6>(all, "Kalman", [](auto size) { return kalman<size>; });
  add_sizes<16, 40>(all, "GRU by rows", [](auto size) { return gru<size, true>; });
  add_sizes<16, 40>(all, "GRU by columns", [](auto size) { return gru<size, false>; });
  add_sizes<12, 32, 100>(all, "double matmul", [](auto size) { return double_product<size>; });
  add_sizes<12, 100>(all, "double chain", [](auto size) { return double_chain<size>; });
  add_sizes<256, 400, 480, 512, 882, 1024, 4096>(all, "rfft", [](auto size) { return rfft<size>; });
  add_sizes<400, 512>(all, "irfft", [](auto size) { return irfft<size>; });
  add_sizes<2, 3, 4, 8>(all, "sum of rows of", [](auto size) { return row_sums<size>; });
  CASE("sum of 2 rows") {
    view<float, lines>{result} = etch::sum<0>(view<const float, 2, lines>(a));
  };
  CASE("weighted rows of 3") {
    view<float, lines>{result} =
        etch::sum<1>(view<const float, lines, 3>(a) * view<const float, 3>(b));
  };
  return all;
}

std::vector<contestant> contestants() {
  return {{"etch", with_etch()},
          {"loop", with_loops()},
          {"Eigen", with_eigen()},
          {"FFTW", with_fftw()}};
}

}  // namespace cases
