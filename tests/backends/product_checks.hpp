// The row microkernel, products in fixed point, a matrix by a vector, and complex numbers.
#pragma once

#include "lane_checks.hpp"

namespace checks {

template <int Bits, index_t Depth, int Parts>
ETCH_NOINLINE void check_row_product() {
  using product = etch::simd::row_product<tested::integers, Bits, Depth, Parts>;
  constexpr index_t rows = 19;
  constexpr index_t bytes = Depth * Bits / 8;
  const auto weights = random_view<int8_t, rows, bytes>(1);
  const auto given = random_view<std::int16_t, Parts, Depth>(2);
  auto* const inputs = fenced::buffer<std::int16_t, Parts * Depth>(3, fenced::side::end);
  for (index_t at = 0; at < Parts * Depth; ++at)
    inputs[product::position(at % Depth) + at / Depth * product::part_step] = given.data()[at];
  int32_t sums[Parts][32];
  product::template multiply<Depth, 0>(sums[0], 32, {weights.data(), bytes, rows}, inputs);
  // A back end may have another routine for a stride that is a constant.
  int32_t again[Parts][32];
  product::multiply(again[0], 32, {weights.data(), bytes, rows}, inputs);
  bool holds = true;
  for (index_t at = 0; at < Parts * rows; ++at) {
    int64_t sum = 0;
    for (index_t k = 0; k < Depth; ++k)
      sum += etch::simd::field_at<Bits>(&weights(at % rows, 0), k) * number(given(at / rows, k));
    holds = holds && sums[at / rows][at % rows] == sum && again[at / rows][at % rows] == sum;
  }
  report("rows of weights", "are summed exactly", holds);
}

// A sum of products, rounded once. q31's are summed in two halves, which cannot overflow.
template <class T, class Left, class Right>
int64_t exact_dot(index_t depth, Left left, Right right) {
  int64_t high = 0;
  int64_t low = int64_t{1} << (width<T> - 2);
  for (index_t k = 0; k < depth; ++k) {
    const int64_t term = number(left(k)) * number(right(k));
    high += term >> (width<T> - 1);
    low += term & ((int64_t{1} << (width<T> - 1)) - 1);
  }
  return held<T>(high + (low >> (width<T> - 1)));
}

template <class T>
ETCH_NOINLINE void check_fixed_products() {
  constexpr index_t depth = 75;
  auto a = random_view<T, 5, depth>(1);
  auto b = random_view<T, depth, 3>(2);
  // Otherwise nearly every sum would saturate.
  for (index_t at = 0; at < 3 * depth; ++at) a.data()[at] = T::from_bits(a.data()[at].bits / 16);
  const etch::tensor<T, 5, 3> all = matmul(a, b);
  const etch::tensor<T, depth> column = etch::reshape<depth>(etch::slice<1, 1, 2>(b));
  const etch::tensor<T, 5> by_column = matmul(a, column);
  const etch::tensor<T, 3> by_row = matmul(etch::view<T, depth>(a.data()), b);
  const etch::tensor<T, 1, 5, 3> filtered = etch::conv<etch::strides<25>, etch::pads<0, 50>>(
      etch::view<const T, 1, 3, 25>(column.data()), etch::reshape<5, 3, 25>(a));
  bool holds = item(dot(etch::view<T, depth>(a.data()), column)) == all(0, 1);
  for (index_t at = 0; at < 15; ++at) {
    const index_t y = at / 3;
    const index_t x = at % 3;
    const int64_t wanted =
        exact_dot<T>(depth, [&](index_t k) { return a(y, k); }, [&](index_t k) { return b(k, x); });
    holds = holds && number(all(y, x)) == wanted && by_column(y) == all(y, 1) &&
            by_row(x) == all(0, x) && filtered(0, y, x) == (x == 0 ? all(y, 1) : T{});
  }
  report(etch::dtype_name<T>(), "products round once", holds);
}

// Small whole numbers, whose sums are exact in any order.
template <index_t... Extents>
etch::view<float, Extents...> whole_numbers(std::size_t area) {
  const etch::view<float, Extents...> all(
      fenced::buffer<float, (Extents * ...)>(area, fenced::side::end));
  for (float& each : all) each = static_cast<float>(random_byte());
  return all;
}

template <index_t Rows, index_t Depth>
ETCH_NOINLINE void check_matrix_by_vector() {
  const auto matrix = whole_numbers<Rows, Depth>(1);
  const auto x = whole_numbers<Depth>(2);
  const auto y = whole_numbers<Rows>(3);
  etch::tensor<float, Rows> down;
  etch::tensor<float, Depth> across;
  // With no scratch.
  etch::assign<tested>(down, matmul(matrix, x) + y);
  etch::assign<tested>(across, matmul(y, matrix));
  for (index_t at = 0; at < Rows * Depth; ++at) {
    down(at / Depth) -= matrix.data()[at] * x(at % Depth);
    across(at % Depth) -= matrix.data()[at] * y(at / Depth);
  }
  report("a matrix by a vector", "is right in both layouts",
         item(all(down == y)) && item(all(across == 0)));
}

ETCH_NOINLINE inline void check_float_rows() {
  auto a = whole_numbers<row>(1);
  const auto b = whole_numbers<row>(2);
  etch::tensor<float, row> got = a * b + 1;
  float sum = 0;
  bool holds = true;
  for (index_t at = 0; at < row; ++at) {
    sum += a(at) * b(at);
    holds = holds && got(at) == a(at) * b(at) + 1;
  }
  report("a long row", "has the right products",
         holds && item(etch::sum(a * b)) == sum && item(dot(a, b)) == sum);
  for (const index_t at : {index_t{0}, index_t{100}, row - 1}) {
    got = a;
    got(at) = got(row - 1 - at / 2) = 500;
    holds = holds && item(argmax(got)) == at - at / (row - 1) * (row / 2) &&
            item(argmin(etch::eval(-got))) == item(argmax(got));
    got(at) = etch::detail::not_a_number();
    holds = holds && item(argmax(got)) == at && item(last_argmin(got)) == at;
  }
  report("a long row", "has its first peak found, or its NaN", holds);
}

ETCH_NOINLINE inline void check_complex() {
  constexpr index_t count = 71;
  const auto a = whole_numbers<count, 2>(1);
  const auto b = whole_numbers<count, 2>(2);
  const etch::view<float, count, 2> got(fenced::buffer<float, 2 * count>(0, fenced::side::end));
  etch::assign<tested>(as_complex(got),
                       as_complex(a) * conj(as_complex(b)) + etch::complex<float>(1, -2));
  const etch::tensor<float, count> power = norm(as_complex(a)) + imag(as_complex(b));
  const auto x = random_view<etch::q15, count, 2>(3);
  const etch::tensor<etch::q15, count, 2> squares = as_real(square(as_complex(x)));
  const etch::tensor<etch::q15, count> sizes = abs(as_complex(x));
  bool holds = true;
  for (index_t at = 0; at < count; ++at) {
    const int64_t re = number(x(at, 0));
    const int64_t im = number(x(at, 1));
    const int64_t size = number(sizes(at));
    holds = holds && got(at, 0) == a(at, 0) * b(at, 0) + a(at, 1) * b(at, 1) + 1 &&
            got(at, 1) == a(at, 1) * b(at, 0) - a(at, 0) * b(at, 1) - 2 &&
            power(at) == a(at, 0) * a(at, 0) + a(at, 1) * a(at, 1) + b(at, 1) &&
            number(squares(at, 0)) == held<etch::q15>((re * re - im * im + 16384) >> 15) &&
            number(squares(at, 1)) == held<etch::q15>((2 * re * im + 16384) >> 15) &&
            size * size - size <= re * re + im * im &&
            (size == 32767 || re * re + im * im <= size * size + size);
  }
  report("complex numbers", "multiply", holds);
}

inline void check_products() {
  check_row_product<8, 8, 2>();
  check_row_product<8, 200, 2>();
  check_row_product<8, 64, 1>();
  check_row_product<8, 88, 1>();
  check_row_product<4, 32, 2>();
  check_row_product<4, 144, 1>();
  check_row_product<2, 288, 2>();
  check_fixed_products<etch::q7>();
  check_fixed_products<etch::q15>();
  check_fixed_products<etch::q31>();
  check_matrix_by_vector<10, 64>();
  check_matrix_by_vector<37, 19>();
  check_float_rows();
  check_complex();
}

}  // namespace checks
