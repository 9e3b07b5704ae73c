// Hand-written etch: plain `=`, with its checks for aliasing.
#include "cases.hpp"
#include "etch/etch.hpp"

namespace cases {
namespace {

template <etch::index_t... Extents>
auto in(const float* elements) {
  return etch::view<const float, Extents...>(elements);
}

template <etch::index_t... Extents>
auto out(float* elements) {
  return etch::view<float, Extents...>(elements);
}

auto matrix(const float* elements) { return in<rows, columns>(elements); }

template <int Size>
void multiply(const float* a, const float* b, const float* /*c*/, float* result) {
  out<Size, Size>(result) = etch::matmul(in<Size, Size>(a), in<Size, Size>(b));
}

}  // namespace

entries with_etch() {
  entries all;
  CASE("channel broadcast") {
    out<channels, side, side>(result) = in<channels, side, side>(a) * in<channels, 1, 1>(b);
  };
  CASE("row broadcast") { out<rows, columns>(result) = matrix(a) + in<columns>(b); };
  CASE("column broadcast") { out<rows, columns>(result) = matrix(a) - in<rows, 1>(b); };
  CASE("outer broadcast") { out<rows, columns>(result) = in<rows, 1>(a) * in<columns>(b); };
  CASE("short rows") { out<pixels, 3>(result) = (in<pixels, 3>(a) - in<3>(b)) * in<3>(c); };
  CASE("fused chain") {
    const auto x = matrix(a);
    const auto y = matrix(b);
    out<rows, columns>(result) = etch::relu(x * y + matrix(c)) * 0.5 + etch::abs(x - y) * x - 1;
  };
  CASE("sigmoid gate") { out<rows, columns>(result) = matrix(a) * etch::sigmoid(matrix(b)); };
  CASE("transposed operand") {
    out<rows, columns>(result) = matrix(a) + etch::transpose(in<columns, rows>(b));
  };
  CASE("to channels last") { out<pixels, 3>(result) = etch::transpose(in<3, pixels>(a)); };
  CASE("strided slice") {
    out<rows, columns / 2>(result) = etch::slice<1, 0, columns, 2>(matrix(a)) * 2;
  };
  CASE("inner sum") { out<rows>(result) = etch::sum<1>(matrix(a)); };
  CASE("outer sum") { out<columns>(result) = etch::sum<0>(matrix(a)); };
  CASE("channels-last mean") {
    out<channels>(result) = etch::mean<0>(in<side * side, channels>(a));
  };
  CASE("softmax") { out<rows, columns>(result) = etch::softmax(matrix(a)); };
  CASE("layer norm") {
    out<rows, columns>(result) =
        etch::layer_norm(matrix(a), in<columns>(b), in<columns>(c), epsilon);
  };
  all["matmul 4"] = multiply<4>;
  all["matmul 16"] = multiply<16>;
  all["matmul 32"] = multiply<32>;
  return all;
}

std::vector<contestant> contestants() {
  return {{"etch", with_etch()},
          {"loop", with_loops()},
          {"Eigen", with_eigen()},
          {"xtensor", with_xtensor()}};
}

}  // namespace cases
