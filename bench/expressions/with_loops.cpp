// Plain loops as a careful programmer writes them: restrict pointers, constant bounds, the best
// loop order, sums that the compiler may reorder, and an exp that it can vectorise.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "cases.hpp"

namespace cases {
namespace {

// As accurate as the libraries' own. libm's is scalar, and several times slower.
inline float inline_exp(float x) {
  constexpr float shifter = 0x1.8p23F + 127;
  // Limits the magnitude on the bits, since a comparison of floats would stop the vectoriser.
  const auto limited =
      std::min(std::bit_cast<std::int32_t>(std::abs(x)), std::bit_cast<std::int32_t>(87.0F));
  x = std::copysign(std::bit_cast<float>(limited), x);
  const float shifted = x * 1.44269504F + shifter;
  const float r = x - (shifted - shifter) * 0x1.62e4p-1F - (shifted - shifter) * 0x1.7f7d1cp-20F;
  const float series =
      1 + r * (1 + r * (0.5F +
                        r * (0.1666652F + r * (0.0416684F + r * (0.0083687F + r * 0.0013815F)))));
  return series * std::bit_cast<float>(std::bit_cast<std::uint32_t>(shifted) << 23U);
}

template <int Rows, int Columns, class Element>
void fill(float* __restrict result, Element element) {
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < Columns; ++j) result[i * Columns + j] = element(i, j, i * Columns + j);
  }
}

template <class Term>
float sum_row(Term term) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int j = 0; j < columns; ++j) sum += term(j);
  return sum;
}

template <int Rows, int Columns>
void sum_columns(const float* __restrict a, float* __restrict result, float scale) {
  float sums[Columns] = {};
  for (int i = 0; i < Rows; ++i) {
#pragma omp simd
    for (int j = 0; j < Columns; ++j) sums[j] += a[i * Columns + j];
  }
  for (int j = 0; j < Columns; ++j) result[j] = sums[j] * scale;
}

template <int Size>
void multiply(const float* __restrict a, const float* __restrict b, const float* /*c*/,
              float* __restrict result) {
  for (int i = 0; i < Size; ++i) {
    float sums[Size] = {};
#pragma GCC unroll 32
    for (int k = 0; k < Size; ++k) {
      for (int j = 0; j < Size; ++j) sums[j] += a[i * Size + k] * b[k * Size + j];
    }
    std::copy(sums, sums + Size, result + i * Size);
  }
}

}  // namespace

entries with_loops() {
  entries all;
  CASE("channel broadcast") {
    fill<channels, side * side>(result, [=](int i, int, int at) { return a[at] * b[i]; });
  };
  CASE("row broadcast") {
    fill<rows, columns>(result, [=](int, int j, int at) { return a[at] + b[j]; });
  };
  CASE("column broadcast") {
    fill<rows, columns>(result, [=](int i, int, int at) { return a[at] - b[i]; });
  };
  CASE("outer broadcast") {
    fill<rows, columns>(result, [=](int i, int j, int) { return a[i] * b[j]; });
  };
  CASE("short rows") {
    fill<pixels, 3>(result, [=](int, int j, int at) { return (a[at] - b[j]) * c[j]; });
  };
  CASE("fused chain") {
    for (int at = 0; at < elements; ++at) {
      const float sum = a[at] * b[at] + c[at];
      result[at] = (sum + std::abs(sum)) * 0.25F + std::abs(a[at] - b[at]) * a[at] - 1;
    }
  };
  CASE("sigmoid gate") {
    for (int at = 0; at < elements; ++at) result[at] = a[at] / (1 + inline_exp(-b[at]));
  };
  CASE("transposed operand") {
    constexpr int block = 8;
    for (int top = 0; top < rows; top += block) {
      for (int left = 0; left < columns; left += block) {
        for (int i = top; i < top + block; ++i) {
          for (int j = left; j < left + block; ++j) {
            result[i * columns + j] = a[i * columns + j] + b[j * rows + i];
          }
        }
      }
    }
  };
  CASE("to channels last") {
    fill<pixels, 3>(result, [=](int i, int j, int) { return a[j * pixels + i]; });
  };
  CASE("strided slice") {
    for (int at = 0; at < elements / 2; ++at) result[at] = a[2 * at] * 2;
  };
  CASE("inner sum") {
    for (int i = 0; i < rows; ++i) result[i] = sum_row([=](int j) { return a[i * columns + j]; });
  };
  CASE("outer sum") { sum_columns<rows, columns>(a, result, 1); };
  CASE("channels-last mean") {
    sum_columns<side * side, channels>(a, result, 1.0F / (side * side));
  };
  CASE("softmax") {
    for (int i = 0; i < rows; ++i, a += columns, result += columns) {
      float peak = a[0];
#pragma omp simd reduction(max : peak)
      for (int j = 0; j < columns; ++j) peak = a[j] > peak ? a[j] : peak;
      const float scale = 1 / sum_row([=](int j) { return result[j] = inline_exp(a[j] - peak); });
      for (int j = 0; j < columns; ++j) result[j] *= scale;
    }
  };
  CASE("layer norm") {
    for (int i = 0; i < rows; ++i, a += columns, result += columns) {
      const float mean = sum_row([=](int j) { return a[j]; }) / columns;
      const float variance =
          sum_row([=](int j) { return (a[j] - mean) * (a[j] - mean); }) / columns;
      const float inverse = 1 / std::sqrt(variance + epsilon);
      for (int j = 0; j < columns; ++j) result[j] = (a[j] - mean) * inverse * b[j] + c[j];
    }
  };
  all["matmul 4"] = multiply<4>;
  all["matmul 16"] = multiply<16>;
  all["matmul 32"] = multiply<32>;
  return all;
}

}  // namespace cases
