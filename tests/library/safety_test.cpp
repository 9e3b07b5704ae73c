// Aliasing, lifetimes, bounded extents and the fault handler.
#include <memory>

#include "support.hpp"

namespace {

using etch::index_t;
using etch::status;
using etch::tensor;
using etch::upto;
using support::fault_of;
using support::values_of;

// Assigning in place has to give what assigning to fresh memory gives.
template <class Destination, class Source>
bool assigns_in_place(Destination&& destination, const Source& source) {
  const auto wanted = values_of(source);
  destination = source;
  return values_of(destination) == wanted;
}

// A wrong length that the optimiser can see does not compile.
template <class Tensor, class Item>
ETCH_NOINLINE Tensor from_hidden_list(std::initializer_list<Item> items) {
  return Tensor(*etch::detail::opaque(&items));
}

// Counts the elements that pass through it.
struct counted : etch::fn::on_numbers {
  template <class... T>
  static constexpr bool vectorised = false;
  static inline int calls = 0;
  static int apply(int value) {
    ++calls;
    return value;
  }
};

auto expression_of_temporaries() {
  const tensor<int, 3> local{1, 2, 3};
  return etch::transpose(etch::eval(local * 2) + tensor<int, 2, 1>{10, 20}) -
         etch::sum(etch::eval(local));
}

}  // namespace

TEST_CASE("a destination may be any part of its own expression") {
  tensor<float, 19, 19> a;
  support::fill_small(a.data(), a.size(), 1);
  CHECK(assigns_in_place(a, etch::transpose(a)));
  CHECK(assigns_in_place(etch::transpose(a), a + 1));
  CHECK(assigns_in_place(a, a - etch::sum(a)));
  CHECK(assigns_in_place(a, a - etch::slice<0, 0, 1>(a)));
  CHECK(assigns_in_place(a, etch::slice<1, -1, etch::to_front, -1>(a)));
  CHECK(assigns_in_place(a, etch::matmul(a, a) + a));
  CHECK(assigns_in_place(etch::slice<0, 3, 4>(a), etch::sum<0>(a)));
  CHECK(assigns_in_place(a, etch::layer_norm(a, etch::slice<0, 0, 1>(a))));
  CHECK(assigns_in_place(a, etch::softmax(etch::transpose(a))));
  CHECK(assigns_in_place(a, etch::softmax<0>(a)));
  CHECK(assigns_in_place(a, etch::pad<etch::pads<1, 0, -1, 0>>(a)));
  CHECK(assigns_in_place(etch::reshape<361>(a), etch::reshape<361>(etch::transpose(a))));
}

TEST_CASE("views may overlap by any distance, and with other element sizes") {
  using window = etch::view<float, upto(40)>;
  tensor<float, 90> memory;
  for (index_t distance = -41; distance <= 41; ++distance) {
    support::fill_small(memory.data(), memory.size(), 2);
    const index_t from = distance < 0 ? -distance : 0;
    CAPTURE(distance);
    CHECK(assigns_in_place(window(memory.data() + from + distance, 40),
                           window(memory.data() + from, 40) * 2));
  }
  tensor<std::uint32_t, 8> words{1, 2, 3, 4, 5, 6, 7, 8};
  const etch::view<const std::uint8_t, 8> bytes(
      reinterpret_cast<const std::uint8_t*>(words.data()));
  CHECK(assigns_in_place(words, etch::cast<std::uint32_t>(bytes) + 1));
}

TEST_CASE("a bounded tensor may change size under its own expression") {
  tensor<int, upto(3), upto(3)> a{{1, 2, 3}, {4, 5, 6}};
  a = etch::transpose(a);
  CHECK(a.extents() == etch::dims{2, {3, 2}});
  CHECK(values_of(a) == std::vector{1, 4, 2, 5, 3, 6});
  a.resize(3, 1);
  a = a * etch::transpose(a);
  CHECK(values_of(a) == std::vector{1, 4, 2, 4, 16, 8, 2, 8, 4});
}

