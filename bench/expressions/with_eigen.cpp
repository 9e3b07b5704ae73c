// Eigen's Tensor module, with aligned maps, compile-time index lists wherever it takes them, and
// `eval()` on whatever is broadcast.
#include <unsupported/Eigen/CXX11/Tensor>

#include "cases.hpp"

namespace cases {
namespace {

template <Eigen::Index... Values>
using list = Eigen::IndexList<Eigen::type2index<Values>...>;

template <Eigen::Index... Extents>
auto in(const float* elements) {
  using tensor = Eigen::Tensor<float, sizeof...(Extents), Eigen::RowMajor>;
  return Eigen::TensorMap<const tensor, Eigen::Aligned64>(elements, Extents...);
}

template <Eigen::Index... Extents>
auto out(float* elements) {
  using tensor = Eigen::Tensor<float, sizeof...(Extents), Eigen::RowMajor>;
  return Eigen::TensorMap<tensor, Eigen::Aligned64>(elements, Extents...);
}

auto matrix(const float* elements) { return in<rows, columns>(elements); }

constexpr list<rows, 1> down;
constexpr list<1, columns> across;
constexpr list<1> along_rows;
constexpr Eigen::array<int, 2> swapped{1, 0};

template <class Reduced>
auto for_each_row(const Reduced& values) {
  return values.eval().reshape(down).broadcast(across);
}

template <int Size>
void multiply(const float* a, const float* b, const float* /*c*/, float* result) {
  const Eigen::array<Eigen::IndexPair<int>, 1> depth{{{1, 0}}};
  out<Size, Size>(result) = in<Size, Size>(a).contract(in<Size, Size>(b), depth);
}

}  // namespace

entries with_eigen() {
  entries all;
  CASE("channel broadcast") {
    out<channels, side, side>(result) =
        in<channels, side, side>(a) * in<channels, 1, 1>(b).broadcast(list<1, side, side>{});
  };
  CASE("row broadcast") {
    out<rows, columns>(result) = matrix(a) + in<1, columns>(b).broadcast(down);
  };
  CASE("column broadcast") {
    out<rows, columns>(result) = matrix(a) - in<rows, 1>(b).broadcast(across);
  };
  CASE("outer broadcast") {
    out<rows, columns>(result) =
        in<rows, 1>(a).broadcast(across) * in<1, columns>(b).broadcast(down);
  };
  CASE("short rows") {
    constexpr list<pixels, 1> each_pixel;
    out<pixels, 3>(result) =
        (in<pixels, 3>(a) - in<1, 3>(b).broadcast(each_pixel)) * in<1, 3>(c).broadcast(each_pixel);
  };
  CASE("fused chain") {
    const auto x = matrix(a);
    const auto y = matrix(b);
    out<rows, columns>(result) =
        (x * y + matrix(c)).cwiseMax(0.0F) * 0.5F + (x - y).abs() * x - 1.0F;
  };
  CASE("sigmoid gate") { out<rows, columns>(result) = matrix(a) * matrix(b).sigmoid(); };
  CASE("transposed operand") {
    out<rows, columns>(result) = matrix(a) + in<columns, rows>(b).shuffle(swapped);
  };
  CASE("to channels last") { out<pixels, 3>(result) = in<3, pixels>(a).shuffle(swapped); };
  CASE("strided slice") { out<rows, columns / 2>(result) = matrix(a).stride(list<1, 2>{}) * 2.0F; };
  CASE("inner sum") { out<rows>(result) = matrix(a).sum(along_rows); };
  CASE("outer sum") { out<columns>(result) = matrix(a).sum(list<0>{}); };
  CASE("channels-last mean") {
    out<channels>(result) = in<side * side, channels>(a).mean(list<0>{});
  };
  CASE("softmax") {
    auto y = out<rows, columns>(result);
    y = (matrix(a) - for_each_row(matrix(a).maximum(along_rows))).exp();
    y = y * for_each_row(y.sum(along_rows).inverse());
  };
  CASE("layer norm") {
    auto y = out<rows, columns>(result);
    y = matrix(a) - for_each_row(matrix(a).mean(along_rows));
    y = y * for_each_row((y.square().mean(along_rows) + epsilon).rsqrt()) *
            in<1, columns>(b).broadcast(down) +
        in<1, columns>(c).broadcast(down);
  };
  all["matmul 4"] = multiply<4>;
  all["matmul 16"] = multiply<16>;
  all["matmul 32"] = multiply<32>;
  return all;
}

}  // namespace cases
