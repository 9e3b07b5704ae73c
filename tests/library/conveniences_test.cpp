// Rows by index, views of arrays and of volatile memory, and sorting.
#include <algorithm>
#include <cmath>

#include "support.hpp"

namespace {

using etch::upto;
using support::values_of;

TEST_CASE("fewer indices than axes give a view of the rest") {
  etch::tensor<int, 2, 2, 3> a = etch::iota<int, 2, 2, 3>();
  static_assert(std::is_same_v<decltype(a(1)), etch::view<int, 2, 3>>);
  static_assert(std::is_same_v<decltype(std::as_const(a)(1, 0)), etch::view<const int, 3>>);
  a(0, 1) = a(1, 1) * 10;
  a(1)(0)(2) = -1;
  CHECK(values_of(a) == std::vector{0, 1, 2, 90, 100, 110, 6, 7, -1, 9, 10, 11});

  const etch::tensor<int, upto(4), upto(5)> bounded{{1, 2}, {3, 4}, {5, 6}};
  CHECK(values_of(bounded(2)) == std::vector{5, 6});
}

TEST_CASE("a view takes an array of arrays") {
  const float rows[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float columns[3][2] = {};
  etch::view<float, 3, 2>{columns} = transpose(etch::view<const float, 2, 3>(rows));
  CHECK(columns[0][1] == 4);
  CHECK(columns[2][0] == 3);
}

TEST_CASE("a view reads and writes volatile memory") {
  static volatile std::int16_t received[40];
  static volatile float sent[40];
  const etch::view<const volatile std::int16_t, 40> from(received);
  etch::view<volatile float, 40> to(sent);
  for (std::int16_t round = 1; round < 4; ++round) {
    received[39] = round;
    to = etch::cast<float>(from) * 2;
    etch::slice<0, 0, 1>(to) = etch::sum(to) + 1;
    CHECK(float{sent[39]} == 2.0F * round);
    CHECK(float{to(0)} == 2.0F * round + 1);
  }
}

TEST_CASE("an expression in braces is a source, and not a list") {
  const etch::tensor<int, 3> a{1, 2, 3};
  CHECK(values_of(etch::tensor<int, 2>{etch::sum(a)}) == std::vector{6, 6});
  CHECK(values_of(etch::tensor<int, 3>{a + a}) == std::vector{2, 4, 6});
  CHECK(values_of(etch::tensor<int, 3>{a}) == std::vector{1, 2, 3});
}

TEST_CASE("sort orders each row") {
  const etch::tensor<int, 3, 37> given = etch::iota<int, 3, 37>() * 7919 % 23 - 11;
  etch::tensor<int, 3, 37> wanted = given;
  for (int row = 0; row < 3; ++row) std::sort(wanted(row).begin(), wanted(row).end());
  etch::tensor<int, 3, 37> got;
  etch::sort(got, given);
  CHECK(values_of(got) == values_of(wanted));

  etch::tensor<float, upto(9)> some{2, NAN, -1, 5};
  etch::sort<etch::extreme::largest>(some);
  CHECK(std::isnan(some(0)));
  CHECK(values_of(etch::slice<0, 1>(some)) == std::vector<float>{5, 2, -1});
}

}  // namespace
