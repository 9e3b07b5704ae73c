// Transposes, slices, reshapes and broadcasts, read and written, against xtensor.
#include "oracle.hpp"
#include "random_shapes.hpp"

namespace {

using etch::dims;
using etch::index_t;
using etch::upto;
using support::sample;
using support::values_of;

// A transpose, then a slice, then a reshape that merges the first two axes.
struct draw {
  dims actual, declared, axes;
  int axis;
  index_t start, stop, step;

  constexpr explicit draw(unsigned seed) {
    support::dice dice(seed + 50);
    actual = dice.extents(static_cast<int>(2 + seed % 4));
    declared = seed % 3 == 2 ? dice.loosened(actual) : actual;
    axes = dice.permutation(actual.rank);
    axis = dice.below(actual.rank);
    const int extent = static_cast<int>(actual[axes[axis]]);
    const int low = dice.below(extent / 3 + 1);
    const int high = extent - 1 - dice.below(extent / 3 + 1);
    step = (1 + dice.below(3)) * (dice.below(3) == 0 ? -1 : 1);
    start = (step > 0 ? low : high) - dice.below(2) * extent;
    stop = step > 0 ? high + 1 : low - 1 - extent;
  }
};

template <index_t... Axes, class Operand>
auto transposed(etch::order<Axes...> /*axes*/, const Operand& operand) {
  return etch::transpose<Axes...>(operand);
}

template <draw Drawn, class Operand>
auto window_of(const Operand& operand) {
  return etch::slice<Drawn.axis, Drawn.start, Drawn.stop, Drawn.step>(
      transposed(support::spelled<etch::order, Drawn.axes>{}, operand));
}

oracle::array window_of(const draw& drawn, const oracle::array& whole) {
  return oracle::slice(oracle::transpose(whole, drawn.axes), drawn.axis, drawn.start, drawn.stop,
                       drawn.step);
}

}  // namespace

TEST_CASE("chains of views read and write what xtensor's do") {
  support::for_each_seed<18>([]<unsigned Seed> {
    constexpr draw drawn(Seed);
    sample<support::element_for<Seed>, support::shape<drawn.declared>> x(Seed, drawn.actual);
    const oracle::array wanted = window_of(drawn, oracle::of(x.view));
    const auto count = static_cast<index_t>(wanted.values.size());
    CAPTURE(Seed);
    CHECK(oracle::of(window_of<drawn>(x.view)) == wanted);
    CHECK(oracle::of(etch::reshape<upto(3000)>(window_of<drawn>(x.view))) ==
          oracle::reshape(wanted, {1, {count}}));

    window_of<drawn>(x.view) = 50;
    const oracle::array after = oracle::of(x.view);
    CHECK(std::count(after.values.begin(), after.values.end(), 50) == count);
    CHECK(window_of(drawn, after).values == std::vector<double>(wanted.values.size(), 50));
  });
}

TEST_CASE("a slice of a bounded axis follows its size") {
  for (index_t length = 1; length <= 40; ++length) {
    const sample<float, etch::shape<2, upto(40)>> x(1, {2, {2, length}});
    const oracle::array whole = oracle::of(x.view);
    CAPTURE(length);
    CHECK(oracle::of(etch::slice<1, 0, etch::to_end, 2>(x.view) * 1) ==
          oracle::slice(whole, 1, 0, length, 2));
    CHECK(oracle::of(etch::slice<1, -1, etch::to_front, -1>(x.view)) ==
          oracle::slice(whole, 1, -1, -length - 1, -1));
    CHECK(etch::slice<1, -5, 8>(x.view).extent(1) ==
          std::max<index_t>(std::min<index_t>(length, 8) - std::max<index_t>(length - 5, 0), 0));
  }
}

TEST_CASE("reshape is a view where it can be, and copies where it cannot") {
  sample<float, etch::shape<4, 6, 10>> x(1);
  const oracle::array whole = oracle::of(x.view);
  const auto halved = etch::slice<2, 0, 10, 2>(x.view);
  STATIC_CHECK(decltype(etch::reshape<2, 12, 5>(halved))::writable);
  CHECK(oracle::of(etch::reshape<2, 12, 5>(halved)) ==
        oracle::reshape(oracle::slice(whole, 2, 0, 10, 2), {3, {2, 12, 5}}));
  const auto turned = etch::transpose<2, 0, 1>(x.view);
  STATIC_CHECK(!decltype(etch::reshape<40, 6>(turned))::writable);
  CHECK(oracle::of(etch::reshape<40, 6>(turned) + 0) ==
        oracle::reshape(oracle::transpose(whole, {3, {2, 0, 1}}), {2, {40, 6}}));
}

TEST_CASE("broadcast, squeeze and unsqueeze change only the shape") {
  const sample<int, etch::shape<3, 1>> x(1);
  CHECK(oracle::of(etch::broadcast<2, 3, upto(9)>(x.view, 5)) ==
        oracle::broadcast(oracle::of(x.view), {3, {2, 3, 5}}));
  CHECK(oracle::of(etch::reshape<6>(etch::broadcast<3, 2>(x.view))) ==
        oracle::reshape(oracle::broadcast(oracle::of(x.view), {2, {3, 2}}), {1, {6}}));
  CHECK(oracle::of(etch::unsqueeze<0, -1>(etch::squeeze(x.view))) ==
        oracle::reshape(oracle::of(x.view), {3, {1, 3, 1}}));
}

TEST_CASE("an element of a view is a reference, and that of an expression is a value") {
  etch::tensor<int, 2, 3> x{{1, 2, 3}, {4, 5, 6}};
  etch::transpose(x)(2, 0) = 30;
  etch::slice<0, 1>(x) *= 10;
  CHECK(values_of(x) == std::vector{1, 2, 30, 40, 50, 60});
  CHECK((x - etch::reduce_min<0>(x))(1, 1) == 48);
}

TEST_CASE("views lie over arrays and pointers, and a static one is a pointer wide") {
  STATIC_CHECK(sizeof(etch::view<float, 3, 4>) == sizeof(float*));
  STATIC_CHECK(sizeof(etch::view<float, 3, upto(4)>) == sizeof(float*) + sizeof(index_t));
  STATIC_CHECK(sizeof(etch::tensor<std::int8_t, 3, 4>) == 12);
  int plain[4] = {1, 2, 3, 4};
  std::array<int, 4> wrapped{};
  etch::view<int, 2, 2>{wrapped} = etch::transpose(etch::view<const int, 2, 2>{plain});
  CHECK(wrapped == std::array{1, 3, 2, 4});
  etch::view<int, 2>{plain + 1} = 0;
  CHECK(values_of(etch::view<int, 4>{plain}) == std::vector{1, 0, 0, 4});
}
