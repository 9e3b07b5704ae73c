// Costs each int8 microkernel in the back end's table, on pointwise layers of a few sizes. It runs
// bare, on the host or in QEMU, and microkernels.py prints what it writes.
#include "etch/etch.hpp"
#include "platform.hpp"

namespace {

using etch::index_t;

struct measurement {
  char packing[32];
  std::int32_t pixels, depth, filters;
  std::uint32_t cost;  // instructions, or nanoseconds on the host
};

template <class Packing, index_t Pixels, index_t Depth, index_t Filters>
void measure() {
  static etch::tensor<std::int8_t, Filters, Depth> weights;
  static etch::tensor<std::int8_t, Pixels, Depth> input;
  static etch::tensor<std::int8_t, Pixels, Filters> output;
  alignas(128) static unsigned char scratch[64 * 1024];
  std::uint32_t next = 1;
  for (std::int8_t& weight : weights)
    weight = static_cast<std::int8_t>(static_cast<int>((next = next * 69069U + 1) >> 25U) - 64);
  for (index_t at = 0; at < input.size(); ++at)
    input.data()[at] = weights.data()[at % weights.size()];
  const etch::quantised::scaling scale{0.0013F, 0};
  const auto packed = etch::quantised::pack<1, etch::quantised::form::plain, Packing>(
      weights, {{1, 0}, {1, 0}, &scale});

  measurement result{{}, Pixels, Depth, Filters, UINT32_MAX};
  for (int at = 0; Packing::tile.packing[at] != '\0'; ++at)
    result.packing[at] = Packing::tile.packing[at];
  for (int round = 0; round < (platform::counts_exactly ? 1 : 2000); ++round) {
    const std::uint64_t start = platform::now();
    etch::assign(output, etch::quantised::dense(input, packed.view()),
                 etch::scratch<sizeof scratch>{scratch});
    asm volatile("" : : "r"(output.data()) : "memory");
    const auto cost = static_cast<std::uint32_t>(platform::now() - start);
    result.cost = cost < result.cost ? cost : result.cost;
  }
  platform::write(&result, sizeof result);
}

}  // namespace

int harness_main() {
  etch::simd::native::integers::microkernels::for_each([](auto packing) {
    using Packing = decltype(packing);
    constexpr index_t pixels = Packing::tile.rows > 1 ? 48 : 1;
    measure<Packing, pixels, 16, 16>();
    measure<Packing, pixels, 37, 21>();
    measure<Packing, pixels, 256, 64>();
  });
  return 0;
}
