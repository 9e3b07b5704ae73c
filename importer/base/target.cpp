#include "base/target.hpp"

#include "base/error.hpp"
#include "etch/simd/native.hpp"

namespace etch::importer {

std::span<const Target> targets() {
  constexpr Overheads armv6m{.code_size = 1.3, .further_stack = 50, .float_code = 2500};
  constexpr Overheads armv7m{.code_size = 1.1};
  constexpr Overheads helium{.code_size = 1.3, .further_stack = 50};
  constexpr Overheads hvx{.code_size = 1.95, .further_stack = 2100};
  constexpr Overheads rv32{.code_size = 1.3, .window_code = 1100};
  constexpr Overheads rvv{.code_size = 1.4, .further_stack = 600, .window_code = 1950};
  static constexpr Target all[] = {
      {"host", "host", &simd::desktop_description, 64},
      {"portable", "host", &simd::portable_description, 64},
      {"cortex-m0", "cortex-m0", &simd::portable_description, 32, armv6m},
      {"cortex-m4", "cortex-m4", &simd::arm_dsp_description, 32, armv7m},
      {"cortex-m7", "cortex-m7", &simd::arm_dsp_description, 32, armv7m},
      {"cortex-m33", "cortex-m33", &simd::arm_dsp_description, 32, armv7m},
      {"cortex-m55", "cortex-m55", &simd::helium_description, 32, helium},
      {"hexagon", "hexagon", &simd::hvx_description, 32, hvx},
      {"riscv32", "riscv32", &simd::portable_description, 32, rv32},
      {"riscv64v", "riscv64v", &simd::rvv_description, 64, rvv},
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
