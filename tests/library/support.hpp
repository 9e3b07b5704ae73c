// Seeded data and comparisons for the library's tests.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>
#include <vector>

#include "etch/etch.hpp"

namespace support {

template <class Tensor>
void randomise(Tensor& values, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-2.0F, 2.0F);
  for (auto& value : values) value = etch::convert<etch::dtype_of<Tensor>>(uniform(generator));
}

template <class Expression>
std::vector<etch::dtype_of<Expression>> values_of(const Expression& expression) {
  const auto result = etch::eval(expression);
  return {result.begin(), result.end()};
}

inline bool is_close(double got, double wanted, double tolerance = 1e-4) {
  return std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted));
}

}  // namespace support
