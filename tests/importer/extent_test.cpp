#include "base/extent.hpp"

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "etch/core/dims.hpp"

namespace etch::importer {
namespace {

Extent symbol(int id, std::int64_t lowest, std::int64_t highest) {
  return Extent(std::make_shared<Symbol>(Symbol{id, id == 0 ? "n" : "m", lowest, highest}));
}

// A symbolic expression beside the number that it has to equal.
struct Twin {
  Extent extent;
  std::int64_t number;
};

Twin combine(unsigned choice, const Twin& a, const Twin& b) {
  const std::int64_t divisor = choice / 8 % 5 + 1;
  switch (choice % 8) {
    case 0:
      return {a.extent + b.extent, a.number + b.number};
    case 1:
      return {a.extent - b.extent, a.number - b.number};
    case 2:
      return {a.extent * divisor, a.number * divisor};
    case 3:
      return {floor_div(a.extent, divisor), etch::floor_div(a.number, divisor)};
    case 4:
      return {floor_div(a.extent, -divisor), etch::floor_div(a.number, -divisor)};
    case 5:
      return {min_of(a.extent, b.extent), std::min(a.number, b.number)};
    case 6:
      return {max_of(a.extent, b.extent), std::max(a.number, b.number)};
    default:
      return {is_less(a.extent, b.extent), a.number < b.number ? 1 : 0};
  }
}

TEST_CASE("simplifying an extent never changes its value, which stays in its range") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::int64_t values[] = {static_cast<std::int64_t>(random() % 10),
                                   static_cast<std::int64_t>(random() % 7) - 3};
    std::vector<Twin> pool{{symbol(0, 0, 9), values[0]}, {symbol(1, -3, 3), values[1]}, {3, 3}};
    for (int step = 0; step < 6; ++step) {
      const auto choice = static_cast<unsigned>(random());
      const Twin first = pool[random() % pool.size()];
      const Twin& next = pool.emplace_back(combine(choice, first, pool[random() % pool.size()]));
      CAPTURE(next.extent.text(), values[0], values[1]);
      REQUIRE(next.extent.evaluate([&](const Symbol& which) { return values[which.id]; }) ==
              next.number);
      REQUIRE(next.extent.range().lowest <= next.number);
      REQUIRE(next.extent.range().highest >= next.number);
    }
  }
}

TEST_CASE("extents cancel and divide exactly") {
  const Extent n = symbol(0, 1, 1000000);
  CHECK((n + 2) - n == 2);
  CHECK(floor_div(n * n * 6, n * 3) == n * 2);
  CHECK(min_of(n, 2000000) == n);
  CHECK((floor_div(n * 4 + 9, 4)).text() == "n + 2");
  CHECK_FALSE(provably_equal(floor_div(n, 2) * 2, n));
}

TEST_CASE("a factor that both sides of a quotient share does not loosen its bound") {
  const Extent n = symbol(0, 1, 1000);
  const Extent m = symbol(1, 1, 10);
  CHECK(floor_div(n * m * 4, n * 8).bound() == 5);
}

TEST_CASE("an extent grows evenly from where it is said to be regular") {
  const Extent n = symbol(0, 1, 1 << 20);
  for (const Extent& height : {floor_div(max_of(n - 10, 0), 4), floor_div(n + 3, 4) * 4 - n,
                               min_of(n, 100) + floor_div(floor_div(n, 2) - 7, 3)}) {
    const std::optional<Regularity> regular = height.regularity();
    REQUIRE(regular);
    const auto [from, period] = regular.value_or(Regularity{});
    for (std::int64_t at = from; at < from + 50; ++at)
      CHECK(height.at(at + period) - height.at(at) == height.at(from + period) - height.at(from));
  }
  CHECK(!(n * n).regularity());
}

}  // namespace
}  // namespace etch::importer
