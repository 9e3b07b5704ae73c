// `map`, `iota`, `identity`, views of containers, and reductions over short axes.
#include <span>

#include "support.hpp"

namespace {

using etch::index_t;
using etch::shape;
using etch::status;
using etch::tensor;
using etch::upto;
using support::fault_of;
using support::sample;
using support::values_of;

template <class T, index_t Length>
void check_short_axis() {
  for (const index_t lines : {0, 1, 77}) {
    CAPTURE(Length, lines);
    sample<T, shape<upto(80), Length>> x(1, {2, {lines, Length}});
    sample<T, shape<Length, upto(80)>> planar(2, {2, {Length, lines}});
    sample<T, shape<Length>> weights(3);
    std::vector<T> weighted(lines);
    std::vector<T> largest(lines, -10);
    for (index_t at = 0; at < lines * Length; ++at) {
      weighted[at / Length] += x.elements[at] * weights.elements[at % Length] + 1;
      largest[at % lines] = std::max(largest[at % lines], planar.elements[at]);
    }
    CHECK(values_of(etch::sum<1>(x.view * weights.view + 1)) == weighted);
    CHECK(values_of(etch::reduce_max<0>(planar.view)) == largest);
  }
}

}  // namespace

TEST_CASE("map broadcasts, mixes types, keeps its captures and joins other work") {
  const tensor<float, 2, 1> column{{1}, {2}};
  const tensor<int, 3> row{10, 20, 30};
  const auto made = [&](double offset) {
    return etch::map([offset](float a, int b, bool flag) { return flag ? a * b + offset : 0; },
                     column, row, true);
  };
  const auto kept = made(0.5);
  STATIC_CHECK(std::is_same_v<etch::tensor_for<decltype(kept)>, tensor<double, 2, 3>>);
  CHECK(values_of(kept + made(1)) == std::vector{21.5, 41.5, 61.5, 41.5, 81.5, 121.5});
  CHECK(values_of(etch::sum<0>(kept)) == std::vector{31.0, 61.0, 91.0});

  tensor<float, 2, 2> a{{1, 2}, {3, 4}};
  a = etch::map(+[](float x) { return 10 * x; }, etch::transpose(a));
  a = etch::map([](auto x) { return x + 1; }, etch::matmul(a, etch::identity<float, 2>()));
  CHECK(values_of(a) == std::vector<float>{11, 31, 21, 41});
}

TEST_CASE("map never sees the lanes that only fill a vector") {
  const tensor<int, upto(20)> divisors{1, 2, 4};
  const auto shares = etch::map([](int by) { return 16 / by; }, divisors);
  CHECK(values_of(etch::round(etch::exp(etch::log(etch::cast<float>(shares))))) ==
        std::vector<float>{16, 8, 4});
}

TEST_CASE("iota counts in row-major order, and identity has ones on its diagonal") {
  tensor<int, 3, 2> turned;
  etch::transpose(turned) = etch::iota<int, 2, 3>();
  CHECK(values_of(turned) == std::vector{0, 3, 1, 4, 2, 5});
  CHECK(values_of(etch::iota<float, upto(9)>(3) * 0.5 + 1) == std::vector{1.0F, 1.5F, 2.0F});
  CHECK(fault_of([] { etch::eval(etch::iota<float, upto(9)>(10)); }) == status::size_past_bound);
  CHECK(values_of(etch::identity<int, 2>()) == std::vector{1, 0, 0, 1});
  const auto large = etch::eval(etch::identity<float, 9>());
  for (index_t at = 0; at < 81; ++at) CHECK(large.data()[at] == (at % 10 == 0 ? 1 : 0));
}

TEST_CASE("a view of a vector or a span checks its size") {
  std::vector<int> six{1, 2, 3, 4, 5, 6};
  etch::view<int, 2, 3>(std::span(six)) *= 2;
  CHECK(etch::view<const int, 3, 2>(std::as_const(six))(2, 1) == 12);
  CHECK(etch::view<int, upto(9), 2>(six).extent(0) == 3);
  CHECK(etch::view<int, upto(9), 2>(six, 2).size() == 4);
  CHECK(etch::view<int, upto(9)>(std::span<int>()).size() == 0);
  CHECK(fault_of([&] { etch::view<int, 7>{six}; }) == status::size_mismatch);
  CHECK(fault_of([&] { etch::view<int, 5>{six}; }) == status::size_mismatch);
  CHECK(fault_of([&] { etch::view<int, upto(9), 4>{six}; }) == status::size_mismatch);
  CHECK(fault_of([&] { etch::view<int, upto(9)>(six, 7); }) == status::size_mismatch);
  CHECK(fault_of([&] { etch::view<int, upto(5)>{six}; }) == status::size_past_bound);
  STATIC_CHECK(!std::is_constructible_v<etch::view<const int, 6>, std::vector<int>>);
  STATIC_CHECK(!std::is_constructible_v<etch::view<int, 6>, const std::vector<int>&>);
  STATIC_CHECK(!std::is_constructible_v<etch::view<float, 6>, std::vector<int>&>);
}

TEST_CASE("reductions over a short axis equal plain loops") {
  check_short_axis<float, 2>();
  check_short_axis<float, 3>();
  check_short_axis<float, 12>();
  check_short_axis<int, 4>();

  sample<float, shape<3, 20, 4>> x(1);
  sample<std::int8_t, shape<3, 20, 4>> bytes(2);
  const auto means = etch::eval(etch::mean<2>(x.view * etch::cast<float>(bytes.view)));
  const auto pairs = etch::eval(etch::sum<2>(etch::slice<2, 1, 3>(x.view)));
  for (index_t line = 0; line < 60; ++line) {
    float sum = 0;
    for (index_t at = 4 * line; at < 4 * line + 4; ++at) sum += x.elements[at] * bytes.elements[at];
    CHECK(means.data()[line] == sum / 4);
    CHECK(pairs.data()[line] == x.elements[4 * line + 1] + x.elements[4 * line + 2]);
  }
  x.view(0, 3, 2) = NAN;
  CHECK(std::isnan(etch::reduce_min<2>(x.view)(0, 3, 0)));
}
