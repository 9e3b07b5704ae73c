// Weights without their zeros give what the same weights give with them.
#include "support.hpp"

namespace {

using etch::tensor;

constexpr tensor<float, 3, 5> matrix{{0, 2, 0, -1, 4}, {0, 0, 0, 0, 0}, {3, 0, -0.0F, 0, 1}};
constexpr auto packed_matrix = etch::pack_sparse<5>(matrix);

TEST_CASE("sparse weights are packed by the compiler, for a product") {
  const tensor<float, 1, 5> row{{1, 2, 3, 4, 5}};
  const tensor<float, 1, 3> sums = etch::matmul(row, packed_matrix.view());
  CHECK(support::values_of(sums) == support::values_of(tensor<float, 1, 3>{{20, 0, 8}}));
}

TEST_CASE("a sparse convolution counts taps and channels as a dense one does") {
  const tensor<float, 2, 2, 3> filters{0, 1, 0, 2, 0, 0, 0, 0, -3, 0, 4, 5};
  const tensor<float, 1, 2, 5> signal{1, 2, 3, 4, 5, 60, 70, 80, 90, 100};
  const auto packed = etch::pack_sparse<6>(filters);
  using padded = etch::pads<1, 1>;
  const tensor<float, 1, 2, 5> sparse = etch::conv<padded>(signal, packed.view());
  const tensor<float, 1, 2, 5> dense = etch::conv<padded>(signal, filters);
  CHECK(support::values_of(sparse) == support::values_of(dense));
}

TEST_CASE("positions take all of their 16 bits") {
  static tensor<float, 1, 65536> filter;
  static tensor<float, 1, 65536> row;
  float place_value = 1;
  for (const etch::index_t position : {300, 40000, 65533, 65534, 65535}) {
    filter(0, position) = place_value;
    row(0, position) = 1;
    place_value *= 10;
  }
  const auto packed = etch::pack_sparse<5>(filter);
  const tensor<float, 1, 1> sum = etch::matmul(row, packed.view());
  CHECK(sum(0, 0) == 11111);
}

TEST_CASE("packing faults if more weights are not zero than were promised") {
  CHECK(support::fault_of([] { static_cast<void>(etch::pack_sparse<4>(matrix)); }) ==
        etch::status::size_past_bound);
}

}  // namespace
