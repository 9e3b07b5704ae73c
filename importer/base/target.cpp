#include "base/target.hpp"

#include "base/error.hpp"
#include "etch/simd/native.hpp"

namespace etch::importer {

std::span<const Target> targets() {
  static constexpr Target all[] = {
      {"host", "host", &simd::desktop_description, 64},
      {"portable", "host", &simd::portable_description, 64},
      {"cortex-m0", "cortex-m0", &simd::portable_description, 32, 1.3, 50, 2500},
      {"cortex-m4", "cortex-m4", &simd::arm_dsp_description, 32, 1.1},
      {"cortex-m7", "cortex-m7", &simd::arm_dsp_description, 32, 1.1},
      {"cortex-m33", "cortex-m33", &simd::arm_dsp_description, 32, 1.1},
      {"cortex-m55", "cortex-m55", &simd::helium_description, 32, 1.3, 50},
      {"hexagon", "hexagon", &simd::hvx_description, 32, 1.95, 2100},
      {"riscv32", "riscv32", &simd::portable_description, 32, 1.3, 0, 0, 1100},
      {"riscv64v", "riscv64v", &simd::rvv_description, 64, 1.4, 600, 0, 1950},
      {"aarch64", "aarch64", &simd::desktop_description, 64},
  };
  return all;
}

const Target& find_target(std::string_view name) {
  for (const Target& target : targets()) {
    if (target.name == name) return target;
  }
  throw UsageError(fmt::format("there is no target called {}", name));
}

}  // namespace etch::importer
