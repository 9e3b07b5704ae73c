// The opt-in headers: xtensor adaptors and printing.
#include <sstream>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/views/xview.hpp>

#include "etch/interop/print.hpp"
#include "etch/interop/xtensor.hpp"
#include "support.hpp"

namespace {

using etch::upto;
using support::fault_of;
using support::values_of;

template <class Value>
std::string printed(const Value& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

}  // namespace

TEST_CASE("a view of an xtensor container shares its elements") {
  xt::xarray<float> theirs{{1, 2, 3}, {4, 5, 6}};
  auto ours = etch::from_xtensor<2, upto(8)>(theirs);
  ours *= 2;
  CHECK(ours.extent(1) == 3);
  CHECK(theirs(1, 2) == 12);

  const auto row = xt::view(theirs, 1, xt::all());
  CHECK(values_of(etch::from_xtensor<3>(row)) == std::vector<float>{8, 10, 12});

  const xt::xtensor<int, 2, xt::layout_type::column_major> columns{{1, 2, 3}, {4, 5, 6}};
  CHECK(values_of(etch::from_xtensor<etch::shape<2, 3>, etch::order<1, 0>>(columns)) ==
        std::vector{1, 2, 3, 4, 5, 6});
  CHECK(fault_of([&] { etch::from_xtensor<2, 3>(columns); }) == etch::status::invalid_value);
  CHECK(fault_of([&] { etch::from_xtensor<6>(theirs); }) == etch::status::size_mismatch);
  CHECK(fault_of([&] { etch::from_xtensor<3, 2>(theirs); }) == etch::status::size_mismatch);
  CHECK(fault_of([&] { etch::from_xtensor<2, upto(2)>(theirs); }) == etch::status::size_past_bound);
}

TEST_CASE("an xtensor adaptor shares a tensor's elements, in any order") {
  etch::tensor<int, 2, upto(5)> ours{{1, 2, 3}, {4, 5, 6}};
  auto theirs = etch::to_xtensor(ours);
  theirs(1, 0) = 40;
  CHECK(values_of(ours) == std::vector{1, 2, 3, 40, 5, 6});

  const auto turned = etch::to_xtensor(etch::channels_last<const int, 1, 2, 3>(ours.data()));
  CHECK(turned(0, 1, 1) == 40);
  CHECK(turned(0, 0, 2) == 5);
}

TEST_CASE("values print in nested brackets, and long axes are cut short") {
  const etch::tensor<std::int8_t, 2, 2> x{{65, -2}, {3, 4}};
  CHECK(printed(x) == "[[65, -2],\n [3, 4]]");
  CHECK(printed(x > 3) == "[[true, false],\n [false, true]]");
  CHECK(printed(etch::scalar(etch::float16(0.5))) == "0.5");
  const etch::tensor<etch::q15, 1, 2> pair{{0.5, -1}};
  CHECK(printed(pair) == "[[0.5, -1]]");
  CHECK(printed(etch::as_complex(pair)) == "[(0.5, -1)]");
  CHECK(printed(etch::tensor<float, 0>{}) == "[]");
  etch::tensor<int, 1001> counted;
  counted(1000) = 7;
  CHECK(printed(counted) == "[0, 0, 0, ..., 0, 0, 7]");
}

TEST_CASE("shapes and element types print") {
  const etch::tensor<std::uint16_t, 2, upto(8)> x{{1, 2, 3}, {4, 5, 6}};
  CHECK(etch::type_name(x) == "uint16[2, 3 of upto(8)]");
  CHECK(etch::type_name(etch::sum<1>(x) == 0) == "bool[2, 1]");
  CHECK(printed(etch::shape_of<decltype(etch::transpose(x))>{}) == "[upto(8), 2]");
}
