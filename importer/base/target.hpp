// The cores that etch compiles for. How to build for one is in runner/harness/.
#pragma once

#include <span>
#include <string_view>

#include "etch/simd/description.hpp"

namespace etch::importer {

// Beside a Cortex-M4, with some to spare.
struct Overheads {
  double code_size = 0;  // a factor; 0 where budgets count neither code nor stack
  int further_stack = 0;
  int float_code = 0;   // of the routines that stand in for an FPU
  int window_code = 0;  // more for each int8 convolution, where C++ is unrolled for its sizes
};

struct Target {
  std::string_view name;
  std::string_view toolchain;  // its entry in toolchains.json
  const simd::description* backend;
  int address_bits = 32;
  Overheads overheads = {};
};

std::span<const Target> targets();
const Target& find_target(std::string_view name);

}  // namespace etch::importer
