// The small program whose build is timed. with_xtensor.cpp is the same one.
#include <cstdio>
#include <etch/etch.hpp>

int main(int count, char** /*arguments*/) {
  static etch::tensor<float, 16, 64> x, y;
  static etch::tensor<float, 64> bias;
  static etch::tensor<float, 16, 1> gate;
  x = count;
  y = etch::max(x + bias, 0) * etch::tanh(gate);
  y = y - etch::mean<1>(y);
  std::printf("%f\n", y(1, 2));
}