TEST_CASE(
    "where a bounded shape can have no temporary, the handler is told and nothing is written") {
  const auto a = std::make_unique<tensor<float, upto(600), 600>>();
  (*a)(0, 1) = 5;
  CHECK(fault_of([&] { *a = etch::softmax(etch::transpose(*a)); }) == status::no_temporary);
  CHECK((*a)(1, 0) == 0);
  *a = *a * 2 - etch::reduce_max(*a);
  CHECK((*a)(0, 1) == 5);
}

TEST_CASE("swapping views exchanges their elements") {
  tensor<int, 3, 2> a{{1, 2}, {3, 4}, {5, 6}};
  etch::view<int, 2> top(a.data());
  etch::view<int, 2> bottom(a.data() + 4);
  std::swap(top, bottom);
  CHECK(values_of(a) == std::vector{5, 6, 3, 4, 1, 2});

  auto first = etch::subrange<0, 1>(a, 0);
  auto second = etch::subrange<0, 1>(a, 1);
  std::swap(first, second);
  CHECK(values_of(a) == std::vector{3, 4, 5, 6, 1, 2});
  using std::swap;
  swap(first, second);
  swap(first, first);
  CHECK(values_of(a) == std::vector{5, 6, 3, 4, 1, 2});
  swap(etch::slice<1, 0, 1>(a), etch::slice<1, 1>(a));
  CHECK(values_of(a) == std::vector{6, 5, 4, 3, 2, 1});

  tensor<int, upto(2)> owned{7, 8};
  swap(owned, top);
  CHECK((values_of(owned) == std::vector{6, 5} && values_of(top) == std::vector{7, 8}));
  owned.resize(1);
  CHECK(fault_of([&] { swap(owned, top); }) == status::size_mismatch);
}

TEST_CASE("a list of one zero gives all zeros, as it does for an array") {
  constexpr tensor<float, 64> line = {0};
  const tensor<std::int8_t, 2, 3> flat = {0};
  const tensor<etch::float16, 2, 3> nested = {{0}};
  CHECK(values_of(line) == std::vector<float>(64));
  CHECK(values_of(flat) == std::vector<std::int8_t>(6));
  CHECK(values_of(etch::cast<int>(nested)) == std::vector<int>(6));
  CHECK(tensor<int, upto(4)>{0}.size() == 1);
  CHECK(fault_of([] { tensor<int, 4>{1}; }) == status::size_mismatch);
}

TEST_CASE("an expression owns its temporaries, and follows its named tensors") {
  const auto kept = expression_of_temporaries();
  CHECK(values_of(kept) == std::vector{6, 16, 8, 18, 10, 20});

  tensor<int, 2> x{1, 2};
  const auto doubled = x * 2;
  x(0) = 5;
  CHECK(values_of(doubled) == std::vector{10, 4});
  STATIC_CHECK(!std::is_constructible_v<etch::view<const int, 2>, tensor<int, 2>>);
  STATIC_CHECK(!std::is_constructible_v<etch::view<const int, 2>, std::array<int, 2>>);
}

TEST_CASE("a reduction under a broadcast is computed once") {
  tensor<int, 5, 7> x;
  counted::calls = 0;
  x = x - etch::sum<1>(etch::apply<counted>(x));
  CHECK(counted::calls == 35);
  x = etch::transpose(etch::reshape<7, 5>(x)) - etch::sum<1>(etch::apply<counted>(x));
  CHECK(counted::calls == 70);
}

TEST_CASE("bounded extents take sizes from 0 to their bound, and no more") {
  for (const index_t size : {0, 1, 20}) {
    const support::sample<float, etch::shape<2, upto(20)>> x(1, {2, {2, size}});
    tensor<float, 2, upto(20)> y;
    y = etch::softmax(x.view) * 0 + 1;
    CAPTURE(size);
    CHECK(y.extent(1) == size);
    CHECK(etch::item(etch::sum(etch::matmul(y, etch::transpose(y)))) == 4 * size);
  }
  tensor<float, upto(20)> x;
  const tensor<float, upto(21)> longer;
  CHECK(fault_of([&] { x.resize(21); }) == status::size_past_bound);
  CHECK(fault_of([&] { x.resize(-1); }) == status::size_past_bound);
  CHECK(fault_of([&] { x = longer; }) == status::size_past_bound);
  CHECK(fault_of([&] { etch::view<float, upto(20)>(x.data(), 21); }) == status::size_past_bound);
  CHECK(fault_of([&] { values_of(etch::reshape<upto(20)>(longer)); }) == status::size_past_bound);
  CHECK(fault_of([] { from_hidden_list<tensor<int, upto(1)>, int>({1, 2}); }) ==
        status::size_past_bound);
  CHECK(x.size() == 20);
}

