// Decodes Thumb instructions, as far as their timing needs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace etch::importer {

// A bit for each of r0 to r15, then for each of s0 to s31, which the d and q registers overlay.
using Registers = std::uint64_t;

struct Instruction {
  int bytes = 2;
  std::string name;  // with any condition, and without its suffixes
  std::string type;  // the last of those, such as f32
  bool is_vector = false;
  bool has_immediate = false;
  Registers reads = 0;
  Registers writes = 0;
  Registers address = 0;  // those in brackets
  Registers shifted = 0;  // the operand that is shifted or extended on its way in
  Registers accumulator = 0;
  bool branches_back = false;
  int words = 0;  // that a load or a store moves

  // Whether its name starts with one of these, which spaces separate.
  [[nodiscard]] bool is(std::string_view stems) const;
  [[nodiscard]] bool loads() const { return is("ld pop vld vpop"); }
  [[nodiscard]] bool stores() const { return is("st push vst vpush"); }
  [[nodiscard]] bool moves_list() const { return is("ldm stm pop push vldm vstm vpop vpush"); }
};

// By address, from the output of `objdump -d`.
std::map<std::uint64_t, Instruction> parse_disassembly(const std::string& listing);

}  // namespace etch::importer
