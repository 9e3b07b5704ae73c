// Every function with a destination checks its shape, and that it lies apart from the operands.
// Static shapes that do not fit are in test_diagnostics.py.
#include "support.hpp"

namespace {

using etch::index_t;
using etch::status;
using etch::tensor;
using etch::upto;
using portable = etch::simd::portable;
using support::fault_of;

// The status of `call`, whether it returns that or faults.
template <class Call, class Destination>
status outcome_of(Call call, Destination destination) {
  status returned = status::ok;
  const status faulted = fault_of([&] {
    if constexpr (std::is_void_v<decltype(call(destination))>) {
      call(destination);
    } else {
      returned = call(destination);
    }
  });
  return faulted != status::ok ? faulted : returned;
}

// Every operand that `check` is to overlap starts here.
template <class T, index_t... Extents>
etch::view<T, Extents...> operand() {
  alignas(8) static unsigned char memory[4096];
  return etch::view<T, Extents...>(reinterpret_cast<T*>(memory + 2048));
}

// `call` takes a destination of (Rows, Rest...). It has to refuse one that is a row short, under
// the sanitiser's eye, and one that ends within the operand.
template <class T, index_t Rows, index_t... Rest, class Call>
void check(const void* read, Call call) {
  using bounded = etch::view<T, upto(Rows), Rest...>;
  constexpr index_t row = (Rest * ... * 1);
  std::vector<T> room(Rows * row);
  std::vector<T> too_little((Rows - 1) * row);
  CHECK(outcome_of(call, bounded(room)) == status::ok);
  const status cut_short = outcome_of(call, bounded(too_little));
  CHECK((cut_short == status::size_mismatch || cut_short == status::size_past_bound));
  T* const overlapping = static_cast<T*>(const_cast<void*>(read)) - (Rows * row - 1);
  CHECK(outcome_of(call, bounded(overlapping)) == status::invalid_value);
}

template <index_t Bytes>
etch::scratch<Bytes> scratch() {
  alignas(etch::scratch_alignment) static unsigned char memory[Bytes];
  return {memory};
}

}  // namespace

TEST_CASE("a running sum stays within its destination") {
  const tensor<int, 4> x{1, 2, 3, 4};
  tensor<int, 6> sums;
  const auto sum_into = [&](auto to) { etch::cumulative<etch::fn::add, 0>(to, x); };
  CHECK(outcome_of(sum_into, etch::subrange<0, upto(4)>(sums, 0, 3)) == status::size_mismatch);
  CHECK(outcome_of(sum_into, etch::subrange<0, 4>(sums, 3)) == status::index_out_of_range);
  CHECK(outcome_of(sum_into, etch::subrange<0, 4>(sums, 1)) == status::ok);
  CHECK(support::values_of(sums) == std::vector{0, 1, 3, 6, 10, 0});
  etch::cumulative<etch::fn::add, 0>(sums, sums);
  CHECK(support::values_of(sums) == std::vector{0, 1, 4, 10, 20, 20});
}

TEST_CASE("functions of matrices and lists check their destinations") {
  const auto x = operand<float, 3, 3>();
  const auto matrices = operand<float, 2, 3, 3>();
  const tensor<std::int64_t, 2, 1> two{0, 1};
  const tensor<float, 2, 3> updates;
  check<float, 3, 3>(x.data(), [&](auto to) { etch::cumulative<etch::fn::add, 1>(to, x); });
  check<std::int32_t, 3, 3>(x.data(), [&](auto to) { etch::copy_bits(to, x); });
  check<float, 2>(matrices.data(),
                  [&](auto to) { etch::determinant(to, matrices, scratch<64>()); });
  check<float, 3, 3>(x.data(), [&](auto to) { etch::couple_pairs(to, x); });
  check<float, 3, 3>(x.data(), [&](auto to) { return etch::scatter_nd(to, x, two, updates); });
  check<float, 2, 1, 3>(x.data(), [&](auto to) { return etch::gather<0>(to, x, two); });

  auto tokens = operand<std::int64_t, 3, 4>();
  tokens = 1;
  index_t count = 0;
  tensor<std::int64_t, 3> inverse;
  tensor<std::int64_t, 3> repeats;
  check<float, 3, 2>(tokens.data(), [&](auto to) { etch::count_ngrams(to, tokens, two, 0); });
  check<std::int64_t, 2, 12>(tokens.data(),
                             [&](auto to) { return etch::nonzero(to, count, tokens); });
  check<std::int64_t, 3>(
      tokens.data(), [&](auto to) { return etch::unique(to, inverse, repeats, count, tokens); });

  const tensor<std::uint32_t, 1> leaf{etch::tree_leaf(0)};
  const tensor<std::int32_t, 1, 3> trees{0, 1, 1};
  const auto score = [&](auto to) { etch::sum_trees<2>(to, x, trees, leaf, updates); };
  check<float, 3, 2>(x.data(), score);
  tensor<float, 3, 1> one_target;
  CHECK(outcome_of(score, etch::view<float, 3, 1>(one_target)) == status::size_mismatch);
}

