// The cores that etch compiles for. How to build for one is in runner/harness/.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "etch/simd/description.hpp"

namespace etch::importer {

struct Target {
  std::string_view name;
  std::string_view toolchain;  // its entry in toolchains.json
  const simd::description* backend;
  int address_bits = 32;
  // Beside a Cortex-M4, with some to spare. The first is 0 where budgets count neither.
  double code_size = 0;
  int further_stack = 0;
};

std::span<const Target> targets();
const Target& find_target(std::string_view name);

enum class Schedule {
  balanced,
  fastest,
  smallest,
  chained,  // for tests: a chain wherever one is legal
};

// A part of the chip's RAM or flash.
struct Memory {
  std::string name;
  std::int64_t bytes;
};

enum class Language { cpp, c };

// What the stages after lowering are asked for.
struct Settings {
  Target target = find_target("host");
  int workers = 1;
  bool reuse_inputs = false;
  bool io_in_arena = false;
  bool direct_convolution = false;
  bool saves_flash = false;  // even on a target that has plenty
  bool verifies_passes = false;
  Schedule schedule = Schedule::balanced;
  std::optional<std::int64_t> max_ram = {};
  std::string by_rows = {};  // the input that the caller delivers a row at a time
  std::int64_t chunk = 0;    // of a stream; 0 for the fewest steps that the strides allow
  std::int64_t max_chunk = 0;
  bool yields = false;
  std::vector<Memory> memories = {};  // for the arena, fastest first
  Language language = Language::cpp;
};

}  // namespace etch::importer
