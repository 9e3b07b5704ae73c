// Concat, pad, the norms over channels and global pooling, against xtensor.
#include "oracle.hpp"
#include "support.hpp"

namespace {

using etch::dims;
using etch::index_t;
using etch::pad_mode;
using etch::shape;
using etch::upto;
using support::fault_of;
using support::sample;
using support::values_of;

template <pad_mode Mode>
void check_pad() {
  constexpr auto kind = static_cast<oracle::padding>(Mode);
  using pads = etch::pads<1, 0, 3, 2, 1, 2>;
  for (const index_t length : {4, 5, 19}) {
    const sample<float, shape<3, 4, upto(19)>, etch::channels_last_order> x(1, {3, {3, 4, length}});
    CAPTURE(Mode, length);
    CHECK(oracle::of(etch::pad<pads, Mode>(x.view, 7)) ==
          oracle::pad(kind, oracle::of(x.view), {3, {1, 0, 3}}, {3, {2, 1, 2}}, 7));
  }
}

template <index_t Groups, class Order>
void check_group_norm() {
  const dims extents{3, {2, 6, 11}};
  const sample<float, shape<2, 6, upto(12)>, Order> x(1, extents);
  const sample<float, shape<6>> scale(2);
  const sample<float, shape<6>> bias(3);
  const oracle::array grouped = oracle::reshape(oracle::of(x.view), {3, {2, Groups, 66 / Groups}});
  const oracle::array wanted =
      oracle::multiply_add(oracle::reshape(oracle::standardise(grouped, 4, 0.25), extents),
                           oracle::reshape(oracle::of(scale.view), {2, {6, 1}}),
                           oracle::reshape(oracle::of(bias.view), {2, {6, 1}}));
  CAPTURE(Groups);
  CHECK(oracle::are_close(
      oracle::of(etch::group_norm<Groups>(x.view, scale.view, bias.view, 0.25F)), wanted, 1e-5));
  if constexpr (Groups == 6) {
    CHECK(oracle::are_close(oracle::of(etch::instance_norm(x.view, scale.view, bias.view, 0.25F)),
                            wanted, 1e-5));
  }
}

}  // namespace

TEST_CASE("concat joins any layouts along any axis") {
  const sample<float, shape<2, 3, 9>> a(1);
  const sample<float, shape<2, 1, 9>, etch::channels_last_order> b(2);
  const oracle::array first = oracle::of(a.view);
  CHECK(oracle::of(etch::concat<1>(a.view, b.view, etch::sum<1>(a.view))) ==
        oracle::concat(oracle::concat(first, oracle::of(b.view), 1),
                       oracle::reduce(oracle::reduction::sum, first, 2), 1));
  CHECK(oracle::of(etch::concat<-1>(a.view, a.view) * 1) == oracle::concat(first, first, 2));
}

TEST_CASE("concat adds bounded sizes up, and checks the others") {
  etch::tensor<int, upto(2), upto(3)> a{{1, 2}, {3, 4}};
  etch::tensor<int, upto(2), upto(2)> b{{5}, {6}};
  STATIC_CHECK(
      std::is_same_v<etch::shape_of<decltype(etch::concat<1>(a, b))>, shape<upto(2), upto(5)>>);
  CHECK(values_of(etch::concat<1>(a, b)) == std::vector{1, 2, 5, 3, 4, 6});
  a = etch::concat<1>(b, a);
  CHECK(values_of(a) == std::vector{5, 1, 2, 6, 3, 4});
  CHECK(fault_of([&] { a = etch::concat<1>(b, a); }) == etch::status::size_past_bound);
  b.resize(2, 0);
  CHECK(values_of(etch::concat<1>(b, a)) == values_of(a));
  b.resize(1, 1);
  CHECK(fault_of([&] { values_of(etch::concat<1>(a, b)); }) == etch::status::size_mismatch);
}

TEST_CASE("pad fills borders and corners in every mode") {
  check_pad<pad_mode::constant>();
  check_pad<pad_mode::reflect>();
  check_pad<pad_mode::edge>();
  check_pad<pad_mode::wrap>();
}

TEST_CASE("pad cuts before it pads, and repeats as often as it takes") {
  using etch::pads;
  const etch::tensor<int, 4> x{1, 2, 3, 4};
  CHECK(values_of(etch::pad<pads<-1, 2>>(x, etch::sum(x))) == std::vector{2, 3, 4, 10, 10});
  CHECK(values_of(etch::pad<pads<-1, 7>, pad_mode::reflect>(x)) ==
        std::vector{2, 3, 4, 3, 2, 3, 4, 3, 2, 3});
  CHECK(values_of(etch::pad<pads<5, -2>, pad_mode::wrap>(x)) == std::vector{2, 1, 2, 1, 2, 1, 2});
  CHECK(values_of(etch::pad<pads<2, -3>, pad_mode::reflect>(x)) == std::vector{1, 1, 1});

  etch::tensor<int, 1, upto(4)> none;
  none.resize(0);
  CHECK(values_of(etch::pad<pads<1, 1, 0, 1>>(none, 9)) == std::vector{9, 9, 9, 9});
  CHECK(fault_of([&] { values_of(etch::pad<pads<0, 1, 0, 0>, pad_mode::edge>(none)); }) ==
        etch::status::size_mismatch);
  CHECK(fault_of([&] { values_of(etch::pad<pads<0, -1, 0, 0>>(none)); }) ==
        etch::status::size_mismatch);
}

TEST_CASE("group norm and instance norm standardise runs of channels") {
  check_group_norm<2, etch::channels_last_order>();
  check_group_norm<6, etch::row_major_order>();
}

TEST_CASE("batch norm applies stored statistics per channel") {
  using pair = etch::tensor<float, 2>;
  const etch::tensor<float, 1, 2, 2> x{1, 3, 10, 14};
  CHECK(values_of(etch::batch_norm(x, pair{2, 1}, pair{0, 5}, pair{1, 12}, pair{3, 15}, 1)) ==
        std::vector<float>{0, 2, 4.5, 5.5});
}

TEST_CASE("log softmax and rms norm follow their formulas") {
  const etch::tensor<double, 2> x{3, 4};
  CHECK(support::is_close(etch::log_softmax(x)(0), -std::log1p(std::exp(1.0)), 1e-14));
  CHECK(support::is_close(etch::rms_norm(x, 2, 0)(1), 8 / std::sqrt(12.5), 1e-14));
}

TEST_CASE("global pooling reduces every spatial axis") {
  const sample<float, shape<2, 37, 4, 4>, etch::channels_last_order> x(1);
  const oracle::array whole = oracle::of(x.view);
  CHECK(oracle::of(etch::global_average_pool(x.view) * 16) ==
        oracle::reduce(oracle::reduction::sum, whole, 12));
  CHECK(oracle::of(etch::global_max_pool(x.view)) ==
        oracle::reduce(oracle::reduction::max, whole, 12));
}
