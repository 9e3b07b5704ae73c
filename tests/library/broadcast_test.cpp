// Element-wise expressions over seeded shapes, layouts and types, against xtensor.
#include "oracle.hpp"
#include "random_shapes.hpp"

namespace {

using etch::dims;
using etch::index_t;
using etch::upto;
using support::sample;

// Extents that a tensor declares and has, and the order in which it lies in memory.
struct operand {
  dims actual;
  dims declared;
  dims order;
};

struct draw {
  operand a, b, c, result;

  constexpr explicit draw(unsigned seed) {
    support::dice dice(seed);
    const auto describe = [&](const dims& extents) {
      return operand{extents, seed % 5 == 4 ? dice.loosened(extents) : extents,
                     dice.below(2) == 0 ? dice.permutation(extents.rank)
                                        : etch::row_major_order::of(extents.rank)};
    };
    const dims full = dice.extents(static_cast<int>(seed < 9 ? seed : 2 + seed % 3));
    a = describe(dice.thinned(full));
    b = describe(dice.thinned(full));
    c = describe(full);
    result = describe(full);
  }
};

template <class T, operand Form>
auto make(unsigned seed) {
  return sample<T, support::shape<Form.declared>, support::spelled<etch::order, Form.order>>(
      seed, Form.actual);
}

// `(x * scale + offset)` from one storage order into another, at sizes around the tiles' edges.
template <class T, index_t Channels, class From, class To>
void check_layout_change() {
  using image = etch::shape<2, Channels, upto(2100)>;
  const sample<T, etch::shape<Channels, 1>> scale(1);
  for (const index_t pixels : {0, 1, 7, 8, 33, 700, 2100}) {
    if (pixels * Channels > 30000) continue;
    CAPTURE(Channels, pixels);
    const dims extents{3, {2, Channels, pixels}};
    const sample<T, image, From> x(2, extents);
    sample<T, image, To> y(3, extents);
    y.view = x.view;
    CHECK(oracle::of(y.view) == oracle::of(x.view));
    y.view = x.view * scale.view + 1;
    CHECK(oracle::of(y.view) ==
          oracle::multiply_add(oracle::of(x.view), oracle::of(scale.view), {{}, {1}}));
  }
}

template <class T, index_t... Channels>
void check_layout_changes() {
  (check_layout_change<T, Channels, etch::row_major_order, etch::channels_last_order>(), ...);
  (check_layout_change<T, Channels, etch::channels_last_order, etch::row_major_order>(), ...);
}

}  // namespace

TEST_CASE("broadcasting agrees with xtensor for any rank, layout and type") {
  support::for_each_seed<30>([]<unsigned Seed> {
    using T = support::element_for<Seed>;
    constexpr draw drawn(Seed);
    const auto a = make<T, drawn.a>(Seed);
    const auto b = make<T, drawn.b>(Seed + 100);
    const auto c = make<T, drawn.c>(Seed + 200);
    auto result = make<T, drawn.result>(0);
    constexpr bool selects = Seed % 4 == 2;
    if constexpr (selects) {
      result.view = etch::where(a.view > b.view, a.view, c.view);
    } else {
      result.view = a.view * b.view + c.view;
    }
    const auto wanted = selects ? oracle::larger_or : oracle::multiply_add;
    CAPTURE(Seed);
    CHECK(oracle::of(result.view) ==
          wanted(oracle::of(a.view), oracle::of(b.view), oracle::of(c.view)));
  });
}

TEST_CASE("run-time extents broadcast as static ones do, down to empty tensors") {
  using cube = etch::shape<upto(4), upto(5), upto(40)>;
  support::dice dice(7);
  for (unsigned round = 0; round < 300; ++round) {
    const dims full{3, {dice.below(5), dice.below(6), dice.below(41)}};
    const auto some_ones = [&] { return etch::rules::reduce(full, dice.below(8)); };
    const sample<float, cube> a(round, some_ones());
    const sample<float, cube, etch::order<2, 0, 1>> b(round + 1000, some_ones());
    const sample<float, cube> c(round + 2000, some_ones());
    CAPTURE(round);
    CHECK(oracle::of(a.view * b.view + c.view) ==
          oracle::multiply_add(oracle::of(a.view), oracle::of(b.view), oracle::of(c.view)));
  }
}

TEST_CASE("planar and channels-last tensors convert both ways") {
  check_layout_changes<float, 2, 3, 4, 6, 19, 40>();
  check_layout_changes<std::int16_t, 3>();
}

TEST_CASE("short rows take operands that repeat by row and by column") {
  const sample<float, etch::shape<1500, 3>> x(1);
  const sample<float, etch::shape<3>> by_column(2);
  const sample<float, etch::shape<1500, 1>> by_row(3);
  CHECK(oracle::of(x.view * by_column.view + by_row.view) ==
        oracle::multiply_add(oracle::of(x.view), oracle::of(by_column.view),
                             oracle::of(by_row.view)));
}

TEST_CASE("a static empty tensor broadcasts and assigns") {
  const etch::tensor<float, 0, 3> none;
  const etch::tensor<float, 1, 3> row{1, 2, 3};
  STATIC_CHECK(std::is_same_v<etch::shape_of<decltype(none + row)>, etch::shape<0, 3>>);
  CHECK(support::values_of(none + row).empty());
  CHECK(support::values_of(etch::sum<0>(none + row)) == std::vector<float>{0, 0, 0});
}
