// The cores that etch compiles for. How to build for one is in runner/harness/.
#pragma once

#include <span>
#include <string_view>

#include "etch/simd/description.hpp"

namespace etch::importer {

struct Target {
  std::string_view name;
  std::string_view toolchain = name;  // its entry in toolchains.json
  const simd::description* backend;
  int address_bits = 32;
  // The core whose column of cost/rates.inc it takes: itself, or the most alike that is measured.
  std::string_view rates = name;
  // Its stack and code can be estimated, and count toward --max-ram and --max-flash.
  bool counts_stack_and_code = true;
  bool has_cycle_timings = false;  // so `inspect` can speak of cycles
  bool has_device_memory = false;  // where unaligned loads fault, so the arena may not lie there
  bool has_levels =
      false;  // its code can be built for several x86-64 levels, and choose at run time
};

std::span<const Target> targets();
const Target& find_target(std::string_view name);

}  // namespace etch::importer
