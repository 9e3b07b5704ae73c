// The small program whose build is timed. with_etch.cpp is the same one.
#define XTENSOR_USE_XSIMD
#include <cstdio>
#include <xtensor/containers/xfixed.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/core/xmath.hpp>

int main(int count, char** /*arguments*/) {
  static xt::xtensor_fixed<float, xt::xshape<16, 64>> x, y;
  static xt::xtensor_fixed<float, xt::xshape<64>> bias;
  static xt::xtensor_fixed<float, xt::xshape<16, 1>> gate;
  x.fill(static_cast<float>(count));
  y = xt::maximum(x + bias, 0.0F) * xt::tanh(gate);
  y = y - xt::eval(xt::mean<float>(y, {1}, xt::keep_dims));
  std::printf("%f\n", y(1, 2));
}
