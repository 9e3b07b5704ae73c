// xtensor with xsimd, with static ranks, `noalias` and immediate reductions.
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xview.hpp>

#include "cases.hpp"

namespace cases {
namespace {

template <std::size_t... Extents, class Pointer>
auto over(Pointer elements) {
  return xt::adapt(std::move(elements), (Extents * ...), xt::no_ownership(),
                   std::array{Extents...});
}

template <std::size_t... Extents, class Expression>
void store(float* result, const Expression& expression) {
  auto destination = over<Extents...>(result);
  xt::noalias(destination) = expression;
}

auto matrix(const float* elements) { return over<rows, columns>(elements); }

constexpr auto at_once = xt::evaluation_strategy::immediate;

template <class Expression>
auto sum_rows(const Expression& values) {
  return xt::sum(values, {1}, xt::keep_dims | at_once);
}

// xtensor has no product of its own: that is in xtensor-blas, which calls a BLAS.
template <std::size_t Size>
void multiply(const float* a, const float* b, const float* /*c*/, float* result) {
  store<Size, Size>(result, xt::sum(over<Size, Size, 1>(a) * over<1, Size, Size>(b), {1}, at_once));
}

}  // namespace

entries with_xtensor() {
  entries all;
  CASE("channel broadcast") {
    store<channels, side, side>(result, over<channels, side, side>(a) * over<channels, 1, 1>(b));
  };
  CASE("row broadcast") { store<rows, columns>(result, matrix(a) + over<columns>(b)); };
  CASE("column broadcast") { store<rows, columns>(result, matrix(a) - over<rows, 1>(b)); };
  CASE("outer broadcast") { store<rows, columns>(result, over<rows, 1>(a) * over<columns>(b)); };
  CASE("short rows") { store<pixels, 3>(result, (over<pixels, 3>(a) - over<3>(b)) * over<3>(c)); };
  CASE("fused chain") {
    const auto x = matrix(a);
    const auto y = matrix(b);
    store<rows, columns>(result,
                         xt::maximum(x * y + matrix(c), 0.0F) * 0.5F + xt::abs(x - y) * x - 1.0F);
  };
  CASE("sigmoid gate") { store<rows, columns>(result, matrix(a) / (1.0F + xt::exp(-matrix(b)))); };
  CASE("transposed operand") {
    store<rows, columns>(result, matrix(a) + xt::transpose(over<columns, rows>(b)));
  };
  CASE("to channels last") { store<pixels, 3>(result, xt::transpose(over<3, pixels>(a))); };
  CASE("strided slice") {
    store<rows, columns / 2>(result,
                             xt::view(matrix(a), xt::all(), xt::range(0, columns, 2)) * 2.0F);
  };
  CASE("inner sum") { store<rows>(result, xt::sum(matrix(a), {1}, at_once)); };
  CASE("outer sum") { store<columns>(result, xt::sum(matrix(a), {0}, at_once)); };
  CASE("channels-last mean") {
    store<channels>(result,
                    xt::sum(over<side * side, channels>(a), {0}, at_once) / float{side * side});
  };
  CASE("softmax") {
    auto y = over<rows, columns>(result);
    // A pass of its own lets exp use vectors, which it does not beside a broadcast column.
    xt::noalias(y) = matrix(a) - xt::amax(matrix(a), {1}, xt::keep_dims | at_once);
    xt::noalias(y) = xt::exp(y);
    xt::noalias(y) = y * xt::eval(1.0F / sum_rows(y));
  };
  CASE("layer norm") {
    auto y = over<rows, columns>(result);
    xt::noalias(y) = matrix(a) - xt::eval(sum_rows(matrix(a)) / float{columns});
    const auto inverse = xt::eval(1.0F / xt::sqrt(sum_rows(y * y) / float{columns} + epsilon));
    xt::noalias(y) = y * inverse * over<columns>(b) + over<columns>(c);
  };
  all["matmul 4"] = multiply<4>;
  all["matmul 16"] = multiply<16>;
  all["matmul 32"] = multiply<32>;
  return all;
}

}  // namespace cases
