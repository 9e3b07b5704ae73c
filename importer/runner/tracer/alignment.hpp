// Stops QEMU at a misaligned Helium load or store. A real core faults unless each element is
// aligned to its own size, whatever CCR.UNALIGN_TRP says, but QEMU 7.2 carries the access out.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "qemu_plugin.hpp"

namespace alignment {

struct Instruction {
  std::uint64_t address;
  std::uint64_t most_needed;  // QEMU may access more than one element at a time
};

inline void on_access(unsigned /*core*/, std::uint32_t kind, std::uint64_t address, void* data) {
  const auto& instruction = *static_cast<const Instruction*>(data);
  const std::uint64_t needed =
      std::min(std::uint64_t{1} << qemu_plugin_mem_size_shift(kind), instruction.most_needed);
  if (address % needed == 0) return;
  std::fprintf(stderr,
               "the instruction at %#" PRIx64 " is misaligned: it reaches %" PRIu64
               "-byte elements at %#" PRIx64 ", which faults on a real core\n",
               instruction.address, needed, address);
  std::_Exit(EXIT_FAILURE);
}

// Watches a Thumb instruction if it is among the coprocessor loads and stores, as Helium's are.
inline void watch(qemu_plugin_insn* code) {
  const void* const bytes = qemu_plugin_insn_haddr(code);
  std::uint16_t halves[2];
  if (bytes == nullptr || qemu_plugin_insn_size(code) != sizeof halves) return;
  std::memcpy(halves, bytes, sizeof halves);
  if ((halves[0] & 0xEE00U) != 0xEC00U) return;

  // QEMU takes VLD2, VLD4, VST2 and VST4 by words. Bits 7 and 8 have the size of their elements.
  const bool interleaves = (halves[0] & 0xFF80U) == 0xFC80U && (halves[1] & 0x1E00U) == 0x1E00U;
  const std::uint64_t address = qemu_plugin_insn_vaddr(code);
  static auto& watched = *new std::map<std::uint64_t, Instruction>;
  watched[address] = {address, interleaves ? 1U << ((halves[1] >> 7U) & 3U) : 4U};
  qemu_plugin_register_vcpu_mem_cb(code, on_access, no_registers, reads_and_writes,
                                   &watched[address]);
}

}  // namespace alignment