TEST_CASE("sizes that disagree at run time go to the handler") {
  const tensor<float, upto(4)> two{1, 2};
  tensor<float, upto(4)> three{1, 2, 3};
  tensor<float, 4> four;
  CHECK(fault_of([&] { three = two + three; }) == status::size_mismatch);
  CHECK(fault_of([&] { four = three; }) == status::size_mismatch);
  CHECK(fault_of([&] { etch::view<float, upto(4)>{three} = two; }) == status::size_mismatch);
  CHECK(fault_of([&] { four = etch::matmul(two, three); }) == status::size_mismatch);
  CHECK(fault_of([&] { three = etch::layer_norm(three, two); }) == status::size_mismatch);
  CHECK(fault_of([&] { values_of(etch::reshape<2, 2>(three)); }) == status::size_mismatch);
  CHECK(fault_of([&] { values_of(etch::squeeze<0>(two)); }) == status::size_mismatch);
  CHECK(fault_of([&] { etch::subrange<0, 2>(four, 3) = 0; }) == status::index_out_of_range);
  CHECK(fault_of([] {
          from_hidden_list<tensor<int, 2, 2>, std::initializer_list<int>>({{1, 2}, {3}});
        }) == status::size_mismatch);
  CHECK(values_of(three) == std::vector<float>{1, 2, 3});
}

TEST_CASE("a product with one row at run time is not silently left unstretched") {
  const tensor<float, upto(3), 2> row{{1, 2}};
  const tensor<float, upto(3), 2> rows{{1, 2}, {3, 4}};
  const tensor<float, 2, 2> identity{{1, 0}, {0, 1}};
  const auto sum = etch::matmul(row, identity) + rows;
  CHECK(fault_of([&] { values_of(sum); }) == status::size_mismatch);
  CHECK(fault_of([&] { values_of(etch::concat<0>(sum, rows)); }) == status::size_mismatch);
}

TEST_CASE("a bounded tensor takes a static size of 1") {
  tensor<int, upto(4), 2> rows = tensor<int, 1, 2>{1, 2};
  CHECK(values_of(rows) == std::vector{1, 2});
  rows.resize(3);
  rows = tensor<int, 2>{3, 4};
  CHECK(values_of(rows) == std::vector{3, 4, 3, 4, 3, 4});
}

TEST_CASE("quantised operators follow the actual sizes of bounded tensors") {
  namespace q = etch::quantised;
  using bytes = std::vector<std::int8_t>;
  constexpr q::scaling one{1, 0};
  const tensor<std::int8_t, upto(4), 3> rows{{1, 2, 3}, {4, 5, 6}};
  const tensor<std::int8_t, upto(4), 3> row{{10, 20, 30}};
  CHECK(values_of(q::add(rows, row, q::addition_for(one, one, one))) ==
        bytes{11, 22, 33, 14, 25, 36});
  const tensor<std::int8_t, upto(64)> line{1, 2, 3, 4};
  const tensor<std::int8_t, upto(64)> single{10};
  CHECK(values_of(q::add(single, line, q::addition_for(one, one, one))) == bytes{11, 12, 13, 14});
  const tensor<std::int8_t, 1, 2, upto(8)> image{{{1, 2, 3}, {4, 5, 6}}};
  CHECK(values_of(q::max_pool<etch::window<2>>(etch::subrange<2, 2>(image, 0))) == bytes{2, 5});
}

static_assert(!std::is_constructible_v<etch::view<const float, 3>, const std::array<float, 3>>);
