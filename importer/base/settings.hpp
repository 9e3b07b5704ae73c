// The options that control rewriting, scheduling and planning.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/target.hpp"

namespace etch::importer {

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
