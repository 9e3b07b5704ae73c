// The table of targets.
#include "base/target.hpp"

#include "base/error.hpp"
#include "etch/simd/native.hpp"

namespace etch::importer {

std::span<const Target> targets() {
  static constexpr Target all[] = {
      {.name = "host",
       .backend = &simd::desktop_description,
       .address_bits = 64,
       .rates = "riscv64v",
       .counts_stack_and_code = false,
       .has_levels = true},
      {.name = "portable",
       .toolchain = "host",
       .backend = &simd::portable_description,
       .address_bits = 64,
       .rates = "riscv32",
       .counts_stack_and_code = false},
      {.name = "cortex-m0",
       .backend = &simd::thumb1_description,
       .has_cycle_timings = true,
       .has_device_memory = true},
      {.name = "cortex-m4",
       .backend = &simd::arm_dsp_description,
       .has_cycle_timings = true,
       .has_device_memory = true},
      {.name = "cortex-m7",
       .backend = &simd::arm_dsp_description,
       .rates = "cortex-m4",
       .has_device_memory = true},
      {.name = "cortex-m33",
       .backend = &simd::arm_dsp_description,
       .rates = "cortex-m4",
       .has_device_memory = true},
      {.name = "cortex-m55",
       .backend = &simd::helium_description,
       .has_cycle_timings = true,
       .has_device_memory = true},
      {.name = "hexagon", .backend = &simd::hvx_description},
      {.name = "riscv32", .backend = &simd::rv32_description},
      {.name = "riscv64v", .backend = &simd::rvv_description, .address_bits = 64},
      {.name = "aarch64",
       .backend = &simd::desktop_description,
       .address_bits = 64,
       .rates = "riscv64v",
       .counts_stack_and_code = false},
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
