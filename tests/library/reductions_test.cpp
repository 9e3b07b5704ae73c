// Reductions, softmax and the norms over seeded shapes, axes and layouts, against xtensor.
#include "oracle.hpp"
#include "random_shapes.hpp"

namespace {

using etch::dims;
using etch::index_t;
using etch::upto;
using support::sample;
using support::values_of;

struct draw {
  dims actual, declared, order, axes;

  constexpr explicit draw(unsigned seed) {
    support::dice dice(seed + 900);
    actual = dice.extents(static_cast<int>(1 + seed % 5));
    declared = seed % 3 == 2 ? dice.loosened(actual) : actual;
    order = dice.permutation(actual.rank);
    axes = dice.permutation(actual.rank);
    axes.rank = 1 + dice.below(std::max(actual.rank - 1, 1));
  }
};

template <class T, draw Drawn>
using drawn_sample =
    sample<T, support::shape<Drawn.declared>, support::spelled<etch::order, Drawn.order>>;

template <unsigned Seed, index_t... Axes, class View>
void check_reduction(etch::order<Axes...> /*axes*/, const View& x) {
  using oracle::reduction;
  constexpr etch::axis_set axes = (etch::only(Axes) | ...);
  constexpr int first = etch::dims_of<Axes...>[0];
  const oracle::array whole = oracle::of(x);
  CAPTURE(Seed);
  if constexpr (sizeof(etch::dtype_of<View>) >= 4) {
    CHECK(oracle::of(etch::sum<Axes...>(x)) == oracle::reduce(reduction::sum, whole, axes));
  } else {
    CHECK(oracle::of(etch::reduce_min<Axes...>(x)) == oracle::reduce(reduction::min, whole, axes));
  }
  if constexpr (Seed % 3 == 0) {
    CHECK(oracle::of(etch::reduce_max<Axes...>(x)) == oracle::reduce(reduction::max, whole, axes));
  } else if constexpr (Seed % 3 == 1) {
    CHECK(oracle::of(etch::argmax<first>(x)) == oracle::argmax(whole, first));
  }
}

template <unsigned Seed, index_t... Axes, class View>
void check_sweep(etch::order<Axes...> /*axes*/, const View& x) {
  constexpr etch::axis_set axes = (etch::only(Axes) | ...);
  CAPTURE(Seed);
  if constexpr (Seed % 2 == 0) {
    CHECK(oracle::are_close(oracle::of(etch::softmax<Axes...>(x)),
                            oracle::softmax(oracle::of(x), axes), 1e-6));
  } else {
    CHECK(oracle::are_close(oracle::of(etch::layer_norm<Axes...>(x)),
                            oracle::standardise(oracle::of(x), axes, 1e-5), 1e-5));
  }
}

}  // namespace

TEST_CASE("reductions agree with xtensor for any axes, layout and type") {
  support::for_each_seed<20>([]<unsigned Seed> {
    constexpr draw drawn(Seed);
    const drawn_sample<support::element_for<Seed>, drawn> x(Seed, drawn.actual);
    check_reduction<Seed>(support::spelled<etch::order, drawn.axes>{}, x.view);
  });
}

TEST_CASE("softmax and layer norm agree with xtensor for any axes and layout") {
  support::for_each_seed<8>([]<unsigned Seed> {
    constexpr draw drawn(Seed + 31);
    const drawn_sample<float, drawn> x(Seed, drawn.actual);
    check_sweep<Seed>(support::spelled<etch::order, drawn.axes>{}, x.view);
  });
}

TEST_CASE("sums are right on both sides of every block's edge") {
  for (const index_t rows : {1, 7, 8, 9, 17}) {
    for (const index_t columns : {1, 7, 31, 32, 33, 70, 1023, 1024, 1031}) {
      const sample<float, etch::shape<upto(17), upto(1031)>> x(1, {2, {rows, columns}});
      const oracle::array whole = oracle::of(x.view);
      CAPTURE(rows, columns);
      CHECK(oracle::of(etch::sum<0>(x.view)) == oracle::reduce(oracle::reduction::sum, whole, 1));
      CHECK(oracle::of(etch::sum<1>(x.view)) == oracle::reduce(oracle::reduction::sum, whole, 2));
    }
  }
}

TEST_CASE("many short lines are swept side by side") {
  const sample<float, etch::shape<37, 3>> x(1);
  check_reduction<0>(etch::order<1>{}, x.view);
  check_sweep<0>(etch::order<1>{}, x.view);
}

TEST_CASE("an empty reduction gives its identity") {
  etch::tensor<float, 2, upto(4)> x;
  x.resize(0);
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK(values_of(etch::sum<1>(x)) == std::vector<float>{0, 0});
  CHECK(etch::item(etch::product(x)) == 1);
  CHECK(etch::item(etch::reduce_max(x)) == -infinity);
  CHECK(std::isnan(etch::item(etch::mean(x))));
  CHECK(etch::item(etch::all(x)));
  CHECK(support::fault_of([&] { etch::eval(etch::argmax<1>(x)); }) == etch::status::size_mismatch);
}

TEST_CASE("a NaN is the extreme, and ties go to the first or the last") {
  etch::tensor<float, 21> x;
  x(3) = x(19) = 5;
  CHECK(etch::item(etch::argmax(x)) == 3);
  CHECK(etch::item(etch::last_argmax(x)) == 19);
  CHECK(etch::item(etch::last_argmin(x)) == 20);
  x(10) = std::numeric_limits<float>::quiet_NaN();
  CHECK(etch::item(etch::argmin(x)) == 10);
  CHECK(std::isnan(etch::item(etch::reduce_max(x))));
  CHECK(std::isnan(etch::softmax(x)(0)));
}

TEST_CASE("narrow types are averaged in a wider one") {
  const etch::tensor<std::int8_t, 3> bytes{100, 120, 127};
  CHECK(etch::item(etch::mean(bytes)) == 115);
  CHECK(etch::item(etch::sum(bytes)) == 91);
  CHECK(etch::item(etch::sum(etch::broadcast<4096>(etch::float16(1)))) == 4096);
}

TEST_CASE("results do not depend on the number of workers") {
  using native = etch::simd::native;
  using image = etch::shape<3, 130, 150>;
  sample<float, image> x(1);
  sample<float, image, etch::channels_last_order> turned(2);
  support::randomise(x.view, 3);
  const auto check = [](const auto& expression) {
    sample<float, etch::shape_of<decltype(expression)>> alone(4);
    sample<float, etch::shape_of<decltype(expression)>> shared(5);
    support::assign_tightly<native>(alone.view, expression);
    CHECK(support::assign_tightly<etch::simd::threaded<native, 7>>(shared.view, expression) == 1);
    CHECK((alone.elements == shared.elements));
  };
  check(etch::tanh(x.view));
  check(x.view * turned.view + x.view);
  check(etch::softmax(x.view));
  check(etch::layer_norm<0, 1>(x.view));
  check(etch::sum<1>(x.view));
}