TEST_CASE("functions of images check their destinations") {
  using halves = etch::window<2, 2>;
  const auto image = operand<float, 2, 3, 3, 3>();
  const auto columns = operand<float, 2, 4, 4>();
  const tensor<float, 2, 5, 2> points;
  const tensor<float, 2, 4> boxes;
  const tensor<std::int64_t, 2> items;
  check<std::int64_t, 2, 3, 2, 2>(
      image.data(), [&](auto to) { etch::max_pool_indices<false, halves>(to, image); });
  check<float, 2, 1, 3, 3>(columns.data(), [&](auto to) { etch::col2im<halves>(to, columns); });
  check<float, 2, 5, 3>(image.data(), [&](auto to) {
    etch::sample<portable, etch::interpolation::linear, etch::outside::zeros>(to, image, points);
  });
  check<float, 2, 1, 1, 3>(image.data(),
                           [&](auto to) { return etch::max_roi_pool(to, image, boxes, items); });
  check<float, 2, 1, 1, 3>(image.data(), [&](auto to) {
    return etch::roi_align<false>(to, image, boxes, items, 1, true);
  });

  const tensor<std::int32_t, 4, 1> positions{0, 0, 1, 1};
  const auto resample = [&](auto to) { etch::resample<portable, 0>(to, columns, positions); };
  tensor<float, 4, 4, 4> resized;
  using bounded = etch::view<float, upto(4), 4, 4>;
  CHECK(outcome_of(resample, bounded(resized)) == status::ok);
  CHECK(outcome_of(resample, bounded(resized.data(), 3)) == status::size_mismatch);
  CHECK(outcome_of(resample, bounded(columns.data())) == status::invalid_value);
}

TEST_CASE("recurrent layers check their destinations") {
  constexpr auto forward = etch::direction::forward;
  const auto projected = operand<float, 2, 1, 1, 3, 4>();
  const tensor<float, 1, 1, 4, 3, 4> weights;
  const tensor<float, 1, 4> bias;
  tensor<float, 2, 1, 1, 4> outputs;
  tensor<float, 1, 1, 4> initial;
  tensor<float, 1, 1, 4> last;
  const auto gru = [&](auto& steps, auto& state) {
    return etch::gru<portable, forward>(steps, state, projected, weights, etch::absent{}, initial,
                                        bias);
  };
  check<float, 2, 1, 1, 4>(projected.data(), [&](auto to) { return gru(to, last); });
  check<float, 1, 1, 4>(projected.data(), [&](auto to) { return gru(outputs, to); });
  CHECK(gru(outputs, initial) == status::invalid_value);

  const auto bytes = operand<std::int8_t, 2, 4>();
  check<std::int32_t, 2, 4>(bytes.data(),
                            [&](auto to) { etch::quantised::state_from_bytes(to, bytes, {1, 0}); });
}

TEST_CASE("the helpers of generated code check their destinations") {
  tensor<std::int64_t, 2> sizes;
  CHECK(fault_of([&] { etch::write_sizes(sizes, {1, 2, 3}); }) == status::size_mismatch);

  const tensor<int, 2, 3> ring{{1, 2, 3}, {4, 5, 6}};
  tensor<int, 1, upto(3)> row;
  const auto read = [&] { etch::read_rows<portable, 0>(row, ring, 1, 2, 0, 0); };
  read();
  CHECK(support::values_of(row) == std::vector{4, 5, 6});
  row.resize(2);
  CHECK(fault_of(read) == status::size_mismatch);
}
